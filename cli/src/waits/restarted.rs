//! Finds the system call behind `restart_syscall`.
//!
//! A timed wait goes on under that name after a stop, or after a signal that had no handler. The
//! registers still hold the first call's arguments, and only four calls are restarted in this way.

use super::kernel::{SystemCall, Task};

/// The fixed clocks' ids are below this.
const CLOCKS: u64 = 16;
/// No pointer is this low, while every count of descriptors is.
const LOWEST_POINTER: u64 = 1 << 22;

pub fn original(task: Task, call: SystemCall) -> SystemCall {
    let [first, second, ..] = call.arguments;
    let is_clock = first < CLOCKS;
    let number = match call.number {
        libc::SYS_restart_syscall if is_clock => libc::SYS_clock_nanosleep,
        libc::SYS_restart_syscall if is_futex_wait(task, call) => libc::SYS_futex,
        libc::SYS_restart_syscall if (1..LOWEST_POINTER).contains(&second) => libc::SYS_poll,
        libc::SYS_restart_syscall => libc::SYS_nanosleep,
        number => number,
    };
    SystemCall { number, ..call }
}

/// `poll` may have as many descriptors as a futex operation's number, but then has no time-out in
/// its fourth register. A plain `FUTEX_WAIT` is 0, as is `nanosleep`'s second argument.
fn is_futex_wait(task: Task, call: SystemCall) -> bool {
    let [address, operation, expected, timeout, ..] = call.arguments;
    let command = operation as i32 & libc::FUTEX_CMD_MASK;
    let is_wait = operation < LOWEST_POINTER
        && [libc::FUTEX_WAIT, libc::FUTEX_WAIT_BITSET].contains(&command);
    let nanoseconds = task.read_array(timeout.wrapping_add(8)).map(u64::from_ne_bytes);
    let has_flags = operation as i32 != command;
    is_wait
        && nanoseconds.is_some_and(|nanoseconds| nanoseconds < 1_000_000_000)
        && (has_flags || task.read_array(address) == Some((expected as u32).to_ne_bytes()))
}
