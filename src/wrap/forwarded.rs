//! Wrappers that only the shared library has. They must go on to libc's own function, which a
//! static program can no longer reach once we have defined its name.
//!
//! So no function here has that name: `build.rs` adds it when it links the shared library. rustc
//! exports only names that Rust defines, but lists them in a version script, where they are
//! patterns. A name such as `syste[m]` therefore gets `system` exported.

use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::control::{self, exec, own_signals};
use crate::os::libc::next;
use crate::os::{self, Errno, to_c};
use crate::sampling::clocks;
use crate::signals::{actions, timer_signal};
use crate::{arch, state};

/// Those of a `next::AnyFunction`.
type Arguments = [usize; 6];

/// Defines each wrapper as `around(arguments, call to libc's function)`.
macro_rules! forward {
    ($($around:ident: $($pattern:literal = $next:ident),+;)*) => {$($(
        const _: () = {
            #[unsafe(export_name = $pattern)]
            unsafe extern "C" fn wrapper(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> isize {
                match next::$next.get_or_load() {
                    // SAFETY: the program's own call.
                    Some(next) => $around([a, b, c, d, e, f], &|| unsafe { next(a, b, c, d, e, f) }),
                    None => to_c(Err(Errno(libc::ENOSYS))) as isize,
                }
            }
        };
    )+)*};
}

forward! {
    spawning: "posix_spaw[n]" = POSIX_SPAWN, "posix_spawn[p]" = POSIX_SPAWNP,
        "syste[m]" = SYSTEM, "pope[n]" = POPEN;
    with_helper_threads: "aio_rea[d]" = AIO_READ, "aio_read6[4]" = AIO_READ64,
        "aio_writ[e]" = AIO_WRITE, "aio_write6[4]" = AIO_WRITE64,
        "aio_fsyn[c]" = AIO_FSYNC, "aio_fsync6[4]" = AIO_FSYNC64,
        "lio_listi[o]" = LIO_LISTIO, "lio_listio6[4]" = LIO_LISTIO64,
        "getaddrinfo_[a]" = GETADDRINFO_A, "mq_notif[y]" = MQ_NOTIFY;
    creating_timer: "timer_creat[e]" = TIMER_CREATE;
    cancelling: "pthread_cance[l]" = PTHREAD_CANCEL;
}

fn spawning(_: Arguments, call: &dyn Fn() -> isize) -> isize {
    exec::around_spawn(call)
}

/// libc does this work in threads of its own, which block all signals. While one of them is busy,
/// `ITIMER_PROF` would wake some other thread. So the sampler changes to per-thread timers first.
fn with_helper_threads(_: Arguments, call: &dyn Fn() -> isize) -> isize {
    own_signals::expect_libc_threads();
    call()
}

fn creating_timer(arguments: Arguments, call: &dyn Fn() -> isize) -> isize {
    // SAFETY: the second argument is null or a sigevent.
    let event = unsafe { (arguments[1] as *const libc::sigevent).as_ref() };
    if event.is_some_and(|event| event.sigev_notify == libc::SIGEV_THREAD) {
        own_signals::expect_libc_threads();
    }
    to_c(own_signals::within_quota(|| os::from_c(call() as c_int))) as isize
}

/// Wraps `pthread_cancel`. Our timers send libc's cancellation signal, and at the first
/// cancellation libc installs its own handler for that in place of ours. This puts ours back in
/// front of it.
fn cancelling(arguments: Arguments, call: &dyn Fn() -> isize) -> isize {
    static LIBC_HAS_HANDLER: AtomicBool = AtomicBool::new(false);
    if !state::is_profiling() || LIBC_HAS_HANDLER.load(Relaxed) {
        return call();
    }
    // No tick may reach that handler, which runs on the program's stack. But a thread that cancels
    // itself may never return here, and then mends the handler as it ends.
    let is_another = arguments[0] != arch::thread_pointer().addr();
    if is_another {
        control::enter(|guard| clocks::hold_thread_timers(guard, true));
    }
    let result = call();
    control::enter(|guard| {
        actions::adopt(guard, timer_signal());
        LIBC_HAS_HANDLER.store(actions::of_program(timer_signal()).is_function(), Relaxed);
        clocks::hold_thread_timers(guard, false);
    });
    result
}
