//! Rewrites the program's code, so that its calls cost less than the hook.
//!
//! Under `RGMON_PATCH`, hot arcs get stubs while calls are counted, and calls to the hook are switched
//! off while they are not. Under `RGMON_COUNT=functions`, functions count [in place](in_place). Each
//! change only saves time, so counts are the same whichever of them have been made.
//!
//! This file holds the patcher's lock, and passes each event on to those three. All of it may run
//! wherever the guard can be entered.

mod code_pages;
mod hooked_functions;
mod hot_arcs;
mod in_place;
mod increments;
mod interrupts;
mod reader;
mod room_counters;
mod rooms;
mod site_queue;
mod split_functions;
mod stubs;
mod switching;
mod writer;

use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::guard::{Guard, Held, Lock};
use crate::life_cycle::Part;
use crate::modules::{self, Load, Module};
use crate::os::{self, Result, clock, code, fork::NewChild};
use crate::state::{self, Phase};
use crate::store::Buffer;
use crate::threads::Thread;
use crate::{counting, settings};
use code_pages::Direction;
pub use hooked_functions::may_call_hook;
use hot_arcs::HotArcs;
use in_place::InPlace;
pub use interrupts::{before_handler, leave_stub};
use switching::Switcher;
use writer::{Change, Writer};

/// The least time between two comparisons of the stubs with the code that they skip, in nanoseconds.
const COMPARISON_PERIOD: u64 = 7_000_000;
/// The same for looking at the counters of counts in place.
const CHECK_PERIOD: u64 = 100_000_000;
/// A debugger stops the process to attach, so we look for one after this long without a sample.
const LEAST_STOP: u64 = 100_000_000;
/// While a thread's meter rests, its samples ask for reviews: one in so many nanoseconds for each arc.
const REST_FOR_EACH_ARC: u64 = 10_000;

struct Patcher {
    /// False if `RGMON_PATCH` is not on, or the system has refused it.
    is_allowed: bool,
    writer: Writer,
    hot_arcs: HotArcs,
    switcher: Switcher,
    in_place: InPlace,
    compared_at: u64,
    checked_at: u64,
}

static PATCHER: Lock<Patcher> = Lock::new(Patcher {
    is_allowed: false,
    writer: Writer::new(),
    hot_arcs: HotArcs::new(),
    switcher: Switcher::new(),
    in_place: InPlace::new(),
    compared_at: 0,
    checked_at: 0,
});

/// Set for good once patching of either kind has started.
static HAS_STARTED: AtomicBool = AtomicBool::new(false);

fn sort_and_dedup(numbers: &mut Buffer<usize>) {
    numbers.sort_unstable();
    let mut previous = None;
    numbers.retain(|number| previous.replace(*number) != Some(*number));
}

fn overlap(one: &Range<usize>, other: &Range<usize>) -> bool {
    one.start < other.end && other.start < one.end
}

fn loads_in(range: &Range<usize>) -> impl Iterator<Item = Load> {
    modules::all().filter_map(Module::current_load).filter(|load| overlap(&load.code(), range))
}

fn patcher_if_in_place(guard: &Guard) -> Option<Held<'static, Patcher>> {
    settings::get().counts_in_place().then(|| PATCHER.take(guard))
}

/// Gives stubs to the calling thread's hot arcs. The hook asks for this every so many calls, or else a
/// sample does.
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
    let patcher = &mut *PATCHER.take(guard);
    if patcher.wants_sites() {
        let Patcher { switcher, writer, hot_arcs, .. } = patcher;
        let switched = switcher.switch_off(guard, writer, hot_arcs);
        patcher.give_up_after(switched);
    }
    if !patcher.wants_sites() {
        site_queue::close();
    }
}

/// Makes the module at `address` count in place, if no other thread can be running it. `is_idle` says
/// that it has only just been loaded.
///
/// # Safety
/// The module stays loaded during the call.
pub unsafe fn count_in_place(guard: &Guard, address: usize, is_idle: bool) {
    if (is_idle || os::libc::is_single_threaded())
        && state::is_profiling()
        && let Some(mut patcher) = patcher_if_in_place(guard)
        && let Some(module) = reader::patchable_module(guard, address)
    {
        let Patcher { in_place, writer, .. } = &mut *patcher;
        // SAFETY: no other thread runs the module, and the lock holds back `dlclose`.
        if let Err(error) = unsafe { in_place.cover(writer, module) } {
            warn_once!("cannot count calls in place: {error}; the ordinary hook goes on");
        }
    }
}

