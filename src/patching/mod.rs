//! `RGMON_PATCH`: rewrites the calls to the hook, which each reveal themselves by calling.
//!
//! While counting, a site with a hot arc jumps to a stub of its own. Otherwise it is switched off.

mod area;
mod code;
mod shortcuts;

use core::sync::atomic::{AtomicBool, Ordering::*};

use crate::arch::stub::{Caller, MAX_CALLERS, Stub};
use crate::arch::{call_site::CallSite, hook, hook::Hook, hook_layout::HOT_CALLS};
use crate::guard::{Guard, Lock};
use crate::life_cycle::Part;
use crate::modules::{self, CallArc, Loaded, Window};
use crate::os::{self, Result, fork::NewChild};
use crate::settings;
use crate::state::{self, Phase, is_counting};
use crate::store::Buffer;
pub use area::site_of;
use code::CodeWriter;
pub use shortcuts::Counters;
use shortcuts::Shortcut;

/// A site that cannot be switched off takes the slow path at each call. After this many such calls
/// the search for sites ends, and the hook just returns.
const PATIENCE: u32 = 1000;

/// Makes the hook return at once when its first try fails.
#[unsafe(export_name = "rgmon_quiet")]
static QUIET: AtomicBool = AtomicBool::new(false);

struct Patcher {
    writer: CodeWriter,
    is_allowed: bool,
    fruitless_calls: u32,
    /// As they were when on. Each is in a loaded module, as `dlclose` switches them all on first.
    switched_off: Buffer<CallSite>,
    /// The sites that have had a stub, as they were compiled.
    compiled: Buffer<(u64, CallSite, Hook)>,
}

static PATCHER: Lock<Patcher> = Lock::new(Patcher {
    writer: CodeWriter::new(),
    is_allowed: false,
    fruitless_calls: 0,
    switched_off: Buffer::new(),
    compiled: Buffer::new(),
});

pub struct Patching;

impl Part for Patching {
    fn start(&self, guard: &Guard) {
        if settings::get().patch {
            let mut patcher = PATCHER.take(guard);
            patcher.is_allowed = true;
            // SAFETY: the hooks are read-only code, and writable during the call.
            let started =
                unsafe { patcher.writer.write(hook::frameless_code(), || hook::report_hot_arcs()) };
            patcher.give_up_after(started);
        }
    }

    fn phase_changed(&self, guard: &Guard, _: Phase) {
        follow_state(guard);
    }

    /// Each step of a change leaves the patcher usable, but a page may have been left writable.
    fn forked(&self, _: &Guard, child: &NewChild) {
        let _ = PATCHER.take_over(child).0.writer.seal();
    }

    fn unload_begins(&self, guard: &Guard) {
        follow_state(guard);
    }
}

/// The site of a module that this thread is running, if it goes to the hook or a stub.
fn site_before(module: Loaded, end: usize) -> Option<(CallSite, Option<Hook>)> {
    let site = CallSite::before(end, &module.code_window()).filter(|_| module.code_is_read_only)?;
    let hook = site.hook(&module.whole_window());
    (hook.is_some() || site.jump_target().and_then(site_of) == Some(end)).then_some((site, hook))
}

/// `module` is the callee's, and `counters` are this thread's.
pub fn speed_up(guard: &Guard, arc: CallArc, module: Loaded, counters: &Counters) {
    let mut patcher = PATCHER.take(guard);
    if patcher.is_allowed && is_counting() && !modules::is_unloading() && !shortcuts::is_full() {
        let outcome = patcher.add_shortcut(arc, module, counters).unwrap_or(Ok(()));
        patcher.give_up_after(outcome);
    }
}

pub fn switch_off(guard: &Guard, module: Option<Loaded>, site_end: usize) {
    let mut patcher = PATCHER.take(guard);
    if !patcher.wants_sites() {
        return;
    }
    let may_return = settings::get().count;
    let site = module
        .filter(|_| !(may_return && modules::is_unloading()))
        .and_then(|module| site_before(module, site_end));
    match site.filter(|(site, _)| !may_return || patcher.switched_off.push(*site).is_ok()) {
        Some((site, _)) => {
            // SAFETY: the site is read-only code, the lock is held, and one byte changes.
            let switched = unsafe { patcher.writer.rewrite(&site, &site.switched_off()) };
            patcher.give_up_after(switched);
        }
        None => patcher.fruitless_calls += 1,
    }
    patcher.tell_hook();
}

