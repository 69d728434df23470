//! Exact call counts: everything behind the hook's fast path.

pub mod gate;
pub mod patch;
pub mod table;

use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};

use crate::modules::{self, Frame};
use crate::settings;
use crate::state::{self, Phase};
use crate::threads::{self, guard::Guard};
use table::{Arc, Table};

/// Makes the hook return at once when its first try fails.
#[unsafe(export_name = "rgmon_quiet")]
static QUIET: AtomicBool = AtomicBool::new(false);

#[unsafe(export_name = "rgmon_lost_calls")]
pub static LOST_CALLS: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
pub struct ThreadArcs {
    table: Table,
    gate: gate::Gate,
    counters: patch::Counters,
}

impl ThreadArcs {
    /// About how many distinct arcs there are.
    pub fn keys(&self) -> usize {
        self.table.keys()
    }

    /// An arc may come several times; its counts add up.
    pub fn counts(&self) -> impl Iterator<Item = (Arc, u64)> {
        self.table
            .counts()
            .map(|(arc, count)| (past_stub(arc), count))
            .chain(self.counters.counts())
    }

    /// # Safety
    /// The caller is the only thread.
    pub unsafe fn clear_in_child(&self) {
        // SAFETY: as the caller promised.
        unsafe {
            self.table.clear_in_child();
            self.counters.clear_in_child();
        }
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
fn past_stub(arc: Arc) -> Arc {
    let site = patch::site_of(arc.callee.address());
    site.map_or(arc, |site| Arc { callee: Frame::new(arc.callee.module(), site), ..arc })
}

fn is_counting() -> bool {
    state::phase() == Phase::Running && settings::get().count
}

/// Handles a call that the hook could not count, or found hot.
pub fn miss(guard: &mut Guard, call: &Call) {
    let site = patch::site_of(call.callee).unwrap_or(call.callee);
    let module = modules::find(site);
    if let Some(executable) = module.filter(|module| module.is_executable()) {
        state::INSTRUMENTED.store(true, Relaxed);
        table::let_hook_add_arcs_of(executable);
    }
    let patches = settings::get().patch;
    if !is_counting() {
        return if patches {
            patch::switch_off(guard, module, site)
        };
    }
    let arc = Arc {
        caller: Frame::inside(modules::find(call.caller), call.caller),
        callee: Frame::inside(module, call.callee),
    };
    let recorded = threads::attach(guard).and_then(|thread| {
        let ThreadArcs { table, gate, counters } = &thread.arcs;
        let recorded = if call.uncounted != 0 { table.record(arc) } else { Ok(()) };
        if patches {
            counters.install();
        }
        match module.filter(|_| patches) {
            _ if call.uncounted != 0 => {}
            Some(module) => patch::speed_up(guard, past_stub(arc), module, counters),
            None => table.bring_home(arc),
        }
        gate.reopen(table);
        recorded
    });
    if let Err(error) = recorded {
        LOST_CALLS.fetch_add(call.uncounted as u64, Relaxed);
        warn_once!("some calls are not counted: {error}");
    }
}

/// Brings the hook into line after the phase has changed.
pub fn follow_phase(guard: &Guard) {
    if !is_counting() {
        gate::close_all();
    }
    patch::follow_state(guard);
}

pub fn before_unload(guard: &Guard) {
    gate::unload_begins();
    patch::follow_state(guard);
}

pub fn after_unload(guard: &Guard, any_module_gone: bool) {
    gate::unload_ends(any_module_gone);
    patch::follow_state(guard);
}

/// # Safety
/// The caller is the only thread.
pub unsafe fn forget_in_child() {
    LOST_CALLS.store(0, Relaxed);
    gate::forget_in_child();
    // SAFETY: as the caller promised.
    unsafe { patch::recover_in_child() };
}
