//! Hints about the other files that a job or a family of processes has written.

use std::cmp::Reverse;
use std::fs;
use std::path::PathBuf;

use foldhash::HashMap;

use super::overlap::Given;
use crate::files;
use crate::model::Profile;
use crate::raw::RunInfo;
use crate::text::tell;
use crate::text::units::{count, counted};

/// From this many files of one program on, `RGMON_MERGE` is worth knowing of.
const MANY_FILES: usize = 200;
/// How many of the newest files are opened to see whether other ranks wrote them.
const MOST_FILES_OPENED: usize = 20;

/// The `rgmon.PID.pb` and `rgmon.rest.pb` files in the current folder, numbered ones included.
pub fn files_here() -> Vec<PathBuf> {
    let is_member = |name: &str| {
        let middle = name.strip_prefix("rgmon.").and_then(|rest| rest.strip_suffix(".pb"));
        let is_ours = |part: &str| part == "rest" || part.parse::<u32>().is_ok();
        middle.is_some_and(|middle| middle.split('.').all(is_ours))
    };
    let names = fs::read_dir(".").into_iter().flatten().flatten().map(|entry| entry.file_name());
    names.filter(|name| name.to_str().is_some_and(is_member)).map(PathBuf::from).collect()
}

/// Prints a hint if other processes of the same run have left files beside `rgmon.pb`.
pub fn hint_at_family(profile: &Profile) {
    let info = &profile.info;
    if profile.processes_left_out > 0 {
        return;
    }
    let mut files: Vec<_> =
        files_here().into_iter().map(|it| (files::modified_nanos(&it), it)).collect();
    files.sort_by_key(|file| Reverse(file.0));
    let is_of_other_rank = |(_, path): &(_, PathBuf)| {
        RunInfo::read(path).and_then(|it| it.rank).is_some_and(|rank| Some(rank) != info.rank)
    };
    if let Some(rank) = info.rank
        && files.iter().take(MOST_FILES_OPENED).any(is_of_other_rank)
    {
        return tell(format_args!(
            "this is rank {rank} alone, and other ranks wrote here too; `rgmon report --processes \
             rgmon.*.pb` reads the whole job"
        ));
    }
    let own = info.pid.map(|pid| PathBuf::from(format!("rgmon.{pid}.pb")));
    files.retain(|(modified, path)| {
        Some(path) != own.as_ref() && *modified >= Some(info.start_nanos)
    });
    if !files.is_empty() && info.processes <= 1 {
        let others = counted(files.len() as u64, "other process", "other processes");
        tell(format_args!("{others} wrote here too; `rgmon report rgmon.*.pb` sums the family"));
    }
}

/// Tells of `RGMON_MERGE` if one program's processes wrote very many of the files. Ranks are not
/// counted, as their files are how they are kept apart.
pub fn hint_at_merging(files: &[Given]) {
    let mut by_program = HashMap::<&str, usize>::default();
    for given in files {
        let program = match &given.info {
            Some(info) if info.named || info.rank.is_some() || info.processes > 1 => continue,
            Some(info) => crate::raw::program_of(&info.command),
            None if given.is_gmon_out => "",
            None => continue,
        };
        *by_program.entry(program).or_default() += 1;
    }
    if let Some(most) = by_program.into_values().max().filter(|most| *most >= MANY_FILES) {
        tell(format_args!(
            "{} of these files are of one family; with RGMON_MERGE=1, its processes add their \
             profiles to one pair of files instead",
            count(most as u64)
        ));
    }
}
