//! Where a run's profiles go. The ranks of a job each run `rgmon run`, on any number of hosts, and
//! write to one folder at once. None may replace another's file.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, io};

use anyhow::{Result, anyhow, ensure};
use rgmon_common::format::{self, RANK_VARIABLES};
use rustix::fs::Access;

use crate::files;
use crate::formats::gmon::{self, Gmon};
use crate::input::{DEFAULT_FILE, GPROF_FILE, OLD_FILE};
use crate::raw::{RawProfile, RunInfo};
use crate::text::tell;

/// Only ranks below this give the messages that every rank of a job would give.
const TALKING_RANKS: u32 = 4;

/// The sum of a run's processes, for the whole run or for one region.
pub struct Collected {
    /// What comes before the file names.
    pub prefix: String,
    pub profile: RawProfile,
    pub gmon: Option<Gmon>,
}

pub struct Output {
    /// The argument of `-o`.
    template: Option<PathBuf>,
    pub rank: Option<u32>,
    /// An absolute path, for the files of processes that cannot reach us.
    pub folder: PathBuf,
    /// When we started, and when the files that we may replace had last been changed by then.
    started: SystemTime,
    found: Vec<(PathBuf, Option<SystemTime>)>,
}

/// The rank that a launcher has given this process.
fn own_rank() -> Option<u32> {
    format::rank(|name| env::var(name).ok())
}

/// Where the runtime itself would have written.
fn default_folder() -> PathBuf {
    env::var_os("RGMON_DIR").unwrap_or_default().into()
}

/// Replaces `%%`, and each `%` and letter for which `value` has something.
fn expand(template: &Path, mut value: impl FnMut(u8) -> Option<String>) -> PathBuf {
    let (mut rest, mut expanded) = (template.as_os_str().as_bytes(), Vec::new());
    while let [first, after @ ..] = rest {
        let replacement = match rest {
            [b'%', b'%', ..] => Some("%".into()),
            [b'%', letter, ..] => value(*letter),
            _ => None,
        };
        expanded.extend(replacement.as_ref().map_or(&[*first][..], |text| text.as_bytes()));
        rest = &after[usize::from(replacement.is_some())..];
    }
    OsString::from_vec(expanded).into()
}

fn has_placeholder(template: &Path, wanted: u8) -> bool {
    let mut is_found = false;
    expand(template, |letter| {
        is_found |= letter == wanted;
        None
    });
    is_found
}

/// `path` with `.part` before its extension.
fn with_part(path: &Path, part: impl std::fmt::Display) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!(".{part}"));
    if let Some(extension) = path.extension() {
        name.push(".");
        name.push(extension);
    }
    path.with_file_name(name)
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::symlink_metadata(path).and_then(|it| it.modified()).ok()
}

/// Writes a `gmon.out` under the name that the runtime gives to that of process `pid`.
pub fn write_gmon_of(pid: u32, path: &Path, bytes: &[u8]) -> Result<PathBuf> {
    files::write_new(bytes, |number| match number {
        0 => path.with_added_extension(pid.to_string()),
        _ => path.with_added_extension(format!("{pid}.{number}")),
    })
}

/// Writes to `path`, or else to the first free one of its numbered names.
fn write_numbered(path: &Path, bytes: &[u8]) -> Result<PathBuf> {
    files::write_new(
        bytes,
        |number| if number == 0 { path.into() } else { with_part(path, number) },
    )
}

impl Output {
    /// Checks the place now, so that a long run is not lost to a bad path.
    pub fn new(template: Option<PathBuf>, is_quiet: bool) -> Result<Self> {
        let mut output = Self {
            template,
            rank: own_rank(),
            folder: PathBuf::new(),
            started: SystemTime::now(),
            found: Vec::new(),
        };
        for path in [output.path(0), default_folder().join(GPROF_FILE)] {
            let time = modified(&path);
            output.found.push((path, time));
        }
        if output.uses(b'r') && output.rank.is_none() && !is_quiet {
            tell(format_args!(
                "%r stands for 0, as no launcher has set any of {}",
                RANK_VARIABLES.join(", ")
            ));
        }
        let path = output.path(0);
        // A folder that is named after the PID can only be made once that is known.
        let other = output.path(1);
        let mut folders = files::folder_of(&path).ancestors();
        let folder = folders.find(|it| other.starts_with(it)).filter(|it| *it != Path::new(""));
        let folder = folder.unwrap_or(Path::new("."));
        let check = || -> io::Result<()> {
            fs::create_dir_all(folder)?;
            let target = if files::is_special(&path) { &path } else { folder };
            Ok(rustix::fs::access(target, Access::WRITE_OK)?)
        };
        check().map_err(|error| {
            anyhow!(
                "cannot write {}: {}; choose a place with -o",
                path.display(),
                files::cause(&error)
            )
        })?;
        let is_program = files::map(&path).is_ok_and(|bytes| bytes.starts_with(b"\x7fELF"));
        ensure!(!is_program, "{} is a program; -o names the profile to write", path.display());
        output.folder =
            std::path::absolute(if files::is_special(&path) { Path::new(".") } else { folder })?;
        Ok(output)
    }

