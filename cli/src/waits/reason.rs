//! Works out a wait's kind and target from the system call and its arguments.

use foldhash::{HashMap, HashSet};
use libc::c_long;
use procfs::process::Status;

use super::descriptors::Descriptors;
use super::kernel::{Blocked, Origin, SystemCall, Task};
use super::restarted;
use crate::raw::WaitKind::{self, *};

/// Where glibc keeps the id of a lock's holder, in bytes from the word that is waited on: in a
/// `pthread_mutex_t`, and in a `pthread_rwlock_t` for a waiting reader and a waiting writer.
const MUTEX_OWNER: u64 = 8;
const RWLOCK_WRITER: [u64; 2] = [16, 12];
/// A robust or priority-inheriting mutex has the id in the word itself, under these two flags.
const FUTEX_WAITERS: u32 = 1 << 31;
const FUTEX_TID_MASK: u32 = (1 << 30) - 1;
const FUTEX_LOCK_PI2: i32 = 13;
const SYS_IO_PGETEVENTS: c_long = 333;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Reason {
    pub kind: WaitKind,
    pub target: String,
}

/// The address at which a lock stores the id of the thread that holds it.
#[derive(Clone, Copy)]
pub struct Holder(u64);

impl Holder {
    /// The holder, as a target, if there is one now.
    pub fn read(self, task: Task, neighbours: &Neighbours) -> Option<String> {
        neighbours.describe(u32::from_ne_bytes(task.read_array(self.0)?) & FUTEX_TID_MASK)
    }
}

/// The threads of a process, by the ids that the process knows. In a container, ours differ.
pub struct Neighbours {
    pid: i32,
    pub origin: Origin,
    /// The outermost watched process above this one.
    pub ancestor: Option<Origin>,
    own_ids: HashMap<i32, u32>,
    present: HashSet<u32>,
}

impl Neighbours {
    pub fn new(pid: i32) -> Self {
        let own_pid = innermost_id(Task { pid, tid: pid });
        let origin = Origin::of(pid, own_pid);
        Self {
            pid,
            origin,
            ancestor: None,
            own_ids: HashMap::default(),
            present: HashSet::default(),
        }
    }

    pub fn add(&mut self, tid: i32) {
        if self.origin.own_pid != self.pid as u32 {
            self.own_ids.insert(tid, innermost_id(Task { pid: self.pid, tid }));
        }
        self.present.insert(self.own_id(tid));
    }

    pub fn remove(&mut self, tid: i32) {
        self.present.remove(&self.own_id(tid));
        self.own_ids.remove(&tid);
    }

    /// The id that the process itself, and so its CPU profile, has for one of its threads.
    pub fn own_id(&self, tid: i32) -> u32 {
        self.own_ids.get(&tid).copied().unwrap_or(tid as u32)
    }

    fn has(&self, own_id: u32) -> bool {
        self.present.contains(&own_id)
    }

    /// `thread 123`, if that is a thread of this process.
    fn describe(&self, own_id: u32) -> Option<String> {
        self.has(own_id).then(|| format!("thread {own_id}"))
    }
}

fn innermost_id(task: Task) -> u32 {
    let status = task.read::<Status>("status");
    status.and_then(|status| status.nspid?.pop()).unwrap_or(task.tid) as u32
}

/// Why `task` is blocked, and for a lock, where to see who holds it.
pub fn of(
    task: Task,
    blocked: &Blocked,
    descriptors: &mut Descriptors,
    neighbours: &Neighbours,
) -> (Reason, Option<Holder>) {
    let (kind, target) = match blocked.call.map(|call| restarted::original(task, call)) {
        None if matches!(task.state(), Some('T' | 't')) => (Other, "stopped".into()),
        None => (Fault, String::new()),
        Some(SystemCall { number: libc::SYS_futex, arguments }) => {
            return futex(task, arguments, neighbours);
        }
        Some(call) => system_call(task, call, descriptors),
    };
    (Reason { kind, target }, None)
}

