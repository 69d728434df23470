//! Reads `rgmon.pb`, trusting nothing in it.

use std::ffi::OsStr;
use std::io::{ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, anyhow, bail, ensure};
use flate2::read::MultiGzDecoder;
use foldhash::HashMap;
use prost::Message;

use super::proto;
use crate::raw::{Location, Mapping, RawProfile, RunInfo, SourceFrame, Text};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// A profile may unpack to this many times its size, or to [`ALWAYS_ALLOWED`] bytes.
const MOST_EXPANSION: u64 = 100;
const ALWAYS_ALLOWED: u64 = 16 << 20;

impl RawProfile {
    /// Decodes the bytes of an `rgmon.pb`.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let message = proto::Profile::decode(&*unpack(bytes)?)
            .map_err(|_| anyhow!("it is gzipped, but what is inside is not a profile"))?;
        let strings = message.string_table.iter();
        let strings = strings.map(|bytes| String::from_utf8_lossy(bytes).into()).collect();
        let decoder = Decoder { message: &message, strings };
        let info = decoder.info()?;
        decoder.profile(info).context("it is damaged")
    }
}

fn unpack(bytes: &[u8]) -> Result<Vec<u8>> {
    ensure!(!bytes.is_empty(), "the file is empty");
    ensure!(!bytes.starts_with(b"\x7fELF"), "it is a program, not a profile; try `rgmon run`");
    ensure!(bytes.starts_with(&GZIP_MAGIC), "it is neither an rgmon.pb nor a gmon.out");
    let limit = ALWAYS_ALLOWED.max(bytes.len() as u64 * MOST_EXPANSION);
    let mut unpacked = Vec::new();
    match MultiGzDecoder::new(bytes).take(limit).read_to_end(&mut unpacked) {
        Ok(size) if size as u64 == limit => bail!("it unpacks to far more than a profile would"),
        Ok(_) => Ok(unpacked),
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => bail!("the file is cut short"),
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
            let path = &self.message.string_table[mapping.filename as usize];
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

    fn locations(&self) -> Result<Vec<Location>> {
        let message = self.message;
        let mappings = index_by_id(message.mapping.iter().map(|mapping| mapping.id));
        let functions = index_by_id(message.function.iter().map(|function| function.id));
        let frame = |line: &proto::Line| {
            let function = &message.function[find(&functions, line.function_id, "function")?];
            let symbol = Some(self.text(function.system_name)?).filter(|name| !name.is_empty());
            Ok(SourceFrame {
                symbol: symbol.unwrap_or(self.text(function.name)?).clone(),
                file: Some(self.text(function.filename)?.clone()).filter(|file| !file.is_empty()),
                line: line.line.try_into().unwrap_or(0),
            })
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
