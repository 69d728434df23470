//! Looks at a process before it is signalled, since SIGPROF ends one that does not expect it.

use std::fs::File;

use object::elf::FileHeader64;
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, Object, ReadCache};
use procfs::process::Status;

use super::modules::{self, Module};
use super::process::{Process, has_signal};
use super::refusal::Refusal;

const NOTE_OWNER: &[u8] = b"rgmon";
const NOTE_TYPE: u32 = 1;

/// Why we believe that the runtime runs in a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// It is among the modules, and its signal handlers are in place.
    Module,
    /// The maps are unreadable, but the process catches the signals that the runtime does.
    Handlers,
}

pub fn find_runtime(process: &Process) -> Result<Evidence, Refusal> {
    let handlers = check_handlers(process);
    let Some(modules) = modules::list(process)? else {
        return match handlers {
            Ok(()) => Ok(Evidence::Handlers),
            Err(Refusal::Dormant | Refusal::SignalTaken) => Err(Refusal::NoHandlers),
            Err(other) => Err(other),
        };
    };
    if !modules.iter().any(|module| is_runtime(process, module)) {
        return Err(match process.executable() {
            Ok(executable) if starts_gmon(&executable) => Refusal::GlibcRuntime,
            _ => Refusal::NoRuntime,
        });
    }
    if is_set_uid(process) {
        return Err(Refusal::SetUid);
    }
    handlers.map(|()| Evidence::Module)
}

/// An active runtime catches SIGPROF and every signal that would end the process. SIGPROF alone
/// proves nothing: `sort` catches it to clean up and die. Such programs have no use for SIGSTKFLT.
pub fn check_handlers(process: &Process) -> Result<(), Refusal> {
    let status: Status = process.parse("status")?;
    // Only a fault can end a container's first process, so there the runtime catches only those.
    let is_first = status.nspid.and_then(|ids| ids.last().copied()).unwrap_or(process.pid) == 1;
    let ending = if is_first { libc::SIGSYS } else { libc::SIGSTKFLT };
    let catches_endings = has_signal(status.sigcgt | status.sigign, ending);
    match (has_signal(status.sigcgt, libc::SIGPROF), catches_endings) {
        (true, true) => Ok(()),
        (false, true) if has_signal(status.sigcgt, ending) => Err(Refusal::SignalTaken),
        _ => Err(Refusal::Dormant),
    }
}

/// What keeps a signal from being handled now. It would stay pending, and could outlive an `exec`
/// and end the next program.
pub fn obstacle(process: &Process) -> Option<Refusal> {
    let mut obstacle = Refusal::Ended;
    for thread in process.live_threads() {
        obstacle = match thread.state {
            'T' => return Some(Refusal::Stopped),
            't' => Refusal::Traced,
            _ if has_signal(thread.blocked, libc::SIGPROF) => Refusal::SignalBlocked,
            'D' => Refusal::Uninterruptible,
            _ => return None,
        };
    }
    Some(obstacle)
}

/// The name decides where the file is out of reach: replaced, or behind a `chroot`.
fn is_runtime(process: &Process, module: &Module) -> bool {
    match module.open(process) {
        Some(file) => has_runtime_note(&file),
        None => module.path.file_name().is_some_and(|it| it.to_string_lossy().contains("librgmon")),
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

fn has_runtime_note(file: &File) -> bool {
    let data = &ReadCache::new(file);
    let search = || -> object::Result<bool> {
        let header = FileHeader64::<Endianness>::parse(data)?;
        let endian = header.endian()?;
        for segment in header.program_headers(endian, data)? {
            let mut notes =
                segment.notes(endian, data)?.into_iter().flatten().map_while(Result::ok);
            if notes.any(|note| note.name() == NOTE_OWNER && note.n_type(endian) == NOTE_TYPE) {
                return Ok(true);
            }
        }
        Ok(false)
    };
    search().unwrap_or(false)
}

fn starts_gmon(file: &File) -> bool {
    let data = &ReadCache::new(file);
    let imports = object::File::parse(data).and_then(|elf| elf.imports()).unwrap_or_default();
    imports.iter().any(|import| import.name() == b"__monstartup")
}
