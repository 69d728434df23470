//! Signals sent to this command.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Handles the next such signal, unless it is ignored. Its default action is back in force from the
/// start of the handler. Async-signal-safe.
pub fn catch_once(signal: i32, handler: extern "C" fn(i32)) {
    // SAFETY: all zeros is a valid `sigaction`, and both calls get valid or null pointers.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        if action.sa_sigaction != libc::SIG_IGN {
            action.sa_sigaction = handler as usize;
            action.sa_flags =
                libc::SA_RESETHAND | libc::SA_NODEFER | libc::SA_ONSTACK | libc::SA_RESTART;
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}

/// Makes the first Ctrl-C end [`sleep_while`] instead of the command.
pub fn catch_interrupt() {
    extern "C" fn note_interrupt(_: i32) {
        INTERRUPTED.store(true, Ordering::Relaxed);
    }
    catch_once(libc::SIGINT, note_interrupt);
}

pub fn sleep_while(duration: Duration, worthwhile: impl Fn() -> bool) {
    const STEP: Duration = Duration::from_millis(50);
    let start = Instant::now();
    while let Some(left) = duration.checked_sub(start.elapsed())
        && !INTERRUPTED.load(Ordering::Relaxed)
        && worthwhile()
    {
        std::thread::sleep(left.min(STEP));
    }
}
