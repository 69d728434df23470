//! Exact call counts: everything behind the hook's fast path.

mod gate;
mod table;

use core::sync::atomic::{AtomicU64, Ordering::*};

use crate::guard::Guard;
use crate::life_cycle::Part;
use crate::modules::{self, CallArc, Frame};
use crate::os::{Result, fork::NewChild};
use crate::state::{self, Phase};
use crate::threads::{PerThread, Thread};
use crate::{patching, settings};
use table::Table;

pub static ARCS: PerThread<ThreadArcs> = PerThread::new();

#[unsafe(export_name = "rgmon_lost_calls")]
pub static LOST_CALLS: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
pub struct ThreadArcs {
    table: Table,
    gate: gate::Gate,
    counters: patching::Counters,
}

impl ThreadArcs {
    /// About how many distinct arcs there are.
    pub fn keys(&self) -> usize {
        self.table.keys()
    }

    /// An arc may come several times; its counts add up.
    pub fn counts(&self) -> impl Iterator<Item = (CallArc, u64)> {
        self.table
            .counts()
            .map(|(arc, count)| (past_stub(arc), count))
            .chain(self.counters.counts())
    }
}

/// As the hook pushes it. The addresses are return addresses.
#[repr(C)]
pub struct Call {
    caller: usize,
    callee: usize,
    /// 0 for a call that was counted, and made its arc hot.
    uncounted: usize,
}

/// When a stub calls the hook, the table has the stub's address for the callee's.
fn past_stub(arc: CallArc) -> CallArc {
    let site = patching::site_of(arc.callee.address());
    site.map_or(arc, |site| CallArc { callee: Frame::new(arc.callee.module(), site), ..arc })
}

/// Handles a call that the hook could not count, or found hot.
///
/// # Safety
/// The call is the one that this thread is making.
pub unsafe fn miss(guard: &Guard, thread: Result<&Thread>, call: &Call) {
    let site = patching::site_of(call.callee).unwrap_or(call.callee);
    // SAFETY: the thread will return to both addresses.
    let [module, callers_module] =
        [site, call.caller].map(|it| unsafe { modules::find(guard, it) });
    if let Some(executable) = module.filter(|module| module.is_executable()) {
        state::INSTRUMENTED.store(true, Relaxed);
        table::let_hook_add_arcs_of(&executable);
    }
    let patches = settings::get().patch;
    if !state::is_counting() {
        return if patches {
            patching::switch_off(guard, module, site)
        };
    }
    let arc = CallArc {
        caller: Frame::inside(callers_module, call.caller),
        callee: Frame::inside(module, call.callee),
    };
    let recorded = thread.and_then(|thread| {
        let ThreadArcs { table, gate, counters } = ARCS.get_or_create(thread)?;
        let recorded = if call.uncounted != 0 { table.record(arc) } else { Ok(()) };
        if patches {
            counters.install();
        }
        match module.filter(|_| patches) {
            _ if call.uncounted != 0 => {}
            Some(module) => patching::speed_up(guard, past_stub(arc), module, counters),
            None => table.grow_if_colliding(arc),
        }
        gate.reopen(table);
        recorded
    });
    if let Err(error) = recorded {
        LOST_CALLS.fetch_add(call.uncounted as u64, Relaxed);
        warn_once!("some calls are not counted: {error}");
    }
}

pub struct Counting;

impl Part for Counting {
    fn phase_changed(&self, _: &Guard, _: Phase) {
        if !state::is_counting() {
            gate::close_all();
        }
    }

    fn forked(&self, _: &Guard, child: &NewChild) {
        LOST_CALLS.store(0, Relaxed);
        for arcs in ARCS.all() {
            arcs.table.clear(child);
            arcs.counters.clear(child);
        }
    }

    fn unload_begins(&self, _: &Guard) {
        gate::close_all();
    }

    fn unload_ends(&self, _: &Guard, any_module_gone: bool) {
        gate::unload_ends(any_module_gone);
    }
}
