//! As much of the protocol buffer wire format as a profile needs.

use super::stream::Stream;
use crate::os::Result;

const VARINT: u64 = 0;
const DELIMITED: u64 = 2;

/// The most bytes that a number takes, with its field's tag.
pub const NUMBER_BYTES: usize = 12;
/// Room for a field's tag and length, and for writing a whole word past the end.
pub const SLACK: usize = 24;

/// Writes fields into room that is known to be enough.
pub struct Writer<'a> {
    room: &'a mut [u8],
    length: usize,
}

/// Lets `write` add fields of up to `most` bytes in all to the stream.
#[inline]
pub fn write(stream: &mut Stream, most: usize, write: impl FnOnce(&mut Writer)) -> Result {
    let mut writer = Writer::new(stream, most)?;
    write(&mut writer);
    let written = writer.written();
    stream.advance(written);
    Ok(())
}

/// The most bytes that [`Writer::string`] writes for these parts.
pub fn string_bytes(parts: &[&[u8]]) -> usize {
    NUMBER_BYTES + parts.iter().map(|part| part.len() * '\u{fffd}'.len_utf8()).sum::<usize>()
}

impl<'a> Writer<'a> {
    /// For fields of up to `most` bytes in all. They count once the stream has been advanced.
    #[inline(always)]
    pub fn new(stream: &'a mut Stream, most: usize) -> Result<Self> {
        Ok(Self { room: stream.room(most + SLACK)?, length: 0 })
    }

    /// The room must have [`SLACK`] bytes more than the fields need.
    pub fn over(room: &'a mut [u8]) -> Self {
        Self { room, length: 0 }
    }

    pub fn so_far(&self) -> &[u8] {
        &self.room[..self.length]
    }

    pub fn written(&self) -> usize {
        self.length
    }

    #[inline(always)]
    fn byte(&mut self, byte: u8) {
        self.room[self.length] = byte;
        self.length += 1;
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.room[self.length..][..bytes.len()].copy_from_slice(bytes);
        self.length += bytes.len();
    }

    /// Seven bits go in each byte, and its top bit says that more follow. A dump is mostly these, so
    /// up to eight bytes are made at once, without a loop.
    #[inline(always)]
    pub fn varint(&mut self, value: u64) {
        if value < 0x80 {
            return self.byte(value as u8);
        }
        if value >> 56 != 0 {
            self.length += long_varint(&mut self.room[self.length..], value);
            return;
        }
        let halves = value & 0x0fff_ffff | (value >> 28) << 32;
        let quarters = halves & 0x0000_3fff_0000_3fff | (halves & 0x0fff_c000_0fff_c000) << 2;
        let groups = quarters & 0x007f_007f_007f_007f | (quarters & 0x3f80_3f80_3f80_3f80) << 1;
        let last = groups.ilog2() / 8;
        let more = 0x8080_8080_8080_8080 & ((1 << (8 * last)) - 1);
        self.room[self.length..][..8].copy_from_slice(&(groups | more).to_le_bytes());
        self.length += last as usize + 1;
    }

    /// Zero is left out, which means the same.
    #[inline(always)]
    pub fn number(&mut self, field: u64, value: u64) {
        if value != 0 {
            self.varint(field << 3 | VARINT);
            self.varint(value);
        }
    }

    /// Fields as (number, value).
    pub fn numbers(&mut self, fields: &[(u64, u64)]) {
        fields.iter().for_each(|(field, value)| self.number(*field, *value));
    }

    /// Begins a message, string or packed list. Returns what [`Self::end_nested`] needs.
    #[inline(always)]
    pub fn begin_nested(&mut self, field: u64) -> usize {
        self.varint(field << 3 | DELIMITED);
        // One byte is left for the length, which is nearly always enough.
        self.length += 1;
        self.length
    }

