//! The functions that the wrappers go on to.
//!
//! In a dynamic program each is the next definition of its name, which may be a sanitizer's or
//! another preloaded library's. A static program has only libc's second names for them.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::marker::PhantomData;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::os::process;

pub type Strings = *const *const c_char;
pub type Exec = unsafe extern "C" fn(*const c_char, Strings, Strings) -> c_int;
pub type Routine = unsafe extern "C" fn(*mut c_void) -> *mut c_void;
type Create = unsafe extern "C" fn(*mut c_void, *const c_void, Routine, *mut c_void) -> c_int;
type Close = unsafe extern "C" fn(*mut c_void) -> c_int;
type SetAction = unsafe extern "C" fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;

/// The weak references of `asm/glue.c`.
#[repr(C)]
pub struct Optional {
    pub pthread_create: Option<Create>,
    pub execvpe: Option<Exec>,
    pub dlclose: Option<Close>,
    pub on_sanitizer_death: Option<extern "C" fn(extern "C" fn())>,
}

unsafe extern "C" {
    #[link_name = "rgmon_optional"]
    pub safe static OPTIONAL: Optional;
    pub fn __sigaction(
        signal: c_int,
        new: *const libc::sigaction,
        old: *mut libc::sigaction,
    ) -> c_int;
}

pub static SIGACTION: Next<SetAction> = Next::new(c"sigaction");
pub static PTHREAD_CREATE: Next<Create> = Next::new(c"pthread_create");
pub static DLCLOSE: Next<Close> = Next::new(c"dlclose");
pub static EXECVE: Next<Exec> = Next::new(c"execve");
pub static EXECVPE: Next<Exec> = Next::new(c"execvpe");
pub static FORK: Next<unsafe extern "C" fn() -> c_int> = Next::new(c"_Fork");

/// `dlsym` is not for signal handlers, so those that a handler may need are found beforehand.
pub fn find_early() {
    let _ = (SIGACTION.get(), EXECVE.get(), EXECVPE.get(), FORK.get());
}

/// `F` is the function's pointer type.
pub struct Next<F> {
    name: &'static CStr,
    address: AtomicUsize,
    function: PhantomData<F>,
}

impl<F: Copy> Next<F> {
    const UNSOUGHT: usize = 1;

    const fn new(name: &'static CStr) -> Self {
        Self { name, address: AtomicUsize::new(Self::UNSOUGHT), function: PhantomData }
    }

    /// `None` in a static program.
    pub fn get(&self) -> Option<F> {
        let mut address = self.address.load(Relaxed);
        if address == Self::UNSOUGHT {
            address = 0;
            if process::is_dynamic() {
                // SAFETY: the name is a C string.
                address = unsafe { libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr()) } as usize;
            }
            self.address.store(address, Relaxed);
        }
        // SAFETY: each static above pairs a libc function with its type.
        (address != 0).then(|| unsafe { core::mem::transmute_copy(&address) })
    }
}
