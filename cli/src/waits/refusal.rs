//! Why a process may not be watched, and what would help.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::{fs, io};

use foldhash::HashSet;
use rustix::process::geteuid;

use super::kernel::Task;
use crate::text::units::counted;

/// Tells of each process once, and of those with the same cause in one sentence.
#[derive(Default)]
pub struct Refusals {
    known: HashSet<i32>,
    /// For each cause, the first process and how many others.
    untold: BTreeMap<String, (String, u64)>,
}

impl Refusals {
    pub fn add(&mut self, task: Task, error: &io::Error) {
        if self.known.insert(task.pid) {
            let first = format!("process {} ({})", task.pid, task.name().unwrap_or_default());
            let cause = Facts::of(task).explain(error);
            self.untold.entry(cause).and_modify(|(_, others)| *others += 1).or_insert((first, 0));
        }
    }

    pub fn includes(&self, pid: i32) -> bool {
        self.known.contains(&pid)
    }

    pub fn take(&mut self) -> Vec<String> {
        let sentence = |(cause, (first, others)): (String, (String, u64))| match others {
            0 => format!("cannot watch {first} for waits: {cause}"),
            _ => format!(
                "cannot watch {first} and {} for waits: {cause}",
                counted(others, "other", "others")
            ),
        };
        std::mem::take(&mut self.untold).into_iter().map(sentence).collect()
    }
}

/// What decides whether we may read another process's stack, which is the right to trace it.
#[derive(Clone, Copy, Default)]
struct Facts {
    we_are_root: bool,
    is_another_users: bool,
    /// It is set-uid, has changed its user, or has called `prctl(PR_SET_DUMPABLE, 0)`.
    is_undumpable: bool,
    /// The setting `kernel.yama.ptrace_scope`.
    yama_scope: u8,
}

impl Facts {
    fn of(task: Task) -> Self {
        let us = geteuid().as_raw();
        let owner = |entry: &str| fs::metadata(task.path(entry)).map_or(us, |file| file.uid());
        let yama = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
        Self {
            we_are_root: us == 0,
            is_another_users: owner("") != us,
            // The kernel gives the files of such a process to root, but not its folder.
            is_undumpable: owner("syscall") != owner(""),
            yama_scope: yama.trim().parse().unwrap_or(0),
        }
    }

    fn explain(self, error: &io::Error) -> String {
        let cause = match (error.kind(), self) {
            (io::ErrorKind::NotFound | io::ErrorKind::Unsupported, _) => {
                "this kernel or sandbox lacks `schedstat` or `syscall` in /proc, or \
                 process_vm_readv; use an ordinary Linux kernel"
            }
            (io::ErrorKind::PermissionDenied, Self { yama_scope: 3.., .. }) => {
                "kernel.yama.ptrace_scope is 3, which forbids it until the next boot"
            }
            (io::ErrorKind::PermissionDenied, Self { we_are_root: true, .. }) => {
                "root lacks CAP_SYS_PTRACE here, or a sandbox forbids it; start the container \
                 with --cap-add SYS_PTRACE, or run rgmon as the process's user"
            }
            (io::ErrorKind::PermissionDenied, Self { is_another_users: true, .. }) => {
                "it belongs to another user; run rgmon as that user, or as root"
            }
            (io::ErrorKind::PermissionDenied, Self { is_undumpable: true, .. }) => {
                "it is not dumpable, as it is set-uid, changed its user or asked for that; run \
                 rgmon as root"
            }
            (io::ErrorKind::PermissionDenied, Self { yama_scope: 2, .. }) => {
                "kernel.yama.ptrace_scope is 2, so only root may; run rgmon as root"
            }
            (io::ErrorKind::PermissionDenied, Self { yama_scope: 1, .. }) => {
                "kernel.yama.ptrace_scope is 1, so only its ancestors may; start it with \
                 `rgmon run --wall`, or run rgmon as root"
            }
            (io::ErrorKind::PermissionDenied, _) => {
                "a sandbox or security module forbids tracing it; in a container, add \
                 --cap-add SYS_PTRACE"
            }
            _ => return crate::files::cause(error),
        };
        cause.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn yama_is_blamed_only_where_nothing_else_is_in_the_way() {
        let denied = io::Error::from_raw_os_error(libc::EPERM);
        let yama = Facts { yama_scope: 1, ..Facts::default() };
        assert!(yama.explain(&denied).contains("rgmon run --wall"));
        assert!(Facts { is_another_users: true, ..yama }.explain(&denied).contains("another user"));
        assert!(Facts { we_are_root: true, ..yama }.explain(&denied).contains("CAP_SYS_PTRACE"));
        assert!(Facts::default().explain(&denied).contains("sandbox"));
    }
}
