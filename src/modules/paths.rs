//! The absolute paths of modules' files.

use core::ffi::c_char;

use crate::os::{self, Path, file, process};
use crate::settings;

/// The loader keeps a relative name as it was given, and the program may have changed folder since.
/// So the name is tried in the current folder, and otherwise taken to be in the starting one.
pub fn make_absolute(name: &[u8], path: &mut Path) {
    if name.starts_with(b"/") {
        path.push(name);
        return;
    }
    let name = name.strip_prefix(b"./").unwrap_or(name);
    if file::current_folder(path).is_err()
        || path.join(name).c_str().and_then(file::status).is_err()
    {
        path.truncate(0);
        path.push(settings::get().starting_folder.unwrap_or_default()).join(name);
    }
}

pub fn executable_path(path: &mut Path) {
    // In `ld.so PROGRAM`, the kernel's executable is the loader.
    let run_by_loader = process::is_dynamic() && process::auxiliary(libc::AT_BASE) == 0;
    if run_by_loader || file::read_link(c"/proc/self/exe", path).is_err() {
        // SAFETY: null, or a string at the top of the first stack.
        let name = unsafe { os::bytes_of(process::auxiliary(libc::AT_EXECFN) as *const c_char) };
        make_absolute(name.unwrap_or_default(), path);
    } else if let Some(length) = path.bytes().strip_suffix(b" (deleted)").map(<[u8]>::len) {
        path.truncate(length);
    }
}
