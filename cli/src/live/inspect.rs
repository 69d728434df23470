//! Looks at a process before it is signalled, since a signal can end one that does not expect it.

use std::fs::File;

use object::elf::FileHeader64;
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, Object, ReadCache};
use procfs::process::{Stat, Status};
use rgmon_common::request;

use super::modules::{self, Module};
use super::process::{Process, has_signal};
use super::refusal::Refusal;

const NOTE_OWNER: &[u8] = b"rgmon";
const NOTE_TYPE: u32 = 1;

/// The signals with which glibc and musl cancel a thread. The runtime catches its libc's.
const CANCELLATION_SIGNALS: [i32; 2] = [32, 33];

/// The runtime that runs in a process.
#[derive(Clone, Copy, Debug)]
pub struct Runtime {
    /// The runtime was found among the process's modules. If false, its maps are unreadable, and
    /// only its signal handlers suggest that it has one.
    pub was_seen: bool,
    /// The signal for a request if SIGURG is blocked, where the process catches that.
    pub unblockable_signal: Option<i32>,
}

impl Runtime {
    /// The signals that it takes requests by, the best first.
    pub fn request_signals(self) -> Vec<i32> {
        [libc::SIGURG].into_iter().chain(self.unblockable_signal).collect()
    }
}

pub fn find_runtime(process: &Process) -> Result<Runtime, Refusal> {
    let caught = process.parse::<Status>("status")?.sigcgt;
    let unblockable_signal = (CANCELLATION_SIGNALS.into_iter())
        .find(|signal| has_signal(caught, *signal) && has_signal(caught, libc::SIGURG));
    let handlers = check_handlers(process);
    let Some(modules) = modules::list(process)? else {
        return match handlers {
            Ok(()) => Ok(Runtime { was_seen: false, unblockable_signal }),
            Err(Refusal::Dormant | Refusal::SignalTaken) => Err(Refusal::NoHandlers),
            Err(other) => Err(other),
        };
    };
    let Some(protocol) = modules.iter().find_map(|module| runtime_in(process, module)) else {
        return Err(match process.executable() {
            Ok(executable) if starts_gmon(&executable) => Refusal::GlibcRuntime,
            _ => Refusal::NoRuntime,
        });
    };
    if is_set_uid(process) {
        return Err(Refusal::SetUid);
    }
    if protocol != request::VERSION {
        return Err(Refusal::OtherProtocol);
    }
    handlers.map(|()| Runtime { was_seen: true, unblockable_signal })
}

/// Checks that the process catches the signals that an active runtime does: SIGPROF, and every
/// signal that would end the process. SIGPROF alone proves nothing: `sort` catches it to clean up
/// and die. Such programs have no use for SIGSTKFLT, so that is checked too.
pub fn check_handlers(process: &Process) -> Result<(), Refusal> {
    let status: Status = process.parse("status")?;
    // Only a fault can end a container's first process, so there the runtime catches only those.
    let is_first = status.nspid.and_then(|ids| ids.last().copied()).unwrap_or(process.pid) == 1;
    let ending = if is_first { libc::SIGSYS } else { libc::SIGSTKFLT };
    match (has_signal(status.sigcgt, libc::SIGPROF), has_signal(status.sigcgt, ending)) {
        (true, true) => Ok(()),
        (false, true) => Err(Refusal::SignalTaken),
        _ => Err(Refusal::Dormant),
    }
}

/// The first of the signals that some thread could handle now, or else what keeps them all from it.
/// A signal that stayed pending could outlive an `exec`, and reach the next program.
pub fn deliverable(process: &Process, signals: &[i32]) -> Result<i32, Refusal> {
    let threads: Vec<_> = process.live_threads().collect();
    // `stat` shows only the first 31 signals.
    let is_blocked = |thread: &Stat, signal| match signal {
        ..32 => has_signal(thread.blocked, signal),
        _ => (process.parse::<Status>(&format!("task/{}/status", thread.pid)))
            .is_ok_and(|status| has_signal(status.sigblk, signal)),
    };
    let mut obstacle = Refusal::Ended;
    for signal in signals {
        for thread in &threads {
            obstacle = match thread.state {
                'T' => return Err(Refusal::Stopped),
                't' => Refusal::Traced,
                _ if is_blocked(thread, *signal) => Refusal::SignalBlocked,
                'D' => Refusal::Uninterruptible,
                _ => return Ok(*signal),
            };
        }
    }
    Err(obstacle)
}

/// The protocol of the runtime that this module holds, if any, by its ELF note. If the file is out
/// of reach, because it was replaced or is behind a `chroot`, its name decides.
fn runtime_in(process: &Process, module: &Module) -> Option<u32> {
    match module.open(process) {
        Some(file) => read_runtime_note(&file),
        None => {
            let name = module.path.file_name()?.to_string_lossy();
            name.contains("librgmon").then_some(request::VERSION)
        }
    }
}

fn is_set_uid(process: &Process) -> bool {
    let vector = process.read("auxv").unwrap_or_default();
    let (words, _) = vector.as_chunks::<8>();
    let (entries, _) = words.as_chunks::<2>();
    entries
        .iter()
        .any(|&[key, value]| u64::from_ne_bytes(key) == libc::AT_SECURE && value != [0; 8])
}

fn read_runtime_note(file: &File) -> Option<u32> {
    let data = &ReadCache::new(file);
    let search = || -> object::Result<Option<u32>> {
        let header = FileHeader64::<Endianness>::parse(data)?;
        let endian = header.endian()?;
        for segment in header.program_headers(endian, data)? {
            let mut notes =
                segment.notes(endian, data)?.into_iter().flatten().map_while(Result::ok);
            if let Some(note) =
                notes.find(|it| it.name() == NOTE_OWNER && it.n_type(endian) == NOTE_TYPE)
            {
                return Ok(Some(note.desc().try_into().map_or(0, u32::from_ne_bytes)));
            }
        }
        Ok(None)
    };
    search().ok().flatten()
}

fn starts_gmon(file: &File) -> bool {
    let data = &ReadCache::new(file);
    let imports = object::File::parse(data).and_then(|elf| elf.imports()).unwrap_or_default();
    imports.iter().any(|import| import.name() == b"__monstartup")
}
