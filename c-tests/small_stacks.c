/* Runs on small stacks that lie directly above a page that faults. Link it with -z now, as lazy
 * binding needs more stack than this.
 * hook       leaf: 3 calls, each a new arc, on a 1 KiB coroutine
 * sample     work: 1 call and 0.2 s, on a coroutine with room for one signal frame and 4 KiB
 * alternate  the same on a 1 KiB coroutine, in a thread with a signal stack, as Go has
 * handler    the same in a handler, on a signal stack with room for two frames and 1.5 KiB */
#include "common.h"
#include <sys/auxv.h>
#include <sys/mman.h>
#include <ucontext.h>

KEEP void leaf(void) { NOTHING(); }
KEEP void work(void) { SPIN(200); }
KEEP void three_leaves(void) { leaf(), leaf(), leaf(); }
KEEP void call_work(void) { work(); }
KEEP void on_signal(int signal) { (void)signal, work(); }

static stack_t new_stack(size_t size) {
    const size_t guard = 1 << 16;
    char *block = mmap(NULL, guard + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(block + guard, size, PROT_READ | PROT_WRITE) == 0);
    return (stack_t){.ss_sp = block + guard, .ss_size = size};
}

static void use_signal_stack(size_t size) {
    stack_t stack = new_stack(size);
    CHECK(sigaltstack(&stack, NULL) == 0);
}

static void run_coroutine(void (*body)(void), size_t size) {
    static ucontext_t home, coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = new_stack(size);
    coroutine.uc_link = &home;
    makecontext(&coroutine, body, 0);
    swapcontext(&home, &coroutine);
}

int main(int argc, char **argv) {
    size_t signal_frame = getauxval(AT_MINSIGSTKSZ) ? getauxval(AT_MINSIGSTKSZ) : 3584;
    if (MODE("hook")) run_coroutine(three_leaves, 1024);
    if (MODE("sample")) run_coroutine(call_work, signal_frame + 4096);
    if (MODE("alternate")) use_signal_stack(32768), run_coroutine(call_work, 1024);
    if (MODE("handler")) {
        use_signal_stack(2 * signal_frame + 1536);
        sigaction(SIGUSR2, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
        raise(SIGUSR2);
    }
    return 0;
}
