//! pprof's `profile.proto`. Fields may come in any order, so each string and location is written
//! when it is first needed.

use core::fmt::Write;
use core::sync::atomic::Ordering::Relaxed;

use rgmon_common::format::{self, label, note};

use super::library_calls;
use super::protobuf::{self, NUMBER_BYTES, Writer};
use super::stream::{Sink, Stream};
use crate::arch::PAGE;
use crate::modules::{self, CallArc, Frame, Module, exports};
use crate::os::{Result, Text};
use crate::profile::{Profile, tally::Total};
use crate::sampling::clocks;
use crate::sampling::stacks::{MAX_DEPTH, Room, STORE};
use crate::state::{self, Phase};
use crate::store::{Buffer, Map};
use crate::{imports, settings};

/// The fields of `Profile`. Those of the small messages are numbered where they are written.
mod field {
    pub const SAMPLE_TYPE: u64 = 1;
    pub const SAMPLE: u64 = 2;
    pub const MAPPING: u64 = 3;
    pub const LOCATION: u64 = 4;
    pub const FUNCTION: u64 = 5;
    pub const STRING: u64 = 6;
    pub const TIME_NANOS: u64 = 9;
    pub const DURATION_NANOS: u64 = 10;
    pub const PERIOD_TYPE: u64 = 11;
    pub const PERIOD: u64 = 12;
    pub const COMMENT: u64 = 13;
    pub const DEFAULT_SAMPLE_TYPE: u64 = 14;
}

/// Our own field of `Mapping`: the bytes of a path that is not UTF-8, and so cannot be a string.
const EXACT_FILENAME: u64 = 1001;

/// Room for a few small messages.
const SMALL: usize = 12 * NUMBER_BYTES;
/// The most callees whose locations are remembered at a time.
const RECENT_CALLEES: usize = 8192;

struct Encoder<'a> {
    out: Stream<'a>,
    strings: u64,
    locations: u64,
    /// For the frames of stacks. An address may have several locations, so this only saves space.
    location_ids: Map,
    thread_names: Map,
    /// Whether some library's file is gone, so that its locations need names.
    lacks_files: bool,
}

pub fn encode(profile: Profile, sink: Sink) -> Result {
    let mut encoder = Encoder {
        out: Stream::new(sink)?,
        strings: 0,
        locations: 0,
        location_ids: Map::new(),
        thread_names: Map::new(),
        lacks_files: exports::check_files(),
    };
    encoder.string(&[])?;
    encoder.header(profile)?;
    encoder.notes(profile)?;
    encoder.arcs(profile)?;
    encoder.library_calls(profile)?;
    encoder.stacks(profile)?;
    // Last, as the list then has every module that a frame names.
    let libraries = modules::all().filter(|module| !module.is_executable());
    modules::executable()
        .into_iter()
        .chain(libraries)
        .try_for_each(|module| encoder.mapping(module))?;
    encoder.out.flush()
}

#[inline(always)]
fn write_location(out: &mut Writer, id: u64, module: modules::Id, address: usize) {
    let start = out.begin_nested(field::LOCATION);
    out.number(1, id);
    out.number(2, module.into());
    out.number(3, address as u64);
    out.end_nested(start);
}

/// Writes an arc's sample and its new locations. `ids` are those of the callee's and the caller's.
/// A large dump is mostly this, so it has no closures, which would keep the writer out of registers.
#[inline(never)]
fn write_arc(
    stream: &mut Stream,
    arc: CallArc,
    count: u64,
    ids: [u64; 2],
    is_callee_new: bool,
) -> Result {
    let mut out = Writer::new(stream, SMALL)?;
    // The byte before a return address is inside the call.
    if is_callee_new {
        write_location(
            &mut out,
            ids[0],
            arc.callee.module(),
            arc.callee.address().saturating_sub(1),
        );
    }
    write_location(&mut out, ids[1], arc.caller.module(), arc.caller.address().saturating_sub(1));
    let sample = out.begin_nested(field::SAMPLE);
    out.packed_pair(1, ids);
    out.packed_pair(2, [count, 0]);
    out.end_nested(sample);
    let written = out.written();
    stream.advance(written);
    Ok(())
}

