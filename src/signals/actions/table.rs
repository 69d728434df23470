//! The action that the program has set for each signal. Any signal handler may read it, while a
//! writer holds the lock.

use core::ffi::c_int;
use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::SeqCst};

use crate::guard::Lock;
use crate::os::signal::{Action, LAST, SignalSet};

pub static WRITER: Lock<Writer> = Lock::new(Writer(()));

/// The right to change the table, and the kernel's actions along with it.
pub struct Writer(());

/// A writer fills the copy that is not current, so a reader never waits for one.
struct Entry {
    /// Its lowest bit says which copy is current.
    version: AtomicU32,
    copies: [[AtomicU64; 4]; 2],
    /// The latest handler that was a function, for a signal that came just before a change.
    last_function: AtomicUsize,
}

// SAFETY: zeros are valid atomics, and mean the default action.
static ENTRIES: [Entry; LAST as usize] = unsafe { core::mem::zeroed() };

fn entry(signal: c_int) -> &'static Entry {
    &ENTRIES[(signal - 1) as usize % ENTRIES.len()]
}

pub fn get(signal: c_int) -> Action {
    let entry = entry(signal);
    loop {
        let version = entry.version.load(SeqCst);
        let [handler, flags, restorer, mask] = &entry.copies[version as usize & 1];
        let action = Action {
            handler: handler.load(SeqCst) as usize,
            flags: flags.load(SeqCst),
            restorer: restorer.load(SeqCst) as usize,
            mask: SignalSet::from_bits(mask.load(SeqCst)),
        };
        if entry.version.load(SeqCst) == version {
            return action;
        }
    }
}

pub fn last_function(signal: c_int) -> usize {
    entry(signal).last_function.load(SeqCst)
}

impl Writer {
    pub fn set(&mut self, signal: c_int, action: Action) {
        let entry = entry(signal);
        let version = entry.version.load(SeqCst).wrapping_add(1);
        let words =
            [action.handler as u64, action.flags, action.restorer as u64, action.mask.bits()];
        for (place, word) in entry.copies[version as usize & 1].iter().zip(words) {
            place.store(word, SeqCst);
        }
        if action.is_function() {
            entry.last_function.store(action.handler, SeqCst);
        }
        entry.version.store(version, SeqCst);
    }
}
