//! Runs a program as Docker does by default: with perf events refused, and so on the tick alone.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter, sock_fprog};

pub(crate) fn refuse_perf_events(command: &mut Command) {
    let rule = |code: u32, skipped_if_not, k| sock_filter {
        code: code as u16,
        jt: 0,
        jf: skipped_if_not,
        k,
    };
    let mut rules = [
        rule(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        rule(BPF_JMP | BPF_JEQ | BPF_K, 1, libc::SYS_perf_event_open as u32),
        rule(BPF_RET | BPF_K, 0, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
        rule(BPF_RET | BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let confine = move || {
        let filter = sock_fprog { len: rules.len() as u16, filter: rules.as_mut_ptr() };
        // SAFETY: the kernel only reads the filter. Root keeps its set-uid programs working.
        let is_confined = unsafe {
            (libc::geteuid() == 0 || libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0)
                && libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &filter) == 0
        };
        if is_confined { Ok(()) } else { Err(io::Error::last_os_error()) }
    };
    // SAFETY: the closure only makes system calls.
    unsafe { command.pre_exec(confine) };
}
