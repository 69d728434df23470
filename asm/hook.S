/* The hooks that -pg code calls on entry to every function.
 *
 * Any register may be live, so all are kept. Flags are dead, and the stack may be misaligned.
 *
 *     mcount                           __fentry__
 *     8(%rbp)   caller's address       8(%rsp)   caller's address
 *     (%rsp)    callee's address       (%rsp)    callee's address
 *     -8(%rsp)  saved %rax, then %rcx, %rdx and %rsi: the red zone, which signals leave alone
 *
 * src/counting/table describes the table. Its entry 0 holds the mask that turns a hash into an
 * index. A mask of 0 sends every call to the slow path. A count starts below zero, and the
 * call that brings it to zero takes the slow path too, to report a hot arc.
 */

#include "macros.h"

/* A thread's slot holds the distance from its thread pointer to TABLE_BIAS bytes before its table.
 * That spares a test for null. At distance 0 the mask is a word of glibc's thread control block
 * that is always zero, and the words in place of the addresses point at no code. */
#define FIELD(name) %fs:TABLE_BIAS + ENTRY_##name

/* The entry at the masked hash in %rax, in the table in %rcx. */
#define AT_HASH (%rcx,%rax,ENTRY_SIZE / HASH_GRAIN)
#define STRIDE -40(%rsp)

/* Leaves the thread's table in %rcx, and a hash of the arc in %rax. */
.macro HASH caller
    mov rgmon_hook_local@gottpoff(%rip), %rax
    mov %fs:HOOK_LOCAL_TABLE(%rax), %rcx
    mov (%rsp), %rax
    imul FIELD(SPREAD)(%rcx), %rax
    add \caller, %rax
    .endm

/* Counts the call if its arc is in the entry that it hashes to. */
.macro HOOK name, caller, otherwise, checked=0
FUNCTION \name, 64
.if \checked
    /* A static program runs its ifunc resolvers before it has thread-local storage. */
    cmpb $0, rgmon_has_thread_storage(%rip)
    je .Lreturn
.endif
    mov %rax, -8(%rsp)
    mov %rcx, -16(%rsp)
    HASH \caller
    and FIELD(MASK)(%rcx), %rax
    lea AT_HASH, %rax
    mov \caller, %rcx
    cmp %rcx, FIELD(CALLER)(%rax)
    jne \otherwise
    mov (%rsp), %rcx
    cmp %rcx, FIELD(CALLEE)(%rax)
    jne \otherwise
    /* One instruction, so a signal on this thread cannot split it. No other thread writes here. */
    incq FIELD(COUNT)(%rax)
    mov -8(%rsp), %rax
    mov -16(%rsp), %rcx
    /* RGMON_PATCH makes this return a nop, so that only those who want hot arcs pay for the test. */
LABEL \name\()_return
    ret
    jz 1f
    ret
1:  mov %rdx, -24(%rsp)
    mov %rsi, -32(%rsp)
    mov \caller, %rdx
    jmp .Lhot
END \name
.endm

    .text
LABEL rgmon_frameless_start
    HOOK rgmon_shared_mcount, 8(%rbp), mcount_search
    HOOK rgmon_shared_fentry, 8(%rsp), fentry_search
    HOOK rgmon_archive_mcount, 8(%rbp), mcount_search, checked=1
    HOOK rgmon_archive_fentry, 8(%rsp), fentry_search, checked=1

/* The rest of a hook whose first try failed: strides on from that entry. */
FUNCTION fentry_search
    mov (%rsp), %rcx
    mov 8(%rsp), %rax
    /* A nested function wraps the call in a push and a pop of %r10. */
    cmpw $0x5a41, (%rcx)
    jne .Lsearch
    mov 16(%rsp), %rax
    jmp .Lsearch
END fentry_search

FUNCTION mcount_search, 64
    mov 8(%rbp), %rax
.Lsearch:
    cmpb $0, rgmon_quiet(%rip)
    jne .Lrestore_two
    mov %rdx, -24(%rsp)
    mov %rsi, -32(%rsp)
    mov %rax, %rdx
    imul $SCATTER, (%rsp), %rax
    add %rdx, %rax
    imul $SCATTER, %rax, %rax
    shr $STRIDE_SHIFT, %rax
    and $-HASH_GRAIN, %rax
    or $HASH_GRAIN, %rax
    mov %rax, STRIDE
    HASH %rdx
    jmp 2f
1:  add STRIDE, %rax
2:  mov FIELD(MASK)(%rcx), %rsi
    test %rsi, %rsi
    jz .Lnot_found
    and %rsi, %rax
    mov FIELD(CALLEE)AT_HASH, %rsi
    test %rsi, %rsi
    jz .Lvacant
    cmp (%rsp), %rsi
    jne 1b
    cmp FIELD(CALLER)AT_HASH, %rdx
    jne 1b
    incq FIELD(COUNT)AT_HASH
    jz .Lhot
.Lrestore:
    mov -24(%rsp), %rdx
    mov -32(%rsp), %rsi
