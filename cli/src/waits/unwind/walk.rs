//! Unwinds one copied stack, by applying each frame's `.eh_frame` rule.
//!
//! The kernel shows a blocked thread's stack pointer and program counter, but not its frame
//! pointer, which the rules of most `-pg` functions start from. Unless an inner frame has saved it,
//! it is worked out from the size of the frame; see [`Walk::find_frame_pointer`].

use std::ops::Range;

use gimli::{CfaRule, EvaluationResult, Location, Piece, RegisterRule, UnwindExpression, Value};
use rgmon_common::format::mark;

use super::module::{Module, Rule};
use super::space::Region;
use super::x86_64::{
    self, Call, FRAME_POINTER, FrameSize, PROGRAM_COUNTER, Registers, STACK_POINTER,
};
use super::{Frame, ModuleId, Modules, StackCopy};
use crate::waits::kernel::Blocked;

/// As in the runtime, a deeper stack keeps its two ends and loses its middle.
const MOST_FRAMES: usize = 256;
/// Bounds the work on one stack, failed searches included.
const MOST_STEPS: usize = 20_000;
/// How far to search for the end of a frame whose size varies.
const LARGEST_VARIABLE_FRAME: u64 = 1 << 20;

/// How plausible a return address is for the function that is said to return to it, judged by the
/// instruction before that address. The worst comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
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

/// One frame's registers.
#[derive(Clone, Copy)]
struct Cursor {
    registers: Registers,
    /// Whether the program counter is just after the frame's instruction, as a return address is.
    is_after: bool,
}

impl Cursor {
    fn address(&self) -> Option<u64> {
        self.registers.get(PROGRAM_COUNTER)?.checked_sub(self.is_after.into())
    }
}

pub struct Walk<'a> {
    regions: &'a [Region],
    modules: &'a mut Modules,
    stack: &'a mut StackCopy,
    frames: Vec<Frame>,
    steps_left: usize,
}

impl<'a> Walk<'a> {
    pub fn new(regions: &'a [Region], modules: &'a mut Modules, stack: &'a mut StackCopy) -> Self {
        Self { regions, modules, stack, frames: Vec::new(), steps_left: MOST_STEPS }
    }

    /// Innermost first. A stack that could not be finished ends in a mark.
    pub fn frames(mut self, blocked: &Blocked) -> Vec<Frame> {
        let cursor = Cursor { registers: Registers::of(blocked), is_after: blocked.call.is_some() };
        if self.walk_to_root(cursor, Fit::NoCall).is_none() {
            self.frames.push(Frame::Mark(mark::TRUNCATED));
        }
        if self.frames.len() > MOST_FRAMES {
            let middle = MOST_FRAMES / 2..self.frames.len() - MOST_FRAMES / 2 + 1;
            self.frames.splice(middle, [Frame::Mark(mark::TRUNCATED)]);
        }
        self.frames
    }

    /// The module and link-time address of a run-time address.
    fn locate(&self, address: u64) -> Option<(ModuleId, u64)> {
        let index = self.regions.partition_point(|region| region.addresses.end <= address);
        let region =
            self.regions.get(index).filter(|region| region.addresses.contains(&address))?;
        Some((region.module, address.wrapping_sub(region.bias)))
    }

    /// Adds frames from `cursor` outwards, as long as each return address fits at least as well as
    /// `least_fit`. Returns `Some` if that reached the thread's first function.
    fn walk_to_root(&mut self, mut cursor: Cursor, least_fit: Fit) -> Option<()> {
        loop {
            self.steps_left = self.steps_left.checked_sub(1)?;
            let Some((module, address)) = self.locate(cursor.address()?) else {
                self.frames.push(Frame::Generated(cursor.address()?));
                return None;
            };
            self.frames.push(Frame::InModule(module, address));
            let next = address + u64::from(cursor.is_after);
            let rule = self
                .modules
                .rule(module, address)
                .or_else(|| self.modules.inferred_rule(module, next))?;
            // The rules of `_start` and `clone` leave the return address undefined.
            if !rule.registers.iter().any(|(register, _)| *register == PROGRAM_COUNTER) {
                return Some(());
            }
            cursor = match (self.step(cursor, module, &rule), rule.frame_size) {
                (Some(caller), _) => caller,
                (None, Some(size)) if cursor.registers.get(FRAME_POINTER).is_none() => {
                    self.find_frame_pointer(cursor, module, &rule, size)?
                }
                (None, _) => return None,
            };
            let is_plausible = if rule.is_inferred {
                cursor.registers.get(STACK_POINTER)?.is_multiple_of(x86_64::STACK_ALIGNMENT)
                    && self.fit(cursor, module, &rule.function) > Fit::NoCall
            } else {
                least_fit == Fit::NoCall
                    || rule.is_signal_frame
                    || self.fit(cursor, module, &rule.function) >= least_fit
            };
            if !is_plausible {
                return None;
            }
        }
    }

