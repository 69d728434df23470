//! `rgmon run`: from a program to an answer in one step.

mod child;
mod collect;
mod forward;
mod inherited;
mod output;
mod workspace;

use std::ffi::{OsStr, OsString};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::{env, io};

use anyhow::{Result, anyhow};
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, value_parser};
use rustix::fs::SeekFrom;

use crate::binary::platform;
use crate::binary::program::{self, Binary, Obstacle};
use crate::input::{DEFAULT_FILE, DebugFiles};
use crate::model::{Options, Profile, RunInfo};
use crate::raw::MOST_RUNS;
use crate::text::{Page, Tone, tell, units};
use crate::{files, runtime, views};
use child::{Ended, Supervisor};
use collect::{Collected, Collector, Observation};
use output::Output;
use workspace::Workspace;

/// About how much CPU time a process needs to load and to write its profile. No profile has that.
const START_UP_NANOS: u64 = 10_000_000;
const NOTICEABLE_NANOS: u64 = 100_000_000;

const EXAMPLES: &str = "\
Examples:
  rgmon run ./prog input.txt                  profile it, and print where the time went
  rgmon run make test                         a whole tree of processes, summed
  rgmon run --repeat 5 -o old.pb ./prog       five runs, for `rgmon diff` to see the noise
  rgmon run --lib-calls ./prog                who calls malloc, strlen or write, and how often
  rgmon run --wall ./prog                     with the time that its threads wait
  rgmon run --no-counts ./prog                a -pg build, with the times of a plain one
  mpirun -np 64 rgmon run ./prog              a file for each rank, for `rgmon report --processes`

Any dynamically linked program is sampled. One built with -pg has its calls counted too.";

#[derive(Args, Debug)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Write the profile here; %p is the PID, %r the rank, %h the host [default: rgmon.pb]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Samples per CPU second and thread, as far as the kernel's tick allows
    #[arg(long, value_name = "N", default_value_t = 1000)]
    #[arg(value_parser = value_parser!(u32).range(1..=10_000))]
    hz: u32,
    /// Run it N times, and keep the runs apart for `rgmon diff`
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = value_parser!(u32).range(1..=i64::from(MOST_RUNS)))]
    repeat: u32,
    /// Only sample, and switch the calls of the hook off
    #[arg(long)]
    no_counts: bool,
    /// Leave the program's code in memory unchanged; counting is slower
    #[arg(long)]
    no_patch: bool,
    /// Count calls into libraries, with no rebuild: all, or those listed, as in malloc,str*
    #[arg(long, value_name = "LIST", require_equals = true, conflicts_with = "no_counts")]
    #[arg(num_args = 0..=1, default_missing_value = "1", value_parser = NonEmptyStringValueParser::new())]
    lib_calls: Option<String>,
    /// Also record where threads wait: for locks, sleeps, the disk or the network
    #[arg(long)]
    wall: bool,
    /// Print no summary
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    debug_files: DebugFiles,
    /// The program and its arguments
    #[arg(value_name = "PROG", required = true, trailing_var_arg = true)]
    #[arg(value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

impl Arguments {
    pub fn execute(&self) -> Result<ExitCode> {
        let program = program::find_program(&self.command[0])?;
        let output = Output::new(self.output.clone(), self.quiet)?;
        let mut workspace = Workspace::new()?;
        let obstacle = explain_obstacle(&program);
        let is_static =
            || Binary::open(&program).is_ok_and(|it| it.obstacle() == Some(Obstacle::Static));
        if self.lib_calls.is_some() && is_static() {
            let program = program.display();
            tell(format_args!(
                "{program} is statically linked, so it makes no library calls to count"
            ));
        }
        let mut collector = Collector::new(self.debug_files.symbolizer()?);
        let status = self.run_all(&program, &mut workspace, &mut collector)?;

        let words: Vec<_> = self.command.iter().map(|word| word.to_string_lossy()).collect();
        let collected = collector.finish(&words.join(" "), output.rank);
        let has_profile = match self.save(&collected, &output) {
            Ok(()) if collected.is_empty() => {
                explain_no_profile(status, obstacle);
                false
            }
            Ok(()) => true,
            Err(error) => {
                workspace.keep();
                let kept = workspace.path().display();
                tell(format_args!("{error:#}; the processes' own files are kept under {kept}"));
                false
            }
        };
        drop(workspace);
        Ok(if status.success() && !has_profile {
            ExitCode::FAILURE
        } else {
            child::end_like(status)
        })
    }

