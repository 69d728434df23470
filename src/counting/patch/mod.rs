//! `RGMON_PATCH`: rewrites the calls to the hook, which each reveal themselves by calling.
//!
//! While counting, a site with a hot arc jumps to a stub of its own. Otherwise it is switched off.

mod area;
mod code;
mod shortcuts;

use core::sync::atomic::Ordering::*;

use super::table::{Arc, HOT};
use super::{QUIET, gate, is_counting};
use crate::arch::stub::{Caller, MAX_CALLERS, Stub};
use crate::arch::{call_site::CallSite, hook, hook::Hook};
use crate::modules::Module;
use crate::os::{Result, process};
use crate::state::{self, Phase};
use crate::store::{Buffer, Lock};
use crate::{settings, threads::guard::Guard};
pub use area::site_of;
use code::CodeWriter;
pub use shortcuts::Counters;
use shortcuts::Shortcut;

/// A site that cannot be switched off takes the slow path at each call. After this many such calls
/// the search for sites ends, and the hook just returns.
const PATIENCE: u32 = 1000;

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

pub fn start(guard: &Guard) {
    if settings::get().patch {
        let mut patcher = PATCHER.take(guard);
        patcher.is_allowed = true;
        // SAFETY: the hooks are read-only code, and writable during the call.
        let started =
            unsafe { patcher.writer.write(hook::frameless_code(), || hook::report_hot_arcs()) };
        patcher.give_up_after(started);
    }
}

/// The site of a module that this thread is running, if it goes to the hook or a stub.
fn site_before(module: &Module, end: usize) -> Option<(CallSite, Option<Hook>)> {
    // SAFETY: the module is in use, so it stays loaded.
    let (site, hook) = unsafe {
        let site = CallSite::before(end, &module.code).filter(|_| module.code_is_read_only)?;
        (site, site.hook(&module.span))
    };
    (hook.is_some() || site.jump_target().and_then(site_of) == Some(end)).then_some((site, hook))
}

/// `module` is the callee's, and `counters` are this thread's.
pub fn speed_up(guard: &Guard, arc: Arc, module: &Module, counters: &Counters) {
    let mut patcher = PATCHER.take(guard);
    if patcher.is_allowed && is_counting() && !gate::is_unloading() && !shortcuts::is_full() {
        let outcome = patcher.add_shortcut(arc, module, counters).unwrap_or(Ok(()));
        patcher.give_up_after(outcome);
    }
}

pub fn switch_off(guard: &Guard, module: Option<&Module>, site_end: usize) {
    let mut patcher = PATCHER.take(guard);
    if !patcher.wants_sites() {
        return;
    }
    let may_return = settings::get().count;
    let site = module
        .filter(|_| !(may_return && gate::is_unloading()))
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
pub fn follow_state(guard: &Guard) {
    let mut patcher = PATCHER.take(guard);
    shortcuts::set_open(is_counting() && !gate::is_unloading());
    if is_counting() || gate::is_unloading() {
        patcher.switch_all_on();
    }
    patcher.fruitless_calls = 0;
    patcher.tell_hook();
}

/// # Safety
/// The caller is the only thread.
pub unsafe fn recover_in_child() {
    // SAFETY: as the caller promised. Each step of a change leaves the patcher usable.
    let _ = unsafe { PATCHER.take_over() }.0.writer.seal();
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
    fn add_shortcut(&mut self, arc: Arc, module: &Module, counters: &Counters) -> Option<Result> {
        let (site, hook) = site_before(module, arc.callee.address())?;
        let is_safe =
            |new: &CallSite| site.changes_atomically_to(new) || process::is_single_threaded();
        let known = self.compiled.iter().find(|(callee, ..)| *callee == arc.callee.0);
        let (compiled, hook) =
            known.map(|(_, compiled, hook)| (*compiled, *hook)).or(hook.map(|hook| (site, hook)))?;
        // SAFETY: the module is in use, so it stays loaded.
        if unsafe { site.is_in_nested_function(&module.code) } {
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

    fn switch_all_on(&mut self) {
        for site in self.switched_off.iter() {
            // SAFETY: the site is in a loaded module's read-only code, the lock is held, and one
            // byte changes.
            let switched = unsafe {
                let now = CallSite::before(site.range().end, &site.range());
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
    just_hot: Arc,
    counters: &Counters,
) -> impl Iterator<Item = Caller> {
    let mut ranked = [None; MAX_CALLERS];
    for (place, shortcut) in ranked.iter_mut().zip(shortcuts) {
        let count = counters.get(shortcut);
        let lately = count.saturating_sub(shortcut.count_seen.swap(count, Relaxed));
        *place = Some((if shortcut.arc == just_hot { HOT } else { lately }, shortcut));
    }
    core::iter::from_fn(move || {
        let (_, shortcut) =
            ranked.iter_mut().max_by_key(|place| place.map(|(calls, _)| calls))?.take()?;
        Some(Caller { key: shortcut.key.as_ptr() as usize, counter: shortcut.number })
    })
}
