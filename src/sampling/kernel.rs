//! Tells whether a tick found its thread in the kernel, and why. It runs in a signal handler.

use rgmon_common::sample::Kernel;

use crate::arch::signal_frame;
use crate::os::clock;

/// What the kernel has counted for the calling thread. A figure that a sandbox withholds is 0.
#[derive(Clone, Copy, Default)]
pub struct Counters {
    /// The time of the ticks that found the thread running, and of those that found it in the kernel.
    pub ticked: u64,
    pub ticked_in_kernel: u64,
    faults: u64,
    pub sleeps: u64,
}

impl Counters {
    pub fn read() -> Self {
        let (ticked, ticked_in_user_mode) = clock::ticked();
        let usage = clock::thread_usage();
        Self {
            ticked,
            ticked_in_kernel: ticked.saturating_sub(ticked_in_user_mode),
            faults: usage.faults,
            sleeps: usage.sleeps,
        }
    }

    /// Why the thread was in the kernel, if it was. `earlier` are the counters at its last tick.
    ///
    /// A tick's signal comes when the thread next returns to user mode, so `context` shows what it
    /// returns from. The registers can look that way by chance, which the counters rule out.
    pub fn kernel_entry(&self, earlier: &Self, context: &libc::ucontext_t) -> Option<Kernel> {
        if self.ticked_in_kernel <= earlier.ticked_in_kernel {
            None
        } else if signal_frame::is_at_system_call(context) {
            Some(Kernel::Call)
        } else if signal_frame::repeats_instruction(context) && self.faults > earlier.faults {
            Some(Kernel::Fault)
        } else {
            None
        }
    }
}
