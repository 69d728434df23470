//! Files and folders. Call with signals blocked.

use core::ffi::{CStr, c_int};

use libc::AT_FDCWD;

use super::signal::{self, SignalSet};
use super::{Errno, Result, filled};
use crate::store::Path;

pub struct Descriptor(pub c_int);

impl Descriptor {
    pub fn open(path: &CStr, flags: c_int) -> Result<Self> {
        let flags = flags | libc::O_CLOEXEC | libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY;
        // SAFETY: the kernel only reads the path.
        unsafe { syscall!(SYS_openat, AT_FDCWD, path.as_ptr(), flags, 0o666) }.map(Self::owning)
    }

    pub fn in_memory() -> Result<Self> {
        // SAFETY: the kernel only reads the name.
        unsafe { syscall!(SYS_memfd_create, c"rgmon.pb".as_ptr(), libc::MFD_CLOEXEC) }
            .map(Self::owning)
    }

    pub(super) fn owning(number: usize) -> Self {
        Self(number as c_int)
    }

    /// A network file system may report a failed write only now.
    pub fn close(self) -> Result {
        let number = core::mem::ManuallyDrop::new(self).0;
        // SAFETY: the descriptor is ours, and is not closed again.
        unsafe { syscall!(SYS_close, number) }.map(drop)
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        let _ = Self(self.0).close();
    }
}

pub fn write_all(descriptor: c_int, mut bytes: &[u8]) -> Result {
    while !bytes.is_empty() {
        // SAFETY: the kernel only reads the bytes.
        match unsafe { syscall!(SYS_write, descriptor, bytes.as_ptr(), bytes.len()) } {
            Ok(0) => return Err(Errno(libc::EIO)),
            Ok(written) => bytes = &bytes[written.min(bytes.len())..],
            Err(Errno(libc::EINTR)) => {}
            Err(error) => {
                // These two come with a signal that would end the program.
                match error.0 {
                    libc::EPIPE => signal::discard_pending(SignalSet::of(libc::SIGPIPE)),
                    libc::EFBIG => signal::discard_pending(SignalSet::of(libc::SIGXFSZ)),
                    _ => {}
                }
                return Err(error);
            }
        }
    }
    Ok(())
}

pub fn would_block(descriptor: c_int) -> bool {
    let mut wish = libc::pollfd { fd: descriptor, events: libc::POLLOUT, revents: 0 };
    // SAFETY: the kernel fills in the one pollfd.
    unsafe { syscall!(SYS_poll, &raw mut wish, 1, 0) == Ok(0) }
}

pub fn status_of_open(descriptor: c_int) -> Result<libc::stat> {
    // SAFETY: the kernel fills in a stat.
    unsafe { filled(|status| syscall!(SYS_fstat, descriptor, status)) }
}

/// Does not follow a symlink.
pub fn status(path: &CStr) -> Result<libc::stat> {
    let flags = libc::AT_SYMLINK_NOFOLLOW;
    // SAFETY: the kernel reads the path and fills in a stat.
    unsafe { filled(|status| syscall!(SYS_newfstatat, AT_FDCWD, path.as_ptr(), status, flags)) }
}

pub fn rename(from: &CStr, to: &CStr, flags: u32) -> Result {
    let (from, to) = (from.as_ptr(), to.as_ptr());
    // SAFETY: the kernel only reads the paths.
    unsafe {
        match flags {
            0 => syscall!(SYS_rename, from, to),
            _ => syscall!(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, flags),
        }
    }
    .map(drop)
}

pub fn link(from: &CStr, to: &CStr) -> Result {
    // SAFETY: the kernel only reads the paths.
    unsafe { syscall!(SYS_link, from.as_ptr(), to.as_ptr()) }.map(drop)
}

pub fn remove(path: &CStr) -> Result {
    // SAFETY: the kernel only reads the path.
    unsafe { syscall!(SYS_unlink, path.as_ptr()) }.map(drop)
}

pub fn make_folder(path: &CStr, mode: u32) -> Result {
    // SAFETY: the kernel only reads the path.
    unsafe { syscall!(SYS_mkdir, path.as_ptr(), mode) }.map(drop)
}

/// Makes a folder and its missing parents. Whoever writes there next will learn if it failed.
pub fn make_folders(path: &[u8]) {
    let ends = (1..=path.len()).filter(|end| path.get(*end).is_none_or(|next| *next == b'/'));
    for end in ends {
        let _ = Path::from(&path[..end]).c_str().and_then(|folder| make_folder(folder, 0o777));
    }
}

pub fn current_folder(path: &mut Path) -> Result {
    // SAFETY: the kernel writes at most `room` bytes, and counts the closing NUL.
    unsafe { path.fill(|start, room| syscall!(SYS_getcwd, start, room).map(|length| length - 1)) }?;
    // Outside a chroot, the kernel's answer is no path.
    if path.bytes().starts_with(b"/") { Ok(()) } else { Err(Errno::MISSING) }
}

pub fn read_link(link: &CStr, path: &mut Path) -> Result {
    // SAFETY: the kernel writes at most `room` bytes.
    unsafe { path.fill(|start, room| syscall!(SYS_readlink, link.as_ptr(), start, room)) }
}
