/* A program in which Memcheck finds nothing. It is sampled in threads, in handlers on both kinds of
 * stack and in a child, and gives work 8 calls. */
#include "common.h"
#include <dlfcn.h>
#include <poll.h>

KEEP void work(int ms) {
    char unset[5000];
    __asm__ volatile("" ::"r"(unset) : "memory");
    SPIN(ms);
    for (size_t size = 1; size < 2000; size++) free(malloc(size));
}

static void handle(int signal) { work(signal > 0 ? 20 : 0); }

static void *in_thread(void *unused) {
    work(40);
    raise(SIGUSR2);
    return unused;
}

int main(void) {
    work(50);
    signal(SIGUSR2, handle);
    stack_t stack = {.ss_sp = malloc(100000), .ss_size = 100000};
    CHECK(sigaltstack(&stack, NULL) == 0);
    for (int i = 0; i < 2; i++) {
        struct sigaction action = {.sa_handler = handle, .sa_flags = i ? SA_ONSTACK : SA_RESETHAND};
        CHECK(sigaction(SIGHUP, &action, NULL) == 0 && raise(SIGHUP) == 0);
    }
    sigset_t none;
    sigemptyset(&none);
    CHECK(ppoll(NULL, 0, &(struct timespec){0, 1000}, &none) == 0);

    pthread_t threads[] = {start_thread(in_thread, NULL), start_thread(in_thread, NULL)};
    dlclose(dlopen("libm.so.6", RTLD_NOW));
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    pid_t child = fork();
    work(20);
    if (child) CHECK(wait_status(child) == 0 && system("true") == 0);
    return 0;
}
