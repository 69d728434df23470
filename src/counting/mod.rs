//! Exact call counts: the structures that the hook in `asm/hook.S` uses, and its slow path.
//!
//! One table for the process gives each call arc a record with an index. Each thread has an array of
//! counters under the same indexes. The hook reads all of that, and adds most arcs, without a lock.
//! Whatever else changes it holds the counting lock.

mod counters;
mod index;
mod library_arcs;
mod records;
mod table;

use core::mem::offset_of;
use core::ptr::{from_ref, null_mut};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, Ordering::*};

use crate::arch::hook::{self, Call};
use crate::arch::hook_layout as layout;
use crate::guard::{Guard, Lock};
use crate::life_cycle::Part;
use crate::modules::{self, CallArc, Frame, Load, Module};
use crate::os::{Result, fork::NewChild, memory::Pages};
use crate::settings;
use crate::state::{self, Phase};
use crate::threads::{self, PerThread, Thread};
pub use counters::Counters;
use counters::{Allocator, Mode};
use index::ArcIndex;
use library_arcs::Ends;
pub use records::{ArcRecord, Index, get as record};
use table::Table;

/// While a library is being unloaded, calls in libraries take the slow path. This bounds what a
/// `dlclose` with slow destructors costs each thread.
const SLOW_CALLS_PER_UNLOAD: u32 = 1000;

struct State {
    index: ArcIndex,
    allocator: Allocator,
    /// The array for calls that were counted in place.
    collected: Option<&'static Counters>,
    /// How many `dlclose` calls have begun.
    unloads: u32,
    /// Whether arcs that are still valid may be hidden because of a `dlclose`.
    hides_library_arcs: bool,
}

/// The counting lock.
static STATE: Lock<State> = Lock::new(State {
    index: ArcIndex::new(),
    allocator: Allocator::new(),
    collected: None,
    unloads: 0,
    hides_library_arcs: false,
});

/// Only the holder of the counting lock changes this.
#[derive(Default)]
struct ThreadState {
    counters: AtomicPtr<Counters>,
    /// The value of `State::unloads` that `slow_calls` belongs to.
    unload: AtomicU32,
    slow_calls: AtomicU32,
}

static THREADS: PerThread<ThreadState> = PerThread::new();

/// Where the hook finds the table.
#[repr(C)]
struct Lookup {
    /// Copies from the table, for the hook's first try. It reads the mask first, so a mask is stored
    /// after its slots. An older mask then only makes that try fail.
    mask: AtomicUsize,
    slots: AtomicUsize,
    /// Null while calls are not being counted, when the mask is 0.
    table: AtomicPtr<Table>,
}

#[unsafe(export_name = "rgmon_lookup")]
static LOOKUP: Lookup = Lookup {
    mask: AtomicUsize::new(0),
    slots: AtomicUsize::new(0),
    table: AtomicPtr::new(null_mut()),
};

/// Makes the hook return at once while there is no table.
#[unsafe(export_name = "rgmon_quiet")]
static QUIET: AtomicBool = AtomicBool::new(false);

#[unsafe(export_name = "rgmon_lost_calls")]
pub static LOST_CALLS: AtomicU64 = AtomicU64::new(0);

/// The code whose arcs the hook adds by itself. It is empty until a call has come from there.
#[repr(C)]
struct Executable {
    start: AtomicUsize,
    length: AtomicUsize,
}

#[unsafe(export_name = "rgmon_executable")]
static EXECUTABLE: Executable =
    Executable { start: AtomicUsize::new(0), length: AtomicUsize::new(0) };

const _: () = {
    assert!(offset_of!(Lookup, mask) == layout::LOOKUP_MASK);
    assert!(offset_of!(Lookup, slots) == layout::LOOKUP_SLOTS);
    assert!(offset_of!(Lookup, table) == layout::LOOKUP_TABLE);
    assert!(offset_of!(Executable, start) == layout::EXECUTABLE_START);
    assert!(offset_of!(Executable, length) == layout::EXECUTABLE_LENGTH);
};

fn note_instrumented(executable: &Module) {
    state::INSTRUMENTED.store(true, Relaxed);
    EXECUTABLE.start.store(executable.code.start, Relaxed);
    EXECUTABLE.length.store(executable.code.len(), Release);
}

/// Counts a call that the hook could not, and lets the hook count the next one like it.
///
/// # Safety
/// The call is the one that this thread is making.
pub unsafe fn count(guard: &Guard, thread: Result<&Thread>, call: &Call) {
    // SAFETY: the thread will return to both addresses.
    let loads =
        [call.caller, call.callee].map(|it| unsafe { modules::find(guard, it) }.map(|it| it.load));
    if let Some(load) = loads[1].filter(|load| load.module.is_executable()) {
        note_instrumented(load.module);
    }
    let ends = Ends { caller: call.caller, callee: call.callee, loads };
    let counted = thread.and_then(|thread| {
        let own = THREADS.get_or_create(thread)?;
        let mut state = STATE.take(guard);
        // Asked under the lock, so that nothing is opened again after a pause has closed it.
        let counted = if state::is_counting() { state.count(own, ends) } else { Ok(()) };
        state.tell_hook();
        counted
    });
    note_if_lost(counted, 1);
}

/// Adds calls that a function has counted in place. `callee` is the end of its call to the hook.
pub fn add_calls(guard: &Guard, callee: Frame, calls: u64) {
    let mut state = STATE.take(guard);
    let added = state.add_calls(CallArc { caller: Frame::UNKNOWN_CALLER, callee }, calls);
    state.tell_hook();
    note_if_lost(added, calls);
}

fn note_if_lost(counted: Result, calls: u64) {
    if let Err(error) = counted {
        LOST_CALLS.fetch_add(calls, Relaxed);
        warn_once!("some calls are not counted: {error}");
    }
}

