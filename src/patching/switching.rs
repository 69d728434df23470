//! Switches calls to the hook off while nothing is counted, many at a time, and on again.

use core::sync::atomic::Ordering::Relaxed;

use super::code_pages::Direction;
use super::hot_arcs::{self, HotArcs};
use super::reader::{self, Reader};
use super::site_queue::{self, Queue};
use super::writer::{Change, Writer};
use crate::guard::Guard;
use crate::os::Result;
use crate::state;
use crate::store::Buffer;

/// Some sites cannot be switched off, and fill the queue again and again. After this many batches in
/// a row with nothing else, the search for sites ends.
const MAX_FRUITLESS_BATCHES: u32 = 8;
/// The most bytes of a call to the hook that follow its opcode.
const CALL_AFTER_OPCODE: usize = 5;

pub struct Switcher {
    /// The calls to the hook that are switched off.
    pub switched_off: Buffer<Change>,
    queue: Option<&'static Queue>,
    fruitless_batches: u32,
    /// Scratch space for one batch.
    sites: Buffer<usize>,
}

impl Switcher {
    pub const fn new() -> Self {
        Self {
            switched_off: Buffer::new(),
            queue: None,
            fruitless_batches: 0,
            sites: Buffer::new(),
        }
    }

    /// Has the hook list its call sites.
    pub fn start_search(&mut self) {
        self.fruitless_batches = 0;
        self.queue = self.queue.or_else(|| Queue::new().ok());
        self.queue.inspect(|queue| queue.open());
    }

    /// Switches off the sites that the hook has listed, if its queue is full.
    pub fn switch_off(
        &mut self,
        guard: &Guard,
        writer: &mut Writer,
        stubs: &mut HotArcs,
    ) -> Result {
        let Self { switched_off, sites, queue, fruitless_batches } = self;
        let Some(queue) = queue.filter(|queue| queue.is_full()) else { return Ok(()) };
        sites.truncate(0);
        queue.drain(|site| if sites.last() == Some(&site) { Ok(()) } else { sites.push(site) })?;
        super::sort_and_dedup(sites);

        let (first_new, mut reader) = (switched_off.len(), Reader::new());
        for site in sites.iter() {
            if let Some(module) = reader::patchable_module(guard, *site)
                && let Some((call, _)) = reader.hook_call_before(module, *site)
            {
                if module.module.is_executable() {
                    state::INSTRUMENTED.store(true, Relaxed);
                }
                switched_off.push(Change::new(module.load, call, call.switched_off()))?;
            }
        }
        // A caller stub of a function that is switched off would only be a detour.
        let is_detour = |change: &Change| {
            let (skipped, _) = hot_arcs::skipped_code(change);
            let next_site = sites.get(sites.partition_point(|site| *site <= skipped.start));
            next_site.is_some_and(|site| *site <= skipped.end + CALL_AFTER_OPCODE)
                && reader::module_of(guard, change).is_some()
        };
        // SAFETY: each module is found patchable just now, under the patcher's lock.
        let written = unsafe {
            let switched =
                writer.write(&mut switched_off[first_new..], Direction::Apply, &|_| true);
            switched.and_then(|()| {
                writer.write(&mut stubs.to_caller_stubs, Direction::Undo, &is_detour)
            })
        };
        let is_fruitful = switched_off[first_new..].iter().any(|change| change.is_applied);
        if switched_off[first_new..].iter().any(|change| !change.is_applied) {
            switched_off.retain(|change| change.is_applied);
        }
        *fruitless_batches = if is_fruitful { 0 } else { *fruitless_batches + 1 };
        if *fruitless_batches >= MAX_FRUITLESS_BATCHES {
            site_queue::close();
        }
        written
    }

    /// Switches the chosen sites on again. One that holds a breakpoint is kept for the next time.
    ///
    /// # Safety
    /// The modules of the chosen sites stay loaded meanwhile.
    pub unsafe fn switch_on(&mut self, writer: &mut Writer, is_chosen: &dyn Fn(&Change) -> bool) {
        // SAFETY: as the caller promised.
        let undone = unsafe { writer.write(&mut self.switched_off, Direction::Undo, is_chosen) };
        if let Err(error) = undone {
            warn_once!("cannot switch call sites on again: {error}; their calls are not counted");
        }
        self.switched_off.retain(|change| change.is_applied);
    }
}
