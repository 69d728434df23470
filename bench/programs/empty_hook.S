/* The floor for any replacement of gmon: hooks that only return, with no timer and no file. */
        .text
        .p2align 6
        .irp name, mcount, __fentry__, __monstartup, _mcleanup
        .globl \name
        .type \name, @function
\name:
        .endr
        ret

        .section .note.GNU-stack, "", @progbits
