//! Goes from a frame to its caller. Runs in a signal handler.
//!
//! It tries three ways in turn: the module's unwind information, following the code to its return,
//! and the frame pointer. The last two are guesses, so what they find must be a return address
//! with a call instruction before it. A stack that ends early is better than a false caller.

use super::memory::Memory;
use super::rule::{Rule, Scratch};
use crate::arch::epilogue::{self, Call};
use crate::arch::registers::{FRAME_POINTER, Registers, STACK_POINTER};
use crate::guard::Guard;
use crate::modules::{self, Frame, Loaded};
use crate::os::process;
use crate::{arch, imports, patching, signals};

/// How many instructions a sample may follow for its innermost frame, if that is in a module.
/// Hand-written assembly is often unrolled, and has no frame pointer to fall back on.
const INSTRUCTIONS_IN_ASSEMBLY: usize = 8192;
/// The same for any other frame, and for all of those together.
const INSTRUCTIONS_PER_FRAME: usize = 400;
const INSTRUCTIONS_PER_SAMPLE: usize = 1600;
/// The program's entry code is no longer than this, and its callee's frame no larger.
const ENTRY_BYTES: usize = 128;
const WORD: usize = size_of::<usize>();

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    /// The last frame has no caller.
    Root,
    /// Its caller cannot be found.
    Lost,
}

/// Where [`Walker::next`] goes on.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Next {
    First,
    /// With the caller of the current frame.
    Caller,
    /// With the current frame, as a mark came before it.
    Current,
}

