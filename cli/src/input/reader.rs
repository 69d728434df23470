//! Reads profile files of any format, and names their addresses from the right binaries.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use indexmap::IndexMap;

use super::{family, overlap};
use crate::binary::elf::Elf;
use crate::binary::{Locator, Symbolizer, Trouble, perf_map, platform};
use crate::debuginfod::Debuginfod;
use crate::files;
use crate::formats::gmon::{self, Gmon};
use crate::model::Profile;
use crate::raw::{Mapping, RawProfile, RunInfo, Sum, covered_time};
use crate::sources::Sources;
use crate::text::{Progress, tell};

/// Where names come from.
#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Finding names")]
pub struct Binaries {
    /// The program that wrote a gmon.out; or a moved or unstripped copy of a program or library
    #[arg(long, value_name = "PROG")]
    pub exe: Vec<PathBuf>,
    #[command(flatten)]
    pub debug_files: DebugFiles,
    /// Go on without the program's names if it was rebuilt since the run
    #[arg(long)]
    pub allow_rebuilt: bool,
}

/// Where to look for debug files, beside the usual places.
#[derive(Args, Clone, Debug, Default)]
pub struct DebugFiles {
    /// Look for separate debug files here too, by build id and by debug link
    #[arg(long, value_name = "DIR")]
    pub debug_dir: Vec<PathBuf>,
    /// Download missing debug files and source from the servers in DEBUGINFOD_URLS
    #[arg(long)]
    pub debuginfod: bool,
}

impl DebugFiles {
    pub fn symbolizer(&self) -> Result<Symbolizer> {
        Ok(Symbolizer::new(self.debug_dir.clone(), self.debuginfod()?))
    }

    fn debuginfod(&self) -> Result<Debuginfod> {
        if self.debuginfod { Debuginfod::with_servers() } else { Ok(Debuginfod::default()) }
    }
}

impl Binaries {
    /// The source files of `profile`, which are looked for in `folders` too.
    pub fn sources(&self, folders: &[PathBuf], profile: &Profile) -> Sources {
        let build_ids = profile.functions.iter().filter_map(|function| {
            let path = profile.files[function.source?.file].to_string();
            Some((path, profile.modules[function.module].build_id.clone()))
        });
        let sources = Sources::new(folders, profile.info.start_nanos);
        // A bad setting was refused when the profile was read.
        sources
            .with_debuginfod(self.debug_files.debuginfod().unwrap_or_default(), build_ids.collect())
    }
}

/// Reads and names profiles of either format.
pub struct Reader {
    symbolizer: Symbolizer,
    given: Given,
    /// Which of the given binaries some profile has had a use for.
    used: Vec<bool>,
    allow_rebuilt: bool,
    downloads: bool,
}

/// The binaries of `--exe`, which come before those at the recorded paths.
struct Given(Vec<Elf>);

/// Where no build id was recorded, this goes by the name. `Symbolizer` checks further.
fn is_copy_of(file: &Elf, mapping: &Mapping) -> bool {
    match &*mapping.build_id {
        "" => file.path.file_name() == mapping.path.file_name(),
        build_id => file.build_id == build_id,
    }
}

impl Locator for Given {
    fn module(&self, mapping: &Mapping) -> Vec<PathBuf> {
        let copies = self.0.iter().filter(|file| is_copy_of(file, mapping));
        copies.map(|file| file.path.clone()).chain([mapping.path.clone()]).collect()
    }
}

/// All that decides how a profile's addresses are named, beside its modules' build ids. Profiles
/// that agree in it are summed first, so that each address is named once.
#[derive(PartialEq, Eq, Hash)]
struct Naming {
    is_named: bool,
    is_foreign: bool,
    /// Each file that may hold a module with no build id, and whether it is newer than the run.
    unidentified: Vec<(PathBuf, bool)>,
}

