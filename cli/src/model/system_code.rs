//! Tells the system's code from the user's, for `--my-code`.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::{Function, FunctionId, Profile};
use crate::binary::names;

const SYSTEM_MODULES: [&str; 4] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64"];
const SYSTEM_SOURCES: [&str; 4] = ["/usr/include/", "/usr/lib/", "/rustc/", "/rust/deps/"];
/// The source of Rust's standard library, in a toolchain that has it installed.
const RUST_SOURCES: &str = "/lib/rustlib/src/";

impl Profile {
    pub fn is_system_code(&self, function: &Function) -> bool {
        let module = &self.modules[function.module];
        let file = function.source.map_or("", |source| &self.files[source.file]);
        function.module != 0 && SYSTEM_MODULES.iter().any(|root| module.path.starts_with(root))
            || module.name.starts_with("librgmon.so")
            || SYSTEM_SOURCES.iter().any(|root| file.starts_with(root))
            || file.contains(RUST_SOURCES)
            || function.name.starts_with('[') && function.module != 0 && !module.path.has_root()
            || names::is_stub(&function.name)
            || function.name == "_start"
            || function.standard_library
    }

    /// Whether it has source lines, and is the user's by those.
    pub(super) fn has_own_source(&self, function: &Function) -> bool {
        function.source.is_some() && !self.is_system_code(function)
    }

    /// Code without symbols has a row `[prog]`, or one like `prog+0x1a40` for each function.
    pub fn is_nameless(&self, function: &Function) -> bool {
        let module = &*self.modules[function.module].name;
        let in_brackets = function.name.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
        in_brackets == Some(module)
            || function.name.strip_prefix(module).is_some_and(|it| it.starts_with("+0x"))
    }

    /// For each function of the system's, its *owners*: the user's functions that it worked for,
    /// each with that part of its self time, the largest first. Those without a name are left out.
    pub fn owners(&self) -> HashMap<FunctionId, Vec<(FunctionId, u64)>> {
        let is_own: Vec<bool> = self.functions.iter().map(|it| !self.is_system_code(it)).collect();
        let mut times = HashMap::<(FunctionId, FunctionId), u64>::default();
        for stack in self.stacks.iter().filter(|stack| !is_own[stack.frames[0].function]) {
            if let Some(owner) = stack.frames.iter().find(|frame| is_own[frame.function]) {
                let sum = times.entry((stack.frames[0].function, owner.function)).or_default();
                *sum = sum.saturating_add(stack.nanos);
            }
        }
        let mut owners = HashMap::<FunctionId, Vec<_>>::default();
        for ((function, owner), nanos) in times {
            let is_mark = self.functions[function].module == self.modules.len() - 1;
            if !is_mark && !self.is_nameless(&self.functions[owner]) && !self.is_rusts_main(owner) {
                owners.entry(function).or_default().push((owner, nanos));
            }
        }
        owners.values_mut().for_each(|it| it.sort_by_key(|&(id, nanos)| (Reverse(nanos), id)));
        owners
    }
}
