//! The commands that are watching this family over a window of time. A process that ends hands them
//! its last profile. A forked child inherits the list, so it need never be asked itself.

use core::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::*};

use rgmon_common::request::{self, Reply, Request};

use super::Session;
use crate::guard::Guard;
use crate::os::{Errno, Result, process, socket::Connection};

struct Follower {
    /// Names its socket. 0 marks a free entry.
    id: AtomicU32,
    uid: AtomicU32,
    /// Proves to the command that a profile comes from a process that it asked, or a descendant.
    token: AtomicU64,
}

/// A further follower replaces the oldest. Entries are added while the session is held.
static FOLLOWERS: [Follower; 8] = [const {
    Follower { id: AtomicU32::new(0), uid: AtomicU32::new(0), token: AtomicU64::new(0) }
}; 8];
static ADDED: AtomicUsize = AtomicUsize::new(0);

fn all() -> impl Iterator<Item = &'static Follower> {
    FOLLOWERS.iter().filter(|follower| follower.id.load(Acquire) != 0)
}

pub fn exist() -> bool {
    all().next().is_some()
}

/// Notes the sender of a request to follow, whose user is `uid`. Returns its token.
pub fn add(_: &Session, request: Request, uid: u32) -> Result<u64> {
    let is_known =
        |it: &&Follower| it.id.load(Relaxed) == request.follower() && it.uid.load(Relaxed) == uid;
    if let Some(known) = all().find(is_known) {
        return Ok(known.token.load(Relaxed));
    }
    let token = process::random()?;
    let free = FOLLOWERS.iter().find(|follower| follower.id.load(Relaxed) == 0);
    let entry = free.unwrap_or_else(|| &FOLLOWERS[ADDED.fetch_add(1, Relaxed) % FOLLOWERS.len()]);
    entry.uid.store(uid, Relaxed);
    entry.token.store(token, Relaxed);
    entry.id.store(request.follower(), Release);
    Ok(token)
}

/// Drops the followers that no longer listen. Call before a fork, so that later children are as if
/// the family had never been watched.
pub fn forget_those_gone(_: &Guard) {
    for follower in all() {
        if let Err(Errno(libc::ECONNREFUSED | libc::EPERM)) = follower.connect() {
            follower.id.store(0, Relaxed);
        }
    }
}

/// Sends each follower the profile so far. It never waits for one.
#[inline(never)]
pub fn hand_in(guard: &Guard, session: &mut Session, is_before_exec: bool) {
    let mut profile = None;
    for follower in all() {
        let Ok(connection) = follower.connect() else { continue };
        let token = follower.token.load(Relaxed);
        let profile = profile.get_or_insert_with(|| session.in_memory(guard, is_before_exec));
        let send = |status, file| connection.send(&Reply { status, token }.to_bytes(), file);
        let sent = profile.as_ref().map_err(|error| *error).and_then(|file| send(0, Some(file)));
        if let Err(error) = sent {
            let _ = send(error.0, None);
        }
    }
}

impl Follower {
    /// Fails with `EPERM` if another user has taken the socket's name.
    fn connect(&self) -> Result<Connection> {
        Connection::to_user(&request::follower_name(self.id.load(Relaxed)), self.uid.load(Relaxed))
    }
}
