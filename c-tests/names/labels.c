/* Assembly without sizes. `again` and `done` are labels; `local_helper` is a function. */
void typed(long rounds), untyped(long rounds);

__asm__(".text\n"
        ".globl typed\n.type typed, @function\n"
        "typed: mov %rdi, %rax\n"
        "again: dec %rax\n jnz again\n call local_helper\n ret\n"
        "local_helper: nop\n ret\n"
        ".globl untyped\n"
        "untyped: test %rdi, %rdi\n jz done\n nop\n"
        "done: ret\n");

int main(void) { typed(1), untyped(1); }
