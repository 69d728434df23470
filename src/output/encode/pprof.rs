//! One process's profile in pprof's format. Each string and location is written when it is first
//! needed.

use core::fmt::Write;
use core::sync::atomic::Ordering::Relaxed;

use rgmon_common::format::{self, label, note};
use rgmon_common::sample::{Clock, Kernel};

use super::message::{Header, Mapping, Message, SMALL, field, write_location};
use super::protobuf::{self, NUMBER_BYTES, Writer};
use super::stream::{Sink, Stream};
use super::{library_calls, times};
use crate::arch::PAGE;
use crate::modules::{self, CallArc, Frame, Module, exports};
use crate::os::{Result, Text};
use crate::profile::{Profile, tally::Total};
use crate::sampling::clocks;
use crate::sampling::stacks::{MAX_DEPTH, Room, STORE};
use crate::settings::Count;
use crate::state::{self, Phase};
use crate::store::{Buffer, Map};
use crate::{family, imports, settings};

/// The most callees whose locations are remembered at a time.
const RECENT_CALLEES: usize = 8192;

struct Encoder<'a> {
    out: Message<'a>,
    /// How many have been written. Readers such as Parca want ids to run 1, 2, 3.
    locations: u64,
    functions: u64,
    /// For the frames of stacks. An address may have several locations, so this only saves space.
    location_ids: Map,
    thread_names: Map,
    /// Whether some library's file is gone, so that its locations need names.
    lacks_files: bool,
}

pub fn encode(profile: Profile, sink: Sink) -> Result {
    let mut encoder = Encoder {
        out: Message::new(sink)?,
        locations: 0,
        functions: 0,
        location_ids: Map::new(),
        thread_names: Map::new(),
        lacks_files: exports::check_files(),
    };
    encoder.out.string(&[])?;
    let duration = profile.contents.total(Total::Wall);
    encoder.out.header(Header { period: clocks::period(), began: profile.began, duration })?;
    encoder.notes(profile)?;
    encoder.arcs(profile)?;
    encoder.library_calls(profile)?;
    encoder.stacks(profile)?;
    times::encode(profile, &mut encoder.out)?;
    // Last, as the list then has every module that a frame names.
    encoder.mappings()?;
    encoder.out.stream.flush()
}

/// The byte before a return address is inside the call.
#[inline(always)]
fn write_call_location(out: &mut Writer, id: u64, returns_to: Frame) {
    let address = returns_to.address().saturating_sub(1);
    write_location(out, id, returns_to.module().into(), address as u64, 0);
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
    if is_callee_new {
        write_call_location(&mut out, ids[0], arc.callee);
    }
    write_call_location(&mut out, ids[1], arc.caller);
    let sample = out.begin_nested(field::SAMPLE);
    out.packed_pair(1, ids);
    out.packed_pair(2, [count, 0]);
    out.end_nested(sample);
    let written = out.written();
    stream.advance(written);
    Ok(())
}

