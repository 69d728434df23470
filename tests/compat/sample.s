# The program whose profiles are kept here. A gmon.out can be read only beside its executable, so this
# one is assembly at a fixed address, which every toolchain builds alike:
#
#     cc -pg -no-pie sample.s -Wl,--section-start=.sample=0x500000,--build-id=0x73616d706c65
#
# main calls work 3 times, and work calls leaf 1,000 times and then spins.

        .section .sample, "ax", @progbits

        .macro BEGIN name
        .globl \name
        .type \name, @function
        .balign 16
\name:  .cfi_startproc
        push %rbp
        .cfi_def_cfa_offset 16
        .cfi_offset %rbp, -16
        mov %rsp, %rbp
        .cfi_def_cfa_register %rbp
        call mcount
        .endm

        .macro END name
        leave
        .cfi_def_cfa %rsp, 8
        ret
        .cfi_endproc
        .size \name, . - \name
        .endm

        BEGIN leaf
        END leaf

        BEGIN work
        mov $1000, %ecx
1:      call leaf
        dec %ecx
        jnz 1b
        mov $200000000, %ecx
2:      dec %ecx
        jnz 2b
        END work

        BEGIN main
        call work
        call work
        call work
        xor %eax, %eax
        END main

        # gprof gives no time to a program's last symbol.
        BEGIN last
        END last

        .section .note.GNU-stack, "", @progbits
