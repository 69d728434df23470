//! Changes call sites that other threads may be running, many at a time.
//!
//! A page is made writable only if it is read-only, and stays executable throughout. A page that is
//! already writable, or whose protection the program has set, is the program's: it may be patching
//! that code itself. We undo our changes there, and make no new ones.

use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::arch::PAGE;
use crate::arch::call_site::{CallSite, Steps};
use crate::modules::{Frame, Id};
use crate::os::{self, Result, code, memory};
use crate::store::Buffer;

pub const READ_AND_RUN: i32 = libc::PROT_READ | libc::PROT_EXEC;
pub const WRITE_AND_RUN: i32 = READ_AND_RUN | libc::PROT_WRITE;

/// True while some call sites are jumps to themselves; see [`CallSite::steps_to`].
pub static IS_HOLDING_THREADS: AtomicBool = AtomicBool::new(false);

/// One rewrite of a call site.
#[derive(Clone, Copy)]
pub struct Change {
    pub original: CallSite,
    pub patched: CallSite,
    pub module: Id,
    pub is_applied: bool,
}

impl Change {
    pub fn new(module: Id, original: CallSite, patched: CallSite) -> Self {
        Self { original, patched, module, is_applied: false }
    }

    /// The site's return address.
    pub fn frame(&self) -> Frame {
        Frame::new(self.module, self.original.range().end)
    }

    fn pages(&self) -> [usize; 2] {
        let range = self.original.range();
        [range.start, range.end - 1].map(|address| address & !(PAGE - 1))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Apply,
    Undo,
}

/// The low bits of an entry of `Writer::pages`.
const READ_ONLY: usize = 1;
const WRITABLE: usize = 2;

pub struct Writer {
    /// The pages of the batch in hand, sorted, each with its state in the low bits.
    pages: Buffer<usize>,
    /// Whether the read-only ones among them may be writable just now.
    is_open: bool,
    /// The changes of this batch that take three steps, as the instruction after each step.
    in_steps: Buffer<[CallSite; 3]>,
    /// How many of those steps have been taken for all.
    steps_taken: usize,
    /// The start and end of each range of code whose protection the program has set.
    programs_code: Buffer<[usize; 2]>,
    /// Whether the kernel can serialise the processors of our other threads.
    can_serialise: bool,
    /// Whether threads or processes that libc does not know of may be running our code.
    pub has_unseen_threads: bool,
}

impl Writer {
    pub const fn new() -> Self {
        Self {
            pages: Buffer::new(),
            is_open: false,
            in_steps: Buffer::new(),
            steps_taken: 0,
            programs_code: Buffer::new(),
            can_serialise: false,
            has_unseen_threads: false,
        }
    }

    /// Call early: this takes milliseconds once the process has several threads.
    pub fn start(&mut self) {
        self.can_serialise = code::prepare_to_serialise().is_ok();
    }

    fn is_alone(&self) -> bool {
        !self.has_unseen_threads && os::libc::is_single_threaded()
    }

    /// Makes the other threads see all code as it is now.
    pub fn serialise(&mut self) {
        if self.can_serialise && !self.is_alone() {
            self.can_serialise = code::serialise_all_threads().is_ok();
        }
    }

    pub fn leave_to_program(&mut self, code: Range<usize>) -> Result {
        let is_known = |[start, end]: &[usize; 2]| *start <= code.start && code.end <= *end;
        if self.programs_code.iter().any(is_known) {
            return Ok(());
        }
        self.programs_code.push([code.start, code.end])
    }

    pub fn is_programs(&self, address: usize) -> bool {
        self.programs_code.iter().any(|[start, end]| (*start..*end).contains(&address))
    }

    /// Applies or undoes the chosen changes, and notes in each whether it is applied. It passes over a
    /// site that holds something unexpected, such as a breakpoint. No two are of the same site.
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
        self.list_pages(changes.iter().filter(|change| is_due(change)))?;
        if self.pages.is_empty() {
            return Ok(());
        }
        self.is_open = true;
        let opened = self.protect(WRITE_AND_RUN);
        if opened.is_ok() {
            self.serialise();
            for change in changes.iter_mut().filter(|change| is_due(change)) {
                // SAFETY: as the caller promised, and the pages that `begin` accepts are writable.
                if unsafe { self.begin(change, direction) } {
                    change.is_applied = is_applying;
                }
            }
        }
        opened.and(self.finish())
    }

    fn list_pages<'a>(&mut self, changes: impl Iterator<Item = &'a Change>) -> Result {
        self.pages.truncate(0);
        for page in changes.flat_map(Change::pages) {
            if self.pages.last() != Some(&page) {
                self.pages.push(page)?;
            }
        }
        super::sort_and_dedup(&mut self.pages);
        for page in self.pages.iter_mut() {
            *page |= match () {
                () if code::is_writable(*page) => WRITABLE,
                () if memory::is_readable(*page) => READ_ONLY,
                () => 0,
            };
        }
        Ok(())
    }

    /// Sets the protection of the pages that were read-only, with one call for each run of them.
    fn protect(&self, access: i32) -> Result {
        let runs = self.pages.chunk_by(|page, next| page + PAGE == *next);
        let mut outcome = Ok(());
        for run in runs.filter(|run| run[0] % PAGE == READ_ONLY) {
            // SAFETY: the pages are code, and stay readable and executable.
            outcome = outcome
                .and(unsafe { memory::protect(run[0] - READ_ONLY, run.len() * PAGE, access) });
        }
        outcome
    }

    /// Makes a change of one step, or lists one of three. False if the site is left as it is.
    ///
    /// # Safety
    /// The listed pages are open, and stay mapped.
    unsafe fn begin(&mut self, change: &Change, direction: Direction) -> bool {
        let is_in_state = |page: usize, state| self.pages.binary_search(&(page | state)).is_ok();
        let may_write = |page: &usize| match direction {
            Direction::Apply => is_in_state(*page, READ_ONLY) && !self.is_programs(*page),
            Direction::Undo => is_in_state(*page, READ_ONLY) || is_in_state(*page, WRITABLE),
        };
        let (old, new) = match direction {
            Direction::Apply => (change.original, change.patched),
            Direction::Undo => (change.patched, change.original),
        };
        // SAFETY: the site is touched only if its pages are writable, and it holds `old`.
        unsafe {
            if !change.pages().iter().all(may_write) {
                return false;
            }
            if !old.is_in_memory() {
                return new.is_in_memory();
            }
            match old.steps_to(&new) {
                Steps::One => new.write(),
                Steps::Three(_) if !self.can_serialise && !self.is_alone() => {
                    return false;
                }
                Steps::Three([held, with_new_end]) => {
                    // This changes nothing, but takes the page faults while no thread is held up.
                    old.write();
                    return self.in_steps.push([held, with_new_end, new]).is_ok();
                }
            }
        }
        true
    }

    /// Completes the batch in hand. A child that was forked in the middle of one calls this too.
    pub fn finish(&mut self) -> Result {
        if !self.is_open {
            return Ok(());
        }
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
        let sealed = self.protect(READ_AND_RUN);
        self.is_open = false;
        sealed
    }
}
