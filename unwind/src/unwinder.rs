//! Goes from a frame to its caller.
//!
//! It tries three ways in turn: the module's unwind information, following the code to its return,
//! and the frame pointer. The last two are guesses, so what they find must be a return address
//! with a call instruction before it. A stack that ends early is better than a false caller.

use crate::arch::{Arch, Destination};
use crate::error::Error;
use crate::native::{Native, Registers};
use crate::rule::{Rule, RuleSource};

/// How many instructions may be followed for an interrupted frame, if that is in a module.
/// Hand-written assembly is often unrolled, and has no frame pointer to fall back on.
const INSTRUCTIONS_IN_ASSEMBLY: usize = 8192;
/// The same for any other frame.
const INSTRUCTIONS_PER_FRAME: usize = 400;
/// The program's entry code is no longer than this, and its callee's frame no larger.
const ENTRY_BYTES: usize = 128;
const WORD: usize = size_of::<usize>();

/// The process whose stack is walked. All addresses are those of run time.
pub trait Process: RuleSource + Sized {
    /// How many instructions may be followed for all of one stack's frames together.
    const INSTRUCTIONS_PER_STACK: usize;

    fn is_in_module(&mut self, address: usize) -> bool;

    /// Where the executable starts to run.
    fn entry_point(&self) -> usize;

    /// Whether the code at `pc` resumes what a signal interrupted, from the context on the stack.
    fn is_signal_return(&mut self, pc: usize) -> bool {
        Native::is_signal_return(pc, self)
    }

    /// Whether a signal handler returns to `pc`. The kernel arranges that with no call.
    fn is_signal_trampoline(&mut self, pc: usize) -> bool {
        self.is_signal_return(pc)
            || self.rule(pc.wrapping_sub(1)).is_some_and(|rule| rule.is_signal_frame())
    }

    /// Whether the rules of this code are known to be right at every instruction.
    fn has_exact_rules(&self, _address: usize) -> bool {
        false
    }
}

/// One frame of a stack.
#[derive(Clone, Copy)]
pub struct Cursor {
    pub registers: Registers,
    /// The PC is that of an instruction yet to run, and not a return address.
    pub was_interrupted: bool,
}

impl Cursor {
    pub fn innermost(registers: Registers) -> Self {
        Self { registers, was_interrupted: true }
    }

    /// An address inside the frame's instruction. A return address may be past its function's end.
    #[inline]
    pub fn address(&self) -> usize {
        self.registers.pc().wrapping_sub(usize::from(!self.was_interrupted))
    }
}

/// Where a step has taken the cursor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Caller,
    /// To a frame further out than the caller. Those in between cannot be found.
    Ancestor,
    /// Nowhere, as the frame has no caller.
    Root,
}

/// Serves for one stack.
pub struct Unwinder<P> {
    pub process: P,
    instructions_left: usize,
}

impl<P: Process> Unwinder<P> {
    pub fn new(process: P) -> Self {
        Self { process, instructions_left: P::INSTRUCTIONS_PER_STACK }
    }

    /// Moves `cursor` outwards. After an error it is where it was.
    pub fn step(&mut self, cursor: &mut Cursor) -> Result<Step, Error> {
        let (callee, address) = (&cursor.registers, cursor.address());
        let (caller, was_interrupted) = if self.process.is_signal_return(callee.pc()) {
            let interrupted = Native::before_signal(callee, &mut self.process);
            (interrupted.ok_or(Error::CouldNotReadStack)?, true)
        } else {
            let Some(rule) = self.process.rule(address) else { return self.guess(cursor) };
            if rule.is_outermost() {
                return Ok(Step::Root);
            }
            let may_be_wrong = cursor.was_interrupted
                && !rule.is_signal_frame()
                && !self.process.has_exact_rules(address);
            let caller = match may_be_wrong {
                true => self.checked_caller(&rule, cursor)?,
                false => rule.caller(address, callee, &mut self.process)?,
            };
            (caller, rule.is_signal_frame())
        };
        if (caller.sp(), caller.pc()) == (callee.sp(), callee.pc()) {
            return Err(Error::DidNotAdvance);
        }
        *cursor = Cursor { registers: caller, was_interrupted };
        Ok(Step::Caller)
    }

    /// Whether `pc` can be a return address.
    pub fn can_return_to(&mut self, pc: usize) -> bool {
        !Native::calls_before(pc, &mut self.process).is_empty()
            || self.process.is_signal_trampoline(pc)
    }

