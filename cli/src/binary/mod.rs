//! Gives addresses their names, from the modules' symbol tables and debug information.

mod debug_file;
pub mod elf;
mod hook_calls;
mod module;
pub mod names;
mod perf_map;
pub mod platform;
pub mod program;
mod table;
pub mod x86_64;

use std::path::PathBuf;

use foldhash::{HashMap, HashSet};
use rgmon_common::format::VDSO;

use crate::files;
use crate::raw::{Location, Mapping, RawProfile, SourceFrame};
use debug_file::Search;
use elf::Elf;
use module::ModuleSymbols;

/// Says where a process's files can be found. The default is at their own paths.
pub trait Locator {
    /// Files that may hold this module, best first. Each is checked against the build id.
    fn module(&self, mapping: &Mapping) -> Vec<PathBuf> {
        vec![mapping.path.clone()]
    }

    /// The folder that is `/` to the process. Debug files and `/tmp/perf-PID.map` are looked for
    /// there as well as here.
    fn root(&self) -> Option<PathBuf> {
        None
    }
}

/// Finds every file at its own path.
pub struct OwnPaths;

impl Locator for OwnPaths {}

/// Why a module's addresses stay nameless.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trouble {
    Rebuilt,
    Unreadable(String),
}

/// Keeps modules open and remembers their answers, so naming a further profile is cheap.
#[derive(Default)]
pub struct Symbolizer {
    debug_folders: Vec<PathBuf>,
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

impl Symbolizer {
    /// Also looks for debug files in these folders.
    pub fn with_debug_folders(debug_folders: Vec<PathBuf>) -> Self {
        Self { debug_folders, ..Self::default() }
    }

    /// Names the locations of `profile` that have no name yet.
    pub fn name(&mut self, profile: &mut RawProfile) {
        self.name_with(profile, &OwnPaths);
    }

    /// As [`Self::name`], for a process whose files are elsewhere.
    pub fn name_with(&mut self, profile: &mut RawProfile, locator: &dyn Locator) {
        profile.sort_by_address();
        let loaded = self.load_modules(profile, locator);
        let mut counted = vec![false; loaded.len()];
        for mapping in profile.arcs.iter().filter_map(|arc| profile.locations[arc.callee].mapping) {
            counted[mapping] = true;
        }
        for location in profile.locations.iter_mut().filter(|at| lacks_name(at)) {
            let Some(mapping) = location.mapping else { continue };
            let Some(Loaded { module, bias }) = loaded[mapping] else { continue };
            let module = &mut self.modules[module];
            let mut address = location.address.wrapping_sub(bias);
            // The middle of a histogram's bin can lie in the padding after a function.
            if profile.info.estimated && !module.symbols.has_symbol_at(address) {
                address = address.saturating_sub(2);
            }
            let frames = module.frames(address, counted[mapping]);
            if !frames.is_empty() {
                location.frames = frames;
            }
        }
        if !profile.info.estimated {
            self.find_tail_calls(profile, &loaded);
        }
        if let Some(pid) = profile.info.pid.filter(|_| profile.info.processes <= 1) {
            perf_map::name(&mut profile.locations, pid, locator.root());
        }
        profile.info.named = true;
    }

    /// What went wrong since the last call, such as a module that was rebuilt. Each is told once.
    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }

    /// Why the profile's executable cannot be read, if it cannot.
    pub fn trouble_with_executable(
        &mut self,
        profile: &RawProfile,
        locator: &dyn Locator,
    ) -> Option<Trouble> {
        self.open(profile.mappings.first()?, profile.info.start_nanos, locator).err()
    }

