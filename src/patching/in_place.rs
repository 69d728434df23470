//! `RGMON_COUNT=functions`: counts each function's calls in its own code, with no jump.
//!
//! A module is changed once, while no other thread can be running it. A function gets a count in its
//! [room](super::rooms) if it has one, or else an [increment](super::increments) if the process has one
//! thread. Any other keeps the hook, and so do [split functions](super::split_functions).
//!
//! These counters run on during a pause. Their calls are *collected*, that is moved to the ordinary
//! counts, before each snapshot and pause, and are thrown away when the pause ends.

use core::sync::atomic::Ordering::Relaxed;

use super::increments::Increments;
use super::rooms::Rooms;
use super::writer::{Change, Writer};
use super::{hooked_functions, reader, split_functions};
use crate::guard::Guard;
use crate::modules::{self, Load, Loaded};
use crate::os::{self, Result, fork::NewChild};
use crate::store::Buffer;
use crate::threads::{self, Thread};
use crate::{counting, state};

/// At a sample, an increment's counter is collected if it has got this far. It is then still seconds
/// from wrapping.
const FULL: u32 = 1 << 24;

/// Who may be running the program's code. From the start on, it only moves down this list.
#[derive(Clone, Copy, PartialEq)]
enum Threads {
    One,
    /// Each has counters of its own before it runs any of the program.
    Prepared,
    /// Some have no counters of their own, and no clock until they call the hook. Nothing more is made
    /// to count in place.
    Unseen,
}

pub struct InPlace {
    pub increments: Increments,
    rooms: Rooms,
    covered: Buffer<Load>,
    threads: Threads,
    /// False while calls are thrown away.
    is_counting: bool,
    /// A fork has cut off a thread that held the lock, so no module is covered any more.
    is_half_changed: bool,
}

/// A module may be changed in the middle of a `dlclose` if the calling thread is the only one.
fn is_reachable(guard: &Guard, is_alone: bool, change: &Change) -> bool {
    match is_alone {
        // SAFETY: no other thread can unload it.
        true => unsafe { reader::is_loaded(guard, change) },
        false => reader::module_of(guard, change).is_some(),
    }
}

impl InPlace {
    pub const fn new() -> Self {
        Self {
            increments: Increments::new(),
            rooms: Rooms::new(),
            covered: Buffer::new(),
            threads: Threads::Unseen,
            is_counting: false,
            is_half_changed: false,
        }
    }

    pub fn start(&mut self) {
        // The archive cannot wrap the functions with which libc starts threads of its own.
        let may_start_unseen_threads =
            modules::runtime_is_in_executable() && os::libc::may_start_unseen_threads();
        if os::libc::is_single_threaded() && !may_start_unseen_threads {
            self.threads = Threads::One;
        }
    }

    /// Makes a module count in place, unless that has been done.
    ///
    /// # Safety
    /// No other thread runs the module's code, or unloads it, meanwhile.
    pub unsafe fn cover(&mut self, writer: &mut Writer, module: Loaded) -> Result {
        if self.threads == Threads::Unseen
            || self.is_half_changed
            || self.covered.contains(&module.load)
        {
            return Ok(());
        }
        self.covered.push(module.load)?;
        let is_alone = self.threads == Threads::One && writer.is_alone();
        let (mut calls, mut rooms) = (Buffer::new(), Buffer::new());
        let split = split_functions::entries(module)?;
        hooked_functions::visit(module, |prologue| {
            if module.module.is_executable() {
                state::INSTRUMENTED.store(true, Relaxed);
            }
            if split.binary_search(&prologue.entry).is_ok() {
                return Ok(());
            }
            if let Some(room) = self.rooms.find(module.load, prologue)? {
                rooms.push(room)?;
            } else if let Some(call) = prologue.six_byte_call().filter(|_| is_alone) {
                calls.push(Change::new(module.load, call, call))?;
            }
            Ok(())
        })?;
        // SAFETY: as the caller promised.
        unsafe { self.increments.add(writer, &mut calls).and(self.rooms.fill(writer, &mut rooms)) }
    }

