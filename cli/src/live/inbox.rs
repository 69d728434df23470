//! Sockets at which processes leave a [`Reply`] and a file unasked, without waiting for us.

use std::fs::File;
use std::io::ErrorKind;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::{UnixListener, UnixStream};

use rgmon_common::request::Reply;
use rustix::event::{PollFd, PollFlags, poll};

use super::listener;

/// Connections that have sent nothing yet. Past this number, the oldest is closed.
const MOST_SILENT: usize = 4096;

pub struct Inbox {
    listeners: Vec<UnixListener>,
    silent: Vec<UnixStream>,
}

/// Anyone can connect, so only the reply's token says whose it is.
pub struct Delivery {
    /// As numbered in our PID namespace.
    pub pid: i32,
    pub reply: Reply,
    pub file: Option<File>,
}

impl Inbox {
    /// The listeners must not block.
    pub fn new(listeners: Vec<UnixListener>) -> Self {
        Self { listeners, silent: Vec::new() }
    }

    /// Waits until something may have arrived. Returns false once the pipe `stop` is closed.
    pub fn wait(&self, stop: BorrowedFd) -> bool {
        let sockets =
            self.listeners.iter().map(AsFd::as_fd).chain(self.silent.iter().map(AsFd::as_fd));
        let all = [stop].into_iter().chain(sockets);
        let mut all: Vec<_> = all.map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN)).collect();
        // Whatever ended the wait, the caller looks and comes back.
        let _ = poll(&mut all, None);
        all[0].revents().is_empty()
    }

    /// Passes on what has arrived, the oldest first, without waiting.
    pub fn receive(&mut self, take: impl FnMut(Delivery)) {
        self.receive_leaving(MOST_SILENT, take);
    }

    /// Passes on the rest. A process that comes later is refused, and so knows that we lack its file.
    pub fn close(mut self, take: impl FnMut(Delivery)) {
        for listener in &self.listeners {
            let _ = rustix::net::shutdown(listener, rustix::net::Shutdown::Read);
        }
        self.receive_leaving(0, take);
    }

    fn receive_leaving(&mut self, most_silent: usize, mut take: impl FnMut(Delivery)) {
        let accept = || self.listeners.iter().find_map(|listener| listener.accept().ok());
        let arrived = std::iter::from_fn(accept).take(MOST_SILENT);
        let arrived = arrived.filter_map(|(it, _)| it.set_nonblocking(true).is_ok().then_some(it));
        self.silent.extend(arrived);
        let excess = self.silent.len().saturating_sub(most_silent);
        for (index, stream) in std::mem::take(&mut self.silent).into_iter().enumerate() {
            if index < excess {
                // What it has sent can still be read, and what it sends later fails.
                let _ = stream.shutdown(Shutdown::Read);
            }
            let mut message = [0; Reply::BYTES];
            match listener::receive(&stream, &mut message) {
                Ok((Reply::BYTES, file)) => take(Delivery {
                    pid: listener::peer(&stream).map_or(0, |peer| peer.pid),
                    reply: Reply::from_bytes(message),
                    file: file.map(File::from),
                }),
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.silent.push(stream),
                // A followed parent connects before each fork, only to see if we are still here.
                _ => {}
            }
        }
    }
}
