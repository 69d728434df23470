//! How libcs differ in their own use of signals.

use core::ffi::{CStr, c_int};

use super::next::{CHECK_FAILED, SIGACTION};
use super::optional::OPTIONAL;
use super::{executable_imports, is_musl};
use crate::os::signal::SignalSet;

/// The real-time signals that libc keeps for itself, and never lets a program block.
pub fn reserved_signals() -> SignalSet {
    if is_musl() { SignalSet::from(&[32, 33, 34]) } else { SignalSet::from(&[32, 33]) }
}

/// The one of those that `pthread_cancel` sends. libc's handler ignores it from any other sender.
pub fn cancellation_signal() -> c_int {
    if is_musl() { 33 } else { 32 }
}

/// Before glibc 2.41, `abort` unblocks SIGABRT and then raises it. Later, and in musl, it raises the
/// signal as it is, and unblocks it only after it has restored the default action.
pub fn abort_unblocks_before_raising() -> bool {
    !is_musl() && glibc_minor_version().is_none_or(|minor| minor < 41)
}

/// False in a static program with the libpthread of a glibc before 2.34. That library is a single
/// object, whose `pthread_sigmask` the linker prefers to ours.
pub fn masks_are_wrapped() -> bool {
    let has_old_libpthread =
        OPTIONAL.pthread_create.is_some() && glibc_minor_version().is_some_and(|minor| minor < 34);
    crate::os::process::is_dynamic() || !has_old_libpthread
}

fn glibc_minor_version() -> Option<u32> {
    // SAFETY: glibc returns a constant string.
    let version = unsafe { CStr::from_ptr(OPTIONAL.glibc_version?()) }.to_str().ok()?;
    version.strip_prefix("2.")?.split('.').next()?.parse().ok()
}

/// Whether libc keeps notes of the handlers that pass through its `sigaction`.
pub fn watches_handlers() -> bool {
    is_musl()
}

/// Whether the next `sigaction` after ours is another library's, such as a sanitizer's.
pub fn sigaction_is_interposed() -> bool {
    SIGACTION.get().zip(OPTIONAL.sigaction).is_some_and(|(next, own)| next as usize != own as usize)
}

/// Whether the executable uses a function for which libc starts threads, past `pthread_create`.
/// The archive cannot wrap these. For ordinary code only.
pub fn may_start_unseen_threads() -> bool {
    let names = [
        c"aio_read",
        c"aio_read64",
        c"aio_write",
        c"aio_write64",
        c"aio_fsync",
        c"aio_fsync64",
        c"lio_listio",
        c"lio_listio64",
        c"getaddrinfo_a",
        c"mq_notify",
        c"timer_create",
    ];
    match crate::os::process::is_dynamic() {
        true => executable_imports(&names),
        // A static program has only the parts of libc that it uses.
        false => OPTIONAL.thread_starters.iter().any(|address| *address != 0),
    }
}

/// Ends the program as a failed check of `_FORTIFY_SOURCE` does.
pub fn report_buffer_overflow() {
    CHECK_FAILED.get().inspect(|report| report());
}
