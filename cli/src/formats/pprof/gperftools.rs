//! Reads the CPU profile of gperftools, which is pprof's older format, as a pprof message.
//!
//! The file is 64-bit words: a header `0 3 0 PERIOD 0`, records `SAMPLES DEPTH ADDRESS…`, and the
//! record `0 1 0`. The text of `/proc/self/maps` follows.

use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result};
use procfs::FromRead;
use procfs::process::{MMPermissions, MMapPath, MemoryMaps};

use super::foreign::add;
use super::proto::{Location, Mapping, Profile, Sample, ValueType};
use crate::interner::Interner;

pub const MAGIC: [u8; 16] = (3u128 << 64).to_le_bytes();
const CUT_SHORT: &str = "the file is cut short";

pub fn decode(mut bytes: &[u8]) -> Result<Profile> {
    let mut word = || {
        let (word, rest) = bytes.split_first_chunk().context(CUT_SHORT)?;
        bytes = rest;
        anyhow::Ok(u64::from_le_bytes(*word))
    };
    let [_, _, _, period_micros, _] = [word()?, word()?, word()?, word()?, word()?];
    let mut message = Profile { period: period_micros as i64, ..Profile::default() };
    let mut addresses = Interner::default();
    loop {
        let (samples, depth) = (word()?, word()?);
        // All but the first are return addresses, which may lie past the end of their function.
        let mut location =
            |index| Ok(addresses.add(word()?.wrapping_sub(u64::from(index > 0))) as u64 + 1);
        let location_id = (0..depth).map(&mut location).collect::<Result<_>>()?;
        if samples == 0 {
            break;
        }
        message.sample.push(Sample { location_id, value: vec![samples as i64], label: Vec::new() });
    }

    add(&mut message, "");
    let [samples, cpu] = [("samples", "count"), ("cpu", "microseconds")].map(|(name, unit)| {
        ValueType { r#type: add(&mut message, name), unit: add(&mut message, unit) }
    });
    (message.sample_type, message.period_type) = (vec![samples], Some(cpu));
    add_mappings(&mut message, bytes);
    let mappings = &message.mapping;
    let location = |(address, id): (u64, u64)| {
        let last = mappings[..mappings.partition_point(|it| it.memory_start <= address)].last();
        let mapping_id = last.filter(|it| address < it.memory_limit).map_or(0, |it| it.id);
        Location { id, mapping_id, address, line: Vec::new() }
    };
    message.location = addresses.into_values().into_iter().zip(1..).map(location).collect();
    Ok(message)
}

/// They are in order of address, which puts the executable first.
fn add_mappings(message: &mut Profile, maps: &[u8]) {
    let lines = maps.split(|&byte| byte == b'\n').map(String::from_utf8_lossy);
    for map in lines.filter_map(|line| MemoryMaps::from_read(line.as_bytes()).ok()).flatten() {
        let path = match &map.pathname {
            MMapPath::Path(path) => path.as_os_str().as_bytes(),
            MMapPath::Vdso => rgmon_common::format::VDSO.as_bytes(),
            _ => continue,
        };
        if map.perms.contains(MMPermissions::EXECUTE) {
            let filename = add(message, path);
            message.mapping.push(Mapping {
                id: message.mapping.len() as u64 + 1,
                memory_start: map.address.0,
                memory_limit: map.address.1,
                file_offset: map.offset,
                filename,
                ..Mapping::default()
            });
        }
    }
}
