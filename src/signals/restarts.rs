//! Keeps a signal of the runtime's from restarting a system call that one of the program's should end.
//!
//! The first signal that the kernel delivers decides what becomes of an interrupted call, and ours
//! have `SA_RESTART`. If one of the program's is pending behind ours, its handler would run and the
//! call would then block again. A `read` that an `alarm` should end might never return.

use libc::ucontext_t;

use super::delivery::mask_of;
use crate::arch::signal_frame;
use crate::os::{file, signal};

/// Makes a call that is to be restarted fail with `EINTR` instead, if a pending signal would have
/// done so. Call last in a handler that the program does not see.
#[inline(never)]
pub fn cancel_for_pending_signal(context: &mut ucontext_t) {
    let ends_calls = |signal| {
        signal::action(signal).is_ok_and(|it| it.is_function() && !it.has_flag(libc::SA_RESTART))
    };
    if let Some(call) = signal_frame::restarted_call(context)
        && (signal::pending() & !*mask_of(context)).iter().any(ends_calls)
        && may_fail_with_eintr(call)
    {
        signal_frame::end_restarted_call(context);
    }
}

/// Whether `SA_RESTART` decides what becomes of this call. The kernel restarts some others whatever
/// the flags, such as `fork` and a wait for a priority-inheriting lock.
fn may_fail_with_eintr((number, [first, second]): (libc::c_long, [libc::c_int; 2])) -> bool {
    use libc::*;
    #[rustfmt::skip]
    const ON_DESCRIPTORS: [c_long; 24] = [
        SYS_read, SYS_readv, SYS_pread64, SYS_preadv, SYS_preadv2,
        SYS_write, SYS_writev, SYS_pwrite64, SYS_pwritev, SYS_pwritev2,
        SYS_sendfile, SYS_splice, SYS_tee, SYS_vmsplice, SYS_ioctl,
        SYS_accept, SYS_accept4, SYS_connect, SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg,
        SYS_sendto, SYS_sendmsg, SYS_sendmmsg,
    ];
    const OTHERS: [c_long; 7] = [
        SYS_open,
        SYS_openat,
        SYS_flock,
        SYS_wait4,
        SYS_waitid,
        SYS_mq_timedreceive,
        SYS_mq_timedsend,
    ];
    match number {
        libc::SYS_futex => [FUTEX_WAIT, FUTEX_WAIT_BITSET].contains(&(second & FUTEX_CMD_MASK)),
        libc::SYS_fcntl => [F_SETLKW, F_OFD_SETLKW].contains(&second),
        // The registers can look the same just before a call, so it must be one that can block.
        _ => OTHERS.contains(&number) || ON_DESCRIPTORS.contains(&number) && file::is_stream(first),
    }
}
