//! Reads a pprof file, ours or another tool's, trusting nothing in it.

use std::ffi::OsStr;
use std::io::{ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use flate2::read::MultiGzDecoder;
use foldhash::HashMap;
use prost::Message;

use super::limits::{self, Limits};
use super::{foreign, gperftools, proto};
use crate::raw::{Definition, Identity, Location, Mapping, RawProfile, RunInfo, SourceFrame, Text};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

impl RawProfile {
    /// Decodes the bytes of an `rgmon.pb`, or of another tool's CPU profile.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let limits = Limits::for_file(bytes.len());
        let mut message = parse(bytes, &limits)?;
        limits.check_expansion(&message)?;
        foreign::adopt(&mut message)?;
        let strings = message.string_table.iter();
        let strings = strings.map(|bytes| String::from_utf8_lossy(bytes).into()).collect();
        let decoder = Decoder { message: &message, strings };
        let info = decoder.info()?;
        decoder.profile(info).context("it is damaged")
    }
}

fn parse(bytes: &[u8], limits: &Limits) -> Result<proto::Profile> {
    ensure!(!bytes.is_empty(), "the file is empty");
    ensure!(!bytes.starts_with(b"\x7fELF"), "it is a program, not a profile; try `rgmon run`");
    let unpacked = bytes.starts_with(&GZIP_MAGIC).then(|| unpack(bytes, limits)).transpose()?;
    let not_a_profile = match unpacked {
        Some(_) => "it is gzipped, but what is inside is not a profile",
        None => "it is neither an rgmon.pb nor a gmon.out, nor another tool's pprof file",
    };
    let bytes = unpacked.as_deref().unwrap_or(bytes);
    if bytes.starts_with(&gperftools::MAGIC) {
        return gperftools::decode(bytes);
    }
    limits.check_size(limits::measure(bytes).ok().context(not_a_profile)?)?;
    // Much that is no profile parses as one with unknown fields only.
    let message = proto::Profile::decode(bytes).ok();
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

pub(super) fn index_by_id(ids: impl Iterator<Item = u64>) -> HashMap<u64, usize> {
    ids.zip(0..).collect()
}

pub(super) fn find(indices: &HashMap<u64, usize>, id: u64, what: &str) -> Result<usize> {
    indices.get(&id).copied().with_context(|| format!("{what} {id} is missing"))
}

pub(super) struct Decoder<'a> {
    pub message: &'a proto::Profile,
    strings: Vec<Text>,
}

impl Decoder<'_> {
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

    fn profile(&self, info: RunInfo) -> Result<RawProfile> {
        let mut profile = RawProfile {
            info,
            mappings: self.mappings()?,
            locations: self.locations()?,
            ..RawProfile::default()
        };
        self.add_samples(&mut profile)?;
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
            notation: proto::NOTATIONS.get(function.notation as usize).copied().unwrap_or_default(),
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
        let mappings = index_by_id(message.mapping.iter().map(|mapping| mapping.id));
        let functions = index_by_id(message.function.iter().map(|function| function.id));
        let frames: Vec<_> =
            message.function.iter().map(|it| self.frame(it)).collect::<Result<_>>()?;
        let frame = |line: &proto::Line| {
            let function = &frames[find(&functions, line.function_id, "function")?];
            Ok(SourceFrame { line: line.line.try_into().unwrap_or(0), ..function.clone() })
        };
        let decode = |location: &proto::Location| {
            Ok(Location {
                mapping: match location.mapping_id {
                    0 => None,
                    id => Some(find(&mappings, id, "mapping")?),
                },
                address: location.address,
                frames: location.line.iter().map(frame).collect::<Result<_>>()?,
            })
        };
        message.location.iter().map(decode).collect()
    }
}
