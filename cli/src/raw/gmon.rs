//! Reads `gmon.out`, ours or glibc's.

use anyhow::{Context, Result, bail, ensure};
use object::{LittleEndian, U16Bytes, U32Bytes, U64Bytes};

use super::{Arc, Location, RawProfile, RunInfo, Stack};
use crate::interner::Interner;
use crate::symbols::elf::Elf;
use crate::symbols::x86_64;

pub const MAGIC: &[u8] = b"gmon";
const HEADER_SPARE_BYTES: usize = 12;
const DIMENSION_BYTES: usize = 16;
const HISTOGRAM: u8 = 0;
const ARC: u8 = 1;
const BASIC_BLOCKS: u8 = 2;
const CUT_SHORT: &str = "the file is cut short";

/// The records of a `gmon.out`, at link-time addresses.
#[derive(Debug, Default)]
pub struct Gmon {
    /// An address, and the number of samples around it.
    samples: Vec<(u64, u16)>,
    samples_per_second: u32,
    /// Where glibc's histogram ends, which is at the end of the program's text.
    text_end: Option<u64>,
    /// Caller, callee and calls.
    arcs: Vec<(u64, u64, u32)>,
}

struct Fields<'a>(object::Bytes<'a>);

impl<'a> Fields<'a> {
    fn next<T: object::Pod>(&mut self, count: usize) -> Result<&'a [T]> {
        self.0.read_slice(count).ok().context(CUT_SHORT)
    }

    fn u32(&mut self) -> Result<u32> {
        Ok(self.next::<U32Bytes<_>>(1)?[0].get(LittleEndian))
    }

    fn u64(&mut self) -> Result<u64> {
        Ok(self.next::<U64Bytes<_>>(1)?[0].get(LittleEndian))
    }
}

impl Gmon {
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let mut fields = Fields(object::Bytes(bytes));
        ensure!(fields.next::<u8>(MAGIC.len())? == MAGIC, "it is not a gmon.out");
        let version = fields.u32()?;
        ensure!(version == 1, "it is a gmon.out of version {version}, and only 1 is known");
        fields.next::<u8>(HEADER_SPARE_BYTES)?;
        ensure!(!fields.0.is_empty(), CUT_SHORT);
        let mut gmon = Self::default();
        while let Ok(&[tag]) = fields.next::<u8>(1) {
            match tag {
                HISTOGRAM => gmon.read_histogram(&mut fields)?,
                ARC => gmon.arcs.push((fields.u64()?, fields.u64()?, fields.u32()?)),
                BASIC_BLOCKS => {
                    let blocks = fields.u32()? as usize;
                    fields.next::<u8>(16 * blocks)?;
                }
                _ => bail!("it is damaged, or from a 32-bit program: a record has the tag {tag}"),
            }
        }
        gmon.arcs.retain(|&(_, _, calls)| calls > 0);
        Ok(gmon)
    }

    fn read_histogram(&mut self, fields: &mut Fields) -> Result<()> {
        let (low, high, count, rate) = (fields.u64()?, fields.u64()?, fields.u32()?, fields.u32()?);
        fields.next::<u8>(DIMENSION_BYTES)?;
        let bins = fields.next::<U16Bytes<LittleEndian>>(count as usize)?;
        ensure!(low <= high, "it is damaged: a histogram ends before it starts");
        ensure!(rate > 0, "it is damaged: a histogram has no sampling rate");
        let rates_agree = [0, rate].contains(&self.samples_per_second);
        ensure!(rates_agree, "its histograms have different sampling rates");
        self.samples_per_second = rate;
        if high - low != 2 * u64::from(count) {
            self.text_end = Some(high);
        }
        // profil(3) finds a bin with a 16-bit fraction, so bins are not quite of equal width.
        let scale = (2.0 * count as f32 / (high - low) as f32 * 65536.0).clamp(1.0, 65536.0) as u64;
        let start_of = |bin: u64| 2 * (bin << 16).div_ceil(scale.max(1));
        for (bin, samples) in (0..).zip(bins.iter().map(|samples| samples.get(LittleEndian))) {
            if samples > 0 {
                let middle = start_of(bin).midpoint(start_of(bin + 1));
                self.samples.push((low.saturating_add(middle), samples));
            }
        }
        Ok(())
    }

    /// The format has no build id, so this goes by whether the addresses make sense.
    pub fn fits(&self, program: &Elf) -> bool {
        let follows_call = |end: u64| {
            (5..=x86_64::LONGEST_CALL)
                .filter_map(|length| program.code_at(end.checked_sub(length)?, length))
                .any(x86_64::ends_in_call)
        };
        let code = program.as_mapping();
        let ends_with_text = |end: u64| {
            let text_end = program.address_of("etext").unwrap_or(code.limit);
            [text_end, code.limit].iter().any(|&known| end.abs_diff(known) < 4)
        };
        self.text_end.is_none_or(ends_with_text)
            && self.samples.iter().all(|&(at, _)| (code.start..code.limit + 4).contains(&at))
            && (self.arcs.iter())
                .all(|&(_, callee, _)| follows_call(callee) || follows_call(callee.wrapping_add(1)))
    }

    pub fn into_profile(self, program: &Elf) -> RawProfile {
        let period_nanos = 1_000_000_000 / u64::from(self.samples_per_second.max(1));
        let mut addresses = Interner::default();
        let arcs = (self.arcs.iter())
            .map(|&(caller, callee, calls)| Arc {
                caller: addresses.add(caller),
                callee: addresses.add(callee.saturating_sub(1)),
                calls: calls.into(),
                ..Arc::default()
            })
            .collect();
        let stacks = (self.samples.iter())
            .map(|&(address, samples)| Stack {
                frames: vec![addresses.add(address)],
                nanos: u64::from(samples) * period_nanos,
                ..Stack::default()
            })
            .collect();
        let locations = (addresses.into_values().into_iter())
            .map(|address| Location { mapping: Some(0), address, frames: Vec::new() })
            .collect();
        let info = RunInfo {
            command: program.path.display().to_string(),
            period_nanos,
            samples: self.samples.iter().map(|&(_, samples)| u64::from(samples)).sum(),
            instrumented: true,
            counting: true,
            processes: 1,
            estimated: true,
            ..RunInfo::default()
        };
        RawProfile { info, mappings: vec![program.as_mapping()], locations, arcs, stacks }
    }
}
