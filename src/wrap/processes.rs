//! Wrappers of the functions that end or fork a process without running its `atexit` or
//! `pthread_atfork` handlers, on which the runtime otherwise relies.

use core::ffi::c_int;

use crate::control::{ending, fork};
use crate::os::libc::next::FORK;
use crate::os::{Errno, Result, file, process, to_c};

#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) -> ! {
    finish_and_exit(status)
}

#[unsafe(no_mangle)]
extern "C" fn _Exit(status: c_int) -> ! {
    finish_and_exit(status)
}

fn finish_and_exit(status: c_int) -> ! {
    ending::finish();
    process::exit(status)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _Fork() -> c_int {
    let Some(next) = FORK.get() else { return to_c(Err(Errno(libc::ENOSYS))) };
    fork::before();
    // SAFETY: the program's own call.
    let child = unsafe { next() };
    if child == 0 {
        fork::in_child();
    }
    child
}

/// A whole replacement for `daemon`. libc's ends the parent with an internal `_exit` that bypasses
/// our wrapper, so the parent's profile would be lost.
#[unsafe(no_mangle)]
unsafe extern "C" fn daemon(keep_folder: c_int, keep_streams: c_int) -> c_int {
    // SAFETY: what the program asked for.
    match unsafe { libc::fork() } {
        -1 => -1,
        0 => to_c(detach(keep_folder != 0, keep_streams != 0).map(|()| 0)),
        _ => finish_and_exit(0),
    }
}

/// The child's part of `daemon`: a new session, `/` as its folder, and `/dev/null` as its streams.
fn detach(keep_folder: bool, keep_streams: bool) -> Result {
    // SAFETY: the calls read only constant paths, and change only what `daemon` is documented to.
    unsafe {
        syscall!(SYS_setsid)?;
        if !keep_folder {
            let _ = syscall!(SYS_chdir, c"/".as_ptr());
        }
        if keep_streams {
            return Ok(());
        }
        let null =
            syscall!(SYS_openat, libc::AT_FDCWD, c"/dev/null".as_ptr(), libc::O_RDWR)? as c_int;
        let is_null =
            file::status_of_open(file::BorrowedFd::borrow_raw(null)).is_ok_and(|status| {
                status.st_mode & libc::S_IFMT == libc::S_IFCHR
                    && status.st_rdev == libc::makedev(1, 3)
            });
        for stream in (0..3).filter(|_| is_null) {
            let _ = syscall!(SYS_dup2, null, stream);
        }
        if null > 2 || !is_null {
            let _ = syscall!(SYS_close, null);
        }
        if is_null { Ok(()) } else { Err(Errno(libc::ENODEV)) }
    }
}
