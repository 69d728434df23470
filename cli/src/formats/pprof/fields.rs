//! Decodes a profile's samples one at a time. A sum of a large job has millions, which would take
//! gigabytes as messages.

use prost::encoding::{self, DecodeContext, decode_key, skip_field};
use prost::{DecodeError, Message};

use super::proto::{Profile, Sample};

/// The numbers of fields of [`Profile`].
pub const SAMPLE: u32 = 2;
pub const CODE: [u32; 3] = [3, 4, 5];

/// Decodes all but the fields with these numbers.
pub fn decode_without(mut bytes: &[u8], skipped: &[u32]) -> Result<Profile, DecodeError> {
    let mut message = Profile::default();
    while !bytes.is_empty() {
        let (tag, wire_type) = decode_key(&mut bytes)?;
        match skipped.contains(&tag) {
            true => skip_field(wire_type, tag, &mut bytes, DecodeContext::default())?,
            false => message.merge_field(tag, wire_type, &mut bytes, DecodeContext::default())?,
        }
    }
    Ok(message)
}

/// The samples of a message: those that it holds, and those that are still encoded.
pub struct Samples<'a> {
    decoded: std::slice::Iter<'a, Sample>,
    encoded: &'a [u8],
    current: Sample,
}

impl<'a> Samples<'a> {
    pub fn new(message: &'a Profile, encoded: &'a [u8]) -> Self {
        Self { decoded: message.sample.iter(), encoded, current: Sample::default() }
    }

    pub fn advance(&mut self) -> Result<Option<&Sample>, DecodeError> {
        if let Some(sample) = self.decoded.next() {
            return Ok(Some(sample));
        }
        while !self.encoded.is_empty() {
            let (tag, wire_type) = decode_key(&mut self.encoded)?;
            let context = DecodeContext::default();
            if tag == SAMPLE {
                self.current.clear();
                encoding::message::merge(wire_type, &mut self.current, &mut self.encoded, context)?;
                return Ok(Some(&self.current));
            }
            skip_field(wire_type, tag, &mut self.encoded, context)?;
        }
        Ok(None)
    }
}
