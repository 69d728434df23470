//! Finds a thread's hot arcs, and gives them stubs.
//!
//! Changing a page of code costs about as much as a few thousand calls of the hook, and one more stub
//! on that page as much as a few dozen. So arcs are judged together, by the page of their caller.
//!
//! A stub is quicker than the hook only while it stays in the processor's caches. So in a large
//! program, an arc also needs a fair share of the calls.
//!
//! Forked processes share their code, in the caches too, until each changes its own copy. So in a large
//! forked process, the hot arcs together need most of the calls. PostgreSQL's have a fifth.

use core::ops::Range;

use arrayvec::ArrayVec;

use super::code_pages::Direction;
use super::reader::{self, Reader};
use super::stubs::{self, StubWriter};
use super::writer::{Change, Writer};
use crate::arch::PAGE;
use crate::arch::call_site::{CallSite, Target};
use crate::arch::hook::Hook;
use crate::arch::prologue;
use crate::arch::stub::{CallerAddress, KnownCaller, MAX_CALLERS, Stub};
use crate::counting::{self, ArcRecord, Counters, Index};
use crate::guard::Guard;
use crate::modules::{self, Load, Loaded};
use crate::os::{Result, clock, code};
use crate::store::{Buffer, Map};

/// The calls that an arc needs for a caller stub, and that all such arcs from one page need together.
const CALLS_FOR_ARC: u64 = 32;
const CALLS_FOR_PAGE: u64 = 2048;
/// A program with more arcs than this counts as large.
const ARCS_THAT_FIT_CACHES: Index = 1024;
/// In a large program, an arc needs 1/`SHARE_FOR_ARC` of the calls that still go through the hook.
const SHARE_FOR_ARC: u64 = 128;
/// The calls that a large forked process must have made through the hook to show which arcs are hot.
const CALLS_FOR_FORKED: u64 = 1 << 20;
/// A callee stub is built again for each new caller, and has few places, so it takes more.
const CALLS_FOR_CALLEE_STUB: u64 = 2048;
/// A candidate is its caller's page number, above this many bits of its index.
const INDEX_BITS: u32 = 28;
/// In a small program, reviews come at least this often, in calls of the hook.
const USUAL_PERIOD: u32 = 1 << 16;

/// The callers that one function's callee stub knows.
#[derive(Clone, Copy)]
struct Callers {
    indexes: [Index; MAX_CALLERS],
    /// If it exceeds the room, the function has gone back to the hook for good.
    count: usize,
}

impl Callers {
    const NONE: Self = Self { indexes: [0; _], count: 0 };
}

pub struct HotArcs {
    pub stub_writer: StubWriter,
    /// A debugger's `step` would go past a call that leads to a caller stub.
    pub is_debugged: bool,
    pub is_forked: bool,
    /// The direct calls that go to a caller stub.
    pub to_caller_stubs: Buffer<Change>,
    /// The calls to the hook that go to a callee stub, and beside each the callers that it knows.
    pub to_callee_stubs: Buffer<Change>,
    callers: Buffer<Callers>,
    /// From a callee's frame to its position in those two, plus 1.
    positions: Map,
    /// By module, the answers of [`Self::may_patch_itself`].
    patches_itself: Map,
    /// One bit for each arc that needs no more looking at.
    settled: Buffer<u64>,
    /// The rest is scratch space for one review.
    candidates: Buffer<usize>,
    /// The positions of the functions that have got new callers.
    outdated: Buffer<usize>,
    /// The changes that give them new stubs, and beside each its function's position.
    rewrites: Buffer<Change>,
    rewritten: Buffer<usize>,
}

impl HotArcs {
    pub const fn new() -> Self {
        Self {
            stub_writer: StubWriter::new(),
            is_debugged: false,
            is_forked: false,
            to_caller_stubs: Buffer::new(),
            to_callee_stubs: Buffer::new(),
            callers: Buffer::new(),
            positions: Map::new(),
            patches_itself: Map::new(),
            settled: Buffer::new(),
            candidates: Buffer::new(),
            outdated: Buffer::new(),
            rewrites: Buffer::new(),
            rewritten: Buffer::new(),
        }
    }

