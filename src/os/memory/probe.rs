//! Asks the kernel what may be done with an address, where trying it could fault.

use crate::arch::{PAGE, valgrind};
use crate::os::{Errno, Result, process, signal::Action};

/// Whether the page of this address can be read. It asks the kernel, so it never faults.
pub fn is_readable(address: usize) -> bool {
    // Valgrind would object to the call below, and to the bytes that it is offered.
    if valgrind::is_running() {
        return copy_through_kernel(address, &mut [0]).is_ok();
    }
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

/// Fails with `EFAULT` where a read of our own would crash.
pub fn copy_through_kernel(address: usize, room: &mut [u8]) -> Result {
    let (to, from) = ([room.as_mut_ptr().expose_provenance(), room.len()], [address, room.len()]);
    let thread = process::tid()?;
    // SAFETY: the kernel writes only to `room`.
    let copied =
        unsafe { syscall!(SYS_process_vm_readv, thread, to.as_ptr(), 1, from.as_ptr(), 1, 0) }?;
    if copied == room.len() { Ok(()) } else { Err(Errno::BAD_ADDRESS) }
}
