//! Facts about this process and thread.

use core::ffi::c_char;

use super::{Errno, Result, bytes_of, filled};

pub fn pid() -> Result<u32> {
    // SAFETY: takes no arguments.
    unsafe { syscall!(SYS_getpid) }.map(|pid| pid as u32)
}

pub fn parent() -> Result<u32> {
    // SAFETY: takes no arguments.
    unsafe { syscall!(SYS_getppid) }.map(|pid| pid as u32)
}

/// Padded with zeros.
pub fn host_name() -> [u8; 65] {
    // SAFETY: the kernel fills in a utsname.
    unsafe { filled(|names| syscall!(SYS_uname, names)) }
        .map_or([0; _], |names: libc::utsname| names.nodename.map(|byte| byte as u8))
}

pub fn tid() -> Result<u32> {
    // SAFETY: takes no arguments.
    unsafe { syscall!(SYS_gettid) }.map(|tid| tid as u32)
}

/// A number that other processes cannot guess.
pub fn random() -> Result<u64> {
    // SAFETY: the kernel fills in 8 bytes.
    unsafe { filled(|word| syscall!(SYS_getrandom, word, 8, libc::GRND_NONBLOCK)) }
}

pub fn effective_uid() -> Result<u32> {
    // SAFETY: takes no arguments.
    unsafe { syscall!(SYS_geteuid) }.map(|uid| uid as u32)
}

/// The soft limit on a resource. It is `u64::MAX` if there is none, or if a sandbox withholds it.
pub fn limit(resource: u32) -> u64 {
    // SAFETY: the kernel fills in an rlimit.
    unsafe { filled(|limit| syscall!(SYS_prlimit64, 0, resource, 0, limit)) }
        .map_or(u64::MAX, |limit: libc::rlimit| limit.rlim_cur)
}

/// False wherever the ids may be wrong: in a `vfork` child, or a sandbox that withholds them.
pub fn thread_is_gone(process: u32, thread: u32) -> bool {
    // SAFETY: signal 0 is never delivered.
    let probe = unsafe { syscall!(SYS_tgkill, process, thread, 0) };
    probe == Err(Errno(libc::ESRCH)) && pid() == Ok(process) && tid().is_ok()
}

/// Padded with zeros.
pub fn thread_name() -> [u8; 16] {
    // SAFETY: the kernel fills in 16 bytes.
    unsafe { filled(|name| syscall!(SYS_prctl, libc::PR_GET_NAME, name)) }.unwrap_or_default()
}

/// Whether the calling thread has a seccomp filter, which may kill it for any unusual system call.
pub fn is_filtered() -> bool {
    // SAFETY: this request takes no pointer.
    let mode = unsafe { syscall!(SYS_prctl, libc::PR_GET_SECCOMP) };
    // A kernel without seccomp gives EINVAL. Any other error is a filter's.
    !matches!(mode, Ok(0) | Err(Errno::INVALID))
}

pub fn exit(status: i32) -> ! {
    loop {
        // SAFETY: ends the process, or at least the thread.
        let _ = unsafe { syscall!(SYS_exit_group, status).or_else(|_| syscall!(SYS_exit, status)) };
    }
}

/// An entry of the auxiliary vector, or 0.
pub fn auxiliary(key: u64) -> usize {
    let errno = Errno::current();
    // SAFETY: only reads what the kernel passed to the program.
    let value = unsafe { libc::getauxval(key) };
    errno.make_current();
    value as usize
}

/// The executable's program headers, as the kernel has mapped them.
pub fn program_headers() -> &'static [libc::Elf64_Phdr] {
    match auxiliary(libc::AT_PHDR) {
        0 => &[],
        // SAFETY: the kernel says that they are mapped there.
        start => unsafe {
            core::slice::from_raw_parts(start as *const _, auxiliary(libc::AT_PHNUM))
        },
    }
}

/// False for a static program.
pub fn is_dynamic() -> bool {
    program_headers().iter().any(|header| header.p_type == libc::PT_INTERP)
}

/// True in a set-uid program, or one with like privileges.
pub fn is_privileged() -> bool {
    auxiliary(libc::AT_SECURE) != 0
}

/// Null until libc has been initialised, and after `clearenv`.
pub fn environment() -> *const *const c_char {
    unsafe extern "C" {
        static environ: *const *const c_char;
    }
    // SAFETY: reads one pointer.
    unsafe { (&raw const environ).read_volatile() }
}

/// # Safety
/// `list` is null or like `argv`, and stays unchanged while the strings are in use.
pub unsafe fn strings<'a>(list: *const *const c_char) -> impl Iterator<Item = &'a [u8]> + Clone {
    // SAFETY: the walk ends at the list's null pointer.
    (0..).map_while(move |index| unsafe { bytes_of(*list.wrapping_add(index).as_ref()?) })
}
