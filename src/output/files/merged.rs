//! The two files that many processes add to: a job's under `RGMON_MERGE`, or the rest of a family.
//!
//! The `rgmon.pb` holds the sum, and a turn at it covers both files.

use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;

use super::lock::{self, DAMAGED, EARLIER};
use super::merged_gmon;
use super::names::{Format, Name, Style};
use crate::guard::Guard;
use crate::os::file::{self, AsFd, Descriptor, OFlags};
use crate::os::{Errno, Path, Result, clock};
use crate::output::encode::{self, gzip};
use crate::output::sum::{MALFORMED, Member, Share, Source, Stamp, Sum};
use crate::profile::Profile;
use crate::store::{Buffer, keep, mix};
use crate::{family, settings};

/// A process may be kept apart while the sum stays under this size, since each later one must
/// rewrite all of it.
const APART_UP_TO: usize = 2 << 20;
/// What an arc and its two locations take in a profile, give or take.
const BYTES_OF_ARC: usize = 56;
/// A larger file is not read, and counts as foreign.
const LARGEST_SUM: usize = 1 << 30;
/// So many files may be in the way, or be set aside, before we give up.
const MOST_TRIES: usize = 1000;

/// What this process has added to one sum. Its next write takes that out again.
struct Added {
    region: Option<&'static [u8]>,
    /// `None` until it has added anything.
    entry: Option<Entry>,
    message: Buffer<u8>,
    next: Option<&'static mut Added>,
}

#[derive(Clone, Copy)]
struct Entry {
    sum_id: u64,
    /// The number in the sum's name.
    number: u32,
    member: Member,
}

enum Outcome {
    Added(Entry),
    TryAgain,
    /// The file is not the rest of this family.
    Taken,
    /// It is the rest of another user's workers, in a folder such as `/tmp`.
    Protected,
}

/// A list with an entry for the main profile and for each region, once they have been written.
pub struct Shares(Option<&'static mut Added>);

impl Shares {
    pub const fn new() -> Self {
        Self(None)
    }

    /// Brings this process's share of the sum with this name up to date. If it fails, the sum is as it
    /// was, and `path` names it.
    #[inline(never)]
    pub fn merge(
        &mut self,
        guard: &Guard,
        profile: Profile,
        name: Name,
        path: &mut Path,
    ) -> Result {
        let mut message = Buffer::new();
        message.make_room(profile.contents.most_arcs() * BYTES_OF_ARC)?;
        encode::bare_pprof(guard, profile, &mut |bytes| message.extend(bytes))?;
        let added = self.entry(profile.region)?;
        let hint = family::shared().map(|it| &it.rest_number).filter(|_| name.style == Style::Rest);
        let first_number = hint.map_or(0, |hint| hint.load(Relaxed));
        let mut number = added.entry.map_or(first_number, |entry| entry.number);
        for _ in 0..MOST_TRIES {
            name.path(number, path)?;
            let path = path.c_str()?;
            match lock::take_turn(path, || try_merge(path, name, number, added, &message))? {
                Outcome::Added(entry) => {
                    (added.entry, added.message) = (Some(entry), message);
                    return Ok(());
                }
                Outcome::TryAgain => {}
                Outcome::Taken => {
                    number = number.wrapping_add(1);
                    hint.inspect(|hint| _ = hint.fetch_max(number, Relaxed));
                }
                Outcome::Protected => number = number.wrapping_add(1),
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
            *link = Some(keep(Added { region, entry: None, message, next: None })?);
        }
        link.as_deref_mut().ok_or(Errno::INVALID)
    }
}

fn try_merge(
    path: &CStr,
    name: Name,
    number: u32,
    before: &Added,
    message: &[u8],
) -> Result<Outcome> {
    let is_rest = name.style == Style::Rest;
    // The files of earlier runs stay beside a rest, and so does their rest.
    let make_way = |reason| match is_rest {
        true => Ok(Outcome::Taken),
        false => lock::set_aside(path, reason).map(|()| Outcome::TryAgain),
    };
    let own = Source::parse(message)?;
    let mut old_bytes = Buffer::new();
    let old = match read_sum(path, &mut old_bytes) {
        Err(Errno::MISSING) => None,
        Err(MALFORMED) => return make_way(DAMAGED),
        old => Some(old?),
    };
    let mut job = family::job();
    if let Some((_, old)) = &old
        && old.job != job.id
        && !is_rest
        && family::descends_from_job(old.job)
    {
        job.id = old.job;
    }
    let now = clock::read(libc::CLOCK_REALTIME)?;
    let sum_id = match old.as_ref().map(|(_, stamp)| *stamp) {
        Some(old) if old.job != job.id && (is_rest || old.merged < job.began) => {
            return make_way(EARLIER);
        }
        Some(old) => old.id,
        None => mix(job.id ^ now) | 1,
    };
    let old = old.as_ref().map(|(source, _)| source);

    let entry = before.entry.filter(|entry| entry.sum_id == sum_id);
    let withdrawn = entry.map(|_| Source::parse(&before.message)).transpose()?;
    let known = entry.map(|entry| entry.member).or_else(|| Member::awaited_in(old?, &own));
    let member = known.unwrap_or_else(|| {
        let is_notable = old.is_none() || settings::get().rank.is_some() || family::is_founder();
        let fits =
            old.map_or(0, Source::bytes_without_times) + own.bytes_without_times() <= APART_UP_TO;
        Member::new(&own, is_notable && fits && !is_rest)
    });
    let share =
        Share { source: &own, withdrawn: withdrawn.as_ref(), member, is_new: known.is_none() };
    let sum = match Sum::new(old, share) {
        Err(MALFORMED) if old.is_some() => return make_way(DAMAGED),
        sum => sum?,
    };

    let stamp = Stamp { id: sum_id, job: job.id, merged: now };
    // An NFS client may have missed a file that another host has just made.
    match lock::publish(path, &|sink| sum.encode_pprof(stamp, sink), old.is_some()) {
        Err(Errno::EXISTS) if old.is_none() => return Ok(Outcome::TryAgain),
        Err(Errno(libc::EPERM)) if is_rest && entry.is_none() => return Ok(Outcome::Protected),
        published => published?,
    }
    if settings::get().formats.gmon {
        merged_gmon::write(&sum, sum_id, Name { format: Format::Gmon, ..name }, number);
    }
    Ok(Outcome::Added(Entry { sum_id, number, member }))
}

/// Fails with `MALFORMED` if the file is no whole sum.
fn read_sum<'a>(path: &CStr, room: &'a mut Buffer<u8>) -> Result<(Source<'a>, Stamp)> {
    let file = Descriptor::open(path, OFlags::RDONLY)?;
    let status = file::status_of_open(file.as_fd())?;
    if !file::is_regular(&status) {
        return Err(Errno::EXISTS);
    }
    let size =
        Some(status.st_size as usize).filter(|size| *size <= LARGEST_SUM).ok_or(MALFORMED)?;
    let bytes = room.extend_with(size, 0)?;
    let length = file::read(&file, bytes)?;
    let source = Source::parse(gzip::unwrap(&mut bytes[..length]).ok_or(MALFORMED)?)?;
    Stamp::of(&source).ok_or(MALFORMED).map(|stamp| (source, stamp))
}
