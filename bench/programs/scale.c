/* Many threads, arcs or regions, for measuring memory. An arc is one of 1000 call sites calling one of
 * 1000 functions.
 *   scale threads N ARCS    N threads each take so many arcs, and stay; then a dump
 *   scale arcs ARCS         one thread takes them; then a dump
 *   scale regions N ARCS    the same, with N regions of one call each before the dump
 *   scale crowd N           starts up to N threads that each make one call, and prints how many did */
#include "../../include/rgmon.h"
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FUNCTIONS = 1000, THREAD_STACK = 64 << 10 };

extern void (*const functions[FUNCTIONS])(void);
/* Calls `function` from each of the first `sites` of its call sites. */
void call_from_sites(void (*function)(void), long sites);

/* The assembler repeats these, as a compiler would take many seconds. */
__asm__(".macro define_function\n"
        ".text\n.p2align 4\n.type function\\@, @function\nfunction\\@:\n"
        "push %rbp\nmov %rsp, %rbp\ncall *mcount@GOTPCREL(%rip)\npop %rbp\nret\n"
        ".section .data.rel.ro\n.quad function\\@\n"
        ".endm\n"
        ".pushsection .data.rel.ro\n.p2align 3\nfunctions:\n.rept 1000\ndefine_function\n.endr\n"
        ".text\n.type call_from_sites, @function\ncall_from_sites:\n"
        ".rept 1000\ncall *%rdi\ndec %rsi\njz 9f\n.endr\n"
        "9: ret\n.popsection\n");

static long arcs;
static pthread_barrier_t all_done;

static void take_arcs(void) {
    for (int i = 0; i < FUNCTIONS; i++) call_from_sites(functions[i], arcs / FUNCTIONS);
}

static void *work_and_stay(void *unused) {
    take_arcs();
    pthread_barrier_wait(&all_done);
    for (;;) pause();
    return unused;
}

static void *call_and_stay(void *unused) {
    functions[0]();
    for (;;) pause();
    return unused;
}

/* Returns how many started. */
static long start_threads(long wanted, void *(*body)(void *)) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK);
    pthread_t thread;
    long started = 0;
    while (started < wanted && pthread_create(&thread, &attributes, body, NULL) == 0) started++;
    return started;
}

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    long number = atol(argv[2]);
    arcs = atol(argv[argc - 1]);
    if (strcmp(argv[1], "crowd") == 0) {
        printf("%ld\n", start_threads(number, call_and_stay));
        return 0;
    }
    if (strcmp(argv[1], "threads") == 0) {
        pthread_barrier_init(&all_done, NULL, (unsigned)number + 1);
        if (start_threads(number, work_and_stay) != number) return 1;
        pthread_barrier_wait(&all_done);
    } else {
        take_arcs();
    }
    for (long i = 0; strcmp(argv[1], "regions") == 0 && i < number; i++) {
        char name[32];
        snprintf(name, sizeof name, "region%ld", i);
        rgmon_region_begin(name);
        functions[0]();
        rgmon_region_end(name);
    }
    return rgmon_dump() != 0;
}
