//! Tells whether the program runs under Valgrind. Memcheck follows the stack pointer and checks what
//! system calls are given, so the runtime must then avoid a few tricks with both.

/// Makes a client request, which a real processor runs as five instructions that do nothing.
/// `asm/guard.S` makes the same one.
pub fn is_running() -> bool {
    static REQUEST: [usize; 6] = [0x1001, 0, 0, 0, 0, 0];
    let mut answer = 0usize;
    // SAFETY: the rotations add up to two whole turns. Valgrind reads the request, and sets rdx.
    unsafe {
        core::arch::asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") REQUEST.as_ptr(), inout("rdx") answer, options(nostack, readonly),
        );
    }
    answer != 0
}