    /// Gives stubs to the arcs that are hot in `counters`, and says when to look again.
    pub fn review(&mut self, guard: &Guard, writer: &mut Writer, counters: &Counters) -> Result {
        let first_new = self.to_caller_stubs.len();
        let planned =
            self.list_candidates(counters).and_then(|()| self.build_stubs(guard, writer, counters));
        planned.and(self.stub_writer.seal())?;
        // SAFETY: each module was found patchable just now, under the patcher's lock.
        unsafe {
            writer.write(&mut self.to_caller_stubs[first_new..], Direction::Apply, &|_| true)?;
            writer.write(&mut self.rewrites, Direction::Apply, &|_| true)?;
        }
        for (position, rewrite) in self.rewritten.iter().zip(self.rewrites.iter()) {
            let change = &mut self.to_callee_stubs[*position];
            if rewrite.is_applied {
                (change.patched, change.is_applied) = (rewrite.patched, true);
            }
        }

        let has_new_stubs = self.to_caller_stubs.len() > first_new || !self.rewrites.is_empty();
        counters.note_review(clock::monotonic(), has_new_stubs);

        // A review reads each counter, and each candidate's record. The period keeps that cost small.
        let waiting = self.candidates.iter().filter(|it| !self.is_settled(index_of(**it))).count();
        let period = (2 * counters.review_period()).min(USUAL_PERIOD) as usize;
        let period = period.max(16 * counters.end() as usize).max(256 * waiting);
        counters.review_after(period.try_into().unwrap_or(u32::MAX));
        Ok(())
    }

    /// Forgets the patches in libraries that have gone, so that one that comes back is patched again.
    pub fn forget_unloaded(&mut self) {
        self.stub_writer.forget_unloaded();
        self.to_caller_stubs.retain(|change| !change.load.is_gone());
        for change in self.to_callee_stubs.iter_mut().filter(|it| it.load.is_gone()) {
            change.is_applied = false;
        }
        for (first, word) in (0..).step_by(64).zip(self.settled.iter_mut()).filter(|it| *it.1 != 0)
        {
            let settled = *word;
            for bit in (0..64).filter(|bit| settled >> bit & 1 != 0) {
                if !counting::record(first + bit).is_some_and(is_loaded) {
                    *word &= !(1 << bit);
                }
            }
        }
    }

    /// Sends the calls straight to each function whose prologue has changed since its caller stub was
    /// made. A debugger or a uprobe may put a breakpoint there at any time, and tells nobody. Under a
    /// debugger, all caller stubs go.
    pub fn drop_outdated_stubs(
        &mut self,
        guard: &Guard,
        writer: &mut Writer,
        is_in_sandbox: bool,
    ) -> Result {
        let mut reader = Reader::new();
        let mut applied = self.to_caller_stubs.iter().filter(|change| change.is_applied);
        if !applied.any(|it| self.is_debugged || skips_changed_code(guard, &mut reader, it)) {
            return Ok(());
        }
        self.is_debugged = self.is_debugged || !is_in_sandbox && code::is_traced();
        let is_debugged = self.is_debugged;
        let is_outdated = |change: &Change| match is_debugged {
            true => reader::module_of(guard, change).is_some(),
            false => skips_changed_code(guard, &mut Reader::new(), change),
        };
        // SAFETY: each module is found patchable just now, under the patcher's lock.
        let undone =
            unsafe { writer.write(&mut self.to_caller_stubs, Direction::Undo, &is_outdated) };
        self.to_caller_stubs.retain(|change| !is_outdated(change));
        undone
    }

    fn is_settled(&self, index: Index) -> bool {
        self.settled[index as usize / 64] >> (index % 64) & 1 != 0
    }

    /// The calls that an arc needs for a stub, or `None` if stubs would not pay. Settled arcs are left
    /// out of the total, so that an arc that turns hot late in a run need not catch up with those that
    /// were hot before.
    fn calls_needed(&self, counters: &Counters) -> Option<u64> {
        if counters.end() <= ARCS_THAT_FIT_CACHES {
            return Some(CALLS_FOR_ARC);
        }
        let unsettled = || counters.counts().filter(|it| !self.is_settled(it.0)).map(|it| it.1);
        let total: u64 = unsettled().sum();
        let needed = CALLS_FOR_ARC.max(total / SHARE_FOR_ARC);
        let of_hot_arcs = || unsettled().filter(|calls| *calls >= needed).sum::<u64>();
        let would_pay = !self.is_forked || total >= CALLS_FOR_FORKED && of_hot_arcs() >= total / 2;
        would_pay.then_some(needed)
    }