impl Encoder<'_> {
    fn message(&mut self, field: u64, numbers: &[(u64, u64)]) -> Result {
        protobuf::write(&mut self.out, SMALL, |out| out.message(field, numbers))
    }

    fn numbers(&mut self, numbers: &[(u64, u64)]) -> Result {
        protobuf::write(&mut self.out, SMALL, |out| out.numbers(numbers))
    }

    /// Returns its index.
    fn string(&mut self, parts: &[&[u8]]) -> Result<u64> {
        protobuf::write(&mut self.out, protobuf::string_bytes(parts), |out| {
            out.string(field::STRING, parts)
        })?;
        self.strings += 1;
        Ok(self.strings - 1)
    }

    fn word(&mut self, word: &str) -> Result<u64> {
        self.string(&[word.as_bytes()])
    }

    fn header(&mut self, profile: Profile) -> Result {
        let calls = [(1, self.word(format::CALLS.0)?), (2, self.word(format::CALLS.1)?)];
        let cpu = [(1, self.word(format::CPU.0)?), (2, self.word(format::CPU.1)?)];
        self.message(field::SAMPLE_TYPE, &calls)?;
        self.message(field::SAMPLE_TYPE, &cpu)?;
        self.message(field::PERIOD_TYPE, &cpu)?;
        self.numbers(&[
            (field::DEFAULT_SAMPLE_TYPE, cpu[0].1),
            (field::PERIOD, clocks::period()),
            (field::TIME_NANOS, profile.began),
            (field::DURATION_NANOS, profile.contents.total(Total::Wall)),
        ])
    }

    fn notes(&mut self, profile: Profile) -> Result {
        let total = |total| profile.contents.total(total);
        let numbers = [
            (note::FORMAT, format::VERSION),
            (note::PID, state::pid().into()),
            (note::USER_NS, total(Total::User)),
            (note::SYSTEM_NS, total(Total::System)),
            (note::SAMPLES, total(Total::Samples)),
            (note::INSTRUMENTED, state::INSTRUMENTED.load(Relaxed).into()),
            (note::COUNTING, settings::get().count.into()),
            (note::PAUSED, (state::phase() == Phase::Paused).into()),
            (note::RESETS, profile.resets),
            (note::LOST_CALLS, total(Total::LostCalls)),
            (note::SHORTENED_SAMPLES, total(Total::ShortenedSamples)),
        ];
        for (key, number) in numbers {
            let mut digits = Text::<24>::new();
            let _ = write!(digits, "{number}");
            self.note(key, digits.bytes())?;
        }
        self.note(note::COMMAND, settings::command())?;
        match settings::get().library_calls {
            Some(settings::ALL_LIBRARY_CALLS) => self.note(note::LIB_CALLS, b"1")?,
            Some(list) => self.note(note::LIB_CALLS, list)?,
            None => {}
        }
        profile.region.map_or(Ok(()), |name| self.note(note::REGION, name))
    }

    fn note(&mut self, key: &str, value: &[u8]) -> Result {
        let index = self.string(&[key.as_bytes(), b"=", value])?;
        self.numbers(&[(field::COMMENT, index)])
    }

    fn mapping(&mut self, module: &Module) -> Result {
        let mut build_id = Text::<256>::new();
        let _ = module.build_id.iter().try_for_each(|byte| write!(build_id, "{byte:02x}"));
        // As the kernel would list it, which is what pprof expects.
        let slack = (module.code.start % PAGE) as u64;
        let mapping = [
            (1, module.id.into()),
            (2, module.code.start as u64 - slack),
            (3, module.code.end.next_multiple_of(PAGE) as u64),
            (4, module.code_offset.saturating_sub(slack)),
            (5, self.string(&[module.path])?),
            (6, self.string(&[build_id.bytes()])?),
        ];
        protobuf::write(&mut self.out, SMALL + module.path.len(), |out| {
            out.nested(field::MAPPING, |fields| {
                fields.numbers(&mapping);
                if str::from_utf8(module.path).is_err() {
                    fields.nested(EXACT_FILENAME, |path| path.bytes(module.path));
                }
            });
        })
    }

    /// Returns its id.
    fn location(&mut self, frame: Frame) -> Result<u64> {
        let id = self.locations + 1;
        match self.location_ids.value([frame.0, 0]) {
            Ok(known) if *known != 0 => return Ok(*known),
            Ok(unknown) => *unknown = id,
            // With no memory to remember it, the location is written each time.
            Err(_) => {}
        }
        self.locations = id;
        let exported = self.lacks_files.then(|| exports::name_if_gone(frame)).flatten();
        let name = frame.mark().map(str::as_bytes).or(exported);
        let name = name.map(|name| self.string(&[name])).transpose()?;
        protobuf::write(&mut self.out, SMALL, |out| match name {
            None => write_location(out, id, frame.module(), frame.address()),
            Some(name) => {
                out.message(field::FUNCTION, &[(1, id), (2, name), (3, name)]);
                out.nested(field::LOCATION, |location| {
                    location.numbers(&[(1, id)]);
                    if exported.is_some() {
                        location
                            .numbers(&[(2, frame.module().into()), (3, frame.address() as u64)]);
                    }
                    location.message(4, &[(1, id)]);
                });
            }
        })?;
        Ok(id)
    }

    /// An arc is a sample of two locations. Few arcs share a caller's address, so each gets a new
    /// location for that. Callees are looked up in a small cache, where a newcomer replaces another.
    fn arcs(&mut self, profile: Profile) -> Result {
        let places = profile.contents.most_arcs().next_power_of_two().min(RECENT_CALLEES);
        let mut recent = Buffer::new();
        let recent = recent.extend_with(places, (Frame(0), 0))?;
        for (arc, count) in profile.contents.arcs() {
            if imports::of_callee(arc.callee).is_some()
                || self.lacks_files && self.arc_with_names(arc, count)?
            {
                continue;
            }
            let place =
                (arc.callee.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize & (places - 1);
            let (known, callee_id) = &mut recent[place];
            let is_callee_new = *known != arc.callee;
            if is_callee_new {
                self.locations += 1;
                (*known, *callee_id) = (arc.callee, self.locations);
            }
            self.locations += 1;
            write_arc(&mut self.out, arc, count, [*callee_id, self.locations], is_callee_new)?;
        }
        Ok(())
    }

    /// Writes the arc only if an end of it is in a library whose file is gone.
    #[cold]
    fn arc_with_names(&mut self, arc: CallArc, count: u64) -> Result<bool> {
        let [callee, caller] = [arc.callee, arc.caller]
            .map(|end| Frame::new(end.module(), end.address().saturating_sub(1)));
        if exports::name_if_gone(callee).or(exports::name_if_gone(caller)).is_none() {
            return Ok(false);
        }
        let locations = [self.location(callee)?, self.location(caller)?];
        protobuf::write(&mut self.out, SMALL, |out| {
            out.nested(field::SAMPLE, |sample| {
                sample.packed(1, &locations);
                sample.packed(2, &[count, 0]);
            });
        })?;
        Ok(true)
    }

    /// Arcs whose callee has the name that was imported, and the address of the function's entry.
    fn library_calls(&mut self, profile: Profile) -> Result {
        let mut label_key = None;
        library_calls::visit(profile, |caller, callee, name, count| {
            let key = *label_key.insert(label_key.map_or_else(|| self.word(label::IMPORT), Ok)?);
            let (name, id) = (self.string(&[name])?, self.locations + 1);
            self.locations = id;
            let caller =
                self.location(Frame::new(caller.module(), caller.address().saturating_sub(1)))?;
            protobuf::write(&mut self.out, 2 * SMALL, |out| {
                out.message(field::FUNCTION, &[(1, id), (2, name), (3, name)]);
                out.nested(field::LOCATION, |location| {
                    location.numbers(&[
                        (1, id),
                        (2, callee.module().into()),
                        (3, callee.address() as u64),
                    ]);
                    location.message(4, &[(1, id)]);
                });
                out.nested(field::SAMPLE, |sample| {
                    sample.packed(1, &[id, caller]);
                    sample.packed(2, &[count, 0]);
                    sample.message(3, &[(1, key), (3, 1)]);
                });
            })
        })
    }

    fn stacks(&mut self, profile: Profile) -> Result {
        let (tid_key, name_key) = (self.word(label::TID)?, self.word(label::THREAD_NAME)?);
        let (mut room, mut locations) = (Room::new(), [0; MAX_DEPTH]);
        profile.contents.stacks().try_for_each(|(stack, nanos)| {
            let (label, frames) = STORE.read(stack, &mut room);
            for (location, frame) in locations.iter_mut().zip(frames) {
                *location = self.location(*frame)?;
            }
            let labels = [
                [(1, tid_key), (3, label.tid.into())],
                [(1, name_key), (2, self.thread_name(label.name)?)],
            ];
            protobuf::write(&mut self.out, SMALL + frames.len() * NUMBER_BYTES, |out| {
                out.nested(field::SAMPLE, |sample| {
                    sample.packed(1, &locations[..frames.len()]);
                    sample.packed(2, &[0, nanos]);
                    let present = labels.iter().filter(|[_, (_, value)]| *value != 0);
                    present.for_each(|label| sample.message(3, label));
                });
            })
        })
    }

    /// Returns its string's index.
    fn thread_name(&mut self, padded: [u8; 16]) -> Result<u64> {
        let name = padded.split(|byte| *byte == 0).next().unwrap_or_default();
        let whole = u128::from_le_bytes(padded);
        let key = [whole as u64, (whole >> 64) as u64];
        if !name.is_empty() && *self.thread_names.value(key)? == 0 {
            *self.thread_names.value(key)? = self.string(&[name])?;
        }
        self.thread_names.value(key).copied()
    }
}
