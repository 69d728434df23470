//! Starts a handler of the program's as the kernel would have, and undoes that when it returns.
//!
//! The kernel builds the signal frame on our signal stack. We copy it to where it belongs, and
//! `asm/signal.S` jumps to the handler there. Nothing of ours stays live, so the handler may return,
//! `longjmp`, `swapcontext`, throw, or go on in another thread.
//!
//! This code may run on a small stack of the program's.

use libc::{stack_t, ucontext_t};

use super::program_stack::{self, SS_AUTODISARM};
use super::{go, masks, own_stack, waits};
use crate::arch::layout;
use crate::arch::signal_frame::{self, RED_ZONE, SignalFrame};
use crate::os::memory;
use crate::os::signal::{Action, SignalSet};

/// Bits of the *note*: two spare words of the signal frame, in which we leave what the restorer
/// must undo. The first word has these bits, and the second the kernel's mask before the signal.
const PROGRAM_HANDLER: u64 = 1;
const SHOWS_PROGRAM_STACK: u64 = layout::NOTE_SHOWS_PROGRAM_STACK as u64;
const MAY_BE_ABORT: u64 = 4;

/// `rt_sigreturn` sets the signal stack that the frame names, and ignores a failure. This one is too
/// small, so the thread keeps ours, even if it is not the thread that took the signal.
const NO_CHANGE: stack_t = stack_t { ss_sp: core::ptr::null_mut(), ss_flags: 0, ss_size: 0 };

/// The signal mask that the interrupted code gets back when the handler returns.
pub fn mask_of(context: &mut ucontext_t) -> &mut SignalSet {
    SignalSet::inside_mut(&mut context.uc_sigmask)
}

/// Call first for each frame. The kernel does not write the note's words, so they hold garbage.
pub fn clear_note(context: &mut ucontext_t) {
    signal_frame::note(context)[0] = 0;
}

/// Moves the frame to where the kernel would have built it for this action of the program's.
/// `None` if there is no room there, as after a stack overflow.
///
/// # Safety
/// The frame is that of the running handler, which was installed with `SA_ONSTACK`.
pub unsafe fn place_frame(frame: SignalFrame, action: &Action) -> Option<SignalFrame> {
    // SAFETY: as the caller promised.
    let (kernels, interrupted) = unsafe {
        ((*frame.context).uc_stack, signal_frame::interrupted_stack_pointer(&*frame.context))
    };
    let kernel_switched_stacks = program_stack::contains(&kernels, frame.start)
        && !program_stack::contains(&kernels, interrupted);
    let wants_signal_stack = action.has_flag(libc::SA_ONSTACK);
    let is_ours = own_stack::is(&kernels) && !go::is_present();
    if !kernel_switched_stacks || wants_signal_stack && !is_ours {
        return Some(frame);
    }

    let programs = if is_ours { program_stack::get() } else { program_stack::DISABLED };
    let under_interrupted = interrupted.wrapping_sub(RED_ZONE);
    let switches = wants_signal_stack
        && programs.ss_size != 0
        && !program_stack::is_in_use(&programs, under_interrupted);
    let top = if switches { programs.ss_sp.addr() + programs.ss_size } else { under_interrupted };
    // SAFETY: as the caller promised.
    let extent = unsafe { frame.extent(kernels.ss_sp.addr() + kernels.ss_size) };
    let place = SignalFrame::place_under(&extent, top);
    let overflows = (switches || program_stack::is_in_use(&programs, interrupted))
        && !program_stack::contains(&programs, place.start);
    // SAFETY: the place is below all that is in use on its stack, and is not on the frame's stack.
    unsafe { (!overflows && memory::can_overwrite(place.clone())).then(|| frame.copy_to(place)) }
}

/// Makes the context show the program's own mask and signal stack, just before its handler starts.
/// `may_be_abort` is handed back by [`handler_returned`].
///
/// # Safety
/// The frame is that of the running handler, or its copy.
pub unsafe fn show_to_program(frame: SignalFrame, may_be_abort: bool) {
    waits::note_handler();
    // SAFETY: as the caller promised.
    let (context, returns_to_us) = unsafe { (&mut *frame.context, frame.returns_to_us()) };
    let has_our_stack = own_stack::is(&context.uc_stack) && !go::is_present();
    if !returns_to_us {
        // Nothing would undo any other change.
        context.uc_stack = if has_our_stack { NO_CHANGE } else { context.uc_stack };
        return;
    }
    let real_mask = *mask_of(context);
    *mask_of(context) = masks::for_program(real_mask);
    if has_our_stack {
        context.uc_stack = program_stack::get();
        if context.uc_stack.ss_flags & SS_AUTODISARM != 0 {
            program_stack::record(&program_stack::DISABLED);
        }
    }
    let note = PROGRAM_HANDLER
        | if has_our_stack { SHOWS_PROGRAM_STACK } else { 0 }
        | if may_be_abort { MAY_BE_ABORT } else { 0 };
    *signal_frame::note(context) = [note, real_mask.bits()];
}

/// Takes in the mask and signal stack of a context, which the handler may have changed, and makes
/// the context fit for the kernel. Returns the `may_be_abort` of [`show_to_program`].
pub fn handler_returned(context: &mut ucontext_t) -> bool {
    let [note, real_mask] = *signal_frame::note(context);
    waits::note_handler();
    let (real_mask, mask) = (SignalSet::from_bits(real_mask), mask_of(context));
    *mask =
        if *mask == masks::for_program(real_mask) { real_mask } else { masks::for_kernel(*mask) };
    if note & SHOWS_PROGRAM_STACK != 0 {
        let interrupted = signal_frame::interrupted_stack_pointer(context);
        let _ = program_stack::set(&context.uc_stack, interrupted);
        context.uc_stack = NO_CHANGE;
    }
    note & MAY_BE_ABORT != 0
}
