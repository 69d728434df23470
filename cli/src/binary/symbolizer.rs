//! Names the locations of a profile, module by module.

use std::path::PathBuf;

use foldhash::{HashMap, HashSet};
use rgmon_common::format::VDSO;

use super::debug_file::Search;
use super::elf::Elf;
use super::module::ModuleSymbols;
use super::names::openmp;
use super::{Locator, OwnPaths, Trouble, names, perf_map};
use crate::debuginfod::Debuginfod;
use crate::raw::{Location, Mapping, RawProfile, RunInfo, SourceFrame};
use crate::{files, lossy_path};

/// Keeps modules open and remembers their answers, so naming a further profile is cheap.
#[derive(Default)]
pub struct Symbolizer {
    debug_folders: Vec<PathBuf>,
    debuginfod: Debuginfod,
    modules: Vec<OpenModule>,
    /// Indices of `modules`, by path and build id.
    known: HashMap<(PathBuf, String), usize>,
    troubled: HashSet<PathBuf>,
    warnings: Vec<String>,
}

struct OpenModule {
    symbols: ModuleSymbols,
    modified_nanos: Option<u64>,
    /// Answers by link-time address. A module that is asked only once keeps none.
    answers: HashMap<u64, Vec<SourceFrame>>,
    uses: usize,
}

/// A mapping's module, and how far it was moved when loaded.
#[derive(Clone, Copy)]
struct Loaded {
    module: usize,
    bias: u64,
}

/// What the locations of a mapping have so far.
#[derive(Clone, Copy, Default)]
struct Needs {
    some_are_named: bool,
    some_lack_names: bool,
    some_lack_lines: bool,
}

impl Symbolizer {
    /// Also looks for debug files in these folders, and on the servers of `debuginfod`.
    pub fn new(debug_folders: Vec<PathBuf>, debuginfod: Debuginfod) -> Self {
        Self { debug_folders, debuginfod, ..Self::default() }
    }

    /// Names the locations of `profile` that have no name yet.
    pub fn name(&mut self, profile: &mut RawProfile) {
        self.name_with(profile, &OwnPaths);
    }

    /// As [`Self::name`], for a process whose files are elsewhere.
    pub fn name_with(&mut self, profile: &mut RawProfile, locator: &dyn Locator) {
        profile.sort_by_address();
        profile.unname_imports();
        let loaded = self.load_modules(profile, locator);
        for location in profile.locations.iter_mut().filter(|at| at.address != 0) {
            let Some(Loaded { module, bias }) = location.mapping.and_then(|it| loaded[it]) else {
                continue;
            };
            let module = &mut self.modules[module];
            let may_gain = module.symbols.has_debug_info() || !profile.info.named;
            if lacks_name(location) || lacks_line(location) && may_gain {
                let frames = module.frames(location.address.wrapping_sub(bias));
                if !frames.is_empty() {
                    location.frames = frames;
                }
            }
        }
        self.find_inlined_hooks(profile, &loaded);
        if !profile.info.estimated {
            self.find_tail_calls(profile, &loaded);
            self.restore_openmp_bodies(profile, &loaded);
        }
        if let Some(pid) = profile.info.pid.filter(|_| profile.info.processes <= 1) {
            perf_map::name(&mut profile.locations, pid, locator.root());
        }
        profile.rename_imports();
        profile.info.named = true;
    }

    /// What went wrong since the last call, such as a module that was rebuilt. Each is told once.
    pub fn take_warnings(&mut self) -> Vec<String> {
        let mut warnings = self.debuginfod.take_warnings();
        warnings.append(&mut self.warnings);
        for OpenModule { symbols, .. } in &self.modules {
            if let [first, others @ ..] = &symbols.missing_debug_files()[..]
                && self.troubled.insert(symbols.file.path.clone())
            {
                let more = match others.len() {
                    0 => String::new(),
                    count => format!(" (and {count} more)"),
                };
                warnings.push(format!(
                    "{} lacks debug information, so inlined functions may not be shown: {}{more} \
                     is missing or from another build; give its folder to --debug-dir",
                    symbols.file.path.display(),
                    first.display()
                ));
            }
        }
        warnings
    }

    /// Why the profile's executable cannot be read, if it cannot.
    pub fn trouble_with_executable(
        &mut self,
        profile: &RawProfile,
        locator: &dyn Locator,
    ) -> Option<Trouble> {
        self.open(profile.mappings.first()?, &profile.info, locator).err()
    }

