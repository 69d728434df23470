//! What the process was started with: its variables, host, folder and command line.
//!
//! They are read when the library loads, as the program may change them before profiling starts.

mod parse;

use core::ffi::{c_char, c_int};

use once_cell::race::OnceRef;
use rgmon_common::hand_in::Run;

use crate::os::{Path, Text, file, message, process};
use crate::store::{keep, keep_bytes};
pub use parse::switch;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    Auto,
    Itimer,
    Thread,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    None,
    /// Each function's calls, and not their callers.
    Functions,
    Callers,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Formats {
    pub gmon: bool,
    pub pprof: bool,
}

/// Most fields hold the variable of the like name. `docs/runtime.md` says what each means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    /// `GMON_OUT_PREFIX`.
    pub prefix: Option<&'static [u8]>,
    /// `RGMON_DIR`, made absolute.
    pub folder: Option<&'static [u8]>,
    /// The current folder when the settings were read.
    pub starting_folder: Option<&'static [u8]>,
    /// `TMPDIR`.
    pub temporary_folder: Option<&'static [u8]>,
    pub formats: Formats,
    pub dump_signal: Option<c_int>,
    /// In nanoseconds.
    pub interval: Option<u64>,
    pub hz: u32,
    pub start_hz: Option<u32>,
    pub clock: Clock,
    pub paused: bool,
    patch: Option<bool>,
    pub count: Count,
    pub always: bool,
    pub merge: bool,
    /// Whether a large family's short-lived children share one pair of files. `RGMON_MERGE`, with
    /// any value, and `GMON_OUT_PREFIX` each choose otherwise.
    pub has_rest: bool,
    /// The `rgmon run` that started the process.
    pub run: Option<Run<'static>>,
    /// `RGMON_RUN_DIR`.
    run_folder: Option<&'static [u8]>,
    /// The patterns of `RGMON_LIB_CALLS`, as they were typed.
    pub library_calls: Option<&'static [u8]>,
    /// The rank that a launcher of parallel jobs has given the process.
    pub rank: Option<u32>,
    /// The host's name, without commas.
    pub host: &'static [u8],
    /// One line for each bad value.
    complaints: &'static [u8],
}

impl Settings {
    /// Whether hot arcs get stubs, and idle calls to the hook are switched off.
    pub fn patches_calls(&self) -> bool {
        self.patch == Some(true)
    }

    /// Only an outright `RGMON_PATCH=0` keeps the counts of functions out of their code.
    pub fn counts_in_place(&self) -> bool {
        self.count == Count::Functions && self.patch != Some(false)
    }
}

/// The list that `RGMON_LIB_CALLS=1` stands for.
pub const ALL_LIBRARY_CALLS: &[u8] = b"*";

const DEFAULTS: Settings = Settings {
    prefix: None,
    folder: None,
    starting_folder: None,
    temporary_folder: None,
    formats: Formats { gmon: true, pprof: true },
    dump_signal: Some(libc::SIGUSR1),
    interval: None,
    hz: 100,
    start_hz: None,
    clock: Clock::Auto,
    paused: false,
    patch: None,
    count: Count::Callers,
    always: false,
    merge: false,
    has_rest: true,
    run: None,
    run_folder: None,
    library_calls: None,
    rank: None,
    host: &[],
    complaints: &[],
};

static SETTINGS: OnceRef<Settings> = OnceRef::new();
static COMMAND: OnceRef<&[u8]> = OnceRef::new();

pub fn get() -> &'static Settings {
    SETTINGS.get().unwrap_or(&DEFAULTS)
}

pub fn are_loaded() -> bool {
    SETTINGS.get().is_some()
}

pub fn command() -> &'static [u8] {
    COMMAND.get().copied().unwrap_or_default()
}

/// Reads the environment. Only the first call has any effect.
#[inline(never)]
pub fn load() {
    let _ = SETTINGS.get_or_try_init(|| keep(read()).map(|kept| &*kept));
}

fn read() -> Settings {
    message::remember_stderr();
    let mut settings = DEFAULTS;
    if process::is_privileged() {
        // A profile from a process that runs on would give its addresses away.
        settings.dump_signal = None;
    } else {
        // SAFETY: the environment is like argv, and what is kept of it is copied.
        settings.apply(unsafe { process::strings(process::environment()) });
    }
    if settings.run.is_some() {
        // The command makes the sum and the `gmon.out`, and must find any file of ours.
        (settings.prefix, settings.folder) = (None, settings.run_folder);
        (settings.merge, settings.has_rest) = (false, true);
        settings.formats = Formats { gmon: false, pprof: true };
    }
    // With nothing counted, the stubs would only cost time.
    settings.library_calls = settings.library_calls.filter(|_| settings.count != Count::None);
    let host = process::host_name().map(|byte| if byte == b',' { b'_' } else { byte });
    let host = host.split(|byte| *byte == 0).next().unwrap_or_default();
    settings.host = keep_bytes(host).unwrap_or_default();
    let mut path = Path::new();
    if file::current_folder(&mut path).is_ok() {
        settings.starting_folder = keep_bytes(path.bytes()).ok();
        if let Some(relative) = settings.folder.filter(|folder| !folder.starts_with(b"/")) {
            settings.folder = keep_bytes(path.join(relative).bytes()).ok();
        }
    }
    settings
}

/// # Safety
/// `argv` is the program's.
#[inline(never)]
pub unsafe fn remember_command(argv: *const *const c_char) {
    let mut command = Text::<4096>::new();
    // SAFETY: as the caller promised.
    for (index, argument) in unsafe { process::strings(argv) }.enumerate() {
        command.push(if index == 0 { b"" } else { b" " }).push(argument);
    }
    let _ = COMMAND.get_or_try_init(|| keep(keep_bytes(command.bytes())?).map(|kept| &*kept));
}

/// Prints a message for each bad value. This is left until profiling starts, so that a process that
/// merely inherits the library stays silent.
pub fn complain() {
    for line in get().complaints.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
        message::warn(format_args!("{}", message::Lossy(line)));
    }
}
