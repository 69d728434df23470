//! Changes call sites that other threads may be running, many at a time.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::code_pages::{CodePages, Direction};
use crate::arch::call_site::{CallSite, Steps};
use crate::modules::{Frame, Load};
use crate::os::{self, Result, code};
use crate::store::Buffer;

/// True while some call sites are jumps to themselves; see [`CallSite::steps_to`].
pub static IS_HOLDING_THREADS: AtomicBool = AtomicBool::new(false);

/// One rewrite of a call site.
#[derive(Clone, Copy)]
pub struct Change {
    pub original: CallSite,
    pub patched: CallSite,
    pub load: Load,
    pub is_applied: bool,
}

impl Change {
    pub fn new(load: Load, original: CallSite, patched: CallSite) -> Self {
        Self { original, patched, load, is_applied: false }
    }

    /// The site's return address.
    pub fn end(&self) -> usize {
        self.original.range().end
    }

    pub fn frame(&self) -> Frame {
        self.load.frame(self.end())
    }
}

pub struct Writer {
    pub pages: CodePages,
    /// The changes of this batch that take three steps, as the instruction after each step.
    in_steps: Buffer<[CallSite; 3]>,
    /// How many of those steps have been taken for all.
    steps_taken: usize,
    /// Whether the kernel can serialise the processors of our other threads.
    can_serialise: bool,
    /// Whether threads or processes that libc does not know of may be running our code.
    pub has_unseen_threads: bool,
}

impl Writer {
    pub const fn new() -> Self {
        Self {
            pages: CodePages::new(),
            in_steps: Buffer::new(),
            steps_taken: 0,
            can_serialise: false,
            has_unseen_threads: false,
        }
    }

    /// Call early: this takes milliseconds once the process has several threads.
    pub fn start(&mut self) {
        self.can_serialise = code::prepare_to_serialise().is_ok();
    }

    pub fn is_alone(&self) -> bool {
        !self.has_unseen_threads && os::libc::is_single_threaded()
    }

    /// Makes the other threads see all code as it is now.
    fn serialise(&mut self) {
        if self.can_serialise && !self.is_alone() {
            self.can_serialise = code::serialise_all_threads().is_ok();
        }
    }

    /// Applies or undoes the chosen changes, and notes in each whether it is applied. It passes over a
    /// site that holds something unexpected. No two are of the same site.
    ///
    /// # Safety
    /// The modules of the chosen changes stay loaded meanwhile.
    pub unsafe fn write(
        &mut self,
        changes: &mut [Change],
        direction: Direction,
        is_chosen: &dyn Fn(&Change) -> bool,
    ) -> Result {
        let is_applying = direction == Direction::Apply;
        let is_due = |change: &Change| change.is_applied != is_applying && is_chosen(change);
        let due = changes.iter().filter(|change| is_due(change));
        let opened = self.pages.open(&mut due.map(|it| (it.original.range(), it.load)), direction);
        if opened != Ok(true) {
            return opened.and(self.pages.close());
        }
        self.serialise();
        for change in changes.iter_mut().filter(|change| is_due(change)) {
            // SAFETY: as the caller promised, and the pages are open.
            if unsafe { self.begin(change, direction) } {
                change.is_applied = is_applying;
            }
        }
        self.finish()
    }

    /// Makes a change of one step, or lists one of three. False if the site is left as it is.
    ///
    /// # Safety
    /// The pages are open, and stay mapped.
    unsafe fn begin(&mut self, change: &Change, direction: Direction) -> bool {
        let (mut old, mut new) = match direction {
            Direction::Apply => (change.original, change.patched),
            Direction::Undo => (change.patched, change.original),
        };
        if !self.pages.may_write(old.range()) {
            return false;
        }
        // SAFETY: the site is touched only if its pages are writable, and it holds `old`.
        unsafe {
            // A debugger will put back the opcode that it found, so the rest may be undone.
            if direction == Direction::Undo
                && old.has_opcode_of(&new)
                && old.under_breakpoint().is_in_memory()
            {
                (old, new) = (old.under_breakpoint(), new.under_breakpoint());
            }
            if !old.is_in_memory() {
                return new.is_in_memory();
            }
            match old.steps_to(&new) {
                Steps::One => new.write(),
                _ if self.is_alone() => new.write(),
                Steps::Three([held, with_new_end]) if self.can_serialise => {
                    // This changes nothing, but takes the page faults while no thread is held up.
                    old.write();
                    return self.in_steps.push([held, with_new_end, new]).is_ok();
                }
                _ => return false,
            }
        }
        true
    }

    /// Completes the batch in hand. A child that was forked in the middle of one calls this too.
    pub fn finish(&mut self) -> Result {
        IS_HOLDING_THREADS.store(!self.in_steps.is_empty(), Relaxed);
        while !self.in_steps.is_empty() && self.steps_taken < 3 {
            // SAFETY: the pages are open, and each site holds this step's form or the one before.
            self.in_steps.iter().for_each(|forms| unsafe { forms[self.steps_taken].write() });
            self.steps_taken += 1;
            if self.steps_taken < 3 {
                self.serialise();
            }
        }
        IS_HOLDING_THREADS.store(false, Relaxed);
        self.in_steps.truncate(0);
        self.steps_taken = 0;
        self.serialise();
        self.pages.close()
    }
}
