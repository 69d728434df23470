//! pprof's `profile.proto`. Fields may come in any order, so each string and location is written
//! when it is first needed.

use core::fmt::Write;
use core::sync::atomic::Ordering::Relaxed;

use rgmon_common::format::{self, label, note};

use super::protobuf::Writer;
use crate::arch::PAGE;
use crate::modules::{self, Frame, Module};
use crate::os::{Result, Text};
use crate::profile::{Profile, tally::Total};
use crate::sampling::clocks;
use crate::sampling::stacks::{MAX_DEPTH, Room, STORE};
use crate::settings;
use crate::state::{self, Phase};
use crate::store::{Buffer, Map};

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

struct Encoder {
    out: Writer,
    strings: u64,
    locations: u64,
    location_ids: Map,
    thread_names: Map,
}

pub fn encode(profile: Profile) -> Result<Buffer<u8>> {
    let mut encoder = Encoder {
        out: Writer(Buffer::new()),
        strings: 0,
        locations: 0,
        location_ids: Map::new(),
        thread_names: Map::new(),
    };
    encoder.string(&[])?;
    encoder.header(profile)?;
    encoder.notes(profile)?;
    encoder.arcs(profile)?;
    encoder.stacks(profile)?;
    // Last, as the list then has every module that a frame names.
    let libraries = modules::all().filter(|module| !module.is_executable());
    modules::executable()
        .into_iter()
        .chain(libraries)
        .try_for_each(|module| encoder.mapping(module))?;
    Ok(encoder.out.0)
}

impl Encoder {
    /// Returns its index.
    fn string(&mut self, parts: &[&[u8]]) -> Result<u64> {
        self.out.string(field::STRING, parts)?;
        self.strings += 1;
        Ok(self.strings - 1)
    }

    fn word(&mut self, word: &str) -> Result<u64> {
        self.string(&[word.as_bytes()])
    }

    fn header(&mut self, profile: Profile) -> Result {
        let calls = [(1, self.word(format::CALLS.0)?), (2, self.word(format::CALLS.1)?)];
        let cpu = [(1, self.word(format::CPU.0)?), (2, self.word(format::CPU.1)?)];
        self.out.message(field::SAMPLE_TYPE, &calls)?;
        self.out.message(field::SAMPLE_TYPE, &cpu)?;
        self.out.message(field::PERIOD_TYPE, &cpu)?;
        self.out.numbers(&[
            (field::DEFAULT_SAMPLE_TYPE, cpu[0].1),
            (field::PERIOD, clocks::period()),
            (field::TIME_NANOS, profile.began),
            (field::DURATION_NANOS, profile.tally.total(Total::Wall)),
        ])
    }

    fn notes(&mut self, profile: Profile) -> Result {
        let total = |total| profile.tally.total(total);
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
        profile.region.map_or(Ok(()), |name| self.note(note::REGION, name))
    }

    fn note(&mut self, key: &str, value: &[u8]) -> Result {
        let index = self.string(&[key.as_bytes(), b"=", value])?;
        self.out.numbers(&[(field::COMMENT, index)])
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
        self.out.message(field::MAPPING, &mapping)
    }

    /// Returns its id.
    fn location(&mut self, frame: Frame) -> Result<u64> {
        let id = self.location_ids.value([frame.0, 0])?;
        if *id != 0 {
            return Ok(*id);
        }
        *id = self.locations + 1;
        self.new_location(frame)
    }

    /// A search of a map that has outgrown the cache costs more than a second location.
    fn shared_callee(&mut self, frame: Frame) -> Result<u64> {
        if self.location_ids.keys() < 10_000 {
            self.location(frame)
        } else {
            self.new_location(frame)
        }
    }

    fn new_location(&mut self, frame: Frame) -> Result<u64> {
        self.locations += 1;
        let next = self.locations;
        match frame.mark() {
            None => self.out.message(
                field::LOCATION,
                &[(1, next), (2, frame.module().into()), (3, frame.address() as u64)],
            )?,
            Some(mark) => {
                let name = self.word(mark)?;
                self.out.message(field::FUNCTION, &[(1, next), (2, name), (3, name)])?;
                self.out.nested(field::LOCATION, |location| {
                    location.numbers(&[(1, next)])?;
                    location.message(4, &[(1, next)])
                })?;
            }
        }
        Ok(next)
    }

    fn sample(
        &mut self,
        locations: &[u64],
        values: [u64; 2],
        labels: &[[(u64, u64); 2]],
    ) -> Result {
        self.out.nested(field::SAMPLE, |sample| {
            sample.packed(1, locations)?;
            sample.packed(2, &values)?;
            labels
                .iter()
                .filter(|[_, (_, value)]| *value != 0)
                .try_for_each(|label| sample.message(3, label))
        })
    }

    fn arcs(&mut self, profile: Profile) -> Result {
        let inside_call =
            |frame: Frame| Frame::new(frame.module(), frame.address().saturating_sub(1));
        profile.tally.arcs().try_for_each(|(arc, count)| {
            // Few arcs share a caller's address, and an address may have several locations.
            let locations = [
                self.shared_callee(inside_call(arc.callee))?,
                self.new_location(inside_call(arc.caller))?,
            ];
            self.sample(&locations, [count, 0], &[])
        })
    }

    fn stacks(&mut self, profile: Profile) -> Result {
        let (tid_key, name_key) = (self.word(label::TID)?, self.word(label::THREAD_NAME)?);
        let (mut room, mut locations) = (Room::new(), [0; MAX_DEPTH]);
        profile.tally.stacks().try_for_each(|(stack, nanos)| {
            let (label, frames) = STORE.read(stack, &mut room);
            for (location, frame) in locations.iter_mut().zip(frames) {
                *location = self.location(*frame)?;
            }
            let labels = [
                [(1, tid_key), (3, label.tid.into())],
                [(1, name_key), (2, self.thread_name(label.name)?)],
            ];
            self.sample(&locations[..frames.len()], [0, nanos], &labels)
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
