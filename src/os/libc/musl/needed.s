# Makes a static link take the parts of musl's libc.a that references.c refers to weakly.
    .globl at_quick_exit, pthread_atfork, __libc_sigaction
    .globl pthread_key_create, pthread_setspecific, pthread_setcanceltype, pthread_getcpuclockid
    # These two bring in the second names of execvpe and pthread_create.
    .globl posix_spawnp, __pthread_exit
