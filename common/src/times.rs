//! When each stack had its time: field [`FIELD`] of `rgmon.pb`. `docs/formats.md` describes it.

/// Our own field of `Profile`. Each occurrence is a *block*: a list of varints, four for each
/// [`Entry`].
pub const FIELD: u32 = 1001;
/// Our writers start a new block after so many entries.
pub const BLOCK_ENTRIES: usize = 128;
pub const NANOS_PER_MICRO: u64 = 1000;

/// Some of one stack's time, and when that was.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    /// Counts the file's samples that have time, from 0.
    pub stack: u64,
    /// Since 1970.
    pub end_micros: u64,
    /// The time is spread evenly over so many microseconds before the end.
    pub micros: u64,
    pub nanos: u64,
}

impl Entry {
    /// A CPU sample, which stands for the time just before it.
    #[inline(always)]
    pub fn of_sample(stack: u64, end_micros: u64, nanos: u64) -> Self {
        Self { stack, end_micros, micros: nanos / NANOS_PER_MICRO, nanos }
    }
}

/// Turns the entries of one block into numbers, or back. Most of these are small, as they are
/// differences from what the entry before would lead one to expect.
#[derive(Default)]
pub struct Coder {
    previous: Entry,
}

impl Coder {
    #[inline(always)]
    pub fn encode(&mut self, entry: Entry) -> [u64; 4] {
        let previous = core::mem::replace(&mut self.previous, entry);
        [
            entry.stack,
            difference(entry.end_micros, previous.end_micros),
            difference(entry.nanos, previous.nanos),
            difference(entry.micros, entry.nanos / NANOS_PER_MICRO),
        ]
    }

    #[inline(always)]
    pub fn decode(&mut self, [stack, end, nanos, micros]: [u64; 4]) -> Entry {
        let end_micros = sum(self.previous.end_micros, end);
        let nanos = sum(self.previous.nanos, nanos);
        let micros = sum(nanos / NANOS_PER_MICRO, micros);
        self.previous = Entry { stack, end_micros, micros, nanos };
        self.previous
    }
}

/// `value - base`, with the sign in the lowest bit, as in protobuf's `sint64`.
#[inline(always)]
fn difference(value: u64, base: u64) -> u64 {
    let signed = value.wrapping_sub(base).cast_signed();
    (signed << 1 ^ signed >> 63).cast_unsigned()
}

#[inline(always)]
fn sum(base: u64, difference: u64) -> u64 {
    base.wrapping_add(difference >> 1 ^ (difference & 1).wrapping_neg())
}
