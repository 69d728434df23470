//! `rgmon run`: from a program to an answer in one step.

mod child;
mod collect;
mod forward;
mod inherited;
mod latest;
mod module_files;
mod output;
mod own_files;
mod receiver;
mod workspace;

use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::mpsc;
use std::{env, io, panic, thread};

use anyhow::{Result, anyhow, ensure};
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, value_parser};
use rgmon_common::hand_in::{self, Run};
use rustix::fs::SeekFrom;

use crate::binary::platform;
use crate::binary::program::{self, Binary, Obstacle};
use crate::input::{DEFAULT_FILE, DebugFiles};
use crate::model::{Options, Profile, RunInfo};
use crate::raw::{MOST_RUNS, State};
use crate::runtime::Count;
use crate::text::{Page, Tone, tell, units};
use crate::views::{NextStep, OwnNotes};
use crate::{files, process_tree, runtime, views};
use child::{Ended, Supervisor};
use collect::{Collector, Folders, Observation};
use output::{Collected, Output};
use receiver::Receiver;
use workspace::Workspace;

const DEFAULT_HZ: u32 = 1000;
/// The rate at a run's start, which gives 50 ms of work about 200 samples.
const START_HZ: u32 = 4000;
/// About how much CPU time a process needs to load and to write its profile. No profile has that.
const START_UP_NANOS: u64 = 10_000_000;
const NOTICEABLE_NANOS: u64 = 100_000_000;
/// So much of what processes have sent may wait while we are adding up.
const MOST_ARRIVALS_QUEUED: usize = 1024;

const EXAMPLES: &str = "\
Examples:
  rgmon run ./prog input.txt                  profile it, and print where the time went
  rgmon run make test                         a whole tree of processes, summed
  rgmon run --repeat 5 -o old.pb ./prog       five runs, for `rgmon diff` to see the noise
  rgmon run --lib-calls ./prog                who calls malloc, strlen or write, and how often
  rgmon run --wall ./prog                     with the time that its threads wait
  rgmon run --count functions ./prog          each function's calls, at next to no cost
  rgmon run --no-counts ./prog                a -pg build, with the times of a plain one
  mpirun -np 64 rgmon run ./prog              a file for each rank, for `rgmon report --processes`

Any dynamically linked program is sampled. One built with -pg has its calls counted too.";

