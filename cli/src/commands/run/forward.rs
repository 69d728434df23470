//! Passes on to the program the signals that only rgmon got.
//!
//! rgmon and the program are in one process group, so that terminals and shells treat them as one
//! job. A signal sent to the group reaches the program by itself, and must not be passed on. The
//! kernel does not say how a signal was addressed. So the group has a third member, the *witness*,
//! which blocks all signals: one that is pending there was sent to the whole group.

use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{mem, ptr, thread};

use parking_lot::Mutex;
use rustix::process::{Pid, getpgid, getpgrp};

use super::inherited::{SignalSet, bit};

/// All signals but the two that libc keeps for its threads.
pub const HELD: SignalSet = !(bit(32) | bit(33));

/// `timeout` signals its child and then the group, and means that as one signal. So a signal for
/// rgmon alone is held back this long, to see if the group gets it too.
const WAIT_FOR_GROUP: Duration = Duration::from_millis(50);

pub struct Forwarder {
    witness: Option<Witness>,
    helpers: Arc<Mutex<Vec<i32>>>,
}

impl Forwarder {
    /// The calling thread must block [`HELD`]. The ids of witnesses are added to `helpers`.
    pub fn new(helpers: Arc<Mutex<Vec<i32>>>) -> Self {
        Self { witness: Witness::start(&helpers), helpers }
    }

    /// Waits for signals, and sees to it that `program` gets each once. Returns those received.
    /// The program must not have been reaped, or its id might be another's.
    pub fn forward_next(&mut self, program: Pid) -> SignalSet {
        let mut received: Vec<_> =
            take_signal(HELD, true).into_iter().chain(pending(HELD)).collect();
        let senders = [program.as_raw_pid(), std::process::id() as i32];
        let is_for_program = |info: &libc::siginfo_t| {
            // SAFETY: a signal from a process, which has a code of 0 or less, names its sender.
            let is_from_outside = info.si_code > 0 || !senders.contains(&unsafe { info.si_pid() });
            info.si_signo != libc::SIGCHLD && is_from_outside
        };
        let set_of = |signals: &mut dyn Iterator<Item = &libc::siginfo_t>| {
            signals.fold(0, |set, info| set | bit(info.si_signo))
        };
        if set_of(&mut received.iter()) == bit(libc::SIGCHLD) {
            return bit(libc::SIGCHLD);
        }

        let sent_to_group =
            self.await_witness(set_of(&mut received.iter().filter(|it| is_for_program(it))));
        received.extend(pending(sent_to_group));
        let is_in_our_group = getpgid(Some(program)) == Ok(getpgrp());
        let mut done = if is_in_our_group { sent_to_group } else { 0 };
        for info in received.iter().filter(|info| is_for_program(info)) {
            if done & bit(info.si_signo) == 0 && !self.is_unwitnessed_key(info) {
                send(program, info);
            }
            done |= sent_to_group & bit(info.si_signo);
        }
        set_of(&mut received.iter())
    }

    /// The signals that the group has got, once `expected` are among them or the time is up.
    fn await_witness(&mut self, expected: SignalSet) -> SignalSet {
        let Some(witness) = &self.witness else { return 0 };
        let start = Instant::now();
        while expected & !witness.pending() != 0 && start.elapsed() < WAIT_FOR_GROUP {
            thread::sleep(Duration::from_millis(1));
        }
        if witness.pending() == 0 {
            return 0;
        }
        // Its signals stay pending for good, so a new witness takes over.
        mem::replace(&mut self.witness, Witness::start(&self.helpers))
            .map_or(0, |old| old.pending())
    }

    /// Whether the terminal sent this signal while we have no witness, as on a system without
    /// `cat`. The terminal's signals always go to the whole group, so the program has it already.
    fn is_unwitnessed_key(&self, info: &libc::siginfo_t) -> bool {
        let from_terminal = [libc::SIGINT, libc::SIGQUIT, libc::SIGTSTP, libc::SIGWINCH];
        self.witness.is_none()
            && info.si_code == libc::SI_KERNEL
            && from_terminal.contains(&info.si_signo)
    }
}

/// A `cat` that waits for input from us, and so ends when we do. It is no copy of rgmon, which
/// `pkill rgmon` would signal too.
struct Witness(Child);

impl Witness {
    fn start(helpers: &Mutex<Vec<i32>>) -> Option<Self> {
        let mut helpers = helpers.lock();
        let mut cat = Command::new("/bin/cat");
        cat.env_clear().stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let child = cat.spawn().ok()?;
        // The witness that is being replaced may still be there, but no earlier one.
        *helpers = helpers.last().copied().into_iter().chain([child.id() as i32]).collect();
        Some(Self(child))
    }

    fn pending(&self) -> SignalSet {
        let status = procfs::process::Process::new(self.0.id() as i32).and_then(|it| it.status());
        status.map_or(0, |status| status.shdpnd)
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        // If it was killed and reaped along with the program's orphans, its id is no longer ours.
        if let Ok(None) = self.0.try_wait() {
            let _ = self.0.kill().and_then(|()| self.0.wait());
        }
    }
}

/// Takes those of our pending signals that are in `set`.
fn pending(set: SignalSet) -> impl Iterator<Item = libc::siginfo_t> {
    std::iter::from_fn(move || take_signal(set, false))
}

fn take_signal(set: SignalSet, waits: bool) -> Option<libc::siginfo_t> {
    let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    let timeout = if waits { ptr::null() } else { &raw const at_once };
    // SAFETY: all-zero bytes are a valid siginfo_t, and each pointer is valid or null.
    unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        let signal = libc::syscall(
            libc::SYS_rt_sigtimedwait,
            &raw const set,
            &raw mut info,
            timeout,
            size_of_val(&set),
        );
        (signal > 0).then_some(info)
    }
}

fn send(program: Pid, info: &libc::siginfo_t) {
    // SAFETY: neither call takes a pointer, and a queued signal has a value.
    unsafe {
        match info.si_code {
            libc::SI_QUEUE => libc::sigqueue(program.as_raw_pid(), info.si_signo, info.si_value()),
            _ => libc::kill(program.as_raw_pid(), info.si_signo),
        };
    }
}
