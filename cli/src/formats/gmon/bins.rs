//! Gives the time in each bin of a histogram to a function.
//!
//! A bin covers 2 or 4 bytes, so it can hold the end of one function and the start of the next.
//! gprof divides such a bin by its bytes. We first rule out the functions that cannot have earned
//! the samples, by what else the profile and the code say.

use std::cell::OnceCell;
use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::Gmon;
use crate::binary::elf::Elf;
use crate::binary::table::SymbolTable;
use crate::binary::x86_64;

/// Bounds the work on a damaged file, whose bins may be of any width.
const MOST_BYTES_LOOKED_AT: usize = 16;
/// A function's call of the hook lies within this many bytes of its start.
const LONGEST_PROLOGUE: u64 = 64;

/// The bytes of a bin that belong to one function.
struct Piece {
    bytes: Range<u64>,
    function: Range<u64>,
}

/// What is known of the functions. Each goes by its start.
struct Evidence<'a> {
    program: &'a Elf,
    /// The samples in the bins that a function has to itself.
    own_samples: HashMap<u64, u64>,
    in_arcs: HashSet<u64>,
    /// What the counted functions call as their hook.
    hooks: HashSet<u64>,
    /// The targets of all direct calls in the program.
    call_targets: OnceCell<HashSet<u64>>,
}

/// Addresses, each with its time in nanoseconds.
pub fn share_out(
    gmon: &Gmon,
    program: &Elf,
    functions: &SymbolTable,
    period_nanos: u64,
) -> Vec<(u64, u64)> {
    let function_at = |address| functions.function_at(program, address);
    let bins: Vec<_> =
        gmon.samples().map(|(bin, samples)| (pieces_of(&bin, function_at), bin, samples)).collect();
    let mut own_samples = HashMap::<u64, u64>::default();
    for (pieces, _, samples) in &bins {
        if let [only] = &pieces[..] {
            *own_samples.entry(only.function.start).or_default() += samples;
        }
    }
    let ends = gmon.arcs.iter().flat_map(|&(caller, callee, _)| [caller, callee]);
    let hook_before = |end| x86_64::call_operand(program.code_before(end)?, end);
    let evidence = Evidence {
        program,
        own_samples,
        in_arcs: ends.filter_map(|address| Some(function_at(address)?.start)).collect(),
        hooks: gmon.arcs.iter().filter_map(|&(_, callee, _)| hook_before(callee)).collect(),
        call_targets: OnceCell::new(),
    };

    let mut times = Vec::with_capacity(bins.len());
    for (mut pieces, bin, samples) in bins {
        evidence.keep_likeliest(&mut pieces, samples);
        let mut nanos_left = samples.saturating_mul(period_nanos);
        let mut bytes_left: u64 =
            pieces.iter().map(|piece| piece.bytes.end - piece.bytes.start).sum();
        if pieces.is_empty() {
            times.push((bin.start, nanos_left));
        }
        for Range { start, end } in pieces.into_iter().map(|piece| piece.bytes) {
            let nanos =
                (u128::from(nanos_left) * u128::from(end - start) / u128::from(bytes_left)) as u64;
            times.push((start.midpoint(end), nanos));
            (nanos_left, bytes_left) = (nanos_left - nanos, bytes_left - (end - start));
        }
    }
    times
}

/// Padding between functions is in no piece.
fn pieces_of(bin: &Range<u64>, function_at: impl Fn(u64) -> Option<Range<u64>>) -> Vec<Piece> {
    let mut pieces = Vec::<Piece>::new();
    for address in bin.clone().take(MOST_BYTES_LOOKED_AT) {
        let Some(function) = function_at(address) else { continue };
        match pieces.last_mut().filter(|last| last.function == function) {
            Some(last) => last.bytes.end = address + 1,
            None => pieces.push(Piece { bytes: address..address + 1, function }),
        }
    }
    pieces
}

impl Evidence<'_> {
    /// Applies each test in turn, from the surest. One that no piece passes is skipped.
    fn keep_likeliest(&self, pieces: &mut Vec<Piece>, samples: u64) {
        let tests: [&dyn Fn(&Piece) -> bool; 5] = [
            &|piece| self.has_run(piece) || !self.has_hook(piece) && self.is_called(piece),
            // Time in a bin mostly comes with time in the bins around it.
            &|piece| self.samples_elsewhere(piece) >= samples.div_ceil(4),
            &|piece| self.may_be_a_tight_loop(piece),
            &|piece| self.has_run(piece),
            // A function's first instruction is seldom the only one to be sampled.
            &|piece| self.samples_elsewhere(piece) > 0 || piece.bytes.start > piece.function.start,
        ];
        for passes in tests {
            if pieces.len() > 1 && pieces.iter().any(passes) {
                pieces.retain(passes);
            }
        }
    }

    fn samples_elsewhere(&self, piece: &Piece) -> u64 {
        self.own_samples.get(&piece.function.start).copied().unwrap_or(0)
    }

    fn has_run(&self, piece: &Piece) -> bool {
        self.samples_elsewhere(piece) > 0 || self.in_arcs.contains(&piece.function.start)
    }

    fn has_hook(&self, piece: &Piece) -> bool {
        let Range { start, end } = piece.function;
        let prologue = self.program.code_at(start, LONGEST_PROLOGUE.min(end - start));
        x86_64::call_operands(prologue.unwrap_or_default(), start)
            .any(|it| self.hooks.contains(&it))
    }

    fn is_called(&self, piece: &Piece) -> bool {
        let find = || {
            let segments = self.program.code_segments();
            segments.flat_map(|(address, code)| x86_64::call_operands(code, address)).collect()
        };
        self.call_targets.get_or_init(find).contains(&piece.function.start)
    }

    /// A compiled prologue and a return run only once a call.
    fn may_be_a_tight_loop(&self, piece: &Piece) -> bool {
        let is_prologue = piece.bytes.start == piece.function.start && self.has_hook(piece);
        let is_return = piece.bytes.end == piece.function.end
            && self.program.code_at(piece.bytes.end - 1, 1) == Some(&[x86_64::RETURN]);
        !is_prologue && !is_return
    }
}
