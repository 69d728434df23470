//! All the Rust that knows about x86_64. The assembly is in `asm/`.

#[macro_use]
pub mod layout;

mod assembler;
pub mod call_site;
pub mod hook;
pub mod hook_layout;
pub mod import;
pub mod prologue;
pub mod registers;
pub mod room;
pub mod signal_frame;
pub mod stub;
pub mod valgrind;

use core::arch::asm;
use core::ffi::c_void;
use core::ops::Range;

pub const PAGE: usize = 4096;

/// The bits of an address that user space can use.
pub const ADDRESS_BITS: u32 = 48;

// `asm/guard.S` describes these.
unsafe extern "C" {
    pub fn rgmon_run_guarded(
        work: unsafe extern "C" fn(argument: *mut c_void, mask: *mut u64),
        argument: *mut c_void,
    );
    pub fn rgmon_thread_entry(thread: *mut c_void) -> *mut c_void;
}

// `asm/syscall.S` describes these.
unsafe extern "C" {
    pub fn rgmon_syscall(number: i64, ...) -> isize;
    pub fn rgmon_run_in_clone(
        flags: i64,
        work: unsafe extern "C" fn(*mut c_void),
        argument: *mut c_void,
    ) -> isize;
}

/// Exports `name` as a jump to a function in `asm/`, as rustc exports only what Rust defines.
macro_rules! export_from_assembly {
    ($($name:ident => $target:literal),* $(,)?) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                ".cfi_startproc", "endbr64", concat!("jmp ", $target), ".cfi_endproc"
            )
        }
    )*};
}
pub(crate) use export_from_assembly;

/// Makes a system call. An error comes back as its negative number.
///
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

/// The address of the calling thread's copy of the guard's thread-local block.
#[inline(always)]
pub fn guard_local() -> *const u8 {
    let offset: isize;
    // SAFETY: reads a constant that the linker or loader has filled in.
    unsafe {
        asm!("mov {}, qword ptr [rip + rgmon_local@GOTTPOFF]", out(reg) offset,
            options(nostack, pure, nomem, preserves_flags));
    }
    thread_pointer().wrapping_offset(offset)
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

#[cfg(panic = "abort")]
pub fn trap() -> ! {
    // SAFETY: raises SIGILL.
    unsafe { asm!("ud2", options(noreturn)) }
}

/// The runtime's code, as the link marks it. It is empty in the archive that cargo itself leaves,
/// where our code is mixed with the program's.
pub fn own_code() -> Range<usize> {
    unsafe extern "C" {
        safe static rgmon_code_bounds: [usize; 2];
    }
    rgmon_code_bounds[0]..rgmon_code_bounds[1]
}
