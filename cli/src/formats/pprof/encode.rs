//! Writes `rgmon.pb`.

use std::io::Write;
use std::os::unix::ffi::OsStrExt;

use flate2::Compression;
use flate2::write::GzEncoder;
use foldhash::HashMap;
use prost::Message;
use rgmon_common::format;
use rgmon_common::sample::{Clock, Kernel};

use super::{NOTATIONS, SAMPLE_TYPES, fields, label, processes, proto, times};
use crate::binary::names::Name;
use crate::interner::Interner;
use crate::raw::{RawProfile, SourceFrame, State};

const IN_MEMORY: &str = "writing to memory cannot fail";

impl RawProfile {
    /// The bytes of an `rgmon.pb`.
    pub fn encode(&self) -> Vec<u8> {
        self.encode_with(|_| {}, |_| {})
    }

    /// The same, with changes to each sample and to the rest of the message. The samples are
    /// compressed as they come, since a sum of a large job has millions.
    pub fn encode_with(
        &self,
        change_sample: impl Fn(&mut proto::Sample),
        change_rest: impl FnOnce(&mut proto::Profile),
    ) -> Vec<u8> {
        const BUFFER_BYTES: usize = 1 << 16;
        let (mut encoder, mut buffer) = (gzip_encoder(), Vec::new());
        let mut rest = self.message_and_samples(|sample| {
            change_sample(sample);
            prost::encoding::message::encode(fields::SAMPLE, sample, &mut buffer);
            if buffer.len() >= BUFFER_BYTES {
                encoder.write_all(&buffer).expect(IN_MEMORY);
                buffer.clear();
            }
        });
        change_rest(&mut rest);
        buffer.extend(rest.encode_to_vec());
        encoder.write_all(&buffer).and_then(|()| encoder.finish()).expect(IN_MEMORY)
    }

    pub fn to_proto(&self) -> proto::Profile {
        let mut sample = Vec::new();
        let rest = self.message_and_samples(|it| sample.push(it.clone()));
        proto::Profile { sample, ..rest }
    }

    /// Gives each sample to `emit`, and returns the rest of the message.
    fn message_and_samples(&self, emit: impl FnMut(&mut proto::Sample)) -> proto::Profile {
        let mut strings = Strings::default();
        strings.add("");
        let value_type = |&(name, unit): &(&str, &str)| proto::ValueType {
            r#type: strings.add(name),
            unit: strings.add(unit),
        };
        let sample_type: Vec<_> = SAMPLE_TYPES[..self.columns()].iter().map(value_type).collect();
        let cpu = sample_type[1];
        let (location, function) = self.locations_and_functions(&mut strings);
        self.samples(&mut strings, emit);
        proto::Profile {
            sample_type,
            sample: Vec::new(),
            mapping: self.proto_mappings(&mut strings),
            location,
            function,
            time_nanos: signed(self.info.start_nanos),
            duration_nanos: signed(self.info.wall_nanos),
            period_type: Some(cpu),
            period: signed(self.info.period_nanos),
            comment: self.info.notes().iter().map(|note| strings.add(note)).collect(),
            default_sample_type: cpu.r#type,
            times: times::encode(self),
            string_table: strings.0.into_values(),
        }
    }

    /// How many of the sample types the file has.
    fn columns(&self) -> usize {
        if self.info.watched { SAMPLE_TYPES.len() } else { 2 }
    }

    fn samples(&self, strings: &mut Strings, mut emit: impl FnMut(&mut proto::Sample)) {
        let [tid_key, thread_key, run_key, through_key] =
            [format::label::TID, format::label::THREAD_NAME, label::RUN, label::THROUGH]
                .map(|key| strings.add(key));
        let process_labels = self.process_labels(strings);
        let labels_of = |process: Option<u32>| {
            process.and_then(|index| process_labels.get(index as usize)).into_iter().flatten()
        };
        let import_key = strings.add(format::label::IMPORT);
        let wait_keys = self
            .info
            .watched
            .then(|| [format::label::WAIT, format::label::TARGET].map(|key| strings.add(key)));
        let [clock_key, kernel_key] = [Clock::LABEL, Kernel::LABEL].map(|key| strings.add(key));
        let mut sample = proto::Sample::default();
        let mut emit =
            |locations: &[usize], (column, value), labels: &mut dyn Iterator<Item = _>| {
                sample.clear();
                sample.location_id.extend(locations.iter().copied().map(id));
                sample.value.extend(
                    (0..self.columns()).map(|at| if at == column { signed(value) } else { 0 }),
                );
                sample.label.extend(labels);
                emit(&mut sample);
            };
        let mut text = |key, text: &str| text_label(key, strings.add(text));
        let run = |run: u32| (self.info.runs() > 1).then(|| number(run_key, u64::from(run) + 1));
        for arc in &self.arcs {
            let import = arc.import.as_ref().map(|_| number(import_key, 1));
            let through = arc.through.as_ref().map(|symbol| text(through_key, symbol));
            for (process, calls) in arc.shares.of(arc.calls) {
                let own = through.into_iter().chain(import).chain(run(arc.run));
                emit(
                    &[arc.callee, arc.caller],
                    (0, calls),
                    &mut labels_of(process).copied().chain(own),
                );
            }
        }
        for stack in &self.stacks {
            let name = Some(&stack.thread.name).filter(|name| !name.is_empty());
            let (column, wait) = match &stack.state {
                State::Running => (1, None),
                State::Waiting(wait) => (2, wait_keys.zip(Some(wait))),
                State::Queued => (3, None),
            };
            let target = wait.filter(|(_, wait)| !wait.target.is_empty());
            let labels = [
                stack.thread.tid.map(|tid| number(tid_key, tid)),
                name.map(|name| text(thread_key, name)),
                run(stack.run),
                wait.map(|([key, _], wait)| text(key, wait.kind.name())),
                target.map(|([_, key], wait)| text(key, &wait.target)),
                stack.sampling.clock.map(|clock| text(clock_key, clock.name())),
                stack.sampling.kernel.map(|kernel| text(kernel_key, kernel.name())),
            ];
            let mut labels =
                labels_of(stack.thread.process).copied().chain(labels.into_iter().flatten());
            emit(&stack.frames, (column, stack.nanos), &mut labels);
        }
    }

