//! Turns a raw profile's locations into functions, and its arcs into calls.

use std::collections::BTreeMap;
use std::path::PathBuf;

use foldhash::HashMap;
use rgmon_common::format::mark;

use super::functions::{Origin, SymbolList};
use super::{CallSite, Frame, Function, FunctionId, Module, Options, Profile, SourceLine, Text};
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
    /// That of the outermost frame.
    symbol: &'a str,
    /// It is in a `.part` that the compiler split off, and that is being folded back.
    is_part: bool,
    unnamed: bool,
}

pub(super) struct Places<'a> {
    raw: &'a RawProfile,
    modules: Vec<Module>,
    functions: Vec<Function>,
    files: Interner<&'a Text>,
    frames: Vec<Frame>,
    places: Vec<Place<'a>>,
    /// For each arc, the function that its `through` names.
    tail_callers: Vec<Option<FunctionId>>,
}

/// For each mapping, the one whose path names its module.
///
/// Processes may reach one library by different links or copies, such as `libz.so.1` and
/// `libz.so.1.2.13`. The executable's path wins, and else that with the shortest name.
fn naming_mappings(raw: &RawProfile) -> Vec<&raw::Mapping> {
    #[derive(PartialEq, Eq, Hash)]
    enum Content<'a> {
        Build(&'a str),
        File(PathBuf),
    }
    let content = |index: usize| match &raw.mappings[index] {
        raw::Mapping { build_id, .. } if !build_id.is_empty() => Content::Build(build_id),
        raw::Mapping { path, .. } => Content::File(path.canonicalize().unwrap_or(path.clone())),
    };
    let rank = |index: usize| {
        let mapping = &raw.mappings[index];
        (index != 0, is_descriptor(mapping), mapping.name().len(), &mapping.path)
    };
    let contents: Vec<Content> = (0..raw.mappings.len()).map(content).collect();
    let mut best = HashMap::<&Content, usize>::default();
    for (index, content) in contents.iter().enumerate() {
        let known = best.entry(content).or_insert(index);
        *known = std::cmp::min_by_key(*known, index, |&index| rank(index));
    }
    contents.iter().map(|content| &raw.mappings[best[content]]).collect()
}

fn is_descriptor(mapping: &raw::Mapping) -> bool {
    ["/proc", "/dev/fd"].iter().any(|folder| mapping.path.starts_with(folder))
}

/// The modules, and the origin of a frame in each mapping. The last of both is for no mapping.
fn modules_of(raw: &RawProfile) -> (Vec<Module>, Vec<Origin<'_>>) {
    // Builds of one path are one module, so that summed runs share their functions.
    let mut paths = Interner::default();
    let (mut modules, mut origins) = (Vec::new(), Vec::new());
    for mapping in naming_mappings(raw) {
        // A descriptor's number, though, may serve for one library after another.
        let module =
            paths.add((&mapping.path, is_descriptor(mapping).then_some(&mapping.build_id)));
        if module == modules.len() {
            let (path, build_id) = (mapping.path.clone(), mapping.build_id.clone());
            modules.push(Module { name: mapping.name(), path, build_id, ..Module::default() });
        }
        origins.push(Origin { module, build_id: &mapping.build_id, inlined: false });
    }
    origins.push(Origin { module: modules.len(), build_id: "", inlined: false });
    modules.push(Module { name: NO_MODULE.into(), ..Module::default() });
    (modules, origins)
}

/// A gmon.out's call sites are too coarse to tell which inlined function they are in.
fn usable_frames<'a>(raw: &RawProfile, location: &'a raw::Location) -> &'a [raw::SourceFrame] {
    let skipped = if raw.info.estimated { location.frames.len().saturating_sub(1) } else { 0 };
    &location.frames[skipped..]
}

