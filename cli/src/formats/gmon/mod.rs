//! `gmon.out`: ours, glibc's, and the `gmon.sum` that `gprof -s` writes. This file reads and
//! writes the records. [`program`] gives them their meaning, which takes the program.

mod bins;
mod from_profile;
mod program;

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use object::{LittleEndian, U16Bytes, U32Bytes, U64Bytes};

pub const MAGIC: &[u8] = b"gmon";
const VERSION: u32 = 1;
const HEADER_SPARE_BYTES: usize = 12;
const DIMENSION: &[u8; 16] = b"seconds\0\0\0\0\0\0\0\0s";
const HISTOGRAM: u8 = 0;
const ARC: u8 = 1;
const BASIC_BLOCKS: u8 = 2;
/// BSD's format has no magic word. It starts with two addresses, a size and this version.
const BSD_VERSION: u32 = 0x0005_1879;
const CUT_SHORT: &str = "the file is cut short";

/// The records of a `gmon.out`, at link-time addresses.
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

    /// The addresses of a bin. profil(3) finds it with a 16-bit fraction, so bins are not quite of
    /// equal width.
    fn range_of(self, bin: u32) -> Range<u64> {
        let scale = 2.0 * self.bins as f32 / (self.high - self.low) as f32 * 65536.0;
        let start_of = |bin: u64| {
            self.low.saturating_add(2 * (bin << 16).div_ceil((scale as u64).clamp(1, 65536)))
        };
        start_of(bin.into())..start_of(u64::from(bin) + 1)
    }
}

/// What is left to read, and how many bytes an address has.
struct Fields<'a>(object::Bytes<'a>, usize);

impl<'a> Fields<'a> {
    fn next<T: object::Pod>(&mut self, count: usize) -> Result<&'a [T]> {
        self.0.read_slice(count).ok().context(CUT_SHORT)
    }

    fn u32(&mut self) -> Result<u32> {
        Ok(self.next::<U32Bytes<_>>(1)?[0].get(LittleEndian))
    }

    fn address(&mut self) -> Result<u64> {
        match self.1 {
            4 => self.u32().map(u64::from),
            _ => Ok(self.next::<U64Bytes<_>>(1)?[0].get(LittleEndian)),
        }
    }
}

/// Whether the bytes start as a `gmon.out` of any system does.
pub fn is_gmon_out(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC) || is_bsd(bytes)
}

fn is_bsd(bytes: &[u8]) -> bool {
    let versions = [BSD_VERSION.to_le_bytes(), BSD_VERSION.to_be_bytes()];
    let mut fields = [4, 8].into_iter().filter_map(|size| bytes.get(2 * size + 4..)?.first_chunk());
    !bytes.starts_with(MAGIC) && fields.any(|field| versions.contains(field))
}

impl Gmon {
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        ensure!(
            !is_bsd(bytes),
            "it is a gmon.out from Windows (MinGW, Cygwin), BSD or an embedded system, and rgmon \
             reads Linux's; use the gprof of that system"
        );
        // Nothing in the header gives the size of an address.
        Self::decode_with(bytes, 8).or_else(|error| match Self::decode_with(bytes, 4) {
            Ok(_) => bail!("it is from a 32-bit program, and rgmon is for 64-bit ones"),
            Err(_) => Err(error),
        })
    }

    fn decode_with(bytes: &[u8], address_size: usize) -> Result<Self> {
        let mut fields = Fields(object::Bytes(bytes), address_size);
        ensure!(fields.next::<u8>(MAGIC.len())? == MAGIC, "it is not a gmon.out");
        match fields.u32()? {
            VERSION => {}
            swapped if swapped == VERSION.swap_bytes() => {
                bail!("it has big-endian byte order, and rgmon is for little-endian machines")
            }
            version => bail!("it is a gmon.out of version {version}, and only 1 is known"),
        }
        fields.next::<u8>(HEADER_SPARE_BYTES)?;
        ensure!(!fields.0.is_empty(), CUT_SHORT);
        let mut gmon = Self::default();
        while let Ok(&[tag]) = fields.next::<u8>(1) {
            match tag {
                HISTOGRAM => gmon.read_histogram(&mut fields)?,
                ARC => gmon.arcs.push((fields.address()?, fields.address()?, fields.u32()?.into())),
                BASIC_BLOCKS => {
                    let blocks = fields.u32()? as usize;
                    fields.next::<u8>(2 * address_size * blocks)?;
                }
                _ => bail!("it is damaged: a record has the tag {tag}"),
            }
        }
        gmon.arcs.retain(|&(_, _, calls)| calls > 0);
        Ok(gmon)
    }

    fn read_histogram(&mut self, fields: &mut Fields) -> Result<()> {
        let (low, high) = (fields.address()?, fields.address()?);
        let (count, rate) = (fields.u32()?, fields.u32()?);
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

    /// The addresses of each bin, and its number of samples.
    fn samples(&self) -> impl Iterator<Item = (Range<u64>, u64)> {
        self.histograms.iter().flat_map(|(shape, bins)| {
            bins.iter().map(|(&bin, &samples)| (shape.range_of(bin), samples))
        })
    }
}
