//! The frame that the kernel builds for a signal handler. `asm/signal.S` shows its layout.

use core::ffi::{c_int, c_void};
use core::mem::offset_of;
use core::ops::Range;

use libc::{REG_RAX, REG_RIP, REG_RSP, siginfo_t, ucontext_t};

use super::layout;

/// Code may use this much memory below its stack pointer, so a frame starts under that.
pub const RED_ZONE: usize = 128;
/// The vector registers must be saved at a multiple of this.
const VECTOR_ALIGNMENT: usize = 64;
const SYSCALL_BYTES: usize = 2;

// `asm/signal.S` describes these.
unsafe extern "C" {
    fn rgmon_on_signal();
    fn rgmon_on_plain_signal();
    fn rgmon_restorer();
    fn rgmon_try_failed();
    pub fn rgmon_try(
        work: unsafe extern "C" fn(*mut c_void),
        argument: *mut c_void,
        recovery: *mut usize,
    ) -> bool;
}

pub fn full_handler() -> usize {
    rgmon_on_signal as unsafe extern "C" fn() as usize
}

pub fn plain_handler() -> usize {
    rgmon_on_plain_signal as unsafe extern "C" fn() as usize
}

pub fn restorer() -> usize {
    rgmon_restorer as unsafe extern "C" fn() as usize
}

/// Where the parts of one frame are.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct SignalFrame {
    pub start: usize,
    pub info: *mut siginfo_t,
    pub context: *mut ucontext_t,
}

/// What `asm/signal.S` needs to enter a handler of the program's.
#[repr(C)]
pub struct HandlerEntry {
    pub frame: SignalFrame,
    pub handler: usize,
    pub mask: u64,
    pub signal: c_int,
}

const _: () = {
    assert!(offset_of!(HandlerEntry, frame.start) == layout::HANDLER_ENTRY_FRAME);
    assert!(offset_of!(HandlerEntry, frame.info) == layout::HANDLER_ENTRY_INFO);
    assert!(offset_of!(HandlerEntry, frame.context) == layout::HANDLER_ENTRY_CONTEXT);
    assert!(offset_of!(HandlerEntry, handler) == layout::HANDLER_ENTRY_HANDLER);
    assert!(offset_of!(HandlerEntry, mask) == layout::HANDLER_ENTRY_MASK);
    assert!(offset_of!(HandlerEntry, signal) == layout::HANDLER_ENTRY_SIGNAL);
    assert!(size_of::<HandlerEntry>() == layout::HANDLER_ENTRY_SIZE);
};

impl SignalFrame {
    /// Whether the handler returns to our restorer. It does not if libc has saved our action and
    /// put it back, as `system` does, since libc then names its own.
    ///
    /// # Safety
    /// The frame is live.
    pub unsafe fn returns_to_us(&self) -> bool {
        // SAFETY: a frame starts with the return address.
        unsafe { *(self.start as *const usize) == restorer() }
    }

    /// The frame's addresses, given the top of the signal stack that the kernel built it on.
    ///
    /// # Safety
    /// The frame is live.
    pub unsafe fn extent(&self, stack_top: usize) -> Range<usize> {
        const SIZE_MARK: u32 = 0x4650_5853;
        const SIZE_MARK_OFFSET: usize = 464;
        // SAFETY: the saved vector registers take at least 512 bytes.
        let (vectors, stated) = unsafe {
            let vectors = (*self.context).uc_mcontext.fpregs;
            let stated = vectors.byte_add(SIZE_MARK_OFFSET).cast::<[u32; 2]>();
            (vectors.addr(), (!vectors.is_null()).then(|| stated.read()))
        };
        match stated {
            Some([SIZE_MARK, size]) => self.start..stack_top.min(vectors + size as usize),
            // An emulator's frame may hold more than we know of.
            _ => self.start..stack_top,
        }
    }

    /// Where the kernel would have built a frame with this extent, on a stack that starts at `top`.
    pub fn place_under(extent: &Range<usize>, top: usize) -> Range<usize> {
        let distance = top.wrapping_sub(extent.end) & !(VECTOR_ALIGNMENT - 1);
        extent.start.wrapping_add(distance)..extent.end.wrapping_add(distance)
    }

