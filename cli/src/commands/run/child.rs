//! Runs the program in our place: it gets our signals, and we end as it did.

use std::io;
use std::mem::MaybeUninit;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};
use std::time::{Duration, Instant};
use std::{fs, ptr, thread};

use rustix::process::{self, Resource, Rlimit, WaitOptions};

/// What people send to a program. Job control reaches the child through its process group.
const FORWARDED: [i32; 8] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGUSR1,
    libc::SIGUSR2,
    libc::SIGALRM,
    libc::SIGWINCH,
];

/// How long a helper process may outlive the program before it counts as a daemon.
const GRACE: Duration = Duration::from_millis(300);

/// Holds our signals back, to take them one at a time while waiting. No other thread may be
/// running when it is made.
pub struct Supervisor {
    watched: libc::sigset_t,
    original_mask: libc::sigset_t,
    original_child_action: libc::sighandler_t,
    /// Whether somebody has asked the program to end.
    pub was_interrupted: bool,
}

pub struct Ended {
    pub pid: u32,
    pub status: ExitStatus,
    pub wall: Duration,
    /// The processes that it left running.
    pub survivors: Vec<u32>,
}

impl Supervisor {
    pub fn new() -> Self {
        // Orphans then become our children, which is how a daemon is noticed.
        let _ = process::set_child_subreaper(Some(process::getpid()));
        let (mut watched, mut original_mask) = (MaybeUninit::uninit(), MaybeUninit::uninit());
        let real_time = libc::SIGRTMIN()..=libc::SIGRTMAX();
        // SAFETY: sigemptyset and sigprocmask initialise the sets before they are read.
        unsafe {
            libc::sigemptyset(watched.as_mut_ptr());
            for signal in FORWARDED.into_iter().chain(real_time).chain([libc::SIGCHLD]) {
                libc::sigaddset(watched.as_mut_ptr(), signal);
            }
            libc::sigprocmask(libc::SIG_BLOCK, watched.as_ptr(), original_mask.as_mut_ptr());
            Self {
                watched: watched.assume_init(),
                original_mask: original_mask.assume_init(),
                // If it were ignored, the child's status would be lost.
                original_child_action: libc::signal(libc::SIGCHLD, libc::SIG_DFL),
                was_interrupted: false,
            }
        }
    }

    pub fn run(&mut self, mut command: Command) -> io::Result<Ended> {
        let (mask, child_action) = (self.original_mask, self.original_child_action);
        // SAFETY: both calls are async-signal-safe, and use only copied values.
        unsafe {
            command.pre_exec(move || {
                libc::signal(libc::SIGCHLD, child_action);
                libc::sigprocmask(libc::SIG_SETMASK, &mask, ptr::null_mut());
                Ok(())
            });
        }
        let start = Instant::now();
        let pid = command.spawn()?.id();
        let status = loop {
            match reap(pid) {
                (Some(status), _) => break status,
                (None, _) => self.forward_next_signal(pid),
            }
        };
        let end = Instant::now();
        while reap(pid).1 && end.elapsed() < GRACE {
            thread::sleep(Duration::from_millis(2));
        }
        let survivors = if reap(pid).1 { children() } else { Vec::new() };
        Ok(Ended { pid, status, wall: end - start, survivors })
    }

    fn forward_next_signal(&mut self, child: u32) {
        // SAFETY: all-zero bytes are a valid siginfo_t. The child has not been reaped, so its id
        // is still its own.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            let signal = libc::sigwaitinfo(&self.watched, &mut info);
            if signal < 0 || signal == libc::SIGCHLD {
                return;
            }
            self.was_interrupted |= FORWARDED[..4].contains(&signal);
            // The terminal signals the whole group, except that a hang-up goes to the leader only.
            let leads_session = libc::getsid(0) == libc::getpid();
            let child_has_it = match info.si_code {
                libc::SI_KERNEL => {
                    signal != libc::SIGALRM && !(signal == libc::SIGHUP && leads_session)
                }
                _ => info.si_pid() == child as i32,
            };
            if !child_has_it {
                libc::kill(child as i32, signal);
            }
        }
    }
}

/// Reaps all that have ended. Gives the status of `child` if it is among them, and whether any
/// process is left.
fn reap(child: u32) -> (Option<ExitStatus>, bool) {
    let mut status = None;
    loop {
        match process::wait(WaitOptions::NOHANG) {
            Ok(Some((pid, ended))) if pid.as_raw_nonzero().get() == child as i32 => {
                status = Some(ExitStatus::from_raw(ended.as_raw()));
            }
            Ok(Some(_)) => {}
            result => return (status, result.is_ok()),
        }
    }
}

fn children() -> Vec<u32> {
    let parent_of = |pid: u32| procfs::process::Process::new(pid as i32).ok()?.stat().ok();
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    (entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()))
        .filter(|&pid| parent_of(pid).is_some_and(|stat| stat.ppid as u32 == std::process::id()))
        .collect()
}

/// Our own status for the child's. If a signal ended the child, it ends us here too, so that a
/// shell's loop stops at Ctrl-C.
pub fn end_like(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or(1) as u8);
    };
    // A core of ours would replace the program's.
    let _ = process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    let _ = process::set_dumpable_behavior(process::DumpableBehavior::NotDumpable);
    // SAFETY: all-zero bytes are an empty signal set, and no call keeps a pointer.
    unsafe {
        let mut only: libc::sigset_t = std::mem::zeroed();
        libc::sigaddset(&mut only, signal);
        libc::signal(signal, libc::SIG_DFL);
        libc::sigprocmask(libc::SIG_UNBLOCK, &only, ptr::null_mut());
        libc::raise(signal);
    }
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
