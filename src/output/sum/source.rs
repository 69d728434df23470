//! A profile that is about to be added to a sum: all but its locations and samples.

use super::wire::{self, MALFORMED};
use crate::os::Result;
use crate::output::encode::field;
use crate::store::Buffer;

pub struct Source<'a> {
    /// The whole message, without its gzip wrapper.
    pub message: &'a [u8],
    strings: Buffer<&'a [u8]>,
    comments: Buffer<&'a [u8]>,
    /// Each is a `Mapping` message.
    pub mappings: Buffer<&'a [u8]>,
    pub time_blocks: Buffer<&'a [u8]>,
    pub locations: usize,
    pub samples: usize,
    /// In nanoseconds, the first two since 1970.
    pub began: u64,
    pub ended: u64,
    pub period: u64,
}

impl<'a> Source<'a> {
    pub fn parse(message: &'a [u8]) -> Result<Self> {
        let mut source = Self {
            message,
            strings: Buffer::new(),
            comments: Buffer::new(),
            mappings: Buffer::new(),
            time_blocks: Buffer::new(),
            locations: 0,
            samples: 0,
            began: 0,
            ended: 0,
            period: 0,
        };
        let (mut rest, mut duration) = (message, 0);
        while let Some(next) = wire::field(&mut rest)? {
            match next.id {
                field::LOCATION => source.locations += 1,
                field::SAMPLE => source.samples += 1,
                field::STRING => source.strings.push(next.bytes)?,
                // The runtime writes each string before its first use.
                field::COMMENT => source.comments.push(source.string(next.number)?)?,
                field::MAPPING => source.mappings.push(next.bytes)?,
                field::TIMES => source.time_blocks.push(next.bytes)?,
                field::TIME_NANOS => source.began = next.number,
                field::DURATION_NANOS => duration = next.number,
                field::PERIOD => source.period = next.number,
                _ => {}
            }
        }
        source.ended = source.began.saturating_add(duration);
        Ok(source)
    }

    /// The size of all that a sum cannot drop.
    pub fn bytes_without_times(&self) -> usize {
        self.message.len() - self.time_blocks.iter().map(|block| block.len()).sum::<usize>()
    }

    pub fn string(&self, index: u64) -> Result<&'a [u8]> {
        self.strings.get(index as usize).copied().ok_or(MALFORMED)
    }

    /// The values of all the notes with this key.
    pub fn notes(&self, key: &str) -> impl Iterator<Item = &'a [u8]> {
        let value = |comment: &&'a [u8]| comment.strip_prefix(key.as_bytes())?.strip_prefix(b"=");
        self.comments.iter().filter_map(value)
    }

    /// `None` if the note is missing, or is no number.
    pub fn number(&self, key: &str) -> Option<u64> {
        str::from_utf8(self.notes(key).next()?).ok()?.parse().ok()
    }
}
