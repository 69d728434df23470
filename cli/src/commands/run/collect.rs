//! Sums the profiles of a run's processes into one, and one for each region.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use anyhow::{Context, Result};
use foldhash::HashSet;
use indexmap::IndexMap;
use rgmon_common::hand_in::Tag;

use super::child::Ended;
use super::latest::Latest;
use super::module_files::ModuleFiles;
use super::output::Collected;
use super::own_files;
use super::receiver::Arrival;
use crate::binary::Symbolizer;
use crate::files;
use crate::formats::gmon::Gmon;
use crate::raw::{Mapping, RawProfile, RunInfo, Sum};
use crate::text::{Progress, tell};
use crate::waits::{BlockedTimer, Scope, Watcher};

/// What we do during a run, besides waiting for it.
pub enum Observation {
    Waits(Watcher),
    /// Without `--wall`, we only measure how long the program was blocked, to know whether to
    /// suggest that option.
    BlockedTime(BlockedTimer),
}

impl Observation {
    pub fn start(wall: bool, scope: Scope) -> Self {
        if wall {
            Self::Waits(Watcher::start(scope))
        } else {
            Self::BlockedTime(BlockedTimer::start(scope))
        }
    }

    /// The waits, or else the share of the time in which all threads were blocked.
    fn finish(
        self,
        symbolizer: &mut Symbolizer,
        problems: &mut Vec<String>,
    ) -> (Option<RawProfile>, Option<f64>) {
        match self {
            Self::BlockedTime(timer) => (None, timer.finish()),
            Self::Waits(mut watcher) => {
                watcher.stop();
                let watched = watcher.take(symbolizer);
                // A program can end before the first look, and then it has no waits.
                let info = RunInfo { watched: true, ..RunInfo::default() };
                let no_waits = watched
                    .refusals
                    .is_empty()
                    .then(|| RawProfile { info, ..RawProfile::default() });
                problems.extend(watched.refusals);
                (watched.profile.or(no_waits), None)
            }
        }
    }
}

#[derive(Default)]
pub struct Collector {
    symbolizer: Symbolizer,
    module_files: ModuleFiles,
    /// The profiles of the current run that are not in `totals` yet, and whether any is.
    latest: Latest,
    has_profile: bool,
    /// The processes whose last profile has come.
    complete: HashSet<u32>,
    /// They are told once the program has ended.
    problems: Vec<String>,
    /// By the prefix of their file names: empty for the whole run, and `NAME.` for a region.
    totals: BTreeMap<String, Total>,
    runs: u32,
    wall_nanos: u64,
    /// The time in which all threads were blocked. `None` unless it is known for some run.
    blocked_nanos: Option<u64>,
    first_pid: Option<u32>,
    /// That of the last run.
    status: ExitStatus,
}

/// The sum over all processes and runs, for the whole run or for one region.
#[derive(Default)]
struct Total {
    sum: Sum,
    run_cpu_nanos: Vec<u64>,
    /// By path and build id.
    programs: IndexMap<(PathBuf, String), Program>,
}

struct Program {
    executable: Mapping,
    cpu_nanos: u64,
    is_instrumented: bool,
}

/// Where the processes of a run write if they do not hand in.
pub struct Folders<'a> {
    pub tag: Tag,
    pub of_output: &'a Path,
    pub of_prefix: &'a Path,
}

impl Collector {
    pub fn new(symbolizer: Symbolizer) -> Self {
        Self { symbolizer, ..Self::default() }
    }

    /// Takes what a process of the current run has sent.
    pub fn take(&mut self, arrival: Arrival) {
        match arrival {
            Arrival::Module(handle) => _ = self.module_files.add(&handle),
            Arrival::Profile { pid, bytes } => {
                if let Err(error) = bytes.and_then(|bytes| self.latest.add(bytes)) {
                    self.problems
                        .push(format!("a profile from process {pid} is refused: {error:#}"));
                }
            }
        }
        while let Some(profile) = self.latest.take_if_full() {
            self.add(profile, &[]);
        }
    }

    /// `survivors` are the processes that are still running.
    fn add(&mut self, profile: Result<RawProfile>, survivors: &[u32]) {
        let mut profile = match profile {
            Ok(profile) => profile,
            Err(error) => return self.problems.push(format!("{error:#}")),
        };
        let info = &mut profile.info;
        info.cut_short.extend(info.pid.filter(|pid| info.is_running && !survivors.contains(pid)));
        self.complete.extend(info.pid.filter(|_| !info.is_running));
        let prefix = info.region.as_ref().map_or(String::new(), |name| format!("{name}."));
        // It goes into a file's name, and the process may have fewer rights than we have.
        if prefix.contains('/') {
            return self
                .problems
                .push("a profile whose region is named by a path is refused".into());
        }
        self.symbolizer.name_with(&mut profile, &self.module_files);
        self.totals.entry(prefix).or_default().add(profile, self.runs);
        self.has_profile = true;
    }

