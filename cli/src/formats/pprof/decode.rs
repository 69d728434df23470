//! Reads a pprof file, ours or another tool's, trusting nothing in it.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::io::{ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use flate2::read::MultiGzDecoder;
use foldhash::HashMap;
use prost::Message;

use super::fields::{self, Samples};
use super::limits::{self, Expansion, Limits};
use super::{NOTATIONS, foreign, gperftools, proto, times};
use crate::raw::{Definition, Identity, Location, Mapping, RawProfile, RunInfo, SourceFrame, Text};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

impl RawProfile {
    /// Decodes the bytes of an `rgmon.pb`, or of another tool's CPU profile.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let limits = Limits::for_file(bytes.len());
        let (bytes, not_a_profile) = contents(bytes, &limits)?;
        let (mut message, mut encoded_samples) = (parse(&bytes, &limits, not_a_profile)?, &*bytes);
        if foreign::is_foreign(&message) {
            if !bytes.starts_with(&gperftools::MAGIC) {
                message = proto::Profile::decode(&*bytes).ok().context(not_a_profile)?;
            }
            let mut expansion = Expansion::new(&message);
            message.sample.iter().for_each(|sample| expansion.add(sample));
            limits.check_expansion(&expansion)?;
            foreign::adopt(&mut message)?;
            encoded_samples = &[];
        }
        // The samples take little memory until they are in the model, so they are checked last.
        let mut expansion = Expansion::new(&message);
        limits.check_expansion(&expansion)?;
        let decoder = Decoder::new(&message);
        let samples = Samples::new(&message, encoded_samples);
        let profile = decoder.profile(decoder.info()?, samples, &mut expansion);
        limits.check_expansion(&expansion)?;
        profile.context("it is damaged")
    }
}

impl RunInfo {
    /// Decodes only the comments and times of an `rgmon.pb`. `None` for any other bytes.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let limits = Limits::for_file(bytes.len());
        let (bytes, _) = contents(bytes, &limits).ok()?;
        limits.check_size(limits::measure_top_level(&bytes).ok()?).ok()?;
        let skipped = [&[fields::SAMPLE, rgmon_common::times::FIELD][..], &fields::CODE].concat();
        let message = fields::decode_without(&bytes, &skipped).ok()?;
        limits.check_expansion(&Expansion::new(&message)).ok()?;
        Decoder::new(&message).info().ok()
    }
}

/// The file's bytes without their compression, and what to say if they are no profile.
fn contents<'a>(bytes: &'a [u8], limits: &Limits) -> Result<(Cow<'a, [u8]>, &'static str)> {
    ensure!(!bytes.is_empty(), "the file is empty");
    ensure!(!bytes.starts_with(b"\x7fELF"), "it is a program, not a profile; try `rgmon run`");
    Ok(match bytes.starts_with(&GZIP_MAGIC) {
        true => {
            (unpack(bytes, limits)?.into(), "it is gzipped, but what is inside is not a profile")
        }
        false => (
            bytes.into(),
            "it is neither an rgmon.pb nor a gmon.out, nor another tool's pprof file",
        ),
    })
}

/// Leaves a pprof file's samples out.
fn parse(bytes: &[u8], limits: &Limits, not_a_profile: &'static str) -> Result<proto::Profile> {
    if bytes.starts_with(&gperftools::MAGIC) {
        return gperftools::decode(bytes);
    }
    limits.check_size(limits::measure(bytes).ok().context(not_a_profile)?)?;
    // Much that is no profile parses as one with unknown fields only.
    let message = fields::decode_without(bytes, &[fields::SAMPLE]).ok();
    message.filter(|message| !message.sample_type.is_empty()).context(not_a_profile)
}

fn unpack(bytes: &[u8], limits: &Limits) -> Result<Vec<u8>> {
    let mut unpacked = Vec::new();
    match MultiGzDecoder::new(bytes).take(limits.unpacked_bytes + 1).read_to_end(&mut unpacked) {
        Ok(size) if size as u64 > limits.unpacked_bytes => bail!(
            "it unpacks to far more than a profile would: over {} MiB",
            limits.unpacked_bytes >> 20
        ),
        Ok(_) => Ok(unpacked),
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => bail!("the file is cut short"),
        Err(error) if error.kind() == ErrorKind::OutOfMemory => {
            bail!("there is no memory to unpack it")
        }
        Err(error) => bail!("it is damaged: {error}"),
    }
}

/// Finds records by their ids. These mostly count up from 1, and then need no table.
pub(super) struct Ids {
    count: usize,
    table: Option<HashMap<u64, usize>>,
}

