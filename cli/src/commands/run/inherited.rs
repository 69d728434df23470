//! The state that rgmon was started with, and that the program must get unchanged.
//!
//! Rust ignores SIGPIPE and opens closed standard streams before `main`, libc takes a signal for
//! itself when a thread starts, and we block signals and raise a limit. So the state is saved
//! before any of that, and by system calls, since libc's functions leave out the signals that libc
//! reserves.

use std::os::fd::{AsRawFd, IntoRawFd};
use std::ptr;
use std::sync::OnceLock;

use rustix::fs::{Mode, OFlags};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const LAST_SIGNAL: i32 = 64;

/// Bit N − 1 stands for signal N, as in the kernel and in `/proc`.
pub type SignalSet = u64;

pub const fn bit(signal: i32) -> SignalSet {
    1 << (signal - 1)
}

/// The kernel's `struct sigaction`.
#[repr(C)]
#[derive(Default)]
struct Action {
    handler: usize,
    flags_restorer_and_mask: [u64; 3],
}

pub struct Inherited {
    pub ignored: SignalSet,
    blocked: SignalSet,
    open_files: Rlimit,
}

static AT_START: OnceLock<Inherited> = OnceLock::new();

/// The loader calls this before Rust's start-up code.
#[used]
#[unsafe(link_section = ".init_array")]
static SAVE_AT_START: extern "C" fn() = {
    extern "C" fn save() {
        at_start();
        fill_closed_streams();
    }
    save
};

/// Opens `/dev/null` in place of each closed standard stream, as Rust is about to. But these
/// descriptors are closed by `exec`, so the program finds the streams closed.
fn fill_closed_streams() {
    let open = || rustix::fs::open("/dev/null", OFlags::RDWR | OFlags::CLOEXEC, Mode::empty());
    while let Some(stream) = open().ok().filter(|it| it.as_raw_fd() <= libc::STDERR_FILENO) {
        let _ = stream.into_raw_fd();
    }
}

pub fn at_start() -> &'static Inherited {
    AT_START.get_or_init(|| Inherited {
        ignored: (1..=LAST_SIGNAL)
            .filter(|&it| set_handler(it, None) == libc::SIG_IGN)
            .map(bit)
            .sum(),
        blocked: change_mask(libc::SIG_BLOCK, 0),
        open_files: getrlimit(Resource::Nofile),
    })
}

impl Inherited {
    /// For a child between `fork` and `exec`. It makes system calls only.
    pub fn restore(&self) {
        for signal in 1..=LAST_SIGNAL {
            let is_ignored = self.ignored & bit(signal) != 0;
            set_handler(signal, Some(if is_ignored { libc::SIG_IGN } else { libc::SIG_DFL }));
        }
        change_mask(libc::SIG_SETMASK, self.blocked);
        // Only the soft limit was raised, and lowering that cannot fail.
        let _ = setrlimit(Resource::Nofile, self.open_files);
    }
}

/// Sets `SIG_DFL` or `SIG_IGN`, if one is given. Returns the previous handler.
pub fn set_handler(signal: i32, handler: Option<libc::sighandler_t>) -> libc::sighandler_t {
    let (new, mut old) =
        (handler.map(|handler| Action { handler, ..Action::default() }), Action::default());
    let new = new.as_ref().map_or(ptr::null(), ptr::from_ref);
    // SAFETY: both pointers are null or lead to an action of the kernel's layout.
    unsafe {
        libc::syscall(libc::SYS_rt_sigaction, signal, new, &raw mut old, size_of::<SignalSet>())
    };
    old.handler
}

/// `sigprocmask` for the calling thread. Returns the previous mask.
pub fn change_mask(how: i32, signals: SignalSet) -> SignalSet {
    let mut old = 0;
    // SAFETY: both pointers lead to a set of the size given.
    unsafe {
        libc::syscall(
            libc::SYS_rt_sigprocmask,
            how,
            &raw const signals,
            &raw mut old,
            size_of::<SignalSet>(),
        )
    };
    old
}
