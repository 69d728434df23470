//! Lets one process at a time replace a file that many share.
//!
//! The lock is on the file itself, so no other file is left behind, and the kernel frees it when its
//! holder is killed. A writer locks the new file before it gives it the name.

use core::ffi::CStr;
use core::fmt::Write;

use super::atomic::{self, Content, Identity};
use crate::os::clock::{self, SECOND};
use crate::os::file::{self, AsFd, Locked, OFlags};
use crate::os::message::{self, Brief};
use crate::os::{Errno, Path, Result};

/// We give up on a lock whose holder has done nothing for so long, as it may have been stopped.
const PATIENCE: u64 = 10 * SECOND;
/// And we give up after so long in all, however many others get their turn.
const LONGEST_WAIT: u64 = 120 * SECOND;
const FIRST_PAUSE: u64 = 100_000;
const LONGEST_PAUSE: u64 = 30_000_000;
/// Ends the search for a free name on a file system that calls every name taken.
const LAST_BACKUP: u32 = 100_000;

/// The reasons for [`set_aside`].
pub const DAMAGED: &str = "is damaged, or was not written under RGMON_MERGE";
pub const EARLIER: &str = "is from an earlier run";

/// Waits for the lock of the file at `path`. `None` if there is no such file.
///
/// It asks again and again, because a wait in the kernel could have no time limit.
pub fn acquire(path: &CStr) -> Result<Option<Locked>> {
    let start = clock::monotonic();
    let (mut pause, mut last_seen, mut last_change) = (FIRST_PAUSE, None, start);
    loop {
        let attempt = Locked::open(path);
        let status = match file::status(path) {
            Err(Errno::MISSING) => return Ok(None),
            status => status?,
        };
        if !file::is_regular(&status) {
            return Err(Errno::EXISTS);
        }
        let is_replaced = match attempt {
            Ok(locked) => {
                // On NFS the path's status may be stale, but taking a lock refreshes the file's.
                let held = file::status_of_open(locked.0.as_fd())?;
                if held.st_nlink != 0 && Identity::of(held) == Identity::of(status) {
                    return Ok(Some(locked));
                }
                true
            }
            Err(Errno::MISSING | Errno(libc::ESTALE)) => true,
            Err(Errno(libc::EAGAIN)) => false,
            Err(error) => return Err(error),
        };
        let now = clock::monotonic();
        let seen = Some((Identity::of(status), status.st_mtime, status.st_mtime_nsec));
        if is_replaced || seen != last_seen {
            (last_seen, last_change) = (seen, now);
        }
        // A clock that cannot be read gives 0.
        if now == 0 || now - last_change > PATIENCE || now - start > LONGEST_WAIT {
            return Err(Errno(libc::ETIMEDOUT));
        }
        clock::sleep(pause / 2 + now % pause);
        pause = (pause * 3 / 2).min(LONGEST_PAUSE);
    }
}

/// Puts a new file at `path`, atomically or not at all, and returns its lock. `finish` is given the
/// file before it gets its name. Unless the caller `has_lock`, it fails with `EEXIST` if the name
/// is taken.
#[inline(never)]
pub fn publish(
    path: &CStr,
    has_lock: bool,
    content: Content,
    finish: impl FnOnce(&Locked) -> Result,
) -> Result<Locked> {
    let mut temporary = Path::new();
    atomic::name_temporary(path, has_lock, &mut temporary);
    let temporary = temporary.c_str()?;
    let written = atomic::write(temporary, content, OFlags::CREATE | OFlags::EXCL)?;
    let rename = if has_lock { atomic::replace } else { atomic::rename_if_free };
    let published = Locked::open(temporary).and_then(|locked| {
        // Another user who can write to the folder may have put a different file under that name.
        if written != Some(Identity::of(file::status_of_open(locked.0.as_fd())?)) {
            return Err(Errno(libc::ESTALE));
        }
        finish(&locked)?;
        rename(temporary, path).map(|()| locked)
    });
    let _ = file::remove(temporary);
    published
}

/// Renames a file that is in the way to `NAME.~N~`, and says so. The caller has the lock.
#[inline(never)]
pub fn set_aside(path: &CStr, reason: &str) -> Result {
    let mut backup = Path::from(path.to_bytes());
    for number in 1..LAST_BACKUP {
        backup.truncate(path.count_bytes());
        let _ = write!(backup, ".~{number}~");
        match atomic::rename_if_free(path, backup.c_str()?) {
            Err(Errno::EXISTS) => {}
            moved => {
                moved?;
                let (path, backup) = (Brief(path.to_bytes()), Brief(backup.bytes()));
                message::warn(format_args!("{path} {reason}; it is now {backup}"));
                return Ok(());
            }
        }
    }
    Err(Errno::EXISTS)
}
