//! Profiles that have a sample at every address of a program, so that no function is missed and no
//! time is spent.

use std::path::Path;

use rgmon_cli::binary::Symbolizer;
use rgmon_cli::binary::elf::Elf;
use rgmon_cli::model::{Options, Profile};
use rgmon_cli::raw::{Location, RawProfile, Stack};

/// A stack for every `step`th byte of code, without names.
pub fn unnamed(program: &Path, step: usize) -> RawProfile {
    let mapping = Elf::open(program).unwrap().as_mapping();
    let addresses = (mapping.start..mapping.limit).step_by(step);
    let location = |address| Location { mapping: Some(0), address, ..Location::default() };
    let locations: Vec<Location> = addresses.map(location).collect();
    let stack = |index| Stack { frames: vec![index], nanos: 1, ..Stack::default() };
    let stacks = (0..locations.len()).map(stack).collect();
    RawProfile { mappings: vec![mapping], locations, stacks, ..RawProfile::default() }
}

/// The model, after the names have been through a file.
pub fn model(program: &Path, options: &Options) -> Profile {
    let mut raw = unnamed(program, 1);
    Symbolizer::default().name(&mut raw);
    Profile::new(&RawProfile::decode(&raw.encode()).unwrap(), options)
}

/// The sorted names of the rows that hold any of `words`.
pub fn rows_with(profile: &Profile, words: &[&str]) -> Vec<String> {
    let names = profile.functions.iter().map(|function| function.name.clone());
    let mut names: Vec<_> = names.filter(|name| words.iter().any(|it| name.contains(it))).collect();
    names.sort();
    names
}
