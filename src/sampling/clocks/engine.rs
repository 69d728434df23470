//! What all clocks have in common. An engine's methods run inside the guard.

use crate::os::{Result, timer::Schedule};

/// One thread's part in one clock. Whoever changes an engine holds the lock of the clocks.
pub trait Engine {
    fn is_running(&self) -> bool;

    /// Has the clock signal the thread on this schedule of its CPU time, in place of any earlier one.
    fn start(&self, tid: u32, schedule: Schedule) -> Result;

    /// Gives back all that the engine holds.
    fn stop(&self);

    /// Stops in a forked child. That inherits no clock, so there is nothing to give back.
    fn forget(&self);
}