/// Call after the phase has changed, and around a `dlclose`.
fn follow_state(guard: &Guard) {
    let mut patcher = PATCHER.take(guard);
    shortcuts::set_open(is_counting() && !modules::is_unloading());
    if is_counting() || modules::is_unloading() {
        patcher.switch_all_on(guard);
    }
    patcher.fruitless_calls = 0;
    patcher.tell_hook();
}

impl Patcher {
    fn wants_sites(&self) -> bool {
        let is_idle = !is_counting() && state::phase() != Phase::Stopped;
        self.is_allowed && is_idle && self.fruitless_calls < PATIENCE
    }

    fn tell_hook(&self) {
        QUIET.store(!is_counting() && !self.wants_sites(), SeqCst);
    }

    fn give_up_after(&mut self, outcome: Result) {
        if let Err(error) = outcome {
            self.is_allowed = false;
            warn_once!("cannot patch call sites: {error}; the ordinary hook goes on");
        }
    }

    /// `None` if the site is left as it is.
    fn add_shortcut(
        &mut self,
        arc: CallArc,
        module: Loaded,
        counters: &Counters,
    ) -> Option<Result> {
        let (site, hook) = site_before(module, arc.callee.address())?;
        let is_safe =
            |new: &CallSite| site.changes_atomically_to(new) || os::libc::is_single_threaded();
        let known = self.compiled.iter().find(|(callee, ..)| *callee == arc.callee.0);
        let (compiled, hook) =
            known.map(|(_, compiled, hook)| (*compiled, *hook)).or(hook.map(|hook| (site, hook)))?;
        if site.is_in_nested_function(&module.code_window()) {
            return None;
        }
        if known.is_none() {
            self.compiled.push((arc.callee.0, compiled, hook)).ok()?;
        }

        let siblings = || shortcuts::all().filter(|shortcut| shortcut.arc.callee == arc.callee);
        let is_new = siblings().all(|shortcut| shortcut.arc != arc);
        let callers = siblings().count() + usize::from(is_new);
        if callers > MAX_CALLERS {
            // With so many to compare, the hash is quicker.
            // SAFETY: the site is read-only code, the lock is held, and the change is safe.
            return (!site.is_like(&compiled) && is_safe(&compiled))
                .then(|| unsafe { self.writer.rewrite(&site, &compiled) });
        }
        if !is_new && !site.is_like(&compiled) {
            return None;
        }
        let area = area::near(arc.callee.address()).ok()??;
        let (start, end) = (area.next(), arc.callee.address());
        let jump = Some(site.jumping_to(start)).filter(is_safe)?;
        if is_new {
            shortcuts::add(arc, area).ok()?;
        }
        let stub = Stub::new(start, hook, end, busiest_first(siblings(), arc, counters));
        match area.add(&mut self.writer, stub.bytes(), end) {
            // SAFETY: the site is read-only code, the lock is held, and the change is safe.
            Ok(has_room) => has_room.then(|| unsafe { self.writer.rewrite(&site, &jump) }),
            Err(error) => Some(Err(error)),
        }
    }

    fn switch_all_on(&mut self, guard: &Guard) {
        for site in self.switched_off.iter() {
            // SAFETY: the site is in a loaded module's read-only code, the lock is held, and one
            // byte changes.
            let switched = unsafe {
                let now = CallSite::before(site.range().end, &Window::new(guard, site.range()));
                now.filter(|now| now.is_like(&site.switched_off()))
                    .map(|_| self.writer.rewrite(&site.switched_off(), site))
            };
            if let Some(Err(error)) = switched {
                warn_once!(
                    "cannot switch call sites on again: {error}; their calls are not counted"
                );
            }
        }
        self.switched_off.truncate(0);
    }
}

/// Ranks a site's callers by this thread's calls since the site's last stub was made.
fn busiest_first(
    shortcuts: impl Iterator<Item = &'static Shortcut>,
    just_hot: CallArc,
    counters: &Counters,
) -> impl Iterator<Item = Caller> {
    let mut ranked = [None; MAX_CALLERS];
    for (place, shortcut) in ranked.iter_mut().zip(shortcuts) {
        let count = counters.get(shortcut);
        let lately = count.saturating_sub(shortcut.count_seen.swap(count, Relaxed));
        *place = Some((if shortcut.arc == just_hot { HOT_CALLS as u64 } else { lately }, shortcut));
    }
    core::iter::from_fn(move || {
        let (_, shortcut) =
            ranked.iter_mut().max_by_key(|place| place.map(|(calls, _)| calls))?.take()?;
        Some(Caller { key: shortcut.key.as_ptr() as usize, counter: shortcut.number })
    })
}
