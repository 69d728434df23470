//! The functions that the wrappers go on to.
//!
//! In a dynamic program each is the next definition of its name, which may be a sanitizer's or
//! another preloaded library's. A static program has only libc's second names for them.
//!
//! All are looked up together, by the constructor or by the first wrapper that comes before it. That
//! is before the program can have made a thread or set a handler, so no later call takes a lock.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::marker::PhantomData;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::*};

use super::optional::{CreateKey, OPTIONAL, SetCancelType, SetValue};
pub use super::signatures::*;
use super::{loader, search};
use crate::arch::PAGE;
use crate::os::{Errno, elf::Symbols, memory, to_c};

type Timeout = *const libc::timespec;
type Mask = *const libc::sigset_t;

/// libc's `syscall`, or 0, for `asm/syscall.S` to jump to.
#[unsafe(export_name = "rgmon_next_syscall")]
static SYSCALL_ADDRESS: AtomicUsize = AtomicUsize::new(0);

static WAS_SEARCHED: AtomicBool = AtomicBool::new(false);

macro_rules! next_functions {
    ($($visibility:vis $item:ident: $function:ty = $name:literal;)*) => {
        $($visibility static $item: Next<$function> = Next::new();)*
        static ALL: &[(&CStr, &AtomicUsize)] = &[$(($name, &$item.address)),*];
    };
}

next_functions! {
    CLONE: Clone = c"clone";
    SYSCALL: usize = c"syscall";
    pub LONGJMP_CHECKED: unsafe extern "C" fn(Pointer, c_int) -> ! = c"__longjmp_chk";
    pub PPOLL: unsafe extern "C" fn(*mut libc::pollfd, usize, Timeout, Mask) -> c_int = c"ppoll";
    pub PSELECT: unsafe extern "C" fn(c_int, Pointer, Pointer, Pointer, Timeout, Mask) -> c_int = c"pselect";
    pub EPOLL_PWAIT: unsafe extern "C" fn(c_int, Pointer, c_int, c_int, Mask) -> c_int = c"epoll_pwait";
    pub EPOLL_PWAIT2: unsafe extern "C" fn(c_int, Pointer, c_int, Timeout, Mask) -> c_int = c"epoll_pwait2";
    DLCLOSE: Close = c"dlclose";
    pub EXECVE: Exec = c"execve";
    EXECVPE: Exec = c"execvpe";
    pub FORK: unsafe extern "C" fn() -> c_int = c"_Fork";
    pub MLOCKALL: extern "C" fn(c_int) -> c_int = c"mlockall";
    MPROTECT: unsafe extern "C" fn(*mut c_void, usize, c_int) -> c_int = c"mprotect";
    pub PRCTL: unsafe extern "C" fn(c_int, usize, usize, usize, usize) -> c_int = c"prctl";
    pub SIGACTION: SetAction = c"sigaction";
    pub PTHREAD_CREATE: Create = c"pthread_create";
    pub(super) CREATE_KEY: CreateKey = c"pthread_key_create";
    pub(super) SET_VALUE: SetValue = c"pthread_setspecific";
    pub(super) SET_CANCEL_TYPE: SetCancelType = c"pthread_setcanceltype";
    pub(super) CHECK_FAILED: extern "C" fn() = c"__chk_fail";
    OPEN_LIBRARY: extern "C" fn(*const c_char, c_int) -> usize = c"__libc_dlopen_mode";
    pub POSIX_SPAWN: AnyFunction = c"posix_spawn";
    pub POSIX_SPAWNP: AnyFunction = c"posix_spawnp";
    pub SYSTEM: AnyFunction = c"system";
    pub POPEN: AnyFunction = c"popen";
    pub AIO_READ: AnyFunction = c"aio_read";
    pub AIO_READ64: AnyFunction = c"aio_read64";
    pub AIO_WRITE: AnyFunction = c"aio_write";
    pub AIO_WRITE64: AnyFunction = c"aio_write64";
    pub AIO_FSYNC: AnyFunction = c"aio_fsync";
    pub AIO_FSYNC64: AnyFunction = c"aio_fsync64";
    pub LIO_LISTIO: AnyFunction = c"lio_listio";
    pub LIO_LISTIO64: AnyFunction = c"lio_listio64";
    pub GETADDRINFO_A: AnyFunction = c"getaddrinfo_a";
    pub MQ_NOTIFY: AnyFunction = c"mq_notify";
    pub TIMER_CREATE: AnyFunction = c"timer_create";
    pub PTHREAD_CANCEL: AnyFunction = c"pthread_cancel";
}

/// Takes each function that has not been found yet from this library, if it is there.
fn take_missing_from(symbols: &Symbols) {
    for (name, address) in ALL.iter().filter(|(_, address)| address.load(Relaxed) == 0) {
        symbols.address_of(name).inspect(|found| address.store(*found, Relaxed));
    }
}