    /// Copies the frame to a place that [`Self::place_under`] gave.
    ///
    /// # Safety
    /// The frame is live, and the place is writable, unused and apart from it.
    pub unsafe fn copy_to(&self, place: Range<usize>) -> Self {
        let distance = place.start.wrapping_sub(self.start);
        let copy = Self {
            start: place.start,
            info: self.info.wrapping_byte_add(distance),
            context: self.context.wrapping_byte_add(distance),
        };
        // SAFETY: as the caller promised. The frame's only pointer into itself is corrected.
        unsafe {
            (copy.start as *mut u8).copy_from_nonoverlapping(self.start as *const u8, place.len());
            let vectors = &mut (*copy.context).uc_mcontext.fpregs;
            if !vectors.is_null() {
                *vectors = vectors.wrapping_byte_add(distance);
            }
        }
        copy
    }
}

pub fn interrupted_stack_pointer(context: &ucontext_t) -> usize {
    context.uc_mcontext.gregs[REG_RSP as usize] as usize
}

/// Whether the interrupted code has just had `EINTR` from a system call, as far as registers tell.
pub fn ended_a_system_call(context: &ucontext_t) -> bool {
    let registers = &context.uc_mcontext.gregs;
    registers[REG_RAX as usize] == -i64::from(libc::EINTR)
}

pub fn interrupted_address(context: &ucontext_t) -> usize {
    context.uc_mcontext.gregs[REG_RIP as usize] as usize
}

/// Whether the interrupted code has just made a system call, or is to make it again. `syscall`
/// leaves the address after itself in `rcx`.
pub fn is_at_system_call(context: &ucontext_t) -> bool {
    [0, SYSCALL_BYTES].contains(&bytes_to_end_of_call(context))
}

fn bytes_to_end_of_call(context: &ucontext_t) -> usize {
    let after_call = context.uc_mcontext.gregs[libc::REG_RCX as usize] as usize;
    after_call.wrapping_sub(interrupted_address(context))
}

/// The number and first two arguments of the system call that the interrupted code is to make again.
pub fn restarted_call(context: &ucontext_t) -> Option<(libc::c_long, [c_int; 2])> {
    let registers = &context.uc_mcontext.gregs;
    let arguments = [libc::REG_RDI, libc::REG_RSI].map(|it| registers[it as usize] as c_int);
    (bytes_to_end_of_call(context) == SYSCALL_BYTES)
        .then_some((registers[REG_RAX as usize], arguments))
}

/// Makes the [`restarted_call`] fail with `EINTR` instead.
pub fn end_restarted_call(context: &mut ucontext_t) {
    let registers = &mut context.uc_mcontext.gregs;
    registers[REG_RAX as usize] = -i64::from(libc::EINTR);
    registers[REG_RIP as usize] += SYSCALL_BYTES as i64;
}

/// Whether the interrupted instruction has begun before. The processor sets its resume flag at a
/// fault, and some do when they interrupt a string instruction.
pub fn repeats_instruction(context: &ucontext_t) -> bool {
    const RESUME_FLAG: i64 = 1 << 16;
    context.uc_mcontext.gregs[libc::REG_EFL as usize] & RESUME_FLAG != 0
}

/// Two words of the context that the kernel neither fills in nor reads. The restorer does nothing
/// but return to the interrupted code if the first is 0.
pub fn note(context: &mut ucontext_t) -> &mut [u64; 2] {
    const { assert!(offset_of!(ucontext_t, uc_mcontext.fpregs) + 8 == layout::CONTEXT_NOTE) };
    // SAFETY: the machine context ends with eight reserved words, which follow `fpregs`.
    unsafe { &mut *core::ptr::from_mut(context).byte_add(layout::CONTEXT_NOTE).cast() }
}

/// Makes the return from the handler end an [`rgmon_try`] that saved this stack pointer.
pub fn abandon_try(context: &mut ucontext_t, recovery: usize) {
    let registers = &mut context.uc_mcontext.gregs;
    registers[REG_RSP as usize] = recovery as i64;
    registers[REG_RIP as usize] = rgmon_try_failed as unsafe extern "C" fn() as usize as i64;
}
