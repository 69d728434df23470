/* The hooks that -pg code calls on entry to every function. Each call is one call arc: a pair of
 * return addresses, that of the caller's call and that of the callee's call to the hook.
 *
 *                         mcount     __fentry__
 *     caller's address    8(%rbp)    8(%rsp)
 *     callee's address    (%rsp)     (%rsp)
 *
 * Any register may be live, so all are kept. Flags are dead, and the stack may be misaligned.
 * Scratch registers are saved below the stack pointer, in the red zone, which signals leave alone.
 *
 * The structures are defined in src/counting: the process's Table of ArcRecords, and each thread's
 * Counters. A signal may come between any two instructions, and its handler may call the hook, fork,
 * never return, or return on another thread. So nothing here takes a lock, none of those structures
 * is ever freed, and a thread's counters are reached through a single load.
 */

#include "macros.h"

#define SAVED_RAX -8(%rsp)
#define SAVED_RCX -16(%rsp)
#define SAVED_RDX -24(%rsp)
#define SAVED_RSI -32(%rsp)
#define SAVED_BYTES 32
/* The arc that is being searched for. */
#define CALLER -40(%rsp)
#define CALLEE -48(%rsp)

.macro RESTORE_RDX_AND_RSI
    mov SAVED_RDX, %rdx
    mov SAVED_RSI, %rsi
.endm

.macro RESTORE_TWO_AND_RETURN
    mov SAVED_RAX, %rax
    mov SAVED_RCX, %rcx
    ret
.endm

/* Lists the instructions from `first` to `last` as unsafe to resume on another thread, with the
 * place to start again from. See `restart_point` in src/arch/x86_64/hook.rs. */
.macro RESTARTABLE first, last, restart
    .pushsection .rodata
    .long \first - rgmon_frameless_start, \last - rgmon_frameless_start, \restart - rgmon_frameless_start
    .popsection
.endm

/* Counts a call in the counter at offset %rax, and returns from the hook.
 *
 *     counters = this thread's;
 *     if (offset < counters->limit) {
 *         counters[offset]++;
 *     } else if (offset < counters->metered_limit) {
 *         counters[offset]++;
 *         if (--counters->calls_until_review < 0) slow_path(REVIEW_DUE);
 *     } else goto otherwise;                          // with the counters in %rcx
 *
 * The increment needs no lock prefix: only this thread writes there, and a signal cannot split an
 * instruction.
 */
.macro COUNT_AND_RETURN otherwise
10: mov rgmon_counters@gottpoff(%rip), %rcx
    mov %fs:(%rcx), %rcx
    cmp COUNTERS_LIMIT(%rcx), %eax
    jae 12f
11: incq (%rcx,%rax)
    RESTORE_TWO_AND_RETURN
12: cmp COUNTERS_METERED_LIMIT(%rcx), %eax
    jae \otherwise
13: incq (%rcx,%rax)
    decl COUNTERS_CALLS_UNTIL_REVIEW(%rcx)
    js .Lreview_due
    RESTORE_TWO_AND_RETURN
    RESTARTABLE 10b, 11b, 10b
    RESTARTABLE 12b, 13b, 10b
.endm

/* The fast path, for an arc that is in the first slot that it hashes to.
 *
 *     key = caller * KEY_FACTOR + callee;
 *     offset = key & rgmon_lookup.mask;                // the mask is 0 while nothing is counted
 *     if (!offset) goto otherwise;
 *     slot = rgmon_lookup.slots + offset;
 *     if (slot->key != key) goto otherwise;
 *     count(slot->counter);
 *
 * What matters most is how soon the counter's address is known. A processor that may not speculate
 * past stores, as in many virtual machines, holds up the program's next load until then.
 */
.macro HOOK name, caller, otherwise, may_be_static=0, callee=(%rsp)
FUNCTION \name, 64
    mov %rax, SAVED_RAX
    mov %rcx, SAVED_RCX
    mov \caller, %rax
    imul key_factor(%rip), %rax
    add \callee, %rax
    mov %eax, %ecx
    and rgmon_lookup + LOOKUP_MASK(%rip), %ecx
    jz 2f
    add rgmon_lookup + LOOKUP_SLOTS(%rip), %rcx
    cmp SLOT_KEY(%rcx), %rax
    jne 1f
    mov SLOT_COUNTER(%rcx), %eax
    COUNT_AND_RETURN 1f
2:
.if \may_be_static
    /* A static program runs its ifunc resolvers before it has thread-local storage. */
    cmpb $0, rgmon_libc_is_ready(%rip)
    je .Lrestore_two
.endif
1:  jmp \otherwise
END \name
.endm

    .section .rodata
    .balign 4
LABEL rgmon_restartable_start

    .text
