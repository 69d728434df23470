//! How a process under `rgmon run` gets its profile to the command.
//!
//! The variable [`VARIABLE`] describes the [`Run`]. The process connects to one of its two stream
//! sockets, sends a [`Reply`](crate::request::Reply) with the run's token and one open file, and
//! closes. It never waits. A process that cannot do that writes a file whose name has the run's tag.

use core::fmt;

pub const VARIABLE: &str = "RGMON_RUN";
/// The first choice of folder for such a file. The command looks there at the end.
pub const FOLDER_VARIABLE: &str = "RGMON_RUN_DIR";

/// The reply's status if its file is a memfd that holds an `rgmon.pb`.
pub const PROFILE: i32 = 0;
/// The status if its file is a program or library that the process has loaded, opened with `O_PATH`.
pub const MODULE: i32 = -1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run<'a> {
    /// Names the abstract socket, which any user, root folder and mounts can reach.
    pub id: u64,
    /// Proves that a process is one of the run's. Unlike the names, others cannot see it.
    pub token: u64,
    pub tag: Tag,
    /// The command's user.
    pub uid: u32,
    /// How many seccomp filters the command has, and so the program inherits.
    pub filters: u64,
    /// A second socket, for a process in another network namespace.
    pub socket_path: &'a str,
}

/// The part of a file's name that says which run it belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag(pub u32);

impl<'a> Run<'a> {
    /// Reads what `Display` wrote.
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut fields = text.splitn(6, ':');
        let mut number = || u64::from_str_radix(fields.next()?, 16).ok();
        Some(Self {
            id: number()?,
            token: number()?,
            tag: Tag(number()?.try_into().ok()?),
            uid: number()?.try_into().ok()?,
            filters: number()?,
            socket_path: fields.next()?,
        })
    }

    /// Without the leading NUL of the abstract namespace.
    pub fn socket_name(&self) -> [u8; 22] {
        crate::request::name_ending_in(*b"rgmon-run-000000000000", self.id)
    }

    /// Whether a listener of this user may be given a profile. Once the command has gone, anyone
    /// can take its sockets' names. In a user namespace, it appears as root or as the sender.
    pub fn trusts(&self, listener: u32, sender: u32) -> bool {
        [self.uid, 0, sender].contains(&listener)
    }
}

impl fmt::Display for Run<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { id, token, tag: Tag(tag), uid, filters, socket_path } = self;
        write!(out, "{id:x}:{token:x}:{tag:x}:{uid:x}:{filters:x}:{socket_path}")
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "run-{:08x}", self.0)
    }
}