    /// Adds the profiles that are still held, and those that processes left in files.
    fn add_the_rest(&mut self, folders: &Folders, ended: &Ended, program: &Path) {
        let of_glibc = own_files::of_glibc(folders.of_prefix);
        for path in own_files::profiles(folders.tag, folders.of_output, folders.of_prefix) {
            let added = files::read(&path).and_then(|bytes| {
                self.latest.add(bytes).with_context(|| format!("{} is left out", path.display()))
            });
            match added {
                // A daemon's family may be adding to the file.
                Ok(()) if ended.survivors.is_empty() => _ = fs::remove_file(path),
                Ok(()) => {}
                Err(error) => self.problems.push(format!("{error:#}")),
            }
        }
        for profile in self.latest.take_all() {
            self.add(profile, &ended.survivors);
        }
        for (pid, path) in of_glibc {
            let is_only = pid == ended.pid && !self.has_profile;
            match is_only.then(|| own_files::read_glibc_file(&path, program)).flatten() {
                Some(profile) => self.add(Ok(profile), &[]),
                None => {
                    let kept = own_files::keep_glibc_file(pid, &path, folders.of_output);
                    self.problems.push(kept.unwrap_or_else(|error| format!("{error:#}")));
                }
            }
        }
    }

    /// Ends the current run, and says whether it gave anything.
    pub fn end_run(
        &mut self,
        folders: &Folders,
        ended: &Ended,
        program: &Path,
        observation: Observation,
    ) -> bool {
        let progress = Progress::start("Finding names");
        let (waits, blocked_share) = observation.finish(&mut self.symbolizer, &mut self.problems);
        self.add_the_rest(folders, ended, program);
        let mut problems = std::mem::take(&mut self.problems);
        let mut has_profile = std::mem::take(&mut self.has_profile);
        if let Some(mut waits) = waits.filter(|waits| has_profile || waits.info.processes > 0) {
            if !has_profile {
                problems.push("the program wrote no profile, so only its waits have stacks".into());
                has_profile = true;
            }
            waits.set_run(self.runs);
            self.totals.entry(String::new()).or_default().sum.add_waits(waits);
        }
        drop(progress);
        problems.into_iter().chain(self.symbolizer.take_warnings()).for_each(tell);
        if has_profile {
            self.runs += 1;
            self.wall_nanos += ended.wall.as_nanos() as u64;
            if let Some(share) = blocked_share {
                *self.blocked_nanos.get_or_insert(0) += ended.wall.mul_f64(share).as_nanos() as u64;
            }
            self.first_pid.get_or_insert(ended.pid);
            self.status = ended.status;
        }
        has_profile
    }

    /// The whole run comes first. `rank` is our own, which a process may have failed to record.
    pub fn finish(self, command: &str, rank: Option<u32>) -> Vec<Collected> {
        let finish = |(prefix, mut total): (String, Total)| {
            let mut profile = total.sum.finish();
            // The busiest program, and so no wrapper script, is the sum's executable. The busiest of
            // those built with `-pg` gets the `gmon.out`.
            total.programs.sort_by_key(|_, program| Reverse(program.cpu_nanos));
            if let Some(busiest) = total.programs.values().next() {
                profile.set_executable(&busiest.executable.path);
            }
            let counted = total.programs.values().find(|program| program.is_instrumented);
            let gmon = counted.and_then(|Program { executable, .. }| {
                Some(Gmon::of(&profile, executable, &self.module_files.open(executable)?))
            });
            let info = &mut profile.info;
            info.command = command.into();
            info.pid = self.first_pid;
            info.missing.retain(|pid| !self.complete.contains(pid));
            info.exit_status = self.status.code().map(|code| code as u8);
            info.signal = self.status.signal().map(signal_name);
            if info.members.iter().all(|process| process.rank.is_none() || process.rank == rank) {
                info.members.iter_mut().for_each(|process| process.rank = rank);
                info.rank = rank;
            }
            if prefix.is_empty() {
                info.wall_nanos = self.wall_nanos;
                info.blocked_nanos = self.blocked_nanos;
            }
            if self.runs > 1 {
                total.run_cpu_nanos.resize(self.runs as usize, 0);
                info.run_cpu_nanos = total.run_cpu_nanos;
            }
            Collected { prefix, profile, gmon }
        };
        self.totals.into_iter().map(finish).collect()
    }
}

fn signal_name(number: i32) -> String {
    signal_hook::low_level::signal_name(number).map_or_else(|| format!("SIG{number}"), String::from)
}

impl Total {
    fn add(&mut self, mut profile: RawProfile, run: u32) {
        profile.set_run(run);
        self.run_cpu_nanos.resize(run as usize + 1, 0);
        let (cpu_nanos, of_run) = (profile.info.cpu_nanos(), &mut self.run_cpu_nanos[run as usize]);
        *of_run = of_run.saturating_add(cpu_nanos);
        if let Some(executable) = profile.mappings.first().cloned() {
            let key = (executable.path.clone(), executable.build_id.clone());
            let new = Program { executable, cpu_nanos: 0, is_instrumented: false };
            let program = self.programs.entry(key).or_insert(new);
            program.cpu_nanos = program.cpu_nanos.saturating_add(cpu_nanos);
            program.is_instrumented |= profile.info.instrumented;
        }
        self.sum.add(profile);
    }
}
