//! All the Rust that knows about x86_64. The assembly is in `asm/`.

pub mod call_site;
pub mod hook;
pub mod layout;
pub mod registers;
pub mod stub;

use core::arch::asm;
use core::ffi::c_void;
use core::ops::Range;

use crate::os::signal::SignalSet;

pub const PAGE: usize = 4096;

unsafe extern "C" {
    pub fn rgmon_run_guarded(
        work: unsafe extern "C" fn(*mut c_void, &mut SignalSet),
        argument: *mut c_void,
    );
    pub fn rgmon_thread_entry(thread: *mut c_void) -> *mut c_void;
}

/// # Safety
/// The arguments must be valid for the call.
#[inline(always)]
pub unsafe fn syscall(number: i64, arguments: [usize; 6]) -> isize {
    let result;
    // SAFETY: the kernel changes these registers alone; the caller answers for the rest.
    unsafe {
        asm!("syscall", inlateout("rax") number as isize => result,
            in("rdi") arguments[0], in("rsi") arguments[1], in("rdx") arguments[2],
            in("r10") arguments[3], in("r8") arguments[4], in("r9") arguments[5],
            lateout("rcx") _, lateout("r11") _, options(nostack));
    }
    result
}

/// Where the runtime's thread-local block is, from the thread pointer.
#[inline(always)]
pub fn thread_storage_offset() -> isize {
    let offset;
    // SAFETY: reads a constant that the linker or loader has filled in.
    unsafe {
        asm!("mov {}, qword ptr [rip + rgmon_local@GOTTPOFF]", out(reg) offset,
            options(nostack, pure, nomem, preserves_flags));
    }
    offset
}

#[inline(always)]
pub fn thread_pointer() -> *const u8 {
    let pointer;
    // SAFETY: the ABI keeps the thread pointer's own value at its offset 0.
    unsafe { asm!("mov {}, fs:0", out(reg) pointer, options(nostack, readonly, preserves_flags)) };
    pointer
}

#[inline(always)]
pub fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: only reads a register.
    unsafe { asm!("mov {}, rsp", out(reg) pointer, options(nostack, nomem, preserves_flags)) };
    pointer
}

#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    // SAFETY: a hint, which no address can make fault.
    unsafe {
        asm!("prefetcht0 [{}]", in(reg) address.addr(), options(nostack, nomem, preserves_flags))
    };
}

#[cfg(panic = "abort")]
pub fn trap() -> ! {
    // SAFETY: raises SIGILL.
    unsafe { asm!("ud2", options(noreturn)) }
}

/// The runtime's code, as `asm/merge.ld` marks it.
pub fn own_code() -> Range<usize> {
    #[cfg(test)]
    return 0..0;
    #[cfg(not(test))]
    {
        unsafe extern "C" {
            safe static rgmon_code_start: u8;
            safe static rgmon_code_end: u8;
        }
        &raw const rgmon_code_start as usize..&raw const rgmon_code_end as usize
    }
}
