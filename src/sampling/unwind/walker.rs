//! Gives the frames of this thread's stack one by one. Runs in a signal handler.
//!
//! The unwinder finds each caller. This file deals with the runtime's own code: its stubs have no
//! unwind information, and its frames are not the program's.

use rgmon_unwind::{Arch, Cursor, Memory, Native, Registers, Step, Unwinder};

use super::process::OwnProcess;
use crate::guard::Guard;
use crate::modules::{Frame, Loaded};
use crate::{arch, imports, patching};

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
    unwinder: Unwinder<OwnProcess<'g>>,
    cursor: Cursor,
    /// That of the current frame.
    module: Option<Loaded<'g>>,
    next: Next,
}

impl<'g> Walker<'g> {
    /// `registers` are those of a live frame of this thread.
    pub fn new(guard: &'g Guard, registers: Registers) -> Self {
        Self {
            unwinder: Unwinder::new(OwnProcess::new(guard)),
            cursor: Cursor::innermost(registers),
            module: None,
            next: Next::First,
        }
    }

    /// That of the latest frame.
    pub fn stack_pointer(&self) -> usize {
        self.cursor.registers.sp()
    }

    /// The word that a frame with this stack pointer pushed when it made its call.
    pub fn return_address_below(&mut self, stack_pointer: usize) -> Option<usize> {
        self.unwinder.process.word(stack_pointer.wrapping_sub(size_of::<usize>()))
    }

    /// The next frame outwards. The profiler's own are left out, but for a mark if it is first.
    pub fn next(&mut self) -> Result<Frame, End> {
        // Bounds a run of our own frames, which corrupt ones could make endless.
        for _ in 0..64 {
            let state = core::mem::replace(&mut self.next, Next::Caller);
            if state == Next::Caller {
                match self.step().ok_or(End::Lost)? {
                    Step::Caller => {}
                    Step::Ancestor => {
                        self.next = Next::Current;
                        return Ok(Frame::TRUNCATED);
                    }
                    Step::Root => return Err(End::Root),
                }
            }
            let was_in_overhead = self.cursor.was_interrupted && self.leave_stub();
            let address = self.cursor.address();
            self.module = self.unwinder.process.module_at(address);
            match (arch::own_code().contains(&address) || self.is_in_import_stub(), state) {
                (true, Next::First) => return Ok(Frame::PROFILER),
                (true, _) => {}
                (false, Next::First) if was_in_overhead => {
                    self.next = Next::Current;
                    return Ok(Frame::PROFILER);
                }
                (false, _) if state == Next::First || self.is_in_code() => {
                    return Ok(Frame::inside(self.module, address));
                }
                (false, _) if self.cursor.registers.pc() == 0 => return Err(End::Root),
                (false, _) => break,
            }
        }
        Err(End::Lost)
    }

    fn step(&mut self) -> Option<Step> {
        let is_in_import_stub = self.is_in_import_stub();
        let (callee, process) = (&self.cursor.registers, &mut self.unwinder.process);
        let registers = if is_in_import_stub {
            arch::import::caller_of_stub(*callee, |address| process.word(address))?
        } else if arch::hook::frameless_code().contains(&self.cursor.address()) {
            Native::frameless_caller(callee, process)?
        } else {
            return self.unwinder.step(&mut self.cursor).ok();
        };
        self.cursor = Cursor { registers, was_interrupted: false };
        Some(Step::Caller)
    }

    /// Moves interrupted code out of a counting stub, which has no unwind information. Says whether
    /// it was doing our work there, and not the program's. Stubs make no calls.
    fn leave_stub(&mut self) -> bool {
        let read = |address| self.unwinder.process.word(address);
        let Some(exit) = patching::leave_stub(&self.cursor.registers, read) else { return false };
        self.cursor.registers = exit.registers;
        exit.is_overhead
    }

    fn is_in_import_stub(&self) -> bool {
        self.module.is_none() && imports::is_stub(self.cursor.address())
    }

    /// Whether the current frame can be real. False unwind information leads to data.
    fn is_in_code(&mut self) -> bool {
        let cursor = &self.cursor;
        match self.module {
            Some(module) => module.code().contains(&cursor.address()),
            None => cursor.was_interrupted || self.unwinder.can_return_to(cursor.registers.pc()),
        }
    }
}
