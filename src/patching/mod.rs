//! `RGMON_PATCH`: rewrites calls in the program's code, so that they cost less than the hook.
//!
//! Nothing is searched for: the hook's two return addresses reveal each call site. While calls are
//! counted, hot arcs get stubs. While they are not, calls to the hook are switched off. Each change
//! only saves time, so counts are the same whichever of them have been made.

mod code_pages;
mod hot_arcs;
mod reader;
mod site_queue;
mod stubs;
mod writer;

use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::arch::hook;
use crate::arch::registers::Registers;
use crate::arch::stub::{self, Exit};
use crate::guard::{Guard, Lock};
use crate::life_cycle::Part;
use crate::modules::{Load, Module};
use crate::os::{Result, clock, code, fork::NewChild};
use crate::state::{self, Phase};
use crate::store::Buffer;
use crate::{counting, modules, settings};
use code_pages::Direction;
use hot_arcs::HotArcs;
use reader::Reader;
use site_queue::Queue;
use writer::{Change, Writer};

/// Some sites cannot be switched off, and fill the queue again and again. After this many batches in
/// a row with nothing else, the search for sites ends.
const MAX_FRUITLESS_BATCHES: u32 = 8;

/// The least time between two comparisons of the stubs with the code that they skip, in nanoseconds.
const COMPARISON_PERIOD: u64 = 3_000_000;

/// The most bytes of a call to the hook that follow its opcode.
const CALL_AFTER_OPCODE: usize = 5;

struct Patcher {
    /// False if patching was not asked for, or the system has refused it.
    is_allowed: bool,
    writer: Writer,
    hot_arcs: HotArcs,
    compared_at: u64,
    queue: Option<&'static Queue>,
    fruitless_batches: u32,
    /// The calls to the hook that are switched off.
    switched_off: Buffer<Change>,
    /// Scratch space for one batch of them.
    sites: Buffer<usize>,
}

static PATCHER: Lock<Patcher> = Lock::new(Patcher {
    is_allowed: false,
    writer: Writer::new(),
    hot_arcs: HotArcs::new(),
    compared_at: 0,
    queue: None,
    fruitless_batches: 0,
    switched_off: Buffer::new(),
    sites: Buffer::new(),
});

/// Set for good once patching has started.
static HAS_STARTED: AtomicBool = AtomicBool::new(false);

fn sort_and_dedup(numbers: &mut Buffer<usize>) {
    numbers.sort_unstable();
    let mut previous = None;
    numbers.retain(|number| previous.replace(*number) != Some(*number));
}

/// Gives stubs to the calling thread's hot arcs. The hook asks for this every so many calls.
pub fn review_counts(guard: &Guard) {
    let Some(counters) = counting::own_counters(guard) else { return };
    counters.review_after(counters.review_period());
    // If another thread is at it, this one has better things to do than wait.
    let Some(mut patcher) = PATCHER.try_take(guard) else { return };
    let Patcher { is_allowed, writer, hot_arcs, .. } = &mut *patcher;
    if !*is_allowed {
        counters.review_after(u32::MAX);
    } else if state::is_counting() {
        let reviewed = hot_arcs.review(guard, writer, counters);
        patcher.give_up_after(reviewed);
    }
}

/// Switches off the sites that the hook has listed. It asks for this when its queue is full.
pub fn switch_off_listed_sites(guard: &Guard) {
    let mut patcher = PATCHER.take(guard);
    if let Some(queue) = patcher.queue.filter(|queue| queue.is_full() && patcher.wants_sites()) {
        let switched = patcher.switch_off(guard, queue);
        patcher.give_up_after(switched);
    }
    if !patcher.wants_sites() {
        site_queue::close();
    }
}

/// Whether a range of addresses holds code that we may have patched, or may patch. It takes no lock.
pub fn may_patch(range: &Range<usize>) -> bool {
    HAS_STARTED.load(Relaxed) && loads_in(range).next().is_some()
}

fn loads_in(range: &Range<usize>) -> impl Iterator<Item = Load> {
    modules::all().filter_map(Module::current_load).filter(|load| overlap(&load.code(), range))
}

/// Undoes our changes in a range of code, and makes no more there. Call before the program changes
/// the protection of that range, since it may go on to patch the code itself.
pub fn leave_to_program(guard: &Guard, range: Range<usize>) {
    let mut patcher = PATCHER.take(guard);
    let Patcher { writer, hot_arcs, switched_off, .. } = &mut *patcher;
    let is_inside = |it: &Change| overlap(&it.original.range(), &range) && !it.load.is_gone();
    // A caller stub reads its callee's code, which may be about to become unreadable.
    let touches = |it: &Change| is_inside(it) || overlap(&hot_arcs::skipped_code(it).0, &range);
    // SAFETY: each change is in a module that the program is working on, and so keeps loaded.
    let outcomes = unsafe {
        [
            loads_in(&range).try_for_each(|it| writer.pages.leave_to_program(range.clone(), it)),
            writer.write(switched_off, Direction::Undo, &is_inside),
            writer.write(&mut hot_arcs.to_callee_stubs, Direction::Undo, &is_inside),
            writer.write(&mut hot_arcs.to_caller_stubs, Direction::Undo, &touches),
        ]
    };
    switched_off.retain(|change| change.is_applied);
    hot_arcs.to_caller_stubs.retain(|change| change.is_applied || !touches(change));
    patcher.give_up_after(outcomes.into_iter().collect());
}

