//! The parts of pprof's `profile.proto`. Its fields may come in any order.

use core::fmt::Write;

use rgmon_common::format;

use super::protobuf::{self, NUMBER_BYTES, Writer};
use super::stream::{Sink, Stream};
use crate::os::{Result, Text};

/// The fields of `Profile`. Those of the small messages are numbered where they are written.
pub mod field {
    pub const SAMPLE_TYPE: u64 = 1;
    pub const SAMPLE: u64 = 2;
    pub const MAPPING: u64 = 3;
    pub const LOCATION: u64 = 4;
    pub const FUNCTION: u64 = 5;
    pub const STRING: u64 = 6;
    pub const TIME_NANOS: u64 = 9;
    pub const DURATION_NANOS: u64 = 10;
    pub const PERIOD_TYPE: u64 = 11;
    pub const PERIOD: u64 = 12;
    pub const COMMENT: u64 = 13;
    pub const DEFAULT_SAMPLE_TYPE: u64 = 14;
    pub const TIMES: u64 = rgmon_common::times::FIELD as u64;
}

/// Our own field of `Mapping`: the bytes of a path that is not UTF-8, and so cannot be a string.
const EXACT_FILENAME: u64 = 1001;

/// Room for a few small messages.
pub const SMALL: usize = 12 * NUMBER_BYTES;

/// All in nanoseconds.
pub struct Header {
    pub period: u64,
    /// Since 1970.
    pub began: u64,
    pub duration: u64,
}

/// A module's executable pages.
#[derive(Clone, Copy)]
pub struct Mapping<'a> {
    pub start: u64,
    pub limit: u64,
    /// The file offset of `start`.
    pub offset: u64,
    pub path: &'a [u8],
    /// In hex.
    pub build_id: &'a [u8],
}

/// A `Profile` that is being written. Its first string must be the empty one.
pub struct Message<'a> {
    pub stream: Stream<'a>,
    strings: u64,
}

/// `function` is 0 for none.
#[inline(always)]
pub fn write_location(out: &mut Writer, id: u64, mapping: u64, address: u64, function: u64) {
    let start = out.begin_nested(field::LOCATION);
    out.number(1, id);
    out.number(2, mapping);
    out.number(3, address);
    if function != 0 {
        let line = out.begin_nested(4);
        out.number(1, function);
        out.end_nested(line);
    }
    out.end_nested(start);
}

impl<'a> Message<'a> {
    pub fn new(sink: Sink<'a>) -> Result<Self> {
        Ok(Self { stream: Stream::new(sink)?, strings: 0 })
    }

    fn message(&mut self, field: u64, numbers: &[(u64, u64)]) -> Result {
        protobuf::write(&mut self.stream, SMALL, |out| out.message(field, numbers))
    }

    fn numbers(&mut self, numbers: &[(u64, u64)]) -> Result {
        protobuf::write(&mut self.stream, SMALL, |out| out.numbers(numbers))
    }

    /// Writes one string, made of `parts`, and returns its index.
    pub fn string(&mut self, parts: &[&[u8]]) -> Result<u64> {
        protobuf::write(&mut self.stream, protobuf::string_bytes(parts), |out| {
            out.string(field::STRING, parts)
        })?;
        self.strings += 1;
        Ok(self.strings - 1)
    }

    pub fn word(&mut self, word: &str) -> Result<u64> {
        self.string(&[word.as_bytes()])
    }

    pub fn header(&mut self, header: Header) -> Result {
        let calls = [(1, self.word(format::CALLS.0)?), (2, self.word(format::CALLS.1)?)];
        let cpu = [(1, self.word(format::CPU.0)?), (2, self.word(format::CPU.1)?)];
        self.message(field::SAMPLE_TYPE, &calls)?;
        self.message(field::SAMPLE_TYPE, &cpu)?;
        self.message(field::PERIOD_TYPE, &cpu)?;
        self.numbers(&[
            (field::DEFAULT_SAMPLE_TYPE, cpu[0].1),
            (field::PERIOD, header.period),
            (field::TIME_NANOS, header.began),
            (field::DURATION_NANOS, header.duration),
        ])
    }

    /// The value is made of one or two parts.
    pub fn note(&mut self, key: &str, value: &[&[u8]]) -> Result {
        let part = |index: usize| value.get(index).copied().unwrap_or_default();
        let index = self.string(&[key.as_bytes(), b"=", part(0), part(1)])?;
        self.numbers(&[(field::COMMENT, index)])
    }

    pub fn number_note(&mut self, key: &str, number: u64) -> Result {
        let mut digits = Text::<24>::new();
        let _ = write!(digits, "{number}");
        self.note(key, &[digits.bytes()])
    }

    pub fn mapping(&mut self, id: u64, mapping: &Mapping) -> Result {
        let numbers = [
            (1, id),
            (2, mapping.start),
            (3, mapping.limit),
            (4, mapping.offset),
            (5, self.string(&[mapping.path])?),
            (6, self.string(&[mapping.build_id])?),
        ];
        protobuf::write(&mut self.stream, SMALL + mapping.path.len(), |out| {
            out.nested(field::MAPPING, |fields| {
                fields.numbers(&numbers);
                if str::from_utf8(mapping.path).is_err() {
                    fields.nested(EXACT_FILENAME, |path| path.bytes(mapping.path));
                }
            });
        })
    }

    /// `name` is a string's index.
    pub fn function(&mut self, id: u64, name: u64) -> Result {
        self.message(field::FUNCTION, &[(1, id), (2, name), (3, name)])
    }

    pub fn location(&mut self, id: u64, mapping: u64, address: u64, function: u64) -> Result {
        protobuf::write(&mut self.stream, SMALL, |out| {
            write_location(out, id, mapping, address, function)
        })
    }
}
