//! Profiles that each try one thing in the page.

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use rgmon_cli::raw::{
    Identity, RawProfile, SourceFrame, Span, State, Timeline, Times, Wait, WaitKind,
};
use rgmon_common::sample::{Clock, Kernel};

use crate::fixtures::{self, Fixture, LIBRARY, PROGRAM};
use crate::jobs;

const MILLISECOND: u64 = 1_000_000;

/// `main` calls `relay`, which jumps to `target`, into which `tiny` was inlined.
pub fn distorted() -> Fixture {
    let mut fixture = Fixture::new("distorted");
    let [main, relay, target] = ["main", "relay", "target"].map(|it| fixture.at(PROGRAM, it, 20));
    fixture.raw.locations[target].frames.insert(0, SourceFrame::without_source("tiny"));
    fixture.call(main, relay, 4);
    fixture.call(main, target, 4);
    fixture.raw.arcs[1].through = Some("relay".into());
    fixture.sample(7, &[main, target], 100);
    // shop.c was written after this.
    fixture.raw.info.start_nanos = 1;
    fixture
}

/// A hundred frames that nearly all stacks share, and then `left` and `right`.
pub fn deep() -> Fixture {
    let mut fixture = Fixture::new("deep");
    let trunk: Vec<_> = (0..100).map(|at| fixture.at(PROGRAM, &format!("trunk{at}"), 0)).collect();
    for (name, milliseconds) in [("left", 600), ("right", 400)] {
        let leaf = fixture.at(PROGRAM, name, 0);
        fixture.sample(7, &[&trunk[..], &[leaf]].concat(), milliseconds);
    }
    // Too little to keep the rest from being folded.
    fixture.sample(8, &trunk[..50], 0);
    fixture.raw.stacks[2].nanos = 1000;
    fixture
}

/// A function whose whole name is wider than its frame.
pub fn scoped() -> Fixture {
    let mut fixture = Fixture::new("scoped");
    for (name, milliseconds) in [("main", 850), ("company::product::Parser::next", 150)] {
        let function = fixture.at(PROGRAM, name, 0);
        fixture.sample(7, &[function], milliseconds);
    }
    fixture
}

/// The shop, had only its functions been counted.
pub fn by_function() -> Fixture {
    let mut fixture = fixtures::shop();
    fixture.raw.info.functions_only = true;
    fixture
}

/// More time in the profiler than in any function.
pub fn overhead() -> Fixture {
    let mut fixture = fixtures::shop();
    let frames = ["main", "[rgmon]"].map(|name| fixture.at(PROGRAM, name, 0));
    fixture.raw.locations[frames[1]].mapping = None;
    fixture.sample(7, &frames, 1000);
    fixture
}

/// `init` in two modules, two overloads, a method, and `digest`, which `checksum` was folded into.
pub fn namesakes() -> Fixture {
    let mut fixture = Fixture::new("names");
    let main = fixture.at(PROGRAM, "main", 0);
    let symbols = ["init", "init", "_Z3addi", "_Z3addd", "_ZN6Parser4nextEi", "digest"];
    for (symbol, place) in symbols.into_iter().zip(0..) {
        let function = fixture.at(if place == 0 { LIBRARY } else { PROGRAM }, symbol, 0);
        fixture.sample(7, &[main, function], 600 - 100 * place);
    }
    let identity = Identity { aliases: vec!["checksum".into()], ..Identity::default() };
    fixture.raw.locations.last_mut().unwrap().frames[0].identity = Some(identity.into());
    fixture
}

