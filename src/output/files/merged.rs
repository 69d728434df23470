//! The two files that a whole family adds to, under `RGMON_MERGE`.
//!
//! `rgmon.pb` holds the sum, and its lock covers both files.

use core::ffi::CStr;

use super::lock::{self, DAMAGED, EARLIER};
use super::merged_gmon;
use super::names::{Format, Name, Place, Style};
use crate::guard::Guard;
use crate::os::file::{self, AsFd, Locked};
use crate::os::{Errno, Path, Result, clock};
use crate::output::encode::{self, gzip};
use crate::output::sum::{MALFORMED, Share, Source, Stamp, Sum};
use crate::profile::Profile;
use crate::store::{Buffer, keep, mix};
use crate::{family, settings};

/// A process is kept apart while the sum stays under this size, since each later one must rewrite
/// all of it. The higher limit is for a rank or a family's first process, which matter most.
const APART_UP_TO: usize = 12 << 10;
const NOTABLE_APART_UP_TO: usize = 2 << 20;
/// What an arc and its two locations take in a profile, give or take.
const BYTES_OF_ARC: usize = 56;
/// A larger file is not read, and counts as foreign.
const LARGEST_SUM: usize = 1 << 30;
/// So often may another process get in first, or a file be set aside, before we give up.
const MOST_TRIES: usize = 16;

/// What this process has added to one sum. Its next write takes that out again.
struct Added {
    region: Option<&'static [u8]>,
    sum_id: u64,
    message: Buffer<u8>,
    is_apart: bool,
    next: Option<&'static mut Added>,
}

/// A list with an entry for the main profile and for each region, once they have been written.
pub struct Shares(Option<&'static mut Added>);

impl Shares {
    pub const fn new() -> Self {
        Self(None)
    }

    /// Brings this process's share of the family's files in `place` up to date. If it fails, the sum
    /// is as it was, and `path` names it.
    #[inline(never)]
    pub fn merge(
        &mut self,
        guard: &Guard,
        profile: Profile,
        place: Place,
        path: &mut Path,
    ) -> Result {
        let name = |format| Name { place, region: profile.region, format, style: Style::Plain };
        name(Format::Pprof).path(0, path)?;
        let mut message = Buffer::new();
        message.make_room(profile.contents.most_arcs() * BYTES_OF_ARC)?;
        encode::bare_pprof(guard, profile, &mut |bytes| message.extend(bytes))?;
        let added = self.entry(profile.region)?;
        for _ in 0..MOST_TRIES {
            if let Some(done) = try_merge(path.c_str()?, name(Format::Gmon), added, &message)? {
                (added.sum_id, added.is_apart) = done;
                added.message = message;
                return Ok(());
            }
        }
        Err(Errno(libc::EBUSY))
    }

    fn entry(&mut self, region: Option<&'static [u8]>) -> Result<&mut Added> {
        let mut link = &mut self.0;
        while link.as_ref().is_some_and(|entry| entry.region != region) {
            link = &mut link.as_mut().ok_or(Errno::INVALID)?.next;
        }
        if link.is_none() {
            let message = Buffer::new();
            *link = Some(keep(Added { region, sum_id: 0, message, is_apart: false, next: None })?);
        }
        link.as_deref_mut().ok_or(Errno::INVALID)
    }
}

/// Returns the sum's id, and whether the process is kept apart in it. `None` asks for another try.
fn try_merge(
    path: &CStr,
    gmon: Name,
    before: &Added,
    message: &[u8],
) -> Result<Option<(u64, bool)>> {
    let own = Source::parse(message)?;
    let old_lock = lock::acquire(path)?;
    let mut old_bytes = Buffer::new();
    let old = match old_lock.as_ref().map(|file| read_sum(file, &mut old_bytes)).transpose() {
        Err(MALFORMED) => return lock::set_aside(path, DAMAGED).map(|()| None),
        old => old?,
    };
    let job = family::job();
    let now = clock::read(libc::CLOCK_REALTIME)?;
    let id = match old.as_ref().map(|(_, stamp)| *stamp) {
        Some(old) if old.job != job.id && old.merged < job.began => {
            return lock::set_aside(path, EARLIER).map(|()| None);
        }
        Some(old) => old.id,
        None => mix(job.id ^ now) | 1,
    };
    let old = old.as_ref().map(|(source, _)| source);

    let earlier = (before.sum_id == id).then(|| Source::parse(&before.message)).transpose()?;
    let withdrawn = earlier.as_ref().map(|source| Share { source, is_apart: before.is_apart });
    let is_notable = settings::get().rank.is_some() || family::is_founder();
    let limit = if is_notable { NOTABLE_APART_UP_TO } else { APART_UP_TO };
    let fits = old.map_or(0, |old| old.message.len()) + message.len() <= limit;
    let is_apart = withdrawn.map_or(fits, |share| share.is_apart);
    let sum = match Sum::new(old, withdrawn, Share { source: &own, is_apart }) {
        Err(MALFORMED) if old.is_some() => return lock::set_aside(path, DAMAGED).map(|()| None),
        sum => sum?,
    };

    let stamp = Stamp { id, job: job.id, merged: now };
    let content = |sink: encode::Sink| sum.encode_pprof(stamp, sink);
    let _new_lock = match lock::publish(path, old_lock.is_some(), &content, |_| Ok(())) {
        Err(Errno::EXISTS) if old_lock.is_none() => return Ok(None),
        published => published?,
    };
    drop(old_lock);
    if settings::get().formats.gmon {
        merged_gmon::write(&sum, id, gmon);
    }
    Ok(Some((id, is_apart)))
}

/// Fails with `MALFORMED` if the file is no whole sum.
fn read_sum<'a>(file: &Locked, room: &'a mut Buffer<u8>) -> Result<(Source<'a>, Stamp)> {
    let size = file::status_of_open(file.0.as_fd())?.st_size as usize;
    let bytes =
        room.extend_with(Some(size).filter(|it| *it <= LARGEST_SUM).ok_or(MALFORMED)?, 0)?;
    let length = file::read(&file.0, bytes)?;
    let source = Source::parse(gzip::unwrap(&mut bytes[..length]).ok_or(MALFORMED)?)?;
    Stamp::of(&source).ok_or(MALFORMED).map(|stamp| (source, stamp))
}
