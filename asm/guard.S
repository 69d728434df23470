/* Moves between the program's stacks and ours. */

#include <asm/unistd.h>
#include "macros.h"

#define SIG_BLOCK 0
#define SIG_SETMASK 2
#define SIGPROF 27

/* The argument and the saved mask of rgmon_run_guarded. */
#define BLOCKED -32(%rbp)
#define SAVED_MASK -40(%rbp)

    .text

/* void rgmon_run_guarded(void (*work)(void *argument, uint64_t *mask), void *argument)
 *
 * Calls `work` on a work stack, with signals blocked and the thread marked busy. Afterwards the
 * thread's signal mask is `*mask`, which is all ones if the system refused to change it.
 */
FUNCTION rgmon_run_guarded
    STACK_PUSH %rbp
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    push %rbx
    .cfi_offset %rbx, -24
    push %rdi
    push %rsi

    /* A blocked SIGPROF would go to a sleeping thread and wake it, so it stays open. But if we are
     * leaving the signal stack, the kernel would think it free and overwrite what is on it. */
    mov rgmon_local@gottpoff(%rip), %r8
    mov %rsp, %rax
    sub %fs:LOCAL_SIGNAL_STACK_START(%r8), %rax
    cmp %fs:LOCAL_SIGNAL_STACK_SIZE(%r8), %rax
    push $-1
    push $-1
    jb 1f
    btrq $SIGPROF - 1, BLOCKED
1:  mov $SIG_BLOCK, %edi
    lea BLOCKED, %rsi
    lea SAVED_MASK, %rdx
    mov $8, %r10d
    mov $__NR_rt_sigprocmask, %eax
    syscall
    movb $1, %fs:LOCAL_BUSY(%r8)

2:  mov rgmon_work_stacks_taken(%rip), %eax
    not %eax
    bsf %eax, %ebx
    cmp $WORK_STACKS, %ebx
    jb 3f
    /* Each holder has its signals blocked too, so it will finish. */
    lea short_wait(%rip), %rdi
    xor %esi, %esi
    mov $__NR_nanosleep, %eax
    syscall
    jmp 2b
3:  lock btsl %ebx, rgmon_work_stacks_taken(%rip)
    jc 2b

    imul $WORK_STACK_SIZE, %ebx, %eax
    lea work_stacks + WORK_STACK_SIZE(%rip), %rcx
    lea (%rcx,%rax), %rsp
    mov -24(%rbp), %rdi
    lea SAVED_MASK, %rsi
    call *-16(%rbp)
    lea SAVED_MASK, %rsp

    lock btrl %ebx, rgmon_work_stacks_taken(%rip)
    mov rgmon_local@gottpoff(%rip), %r8
    movb $0, %fs:LOCAL_BUSY(%r8)
    cmpq $-1, SAVED_MASK
    je 4f
    mov $SIG_SETMASK, %edi
    lea SAVED_MASK, %rsi
    xor %edx, %edx
    mov $8, %r10d
    mov $__NR_rt_sigprocmask, %eax
    syscall
4:  mov -8(%rbp), %rbx
    leave
    .cfi_def_cfa %rsp, 8
    ret
END rgmon_run_guarded

/* A new thread's routine. It jumps to the program's, which so sees libc as its caller. */
FUNCTION rgmon_thread_entry
    STACK_MOVE -8
    call rgmon_thread_begins
    STACK_MOVE 8
    mov %rdx, %rdi
    jmp *%rax
END rgmon_thread_entry

    .section .rodata
    .balign 8
short_wait:
    .quad 0, 20000

    .hidden rgmon_work_stacks_taken, rgmon_thread_begins, rgmon_on_signal
    .local work_stacks
    .comm work_stacks, WORK_STACKS * WORK_STACK_SIZE, 64

    .section .tbss, "awT", @nobits
    .balign 8
    .type rgmon_local, @tls_object
LABEL rgmon_local
    .zero LOCAL_SIZE
    .size rgmon_local, LOCAL_SIZE
