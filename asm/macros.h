/* Assembler macros for every file here. */

/* Starts a function. With CET, an indirect call or jump may land only on an endbr64. */
.macro FUNCTION name, alignment=16, pushed=0
    .globl \name
    .type \name, @function
    .balign \alignment
\name:
    .cfi_startproc
    /* The bytes that are on the stack, on top of the return address, at its start. */
    .cfi_adjust_cfa_offset \pushed
    endbr64
.endm

.macro END name
    .cfi_endproc
    .size \name, . - \name
.endm

.macro LABEL name
    .globl \name
    .hidden \name
\name:
.endm

/* These keep the unwind information in step. Macro names ignore case, so none may be a mnemonic. */
.macro STACK_PUSH value
    pushq \value
    .cfi_adjust_cfa_offset 8
.endm

.macro STACK_POP register
    popq \register
    .cfi_adjust_cfa_offset -8
.endm

.macro STACK_MOVE bytes
    lea \bytes(%rsp), %rsp
    .cfi_adjust_cfa_offset -(\bytes)
.endm

    .section .note.GNU-stack, "", @progbits
