//! Makes pages of code writable for a moment, and decides which are ours to change.
//!
//! Code that the program has changed is the program's: it may be patching that code itself, or sharing
//! it with a process that lacks our stubs. Whatever call it used, that shows in the page. A page is
//! ours only if it is readable and not writable, is private, and has not been written by anyone else.
//! A page stays executable throughout.

use core::ops::Range;

use crate::arch::PAGE;
use crate::modules::Load;
use crate::os::{Result, code, memory};
use crate::store::{Buffer, Map};

pub const READ_AND_RUN: i32 = libc::PROT_READ | libc::PROT_EXEC;
pub const WRITE_AND_RUN: i32 = READ_AND_RUN | libc::PROT_WRITE;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// Makes a change, which only a page of ours gets.
    Apply,
    /// Takes one back, wherever it is found.
    Undo,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    /// It must not be written.
    Refused,
    /// It is read-only, and still shows the file or some shared memory.
    Uncopied,
    /// It is read-only, except while the pages are open.
    ReadOnly,
    /// The program has made it writable.
    Writable,
}

#[derive(Clone, Copy)]
struct Page {
    start: usize,
    load: Load,
    access: Access,
}

pub struct CodePages {
    /// The pages of the batch in hand, sorted.
    batch: Buffer<Page>,
    /// Whether any of them may be writable just now because of us.
    is_open: bool,
    /// From the frame of each page that we have written, to the number of the load in which we did.
    written: Map,
    /// The start and end of each range of code whose protection the program has set, with its load.
    programs_code: Buffer<([usize; 2], Load)>,
}

fn pages_of(range: Range<usize>) -> impl Iterator<Item = usize> {
    (range.start & !(PAGE - 1)..range.end).step_by(PAGE)
}

impl CodePages {
    pub const fn new() -> Self {
        Self {
            batch: Buffer::new(),
            is_open: false,
            written: Map::new(),
            programs_code: Buffer::new(),
        }
    }

    pub fn leave_to_program(&mut self, code: Range<usize>, load: Load) -> Result {
        let is_known = |([start, end], known): &([usize; 2], Load)| {
            *known == load && *start <= code.start && code.end <= *end
        };
        if self.programs_code.iter().any(is_known) {
            return Ok(());
        }
        self.programs_code.push(([code.start, code.end], load))
    }

    pub fn is_programs(&self, address: usize) -> bool {
        self.programs_code.iter().any(|([start, end], _)| (*start..*end).contains(&address))
    }

    pub fn forget_unloaded(&mut self) {
        self.programs_code.retain(|(_, load)| !load.is_gone());
    }

    /// For a child that was forked while another thread was changing this. Call [`Self::close`] first.
    pub fn recover(&mut self) {
        core::mem::forget(core::mem::replace(&mut self.written, Map::new()));
    }

    /// Makes as many of these places writable as `direction` allows, until [`Self::close`], which must
    /// follow even a failure. False if there are none. Their modules stay loaded meanwhile.
    pub fn open(
        &mut self,
        places: &mut dyn Iterator<Item = (Range<usize>, Load)>,
        direction: Direction,
    ) -> Result<bool> {
        self.list(places)?;
        if self.batch.is_empty() {
            return Ok(false);
        }
        self.is_open = true;
        if direction == Direction::Apply {
            self.keep_only_ours()?;
        }
        self.protect(Access::ReadOnly, WRITE_AND_RUN).map(|()| true)
    }

    pub fn may_write(&self, range: Range<usize>) -> bool {
        pages_of(range).all(|start| {
            let position = self.batch.binary_search_by_key(&start, |page| page.start);
            position.is_ok_and(|position| self.batch[position].access != Access::Refused)
        })
    }

    /// A child that was forked while the pages were open calls this too.
    pub fn close(&mut self) -> Result {
        if !self.is_open {
            return Ok(());
        }
        let closed = [Access::Uncopied, Access::ReadOnly].map(|it| self.protect(it, READ_AND_RUN));
        self.is_open = false;
        closed.into_iter().collect()
    }

    fn list(&mut self, places: &mut dyn Iterator<Item = (Range<usize>, Load)>) -> Result {
        self.batch.truncate(0);
        for (range, load) in places {
            for start in pages_of(range) {
                if self.batch.last().is_none_or(|last| last.start != start) {
                    self.batch.push(Page { start, load, access: Access::Refused })?;
                }
            }
        }
        self.batch.sort_unstable_by_key(|page| page.start);
        let mut previous = None;
        self.batch.retain(|page| previous.replace(page.start) != Some(page.start));
        for page in self.batch.iter_mut() {
            if code::is_writable(page.start) {
                page.access = Access::Writable;
            } else if memory::is_readable(page.start) {
                page.access = Access::ReadOnly;
            }
        }
        Ok(())
    }

    /// Refuses the program's pages. A shared page looks like one of a file until it is written: only a
    /// private page then becomes a copy.
    fn keep_only_ours(&mut self) -> Result {
        for position in 0..self.batch.len() {
            let page = self.batch[position];
            self.batch[position].access =
                if page.access != Access::ReadOnly || self.is_programs(page.start) {
                    Access::Refused
                } else if !code::is_private_copy(page.start) {
                    Access::Uncopied
                } else if *self.load_written(page)? == page.load.number().into() {
                    Access::ReadOnly
                } else {
                    Access::Refused
                };
        }
        self.protect(Access::Uncopied, WRITE_AND_RUN)?;
        let uncopied = self.batch.iter().filter(|page| page.access == Access::Uncopied);
        uncopied.for_each(|page| code::write_unchanged(page.start));
        self.protect(Access::Uncopied, READ_AND_RUN)?;
        for position in 0..self.batch.len() {
            let page = self.batch[position];
            if page.access == Access::Uncopied && code::is_private_copy(page.start) {
                *self.load_written(page)? = page.load.number().into();
                self.batch[position].access = Access::ReadOnly;
            } else if page.access == Access::Uncopied {
                self.batch[position].access = Access::Refused;
            }
        }
        Ok(())
    }

    fn load_written(&mut self, page: Page) -> Result<&mut u64> {
        self.written.value([page.load.frame(page.start).0, 0])
    }

    /// Sets the protection of the pages of one kind, with one call for each run of them.
    fn protect(&self, kind: Access, protection: i32) -> Result {
        let is_run = |page: &Page, next: &Page| {
            page.start + PAGE == next.start && page.access == next.access
        };
        let mut outcome = Ok(());
        for run in self.batch.chunk_by(is_run).filter(|run| run[0].access == kind) {
            // SAFETY: the pages are code, and stay readable and executable.
            outcome =
                outcome.and(unsafe { memory::protect(run[0].start, run.len() * PAGE, protection) });
        }
        outcome
    }
}
