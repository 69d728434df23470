//! Takes every thread off the hook's fast path, at no cost to that path.
//!
//! A pause needs this to stop the counting. So does `dlclose`, after which an address may belong to
//! another library. Each thread opens its own table again, at its next call.

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::*};

use super::table::Table;
use crate::state::{self, Phase};
use crate::{arch::hook, modules};

/// Bounds what a `dlclose` with slow destructors costs each thread.
const SLOW_CALLS_PER_UNLOAD: u32 = 1000;

/// Changes before each closing. All accesses are SeqCst: either the closer sees an owner's open
/// table, or the owner sees the new epoch.
static EPOCH: AtomicU64 = AtomicU64::new(0);
static UNLOADS_DONE: AtomicU64 = AtomicU64::new(0);

/// Only the thread that owns the table touches this.
#[derive(Default)]
pub struct Gate {
    unloads_seen: AtomicU64,
    epoch_seen: AtomicU64,
    slow_calls: AtomicU32,
}

impl Gate {
    pub fn reopen(&self, table: &Table) {
        hook::local().table.store(table.for_hook(), Relaxed);
        let epoch = EPOCH.load(SeqCst);
        let unloads = UNLOADS_DONE.load(SeqCst);
        if self.unloads_seen.swap(unloads, Relaxed) != unloads {
            table.retire(modules::is_unloaded);
        }
        if self.epoch_seen.swap(epoch, Relaxed) != epoch {
            self.slow_calls.store(0, Relaxed);
        }
        if modules::is_unloading() && self.slow_calls.fetch_add(1, Relaxed) < SLOW_CALLS_PER_UNLOAD
        {
            return table.close();
        }
        table.open();
        if EPOCH.load(SeqCst) != epoch || state::phase() != Phase::Running {
            table.close();
        }
    }
}

pub fn close_all() {
    EPOCH.fetch_add(1, SeqCst);
    super::ARCS.all().for_each(|arcs| arcs.table.close());
}

pub fn unload_ends(any_module_gone: bool) {
    UNLOADS_DONE.fetch_add(any_module_gone.into(), SeqCst);
    close_all();
}
