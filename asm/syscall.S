/* The wrapper of libc's syscall(), and a thread that borrows its creator's stack. */

#include <asm/unistd.h>
#include "macros.h"

/* A section outside the runtime's own code, so that a static program's time in these system calls
 * is not shown as the profiler's. */
    .section rgmon_libc_code, "ax", @progbits

/* long syscall(long number, ...)
 *
 * It pushes nothing, as a call such as clone or vfork may return on another stack, or twice.
 *
 *     if (number concerns signals, timers, protection, exec, exit or seccomp)
 *         return rgmon_watched_syscall(number, ...);
 *     if (rgmon_next_syscall)
 *         return rgmon_next_syscall(number, ...);
 *     result = the system call;
 *     return result is an error ? rgmon_syscall_failed(result) : result;
 */
FUNCTION rgmon_syscall
.irp number, __NR_rt_sigaction, __NR_rt_sigprocmask, __NR_sigaltstack, __NR_getitimer, \
        __NR_setitimer, __NR_execve, __NR_execveat, __NR_exit_group, __NR_seccomp, \
        __NR_mprotect, __NR_pkey_mprotect
    cmp $\number, %edi
    je rgmon_watched_syscall
.endr
    mov rgmon_next_syscall(%rip), %rax
    test %rax, %rax
    jz 1f
    jmp *%rax
1:  mov %rdi, %rax
    mov %rsi, %rdi
    mov %rdx, %rsi
    mov %rcx, %rdx
    mov %r8, %r10
    mov %r9, %r8
    mov 8(%rsp), %r9
    syscall
    mov %rax, %rdi
    cmp $-4095, %rax
    jae rgmon_syscall_failed
    ret
END rgmon_syscall

    .text

/* long rgmon_run_in_clone(long flags, void (*work)(void *argument), void *argument)
 *
 * `flags` include CLONE_VM and CLONE_VFORK, so the caller sleeps while the new thread uses the stack
 * below its own frame.
 *
 *     if ((result = clone(flags)) == 0) {
 *         work(argument);
 *         exit_thread();
 *     }
 *     return result;
 */
FUNCTION rgmon_run_in_clone
    mov %rsi, %r9
    mov %rdx, %r8
    xor %esi, %esi
    mov $__NR_clone, %eax
    syscall
    test %rax, %rax
    jz 1f
    ret
1:  STACK_MOVE -8
    mov %r8, %rdi
    call *%r9
    xor %edi, %edi
    mov $__NR_exit, %eax
    syscall
    ud2
END rgmon_run_in_clone

    .hidden rgmon_watched_syscall, rgmon_next_syscall, rgmon_syscall_failed
