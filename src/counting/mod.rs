//! Exact call counts: everything behind the hook's fast path.

pub mod gate;
pub mod patch;
pub mod table;

use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};

use crate::modules::{self, Frame, Module};
use crate::settings;
use crate::state::{self, Phase};
use crate::threads::{self, guard::Guard};
use table::{Arc, Table};

/// Makes the hook return at once from a call that it finds in no table.
#[unsafe(export_name = "rgmon_quiet")]
static QUIET: AtomicBool = AtomicBool::new(false);

#[unsafe(export_name = "rgmon_lost_calls")]
pub static LOST_CALLS: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
pub struct ThreadArcs {
    pub table: Table,
    gate: gate::Gate,
}

/// As the hook pushes it. Both are return addresses.
#[repr(C)]
pub struct Call {
    caller: usize,
    callee: usize,
}

fn is_counting() -> bool {
    state::phase() == Phase::Running && settings::get().count
}

/// Handles a call that the hook could not count.
pub fn miss(guard: &mut Guard, call: &Call) {
    let module = modules::find(call.callee);
    if module.is_some_and(Module::is_executable) {
        state::INSTRUMENTED.store(true, Relaxed);
    }
    if !is_counting() {
        return patch::switch_off(guard, module, call.callee);
    }
    let arc = Arc {
        caller: Frame::inside(modules::find(call.caller), call.caller),
        callee: Frame::inside(module, call.callee),
    };
    let recorded = threads::attach(guard).and_then(|thread| {
        let recorded = thread.arcs.table.record(arc);
        thread.arcs.gate.reopen(&thread.arcs.table);
        recorded
    });
    if let Err(error) = recorded {
        LOST_CALLS.fetch_add(1, Relaxed);
        warn_once!("some calls are not counted: {error}");
    }
    patch::make_direct(guard, module, call.callee);
}

/// Brings the hook into line after the phase has changed.
pub fn follow_phase(guard: &Guard) {
    if !is_counting() {
        gate::close_all();
    }
    patch::follow_phase(guard);
}

pub fn before_unload(guard: &Guard) {
    gate::unload_begins();
    patch::before_unload(guard);
}

pub fn after_unload(guard: &Guard, any_module_gone: bool) {
    gate::unload_ends(any_module_gone);
    patch::follow_phase(guard);
}

/// # Safety
/// The caller is the only thread.
pub unsafe fn forget_in_child() {
    LOST_CALLS.store(0, Relaxed);
    gate::forget_in_child();
    // SAFETY: as the caller promised.
    unsafe { patch::recover_in_child() };
}