/// Brings the ordinary counts up to date with those that are made in place. Call before a snapshot.
pub fn collect_counts(guard: &Guard) {
    patcher_if_in_place(guard).inspect(|patcher| patcher.in_place.collect(guard));
}

/// Call before a thread is created that will begin by being given its record, and before a sandbox
/// forbids changes to code.
pub fn expect_thread(guard: &Guard) {
    if let Some(mut patcher) = patcher_if_in_place(guard) {
        let Patcher { in_place, writer, .. } = &mut *patcher;
        in_place.expect_thread(guard, writer);
    }
}

/// Call before a thread may start past our `pthread_create`. Only its first call of the hook will
/// reveal it, and libc itself may not know of it.
pub fn expect_unseen_thread(guard: &Guard) {
    let Patcher { in_place, writer, .. } = &mut *PATCHER.take(guard);
    in_place.expect_unseen_thread(guard, writer);
    writer.has_unseen_threads = true;
}

/// Whether a range of addresses holds code that we may have patched, or may patch. It takes no lock.
pub fn may_patch(range: &Range<usize>) -> bool {
    HAS_STARTED.load(Relaxed) && loads_in(range).next().is_some()
}

/// Undoes our changes in a range of code, and makes no more there. Call before the program changes
/// the protection of that range, since it may go on to patch the code itself.
///
/// Counts in place stay. They have been there from the start, so the program may have saved a few of
/// their bytes, to put back later. But increments go from code that we will not be able to read.
pub fn leave_to_program(guard: &Guard, range: Range<usize>, stays_readable: bool) {
    let mut patcher = PATCHER.take(guard);
    let Patcher { writer, hot_arcs, switcher, in_place, .. } = &mut *patcher;
    let is_inside = |code: Range<usize>, it: &Change| overlap(&code, &range) && !it.load.is_gone();
    let has_site_inside = |it: &Change| is_inside(it.original.range(), it);
    // A caller stub would skip what the program writes over its callee's start.
    let touches = |it: &Change| has_site_inside(it) || is_inside(hot_arcs::skipped_code(it).0, it);
    // SAFETY: each change is in a module that the program is working on, and so keeps loaded.
    let outcomes = unsafe {
        [
            loads_in(&range).try_for_each(|it| writer.pages.leave_to_program(range.clone(), it)),
            writer.write(&mut switcher.switched_off, Direction::Undo, &has_site_inside),
            writer.write(&mut hot_arcs.to_callee_stubs, Direction::Undo, &has_site_inside),
            writer.write(&mut hot_arcs.to_caller_stubs, Direction::Undo, &touches),
            in_place.increments.undo(writer, &|it| !stays_readable && has_site_inside(it)),
        ]
    };
    switcher.switched_off.retain(|change| change.is_applied);
    hot_arcs.to_caller_stubs.retain(|change| change.is_applied || !touches(change));
    patcher.give_up_after(outcomes.into_iter().collect());
}

/// Call from a clock's handler. `is_in_sandbox` says that opening a file might end the process.
pub fn on_sample(guard: &Guard, is_in_sandbox: bool) {
    if !HAS_STARTED.load(Relaxed) {
        return;
    }
    // The interrupted thread may be held up at a site that is being rewritten. It then sleeps until
    // that is done, or with a real-time priority it could keep the writer off the processor for ever.
    let is_holding = writer::IS_HOLDING_THREADS.load(Relaxed);
    let held = if is_holding { Some(PATCHER.take(guard)) } else { PATCHER.try_take(guard) };
    let Some(mut patcher) = held.filter(|_| state::is_counting()) else { return };
    let Patcher { writer, hot_arcs, in_place, compared_at, checked_at, .. } = &mut *patcher;
    let now = clock::monotonic();
    in_place.notice_threads(guard, writer);
    if now.wrapping_sub(*checked_at) >= CHECK_PERIOD {
        *checked_at = now;
        in_place.check_counters(guard, writer);
    }
    let since_compared = now.wrapping_sub(*compared_at);
    if since_compared >= LEAST_STOP && !hot_arcs.to_caller_stubs.is_empty() && !is_in_sandbox {
        hot_arcs.is_debugged |= code::is_traced();
    }
    if since_compared >= COMPARISON_PERIOD {
        *compared_at = now;
        let dropped = hot_arcs.drop_outdated_stubs(guard, writer, is_in_sandbox);
        patcher.give_up_after(dropped);
    }
    drop(patcher);
    if let Some(counters) = counting::own_counters(guard).filter(|it| it.is_meter_resting())
        && now.wrapping_sub(counters.reviewed_at()) >= REST_FOR_EACH_ARC * u64::from(counters.end())
    {
        review_counts(guard);
    }
}

