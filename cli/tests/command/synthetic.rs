//! Profiles with chosen figures, so that a view's every digit can be checked.

use rgmon_cli::raw::{
    Arc, Location, Mapping, RawProfile, RunInfo, SourceFrame, Stack, State, ThreadLabel, Wait,
    WaitKind,
};
use rgmon_common::sample::{Clock, Kernel, Sampling};
use rgmon_tests::Scratch;

const MILLISECOND: u64 = 1_000_000;

/// A frame is written `function`, `function:line`, or `libc!function`.
pub struct Synthetic {
    pub raw: RawProfile,
    thread: ThreadLabel,
    run: u32,
    sampling: Sampling,
}

impl Synthetic {
    pub fn new() -> Self {
        let mapping = |path: &str| Mapping { path: path.into(), ..Mapping::default() };
        let info = RunInfo {
            command: "./prog input".into(),
            pid: Some(7),
            period_nanos: MILLISECOND,
            processes: 1,
            named: true,
            ..RunInfo::default()
        };
        let mappings = vec![mapping("/work/prog"), mapping("/usr/lib/libc.so.6")];
        let thread = ThreadLabel { process: None, tid: Some(7), name: "prog".into() };
        Self {
            raw: RawProfile { info, mappings, ..RawProfile::default() },
            thread,
            run: 0,
            sampling: Sampling::default(),
        }
    }

    /// Makes it a child of process 1 on `host`, started in this second of 1970.
    pub fn process(mut self, pid: u32, host: &str, second: u64) -> Self {
        let info = &mut self.raw.info;
        (info.pid, info.parent, info.host) = (Some(pid), Some(1), Some(host.into()));
        info.start_nanos = 1 + second * 1000 * MILLISECOND;
        info.started_nanos = Some(info.start_nanos);
        self.thread(pid.into(), "prog")
    }

    pub fn rank(mut self, rank: u32) -> Self {
        self.raw.info.rank = Some(rank);
        self
    }

    /// What follows is on this thread.
    pub fn thread(mut self, tid: u64, name: &str) -> Self {
        self.thread = ThreadLabel { process: None, tid: Some(tid), name: name.into() };
        self
    }

    /// The CPU time that follows was sampled like this.
    pub fn sampled(mut self, clock: Clock, kernel: Option<Kernel>) -> Self {
        self.sampling = Sampling { clock: Some(clock), kernel };
        self
    }

    /// What follows is a further run of `--repeat`.
    pub fn next_run(mut self) -> Self {
        let info = &mut self.raw.info;
        if info.run_cpu_nanos.is_empty() {
            info.run_cpu_nanos.push(info.user_nanos);
        }
        info.run_cpu_nanos.push(0);
        self.run += 1;
        self
    }

    /// `frames` has the outermost first.
    pub fn time(mut self, frames: &str, milliseconds: u64) -> Self {
        let frames = frames.split(' ').rev().map(|frame| self.location(frame)).collect();
        let nanos = milliseconds * MILLISECOND;
        let (thread, run, sampling) = (self.thread.clone(), self.run, self.sampling);
        self.raw.stacks.push(Stack { frames, thread, nanos, run, sampling, ..Stack::default() });
        let info = &mut self.raw.info;
        info.samples += milliseconds;
        info.user_nanos += nanos;
        info.wall_nanos += nanos;
        if let Some(run) = info.run_cpu_nanos.last_mut() {
            *run += nanos;
        }
        self
    }

    pub fn wait(mut self, frames: &str, kind: WaitKind, target: &str, milliseconds: u64) -> Self {
        let frames = frames.split(' ').rev().map(|frame| self.location(frame)).collect();
        let (thread, nanos) = (self.thread.clone(), milliseconds * MILLISECOND);
        let state = State::Waiting(Wait { kind, target: target.into() });
        self.raw.stacks.push(Stack {
            frames,
            thread,
            nanos,
            run: self.run,
            state,
            ..Stack::default()
        });
        self.raw.info.watched = true;
        self.raw.info.wait_samples += milliseconds;
        self
    }

    pub fn queued(mut self, milliseconds: u64) -> Self {
        self.raw.add_queued_time([(
            self.thread.clone(),
            milliseconds * MILLISECOND,
            Default::default(),
        )]);
        self
    }

    pub fn calls(mut self, caller: &str, callee: &str, calls: u64) -> Self {
        let (caller, callee) = (self.location(caller), self.location(callee));
        self.raw.arcs.push(Arc { caller, callee, calls, run: self.run, ..Arc::default() });
        self
    }

    pub fn write(&self, scratch: &Scratch, name: &str) {
        self.raw.write(&scratch.path(name)).expect("a writable folder");
    }

    /// A new folder with this as its `rgmon.pb`.
    pub fn into_scratch(self) -> Scratch {
        let scratch = Scratch::new();
        self.write(&scratch, "rgmon.pb");
        scratch
    }

    fn location(&mut self, frame: &str) -> usize {
        let (mapping, frame) = frame.strip_prefix("libc!").map_or((0, frame), |rest| (1, rest));
        let (symbol, line) =
            frame.split_once(':').filter(|it| !it.1.starts_with(':')).unwrap_or((frame, "0"));
        let line = line.parse().expect("a line number");
        let file = (line > 0).then(|| "/elsewhere/src/prog.c".into());
        let frames = vec![SourceFrame { symbol: symbol.into(), file, line, identity: None }];
        let locations = &mut self.raw.locations;
        let is_same = |known: &Location| known.frames == frames && known.mapping == Some(mapping);
        locations.iter().position(is_same).unwrap_or_else(|| {
            let address = locations.len() as u64 + 1;
            locations.push(Location { mapping: Some(mapping), address, frames });
            locations.len() - 1
        })
    }
}

/// One second in all, of which `parse` has 45%, and `walk` is recursive.
pub fn compiler() -> Synthetic {
    Synthetic::new()
        .time("main:2 parse:5", 150)
        .time("main:2 parse:6 intern libc!malloc", 300)
        .time("main:3 walk walk walk", 350)
        .time("main:3 walk walk intern libc!malloc", 100)
        .thread(8, "writer")
        .time("flush", 100)
        .calls("main:2", "parse:4", 2)
        .calls("parse:6", "intern", 1000)
        .calls("main:3", "walk", 1)
        .calls("walk", "walk", 34)
        .calls("walk", "intern", 3000)
        .calls("parse:7", "quick", 5)
}
