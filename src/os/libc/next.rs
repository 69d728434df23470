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

macro_rules! next_functions {
    ($($visibility:vis $item:ident: $function:ty = $name:literal;)*) => {
        $($visibility static $item: Next<$function> = Next::new($name);)*

        /// A search takes the loader's lock, which neither a signal handler nor a forked child
        /// may do. So the constructor makes them all.
        pub fn find_early() {
            $($item.search_if_missing();)*
        }
    };
}

next_functions! {
    pub DLCLOSE: Close = c"dlclose";
    pub EXECVE: Exec = c"execve";
    pub EXECVPE: Exec = c"execvpe";
    pub FORK: unsafe extern "C" fn() -> c_int = c"_Fork";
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

/// The `pthread_create` that ours goes on to. For ordinary code only.
///
/// Before glibc 2.34 it is in libpthread. That may have come with a plug-in since we last looked,
/// or the linker may have dropped it, since we define the one name that the program uses.
pub fn pthread_create() -> Option<Create> {
    static OPEN: Next<extern "C" fn(*const c_char, c_int) -> usize> =
        Next::new(c"__libc_dlopen_mode");
    PTHREAD_CREATE.get().or(OPTIONAL.pthread_create).or_else(|| {
        OPEN.get()?(c"libpthread.so.0".as_ptr(), libc::RTLD_NOW | libc::RTLD_NODELETE);
        find_early();
        PTHREAD_CREATE.get()
    })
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
    const fn new(name: &'static CStr) -> Self {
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

    /// Never searches, so it is safe anywhere.
    pub fn if_found(&self) -> Option<F> {
        let address = self.address.load(Relaxed);
        // SAFETY: each static above pairs a libc function with its type.
        (address > UNSOUGHT).then(|| unsafe { core::mem::transmute_copy(&address) })
    }
}
