//! Gathers the threads' time, and makes a named raw profile of it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use foldhash::HashMap;
use rgmon_common::format::mark;

use super::kernel::{self, Origin};
use super::ledger::Totals;
use super::missed::Likes;
use super::reason::{self, Neighbours, Reason};
use super::thread::{Site, Thread};
use super::trail::{Activity, Trail};
use super::unwind::{Frame, Module, ModuleId, Modules};
use crate::binary::{Locator, Symbolizer};
use crate::interner::Interner;
use crate::raw::{
    Budget, Location, Mapping, NOT_SAMPLED, Part, Process, RawProfile, RunInfo, SourceFrame, Span,
    Stack, State, ThreadLabel, Timeline, Times, Wait, WaitKind,
};

/// As in the runtime: after this many threads, the short ones are pooled under their name.
const MOST_SHORT_THREADS: usize = 1000;
const SHORT_NANOS: u64 = 1_000_000_000;

/// The only frame of waiting that fell between two looks.
const UNSEEN: &str = "[unseen]";
/// The runtime does all work of its own below one of these, in whichever module it is linked into.
const RUNTIME_ENTRIES: [&str; 2] = ["rgmon_run_guarded", "rgmon_signal_arrived"];

/// A process, a thread id and a name. Pooled threads have no id.
type ThreadKey = (Origin, Option<u64>, String);

#[derive(Default)]
struct ThreadTotals {
    cpu_nanos: u64,
    system_nanos: u64,
    waits: HashMap<Arc<Site>, u64>,
    queued_nanos: u64,
}

pub struct Record {
    /// Since the Unix epoch, and on the monotonic clock.
    started: (SystemTime, u64),
    wall_nanos: u64,
    samples: u64,
    threads: HashMap<ThreadKey, ThreadTotals>,
    trail: Trail<(ThreadKey, Activity<Arc<Site>>)>,
    /// By the sum of short threads that stands for those which were missed.
    brief: HashMap<ThreadKey, Likes<ThreadKey, Arc<Site>>>,
    /// The process with the lowest id, which is mostly the ancestor of the others.
    first: Option<(i32, ModuleId)>,
    modules: Vec<Arc<Module>>,
}

impl Record {
    pub fn new() -> Self {
        Self {
            started: (SystemTime::now(), kernel::now()),
            wall_nanos: 0,
            samples: 0,
            threads: HashMap::default(),
            trail: Trail::new(Budget::default()),
            brief: HashMap::default(),
            first: None,
            modules: Vec::new(),
        }
    }

    pub fn add(&mut self, thread: &mut Thread, neighbours: &Neighbours, totals: Totals<Arc<Site>>) {
        debug_assert!(totals.adds_up(), "the times of thread {} are not its life", thread.task.tid);
        self.samples += std::mem::take(&mut thread.samples);
        let is_short = totals.life_nanos < SHORT_NANOS && !thread.is_watched();
        let is_pooled = is_short && self.threads.len() >= MOST_SHORT_THREADS;
        let tid = neighbours.own_id(thread.task.tid);
        let key = (neighbours.origin, (!is_pooled).then_some(tid.into()), thread.name.clone());
        // The likes of a main thread are other processes, whose time is kept with their ancestor.
        let likes = match thread.task.tid == thread.task.pid {
            true => neighbours.ancestor.map(|it| (it, None, format!("children {}", thread.name))),
            false => Some((neighbours.origin, None, thread.name.clone())),
        };
        // The threads that were missed waited when those like them did.
        let missed = likes.as_ref().filter(|likes| totals.surplus.is_some() && **likes != key);
        for (activity, spans) in totals.trail.iter() {
            let missed = missed.filter(|_| matches!(activity, Activity::Waiting(_)));
            for thread in missed.into_iter().chain([&key]) {
                self.trail.extend((thread.clone(), activity.clone()), spans);
            }
        }
        let mut unseen_nanos = totals.unseen_nanos;
        if let Some((likes, surplus)) = likes.zip(totals.surplus) {
            let (likes, unseen) =
                (self.brief.entry(likes).or_default(), std::mem::take(&mut unseen_nanos));
            likes.add(key.clone(), surplus, &totals.waits, unseen);
        }
        self.add_wait(&key, None, unseen_nanos);
        totals.waits.iter().for_each(|(site, nanos)| self.add_wait(&key, Some(site), *nanos));
        let sum = self.threads.entry(key).or_default();
        sum.cpu_nanos += totals.cpu_nanos;
        sum.system_nanos += (totals.cpu_nanos as f64 * thread.take_system_share()) as u64;
        sum.queued_nanos += totals.queued_nanos;
    }

