//! The events in a process's life that the runtime's parts follow.
//!
//! Each part that records something implements [`Part`] once. `control` holds the list of parts, and
//! is the only caller.

use crate::guard::Guard;
use crate::os::fork::NewChild;
use crate::state::Phase;
use crate::threads::Thread;

#[allow(unused_variables, reason = "a part ignores most events")]
pub trait Part: Sync {
    /// Profiling is about to start, for the first time in this program.
    fn start(&self, guard: &Guard) {}

    /// The phase is about to become `Running`.
    fn resuming(&self, guard: &Guard) {}

    /// The phase has changed. It is also called with the phase unchanged, after a fork or an unload.
    fn phase_changed(&self, guard: &Guard, previous: Phase) {}

    /// The profile is about to be reset.
    fn reset(&self, guard: &Guard) {}

    /// The calling thread has been given its record, which another thread may have had before.
    fn thread_begins(&self, guard: &mut Guard, thread: &'static Thread) {}

    /// The calling thread has begun to exit. Its hooks may still fire.
    fn thread_ends(&self, guard: &Guard, thread: &'static Thread) {}

    /// The process is a new child. It must forget what its parent recorded, and its parent's timers
    /// and locks. Another of the parent's threads may have been in the middle of any change.
    fn forked(&self, guard: &Guard, child: &NewChild) {}

    /// A `dlclose` is about to run.
    fn unload_begins(&self, guard: &Guard) {}

    /// That `dlclose` has returned. `modules::is_unloading` is still true.
    fn unload_ends(&self, guard: &Guard, any_module_gone: bool) {}
}