LABEL rgmon_frameless_start
    HOOK rgmon_shared_mcount, 8(%rbp), mcount_search
    HOOK rgmon_shared_fentry, 8(%rsp), fentry_search
    HOOK rgmon_archive_mcount, 8(%rbp), mcount_search, may_be_static=1
    HOOK rgmon_archive_fentry, 8(%rsp), fentry_search, may_be_static=1
    HOOK rgmon_import_hook, 16(%rsp), import_search, callee=8(%rsp)

/* The search for a library call; see rgmon_import_entry. Calls that the runtime makes itself, or that
 * libc makes for it, are left out. So they never get into the table, and always come here.
 *
 *     if (local->busy && !shares_thread_storage || caller is in our own code) return;
 *     count_arc(caller, record);
 */
FUNCTION import_search
    mov rgmon_local@gottpoff(%rip), %rax
    mov rgmon_counters@gottpoff(%rip), %rcx
    movzbl %fs:LOCAL_BUSY(%rax), %eax
    cmp %fs:THREAD_SHARES_STORAGE(%rcx), %al
    ja .Lrestore_two
    mov 16(%rsp), %rax
    cmp rgmon_code_bounds(%rip), %rax
    jb 1f
    cmp rgmon_code_bounds + 8(%rip), %rax
    jb .Lrestore_two
1:  mov %rax, CALLER
    mov 8(%rsp), %rax
    mov %rax, CALLEE
    jmp .Lcount_arc
END import_search

/* Each way in finds the caller's address, and leaves it in %rax for the search. */
FUNCTION fentry_search
    mov (%rsp), %rcx
    mov 8(%rsp), %rax
    /* A nested function of gcc's pushes %r10 before it calls the hook, and pops it next. The code
     * is read only if that may be so, as the program may have made it execute-only. */
    cmp %rax, %r10
    jne .Lsearch
    cmpw $POP_R10, (%rcx)
    jne .Lsearch
    mov 16(%rsp), %rax
    jmp .Lsearch
END fentry_search

FUNCTION mcount_search, 64
    mov 8(%rbp), %rax
.Lsearch:
    mov %rax, CALLER
    mov (%rsp), %rax
    mov %rax, CALLEE

    /* Counts the arc in CALLER and CALLEE, with %rax and %rcx saved. Any other code that has an arc to
     * count can do the same and jump here. `Table::probes` is the same search in Rust.
     *
     *     table = rgmon_lookup.table;
     *     if (!table) goto closed;
     *     for (offset = key;; offset += stride(key)) {
     *         slot = table->slots + (offset & table->mask);
     *         if (slot->key == key) break;
     *         if (!slot->key) goto add_arc;
     *     }
     */
.Lcount_arc:
    mov rgmon_lookup + LOOKUP_TABLE(%rip), %rcx
    test %rcx, %rcx
    jz .Lclosed
    mov %rdx, SAVED_RDX
    mov %rsi, SAVED_RSI
    mov CALLER, %rsi
    imul key_factor(%rip), %rsi
    add CALLEE, %rsi
    mov %rsi, %rax
1:  and TABLE_MASK(%rcx), %rax
    mov TABLE_SLOTS + SLOT_KEY(%rcx,%rax), %rdx
    cmp %rsi, %rdx
    je .Lfound
    test %rdx, %rdx
    jz .Ladd_arc
    imul $STRIDE_FACTOR, %rsi, %rdx
    shr $STRIDE_SHIFT, %rdx
    or $SLOT_SIZE, %rdx
    add %rdx, %rax
    jmp 1b

    /* Adds an arc within the executable, which is never unloaded. That spares most new arcs the two
     * system calls of the slow path.
     *
     *     if (slot->counter) slow_path(UNCOUNTED);         // it is being filled, or is sealed
     *     if (either address is outside the executable) slow_path(UNCOUNTED);
     *     do {
     *         record = rgmon_next_record;
     *         if (!record->counter) slow_path(UNCOUNTED);  // none is prepared
     *     } while (!compare_and_swap(&rgmon_next_record, record, record + 1));
     *     record->caller = caller, record->callee = callee;
     *     if (!compare_and_swap(&slot->counter, 0, record->counter)) slow_path(UNCOUNTED);
     *     slot->key = key;
     *
     * If another thread or a handler takes the slot first, the record stays unused.
     */
.Ladd_arc:
    lea TABLE_SLOTS(%rcx,%rax), %rcx
    cmpl $0, SLOT_COUNTER(%rcx)
    jne .Lcannot_add
.irp address, CALLER, CALLEE
    mov \address, %rax
    sub rgmon_executable + EXECUTABLE_START(%rip), %rax
    cmp rgmon_executable + EXECUTABLE_LENGTH(%rip), %rax
    jae .Lcannot_add
.endr
    mov rgmon_next_record(%rip), %rax