#[derive(Args, Debug)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Write the profile here; %p is the PID, %r the rank, %h the host [default: rgmon.pb]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Samples per CPU second and thread [default: 1000, and 4000 at the start]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=10_000))]
    hz: Option<u32>,
    /// Run it N times, and keep the runs apart for `rgmon diff`
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = value_parser!(u32).range(1..=i64::from(MOST_RUNS)))]
    repeat: u32,
    /// What to count in code that was built with -pg [default: callers]
    #[arg(long, value_name = "WHAT")]
    count: Option<Count>,
    /// The same as --count none
    #[arg(long, conflicts_with = "count")]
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
        ensure!(
            self.lib_calls.is_none() || self.count() != Count::None,
            "--lib-calls counts calls, so it cannot be used with --count none"
        );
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
        let status = self.run_all(&program, &output, &mut workspace, &mut collector)?;

        let words: Vec<_> = self.command.iter().map(|word| word.to_string_lossy()).collect();
        let collected = collector.finish(&words.join(" "), output.rank);
        hand_to_outer_run(&collected);
        let has_profile = match self.save(&collected, &output) {
            Ok(()) if collected.is_empty() => {
                explain_no_profile(obstacle);
                false
            }
            Ok(()) => true,
            Err(error) => {
                workspace.keep();
                let spare = workspace.path().join(DEFAULT_FILE);
                match collected.first().map(|whole| whole.profile.write(&spare)) {
                    Some(Ok(())) => {
                        tell(format_args!("{error:#}; the profile is in {}", spare.display()))
                    }
                    _ => tell(format_args!("{error:#}")),
                }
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

    /// Of the environment's choices, only that of functions is taken over. A `0` there is often meant
    /// for other programs, or comes from a run around this one.
    fn count(&self) -> Count {
        let inherited = env::var("RGMON_COUNT").unwrap_or_default();
        match self.count {
            Some(count) => count,
            None if self.no_counts => Count::None,
            None if inherited.trim().eq_ignore_ascii_case("functions") => Count::Functions,
            None => Count::Callers,
        }
    }

    /// Stops at the first run that fails.
    fn run_all(
        &self,
        program: &Path,
        output: &Output,
        workspace: &mut Workspace,
        collector: &mut Collector,
    ) -> Result<ExitStatus> {
        let library = runtime::preloadable(workspace.path())?;
        let input_start = rustix::fs::tell(io::stdin());
        files::allow_many_descriptors();
        let mut supervisor = Supervisor::new();
        let mut status = ExitStatus::default();
        for run in 1..=self.repeat {
            if let Some(start) = input_start.ok().filter(|_| run > 1) {
                let _ = rustix::fs::seek(io::stdin(), SeekFrom::Start(start));
            }
            let folder = workspace.folder_for_run()?;
            let receiver = Receiver::new(&workspace.path().join("socket"))?;
            let folders =
                Folders { tag: receiver.tag, of_output: &output.folder, of_prefix: &folder };
            let mut command = self.command(program, &library, &folder);
            command
                .env(hand_in::VARIABLE, &receiver.variable)
                .env(hand_in::FOLDER_VARIABLE, &output.folder);
            let observation = Observation::start(self.wall, supervisor.scope());
            let ended =
                run_once(&mut supervisor, command, receiver, collector).map_err(|error| {
                    anyhow!("cannot run {}: {}", program.display(), files::cause(&error))
                })?;
            status = ended.status;
            let has_profile = collector.end_run(&folders, &ended, program, observation);
            if !ended.survivors.is_empty() {
                // The programs that a daemon starts need the runtime too.
                if library.starts_with(workspace.path()) {
                    workspace.keep();
                }
                explain_daemon(&ended, &output.folder);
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
        let mut command = Command::new(program);
        (command.arg0(&self.command[0]).args(&self.command[1..]))
            .env("LD_PRELOAD", appended("LD_PRELOAD", library.as_os_str()))
            // ASan refuses to start unless it is the first library.
            .env("ASAN_OPTIONS", appended("ASAN_OPTIONS", "verify_asan_link_order=0".as_ref()))
            .env("GMON_OUT_PREFIX", folder.join(own_files::GMON_PREFIX))
            .env("RGMON_ALWAYS", "1")
            .env("RGMON_HZ", self.hz.unwrap_or(DEFAULT_HZ).to_string())
            .env("RGMON_START_HZ", self.hz.unwrap_or(START_HZ).to_string())
            .env("RGMON_PATCH", if self.no_patch { "0" } else { "1" })
            .env("RGMON_COUNT", self.count().setting())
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
        let next_step = NextStep::after_writing(profile, &written[0]);
        let wants_counts =
            profile.calls().is_none() && self.count() != Count::None && self.lib_calls.is_none();
        let advice = (wants_counts && can_take_pg(profile))
            .then(|| "For exact call counts, compile with -pg.".into());
        let loss = unprofiled_time(&profile.info);
        views::print_summary(profile, &next_step, OwnNotes { loss, advice });

        let names: Vec<String> = written.iter().map(|path| path.display().to_string()).collect();
        let has_one_rank = profile.processes.iter().all(|process| process.rank == output.rank);
        let more = if output.rank.is_some() && has_one_rank {
            let wall = if profile.info.watched { " --wall" } else { "" };
            let files = output.pattern_for_job(profile.info.pid.unwrap_or(0));
            format!(
                "Only rank 0 prints a summary. For the whole job: `rgmon report --processes{wall} {}`.",
                files.display()
            )
        } else {
            let page = next_step.command("export -o profile.html");
            format!("For more: {}, or {page}.", next_step.report(""))
        };
        let mut page = Page::stderr();
        page.blank()?;
        page.paragraph(&format!("Wrote {}. {more}", names.join(", ")), Tone::Faint)?;
        page.finish()
    }
}

/// Whether the time is in a program that the user is likely to have compiled, and with gcc or clang.
fn can_take_pg(profile: &Profile) -> bool {
    let mut functions = profile.functions.iter();
    let busiest = functions.find(|it| it.total_nanos > 0 && !profile.is_system_code(it));
    let Some(busiest) = busiest.filter(|it| !profile.is_nameless(it)) else { return false };
    let path = &profile.modules[busiest.module].path;
    let is_installed = ["/usr", "/bin", "/sbin"].iter().any(|folder| path.starts_with(folder));
    !is_installed && Binary::open(path).is_ok_and(|it| platform::language(&it.0).is_none())
}

/// Runs the program to its end, and gives `collector` what its processes send meanwhile.
fn run_once(
    supervisor: &mut Supervisor,
    command: Command,
    receiver: Receiver,
    collector: &mut Collector,
) -> io::Result<Ended> {
    let (stop, is_running) = io::pipe()?;
    let (sender, arrivals) = mpsc::sync_channel(MOST_ARRIVALS_QUEUED);
    // Neither passing on signals nor emptying the sockets may wait while we look up names.
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, move || receiver.pass_on(&stop, &sender))?;
        let program = thread::Builder::new().spawn_scoped(scope, move || {
            let _is_running = is_running;
            supervisor.run(command)
        })?;
        arrivals.into_iter().for_each(|arrival| collector.take(arrival));
        program.join().unwrap_or_else(|it| panic::resume_unwind(it))
    })
}

/// Our processes belong to any run that we are inside too, but have handed in only to us.
fn hand_to_outer_run(collected: &[Collected]) {
    let variable = env::var(hand_in::VARIABLE).unwrap_or_default();
    let Some(outer) = Run::parse(&variable) else { return };
    let outcome = collected.iter().filter(|it| !it.profile.info.estimated).try_for_each(|part| {
        let mut profile = part.profile.clone();
        // It watches for waits itself, if it wants them.
        profile.stacks.retain(|stack| stack.state == State::Running);
        (profile.info.watched, profile.info.wait_samples) = (false, 0);
        receiver::hand_up(&outer, &profile.encode())
    });
    if let Err(error) = outcome {
        tell(format_args!(
            "the run around this one cannot be reached, and will lack this profile: {error}"
        ));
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

fn explain_no_profile(obstacle: Option<Obstacle>) {
    tell(match obstacle {
        Some(_) => "no profile was written",
        None => "no profile was written; `rgmon check PROG` may tell why",
    });
}

fn explain_daemon(ended: &Ended, folder: &Path) {
    let us = std::process::id() as i32;
    let has_parent_left =
        |pid: &&u32| process_tree::stat_of(**pid as i32).is_some_and(|it| it.ppid == us);
    let pids: Vec<String> =
        ended.survivors.iter().filter(has_parent_left).map(u32::to_string).collect();
    let Some(first) = pids.first() else { return };
    tell(format_args!(
        "the program went on as a daemon (pid {}), of which this profile has at most a part; fetch \
         its profile with `rgmon dump --children {first}`. At its end it writes to {}",
        pids.join(", "),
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
             that are static, had a cleared environment, or were under an inner run that was killed.",
            units::duration(missing as f64)
        )
    })
}
