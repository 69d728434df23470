//! The signal stack that the kernel has for each thread, on which the runtime takes its samples.
//!
//! So a sample never writes to a stack of the program's, and a stack overflow still leaves a
//! profile. No handler of the program's stays on it; see `delivery`.

use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use libc::{SS_DISABLE, SS_ONSTACK, stack_t, ucontext_t};

use super::go;
use super::program_stack::{self, SS_AUTODISARM};
use crate::arch::{self, PAGE, layout::SIGNAL_STACK_SIZE, layout::WORK_STACK_SIZE};
use crate::guard::{Guard, local};
use crate::os::{Result, memory, signal};
use crate::state;
use crate::threads::{PerThread, Thread};

/// Only the pages in use take memory.
const SIZE: usize = SIGNAL_STACK_SIZE;
/// A process may have only so many mappings, so up to this many stacks share one.
const STACKS_IN_MAPPING: usize = 16;

/// Each stack's lowest address, or 0 until it is first needed.
static STACKS: PerThread<AtomicUsize> = PerThread::new();
/// The address of the next unused stack. Its low bits, which alignment leaves free, count the
/// stacks that are left in its mapping.
static UNUSED: AtomicUsize = AtomicUsize::new(0);

fn allocate() -> Result<usize> {
    let take = |unused: usize| (!unused.is_multiple_of(PAGE)).then(|| unused + SIZE - 1);
    if let Ok(unused) = UNUSED.fetch_update(Relaxed, Relaxed, take) {
        return Ok(unused / PAGE * PAGE);
    }
    // `mlockall` and `RLIMIT_AS` count unused stacks too, so at most a third of all are spare.
    let count = STACKS.all().take(2 * STACKS_IN_MAPPING).count().div_ceil(2).max(1);
    let start = memory::map(0, count * SIZE, libc::MAP_PRIVATE | libc::MAP_STACK)?;
    UNUSED.store(start + SIZE + (count - 1), Relaxed);
    Ok(start)
}

/// Our stack for the calling thread, if it may take the place of the one that the kernel has.
fn replacement_for(current: &stack_t, thread: &Thread) -> Option<stack_t> {
    // Leave alone a stack that was set by a raw system call. Its owner may read it back or free it
    // in the same way, and would then get ours.
    let is_on_record = program_stack::is_recorded(current) && !go::is_present();
    if current.ss_size != 0 && !is_on_record {
        return None;
    }
    // Memcheck cannot follow a handler that leaves our stack for the program's, and comes back.
    if arch::valgrind::is_running() {
        return None;
    }
    let start = STACKS.get_or_create(thread).ok()?;
    if start.load(Relaxed) == 0 {
        start.store(allocate().ok()?, Relaxed);
    }
    local::get().own_signal_stack.store(start.load(Relaxed), Relaxed);
    Some(stack_t { ss_sp: start.load(Relaxed) as *mut _, ss_flags: 0, ss_size: SIZE })
}

/// Gives the kernel our stack for the calling thread, whose record this is.
pub fn install(_: &Guard, thread: &Thread) {
    // SAFETY: the stack is never unmapped, and serves one live thread at a time.
    unsafe {
        if let Some(ours) =
            signal::change_stack(None).ok().and_then(|it| replacement_for(&it, thread))
        {
            let _ = signal::change_stack(Some(&ours));
        }
    }
}

/// The same from inside a handler, whose return puts back the stack that its context names.
pub fn install_on_return(_: &Guard, thread: &Thread, context: &mut ucontext_t) {
    if let Some(ours) = replacement_for(&context.uc_stack, thread) {
        context.uc_stack = ours;
    }
}

/// The calling thread's stack; empty if it has none.
#[inline(always)]
pub fn range() -> Range<usize> {
    match local::get().own_signal_stack.load(Relaxed) {
        0 => 0..0,
        start => start..start + SIZE,
    }
}

/// Whether `stack` is our signal stack for the calling thread.
#[inline(always)]
pub fn is(stack: &stack_t) -> bool {
    stack.ss_size == SIZE && stack.ss_sp.addr() == range().start
}

/// Whether the caller is on our stack, with as much room left as a work stack has.
#[inline(always)]
pub fn has_room_here() -> bool {
    (range().start + WORK_STACK_SIZE..range().end).contains(&arch::stack_pointer())
}

/// `sigaltstack` as the program sees it. Returns the earlier stack.
///
/// # Safety
/// As for `sigaltstack`.
pub unsafe fn change_for_program(new: Option<&stack_t>) -> Result<stack_t> {
    // SAFETY: this only asks.
    let kernel_has_ours = is(&unsafe { signal::change_stack(None) }?);
    // A `vfork` child shares the record with its parent, and must leave it alone.
    let is_child = state::pid() != 0 && state::borrows_memory();
    let (stack_pointer, kept) = (arch::stack_pointer(), program_stack::get());
    let state = match kept.ss_size {
        0 => SS_DISABLE,
        _ if program_stack::is_in_use(&kept, stack_pointer) => SS_ONSTACK,
        _ => 0,
    };
    let kept = stack_t { ss_flags: state | kept.ss_flags & SS_AUTODISARM, ..kept };
    if kernel_has_ours && !go::is_present() && !is_child {
        return new.map_or(Ok(()), |new| program_stack::set(new, stack_pointer)).map(|()| kept);
    }
    // SAFETY: as the caller promised.
    let old = unsafe { signal::change_stack(new) }?;
    if let Some(new) = new.filter(|_| !is_child) {
        program_stack::record(new);
    }
    Ok(if kernel_has_ours { kept } else { old })
}
