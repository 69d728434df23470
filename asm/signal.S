/* How the kernel enters the runtime for a signal, and how every handler returns.
 *
 * At a handler's entry the stack pointer is at the kernel's signal frame:
 *
 *     (%rsp)    the restorer's address, as if the restorer had called the handler
 *     8(%rsp)   the ucontext_t, which %rdx also points at
 *     ...       the siginfo_t, which %rsi points at, and then the vector registers
 *
 * The frame holds every register, so none needs to be kept here.
 */

#include <asm/unistd.h>
#include "macros.h"

#define SIG_BLOCK 0
#define SIG_SETMASK 2

    .text

/* The handler for an action that only needs a look on the way to the program's handler. The kernel
 * has used the program's stack and mask.
 *
 *     handler = rgmon_plain_signal_arrived(&frame);
 *     goto *handler;
 */
FUNCTION rgmon_on_plain_signal
    mov %rsp, %rbx
    .cfi_def_cfa_register %rbx
    mov %edi, %r12d
    mov %rsi, %r13
    mov %rdx, %r14
    /* qemu-user enters handlers with a misaligned stack. */
    and $-16, %rsp
    mov %rbx, %rcx
    call rgmon_plain_signal_arrived
    mov %rax, %r15
    mov %rbx, %rsp
    .cfi_def_cfa_register %rsp
    jmp .Lenter_handler
END rgmon_on_plain_signal

/* The handler for every other action. The kernel has used our signal stack, if the thread has one,
 * and has blocked the other signals.
 *
 *     HandlerEntry entry;
 *     if (!rgmon_signal_arrived(&frame, &entry))
 *         return;
 *     rsp = entry.frame;                       // the frame, moved to the program's stack
 *     sigprocmask(SIG_SETMASK, &entry.mask);
 *     goto *entry.handler;                     // nothing of ours stays live
 */
FUNCTION rgmon_on_signal
    mov %rsp, %rbx
    .cfi_def_cfa_register %rbx
    sub $HANDLER_ENTRY_SIZE, %rsp
    and $-16, %rsp
    mov %rbx, %rcx
    mov %rsp, %r8
    call rgmon_signal_arrived
    test %al, %al
    jnz 1f
    mov %rbx, %rsp
    .cfi_remember_state
    .cfi_def_cfa_register %rsp
    ret
    .cfi_restore_state
1:  mov HANDLER_ENTRY_SIGNAL(%rsp), %r12d
    mov HANDLER_ENTRY_INFO(%rsp), %r13
    mov HANDLER_ENTRY_CONTEXT(%rsp), %r14
    mov HANDLER_ENTRY_HANDLER(%rsp), %r15
    lea HANDLER_ENTRY_MASK(%rsp), %rsi
    mov HANDLER_ENTRY_FRAME(%rsp), %rsp
    .cfi_def_cfa_register %rsp
    mov $SIG_SETMASK, %edi
    xor %edx, %edx
    mov $8, %r10d
    mov $__NR_rt_sigprocmask, %eax
    syscall
.Lenter_handler:
    mov %r12d, %edi
    mov %r13, %rsi
    mov %r14, %rdx
    xor %eax, %eax
    /* The kernel asks for no endbr64 at a handler's start, so neither may we. */
    notrack jmp *%r15
END rgmon_on_signal

/* Unwind rules for a signal frame whose ucontext_t is at DWARF register `base`: each of the
 * interrupted code's registers is saved at an offset from there. */
#define DW_CFA_def_cfa_expression 0x0f
#define DW_CFA_expression 0x10
#define DW_OP_deref 0x06
#define DW_OP_breg(register) (0x70 + register)
#define SLEB(offset) ((offset) & 0x7f) | 0x80, (offset) >> 7
#define SAVED_AT(index) (40 + 8 * (index))

.macro CONTEXT_RULES base
    .cfi_escape DW_CFA_def_cfa_expression, 4, DW_OP_breg(\base), SLEB(SAVED_AT(15)), DW_OP_deref
    .set .Lindex, 0
    /* The DWARF numbers of r8 to r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp and rip. */
.irp register, 8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16
    .cfi_escape DW_CFA_expression, \register, 3, DW_OP_breg(\base), SLEB(SAVED_AT(.Lindex))
    .set .Lindex, .Lindex + 1
.endr
.endm

#define DWARF_RBX 3
#define DWARF_RSP 7

/* The restorer, to which every handler returns. It is the signal frame that debuggers and
 * backtrace() expect there, so a handler sees no extra frame.
 *
 * It writes nothing below the frame if the thread has our stack: coroutine libraries jump back into
 * a handler that has returned, and expect its variables to be intact.
 *
 *     if (context.note) {
 *         if (context.note & SHOWS_PROGRAM_STACK && local.own_signal_stack) {
 *             sigprocmask(SIG_BLOCK, ALL);
 *             rsp = the top of that stack;
 *         }
 *         rgmon_handler_returned(&context);
 *     }
 *     rt_sigreturn();
 */
    .balign 16
    .cfi_startproc simple
    .cfi_signal_frame
    CONTEXT_RULES DWARF_RSP
    /* An unwinder looks up the byte before a return address. */
    nop
    .type rgmon_restorer, @function
LABEL rgmon_restorer
    mov %rsp, %rbx
    CONTEXT_RULES DWARF_RBX
    cmpq $0, CONTEXT_NOTE(%rbx)
    je 2f
    testq $NOTE_SHOWS_PROGRAM_STACK, CONTEXT_NOTE(%rbx)
    jz 1f
    mov $SIG_BLOCK, %edi
    lea all_signals(%rip), %rsi
    xor %edx, %edx
    mov $8, %r10d
    mov $__NR_rt_sigprocmask, %eax
    syscall
    mov rgmon_local@gottpoff(%rip), %rax
    mov %fs:LOCAL_OWN_SIGNAL_STACK(%rax), %rax
    test %rax, %rax
    jz 1f
    lea SIGNAL_STACK_SIZE(%rax), %rsp
1:  and $-16, %rsp
    mov %rbx, %rdi
    call rgmon_handler_returned
    mov %rbx, %rsp
2:  mov $__NR_rt_sigreturn, %eax
    syscall
END rgmon_restorer

/* bool rgmon_try(void (*work)(void *argument), void *argument, uintptr_t *recovery)
 *
 * Calls `work` with the stack pointer saved in `*recovery`. After a fault, the signal handler can
 * resume at rgmon_try_failed with that stack pointer, which makes this return false.
 */
FUNCTION rgmon_try
.irp register, rbx, rbp, r12, r13, r14, r15
    STACK_PUSH %\register
    .cfi_rel_offset %\register, 0
.endr
    STACK_PUSH %rdx
    mov %rsp, (%rdx)
    mov %rdi, %rax
    mov %rsi, %rdi
    call *%rax
    mov $1, %eax
    jmp 1f
LABEL rgmon_try_failed
    xor %eax, %eax
1:  STACK_POP %rdx
    movq $0, (%rdx)
.irp register, r15, r14, r13, r12, rbp, rbx
    STACK_POP %\register
.endr
    ret
END rgmon_try

    .section .rodata
    .balign 8
all_signals:
    .quad -1

    .hidden rgmon_plain_signal_arrived, rgmon_signal_arrived, rgmon_handler_returned