/// Locks, condition variables and joins all wait on a futex. The value that the thread expects in
/// it tells them apart: 2 is "locked, with waiters" in nearly every mutex, and a join expects the
/// other thread's id. [`refine_by_names`] corrects the rest.
fn futex(task: Task, arguments: [u64; 6], neighbours: &Neighbours) -> (Reason, Option<Holder>) {
    let [address, operation, expected, ..] = arguments;
    let (operation, expected) = (operation as i32, expected as u32);
    let is_private = operation & libc::FUTEX_PRIVATE_FLAG != 0;
    let offsets: &[u64] = match (operation & libc::FUTEX_CMD_MASK, expected) {
        (libc::FUTEX_LOCK_PI | FUTEX_LOCK_PI2, _) => &[0],
        (_, 4..) if !is_private && neighbours.has(expected) => {
            let target = neighbours.describe(expected).unwrap_or_default();
            return (Reason { kind: Thread, target }, None);
        }
        (_, FUTEX_WAITERS..) if neighbours.has(expected & FUTEX_TID_MASK) => &[0],
        (libc::FUTEX_WAIT, 2) => &[MUTEX_OWNER],
        (_, 2) => &[MUTEX_OWNER, RWLOCK_WRITER[0]],
        (libc::FUTEX_WAIT_BITSET, 3) => &RWLOCK_WRITER,
        _ => return (Reason { kind: Condition, target: String::new() }, None),
    };
    let mut holders = offsets.iter().map(|offset| Holder(address.wrapping_add(*offset)));
    let found = holders.find_map(|holder| Some((holder.read(task, neighbours)?, holder)));
    let (target, holder) = found.unzip();
    (Reason { kind: Lock, target: target.unwrap_or_default() }, holder)
}

/// Whether the runtime may make this call on the program's behalf. Any other wait in its code is its own.
pub fn is_wrapped(blocked: &Blocked) -> bool {
    use libc::*;
    let waits = [SYS_rt_sigsuspend, SYS_rt_sigtimedwait, SYS_ppoll, SYS_pselect6, SYS_epoll_pwait];
    let others = [SYS_epoll_pwait2, SYS_execve, SYS_execveat, SYS_mlockall];
    blocked.call.is_some_and(|call| waits.contains(&call.number) || others.contains(&call.number))
}

/// Corrects the kind of a futex wait by the `symbols` on its stack, innermost first.
pub fn refine_by_names<'a>(reason: &Reason, symbols: impl Iterator<Item = &'a str>) -> WaitKind {
    const FRAMES_OF_A_LIBRARY: usize = 6;
    const HINTS: [(&str, WaitKind); 13] = [
        ("lll_lock", Lock),
        ("pthread_mutex", Lock),
        ("pthread_rwlock", Lock),
        ("pthread_once", Lock),
        ("__cxa_guard", Lock),
        ("lock_contended", Lock),
        ("6RwLock", Lock),
        ("pthread_cond", Condition),
        ("pthread_barrier", Condition),
        ("7Condvar", Condition),
        ("pthread_join", Thread),
        ("pthread_clockjoin", Thread),
        ("pthread_timedjoin", Thread),
    ];
    let is_open_to_doubt = matches!(reason.kind, Lock | Condition) && reason.target.is_empty();
    let hint = |symbol: &str| HINTS.iter().find(|hint| symbol.contains(hint.0)).map(|hint| hint.1);
    let hinted = symbols.take(FRAMES_OF_A_LIBRARY).find_map(hint);
    hinted.filter(|_| is_open_to_doubt).unwrap_or(reason.kind)
}

