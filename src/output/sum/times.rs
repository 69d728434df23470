//! The times of a sum's stacks. Like one process, a sum keeps only the latest.

use rgmon_common::format::note;
use rgmon_common::times::{Coder, Entry, NANOS_PER_MILLI};

use super::source::Source;
use super::wire::{self, MALFORMED};
use crate::os::Result;
use crate::output::encode::message::Message;
use crate::output::encode::times::{ABSENT, Blocks, Timeline};
use crate::store::{Buffer, Map, mix};

/// A sum keeps so many entries, or as many as its largest part. Each process rewrites them all.
pub const LEAST_KEPT: usize = 16 << 10;

pub struct Times {
    /// Their stacks are numbers of the sum's samples.
    entries: Buffer<Entry>,
    most: usize,
    /// The latest end, in milliseconds, of any entry that was dropped.
    lost_until: u64,
}

impl Times {
    pub fn new() -> Self {
        Self { entries: Buffer::new(), most: LEAST_KEPT, lost_until: 0 }
    }

    /// `stacks` has the sum's number for each of the source's stacks.
    pub fn add(&mut self, source: &Source, stacks: &[u32]) -> Result {
        let before = self.entries.len();
        visit(source, stacks, |entry| self.entries.push(entry))?;
        self.most = self.most.max(self.entries.len() - before);
        Ok(())
    }

    /// Takes out what the source has added before.
    pub fn withdraw(&mut self, source: &Source, stacks: &[u32]) -> Result {
        let key = |entry: &Entry| [mix(entry.end_millis) ^ entry.stack, entry.nanos];
        let mut withdrawn = Map::new();
        visit(source, stacks, |entry| withdrawn.value(key(&entry)).map(|count| *count += 1))?;
        self.entries.retain(|entry| match withdrawn.value(key(entry)) {
            Ok(count @ 1..) => {
                *count -= 1;
                false
            }
            _ => true,
        });
        Ok(())
    }

    pub fn drop_oldest(&mut self) -> Result {
        let Some(last_dropped) = self.entries.len().checked_sub(self.most + 1) else {
            return Ok(());
        };
        let mut ends = Buffer::new();
        ends.make_room(self.entries.len())?;
        self.entries.iter().try_for_each(|entry| ends.push(entry.end_millis))?;
        let lost_until = *ends.select_nth_unstable(last_dropped).1;
        self.entries.retain(|entry| entry.end_millis > lost_until);
        self.lost_until = lost_until;
        Ok(())
    }

    /// `numbers` has, for each of the sum's samples, its number among the file's stacks. Writes nothing
    /// unless all the sources have times.
    #[inline(never)]
    pub fn encode<'a>(
        &self,
        sources: impl Iterator<Item = &'a Source<'a>>,
        numbers: &[u32],
        out: &mut Message,
    ) -> Result {
        let start = self.lost_until.saturating_mul(NANOS_PER_MILLI);
        let mut sum = Timeline { origin: u64::MAX, start, end: 0 };
        for source in sources {
            let Some(Timeline { origin, start, end }) = timeline_of(source) else { return Ok(()) };
            (sum.origin, sum.end) = (sum.origin.min(origin), sum.end.max(end));
            if start > origin {
                sum.start = sum.start.max(start);
            }
        }
        sum.encode(out)?;
        let mut blocks = Blocks::new(out);
        for entry in self.entries.iter() {
            if let Some(&number) = numbers.get(entry.stack as usize).filter(|it| **it != ABSENT) {
                blocks.push(Entry { stack: number.into(), ..*entry })?;
            }
        }
        blocks.flush()
    }
}

pub fn timeline_of(source: &Source) -> Option<Timeline> {
    let mut moments = str::from_utf8(source.notes(note::TIMELINE).next()?).ok()?.split(',');
    let mut next = || moments.next()?.parse().ok();
    Some(Timeline { origin: next()?, start: next()?, end: next()? })
}

pub fn visit(source: &Source, stacks: &[u32], mut visit: impl FnMut(Entry) -> Result) -> Result {
    for mut block in source.time_blocks.iter().copied() {
        let mut coder = Coder::default();
        while !block.is_empty() {
            let mut next = || wire::varint(&mut block);
            let entry = coder.decode([next()?, next()?, next()?, next()?]);
            let stack = *stacks.get(entry.stack as usize).ok_or(MALFORMED)?;
            visit(Entry { stack: stack.into(), ..entry })?;
        }
    }
    Ok(())
}
