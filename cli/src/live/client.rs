//! Sends one request to the runtime in one process, and reads the reply. [`rgmon_common::request`]
//! describes the exchange.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use procfs::process::Status;
use rgmon_common::request::{self, Action, Reply, Request};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::rand::{GetRandomFlags, getrandom};

use super::inspect::{self, Runtime};
use super::listener;
use super::process::Process;
use super::refusal::Refusal;

/// A process is not asked before it is this old. A younger one may not have started its runtime
/// yet, or be about to `exec`.
const SETTLING_TIME: Duration = Duration::from_millis(100);
/// The signal is sent again until the runtime connects, at intervals that double from this one.
const FIRST_REPEAT: Duration = Duration::from_millis(10);
const SLOWEST_REPEAT: Duration = Duration::from_millis(160);
/// Far above what the runtime's bounded tables can fill.
const LARGEST_PROFILE: u64 = 1 << 30;

/// Returns the bytes of the process's `rgmon.pb`.
pub fn fetch(process: &Process, timeout: Duration) -> Result<Vec<u8>, Refusal> {
    read_profile(ask(process, Action::Dump, timeout)?)
}

/// The same, and leaves word for the follower with this id. Also returns the process's token, unless
/// it could not make one.
pub fn fetch_and_follow(
    process: &Process,
    follower: u32,
    timeout: Duration,
) -> Result<(Vec<u8>, Option<u64>), Refusal> {
    let (token, file) = exchange(process, Request::follow(follower, random()?), timeout)?;
    Ok((read_profile(file)?, (token != 0).then_some(token)))
}

/// Returns once the process has acted, with the file that it sent, if any.
pub fn ask(process: &Process, action: Action, timeout: Duration) -> Result<Option<File>, Refusal> {
    exchange(process, Request::new(action, random()?), timeout).map(|(_, file)| file)
}

pub fn random() -> Result<u64, Refusal> {
    let mut bytes = [0; 8];
    getrandom(&mut bytes, GetRandomFlags::empty()).map_err(|it| Refusal::System(it.into()))?;
    Ok(u64::from_ne_bytes(bytes))
}

/// Returns the reply's token and file.
fn exchange(
    process: &Process,
    request: Request,
    timeout: Duration,
) -> Result<(u64, Option<File>), Refusal> {
    process.check_may_signal()?;
    std::thread::sleep(SETTLING_TIME.saturating_sub(process.age()));
    let runtime = inspect::find_runtime(process)?;
    let listener = listener::listen(process, &request.socket_name())?;
    let stream = signal_until_connected(process, request, &listener, timeout, runtime)?;
    read_reply(&stream, timeout).map_err(|refusal| {
        match inspect::deliverable(process, &[libc::SIGURG]) {
            Err(cause @ (Refusal::Ended | Refusal::Stopped)) => cause,
            _ => refusal,
        }
    })
}

fn signal_until_connected(
    process: &Process,
    request: Request,
    listener: &UnixListener,
    timeout: Duration,
    runtime: Runtime,
) -> Result<UnixStream, Refusal> {
    let deadline = Instant::now() + timeout;
    let mut repeat = FIRST_REPEAT;
    let mut marker = None;
    loop {
        let signal = inspect::deliverable(process, &runtime.request_signals());
        match signal {
            Err(cause @ (Refusal::Ended | Refusal::Stopped)) => return Err(cause),
            Err(_) => {}
            Ok(signal) => {
                let needs_marker = Some(signal) == runtime.unblockable_signal;
                if needs_marker && marker.is_none() {
                    marker = set_marker(process);
                }
                if !needs_marker || marker.is_some() {
                    // The runtime changes its handlers before an `exec`.
                    inspect::check_handlers(process)?;
                    process.queue_signal(signal, request.to_word())?;
                }
            }
        }
        if let Some(stream) = accept_from(process.pid, listener, Instant::now() + repeat) {
            return Ok(stream);
        }
        if Instant::now() >= deadline {
            return Err(signal.err().unwrap_or(Refusal::Silent { runtime_seen: runtime.was_seen }));
        }
        repeat = SLOWEST_REPEAT.min(repeat * 2);
    }
}

/// Opens the *marker*, a socket whose existence tells a runtime that is about to `exec` that a
/// request may be on its way. `None` while another command has it.
fn set_marker(process: &Process) -> Option<UnixListener> {
    let ids = process.parse::<Status>("status").ok()?.nspid.unwrap_or_default();
    let own_id = ids.last().copied().unwrap_or(process.pid);
    listener::listen(process, &request::marker_name(own_id as u32)).ok()
}

