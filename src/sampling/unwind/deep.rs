//! Finds the outer end of a deep stack at a bounded cost. Runs in a signal handler.
//!
//! Walking millions of frames takes longer than the time between two samples. But the outer end of
//! a deep stack seldom changes. So a thread remembers those frames, and where on the stack their
//! return addresses lie. While the words there are unchanged, a sample can skip the middle.

use core::cell::UnsafeCell;

use super::OUTER_FRAMES;
use super::walker::{End, Walker};
use crate::arch::PAGE;
use crate::guard::Guard;
use crate::modules::Frame;
use crate::os::memory;
use crate::threads::{self, PerThread};

/// Each sample of a deep stack earns this many steps, which take about 30 µs.
const STEPS_PER_SAMPLE: usize = 2048;
/// The most steps that a thread can save up, and what it starts with. It bounds a single sample.
const MOST_STEPS: usize = 1 << 20;
/// Asking the kernel about a page takes about as long as this many steps.
const STEPS_PER_PAGE: usize = 8;
/// Frames that lie further apart are taken to be on different stacks. And a stack this large has
/// a guard page or a gap below it, while the small ones of coroutines may touch each other.
const LARGE: usize = 1 << 20;

static STACKS: PerThread<Slot> = PerThread::new();

#[derive(Default)]
struct Slot(UnsafeCell<DeepStack>);

// SAFETY: only the slot's own thread uses it, and only inside the guard.
unsafe impl Sync for Slot {}

/// The latest frames of a walk, and so at its end the outermost.
#[derive(Clone)]
pub struct OuterEnd {
    /// A ring. Each frame has its stack pointer, just below which its callee's return address lies.
    frames: [(Frame, usize); OUTER_FRAMES],
    count: usize,
    /// From this address up to the latest frame, all is one stack.
    bottom: usize,
}

/// What a thread remembers of its deep stack.
pub struct DeepStack {
    end: OuterEnd,
    /// The return address of each frame of `end`, from the outermost.
    words: [Option<usize>; OUTER_FRAMES],
    /// The steps that the thread may still take.
    credit: usize,
    /// What a whole walk is thought to take. One that cannot be finished is not begun.
    price: usize,
}

impl OuterEnd {
    pub fn new() -> Self {
        Self { frames: [(Frame(0), 0); _], count: 0, bottom: usize::MAX }
    }

    #[inline]
    pub fn push(&mut self, frame: Frame, place: usize) {
        let previous = self.outermost_first().next().map_or(0, |(_, place)| place);
        if place.wrapping_sub(previous) > LARGE {
            self.bottom = place;
        }
        self.frames[self.count % OUTER_FRAMES] = (frame, place);
        self.count += 1;
    }

    fn outermost_first(
        &self,
    ) -> impl DoubleEndedIterator<Item = (Frame, usize)> + ExactSizeIterator {
        let kept = self.count.saturating_sub(OUTER_FRAMES)..self.count;
        kept.rev().map(|index| self.frames[index % OUTER_FRAMES])
    }
}

impl Default for DeepStack {
    fn default() -> Self {
        Self { end: OuterEnd::new(), words: [None; _], credit: MOST_STEPS, price: 0 }
    }
}

impl DeepStack {
    /// Does nothing if there is no memory.
    pub fn with(_: &Guard, work: impl FnOnce(&mut Self)) {
        if let Some(slot) = threads::current().and_then(|thread| STACKS.get_or_create(thread).ok())
        {
            // SAFETY: it is this thread's, the guard keeps handlers out, and `work` does not nest.
            work(unsafe { &mut *slot.0.get() });
        }
    }

    /// Innermost first.
    pub fn outermost(&self, count: usize) -> impl Iterator<Item = Frame> {
        self.end.outermost_first().take(count).rev().map(|(frame, _)| frame)
    }

    /// Goes on from the frames in `walked`, as far as is needed and can be afforded. Returns how
    /// many of the remembered frames, from the outermost, are those of this stack.
    pub fn finish(&mut self, walker: &mut Walker, walked: &mut OuterEnd) -> usize {
        self.credit = MOST_STEPS.min(self.credit + STEPS_PER_SAMPLE);
        let places = self.end.outermost_first().map(|(_, place)| place);
        let stack_pointer = walker.stack_pointer();
        let is_unchanged = |(place, word): &(usize, Option<usize>)| {
            *place > stack_pointer && word.is_some() && walker.return_address_below(*place) == *word
        };
        let (unchanged, lowest) = places
            .zip(self.words)
            .take_while(is_unchanged)
            .fold((0, 0), |(count, _), it| (count + 1, it.0));
        if unchanged > 0 {
            self.extend_down_to(stack_pointer);
        }
        let known = self.end.bottom..lowest;
        let may_walk = self.credit >= self.price;
        // Part of the end is better than none, if the whole is too dear.
        let may_skip = unchanged == OUTER_FRAMES || unchanged > 0 && !may_walk;
        let allowed = if may_walk { self.credit } else { self.credit.min(OUTER_FRAMES) };
        for steps in 0..allowed {
            if may_skip && known.contains(&walker.stack_pointer()) {
                self.credit -= steps;
                self.end.bottom = self.end.bottom.min(walked.bottom);
                return unchanged;
            }
            match walker.next() {
                Ok(frame) => walked.push(frame, walker.stack_pointer()),
                Err(end) => {
                    (self.credit, self.price) = (self.credit - steps, steps);
                    return self.remember(walker, walked, end);
                }
            }
        }
        self.credit -= allowed;
        if may_walk {
            self.price = MOST_STEPS;
        }
        0
    }

    /// For a large stack that has grown, the kernel can tell more cheaply than a walk that it is
    /// still the same one.
    fn extend_down_to(&mut self, stack_pointer: usize) {
        let top = self.end.outermost_first().next().map_or(0, |(_, place)| place);
        let growth = self.end.bottom.saturating_sub(stack_pointer);
        if top.saturating_sub(self.end.bottom) < LARGE
            || growth / PAGE * STEPS_PER_PAGE > MOST_STEPS
        {
            return;
        }
        while self.end.bottom > stack_pointer && self.credit >= STEPS_PER_PAGE {
            let lower = stack_pointer.max(self.end.bottom - PAGE);
            self.credit -= STEPS_PER_PAGE;
            if !memory::is_readable(lower) {
                break;
            }
            self.end.bottom = lower;
        }
    }

    fn remember(&mut self, walker: &mut Walker, walked: &mut OuterEnd, end: End) -> usize {
        if end == End::Lost {
            let place = walked.outermost_first().next().map_or(0, |(_, place)| place);
            walked.push(Frame::TRUNCATED, place);
        }
        self.end.clone_from(walked);
        for (word, (_, place)) in self.words.iter_mut().zip(walked.outermost_first()) {
            *word = walker.return_address_below(place);
        }
        OUTER_FRAMES
    }
}
