//! The socket on which an answer arrives. Abstract names are private to a network namespace, so it
//! is made in that of the process.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixListener, UnixStream};

use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use rustix::process::{Pid, WaitOptions};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::process::Process;
use super::refusal::Refusal;

/// The `ioctl` that gives the user namespace which owns a namespace.
const NS_GET_USERNS: libc::Ioctl = 0xb701;

/// A listener that does not block.
pub fn listen(process: &Process, name: &[u8]) -> Result<UnixListener, Refusal> {
    let task = process.live_task()?;
    let system = |error| Refusal::System(io::Error::from(error));
    let socket = if in_other_network(process, &task) {
        let namespace =
            process.open_entry(format!("{task}/ns/net")).map_err(|_| Refusal::OtherNetwork)?;
        socket_in(&namespace).map_err(Refusal::System)?.ok_or(Refusal::OtherNetwork)?
    } else {
        new_socket().map_err(system)?
    };
    net::bind(&socket, &SocketAddrUnix::new_abstract_name(name).map_err(system)?)
        .map_err(system)?;
    net::listen(&socket, libc::SOMAXCONN).map_err(system)?;
    Ok(socket.into())
}

/// The process at the other end. Its PID is as in our namespace, and 0 if it is not visible there.
pub fn peer(stream: &UnixStream) -> Option<libc::ucred> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut size = size_of_val(&peer) as libc::socklen_t;
    let (socket, place) = (stream.as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: `place` has room for the `size` bytes that the kernel writes.
    let result =
        unsafe { libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, place, &mut size) };
    (result == 0).then_some(peer)
}

/// Sends the bytes, and with them an open file.
pub fn send(socket: impl AsFd, bytes: &[u8], file: BorrowedFd) -> io::Result<()> {
    let descriptors = [file];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    net::sendmsg(socket, &[IoSlice::new(bytes)], &mut control, SendFlags::empty())?;
    Ok(())
}

/// Reads once, and returns the number of bytes and the descriptor that came with them.
pub fn receive(socket: impl AsFd, bytes: &mut [u8]) -> io::Result<(usize, Option<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let message = rustix::io::retry_on_intr(|| {
        net::recvmsg(&socket, &mut [IoSliceMut::new(bytes)], &mut control, RecvFlags::CMSG_CLOEXEC)
    })?;
    let descriptor = control.drain().find_map(|attached| match attached {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    Ok((message.bytes, descriptor))
}

/// `ns/net` is as private as the maps. The files in `net/` are public, and each namespace has its
/// own.
fn in_other_network(process: &Process, task: &str) -> bool {
    let differs = |entry: &str| {
        let theirs = process.open_entry(format!("{task}/{entry}")).ok()?.metadata().ok()?;
        let ours = std::fs::metadata(format!("/proc/self/{entry}")).ok()?;
        Some(theirs.ino() != ours.ino())
    };
    differs("ns/net").or_else(|| differs("net/unix")).unwrap_or(false)
}

/// One that does not block.
pub fn new_socket() -> rustix::io::Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)
}

/// Has a child enter the namespace and send a socket back, as only a process with one thread can
/// enter a rootless container. `None` if the child was not let in.
fn socket_in(namespace: &File) -> io::Result<Option<OwnedFd>> {
    let (ours, theirs) = UnixStream::pair()?;
    // SAFETY: the child makes system calls only, and leaves by `_exit`.
    let child = unsafe { libc::fork() };
    if child == 0 {
        let sent = send_socket_from(namespace.as_fd(), theirs.as_fd());
        // SAFETY: `_exit` has no preconditions.
        unsafe { libc::_exit(sent.is_err().into()) }
    }
    if child < 0 {
        return Err(io::Error::last_os_error());
    }
    // The wait fails only where SIGCHLD is ignored, and then not before the child has ended.
    let _ = rustix::io::retry_on_intr(|| {
        rustix::process::waitpid(Pid::from_raw(child), WaitOptions::empty())
    });
    ours.set_nonblocking(true)?;
    Ok(receive(&ours, &mut [0]).ok().and_then(|(_, socket)| socket))
}

fn send_socket_from(namespace: BorrowedFd, parent: BorrowedFd) -> io::Result<()> {
    let enter = || move_into_link_name_space(namespace, Some(LinkNameSpaceType::Network));
    if enter().is_err() {
        // The user who made a rootless container has every right inside its user namespace.
        // SAFETY: this request takes no argument.
        let owner = unsafe { libc::ioctl(namespace.as_raw_fd(), NS_GET_USERNS) };
        if owner < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, so nothing else owns it.
        let owner = unsafe { OwnedFd::from_raw_fd(owner) };
        move_into_link_name_space(owner.as_fd(), Some(LinkNameSpaceType::User))?;
        enter()?;
    }
    send(parent, &[0], new_socket()?.as_fd())
}
