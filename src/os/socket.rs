//! A client of an abstract Unix socket that never waits.

use core::ffi::c_int;

use super::file::Descriptor;
use super::{Result, filled};

pub struct Connection(Descriptor);

impl Connection {
    pub fn to(name: &[u8]) -> Result<Self> {
        let mut address =
            libc::sockaddr_un { sun_family: libc::AF_UNIX as u16, sun_path: [0; 108] };
        for (place, letter) in address.sun_path[1..].iter_mut().zip(name) {
            *place = *letter as _;
        }
        let length = core::mem::offset_of!(libc::sockaddr_un, sun_path) + 1 + name.len();
        let kind = libc::SOCK_STREAM | libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC;
        // SAFETY: the kernel only reads the address.
        unsafe {
            let socket = Descriptor::owning(syscall!(SYS_socket, libc::AF_UNIX, kind, 0)?);
            syscall!(SYS_connect, socket.0, &raw const address, length)?;
            Ok(Self(socket))
        }
    }

    pub fn peer_uid(&self) -> Result<u32> {
        let mut length = size_of::<libc::ucred>() as libc::socklen_t;
        let (level, option) = (libc::SOL_SOCKET, libc::SO_PEERCRED);
        // SAFETY: the kernel fills in at most `length` bytes.
        unsafe {
            filled(|peer| syscall!(SYS_getsockopt, self.0.0, level, option, peer, &raw mut length))
        }
        .map(|peer: libc::ucred| peer.uid)
    }

    pub fn send(&self, bytes: &[u8], attached: Option<&Descriptor>) -> Result {
        #[repr(C)]
        struct Rights(libc::cmsghdr, c_int);
        let header = libc::cmsghdr {
            cmsg_len: size_of::<libc::cmsghdr>() + size_of::<c_int>(),
            cmsg_level: libc::SOL_SOCKET,
            cmsg_type: libc::SCM_RIGHTS,
        };
        let mut rights = Rights(header, attached.map_or(-1, |file| file.0));
        let mut part = libc::iovec { iov_base: bytes.as_ptr() as *mut _, iov_len: bytes.len() };
        let message = libc::msghdr {
            msg_name: core::ptr::null_mut(),
            msg_namelen: 0,
            msg_iov: &raw mut part,
            msg_iovlen: 1,
            msg_control: (&raw mut rights).cast(),
            msg_controllen: attached.map_or(0, |_| size_of::<Rights>()),
            msg_flags: 0,
        };
        // SAFETY: the kernel only reads the message and what it points at.
        unsafe { syscall!(SYS_sendmsg, self.0.0, &raw const message, libc::MSG_NOSIGNAL) }.map(drop)
    }
}
