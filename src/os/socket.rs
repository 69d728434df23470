//! A client of a Unix socket. None of its calls waits.

use core::ffi::CStr;
use core::mem::MaybeUninit;

use rustix::fd::AsRawFd;
use rustix::io::IoSlice;
use rustix::net::{
    self, AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketAddrUnix,
    SocketFlags, SocketType,
};

use super::file::{AsFd, Descriptor};
use super::{Errno, Result, filled};

pub struct Connection(Descriptor);

impl Connection {
    /// `name` is in the abstract namespace.
    pub fn to(name: &[u8]) -> Result<Self> {
        Self::to_address(&SocketAddrUnix::new_abstract_name(name)?)
    }

    pub fn to_path(path: &CStr) -> Result<Self> {
        Self::to_address(&SocketAddrUnix::new(path)?)
    }

    fn to_address(address: &SocketAddrUnix) -> Result<Self> {
        let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
        let socket: Descriptor =
            net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?.into();
        net::connect(&socket, address)?;
        Ok(Self(socket))
    }

    /// Fails with `EPERM` unless the listener belongs to that user.
    pub fn to_user(name: &[u8], uid: u32) -> Result<Self> {
        let connection = Self::to(name)?;
        if connection.peer_uid()? == uid { Ok(connection) } else { Err(Errno(libc::EPERM)) }
    }

    /// rustix's version cannot hold the PID 0 that a peer outside our PID namespace has.
    pub fn peer_uid(&self) -> Result<u32> {
        let mut length = size_of::<libc::ucred>() as libc::socklen_t;
        let (socket, level, option) =
            (self.0.as_fd().as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED);
        // SAFETY: the kernel fills in at most `length` bytes.
        unsafe {
            filled(|peer| syscall!(SYS_getsockopt, socket, level, option, peer, &raw mut length))
        }
        .map(|peer: libc::ucred| peer.uid)
    }

    /// Sends the bytes, and with them an open file if there is one.
    pub fn send(&self, bytes: &[u8], attached: Option<&Descriptor>) -> Result {
        let attached = attached.map(AsFd::as_fd);
        let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut extras = SendAncillaryBuffer::new(&mut room);
        if attached.is_some() {
            extras.push(SendAncillaryMessage::ScmRights(attached.as_slice()));
        }
        net::sendmsg(&self.0, &[IoSlice::new(bytes)], &mut extras, SendFlags::NOSIGNAL)?;
        Ok(())
    }
}