/// Long names that differ in one place, at their start, in their middle or at their end. They call
/// `leaf`, and run in threads of one name. The program has a long path.
pub fn lookalikes() -> Fixture {
    let folder = "/home/builder/projects/compression/build/release/bin";
    let mut fixture = Fixture::new(&format!("{folder}/zstd -T4 --long=27 corpus.tar"));
    let class = "physics::detail::VeryLongParticleIntegratorWithAdaptiveSteps";
    let long = "compress_block_with_lazy_matching_and_a_dictionary_of_rows_in_a_window";
    let names = [
        format!("company::{class}<double, 3, company::Periodic>::advance(company::State&)"),
        format!("company::{class}<double, 3, company::Periodic>::rewind(company::State&)"),
        format!("company::{class}<double, 2, company::Periodic>::advance(company::State&)"),
        format!("company::{class}<float, 3, company::Periodic>::advance(company::State&)"),
        format!("partner::{class}<float, 3, company::Periodic>::advance(company::State&)"),
        format!("{long}_{long}"),
        format!("{long}_{long}2"),
        format!("{long}_sse_{long}"),
        format!("{long}_avx_{long}"),
    ];
    let [main, leaf] = ["main", "leaf"].map(|name| fixture.at(PROGRAM, name, 0));
    let mut functions: Vec<_> = names.iter().map(|name| fixture.at(PROGRAM, name, 0)).collect();
    functions.extend([PROGRAM, LIBRARY].map(|module| fixture.at(module, "init", 0)));
    for (function, tid) in functions.into_iter().zip(2_231_500..) {
        fixture.sample(tid, &[main, function], 100);
        fixture.sample(tid, &[main, function, leaf], 10);
    }
    fixture.raw.stacks.iter_mut().for_each(|stack| stack.thread.name = "zstd".into());
    fixture
}

/// `slow1` to `slow7` call `hash_all` and `hash` 1 to 7 times, for 70 to 10 ms. `often` makes nearly
/// all calls of `hash`, and takes no time.
pub fn callers() -> Fixture {
    let mut fixture = Fixture::new("callers");
    let [often, hash, hash_all] =
        ["often", "hash", "hash_all"].map(|it| fixture.at(PROGRAM, it, 0));
    for number in 1..=7 {
        let caller = fixture.at(PROGRAM, &format!("slow{number}"), 0);
        fixture.sample(7, &[caller, hash], 80 - 10 * number);
        fixture.sample(7, &[caller, hash_all], 100);
        fixture.call(caller, hash, number);
    }
    fixture.call(often, hash, 700);
    fixture
}

/// A time in `read`, of libc, which `frames` call.
fn wait_in_libc(
    fixture: &mut Fixture,
    tid: u64,
    frames: &[usize],
    target: &str,
    milliseconds: u64,
) {
    fixture.raw.mappings[LIBRARY].path = "/usr/lib/libc.so.6".into();
    fixture.raw.info.watched = true;
    let read = fixture.at(LIBRARY, "read", 0);
    fixture.sample(tid, &[frames, &[read]].concat(), milliseconds);
    let stack = fixture.raw.stacks.last_mut().expect("the new stack");
    stack.state = State::Waiting(Wait { kind: WaitKind::Disk, target: target.into() });
    fixture.raw.info.user_nanos -= stack.nanos;
}

/// In each of two threads, `load` waits 10 ms for each of 75 files, and `sum` runs for 250 ms.
pub fn many_files() -> Fixture {
    let mut fixture = Fixture::new("files");
    let [main, worker, load, sum] =
        ["main", "worker", "load", "sum"].map(|name| fixture.at(PROGRAM, name, 0));
    for (tid, root) in [(7, main), (8, worker)] {
        fixture.sample(tid, &[root, sum], 250);
        for file in 0..75 {
            let path = format!("/var/lib/warehouse/tables/orders/segment-{file}.data");
            wait_in_libc(&mut fixture, tid, &[root, load], &path, 10);
        }
    }
    fixture
}

/// Twelve processes, in which `serve` runs for 2 ms and waits for 2.4 s, and `log` runs for 250 µs.
pub fn workers() -> RawProfile {
    RawProfile::sum((0..12).map(|number| {
        let mut fixture = Fixture::new("./worker");
        fixture.raw.info.pid = Some(500 + number);
        let [main, serve, log] = ["main", "serve", "log"].map(|name| fixture.at(PROGRAM, name, 0));
        let tid = u64::from(500 + number);
        fixture.sample(tid, &[main, log], 0);
        (fixture.raw.stacks[0].nanos, fixture.raw.info.user_nanos) = (250_000, 250_000);
        fixture.sample(tid, &[main, serve], 2);
        wait_in_libc(&mut fixture, tid, &[main, serve], "/data/queue", 2400);
        fixture.raw
    }))
}