impl Patcher {
    fn wants_sites(&self) -> bool {
        self.is_allowed && !state::is_counting() && state::phase() != Phase::Stopped
    }

    fn give_up_after(&mut self, outcome: Result) {
        if let Err(error) = outcome {
            self.is_allowed = false;
            warn_once!("cannot patch call sites: {error}; the ordinary hook goes on");
        }
    }
}

pub struct Patching;

impl Part for Patching {
    fn start(&self, guard: &Guard) {
        let settings = settings::get();
        if settings.patches_calls() || settings.counts_in_place() {
            let mut patcher = PATCHER.take(guard);
            patcher.is_allowed = settings.patches_calls();
            patcher.writer.start();
            patcher.hot_arcs.is_debugged = patcher.is_allowed && code::is_traced();
            if settings.counts_in_place() {
                patcher.in_place.start();
            }
            HAS_STARTED.store(true, Relaxed);
        }
    }

    fn phase_changed(&self, guard: &Guard, _: Phase) {
        let patcher = &mut *PATCHER.take(guard);
        patcher.in_place.set_counting(guard, state::is_counting());
        if patcher.wants_sites() {
            patcher.switcher.start_search();
        } else {
            site_queue::close();
        }
        if state::is_counting() && !patcher.switcher.switched_off.is_empty() {
            let is_chosen = |change: &Change| reader::module_of(guard, change).is_some();
            // SAFETY: each module is found patchable just now, under the patcher's lock.
            unsafe { patcher.switcher.switch_on(&mut patcher.writer, &is_chosen) };
            if patcher.is_allowed {
                let calls = &mut patcher.hot_arcs.to_caller_stubs;
                // SAFETY: likewise.
                let restored = unsafe { patcher.writer.write(calls, Direction::Apply, &is_chosen) };
                patcher.give_up_after(restored);
            }
        }
    }

    fn thread_begins(&self, guard: &mut Guard, thread: &'static Thread) {
        if let Some(mut patcher) = patcher_if_in_place(guard) {
            let Patcher { in_place, writer, .. } = &mut *patcher;
            in_place.thread_begins(guard, writer, thread);
        }
    }

    /// The child keeps the patches. Another thread may have been in the middle of a batch.
    fn forked(&self, _: &Guard, child: &NewChild) {
        let (mut patcher, was_held) = PATCHER.take_over(child);
        patcher.in_place.forked(child, was_held);
        if was_held {
            let _ = patcher.writer.finish().and(patcher.hot_arcs.stub_writer.seal());
            patcher.writer.pages.recover();
            // A site may have been switched off without being marked so yet.
            patcher.switcher.switched_off.iter_mut().for_each(|change| change.is_applied = true);
            // What is known of the stubs may be half changed, so it is forgotten. The stubs stay.
            core::mem::forget(core::mem::replace(&mut patcher.hot_arcs, HotArcs::new()));
        }
        patcher.hot_arcs.is_forked = true;
    }

    /// No library's code is touched during a `dlclose`, so its sites are switched on beforehand, in
    /// case counting resumes meanwhile.
    fn unload_begins(&self, guard: &Guard) {
        let Patcher { switcher, writer, .. } = &mut *PATCHER.take(guard);
        // SAFETY: the list has a library's sites only if no other `dlclose` is past this point.
        let is_loaded = |change: &Change| unsafe { reader::is_loaded(guard, change) };
        let is_in_library = |it: &Change| !it.load.module.is_executable() && is_loaded(it);
        // SAFETY: the lock holds back this `dlclose` and any other.
        unsafe { switcher.switch_on(writer, &is_in_library) };
    }

    fn unload_ends(&self, guard: &Guard, any_module_gone: bool) {
        if any_module_gone {
            let mut patcher = PATCHER.take(guard);
            patcher.hot_arcs.forget_unloaded();
            patcher.in_place.forget_unloaded(guard);
            patcher.writer.pages.forget_unloaded();
            patcher.switcher.switched_off.retain(|change| !change.load.is_gone());
        }
    }
}
