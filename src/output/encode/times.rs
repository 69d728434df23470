//! Writes when each stack had its time, as `rgmon_common::times` codes it.

use core::fmt::Write;

use arrayvec::ArrayVec;
use rgmon_common::format::note;
use rgmon_common::times::{BLOCK_ENTRIES, Coder, Entry, to_millis};

use super::message::{Message, field};
use super::protobuf::{self, NUMBER_BYTES};
use crate::os::{Result, Text, clock};
use crate::profile::Profile;
use crate::sampling::ring::{NANOS_PER_MICRO, RING};
use crate::store::Buffer;

/// In a table of stacks' numbers: one that the file does not have.
pub const ABSENT: u32 = u32::MAX;

/// The stretch that a profile covers, in nanoseconds since 1970.
#[derive(Clone, Copy)]
pub struct Timeline {
    pub origin: u64,
    /// Where its times start. Older time is in the totals alone.
    pub start: u64,
    pub end: u64,
}

impl Timeline {
    pub fn encode(self, out: &mut Message) -> Result {
        let mut text = Text::<64>::new();
        let start = self.start.max(self.origin).min(self.end);
        let _ = write!(text, "{},{start},{}", self.origin, self.end);
        out.note(note::TIMELINE, &[text.bytes()])
    }
}

/// Gathers entries into blocks.
pub struct Blocks<'a, 'b> {
    out: &'a mut Message<'b>,
    entries: ArrayVec<Entry, BLOCK_ENTRIES>,
}

impl<'a, 'b> Blocks<'a, 'b> {
    pub fn new(out: &'a mut Message<'b>) -> Self {
        Self { out, entries: ArrayVec::new() }
    }

    #[inline(always)]
    pub fn push(&mut self, entry: Entry) -> Result {
        self.entries.push(entry);
        if self.entries.is_full() { self.flush() } else { Ok(()) }
    }

    #[inline(never)]
    pub fn flush(&mut self) -> Result {
        if self.entries.is_empty() {
            return Ok(());
        }
        let mut out =
            protobuf::Writer::new(&mut self.out.stream, self.entries.len() * 4 * NUMBER_BYTES)?;
        let (block, mut coder) = (out.begin_nested(field::TIMES), Coder::default());
        for entry in &self.entries {
            for number in coder.encode(*entry) {
                out.varint(number);
            }
        }
        out.end_nested(block);
        let written = out.written();
        self.out.stream.advance(written);
        self.entries.clear();
        Ok(())
    }
}

/// Writes the ring's entries for the profile, whose stacks have been written in their order.
#[inline(never)]
pub fn encode(profile: Profile, out: &mut Message) -> Result {
    let boot_time = clock::boot_time();
    let since_1970 = |moment: u64| boot_time + moment * NANOS_PER_MICRO;
    // With no memory for this, the profile still has its totals.
    let numbers = stack_numbers(profile);
    let mut blocks = Blocks::new(out);
    for positions in profile.contents.positions().filter(|_| numbers.is_ok()) {
        let numbers: &[u32] = numbers.as_deref().unwrap_or_default();
        RING.visit(positions, |sampled, nanos| match numbers.get(sampled.stack as usize) {
            None | Some(&ABSENT) => Ok(()),
            Some(&stack) => {
                let end = to_millis(since_1970(sampled.moment));
                blocks.push(Entry::of_sample(stack.into(), end, nanos))
            }
        })?;
    }
    blocks.flush()?;

    let first = profile.contents.positions().find(|positions| !positions.is_empty());
    let start = match first {
        _ if numbers.is_err() => profile.moments[1],
        Some(first) if first.start < RING.oldest() => RING.lost_until(),
        _ => 0,
    };
    let [origin, start, end] = [profile.moments[0], start, profile.moments[1] + 1].map(since_1970);
    Timeline { origin, start, end }.encode(out)
}

/// By a stack's id: its number in the file, or [`ABSENT`].
fn stack_numbers(profile: Profile) -> Result<Buffer<u32>> {
    let mut numbers = Buffer::new();
    for ((stack, _), number) in profile.contents.stacks().zip(0..) {
        numbers.extend_with(stack as usize - numbers.len(), ABSENT)?;
        numbers.push(number)?;
    }
    Ok(numbers)
}
