//! `execvpe`, for a static link that has not taken libc's. Before glibc 2.24, only functions that we
//! replace would bring it in.

use core::ffi::{CStr, c_char, c_int};

use super::signatures::Strings;
use crate::os::memory::Pages;
use crate::os::{Errno, Path, Result, bytes_of, process, to_c};

const DEFAULT_PATH: &[u8] = b":/bin:/usr/bin";
const SHELL: &CStr = c"/bin/sh";

/// # Safety
/// As for `execvpe`.
pub unsafe extern "C" fn execvpe(file: *const c_char, argv: Strings, envp: Strings) -> c_int {
    // SAFETY: as the caller promised, and the environment is a list of strings.
    unsafe {
        let name = bytes_of(file).unwrap_or_default();
        if name.is_empty() || name.contains(&b'/') {
            return to_c(execute(file, argv, envp));
        }
        let mut variables = process::strings(process::environment());
        let folders = variables.find_map(|it| it.strip_prefix(b"PATH=")).unwrap_or(DEFAULT_PATH);
        let mut failure = Errno::MISSING;
        for folder in folders.split(|byte| *byte == b':') {
            let mut path = Path::from(if folder.is_empty() { b"." } else { folder });
            match path.join(name).c_str().and_then(|path| execute(path.as_ptr(), argv, envp)) {
                Err(Errno(libc::EACCES)) => failure = Errno(libc::EACCES),
                Err(Errno(libc::ENOENT | libc::ENOTDIR | libc::ESTALE | libc::ENODEV)) => {}
                other => return to_c(other),
            }
        }
        to_c(Err(failure))
    }
}

/// Gives a file that the kernel cannot run to the shell. It returns only if that fails too.
///
/// # Safety
/// As for `execve`.
unsafe fn execute(path: *const c_char, argv: Strings, envp: Strings) -> Result<c_int> {
    // SAFETY: as the caller promised. The new list has room for the shell, the script, the
    // arguments after the first, and a null, and starts as zeros.
    unsafe {
        if let Err(error) = syscall!(SYS_execve, path, argv, envp)
            && error != Errno(libc::ENOEXEC)
        {
            return Err(error);
        }
        let count = process::strings(argv).count().saturating_sub(1);
        let pages = Pages::new((count + 3) * size_of::<usize>())?;
        let list = pages.start().cast::<*const c_char>();
        list.cast::<[*const c_char; 2]>().write([SHELL.as_ptr(), path]);
        (0..count).for_each(|index| list.add(2 + index).write(*argv.add(1 + index)));
        syscall!(SYS_execve, SHELL.as_ptr(), list, envp).map(|_| 0)
    }
}
