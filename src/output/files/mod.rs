//! Gives a profile to `rgmon run`, or else writes its files to the first place that takes them, and
//! remembers which are ours.

mod atomic;
mod lock;
mod merged;
mod merged_gmon;
mod names;

use core::fmt::Write;

use super::{encode, hand_in};
use crate::guard::Guard;
use crate::os::message::{Brief, Lossy};
use crate::os::{Errno, Path, Result, Text, clock, file};
use crate::profile::Profile;
use crate::store::Buffer;
use crate::{family, settings, state};
use atomic::{Content, Identity};
use merged::Shares;
use names::{Format, Name, Place, Style};

/// Ends the search for a free name on a file system that calls every name taken.
const LAST_NUMBER: u32 = 1_000_000;

/// The situation of the process that writes, which decides the names of its files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Writer {
    Alone,
    /// It has forked, was forked, or has a rank.
    InFamily,
    AboutToExec,
}

/// A file that this process has written, and may replace or remove.
#[derive(Clone, Copy)]
struct Written {
    name: Name,
    number: u32,
    /// `None` where a sandbox would not tell.
    identity: Option<Identity>,
}

pub struct Files {
    written: Buffer<Written>,
    shares: Shares,
    /// The process's first write settles this, so that it is never both in the rest and outside it.
    is_in_rest: Option<bool>,
}

/// Creates `RGMON_DIR`, if that is set. A run's folder is missing only among other mounts, where the
/// command would not see one that we made.
pub fn make_chosen_folder() {
    if let (Some(folder), None) = (settings::get().folder, settings::get().run) {
        file::make_folders(folder);
    }
}

impl Files {
    pub const fn new() -> Self {
        Self { written: Buffer::new(), shares: Shares::new(), is_in_rest: None }
    }

    pub fn has_written(&self) -> bool {
        self.is_in_rest.is_some()
    }

    pub fn write(&mut self, guard: &Guard, profile: Profile, writer: Writer) -> Result {
        let mut is_out_of_reach = false;
        if let Some(run) = settings::get().run.as_ref().filter(|_| self.is_in_rest != Some(true)) {
            match hand_in::send_profile(guard, run, profile) {
                Ok(()) => {
                    self.is_in_rest = Some(false);
                    self.remove_where(|name| name.region == profile.region);
                    return Ok(());
                }
                Err(error) => is_out_of_reach = error == hand_in::OUT_OF_REACH,
            }
        }
        self.is_in_rest.get_or_insert_with(|| belongs_in_rest(profile));
        let mut trouble = Text::new();
        // Otherwise the command takes the file in, or has said where a daemon writes.
        if is_out_of_reach && !family::is_child() {
            let _ = write!(trouble, "process {} cannot reach `rgmon run`", state::pid());
        }
        let outcome = self.write_anywhere(guard, profile, writer, &mut trouble);
        let is_astray = settings::get().run.is_some()
            && self.is_in_rest == Some(false)
            && !trouble.bytes().is_empty();
        if !profile.is_dump && (outcome.is_err() || is_astray) {
            family::note_missing();
        }
        outcome
    }

    /// `trouble` is why the user must be told of the place, if there is a reason already.
    fn write_anywhere(
        &mut self,
        guard: &Guard,
        profile: Profile,
        writer: Writer,
        trouble: &mut Text<700>,
    ) -> Result {
        let (mut path, mut first_error) = (Path::new(), None);
        for place in names::places() {
            if place.is_daemons_root() {
                if trouble.bytes().is_empty() {
                    trouble.push(b"the current folder is /");
                }
                continue;
            }
            let mut write_all =
                |path: &mut Path| self.write_to(guard, profile, writer, place, path);
            let mut outcome = write_all(&mut path);
            if outcome == Err(Errno::MISSING) {
                place.prepare();
                outcome = write_all(&mut path);
            }
            match outcome {
                Ok(()) if trouble.bytes().is_empty() => return Ok(()),
                Ok(()) => {
                    tell_where(trouble.bytes(), place, &mut path);
                    return Ok(());
                }
                Err(error) if first_error.is_none() => {
                    first_error = Some(error);
                    trouble.truncate(0);
                    if settings::get().run.is_some() {
                        let _ = write!(
                            trouble,
                            "process {} cannot reach `rgmon run`, and ",
                            state::pid()
                        );
                    }
                    let _ = write!(trouble, "cannot write {}: {error}", Brief(path.bytes()));
                }
                Err(_) => {}
            }
        }
        warn_once!("{}; no other folder would take the profile", Lossy(trouble.bytes()));
        Err(first_error.unwrap_or(Errno::MISSING))
    }

