//! A profile for pprof that shows what a report shows: the same names, folding and filters.

use std::mem;

use crate::formats::pprof::proto;
use crate::interner::Interner;
use crate::model::{Frame, Measure, Profile, Thread};
use crate::raw::{Arc, Location, Mapping, RawProfile, SourceFrame, Stack, ThreadLabel};

/// The caller of calls whose real caller was filtered out.
const HIDDEN: &str = "[hidden]";

pub fn encode(profile: &Profile) -> Vec<u8> {
    let has_wall = profile.measure == Measure::Wall;
    let add_wall_value = |sample: &mut proto::Sample| {
        if has_wall {
            // A sample has CPU time or waiting, but never both.
            sample.value.push(sample.value[1].max(sample.value[2]));
        }
    };
    without_addresses(profile).encode_with(add_wall_value, |message| {
        // pprof shortens a name that equals its system name, which would merge overloads.
        for function in &mut message.function {
            function.name = mem::take(&mut function.system_name);
        }
        if has_wall {
            add_wall_type(message);
        }
    })
}

/// Adds the sum of CPU time and waiting as a sample type, and makes pprof open on that.
fn add_wall_type(message: &mut proto::Profile) {
    let name = message.string_table.len() as i64;
    message.string_table.push(b"wall".into());
    message.sample_type.push(proto::ValueType { r#type: name, ..message.sample_type[1] });
    message.default_sample_type = name;
}

fn without_addresses(profile: &Profile) -> RawProfile {
    let mut places = Interner::<Vec<Frame>>::default();
    let mut stacks = Vec::with_capacity(profile.stacks.len());
    let label = |thread: &Thread| ThreadLabel {
        process: profile.processes[thread.process].raw_index,
        tid: thread.tid,
        name: thread.name.as_str().into(),
    };
    // An export by CPU time is a copy with filters applied, and so it keeps the waits.
    let waits = if profile.measure == Measure::Wall { &[][..] } else { &profile.waits };
    for stack in profile.stacks.iter().chain(waits) {
        let physical_frames = stack.frames.split_inclusive(|frame| !frame.inlined);
        stacks.push(Stack {
            frames: physical_frames.map(|frames| places.add(frames.to_vec())).collect(),
            thread: label(&profile.threads[stack.thread]),
            nanos: stack.nanos,
            times: stack.times.clone(),
            run: stack.run as u32,
            state: stack.state.clone(),
            sampling: stack.sampling,
        });
    }
    let arcs = profile.call_sites.iter().map(|site| {
        let source = profile.functions[site.callee].source;
        Arc {
            caller: places.add(site.caller.into_iter().collect()),
            callee: places.add(vec![Frame { function: site.callee, source, inlined: false }]),
            calls: site.calls,
            shares: site.shares.clone(),
            import: None,
            through: site.through.map(|id| profile.functions[id].name.as_str().into()),
            run: site.run as u32,
        }
    });
    let arcs = arcs.collect();
    // Only the last module, that of the marks, has no path, so the others keep their numbers.
    let modules = &profile.modules[..profile.modules.len() - 1];
    let mappings = modules.iter().map(|module| Mapping {
        path: module.path.clone(),
        build_id: module.build_id.clone(),
        ..Mapping::default()
    });
    let locations = places.into_values().into_iter().map(|frames| {
        let module = frames.last().map(|frame| profile.functions[frame.function].module);
        Location {
            mapping: module.filter(|&module| module < modules.len()),
            address: 0,
            frames: source_frames(profile, &frames),
        }
    });
    let (mappings, locations) = (mappings.collect(), locations.collect());
    let mut raw = RawProfile { info: profile.info.clone(), mappings, locations, arcs, stacks };
    let queued = |it: &Thread| (label(it), it.queued_nanos, it.queued_times.clone());
    raw.add_queued_time(profile.threads.iter().map(queued));
    raw
}

fn source_frames(profile: &Profile, frames: &[Frame]) -> Vec<SourceFrame> {
    if frames.is_empty() {
        return vec![SourceFrame::without_source(HIDDEN)];
    }
    let named = frames.iter().map(|frame| SourceFrame {
        symbol: profile.functions[frame.function].name.as_str().into(),
        file: frame.source.map(|source| profile.files[source.file].clone()),
        line: frame.source.map_or(0, |source| source.line),
        identity: None,
    });
    named.collect()
}
