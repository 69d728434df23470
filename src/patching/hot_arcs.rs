//! Finds a thread's hot arcs, and gives them stubs.
//!
//! Changing a page of code costs about as much as a few thousand calls of the hook, and one more stub
//! on that page as much as a few dozen. So arcs are judged together, by the page of their caller.
//!
//! A stub is quicker than the hook only while it stays in the processor's caches. So in a large
//! program, an arc also needs a fair share of the calls.

use arrayvec::ArrayVec;

use super::reader::{self, Reader};
use super::stubs::StubWriter;
use super::writer::{Change, Direction, Writer};
use crate::arch::PAGE;
use crate::arch::call_site::{CallSite, Target};
use crate::arch::hook::Hook;
use crate::arch::prologue::{self, Prologue};
use crate::arch::stub::{CallerAddress, KnownCaller, MAX_CALLERS, Stub};
use crate::counting::{self, ArcRecord, Counters, Index};
use crate::guard::Guard;
use crate::modules::{self, Loaded};
use crate::os::Result;
use crate::store::{Buffer, Map};

/// The calls that an arc needs for a caller stub, and that all such arcs from one page need together.
const CALLS_FOR_ARC: u64 = 32;
const CALLS_FOR_PAGE: u64 = 2048;
/// A program with more arcs than this counts as large.
const ARCS_THAT_FIT_CACHES: Index = 1024;
/// In a large program, an arc needs 1/`SHARE_FOR_ARC` of the calls that still go through the hook.
const SHARE_FOR_ARC: u64 = 128;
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

pub struct HotArcs {
    pub stub_writer: StubWriter,
    /// The direct calls that go to a caller stub.
    pub to_caller_stubs: Buffer<Change>,
    /// The calls to the hook that go to a callee stub, and beside each the callers that it knows.
    pub to_callee_stubs: Buffer<Change>,
    callers: Buffer<Callers>,
    /// From a callee's frame to its position in those two, plus 1.
    positions: Map,
    /// One bit for each arc that needs no more looking at.
    settled: Buffer<u64>,
    /// The rest is scratch space for one review.
    candidates: Buffer<usize>,
    outdated: Buffer<usize>,
    rewrites: Buffer<Change>,
}

