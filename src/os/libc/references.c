/* The runtime's references to symbols that only some libcs have. Stable Rust cannot make them. */

/* Null where the libc lacks the symbol, or where nothing else brings it into a static link. */
#define OPTIONAL __attribute__((weak))
/* Every glibc has it. scripts/build-runtime.sh makes it weak in the libraries that may meet musl. */
#define GLIBC extern
/* A second name for a function that we wrap, which only libc.a offers. */
#define STATIC_LINK_ONLY __attribute__((weak, visibility("hidden")))

/* In the archive for musl, scripts/build-runtime.sh renames this one to __pthread_create. */
STATIC_LINK_ONLY void __pthread_create_2_1(void);
STATIC_LINK_ONLY void __execvpe(void);
STATIC_LINK_ONLY void __dlclose(void);
GLIBC void __sigaction(void);
OPTIONAL void __sanitizer_set_death_callback(void);
OPTIONAL void pthread_key_create(void);
OPTIONAL void pthread_setspecific(void);
OPTIONAL void pthread_setcanceltype(void);
OPTIONAL void pthread_getcpuclockid(void);
GLIBC void __register_atfork(void);
OPTIONAL void pthread_atfork(void);
OPTIONAL void __cxa_at_quick_exit(void);
OPTIONAL void at_quick_exit(void);
OPTIONAL void _dl_find_object(void);
OPTIONAL void __clone(void);
OPTIONAL void gnu_get_libc_version(void);
OPTIONAL extern char aio_read, aio_write, aio_fsync, lio_listio;
OPTIONAL extern char getaddrinfo_a, mq_notify, timer_create;
OPTIONAL extern char __libc_single_threaded, _r_debug, _dl_debug_addr;

/* `Optional` in optional.rs, which says what each is for. */
const void *const rgmon_optional[] = {
    __pthread_create_2_1,
    __execvpe,
    __dlclose,
    __sigaction,
    __sanitizer_set_death_callback,
    pthread_key_create,
    pthread_setspecific,
    pthread_setcanceltype,
    pthread_getcpuclockid,
    __register_atfork,
    pthread_atfork,
    __cxa_at_quick_exit,
    at_quick_exit,
    _dl_find_object,
    &__libc_single_threaded,
    &_r_debug,
    &_dl_debug_addr,
    __clone,
    gnu_get_libc_version,
    &aio_read, &aio_write, &aio_fsync, &lio_listio, &getaddrinfo_a, &mq_notify, &timer_create,
};

/* A weak reference takes nothing from libc.a. These names do, where that libc has them, and are no
 * error elsewhere, as no code refers to them. So none may be a name that other code refers to
 * weakly: on a glibc before 2.34, that would fail every link without -pthread. */
__asm__(
    /* The functions above. Before 2.34, any name in libpthread.a brings in the whole of it. */
    ".globl __thrd_create, thrd_exit, pthread_barrier_init, posix_spawnp, tss_create, tss_set\n"
    ".globl __pthread_setcanceltype, __pthread_getcpuclockid, __gnu_get_libc_version\n"
    /* GCC's libraries take pthread_key_create for a sign that these are there too. */
    ".globl __pthread_self, __pthread_equal, ___pthread_once, ___pthread_join, ___pthread_detach\n"
    ".globl ___pthread_key_delete, ___pthread_getspecific\n"
    ".globl ___pthread_mutex_init, ___pthread_mutex_destroy\n"
    ".globl ___pthread_mutex_lock, ___pthread_mutex_trylock, ___pthread_mutex_unlock\n"
    ".globl __pthread_cond_init, __pthread_cond_destroy\n"
    ".globl ___pthread_cond_wait, ___pthread_cond_signal, ___pthread_cond_broadcast\n"
    ".globl ___pthread_rwlock_init, ___pthread_rwlock_destroy, ___pthread_rwlock_unlock\n"
    ".globl ___pthread_rwlock_rdlock, ___pthread_rwlock_wrlock\n"
    ".globl ___pthread_rwlock_tryrdlock, ___pthread_rwlock_trywrlock");
