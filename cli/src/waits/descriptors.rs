//! Names the file, pipe or socket behind another process's descriptor.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use procfs::net::{TcpNetEntries, TcpState, UdpNetEntries, UnixNetEntries};
use procfs::{FromRead, FromReadSI};
use rustix::fs::{AtFlags, CWD, FileType, StatxFlags};
use rustix::io::Errno;

use super::kernel::{self, Task};

/// The names are forgotten when there are this many, as a server opens files without end.
const MOST_REMEMBERED: usize = 1 << 16;
/// A table of sockets takes milliseconds to read. After a reading, the next is put off for this
/// many times as long, and new sockets are named by their protocol alone.
const REST_PER_READING: u64 = 100;

#[derive(Clone, Default)]
pub struct Described {
    pub name: String,
    /// A regular file, a folder or a block device.
    pub is_on_disk: bool,
}

#[derive(Default)]
pub struct Descriptors {
    /// By the text of the descriptor's link in `/proc`, such as `socket:[1234]`.
    known: HashMap<PathBuf, Described>,
    next_reading: u64,
}

impl Descriptors {
    pub fn describe(&mut self, task: Task, descriptor: i32) -> Described {
        let link = task.path(&format!("fd/{descriptor}"));
        let Ok(text) = fs::read_link(&link) else { return Described::default() };
        if let Some(known) = self.known.get(&text) {
            return known.clone();
        }
        if self.known.len() > MOST_REMEMBERED {
            self.known.clear();
        }
        let name = text.to_string_lossy().into_owned();
        if name.starts_with("socket:") {
            return self.describe_socket(task, &link, text);
        }
        let is_on_disk = text.has_root() && is_on_disk(&link);
        let name = name.trim_start_matches("anon_inode:").into();
        self.known.entry(text).or_insert(Described { name, is_on_disk }).clone()
    }

    fn describe_socket(&mut self, task: Task, link: &Path, text: PathBuf) -> Described {
        let socket = |name: String| Described { name, is_on_disk: false };
        let mut protocol = [0; 32];
        let length = rustix::fs::getxattr(link, "system.sockprotoname", &mut protocol).unwrap_or(0);
        let protocol = String::from_utf8_lossy(&protocol[..length]).to_lowercase();
        let table = protocol.trim_end_matches('\0').trim_end_matches("-stream").replace("v6", "6");
        let unnamed = socket(format!("{table} socket").trim_start().into());
        let start = kernel::now();
        if start < self.next_reading {
            return unnamed;
        }
        for (inode, name) in read_socket_names(task, &table).unwrap_or_default() {
            self.known.insert(format!("socket:[{inode}]").into(), socket(name));
        }
        let end = kernel::now();
        self.next_reading = end + REST_PER_READING * (end - start);
        self.known.entry(text).or_insert(unnamed).clone()
    }
}

/// Asks no file server, since that may be the very thing that hangs. Before Linux 4.11 it must.
fn is_on_disk(link: &Path) -> bool {
    let mode = match rustix::fs::statx(CWD, link, AtFlags::STATX_DONT_SYNC, StatxFlags::TYPE) {
        Err(Errno::NOSYS) => rustix::fs::stat(link).map(|file| file.st_mode),
        answer => answer.map(|file| file.stx_mode.into()),
    };
    let kind = mode.map(FileType::from_raw_mode);
    matches!(kind, Ok(FileType::RegularFile | FileType::Directory | FileType::BlockDevice))
}

/// A name for each socket, by inode, in one of the tables of the thread's network namespace.
fn read_socket_names(task: Task, table: &str) -> Option<Vec<(u64, String)>> {
    let read = || fs::read(task.path(&format!("net/{table}"))).ok();
    let system = procfs::current_system_info();
    Some(match table {
        "tcp" | "tcp6" => {
            let sockets = TcpNetEntries::from_read(&read()?[..], system).ok()?.0;
            let listeners = sockets.iter().filter(|socket| socket.state == TcpState::Listen);
            let ports: HashSet<u16> = listeners.map(|socket| socket.local_address.port()).collect();
            let name = |local: SocketAddr, remote: SocketAddr| match remote.port() {
                0 => format!("tcp listener {local}"),
                // Each client has a port of its own, which would make a row for each connection.
                _ if ports.contains(&local.port()) => format!("tcp client of {local}"),
                _ => format!("tcp {remote}"),
            };
            sockets.iter().map(|it| (it.inode, name(it.local_address, it.remote_address))).collect()
        }
        "udp" | "udp6" => {
            let sockets = UdpNetEntries::from_read(&read()?[..], system).ok()?.0;
            let name = |local: SocketAddr, remote: SocketAddr| {
                format!("udp {}", if remote.port() == 0 { local } else { remote })
            };
            sockets.iter().map(|it| (it.inode, name(it.local_address, it.remote_address))).collect()
        }
        "unix" => {
            let text = String::from_utf8_lossy(&read()?).into_owned();
            let sockets = UnixNetEntries::from_read(text.as_bytes()).ok()?.0.into_iter();
            sockets
                .filter_map(|it| Some((it.inode, format!("unix {}", it.path?.display()))))
                .collect()
        }
        _ => return None,
    })
}
