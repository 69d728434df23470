//! What the kernel tells of another thread: its clocks, its system call and its memory.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use procfs::FromRead;
use rustix::process::{Resource, getrlimit};
use rustix::time::{ClockId, clock_gettime};

use crate::process_tree::stat_of;

/// Nanoseconds on the monotonic clock.
pub fn now() -> u64 {
    read(ClockId::Monotonic)
}

fn read(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Asks that the calling thread get a CPU soon after it wakes, in return for short turns. That
/// needs no privilege, and kernels before 6.12 ignore it.
pub fn ask_for_short_turns() {
    // SAFETY: zeros are a valid `sched_attr`, which the kernel only reads.
    unsafe {
        let attributes = libc::sched_attr {
            size: size_of::<libc::sched_attr>() as u32,
            sched_flags: libc::SCHED_FLAG_KEEP_POLICY as u64,
            sched_nice: rustix::process::getpriority_process(None).unwrap_or(0),
            sched_runtime: 100_000,
            ..std::mem::zeroed()
        };
        libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
    }
}

/// The length of the ticks in which `/proc` gives some times.
pub fn tick_nanos() -> u64 {
    1_000_000_000 / rustix::param::clock_ticks_per_second()
}

/// The CPU time that the calling thread has used.
pub fn own_cpu_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}

/// Where a thread is blocked, from its `syscall` file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blocked {
    /// `None` outside a system call: in a page fault, or stopped by a signal.
    pub call: Option<SystemCall>,
    pub stack_pointer: u64,
    pub program_counter: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SystemCall {
    pub number: i64,
    pub arguments: [u64; 6],
}

/// A file in `/proc` that is read again and again. It stays open if descriptors are to spare.
pub struct ProcFile {
    path: PathBuf,
    file: Option<File>,
}

impl ProcFile {
    pub fn new(path: PathBuf) -> Self {
        Self { path, file: None }
    }

    /// Parses the file's present text, which must be short.
    pub fn parse<T>(&mut self, parse: impl FnOnce(&str) -> Option<T>) -> io::Result<T> {
        static LAST_KEPT: LazyLock<u64> =
            LazyLock::new(|| getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 4 * 3);
        let file = self.file.take().map_or_else(|| File::open(&self.path), Ok)?;
        let mut bytes = [0; 256];
        let length = file.read_at(&mut bytes, 0)?;
        self.file = Some(file).filter(|file| file.as_raw_fd() as u64 <= *LAST_KEPT);
        str::from_utf8(&bytes[..length])
            .ok()
            .and_then(parse)
            .ok_or(io::ErrorKind::InvalidData.into())
    }
}

/// The inner `None` is a thread that is running, or ready to.
pub fn parse_activity(text: &str) -> Option<Option<Blocked>> {
    let mut words = text.split_ascii_whitespace();
    let first = words.next()?;
    if first == "running" {
        return Some(None);
    }
    let number: i64 = first.parse().ok()?;
    let mut next = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
    let call = match number {
        ..0 => None,
        _ => Some(SystemCall {
            number,
            arguments: [next()?, next()?, next()?, next()?, next()?, next()?],
        }),
    };
    Some(Some(Blocked { call, stack_pointer: next()?, program_counter: next()? }))
}

/// A thread, by the ids that it has in our PID namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Task {
    pub pid: i32,
    pub tid: i32,
}

/// A process, as far as is needed to find it among those that wrote a profile. They sort by start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Origin {
    /// In clock ticks since the machine was started.
    start_ticks: u64,
    pid: i32,
    /// The id that the process knows. In a container, ours differs.
    pub own_pid: u32,
    /// Unknown for a process in a container.
    pub parent: Option<u32>,
}

impl Origin {
    pub fn of(pid: i32, own_pid: u32) -> Self {
        let stat = stat_of(pid);
        let parent = stat.as_ref().filter(|_| own_pid == pid as u32).map(|it| it.ppid as u32);
        Self { start_ticks: stat.map_or(0, |it| it.starttime), pid, own_pid, parent }
    }

    /// When it was forked, since the Unix epoch. That is rounded down to a clock tick.
    pub fn started_nanos(self) -> u64 {
        // In whole ticks, so that each command that looks at the process gets the same answer.
        static BOOT: LazyLock<u64> =
            LazyLock::new(|| read(ClockId::Realtime).saturating_sub(read(ClockId::Boottime)));
        (*BOOT / tick_nanos() + self.start_ticks) * tick_nanos()
    }
}

impl Task {
    pub fn path(self, entry: &str) -> PathBuf {
        format!("/proc/{}/task/{}/{entry}", self.pid, self.tid).into()
    }

    pub fn name(self) -> Option<String> {
        let bytes = fs::read(self.path("comm")).ok()?;
        Some(String::from_utf8_lossy(bytes.strip_suffix(b"\n")?).into())
    }

    /// The letter that `ps` shows, such as `R` for ready to run, or `D` for waiting on a device.
    pub fn state(self) -> Option<char> {
        let bytes = fs::read(self.path("stat")).ok()?;
        let name_end = bytes.iter().rposition(|&byte| byte == b')')?;
        bytes.get(name_end + 2).copied().map(char::from)
    }

    /// Parses one of its longer files. Its name is in them, and may hold any bytes.
    pub fn read<T: FromRead>(self, entry: &str) -> Option<T> {
        let bytes = fs::read(self.path(entry)).ok()?;
        T::from_read(String::from_utf8_lossy(&bytes).as_bytes()).ok()
    }

    /// How often it has given up its CPU to wait, and how often that was taken from it.
    pub fn switches(self) -> Option<(u64, u64)> {
        let bytes = fs::read(self.path("status")).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let field = |name| text.rsplit_once(name)?.1.split_ascii_whitespace().next()?.parse().ok();
        field("\nvoluntary_ctxt_switches:").zip(field("\nnonvoluntary_ctxt_switches:"))
    }

    /// Copies its memory up to the first unreadable page, and returns the number of bytes.
    pub fn read_memory(self, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let ours = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        let theirs = libc::iovec { iov_base: address as *mut libc::c_void, ..ours };
        // SAFETY: the kernel writes only to `buffer`, and takes `theirs` as an address over there.
        let length = unsafe { libc::process_vm_readv(self.tid, &ours, 1, &theirs, 1, 0) };
        length.try_into().map_err(|_| io::Error::last_os_error())
    }

    pub fn read_array<const N: usize>(self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        (self.read_memory(address, &mut bytes).ok()? == N).then_some(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_the_syscall_file_is_read() {
        assert_eq!(parse_activity("running\n"), Some(None));
        let fault = Blocked { call: None, stack_pointer: 0x7f0, program_counter: 0x40a };
        assert_eq!(parse_activity("-1 0x7f0 0x40a\n"), Some(Some(fault)));
        let call = Some(SystemCall { number: 7, arguments: [1, 2, 3, 4, 5, u64::MAX] });
        let text = "7 0x1 0x2 0x3 0x4 0x5 0xffffffffffffffff 0x7f0 0x40a\n";
        assert_eq!(parse_activity(text), Some(Some(Blocked { call, ..fault })));
        assert_eq!(parse_activity("7 0x1 0x2\n"), None);
    }
}
