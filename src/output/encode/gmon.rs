//! gprof's `gmon.out`. All addresses are link-time ones.

use core::ops::Range;

use rgmon_common::format::{GMON_RANGE_BYTES, GMON_RATE};

use super::stream::{Sink, Stream};
use crate::os::{Result, clock::SECOND};
use crate::store::Buffer;

const HISTOGRAM: u8 = 0;
const ARC: u8 = 1;
/// The finest that gprof reads correctly.
const BIN_BYTES: u64 = 2;

/// Where the header has room that gprof ignores.
pub const SPARE_BYTES: Range<usize> = 8..20;
/// The rounding that gives the nearest whole tick.
pub const NEAREST: u8 = 128;

/// `times` are (address, nanoseconds), and `arcs` are (caller, callee, count). `rounding` is how many
/// 256ths of a tick are added to the total time before it is rounded down.
pub fn encode(
    code: Range<u64>,
    rounding: u8,
    times: impl Iterator<Item = (u64, u64)>,
    arcs: impl Iterator<Item = (u64, u64, u64)>,
    sink: Sink,
) -> Result {
    let mut file = Stream::new(sink)?;
    file.write(b"gmon")?;
    file.write(&1u32.to_ne_bytes())?;
    file.write(&[0; SPARE_BYTES.end - SPARE_BYTES.start])?;

    let mut ticks = to_ticks(times.filter(|(address, _)| code.contains(address)), rounding)?;
    let range_start = |address: u64| address - address % GMON_RANGE_BYTES;
    if ticks.is_empty() {
        // gprof wants a histogram even so.
        histogram(&mut file, range_start(code.start), &mut [])?;
    }
    for part in ticks.chunk_by_mut(|one, next| range_start(one.0) == range_start(next.0)) {
        while part.iter().any(|(_, left)| *left != 0) {
            histogram(&mut file, range_start(part[0].0), part)?;
        }
    }

    let mut has_arcs = false;
    for (caller, callee, mut count) in arcs {
        while count != 0 {
            let part = count.min(u32::MAX.into());
            arc(&mut file, caller, callee, part as u32)?;
            (count, has_arcs) = (count - part, true);
        }
    }
    if !has_arcs {
        // gprof refuses to show a call graph with no arc at all.
        arc(&mut file, 0, 0, 0)?;
    }
    file.flush()
}

/// Sorts by address and rounds to whole ticks. The rounding error is carried to the next address,
/// so that each function's total, and the program's, is right to within one tick.
fn to_ticks(
    mut times: impl Iterator<Item = (u64, u64)>,
    rounding: u8,
) -> Result<Buffer<(u64, u64)>> {
    let mut ticks = Buffer::new();
    times.try_for_each(|time| ticks.push(time))?;
    ticks.sort_unstable_by_key(|(address, _)| *address);
    let (mut nanos_so_far, mut ticks_so_far, mut kept) = (0, 0, 0);
    for index in 0..ticks.len() {
        let (address, nanos) = ticks[index];
        nanos_so_far += u128::from(nanos);
        let total = ((nanos_so_far * u128::from(GMON_RATE)
            + u128::from(SECOND / 256 * u64::from(rounding)))
            / u128::from(SECOND)) as u64;
        ticks[kept] = (address, total - ticks_so_far);
        kept += usize::from(total != ticks_so_far);
        ticks_so_far = total;
    }
    ticks.truncate(kept);
    Ok(ticks)
}

/// Writes the record of the range at `start`, and leaves in `ticks` what its bins could not hold.
fn histogram(file: &mut Stream, start: u64, ticks: &mut [(u64, u64)]) -> Result {
    let mut bins = [0u16; (GMON_RANGE_BYTES / BIN_BYTES) as usize];
    for (address, left) in ticks {
        let bin = &mut bins[((*address - start) / BIN_BYTES) as usize];
        let added = (*left).min((u16::MAX - *bin).into());
        *bin += added as u16;
        *left -= added;
    }
    file.write(&[HISTOGRAM])?;
    file.write(&start.to_ne_bytes())?;
    file.write(&(start + GMON_RANGE_BYTES).to_ne_bytes())?;
    file.write(&(bins.len() as u32).to_ne_bytes())?;
    file.write(&GMON_RATE.to_ne_bytes())?;
    file.write(b"seconds\0\0\0\0\0\0\0\0s")?;
    file.write(bins.map(u16::to_ne_bytes).as_flattened())
}

#[inline(always)]
fn arc(file: &mut Stream, caller: u64, callee: u64, count: u32) -> Result {
    let record = file.append(21)?;
    record[0] = ARC;
    record[1..9].copy_from_slice(&caller.to_ne_bytes());
    record[9..17].copy_from_slice(&callee.to_ne_bytes());
    record[17..].copy_from_slice(&count.to_ne_bytes());
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::super::stream::collect;
    use super::*;
    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;
    use std::collections::BTreeMap;

    const CODE: Range<u64> = 0x1001..0x24_003;

    /// Sums the records as gprof does: ticks by address, and calls by arc.
    fn read(mut file: &[u8]) -> (BTreeMap<u64, u64>, BTreeMap<(u64, u64), u64>) {
        let mut take = |size: usize| {
            let bytes = file.split_off(..size)?;
            Some(bytes.iter().take(8).rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
        };
        let (mut ticks, mut calls) = (BTreeMap::new(), BTreeMap::new());
        take(20);
        while let Some(tag) = take(1) {
            let (first, second, third) = (take(8).unwrap(), take(8).unwrap(), take(4).unwrap());
            if tag == 1 {
                *calls.entry((first, second)).or_insert(0) += third;
                continue;
            }
            assert_eq!((take(4), second - first), (Some(100), 2 * third));
            take(16);
            for (address, count) in
                (first..second).step_by(2).map(|address| (address, take(2).unwrap()))
            {
                if count != 0 {
                    *ticks.entry(address).or_insert(0) += count;
                }
            }
        }
        (ticks, calls)
    }

    proptest! {
        #![proptest_config(crate::seeded(16))]

        #[test]
        fn records_add_up_to_the_truth(
            times in vec((CODE, prop_oneof![0..20_000_000u64, 0..2000 * SECOND]), 0..40),
            arcs in btree_map((CODE, CODE), 1..1u64 << 35, 1..20),
        ) {
            let listed = arcs.iter().map(|((caller, callee), count)| (*caller, *callee, *count));
            let (ticks, calls) = read(&collect(|sink| encode(CODE, NEAREST, times.iter().copied(), listed, sink)));
            prop_assert_eq!(calls, arcs);
            for end in times.iter().map(|(address, _)| address / 2 * 2 + 2) {
                let nanos: u64 = times.iter().filter(|time| time.0 < end).map(|time| time.1).sum();
                let written: u64 = ticks.range(..end).map(|(_, count)| count).sum();
                prop_assert!(nanos.abs_diff(written * 10_000_000) <= 5_000_000);
            }
        }
    }
}