    fn uses(&self, placeholder: u8) -> bool {
        self.template.as_ref().is_some_and(|it| has_placeholder(it, placeholder))
    }

    /// What `-o` says, with the placeholders filled in.
    fn chosen(&self, pid: u32) -> Option<PathBuf> {
        let value = |letter| match letter {
            b'p' => Some(pid.to_string()),
            b'r' => Some(self.rank.unwrap_or(0).to_string()),
            b'h' => Some(rustix::system::uname().nodename().to_string_lossy().replace('/', "_")),
            _ => None,
        };
        self.template.as_ref().map(|template| expand(template, value))
    }

    /// Whether the files have their usual names, as they do if `-o` gives a folder.
    fn has_usual_names(&self, pid: u32) -> bool {
        self.chosen(pid).is_none_or(|path| path.is_dir())
    }

    fn path(&self, pid: u32) -> PathBuf {
        let path = self.chosen(pid).unwrap_or_else(default_folder);
        if self.has_usual_names(pid) { path.join(DEFAULT_FILE) } else { path }
    }

    /// A pattern for the shell that matches the files of all ranks.
    pub fn pattern_for_job(&self, pid: u32) -> PathBuf {
        let any = |letter| b"prh".contains(&letter).then(|| "*".into());
        let pattern = self.template.as_ref().map_or_else(default_folder, |it| expand(it, any));
        if self.has_usual_names(pid) {
            return with_part(&pattern.join(DEFAULT_FILE), "*");
        }
        let mut name = pattern.file_stem().unwrap_or_default().to_owned();
        if !self.uses(b'r') && !name.as_bytes().ends_with(b"*") {
            name.push("*");
        }
        pattern.extension().into_iter().for_each(|it| name.extend([".".as_ref(), it]));
        pattern.with_file_name(name)
    }

    /// Writes the files of the whole run or of one region, and returns their paths.
    pub fn save(&self, Collected { prefix, profile, gmon }: &Collected) -> Result<Vec<PathBuf>> {
        let pid = profile.info.pid.unwrap_or(0);
        let mut path = self.path(pid);
        if !prefix.is_empty() {
            let mut name = OsString::from(prefix);
            path = if files::is_special(&path) { DEFAULT_FILE.into() } else { path };
            name.push(path.file_name().unwrap_or_default());
            path.set_file_name(name);
        }
        // If this fails, so does the write, and that names the cause.
        let _ = fs::create_dir_all(files::folder_of(&path));
        let bytes = profile.encode();
        let mut written = Vec::new();
        match self.rank {
            _ if files::is_special(&path) => written.push(replace(path, &bytes)?),
            Some(_) if self.has_usual_names(pid) => {
                let own = write_numbered(&with_part(&path, pid), &bytes)?;
                written.extend([self.replace_with_care(path, &bytes, pid)?, own]);
            }
            _ if self.uses(b'p') => written.push(write_numbered(&path, &bytes)?),
            Some(rank) if !self.uses(b'r') => written.push(write_as_rank(path, &bytes, rank)?),
            Some(_) => written.push(replace(path, &bytes)?),
            None => written.push(self.replace_with_care(path, &bytes, pid)?),
        }
        if let Some(gmon) = gmon {
            let (path, bytes) =
                (default_folder().join(format!("{prefix}{GPROF_FILE}")), gmon.encode());
            let outcomes = match self.rank {
                Some(_) => vec![replace(path.clone(), &bytes), write_gmon_of(pid, &path, &bytes)],
                None => vec![self.replace_with_care(path, &bytes, pid)],
            };
            for outcome in outcomes {
                written.extend(outcome.map_err(|error| tell(format_args!("{error:#}"))));
            }
        }
        Ok(written)
    }

