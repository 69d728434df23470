/* The hooks that -pg code calls on entry to every function.
 *
 * Any register may be live, so all are kept. Flags are dead, and the stack may be misaligned.
 *
 *     mcount                           __fentry__
 *     8(%rbp)   caller's address       8(%rsp)   caller's address
 *     (%rsp)    callee's address       (%rsp)    callee's address
 *     -8(%rsp)  saved %rax, then %rcx, %rdx and %rsi: the red zone, which signals leave alone
 *
 * src/counting/table.rs describes the table. Its entry 0 holds the mask that turns a hash into a
 * byte offset. A mask of 0 sends every call to the slow path.
 */

#include "macros.h"

/* Turns the caller's address in %rax into a hash of the arc. */
.macro HASH multiplier
    rol $HASH_ROTATION, %rax
    xor (%rsp), %rax
    imul \multiplier(%rip), %rax
    shr $HASH_SHIFT, %rax
.endm

.macro SAVE
    mov %rax, -8(%rsp)
    mov %rcx, -16(%rsp)
.endm

.macro RETURN
    mov -8(%rsp), %rax
    mov -16(%rsp), %rcx
    ret
.endm

/* Counts the call if its arc is in the entry that it hashes to. The table is in %rcx. */
.macro COUNT caller, multiplier, otherwise
    test %rcx, %rcx
    jz \otherwise
    mov \caller, %rax
    HASH \multiplier
    and ENTRY_EXTRA(%rcx), %rax
    add %rcx, %rax
    mov \caller, %rcx
    cmp %rcx, ENTRY_CALLER(%rax)
    jne \otherwise
    mov (%rsp), %rcx
    cmp %rcx, ENTRY_CALLEE(%rax)
    jne \otherwise
    /* One instruction, so a signal on this thread cannot split it. No other thread writes here. */
    incq ENTRY_COUNT(%rax)
    RETURN
.endm

.macro HOOK name, caller, otherwise, checked=0
FUNCTION \name, 64
.if \checked
    /* A static program runs its ifunc resolvers before it has thread-local storage. */
    cmpb $0, rgmon_has_thread_storage(%rip)
    je .Lreturn
.endif
    SAVE
    mov rgmon_local@gottpoff(%rip), %rax
    mov %fs:LOCAL_TABLE(%rax), %rcx
    COUNT \caller, .Lmultiplier, \otherwise
END \name
.endm

    .text
LABEL rgmon_frameless_start
    HOOK rgmon_shared_mcount, 8(%rbp), rgmon_mcount_search
    HOOK rgmon_shared_fentry, 8(%rsp), rgmon_fentry_search
    HOOK rgmon_archive_mcount, 8(%rbp), rgmon_mcount_search, checked=1
    HOOK rgmon_archive_fentry, 8(%rsp), rgmon_fentry_search, checked=1

/* The rest of a hook whose first try failed: walks on from that entry. */
FUNCTION rgmon_fentry_search
    mov (%rsp), %rcx
    mov 8(%rsp), %rax
    /* A nested function wraps the call in a push and a pop of %r10. */
    cmpw $0x5a41, (%rcx)
    jne .Lsearch
    mov 16(%rsp), %rax
    jmp .Lsearch
END rgmon_fentry_search

FUNCTION rgmon_mcount_search
    mov 8(%rbp), %rax
.Lsearch:
    mov %rdx, -24(%rsp)
    mov %rsi, -32(%rsp)
    mov %rax, %rdx
    mov rgmon_local@gottpoff(%rip), %rax
    mov %fs:LOCAL_TABLE(%rax), %rcx
    jrcxz .Lnot_found
    mov %rdx, %rax
    HASH .Lmultiplier
1:  mov ENTRY_EXTRA(%rcx), %rsi
    test %rsi, %rsi
    jz .Lnot_found
    and %rsi, %rax
    mov ENTRY_CALLEE(%rcx,%rax), %rsi
    cmp (%rsp), %rsi
    jne 2f
    cmp ENTRY_CALLER(%rcx,%rax), %rdx
    jne 2f
    incq ENTRY_COUNT(%rcx,%rax)
.Lrestore:
    mov -24(%rsp), %rdx
    mov -32(%rsp), %rsi
    mov -8(%rsp), %rax
    mov -16(%rsp), %rcx
.Lreturn:
    ret
2:  add $ENTRY_SIZE, %rax
    test %rsi, %rsi
    jnz 1b

.Lnot_found:
    cmpb $0, rgmon_quiet(%rip)
    jne .Lrestore
    mov rgmon_local@gottpoff(%rip), %rax
    /* Zero until this library is relocated. */
    test %rax, %rax
    jz .Lrestore
    cmpb $0, %fs:LOCAL_BUSY(%rax)
    je 3f
    lock incq rgmon_lost_calls(%rip)
    jmp .Lrestore
LABEL rgmon_frameless_end

3:  MOVE_STACK -32
    PUSH %rdi
    PUSH %r8
    PUSH %r9
    PUSH %r10
    PUSH %r11
    PUSH 72(%rsp)
    PUSH %rdx
    lea miss_keeping_vectors(%rip), %rdi
    mov %rsp, %rsi
    call rgmon_run_guarded
    MOVE_STACK 16
    POP %r11
    POP %r10
    POP %r9
    POP %r8
    POP %rdi
    MOVE_STACK 32
    jmp .Lrestore
END rgmon_mcount_search

#define XSAVE_AREA 3072
#define XSAVE_HEADER 512
/* x87, SSE, AVX and the three parts of AVX-512. Nothing that we call touches other state. */
#define XSAVE_PARTS 0xe7
#define CPUID_OSXSAVE 27

/* Calls rgmon_miss(%rdi, %rsi) on a work stack. */
FUNCTION miss_keeping_vectors
    PUSH %rbp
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

/* A first try that src/arch/stubs.rs copies to within reach of a direct call. */
.macro STUB name, caller
    .balign 64
LABEL \name
    SAVE
    mov %fs:0, %rcx
LABEL \name\()_after_slot
    COUNT \caller, .Lstub_multiplier, 1f
1:  jmp *\name\()_search(%rip)
    .balign 8
LABEL \name\()_search
    .quad 0
.endm

    .section .rodata
    STUB rgmon_mcount_stub, 8(%rbp)
    STUB rgmon_fentry_stub, 8(%rsp)
.Lstub_multiplier:
.Lmultiplier:
    .quad HASH_MULTIPLIER
LABEL rgmon_stubs_end

    .hidden rgmon_quiet, rgmon_lost_calls, rgmon_has_thread_storage
    .local cpu_features
    .comm cpu_features, 4, 4

    .section .tbss, "awT", @nobits
    .balign 8
    .type rgmon_local, @tls_object
LABEL rgmon_local
    .zero LOCAL_SIZE
    .size rgmon_local, LOCAL_SIZE