    /// Unwind information is reliable at calls, where exceptions need it. At other instructions it
    /// can be wrong, in retpolines and in hand-written assembly.
    #[inline(never)]
    fn checked_caller(&mut self, rule: &Rule, cursor: &Cursor) -> Result<Registers, Error> {
        let (callee, address) = (&cursor.registers, cursor.address());
        let by_rule = rule.caller(address, callee, &mut self.process);
        let outside_retpoline = Native::outside_retpoline(callee, &mut self.process);
        let is_sound = by_rule.is_ok_and(|caller| {
            let took_retpolines_word = outside_retpoline.is_some_and(|it| it.sp() == caller.sp());
            !took_retpolines_word && self.can_return_to(caller.pc())
        });
        match outside_retpoline {
            _ if is_sound => by_rule,
            Some(callee) => rule.caller(address, &callee, &mut self.process),
            None => self.follow_code(cursor).map_or(by_rule, Ok),
        }
    }

    /// The step from a frame without unwind information.
    #[inline(never)]
    fn guess(&mut self, cursor: &mut Cursor) -> Result<Step, Error> {
        // `makecontext` and Go start a stack with a return address that no call has pushed.
        if !cursor.was_interrupted && !self.can_return_to(cursor.registers.pc()) {
            return Ok(Step::Root);
        }
        let by_code = self.follow_code(cursor).map(|caller| (caller, Step::Caller));
        match by_code.or_else(|| self.by_frame_pointer(&cursor.registers)) {
            Some((registers, step)) => {
                *cursor = Cursor { registers, was_interrupted: false };
                Ok(step)
            }
            None if self.is_start_up_code(cursor) => Ok(Step::Root),
            None => Err(Error::NoWayFound),
        }
    }

    /// musl's start-up code never returns, and has neither unwind information nor frames.
    fn is_start_up_code(&mut self, cursor: &Cursor) -> bool {
        if cursor.was_interrupted || !self.process.is_in_module(cursor.address()) {
            return false;
        }
        let (callee, entry) = (&cursor.registers, self.process.entry_point());
        let is_entry_code = |pc: usize| pc.wrapping_sub(entry) < ENTRY_BYTES;
        let places = (0..ENTRY_BYTES).step_by(WORD).map(|offset| callee.sp().wrapping_add(offset));
        is_entry_code(callee.pc())
            || callee.get(Native::FRAME_POINTER) == Some(0)
            || places.filter_map(|place| self.process.word(place)).any(is_entry_code)
    }

    fn follow_code(&mut self, cursor: &Cursor) -> Option<Registers> {
        let Cursor { registers: callee, was_interrupted } = cursor;
        let process = &mut self.process;
        if *was_interrupted && let Some(callee) = Native::outside_retpoline(callee, process) {
            return Native::frameless_caller(&callee, process);
        }
        let allowed = match *was_interrupted && process.is_in_module(cursor.address()) {
            true => INSTRUCTIONS_IN_ASSEMBLY,
            false => self.instructions_left.min(INSTRUCTIONS_PER_FRAME),
        };
        let mut left = allowed;
        let caller = Native::caller_by_code(callee, !was_interrupted, process, &mut left);
        self.instructions_left =
            self.instructions_left.saturating_sub((allowed - left).min(INSTRUCTIONS_PER_FRAME));
        caller.filter(|caller| caller.sp() > callee.sp())
    }

    fn by_frame_pointer(&mut self, callee: &Registers) -> Option<(Registers, Step)> {
        let caller = Native::caller_by_frame_pointer(callee, &mut self.process)?;
        let step = match Native::calls_before(caller.pc(), &mut self.process).first() {
            // If the function that was called there has unwind information, it is not this one.
            // The frame pointer is then that function's, and the frames up to it are missing.
            Some(&Destination::Direct(target)) if self.has_rule(target) => Step::Ancestor,
            Some(_) => Step::Caller,
            None if self.process.is_signal_trampoline(caller.pc()) => Step::Caller,
            None if caller.get(Native::FRAME_POINTER) == Some(0) => Step::Caller,
            None => return None,
        };
        Some((caller, step))
    }

    fn has_rule(&mut self, function: usize) -> bool {
        self.process.rule(function).is_some()
            && Native::stub_slot(function, &mut self.process).is_none()
    }
}
