//! Increments of 32-bit counters, in place of 6-byte calls to the hook. They are exact only while the
//! process has one thread.

use core::ops::Range;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::code_pages::Direction;
use super::writer::{Change, Writer};
use crate::arch::call_site::Target;
use crate::modules::Load;
use crate::os::{Result, code, fork::NewChild, memory::Pages};
use crate::store::{Buffer, List};

const COUNTER_BYTES: usize = size_of::<u32>();

/// Each module's counters lie within reach of its code. They are used again if it is reloaded.
static MAPPINGS: List<(Load, Pages)> = List::new();

pub struct Increments(Buffer<Change>);

fn counter_of(increment: &Change) -> &'static AtomicU32 {
    let (Target::Pointer(address) | Target::Code(address)) = increment.patched.target();
    // SAFETY: it lies in one of `MAPPINGS`, which are never unmapped.
    unsafe { AtomicU32::from_ptr(address as *mut u32) }
}

fn addresses_of(pages: &Pages) -> Range<usize> {
    pages.start().addr()..pages.start().addr() + pages.len()
}

fn counters_for(load: Load, functions: usize) -> Result<Range<usize>> {
    let bytes = functions * COUNTER_BYTES;
    let own = MAPPINGS.iter().filter(|(first_user, _)| first_user.module.id == load.module.id);
    let mut known = own.map(|(_, pages)| addresses_of(pages));
    if let Some(known) = known.find(|it| it.len() >= bytes && code::is_in_reach(it, &load.code())) {
        return Ok(known);
    }
    // SAFETY: the mapping is new.
    let pages = unsafe { Pages::of_mapping(code::map_near(&load.code(), bytes)?, bytes) };
    MAPPINGS.push((load, pages.with_wipe_on_fork())).map(|(_, pages)| addresses_of(pages))
}

impl Increments {
    pub const fn new() -> Self {
        Self(Buffer::new())
    }

    /// Replaces these calls, which are all that one load will have replaced.
    ///
    /// # Safety
    /// The module stays loaded meanwhile.
    pub unsafe fn add(&mut self, writer: &mut Writer, calls: &mut [Change]) -> Result {
        let Some(load) = calls.first().map(|call| call.load) else { return Ok(()) };
        let counters = counters_for(load, calls.len())?.step_by(COUNTER_BYTES);
        for (call, counter) in calls.iter_mut().zip(counters) {
            call.patched = call.original.incrementing(counter);
        }
        let first_new = self.0.len();
        self.0.extend(calls)?;
        // SAFETY: as the caller promised.
        unsafe { writer.write(&mut self.0[first_new..], Direction::Apply, &|_| true) }
    }

    /// Puts the calls to the hook back in place of the chosen increments.
    ///
    /// # Safety
    /// Their modules stay loaded meanwhile.
    pub unsafe fn undo(
        &mut self,
        writer: &mut Writer,
        is_chosen: &dyn Fn(&Change) -> bool,
    ) -> Result {
        // SAFETY: as the caller promised.
        unsafe { writer.write(&mut self.0, Direction::Undo, is_chosen) }
    }

    pub fn is_any_applied(&self) -> bool {
        self.0.iter().any(|change| change.is_applied)
    }

    /// Empties each counter that has reached `least`, and passes its calls to `visit`.
    pub fn take(&self, least: u32, mut visit: impl FnMut(&Change, u64)) {
        for change in self.0.iter().filter(|change| counter_of(change).load(Relaxed) >= least) {
            visit(change, counter_of(change).swap(0, Relaxed).into());
        }
    }

    pub fn forget_unloaded(&mut self) {
        self.0.retain(|change| !change.load.is_gone());
    }

    pub fn zero_all(&self, child: &NewChild) {
        MAPPINGS.iter().for_each(|(_, pages)| child.wipe(pages));
    }
}
