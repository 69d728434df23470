//! Runs the program as a child, so that to a shell rgmon behaves like the program itself: signals
//! are passed on to it, and we stop and end as it does.

use std::fs::File;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use parking_lot::Mutex;
use rustix::process::{self, Pid, Resource, Rlimit, WaitOptions, WaitStatus};

use super::forward::{self, Forwarder};
use super::inherited::{self, SignalSet, bit};
use crate::process_tree::Walker;
use crate::waits::Scope;

/// The signals that ask a program to end, and those that ask it to stop.
const ENDING: SignalSet =
    bit(libc::SIGHUP) | bit(libc::SIGINT) | bit(libc::SIGQUIT) | bit(libc::SIGTERM);
const STOPPING: SignalSet = bit(libc::SIGTSTP) | bit(libc::SIGTTIN) | bit(libc::SIGTTOU);

/// How long another of the program's processes may outlive it before counting as a daemon.
const GRACE: Duration = Duration::from_millis(300);

/// Starts the program and waits for it. It blocks our signals, to take them one at a time while
/// waiting. No other thread may be running when it is made, so that all threads inherit the mask.
pub struct Supervisor {
    /// The ids of the children that we started for our own use; see `forward`.
    helpers: Arc<Mutex<Vec<i32>>>,
    /// Whether somebody has asked the program to end.
    pub was_interrupted: bool,
}

pub struct Ended {
    pub pid: u32,
    pub status: ExitStatus,
    pub wall: Duration,
    /// The processes that it left running, parents first.
    pub survivors: Vec<u32>,
}

impl Supervisor {
    pub fn new() -> Self {
        // Orphans then become our children, which is how a daemon is noticed.
        let _ = process::set_child_subreaper(Some(process::getpid()));
        inherited::change_mask(libc::SIG_BLOCK, forward::HELD);
        // If it were ignored, the child's status would be lost.
        inherited::set_handler(libc::SIGCHLD, Some(libc::SIG_DFL));
        Self { helpers: Arc::default(), was_interrupted: false }
    }

    /// The program, and all that it starts.
    pub fn scope(&self) -> Scope {
        Scope::BelowUs { helpers: self.helpers.clone() }
    }

    pub fn run(&mut self, mut command: Command) -> io::Result<Ended> {
        let inherited = inherited::at_start();
        let restore = || {
            inherited.restore();
            Ok(())
        };
        // SAFETY: `restore` only makes system calls, which is allowed after a fork.
        unsafe { command.pre_exec(restore) };
        let forwarder = Forwarder::new(self.helpers.clone());
        let start = Instant::now();
        let program = Pid::from_child(&command.spawn()?);
        let status = self.wait_for(program, forwarder);
        let end = Instant::now();
        while reap(program).1 && end.elapsed() < GRACE {
            thread::sleep(Duration::from_millis(2));
        }
        let survivors = if reap(program).1 { descendants() } else { Vec::new() };
        Ok(Ended { pid: program.as_raw_pid() as u32, status, wall: end - start, survivors })
    }

    fn wait_for(&mut self, program: Pid, mut forwarder: Forwarder) -> ExitStatus {
        let (mut stopped_by, mut was_asked_to_stop) = (None, false);
        loop {
            match reap(program).0 {
                Some(status) if status.exited() || status.signaled() => {
                    return ExitStatus::from_raw(status.as_raw());
                }
                Some(status) => stopped_by = status.stopping_signal(),
                None => {}
            }
            // A shell sees only us, so we must stop when the program does. The exception is a stop
            // aimed at the program alone, since whoever sent that will continue only the program.
            if let Some(signal) = stopped_by.take_if(|_| was_asked_to_stop || is_foreground_job()) {
                raise_with_default_action(signal);
            }
            let received = forwarder.forward_next(program);
            self.was_interrupted |= received & ENDING & !inherited::at_start().ignored != 0;
            was_asked_to_stop &= received & bit(libc::SIGCONT) == 0;
            was_asked_to_stop |= received & STOPPING != 0;
        }
    }
}

impl Drop for Supervisor {
    /// Lets Ctrl-Z stop us again. The other signals stay blocked, so that a second Ctrl-C does not
    /// cost the profile.
    fn drop(&mut self) {
        inherited::change_mask(libc::SIG_UNBLOCK, bit(libc::SIGTSTP));
    }
}

/// Whether a shell started us as a job, and has given us the terminal.
fn is_foreground_job() -> bool {
    let foreground =
        File::open("/dev/tty").ok().and_then(|tty| rustix::termios::tcgetpgrp(tty).ok());
    foreground == Some(process::getpid())
}

/// Sends us the signal with its default action. If that does not end us, this returns: at once, or
/// when we are continued.
fn raise_with_default_action(signal: i32) {
    inherited::set_handler(signal, Some(libc::SIG_DFL));
    // SAFETY: `raise` has no preconditions.
    unsafe { libc::raise(signal) };
    let mask = inherited::change_mask(libc::SIG_UNBLOCK, bit(signal));
    inherited::change_mask(libc::SIG_SETMASK, mask);
}

/// Reaps all children that have ended. Returns the latest change in the status of `program`, and
/// whether any child is left.
fn reap(program: Pid) -> (Option<WaitStatus>, bool) {
    let mut news = None;
    loop {
        match process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED | WaitOptions::CONTINUED) {
            Ok(Some((pid, status))) if pid == program => news = Some(status),
            Ok(Some(_)) => {}
            result => return (news, result.is_ok()),
        }
    }
}

fn descendants() -> Vec<u32> {
    let below = Walker::default().below(&[std::process::id() as i32], &[]);
    below.into_iter().map(|pid| pid as u32).collect()
}

/// The exit code that passes the child's status on. If a signal ended the child, it ends us here
/// too, so that a shell's loop stops at Ctrl-C.
pub fn end_like(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or(1) as u8);
    };
    // A core of ours would replace the program's.
    let _ = process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    let _ = process::set_dumpable_behavior(process::DumpableBehavior::NotDumpable);
    raise_with_default_action(signal);
    ExitCode::from(128 + signal as u8)
}

/// The CPU time of all processes that have run and ended under us, profiled or not.
pub fn cpu_nanos_of_all() -> u64 {
    // SAFETY: all-zero bytes are a valid rusage, which getrusage fills in.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    let nanos =
        |time: libc::timeval| time.tv_sec as u64 * 1_000_000_000 + time.tv_usec as u64 * 1000;
    nanos(usage.ru_utime) + nanos(usage.ru_stime)
}
