//! What a signal must do about a thread that it finds in code of our making. All of this may run in
//! any signal handler.

use core::sync::atomic::Ordering::Relaxed;

use super::{rooms, stubs};
use crate::arch::registers::Registers;
use crate::arch::stub::{self, Exit};
use crate::arch::{PAGE, hook, room};
use crate::os::memory;

/// For a thread that was interrupted in a stub or in a room's count, the equivalent state outside it,
/// in code that has unwind information. `read` reads a word of the thread's stack.
pub fn leave_stub(registers: &Registers, read: impl FnMut(usize) -> Option<usize>) -> Option<Exit> {
    match stubs::find(registers.pc()) {
        Some((shape, offset)) => shape.exit(offset, *registers, read),
        None if rooms::ARE_IN_USE.load(Relaxed) => room::exit(*registers, code_reader(), read),
        None => None,
    }
}

/// Reads code next to the interrupted instruction, and asks the kernel once for each page.
fn code_reader<const N: usize>() -> impl FnMut(usize) -> Option<[u8; N]> {
    let mut readable_page = None;
    move |address| {
        for page in [address, address.checked_add(N - 1)?].map(|end| end & !(PAGE - 1)) {
            (readable_page == Some(page) || memory::is_readable(page)).then_some(())?;
            readable_page = Some(page);
        }
        // SAFETY: both ends are readable.
        Some(unsafe { (address as *const [u8; N]).read_volatile() })
    }
}

/// Call before a handler of the program's runs. The handler may unwind the interrupted code, or
/// resume it on another thread, so this moves that code out of a stub, or back to where the hook
/// finds the thread's counters. It takes no lock.
///
/// # Safety
/// `context` is that of the signal that the calling thread has just received.
pub unsafe fn before_handler(context: &mut libc::ucontext_t) {
    if stub::is_single_stepping(context) {
        return;
    }
    let registers = Registers::interrupted(context);
    // SAFETY: an exit reads only a word that our own code has put on the stack.
    let read = |address: usize| Some(unsafe { (address as *const usize).read_unaligned() });
    if let Some(pc) = hook::restart_point(registers.pc()) {
        stub::rewind(context, pc);
    } else if let Some(exit) = leave_stub(&registers, read) {
        // SAFETY: as the caller promised.
        unsafe { exit.take(context) };
    }
}