1:  cmpl $0, RECORD_COUNTER(%rax)
    je .Lcannot_add
    lea RECORD_SIZE(%rax), %rdx
    lock cmpxchg %rdx, rgmon_next_record(%rip)
    jne 1b
    mov CALLER, %rdx
    mov %rdx, RECORD_CALLER(%rax)
    mov CALLEE, %rdx
    mov %rdx, RECORD_CALLEE(%rax)
    mov RECORD_COUNTER(%rax), %edx
    xor %eax, %eax
    lock cmpxchg %edx, SLOT_COUNTER(%rcx)
    jne .Lcannot_add
    mov %rsi, SLOT_KEY(%rcx)
    mov %edx, %eax
    jmp .Lcount
.Lcannot_add:
    RESTORE_RDX_AND_RSI
    jmp .Luncounted

    /*     count(slot->counter);                        // which returns, if it can count
     *     if (offset < counters->shared_limit) atomically counters[offset]++;
     *     else slow_path(UNCOUNTED);
     */
.Lfound:
    mov TABLE_SLOTS + SLOT_COUNTER(%rcx,%rax), %eax
.Lcount:
    RESTORE_RDX_AND_RSI
    COUNT_AND_RETURN 1f
1:  cmp COUNTERS_SHARED_LIMIT(%rcx), %eax
    jae .Luncounted
    lock incq (%rcx,%rax)
    RESTORE_TWO_AND_RETURN

    /* Nothing is being counted: the runtime is paused, or has yet to start.
     *
     *     queue = rgmon_site_queue;                    // call sites to switch off
     *     if (queue) {
     *         index = atomically queue->used++;
     *         if (index < queue->limit) queue->sites[index] = callee;
     *         else slow_path(QUEUE_FULL);
     *     } else if (!rgmon_quiet) slow_path(UNCOUNTED);
     */
.Lclosed:
    mov rgmon_site_queue(%rip), %rcx
    test %rcx, %rcx
    jnz 1f
    cmpb $0, rgmon_quiet(%rip)
    je .Luncounted
.Lrestore_two:
    mov SAVED_RCX, %rcx
    mov SAVED_RAX, %rax
LABEL rgmon_hook_return
    ret
1:  mov $1, %eax
    lock xadd %rax, QUEUE_USED(%rcx)
    cmp QUEUE_LIMIT(%rcx), %rax
    jae .Lqueue_full
    lea QUEUE_SITES(%rcx,%rax,8), %rcx
    mov CALLEE, %rax
    mov %rax, (%rcx)
    RESTORE_TWO_AND_RETURN

    /* The slow path, with the reason in %ecx.
     *
     *     if (this library is not relocated yet) return;
     *     if (local->busy && !shares_thread_storage) rgmon_lost_calls += reason == UNCOUNTED;
     *     else rgmon_run_guarded(miss_keeping_vectors, &(Call){caller, callee, reason});
     */
.Lqueue_full:
    mov $REASON_QUEUE_FULL, %ecx
    jmp 1f
.Lreview_due:
    mov $REASON_REVIEW_DUE, %ecx
    jmp 1f
.Luncounted:
    mov $REASON_UNCOUNTED, %ecx
1:  mov rgmon_local@gottpoff(%rip), %rax
    test %rax, %rax
    jz .Lrestore_two
    cmpb $0, %fs:LOCAL_BUSY(%rax)
    je 2f
    mov rgmon_counters@gottpoff(%rip), %rax
    cmpb $0, %fs:THREAD_SHARES_STORAGE(%rax)
    jne 2f
    cmp $REASON_UNCOUNTED, %ecx
    jne .Lrestore_two
    lock incq rgmon_lost_calls(%rip)
    jmp .Lrestore_two

2:  mov %rdx, SAVED_RDX
    mov %rsi, SAVED_RSI
    mov CALLER, %rdx
    mov CALLEE, %rsi
LABEL rgmon_frameless_end
    STACK_MOVE -SAVED_BYTES
    STACK_PUSH %rdi
    STACK_PUSH %r8
    STACK_PUSH %r9
    STACK_PUSH %r10
    STACK_PUSH %r11
    /* `Call` in src/arch/x86_64/hook.rs, from its last field to its first. */
    STACK_PUSH %rcx
    STACK_PUSH %rsi
    STACK_PUSH %rdx
    lea miss_keeping_vectors(%rip), %rdi
    mov %rsp, %rsi
    call rgmon_run_guarded
    STACK_MOVE 24
    STACK_POP %r11
    STACK_POP %r10
    STACK_POP %r9
    STACK_POP %r8
    STACK_POP %rdi
    STACK_MOVE SAVED_BYTES
    RESTORE_RDX_AND_RSI
    RESTORE_TWO_AND_RETURN
END mcount_search

    .section .rodata
