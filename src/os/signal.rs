//! Signals as the kernel has them. `signals` keeps the program's view.

use core::ffi::c_int;
use core::ops::{BitAnd, BitOr, Not};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrayvec::ArrayVec;
use libc::{siginfo_t, stack_t};

use super::{Result, clock, filled, process};

pub const LAST: c_int = 64;

/// The flag that says that an action names a restorer.
pub const SA_RESTORER: u64 = 0x0400_0000;

/// libc's `SA_` flags as the kernel's word.
pub const fn flags(flags: c_int) -> u64 {
    flags as u32 as u64
}

/// The part of a `sigset_t` that the kernel uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct SignalSet(u64);

impl SignalSet {
    pub const EMPTY: Self = Self(0);
    pub const ALL: Self = Self(!0);
    pub const UNBLOCKABLE: Self = Self::from(&[libc::SIGKILL, libc::SIGSTOP]);

    /// Empty for a number that is no signal.
    pub const fn of(signal: c_int) -> Self {
        Self(if 1 <= signal && signal <= LAST { 1 << (signal - 1) } else { 0 })
    }

    pub const fn from(signals: &[c_int]) -> Self {
        match signals {
            [] => Self::EMPTY,
            [first, rest @ ..] => Self(Self::of(*first).0 | Self::from(rest).0),
        }
    }

    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    pub const fn bits(self) -> u64 {
        self.0
    }

    /// `|` for constants.
    pub const fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// `!` for constants.
    pub const fn complement(self) -> Self {
        Self(!self.0)
    }

    pub fn iter(self) -> impl Iterator<Item = c_int> {
        (1..=LAST).filter(move |signal| self.has(*signal))
    }

    pub fn intersects(self, other: Self) -> bool {
        self & other != Self::EMPTY
    }

    pub fn has(self, signal: c_int) -> bool {
        self & Self::of(signal) != Self::EMPTY
    }

    pub fn includes(self, other: Self) -> bool {
        self & other == other
    }

    pub fn inside(set: &libc::sigset_t) -> Self {
        // SAFETY: a sigset_t starts with the kernel's word.
        unsafe { *core::ptr::from_ref(set).cast() }
    }

    pub fn inside_mut(set: &mut libc::sigset_t) -> &mut Self {
        // SAFETY: a sigset_t starts with the kernel's word.
        unsafe { &mut *core::ptr::from_mut(set).cast() }
    }
}

impl FromIterator<c_int> for SignalSet {
    fn from_iter<I: IntoIterator<Item = c_int>>(signals: I) -> Self {
        signals.into_iter().fold(Self::EMPTY, |set, signal| set | Self::of(signal))
    }
}

impl BitOr for SignalSet {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for SignalSet {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Not for SignalSet {
    type Output = Self;
    fn not(self) -> Self {
        Self(!self.0)
    }
}

#[derive(Default)]
#[repr(transparent)]
pub struct AtomicSignalSet(AtomicU64);

impl AtomicSignalSet {
    pub const fn new() -> Self {
        Self(AtomicU64::new(0))
    }

    pub fn get(&self) -> SignalSet {
        SignalSet(self.0.load(Relaxed))
    }

    pub fn set(&self, set: SignalSet) {
        self.0.store(set.0, Relaxed);
    }

    pub fn put(&self, signal: c_int, present: bool) {
        let bit = SignalSet::of(signal).0;
        if present {
            self.0.fetch_or(bit, Relaxed)
        } else {
            self.0.fetch_and(!bit, Relaxed)
        };
    }
}

/// The kernel's `struct sigaction`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Action {
    pub handler: usize,
    pub flags: u64,
    pub restorer: usize,
    pub mask: SignalSet,
}

impl Action {
    /// Whether it has any of these flags.
    pub fn has_flag(&self, wanted: c_int) -> bool {
        self.flags & flags(wanted) != 0
    }

    /// False for the default action, and for ignoring.
    pub fn is_function(&self) -> bool {
        ![libc::SIG_DFL, libc::SIG_IGN].contains(&self.handler)
    }

    /// Without the flags that the kernel does not know, and the signals that it never blocks.
    pub fn as_kernel_keeps_it(self) -> Self {
        use libc::*;
        const SA_EXPOSE_TAGBITS: c_int = 0x800;
        let of_children = SA_NOCLDSTOP | SA_NOCLDWAIT;
        let of_handler = SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_NODEFER | SA_RESETHAND;
        let known = flags(of_children | of_handler | SA_EXPOSE_TAGBITS) | SA_RESTORER;
        Self { flags: self.flags & known, mask: self.mask & !SignalSet::UNBLOCKABLE, ..self }
    }

    pub fn from_libc(action: &libc::sigaction) -> Self {
        Self {
            handler: action.sa_sigaction,
            flags: flags(action.sa_flags),
            restorer: action.sa_restorer.map_or(0, |restorer| restorer as usize),
            mask: SignalSet::inside(&action.sa_mask),
        }
    }