/// Anyone can connect to an abstract socket, so all other peers are turned away.
fn accept_from(pid: i32, listener: &UnixListener, deadline: Instant) -> Option<UnixStream> {
    loop {
        let left = Timespec::try_from(deadline.checked_duration_since(Instant::now())?).ok()?;
        // Whatever ended the wait, `accept` tells whether a peer came.
        let _ = poll(&mut [PollFd::new(listener, PollFlags::IN)], Some(&left));
        if let Ok((stream, _)) = listener.accept()
            && listener::peer(&stream).is_some_and(|peer| peer.pid == pid)
        {
            return Some(stream);
        }
    }
}

fn read_reply(stream: &UnixStream, timeout: Duration) -> Result<(u64, Option<File>), Refusal> {
    stream.set_read_timeout(Some(timeout)).map_err(Refusal::System)?;
    let mut message = [0; Reply::BYTES];
    let (length, file) =
        listener::receive(stream, &mut message).map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock => Refusal::Unfinished,
            _ => Refusal::System(error),
        })?;
    if length < Reply::BYTES {
        return Err(Refusal::BadReply("it was cut short".into()));
    }
    let reply = Reply::from_bytes(message);
    outcome(reply.status).map(|()| (reply.token, file.map(File::from)))
}

pub(super) fn outcome(status: i32) -> Result<(), Refusal> {
    match status {
        0 => Ok(()),
        libc::ESHUTDOWN => Err(Refusal::Finished),
        errno => Err(Refusal::Failed(io::Error::from_raw_os_error(errno))),
    }
}

pub fn read_profile(file: Option<File>) -> Result<Vec<u8>, Refusal> {
    let no_file = || Refusal::BadReply("it holds no profile".into());
    let file = file.ok_or_else(no_file)?;
    // Check that it is a file in memory, as only those support seals. Reading anything else could
    // block for ever.
    rustix::fs::fcntl_get_seals(&file).map_err(|_| no_file())?;
    let size = file.metadata().map_err(Refusal::System)?.len();
    if size > LARGEST_PROFILE {
        return Err(Refusal::BadReply(format!("its profile claims {size} bytes")));
    }
    let mut bytes = vec![0; size as usize];
    file.read_exact_at(&mut bytes, 0).map_err(|error| Refusal::BadReply(error.to_string()))?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::fd::OwnedFd;

    use rustix::fs::{MemfdFlags, memfd_create};

    use super::*;

    const SHORT: Duration = Duration::from_millis(20);

    fn refusal_of(reply: &[u8], close: bool) -> String {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        theirs.write_all(reply).unwrap();
        let _kept_open = (!close).then_some(theirs);
        read_reply(&ours, SHORT).and_then(|(_, file)| read_profile(file)).unwrap_err().to_string()
    }

    fn memory_file() -> File {
        memfd_create("profile", MemfdFlags::CLOEXEC).unwrap().into()
    }

    #[test]
    fn a_faulty_reply_names_its_fault() {
        assert!(
            refusal_of(&Reply { status: libc::ENOMEM, token: 0 }.to_bytes(), true)
                .contains("Cannot allocate memory")
        );
        assert!(refusal_of(&[0; 2], true).contains("cut short"));
        assert!(refusal_of(&[0; Reply::BYTES], true).contains("holds no profile"));
        assert!(refusal_of(&[], false).contains("did not finish"));
    }

    #[test]
    fn a_profile_is_read_from_its_start() {
        let mut file = memory_file();
        file.write_all(b"profile").unwrap();
        assert_eq!(read_profile(Some(file)).unwrap(), b"profile");
    }

    #[test]
    fn a_huge_file_or_a_pipe_is_not_read() {
        let huge = memory_file();
        huge.set_len(1 << 50).unwrap();
        assert!(read_profile(Some(huge)).unwrap_err().to_string().contains("claims"));
        let (pipe, _writer) = io::pipe().unwrap();
        let refusal = read_profile(Some(OwnedFd::from(pipe).into())).unwrap_err();
        assert!(refusal.to_string().contains("holds no profile"));
    }

    #[test]
    fn only_the_process_that_was_asked_may_answer() {
        let myself = Process::open(std::process::id() as i32).unwrap();
        let listener =
            listener::listen(&myself, format!("rgmon-test-{}", myself.pid).as_bytes()).unwrap();
        let accepts_us_as = |pid| {
            let _stream = UnixStream::connect_addr(&listener.local_addr().unwrap()).unwrap();
            accept_from(pid, &listener, Instant::now() + 10 * SHORT).is_some()
        };
        assert!(!accepts_us_as(myself.pid + 1));
        assert!(accepts_us_as(myself.pid));
    }
}