    /// Stops at the first run that fails.
    fn run_all(
        &self,
        program: &Path,
        workspace: &mut Workspace,
        collector: &mut Collector,
    ) -> Result<ExitStatus> {
        let library = runtime::preloadable(workspace.path())?;
        let input_start = rustix::fs::tell(io::stdin());
        let mut supervisor = Supervisor::new();
        let mut status = ExitStatus::default();
        for run in 1..=self.repeat {
            if let Some(start) = input_start.ok().filter(|_| run > 1) {
                let _ = rustix::fs::seek(io::stdin(), SeekFrom::Start(start));
            }
            let folder = workspace.folder_for_run()?;
            let observation = Observation::start(self.wall, supervisor.scope());
            let ended =
                (supervisor.run(self.command(program, &library, &folder))).map_err(|error| {
                    anyhow!("cannot run {}: {}", program.display(), files::cause(&error))
                })?;
            status = ended.status;
            let has_profile = collector.add_run(&folder, &ended, program, observation);
            if !ended.survivors.is_empty() {
                workspace.keep();
                explain_daemon(&ended, &folder);
            }
            let can_go_on = status.success() && has_profile && ended.survivors.is_empty();
            if run < self.repeat && (!can_go_on || supervisor.was_interrupted) {
                tell(format_args!("stopped after run {run} of {} ({status})", self.repeat));
                break;
            }
        }
        Ok(status)
    }

    fn command(&self, program: &Path, library: &Path, folder: &Path) -> Command {
        let switch = |is_on: bool| if is_on { "1" } else { "0" };
        let mut command = Command::new(program);
        (command.arg0(&self.command[0]).args(&self.command[1..]))
            .env("LD_PRELOAD", appended("LD_PRELOAD", library.as_os_str()))
            // ASan refuses to start unless it is the first library.
            .env("ASAN_OPTIONS", appended("ASAN_OPTIONS", "verify_asan_link_order=0".as_ref()))
            .env("GMON_OUT_PREFIX", folder.join(collect::GMON_PREFIX))
            .env("RGMON_ALWAYS", "1")
            .env("RGMON_HZ", self.hz.to_string())
            .env("RGMON_PATCH", switch(!self.no_patch))
            .env("RGMON_COUNT", switch(!self.no_counts))
            .envs(self.lib_calls.iter().map(|list| ("RGMON_LIB_CALLS", list)))
            .env_remove("RGMON_DIR")
            .env_remove("RGMON_FORMATS");
        command
    }

    fn save(&self, collected: &[Collected], output: &Output) -> Result<()> {
        let mut written = Vec::new();
        for part in collected {
            written.extend(output.save(part)?);
        }
        // One summary is enough for a job.
        let is_quiet = self.quiet || output.rank.is_some_and(|rank| rank > 0);
        if let Some(Collected { profile, .. }) = collected.first().filter(|_| !is_quiet) {
            let profile = Profile::new(profile, &Options::for_summary(&profile.info));
            // There is nowhere left to report a failure to.
            let _ = self.summarise(&profile, output, &written);
        }
        Ok(())
    }