pub struct Walker<'g> {
    guard: &'g Guard<'g>,
    registers: Registers,
    /// The PC is that of an instruction yet to run, and not a return address.
    was_interrupted: bool,
    next: Next,
    module: Option<Loaded<'g>>,
    memory: Memory,
    scratch: Scratch,
    /// By address. Makes recursion cheap.
    rules: [Option<(usize, Option<Rule<'g>>)>; 31],
    instructions_left: usize,
}

impl<'g> Walker<'g> {
    /// `registers` are those of a live frame of this thread.
    pub fn new(guard: &'g Guard, registers: Registers) -> Self {
        Self {
            guard,
            registers,
            was_interrupted: true,
            next: Next::First,
            module: None,
            memory: Memory::default(),
            scratch: Scratch::new_in(),
            rules: [None; _],
            instructions_left: INSTRUCTIONS_PER_SAMPLE,
        }
    }

    /// That of the latest frame.
    pub fn stack_pointer(&self) -> usize {
        self.registers.sp()
    }

    /// The word that a frame with this stack pointer pushed when it made its call.
    pub fn return_address_below(&mut self, stack_pointer: usize) -> Option<usize> {
        self.memory.word(stack_pointer.wrapping_sub(WORD))
    }

    /// The next frame outwards. The profiler's own are left out, but for a mark if it is first.
    pub fn next(&mut self) -> Result<Frame, End> {
        // Bounds a run of our own frames, which corrupt ones could make endless.
        for _ in 0..64 {
            let state = core::mem::replace(&mut self.next, Next::Caller);
            if state == Next::Caller {
                self.step()?;
                if self.next == Next::Current {
                    return Ok(Frame::TRUNCATED);
                }
            }
            let was_in_overhead = self.was_interrupted && self.leave_stub();
            let address = self.address();
            self.module = self.module_at(address);
            match (is_ours(address) || self.module.is_none() && imports::is_stub(address), state) {
                (true, Next::First) => return Ok(Frame::PROFILER),
                (true, _) => {}
                (false, Next::First) if was_in_overhead => {
                    self.next = Next::Current;
                    return Ok(Frame::PROFILER);
                }
                (false, _) if state == Next::First || self.is_code(address) => {
                    return Ok(Frame::inside(self.module, address));
                }
                (false, _) if self.registers.pc() == 0 => return Err(End::Root),
                (false, _) => break,
            }
        }
        Err(End::Lost)
    }

    /// Moves interrupted code out of a counting stub, which has no unwind information. Says whether
    /// it was doing our work there, and not the program's. Stubs make no calls.
    fn leave_stub(&mut self) -> bool {
        let exit = patching::leave_stub(&self.registers, |address| self.memory.word(address));
        exit.is_some_and(|exit| {
            self.registers = exit.registers;
            exit.is_overhead
        })
    }

    /// An address inside the current instruction. A return address may be past its function's end.
    fn address(&self) -> usize {
        self.registers.pc().wrapping_sub(usize::from(!self.was_interrupted))
    }

    fn module_at(&self, address: usize) -> Option<Loaded<'g>> {
        let same = self.module.filter(|last| last.code.contains(&address));
        // SAFETY: the address is on this thread's stack, so the thread will return there.
        same.or_else(|| unsafe { modules::find(self.guard, address) })
    }

    /// Whether the current frame can be real. False unwind information leads to data.
    fn is_code(&mut self, address: usize) -> bool {
        match self.module {
            Some(module) => module.code.contains(&address),
            None => self.was_interrupted || self.can_return_to(self.registers.pc()),
        }
    }

    fn can_return_to(&mut self, pc: usize) -> bool {
        pc == signals::actions::restorer() || epilogue::call_before(pc, &mut self.memory).is_some()
    }

    fn step(&mut self) -> Result<(), End> {
        let (callee, address) = (self.registers, self.address());
        let read = |address| self.memory.word(address);
        let (caller, was_interrupted) = if callee.pc() == signals::actions::restorer() {
            (Registers::from_signal_frame(callee.sp(), read), true)
        } else if self.module.is_none() && imports::is_stub(address) {
            (arch::import::caller_of_stub(callee, read), false)
        } else if arch::hook::frameless_code().contains(&address) {
            (callee.after_return(read), false)
        } else {
            match self.rule_at(self.module, address) {
                Some(rule) if rule.is_outermost() => return Err(End::Root),
                Some(rule) if rule.is_signal_frame => {
                    (rule.caller(&callee, &mut self.memory), true)
                }
                Some(rule) if self.was_interrupted && !is_ours(address) => {
                    (self.checked_caller(&rule), false)
                }
                Some(rule) => (rule.caller(&callee, &mut self.memory), false),
                None => (Some(self.guess_caller()?), false),
            }
        };
        let has_moved = |it: &Registers| (it.sp(), it.pc()) != (callee.sp(), callee.pc());
        self.registers = caller.filter(has_moved).ok_or(End::Lost)?;
        self.was_interrupted = was_interrupted;
        Ok(())
    }

    fn rule_at(&mut self, module: Option<Loaded<'g>>, address: usize) -> Option<Rule<'g>> {
        let cached = &mut self.rules[address % self.rules.len()];
        match cached {
            Some((known, rule)) if *known == address => *rule,
            _ => cached.insert((address, Rule::find(module?, address, &mut self.scratch))).1,
        }
    }

    /// Unwind information is reliable at calls, where exceptions need it. At other instructions it
    /// can be wrong, in retpolines and in hand-written assembly.
    #[inline(never)]
    fn checked_caller(&mut self, rule: &Rule) -> Option<Registers> {
        let callee = self.registers;
        let by_rule = rule.caller(&callee, &mut self.memory);
        let in_retpoline = epilogue::is_ending_retpoline(callee.pc(), &mut self.memory);
        let is_sound = by_rule.is_some_and(|caller| {
            !(in_retpoline && caller.sp() == callee.sp().wrapping_add(WORD))
                && self.can_return_to(caller.pc())
        });
        match (is_sound, in_retpoline) {
            (true, _) => by_rule,
            (false, true) => rule.caller(&without_top_word(callee), &mut self.memory),
            (false, false) => self.follow_code().or(by_rule),
        }
    }

    /// For a frame without unwind information.
    #[inline(never)]
    fn guess_caller(&mut self) -> Result<Registers, End> {
        let callee = self.registers;
        let entry = process::auxiliary(libc::AT_ENTRY);
        let is_entry_code = |pc: usize| pc.wrapping_sub(entry) < ENTRY_BYTES;
        // `makecontext` and Go start a stack with a return address that no call has pushed.
        if !self.was_interrupted && !self.can_return_to(callee.pc()) {
            return Err(End::Root);
        }
        if let Some(caller) = self.follow_code().or_else(|| self.by_frame_pointer()) {
            return Ok(caller);
        }
        // musl's start-up code never returns, and has neither unwind information nor frames.
        let places = (0..ENTRY_BYTES).step_by(WORD).map(|offset| callee.sp().wrapping_add(offset));
        let is_root = is_entry_code(callee.pc())
            || callee.get(FRAME_POINTER) == Some(0)
            || places.filter_map(|place| self.memory.word(place)).any(is_entry_code);
        Err(if is_root && self.module.is_some() && !self.was_interrupted {
            End::Root
        } else {
            End::Lost
        })
    }

    fn follow_code(&mut self) -> Option<Registers> {
        let mut callee = self.registers;
        if self.was_interrupted && epilogue::is_ending_retpoline(callee.pc(), &mut self.memory) {
            callee = without_top_word(callee);
            return callee.after_return(|address| self.memory.word(address));
        }
        let allowed = match self.was_interrupted && self.module.is_some() {
            true => INSTRUCTIONS_IN_ASSEMBLY,
            false => self.instructions_left.min(INSTRUCTIONS_PER_FRAME),
        };
        let mut left = allowed;
        let caller =
            epilogue::find_caller(&callee, !self.was_interrupted, &mut self.memory, &mut left);
        self.instructions_left =
            self.instructions_left.saturating_sub((allowed - left).min(INSTRUCTIONS_PER_FRAME));
        caller.filter(|caller| caller.sp() > callee.sp())
    }

    fn by_frame_pointer(&mut self) -> Option<Registers> {
        let caller = self.registers.after_leave(|address| self.memory.word(address))?;
        match epilogue::call_before(caller.pc(), &mut self.memory) {
            // If the function that was called there has unwind information, it is not this one.
            // The frame pointer is then that function's, and the frames up to it are missing.
            Some(Call::To(target)) if self.has_unwind_information(target) => {
                self.next = Next::Current
            }
            Some(_) => {}
            None if caller.pc() == signals::actions::restorer() => {}
            None if caller.get(FRAME_POINTER) == Some(0) => {}
            None => return None,
        }
        Some(caller)
    }

    fn has_unwind_information(&mut self, function: usize) -> bool {
        self.rule_at(self.module_at(function), function).is_some()
            && !epilogue::is_import_stub(function, &mut self.memory)
    }
}

fn is_ours(address: usize) -> bool {
    arch::own_code().contains(&address)
}

fn without_top_word(mut registers: Registers) -> Registers {
    registers.set(STACK_POINTER, registers.sp().wrapping_add(WORD));
    registers
}
