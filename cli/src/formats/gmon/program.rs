//! Matches a `gmon.out` with its program, and makes a profile of the two.

use std::collections::BTreeSet;

use object::Object;

use super::{Gmon, bins};
use crate::binary::elf::Elf;
use crate::binary::table::SymbolTable;
use crate::binary::{find_debug_file, x86_64};
use crate::interner::Interner;
use crate::raw::{Arc, Location, RawProfile, RunInfo, Stack};

/// The width of glibc's bins, to which it also rounds the end of the program's text.
const WIDEST_BIN: u64 = 4;

fn functions_of(program: &Elf) -> SymbolTable {
    let debug = (!program.has_symbol_table()).then(|| find_debug_file(program)).flatten();
    SymbolTable::new(program, debug.as_ref())
}

impl Gmon {
    /// The format has no build id, so this goes by whether the addresses make sense.
    pub fn fits(&self, program: &Elf) -> bool {
        let code = program.as_mapping();
        let ends_with_text = |end: u64| {
            let text_end = program.address_of("etext").unwrap_or(code.limit);
            [text_end, code.limit].iter().any(|&known| end.abs_diff(known) < WIDEST_BIN)
        };
        let follows_call = |end: u64| {
            program
                .code_before(end)
                .is_some_and(|it| x86_64::ends_in_call(it) || !program.is_x86_64())
        };
        let is_hook_site =
            |&(_, callee, _): &_| follows_call(callee) || follows_call(callee.wrapping_add(1));
        self.histograms.keys().filter_map(|shape| shape.text_end()).all(ends_with_text)
            && self.samples().all(|(bin, _)| bin.end > code.start && bin.start <= code.limit)
            && (self.arcs.iter().all(is_hook_site) || self.is_sum(program, &functions_of(program)))
    }

    /// Whether every hook returns to a multiple of 4, as on processors whose instructions all have
    /// that length. On x86_64 that is a coincidence.
    pub fn has_aligned_hooks(&self) -> bool {
        const ENOUGH_FUNCTIONS: usize = 3;
        let callees: BTreeSet<u64> = self.arcs.iter().map(|&(_, callee, _)| callee).collect();
        // In a sum they are the starts of functions, which x86_64's compilers align to 16.
        let are_starts = callees.iter().all(|callee| callee % 16 == 0);
        callees.len() >= ENOUGH_FUNCTIONS && !are_starts && callees.iter().all(|it| it % 4 == 0)
    }

    /// Whether `gprof -s` wrote it. A runtime's arcs end at the return address of the callee's
    /// hook, and gprof's at the callee's start.
    fn is_sum(&self, program: &Elf, functions: &SymbolTable) -> bool {
        let is_start = |at| functions.function_at(program, at).is_some_and(|it| it.start == at);
        self.arcs.iter().all(|&(_, callee, _)| is_start(callee))
    }

    pub fn into_profile(self, program: &Elf) -> RawProfile {
        let functions = functions_of(program);
        let into_callee = if self.is_sum(program, &functions) { 0 } else { 1 };
        // The entry point stands in for callers that were not counted.
        let entry_point = program.parsed().entry();
        let functions_only = self.arcs.iter().any(|&(caller, _, _)| caller == entry_point);
        let mut addresses = Interner::default();
        let arcs = (self.arcs.iter())
            .map(|&(caller, callee, calls)| Arc {
                caller: addresses.add(caller),
                callee: addresses.add(callee.saturating_sub(into_callee)),
                calls,
                ..Arc::default()
            })
            .collect();
        let period_nanos = 1_000_000_000 / u64::from(self.samples_per_second.max(1));
        let stacks = (bins::share_out(&self, program, &functions, period_nanos).into_iter())
            .map(|(address, nanos)| Stack {
                frames: vec![addresses.add(address)],
                nanos,
                ..Stack::default()
            })
            .collect();
        let locations = (addresses.into_values().into_iter())
            .map(|address| Location { mapping: Some(0), address, frames: Vec::new() })
            .collect();
        let info = RunInfo {
            command: program.path.display().to_string(),
            period_nanos,
            samples: self.samples().map(|(_, samples)| samples).sum(),
            instrumented: true,
            counting: true,
            functions_only,
            processes: 1,
            estimated: true,
            ..RunInfo::default()
        };
        RawProfile { info, mappings: vec![program.as_mapping()], locations, arcs, stacks }
    }
}
