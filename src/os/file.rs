//! Files and folders.

use core::ffi::{CStr, c_int};

use rustix::event::{PollFd, PollFlags, Timespec};
pub use rustix::fd::{AsFd, BorrowedFd};
use rustix::fd::{IntoRawFd, OwnedFd};
use rustix::fs::{self, AtFlags, CWD, FlockOperation, MemfdFlags, Mode};
pub use rustix::fs::{OFlags, RenameFlags, Stat};

use super::signal::{self, SignalSet};
use super::{Errno, Path, Result};
use crate::arch;

/// An open file, which is closed when dropped. It does not call libc's `close`, as `OwnedFd` may.
pub struct Descriptor(c_int);

impl Descriptor {
    /// Never follows a symlink, waits for a pipe's other end, or takes a terminal.
    pub fn open(path: &CStr, flags: OFlags) -> Result<Self> {
        let flags = flags | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY;
        Ok(fs::openat(CWD, path, flags, Mode::from_raw_mode(0o666))?.into())
    }

    /// A handle that only names the file. Closing it does not release the process's locks on that.
    pub fn locate(path: &CStr) -> Result<Self> {
        Ok(fs::openat(CWD, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?.into())
    }

    pub fn in_memory() -> Result<Self> {
        Ok(fs::memfd_create(c"rgmon.pb", MemfdFlags::CLOEXEC)?.into())
    }

    /// Closes it now, since a network file system may report a failed write only then.
    pub fn close(self) -> Result {
        let number = core::mem::ManuallyDrop::new(self).0;
        // SAFETY: the descriptor is ours, and is not closed again.
        unsafe { syscall!(SYS_close, number) }.map(drop)
    }
}

impl From<OwnedFd> for Descriptor {
    fn from(owned: OwnedFd) -> Self {
        Self(owned.into_raw_fd())
    }
}

impl AsFd for Descriptor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: it is open until `self` is dropped.
        unsafe { BorrowedFd::borrow_raw(self.0) }
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        let _ = Self(self.0).close();
    }
}

/// Runs `work` so that it can open a file even if the process has used up its descriptors.
///
/// It then runs in a short-lived thread that has a copy of the descriptor table, and has closed its
/// copy of descriptor 0. The program's own descriptors and file locks are not touched.
///
/// # Safety
/// Signals are blocked, and `work` does not depend on its thread's id.
pub unsafe fn with_a_free_descriptor(mut work: &mut dyn FnMut()) {
    unsafe extern "C" fn in_thread(work: *mut core::ffi::c_void) {
        drop(Descriptor(0));
        // SAFETY: the caller passes a pointer to this type, and sleeps until we have ended.
        unsafe { (*work.cast::<&mut dyn FnMut()>())() };
    }

    use libc::{CLONE_FS, CLONE_SIGHAND, CLONE_THREAD, CLONE_VFORK, CLONE_VM};
    let flags = CLONE_VM | CLONE_VFORK | CLONE_FS | CLONE_SIGHAND | CLONE_THREAD;
    let is_full = matches!(Descriptor::open(c"/", OFlags::PATH), Err(Errno(libc::EMFILE)));
    let argument = (&raw mut work).cast();
    // SAFETY: `in_thread` is given the type that it expects, and inherits the blocked signals.
    if !is_full || unsafe { arch::rgmon_run_in_clone(flags.into(), in_thread, argument) } < 0 {
        work();
    }
}

pub fn standard_error() -> BorrowedFd<'static> {
    // SAFETY: if the program has closed it, calls on it merely fail.
    unsafe { BorrowedFd::borrow_raw(libc::STDERR_FILENO) }
}