    /// Opens the modules that have locations to name.
    fn load_modules(&mut self, profile: &RawProfile, locator: &dyn Locator) -> Vec<Option<Loaded>> {
        let mut wanted = vec![false; profile.mappings.len()];
        for mapping in
            profile.locations.iter().filter(|at| lacks_name(at)).filter_map(|at| at.mapping)
        {
            wanted[mapping] = true;
        }
        let load = |(mapping, wanted): (&Mapping, bool)| {
            if !wanted || mapping.path.as_os_str() == VDSO {
                return None;
            }
            match self.open(mapping, profile.info.start_nanos, locator) {
                Ok(module) => {
                    self.modules[module].uses += 1;
                    Some(Loaded {
                        module,
                        bias: self.modules[module].symbols.file.load_bias(mapping),
                    })
                }
                // What could be named was named when the file was written.
                Err(_) if profile.info.named => None,
                Err(trouble) => {
                    self.warn(mapping, &trouble);
                    None
                }
            }
        };
        profile.mappings.iter().zip(wanted).map(load).collect()
    }

    fn warn(&mut self, mapping: &Mapping, trouble: &Trouble) {
        if self.troubled.insert(mapping.path.clone()) {
            let path = mapping.path.display();
            self.warnings.push(match trouble {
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
        start_nanos: u64,
        locator: &dyn Locator,
    ) -> Result<usize, Trouble> {
        // Without a build id, only its age tells whether a file is the one that ran.
        let is_newer = |modified: Option<u64>| {
            mapping.build_id.is_empty() && start_nanos > 0 && modified > Some(start_nanos)
        };
        let key = (mapping.path.clone(), mapping.build_id.clone());
        if let Some(&index) = self.known.get(&key) {
            let rebuilt = is_newer(self.modules[index].modified_nanos);
            return if rebuilt { Err(Trouble::Rebuilt) } else { Ok(index) };
        }
        let search = Search::new(&self.debug_folders, locator.root());
        let mut trouble = Trouble::Unreadable("there is no such file".into());
        let found = locator.module(mapping).iter().find_map(|path| {
            match Elf::open(path) {
                Ok(file) if file.build_id != mapping.build_id => trouble = Trouble::Rebuilt,
                Ok(_) if is_newer(files::modified_nanos(path)) => trouble = Trouble::Rebuilt,
                Ok(file) => return Some(file),
                Err(_) if trouble == Trouble::Rebuilt => {}
                Err(error) => trouble = Trouble::Unreadable(error.to_string()),
            }
            None
        });
        let file = found.or_else(|| search.by_build_id(&mapping.build_id)).ok_or(trouble)?;
        self.modules.push(OpenModule {
            modified_nanos: files::modified_nanos(&file.path),
            symbols: ModuleSymbols::new(file, &mapping.path, &search),
            answers: HashMap::default(),
            uses: 0,
        });
        self.known.insert(key, self.modules.len() - 1);
        Ok(self.modules.len() - 1)
    }

    fn find_tail_calls(&mut self, profile: &mut RawProfile, loaded: &[Option<Loaded>]) {
        for arc in profile.arcs.iter_mut().filter(|arc| arc.through.is_none()) {
            let (caller, callee) = (&profile.locations[arc.caller], &profile.locations[arc.callee]);
            let Some(Loaded { module, bias }) = caller.mapping.and_then(|index| loaded[index])
            else {
                continue;
            };
            let same_module = callee.mapping == caller.mapping;
            let callee = same_module.then(|| callee.address.wrapping_sub(bias));
            let site = caller.address.wrapping_sub(bias);
            arc.through = self.modules[module].symbols.tail_caller(site, callee);
        }
    }
}

impl OpenModule {
    fn frames(&mut self, address: u64, counted: bool) -> Vec<SourceFrame> {
        if self.uses == 1 {
            return self.symbols.frames(address, counted);
        }
        self.answers.entry(address).or_insert_with(|| self.symbols.frames(address, counted)).clone()
    }
}

/// The separate debug file of a program on this machine.
pub fn find_debug_file(module: &Elf) -> Option<Elf> {
    Search::new(&[], None).for_module(module, &std::path::absolute(&module.path).ok()?)
}

/// A mere address gives way to a name, should an unstripped file turn up.
fn lacks_name(location: &Location) -> bool {
    location.frames.last().is_none_or(|frame| names::is_address(&frame.symbol))
}
