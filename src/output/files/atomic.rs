//! Puts bytes under a name, so that a reader sees the old file or the new one.

use core::ffi::CStr;
use core::fmt::Write;

use libc::{O_CREAT, O_EXCL, O_TRUNC, O_WRONLY};

use crate::os::file::{self, Descriptor};
use crate::os::{Errno, Result, clock};
use crate::state;
use crate::store::Path;

/// Tells a file that this process wrote from another of the same name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Identity(u64, u64, i64);

impl Identity {
    pub fn of(status: libc::stat) -> Self {
        Self(status.st_dev, status.st_ino, status.st_size)
    }
}

/// Fails with `EEXIST` if the name is taken and may not be replaced.
#[inline(never)]
pub fn put(target: &CStr, bytes: &[u8], may_replace: bool) -> Result<Option<Identity>> {
    let in_place =
        || write(target, bytes, if may_replace { O_CREAT | O_TRUNC } else { O_CREAT | O_EXCL });
    // Under a sandbox, a temporary file could be neither renamed nor removed.
    if [file::rename(c"", c"", 0), file::remove(c"")] != [Err(Errno::MISSING); 2] {
        return in_place();
    }
    let folder =
        target.to_bytes().iter().rposition(|byte| *byte == b'/').map_or(0, |slash| slash + 1);
    let mut temporary = Path::from(&target.to_bytes()[..folder]);
    // Processes in different containers may share both a folder and a PID.
    let _ = write!(
        temporary,
        ".rgmon-{}-{:x}-{:x}",
        state::pid(),
        clock::monotonic(),
        target.as_ptr() as usize >> 12
    );
    let temporary = temporary.c_str()?;

    let identity = match write(temporary, bytes, O_CREAT | O_EXCL) {
        // The file may be writable although its folder is not.
        Err(denied @ Errno(libc::EACCES)) if may_replace => {
            return write(target, bytes, O_TRUNC).or(Err(denied));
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

fn write(path: &CStr, bytes: &[u8], flags: i32) -> Result<Option<Identity>> {
    let opened = Descriptor::open(path, O_WRONLY | flags)?;
    let written = file::write_all(opened.0, bytes);
    let identity = file::status_of_open(opened.0).ok().map(Identity::of);
    let outcome = written.and(opened.close());
    if outcome.is_err() && flags & O_EXCL != 0 {
        let _ = file::remove(path);
    }
    outcome.map(|()| identity)
}

fn replace(temporary: &CStr, target: &CStr) -> Result {
    // Renaming over a file makes ext4 flush it, which takes milliseconds. An exchange does not.
    let is_file =
        file::status(target).is_ok_and(|status| status.st_mode & libc::S_IFMT == libc::S_IFREG);
    if is_file && file::rename(temporary, target, libc::RENAME_EXCHANGE).is_ok() {
        return Ok(());
    }
    file::rename(temporary, target, 0)
}

fn rename_if_free(temporary: &CStr, target: &CStr) -> Result {
    match file::rename(temporary, target, libc::RENAME_NOREPLACE) {
        Err(error) if error != Errno::EXISTS => file::link(temporary, target),
        renamed => renamed,
    }
}