LABEL rgmon_restartable_end
    .text

/* The template of the stub that an import slot is pointed at. Its record is at a fixed distance.
 * It changes no register: some linkers pass a value to the lazy resolver in %r11.
 *
 *     push(record);
 *     goto *record->entry;
 */
    .section .rodata
    .balign IMPORT_STRIDE
LABEL rgmon_import_stub
0:  endbr64
    pushq 0b + IMPORT_RECORD_DISTANCE + IMPORT_OWN_ADDRESS(%rip)
LABEL rgmon_import_stub_pushed
    jmp *0b + IMPORT_RECORD_DISTANCE + IMPORT_ENTRY(%rip)
    .balign IMPORT_STRIDE
    .text

/* The entry for dlsym and its like, which take at most three arguments. On top of the stack is the
 * record, and under that the caller's return address.
 *
 *     rgmon_before_loader_call();
 *     goto rgmon_import_entry;
 */
FUNCTION rgmon_import_entry_for_loader, pushed=8
.irp register, rdi, rsi, rdx, r11
    STACK_PUSH %\register
.endr
    call rgmon_before_loader_call
.irp register, r11, rdx, rsi, rdi
    STACK_POP %\register
.endr
    jmp rgmon_import_entry
END rgmon_import_entry_for_loader

/* The entry for any other function.
 *
 *     count(caller, record);
 *     goto *pop()->target;
 */
FUNCTION rgmon_import_entry, 32, pushed=8
    call rgmon_import_hook
    mov %rax, -8(%rsp)
    STACK_POP %rax
    mov IMPORT_TARGET(%rax), %rax
    mov %rax, -8(%rsp)
    mov -16(%rsp), %rax
    jmp *-8(%rsp)
END rgmon_import_entry

/* __gmon_start__, which each module's start-up code calls. Only the shared library exports it, as a
 * -pg executable defines its own.
 *
 *     rgmon_module_starts(return address);
 */
FUNCTION rgmon_module_start
    mov (%rsp), %rdi
    jmp rgmon_module_starts
END rgmon_module_start

#define XSAVE_AREA 3072
#define XSAVE_HEADER 512
/* x87, SSE, AVX and the three parts of AVX-512. Nothing that we call touches other state. */
#define XSAVE_PARTS 0xe7
#define CPUID_OSXSAVE 27

/* Calls rgmon_miss(%rdi, %rsi) on a work stack. Rust and libc may change any vector register, and
 * the program's arguments may be in them.
 *
 *     if (!cpu_features) cpu_features = cpuid(1).ecx | 1;
 *     if (cpu_features & OSXSAVE) xsave(), rgmon_miss(), xrstor();
 *     else fxsave(), rgmon_miss(), fxrstor();
 */
FUNCTION miss_keeping_vectors
    STACK_PUSH %rbp
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    sub $XSAVE_AREA, %rsp
    and $-64, %rsp
    cmpl $0, cpu_features(%rip)
    jne 1f
    mov %rbx, %r8
    mov $1, %eax
    cpuid
    mov %r8, %rbx
    or $1, %ecx
    mov %ecx, cpu_features(%rip)
1:  btl $CPUID_OSXSAVE, cpu_features(%rip)
    jnc 2f
    xor %edx, %edx
.irp word, 0, 1, 2, 3, 4, 5, 6, 7
    mov %rdx, XSAVE_HEADER + 8 * \word(%rsp)
.endr
    mov $XSAVE_PARTS, %eax
    xsave64 (%rsp)
    call rgmon_miss
    mov $XSAVE_PARTS, %eax
    xor %edx, %edx
    xrstor64 (%rsp)
    jmp 3f
2:  fxsave64 (%rsp)
    call rgmon_miss
    fxrstor64 (%rsp)
3:  leave
    .cfi_def_cfa %rsp, 8
    ret
END miss_keeping_vectors

    .hidden rgmon_miss, rgmon_libc_is_ready, rgmon_lost_calls, rgmon_quiet, rgmon_site_queue
    .hidden rgmon_code_bounds, rgmon_before_loader_call, rgmon_module_starts
    .hidden rgmon_lookup, rgmon_next_record, rgmon_executable
    .local cpu_features
    .comm cpu_features, 4, 4

/* A thread starts out with counters whose limits are all zero, so its first call takes the slow
 * path. `ThreadWords` in src/arch/x86_64/hook.rs has this layout. */
    .section .tdata, "awT", @progbits
    .balign 8
    .type rgmon_counters, @tls_object
LABEL rgmon_counters
    .quad no_counters, 0, 0
    .size rgmon_counters, . - rgmon_counters

    .section .rodata
    .balign 8
key_factor:
    .quad KEY_FACTOR
no_counters:
    .zero COUNTERS_HEADER_SIZE
