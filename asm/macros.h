/* Assembler macros for every file here. */

.macro FUNCTION name, alignment=16
    .globl \name
    .type \name, @function
    .balign \alignment
\name:
    .cfi_startproc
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

.macro PUSH value
    pushq \value
    .cfi_adjust_cfa_offset 8
.endm

.macro POP register
    popq \register
    .cfi_adjust_cfa_offset -8
.endm

.macro MOVE_STACK bytes
    lea \bytes(%rsp), %rsp
    .cfi_adjust_cfa_offset -(\bytes)
.endm

    .section .note.GNU-stack, "", @progbits
