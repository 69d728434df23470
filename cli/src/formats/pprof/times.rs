//! Reads and writes the times of stacks, which `rgmon_common::times` codes.

use anyhow::{Context, Result};
use prost::encoding::{decode_varint, encode_varint};
use rgmon_common::format::note;
use rgmon_common::times::{BLOCK_ENTRIES, Coder, Entry, NANOS_PER_MILLI, to_millis};

use crate::raw::{RawProfile, Span, Timeline};

/// The note `1` in a profile that was cut down to a window.
const WINDOW: &str = "window";

/// `text` gives the value of a note.
pub fn timeline_from_notes<'a>(text: impl Fn(&str) -> Option<&'a str>) -> Option<Timeline> {
    let moments = text(note::TIMELINE)?.split(',').map(|it| it.parse::<u64>().ok());
    let [origin, start, end] = *moments.take(4).collect::<Option<Vec<_>>>()? else { return None };
    let is_window = text(WINDOW) == Some("1");
    let is_valid = [origin, start, end, i64::MAX as u64].is_sorted() && origin < end;
    is_valid.then_some(Timeline { origin, start, end, is_window })
}

pub fn notes(Timeline { origin, start, end, is_window }: Timeline) -> Vec<String> {
    // The file of a window starts with that window.
    let origin = if is_window { start } else { origin };
    let mut notes = vec![format!("{}={origin},{start},{end}", note::TIMELINE)];
    notes.extend(is_window.then(|| format!("{WINDOW}=1")));
    notes
}

/// Gives the profile's stacks their times, if it has a timeline.
pub fn decode(blocks: &[Vec<u8>], profile: &mut RawProfile) -> Result<()> {
    if profile.info.timeline.is_none() {
        return Ok(());
    }
    let mut lists = vec![Vec::new(); profile.stacks.len()];
    for mut block in blocks.iter().map(Vec::as_slice) {
        let mut coder = Coder::default();
        while !block.is_empty() {
            let mut next = || decode_varint(&mut block).ok().context("its times are cut short");
            let entry = coder.decode([next()?, next()?, next()?, next()?]);
            let list = lists.get_mut(entry.stack as usize).context("a time has no stack")?;
            let [end, length] =
                [entry.end_millis, entry.millis].map(|it| it.saturating_mul(NANOS_PER_MILLI));
            list.push(Span::new(end.saturating_sub(length)..end, entry.nanos));
        }
    }
    for (stack, list) in profile.stacks.iter_mut().zip(lists) {
        stack.times = list.into_iter().collect();
    }
    profile.fit_times();
    Ok(())
}

pub fn encode(profile: &RawProfile) -> Vec<Vec<u8>> {
    let mut entries = Vec::new();
    let stacks = profile.stacks.iter().filter(|it| it.nanos > 0 && profile.info.timeline.is_some());
    for (stack, number) in stacks.zip(0..) {
        entries.extend(stack.times.spans().iter().map(|span| {
            let (end_millis, millis) = (to_millis(span.end), to_millis(span.length()).max(1));
            Entry { stack: number, end_millis, millis, nanos: span.nanos }
        }));
    }
    let block = |entries: &[Entry]| {
        let (mut coder, mut block) = (Coder::default(), Vec::new());
        let numbers = entries.iter().flat_map(|entry| coder.encode(*entry));
        numbers.for_each(|number| encode_varint(number, &mut block));
        block
    };
    entries.chunks(BLOCK_ENTRIES).map(block).collect()
}
