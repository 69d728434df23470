//! The functions that the wrappers go on to.
//!
//! In a dynamic program each is the next definition of its name, which may be a sanitizer's or
//! another preloaded library's. A static program has only libc's second names for them.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::marker::PhantomData;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub use super::optional::OPTIONAL;
use super::optional::{CreateKey, SetCancelType, SetValue};
use super::symbols;
use crate::os::{Errno, to_c};

pub type Strings = *const *const c_char;
pub type Exec = unsafe extern "C" fn(*const c_char, Strings, Strings) -> c_int;
pub type Routine = unsafe extern "C" fn(*mut c_void) -> *mut c_void;
pub type Create = unsafe extern "C" fn(*mut c_void, *const c_void, Routine, *mut c_void) -> c_int;
pub type Close = unsafe extern "C" fn(*mut c_void) -> c_int;
pub type SetAction =
    unsafe extern "C" fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;
pub type CloneBody = unsafe extern "C" fn(Pointer) -> c_int;
pub type Clone =
    unsafe extern "C" fn(CloneBody, Pointer, c_int, Pointer, Pointer, Pointer, Pointer) -> c_int;
type Pointer = *mut c_void;
type Timeout = *const libc::timespec;
type Mask = *const libc::sigset_t;

/// libc's `syscall`, or 0, for `asm/syscall.S` to jump to.
#[unsafe(export_name = "rgmon_next_syscall")]
static SYSCALL_ADDRESS: AtomicUsize = AtomicUsize::new(0);

macro_rules! next_functions {
    ($($visibility:vis $item:ident: $function:ty = $name:literal;)*) => {
        $($visibility static $item: Next<$function> = Next::new($name);)*

        /// A search takes the loader's lock, which neither a signal handler nor a forked child
        /// may do. So the constructor makes them all.
        pub fn find_early() {
            $($item.search_if_missing();)*
            SYSCALL_ADDRESS.store(SYSCALL.if_found().unwrap_or(0), Relaxed);
        }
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
    pub DLCLOSE: Close = c"dlclose";
    pub EXECVE: Exec = c"execve";
    EXECVPE: Exec = c"execvpe";
    pub FORK: unsafe extern "C" fn() -> c_int = c"_Fork";
    pub MLOCKALL: extern "C" fn(c_int) -> c_int = c"mlockall";
    pub MPROTECT: unsafe extern "C" fn(*mut c_void, usize, c_int) -> c_int = c"mprotect";
    pub SIGACTION: SetAction = c"sigaction";
    pub PTHREAD_CREATE: Create = c"pthread_create";
    pub(super) CREATE_KEY: CreateKey = c"pthread_key_create";
    pub(super) SET_VALUE: SetValue = c"pthread_setspecific";
    pub(super) SET_CANCEL_TYPE: SetCancelType = c"pthread_setcanceltype";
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

pub fn clone() -> Option<Clone> {
    CLONE.get().or(OPTIONAL.clone)
}

const UNSOUGHT: usize = 1;

/// The next definition of a function, whose pointer type is `F`.
pub struct Next<F> {
    name: &'static CStr,
    /// 0 if there is none.
    address: AtomicUsize,
    function: PhantomData<F>,
}

impl<F: Copy> Next<F> {
    pub const fn new(name: &'static CStr) -> Self {
        Self { name, address: AtomicUsize::new(UNSOUGHT), function: PhantomData }
    }

    fn search_if_missing(&self) {
        if self.address.load(Relaxed) <= UNSOUGHT {
            self.address.store(symbols::next_definition(self.name).unwrap_or(0), Relaxed);
        }
    }

    /// Searches, if the constructor has not run yet. `None` in a static program.
    pub fn get(&self) -> Option<F> {
        if self.address.load(Relaxed) == UNSOUGHT {
            self.search_if_missing();
        }
        self.if_found()
    }

    /// As [`Self::get`], for ordinary code only.
    ///
    /// Before glibc 2.34 the function may be in a library beside libc. That may have come with a
    /// plug-in since we last looked, or the linker may have dropped it, since we define the one name
    /// that the program uses.
    pub fn get_or_load(&self) -> Option<F> {
        static OPEN: Next<extern "C" fn(*const c_char, c_int) -> usize> =
            Next::new(c"__libc_dlopen_mode");
        self.get().or_else(|| {
            [c"libpthread.so.0", c"librt.so.1", c"libanl.so.1"].iter().find_map(|library| {
                OPEN.get()?(library.as_ptr(), libc::RTLD_NOW | libc::RTLD_NODELETE);
                find_early();
                self.search_if_missing();
                self.if_found()
            })
        })
    }

    /// Never searches, so it is safe anywhere.
    pub fn if_found(&self) -> Option<F> {
        let address = self.address.load(Relaxed);
        // SAFETY: each static above pairs a libc function with its type.
        (address > UNSOUGHT).then(|| unsafe { core::mem::transmute_copy(&address) })
    }
}
