/* Moves between the program's stacks and ours. */

#include <asm/unistd.h>
#include "macros.h"

#define SIG_BLOCK 0
#define SIG_SETMASK 2
#define PROT_READ_WRITE 3
#define MAP_PRIVATE_ANONYMOUS_STACK 0x24022

/* The frame of rgmon_run_guarded. */
#define WORK -16(%rbp)
#define ARGUMENT -24(%rbp)
#define ALL_SIGNALS -32(%rbp)
#define SAVED_MASK -40(%rbp)

    .text

/* void rgmon_run_guarded(void (*work)(void *argument, uint64_t *mask), void *argument)
 *
 * Calls `work` inside the guard. It needs under 64 bytes of the caller's stack.
 *
 *     mask = ALL;                          // and stays so if a sandbox refuses the call
 *     sigprocmask(SIG_BLOCK, ALL, &mask);
 *     local.busy = true;
 *     while (!(stack = take a free work stack))
 *         sleep for 20 microseconds;       // each holder has its signals blocked, so it will finish
 *     on that stack: work(argument, &mask);
 *     give the stack back;
 *     local.busy = false;
 *     if (mask != ALL)
 *         sigprocmask(SIG_SETMASK, mask);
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
    push $-1
    push $-1
    mov $SIG_BLOCK, %edi
    lea ALL_SIGNALS, %rsi
    lea SAVED_MASK, %rdx
    mov $8, %r10d
    mov $__NR_rt_sigprocmask, %eax
    syscall
    mov rgmon_local@gottpoff(%rip), %rax
    movb $1, %fs:LOCAL_BUSY(%rax)

1:  mov rgmon_work_stacks_taken(%rip), %eax
    not %eax
    bsf %eax, %ebx
    cmp $WORK_STACKS, %ebx
    jb 2f
    lea short_wait(%rip), %rdi
    xor %esi, %esi
    mov $__NR_nanosleep, %eax
    syscall
    jmp 1b
2:  lock btsl %ebx, rgmon_work_stacks_taken(%rip)
    jc 1b

    mov work_stacks(%rip), %rax
    test %rax, %rax
    jnz 3f
    call rgmon_map_work_stacks
    /* With no memory at the very start, the caller's stack must do. */
    and $-16, %rsp
    test %rax, %rax
    jz 4f
3:  imul $WORK_STACK_SIZE, %ebx, %ecx
    lea WORK_STACK_SIZE(%rax,%rcx), %rsp
4:  mov ARGUMENT, %rdi
    lea SAVED_MASK, %rsi
    call *WORK
    lea SAVED_MASK, %rsp

    lock btrl %ebx, rgmon_work_stacks_taken(%rip)
    mov rgmon_local@gottpoff(%rip), %rax
    movb $0, %fs:LOCAL_BUSY(%rax)
    cmpq $-1, SAVED_MASK
    je 5f
    mov $SIG_SETMASK, %edi
    lea SAVED_MASK, %rsi
    xor %edx, %edx
    mov $8, %r10d
    mov $__NR_rt_sigprocmask, %eax
    syscall
5:  mov -8(%rbp), %rbx
    leave
    .cfi_def_cfa %rsp, 8
    ret
END rgmon_run_guarded

/* Returns the work stacks, or null. They are a mapping and not part of our .bss, which a
 * conservative garbage collector would scan in every collection.
 *
 *     stacks = mmap(all the work stacks);
 *     if (failed) return NULL;
 *     compare_and_swap(&work_stacks, NULL, stacks);    // another thread may have been first
 *     return work_stacks;
 */
FUNCTION rgmon_map_work_stacks
    .hidden rgmon_map_work_stacks
    xor %edi, %edi
    mov $WORK_STACKS * WORK_STACK_SIZE, %esi
    mov $PROT_READ_WRITE, %edx
    mov $MAP_PRIVATE_ANONYMOUS_STACK, %r10d
    mov $-1, %r8
    xor %r9d, %r9d
    mov $__NR_mmap, %eax
    syscall
    mov %rax, %rcx
    xor %eax, %eax
    test %rcx, %rcx
    js 1f
    lock cmpxchg %rcx, work_stacks(%rip)
    mov work_stacks(%rip), %rax
1:  ret
END rgmon_map_work_stacks

/* The start function of each thread that the program creates. It jumps to the program's own, which
 * so sees libc as its caller.
 *
 *     start = rgmon_thread_begins(record);
 *     goto *start.routine, with start.argument;
 */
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

    .hidden rgmon_work_stacks_taken, rgmon_thread_begins
    .local work_stacks
    .comm work_stacks, 8, 8

    .section .tbss, "awT", @nobits
    .balign 8
    .type rgmon_local, @tls_object
LABEL rgmon_local
    .zero LOCAL_SIZE
    .size rgmon_local, LOCAL_SIZE
