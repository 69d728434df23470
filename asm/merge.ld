/* Gathers the runtime into one object. Its code becomes one range, so that a sample can tell the
 * profiler's time from the program's even when both are in the executable. */
SECTIONS {
    .text 0 : {
        rgmon_code_start = .;
        *(.text .text.*)
        rgmon_code_end = .;
    }
    .rodata 0 : { *(.rodata .rodata.*) }
    .data.rel.ro 0 : { *(.data.rel.ro .data.rel.ro.*) }
    .data 0 : { *(.data .data.*) }
    .bss 0 : { *(.bss .bss.*) }
    .eh_frame 0 : { KEEP(*(.eh_frame)) }
    .init_array.00000 0 : { KEEP(*(.init_array.00000)) }
    .fini_array.00000 0 : { KEEP(*(.fini_array.00000)) }
    .note.rgmon 0 : { KEEP(*(.note.rgmon)) }
    /DISCARD/ : { *(.llvmbc .llvmcmd .comment) }
}