    /// Replaces the file at `path`. One that was written while we ran is kept under a name with a
    /// PID, and an earlier `rgmon.pb` as `rgmon.pb.old`.
    fn replace_with_care(&self, path: PathBuf, bytes: &[u8], pid: u32) -> Result<PathBuf> {
        if files::is_special(&path) {
            return replace(path, bytes);
        }
        for displaced in files::displace(&path, bytes)? {
            let info = RunInfo::read(&displaced).unwrap_or_default();
            // The ranks of a job take turns at this name, and each has a file of its own too.
            let is_spare = self.rank.is_some() && info.rank.is_some();
            if !is_spare && self.is_recent(&path, modified(&displaced)) {
                let (pid, bytes) = (info.pid.unwrap_or(pid), files::read(&displaced)?);
                let kept = match bytes.starts_with(gmon::MAGIC) {
                    true => write_gmon_of(pid, &path, &bytes)?,
                    false => write_numbered(&with_part(&path, pid), &bytes)?,
                };
                let (path, kept) = (path.display(), kept.display());
                tell(format_args!(
                    "another run wrote {path} during this one; that file is now {kept}"
                ));
            } else if !is_spare && self.template.is_none() && path.ends_with(DEFAULT_FILE) {
                let old = path.with_file_name(OLD_FILE);
                if let Err(error) = fs::rename(&displaced, &old) {
                    let (old, kept, cause) =
                        (old.display(), displaced.display(), files::cause(&error));
                    tell(format_args!("cannot write {old}: {cause}; the profile before is {kept}"));
                    continue;
                }
            }
            let _ = fs::remove_file(displaced);
        }
        Ok(path)
    }

    /// Whether a file at `path` with this time of change was written since we started. A file
    /// server's clock may differ from ours, so that is used only for a region's files, whose names
    /// we could not know.
    fn is_recent(&self, path: &Path, modified: Option<SystemTime>) -> bool {
        match self.found.iter().find(|(known, _)| known == path) {
            Some((_, at_start)) => modified != *at_start,
            None => modified > Some(self.started),
        }
    }
}

fn replace(path: PathBuf, bytes: &[u8]) -> Result<PathBuf> {
    files::write_atomically(&path, bytes).map(|()| path)
}

/// Writes to a name that all ranks may have been given. One rank gets it, and each other adds its
/// rank to the name. What an earlier job of the same ranks wrote is replaced.
fn write_as_rank(path: PathBuf, bytes: &[u8], rank: u32) -> Result<PathBuf> {
    if files::write_if_free(&path, bytes)? {
        return Ok(path);
    }
    // The lock keeps two ranks from both replacing an old file. Some file systems have no locks.
    let lock = File::options().read(true).write(true).open(&path).ok();
    let is_replaced = lock.as_ref().filter(|file| file.lock().is_ok()).is_some_and(|file| {
        file.metadata().map(|it| it.ino()).ok() != fs::metadata(&path).map(|it| it.ino()).ok()
    });
    let holder = RunInfo::read(&path).and_then(|info| info.rank);
    if !is_replaced && holder.is_none_or(|holder| holder == rank) {
        return replace(path, bytes);
    }
    drop(lock);
    let own = replace(with_part(&path, format_args!("rank{rank}")), bytes)?;
    if rank < TALKING_RANKS {
        tell(format_args!(
            "{} holds another rank's profile, so that of rank {rank} is in {}; put %r in -o to \
             name each rank's file",
            path.display(),
            own.display()
        ));
    }
    Ok(own)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_placeholders_are_replaced() {
        let value = |letter| (letter == b'r').then(|| "%7".to_string());
        for (template, expanded) in [
            ("p.%r.pb", "p.%7.pb"),
            ("%%r%%%r", "%r%%7"),
            ("100%", "100%"),
            ("%x%%%", "%x%%"),
            ("%é", "%é"),
        ] {
            assert_eq!(expand(Path::new(template), value), Path::new(expanded));
        }
        assert!(
            has_placeholder(Path::new("%%%r"), b'r') && !has_placeholder(Path::new("%%r"), b'r')
        );
    }
}