    fn list_candidates(&mut self, counters: &Counters) -> Result {
        let missing = (counters.end() as usize).div_ceil(64).saturating_sub(self.settled.len());
        self.settled.extend_with(missing, 0)?;
        self.candidates.truncate(0);
        let Some(needed) = self.calls_needed(counters) else { return Ok(()) };
        for (index, calls) in counters.counts() {
            if calls >= needed
                && !self.is_settled(index)
                && let Some(record) = counting::record(index).filter(|record| is_loaded(record))
            {
                let page = record.arc().caller.address() / PAGE;
                self.candidates.push(page << INDEX_BITS | index as usize)?;
            }
        }
        super::sort_and_dedup(&mut self.candidates);
        Ok(())
    }

    fn build_stubs(&mut self, guard: &Guard, writer: &Writer, counters: &Counters) -> Result {
        self.outdated.truncate(0);
        let mut reader = Reader::new();
        let mut next = 0;
        while let Some(first) = self.candidates.get(next) {
            let is_on_page = |candidate: &&usize| *candidate >> INDEX_BITS == first >> INDEX_BITS;
            let on_page =
                next..next + self.candidates[next..].iter().take_while(is_on_page).count();
            next = on_page.end;
            let calls =
                self.candidates[on_page.clone()].iter().map(|it| counters.get(index_of(*it)));
            if calls.sum::<u64>() < CALLS_FOR_PAGE {
                continue;
            }
            for position in on_page {
                let index = index_of(self.candidates[position]);
                let Some(record) = counting::record(index) else { continue };
                let is_settled =
                    self.speed_up(guard, &mut reader, writer, record, counters.get(index))?;
                self.settled[index as usize / 64] |= u64::from(is_settled) << (index % 64);
            }
        }
        self.build_callee_stubs(guard, &mut reader, counters)
    }

    /// Gives an arc a caller stub, or else a place in a callee stub. False if it is too early to tell.
    fn speed_up(
        &mut self,
        guard: &Guard,
        reader: &mut Reader,
        writer: &Writer,
        record: &ArcRecord,
        calls: u64,
    ) -> Result<bool> {
        let arc = record.arc();
        let Some((module, callee)) = reader::locate(guard, arc.callee) else {
            return Ok(!modules::is_unloading());
        };
        let Some((hook_call, hook)) = reader.hook_call_before(module, callee) else {
            return Ok(true);
        };
        if writer.pages.is_programs(hook_call.range().start) {
            return Ok(true);
        }
        if arc.caller.module() == arc.callee.module()
            && !self.is_debugged
            && !self.may_patch_itself(reader, module)?
            && let Some(call) = reader.call_before(module, module.address(arc.caller.address()))
            && self.add_caller_stub(reader, module, call, (hook_call, hook), record)?
        {
            return Ok(true);
        }
        if calls >= CALLS_FOR_CALLEE_STUB {
            self.add_to_callee_stub(module.load, hook_call, record)?;
        }
        Ok(calls >= CALLS_FOR_CALLEE_STUB)
    }

    /// Whether the module may write over its functions through `/proc/self/mem`, as some mocking
    /// libraries do. No wrapper sees that, and a caller stub would skip the change until the next sample.
    fn may_patch_itself(&mut self, reader: &mut Reader, module: Loaded) -> Result<bool> {
        const NO: u64 = 1;
        const YES: u64 = 2;
        let answer = self.patches_itself.value([module.module.id.into(), 0])?;
        if *answer == 0 {
            *answer = if reader.has_constant(module, b"/mem\0") { YES } else { NO };
        }
        Ok(*answer == YES)
    }

    /// False unless `call` goes directly to a prologue that we understand, which ends in `hook_call`.
    fn add_caller_stub(
        &mut self,
        reader: &mut Reader,
        module: Loaded,
        call: CallSite,
        (hook_call, hook): (CallSite, Hook),
        record: &ArcRecord,
    ) -> Result<bool> {
        let Target::Code(entry) = call.target() else { return Ok(false) };
        let mut room = [0; prologue::LONGEST];
        let ends_in_hook_call = |it: &prologue::Prologue| it.call == hook_call && it.hook == hook;
        let Some(prologue) = reader.prologue(module, entry, &mut room).filter(ends_in_hook_call)
        else {
            return Ok(false);
        };
        let build = |start| Stub::for_caller(start, &prologue, record.counter());
        if let Some((start, entry)) = self.stub_writer.add(module.load, build)? {
            let change = Change::new(module.load, call, call.redirected(entry, start));
            self.to_caller_stubs.push(change)?;
        }
        Ok(true)
    }

