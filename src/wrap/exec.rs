//! The `exec` family. Those that take a list are in `asm/glue.c`.

use core::ffi::{c_char, c_int};

use crate::control::exec;
use crate::os::libc_links::{EXECVE, EXECVPE, OPTIONAL, Strings};
use crate::os::{Errno, process, to_c};
use crate::state;

#[unsafe(no_mangle)]
unsafe extern "C" fn rgmon_export_execve(
    path: *const c_char,
    argv: Strings,
    envp: Strings,
) -> c_int {
    // SAFETY: the program's own call, and one more whose path the kernel checks.
    unsafe {
        let run = || match EXECVE.get() {
            Some(next) => next(path, argv, envp),
            None => to_c(syscall!(SYS_execve, path, argv, envp).map(|_| 0)),
        };
        // A shell tries each folder of its PATH, which is not worth a profile each.
        let is_missing = || syscall!(SYS_access, path, libc::F_OK) == Err(Errno::MISSING);
        if state::is_profiling() && is_missing() {
            return to_c(Err(Errno::MISSING));
        }
        exec::around(run)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rgmon_export_execvpe(
    file: *const c_char,
    argv: Strings,
    envp: Strings,
) -> c_int {
    match EXECVPE.get().or(OPTIONAL.execvpe) {
        // SAFETY: the program's own call.
        Some(next) => exec::around(|| unsafe { next(file, argv, envp) }),
        None => to_c(Err(Errno(libc::ENOSYS))),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rgmon_export_execv(path: *const c_char, argv: Strings) -> c_int {
    // SAFETY: the program's own call.
    unsafe { rgmon_export_execve(path, argv, process::environment()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rgmon_export_execvp(file: *const c_char, argv: Strings) -> c_int {
    // SAFETY: the program's own call.
    unsafe { rgmon_export_execvpe(file, argv, process::environment()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rgmon_export_execveat(
    folder: c_int,
    path: *const c_char,
    argv: Strings,
    envp: Strings,
    flags: c_int,
) -> c_int {
    exec::around(|| {
        // SAFETY: the program's own call.
        to_c(unsafe { syscall!(SYS_execveat, folder, path, argv, envp, flags) }.map(|_| 0))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rgmon_export_fexecve(file: c_int, argv: Strings, envp: Strings) -> c_int {
    if file < 0 || argv.is_null() || envp.is_null() {
        return to_c(Err(Errno::INVALID));
    }
    // SAFETY: the program's own call.
    unsafe { rgmon_export_execveat(file, c"".as_ptr(), argv, envp, libc::AT_EMPTY_PATH) }
}
