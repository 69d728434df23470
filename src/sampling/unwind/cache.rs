//! The unwind rules that earlier samples have found, shared by all threads. Runs in a signal
//! handler.
//!
//! Each entry has a sequence lock, for which nobody waits: a reader that meets a writer finds the
//! rule itself, and a second writer gives up. So an entry that a fork left half written is merely
//! of no use.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::*, fence};

use rgmon_unwind::Rule;

use crate::modules::Frame;

/// A prime, so that aligned addresses spread evenly. The entries take 48 KiB.
const ENTRIES: usize = 509;

static CACHE: [Entry; ENTRIES] = [const { Entry::new() }; ENTRIES];
/// Entries from before the latest change of this number do not count.
static GENERATION: AtomicU32 = AtomicU32::new(0);

#[derive(Clone, Copy)]
struct Found {
    frame: Frame,
    generation: u32,
    rule: Option<Rule>,
}

struct Entry {
    /// 0 at first, and odd while a thread writes.
    sequence: AtomicU64,
    found: UnsafeCell<MaybeUninit<Found>>,
}

// SAFETY: `sequence` admits one writer at a time, and makes readers discard a torn copy.
unsafe impl Sync for Entry {}

/// The rule for `frame`. `find` is called if it is not here.
#[inline(always)]
pub fn rule(frame: Frame, find: impl FnOnce() -> Option<Rule>) -> Option<Rule> {
    let (entry, generation) = (&CACHE[frame.address() % ENTRIES], GENERATION.load(Relaxed));
    match entry.read() {
        Some(found) if (found.frame, found.generation) == (frame, generation) => found.rule,
        _ => {
            let rule = find();
            entry.write(Found { frame, generation, rule });
            rule
        }
    }
}

/// Call after a module is unloaded. It keeps its id if it returns, but may have been rebuilt.
pub fn forget_rules() {
    GENERATION.fetch_add(1, Relaxed);
}

impl Entry {
    const fn new() -> Self {
        Self { sequence: AtomicU64::new(0), found: UnsafeCell::new(MaybeUninit::zeroed()) }
    }

    #[inline(always)]
    fn read(&self) -> Option<Found> {
        let before = self.sequence.load(Acquire);
        // SAFETY: the bytes may be changing, so they are not yet taken for a value.
        let copy = unsafe { self.found.get().read_volatile() };
        fence(Acquire);
        let is_whole =
            before != 0 && before.is_multiple_of(2) && self.sequence.load(Relaxed) == before;
        // SAFETY: a write had ended before the copy began, and none began before it ended.
        is_whole.then(|| unsafe { copy.assume_init() })
    }

    fn write(&self, found: Found) {
        let before = self.sequence.fetch_or(1, Acquire);
        if before.is_multiple_of(2) {
            fence(Release);
            // SAFETY: this thread made the sequence odd, so it is the only writer.
            unsafe { self.found.get().write_volatile(MaybeUninit::new(found)) };
            self.sequence.store(before + 2, Release);
        }
    }
}
