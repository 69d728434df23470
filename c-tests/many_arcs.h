/* TARGETS functions, target_0 and on, and a function that calls one from SITES call sites.
 * The assembler repeats them, as a compiler would take many seconds. */
#ifndef C_TESTS_MANY_ARCS_H
#define C_TESTS_MANY_ARCS_H

#define TARGETS 1000
#define SITES 1000

extern void (*const targets[TARGETS])(void);
void call_from_each_site(void (*target)(void));

__asm__(".macro define_target\n"
        ".text\n.p2align 4\n.type target_\\@, @function\ntarget_\\@:\n.cfi_startproc\n"
        "push %rbp\n.cfi_def_cfa_offset 16\n.cfi_offset %rbp, -16\nmov %rsp, %rbp\n"
        "call *mcount@GOTPCREL(%rip)\n"
        "pop %rbp\n.cfi_def_cfa_offset 8\nret\n.cfi_endproc\n.size target_\\@, . - target_\\@\n"
        ".section .data.rel.ro\n.quad target_\\@\n"
        ".endm\n"
        ".pushsection .data.rel.ro\n.p2align 3\ntargets:\n.rept 1000\ndefine_target\n.endr\n"
        ".text\n.type call_from_each_site, @function\ncall_from_each_site:\n.cfi_startproc\n"
        "push %rbx\n.cfi_def_cfa_offset 16\n.cfi_offset %rbx, -16\nmov %rdi, %rbx\n"
        ".rept 1000\ncall *%rbx\n.endr\n"
        "pop %rbx\n.cfi_def_cfa_offset 8\nret\n.cfi_endproc\n"
        ".size call_from_each_site, . - call_from_each_site\n.popsection\n");

#endif
