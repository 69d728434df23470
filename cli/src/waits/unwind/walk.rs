//! Collects the frames of one copied stack.
//!
//! The kernel shows a blocked thread's stack pointer and program counter, but not its frame
//! pointer, which the rules of most `-pg` functions start from. Unless an inner frame has saved it,
//! it is worked out from the size of the frame; see [`Walk::find_frame_pointer`].

use std::ops::Range;

use rgmon_common::format::mark;
use rgmon_unwind::{Arch, Cursor, Error, Memory, Native, Process, Step, Unwinder};

use super::Frame;
use super::fit::Fit;
use super::process::Watched;
use crate::waits::kernel::Blocked;

/// As in the runtime, a deeper stack keeps its two ends and loses its middle.
const MOST_FRAMES: usize = 256;
/// Bounds the work on one stack, failed searches included.
const MOST_STEPS: usize = 20_000;
/// How far to search for the end of a frame whose size varies.
const LARGEST_VARIABLE_FRAME: usize = 1 << 20;

pub struct Walk<'a> {
    unwinder: Unwinder<Watched<'a>>,
    /// The address of each frame so far. `None` stands for frames that are missing.
    addresses: Vec<Option<usize>>,
    steps_left: usize,
}

impl<'a> Walk<'a> {
    pub fn new(process: Watched<'a>) -> Self {
        Self { unwinder: Unwinder::new(process), addresses: Vec::new(), steps_left: MOST_STEPS }
    }

    /// Innermost first. A stack that could not be finished ends in a mark.
    pub fn frames(mut self, blocked: &Blocked) -> Vec<Frame> {
        let (pc, sp) = (blocked.program_counter as usize, blocked.stack_pointer as usize);
        let registers = match blocked.call {
            Some(call) => Native::in_system_call(pc, sp, call.arguments[0] as usize),
            None => Native::stopped_at(pc, sp),
        };
        if self.walk_to_root(Cursor::innermost(registers), Fit::NoCall).is_none() {
            self.addresses.push(None);
        }
        if self.addresses.len() > MOST_FRAMES {
            let middle = MOST_FRAMES / 2..self.addresses.len() - MOST_FRAMES / 2 + 1;
            self.addresses.splice(middle, [None]);
        }
        let frame = |address: usize| match self.unwinder.process.locate(address) {
            Some((module, linked)) => Frame::InModule(module, linked as u64),
            None => Frame::Generated(address as u64),
        };
        self.addresses.iter().map(|it| it.map_or(Frame::Mark(mark::TRUNCATED), frame)).collect()
    }

    /// Adds frames from `cursor` outwards, as long as each return address fits at least as well as
    /// `least_fit`. Returns `Some` if that reached the thread's first function.
    fn walk_to_root(&mut self, mut cursor: Cursor, least_fit: Fit) -> Option<()> {
        loop {
            self.steps_left = self.steps_left.checked_sub(1)?;
            let address = cursor.address();
            let is_code = cursor.was_interrupted
                || self.unwinder.process.is_in_module(address)
                || self.unwinder.can_return_to(cursor.registers.pc());
            if !is_code {
                return None;
            }
            self.addresses.push(Some(address));
            match self.unwinder.step(&mut cursor) {
                Ok(Step::Caller) => {}
                Ok(Step::Ancestor) => self.addresses.push(None),
                Ok(Step::Root) => return Some(()),
                Err(Error::UnknownRegister(Native::FRAME_POINTER)) => {
                    cursor = self.find_frame_pointer(cursor)?;
                }
                Err(_) => return None,
            }
            // No call leads to a signal's frame, and the unwinder has checked what it guessed.
            if least_fit > Fit::NoCall
                && !cursor.was_interrupted
                && let Some(function) = self.unwinder.process.function_at(address)
                && self.unwinder.process.fit(cursor.registers.pc(), &function) < least_fit
            {
                return None;
            }
        }
    }

    /// The caller of a frame whose rule needs the frame pointer, which we lack.
    ///
    /// Most frames have a fixed size, which the function's code tells. In one that varies, as with
    /// `alloca`, each word is tried in turn. Old return addresses lie about in such a frame, so a
    /// word is accepted only if every call from there to the root fits.
    fn find_frame_pointer(&mut self, callee: Cursor) -> Option<Cursor> {
        let function = self.unwinder.process.function_at(callee.address())?;
        let size = self.unwinder.process.frame_size(callee.address())?;
        let lowest = callee.registers.sp().checked_add(size.bytes)?;
        if !size.varies {
            let (caller, fit) = self.try_frame_pointer(callee, lowest, &function)?;
            return (fit > Fit::NoCall).then_some(caller);
        }
        let (depth, mut may_lack_frames) = (self.addresses.len(), false);
        let candidates = lowest..lowest.checked_add(LARGEST_VARIABLE_FRAME)?;
        for candidate in candidates.step_by(size_of::<usize>()) {
            // Here the stack may also end.
            let process = &mut self.unwinder.process;
            let return_address = process.word(candidate + Native::RETURN_ADDRESS_OFFSET)?;
            if !process.is_in_module(return_address) {
                continue;
            }
            let Some((caller, fit)) = self.try_frame_pointer(callee, candidate, &function) else {
                continue;
            };
            let reaches_root =
                fit >= Fit::Possible && self.walk_to_root(caller, Fit::Unlikely).is_some();
            let outer = self.addresses.split_off(depth);
            if !reaches_root {
                continue;
            }
            // A stale return address, left by a call that this same frame made earlier, gives a
            // chain that leads back through this function. This finds where a chain does so.
            let call_site = |chain: Vec<Option<usize>>| {
                chain.into_iter().flatten().find(|address| function.contains(address))
            };
            if fit == Fit::Exact || call_site(outer).is_none() {
                self.addresses.extend(may_lack_frames.then_some(None));
                return Some(caller);
            }
            // The chain is probably stale, so the search goes on. But if all its calls are
            // plausible, and the frame had already grown at that call, it may be real recursion
            // through a pointer. The callers beyond it are the same either way, so the stack is
            // only marked as possibly lacking frames.
            self.walk_to_root(caller, Fit::Possible);
            if let Some(address) = call_site(self.addresses.split_off(depth)) {
                may_lack_frames |= self.unwinder.process.frame_size(address)?.varies;
            }
        }
        None
    }

    /// The caller that `function` would have with this frame pointer, and how well it fits.
    fn try_frame_pointer(
        &mut self,
        mut cursor: Cursor,
        frame_pointer: usize,
        function: &Range<usize>,
    ) -> Option<(Cursor, Fit)> {
        cursor.registers.set(Native::FRAME_POINTER, frame_pointer);
        self.unwinder.step(&mut cursor).ok()?;
        Some((cursor, self.unwinder.process.fit(cursor.registers.pc(), function)))
    }
}