impl<'a> Places<'a> {
    pub fn new(raw: &'a RawProfile, options: &Options) -> Self {
        let (modules, origins) = modules_of(raw);
        let origin_of = |at: &raw::Location| origins[at.mapping.unwrap_or(raw.mappings.len())];

        // Which frames are one function can be decided only once all have been seen.
        let mut list = SymbolList::new(!options.no_fold, raw.locations.len() / 2);
        let mut symbols = Vec::with_capacity(raw.locations.len());
        for location in &raw.locations {
            let origin = origin_of(location);
            let frames = usable_frames(raw, location);
            if frames.is_empty() {
                let symbol = location.mapping.map_or(GENERATED_CODE, |_| names::UNNAMED);
                symbols.push(list.add_symbol(origin, symbol));
            }
            for (frame, depth) in frames.iter().zip(1..) {
                symbols.push(
                    list.add_frame(Origin { inlined: depth < frames.len(), ..origin }, frame),
                );
            }
        }
        let mut known = None;
        let tail_callers: Vec<Option<usize>> = (raw.arcs.iter())
            .map(|arc| {
                let (text, origin) =
                    (arc.through.as_deref()?, origin_of(&raw.locations[arc.caller]));
                let found = known.get_or_insert_with(|| list.by_text()).get(&(origin.module, text));
                Some(found.copied().unwrap_or_else(|| list.add_symbol(origin, text)))
            })
            .collect();

        let module_names: Vec<&str> =
            modules.iter().map(|module| module.name.trim_matches(['[', ']'])).collect();
        let (functions, ids) = list.into_functions(options.full_names, &module_names);
        let mut places = Self {
            raw,
            modules,
            functions,
            files: Interner::default(),
            frames: Vec::with_capacity(symbols.len()),
            places: Vec::with_capacity(raw.locations.len()),
            tail_callers: tail_callers.into_iter().map(|symbol| Some(ids[symbol?])).collect(),
        };
        let mut functions = symbols.into_iter().map(|symbol| ids[symbol]);
        for location in &raw.locations {
            places.add(location, &mut functions, !options.no_fold);
        }
        places
    }

    /// Takes a function from `functions` for each of the location's frames, and at least one.
    fn add(
        &mut self,
        location: &'a raw::Location,
        functions: &mut impl Iterator<Item = FunctionId>,
        fold: bool,
    ) {
        let start = self.frames.len();
        let frames = usable_frames(self.raw, location);
        for (index, function) in functions.take(frames.len().max(1)).enumerate() {
            // gcc describes a clone as its function inlined into itself.
            if self.frames[start..].last().is_some_and(|inner| inner.function == function) {
                continue;
            }
            let source = frames.get(index).filter(|frame| frame.line > 0).and_then(|frame| {
                Some(SourceLine { file: self.files.add(frame.file.as_ref()?), line: frame.line })
            });
            self.frames.push(Frame { function, source, inlined: true });
        }
        let end = self.frames.len();
        self.frames[end - 1].inlined = false;
        let symbol = frames.last().map_or("", |frame| &frame.symbol);
        let is_part = fold && names::is_part(symbol);
        self.places.push(Place { frames: start..end, symbol, is_part, unnamed: frames.is_empty() });
    }

    fn frames_at(&self, location: usize) -> &[Frame] {
        &self.frames[self.places[location].frames.clone()]
    }

    /// The frame of the symbol itself, as opposed to what was inlined into it.
    fn outermost(&self, location: usize) -> Frame {
        self.frames[self.places[location].frames.end - 1]
    }