/// Call before a `clone` whose child shares our memory, since libc does not count that as a thread.
pub fn expect_unseen_thread(guard: &Guard) {
    PATCHER.take(guard).writer.has_unseen_threads = true;
}

fn overlap(one: &Range<usize>, other: &Range<usize>) -> bool {
    one.start < other.end && other.start < one.end
}

/// For a thread that was interrupted in a stub, the equivalent state outside it, in code that has
/// unwind information. `read` reads a word of the thread's stack. Safe in any signal handler.
pub fn leave_stub(registers: &Registers, read: impl FnMut(usize) -> Option<usize>) -> Option<Exit> {
    let (shape, offset) = stubs::find(registers.pc())?;
    shape.exit(offset, *registers, read)
}

/// Call before a handler of the program's runs. The handler may unwind the interrupted code, or
/// resume it on another thread, so this moves that code out of a stub, or back to where the hook
/// finds the thread's counters. It takes no lock and makes no system call.
///
/// # Safety
/// `context` is that of the signal that the calling thread has just received.
pub unsafe fn before_handler(context: &mut libc::ucontext_t) {
    if stub::is_single_stepping(context) {
        return;
    }
    let registers = Registers::interrupted(context);
    // SAFETY: a stub's exit reads only a word that the stub itself has put on the stack.
    let read = |address: usize| Some(unsafe { (address as *const usize).read_unaligned() });
    if let Some(pc) = hook::restart_point(registers.pc()) {
        stub::rewind(context, pc);
    } else if let Some(exit) = leave_stub(&registers, read) {
        // SAFETY: as the caller promised.
        unsafe { exit.take(context) };
    }
}

/// Call from a timer's handler, at each tick.
pub fn wait_for_writer(guard: &Guard) {
    if !HAS_STARTED.load(Relaxed) {
        return;
    }
    // The interrupted thread may be held up at a site that is being rewritten. It then sleeps until
    // that is done, or with a real-time priority it could keep the writer off the processor for ever.
    let is_holding = writer::IS_HOLDING_THREADS.load(Relaxed);
    let held = if is_holding { Some(PATCHER.take(guard)) } else { PATCHER.try_take(guard) };
    let Some(mut patcher) = held else { return };
    let Patcher { writer, hot_arcs, compared_at, .. } = &mut *patcher;
    let now = clock::monotonic();
    if state::is_counting() && now.wrapping_sub(*compared_at) >= COMPARISON_PERIOD {
        *compared_at = now;
        let dropped = hot_arcs.drop_outdated_stubs(guard, writer);
        patcher.give_up_after(dropped);
    }
}

/// Whether a fault at `pc` is a caller stub's, which has found its callee's code unreadable.
#[expect(dead_code)]
pub fn is_own_fault(pc: usize) -> bool {
    stubs::find(pc).is_some_and(|(shape, offset)| shape.bypass_if_reading_code(offset).is_some())
}

/// Takes that stub out of use, and lets the thread go on. The program has made its code execute-only,
/// by a way that no wrapper sees.
///
/// # Safety
/// `context` is that of the fault, which the calling thread has just had.
#[expect(dead_code)]
pub unsafe fn recover_from_own_fault(guard: &Guard, context: &mut libc::ucontext_t) {
    let pc = Registers::interrupted(context).pc();
    if let Some((shape, offset)) = stubs::find(pc)
        && let Some((place, byte)) = shape.bypass_if_reading_code(offset)
    {
        // If this fails, each call faults and recovers.
        // SAFETY: the byte changes only the condition of a jump.
        let _ = unsafe {
            PATCHER.take(guard).hot_arcs.stub_writer.overwrite(pc - offset + place, byte)
        };
    }
    // SAFETY: as the caller promised.
    unsafe { before_handler(context) };
}

impl Patcher {
    fn wants_sites(&self) -> bool {
        let is_idle = !state::is_counting() && state::phase() != Phase::Stopped;
        self.is_allowed && is_idle && self.fruitless_batches < MAX_FRUITLESS_BATCHES
    }

    fn give_up_after(&mut self, outcome: Result) {
        if let Err(error) = outcome {
            self.is_allowed = false;
            warn_once!("cannot patch call sites: {error}; the ordinary hook goes on");
        }
    }

