//! Sends profiles and modules' files to `rgmon run`; `rgmon_common::hand_in` describes the exchange.
//! All of it runs inside the guard, often in a signal handler, and none of it waits.

use core::fmt::Write;
use core::sync::atomic::{AtomicU16, Ordering::Relaxed};

use rgmon_common::hand_in::{MODULE, PROFILE, Run};
use rgmon_common::request::Reply;

use super::encode;
use crate::arch::PAGE;
use crate::guard::Guard;
use crate::modules::{self, Module};
use crate::os::file::{self, AsFd, Descriptor};
use crate::os::socket::Connection;
use crate::os::{Errno, Path, Result, Text, process, procfs};
use crate::profile::Profile;
use crate::{settings, state};

/// The error if the command has gone, or is hidden by the process's namespaces.
pub const OUT_OF_REACH: Errno = Errno(libc::ECONNREFUSED);

/// The id of the last module that was sent. Ids count up.
static LAST_SENT: AtomicU16 = AtomicU16::new(0);

/// The profile as an `rgmon.pb` in a memfd.
pub fn in_memory(guard: &Guard, profile: Profile) -> Result<Descriptor> {
    let file = Descriptor::in_memory()?;
    encode::pprof(guard, profile, &mut |bytes| file::write_all(file.as_fd(), bytes))?;
    Ok(file)
}

pub fn send_profile(guard: &Guard, run: &Run, profile: Profile) -> Result {
    let command = connect(run)?;
    let reply = Reply { status: PROFILE, token: run.token };
    command.send(&reply.to_bytes(), Some(&in_memory(guard, profile)?))
}

/// Sends the files of the modules that have been seen since the last call. That cannot wait for the
/// end, when a file may have been removed, or the process may have another root.
#[inline]
pub fn send_new_modules(_: &Guard) {
    let Some(run) = &settings::get().run else { return };
    let newest = modules::all().next().map_or(0, |module| module.id);
    if newest > LAST_SENT.load(Relaxed) && !state::borrows_memory() {
        let last_sent = LAST_SENT.fetch_max(newest, Relaxed);
        let new = modules::all().take_while(|module| module.id > last_sent);
        for module in new.filter(|module| module.path.starts_with(b"/")) {
            // The command then goes by the path.
            let _ = send_module(run, module);
        }
    }
}

#[inline(never)]
fn send_module(run: &Run, module: &Module) -> Result {
    let command = connect(run)?;
    let mut path = Path::from(module.path);
    let file = Descriptor::locate(path.c_str()?).or_else(|_| {
        // The kernel has links to a file that has lost its name. Only root may follow a library's.
        path.truncate(0);
        let (start, end) =
            (module.code.start / PAGE * PAGE, module.code.end.next_multiple_of(PAGE));
        let _ = match module.is_executable() {
            true => write!(path, "/proc/self/exe"),
            false => write!(path, "/proc/self/map_files/{start:x}-{end:x}"),
        };
        Descriptor::locate(path.c_str()?)
    })?;
    command.send(&Reply { status: MODULE, token: run.token }.to_bytes(), Some(&file))
}

fn connect(run: &Run) -> Result<Connection> {
    // A sandbox of the program's own may well allow files, and kill for a socket.
    if process::is_filtered() && procfs::seccomp_filters().unwrap_or(1) > run.filters {
        return Err(Errno(libc::EPERM));
    }
    let command = match Connection::to(&run.socket_name()) {
        Err(OUT_OF_REACH) => {
            let mut path = Text::<128>::from(run.socket_path.as_bytes());
            path.c_str().and_then(Connection::to_path).or(Err(OUT_OF_REACH))
        }
        outcome => outcome,
    }?;
    let is_trusted = run.trusts(command.peer_uid()?, process::effective_uid()?);
    if is_trusted { Ok(command) } else { Err(OUT_OF_REACH) }
}
