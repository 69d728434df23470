//! Lets one process at a time replace a file that many share.
//!
//! The lock is on a hidden file beside it, which its holder removes. The kernel frees it if the holder
//! is killed. It cannot be on the shared file itself: an NFS client moves an open file away before it
//! replaces it, and another host would then find none.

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

const STALE: Errno = Errno(libc::ESTALE);

/// The reasons for [`set_aside`].
pub const DAMAGED: &str = "is damaged, or was not written under RGMON_MERGE";
pub const EARLIER: &str = "is from an earlier run";

/// Runs `work` while no other process does so for the file at `path`.
#[inline(never)]
pub fn take_turn<R>(path: &CStr, work: impl FnOnce() -> Result<R>) -> Result<R> {
    let mut name = Path::new();
    let name = atomic::name_beside(path, &mut name).push(b".lock").c_str()?;
    let _lock = acquire(name)?;
    file::look_up_afresh(path);
    let outcome = work();
    let _ = file::remove(name);
    outcome
}

/// Fails with `ESTALE` if the file that it locked has been removed since it was opened.
fn try_lock(path: &CStr) -> Result<Locked> {
    let locked = Locked::open(path)?;
    file::look_up_afresh(path);
    let held = Identity::of(file::status_of_open(locked.0.as_fd())?);
    if file::status(path).map(Identity::of) == Ok(held) { Ok(locked) } else { Err(STALE) }
}

/// It asks again and again, because a wait in the kernel could have no time limit.
fn acquire(path: &CStr) -> Result<Locked> {
    let start = clock::monotonic();
    let (mut pause, mut last_seen, mut last_change) = (FIRST_PAUSE, None, start);
    loop {
        match try_lock(path) {
            Err(STALE | Errno(libc::EAGAIN)) => {}
            outcome => return outcome,
        }
        let now = clock::monotonic();
        // Each turn has a new file.
        let seen = file::status(path).ok().map(|it| (it.st_ino, it.st_mtime, it.st_mtime_nsec));
        if seen != last_seen {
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

/// Puts a new file at `path`, atomically or not at all. It is the caller's turn. Fails with `EEXIST`
/// if the name is taken and may not be replaced.
#[inline(never)]
pub fn publish(path: &CStr, content: Content, may_replace: bool) -> Result {
    // The name is always the same, so what a killed writer left there is removed.
    let mut temporary = Path::new();
    let temporary = atomic::name_beside(path, &mut temporary).c_str()?;
    file::look_up_afresh(temporary);
    let _ = file::remove(temporary);
    atomic::write(temporary, content, OFlags::CREATE | OFlags::EXCL)?;
    let rename = if may_replace { atomic::replace } else { atomic::rename_if_free };
    let published = rename(temporary, path);
    let _ = file::remove(temporary);
    published
}

/// Renames a file that is in the way to `NAME.~N~`, and says so. It is the caller's turn.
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