    /// Leaves in `path` the last file that it tried.
    fn write_to(
        &mut self,
        guard: &Guard,
        profile: Profile,
        writer: Writer,
        place: Place,
        path: &mut Path,
    ) -> Result {
        let (settings, region) = (settings::get(), profile.region);
        let mut merge_failure = Text::<512>::new();
        if settings.merge || self.is_in_rest == Some(true) {
            let style = if settings.merge { Style::Plain } else { Style::Rest };
            let sum = Name { place, region, format: Format::Pprof, style };
            match self.shares.merge(guard, profile, sum, path) {
                Ok(()) => {
                    self.remove_where(|name| name.region == region);
                    return Ok(());
                }
                Err(error) => drop(write!(merge_failure, "{}: {error}", Brief(path.bytes()))),
            }
        }
        let styles: &[Style] = match writer {
            Writer::AboutToExec => &[Style::Exec],
            _ if place.prefix.is_some() || settings.merge || settings.run.is_some() => {
                &[Style::Pid]
            }
            Writer::InFamily => &[Style::Pid, Style::Plain],
            Writer::Alone => &[Style::Plain],
        };
        for &style in styles {
            let name = |format| Name { place, region, format, style };
            if settings.formats.pprof {
                self.put(name(Format::Pprof), &|sink| encode::pprof(guard, profile, sink), path)?;
            }
            if settings.formats.gmon {
                let is_one_of_many = style != Style::Plain && writer != Writer::Alone;
                let gmon: Content = &|sink| encode::gmon(guard, profile, is_one_of_many, sink);
                self.put(name(Format::Gmon), gmon, path)?;
            }
        }
        if settings.merge {
            let (failure, own) = (Lossy(merge_failure.bytes()), Brief(path.bytes()));
            warn_once!("cannot merge into {failure}; this process has files of its own, as {own}");
        }
        Ok(())
    }

    /// Writes one file. A name with a PID never replaces another process's file: it gets the first
    /// free number instead. Leaves the file's path in `path`, also if it fails.
    fn put(&mut self, name: Name, content: Content, path: &mut Path) -> Result {
        let index = self.written.iter().position(|written| written.name == name);
        let earlier = index.map(|index| self.written[index]);
        let first = earlier.map_or(u32::from(name.style == Style::Exec), |earlier| earlier.number);
        for number in first..LAST_NUMBER {
            name.path(number, path)?;
            let target = path.c_str()?;
            let found = file::status(target).map(Identity::of);
            let is_own =
                earlier.is_some_and(|earlier| earlier.number == number && earlier.may_be(found));
            let may_replace = name.style == Style::Plain || is_own;
            if found.is_ok() && !may_replace {
                continue;
            }
            let identity = match atomic::put(target, content, may_replace) {
                Err(Errno::EXISTS) if !may_replace => continue,
                outcome => outcome?,
            };
            match index {
                Some(index) => self.written[index] = Written { name, number, identity },
                None => drop(self.written.push(Written { name, number, identity })),
            }
            return Ok(());
        }
        Err(Errno::EXISTS)
    }

    /// Removes what was written in this role, and says if there was any. In a family `gmon.out`
    /// stays, as it is the others' too.
    pub fn remove(&mut self, writer: Writer) -> bool {
        self.remove_where(|name| match name.style {
            Style::Exec => writer == Writer::AboutToExec,
            Style::Pid => writer != Writer::AboutToExec,
            Style::Plain => writer == Writer::Alone,
            Style::Rest => false,
        })
    }

    #[inline(never)]
    fn remove_where(&mut self, is_doomed: impl Fn(Name) -> bool) -> bool {
        let (mut path, mut kept, before) = (Path::new(), 0, self.written.len());
        for index in 0..before {
            let written = self.written[index];
            if !is_doomed(written.name) {
                self.written[kept] = written;
                kept += 1;
            } else if written.name.path(written.number, &mut path).is_ok()
                && let Ok(path) = path.c_str()
                && written.may_be(file::status(path).map(Identity::of))
            {
                let _ = file::remove(path);
            }
        }
        self.written.truncate(kept);
        kept != before
    }
}

/// Whether a process whose first write is this one shares the files of its family's rest.
fn belongs_in_rest(profile: Profile) -> bool {
    let life = || clock::read(libc::CLOCK_REALTIME).unwrap_or(0).saturating_sub(profile.started);
    settings::get().has_rest && !profile.is_dump && !family::grants_own_files(life())
}

impl Written {
    /// Whether what is now at this file's path may still be the file that we wrote.
    fn may_be(&self, found: Result<Identity>) -> bool {
        match found {
            Ok(found) => self.identity.is_none_or(|own| own == found),
            Err(error) => error != Errno::MISSING,
        }
    }
}

/// Tells the user why the first choice of folder failed, and where the profile went.
#[inline(never)]
fn tell_where(trouble: &[u8], place: Place, path: &mut Path) {
    let mut whole = Path::new();
    if place.path(path).is_ok()
        && !path.bytes().starts_with(b"/")
        && file::current_folder(&mut whole).is_err()
    {
        whole.truncate(0);
        whole.push(b".");
    }
    let folder = whole.join(path.bytes()).bytes();
    let folder = folder.strip_suffix(b"/").filter(|rest| !rest.is_empty()).unwrap_or(folder);
    warn_once!("{}; the profile is in {}", Lossy(trouble), Brief(folder));
}