// The constants keep the names that the kernel gives its calls.
#[allow(non_upper_case_globals)]
fn system_call(task: Task, call: SystemCall, descriptors: &mut Descriptors) -> (WaitKind, String) {
    use libc::*;
    let [first, second, third, ..] = call.arguments;
    let mut on = |kind: WaitKind, descriptor: u64| {
        let file = descriptors.describe(task, descriptor as i32);
        (if file.is_on_disk && matches!(kind, Read | Write) { Disk } else { kind }, file.name)
    };
    // Opening a FIFO or a terminal waits too, but for no disk.
    let on_path = |address: u64| {
        (if task.state() == Some('S') { Other } else { Disk }, read_path(task, address))
    };
    let plain = |kind: WaitKind, target: &str| (kind, target.to_owned());
    match call.number {
        SYS_nanosleep | SYS_clock_nanosleep => plain(Sleep, ""),
        SYS_read | SYS_readv | SYS_pread64 | SYS_preadv | SYS_preadv2 | SYS_recvfrom
        | SYS_recvmsg | SYS_recvmmsg | SYS_getdents64 | SYS_mq_timedreceive | SYS_splice
        | SYS_tee => on(Read, first),
        SYS_write | SYS_writev | SYS_pwrite64 | SYS_pwritev | SYS_pwritev2 | SYS_sendto
        | SYS_sendmsg | SYS_sendmmsg | SYS_sendfile | SYS_connect | SYS_mq_timedsend
        | SYS_vmsplice => on(Write, first),
        SYS_msgrcv => plain(Read, "message queue"),
        SYS_msgsnd => plain(Write, "message queue"),

        SYS_poll | SYS_ppoll if second == 0 => plain(Sleep, ""),
        SYS_select | SYS_pselect6 if first as i32 == 0 => plain(Sleep, ""),
        SYS_poll | SYS_ppoll if second == 1 => match task.read_array(first) {
            Some(descriptor) => on(Poll, i32::from_ne_bytes(descriptor) as u64),
            None => plain(Poll, ""),
        },
        SYS_poll | SYS_ppoll => (Poll, format!("{second} descriptors")),
        SYS_select | SYS_pselect6 => match only_selected(task, call) {
            Some(descriptor) => on(Poll, descriptor),
            None => plain(Poll, "several descriptors"),
        },
        SYS_epoll_wait | SYS_epoll_pwait | SYS_epoll_pwait2 => plain(Poll, "epoll"),
        SYS_io_uring_enter => plain(Poll, "io_uring"),
        SYS_accept | SYS_accept4 => on(Poll, first),

        SYS_fsync | SYS_fdatasync | SYS_syncfs | SYS_sync_file_range | SYS_fallocate
        | SYS_ftruncate | SYS_fstat | SYS_readahead | SYS_fadvise64 => on(Disk, first),
        SYS_copy_file_range => on(Disk, third),
        SYS_sync | SYS_msync | SYS_io_submit | SYS_io_getevents | SYS_IO_PGETEVENTS => {
            plain(Disk, "")
        }
        SYS_open | SYS_creat | SYS_stat | SYS_lstat | SYS_access | SYS_unlink | SYS_rename
        | SYS_mkdir | SYS_rmdir | SYS_truncate | SYS_link | SYS_readlink | SYS_execve => {
            on_path(first)
        }
        SYS_openat | SYS_openat2 | SYS_newfstatat | SYS_statx | SYS_faccessat | SYS_faccessat2
        | SYS_unlinkat | SYS_renameat | SYS_renameat2 | SYS_mkdirat | SYS_linkat
        | SYS_readlinkat => on_path(second),

        SYS_flock => on(Lock, first),
        SYS_fcntl if matches!(second as i32, F_SETLKW | F_OFD_SETLKW) => on(Lock, first),
        SYS_semop | SYS_semtimedop => plain(Lock, "System V semaphore"),
        SYS_futex_waitv => plain(Condition, ""),

        SYS_wait4 if first as i32 > 0 => (Child, format!("process {}", first as i32)),
        SYS_waitid if first as idtype_t == P_PID => (Child, format!("process {}", second as i32)),
        SYS_wait4 | SYS_waitid => plain(Child, "any child"),
        SYS_vfork | SYS_clone | SYS_clone3 => plain(Child, "a child's exec"),

        SYS_pause | SYS_rt_sigsuspend | SYS_rt_sigtimedwait => plain(Other, "a signal"),
        SYS_mmap | SYS_munmap | SYS_mremap | SYS_mprotect | SYS_madvise | SYS_brk | SYS_mlock => {
            plain(Other, "memory mappings")
        }
        SYS_ioctl | SYS_close => on(Other, first),
        number => (Other, format!("system call {number}")),
    }
}

/// The descriptor of a `select` that waits for just one.
fn only_selected(task: Task, call: SystemCall) -> Option<u64> {
    let [count, readable, writable, ..] = call.arguments;
    let count = u64::from(count as u32).min(libc::FD_SETSIZE as u64);
    let mut sets = [[0; libc::FD_SETSIZE / 8]; 2];
    for (set, address) in sets.iter_mut().zip([readable, writable]).filter(|it| it.1 != 0) {
        task.read_memory(address, &mut set[..count.div_ceil(8) as usize]).ok()?;
    }
    let is_set = |&bit: &u64| sets.iter().any(|set| set[bit as usize / 8] >> (bit % 8) & 1 == 1);
    let mut selected = (0..count).filter(is_set);
    selected.next().filter(|_| selected.next().is_none())
}

fn read_path(task: Task, address: u64) -> String {
    let mut bytes = [0; 512];
    let length = task.read_memory(address, &mut bytes).unwrap_or(0);
    let path = bytes[..length].split(|&byte| byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(path).into()
}
