//! What the dynamic loader knows, asked without its locks.

use core::ffi::{c_char, c_int};
use core::ops::Range;

use crate::os::{self, file, process};
use crate::settings;
use crate::store::Path;

#[repr(C)]
struct LinkMap {
    bias: usize,
    name: *const c_char,
}

#[repr(C)]
struct FoundObject {
    flags: u64,
    start: usize,
    end: usize,
    link_map: *const LinkMap,
    unwind_index: usize,
    reserved: [u64; 7],
}

unsafe extern "C" {
    fn _dl_find_object(address: usize, found: *mut FoundObject) -> c_int;
}

pub struct Library<'a> {
    pub span: Range<usize>,
    pub bias: usize,
    pub name: &'a [u8],
}

/// # Safety
/// A library at this address must stay loaded for `'a`.
pub unsafe fn library_at<'a>(address: usize) -> Option<Library<'a>> {
    // SAFETY: the loader fills in the structure, whose link map lives as long as the library.
    unsafe {
        let mut found: FoundObject = core::mem::zeroed();
        if _dl_find_object(address, &raw mut found) != 0 {
            return None;
        }
        let link_map = found.link_map.as_ref()?;
        Some(Library {
            span: found.start..found.end,
            bias: link_map.bias,
            name: os::bytes_of(link_map.name)?,
        })
    }
}

/// The loader keeps a name as it was given, and the program may have moved since.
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
    let run_by_loader = super::program_is_dynamic() && process::auxiliary(libc::AT_BASE) == 0;
    if run_by_loader || file::read_link(c"/proc/self/exe", path).is_err() {
        // SAFETY: null, or a string at the top of the first stack.
        let name = unsafe { os::bytes_of(process::auxiliary(libc::AT_EXECFN) as *const c_char) };
        make_absolute(name.unwrap_or_default(), path);
    } else if let Some(length) = path.bytes().strip_suffix(b" (deleted)").map(<[u8]>::len) {
        path.truncate(length);
    }
}