    #[inline(always)]
    pub fn end_nested(&mut self, start: usize) {
        match self.length - start {
            short @ ..0x80 => self.room[start - 1] = short as u8,
            long => self.length += insert_long_length(&mut self.room[start - 1..], long),
        }
    }

    /// A message, string or packed list, whose content `write` adds.
    pub fn nested(&mut self, field: u64, write: impl FnOnce(&mut Self)) {
        let start = self.begin_nested(field);
        write(self);
        self.end_nested(start);
    }

    /// As [`Self::packed`], but quicker.
    #[inline(always)]
    pub fn packed_pair(&mut self, field: u64, [first, second]: [u64; 2]) {
        let start = self.begin_nested(field);
        self.varint(first);
        self.varint(second);
        self.end_nested(start);
    }

    pub fn message(&mut self, field: u64, numbers: &[(u64, u64)]) {
        self.nested(field, |writer| writer.numbers(numbers));
    }

    pub fn packed(&mut self, field: u64, values: &[u64]) {
        self.nested(field, |writer| values.iter().for_each(|value| writer.varint(*value)));
    }

    /// Readers reject a string that is not UTF-8, so other bytes are replaced.
    pub fn string(&mut self, field: u64, parts: &[&[u8]]) {
        self.nested(field, |writer| {
            for chunk in parts.iter().flat_map(|part| part.utf8_chunks()) {
                writer.bytes(chunk.valid().as_bytes());
                writer.bytes(if chunk.invalid().is_empty() { "" } else { "\u{fffd}" }.as_bytes());
            }
        });
    }
}

/// Returns how many bytes it wrote.
#[cold]
fn long_varint(room: &mut [u8], mut value: u64) -> usize {
    let mut length = 0;
    while value >= 0x80 {
        room[length] = value as u8 | 0x80;
        (value, length) = (value >> 7, length + 1);
    }
    room[length] = value as u8;
    length + 1
}

/// `field` starts with one byte for the length, and then so many bytes of content. Moves those up to
/// make room for a longer length, and returns by how much.
#[cold]
fn insert_long_length(field: &mut [u8], length: usize) -> usize {
    let extra = length.ilog2() as usize / 7;
    field.copy_within(1..1 + length, 1 + extra);
    long_varint(field, length as u64);
    extra
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{collection::vec, prelude::*};
    use prost::Message;

    #[derive(Clone, PartialEq, Message)]
    struct Inner {
        #[prost(uint64, tag = "1")]
        number: u64,
        #[prost(uint64, repeated, tag = "2")]
        list: Vec<u64>,
        #[prost(string, tag = "20")]
        text: String,
    }

    #[derive(Clone, PartialEq, Message)]
    struct Outer {
        #[prost(message, repeated, tag = "3")]
        inner: Vec<Inner>,
    }

    proptest! {
        #![proptest_config(crate::seeded(48))]

        #[test]
        fn a_real_decoder_reads_what_was_written(
            parts in vec((any::<u64>(), 0..64u32, vec(any::<u64>(), 0..2500), vec(any::<u8>(), 0..200)), 0..4),
        ) {
            let mut inner = Vec::new();
            let file = super::super::stream::collect(|sink| {
                let mut stream = Stream::new(sink)?;
                for (number, shift, list, bytes) in parts {
                    let list: Vec<_> = list.iter().map(|value| value >> (value % 64)).collect();
                    let most = (list.len() + 3) * NUMBER_BYTES + string_bytes(&[&bytes]);
                    write(&mut stream, most, |writer| writer.nested(3, |writer| {
                        writer.numbers(&[(1, number >> shift)]);
                        writer.packed(2, &list);
                        writer.string(20, &[&bytes]);
                    }))?;
                    inner.push(Inner { number: number >> shift, list, text: String::from_utf8_lossy(&bytes).into() });
                }
                stream.flush()
            });
            prop_assert_eq!(Outer::decode(&file[..]).unwrap(), Outer { inner });
        }
    }
}
