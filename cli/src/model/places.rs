//! Turns a raw profile's locations into functions, and its arcs into calls.

use foldhash::HashMap;

use super::functions::FunctionTable;
use super::{CallSite, Frame, FunctionId, Module, ModuleId, Options, Profile, SourceLine, Text};
use crate::binary::names;
use crate::interner::Interner;
use crate::raw::{self, RawProfile};

const GENERATED_CODE: &str = "[generated code]";
/// The module of marks and generated code.
const NO_MODULE: &str = "-";

/// A location, resolved.
struct Place<'a> {
    /// Its part of [`Places::frames`]; never empty.
    frames: std::ops::Range<usize>,
    /// The symbol, if it is a `.part` that the compiler split off and that is being folded back.
    part: Option<&'a str>,
    unnamed: bool,
}

pub(super) struct Places<'a> {
    raw: &'a RawProfile,
    fold: bool,
    modules: Vec<Module>,
    module_of_mapping: Vec<ModuleId>,
    functions: FunctionTable<'a>,
    files: Interner<&'a Text>,
    frames: Vec<Frame>,
    places: Vec<Place<'a>>,
}

impl<'a> Places<'a> {
    pub fn new(raw: &'a RawProfile, options: &Options) -> Self {
        // Builds of one path are one module, so that summed runs share their functions.
        let mut paths = Interner::default();
        let mut modules = Vec::new();
        let mut module_of_mapping = Vec::new();
        for mapping in &raw.mappings {
            let id = paths.add(&mapping.path);
            if id == modules.len() {
                let (path, build_id) = (mapping.path.clone(), mapping.build_id.clone());
                modules.push(Module { name: mapping.name(), path, build_id, ..Module::default() });
            }
            module_of_mapping.push(id);
        }
        modules.push(Module { name: NO_MODULE.into(), ..Module::default() });
        let mut places = Self {
            raw,
            fold: !options.no_fold,
            modules,
            module_of_mapping,
            functions: FunctionTable::new(!options.no_fold, raw.locations.len() / 2),
            files: Interner::default(),
            frames: Vec::with_capacity(raw.locations.len()),
            places: Vec::with_capacity(raw.locations.len()),
        };
        places.resolve_locations();
        places
    }

    fn module_of(&self, location: &raw::Location) -> ModuleId {
        location.mapping.map_or(self.modules.len() - 1, |index| self.module_of_mapping[index])
    }

    fn resolve_locations(&mut self) {
        for location in &self.raw.locations {
            let module = self.module_of(location);
            let start = self.frames.len();
            // A gmon.out's call sites are too coarse to tell which inlined function they are in.
            let skipped =
                if self.raw.info.estimated { location.frames.len().saturating_sub(1) } else { 0 };
            for frame in &location.frames[skipped..] {
                let function = self.functions.id(module, &frame.symbol);
                // gcc describes a clone as its function inlined into itself.
                if self.frames[start..].last().is_some_and(|inner| inner.function == function) {
                    continue;
                }
                let file = frame.file.as_ref().filter(|_| frame.line > 0);
                let source =
                    file.map(|file| SourceLine { file: self.files.add(file), line: frame.line });
                self.frames.push(Frame { function, source, inlined: true });
            }
            let unnamed = location.frames.is_empty();
            if unnamed {
                let symbol =
                    if location.mapping.is_some() { names::UNNAMED } else { GENERATED_CODE };
                let function = self.functions.id(module, symbol);
                self.frames.push(Frame { function, source: None, inlined: false });
            }
            let end = self.frames.len();
            self.frames[end - 1].inlined = false;
            let symbol = location.frames.last().map(|frame| &*frame.symbol);
            let part = symbol.filter(|symbol| self.fold && names::is_part(symbol));
            self.places.push(Place { frames: start..end, part, unnamed });
        }
    }

    fn frames_at(&self, location: usize) -> &[Frame] {
        &self.frames[self.places[location].frames.clone()]
    }

    /// The frame of the symbol itself, as opposed to what was inlined into it.
    fn outermost(&self, location: usize) -> Frame {
        self.frames[self.places[location].frames.end - 1]
    }

    /// The frames at `caller`, less a first one that only continues what `callee` is doing: the
    /// head of a function that calls its own part, or more nameless code of the same module.
    fn calling_frames(&self, caller: usize, callee: usize) -> &[Frame] {
        let frames = self.frames_at(caller);
        let (from, to) = (&self.places[caller], &self.places[callee]);
        let enters_part = to.part.is_some() && (frames.len() > 1 || from.part != to.part);
        let continues =
            frames[0].function == self.outermost(callee).function && (enters_part || to.unnamed);
        &frames[usize::from(continues)..]
    }

    /// The frames of a raw stack, innermost first.
    pub fn frames_of(&self, locations: &[usize]) -> Vec<Frame> {
        let mut frames = self.frames_at(locations[0]).to_vec();
        for pair in locations.windows(2) {
            frames.extend_from_slice(self.calling_frames(pair[1], pair[0]));
        }
        frames
    }

    fn call_sites(&mut self) -> Vec<CallSite> {
        let mut sites = Vec::<CallSite>::with_capacity(self.raw.arcs.len());
        // A function and its part both call the hook, so one call may show as two arcs of a site.
        let mut split = HashMap::<(usize, FunctionId, u32), usize>::default();
        let has_parts = self.places.iter().any(|place| place.part.is_some());
        for arc in &self.raw.arcs {
            let callee = self.outermost(arc.callee).function;
            let caller = match self.calling_frames(arc.caller, arc.callee).first() {
                Some(&frame) => frame,
                None if self.places[arc.callee].unnamed => self.outermost(arc.caller),
                None => continue,
            };
            if has_parts && !self.places[arc.callee].unnamed {
                let index = *split.entry((arc.caller, callee, arc.run)).or_insert(sites.len());
                if let Some(site) = sites.get_mut(index) {
                    site.calls = site.calls.max(arc.calls);
                    continue;
                }
            }
            let module = self.module_of(&self.raw.locations[arc.caller]);
            let through = arc.through.as_ref().map(|symbol| self.functions.id(module, symbol));
            sites.push(CallSite {
                caller: Some(caller),
                callee,
                calls: arc.calls,
                through: through.filter(|&through| through != callee),
                run: self.raw.info.run_index(arc.run),
            });
        }
        sites
    }

    /// A profile with its functions, call sites, modules and files, and nothing else yet.
    pub fn finish(mut self, options: &Options) -> Profile {
        let call_sites = self.call_sites();
        let module_names: Vec<&str> =
            self.modules.iter().map(|module| module.name.trim_matches(['[', ']'])).collect();
        let mut functions = self.functions.into_functions(options.full_names, &module_names);
        for frame in &self.frames {
            let function = &mut functions[frame.function];
            function.inlined |= frame.inlined;
            function.source = match (function.source, frame.source) {
                (Some(known), Some(new)) if known.file == new.file => Some(known.min(new)),
                (known, new) => known.or(new),
            };
        }
        for through in call_sites.iter().filter_map(|site| site.through) {
            functions[through].tail_calls = true;
        }
        Profile {
            functions,
            call_sites,
            modules: self.modules,
            files: self.files.into_values().into_iter().cloned().collect(),
            ..Profile::default()
        }
    }
}