    /// The frames at `caller`, less a first one that only continues what `callee` is doing: the
    /// head of a function that calls its own part or variant, or more nameless code of the module.
    fn calling_frames(&self, caller: usize, callee: usize) -> &[Frame] {
        let frames = self.frames_at(caller);
        let (from, to) = (&self.places[caller], &self.places[callee]);
        let enters_part = to.is_part && (frames.len() > 1 || from.symbol != to.symbol);
        let is_same_function = frames[0].function == self.outermost(callee).function;
        let enters_variant =
            || frames.len() == 1 && names::is_variant_called_by(to.symbol, from.symbol);
        let continues = is_same_function && (enters_part || to.unnamed || enters_variant());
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

    /// The calling frames and the callee of an arc. `None` if it stands for no call in the source.
    fn ends_of(&self, arc: &raw::Arc) -> Option<(&[Frame], FunctionId)> {
        // `Symbolizer` marks so a hook that was inlined along with its function. Without a line,
        // the compiler may have merged it with another function's.
        if arc.caller == arc.callee
            && let [callee, callers @ ..] = self.frames_at(arc.callee)
            && !callers.is_empty()
        {
            return callee.source.map(|_| (callers, callee.function));
        }
        let callers = match self.calling_frames(arc.caller, arc.callee) {
            [] if self.places[arc.callee].unnamed => self.frames_at(arc.caller),
            [] => return None,
            callers => callers,
        };
        Some((callers, self.outermost(arc.callee).function))
    }

    fn call_sites(&self) -> Vec<CallSite> {
        let mut has_part = vec![false; self.functions.len()];
        for arc in self.raw.arcs.iter().filter(|arc| self.places[arc.callee].is_part) {
            has_part[self.outermost(arc.callee).function] = true;
        }
        let mut sites = Vec::<CallSite>::with_capacity(self.raw.arcs.len());
        // A function and the part that it jumps to both call the hook, and report the same call
        // site. In each process, that site made as many calls as the larger count. Here are its
        // index, and the arcs to both.
        let mut split = HashMap::<_, (usize, Vec<&raw::Arc>)>::default();
        for (arc, through) in self.raw.arcs.iter().zip(&self.tail_callers) {
            let Some((&[caller, ref holders @ ..], callee)) = self.ends_of(arc) else { continue };
            if has_part[callee] {
                // An address may have several locations.
                let raw::Location { mapping, address, .. } = self.raw.locations[arc.caller];
                let site = (mapping, address, caller, callee, arc.run);
                let (_, arcs) = split.entry(site).or_insert((sites.len(), Vec::new()));
                arcs.push(arc);
                if arcs.len() > 1 {
                    continue;
                }
            }
            // The hook has seen some callers even so, but their counts would be only a part.
            let knows_caller = !self.raw.info.functions_only || arc.import.is_some();
            sites.push(CallSite {
                caller: knows_caller.then_some(caller),
                holders: if knows_caller { holders.into() } else { Box::default() },
                callee,
                calls: arc.calls,
                shares: arc.shares.clone(),
                through: through.filter(|&through| knows_caller && through != callee),
                run: self.raw.info.run_index(arc.run),
            });
        }
        for (index, arcs) in split.into_values().filter(|(_, arcs)| arcs.len() > 1) {
            let larger = self.larger_counts(&arcs);
            (sites[index].calls, sites[index].shares) = (larger.calls, larger.shares);
        }
        sites
    }

    /// An arc that has, for each process, the calls to the function or to its part: whichever are more.
    fn larger_counts(&self, arcs: &[&raw::Arc]) -> raw::Arc {
        let mut counts = BTreeMap::<Option<u32>, [u64; 2]>::new();
        for arc in arcs {
            let is_part = usize::from(self.places[arc.callee].is_part);
            for (process, calls) in arc.shares.of(arc.calls) {
                let count = &mut counts.entry(process).or_default()[is_part];
                *count = count.saturating_add(calls);
            }
        }
        let mut larger = raw::Arc::default();
        counts
            .into_iter()
            .for_each(|(process, [head, part])| larger.add_calls(process, head.max(part)));
        larger
    }

    /// The share of the calls of `-pg` functions that the hook has counted, and not their own code.
    fn share_through_hook(&self) -> f64 {
        let (mut all, mut through_hook) = (0.0, 0.0);
        for arc in self.raw.arcs.iter().filter(|arc| arc.import.is_none()) {
            all += arc.calls as f64;
            if self.places[arc.caller].symbol != mark::UNKNOWN_CALLER {
                through_hook += arc.calls as f64;
            }
        }
        through_hook / f64::max(all, 1.0)
    }

    /// A profile with its functions, call sites, modules and files, and nothing else yet.
    pub fn finish(self) -> Profile {
        let (call_sites, share_through_hook) = (self.call_sites(), self.share_through_hook());
        let mut functions = self.functions;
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
            share_through_hook,
            modules: self.modules,
            files: self.files.into_values().into_iter().cloned().collect(),
            ..Profile::default()
        }
    }
}