/// The first call takes the loader's lock.
fn search_once() {
    if !WAS_SEARCHED.load(Acquire) {
        search::each_later_library(&mut take_missing_from);
        SYSCALL_ADDRESS.store(SYSCALL.if_found().unwrap_or(0), Relaxed);
        WAS_SEARCHED.store(true, Release);
    }
}

/// For the constructor. On an old glibc it also loads the libraries that the linker has dropped,
/// which a forked child could not do; see [`Next::get_or_load`].
pub fn find_early() {
    search_once();
    for (name, address) in ALL.iter().filter(|_| OPEN_LIBRARY.if_found().is_some()) {
        if address.load(Relaxed) == 0 && search::executable_imports(&[name]) {
            load_until_found(address);
        }
    }
}

/// Before glibc 2.34, opens the libraries beside libc until one of them defines a function. Those
/// that are loaded already come first, as opening them takes no lock that a fork can leave held.
fn load_until_found(address: &AtomicUsize) {
    let Some(open) = OPEN_LIBRARY.if_found() else { return };
    for mode in [libc::RTLD_NOLOAD, 0] {
        for library in [c"libpthread.so.0", c"librt.so.1", c"libanl.so.1"] {
            if address.load(Relaxed) == 0
                && let handle = open(library.as_ptr(), mode | libc::RTLD_NOW | libc::RTLD_NODELETE)
                // SAFETY: the library is never unloaded.
                && let Some(image) = unsafe { loader::image_of(handle) }
            {
                Symbols::of(&image).inspect(take_missing_from);
            }
        }
    }
}

/// libc's own `sigaction`, past any sanitizer's where libc has a second name for it.
///
/// # Safety
/// As for `sigaction`.
pub unsafe extern "C" fn __sigaction(
    signal: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    match OPTIONAL.sigaction.or_else(|| SIGACTION.get()) {
        // SAFETY: as the caller promised.
        Some(set_action) => unsafe { set_action(signal, new, old) },
        None => to_c(Err(Errno(libc::ENOSYS))),
    }
}

/// The `execvpe` that ours goes on to.
pub fn execvpe() -> Exec {
    EXECVPE.get().or(OPTIONAL.execvpe).unwrap_or(super::path_search::execvpe)
}

/// The `pthread_create` that ours goes on to. For ordinary code only.
pub fn pthread_create() -> Option<Create> {
    PTHREAD_CREATE.get().or(OPTIONAL.pthread_create).or_else(|| PTHREAD_CREATE.get_or_load())
}

/// Calls the `clone` that ours goes on to, and gives its result the C way.
pub fn with_clone(call: impl FnOnce(Clone) -> c_int) -> c_int {
    match CLONE.get().or(OPTIONAL.clone).map_or(-libc::EINVAL, call) {
        // musl's inner function gives the kernel's result.
        error @ ..-1 => to_c(Err(Errno(-error))),
        result => result,
    }
}

pub fn dlclose() -> Option<Close> {
    DLCLOSE.get().or(OPTIONAL.dlclose)
}

/// The `mprotect` that ours goes on to. `malloc` may call it before the constructor, so it never
/// searches.
///
/// # Safety
/// As for `mprotect`.
pub unsafe fn mprotect(start: *mut c_void, length: usize, access: c_int) -> c_int {
    // musl takes an address in the middle of a page, which the kernel refuses.
    let offset = if super::is_musl() { start.addr() % PAGE } else { 0 };
    // SAFETY: as the caller promised.
    unsafe {
        match MPROTECT.if_found() {
            Some(next) => next(start, length, access),
            None => {
                let (start, length) = (start.addr() - offset, length.saturating_add(offset));
                to_c(memory::protect(start, length, access).map(|()| 0))
            }
        }
    }
}

/// The next definition of a function, whose pointer type is `F`.
pub struct Next<F> {
    /// 0 if there is none.
    address: AtomicUsize,
    function: PhantomData<F>,
}

impl<F: Copy> Next<F> {
    const fn new() -> Self {
        Self { address: AtomicUsize::new(0), function: PhantomData }
    }

    /// `None` in a static program.
    pub fn get(&self) -> Option<F> {
        search_once();
        self.if_found()
    }

    /// As [`Self::get`], for ordinary code only.
    ///
    /// Before glibc 2.34 the function may be in a library beside libc. That may have come with a
    /// plug-in since we last looked, or the linker may have dropped it, since we define the one name
    /// that the program uses.
    pub fn get_or_load(&self) -> Option<F> {
        search_once();
        load_until_found(&self.address);
        self.if_found()
    }

    /// Never searches, so it is safe anywhere.
    pub fn if_found(&self) -> Option<F> {
        let address = self.address.load(Relaxed);
        // SAFETY: each static above pairs a libc function with its type.
        (address != 0).then(|| unsafe { core::mem::transmute_copy(&address) })
    }
}