    /// With no site, it is waiting that fell between two looks.
    fn add_wait(&mut self, thread: &ThreadKey, site: Option<&Arc<Site>>, nanos: u64) {
        if nanos > 0 {
            let waits = &mut self.threads.entry(thread.clone()).or_default().waits;
            *waits.entry(site.cloned().unwrap_or_else(unseen_site)).or_default() += nanos;
        }
    }

    pub fn note_executable(&mut self, pid: i32, executable: Option<ModuleId>) {
        self.first = self.first.into_iter().chain(executable.map(|module| (pid, module))).min();
    }

    /// `None` if no thread was watched.
    pub fn finish(mut self, modules: &Modules) -> Option<Self> {
        self.wall_nanos = kernel::now() - self.started.1;
        self.modules = modules.all().to_vec();
        for (missed, likes) in std::mem::take(&mut self.brief) {
            likes.share_out(|thread, site, nanos| {
                self.add_wait(thread.unwrap_or(&missed), site, nanos)
            });
        }
        (!self.threads.is_empty()).then_some(self)
    }

    pub fn into_profile(self, symbolizer: &mut Symbolizer) -> RawProfile {
        let (origins, members): (Vec<Origin>, _) = self.processes().into_iter().unzip();
        let mut profile = RawProfile { info: self.info(members), ..RawProfile::default() };
        let (mut frames, mut sites) = (Interner::default(), Vec::new());
        let label = |(origin, tid, name): &ThreadKey| ThreadLabel {
            process: origins.binary_search(origin).ok().map(|index| index as u32),
            tid: *tid,
            name: (**name).into(),
        };
        for (key, totals) in &self.threads {
            let thread = label(key);
            for (site, &nanos) in &totals.waits {
                // As in CPU stacks, the runtime's wrappers and its signal trampoline are left out.
                let callers = site.frames[1..].iter().filter(|frame| !self.is_in_runtime(frame));
                let frames =
                    site.frames[..1].iter().chain(callers).map(|&it| frames.add(it)).collect();
                profile.stacks.push(Stack {
                    frames,
                    thread: thread.clone(),
                    nanos,
                    times: self.times_of(key, Activity::Waiting(site.clone())),
                    ..Stack::default()
                });
                sites.push(site);
            }
        }

        // A profile's first mapping is its executable.
        let mut used = Interner::default();
        self.first.into_iter().for_each(|(_, executable)| _ = used.add(executable));
        let location = |frame: Frame| match frame {
            Frame::InModule(module, address) => {
                Location { mapping: Some(used.add(module)), address, ..Location::default() }
            }
            Frame::Generated(address) => Location { address, ..Location::default() },
            Frame::Mark(name) => location_of_mark(name),
        };
        profile.locations = frames.into_values().into_iter().map(location).collect();
        profile.mappings =
            used.into_values().iter().map(|&id| self.modules[id].mapping.clone()).collect();
        symbolizer.name_with(&mut profile, &self);

        let profiler = profile.locations.len();
        profile.locations.push(location_of_mark(mark::PROFILER));
        for (stack, site) in profile.stacks.iter_mut().zip(sites) {
            let frames = stack.frames.iter().flat_map(|&index| &profile.locations[index].frames);
            let symbols = frames.map(|frame| &*frame.symbol);
            let is_ours = self.is_in_runtime(&site.frames[0]) && !site.is_wrapped
                || symbols.clone().any(|symbol| RUNTIME_ENTRIES.contains(&symbol));
            let wait = if is_ours {
                stack.frames = vec![profiler];
                Wait { kind: WaitKind::Other, target: "the profiler".into() }
            } else {
                let kind = reason::refine_by_names(&site.reason, symbols);
                Wait { kind, target: (*site.reason.target).into() }
            };
            stack.state = State::Waiting(wait);
        }
        let threads = || self.threads.iter();
        let cpu = threads()
            .map(|(key, it)| (label(key), it.cpu_nanos, self.times_of(key, Activity::Running)));
        profile.add_time_without_stacks(NOT_SAMPLED, &State::Running, cpu);
        let queued = threads()
            .map(|(key, it)| (label(key), it.queued_nanos, self.times_of(key, Activity::Queued)));
        profile.add_queued_time(queued);
        profile.fit_times();
        profile
    }

