//! The sockets at which a run's processes hand in their profiles. [`rgmon_common::hand_in`]
//! describes the exchange.

use std::fs::{self, File, Permissions};
use std::io::{self, PipeReader, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::mpsc::SyncSender;

use anyhow::{Context, Result, anyhow, ensure};
use rgmon_common::hand_in::{self, Run, Tag};
use rgmon_common::request::Reply;
use rustix::fs::MemfdFlags;
use rustix::net::{self, SocketAddrUnix};
use rustix::process::geteuid;

use crate::live::inbox::{Delivery, Inbox};
use crate::live::{client, listener};

/// So many files can be on their way while we are stopped. They count against the limit of open
/// files, often 1024, of any process of that user that sends one, so the program is left its share.
const BACKLOG: i32 = 512;

pub struct Receiver {
    inbox: Inbox,
    token: u64,
    pub tag: Tag,
    /// The value of [`hand_in::VARIABLE`] that leads here.
    pub variable: String,
}

pub enum Arrival {
    /// The bytes of an `rgmon.pb`, or why they were not read.
    Profile {
        pid: i32,
        bytes: Result<Vec<u8>>,
    },
    Module(File),
}

impl Receiver {
    /// `socket_path` must be in a folder of ours.
    pub fn new(socket_path: &Path) -> Result<Self> {
        let random = || client::random().map_err(|_| anyhow!("the kernel gives no random numbers"));
        let mut run = Run {
            id: random()?,
            token: random()?,
            tag: Tag(random()? as u32),
            uid: geteuid().as_raw(),
            filters: own_seccomp_filters(),
            socket_path: "",
        };
        // Where a socket cannot be made, the processes that needed it write files.
        let by_name = listen(SocketAddrUnix::new_abstract_name(&run.socket_name()));
        let _ = fs::remove_file(socket_path);
        let by_path = listen(SocketAddrUnix::new(socket_path));
        // The token decides who is heard.
        if fs::set_permissions(socket_path, Permissions::from_mode(0o666)).is_ok() {
            run.socket_path = socket_path.to_str().unwrap_or_default();
        }
        let inbox = Inbox::new([by_name, by_path].into_iter().flatten().collect());
        Ok(Self { inbox, token: run.token, tag: run.tag, variable: run.to_string() })
    }

    /// Passes on what the run's processes send, until the other end of `stop` is closed.
    pub fn pass_on(self, stop: &PipeReader, arrivals: &SyncSender<Arrival>) {
        let Self { mut inbox, token, .. } = self;
        let take = |Delivery { pid, reply, file }| {
            let arrival = match (reply.status, file) {
                _ if reply.token != token => return,
                (hand_in::MODULE, Some(file)) => Arrival::Module(file),
                (hand_in::MODULE, None) => return,
                (_, file) => {
                    let bytes = client::read_profile(file).map_err(|it| anyhow!("it {it}"));
                    Arrival::Profile { pid, bytes }
                }
            };
            let _ = arrivals.send(arrival);
        };
        while inbox.wait(stop.as_fd()) {
            inbox.receive(take);
        }
        inbox.close(take);
    }
}

fn listen(address: rustix::io::Result<SocketAddrUnix>) -> io::Result<UnixListener> {
    let socket = listener::new_socket()?;
    net::bind(&socket, &address?)?;
    net::listen(&socket, BACKLOG)?;
    Ok(socket.into())
}

/// A kernel before 5.9 tells only whether there are any.
fn own_seccomp_filters() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let field = |key| status.lines().find_map(|line| line.strip_prefix(key)?.trim().parse().ok());
    field("Seccomp_filters:").or(field("Seccomp:")).unwrap_or(0)
}

/// Hands a profile to the run that we are a process of.
pub fn hand_up(run: &Run, profile: &[u8]) -> Result<()> {
    let connect = |address: rustix::io::Result<SocketAddrUnix>| -> io::Result<UnixStream> {
        let socket = listener::new_socket()?;
        net::connect(&socket, &address?)?;
        Ok(socket.into())
    };
    let outer = connect(SocketAddrUnix::new_abstract_name(&run.socket_name()))
        .or_else(|_| connect(SocketAddrUnix::new(run.socket_path)))?;
    let owner = listener::peer(&outer).context("its socket has no owner")?.uid;
    ensure!(run.trusts(owner, geteuid().as_raw()), "its socket is another user's");
    let mut file = File::from(rustix::fs::memfd_create("rgmon.pb", MemfdFlags::CLOEXEC)?);
    file.write_all(profile)?;
    let reply = Reply { status: hand_in::PROFILE, token: run.token };
    Ok(listener::send(&outer, &reply.to_bytes(), file.as_fd())?)
}
