//! Walks the stack of interrupted code. It runs in a signal handler, with no lock and no
//! heap.
//!
//! [`walker`] goes from a frame to its caller. This file collects the frames. Where some are
//! missing, in the middle of a deep stack or at the end of one that could not be followed,
//! [`Frame::TRUNCATED`] stands for them.

mod cache;
mod deep;
mod process;
mod walker;

use super::stacks::MAX_DEPTH;
use crate::arch::registers::Registers;
use crate::guard::Guard;
use crate::modules::Frame;
pub use cache::forget_rules;
use deep::{DeepStack, OuterEnd};
use walker::{End, Walker};

/// What is kept of a stack that is deeper than [`MAX_DEPTH`]. The mark takes one place.
const INNER_FRAMES: usize = MAX_DEPTH / 2;
const OUTER_FRAMES: usize = MAX_DEPTH - INNER_FRAMES - 1;

/// The frames of one sample, innermost first.
pub struct Stack {
    frames: [Frame; MAX_DEPTH],
    depth: usize,
}

impl Stack {
    pub fn new() -> Self {
        Self { frames: [Frame(0); MAX_DEPTH], depth: 0 }
    }

    /// `registers` are those of a live frame of this thread.
    pub fn capture(&mut self, guard: &Guard, registers: Registers) -> &[Frame] {
        let mut walker = Walker::new(guard, registers);
        let mut places = [0; OUTER_FRAMES];
        loop {
            match walker.next() {
                Ok(frame) if self.depth < MAX_DEPTH => {
                    places[self.depth % OUTER_FRAMES] = walker.stack_pointer();
                    self.push(frame);
                }
                Ok(frame) => break self.finish_deep(guard, &mut walker, frame, &places),
                Err(End::Root) => break,
                Err(End::Lost) => {
                    self.depth = self.depth.min(MAX_DEPTH - 1);
                    break self.push(Frame::TRUNCATED);
                }
            }
        }
        &self.frames[..self.depth]
    }

    fn push(&mut self, frame: Frame) {
        self.frames[self.depth] = frame;
        self.depth += 1;
    }

    /// Replaces all but the inner frames with the mark and the outermost ones. `frame` is the one
    /// that found no room, and `places` is a ring of the latest frames' stack pointers.
    #[inline(never)]
    fn finish_deep(
        &mut self,
        guard: &Guard,
        walker: &mut Walker,
        frame: Frame,
        places: &[usize; OUTER_FRAMES],
    ) {
        let mut walked = OuterEnd::new();
        for depth in MAX_DEPTH - OUTER_FRAMES..MAX_DEPTH {
            walked.push(self.frames[depth], places[depth % OUTER_FRAMES]);
        }
        walked.push(frame, walker.stack_pointer());
        self.depth = INNER_FRAMES;
        self.push(Frame::TRUNCATED);
        DeepStack::with(guard, |known| {
            let count = known.finish(walker, &mut walked);
            known.outermost(count).for_each(|frame| self.push(frame));
        });
    }
}
