//! Gives each thread an alternate signal stack, unless the program has. Without one, a sample could
//! overflow a small stack, and an overflow could leave no profile.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use libc::stack_t;

use crate::arch::{self, PAGE, layout::WORK_STACK_SIZE};
use crate::guard::local;
use crate::os::{Result, memory, signal};
use crate::threads::{self, PerThread, Thread};

/// The program's `SA_ONSTACK` handlers land here too. Only pages in use take memory.
const SIZE: usize = 1 << 20;

const DISABLED: stack_t =
    stack_t { ss_sp: core::ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };

/// Its lowest address, or 0 until it is first needed.
#[derive(Default)]
struct SignalStack(AtomicUsize);

static STACKS: PerThread<SignalStack> = PerThread::new();

/// Call on the thread that the record belongs to.
pub fn install(thread: &Thread) {
    if let Ok(stack) = STACKS.get_or_create(thread) {
        stack.install();
    }
}

pub fn install_on_return(thread: &Thread, context: &mut libc::ucontext_t) {
    if let Some(stack) = STACKS.get(thread) {
        stack.install_on_return(context);
    }
}

impl SignalStack {
    fn get(&self) -> Option<stack_t> {
        if self.0.load(Relaxed) == 0 {
            let guard_page =
                memory::map(0, PAGE + SIZE, libc::MAP_PRIVATE | libc::MAP_STACK).ok()?;
            // SAFETY: nothing uses the new mapping yet.
            let _ = unsafe { memory::protect(guard_page, PAGE, libc::PROT_NONE) };
            self.0.store(guard_page + PAGE, Relaxed);
        }
        local::get().own_signal_stack.store(self.0.load(Relaxed), Relaxed);
        Some(stack_t { ss_sp: self.0.load(Relaxed) as *mut _, ss_flags: 0, ss_size: SIZE })
    }

    /// Call on the thread that this belongs to.
    pub fn install(&self) {
        // SAFETY: this only asks.
        let Ok(mut current) = (unsafe { signal::change_stack(None) }) else { return };
        if current.ss_size == 0
            && let Some(ours) = self.get()
            // SAFETY: the stack is never unmapped, and serves one live thread at a time.
            && unsafe { signal::change_stack(Some(&ours)) }.is_ok()
        {
            current = ours;
        }
        note(&current);
    }

    /// The return from a handler puts back the stack that its context names.
    pub fn install_on_return(&self, context: &mut libc::ucontext_t) {
        if context.uc_stack.ss_size == 0
            && let Some(ours) = self.get()
        {
            context.uc_stack = ours;
            note(&ours);
        }
    }
}

/// Tells the guard where the kernel's signal stack is.
pub fn note(stack: &stack_t) {
    let local = local::get();
    local.signal_stack_start.store(stack.ss_sp as usize, Relaxed);
    local.signal_stack_size.store(stack.ss_size, Relaxed);
}

fn own_start() -> Option<usize> {
    Some(local::get().own_signal_stack.load(Relaxed)).filter(|start| *start != 0)
}

#[inline(always)]
pub fn has_room_here() -> bool {
    own_start().is_some_and(|start| {
        (start + WORK_STACK_SIZE..start + SIZE).contains(&arch::stack_pointer())
    })
}

/// `sigaltstack` as the program sees it: ours is not there.
///
/// # Safety
/// As for `sigaltstack`.
pub unsafe fn change_for_program(new: Option<&stack_t>) -> Result<stack_t> {
    // SAFETY: as the caller promised.
    let old = unsafe { signal::change_stack(new) }?;
    if let Some(new) = new {
        let is_disabling = new.ss_flags & libc::SS_DISABLE != 0;
        note(if is_disabling { &DISABLED } else { new });
        if let Some(thread) = threads::current().filter(|_| is_disabling) {
            install(thread);
        }
    }
    Ok(if Some(old.ss_sp as usize) == own_start() { DISABLED } else { old })
}