    fn summarise(&self, profile: &Profile, output: &Output, written: &[PathBuf]) -> io::Result<()> {
        let mut page = Page::stderr();
        page.blank()?;
        page.finish()?;
        views::print_summary(profile);

        let names: Vec<String> = written.iter().map(|path| path.display().to_string()).collect();
        let file = if names[0] == DEFAULT_FILE { String::new() } else { format!(" {}", names[0]) };
        let mut page = Page::stderr();
        page.blank()?;
        if let Some(sentence) = unprofiled_time(&profile.info) {
            page.paragraph(&sentence, Tone::Plain)?;
        }
        if profile.calls().is_none() && !self.no_counts && self.lib_calls.is_none() {
            page.paragraph("For exact call counts, compile with -pg. `--lib-calls` counts library calls with no rebuild.", Tone::Faint)?;
        }
        if profile.system_share() > 0.5 && !self.wall && self.lib_calls.is_none() {
            let advice = format!(
                "Most of the time is in system code. `rgmon report --my-code{file}` gives it to \
                 the functions of yours that asked for it."
            );
            page.paragraph(&advice, Tone::Faint)?;
        }
        let wall = if profile.info.watched { " --wall" } else { "" };
        if let Some(hint) =
            views::processes::hint(profile, &format!("rgmon report --processes{wall}{file}"))
        {
            page.paragraph(&hint, Tone::Plain)?;
        } else if output.rank.is_some() {
            let files = output.pattern_for_job(profile.info.pid.unwrap_or(0));
            let hint = format!(
                "Only rank 0 prints a summary. For the whole job: `rgmon report --processes{wall} {}`.",
                files.display()
            );
            page.paragraph(&hint, Tone::Plain)?;
        }
        let next = format!(
            "Wrote {}. For more: `rgmon report{wall}{file}`, or `rgmon export --format html{wall}{file}`.",
            names.join(", ")
        );
        page.paragraph(&next, Tone::Faint)?;
        page.finish()
    }
}

/// A colon-separated variable's value, with `item` added.
fn appended(variable: &str, item: &OsStr) -> OsString {
    let mut list = env::var_os(variable).unwrap_or_default();
    if !list.is_empty() {
        list.push(":");
    }
    list.push(item);
    list
}

/// Says so if the runtime cannot get into `program`. It is run all the same, as it may start
/// others.
fn explain_obstacle(program: &Path) -> Option<Obstacle> {
    if let Some(reason) = platform::wrong_processor(program) {
        tell(format_args!("{}: {reason}", program.display()));
        return Some(Obstacle::OtherLibc);
    }
    let binary = Binary::open(program).ok()?;
    let obstacle = binary.obstacle()?;
    let remedy = match obstacle {
        Obstacle::Static if binary.holds_runtime() => return None,
        Obstacle::Privileged => "run a copy without those rights, or run it as its owner".into(),
        _ => binary.remedy(obstacle),
    };
    let (program, what) = (program.display(), obstacle.description());
    tell(format_args!("{program} is {what}, so rgmon cannot be preloaded; {remedy}"));
    Some(obstacle)
}

fn explain_no_profile(status: ExitStatus, obstacle: Option<Obstacle>) {
    tell(match obstacle {
        Some(_) => "no profile was written",
        None if status.signal() == Some(libc::SIGKILL) => {
            "no profile was written, as the program was killed; with RGMON_INTERVAL=1 it writes \
             one every second"
        }
        None => "no profile was written; `rgmon check PROG` may tell why",
    });
}

fn explain_daemon(ended: &Ended, folder: &Path) {
    let pids: Vec<String> = ended.survivors.iter().map(u32::to_string).collect();
    tell(format_args!(
        "the program went on as a daemon (pid {}), which this profile leaves out; fetch its \
         profile with `rgmon dump --children {}`. At its end it writes to {}",
        pids.join(", "),
        pids[0],
        folder.display()
    ));
}

/// A sentence on the CPU time that the profile lacks, if that is most of it.
fn unprofiled_time(info: &RunInfo) -> Option<String> {
    let all = child::cpu_nanos_of_all();
    let missing = all.saturating_sub(info.cpu_nanos());
    let start_up = info.processes.saturating_mul(START_UP_NANOS);
    let is_large = missing > all / 2 && missing > NOTICEABLE_NANOS.saturating_add(start_up);
    (is_large && !info.estimated).then(|| {
        format!(
            "{} of CPU time is not in this profile: it was spent while paused, or in processes \
             that are static, were killed, or were started with a cleared environment.",
            units::duration(missing as f64)
        )
    })
}