    /// Opens the modules that may have something to add to their locations.
    fn load_modules(&mut self, profile: &RawProfile, locator: &dyn Locator) -> Vec<Option<Loaded>> {
        let mut needs = vec![Needs::default(); profile.mappings.len()];
        for location in &profile.locations {
            if let Some(needs) = location.mapping.map(|mapping| &mut needs[mapping]) {
                needs.some_are_named |= !location.frames.is_empty();
                needs.some_lack_names |= lacks_name(location);
                needs.some_lack_lines |= lacks_line(location);
            }
        }
        // Names that a command stored are final, unless the user points to more debug files.
        let seeks_lines =
            !profile.info.named || !self.debug_folders.is_empty() || self.debuginfod.has_servers();
        let load = |(mapping, needs): (&Mapping, Needs)| {
            let is_wanted = needs.some_lack_names || needs.some_lack_lines && seeks_lines;
            if !is_wanted || mapping.path.as_os_str() == VDSO {
                return None;
            }
            match self.open_by_any_name(mapping, profile, locator) {
                Ok(module) => {
                    self.modules[module].uses += 1;
                    let bias = self.modules[module].symbols.file.load_bias(mapping);
                    Some(Loaded { module, bias })
                }
                // What could be named was named when the file was written.
                Err(_) if profile.info.named || !needs.some_lack_names => None,
                Err(trouble) => {
                    self.warn(mapping, &trouble, needs.some_are_named);
                    None
                }
            }
        };
        profile.mappings.iter().zip(needs).map(load).collect()
    }

    /// In a sum, one build may have several paths, of which only some exist here.
    fn open_by_any_name(
        &mut self,
        mapping: &Mapping,
        profile: &RawProfile,
        locator: &dyn Locator,
    ) -> Result<usize, Trouble> {
        self.open(mapping, &profile.info, locator).or_else(|trouble| {
            let is_same =
                |it: &&Mapping| !it.build_id.is_empty() && it.build_id == mapping.build_id;
            let mut others = profile.mappings.iter().filter(is_same);
            others.find_map(|other| self.open(other, &profile.info, locator).ok()).ok_or(trouble)
        })
    }

    fn warn(&mut self, mapping: &Mapping, trouble: &Trouble, has_some_names: bool) {
        if self.troubled.insert(mapping.path.clone()) {
            let path = mapping.path.display();
            self.warnings.push(match trouble {
                _ if has_some_names => format!(
                    "{path} is gone, so only the functions that it exports are named; give a copy \
                     to --exe"
                ),
                Trouble::Rebuilt => {
                    format!("{path} was rebuilt since the run, so it gives no names")
                }
                Trouble::Unreadable(cause) => format!("{path} gives no names: {cause}"),
            });
        }
    }

    fn open(
        &mut self,
        mapping: &Mapping,
        info: &RunInfo,
        locator: &dyn Locator,
    ) -> Result<usize, Trouble> {
        // Without a build id, only its age tells whether a file is the one that ran.
        let is_newer = |modified: Option<u64>| {
            mapping.build_id.is_empty() && info.start_nanos > 0 && modified > Some(info.start_nanos)
        };
        // Other tools need not record a module's build id.
        let knows_id = !(info.foreign && mapping.build_id.is_empty());
        let key = (mapping.path.clone(), mapping.build_id.clone());
        if let Some(&index) = self.known.get(&key) {
            let rebuilt = is_newer(self.modules[index].modified_nanos);
            return if rebuilt { Err(Trouble::Rebuilt) } else { Ok(index) };
        }
        let search = Search::new(&self.debug_folders, locator.root(), &self.debuginfod);
        let mut trouble = Trouble::Unreadable("there is no such file".into());
        let found = locator.module(mapping).iter().find_map(|path| {
            match Elf::open(&lossy_path::restore(path)) {
                Ok(file) if knows_id && file.build_id != mapping.build_id => {
                    trouble = Trouble::Rebuilt
                }
                Ok(file) if is_newer(files::modified_nanos(&file.path)) => {
                    trouble = Trouble::Rebuilt
                }
                Ok(file) => return Some(file),
                Err(_) if trouble == Trouble::Rebuilt => {}
                Err(error) => trouble = Trouble::Unreadable(error.to_string()),
            }
            None
        });
        let file =
            found.or_else(|| search.stand_in(&mapping.build_id, &mapping.path)).ok_or(trouble)?;
        // A file may go by any number of paths, and is read once.
        let real_path = file.path.canonicalize().unwrap_or_else(|_| file.path.clone());
        let index = *self.known.entry((real_path, key.1.clone())).or_insert_with(|| {
            self.modules.push(OpenModule {
                modified_nanos: files::modified_nanos(&file.path),
                symbols: ModuleSymbols::new(file, &mapping.path, &search),
                answers: HashMap::default(),
                uses: 0,
            });
            self.modules.len() - 1
        });
        self.known.insert(key, index);
        Ok(index)
    }

