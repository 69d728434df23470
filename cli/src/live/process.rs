//! A handle on another process that stays true when its PID is reused.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

use procfs::FromRead;
use procfs::process::{MemoryMaps, Stat, Status};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::Pid;
use rustix::time::{ClockId, clock_gettime};

use super::refusal::Refusal;
use crate::process_tree::Walker;

pub struct Process {
    pub pid: i32,
    /// The kernel's short name for it, safe to print.
    pub name: String,
    /// `/proc/PID`. It refers to this process alone, for reading and as a pidfd.
    folder: OwnedFd,
    started_ticks: u64,
}

/// The kernel's `siginfo_t` as `sigqueue` fills it in. libc's type has no public fields for this.
#[repr(C)]
struct QueuedSignal {
    number: i32,
    errno: i32,
    code: i32,
    padding: i32,
    sender_pid: i32,
    sender_uid: u32,
    value: u64,
    unused: [u64; 12],
}

const _: () = assert!(size_of::<QueuedSignal>() == size_of::<libc::siginfo_t>());

impl Process {
    /// Opens the process with this id, or the one that has a thread with this id.
    pub fn open(pid: i32) -> Result<Self, Refusal> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let folder = rustix::fs::open(format!("/proc/{pid}"), flags, Mode::empty())
            .map_err(|error| why_not_in_proc(pid, error))?;
        let mut process = Self { pid, name: String::new(), folder, started_ticks: 0 };
        let owner = process.parse::<Status>("status")?.tgid;
        if owner != pid {
            return Self::open(owner);
        }
        let stat: Stat = process.parse("stat")?;
        process.name = stat.comm.replace(char::is_control, "?");
        process.started_ticks = stat.starttime;
        Ok(process)
    }

    /// The same for the whole life of one process, and for no other.
    pub fn identity(&self) -> (i32, u64) {
        (self.pid, self.started_ticks)
    }

    /// Its arguments joined by spaces, or its name if they cannot be read.
    pub fn command_line(&self) -> String {
        let words = self.read("cmdline").ok().filter(|words| !words.is_empty());
        words.map_or(self.name.clone(), |it| {
            String::from_utf8_lossy(&it).replace('\0', " ").trim_end().into()
        })
    }

    pub fn age(&self) -> Duration {
        let started = self.started_ticks as f64 / rustix::param::clock_ticks_per_second() as f64;
        let now = Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default();
        now.saturating_sub(Duration::from_secs_f64(started))
    }

    /// The path of an entry in `/proc`, for code that cannot take an open file.
    pub fn proc_path(&self, entry: impl AsRef<Path>) -> PathBuf {
        Path::new(&format!("/proc/{}", self.pid)).join(entry)
    }

    /// Opens an entry of `/proc/PID` or an absolute path, without waiting should it be a FIFO.
    pub fn open_entry(&self, entry: impl AsRef<Path>) -> io::Result<File> {
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
        Ok(rustix::fs::openat(&self.folder, entry.as_ref(), flags, Mode::empty())?.into())
    }

    pub fn read(&self, entry: &str) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open_entry(entry)?.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub fn parse<T: FromRead>(&self, entry: &str) -> io::Result<T> {
        // Names and paths may be any bytes, but the parsers want UTF-8.
        let bytes = self.read(entry)?;
        T::from_read(String::from_utf8_lossy(&bytes).as_bytes()).map_err(io::Error::other)
    }

    /// The threads that have not ended. The main thread may end before the others.
    pub fn live_threads(&self) -> impl Iterator<Item = Stat> {
        let tasks = std::fs::read_dir(self.proc_path("task")).into_iter().flatten().flatten();
        tasks
            .filter_map(|task| {
                self.parse(&format!("task/{}/stat", task.file_name().display())).ok()
            })
            .filter(|thread: &Stat| !matches!(thread.state, 'Z' | 'X'))
    }

    /// A live thread's folder below `/proc/PID`: an ended main thread shows no memory or files.
    pub fn live_task(&self) -> Result<String, Refusal> {
        let thread = self.live_threads().next().ok_or(Refusal::Ended)?;
        Ok(format!("task/{}", thread.pid))
    }

    /// The path of an entry that only a live thread shows.
    pub fn task_path(&self, entry: &str) -> PathBuf {
        self.proc_path(self.live_task().unwrap_or_default()).join(entry)
    }

    pub fn executable(&self) -> io::Result<File> {
        self.open_entry(self.task_path("exe"))
    }

    /// `None` if we may not read them.
    pub fn maps(&self) -> Result<Option<MemoryMaps>, Refusal> {
        match self.parse(&format!("{}/maps", self.live_task()?)) {
            Ok(maps) => Ok(Some(maps)),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Checks our right to signal it, with signal 0, which sends nothing.
    pub fn check_may_signal(&self) -> Result<(), Refusal> {
        self.queue_signal(0, 0)
    }

    pub fn queue_signal(&self, number: i32, value: u64) -> Result<(), Refusal> {
        let signal = QueuedSignal {
            number,
            errno: 0,
            code: libc::SI_QUEUE,
            padding: 0,
            sender_pid: rustix::process::getpid().as_raw_pid(),
            // The runtime compares this with the socket's owner, which is the effective user.
            sender_uid: rustix::process::geteuid().as_raw(),
            value,
            unused: [0; 12],
        };
        let (folder, signal) = (self.folder.as_raw_fd(), &raw const signal);
        // SAFETY: `signal` points to a whole siginfo_t, which the kernel only reads.
        if unsafe { libc::syscall(libc::SYS_pidfd_send_signal, folder, number, signal, 0) } == 0 {
            return Ok(());
        }
        // Kernels before 5.1 lack that call, and some sandboxes refuse it. The folder can be read
        // only while the PID is still this process's.
        self.read("stat")?;
        // SAFETY: as above.
        if unsafe { libc::syscall(libc::SYS_rt_sigqueueinfo, self.pid, number, signal) } == 0 {
            return Ok(());
        }
        Err(io::Error::last_os_error().into())
    }

    /// Children, their children and so on, other than this command. Parents come first.
    pub fn descendants(&self) -> Result<Vec<Process>, Refusal> {
        if self.live_task().is_err() {
            // Its id may be another process's by now.
            return Ok(Vec::new());
        }
        let (us, mut found) = (std::process::id() as i32, Vec::new());
        for pid in Walker::default().below(&[self.pid], &[us]) {
            match Self::open(pid) {
                Ok(process) => found.push(process),
                Err(fault @ Refusal::System(_)) => return Err(fault),
                Err(_) => {}
            }
        }
        Ok(found)
    }
}

/// A `/proc` mounted with `hidepid` shows other users' processes as missing.
fn why_not_in_proc(pid: i32, error: Errno) -> Refusal {
    match Pid::from_raw(pid).map(rustix::process::test_kill_process) {
        Some(Err(Errno::PERM)) => Refusal::Forbidden,
        Some(Ok(())) => Refusal::System(io::Error::other(format!("/proc/{pid}: {error}"))),
        _ => Refusal::Missing,
    }
}

impl fmt::Display for Process {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "process {} ({})", self.pid, self.name)
    }
}

/// Whether a signal mask from `/proc` holds this signal.
pub fn has_signal(mask: u64, number: i32) -> bool {
    mask >> (number - 1) & 1 == 1
}