impl Naming {
    fn of(profile: &RawProfile, given: &Given) -> Self {
        let start = profile.info.start_nanos;
        let modules = profile.mappings.iter().filter(|mapping| mapping.build_id.is_empty());
        let is_newer = |path: &Path| start > 0 && files::modified_nanos(path) > Some(start);
        let paths = modules.flat_map(|mapping| given.module(mapping));
        let mut unidentified: Vec<_> = paths.map(|path| (path.clone(), is_newer(&path))).collect();
        unidentified.sort_unstable();
        Self { is_named: profile.info.named, is_foreign: profile.info.foreign, unidentified }
    }
}

impl Reader {
    pub fn new(binaries: &Binaries) -> Result<Self> {
        let open = |path: &PathBuf| Elf::open(path).with_context(|| path.display().to_string());
        Ok(Self {
            symbolizer: binaries.debug_files.symbolizer()?,
            given: Given(binaries.exe.iter().map(open).collect::<Result<_>>()?),
            used: vec![false; binaries.exe.len()],
            allow_rebuilt: binaries.allow_rebuilt,
            downloads: binaries.debug_files.debuginfod,
        })
    }

    /// Sums the files. A process that several of them hold counts once.
    pub fn sum(&mut self, paths: &[PathBuf]) -> Result<RawProfile> {
        if let [only] = paths {
            return self.read(only);
        }
        let progress = self.progress(format!("Reading {} files", paths.len()));
        // A first pass reads only what the files say of their processes.
        let (mut headings, mut piped) = (Vec::new(), Vec::new());
        for path in paths {
            // The second pass tells of errors, in the order of the files.
            let (bytes, is_read) = files::read(path).map_or((Vec::new(), false), |it| (it, true));
            let (info, is_gmon_out) = (RunInfo::decode(&bytes), gmon::is_gmon_out(&bytes));
            headings.push(overlap::Given { path, info, is_gmon_out });
            piped.push((is_read && !path.is_file()).then_some(bytes));
        }
        let (verdicts, messages) = overlap::resolve(&headings);

        let (mut batches, mut spans) = (IndexMap::<Naming, Sum>::new(), Vec::new());
        let mut first_kind = None;
        for (((path, bytes), verdict), heading) in
            paths.iter().zip(piped).zip(verdicts).zip(&headings)
        {
            let mut profile = self.decode(&bytes.map_or_else(|| files::read(path), Ok)?, path)?;
            ensure!(
                *first_kind.get_or_insert(profile.info.estimated) == profile.info.estimated,
                "{}: a gmon.out and an rgmon.pb cannot be summed",
                path.display()
            );
            if verdict.keeps_nothing() {
                continue;
            }
            if !verdict.keeps_all() {
                let is_unchanged =
                    heading.info.as_ref().is_some_and(|it| it.members == profile.info.members);
                ensure!(is_unchanged, "{}: it changed while it was being read", path.display());
                profile = profile.subset(&verdict.kept, verdict.keeps_pool);
            }
            if let Some(pid) = profile.info.pid.filter(|_| profile.info.processes <= 1) {
                perf_map::name(&mut profile.locations, pid, None);
            }
            let start = profile.info.start_nanos;
            spans.push((start, start.saturating_add(profile.info.wall_nanos)));
            batches.entry(Naming::of(&profile, &self.given)).or_default().add(profile);
        }
        let mut named: Vec<RawProfile> = batches.into_values().map(Sum::finish).collect();
        named.iter_mut().for_each(|batch| self.symbolizer.name_with(batch, &self.given));
        let mut sum = if named.len() == 1 { named.remove(0) } else { RawProfile::sum(named) };
        (sum.info.start_nanos, sum.info.wall_nanos) = covered_time(spans);
        drop(progress);
        messages.into_iter().chain(self.symbolizer.take_warnings()).for_each(tell);
        family::hint_at_merging(&headings);
        Ok(sum)
    }

    pub fn read(&mut self, path: &Path) -> Result<RawProfile> {
        let progress = self.progress(format!("Reading {}", path.display()));
        let mut profile = self.decode(&files::read(path)?, path)?;
        self.symbolizer.name_with(&mut profile, &self.given);
        drop(progress);
        self.symbolizer.take_warnings().into_iter().for_each(tell);
        Ok(profile)
    }