    pub fn to_libc(self) -> libc::sigaction {
        // SAFETY: all zeros is a valid sigaction.
        let mut action: libc::sigaction = unsafe { core::mem::zeroed() };
        action.sa_sigaction = self.handler;
        action.sa_flags = self.flags as c_int;
        // SAFETY: the same word, as null or a function that nobody here calls.
        action.sa_restorer =
            unsafe { core::mem::transmute::<usize, Option<extern "C" fn()>>(self.restorer) };
        *SignalSet::inside_mut(&mut action.sa_mask) = self.mask;
        action
    }
}

pub fn action(signal: c_int) -> Result<Action> {
    // SAFETY: the kernel fills in an Action.
    unsafe { filled(|old| syscall!(SYS_rt_sigaction, signal, 0, old, 8)) }
}

/// # Safety
/// The handler must be fit for the signal, and come with a restorer.
pub unsafe fn set_action(signal: c_int, action: Action) -> Result {
    // SAFETY: as the caller promised.
    unsafe { syscall!(SYS_rt_sigaction, signal, &raw const action, 0, 8) }.map(drop)
}

pub fn restore_default(signal: c_int) {
    // SAFETY: the default action has no handler.
    let _ = unsafe { set_action(signal, Action::default()) };
}

/// Returns the earlier mask.
pub fn change_mask(how: c_int, set: SignalSet) -> Result<SignalSet> {
    // SAFETY: the kernel reads one set and fills in another.
    unsafe { filled(|old| syscall!(SYS_rt_sigprocmask, how, &raw const set, old, 8)) }
}

/// Runs `work` with these signals blocked too.
pub fn while_blocked<R>(set: SignalSet, work: impl FnOnce() -> R) -> R {
    let earlier = change_mask(libc::SIG_BLOCK, set);
    let result = work();
    if let Some(earlier) = earlier.ok().filter(|earlier| !earlier.includes(set)) {
        let _ = change_mask(libc::SIG_SETMASK, earlier);
    }
    result
}

/// Returns the earlier stack.
///
/// # Safety
/// A new stack must stay mapped, and otherwise unused, while it is installed.
pub unsafe fn change_stack(new: Option<&stack_t>) -> Result<stack_t> {
    let new = new.map_or(core::ptr::null(), core::ptr::from_ref);
    // SAFETY: the kernel reads one stack_t and fills in another.
    unsafe { filled(|old| syscall!(SYS_sigaltstack, new, old)) }
}

/// The pending signals that the calling thread blocks.
pub fn pending() -> SignalSet {
    // SAFETY: the kernel fills in one set.
    unsafe { filled(|set| syscall!(SYS_rt_sigpending, set, 8)) }.unwrap_or_default()
}

/// Takes one pending signal of the set, waiting for at most `timeout`.
pub fn wait(set: SignalSet, timeout: Option<&libc::timespec>) -> Result<siginfo_t> {
    let timeout = timeout.map_or(core::ptr::null(), core::ptr::from_ref);
    // SAFETY: the kernel reads the set and timeout, and fills in a siginfo_t.
    unsafe { filled(|info| syscall!(SYS_rt_sigtimedwait, &raw const set, info, timeout, 8)) }
}

pub fn discard_pending(set: SignalSet) {
    let _ = wait(set, Some(&clock::to_timespec(0)));
}

/// Makes a delivered signal pending again for this thread, with its sender and cause.
pub fn send_again_to_thread(info: &siginfo_t) -> Result {
    let (pid, tid, signal) = (process::pid()?, process::tid()?, info.si_signo);
    // SAFETY: the kernel only reads the siginfo_t.
    unsafe {
        syscall!(SYS_rt_tgsigqueueinfo, pid, tid, signal, core::ptr::from_ref(info))
            .or_else(|_| syscall!(SYS_tgkill, pid, tid, signal))
    }
    .map(drop)
}

/// Makes a delivered signal pending again: for this thread if it was sent to one, and otherwise for
/// whichever thread will have it.
pub fn send_again(info: &siginfo_t) -> Result {
    // A thread id names its process here, and is the only id under which any cause is allowed.
    // SAFETY: the kernel only reads the siginfo_t.
    let to_process = || unsafe {
        syscall!(SYS_rt_sigqueueinfo, process::tid()?, info.si_signo, core::ptr::from_ref(info))
    };
    if info.si_code != libc::SI_TKILL && to_process().is_ok() {
        return Ok(());
    }
    send_again_to_thread(info)
}

/// The same for a real-time signal, which goes ahead of up to 16 that were queued after it. It must be
/// blocked.
pub fn send_again_in_order(info: &siginfo_t) {
    let take = || wait(SignalSet::of(info.si_signo), Some(&clock::to_timespec(0))).ok();
    let later: ArrayVec<siginfo_t, 16> = core::iter::from_fn(take).take(16).collect();
    [info].into_iter().chain(&later).for_each(|info| _ = send_again(info));
}

/// `RLIMIT_SIGPENDING`: how many signals and POSIX timers the user may have queued at once.
pub fn pending_limit() -> u64 {
    super::process::limit(libc::RLIMIT_SIGPENDING)
}

/// Sends a signal with a value, as `sigqueue` does.
pub fn queue(target: c_int, signal: c_int, value: usize) -> Result {
    #[repr(C)]
    struct Queued {
        signal_error_and_code: [c_int; 4],
        pid: u32,
        uid: u32,
        value: usize,
        rest: [u64; 12],
    }
    const { assert!(size_of::<Queued>() == size_of::<siginfo_t>()) };
    // SAFETY: the first call takes no arguments, and the second only reads the information.
    unsafe {
        let (pid, uid) = (process::pid()?, syscall!(SYS_getuid)? as u32);
        let signal_error_and_code = [signal, 0, libc::SI_QUEUE, 0];
        let info = Queued { signal_error_and_code, pid, uid, value, rest: [0; _] };
        syscall!(SYS_rt_sigqueueinfo, target, signal, &raw const info).map(drop)
    }
}
