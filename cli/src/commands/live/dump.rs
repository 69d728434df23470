//! `rgmon dump`.

use std::io::{self, IsTerminal, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::fs::{Access, access};

use super::window::Window;
use crate::binary::Symbolizer;
use crate::input::DebugFiles;
use crate::live::family::{Family, Target};
use crate::live::signals;
use crate::live::snapshot::{Combined, Snapshot};
use crate::model::{Options, Profile};
use crate::raw::RawProfile;
use crate::text::{Progress, tell, units};
use crate::views::{NextStep, OwnNotes};
use crate::{files, views};

pub const EXAMPLES: &str = "\
Examples:
  rgmon dump 1234                              everything since the process started
  rgmon dump 1234 --last 60                    the minute that has just passed
  rgmon dump 1234 --seconds 30 --children      the next 30 seconds, with its workers
  rgmon dump 1234 --seconds 30 --wall          with the time that its threads wait
  rgmon report \"$(rgmon dump 1234)\" --graph    the path is all that goes to standard output

The process must have been started with rgmon: preloaded, linked in, or by `rgmon run`.
With --wall any other process will do too, for its waits and each thread's CPU time.";

/// How many messages of one kind are printed. The rest are only counted.
const MOST_NOTES: usize = 5;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    target: Target,

    /// Only the next N seconds; Ctrl-C ends them early
    #[arg(long, value_name = "N", value_parser = crate::text::units::parse_seconds)]
    seconds: Option<Duration>,

    /// Only the last N seconds, which have already passed; calls are left out
    #[arg(long, value_name = "N", value_parser = crate::text::units::parse_seconds)]
    #[arg(conflicts_with_all = ["seconds", "wall"])]
    last: Option<Duration>,

    /// Also record where threads wait; this works on a process without rgmon too
    #[arg(long, requires = "seconds")]
    wall: bool,

    /// The file to write, or - for standard output [default: rgmon-dump.PID.N.pb, first free N]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,

    #[command(flatten)]
    debug_files: DebugFiles,
}

pub fn run(
    Arguments { target, seconds, last, wall, output, debug_files }: Arguments,
) -> Result<ExitCode> {
    let mut family = Family::open(target)?;
    let destination = match output {
        Some(path) if path == Path::new("-") => Destination::StandardOutput,
        Some(path) => Destination::File(path),
        None => Destination::NewFile { pid: family.root().pid },
    };
    destination.check()?;

    let mut symbolizer = debug_files.symbolizer()?;
    let Combined { mut profile, paused, failures, notes, warnings } =
        collect(&mut family, seconds, wall, &mut symbolizer)?;
    if let Some(length) = last {
        keep_last(&mut profile, length).with_context(|| family.root().to_string())?;
    }
    let written = destination.write(&profile.encode())?;

    let model = Profile::new(&profile, &Options::for_summary(&profile.info));
    let next_step =
        NextStep::after_writing(&model, written.as_deref().unwrap_or(Path::new("FILE")));
    views::print_summary(&model, &next_step, OwnNotes::default());
    symbolizer.take_warnings().into_iter().chain(family.left_out()).for_each(tell);
    match paused {
        0 => {}
        all if all == profile.info.processes => {
            tell("profiling is paused; `rgmon resume` continues it")
        }
        some => tell(format_args!("profiling is paused in {some} of the processes")),
    }
    tell_some(&notes);
    tell_some(&warnings);
    tell_some(&failures);
    if let Some(path) = written {
        io::stdout().write_all(&[path.as_os_str().as_bytes(), b"\n"].concat())?;
    }
    Ok(super::exit_code(failures.is_empty()))
}

fn collect(
    family: &mut Family,
    length: Option<Duration>,
    wall: bool,
    symbolizer: &mut Symbolizer,
) -> Result<Combined> {
    let naming = || Progress::start("Finding names");
    let Some(length) = length else {
        let snapshot = Snapshot::take(family, None)?;
        let _progress = naming();
        return Ok(snapshot.whole(symbolizer));
    };
    let mut window = Window::open(family, wall)?;
    signals::catch_interrupt();
    let paused = if window.is_paused() { ", though it is paused" } else { "" };
    let (process, seconds) = (family.root(), length.as_secs_f64());
    tell(format_args!("profiling {process} for {seconds} s{paused}; Ctrl-C ends that early"));
    signals::sleep_while(length, || family.is_alive());
    let _progress = naming();
    window.advance(family, symbolizer)
}

fn keep_last(profile: &mut RawProfile, length: Duration) -> Result<()> {
    let timeline = profile.info.timeline()?;
    let start = timeline.end.saturating_sub(length.as_nanos() as u64);
    if start < timeline.start {
        let cause = match timeline.lacks_older_times() {
            true => "older samples have lost their times",
            false => "profiling began or was reset then",
        };
        let known = units::duration(timeline.length() as f64);
        tell(format_args!("the times reach back only {known}; {cause}"));
    }
    profile.keep_window(&(start.max(timeline.start)..timeline.end));
    Ok(())
}

fn tell_some(sentences: &[String]) {
    sentences.iter().take(MOST_NOTES).for_each(tell);
    if sentences.len() > MOST_NOTES {
        tell(format_args!("and {} more like that", sentences.len() - MOST_NOTES));
    }
}

enum Destination {
    StandardOutput,
    File(PathBuf),
    /// `rgmon-dump.PID.N.pb`. The pattern `rgmon.*.pb` must not match it, or a sum with the
    /// process's own files would count the same calls twice.
    NewFile {
        pid: i32,
    },
}

impl Destination {
    /// Checks that we can write there, before `--seconds` makes the user wait.
    fn check(&self) -> Result<()> {
        let writable = |path: &Path| access(path, Access::WRITE_OK).map_err(io::Error::from);
        match self {
            Self::StandardOutput => {
                ensure!(!io::stdout().is_terminal(), "a profile is not text; redirect `-o -`");
                Ok(())
            }
            Self::File(path) => {
                let context = || format!("cannot write {}", path.display());
                ensure!(!path.is_dir(), "{}: it is a folder", context());
                let in_place = path.exists() && !path.is_file();
                writable(if in_place { path } else { files::folder_of(path) }).with_context(context)
            }
            Self::NewFile { .. } => writable(Path::new(".")).context(NO_NEW_FILE),
        }
    }

    fn write(self, bytes: &[u8]) -> Result<Option<PathBuf>> {
        match self {
            Self::StandardOutput => {
                io::stdout().write_all(bytes)?;
                io::stdout().flush()?;
                Ok(None)
            }
            Self::File(path) => files::write_atomically(&path, bytes).map(|()| Some(path)),
            Self::NewFile { pid } => {
                let name = |taken| PathBuf::from(format!("rgmon-dump.{pid}.{}.pb", taken + 1));
                files::write_new(bytes, name).map(Some).context(NO_NEW_FILE)
            }
        }
    }
}

const NO_NEW_FILE: &str = "cannot write to the current folder, so give a path with -o";
