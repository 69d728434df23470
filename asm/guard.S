/* Moves between the program's stacks and ours. */

#include <asm/unistd.h>
#include "macros.h"

#define SIG_BLOCK 0
#define SIG_SETMASK 2
#define PROT_READ_WRITE 3
#define MAP_PRIVATE_ANONYMOUS_STACK 0x24022
#define MADV_NOHUGEPAGE 15
#define IS_VALGRIND_RUNNING 0x1001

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
 *     while (!(stack = take the first free work stack, and map it if it is new))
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
    jb 3f
2:  lea short_wait(%rip), %rdi
    xor %esi, %esi
    mov $__NR_nanosleep, %eax
    syscall
    jmp 1b
3:  lock btsl %ebx, rgmon_work_stacks_taken(%rip)
    jc 1b

    lea work_stacks(%rip), %rax
    mov (%rax,%rbx,8), %rax
    test %rax, %rax
    jnz 5f
    call rgmon_map_work_stack
    test %rax, %rax
    jnz 5f
    /* With no memory for another stack, wait for one that is in use. With none for the first, the
     * caller's stack must do. */
    test %ebx, %ebx
    jz 4f
    lock btrl %ebx, rgmon_work_stacks_taken(%rip)
    jmp 2b
4:  and $-16, %rsp
    jmp 6f
5:  lea WORK_STACK_SIZE(%rax), %rsp
6:  mov ARGUMENT, %rdi
    lea SAVED_MASK, %rsi
    call *WORK
    lea SAVED_MASK, %rsp

    lock btrl %ebx, rgmon_work_stacks_taken(%rip)
    mov rgmon_local@gottpoff(%rip), %rax
    movb $0, %fs:LOCAL_BUSY(%rax)
    cmpq $-1, SAVED_MASK
    je 7f
    mov $SIG_SETMASK, %edi
    lea SAVED_MASK, %rsi
    xor %edx, %edx
    mov $8, %r10d
    mov $__NR_rt_sigprocmask, %eax
    syscall
7:  mov -8(%rbp), %rbx
    leave
    .cfi_def_cfa %rsp, 8
    ret
END rgmon_run_guarded

/* Maps the work stack whose number is in rbx, which the caller has taken, and returns it or null.
 * The stacks are not part of our .bss, which a conservative garbage collector would scan in every
 * collection.
 *
 * Memcheck takes a move of the stack pointer by less than 2 MB for a large frame, and all memory
 * in between for part of it. So under Valgrind the stacks lie far from all others.
 *
 *     hint = is Valgrind running ? (8 + rbx) << 30 : 0;    // see arch/x86_64/valgrind.rs
 *     stack = mmap(hint, WORK_STACK_SIZE);
 *     if (failed) return NULL;
 *     madvise(stack, WORK_STACK_SIZE, MADV_NOHUGEPAGE);
 *     return work_stacks[rbx] = stack;
 */
FUNCTION rgmon_map_work_stack
    .hidden rgmon_map_work_stack
    lea is_valgrind_running(%rip), %rax
    xor %edx, %edx
    rol $3, %rdi; rol $13, %rdi; rol $61, %rdi; rol $51, %rdi
    xchg %rbx, %rbx
    lea 8(%rbx), %edi
    shl $30, %rdi
    test %edx, %edx
    cmovz %rdx, %rdi
    mov $WORK_STACK_SIZE, %esi
    mov $PROT_READ_WRITE, %edx
    mov $MAP_PRIVATE_ANONYMOUS_STACK, %r10d
    mov $-1, %r8
    xor %r9d, %r9d
    mov $__NR_mmap, %eax
    syscall
    mov %rax, %rdi
    xor %eax, %eax
    test %rdi, %rdi
    js 1f
    mov $MADV_NOHUGEPAGE, %edx
    mov $__NR_madvise, %eax
    syscall
    lea work_stacks(%rip), %rax
    mov %rdi, (%rax,%rbx,8)
    mov %rdi, %rax
1:  ret
END rgmon_map_work_stack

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
is_valgrind_running:
    .quad IS_VALGRIND_RUNNING, 0, 0, 0, 0, 0

    .hidden rgmon_work_stacks_taken, rgmon_thread_begins
    .local work_stacks
    .comm work_stacks, 8 * WORK_STACKS, 8

    .section .tbss, "awT", @nobits
    .balign 8
    .type rgmon_local, @tls_object
LABEL rgmon_local
    .zero LOCAL_SIZE
    .size rgmon_local, LOCAL_SIZE