    /// A hook that was inlined reports the caller of the function that holds it, which is wrong.
    /// The arc gets the hook's own location at both ends: the caller is the next frame there. It is
    /// dropped if nothing says which function the hook came from.
    fn find_inlined_hooks(&mut self, profile: &mut RawProfile, loaded: &[Option<Loaded>]) {
        let mut verdicts = vec![None; profile.locations.len()];
        profile.arcs.retain_mut(|arc| {
            let hook = &profile.locations[arc.callee];
            let Some(Loaded { module, bias }) =
                hook.mapping.and_then(|it| loaded[it]).filter(|_| arc.import.is_none())
            else {
                return true;
            };
            let (site, has_inlined_frames) =
                (hook.address.wrapping_sub(bias), hook.frames.len() > 1);
            let judge = || self.modules[module].symbols.is_inlined_hook(site, has_inlined_frames);
            if !*verdicts[arc.callee].get_or_insert_with(judge) {
                return true;
            }
            (arc.caller, arc.through) = (arc.callee, None);
            has_inlined_frames && !profile.info.estimated
        });
    }

    fn find_tail_calls(&mut self, profile: &mut RawProfile, loaded: &[Option<Loaded>]) {
        for arc in profile.arcs.iter_mut().filter(|arc| arc.caller != arc.callee) {
            let (caller, callee) = (&profile.locations[arc.caller], &profile.locations[arc.callee]);
            let Some(Loaded { module, bias }) = caller.mapping.and_then(|index| loaded[index])
            else {
                continue;
            };
            let same_module = callee.mapping == caller.mapping;
            let callee = same_module.then(|| callee.address.wrapping_sub(bias));
            let site = caller.address.wrapping_sub(bias);
            let through = self.modules[module].symbols.tail_caller(site, callee);
            arc.through = through.or(arc.through.take());
        }
    }

    /// An OpenMP body that ends in a jump leaves no frame, so the runtime seems to call what the
    /// body jumped to. This puts the body back into stacks and arcs, where only one can be meant.
    fn restore_openmp_bodies(&mut self, profile: &mut RawProfile, loaded: &[Option<Loaded>]) {
        if !loaded.iter().flatten().any(|it| self.modules[it.module].symbols.bodies().has_jumps()) {
            return;
        }
        let RawProfile { mappings, locations, arcs, stacks, .. } = profile;
        let is_runtime = |at: &Location| {
            at.mapping.is_some_and(|mapping| openmp::is_runtime_library(&mappings[mapping].name()))
                || at.frames.last().is_some_and(|frame| openmp::is_runtime_function(&frame.symbol))
        };
        let in_runtime: Vec<bool> = locations.iter().map(is_runtime).collect();
        let mut jumps = HashMap::default();
        let mut body_between = |caller: usize, callee: usize| {
            let Location { mapping, address, .. } = locations[callee];
            let Loaded { module, bias } = loaded[mapping?].filter(|_| in_runtime[caller])?;
            let module = &mut self.modules[module];
            let jump = module.symbols.jump_from_body(address.wrapping_sub(bias))?;
            Some(*jumps.entry((mapping, jump)).or_insert_with(|| {
                let (address, frames) = (jump.wrapping_add(bias), module.frames(jump));
                locations.push(Location { mapping, address, frames });
                locations.len() - 1
            }))
        };
        for arc in arcs {
            arc.caller = body_between(arc.caller, arc.callee).unwrap_or(arc.caller);
        }
        for frames in stacks.iter_mut().map(|stack| &mut stack.frames) {
            for caller in (1..frames.len()).rev() {
                if let Some(body) = body_between(frames[caller], frames[caller - 1]) {
                    frames.insert(caller, body);
                }
            }
        }
    }
}

impl OpenModule {
    fn frames(&mut self, address: u64) -> Vec<SourceFrame> {
        if self.uses == 1 {
            return self.symbols.frames(address);
        }
        self.answers.entry(address).or_insert_with(|| self.symbols.frames(address)).clone()
    }
}

/// A mere address gives way to a name, should an unstripped file turn up.
fn lacks_name(location: &Location) -> bool {
    location.frames.last().is_none_or(|frame| names::is_address(&frame.symbol))
}

fn lacks_line(location: &Location) -> bool {
    location.frames.iter().all(|frame| frame.file.is_none())
}