    fn switch_off(&mut self, guard: &Guard, queue: &Queue) -> Result {
        let Self { writer, hot_arcs, switched_off, sites, .. } = self;
        sites.truncate(0);
        queue.drain(|site| if sites.last() == Some(&site) { Ok(()) } else { sites.push(site) })?;
        sort_and_dedup(sites);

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
                && is_patchable(guard, change)
        };
        // SAFETY: each module is found patchable just now, under the patcher's lock.
        let written = unsafe {
            let switched =
                writer.write(&mut switched_off[first_new..], Direction::Apply, &|_| true);
            switched.and_then(|()| {
                writer.write(&mut hot_arcs.to_caller_stubs, Direction::Undo, &is_detour)
            })
        };
        let is_fruitful = switched_off[first_new..].iter().any(|change| change.is_applied);
        if switched_off[first_new..].iter().any(|change| !change.is_applied) {
            switched_off.retain(|change| change.is_applied);
        }
        self.fruitless_batches = if is_fruitful { 0 } else { self.fruitless_batches + 1 };
        written
    }

    /// Switches the chosen sites on again. One that holds a breakpoint is kept for the next time.
    ///
    /// # Safety
    /// The modules of the chosen sites stay loaded meanwhile.
    unsafe fn switch_on(&mut self, is_chosen: &dyn Fn(&Change) -> bool) {
        // SAFETY: as the caller promised.
        let undone =
            unsafe { self.writer.write(&mut self.switched_off, Direction::Undo, is_chosen) };
        if let Err(error) = undone {
            warn_once!("cannot switch call sites on again: {error}; their calls are not counted");
        }
        self.switched_off.retain(|change| change.is_applied);
    }
}

fn is_patchable(guard: &Guard, change: &Change) -> bool {
    reader::module_of(guard, change).is_some()
}

pub struct Patching;

impl Part for Patching {
    fn start(&self, guard: &Guard) {
        if settings::get().patch {
            let mut patcher = PATCHER.take(guard);
            patcher.is_allowed = true;
            patcher.writer.start();
            patcher.hot_arcs.is_debugged = code::is_traced();
            HAS_STARTED.store(true, Relaxed);
        }
    }

    fn phase_changed(&self, guard: &Guard, _: Phase) {
        let patcher = &mut *PATCHER.take(guard);
        patcher.fruitless_batches = 0;
        if patcher.wants_sites() {
            patcher.queue = patcher.queue.or_else(|| Queue::new().ok());
            patcher.queue.inspect(|queue| queue.open());
        } else {
            site_queue::close();
        }
        if state::is_counting() && !patcher.switched_off.is_empty() {
            let is_chosen = |change: &Change| is_patchable(guard, change);
            // SAFETY: each module is found patchable just now, under the patcher's lock.
            unsafe { patcher.switch_on(&is_chosen) };
            if patcher.is_allowed {
                let calls = &mut patcher.hot_arcs.to_caller_stubs;
                // SAFETY: likewise.
                let restored = unsafe { patcher.writer.write(calls, Direction::Apply, &is_chosen) };
                patcher.give_up_after(restored);
            }
        }
    }

    /// The child keeps the patches. Another thread may have been in the middle of a batch.
    fn forked(&self, _: &Guard, child: &NewChild) {
        let (mut patcher, was_held) = PATCHER.take_over(child);
        if was_held {
            let _ = patcher.writer.finish().and(patcher.hot_arcs.stub_writer.seal());
            patcher.writer.pages.recover();
            // A site may have been switched off without being marked so yet.
            patcher.switched_off.iter_mut().for_each(|change| change.is_applied = true);
            // What is known of the stubs may be half changed, so it is forgotten. The stubs stay.
            core::mem::forget(core::mem::replace(&mut patcher.hot_arcs, HotArcs::new()));
        }
    }

    /// No library's code is touched during a `dlclose`, so its sites are switched on beforehand, in
    /// case counting resumes meanwhile.
    fn unload_begins(&self, guard: &Guard) {
        let mut patcher = PATCHER.take(guard);
        let is_in_library = |change: &Change| {
            // SAFETY: the list has a library's sites only if no other `dlclose` is past this point.
            let module = || unsafe { modules::find(guard, change.end() - 1) };
            !change.load.module.is_executable() && module().is_some_and(|it| it.load == change.load)
        };
        // SAFETY: the lock holds back this `dlclose` and any other.
        unsafe { patcher.switch_on(&is_in_library) };
    }

    fn unload_ends(&self, guard: &Guard, any_module_gone: bool) {
        if any_module_gone {
            let mut patcher = PATCHER.take(guard);
            patcher.hot_arcs.forget_unloaded();
            patcher.writer.pages.forget_unloaded();
            patcher.switched_off.retain(|change| !change.load.is_gone());
        }
    }
}
