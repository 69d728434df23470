//! What a sum says of its processes: a note and labels for each that is kept apart, and a note for
//! each that has called `exec`, so that its next program is not taken for another process.

use core::fmt::Write;

use rgmon_common::format::{label, note};

use super::Share;
use super::samples::{Label, Labels, Move, Samples};
use super::source::Source;
use crate::os::{Result, Text, message::Lossy};
use crate::output::encode::message::Message;

/// A program that is not profiled never comes, so only the latest are awaited.
const MOST_AWAITED: usize = 256;

/// A process in a sum. It stays the same from write to write, and across an `exec`.
#[derive(Clone, Copy)]
pub struct Member {
    /// Whether its samples have labels that say whose they are.
    is_apart: bool,
    started: u64,
}

impl Member {
    pub fn new(own: &Source, is_apart: bool) -> Self {
        Self { is_apart, started: own.number(note::STARTED_NS).unwrap_or(0) }
    }

    /// The process of `sum` that went on to the program which wrote `own`.
    pub fn awaited_in(sum: &Source, own: &Source) -> Option<Self> {
        let key = awaited_key(own);
        let started =
            number(sum.notes(note::AWAITED).find_map(|it| it.strip_prefix(key.bytes()))?)?;
        let pooled = Self { is_apart: false, started };
        let is_apart = sum.notes(note::PROCESS).any(|record| pooled.cpu_in(record, own).is_some());
        Some(Self { is_apart, started })
    }

    /// The CPU time in a `process` note, if that is this member's. `own` has its PID and host.
    fn cpu_in(self, record: &[u8], own: &Source) -> Option<u64> {
        let mut fields = record.split(|byte| *byte == b',');
        let [pid, _, _, host, started, cpu] = [(); 6].map(|()| fields.next().unwrap_or_default());
        let is_own = (pid, host) == (text(own, note::PID), text(own, note::HOST));
        number(cpu).filter(|_| is_own && number(started) == Some(self.started))
    }

    pub(super) fn add_to<'a>(
        self,
        samples: &mut Samples<'a>,
        own: &Source<'a>,
        times: i64,
    ) -> Result<Move> {
        if !self.is_apart {
            return samples.add(own, Labels::Pooled, times);
        }
        let number = |key| own.number(key).unwrap_or(0);
        let mut key = |key: &str| samples.string(key.as_bytes());
        let rank = key(label::RANK)?;
        let labels: [Label; 4] = [
            [key(label::PID)?, 0, number(note::PID), 0],
            [key(label::STARTED_NS)?, 0, self.started, 0],
            [key(label::HOST)?, samples.string(text(own, note::HOST))?, 0, 0],
            [rank, 0, number(note::RANK), rank],
        ];
        let count = if own.number(note::RANK).is_some() { 4 } else { 3 };
        samples.add(own, Labels::With(&labels[..count]), times)
    }
}

/// Writes the notes of `old`, with those of the added process brought up to date.
pub fn encode(old: Option<&Source>, added: Share, out: &mut Message) -> Result {
    let Share { source: own, member, .. } = added;
    let old_notes = |key| old.into_iter().flat_map(move |old| old.notes(key));
    let mut cpu_before = 0;
    for record in old_notes(note::PROCESS) {
        match member.cpu_in(record, own) {
            Some(cpu) => cpu_before = cpu,
            None => out.note(note::PROCESS, &[record])?,
        }
    }
    if member.is_apart {
        let of_earlier_programs = cpu_before.saturating_sub(added.withdrawn.map_or(0, cpu_of));
        let mut record = Text::<384>::new();
        for key in [note::PID, note::PARENT, note::RANK, note::HOST] {
            let _ = write!(record, "{},", Lossy(text(own, key)));
        }
        let _ = write!(
            record,
            "{},{},",
            member.started,
            of_earlier_programs.saturating_add(cpu_of(own))
        );
        out.note(note::PROCESS, &[record.bytes(), text(own, note::COMMAND)])?;
    }

    let mut key = awaited_key(own);
    if own.number(note::EXEC).is_some() {
        let length = key.bytes().len();
        let _ = write!(key, "{}", member.started);
        out.note(note::AWAITED, &[key.bytes()])?;
        key.truncate(length);
    }
    let others = old_notes(note::AWAITED).filter(|other| !other.starts_with(key.bytes()));
    others.take(MOST_AWAITED).try_for_each(|other| out.note(note::AWAITED, &[other]))
}

/// The start of this process's `awaited` note.
fn awaited_key(own: &Source) -> Text<256> {
    let mut key = Text::new();
    key.push(text(own, note::PID)).push(b",").push(text(own, note::HOST)).push(b",");
    key
}

fn cpu_of(own: &Source) -> u64 {
    [note::USER_NS, note::SYSTEM_NS].into_iter().filter_map(|key| own.number(key)).sum()
}

fn text<'a>(source: &Source<'a>, key: &str) -> &'a [u8] {
    source.notes(key).next().unwrap_or_default()
}

fn number(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits).ok()?.parse().ok()
}
