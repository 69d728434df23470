//! A profile as the files hold it: addresses, with names where they have been added.

mod combine;
mod difference;
mod identity;
mod imports;
mod info;
mod process;
mod shares;
mod subset;
mod timeline;
mod times;
mod wait;

use std::path::{Path, PathBuf};
use std::rc::Rc;

use rgmon_common::sample::Sampling;

pub use combine::{Sum, covered_time};
pub use identity::{Definition, Identity, Notation};
pub use info::{MOST_RUNS, RunInfo};
pub use process::{Part, Process, program_of};
pub use shares::Shares;
pub use timeline::Timeline;
pub use times::{Budget, Span, Times, part_of};
pub use wait::{NOT_SAMPLED, State, Wait, WaitKind};

/// Shared text. Most names occur many times.
pub type Text = Rc<str>;

/// All indices are valid, and every stack has a frame.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RawProfile {
    pub info: RunInfo,
    /// The executable is first.
    pub mappings: Vec<Mapping>,
    pub locations: Vec<Location>,
    pub arcs: Vec<Arc>,
    pub stacks: Vec<Stack>,
}

/// A module's code in memory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mapping {
    pub path: PathBuf,
    /// In hex; empty if the module has none.
    pub build_id: String,
    pub start: u64,
    pub limit: u64,
    /// The file offset of `start`.
    pub offset: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Location {
    /// `None` for generated code and for marks such as `[rgmon]`.
    pub mapping: Option<usize>,
    pub address: u64,
    /// Inlined functions from the innermost, then the symbol. Empty while there is no name.
    pub frames: Vec<SourceFrame>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceFrame {
    /// As the linker knows it: mangled, with any clone suffix.
    pub symbol: Text,
    pub file: Option<Text>,
    /// 0 if unknown.
    pub line: u32,
    /// `None` if the symbol says all that is known of the function.
    pub identity: Option<Rc<Identity>>,
}

/// Calls from one site to one function. Both ends index the locations.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Arc {
    pub caller: usize,
    pub callee: usize,
    /// Of all processes.
    pub calls: u64,
    /// In a sum, the calls of each of [`RunInfo::members`]. The rest are like those of a stack that
    /// has no process.
    pub shares: Shares,
    /// The symbol that the site calls, where that reached the callee by a tail call.
    pub through: Option<Text>,
    /// For a call into a library: the name that the caller imported. The callee is then the entry
    /// of the function that was reached, and not a call of the hook.
    pub import: Option<Text>,
    /// Which of `rgmon run --repeat`'s runs, from 0.
    pub run: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stack {
    /// Indices of locations, innermost first.
    pub frames: Vec<usize>,
    pub thread: ThreadLabel,
    pub nanos: u64,
    /// When it had that time, or the part of it that is known. Empty without a timeline.
    pub times: Times,
    pub run: u32,
    pub state: State,
    pub sampling: Sampling,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ThreadLabel {
    /// An index of [`RunInfo::members`]. `None` in the pool, or where there is only one process.
    pub process: Option<u32>,
    /// `None` for the pooled stacks of short threads, and in a `gmon.out`.
    pub tid: Option<u64>,
    pub name: Text,
}

impl RawProfile {
    /// Makes all of it one of the runs of `--repeat`.
    pub fn set_run(&mut self, run: u32) {
        self.arcs.iter_mut().for_each(|arc| arc.run = run);
        self.stacks.iter_mut().for_each(|stack| stack.run = run);
        self.info.members = self.info.process_list().into_owned();
        let parts = self.info.members.iter_mut().flat_map(|process| &mut process.parts);
        parts.for_each(|part| part.run = run);
    }

    /// Makes the mapping of this file the first, which stands for the executable.
    pub fn set_executable(&mut self, path: &Path) {
        let Some(index) = self.mappings.iter().position(|it| it.path == path) else { return };
        self.mappings.swap(0, index);
        for mapping in self.locations.iter_mut().flat_map(|at| &mut at.mapping) {
            if [0, index].contains(mapping) {
                *mapping = index - *mapping;
            }
        }
    }

    /// Renumbers locations and reorders arcs by address. The runtime writes them in hash order, in
    /// which every later step on a large profile would miss the cache.
    pub fn sort_by_address(&mut self) {
        let mut order: Vec<_> =
            (self.locations.iter().enumerate()).map(|(index, at)| (at.address, index)).collect();
        order.sort_unstable();
        let mut new_index = vec![0; order.len()];
        for (new, &(_, old)) in order.iter().enumerate() {
            new_index[old] = new;
        }
        self.locations =
            order.iter().map(|&(_, old)| std::mem::take(&mut self.locations[old])).collect();
        for arc in &mut self.arcs {
            (arc.caller, arc.callee) = (new_index[arc.caller], new_index[arc.callee]);
        }
        self.arcs.sort_unstable_by_key(|arc| (arc.caller, arc.callee, arc.run));
        for frame in self.stacks.iter_mut().flat_map(|stack| &mut stack.frames) {
            *frame = new_index[*frame];
        }
    }
}

impl Arc {
    pub fn add_calls(&mut self, process: Option<u32>, calls: u64) {
        self.calls = self.calls.saturating_add(calls);
        if let Some(process) = process.filter(|_| calls > 0) {
            self.shares.push(process, calls);
        }
    }
}

impl Mapping {
    pub fn file_offset(&self, address: u64) -> u64 {
        address.wrapping_sub(self.start).wrapping_add(self.offset)
    }

    pub fn address(&self, file_offset: u64) -> u64 {
        file_offset.wrapping_sub(self.offset).wrapping_add(self.start)
    }

    /// The path's last part.
    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or(self.path.as_os_str()).to_string_lossy().into_owned()
    }
}

impl SourceFrame {
    pub fn without_source(symbol: impl Into<Text>) -> Self {
        Self { symbol: symbol.into(), file: None, line: 0, identity: None }
    }
}
