//! The weak references of `references.c`. Each is `None` where the program has no such symbol.

use core::ffi::{c_int, c_uint, c_void};
use core::sync::atomic::{AtomicU8, AtomicUsize};

use super::Callback;
use super::signatures::{Clone, Close, Create, Exec, SetAction};

pub type Destructor = extern "C" fn(*mut c_void);
pub type CreateKey = extern "C" fn(&mut c_uint, Destructor) -> c_int;
pub type SetValue = unsafe extern "C" fn(c_uint, *const c_void) -> c_int;
pub type SetCancelType = extern "C" fn(c_int, &mut c_int) -> c_int;
type Handler = Option<Callback>;

/// The start of the loader's `r_debug`, through which debuggers find the loaded modules.
#[repr(C)]
pub struct DebuggerInterface {
    version: c_int,
    pub first_module: AtomicUsize,
}

#[repr(C)]
pub struct Optional {
    // Second names of wrapped functions, for a static program.
    pub pthread_create: Option<Create>,
    pub execvpe: Option<Exec>,
    pub dlclose: Option<Close>,
    pub(super) sigaction: Option<SetAction>,

    pub on_sanitizer_death: Option<extern "C" fn(Callback)>,

    // Before glibc 2.34 these are in libpthread, which a program may not have.
    pub(super) create_key: Option<CreateKey>,
    pub(super) set_value: Option<SetValue>,
    pub(super) set_cancel_type: Option<SetCancelType>,
    pub(super) get_cpu_clock: Option<unsafe extern "C" fn(usize, &mut libc::clockid_t) -> c_int>,

    // glibc's shared library has the first of each pair, and musl the second.
    pub(super) register_atfork: Option<extern "C" fn(Handler, Handler, Handler, usize) -> c_int>,
    pub(super) pthread_atfork: Option<extern "C" fn(Handler, Handler, Handler) -> c_int>,
    pub(super) cxa_at_quick_exit: Option<extern "C" fn(Callback, usize) -> c_int>,
    pub(super) at_quick_exit: Option<extern "C" fn(Callback) -> c_int>,

    /// From glibc 2.35.
    pub(super) find_object: Option<unsafe extern "C" fn(usize, *mut c_void) -> c_int>,
    /// From glibc 2.32.
    pub(super) single_threaded: Option<&'static AtomicU8>,
    pub(super) glibc_debugger_interface: Option<&'static DebuggerInterface>,
    pub(super) musl_debugger_interface: Option<&'static &'static DebuggerInterface>,

    pub(super) clone: Option<Clone>,
    pub(super) glibc_version: Option<extern "C" fn() -> *const core::ffi::c_char>,
    /// The addresses of the functions for which libc starts threads of its own.
    pub(super) thread_starters: [usize; 7],
}

unsafe extern "C" {
    #[link_name = "rgmon_optional"]
    pub safe static OPTIONAL: Optional;
}
