//! When to write the profile in case the process ends unseen, by SIGKILL or a raw exit. The gaps grow
//! with the CPU time used, so a long run has few. It runs in the handler of each tick.
//!
//! One is also due before the ring of times overwrites what no checkpoint has had, so that `rgmon run`
//! can piece together the times of the whole run.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::os::clock::{self, SECOND};
use crate::sampling::ring::{self, RING};
use crate::settings;
use crate::signals::go;

/// The most CPU time that an unseen end may lose: the greater of these two.
struct Loss {
    nanos: u64,
    /// Of the process's CPU time, one part in so many.
    one_in: u64,
}

/// Both are a little under what the manual promises, as ticks can come late.
const UNDER_RUN: Loss = Loss { nanos: SECOND / 5, one_in: 10 };
/// Go's every exit is raw, so a short program would otherwise have no profile.
const OF_GO: Loss = Loss { nanos: SECOND / 50, one_in: 20 };

/// The process's CPU clock costs a little for each thread, so it is not read again before this many
/// busy cores could have brought it to the next checkpoint.
const MOST_CORES: u64 = 64;

/// The process's CPU time at the next checkpoint.
static DUE: AtomicU64 = AtomicU64::new(0);
/// When to read that clock next, on the monotonic one. `u64::MAX` if there are no checkpoints.
static NEXT_LOOK: AtomicU64 = AtomicU64::new(u64::MAX);

/// The ring's position at the latest checkpoint.
static POSITION: AtomicU64 = AtomicU64::new(0);

fn cpu_time() -> u64 {
    clock::read(libc::CLOCK_PROCESS_CPUTIME_ID).unwrap_or(0)
}

/// Plans the next checkpoint from now, if this process has any.
pub fn start() {
    let loss = match settings::get().run {
        _ if go::is_present() => OF_GO,
        Some(_) => UNDER_RUN,
        None => return,
    };
    let used = cpu_time();
    // It is taken at the last tick that is sure to be in time.
    let tick = SECOND / u64::from(settings::get().hz);
    DUE.store(used + loss.nanos.max(used / loss.one_in).saturating_sub(tick), Relaxed);
    NEXT_LOOK.store(0, Relaxed);
    POSITION.store(RING.position(), Relaxed);
}

/// Whether a checkpoint is due. If so, the next is planned.
pub fn take_if_due() -> bool {
    let next_look = NEXT_LOOK.load(Relaxed);
    if next_look == u64::MAX {
        return false;
    }
    if RING.position().saturating_sub(POSITION.load(Relaxed)) >= ring::CAPACITY / 4 * 3 {
        start();
        return true;
    }
    let now = clock::monotonic();
    if now < next_look {
        return false;
    }
    let left = DUE.load(Relaxed).saturating_sub(cpu_time());
    NEXT_LOOK.store(now + left / MOST_CORES, Relaxed);
    if left == 0 {
        start();
    }
    left == 0
}