/// Calls and one function's time, as in a gmon.out: `main` calls `even`, which is in a cycle with
/// `odd`.
pub fn cycle() -> Fixture {
    let mut fixture = Fixture::new("cycle");
    fixture.raw.info.estimated = true;
    let [main, even, odd] = ["main", "even", "odd"].map(|name| fixture.at(PROGRAM, name, 0));
    fixture.sample(7, &[odd], 100);
    [(main, even), (even, odd), (odd, even)]
        .iter()
        .for_each(|&(from, to)| fixture.call(from, to, 5));
    fixture
}

/// Four seconds. Thread 7 is in `parse` for the first, waits in `load` for the second, and is in
/// `render` for the rest. Thread 8 is in `compress` for the last.
pub fn phases() -> Fixture {
    let mut fixture = Fixture::new("phases");
    let [main, worker, load] = ["main", "worker", "load"].map(|it| fixture.at(PROGRAM, it, 0));
    let lines = [("parse", 9), ("render", 13), ("render", 15), ("compress", 3)];
    let [parse, clear, copy, compress] = lines.map(|(name, line)| fixture.at(PROGRAM, name, line));
    fixture.sample(7, &[main, parse], 800);
    fixture.sample(7, &[main, parse], 200);
    wait_in_libc(&mut fixture, 7, &[main, load], "/data/map", 1000);
    fixture.sample(7, &[main, clear], 1500);
    fixture.sample(7, &[main, copy], 500);
    fixture.sample(8, &[worker, compress], 1000);
    fixture.call(main, clear, 5);

    // After any source file was written, and in whole milliseconds, as in a file.
    let origin = (1 << 42) * MILLISECOND;
    for (stack, start) in fixture.raw.stacks.iter_mut().zip([0, 800, 1000, 2000, 3500, 3000]) {
        let start = origin + start * MILLISECOND;
        stack.times = Times::from_iter([Span::new(start..start + stack.nanos, stack.nanos)]);
    }
    let info = &mut fixture.raw.info;
    (info.start_nanos, info.wall_nanos) = (origin, 4000 * MILLISECOND);
    info.timeline = Some(Timeline::over(origin..origin + info.wall_nanos));
    fixture
}

/// [`phases`], where `parse` ends with 200 ms of system calls, `render` starts with 1.5 s of page
/// faults, and thread 8 is in step with the tick.
pub fn kernel() -> Fixture {
    let mut fixture = phases();
    let stacks = &mut fixture.raw.stacks;
    for stack in stacks.iter_mut().filter(|stack| stack.state == State::Running) {
        let is_in_step = stack.thread.tid == Some(8);
        stack.sampling.clock = Some(if is_in_step { Clock::InStep } else { Clock::Tick });
    }
    stacks[1].sampling.kernel = Some(Kernel::Call);
    stacks[3].sampling.kernel = Some(Kernel::Fault);
    fixture
}

/// [`jobs::job`], with the time of each stack in three random spans of its two seconds.
pub fn timed() -> RawProfile {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[28; 32]);
    let mut raw = jobs::job();
    let timeline = Timeline::over(raw.info.start_nanos..raw.info.start_nanos + 2000 * MILLISECOND);
    for stack in &mut raw.stacks {
        let third = stack.nanos / 3;
        let spans = [third, third, stack.nanos - 2 * third].map(|nanos| {
            let start = random.random_range(timeline.start..timeline.end - 2 * nanos);
            Span::new(start..start + 2 * nanos, nanos)
        });
        stack.times = Times::from_iter(spans);
    }
    raw.info.timeline = Some(timeline);
    raw
}