impl HotArcs {
    pub const fn new() -> Self {
        Self {
            stub_writer: StubWriter::new(),
            to_caller_stubs: Buffer::new(),
            to_callee_stubs: Buffer::new(),
            callers: Buffer::new(),
            positions: Map::new(),
            settled: Buffer::new(),
            candidates: Buffer::new(),
            outdated: Buffer::new(),
            rewrites: Buffer::new(),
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
        for (position, rewrite) in self.outdated.iter().zip(self.rewrites.iter()) {
            let change = &mut self.to_callee_stubs[*position];
            if rewrite.is_applied {
                (change.patched, change.is_applied) = (rewrite.patched, true);
            }
        }

        // A review reads each counter, and each candidate's record. The period keeps that cost small.
        let waiting = self.candidates.iter().filter(|it| !self.is_settled(index_of(**it))).count();
        let period = (2 * counters.review_period()).min(USUAL_PERIOD) as usize;
        let period = period.max(16 * counters.end() as usize).max(256 * waiting);
        counters.review_after(period.try_into().unwrap_or(u32::MAX));
        Ok(())
    }

    /// Forgets the patches in libraries that have gone, so that one that comes back is patched again.
    pub fn forget_unloaded(&mut self) {
        self.to_caller_stubs.retain(|change| !modules::is_unloaded(change.module));
        for change in self.to_callee_stubs.iter_mut().filter(|it| modules::is_unloaded(it.module)) {
            change.is_applied = false;
        }
        for (first, word) in (0..).step_by(64).zip(self.settled.iter_mut()).filter(|it| *it.1 != 0)
        {
            let has_gone = |bit: &u32| {
                counting::record(first + bit).is_some_and(ArcRecord::is_in_unloaded_module)
            };
            (0..64).filter(has_gone).for_each(|bit| *word &= !(1 << bit));
        }
    }

    fn is_settled(&self, index: Index) -> bool {
        self.settled[index as usize / 64] >> (index % 64) & 1 != 0
    }

    /// The calls that an arc needs for a stub. Settled arcs are left out of the total, so that an arc
    /// that turns hot late in a run need not catch up with those that were hot before.
    fn calls_needed(&self, counters: &Counters) -> u64 {
        if counters.end() <= ARCS_THAT_FIT_CACHES {
            return CALLS_FOR_ARC;
        }
        let unsettled = counters.counts().filter(|(index, _)| !self.is_settled(*index));
        CALLS_FOR_ARC.max(unsettled.map(|(_, calls)| calls).sum::<u64>() / SHARE_FOR_ARC)
    }

    fn list_candidates(&mut self, counters: &Counters) -> Result {
        let missing = (counters.end() as usize).div_ceil(64).saturating_sub(self.settled.len());
        self.settled.extend_with(missing, 0)?;
        self.candidates.truncate(0);
        let needed = self.calls_needed(counters);
        for (index, calls) in counters.counts() {
            if calls >= needed
                && !self.is_settled(index)
                && let Some(record) = counting::record(index).filter(|record| !record.is_hidden())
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
        let Some(module) = reader::module_of(guard, arc.callee) else {
            return Ok(!modules::is_unloading());
        };
        let Some((hook_call, hook)) = reader.hook_call_before(module, arc.callee.address()) else {
            return Ok(true);
        };
        if writer.is_programs(hook_call.range().start) {
            return Ok(true);
        }
        let is_local = arc.caller.module() == module.id;
        if let Some(call) =
            is_local.then(|| reader.call_before(module, arc.caller.address())).flatten()
            && self.add_caller_stub(reader, module, call, (hook_call, hook), record)?
        {
            return Ok(true);
        }
        if calls >= CALLS_FOR_CALLEE_STUB {
            self.add_to_callee_stub(hook_call, record)?;
        }
        Ok(calls >= CALLS_FOR_CALLEE_STUB)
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
        let length = hook_call.range().start.checked_sub(entry);
        let prologue = length.and_then(|length| room.get_mut(..=length)).and_then(|code| {
            reader.read(module, entry, code)?;
            Prologue::decode(entry, code, hook)
        });
        let Some(prologue) = prologue else { return Ok(false) };
        let build =
            |start| Stub::for_caller(start, &prologue, hook_call.range().end, record.counter());
        if let Some((start, entry)) = self.stub_writer.add(&module, build)? {
            self.to_caller_stubs.push(Change::new(
                module.id,
                call,
                call.redirected(entry, start),
            ))?;
        }
        Ok(true)
    }

    fn add_to_callee_stub(&mut self, hook_call: CallSite, record: &ArcRecord) -> Result {
        let callee = record.arc().callee;
        let entry = self.positions.value([callee.0, 0])?;
        if *entry == 0 {
            self.callers.truncate(self.to_callee_stubs.len());
            self.callers.push(Callers { indexes: [0; _], count: 0 })?;
            self.to_callee_stubs.push(Change::new(callee.module(), hook_call, hook_call))?;
            *entry = self.to_callee_stubs.len() as u64;
        }
        let position = *entry as usize - 1;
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
    /// to the hook. Afterwards `outdated` has the position of each of `rewrites`.
    fn build_callee_stubs(
        &mut self,
        guard: &Guard,
        reader: &mut Reader,
        counters: &Counters,
    ) -> Result {
        super::sort_and_dedup(&mut self.outdated);
        self.rewrites.truncate(0);
        for next in 0..self.outdated.len() {
            let position = self.outdated[next];
            let (change, callers) = (self.to_callee_stubs[position], self.callers[position]);
            let Some(module) = reader::module_of(guard, change.frame()) else { continue };
            let Some((now, hook)) = reader.hook_call_before(module, change.frame().address())
            else {
                continue;
            };
            let new = match callers.indexes.get(..callers.count) {
                Some(indexes) => {
                    let build =
                        |start| Stub::for_callee(start, hook, busiest_first(indexes, counters));
                    let Some((start, entry)) = self.stub_writer.add(&module, build)? else {
                        continue;
                    };
                    now.redirected(entry, start)
                }
                None => change.original,
            };
            self.outdated[self.rewrites.len()] = position;
            self.rewrites.push(Change::new(module.id, now, new))?;
        }
        Ok(())
    }
}

fn index_of(candidate: usize) -> Index {
    (candidate & ((1 << INDEX_BITS) - 1)) as Index
}

fn busiest_first(indexes: &[Index], counters: &Counters) -> impl Iterator<Item = KnownCaller> {
    let mut left: ArrayVec<Index, MAX_CALLERS> = indexes.iter().copied().collect();
    core::iter::from_fn(move || {
        let busiest = (0..left.len()).max_by_key(|position| counters.get(left[*position]))?;
        let record = counting::record(left.swap_remove(busiest))?;
        // An arc with an end in a library is hidden while a library is unloaded.
        let address = match record.is_in_executable() {
            true => CallerAddress::Fixed(record.arc().caller.address()),
            false => CallerAddress::InWord(record.caller_word()),
        };
        Some(KnownCaller { address, counter: record.counter() })
    })
}

/// For a call that goes to a caller stub: a range that covers the code that the stub reads and skips.
pub fn skipped_code(change: &Change) -> core::ops::Range<usize> {
    let (Target::Code(entry) | Target::Pointer(entry)) = change.original.target();
    entry..entry + prologue::LONGEST
}
