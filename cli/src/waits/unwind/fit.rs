//! How plausible a return address is for the function that is said to return to it, judged by the
//! instruction before that address.

use std::ops::Range;

use rgmon_unwind::{Arch, Destination, Memory, Native, Process};

use super::process::Watched;

/// How much is read of a function whose end is not known.
const STUB_BYTES: usize = 16;

/// The worst comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// That instruction is no call.
    NoCall,
    /// It calls another function, which cannot have jumped on to this one.
    CallsAnother,
    /// The call leads to a module other than the function's, but a tail call may have left that.
    Unlikely,
    /// The call goes through a register, or on by tail calls, and so may lead anywhere.
    Possible,
    /// It calls the function, or one that jumps straight to it.
    Exact,
}

impl Watched<'_> {
    /// Whether the instruction before `return_address` can have called `function`.
    pub fn fit(&mut self, return_address: usize, function: &Range<usize>) -> Fit {
        if self.is_signal_trampoline(return_address) {
            return Fit::Possible;
        }
        let calls = Native::calls_before(return_address, self);
        calls.into_iter().map(|call| self.fit_of_call(call, function)).max().unwrap_or(Fit::NoCall)
    }

    fn fit_of_call(&mut self, call: Destination, function: &Range<usize>) -> Fit {
        let slot = match call {
            Destination::Direct(target) => match Native::stub_slot(target, self) {
                Some(slot) => slot,
                None => return self.fit_of_target(target, function),
            },
            Destination::Slot(slot) => slot,
            Destination::Computed => return Fit::Possible,
        };
        match self.word(slot).filter(|&target| self.is_in_module(target)) {
            Some(target) if self.is_same_module(target, function.start) => {
                self.fit_of_target(target, function)
            }
            Some(_) => Fit::Unlikely,
            None => Fit::Possible,
        }
    }

    /// Whether a call of `target` can have led to `callee`.
    fn fit_of_target(&mut self, target: usize, callee: &Range<usize>) -> Fit {
        if callee.contains(&target) {
            return Fit::Exact;
        }
        // The target may have jumped on: to the callee by a tail call, or to its own cold part.
        let end = self.function_at(target).map_or(target.saturating_add(STUB_BYTES), |it| it.end);
        let called = target..end;
        let code = self.compiled_code(target, called.len()).unwrap_or_default();
        let fits = Native::jumps(code, target).map(|(_, jump)| match jump {
            Destination::Direct(to) if callee.contains(&to) => Fit::Exact,
            Destination::Direct(to) if called.contains(&to) => Fit::CallsAnother,
            _ => Fit::Possible,
        });
        let fit = fits.max().unwrap_or(Fit::CallsAnother);
        if self.is_same_module(target, callee.start) { fit } else { fit.min(Fit::Unlikely) }
    }

    fn is_same_module(&self, first: usize, second: usize) -> bool {
        let [first, second] = [first, second].map(|it| self.locate(it).map(|(module, _)| module));
        first == second
    }
}
