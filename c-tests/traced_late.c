/* Makes a call hot, with a second thread, and then has its parent become its tracer and stop it for a
 * moment, as a debugger does that attaches. Prints whether the call went to a stub before and after. */
#include "common.h"
#include <sys/ptrace.h>

enum { COMPARED_BYTES = 64 };

KEEP void leaf(void) { NOTHING(); }
KEEP UNCOUNTED void call_leaf(int calls) { while (calls-- > 0) leaf(); }
UNCOUNTED static void *idle(void *unused) { for (;;) pause(); return unused; }

UNCOUNTED static void be_traced(void) {
    const void *volatile code = (void *)call_leaf;
    char as_compiled[COMPARED_BYTES];
    memcpy(as_compiled, code, sizeof as_compiled);
    start_thread(idle, NULL);
    call_leaf(100000);
    SPIN(30);
    SAY("before %d", memcmp(as_compiled, code, sizeof as_compiled) != 0);
    CHECK(ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0);
    raise(SIGWINCH);
    SPIN(50);
    call_leaf(100000);
    SAY("after %d", memcmp(as_compiled, code, sizeof as_compiled) != 0);
    exit(0);
}

UNCOUNTED int main(void) {
    pid_t child = fork();
    if (child == 0) be_traced();
    int status;
    while (status = wait_status(child), WIFSTOPPED(status)) {
        if (WSTOPSIG(status) == SIGWINCH) usleep(150000);
        CHECK(ptrace(PTRACE_CONT, child, NULL, (void *)(long)WSTOPSIG(status)) == 0);
    }
    return status != 0;
}
