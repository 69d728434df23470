//! The words that the hook and Rust both read and write.

use core::mem::offset_of;
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::*};

use super::{CallArc, HOT};
use crate::arch::hook_layout as layout;
use crate::modules::{Frame, Id, Module};

pub const TAKEN: u64 = layout::TAKEN as u64;
/// Set in the callee of an arc whose module has gone, so that the hook cannot match it.
const RETIRED: u64 = 1 << 63;

fn pair(caller: Id, callee: Id) -> u64 {
    u64::from(callee) << Id::BITS | u64::from(caller)
}

/// The one module whose arcs the hook adds by itself, as it is never unloaded.
#[repr(C)]
struct Executable {
    start: AtomicUsize,
    length: AtomicUsize,
    modules: AtomicU64,
}

#[unsafe(export_name = "rgmon_executable")]
static EXECUTABLE: Executable = Executable {
    start: AtomicUsize::new(0),
    length: AtomicUsize::new(0),
    modules: AtomicU64::new(0),
};

pub fn let_hook_add_arcs_of(executable: &Module) {
    if EXECUTABLE.length.load(Relaxed) == 0 {
        EXECUTABLE.start.store(executable.code.start, Relaxed);
        EXECUTABLE.modules.store(pair(executable.id, executable.id), Relaxed);
        EXECUTABLE.length.store(executable.code.len(), Release);
    }
}

/// Stands in place of entry 0.
#[repr(C)]
pub struct Header {
    /// At least the number of entries that are taken.
    pub keys: AtomicUsize,
    /// [`TAKEN`], so that the hook's search goes past.
    pub callee: AtomicU64,
    /// What the hook's hash multiplies the callee by.
    pub spread: AtomicUsize,
    /// 0 while the table is closed.
    pub mask: AtomicUsize,
}

#[repr(C)]
pub struct Entry {
    pub caller: AtomicU64,
    /// 0 while the entry is vacant. Written last, so a reader that sees it sees the rest.
    pub callee: AtomicU64,
    /// Less [`HOT`].
    pub count: AtomicU64,
    /// The ids of the two modules.
    extra: AtomicU64,
}

const _: () = {
    assert!(offset_of!(Entry, caller) == layout::ENTRY_CALLER);
    assert!(offset_of!(Entry, callee) == layout::ENTRY_CALLEE);
    assert!(offset_of!(Entry, count) == layout::ENTRY_COUNT);
    assert!(offset_of!(Entry, extra) == layout::ENTRY_EXTRA);
    assert!(size_of::<Entry>() == layout::ENTRY_SIZE);
    assert!(offset_of!(Header, keys) == layout::ENTRY_KEYS);
    assert!(offset_of!(Header, callee) == layout::ENTRY_CALLEE);
    assert!(offset_of!(Header, spread) == layout::ENTRY_SPREAD);
    assert!(offset_of!(Header, mask) == layout::ENTRY_MASK);
    assert!(offset_of!(Executable, start) == layout::EXECUTABLE_START);
    assert!(offset_of!(Executable, length) == layout::EXECUTABLE_LENGTH);
    assert!(offset_of!(Executable, modules) == layout::EXECUTABLE_MODULES);
};

impl Entry {
    pub fn arc(&self) -> Option<CallArc> {
        let callee = Some(self.callee.load(Acquire)).filter(|callee| *callee > TAKEN)?;
        let modules = self.extra.load(Relaxed);
        Some(CallArc {
            caller: Frame::new(modules as Id, self.caller.load(Relaxed) as usize),
            callee: Frame::new((modules >> Id::BITS) as Id, callee as usize),
        })
    }

    /// For the owner, on a vacant entry. `asm/hook.S` does the same for the executable's arcs.
    pub fn fill(&self, arc: CallArc) {
        self.caller.store(arc.caller.address() as u64, Relaxed);
        self.count.store(HOT.wrapping_neg(), Relaxed);
        self.extra.store(pair(arc.caller.module(), arc.callee.module()), Relaxed);
        self.callee.store(arc.callee.address() as u64, Release);
    }

    pub fn is_retired(&self) -> bool {
        self.callee.load(Relaxed) & RETIRED != 0
    }

    pub fn calls(&self) -> u64 {
        self.count.load(Relaxed).wrapping_add(HOT)
    }

    pub fn set_retired(&self, retired: bool) {
        let callee = self.callee.load(Relaxed) & !RETIRED;
        self.callee.store(if retired { callee | RETIRED } else { callee }, Release);
    }
}
