//! When each stack had its time: field [`FIELD`] of `rgmon.pb`. `docs/formats.md` describes it.

/// Our own field of `Profile`. Each occurrence is a *block*: a list of varints, four for each
/// [`Entry`].
pub const FIELD: u32 = 1001;
/// Our writers start a new block after so many entries.
pub const BLOCK_ENTRIES: usize = 128;
/// Finer moments would say little more, and take twice the room in a compressed file.
pub const NANOS_PER_MILLI: u64 = 1_000_000;

/// Some of one stack's time, and when that was.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    /// Counts the file's samples that have time, from 0.
    pub stack: u64,
    /// Since 1970.
    pub end_millis: u64,
    /// The time is spread evenly over so many milliseconds before the end.
    pub millis: u64,
    pub nanos: u64,
}

impl Entry {
    /// A CPU sample, which stands for the time just before it.
    #[inline(always)]
    pub fn of_sample(stack: u64, end_millis: u64, nanos: u64) -> Self {
        Self { stack, end_millis, millis: usual_millis(nanos), nanos }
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
            difference(entry.stack, previous.stack),
            difference(entry.end_millis, previous.end_millis),
            difference(entry.nanos, previous.nanos),
            difference(entry.millis, usual_millis(entry.nanos)),
        ]
    }

    #[inline(always)]
    pub fn decode(&mut self, [stack, end, nanos, millis]: [u64; 4]) -> Entry {
        let stack = sum(self.previous.stack, stack);
        let end_millis = sum(self.previous.end_millis, end);
        let nanos = sum(self.previous.nanos, nanos);
        let millis = sum(usual_millis(nanos), millis);
        self.previous = Entry { stack, end_millis, millis, nanos };
        self.previous
    }
}

/// The length of time that took no breaks: to the nearest millisecond, and at least one.
#[inline(always)]
fn usual_millis(nanos: u64) -> u64 {
    to_millis(nanos).max(1)
}

#[inline(always)]
pub fn to_millis(nanos: u64) -> u64 {
    nanos.saturating_add(NANOS_PER_MILLI / 2) / NANOS_PER_MILLI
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