    pub fn expect_thread(&mut self, guard: &Guard, writer: &mut Writer) {
        if self.threads == Threads::One {
            self.undo_increments(guard, writer);
            self.threads = Threads::Prepared;
            threads::current().inspect(|thread| self.thread_begins(guard, writer, thread));
        }
    }

    pub fn thread_begins(&mut self, guard: &Guard, writer: &mut Writer, thread: &Thread) {
        if self.threads == Threads::Prepared && self.rooms.counters.give_own_array(thread).is_err()
        {
            self.expect_unseen_thread(guard, writer);
        }
    }

    pub fn expect_unseen_thread(&mut self, guard: &Guard, writer: &mut Writer) {
        if self.threads == Threads::Unseen {
            return;
        }
        self.undo_increments(guard, writer);
        let is_alone = self.threads == Threads::One && writer.is_alone();
        self.threads = Threads::Unseen;
        let is_chosen = |change: &Change| is_reachable(guard, is_alone, change);
        // SAFETY: each module is found loaded just now, under the patcher's lock.
        let changed = unsafe {
            let emptied = if is_alone { self.rooms.empty(writer, &is_chosen) } else { Ok(()) };
            emptied.and(self.rooms.make_atomic(writer, &is_chosen))
        };
        if let Err(error) = changed {
            warn_once!("cannot prepare counts in place for threads: {error}; some may be too low");
        }
    }

    fn undo_increments(&mut self, guard: &Guard, writer: &mut Writer) {
        let is_alone = writer.is_alone();
        // SAFETY: each module is found loaded just now, under the patcher's lock.
        let _ = unsafe { self.increments.undo(writer, &|it| is_reachable(guard, is_alone, it)) };
        if self.increments.is_any_applied() {
            warn_once!(
                "cannot put the hook back for a second thread, so some counts may be too low"
            );
        }
    }

    /// For a sample: deals with a thread that libc has started past all our wrappers.
    pub fn notice_threads(&mut self, guard: &Guard, writer: &mut Writer) {
        if self.threads == Threads::One && !writer.is_alone() {
            if self.increments.is_any_applied() {
                warn_once!("a thread has started unseen, so some counts may be too low");
            }
            self.expect_unseen_thread(guard, writer);
        }
    }

    /// Keeps the 32-bit counters from wrapping, and notices a thread that has no counters of its own.
    pub fn check_counters(&mut self, guard: &Guard, writer: &mut Writer) {
        self.increments.take(FULL, |call, calls| self.add_calls(guard, call, calls));
        if self.threads == Threads::Prepared && self.rooms.counters.is_shared_array_in_use() {
            self.expect_unseen_thread(guard, writer);
        }
    }

    /// Collects all calls so far, or throws them away if they were made during a pause.
    pub fn collect(&self, guard: &Guard) {
        self.increments.take(1, |call, calls| self.add_calls(guard, call, calls));
        self.rooms.take(|call, calls| self.add_calls(guard, call, calls));
    }

    fn add_calls(&self, guard: &Guard, hook_call: &Change, calls: u64) {
        if self.is_counting {
            counting::add_calls(guard, hook_call.frame(), calls);
        }
    }

    pub fn set_counting(&mut self, guard: &Guard, is_counting: bool) {
        if self.is_counting != is_counting {
            self.collect(guard);
            self.is_counting = is_counting;
        }
    }

    pub fn forget_unloaded(&mut self, guard: &Guard) {
        self.collect(guard);
        self.increments.forget_unloaded();
        self.rooms.forget_unloaded();
        self.covered.retain(|load| !load.is_gone());
    }

    pub fn forked(&mut self, child: &NewChild, was_held: bool) {
        self.increments.zero_all(child);
        self.rooms.counters.zero_all(child);
        self.is_half_changed |= was_held;
    }
}