    /// The caller of a frame whose rule needs the frame pointer, which we lack.
    ///
    /// Most frames have a fixed size, which the function's code tells. In one that varies, as with
    /// `alloca`, each word is tried in turn. Old return addresses lie about in such a frame, so a
    /// word is accepted only if every call from there to the root fits.
    fn find_frame_pointer(
        &mut self,
        cursor: Cursor,
        module: ModuleId,
        rule: &Rule,
        size: FrameSize,
    ) -> Option<Cursor> {
        let lowest = cursor.registers.get(STACK_POINTER)?.checked_add(size.bytes)?;
        let with_frame_pointer = |address: u64| {
            let mut cursor = cursor;
            cursor.registers.set(FRAME_POINTER, Some(address));
            cursor
        };
        if !size.varies {
            let caller = self.step(with_frame_pointer(lowest), module, rule)?;
            return (self.fit(caller, module, &rule.function) > Fit::NoCall).then_some(caller);
        }
        let (depth, mut may_lack_frames) = (self.frames.len(), false);
        for candidate in (lowest..lowest.checked_add(LARGEST_VARIABLE_FRAME)?).step_by(8) {
            // The return address is just above the frame pointer. Here the stack may also end.
            let return_address = self.stack.word(candidate + 8)?;
            if self.locate(return_address).is_none() {
                continue;
            }
            let Some(caller) = self.step(with_frame_pointer(candidate), module, rule) else {
                continue;
            };
            let fit = self.fit(caller, module, &rule.function);
            let reaches_root =
                fit >= Fit::Possible && self.walk_to_root(caller, Fit::Unlikely).is_some();
            let outer = self.frames.split_off(depth);
            if !reaches_root {
                continue;
            }
            // A stale return address, left by a call that this same frame made earlier, gives a
            // chain that leads back through this function. This finds where a chain does so.
            let call_site = |frames: Vec<Frame>| {
                frames.into_iter().find_map(|frame| match frame {
                    Frame::InModule(id, at) if id == module && rule.function.contains(&at) => {
                        Some(at)
                    }
                    _ => None,
                })
            };
            if fit == Fit::Exact || call_site(outer).is_none() {
                self.frames.extend(may_lack_frames.then_some(Frame::Mark(mark::TRUNCATED)));
                return Some(caller);
            }
            // The chain is probably stale, so the search goes on. But if all its calls are
            // plausible, and the frame had already grown at that call, it may be real recursion
            // through a pointer. The callers beyond it are the same either way, so the stack is
            // only marked as possibly lacking frames.
            self.walk_to_root(caller, Fit::Possible);
            if let Some(at) = call_site(self.frames.split_off(depth)) {
                may_lack_frames |= self.modules.rule(module, at)?.frame_size?.varies;
            }
        }
        None
    }

    /// Applies `rule`, and gives the caller's registers.
    fn step(&mut self, cursor: Cursor, module: ModuleId, rule: &Rule) -> Option<Cursor> {
        let known = cursor.registers;
        let cfa = match rule.cfa {
            CfaRule::RegisterAndOffset { register, offset } => {
                known.get(register)?.wrapping_add_signed(offset)
            }
            CfaRule::Expression(expression) => self.evaluate(expression, module, &known, None)?,
        };
        let mut registers = known.kept_across_a_call();
        registers.set(STACK_POINTER, Some(cfa));
        for (register, rule) in &rule.registers {
            let value = match *rule {
                RegisterRule::SameValue => known.get(*register),
                RegisterRule::Register(other) => known.get(other),
                RegisterRule::Offset(offset) => self.stack.word(cfa.wrapping_add_signed(offset)),
                RegisterRule::ValOffset(offset) => Some(cfa.wrapping_add_signed(offset)),
                RegisterRule::Expression(expression) => self
                    .evaluate(expression, module, &known, Some(cfa))
                    .and_then(|at| self.stack.word(at)),
                RegisterRule::ValExpression(expression) => {
                    self.evaluate(expression, module, &known, Some(cfa))
                }
                _ => None,
            };
            registers.set(*register, value);
        }
        // Only a signal's frame can lead to another stack.
        let goes_up = rule.is_signal_frame || Some(cfa) >= known.get(STACK_POINTER);
        goes_up.then_some(Cursor { registers, is_after: !rule.is_signal_frame })
    }

