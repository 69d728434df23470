//! Writes a file atomically, by way of a temporary file and a rename, so that a reader sees the old
//! file or the new one. Where that is refused, it writes in place.

use core::ffi::CStr;
use core::fmt::Write;

use crate::os::file::{self, AsFd, Descriptor, OFlags, RenameFlags};
use crate::os::{Errno, Path, Result, clock};
use crate::output::encode::Sink;
use crate::state;

/// Writes all of a file's bytes, each time that it is called.
pub type Content<'a> = &'a dyn Fn(Sink) -> Result;

/// A file's device, inode and size. They tell a file that this process wrote from another process's
/// file of the same name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Identity(u64, u64, i64);

impl Identity {
    pub fn of(status: file::Stat) -> Self {
        Self(status.st_dev, status.st_ino, status.st_size)
    }
}

/// Writes `content` to `target`, and returns the new file's identity if the kernel tells it. Fails
/// with `EEXIST` if the name is taken and may not be replaced.
#[inline(never)]
pub fn put(target: &CStr, content: Content, may_replace: bool) -> Result<Option<Identity>> {
    let in_place = || {
        write(
            target,
            content,
            if may_replace {
                OFlags::CREATE | OFlags::TRUNC
            } else {
                OFlags::CREATE | OFlags::EXCL
            },
        )
    };
    // Probe whether a sandbox refuses renaming or removing, which would leave a temporary file
    // behind. Where the calls are allowed, an empty path gives ENOENT.
    if [file::rename(c"", c"", RenameFlags::empty()), file::remove(c"")] != [Err(Errno::MISSING); 2]
    {
        return in_place();
    }
    let mut temporary = Path::new();
    // Processes in different containers, or on different hosts, may share a folder and a PID.
    let (pid, now, stack) = (state::pid(), clock::monotonic(), target.as_ptr() as usize >> 12);
    let _ = write!(temporary.push(split(target).0), ".rgmon-{pid}-{now:x}-{stack:x}");
    let temporary = temporary.c_str()?;

    let identity = match write(temporary, content, OFlags::CREATE | OFlags::EXCL) {
        // The file may be writable although its folder is not.
        Err(denied @ Errno(libc::EACCES)) if may_replace => {
            return write(target, content, OFlags::TRUNC).or(Err(denied));
        }
        written => written?,
    };
    let moved =
        if may_replace { replace(temporary, target) } else { rename_if_free(temporary, target) };
    let _ = file::remove(temporary);
    match moved {
        Err(Errno(libc::EPERM | libc::EACCES | libc::EBUSY | libc::ENOSYS | libc::EOPNOTSUPP)) => {
            in_place()
        }
        moved => moved.map(|()| identity),
    }
}

/// The folder with its last slash, and the name.
fn split(path: &CStr) -> (&[u8], &[u8]) {
    let bytes = path.to_bytes();
    bytes.split_at(bytes.iter().rposition(|byte| *byte == b'/').map_or(0, |slash| slash + 1))
}

/// Sets `hidden` to a name that belongs with `target`.
pub fn name_beside<'a>(target: &CStr, hidden: &'a mut Path) -> &'a mut Path {
    let (folder, name) = split(target);
    hidden.push(folder).push(b".rgmon-").push(name)
}

pub fn write(path: &CStr, content: Content, flags: OFlags) -> Result<Option<Identity>> {
    let opened = Descriptor::open(path, OFlags::WRONLY | flags)?;
    let written = content(&mut |bytes| file::write_all(opened.as_fd(), bytes));
    let identity = file::status_of_open(opened.as_fd()).ok().map(Identity::of);
    let outcome = written.and(opened.close());
    if outcome.is_err() && flags.contains(OFlags::EXCL) {
        let _ = file::remove(path);
    }
    outcome.map(|()| identity)
}

pub fn replace(temporary: &CStr, target: &CStr) -> Result {
    // Renaming over a file makes ext4 flush it, which takes milliseconds. An exchange does not.
    let is_file = file::status(target).is_ok_and(|status| file::is_regular(&status));
    if is_file && file::rename(temporary, target, RenameFlags::EXCHANGE).is_ok() {
        return Ok(());
    }
    file::rename(temporary, target, RenameFlags::empty())
}

/// Fails with `EEXIST` if the new name is taken.
pub fn rename_if_free(from: &CStr, to: &CStr) -> Result {
    match file::rename(from, to, RenameFlags::NOREPLACE) {
        Err(error) if error != Errno::EXISTS => file::link(from, to).inspect(|()| {
            let _ = file::remove(from);
        }),
        renamed => renamed,
    }
}
