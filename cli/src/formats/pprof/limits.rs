//! Refuses a profile that would take far more memory than its size warrants, before it does.
//!
//! Compression and references let a few kilobytes stand for millions of samples, frames or names.
//! Each limit is a fixed allowance or a multiple of the file's size, whichever is more.
//! `docs/names.md` lists them.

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
    /// In lists: a sample's locations and values, comments and aliases.
    numbers: u64,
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

    /// Counts what the model will make of the message's references.
    pub fn check_expansion(&self, message: &proto::Profile) -> Result<()> {
        let depths: HashMap<u64, u64> =
            message.location.iter().map(|it| (it.id, it.line.len().max(1) as u64)).collect();
        let depth = |sample: &proto::Sample| {
            sample.location_id.iter().filter_map(|id| depths.get(id)).sum::<u64>()
        };
        let (frames, deepest) = message
            .sample
            .iter()
            .map(depth)
            .fold((0, 0), |(all, most), it| (all + it, it.max(most)));
        check("samples", message.sample.len() as u64, self.records)?;
        check("frames", frames, self.frames)?;
        let [shown, most] = [deepest, DEEPEST_STACK].map(units::count);
        ensure!(
            deepest <= DEEPEST_STACK,
            "it is too large: a stack has {shown} frames, and the limit is {most}"
        );
        let text_bytes = text_bytes(message);
        check("bytes of names", text_bytes, self.text_bytes)?;
        let records =
            (message.sample.len() + message.location.len() + message.function.len()) as u64;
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

fn text_bytes(message: &proto::Profile) -> u64 {
    let length =
        |index: i64| message.string_table.get(index as usize).map_or(0, |it| it.len() as u64);
    let function_bytes = |it: &proto::Function| {
        let own = [it.name, it.system_name, it.filename, it.definition_file, it.definition_name];
        own.iter().chain(&it.alias).map(|&index| length(index) + 1).sum()
    };
    let functions: HashMap<u64, u64> =
        message.function.iter().map(|it| (it.id, function_bytes(it))).collect();
    // A function is named once for each module that it is in.
    let uses: HashSet<(u64, u64)> = (message.location.iter())
        .flat_map(|location| {
            location.line.iter().map(|line| (location.mapping_id, line.function_id))
        })
        .collect();
    let labels = message.sample.iter().flat_map(|sample| &sample.label);
    let others = (labels.flat_map(|label| [label.key, label.str]))
        .chain(message.mapping.iter().flat_map(|it| [it.filename, it.build_id]))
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
    Sample,
    Location,
    Function,
    /// A record with nothing inside that repeats.
    Leaf,
    Numbers,
}

impl Kind {
    fn of_field(self, tag: u32) -> Option<Self> {
        match (self, tag) {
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
            // The last byte of a number has its top bit clear.
            Kind::Numbers => size.numbers += content.iter().filter(|&&it| it < 0x80).count() as u64,
            Kind::Leaf => size.records += 1,
            _ => {
                size.records += 1;
                add_fields(content, field, size)?;
            }
        }
    }
    Ok(())
}
