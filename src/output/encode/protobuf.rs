//! As much of the protocol buffer wire format as a profile needs.

use crate::os::Result;
use crate::store::Buffer;

const VARINT: u64 = 0;
const DELIMITED: u64 = 2;

pub struct Writer(pub Buffer<u8>);

impl Writer {
    pub fn varint(&mut self, mut value: u64) -> Result {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80)?;
            value >>= 7;
        }
        self.0.push(value as u8)
    }

    /// Fields as (number, value). Zeros are left out, which means the same.
    pub fn numbers(&mut self, fields: &[(u64, u64)]) -> Result {
        fields.iter().filter(|(_, value)| *value != 0).try_for_each(|(field, value)| {
            self.varint(field << 3 | VARINT)?;
            self.varint(*value)
        })
    }

    /// A message, string or packed list, whose content `write` adds.
    pub fn nested(&mut self, field: u64, write: impl FnOnce(&mut Self) -> Result) -> Result {
        self.varint(field << 3 | DELIMITED)?;
        let start = self.0.len();
        self.0.push(0)?;
        write(self)?;
        self.fill_in_length(start)
    }

    /// One byte was left at `start`, which is nearly always enough.
    fn fill_in_length(&mut self, start: usize) -> Result {
        let end = self.0.len();
        let length = end - start - 1;
        if length < 0x80 {
            self.0[start] = length as u8;
            return Ok(());
        }
        self.varint(length as u64)?;
        let (mut varint, size) = ([0; 10], self.0.len() - end);
        varint[..size].copy_from_slice(&self.0[end..]);
        self.0.copy_within(start + 1..end, start + size);
        self.0[start..start + size].copy_from_slice(&varint[..size]);
        self.0.truncate(start + size + length);
        Ok(())
    }

    pub fn message(&mut self, field: u64, numbers: &[(u64, u64)]) -> Result {
        self.nested(field, |writer| writer.numbers(numbers))
    }

    pub fn packed(&mut self, field: u64, values: &[u64]) -> Result {
        self.nested(field, |writer| values.iter().try_for_each(|value| writer.varint(*value)))
    }

    /// Readers reject a string that is not UTF-8, so other bytes are replaced.
    pub fn string(&mut self, field: u64, parts: &[&[u8]]) -> Result {
        self.nested(field, |writer| {
            parts.iter().flat_map(|part| part.utf8_chunks()).try_for_each(|chunk| {
                writer.0.extend(chunk.valid().as_bytes())?;
                writer.0.extend(if chunk.invalid().is_empty() { "" } else { "\u{fffd}" }.as_bytes())
            })
        })
    }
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
            let (mut writer, mut inner) = (Writer(Buffer::new()), Vec::new());
            for (number, shift, list, bytes) in parts {
                writer.nested(3, |writer| {
                    writer.numbers(&[(1, number >> shift)])?;
                    writer.packed(2, &list)?;
                    writer.string(20, &[&bytes])
                }).unwrap();
                inner.push(Inner { number: number >> shift, list, text: String::from_utf8_lossy(&bytes).into() });
            }
            prop_assert_eq!(Outer::decode(&writer.0[..]).unwrap(), Outer { inner });
        }
    }
}