.Lrestore_two:
    mov -8(%rsp), %rax
    mov -16(%rsp), %rcx
.Lreturn:
    ret

    /* Adds an arc within the executable, if the table is under a quarter full. That spares most new
     * arcs the guard's two system calls. */
.Lvacant:
    lea AT_HASH, %rsi
.irp address, %rdx, (%rsp)
    mov \address, %rax
    sub rgmon_executable + EXECUTABLE_START(%rip), %rax
    cmp rgmon_executable + EXECUTABLE_LENGTH(%rip), %rax
    jae .Lnot_found
.endr
    imul $4 * HASH_GRAIN, FIELD(KEYS)(%rcx), %rax
    cmp FIELD(MASK)(%rcx), %rax
    jae .Lnot_found
    mov rgmon_local@gottpoff(%rip), %rax
    cmpb $0, %fs:LOCAL_BUSY(%rax)
    jne .Lnot_found
    incq FIELD(KEYS)(%rcx)
    /* A handler may have taken the entry by now. From here on it passes it by, as do readers. */
    xor %eax, %eax
    mov $TAKEN, %ecx
    cmpxchg %rcx, FIELD(CALLEE)(%rsi)
    jne .Lnot_found
    mov %rdx, FIELD(CALLER)(%rsi)
    movq $1 - HOT_CALLS, FIELD(COUNT)(%rsi)
    mov rgmon_executable + EXECUTABLE_MODULES(%rip), %rax
    mov %rax, FIELD(EXTRA)(%rsi)
    /* If a handler has forked, the child's entry is wiped, and must stay vacant. */
    mov $TAKEN, %eax
    mov (%rsp), %rcx
    cmpxchg %rcx, FIELD(CALLEE)(%rsi)
    jmp .Lrestore

    /* From here on %rdx is the caller, and %esi is 1 if the call is yet to be counted. */
.Lhot:
    xor %esi, %esi
    jmp 2f
.Lnot_found:
    mov $1, %esi
2:  mov rgmon_local@gottpoff(%rip), %rax
    /* Zero until this library is relocated. */
    test %rax, %rax
    jz .Lrestore
    cmpb $0, %fs:LOCAL_BUSY(%rax)
    je 3f
    lock add %rsi, rgmon_lost_calls(%rip)
    jmp .Lrestore
LABEL rgmon_frameless_end

3:  STACK_MOVE -32
    STACK_PUSH %rdi
    STACK_PUSH %r8
    STACK_PUSH %r9
    STACK_PUSH %r10
    STACK_PUSH %r11
    /* `Call` in src/counting/mod.rs, from its last field to its first. */
    STACK_PUSH %rsi
    STACK_PUSH 80(%rsp)
    STACK_PUSH %rdx
    lea miss_keeping_vectors(%rip), %rdi
    mov %rsp, %rsi
    call rgmon_run_guarded
    STACK_MOVE 24
    STACK_POP %r11
    STACK_POP %r10
    STACK_POP %r9
    STACK_POP %r8
    STACK_POP %rdi
    STACK_MOVE 32
    jmp .Lrestore
END mcount_search

#define XSAVE_AREA 3072
#define XSAVE_HEADER 512
/* x87, SSE, AVX and the three parts of AVX-512. Nothing that we call touches other state. */
#define XSAVE_PARTS 0xe7
#define CPUID_OSXSAVE 27

/* Calls rgmon_miss(%rdi, %rsi) on a work stack. */
FUNCTION miss_keeping_vectors
    STACK_PUSH %rbp
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    sub $XSAVE_AREA, %rsp
    and $-64, %rsp
    cmpl $0, cpu_features(%rip)
    jne 1f
    mov %rbx, %r8
    mov $1, %eax
    cpuid
    mov %r8, %rbx
    or $1, %ecx
    mov %ecx, cpu_features(%rip)
1:  btl $CPUID_OSXSAVE, cpu_features(%rip)
    jnc 2f
    xor %edx, %edx
.irp word, 0, 1, 2, 3, 4, 5, 6, 7
    mov %rdx, XSAVE_HEADER + 8 * \word(%rsp)
.endr
    mov $XSAVE_PARTS, %eax
    xsave64 (%rsp)
    call rgmon_miss
    mov $XSAVE_PARTS, %eax
    xor %edx, %edx
    xrstor64 (%rsp)
    jmp 3f
2:  fxsave64 (%rsp)
    call rgmon_miss
    fxrstor64 (%rsp)
3:  leave
    .cfi_def_cfa %rsp, 8
    ret
END miss_keeping_vectors

    .hidden rgmon_miss, rgmon_executable, rgmon_quiet, rgmon_lost_calls, rgmon_has_thread_storage
    .local cpu_features
    .comm cpu_features, 4, 4

    .section .tbss, "awT", @nobits
    .balign 8
    .type rgmon_hook_local, @tls_object
LABEL rgmon_hook_local
    .zero HOOK_LOCAL_SIZE
    .size rgmon_hook_local, HOOK_LOCAL_SIZE