/// A failed write never raises SIGPIPE or SIGXFSZ, either of which would end the program.
pub fn write_all(file: BorrowedFd, mut bytes: &[u8]) -> Result {
    signal::while_blocked(SignalSet::from(&[libc::SIGPIPE, libc::SIGXFSZ]), || {
        while !bytes.is_empty() {
            match rustix::io::write(file, bytes).map_err(Errno::from) {
                Ok(0) => return Err(Errno(libc::EIO)),
                Ok(written) => bytes = &bytes[written.min(bytes.len())..],
                Err(Errno(libc::EINTR)) => {}
                Err(error) => {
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
    })
}

/// Reads until `room` is full or the file ends, and returns how many bytes that gave.
pub fn read(file: &Descriptor, room: &mut [u8]) -> Result<usize> {
    let mut length = 0;
    while length < room.len() {
        match rustix::io::read(file, &mut room[length..]).map_err(Errno::from) {
            Ok(0) => break,
            Ok(more) => length += more,
            Err(Errno(libc::EINTR)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(length)
}

/// True if a write would have to wait, as for a full pipe.
pub fn would_block(file: BorrowedFd) -> bool {
    let mut wanted = [PollFd::from_borrowed_fd(file, PollFlags::OUT)];
    rustix::event::poll(&mut wanted, Some(&Timespec::default())) == Ok(0)
}

pub fn status_of_open(file: BorrowedFd) -> Result<Stat> {
    Ok(fs::fstat(file)?)
}

/// Whether a descriptor of the program's is a pipe, a socket, a terminal or the like, and not on a disk.
pub fn is_stream(descriptor: c_int) -> bool {
    // SAFETY: the kernel checks the descriptor, and fills in a stat.
    unsafe { super::filled(|status| syscall!(SYS_fstat, descriptor, status)) }.is_ok_and(
        |status: libc::stat| {
            ![libc::S_IFREG, libc::S_IFDIR, libc::S_IFBLK]
                .contains(&(status.st_mode & libc::S_IFMT))
        },
    )
}

/// An open file that is locked against other processes, until this is dropped or the process dies.
pub struct Locked(pub Descriptor);

impl Locked {
    /// Creates the file if it is missing. Fails with `EAGAIN` if another process has the lock.
    pub fn open(path: &CStr) -> Result<Self> {
        // NFS locks only a file that is open for writing. Another user's file may not be.
        let file =
            Descriptor::open(path, OFlags::RDWR | OFlags::CREATE).or_else(|error| match error {
                Errno(libc::EACCES) => Descriptor::open(path, OFlags::RDONLY | OFlags::CREATE),
                _ => Err(error),
            })?;
        fs::flock(&file, FlockOperation::NonBlockingLockExclusive)?;
        Ok(Self(file))
    }
}

impl Drop for Locked {
    /// Closing would not be enough if another thread has forked meanwhile.
    fn drop(&mut self) {
        let _ = fs::flock(&self.0, FlockOperation::Unlock);
    }
}

pub fn is_regular(status: &Stat) -> bool {
    status.st_mode & libc::S_IFMT == libc::S_IFREG
}

/// Does not follow a symlink.
pub fn status(path: &CStr) -> Result<Stat> {
    Ok(fs::statat(CWD, path, AtFlags::SYMLINK_NOFOLLOW)?)
}

/// Makes an NFS client ask its server which file has this name now, where it would go by its cache.
/// It does that for a name that is about to be created, and this link can never be made.
pub fn look_up_afresh(path: &CStr) {
    let _ = link(path, path);
}

/// Without flags it makes the older call, which more sandboxes allow.
pub fn rename(from: &CStr, to: &CStr, flags: RenameFlags) -> Result {
    match flags.is_empty() {
        true => Ok(fs::rename(from, to)?),
        false => Ok(fs::renameat_with(CWD, from, CWD, to, flags)?),
    }
}

pub fn link(from: &CStr, to: &CStr) -> Result {
    Ok(fs::link(from, to)?)
}

pub fn remove(path: &CStr) -> Result {
    Ok(fs::unlink(path)?)
}

pub fn make_folder(path: &CStr, mode: u32) -> Result {
    Ok(fs::mkdir(path, Mode::from_raw_mode(mode))?)
}

/// Makes a folder and its missing parents. A failure shows when a file is next written there.
pub fn make_folders(path: &[u8]) {
    let ends = (1..=path.len()).filter(|end| path.get(*end).is_none_or(|next| *next == b'/'));
    for end in ends {
        let _ = Path::from(&path[..end]).c_str().and_then(|folder| make_folder(folder, 0o777));
    }
}

pub fn current_folder(path: &mut Path) -> Result {
    // SAFETY: the kernel writes at most `room` bytes, and counts the closing NUL.
    unsafe { path.fill(|start, room| syscall!(SYS_getcwd, start, room).map(|length| length - 1)) }?;
    // For a folder outside the process's root, the kernel gives "(unreachable)/...".
    if path.bytes().starts_with(b"/") { Ok(()) } else { Err(Errno::MISSING) }
}

pub fn read_link(link: &CStr, path: &mut Path) -> Result {
    // SAFETY: the kernel writes at most `room` bytes.
    unsafe {
        path.fill(|start, room| {
            syscall!(SYS_readlinkat, libc::AT_FDCWD, link.as_ptr(), start, room)
        })
    }
}
