//! Seeded property tests of the readers, the writer and the model.

use std::fs;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use prost::Message;
use rgmon_cli::binary::Symbolizer;
use rgmon_cli::binary::elf::Elf;
use rgmon_cli::binary::names::Name;
use rgmon_cli::formats::gmon::Gmon;
use rgmon_cli::formats::pprof::proto;
use rgmon_cli::model::{Options, Profile, Slices};
use rgmon_cli::raw::{RawProfile, Span, Timeline, Times};
use rgmon_tests::{Link, Scratch};

use crate::synthetic::{Synthetic, compiler};

fn check<S: Strategy>(cases: u32, strategy: S, property: impl Fn(S::Value)) {
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let test = |value| {
        property(value);
        Ok(())
    };
    runner.run(&strategy, test).unwrap();
}

/// `bytes` with a few of them changed, and now and then cut.
fn mutations(bytes: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    let cut = proptest::option::weighted(0.1, any::<Index>());
    (vec(any::<(Index, u8)>(), 0..4), cut).prop_map(move |(changes, cut)| {
        let mut mutated = bytes.clone();
        for (place, byte) in changes {
            *place.get_mut(&mut mutated) = byte;
        }
        mutated.truncate(cut.map_or(bytes.len(), |cut| cut.index(bytes.len())));
        mutated
    })
}

fn profiles() -> impl Strategy<Value = RawProfile> {
    let stacks = vec(("[a-e]( [a-e]){0,6}", 1..1000u64), 1..12);
    (stacks, vec(("[a-e]", "[a-e]", 1..1000u64), 0..12)).prop_map(|(stacks, arcs)| {
        let timed = stacks.iter().fold(Synthetic::new(), |it, (frames, ms)| it.time(frames, *ms));
        arcs.iter().fold(timed, |it, (caller, callee, calls)| it.calls(caller, callee, *calls)).raw
    })
}

/// Builds the model, and checks what every view relies on.
fn model(mut raw: RawProfile) -> Profile {
    Symbolizer::default().name(&mut raw);
    let profile = Profile::new(&raw, &Options::default());
    let stacks = raw.stacks.iter().map(|stack| stack.nanos).fold(0, u64::saturating_add);
    let own = profile.functions.iter().map(|it| it.self_nanos).fold(0, u64::saturating_add);
    assert_eq!([profile.sampled_nanos, own], [stacks; 2]);
    for function in &profile.functions {
        assert!((function.self_nanos..=stacks).contains(&function.total_nanos));
    }
    for edge in &profile.edges {
        assert!(edge.nanos <= profile.functions[edge.callee].total_nanos);
    }
    profile
}

fn figures(raw: RawProfile) -> Vec<(String, u64, u64, Option<u64>)> {
    let functions = model(raw).functions.into_iter();
    functions.map(|it| (it.name, it.self_nanos, it.total_nanos, it.calls)).collect()
}

#[test]
fn a_profile_survives_being_written_and_read() {
    check(100, profiles(), |raw| assert_eq!(RawProfile::decode(&raw.encode()).unwrap(), raw));
}

#[test]
fn a_sum_less_one_part_is_the_other_wherever_modules_were_loaded() {
    check(100, (profiles(), 0..u64::MAX), |(raw, shift)| {
        let mut moved = raw.clone();
        moved.mappings.iter_mut().for_each(|mapping| mapping.start = shift);
        moved.locations.iter_mut().for_each(|at| at.address = at.address.wrapping_add(shift));
        let sum = RawProfile::sum([raw.clone(), moved.clone()]);
        assert_eq!(sum.locations.len(), raw.locations.len());
        assert_eq!(figures(sum.since(&moved)), figures(raw));
    });
}

