//! Adds one process's `rgmon.pb` to a sum that many processes keep.
//!
//! It works on encoded profiles, and reads only what the runtime writes. A process may write more
//! than once, so what it added before can be taken out again.

mod processes;
mod samples;
mod source;
mod times;
mod wire;

use rgmon_common::format::{self, note};

use super::encode::message::{Header, Message};
use super::encode::{self, Sink};
use crate::os::Result;
pub use processes::Member;
use samples::{Labels, Move, Samples};
pub use source::Source;
pub use wire::MALFORMED;

/// The notes whose numbers add up.
const TOTALS: [&str; 5] =
    [note::USER_NS, note::SYSTEM_NS, note::SAMPLES, note::LOST_CALLS, note::SHORTENED_SAMPLES];
/// The notes that are 1 if they are for any process.
const FLAGS: [&str; 3] = [note::INSTRUMENTED, note::COUNTING, note::FUNCTIONS_ONLY];
/// The notes that the first process to have them gives to the sum.
const TEXTS: [&str; 3] = [note::COMMAND, note::LIB_CALLS, note::REGION];

/// One process's profile, and its place in the sum.
#[derive(Clone, Copy)]
pub struct Share<'a> {
    pub source: &'a Source<'a>,
    /// What it added before, which this replaces.
    pub withdrawn: Option<&'a Source<'a>>,
    pub member: Member,
    /// False if the sum counts the process already.
    pub is_new: bool,
}

/// The notes by which a later process knows a sum.
#[derive(Clone, Copy)]
pub struct Stamp {
    /// It stays the same for the life of the sum.
    pub id: u64,
    /// The job of the process that wrote last, and when that was.
    pub job: u64,
    pub merged: u64,
}

impl Stamp {
    /// `None` for a profile that is no sum of this runtime's.
    pub fn of(source: &Source) -> Option<Self> {
        source.number(note::FORMAT).filter(|version| *version == format::VERSION)?;
        let [id, job, merged] =
            [note::MERGE_ID, note::JOB, note::MERGED_NS].map(|key| source.number(key));
        Some(Self { id: id?, job: job?, merged: merged? })
    }
}

pub struct Sum<'a> {
    samples: Samples<'a>,
    old: Option<&'a Source<'a>>,
    added: Share<'a>,
    /// Where the executable of the added process is in the sum.
    executable: Move,
}

impl<'a> Sum<'a> {
    /// `old`, less what this process added to it before, plus what it has now. Fails with
    /// [`MALFORMED`] if `old` is not as the runtime writes it.
    pub fn new(old: Option<&'a Source<'a>>, added: Share<'a>) -> Result<Self> {
        let mut samples = Samples::new(old.unwrap_or(added.source))?;
        if let Some(old) = old {
            samples.add(old, Labels::With(&[]), 1)?;
        }
        if let Some(withdrawn) = added.withdrawn {
            added.member.add_to(&mut samples, withdrawn, -1)?;
        }
        let executable = added.member.add_to(&mut samples, added.source, 1)?;
        samples.times.drop_oldest()?;
        Ok(Self { samples, old, added, executable })
    }

    pub fn encode_pprof(&self, stamp: Stamp, sink: Sink) -> Result {
        encode::gzip::wrap(sink, |sink| {
            let mut out = Message::new(sink)?;
            self.samples.encode_strings(&mut out)?;
            let began = self.sources().map(|source| source.began).min().unwrap_or(0);
            let ended = self.sources().map(|source| source.ended).max().unwrap_or(0);
            let period = self.sources().map(|source| source.period).max().unwrap_or(0);
            out.header(Header { period, began, duration: ended - began })?;
            self.encode_notes(stamp, &mut out)?;
            processes::encode(self.old, self.added, &mut out)?;
            let first = if self.takes_lead() { self.executable.mapping } else { 1 };
            self.samples.encode(first.into(), &mut out)?;
            self.samples.times.encode(self.sources(), &self.samples.stack_numbers()?, &mut out)?;
            out.stream.flush()
        })
    }

    /// The part of the sum that is in this process's executable, for gprof.
    pub fn encode_gmon(&self, sink: Sink) -> Result {
        let (times, arcs) =
            (self.samples.times_in(self.executable), self.samples.arcs_in(self.executable));
        let lacks_callers = self.sources().any(|it| it.number(note::FUNCTIONS_ONLY) == Some(1));
        encode::gmon_of_sum(times, arcs, !lacks_callers, sink)
    }

    /// The first process gives the sum its command and executable, until one comes that was built
    /// with `-pg`. So a wrapper script gives way to the program that it starts.
    fn takes_lead(&self) -> bool {
        let instrumented = |source: &Source| source.number(note::INSTRUMENTED);
        self.old.and_then(instrumented) < instrumented(self.added.source)
    }

    /// The leading one comes first.
    fn sources(&self) -> impl Iterator<Item = &'a Source<'a>> {
        let mut both = [self.old, Some(self.added.source)];
        if self.takes_lead() {
            both.reverse();
        }
        both.into_iter().flatten()
    }

    fn encode_notes(&self, stamp: Stamp, out: &mut Message) -> Result {
        let processes = self.old.and_then(|old| old.number(note::PROCESSES)).unwrap_or(0);
        for (key, number) in [
            (note::FORMAT, format::VERSION),
            (note::PROCESSES, processes.saturating_add(self.added.is_new.into())),
            (note::MERGE_ID, stamp.id),
            (note::JOB, stamp.job),
            (note::MERGED_NS, stamp.merged),
        ] {
            out.number_note(key, number)?;
        }
        let numbers = |key| self.sources().filter_map(move |source| source.number(key));
        for key in TOTALS {
            let withdrawn = self.added.withdrawn.and_then(|source| source.number(key)).unwrap_or(0);
            let total = numbers(key).fold(0, u64::saturating_add);
            out.number_note(key, total.saturating_sub(withdrawn))?;
        }
        for key in FLAGS {
            out.number_note(key, numbers(key).max().unwrap_or(0))?;
        }
        for key in TEXTS {
            let first = self.sources().find_map(|source| source.notes(key).next());
            first.map_or(Ok(()), |text| out.note(key, &[text]))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
