//! Hot arcs that a stub counts. Each has a number, and under that number a counter in every thread.

use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::*};

use once_cell::race::OnceRef;

use super::area::Area;
use crate::arch::hook;
use crate::modules::{self, CallArc};
use crate::os::{Result, fork::NewChild, memory::Pages};
use crate::store::{List, keep};

pub const MAX_SHORTCUTS: usize = 4096;

/// The key of a shortcut that must not count now. No call returns there.
const CLOSED: usize = 1 << 63;

pub struct Shortcut {
    pub number: usize,
    pub arc: CallArc,
    pub key: &'static AtomicUsize,
    /// The counter, as last seen by a thread that rebuilt the stub.
    pub count_seen: AtomicU64,
}

/// Only the holder of the patcher's lock adds to it, or sets a key.
static SHORTCUTS: List<Shortcut> = List::new();

/// Newest first.
pub fn all() -> impl Iterator<Item = &'static Shortcut> {
    SHORTCUTS.iter()
}

pub fn is_full() -> bool {
    all().next().is_some_and(|newest| newest.number + 1 == MAX_SHORTCUTS)
}

/// Only while counting, and not full.
pub fn add(arc: CallArc, area: &'static Area) -> Result<&'static Shortcut> {
    let number = all().next().map_or(0, |newest| newest.number + 1);
    let key = &area.keys[number];
    key.store(arc.caller.address(), SeqCst);
    SHORTCUTS.push(Shortcut { number, arc, key, count_seen: AtomicU64::new(0) })
}

/// A closed shortcut leaves its calls to the hook.
pub fn set_open(open: bool) {
    for shortcut in all() {
        let is_open = open && !modules::is_unloaded(shortcut.arc.caller.module());
        shortcut.key.store(if is_open { shortcut.arc.caller.address() } else { CLOSED }, Relaxed);
    }
    core::sync::atomic::fence(SeqCst);
}

/// One thread's. Only that thread's stubs write them.
#[derive(Default)]
pub struct Counters(OnceRef<'static, Pages>);

impl Counters {
    /// Lets the calling thread's stubs count. Until then they leave all to the hook.
    pub fn install(&self) {
        let map =
            || keep(Pages::wiped_on_fork(MAX_SHORTCUTS * size_of::<u64>())?).map(|pages| &*pages);
        if let Ok(pages) = self.0.get_or_try_init(map) {
            hook::local().counters.store(pages.start(), Relaxed);
        }
    }

    pub fn get(&self, shortcut: &Shortcut) -> u64 {
        let Some(pages) = self.0.get() else { return 0 };
        // SAFETY: the pages hold a counter for every number, and are never unmapped.
        unsafe { &*pages.start().cast::<AtomicU64>().add(shortcut.number) }.load(Relaxed)
    }

    pub fn counts(&self) -> impl Iterator<Item = (CallArc, u64)> {
        all().map(|shortcut| (shortcut.arc, self.get(shortcut))).filter(|(_, count)| *count != 0)
    }

    pub fn clear(&self, child: &NewChild) {
        if let Some(pages) = self.0.get() {
            child.wipe(pages);
        }
    }
}
