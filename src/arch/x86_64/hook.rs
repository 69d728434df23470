//! Rust's view of `asm/hook.S`: its entry points, what it passes to the slow path, and its
//! thread-local words.

use core::arch::asm;
use core::ops::Range;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use super::hook_layout as layout;

// The installed libraries export the hooks in `asm/hook.S` directly, without these jumps.
super::export_from_assembly! {
    mcount => "rgmon_archive_mcount",
    _mcount => "rgmon_archive_mcount",
    __fentry__ => "rgmon_archive_fentry",
}

/// Only gets `__gmon_start__` exported from cargo's own library, as `wrap::forwarded` explains.
#[unsafe(export_name = "__gmon_start_[_]")]
static EXPORTS_MODULE_START: u8 = 0;

/// The address of our `__gmon_start__`.
pub fn module_start() -> usize {
    (&raw const rgmon_module_start).addr()
}

/// Instructions of the hook that must not resume on another thread, as offsets in
/// [`frameless_code`].
#[repr(C)]
struct Restartable {
    first: u32,
    last: u32,
    restart: u32,
}

unsafe extern "C" {
    safe static rgmon_frameless_start: u8;
    safe static rgmon_frameless_end: u8;
    safe static rgmon_shared_mcount: u8;
    safe static rgmon_shared_fentry: u8;
    safe static rgmon_archive_mcount: u8;
    safe static rgmon_archive_fentry: u8;
    safe static rgmon_hook_return: u8;
    safe static rgmon_module_start: u8;
    safe static rgmon_restartable_start: Restartable;
    safe static rgmon_restartable_end: Restartable;
}

/// The two hooks that compilers call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    /// Called after the prologue, so it finds the caller through the frame pointer.
    Mcount,
    /// Called before the prologue.
    Fentry,
}

impl Hook {
    pub fn at(address: usize) -> Option<Self> {
        [Self::Mcount, Self::Fentry].into_iter().find(|hook| hook.entries().contains(&address))
    }

    /// The two differ only before the runtime has started.
    fn entries(self) -> [usize; 2] {
        match self {
            Self::Mcount => [&raw const rgmon_shared_mcount, &raw const rgmon_archive_mcount],
            Self::Fentry => [&raw const rgmon_shared_fentry, &raw const rgmon_archive_fentry],
        }
        .map(<*const u8>::addr)
    }

    pub(super) fn entry(self) -> usize {
        self.entries()[0]
    }
}

/// Why the hook has taken the slow path.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(usize)]
#[allow(dead_code, reason = "the assembly makes the values")]
pub enum Reason {
    /// It could not count the call.
    Uncounted = layout::REASON_UNCOUNTED,
    /// It counted the call, and the thread's counts are due to be searched for hot arcs.
    ReviewDue = layout::REASON_REVIEW_DUE,
    /// Nothing is being counted, and the queue of call sites to switch off is full.
    QueueFull = layout::REASON_QUEUE_FULL,
}

/// What the hook passes to the slow path. The addresses are return addresses, and are valid only
/// for [`Reason::Uncounted`].
#[repr(C)]
pub struct Call {
    pub caller: usize,
    pub callee: usize,
    pub reason: Reason,
}

/// The hook's thread-local storage. The fields are atomic for the thread's signal handlers.
#[repr(C)]
pub struct ThreadWords {
    /// The address of the thread's counters. It is never null.
    pub counters: AtomicUsize,
    /// Set once a `clone` has made another thread or process that runs on this same storage.
    pub shares_storage: AtomicBool,
    /// What a count in a room adds to its counter's address.
    pub room_offset: AtomicUsize,
}

const _: () =
    assert!(core::mem::offset_of!(ThreadWords, shares_storage) == layout::THREAD_SHARES_STORAGE);

/// Where [`ThreadWords`] is, from the thread pointer. It is the same in every thread.
pub(super) fn thread_words_offset() -> isize {
    let offset;
    // SAFETY: reads a constant that the linker or loader has filled in.
    unsafe {
        asm!("mov {}, qword ptr [rip + rgmon_counters@GOTTPOFF]", out(reg) offset,
            options(nostack, pure, nomem, preserves_flags));
    }
    offset
}

pub(super) fn room_offset_from_thread_pointer() -> isize {
    thread_words_offset() + core::mem::offset_of!(ThreadWords, room_offset) as isize
}

pub fn thread_words<'a>() -> &'a ThreadWords {
    // SAFETY: the assembly gives the words this layout, and they last as long as the thread.
    unsafe { &*super::thread_pointer().wrapping_offset(thread_words_offset()).cast() }
}

/// The part of the hooks in which the return address is on top of the stack.
pub fn frameless_code() -> Range<usize> {
    (&raw const rgmon_frameless_start).addr()..(&raw const rgmon_frameless_end).addr()
}

/// The address of a `ret` in [`frameless_code`].
pub(super) fn return_instruction() -> usize {
    (&raw const rgmon_hook_return).addr()
}

/// If `pc` lies between the hook's load of the thread's counters and its increment, the address of
/// that load. Code that may resume on another thread must go back there, or it would increment the
/// first thread's counter while that thread does too.
pub fn restart_point(pc: usize) -> Option<usize> {
    let code = frameless_code();
    let offset = code.contains(&pc).then(|| (pc - code.start) as u32)?;
    let (start, end) = (&raw const rgmon_restartable_start, &raw const rgmon_restartable_end);
    let length = (end.addr() - start.addr()) / size_of::<Restartable>();
    // SAFETY: the assembly lists whole entries between the two labels, in read-only memory.
    let all = unsafe { core::slice::from_raw_parts(start, length) };
    let found = all.iter().find(|range| (range.first..=range.last).contains(&offset))?;
    Some(code.start + found.restart as usize)
}