    fn evaluate(
        &mut self,
        expression: UnwindExpression<usize>,
        module: ModuleId,
        registers: &Registers,
        cfa: Option<u64>,
    ) -> Option<u64> {
        const MOST_OPERATIONS: u32 = 100;
        let encoding =
            gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
        let mut evaluation =
            expression.get(&self.modules.all()[module].eh_frame()).ok()?.evaluation(encoding);
        evaluation.set_max_iterations(MOST_OPERATIONS);
        cfa.into_iter().for_each(|cfa| evaluation.set_initial_value(cfa));
        let mut state = evaluation.evaluate().ok()?;
        loop {
            let resumed = match state {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                    evaluation.resume_with_memory(Value::Generic(self.stack.word(address)?))
                }
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(registers.get(register)?))
                }
                _ => return None,
            };
            state = resumed.ok()?;
        }
        match evaluation.as_result() {
            [Piece { location: Location::Address { address }, .. }] => Some(*address),
            _ => None,
        }
    }

    /// Whether the instruction before `caller`'s return address can have called `function`.
    fn fit(&mut self, caller: Cursor, module: ModuleId, function: &Range<u64>) -> Fit {
        let Some((caller_module, address)) = caller.address().and_then(|it| self.locate(it)) else {
            return Fit::NoCall;
        };
        let code = self.modules.all()[caller_module].clone();
        let bias = caller.address().unwrap_or_default().wrapping_sub(address);
        let before = (address + 1).saturating_sub(x86_64::LONGEST_CALL)..address + 1;
        let fits = x86_64::calls_ending(code.code(&before), before.end).map(|call| {
            let slot = match call {
                Call::Direct(target) => {
                    let stub = code.code(&(target..target.saturating_add(x86_64::STUB_BYTES)));
                    x86_64::slot_of_stub(stub, target)
                }
                Call::ThroughSlot(slot) => Some(slot),
                Call::Indirect => return Fit::Possible,
            };
            let target = match (call, slot) {
                (Call::Direct(target), None) => Some((caller_module, target)),
                _ => slot
                    .and_then(|slot| self.stack.word(slot.wrapping_add(bias)))
                    .and_then(|it| self.locate(it)),
            };
            match target {
                Some((id, target)) if id == module => {
                    fit_of_direct_call(&self.modules.all()[id], target, function)
                }
                Some((_, target)) if slot.is_none() => {
                    fit_of_direct_call(&code, target, &(0..0)).min(Fit::Unlikely)
                }
                Some(_) => Fit::Unlikely,
                None => Fit::Possible,
            }
        });
        let fit = fits.max();
        // The kernel makes a handler return to its trampoline, with no call.
        fit.unwrap_or_else(|| match self.modules.rule(caller_module, address) {
            Some(rule) if rule.is_signal_frame => Fit::Possible,
            _ => Fit::NoCall,
        })
    }
}

/// Whether a call of `target` can have led to `callee`, in the same module.
fn fit_of_direct_call(module: &Module, target: u64, callee: &Range<u64>) -> Fit {
    if callee.contains(&target) {
        return Fit::Exact;
    }
    // The target may have jumped on: to the callee by a tail call, or to its own cold part.
    let end =
        module.function_at(target).map_or(target.saturating_add(x86_64::STUB_BYTES), |it| it.end);
    let called = target..end;
    let fits = x86_64::jumps(module.code(&called), target).map(|jump| match jump {
        Call::Direct(to) if callee.contains(&to) => Fit::Exact,
        Call::Direct(to) if called.contains(&to) => Fit::CallsAnother,
        _ => Fit::Possible,
    });
    fits.max().unwrap_or(Fit::CallsAnother)
}