    /// When a thread did this. If nothing shows that it did, it was while nothing else was seen, or
    /// else while it ran. The amounts are only in proportion.
    fn times_of(&self, thread: &ThreadKey, activity: Activity<Arc<Site>>) -> Times {
        let activities = [activity, Activity::Unseen, Activity::Running].into_iter();
        let mut lists = activities.map(|activity| self.trail.get(&(thread.clone(), activity)));
        let spans = lists.find(|spans| !spans.is_empty()).unwrap_or_default();
        let since_epoch =
            |moment: u64| (moment + self.start_nanos()).saturating_sub(self.started.1);
        spans
            .iter()
            .map(|it| Span::new(since_epoch(it.start)..since_epoch(it.end), it.nanos))
            .collect()
    }

    fn is_in_runtime(&self, frame: &Frame) -> bool {
        let Frame::InModule(id, _) = frame else { return false };
        self.modules[*id].mapping.name().starts_with("librgmon.so")
    }

    /// The processes in the order of their start. Each has its main thread's name as its command.
    fn processes(&self) -> BTreeMap<Origin, Process> {
        let mut processes = BTreeMap::new();
        for ((origin, tid, name), times) in &self.threads {
            let process = processes.entry(*origin).or_insert_with(|| Process {
                pid: origin.own_pid,
                parent: origin.parent,
                started_nanos: origin.started_nanos(),
                parts: vec![self.part_of(origin)],
                command: name.clone(),
                ..Process::default()
            });
            *process.cpu_nanos.get_or_insert(0) += times.cpu_nanos;
            process.parts[0].system_nanos += times.system_nanos;
            if *tid == Some(origin.own_pid.into()) {
                process.command.clone_from(name);
            }
        }
        processes
    }

    fn start_nanos(&self) -> u64 {
        self.started.0.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
    }

    /// The stretch of a process's life that was watched.
    fn part_of(&self, origin: &Origin) -> Part {
        let (started_nanos, end) = (origin.started_nanos(), self.start_nanos() + self.wall_nanos);
        let start_nanos = self.start_nanos().max(started_nanos);
        let (skipped_nanos, wall_nanos) =
            (start_nanos - started_nanos, end.saturating_sub(start_nanos));
        Part { started_nanos, skipped_nanos, start_nanos, wall_nanos, ..Part::default() }
    }

    fn info(&self, members: Vec<Process>) -> RunInfo {
        let system_nanos = self.threads.values().map(|it| it.system_nanos).sum();
        RunInfo {
            user_nanos: self.threads.values().map(|it| it.cpu_nanos - it.system_nanos).sum(),
            system_nanos,
            pid: self.first.map(|(pid, _)| pid as u32),
            start_nanos: self.start_nanos(),
            wall_nanos: self.wall_nanos,
            timeline: Some(Timeline::over(
                self.start_nanos()..self.start_nanos() + self.wall_nanos,
            )),
            processes: members.len() as u64,
            members,
            watched: true,
            wait_samples: self.samples,
            ..RunInfo::default()
        }
    }
}

fn location_of_mark(name: &'static str) -> Location {
    Location { frames: vec![SourceFrame::without_source(name)], ..Location::default() }
}

fn unseen_site() -> Arc<Site> {
    let reason = Reason { kind: WaitKind::Other, target: "not seen".into() };
    Arc::new(Site { frames: vec![Frame::Mark(UNSEEN)], reason, is_wrapped: false })
}

/// The processes may be gone by now, but we still have their files open.
impl Locator for Record {
    fn module(&self, mapping: &Mapping) -> Vec<PathBuf> {
        let modules = self.modules.iter().filter(|module| module.mapping == *mapping);
        modules.map(|module| module.readable_path()).collect()
    }
}
