//! Refuses a profile that would take far more memory than its size warrants, before it does.
//!
//! Compression and references let a few kilobytes stand for millions of samples, frames or names.
//! Each limit is a fixed allowance or a multiple of the file's size, whichever is more.
//! `docs/limits.md` lists them.

use anyhow::{Result, ensure};
use foldhash::{HashMap, HashSet};
use prost::DecodeError;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use rustix::process::{Resource, getrlimit};

use super::proto;
use crate::text::units;

const MOST_UNPACKED_BYTES: u64 = 4 << 30;
/// With inlined functions. The runtime keeps 256 without them.
const DEEPEST_STACK: u64 = 16_384;

/// The least memory that each takes, on its way through the message, the raw profile and the model.
const RECORD_BYTES: u64 = 100;
const FRAME_BYTES: u64 = 56;

pub struct Limits {
    pub unpacked_bytes: u64,
    /// Samples, labels, mappings, locations, lines, functions and strings.
    records: u64,
    /// In all stacks together, with inlined functions.
    frames: u64,
    /// Of names and paths, counting each use that is copied.
    text_bytes: u64,
}

/// What a message holds, counted without building it.
#[derive(Clone, Copy, Default)]
pub struct Size {
    records: u64,
    /// In lists: a sample's locations and values, comments, aliases and times.
    numbers: u64,
}

/// Counts what the model will make of a message's references.
pub struct Expansion<'a> {
    message: &'a proto::Profile,
    /// The frames of each location that has more than one.
    depths: HashMap<u64, u64>,
    samples: u64,
    frames: u64,
    deepest: u64,
    text_bytes: u64,
}

impl<'a> Expansion<'a> {
    /// All but the samples.
    pub fn new(message: &'a proto::Profile) -> Self {
        let inlined = message.location.iter().filter(|it| it.line.len() > 1);
        let depths = inlined.map(|it| (it.id, it.line.len() as u64)).collect();
        Self { message, depths, samples: 0, frames: 0, deepest: 0, text_bytes: text_bytes(message) }
    }

    pub fn add(&mut self, sample: &proto::Sample) {
        let depth: u64 =
            sample.location_id.iter().map(|id| self.depths.get(id).unwrap_or(&1)).sum();
        self.samples += 1;
        self.frames += depth;
        self.deepest = self.deepest.max(depth);
        let texts = sample.label.iter().flat_map(|label| [label.key, label.str]);
        self.text_bytes += texts.map(|index| length(self.message, index)).sum::<u64>();
    }
}

impl Limits {
    pub fn for_file(bytes: usize) -> Self {
        let scaled = |allowance: u64, factor: u64| allowance.max(bytes as u64 * factor);
        Self {
            unpacked_bytes: scaled(16 << 20, 100).min(MOST_UNPACKED_BYTES),
            records: scaled(250_000, 4),
            frames: scaled(2_000_000, 100),
            text_bytes: scaled(16 << 20, 200),
        }
    }

    pub fn check_size(&self, Size { records, numbers }: Size) -> Result<()> {
        check("samples, locations and other records", records, self.records)?;
        check("frames and values", numbers, self.frames)?;
        check_memory(records * RECORD_BYTES + numbers * size_of::<u64>() as u64)
    }

    pub fn check_expansion(&self, expansion: &Expansion) -> Result<()> {
        let Expansion { message, samples, frames, deepest, text_bytes, .. } = *expansion;
        check("samples", samples, self.records)?;
        check("frames", frames, self.frames)?;
        let [shown, most] = [deepest, DEEPEST_STACK].map(units::count);
        ensure!(
            deepest <= DEEPEST_STACK,
            "it is too large: a stack has {shown} frames, and the limit is {most}"
        );
        check("bytes of names", text_bytes, self.text_bytes)?;
        let records = samples + (message.location.len() + message.function.len()) as u64;
        check_memory(records * 2 * RECORD_BYTES + frames * FRAME_BYTES + text_bytes)
    }
}

fn check(what: &str, found: u64, limit: u64) -> Result<()> {
    let [shown, most] = [found, limit].map(units::count);
    ensure!(
        found <= limit,
        "it is too large for a file of its size: {shown} {what}, and the limit is {most}"
    );
    Ok(())
}

