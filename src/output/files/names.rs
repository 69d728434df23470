//! Where a profile's files may go, and what they are called there.

use core::fmt::Write;

use crate::os::{Errno, Path, Result, file, process};
use crate::{family, settings, state};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Folder {
    /// `RGMON_DIR`, or the folder of `rgmon run`.
    Chosen,
    /// Under `RGMON_MERGE`, the folder that the family was in at its first fork.
    Family,
    Current,
    /// The folder that the program started in.
    Starting,
    /// A private folder in `TMPDIR`.
    Temporary,
    /// A private folder in `/tmp`.
    SystemTemporary,
    /// The current folder even if that is `/`, as in a chroot that holds none of the others.
    CurrentAfterAll,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Place {
    folder: Folder,
    /// `GMON_OUT_PREFIX`, which is relative to the folder.
    pub prefix: Option<&'static [u8]>,
}

/// In the order to try them. As with glibc, a prefix that works nowhere is dropped.
pub fn places() -> impl Iterator<Item = Place> {
    use Folder::*;
    let settings = settings::get();
    let with = |prefix| {
        let folders =
            [Chosen, Family, Current, Starting, Temporary, SystemTemporary, CurrentAfterAll]
                .into_iter();
        folders
            .filter(|folder| *folder != Chosen || settings.folder.is_some())
            .filter(|folder| *folder != Family || family::folder().is_some())
            .map(move |folder| Place { folder, prefix })
    };
    let prefixed = settings.prefix.into_iter().flat_map(move |prefix| {
        let is_useful = move |place: &Place| !(place.is_temporary() && prefix.contains(&b'/'));
        with(Some(prefix)).filter(is_useful).take(if prefix.starts_with(b"/") {
            1
        } else {
            usize::MAX
        })
    });
    prefixed.chain(with(None))
}

impl Place {
    fn is_temporary(self) -> bool {
        matches!(self.folder, Folder::Temporary | Folder::SystemTemporary)
    }

    /// The prefix split after its last `/`: its folder, and the start of the file's name.
    fn prefix_parts(self) -> (&'static [u8], &'static [u8]) {
        let prefix = self.prefix.unwrap_or_default();
        prefix.split_at(prefix.iter().rposition(|byte| *byte == b'/').map_or(0, |slash| slash + 1))
    }

    /// True for the current folder of a daemon that has moved to `/`.
    #[inline(never)]
    pub fn is_daemons_root(self) -> bool {
        let mut current = Path::new();
        self.folder == Folder::Current
            && !self.prefix_parts().0.starts_with(b"/")
            && settings::get().starting_folder != Some(b"/")
            && file::current_folder(&mut current).is_ok()
            && current.bytes() == b"/"
    }

    /// Sets `path` to this place's folder. It is left empty for the current folder, whose absolute
    /// path may not work.
    pub fn path(self, path: &mut Path) -> Result {
        let (settings, (below, _)) = (settings::get(), self.prefix_parts());
        path.truncate(0);
        match self.folder {
            _ if below.starts_with(b"/") => {}
            Folder::Current | Folder::CurrentAfterAll => {}
            Folder::Chosen => drop(path.push(settings.folder.ok_or(Errno::MISSING)?)),
            Folder::Family => drop(path.push(family::folder().ok_or(Errno::MISSING)?)),
            Folder::Starting => drop(path.push(settings.starting_folder.ok_or(Errno::MISSING)?)),
            Folder::Temporary => {
                private_folder(path.push(settings.temporary_folder.ok_or(Errno::MISSING)?))?
            }
            Folder::SystemTemporary => private_folder(path.push(b"/tmp"))?,
        }
        path.join(below);
        Ok(())
    }

    /// Makes `RGMON_DIR` if this is it, and it is missing.
    pub fn prepare(self) {
        if self.folder == Folder::Chosen {
            super::make_chosen_folder();
        }
    }
}

/// Adds `rgmon-UID` to a folder that anyone may write in, and checks that nobody else has made it.
fn private_folder(path: &mut Path) -> Result {
    let uid = process::effective_uid()?;
    let _ = write!(path.join(b""), "rgmon-{uid}");
    let _ = file::make_folder(path.c_str()?, 0o700);
    let status = file::status(path.c_str()?)?;
    let is_private =
        status.st_uid == uid && status.st_mode & (libc::S_IFMT | 0o022) == libc::S_IFDIR;
    if is_private { Ok(()) } else { Err(Errno(libc::EACCES)) }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Gmon,
    Pprof,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// `gmon.out`. Each process replaces it, so the last writer wins.
    Plain,
    /// `gmon.out.PID`, and a number if that is another process's.
    Pid,
    /// `gmon.out.PID.N`.
    Exec,
    /// `gmon.out.rest`, and a number if that is another family's.
    Rest,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Name {
    pub place: Place,
    pub region: Option<&'static [u8]>,
    pub format: Format,
    pub style: Style,
}

impl Name {
    /// A number of 0 is left out.
    pub fn path(self, number: u32, path: &mut Path) -> Result {
        self.place.path(path)?;
        if let Some(region) = self.region {
            path.push(region).push(b".");
        }
        let (_, prefix) = self.place.prefix_parts();
        // A prefix that only names a folder makes a name only with a PID after it.
        let has_prefix =
            self.place.prefix.is_some() && (!prefix.is_empty() || self.style != Style::Plain);
        path.push(match self.format {
            Format::Gmon if has_prefix => prefix,
            Format::Gmon => b"gmon.out",
            Format::Pprof => b"rgmon",
        });
        if let Some(run) = &settings::get().run {
            let _ = write!(path, ".{}", run.tag);
        }
        let _ = match self.style {
            Style::Plain => Ok(()),
            Style::Pid | Style::Exec => write!(path, ".{}", state::pid()),
            Style::Rest => write!(path, ".rest"),
        };
        if number != 0 {
            let _ = write!(path, ".{number}");
        }
        if self.format == Format::Pprof {
            path.push(b".pb");
        }
        Ok(())
    }
}
