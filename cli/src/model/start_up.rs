//! Finds the frames that only lead to the program's own code: `_start`, `start_thread`, and the
//! dozen with which Rust and `std::thread` reach a main function.

use super::{FunctionId, Profile, Stack};

const LIBC_START: &str = "__libc_start_main";
/// These are known by name, as a static program has them among its own functions.
const STARTERS: [&str; 11] = [
    "_start",
    LIBC_START,
    "__libc_start_call_main",
    "libc_start_main_stage2",
    "start_thread",
    "clone",
    "clone3",
    "__clone",
    "__clone3",
    "__GI___clone3",
    "execute_native_thread_routine",
];
/// Without their debug files, some of the starters in these libraries have no names.
const LIBRARIES: [&str; 6] = ["libc.so", "libc-", "libpthread", "libstdc++", "libc++", "ld-musl"];

pub struct StartUp {
    /// For each of `Profile::stacks`, how many of its outermost frames only lead to the rest.
    pub depths: Vec<usize>,
    /// For each function, whether it does nothing but that.
    pub functions: Vec<bool>,
}

impl Profile {
    pub fn start_up(&self) -> StartUp {
        let ids = || 0..self.functions.len();
        let is_starter: Vec<bool> = ids().map(|id| self.is_starter(id)).collect();
        let may_lead: Vec<bool> = ids().map(|id| is_starter[id] || self.may_lead(id)).collect();
        let depth = |stack: &Stack| {
            let outermost_first = || stack.frames.iter().rev().map(|frame| frame.function);
            // With none of the program's code in it, only the starters are sure to say nothing.
            let own = outermost_first().position(|id| !may_lead[id]);
            own.or_else(|| outermost_first().position(|id| !is_starter[id])).unwrap_or(0)
        };
        let depths: Vec<usize> = self.stacks.iter().map(depth).collect();

        let (mut leads, mut is_called) = (vec![false; ids().len()], vec![false; ids().len()]);
        for (stack, depth) in self.stacks.iter().zip(&depths) {
            let (inner, outer) = stack.frames.split_at(stack.frames.len() - depth);
            outer.iter().for_each(|frame| leads[frame.function] = true);
            if inner.last().is_some_and(|entry| !may_lead[entry.function]) {
                inner.iter().for_each(|frame| is_called[frame.function] = true);
            }
        }
        let functions = ids().map(|id| is_starter[id] || leads[id] && !is_called[id]).collect();
        StartUp { depths, functions }
    }

    fn is_starter(&self, id: FunctionId) -> bool {
        let function = &self.functions[id];
        let is_libcs = || function.calls.is_none() && !self.has_own_source(function);
        // In a stripped program, `_start` is known only by what it calls.
        STARTERS.contains(&&*function.name) && is_libcs()
            || self.callee_names(id).any(|name| name == LIBC_START)
            || self.is_rusts_main(id)
    }

    fn may_lead(&self, id: FunctionId) -> bool {
        let function = &self.functions[id];
        let module = &self.modules[function.module].name;
        let is_in_library = LIBRARIES.iter().any(|name| module.starts_with(name));
        function.standard_library
            || is_in_library && self.is_nameless(function)
            || function.module == 0 && self.is_system_code(function)
    }

    fn callee_names(&self, id: FunctionId) -> impl Iterator<Item = &str> {
        self.edges_from(id).iter().map(|edge| &*self.functions[edge.callee].name)
    }

    /// Whether it is the `main` that rustc generates, and that calls the user's through the runtime.
    pub(super) fn is_rusts_main(&self, id: FunctionId) -> bool {
        self.functions[id].name == "main"
            && self.callee_names(id).any(|name| name.starts_with("std::rt::lang_start"))
    }

    /// What the user means by `main`: in Rust that is `CRATE::main`.
    pub(super) fn users_main(&self, id: FunctionId) -> FunctionId {
        if !self.is_rusts_main(id) {
            return id;
        }
        let entries =
            self.stacks.iter().zip(self.start_up().depths).filter_map(|(stack, depth)| {
                let (inner, outer) = stack.frames.split_at(stack.frames.len() - depth);
                outer.iter().any(|frame| frame.function == id).then_some(inner.last()?.function)
            });
        let mut mains = entries.filter(|&entry| self.functions[entry].name.ends_with("::main"));
        mains.next().unwrap_or(id)
    }
}