/// Under `ulimit -v` or `-d`, a failed allocation would abort the command.
fn check_memory(least_bytes: u64) -> Result<()> {
    let limits = [Resource::As, Resource::Data].map(|resource| getrlimit(resource).current);
    // Vectors grow by doubling, and the views need memory too.
    let needed = 2 * least_bytes;
    let Some(limit) = limits.into_iter().flatten().min() else { return Ok(()) };
    let [needed_mib, limit_mib] = [needed >> 20, limit >> 20];
    ensure!(
        needed <= limit,
        "it is too large: it needs about {needed_mib} MiB of memory, and the limit of this process \
         is {limit_mib} MiB"
    );
    Ok(())
}

fn length(message: &proto::Profile, index: i64) -> u64 {
    message.string_table.get(index as usize).map_or(0, |it| it.len() as u64)
}

/// Without the samples' labels.
fn text_bytes(message: &proto::Profile) -> u64 {
    let length = |index: i64| length(message, index);
    let function_bytes = |it: &proto::Function| {
        let own = [it.name, it.system_name, it.filename, it.definition_file, it.definition_name];
        own.iter().chain(&it.alias).map(|&index| length(index) + 1).sum()
    };
    let functions: HashMap<u64, u64> =
        message.function.iter().map(|it| (it.id, function_bytes(it))).collect();
    // A function is named once for each module that it is in.
    let uses: HashSet<(u64, u64)> = (message.location.iter().filter(|_| !functions.is_empty()))
        .flat_map(|location| {
            location.line.iter().map(|line| (location.mapping_id, line.function_id))
        })
        .collect();
    let others = (message.mapping.iter().flat_map(|it| [it.filename, it.build_id]))
        .chain(message.sample_type.iter().flat_map(|it| [it.r#type, it.unit]))
        .chain(message.comment.iter().copied());
    let in_modules: u64 = uses.iter().filter_map(|(_, function)| functions.get(function)).sum();
    in_modules.max(message.function.iter().map(function_bytes).sum())
        + others.map(length).sum::<u64>()
}

/// The part of `profile.proto` that can repeat.
#[derive(Clone, Copy)]
enum Kind {
    Profile,
    /// A profile, for a reader that skips its samples and code.
    TopLevel,
    Sample,
    Location,
    Function,
    /// A record with nothing inside that repeats.
    Leaf,
    Numbers,
    /// A record that is a list of numbers.
    Block,
}

impl Kind {
    fn of_field(self, tag: u32) -> Option<Self> {
        match (self, tag) {
            (Self::TopLevel, 1 | 6) => Some(Self::Leaf),
            (Self::TopLevel, 13) => Some(Self::Numbers),
            (Self::Profile, rgmon_common::times::FIELD) => Some(Self::Block),
            (Self::Profile, 2) => Some(Self::Sample),
            (Self::Profile, 4) => Some(Self::Location),
            (Self::Profile, 5) => Some(Self::Function),
            (Self::Profile, 1 | 3 | 6) | (Self::Sample, 3) | (Self::Location, 4) => {
                Some(Self::Leaf)
            }
            (Self::Profile, 13) | (Self::Sample, 1 | 2) | (Self::Function, 1004) => {
                Some(Self::Numbers)
            }
            _ => None,
        }
    }
}

pub fn measure(message: &[u8]) -> Result<Size, DecodeError> {
    let mut size = Size::default();
    add_fields(message, Kind::Profile, &mut size).map(|()| size)
}

pub fn measure_top_level(message: &[u8]) -> Result<Size, DecodeError> {
    let mut size = Size::default();
    add_fields(message, Kind::TopLevel, &mut size).map(|()| size)
}

/// The last byte of a number has its top bit clear.
fn numbers_in(list: &[u8]) -> u64 {
    list.iter().filter(|&&byte| byte < 0x80).count() as u64
}

fn add_fields(mut bytes: &[u8], kind: Kind, size: &mut Size) -> Result<(), DecodeError> {
    while !bytes.is_empty() {
        let (tag, wire_type) = decode_key(&mut bytes)?;
        let mut content = bytes;
        skip_field(wire_type, tag, &mut bytes, DecodeContext::default())?;
        content = &content[..content.len() - bytes.len()];
        let Some(field) = kind.of_field(tag) else { continue };
        if wire_type == WireType::LengthDelimited {
            decode_varint(&mut content)?;
        }
        match field {
            Kind::Numbers => size.numbers += numbers_in(content),
            Kind::Block => {
                size.records += 1;
                size.numbers += numbers_in(content);
            }
            Kind::Leaf => size.records += 1,
            _ => {
                size.records += 1;
                add_fields(content, field, size)?;
            }
        }
    }
    Ok(())
}