#[test]
fn each_process_comes_out_of_a_written_sum_of_sums_as_it_went_in() {
    // Few hosts and PIDs, so that they repeat.
    let processes = vec((profiles(), 1..3u32, "n[12]"), 2..6);
    check(60, (processes, any::<Index>()), |(processes, cut)| {
        let identified = processes.into_iter().zip(1..).map(|((mut raw, pid, host), number)| {
            let info = &mut raw.info;
            (info.pid, info.host, info.rank) = (Some(pid), Some(host), Some(number - 1));
            info.started_nanos = Some(number.into());
            raw
        });
        let all: Vec<RawProfile> = identified.collect();
        let written = |parts: Vec<_>| RawProfile::decode(&RawProfile::sum(parts).encode()).unwrap();
        let (first, second) = all.split_at(1 + cut.index(all.len() - 1));
        let sum = written(vec![written(second.into()), written(first.into())]);
        assert_eq!(sum.info.processes, all.len() as u64);
        for raw in all {
            let kept: Vec<bool> =
                sum.info.members.iter().map(|it| it.rank == raw.info.rank).collect();
            let one = sum.subset(&kept, false);
            assert_eq!(
                (one.info.cpu_nanos(), one.info.samples),
                (raw.info.cpu_nanos(), raw.info.samples)
            );
            assert_eq!(figures(one), figures(raw));
        }
    });
}

#[test]
fn estimating_callers_loses_no_time_in_any_graph() {
    check(200, profiles(), |mut raw| {
        raw.info.estimated = true;
        raw.stacks.iter_mut().for_each(|stack| stack.frames.truncate(1));
        model(raw);
    });
}

#[test]
fn every_cut_of_a_profile_is_refused() {
    let bytes = compiler().raw.encode();
    assert!((0..bytes.len()).all(|length| RawProfile::decode(&bytes[..length]).is_err()));
}

#[test]
fn a_mutated_profile_is_refused_or_makes_a_sound_model() {
    let rank = |pid| compiler().process(pid, "n1", 1).rank(pid).next_run().time("main", 1).raw;
    let mut raw = RawProfile::sum([rank(1), rank(2)]);
    raw.mappings[0] = Elf::open("/bin/true".as_ref()).unwrap().as_mapping();
    raw.locations.iter_mut().step_by(2).for_each(|location| location.frames.clear());
    raw.info.timeline = Some(Timeline { start: 2 << 30, ..Timeline::over(1 << 30..9 << 30) });
    for (stack, start) in raw.stacks.iter_mut().zip((1 << 30..).step_by(1 << 28)) {
        stack.times = Times::from_iter([Span::new(start..start + stack.nanos, stack.nanos)]);
    }
    // The checksum would catch every change, so the message is changed inside its wrapping.
    check(1500, mutations(raw.to_proto().encode_to_vec()), |bytes| {
        let message = proto::Profile::decode(&*bytes).unwrap_or_default();
        if let Ok(raw) = RawProfile::decode(&message.to_gzip()) {
            Profile::new(&raw, &Options { rank: vec![1], ..Options::default() }).balance();
            let window =
                Profile::new(&raw, &Options { to: "-1".parse().ok(), ..Options::default() });
            if let Some(timeline) = window.info.timeline {
                Slices::new(&window, timeline, 16).findings();
            }
            model(RawProfile::sum([raw.clone(), raw])).balance();
        }
    });
}

#[test]
fn a_mutated_gmon_out_or_program_is_refused_or_makes_a_sound_model() {
    let scratch = Scratch::new();
    let program = scratch.build("command/callers.c").link(Link::Glibc).flags(["-g"]).compile();
    program.command().run().assert_clean();
    let file = fs::read(scratch.path("gmon.out")).unwrap();
    let elf = Elf::open(&program.path).unwrap();
    check(400, mutations(file.clone()), |bytes| {
        if let Ok(gmon) = Gmon::decode(&bytes) {
            gmon.fits(&elf);
            model(gmon.into_profile(&elf));
        }
    });
    check(400, mutations(fs::read(&program.path).unwrap()), |bytes| {
        fs::write(scratch.path("mutated"), bytes).unwrap();
        if let Ok(elf) = Elf::open(&scratch.path("mutated")) {
            let gmon = Gmon::decode(&file).unwrap();
            gmon.fits(&elf);
            model(gmon.into_profile(&elf));
        }
    });
}

#[test]
fn any_symbol_has_a_name_and_the_short_one_is_no_longer() {
    check(2000, "(_Z|_ZN|_R|__)?([a-zA-Z0-9_<>.@ é]|_MOD_|\\.part\\.|17h){0,24}", |symbol| {
        let name = Name::new(&symbol, false);
        assert!(name.with_parameters().len() <= name.full().len());
        assert!(name.short().len() <= name.with_template_arguments().len());
    });
}
