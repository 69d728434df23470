//! The system calls that must pass a wrapper even if the program makes them through `syscall()`.
//! `asm/syscall.S` picks them out, and passes the rest on.

use core::ffi::c_int;

use super::{actions, masks, protection, read_checked, stacks, timers, write_checked};
use crate::control::{ending, exec, own_signals};
use crate::os::{self, Errno, Result, signal::SignalSet, to_c};
use crate::sampling::clocks::Obstacle;
use crate::state::{self, Phase};
use crate::{arch, signals};

arch::export_from_assembly!(syscall => "rgmon_syscall");

#[unsafe(no_mangle)]
extern "C" fn rgmon_syscall_failed(negative_error: isize) -> isize {
    to_c(Err(Errno(-negative_error as c_int))) as isize
}

/// Sends a system call to the code that wraps the libc function of the same purpose.
///
/// In C, `syscall()` is variadic, but its integers are passed like fixed ones. None of these calls
/// takes a sixth argument.
///
/// # Safety
/// As for `syscall()`.
#[unsafe(no_mangle)]
unsafe extern "C" fn rgmon_watched_syscall(
    number: c_int,
    first: usize,
    second: usize,
    third: usize,
    fourth: usize,
    fifth: usize,
) -> isize {
    let (number, which) = (i64::from(number), first as c_int);
    let has_signal_set_size = fourth == size_of::<SignalSet>();
    // SAFETY: each arm makes the program's own call, or has the same effect.
    unsafe {
        let unchanged =
            || os::call(number, &[first, second, third, fourth, fifth]).map(|it| it as c_int);
        let result: Result<c_int> = match number {
            libc::SYS_sigaltstack => stacks::change(first as _, second as _),
            _ if state::phase() == Phase::Dormant => unchanged(),
            libc::SYS_rt_sigaction
                if has_signal_set_size && signals::actions::is_managed(which) =>
            {
                read_checked(second as _)
                    .and_then(|new| actions::change_managed(which, new, |_, _, new| new))
                    .and_then(|old| write_checked(third as _, old).map(|()| 0))
            }
            libc::SYS_rt_sigprocmask if has_signal_set_size => {
                read_checked(second as _).and_then(|set| masks::change(which, set, third as _))
            }
            libc::SYS_getitimer => timers::get(which, second as _),
            libc::SYS_setitimer => timers::set(which, second as _, third as _),
            libc::SYS_execve | libc::SYS_execveat => os::from_c(exec::around(|| to_c(unchanged()))),
            libc::SYS_seccomp => {
                own_signals::give_way(Obstacle::Sandbox);
                unchanged()
            }
            libc::SYS_mprotect | libc::SYS_pkey_mprotect => {
                protection::before_change(first, second, third as c_int);
                unchanged()
            }
            libc::SYS_exit_group => {
                ending::finish();
                unchanged()
            }
            _ => unchanged(),
        };
        to_c(result) as isize
    }
}
