//! Asks the kernel what may be done with an address, where trying it could fault.

use crate::arch::PAGE;
use crate::os::{Errno, signal::Action};

/// Whether the page of this address can be read. It asks the kernel, so it never faults.
pub fn is_readable(address: usize) -> bool {
    // Offer the page as a new action for SIGKILL. The kernel gives EFAULT if it cannot read the
    // action, and otherwise EINVAL. Even a strict sandbox allows this call, as glibc's runtime needs it.
    let action = address.min((address & !(PAGE - 1)) + (PAGE - size_of::<Action>()));
    // SAFETY: the call always fails.
    action != 0
        && unsafe { syscall!(SYS_rt_sigaction, libc::SIGKILL, action, 0, 8) } == Err(Errno::INVALID)
}

/// Whether the range can be written. It asks the kernel to write to each page, so it never faults,
/// and a stack grows as it would for a signal frame.
///
/// # Safety
/// The range's content may be lost. It is at least 8 bytes long.
pub unsafe fn can_overwrite(range: core::ops::Range<usize>) -> bool {
    let last_word = range.end.wrapping_sub(8);
    let mut places = range.step_by(PAGE).map(|place| place.min(last_word)).chain([last_word]);
    // SAFETY: the kernel writes the 8 bytes of the signal mask there, and changes nothing else.
    places.all(
        |place| unsafe { syscall!(SYS_rt_sigprocmask, 0, 0, place, 8) } != Err(Errno::BAD_ADDRESS),
    )
}
