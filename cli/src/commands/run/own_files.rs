//! The files of the processes that did not hand their profiles in.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rgmon_common::hand_in::Tag;

use super::output;
use crate::binary::elf::Elf;
use crate::files;
use crate::formats::gmon::Gmon;
use crate::input::GPROF_FILE;
use crate::raw::RawProfile;

/// The last part of `GMON_OUT_PREFIX`, which is set for static programs. We cannot be preloaded into
/// those, so they run on the runtime that they were linked with.
pub const GMON_PREFIX: &str = "gmon";

fn files_in(folder: &Path, is_wanted: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let plain = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
    plain.filter(|it| it.file_name().to_str().is_some_and(&is_wanted)).map(|it| it.path()).collect()
}

/// The `rgmon.pb` files of the run with this tag. `folder` is where they are meant to be. A sandbox
/// may have only the current one.
pub fn profiles(tag: Tag, folder: &Path, prefix_folder: &Path) -> Vec<PathBuf> {
    let middle = format!("rgmon.{tag}.");
    let is_of_run = |name: &str| name.contains(&middle) && name.ends_with(".pb");
    let mut found = files_in(folder, is_of_run);
    if folder.canonicalize().ok() != Path::new(".").canonicalize().ok() {
        found.extend(files_in(Path::new("."), is_of_run));
    }
    found.extend(files_in(prefix_folder, |name| name.ends_with(".pb") && !name.starts_with('.')));
    found
}

/// The PIDs and the files of the static `-pg` programs that ran on glibc's runtime.
pub fn of_glibc(prefix_folder: &Path) -> Vec<(u32, PathBuf)> {
    let with_pid = |path: PathBuf| {
        let pid: u32 = path.extension()?.to_str()?.parse().ok()?;
        let is_alone = !prefix_folder.join(format!("rgmon.{pid}.pb")).exists();
        (is_alone && path.file_stem()? == GMON_PREFIX).then_some((pid, path))
    };
    files_in(prefix_folder, |_| true).into_iter().filter_map(with_pid).collect()
}

/// `None` unless `program` wrote it.
pub fn read_glibc_file(path: &Path, program: &Path) -> Option<RawProfile> {
    let program = Elf::open(program).ok()?;
    let gmon = Gmon::decode(&files::map(path).ok()?).ok().filter(|gmon| gmon.fits(&program))?;
    Some(gmon.into_profile(&program))
}

/// Saves such a file in `folder`, and returns the sentence that says so. It has no stacks, and so
/// cannot be summed with other profiles.
pub fn keep_glibc_file(pid: u32, path: &Path, folder: &Path) -> Result<String> {
    let kept = output::write_gmon_of(pid, &folder.join(GPROF_FILE), &files::read(path)?)?;
    Ok(format!(
        "process {pid} ran on glibc's runtime, as a static -pg program does, so this profile leaves \
         it out; its own is {}",
        kept.display()
    ))
}
