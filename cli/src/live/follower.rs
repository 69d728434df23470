//! Receives the last profiles of processes that end while a family is being watched.
//! [`rgmon_common::request`] describes the exchange.

use std::collections::HashSet;
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use rgmon_common::request::{self, Reply};

use super::process::Process;
use super::refusal::Refusal;
use super::{client, listener};

/// How often the socket is emptied. The kernel queues at least 128 connections.
const INTERVAL: Duration = Duration::from_millis(5);
/// Profiles beyond so many bytes in one window are only counted.
const MOST_BYTES: usize = 1 << 30;
/// Connections that have sent nothing yet. Past this number, the oldest is closed.
const MOST_SILENT: usize = 4096;

pub struct Follower {
    id: u32,
    inbox: Arc<Mutex<Inbox>>,
}

/// What one process handed in.
pub struct Handed {
    /// As numbered in our PID namespace.
    pub pid: i32,
    token: u64,
    /// Its `rgmon.pb`.
    pub bytes: Result<Vec<u8>, Refusal>,
}

struct Inbox {
    listener: UnixListener,
    silent: Vec<UnixStream>,
    handed: Vec<Handed>,
    bytes_held: usize,
    /// Those that the processes we asked have given us. Anyone can connect to an abstract socket.
    tokens: HashSet<u64>,
}

impl Follower {
    /// Listens in the network namespace of `root`, until this is dropped.
    pub fn start(root: &Process) -> Result<Self, Refusal> {
        let id = request::follower_id(client::random()?);
        let inbox = Arc::new(Mutex::new(Inbox {
            listener: listener::listen(root, &request::follower_name(id))?,
            silent: Vec::new(),
            handed: Vec::new(),
            bytes_held: 0,
            tokens: HashSet::new(),
        }));
        let weak = Arc::downgrade(&inbox);
        thread::Builder::new()
            .spawn(move || receive_while_wanted(&weak))
            .map_err(Refusal::System)?;
        Ok(Self { id, inbox })
    }

    /// Returns the process's `rgmon.pb`, and has it and its future children hand in their last ones.
    pub fn fetch(&self, process: &Process, timeout: Duration) -> Result<Vec<u8>, Refusal> {
        let (bytes, token) = client::fetch_and_follow(process, self.id, timeout)?;
        self.inbox.lock().tokens.extend(token);
        Ok(bytes)
    }

    /// All that has been handed in since the last call, the oldest first.
    pub fn take(&self) -> Vec<Handed> {
        let mut inbox = self.inbox.lock();
        inbox.receive();
        inbox.bytes_held = 0;
        let mut handed = std::mem::take(&mut inbox.handed);
        handed.retain(|it| inbox.tokens.contains(&it.token));
        handed
    }
}

fn receive_while_wanted(inbox: &Weak<Mutex<Inbox>>) {
    while inbox.upgrade().map(|inbox| inbox.lock().receive()).is_some() {
        thread::sleep(INTERVAL);
    }
}

impl Inbox {
    /// Takes what has arrived, without waiting.
    fn receive(&mut self) {
        let arrived = std::iter::from_fn(|| self.listener.accept().ok()).take(MOST_SILENT);
        let arrived = arrived.filter_map(|(it, _)| it.set_nonblocking(true).is_ok().then_some(it));
        self.silent.extend(arrived);
        for stream in std::mem::take(&mut self.silent) {
            let mut message = [0; Reply::BYTES];
            match listener::receive(&stream, &mut message) {
                Ok((Reply::BYTES, file)) => {
                    self.keep(&stream, Reply::from_bytes(message), file.map(File::from));
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.silent.push(stream),
                // A parent connects before each fork, only to see if we are still here.
                _ => {}
            }
        }
        self.silent.drain(..self.silent.len().saturating_sub(MOST_SILENT));
    }

    fn keep(&mut self, stream: &UnixStream, reply: Reply, file: Option<File>) {
        let bytes = match client::outcome(reply.status) {
            Ok(()) if self.bytes_held > MOST_BYTES => {
                Err(Refusal::BadReply("the window already holds 1 GiB of profiles".into()))
            }
            outcome => outcome.and_then(|()| client::read_profile(file)),
        };
        self.bytes_held += bytes.as_ref().map_or(0, Vec::len);
        let pid = listener::peer_pid(stream).unwrap_or(0);
        self.handed.push(Handed { pid, token: reply.token, bytes });
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn only_a_process_with_a_token_is_heard_even_if_it_is_slow_to_speak() {
        let follower = Follower::start(&Process::open(std::process::id() as i32).unwrap()).unwrap();
        follower.inbox.lock().tokens.insert(7);
        let address = follower.inbox.lock().listener.local_addr().unwrap();
        let streams = [6, 7].map(|token| (UnixStream::connect_addr(&address).unwrap(), token));
        assert!(follower.take().is_empty());
        for (mut stream, token) in streams {
            stream.write_all(&Reply { status: libc::ENOMEM, token }.to_bytes()).unwrap();
        }
        let [handed] = &follower.take()[..] else { panic!("not one hand-in") };
        assert_eq!((handed.pid, handed.token), (std::process::id() as i32, 7));
        assert!(handed.bytes.as_ref().unwrap_err().to_string().contains("Cannot allocate memory"));
    }
}