    /// The labels of each process. The samples of a profile's only process need none.
    fn process_labels(&self, strings: &mut Strings) -> Vec<Vec<proto::Label>> {
        use format::label::{HOST, PID, RANK, STARTED_NS};
        let members = &self.info.members;
        if members.is_empty() || self.info.sole_process().is_some() {
            return Vec::new();
        }
        let [pid, rank, host, started] = [PID, RANK, HOST, STARTED_NS].map(|key| strings.add(key));
        let mut holders = HashMap::<_, usize>::default();
        members.iter().for_each(|it| *holders.entry(it.pid).or_default() += 1);
        let labels = members.iter().map(|it| {
            let labels = [
                Some(number(pid, it.pid.into())),
                it.rank.map(|it| proto::Label { num_unit: rank, ..number(rank, it.into()) }),
                processes::host_of(it).map(|name| text_label(host, strings.add(name))),
                (holders[&it.pid] > 1).then(|| number(started, it.started_nanos)),
            ];
            labels.into_iter().flatten().collect()
        });
        labels.collect()
    }

    fn proto_mappings(&self, strings: &mut Strings) -> Vec<proto::Mapping> {
        // Marking a module as named keeps pprof from looking for a binary that may have changed.
        let mut named = vec![false; self.mappings.len()];
        for location in self.locations.iter().filter(|location| !location.frames.is_empty()) {
            if let Some(mapping) = location.mapping {
                named[mapping] = true;
            }
        }
        let mappings = self.mappings.iter().zip(named).enumerate();
        mappings
            .map(|(index, (mapping, named))| proto::Mapping {
                id: id(index),
                memory_start: mapping.start,
                memory_limit: mapping.limit,
                file_offset: mapping.offset,
                filename: strings.add(&*mapping.path.to_string_lossy()),
                exact_filename: match mapping.path.to_str() {
                    Some(_) => Vec::new(),
                    None => mapping.path.as_os_str().as_bytes().into(),
                },
                build_id: strings.add(&mapping.build_id),
                has_functions: named,
                has_filenames: named,
                has_line_numbers: named,
                has_inline_frames: named,
            })
            .collect()
    }

    fn locations_and_functions(
        &self,
        strings: &mut Strings,
    ) -> (Vec<proto::Location>, Vec<proto::Function>) {
        let mut functions = Interner::default();
        let mut locations = Vec::with_capacity(self.locations.len());
        for (index, location) in self.locations.iter().enumerate() {
            let lines = location.frames.iter().map(|frame| proto::Line {
                function_id: id(functions.add(SourceFrame { line: 0, ..frame.clone() })),
                line: frame.line.into(),
            });
            locations.push(proto::Location {
                id: id(index),
                mapping_id: location.mapping.map_or(0, id),
                address: location.address,
                line: lines.collect(),
            });
        }
        let functions = functions.into_values().into_iter().enumerate();
        let functions = functions.map(|(index, frame)| function(id(index), &frame, strings));
        (locations, functions.collect())
    }
}

fn number(key: i64, num: u64) -> proto::Label {
    proto::Label { key, num: num as i64, ..proto::Label::default() }
}

fn text_label(key: i64, str: i64) -> proto::Label {
    proto::Label { key, str, ..proto::Label::default() }
}

fn function(id: u64, frame: &SourceFrame, strings: &mut Strings) -> proto::Function {
    let mut function = proto::Function {
        id,
        name: strings.add(Name::of(frame, true).short()),
        system_name: strings.add(&*frame.symbol),
        filename: strings.add(frame.file.as_deref().unwrap_or_default()),
        ..proto::Function::default()
    };
    let Some(identity) = &frame.identity else { return function };
    function.alias = identity.aliases.iter().map(|alias| strings.add(&**alias)).collect();
    let notation = NOTATIONS.iter().position(|known| *known == identity.notation);
    function.notation = notation.unwrap_or(0) as u32;
    if let Some(definition) = &identity.definition {
        function.definition_file = strings.add(&*definition.file);
        function.start_line = definition.line.into();
        function.start_column = definition.column.into();
        function.definition_name = strings.add(&*definition.name);
    }
    function
}

impl proto::Profile {
    pub fn to_gzip(&self) -> Vec<u8> {
        let mut encoder = gzip_encoder();
        encoder.write_all(&self.encode_to_vec()).and_then(|()| encoder.finish()).expect(IN_MEMORY)
    }
}

fn gzip_encoder() -> GzEncoder<Vec<u8>> {
    GzEncoder::new(Vec::new(), Compression::fast())
}

#[derive(Default)]
struct Strings(Interner<Vec<u8>>);

impl Strings {
    fn add(&mut self, text: impl AsRef<[u8]>) -> i64 {
        self.0.add(text.as_ref().to_vec()) as i64
    }
}

/// pprof keeps id 0 for "none".
fn id(index: usize) -> u64 {
    index as u64 + 1
}

fn signed(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}