    fn add_to_callee_stub(
        &mut self,
        load: Load,
        hook_call: CallSite,
        record: &ArcRecord,
    ) -> Result {
        let unchanged = Change::new(load, hook_call, hook_call);
        let entry = self.positions.value([record.arc().callee.0, 0])?;
        if *entry == 0 {
            self.callers.truncate(self.to_callee_stubs.len());
            self.callers.push(Callers::NONE)?;
            self.to_callee_stubs.push(unchanged)?;
            *entry = self.to_callee_stubs.len() as u64;
        }
        let position = *entry as usize - 1;
        if self.to_callee_stubs[position].load != load {
            (self.to_callee_stubs[position], self.callers[position]) = (unchanged, Callers::NONE);
        }
        let callers = &mut self.callers[position];
        if callers.count > MAX_CALLERS {
            return Ok(());
        }
        if !callers.indexes[..callers.count].contains(&record.index()) {
            if let Some(place) = callers.indexes.get_mut(callers.count) {
                *place = record.index();
            }
            callers.count += 1;
        }
        self.outdated.push(position)
    }

    /// Builds a new stub for each function that has got new callers, and lists the rewrite of its call
    /// to the hook.
    fn build_callee_stubs(
        &mut self,
        guard: &Guard,
        reader: &mut Reader,
        counters: &Counters,
    ) -> Result {
        super::sort_and_dedup(&mut self.outdated);
        self.rewrites.truncate(0);
        self.rewritten.truncate(0);
        for &position in self.outdated.iter() {
            let (change, callers) = (self.to_callee_stubs[position], self.callers[position]);
            let Some(module) = reader::module_of(guard, &change) else { continue };
            let Some((now, hook)) = reader.hook_call_before(module, change.end()) else { continue };
            let new = match callers.indexes.get(..callers.count) {
                Some(indexes) => {
                    let build = |start| {
                        Stub::for_callee(start, hook, busiest_first(guard, indexes, counters))
                    };
                    let Some((start, entry)) = self.stub_writer.add(module.load, build)? else {
                        continue;
                    };
                    now.redirected(entry, start)
                }
                None => change.original,
            };
            self.rewritten.push(position)?;
            self.rewrites.push(Change::new(module.load, now, new))?;
        }
        Ok(())
    }
}

fn index_of(candidate: usize) -> Index {
    (candidate & ((1 << INDEX_BITS) - 1)) as Index
}

/// Whether both ends of the arc are in memory.
fn is_loaded(record: &ArcRecord) -> bool {
    let ends = [record.arc().caller.module(), record.arc().callee.module()];
    ends.iter().all(|id| *id == modules::NONE || modules::current_load(*id).is_some())
}

fn busiest_first(
    guard: &Guard,
    indexes: &[Index],
    counters: &Counters,
) -> impl Iterator<Item = KnownCaller> {
    let mut indexes: ArrayVec<Index, MAX_CALLERS> = indexes.iter().copied().collect();
    indexes.sort_unstable_by_key(|index| core::cmp::Reverse(counters.get(*index)));
    indexes.into_iter().filter_map(move |index| {
        let record = counting::record(index)?;
        // An arc with an end in a library is hidden while a library is unloaded.
        let address = match record.is_in_executable() {
            true => CallerAddress::Fixed(record.arc().caller.address()),
            false => CallerAddress::InWord(counting::caller_word(guard, record.arc())?),
        };
        Some(KnownCaller { address, counter: record.counter() })
    })
}

/// For a call that goes to a caller stub: the code that the stub skips, and the checksum that it had.
pub fn skipped_code(change: &Change) -> (Range<usize>, u32) {
    let (Target::Code(stub) | Target::Pointer(stub)) = change.patched.target();
    stubs::find(stub).and_then(|(shape, _)| shape.skipped_code()).unwrap_or_default()
}

fn skips_changed_code(guard: &Guard, reader: &mut Reader, change: &Change) -> bool {
    let (skipped, checksum) = skipped_code(change);
    let now = &mut [0; prologue::LONGEST][..skipped.len()];
    let read = reader::module_of(guard, change).and_then(|it| reader.read(it, skipped.start, now));
    read.is_some() && crc32fast::hash(now) != checksum
}
