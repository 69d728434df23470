//! Reads `gmon.out`, ours or glibc's, and writes sums of it.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use object::{LittleEndian, U16Bytes, U32Bytes, U64Bytes};

use crate::binary::elf::Elf;
use crate::binary::x86_64;
use crate::interner::Interner;
use crate::raw::{Arc, Location, RawProfile, RunInfo, Stack};

pub const MAGIC: &[u8] = b"gmon";
const VERSION: u32 = 1;
const HEADER_SPARE_BYTES: usize = 12;
const DIMENSION: &[u8; 16] = b"seconds\0\0\0\0\0\0\0\0s";
const HISTOGRAM: u8 = 0;
const ARC: u8 = 1;
const BASIC_BLOCKS: u8 = 2;
const CUT_SHORT: &str = "the file is cut short";

/// The records of one `gmon.out` or the sum of several, at link-time addresses.
#[derive(Debug, Default, PartialEq)]
pub struct Gmon {
    /// The samples in each bin that has any.
    histograms: BTreeMap<Shape, BTreeMap<u32, u64>>,
    samples_per_second: u32,
    /// Caller, callee and calls. A pair of ends may repeat.
    arcs: Vec<(u64, u64, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Shape {
    low: u64,
    high: u64,
    bins: u32,
}

impl Shape {
    /// glibc's one histogram ends with the program's text; ours have fixed ranges and finer bins.
    fn text_end(self) -> Option<u64> {
        (self.high - self.low != 2 * u64::from(self.bins)).then_some(self.high)
    }

    /// profil(3) finds a bin with a 16-bit fraction, so bins are not quite of equal width.
    fn middle_of(self, bin: u32) -> u64 {
        let scale = 2.0 * self.bins as f32 / (self.high - self.low) as f32 * 65536.0;
        let start_of = |bin: u64| 2 * (bin << 16).div_ceil((scale as u64).clamp(1, 65536));
        self.low.saturating_add(start_of(bin.into()).midpoint(start_of(u64::from(bin) + 1)))
    }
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
        ensure!(version == VERSION, "it is a gmon.out of version {version}, and only 1 is known");
        fields.next::<u8>(HEADER_SPARE_BYTES)?;
        ensure!(!fields.0.is_empty(), CUT_SHORT);
        let mut gmon = Self::default();
        while let Ok(&[tag]) = fields.next::<u8>(1) {
            match tag {
                HISTOGRAM => gmon.read_histogram(&mut fields)?,
                ARC => gmon.arcs.push((fields.u64()?, fields.u64()?, fields.u32()?.into())),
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
        fields.next::<u8>(DIMENSION.len())?;
        let bins = fields.next::<U16Bytes<LittleEndian>>(count as usize)?;
        ensure!(low <= high, "it is damaged: a histogram ends before it starts");
        ensure!(rate > 0, "it is damaged: a histogram has no sampling rate");
        let rates_agree = [0, rate].contains(&self.samples_per_second);
        ensure!(rates_agree, "its histograms have different sampling rates");
        self.samples_per_second = rate;
        let histogram = self.histograms.entry(Shape { low, high, bins: count }).or_default();
        for (bin, samples) in (0..count).zip(bins.iter().map(|it| it.get(LittleEndian))) {
            if samples > 0 {
                *histogram.entry(bin).or_default() += u64::from(samples);
            }
        }
        Ok(())
    }

    /// Adds another profile of the same program.
    pub fn add(&mut self, other: Self) {
        self.samples_per_second = self.samples_per_second.max(other.samples_per_second);
        for (shape, bins) in other.histograms {
            let histogram = self.histograms.entry(shape).or_default();
            for (bin, samples) in bins {
                *histogram.entry(bin).or_default() += samples;
            }
        }
        self.arcs.extend(other.arcs);
        self.arcs.sort();
        self.arcs.dedup_by(|next, kept| {
            let is_same = (next.0, next.1) == (kept.0, kept.1);
            kept.2 += if is_same { next.2 } else { 0 };
            is_same
        });
    }

    /// Records are repeated where a figure outgrows its field.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = [MAGIC, &VERSION.to_le_bytes(), &[0; HEADER_SPARE_BYTES]].concat();
        let field = u64::from(u16::MAX);
        for (shape, bins) in &self.histograms {
            let records = bins.values().max().map_or(1, |most| most.div_ceil(field));
            for written in (0..records).map(|record| record * field) {
                bytes.push(HISTOGRAM);
                bytes.extend([shape.low, shape.high].map(u64::to_le_bytes).concat());
                bytes.extend([shape.bins, self.samples_per_second].map(u32::to_le_bytes).concat());
                bytes.extend(DIMENSION);
                let left = |bin| bins.get(&bin).map_or(0, |all| all.saturating_sub(written));
                bytes.extend(
                    (0..shape.bins).flat_map(|bin| (left(bin).min(field) as u16).to_le_bytes()),
                );
            }
        }
        // gprof rejects a file without any arc.
        let arcs = if self.arcs.is_empty() { &[(0, 0, 0)][..] } else { &self.arcs };
        let field = u64::from(u32::MAX);
        for &(caller, callee, calls) in arcs {
            for written in (0..calls.max(1)).step_by(field as usize) {
                bytes.push(ARC);
                bytes.extend([caller, callee].map(u64::to_le_bytes).concat());
                bytes.extend(((calls - written).min(field) as u32).to_le_bytes());
            }
        }
        bytes
    }

    /// Addresses, and the number of samples around each.
    fn samples(&self) -> impl Iterator<Item = (u64, u64)> {
        self.histograms.iter().flat_map(|(shape, bins)| {
            bins.iter().map(|(&bin, &samples)| (shape.middle_of(bin), samples))
        })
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
        self.histograms.keys().filter_map(|shape| shape.text_end()).all(ends_with_text)
            && self
                .samples()
                .all(|(at, _)| (code.start..code.limit.saturating_add(4)).contains(&at))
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
                calls,
                ..Arc::default()
            })
            .collect();
        let stacks = self
            .samples()
            .map(|(address, samples)| Stack {
                frames: vec![addresses.add(address)],
                nanos: samples.saturating_mul(period_nanos),
                ..Stack::default()
            })
            .collect();
        let locations = (addresses.into_values().into_iter())
            .map(|address| Location { mapping: Some(0), address, frames: Vec::new() })
            .collect();
        let info = RunInfo {
            command: program.path.display().to_string(),
            period_nanos,
            samples: self.samples().map(|(_, samples)| samples).sum(),
            instrumented: true,
            counting: true,
            processes: 1,
            estimated: true,
            ..RunInfo::default()
        };
        RawProfile { info, mappings: vec![program.as_mapping()], locations, arcs, stacks }
    }
}
