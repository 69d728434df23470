//! Receives the last profiles of processes that end while a family is being watched.
//! [`rgmon_common::request`] describes the exchange.

use std::collections::HashSet;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use rgmon_common::request;

use super::inbox::{Delivery, Inbox};
use super::process::Process;
use super::refusal::Refusal;
use super::{client, listener};

/// How often the socket is emptied. The kernel queues at least 128 connections.
const INTERVAL: Duration = Duration::from_millis(5);
/// Profiles beyond so many bytes in one window are only counted.
const MOST_BYTES: usize = 1 << 30;

pub struct Follower {
    id: u32,
    received: Arc<Mutex<Received>>,
}

/// What one process handed in.
pub struct Handed {
    /// As numbered in our PID namespace.
    pub pid: i32,
    token: u64,
    /// Its `rgmon.pb`.
    pub bytes: Result<Vec<u8>, Refusal>,
}

struct Received {
    inbox: Inbox,
    handed: Vec<Handed>,
    bytes_held: usize,
    /// Those that the processes we asked have given us. Anyone can connect to an abstract socket.
    tokens: HashSet<u64>,
}

impl Follower {
    /// Listens in the network namespace of `root`, until this is dropped.
    pub fn start(root: &Process) -> Result<Self, Refusal> {
        let id = request::follower_id(client::random()?);
        let received = Arc::new(Mutex::new(Received {
            inbox: Inbox::new(vec![listener::listen(root, &request::follower_name(id))?]),
            handed: Vec::new(),
            bytes_held: 0,
            tokens: HashSet::new(),
        }));
        let weak = Arc::downgrade(&received);
        thread::Builder::new()
            .spawn(move || receive_while_wanted(&weak))
            .map_err(Refusal::System)?;
        Ok(Self { id, received })
    }

    /// Returns the process's `rgmon.pb`, and has it and its future children hand in their last ones.
    pub fn fetch(&self, process: &Process, timeout: Duration) -> Result<Vec<u8>, Refusal> {
        let (bytes, token) = client::fetch_and_follow(process, self.id, timeout)?;
        self.received.lock().tokens.extend(token);
        Ok(bytes)
    }

    /// All that has been handed in since the last call, the oldest first.
    pub fn take(&self) -> Vec<Handed> {
        let mut received = self.received.lock();
        received.receive();
        received.bytes_held = 0;
        let mut handed = std::mem::take(&mut received.handed);
        handed.retain(|it| received.tokens.contains(&it.token));
        handed
    }
}

fn receive_while_wanted(received: &Weak<Mutex<Received>>) {
    while received.upgrade().map(|received| received.lock().receive()).is_some() {
        thread::sleep(INTERVAL);
    }
}

impl Received {
    /// Takes what has arrived, without waiting.
    fn receive(&mut self) {
        self.inbox.receive(|Delivery { pid, reply, file }| {
            let bytes = match client::outcome(reply.status) {
                Ok(()) if self.bytes_held > MOST_BYTES => {
                    Err(Refusal::BadReply("the window already holds 1 GiB of profiles".into()))
                }
                outcome => outcome.and_then(|()| client::read_profile(file)),
            };
            self.bytes_held += bytes.as_ref().map_or(0, Vec::len);
            self.handed.push(Handed { pid, token: reply.token, bytes });
        });
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixStream};

    use rgmon_common::request::Reply;

    use super::*;

    #[test]
    fn only_a_process_with_a_token_is_heard_even_if_it_is_slow_to_speak() {
        let follower = Follower::start(&Process::open(std::process::id() as i32).unwrap()).unwrap();
        follower.received.lock().tokens.insert(7);
        let address = SocketAddr::from_abstract_name(request::follower_name(follower.id)).unwrap();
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
