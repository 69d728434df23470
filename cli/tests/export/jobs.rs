//! Profiles of many processes, for the page.

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use rgmon_cli::raw::{RawProfile, State, Wait, WaitKind};

use crate::fixtures::{Fixture, LIBRARY, PROGRAM};

/// Its figures must be readable on a phone, together with its name.
const LONG_NAME: &str = "ZSTD_compressBlock_lazy2_row";

fn rank_of(command: &str, rank: u32, pid: u32, host: &str) -> Fixture {
    let mut fixture = Fixture::new(command);
    let info = &mut fixture.raw.info;
    (info.rank, info.pid, info.host) = (Some(rank), Some(pid), Some(host.into()));
    // After any source file was written.
    info.start_nanos = (1 << 62) + u64::from(rank) * 1_000_000;
    info.started_nanos = Some(info.start_nanos);
    fixture
}

/// Ranks of `heat`, in which `relax` takes 100 to 104 ms and is called once more than the rank's
/// number. In rank 617 it takes 300 ms, and in rank 40, 20 ms.
pub fn ranks(count: u32) -> RawProfile {
    RawProfile::sum((0..count).map(|rank| {
        let mut fixture = rank_of("./heat", rank, 5000 + rank, "n1");
        let [main, relax] = ["main", "relax"].map(|name| fixture.at(PROGRAM, name, 0));
        let milliseconds = match rank {
            617 => 300,
            40 => 20,
            _ => 100 + u64::from(rank % 5),
        };
        fixture.sample(7, &[main, relax], milliseconds);
        fixture.call(main, relax, u64::from(rank) + 1);
        fixture.raw
    }))
}

/// Four ranks on two hosts with equal PIDs. They have random stacks and calls, with recursion,
/// waits, time in the profiler, and times that are no whole milliseconds.
///
/// Each rank has a thread `janitor` that only sleeps. Together those are an idle pool, and each
/// stays idle when its rank is picked alone. Rank 3 also has an idle `listener`.
pub fn job() -> RawProfile {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[19; 32]);
    RawProfile::sum((0..4).map(|rank| random_rank(rank, &mut random)))
}

fn random_rank(rank: u32, random: &mut TestRng) -> RawProfile {
    let pid = 100 + 10 * (rank % 2);
    let mut fixture = rank_of("./job --size 8", rank, pid, ["n1", "n2"][rank as usize / 2]);
    let info = &mut fixture.raw.info;
    (info.watched, info.lib_calls, info.wait_samples) = (true, Some("1".into()), 500);
    let roots = ["main", "worker"].map(|name| fixture.at(PROGRAM, name, 19));
    let names = ["part1", "part2", "part3", LONG_NAME];
    let lines = names.iter().flat_map(|name| [2, 8, 14].map(|line| (name, line)));
    let places: Vec<usize> = lines.map(|(name, line)| fixture.at(PROGRAM, name, line)).collect();
    let [memcpy, syscall] = ["memcpy", "syscall"].map(|name| fixture.at(LIBRARY, name, 0));
    let [unsampled, profiler] = ["setup", "[rgmon]"].map(|name| fixture.at(PROGRAM, name, 0));
    fixture.raw.locations[profiler].mapping = None;

    let add = |fixture: &mut Fixture, thread: usize, frames: &[usize], nanos: u64, state: State| {
        let is_running = state == State::Running;
        fixture.sample(u64::from(pid) + thread as u64, frames, 0);
        let stack = fixture.raw.stacks.last_mut().expect("the new stack");
        (stack.nanos, stack.state) = (nanos, state);
        stack.thread.name = ["job", "worker", "janitor", "listener"][thread].into();
        fixture.raw.info.user_nanos += if is_running { nanos } else { 0 };
    };
    let waiting = |kind, target: &str| State::Waiting(Wait { kind, target: target.into() });
    for _ in 0..40 {
        let thread = random.random_range(0..2);
        // The worker never reaches the last function.
        let reach = places.len() - 3 * thread;
        let mut frames = vec![roots[thread]];
        frames
            .extend((0..random.random_range(1..5)).map(|_| places[random.random_range(0..reach)]));
        let (leaf, state) = match random.random_range(0..10) {
            0 => (Some(syscall), waiting(WaitKind::Disk, "/data/wal")),
            1 => (Some(syscall), waiting(WaitKind::Lock, "")),
            2 => (Some(profiler), State::Running),
            3 => (Some(memcpy), State::Running),
            _ => (None, State::Running),
        };
        frames.extend(leaf.filter(|&leaf| leaf != profiler));
        for pair in frames.windows(2).filter(|pair| pair[1] != syscall) {
            fixture.call(pair[0], pair[1], random.random_range(1..4_000_000));
        }
        frames.extend(leaf.filter(|&leaf| leaf == profiler));
        let longest = if rank == 2 { 120_000_000 } else { 40_000_000 };
        add(&mut fixture, thread, &frames, random.random_range(1..longest), state);
    }
    fixture.call(roots[0], unsampled, 3);
    add(&mut fixture, 2, &[roots[1], syscall], 2_000_000_000, waiting(WaitKind::Sleep, ""));
    if rank == 3 {
        add(
            &mut fixture,
            3,
            &[roots[1], syscall],
            2_000_000_000,
            waiting(WaitKind::Poll, "tcp :80"),
        );
    }
    let worker = fixture.raw.stacks[0].thread.clone();
    fixture.raw.add_queued_time([(worker, 7_654_321, Default::default())]);
    fixture.raw.info.wall_nanos = 2_000_000_000;
    fixture.raw
}