    /// Downloads have a progress line of their own.
    fn progress(&self, task: String) -> Option<Progress> {
        (!self.downloads).then(|| Progress::start(task))
    }

    fn decode(&mut self, bytes: &[u8], path: &Path) -> Result<RawProfile> {
        if bytes.starts_with(b"\x7fELF") && path.is_file() {
            // It may be meant as the program of a gmon.out, and be of a kind that we cannot read.
            Elf::open(path).with_context(|| path.display().to_string())?;
        }
        let decoded = match gmon::is_gmon_out(bytes) {
            true => self.decode_gmon(bytes, path),
            false => self.decode_pprof(bytes),
        };
        decoded.with_context(|| path.display().to_string())
    }

    /// Fails if a binary was given that belongs to none of the profiles.
    pub fn finish(self) -> Result<()> {
        match self.given.0.iter().zip(self.used).find(|(_, used)| !used) {
            Some((file, _)) => {
                bail!("{}: it is not a build that was profiled", file.path.display())
            }
            None => Ok(()),
        }
    }

    fn decode_gmon(&mut self, bytes: &[u8], path: &Path) -> Result<RawProfile> {
        let gmon = Gmon::decode(bytes)?;
        let programs = &self.given.0;
        let first = programs.first().context("a gmon.out needs its program: add --exe PROG")?;
        // Of two builds that both fit, each file of a diff takes its own.
        let fitting = (0..programs.len()).filter(|&index| gmon.fits(&programs[index]));
        let index = fitting.min_by_key(|&index| self.used[index]).with_context(|| {
            let hint = match platform::other_processor(first) {
                Some(name) => format!(", which is built for {name}"),
                None if gmon.has_aligned_hooks() => {
                    "; its addresses look like those of another architecture, such as aarch64"
                        .into()
                }
                None => String::new(),
            };
            format!("it was not written by this build of {}{hint}", first.path.display())
        })?;
        self.used[index] = true;
        let program = &programs[index];
        if let Some(name) = platform::other_processor(program) {
            tell(format_args!(
                "{} is from {name}; rgmon knows only x86_64's code, so it cannot check the calls \
                 against the program, or see tail calls",
                path.display()
            ));
        }
        if path.is_file() && files::modified_nanos(&program.path) > files::modified_nanos(path) {
            let (program, path) = (program.path.display(), path.display());
            tell(format_args!(
                "{program} is newer than {path}; if it was rebuilt, names may be off"
            ));
        }
        Ok(gmon.into_profile(program))
    }

    fn decode_pprof(&mut self, bytes: &[u8]) -> Result<RawProfile> {
        let mut profile = RawProfile::decode(bytes)?;
        let mut has_copy = vec![false; profile.mappings.len()];
        for (file, used) in self.given.0.iter().zip(&mut self.used) {
            for (mapping, has_copy) in profile.mappings.iter().zip(&mut has_copy) {
                if is_copy_of(file, mapping)
                    && (profile.info.foreign || file.build_id == mapping.build_id)
                {
                    *used = true;
                    *has_copy |= !file.build_id.is_empty() && file.has_debug_info();
                }
            }
        }
        // A copy with debug information may know more than the stored names.
        for location in profile.locations.iter_mut().filter(|at| at.address != 0) {
            if location.mapping.is_some_and(|mapping| has_copy[mapping]) {
                location.frames.clear();
            }
        }
        let needs_program = !profile.info.named
            && profile.locations.iter().any(|at| at.mapping == Some(0) && at.frames.is_empty());
        if needs_program
            && !self.allow_rebuilt
            && self.symbolizer.trouble_with_executable(&profile, &self.given)
                == Some(Trouble::Rebuilt)
        {
            bail!(
                "{} was rebuilt since the run; give the old build with --exe, or go on without \
                 its names with --allow-rebuilt",
                profile.mappings[0].path.display()
            );
        }
        Ok(profile)
    }
}
