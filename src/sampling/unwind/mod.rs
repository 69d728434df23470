//! Walks the stack of interrupted code, with no lock, allocation or fault.

mod memory;
mod rule;

use super::stacks::MAX_DEPTH;
use crate::arch::{self, registers::Registers};
use crate::guard::Guard;
use crate::modules::{self, Frame, Loaded};
use crate::{os, patching, signals};
use memory::Memory;
use rule::{Rule, Scratch};

/// Ends a walk that corrupt frames have sent round in circles.
const MAX_STEPS: usize = 1 << 20;
const INNER_FRAMES: usize = MAX_DEPTH / 2;
const OUTER_FRAMES: usize = MAX_DEPTH - INNER_FRAMES;

/// A stack of any depth, of which both ends are kept.
pub struct Stack {
    /// Past the inner frames, a ring that ends up holding the outermost ones.
    frames: [Frame; MAX_DEPTH],
    pub depth: usize,
}

impl Stack {
    pub fn new() -> Self {
        Self { frames: [Frame(0); MAX_DEPTH], depth: 0 }
    }

    fn push(&mut self, frame: Frame) {
        let past_inner = self.depth.checked_sub(INNER_FRAMES);
        self.frames[past_inner.map_or(self.depth, |past| INNER_FRAMES + past % OUTER_FRAMES)] =
            frame;
        self.depth += 1;
    }

    /// Innermost first.
    fn finish(&mut self) -> &[Frame] {
        if self.depth > MAX_DEPTH {
            let (oldest, outer) =
                ((self.depth - INNER_FRAMES) % OUTER_FRAMES, &mut self.frames[INNER_FRAMES..]);
            outer.rotate_left(oldest);
            outer[0] = Frame::TRUNCATED;
        }
        &self.frames[..self.depth.min(MAX_DEPTH)]
    }

    /// `registers` are those of a live frame of this thread.
    pub fn capture(&mut self, guard: &Guard, registers: Registers) -> &[Frame] {
        let mut walker = Walker {
            registers,
            was_interrupted: true,
            memory: Memory::default(),
            scratch: Scratch::new_in(),
            rules: [None; _],
        };
        let mut module: Option<Loaded> = None;
        for step in 0..MAX_STEPS {
            // Stubs make no calls, so only interrupted code can be in one.
            if walker.was_interrupted
                && let Some(exit) =
                    patching::leave_stub(&walker.registers, |it| walker.memory.word(it))
            {
                walker.registers = exit.registers;
                if step == 0 && exit.is_overhead {
                    self.push(Frame::PROFILER);
                }
            }
            // A return address may be past the end of its function.
            let address = walker.registers.pc().wrapping_sub(usize::from(!walker.was_interrupted));
            module = module
                .filter(|last| last.code.contains(&address))
                // SAFETY: the address is on this thread's stack, so the thread will return there.
                .or_else(|| unsafe { modules::find(guard, address) });
            if arch::own_code().contains(&address) {
                if self.depth == 0 {
                    self.push(Frame::PROFILER);
                }
            } else if step == 0
                || module.map_or_else(
                    || os::memory::is_readable(address),
                    |it| it.code.contains(&address),
                )
            {
                self.push(Frame::inside(module, address));
            } else {
                break;
            }
            if walker.step(module, address).is_none() {
                break;
            }
        }
        self.finish()
    }
}

struct Walker<'g> {
    registers: Registers,
    /// The address is that of an instruction yet to run, and not a return address.
    was_interrupted: bool,
    memory: Memory,
    scratch: Scratch,
    /// Makes recursion cheap.
    rules: [Option<(usize, Option<Rule<'g>>)>; 31],
}

impl<'g> Walker<'g> {
    fn step(&mut self, module: Option<Loaded<'g>>, address: usize) -> Option<()> {
        let callee = self.registers;
        let cached = &mut self.rules[address % self.rules.len()];
        let read = |address| self.memory.word(address);
        (self.registers, self.was_interrupted) = if callee.pc() == signals::actions::restorer() {
            (Registers::from_signal_frame(callee.sp(), read)?, true)
        } else if arch::hook::frameless_code().contains(&address) {
            (callee.after_return(read)?, false)
        } else {
            let (_, rule) = match cached {
                Some(known) if known.0 == address => known,
                _ => cached.insert((
                    address,
                    module.and_then(|it| Rule::find(it, address, &mut self.scratch)),
                )),
            };
            match rule {
                Some(rule) => (rule.caller(&callee, &mut self.memory)?, rule.is_signal_frame),
                None => (callee.after_leave(read)?, false),
            }
        };
        ((self.registers.sp(), self.registers.pc()) != (callee.sp(), callee.pc())).then_some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deep_stack_keeps_both_ends() {
        for depth in [1, 255, 256, 257, 384, 1000u64] {
            let mut stack = Stack::new();
            (1..=depth).for_each(|frame| stack.push(Frame(frame)));
            let mut expected: Vec<_> = (1..=depth).map(Frame).collect();
            if depth > 256 {
                expected.splice(128..expected.len() - 127, [Frame::TRUNCATED]);
            }
            assert_eq!(stack.finish(), expected);
        }
    }
}
