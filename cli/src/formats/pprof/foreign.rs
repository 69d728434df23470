//! Rewrites another tool's CPU profile so that it reads as one of ours, with no call counts.

use anyhow::{Context, Result, bail, ensure};
use foldhash::HashMap;
use rgmon_common::format::{self, note};

use super::proto::{Function, Line, Location, Profile, ValueType};
use crate::raw::RunInfo;

/// Stands for the stack of a sample that has none.
const UNKNOWN: &str = "[unknown]";
/// What tools call a column of CPU time. It may also be `samples`, with a unit of time.
const CPU_TYPES: [&str; 7] =
    ["cpu", "cpu_time", "cpu-time", "cpu-clock", "task-clock", "time", "samples"];
const COUNT_TYPES: [&str; 5] =
    ["samples", "sample", "cpu-samples", "cpu-clock_sample", "task-clock_sample"];

pub fn is_foreign(message: &Profile) -> bool {
    let is_format = |&index: &i64| text(message, index).starts_with(note::FORMAT);
    // Our arcs make no sense without our comments, so the decoder refuses these.
    let has_arcs = message.sample_type.iter().any(|it| text(message, it.r#type) == format::CALLS.0);
    !message.comment.iter().any(is_format) && !has_arcs
}

pub fn adopt(message: &mut Profile) -> Result<()> {
    let columns = Columns::find(message)?;
    let mut info = RunInfo {
        command: message.mapping.first().map_or("", |it| text(message, it.filename)).into(),
        named: message.location.iter().any(|location| !location.line.is_empty()),
        processes: 1,
        foreign: true,
        ..RunInfo::default()
    };
    let period = columns.period_nanos;
    for sample in &mut message.sample {
        let value = |column: usize| {
            let value =
                *sample.value.get(column).context("it is damaged: a sample lacks a value")?;
            u64::try_from(value).ok().context("it has negative samples, as a difference has")
        };
        let nanos = value(columns.time)?.saturating_mul(columns.nanos_per_unit);
        let estimate = nanos.checked_div(period).unwrap_or(0).max(1);
        info.samples = info.samples.saturating_add(columns.count.map_or(Ok(estimate), value)?);
        // The kernel's figure is unknown, and what was sampled stands in for it.
        info.user_nanos = info.user_nanos.saturating_add(nanos);
        sample.value = vec![0, nanos.try_into().unwrap_or(i64::MAX)];
    }
    keep_thread_labels(message);
    name_empty_stacks(message);
    tell_namesakes_apart(message);
    join_neighbours(message);
    message.period = period.try_into().unwrap_or(0);
    message.sample_type = [format::CALLS, format::CPU]
        .map(|(name, unit)| ValueType { r#type: add(message, name), unit: add(message, unit) })
        .into();
    message.comment = info.notes().iter().map(|note| add(message, note)).collect();
    Ok(())
}

fn text(message: &Profile, index: i64) -> &str {
    let bytes = message.string_table.get(index as usize);
    bytes.and_then(|bytes| str::from_utf8(bytes).ok()).unwrap_or_default()
}

/// Adds a string, and returns its index.
pub fn add(message: &mut Profile, text: impl AsRef<[u8]>) -> i64 {
    message.string_table.push(text.as_ref().into());
    message.string_table.len() as i64 - 1
}

fn nanos_in(unit: &str) -> Option<u64> {
    match unit.to_ascii_lowercase().as_str() {
        "nanoseconds" | "nanosecond" | "ns" => Some(1),
        "microseconds" | "microsecond" | "us" => Some(1_000),
        "milliseconds" | "millisecond" | "ms" => Some(1_000_000),
        "seconds" | "second" | "s" => Some(1_000_000_000),
        _ => None,
    }
}

/// Which of a sample's values say what.
struct Columns {
    time: usize,
    nanos_per_unit: u64,
    count: Option<usize>,
    /// 0 if unknown.
    period_nanos: u64,
}

impl Columns {
    fn find(message: &Profile) -> Result<Self> {
        let words = |kind: &ValueType| (text(message, kind.r#type), text(message, kind.unit));
        let cpu_unit = |kind: &ValueType| {
            let (name, unit) = words(kind);
            // perf_to_profile counts the events of perf's clocks, which are nanoseconds.
            if ["cpu-clock_event", "task-clock_event"].contains(&name) {
                return Some(1);
            }
            nanos_in(unit).filter(|_| CPU_TYPES.contains(&&*name.to_ascii_lowercase()))
        };
        let types = &message.sample_type;
        let count = types
            .iter()
            .position(|kind| COUNT_TYPES.contains(&words(kind).0) && cpu_unit(kind).is_none());
        let period_unit = message.period_type.as_ref().and_then(cpu_unit).unwrap_or(0);
        let period_nanos = period_unit.saturating_mul(message.period.max(0) as u64);
        let timed =
            types.iter().enumerate().find_map(|(index, kind)| Some((index, cpu_unit(kind)?)));
        let Some((time, nanos_per_unit)) = timed.or(count.map(|count| (count, period_nanos)))
        else {
            let shown = types
                .iter()
                .take(8)
                .map(words)
                .map(|(name, unit)| format!("{name:.40}/{unit:.40}"));
            bail!(
                "it is a pprof profile, but not of CPU time: it has {}",
                shown.collect::<Vec<_>>().join(", ")
            );
        };
        ensure!(
            nanos_per_unit > 0,
            "it is a pprof profile that counts samples, but not of CPU time"
        );
        Ok(Self { time, nanos_per_unit, count, period_nanos })
    }
}

/// Other labels could be mistaken for ours.
fn keep_thread_labels(message: &mut Profile) {
    let [tid, name] = [format::label::TID, format::label::THREAD_NAME].map(|key| add(message, key));
    let mut samples = std::mem::take(&mut message.sample);
    for sample in &mut samples {
        sample.label.retain_mut(|label| {
            label.key = match (text(message, label.key), label.str) {
                ("tid" | "thread_id" | "thread id", 0) => tid,
                ("thread" | "thread_name" | "thread name" | "thread_comm", 1..) => name,
                _ => return false,
            };
            true
        });
    }
    message.sample = samples;
}

fn name_empty_stacks(message: &mut Profile) {
    if message.sample.iter().all(|sample| !sample.location_id.is_empty()) {
        return;
    }
    // Ids count from 1, so the last one is free in any real file.
    let (id, name) = (u64::MAX, add(message, UNKNOWN));
    message.function.push(Function { id, name, ..Function::default() });
    let line = vec![Line { function_id: id, line: 0 }];
    message.location.push(Location { id, line, ..Location::default() });
    for sample in message.sample.iter_mut().filter(|sample| sample.location_id.is_empty()) {
        sample.location_id.push(id);
    }
}

/// Scripts and C have functions of one name in different files. Names with `::`, and mangled
/// ones, need no help, and their file may be just that of one line.
fn tell_namesakes_apart(message: &mut Profile) {
    let mut functions = std::mem::take(&mut message.function);
    for function in &mut functions {
        let has_symbol = !text(message, function.system_name).is_empty();
        let symbol = if has_symbol { function.system_name } else { function.name };
        if !["_Z", "_R"].iter().any(|it| text(message, symbol).starts_with(it))
            && !text(message, symbol).contains("::")
        {
            (function.definition_file, function.definition_name) = (function.filename, symbol);
        }
    }
    message.function = functions;
}

/// In machine code, one function can have lines in several files, as a generated parser has. So
/// namesakes are one function if no other function's address lies between theirs.
fn join_neighbours(message: &mut Profile) {
    let indices: HashMap<u64, usize> = message.function.iter().map(|it| it.id).zip(0..).collect();
    let place = |location: &Location| {
        let outermost = *indices.get(&location.line.last()?.function_id)?;
        (location.address != 0).then_some((location.mapping_id, location.address, outermost))
    };
    let mut places: Vec<_> = message.location.iter().filter_map(place).collect();
    places.sort_unstable();
    for pair in places.windows(2).filter(|pair| pair[0].0 == pair[1].0) {
        let Function { definition_name, definition_file, .. } = message.function[pair[0].2];
        let later = &mut message.function[pair[1].2];
        if later.definition_name == definition_name {
            later.definition_file = definition_file;
        }
    }
}