impl Encoder<'_> {
    fn notes(&mut self, profile: Profile) -> Result {
        let total = |total| profile.contents.total(total);
        let numbers = [
            (note::FORMAT, format::VERSION),
            (note::PID, state::pid().into()),
            (note::PARENT, state::parent().into()),
            (note::STARTED_NS, profile.started),
            (note::USER_NS, total(Total::User)),
            (note::SYSTEM_NS, total(Total::System)),
            (note::SAMPLES, total(Total::Samples)),
            (note::INSTRUMENTED, state::INSTRUMENTED.load(Relaxed).into()),
            (note::COUNTING, (settings::get().count != Count::None).into()),
            (note::FUNCTIONS_ONLY, (settings::get().count == Count::Functions).into()),
            (note::PAUSED, (state::phase() == Phase::Paused).into()),
            (note::RESETS, profile.resets),
            (note::LOST_CALLS, total(Total::LostCalls)),
            (note::SHORTENED_SAMPLES, total(Total::ShortenedSamples)),
        ];
        let rank = settings::get().rank.map(|rank| (note::RANK, rank.into()));
        let exec = profile.is_before_exec.then_some((note::EXEC, 1));
        let running = profile.is_dump.then_some((note::RUNNING, 1));
        let crashed = state::CRASHED.load(Relaxed).then_some((note::CRASHED, state::pid().into()));
        let missing = family::missing().map(|pid| (note::MISSING, pid.into()));
        let optional = [rank, exec, running, crashed].into_iter().flatten();
        for (key, number) in numbers.into_iter().chain(optional).chain(missing) {
            self.out.number_note(key, number)?;
        }
        let library_calls = match settings::get().library_calls {
            Some(settings::ALL_LIBRARY_CALLS) => Some(&b"1"[..]),
            list => list,
        };
        let texts = [
            (note::HOST, Some(settings::get().host)),
            (note::COMMAND, Some(settings::command())),
            (note::LIB_CALLS, library_calls),
            (note::REGION, profile.region),
        ];
        let mut present = texts.into_iter().filter_map(|(key, text)| Some((key, text?)));
        present.try_for_each(|(key, text)| self.out.note(key, &[text]))
    }

    /// In the order of their ids, which count up from the executable's.
    fn mappings(&mut self) -> Result {
        let mut newest_first = Buffer::new();
        modules::all().try_for_each(|module| newest_first.push(module))?;
        newest_first.iter().rev().try_for_each(|module| self.mapping(module))
    }

    fn mapping(&mut self, module: &Module) -> Result {
        let mut build_id = Text::<256>::new();
        let _ = module.build_id.iter().try_for_each(|byte| write!(build_id, "{byte:02x}"));
        // As the kernel would list it, which is what pprof expects.
        let slack = (module.code.start % PAGE) as u64;
        let mapping = Mapping {
            start: module.code.start as u64 - slack,
            limit: module.code.end.next_multiple_of(PAGE) as u64,
            offset: module.code_offset.saturating_sub(slack),
            path: module.path,
            build_id: build_id.bytes(),
        };
        self.out.mapping(module.id.into(), &mapping)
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
        match frame.mark() {
            Some(mark) => self.write_location(id, Frame(0), Some(mark.as_bytes()))?,
            None => self.write_location(id, frame, exported)?,
        }
        Ok(id)
    }

    /// A location with a name gets a function of its own.
    fn write_location(&mut self, id: u64, frame: Frame, name: Option<&[u8]>) -> Result {
        if let Some(name) = name {
            let name = self.out.string(&[name])?;
            self.functions += 1;
            self.out.function(self.functions, name)?;
        }
        let function = if name.is_some() { self.functions } else { 0 };
        self.out.location(id, frame.module().into(), frame.address() as u64, function)
    }

    /// An arc is a sample of two locations. Few arcs share a caller's address, so each gets a new
    /// location for that. Callees are looked up in a small cache, where a newcomer replaces another.
    fn arcs(&mut self, profile: Profile) -> Result {
        let places = profile.contents.most_arcs().next_power_of_two().min(RECENT_CALLEES);
        let mut recent = Buffer::new();
        let recent = recent.extend_with(places, (Frame(0), 0))?;
        for (arc, count) in profile.contents.arcs() {
            if imports::of_callee(arc.callee).is_some()
                || (self.lacks_files || arc.caller == Frame::UNKNOWN_CALLER)
                    && self.arc_with_names(arc, count)?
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
            write_arc(
                &mut self.out.stream,
                arc,
                count,
                [*callee_id, self.locations],
                is_callee_new,
            )?;
        }
        Ok(())
    }

    /// Writes the arc only if an end of it is a mark, or is in a library whose file is gone.
    #[cold]
    fn arc_with_names(&mut self, arc: CallArc, count: u64) -> Result<bool> {
        let [callee, caller] = [arc.callee, arc.caller].map(Frame::inside_call);
        let exported = || exports::name_if_gone(callee).or(exports::name_if_gone(caller));
        if caller.mark().is_none() && exported().is_none() {
            return Ok(false);
        }
        let locations = [self.location(callee)?, self.location(caller)?];
        protobuf::write(&mut self.out.stream, SMALL, |out| {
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
            let key =
                *label_key.insert(label_key.map_or_else(|| self.out.word(label::IMPORT), Ok)?);
            self.locations += 1;
            let id = self.locations;
            self.write_location(id, callee, Some(name))?;
            let caller = self.location(caller.inside_call())?;
            protobuf::write(&mut self.out.stream, SMALL, |out| {
                out.nested(field::SAMPLE, |sample| {
                    sample.packed(1, &[id, caller]);
                    sample.packed(2, &[count, 0]);
                    sample.message(3, &[(1, key), (3, 1)]);
                });
            })
        })
    }

    fn stacks(&mut self, profile: Profile) -> Result {
        let [tid_key, name_key] = self.words([label::TID, label::THREAD_NAME])?;
        let [clock_key, kernel_key] = self.words([Clock::LABEL, Kernel::LABEL])?;
        let clocks = self.words(Clock::ALL.map(Clock::name))?;
        let kernels = self.words(Kernel::ALL.map(Kernel::name))?;
        let (mut room, mut locations) = (Room::new(), [0; MAX_DEPTH]);
        profile.contents.stacks().try_for_each(|(stack, nanos)| {
            let (label, frames) = STORE.read(stack, &mut room);
            for (location, frame) in locations.iter_mut().zip(frames) {
                *location = self.location(*frame)?;
            }
            let clock = label.sampling.clock.map_or(0, |clock| clocks[clock as usize]);
            let kernel = label.sampling.kernel.map_or(0, |kernel| kernels[kernel as usize]);
            let labels = [
                [(1, tid_key), (3, label.tid.into())],
                [(1, name_key), (2, self.thread_name(label.name)?)],
                [(1, clock_key), (2, clock)],
                [(1, kernel_key), (2, kernel)],
            ];
            protobuf::write(&mut self.out.stream, SMALL + frames.len() * NUMBER_BYTES, |out| {
                out.nested(field::SAMPLE, |sample| {
                    sample.packed(1, &locations[..frames.len()]);
                    sample.packed(2, &[0, nanos]);
                    let present = labels.iter().filter(|[_, (_, value)]| *value != 0);
                    present.for_each(|label| sample.message(3, label));
                });
            })
        })
    }

    /// Returns their strings' indices.
    fn words<const COUNT: usize>(&mut self, words: [&str; COUNT]) -> Result<[u64; COUNT]> {
        let mut indices = [0; COUNT];
        for (index, word) in indices.iter_mut().zip(words) {
            *index = self.out.word(word)?;
        }
        Ok(indices)
    }

    /// Returns its string's index.
    fn thread_name(&mut self, padded: [u8; 16]) -> Result<u64> {
        let name = padded.split(|byte| *byte == 0).next().unwrap_or_default();
        let whole = u128::from_le_bytes(padded);
        let key = [whole as u64, (whole >> 64) as u64];
        if !name.is_empty() && *self.thread_names.value(key)? == 0 {
            *self.thread_names.value(key)? = self.out.string(&[name])?;
        }
        self.thread_names.value(key).copied()
    }
}
