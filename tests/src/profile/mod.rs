//! Reads `rgmon.pb` with prost, and names its addresses from the modules' symbol tables.

mod decode;
#[path = "../../../cli/src/formats/pprof/proto.rs"]
pub mod proto;
mod symbols;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::str::FromStr;

pub use symbols::build_id;

/// A whole-process profile. A function that it does not hold has no calls and no time.
pub struct Profile {
    /// The message as it was decoded.
    pub raw: proto::Profile,
    /// In the order of `raw.mapping`.
    pub modules: Vec<Module>,
    pub arcs: Vec<Arc>,
    pub stacks: Vec<Stack>,
    pub notes: BTreeMap<String, String>,
}

#[derive(Debug)]
pub struct Module {
    pub path: PathBuf,
    pub build_id: String,
}

impl Module {
    /// The path's last component.
    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into()
    }
}

#[derive(Debug)]
pub struct Frame {
    /// The name stored in the file, else the symbol as it is (mangled, unfolded), else `0xADDRESS`.
    pub function: String,
    /// [`Module::name`], or empty outside all modules.
    pub module: String,
    pub address: u64,
}

#[derive(Debug)]
pub struct Arc {
    pub caller: Rc<Frame>,
    pub callee: Rc<Frame>,
    pub calls: u64,
}

#[derive(Debug)]
pub struct Stack {
    /// Innermost first, and never empty.
    pub frames: Vec<Rc<Frame>>,
    pub seconds: f64,
    pub tid: Option<u32>,
    pub thread: String,
    /// The labels of these names, or empty.
    pub clock: String,
    pub kernel: String,
}

impl Stack {
    pub fn leaf(&self) -> &Frame {
        &self.frames[0]
    }

    pub fn contains(&self, function: &str) -> bool {
        self.passes_through(&[function])
    }

    /// Whether all of `functions` appear, outermost first, with or without frames between them.
    pub fn passes_through(&self, functions: &[&str]) -> bool {
        let mut frames = self.frames.iter().rev();
        functions.iter().all(|&function| frames.any(|frame| frame.function == function))
    }
}

impl Profile {
    /// Panics unless the file is whole and well formed.
    #[track_caller]
    pub fn read(path: impl AsRef<Path>) -> Self {
        match std::fs::read(&path) {
            Ok(bytes) => Self::decode(&bytes),
            Err(error) => panic!("{:?}: {error}", path.as_ref()),
        }
    }

    pub fn decode(bytes: &[u8]) -> Self {
        decode::decode(bytes)
    }

    /// All calls of a function, recursive ones included.
    pub fn calls(&self, function: &str) -> u64 {
        self.calls_where(|arc| arc.callee.function == function)
    }

    pub fn calls_from(&self, caller: &str, callee: &str) -> u64 {
        self.calls_where(|arc| arc.caller.function == caller && arc.callee.function == callee)
    }

    pub fn calls_where(&self, wanted: impl Fn(&Arc) -> bool) -> u64 {
        self.arcs.iter().filter(|arc| wanted(arc)).map(|arc| arc.calls).sum()
    }

    /// Every function with a count, by name.
    pub fn counts(&self) -> BTreeMap<&str, u64> {
        let mut counts = BTreeMap::new();
        for arc in &self.arcs {
            *counts.entry(arc.callee.function.as_str()).or_default() += arc.calls;
        }
        counts
    }

    pub fn self_seconds(&self, function: &str) -> f64 {
        self.seconds_where(|stack| stack.leaf().function == function)
    }

    /// Time in a function and in all that it called.
    pub fn seconds_under(&self, function: &str) -> f64 {
        self.seconds_where(|stack| stack.contains(function))
    }

    pub fn sampled_seconds(&self) -> f64 {
        self.seconds_where(|_| true)
    }

    pub fn seconds_where(&self, wanted: impl Fn(&Stack) -> bool) -> f64 {
        self.stacks.iter().filter(|stack| wanted(stack)).map(|stack| stack.seconds).sum()
    }

    /// The kernel's figure for the time profiled.
    pub fn cpu_seconds(&self) -> f64 {
        (self.note::<f64>("user_ns") + self.note::<f64>("system_ns")) / 1e9
    }

    /// The value of a `key=value` comment, which must be there.
    #[track_caller]
    pub fn note<T: FromStr>(&self, key: &str) -> T {
        let value = self.notes.get(key).and_then(|value| value.parse().ok());
        value.unwrap_or_else(|| panic!("no usable `{key}` in {:?}", self.notes))
    }

    /// The first module with this file name, which must be there.
    #[track_caller]
    pub fn module(&self, name: &str) -> &Module {
        let module = self.modules.iter().find(|module| module.name() == name);
        module.unwrap_or_else(|| panic!("no `{name}` in {:?}", self.modules))
    }
}

/// The heaviest stacks, for the message of a failed assertion.
impl fmt::Display for Profile {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut folded = BTreeMap::<String, f64>::new();
        for stack in &self.stacks {
            let names: Vec<&str> = stack.frames.iter().map(|frame| &*frame.function).collect();
            *folded.entry(names.join(" < ")).or_default() += stack.seconds;
        }
        let mut folded: Vec<_> = folded.into_iter().collect();
        folded.sort_by(|a, b| b.1.total_cmp(&a.1));
        writeln!(formatter, "{:?}", self.notes)?;
        let mut heaviest = folded.iter().take(20);
        heaviest.try_for_each(|(names, seconds)| writeln!(formatter, "{seconds:.3} {names:.400}"))
    }
}