impl State {
    fn count(&mut self, own: &ThreadState, ends: Ends) -> Result {
        let record = self.record_of(own, ends)?;
        let counters = self.allocator.with_room(own.counters(), record.counter())?;
        own.counters.store(from_ref(counters).cast_mut(), Relaxed);
        let mode = match settings::get().patches_calls() {
            _ if hook::thread_words().shares_storage.load(Relaxed) => Mode::Shared,
            true => Mode::Metered,
            false => Mode::Plain,
        };
        counters.open(record.counter(), mode);
        counters.add(record.index(), 1);
        Ok(())
    }

    fn add_calls(&mut self, arc: CallArc, calls: u64) -> Result {
        let record = self.index.library_arc(arc)?.record;
        let counters = self.allocator.with_room(self.collected, record.counter())?;
        self.collected = Some(counters);
        counters.reach(record.counter());
        counters.add(record.index(), calls);
        Ok(())
    }

    /// Finds the arc's record, and puts it where the hook will find it.
    fn record_of(&mut self, own: &ThreadState, ends: Ends) -> Result<&'static ArcRecord> {
        let frame = |load: Option<Load>, address| {
            load.map_or(Frame::new(modules::NONE, address), |load| load.frame(address))
        };
        let [callers_load, load] = ends.loads;
        let arc =
            CallArc { caller: frame(callers_load, ends.caller), callee: frame(load, ends.callee) };
        if ends.loads.iter().all(|load| load.is_some_and(|load| load.module.is_executable())) {
            return self.index.record_of(arc);
        }
        let arc = self.index.library_arc(arc)?;
        if !(modules::is_unloading() && self.keeps_hidden(own)) {
            self.index.show(arc, ends)?;
        }
        Ok(arc.record)
    }

    /// Whether the hook must not count an arc of a library by itself during the `dlclose` that is under
    /// way. The library may be gone, and another one at its address, before we hear of it.
    fn keeps_hidden(&self, own: &ThreadState) -> bool {
        if own.unload.swap(self.unloads, Relaxed) != self.unloads {
            own.slow_calls.store(0, Relaxed);
        }
        own.slow_calls.fetch_add(1, Relaxed) < SLOW_CALLS_PER_UNLOAD
    }

    fn tell_hook(&self) {
        let table = self.index.table.filter(|_| state::is_counting());
        let pointer = table.map_or(null_mut(), |table| from_ref(table).cast_mut());
        // Every call of every thread reads these, so they are written only when they change.
        if LOOKUP.table.load(Relaxed) != pointer {
            table.inspect(|table| LOOKUP.slots.store(table.slots().as_ptr().addr(), Release));
            LOOKUP.mask.store(table.map_or(0, |table| table.mask), Release);
            LOOKUP.table.store(pointer, SeqCst);
        }
        if QUIET.load(Relaxed) == state::is_counting() {
            QUIET.store(!state::is_counting(), SeqCst);
        }
    }
}

impl ThreadState {
    fn counters(&self) -> Option<&'static Counters> {
        // SAFETY: null, or an array, which is never freed.
        unsafe { self.counters.load(Relaxed).as_ref() }
    }
}

/// The array that the calling thread counts in.
pub fn own_counters(_: &Guard) -> Option<&'static Counters> {
    THREADS.get(threads::current()?)?.counters()
}

/// For an arc with an end in a library: the address of a word that holds the caller's address while
/// that is sure to be valid, and otherwise 0.
pub fn caller_word(guard: &Guard, arc: CallArc) -> Option<usize> {
    let known = STATE.take(guard).index.library_arcs.get(arc).ok()??;
    Some(known.caller.as_ptr().addr())
}

/// Call before a `clone` whose child will run on the calling thread's thread-local storage. Both then
/// count with atomic instructions.
pub fn share_thread_storage(guard: &Guard) {
    let _state = STATE.take(guard);
    hook::thread_words().shares_storage.store(true, Relaxed);
    own_counters(guard).inspect(|counters| counters.close());
}

/// Visits each arc that has been called, in the order of the indexes, with its calls so far.
pub fn visit_counts(_: &Guard, visit: impl FnMut(Index, u64) -> Result) -> Result {
    counters::sum_all(visit)
}

/// Memory for a snapshot of all counts, if more is needed than when this last gave some.
pub fn take_snapshot_room(guard: &Guard) -> Option<Pages> {
    STATE.take(guard).index.snapshot_room.take()
}

pub struct Counting;

impl Part for Counting {
    fn phase_changed(&self, guard: &Guard, _: Phase) {
        let mut state = STATE.take(guard);
        state.tell_hook();
        if !state::is_counting() {
            counters::close_all();
        }
        if state.hides_library_arcs && !modules::is_unloading() {
            state.index.library_arcs.set_all_hidden(false);
            state.hides_library_arcs = false;
        }
    }

    /// The child keeps the arcs, and starts each from zero.
    fn forked(&self, _: &Guard, child: &NewChild) {
        LOST_CALLS.store(0, Relaxed);
        counters::zero_all(child);
        let (mut state, was_held) = STATE.take_over(child);
        if was_held {
            state.index.recover();
            state.allocator = Allocator::new();
        }
    }

    fn unload_begins(&self, guard: &Guard) {
        let mut state = STATE.take(guard);
        (state.unloads, state.hides_library_arcs) = (state.unloads.wrapping_add(1), true);
        state.index.library_arcs.set_all_hidden(true);
    }

    fn unload_ends(&self, guard: &Guard, any_module_gone: bool) {
        if any_module_gone {
            STATE.take(guard).index.library_arcs.evict(Ends::are_gone);
        }
    }
}