impl Ids {
    pub fn new(ids: impl ExactSizeIterator<Item = u64> + Clone) -> Self {
        let (count, counts_up) = (ids.len(), ids.clone().zip(1..).all(|(id, next)| id == next));
        Self { count, table: (!counts_up).then(|| ids.zip(0..).collect()) }
    }

    pub fn find(&self, id: u64, what: &str) -> Result<usize> {
        let index = match &self.table {
            Some(table) => table.get(&id).copied(),
            None => (id as usize).checked_sub(1).filter(|index| *index < self.count),
        };
        index.with_context(|| format!("{what} {id} is missing"))
    }
}

pub(super) struct Decoder<'a> {
    pub message: &'a proto::Profile,
    strings: Vec<Text>,
}

impl<'a> Decoder<'a> {
    fn new(message: &'a proto::Profile) -> Self {
        let strings = message.string_table.iter();
        Self {
            message,
            strings: strings.map(|bytes| String::from_utf8_lossy(bytes).into()).collect(),
        }
    }

    pub fn text(&self, index: i64) -> Result<&Text> {
        self.strings.get(index as usize).with_context(|| format!("string {index} is missing"))
    }

    fn info(&self) -> Result<RunInfo> {
        let message = self.message;
        let comments = message.comment.iter().filter_map(|&index| self.text(index).ok());
        let comments: Vec<&str> = comments.map(|text| &**text).collect();
        Ok(RunInfo {
            start_nanos: message.time_nanos.max(0) as u64,
            wall_nanos: message.duration_nanos.max(0) as u64,
            period_nanos: message.period.max(0) as u64,
            ..RunInfo::from_notes(&comments)?
        })
    }

    fn profile(
        &self,
        info: RunInfo,
        samples: Samples,
        expansion: &mut Expansion,
    ) -> Result<RawProfile> {
        let mut profile = RawProfile {
            info,
            mappings: self.mappings()?,
            locations: self.locations()?,
            ..RawProfile::default()
        };
        self.add_samples(&mut profile, samples, expansion)?;
        times::decode(&self.message.times, &mut profile)?;
        Ok(profile)
    }

    fn mappings(&self) -> Result<Vec<Mapping>> {
        let decode = |mapping: &proto::Mapping| {
            self.text(mapping.filename)?;
            let path = match &mapping.exact_filename {
                exact if exact.is_empty() => &self.message.string_table[mapping.filename as usize],
                exact => exact,
            };
            let build_id = self.text(mapping.build_id)?;
            ensure!(path.len() <= 1 << 14 && build_id.len() <= 1 << 10, "a name is too long");
            Ok(Mapping {
                path: OsStr::from_bytes(path).into(),
                build_id: build_id.to_string(),
                start: mapping.memory_start,
                limit: mapping.memory_limit,
                offset: mapping.file_offset,
            })
        };
        self.message.mapping.iter().map(decode).collect()
    }

    /// A frame in `function`, without a line.
    fn frame(&self, function: &proto::Function) -> Result<SourceFrame> {
        let optional =
            |index| self.text(index).map(|it| Some(it.clone()).filter(|it| !it.is_empty()));
        let name = self.text(function.definition_name)?.clone();
        let aliases = function.alias.iter().map(|&index| self.text(index).cloned());
        let identity = Identity {
            definition: optional(function.definition_file)?.map(|file| Definition {
                file,
                line: function.start_line.try_into().unwrap_or(0),
                column: function.start_column.try_into().unwrap_or(0),
                name,
            }),
            aliases: aliases.collect::<Result<_>>()?,
            notation: NOTATIONS.get(function.notation as usize).copied().unwrap_or_default(),
        };
        Ok(SourceFrame {
            symbol: optional(function.system_name)?.unwrap_or(self.text(function.name)?.clone()),
            file: optional(function.filename)?,
            line: 0,
            identity: (identity != Identity::default()).then(|| Rc::new(identity)),
        })
    }

    fn locations(&self) -> Result<Vec<Location>> {
        let message = self.message;
        let mappings = Ids::new(message.mapping.iter().map(|mapping| mapping.id));
        let functions = Ids::new(message.function.iter().map(|function| function.id));
        let frames: Vec<_> =
            message.function.iter().map(|it| self.frame(it)).collect::<Result<_>>()?;
        let frame = |line: &proto::Line| {
            let function = &frames[functions.find(line.function_id, "function")?];
            Ok(SourceFrame { line: line.line.try_into().unwrap_or(0), ..function.clone() })
        };
        let decode = |location: &proto::Location| {
            Ok(Location {
                mapping: match location.mapping_id {
                    0 => None,
                    id => Some(mappings.find(id, "mapping")?),
                },
                address: location.address,
                frames: location.line.iter().map(frame).collect::<Result<_>>()?,
            })
        };
        message.location.iter().map(decode).collect()
    }
}
