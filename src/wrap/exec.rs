//! Wrappers of the `exec` family, which write the profile before the program is replaced.
//!
//! The variadic ones, such as `execl`, are in `asm/glue.c`. They call `rgmon_exec` or
//! `rgmon_exec_searching`.

use core::ffi::{c_char, c_int};

use crate::control::exec;
use crate::os::libc::next::{self, EXECVE, Strings};
use crate::os::{Errno, process, to_c};
use crate::{arch, state};

arch::export_from_assembly! {
    execl => "rgmon_execl",
    execle => "rgmon_execle",
    execlp => "rgmon_execlp",
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rgmon_exec(path: *const c_char, argv: Strings, envp: Strings) -> c_int {
    // SAFETY: the program's own call, and one more whose path the kernel checks.
    unsafe {
        let run = || match EXECVE.get() {
            Some(next) => next(path, argv, envp),
            None => to_c(syscall!(SYS_execve, path, argv, envp).map(|_| 0)),
        };
        // A shell tries each folder of its PATH. Fail early if there is no such file, or each
        // attempt would write a profile.
        let is_missing = || syscall!(SYS_access, path, libc::F_OK) == Err(Errno::MISSING);
        if state::is_profiling() && is_missing() {
            return to_c(Err(Errno::MISSING));
        }
        exec::around(run)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rgmon_exec_searching(
    file: *const c_char,
    argv: Strings,
    envp: Strings,
) -> c_int {
    let search = next::execvpe();
    // SAFETY: the program's own call.
    exec::around(|| unsafe { search(file, argv, envp) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execve(path: *const c_char, argv: Strings, envp: Strings) -> c_int {
    // SAFETY: the program's own call.
    unsafe { rgmon_exec(path, argv, envp) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvpe(file: *const c_char, argv: Strings, envp: Strings) -> c_int {
    // SAFETY: the program's own call.
    unsafe { rgmon_exec_searching(file, argv, envp) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execv(path: *const c_char, argv: Strings) -> c_int {
    // SAFETY: the program's own call.
    unsafe { rgmon_exec(path, argv, process::environment()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvp(file: *const c_char, argv: Strings) -> c_int {
    // SAFETY: the program's own call.
    unsafe { rgmon_exec_searching(file, argv, process::environment()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execveat(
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
unsafe extern "C" fn fexecve(file: c_int, argv: Strings, envp: Strings) -> c_int {
    if file < 0 || argv.is_null() || envp.is_null() {
        return to_c(Err(Errno::INVALID));
    }
    // SAFETY: the program's own call.
    unsafe { execveat(file, c"".as_ptr(), argv, envp, libc::AT_EMPTY_PATH) }
}
