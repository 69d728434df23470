//! Gathers the files that a run's processes wrote into one profile, and one for each region.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use regex::Regex;

use super::child::Ended;
use crate::binary::Symbolizer;
use crate::binary::elf::Elf;
use crate::files;
use crate::formats::gmon::Gmon;
use crate::raw::{RawProfile, RunInfo, Sum};
use crate::text::{Progress, tell};
use crate::waits::{BlockedTimer, Scope, Watcher};

/// The last part of `GMON_OUT_PREFIX`.
pub const GMON_PREFIX: &str = "gmon";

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
    /// A `gmon.out` covers one executable: the busiest of those built with `-pg`.
    gmon: Option<(PathBuf, Gmon)>,
}

pub struct Collected {
    /// What comes before the file names.
    pub prefix: String,
    pub profile: RawProfile,
    pub gmon: Option<Gmon>,
}

/// One process's profile, or that of many under `RGMON_MERGE`, and where its `gmon.out` would be.
struct Written {
    prefix: String,
    profile: RawProfile,
    gmon_path: PathBuf,
}

impl Collector {
    pub fn new(symbolizer: Symbolizer) -> Self {
        Self { symbolizer, ..Self::default() }
    }

    /// Adds the files in `folder` and what was observed, and says whether there was anything.
    pub fn add_run(
        &mut self,
        folder: &Path,
        ended: &Ended,
        program: &Path,
        observation: Observation,
    ) -> bool {
        let progress = Progress::start("Finding names");
        let mut problems = Vec::new();
        let (waits, blocked_share) = observation.finish(&mut self.symbolizer, &mut problems);
        let mut family = read_family(folder, &mut problems);
        if family.is_empty() {
            family.extend(read_glibc_file(folder, ended.pid, program));
        }
        // A sum takes its executable from its first profile. Put the busiest process first, so
        // that this is not a wrapper script.
        family.sort_by_key(|file| Reverse(file.profile.info.cpu_nanos()));
        let mut has_profile = !family.is_empty();
        for mut file in family {
            self.symbolizer.name(&mut file.profile);
            self.totals.entry(file.prefix.clone()).or_default().add(file, self.runs);
        }
        if let Some(mut waits) = waits.filter(|waits| has_profile || waits.info.wait_samples > 0) {
            if !has_profile {
                problems
                    .push("the program wrote no profile, so this one has its waits alone".into());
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
            let info = &mut profile.info;
            info.command = command.into();
            info.pid = self.first_pid;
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
            Collected { prefix, profile, gmon: total.gmon.map(|(_, gmon)| gmon) }
        };
        self.totals.into_iter().map(finish).collect()
    }
}

fn signal_name(number: i32) -> String {
    signal_hook::low_level::signal_name(number).map_or_else(|| format!("SIG{number}"), String::from)
}

impl Total {
    fn add(&mut self, Written { mut profile, gmon_path, .. }: Written, run: u32) {
        profile.set_run(run);
        self.run_cpu_nanos.resize(run as usize + 1, 0);
        let cpu_nanos = &mut self.run_cpu_nanos[run as usize];
        *cpu_nanos = cpu_nanos.saturating_add(profile.info.cpu_nanos());
        if profile.info.merged_nanos.is_some() {
            for (executable, more) in merged_gmons(&gmon_path, &profile) {
                self.add_gmon(&executable, || more);
            }
            // The first process to end gave the file its executable, and may have been a wrapper.
            self.gmon.iter().for_each(|(executable, _)| profile.set_executable(executable));
        } else if let Some(executable) =
            profile.mappings.first().filter(|_| profile.info.instrumented)
        {
            self.add_gmon(&executable.path, || read_gmon(&gmon_path).unwrap_or_default());
        }
        self.sum.add(profile);
    }

    /// Only the first executable is kept.
    fn add_gmon(&mut self, executable: &Path, read: impl FnOnce() -> Gmon) {
        let (path, gmon) = self.gmon.get_or_insert_with(|| (executable.into(), Gmon::default()));
        if path == executable {
            gmon.add(read());
        }
    }
}

/// Under `RGMON_MERGE`, the first executable's `gmon.out` is at `first`, and each other's has that
/// executable's name added. Returns those of `-pg` programs, the busiest first.
fn merged_gmons(first: &Path, profile: &RawProfile) -> Vec<(PathBuf, Gmon)> {
    let mut of_first = read_gmon(first);
    let mut found = Vec::new();
    for mapping in &profile.mappings {
        let fits = |gmon: &mut Gmon| Elf::open(&mapping.path).is_ok_and(|it| gmon.fits(&it));
        let own = read_gmon(&first.with_added_extension(mapping.name()));
        found.extend(
            own.or_else(|| of_first.take_if(fits)).map(|gmon| (mapping.path.clone(), gmon)),
        );
    }
    found.extend(of_first.map(|gmon| (first.file_name().unwrap_or_default().into(), gmon)));
    found.retain(|(_, gmon)| gmon.weight().1 > 0);
    found.sort_by_key(|(_, gmon)| Reverse(gmon.weight()));
    found
}

fn read_gmon(path: &Path) -> Option<Gmon> {
    Gmon::decode(&files::map(path).ok()?).ok()
}

fn read_family(folder: &Path, problems: &mut Vec<String>) -> Vec<Written> {
    let pattern = Regex::new(r"^(.*\.)?rgmon((?:\.[0-9.]+)?)\.pb$").expect("a valid expression");
    let read = |entry: fs::DirEntry| {
        entry.file_type().ok().filter(fs::FileType::is_file)?;
        let name = entry.file_name().into_string().ok()?;
        let parts = pattern.captures(&name)?;
        let prefix = parts.get(1).map_or("", |prefix| prefix.as_str()).to_owned();
        let profile = RawProfile::read(&entry.path());
        let profile = profile.map_err(|error| problems.push(format!("{error:#}"))).ok()?;
        let gmon_path = folder.join(format!("{prefix}{GMON_PREFIX}{}", &parts[2]));
        Some(Written { prefix, profile, gmon_path })
    };
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(read).collect()
}

/// Reads the `gmon.out` of a static `-pg` program. We cannot be preloaded into that, so glibc's
/// own runtime has written it.
fn read_glibc_file(folder: &Path, pid: u32, program: &Path) -> Option<Written> {
    let gmon_path = folder.join(format!("{GMON_PREFIX}.{pid}"));
    let program = Elf::open(program).ok()?;
    let gmon = read_gmon(&gmon_path).filter(|gmon| gmon.fits(&program))?;
    Some(Written { prefix: String::new(), profile: gmon.into_profile(&program), gmon_path })
}
