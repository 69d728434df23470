//! Gathers the threads' time, and makes a named raw profile of it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use foldhash::HashMap;

use super::kernel::Origin;
use super::ledger::Totals;
use super::reason::{self, Neighbours};
use super::thread::{Site, Thread};
use super::unwind::{Frame, Module, ModuleId, Modules};
use crate::binary::{Locator, Symbolizer};
use crate::interner::Interner;
use crate::raw::{
    Location, Mapping, Part, Process, RawProfile, RunInfo, SourceFrame, Stack, State, ThreadLabel,
    Wait,
};

/// As in the runtime: after this many threads, the short ones are pooled under their name.
const MOST_SHORT_THREADS: usize = 1000;
const SHORT_NANOS: u64 = 1_000_000_000;

/// A process, a thread id and a name. Pooled threads have no id.
type ThreadKey = (Origin, Option<u64>, String);

pub struct Record {
    started: (SystemTime, Instant),
    wall_nanos: u64,
    samples: u64,
    threads: HashMap<ThreadKey, Totals<Arc<Site>>>,
    /// The process with the lowest id, which is mostly the ancestor of the others.
    first: Option<(i32, ModuleId)>,
    modules: Vec<Arc<Module>>,
}

impl Record {
    pub fn new() -> Self {
        Self {
            started: (SystemTime::now(), Instant::now()),
            wall_nanos: 0,
            samples: 0,
            threads: HashMap::default(),
            first: None,
            modules: Vec::new(),
        }
    }

    pub fn add(&mut self, thread: &mut Thread, neighbours: &Neighbours, totals: Totals<Arc<Site>>) {
        self.samples += std::mem::take(&mut thread.samples);
        let is_short = totals.waits.values().sum::<u64>() < SHORT_NANOS && !thread.is_watched();
        let is_pooled = is_short && self.threads.len() >= MOST_SHORT_THREADS;
        let tid = neighbours.own_id(thread.task.tid);
        let key = (neighbours.origin, (!is_pooled).then_some(tid.into()), thread.name.clone());
        let sum = self.threads.entry(key).or_default();
        sum.queued_nanos += totals.queued_nanos;
        for (site, nanos) in totals.waits {
            *sum.waits.entry(site).or_default() += nanos;
        }
    }

    pub fn note_executable(&mut self, pid: i32, executable: Option<ModuleId>) {
        self.first = self.first.into_iter().chain(executable.map(|module| (pid, module))).min();
    }

    /// `None` if no thread was watched.
    pub fn finish(mut self, modules: &Modules) -> Option<Self> {
        self.wall_nanos = self.started.1.elapsed().as_nanos() as u64;
        self.modules = modules.all().to_vec();
        (!self.threads.is_empty()).then_some(self)
    }

    pub fn into_profile(self, symbolizer: &mut Symbolizer) -> RawProfile {
        let (origins, members): (Vec<Origin>, _) = self.processes().into_iter().unzip();
        let mut profile = RawProfile { info: self.info(members), ..RawProfile::default() };
        let (mut frames, mut reasons) = (Interner::default(), Vec::new());
        let label = |(origin, tid, name): &ThreadKey| ThreadLabel {
            process: origins.binary_search(origin).ok().map(|index| index as u32),
            tid: *tid,
            name: (**name).into(),
        };
        for (key, totals) in &self.threads {
            let thread = label(key);
            for (site, &nanos) in totals.waits.iter().filter(|(_, nanos)| **nanos > 0) {
                // As in CPU stacks, the runtime's wrappers and its signal trampoline are left out.
                let callers = site.frames[1..].iter().filter(|frame| !self.is_in_runtime(frame));
                let frames =
                    site.frames[..1].iter().chain(callers).map(|&it| frames.add(it)).collect();
                profile.stacks.push(Stack {
                    frames,
                    thread: thread.clone(),
                    nanos,
                    ..Stack::default()
                });
                reasons.push(&site.reason);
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
            Frame::Mark(name) => {
                Location { frames: vec![SourceFrame::without_source(name)], ..Location::default() }
            }
        };
        profile.locations = frames.into_values().into_iter().map(location).collect();
        profile.mappings =
            used.into_values().iter().map(|&id| self.modules[id].mapping.clone()).collect();
        symbolizer.name_with(&mut profile, &self);

        for (stack, reason) in profile.stacks.iter_mut().zip(reasons) {
            let frames = stack.frames.iter().flat_map(|&index| &profile.locations[index].frames);
            let kind = reason::refine_by_names(reason, frames.map(|frame| &*frame.symbol));
            stack.state = State::Waiting(Wait { kind, target: (*reason.target).into() });
        }
        profile.add_queued_time(self.threads.iter().map(|(key, it)| (label(key), it.queued_nanos)));
        profile
    }

    fn is_in_runtime(&self, frame: &Frame) -> bool {
        let Frame::InModule(id, _) = frame else { return false };
        self.modules[*id].mapping.name().starts_with("librgmon.so")
    }

    /// The processes in the order of their start. Each has its main thread's name as its command.
    fn processes(&self) -> BTreeMap<Origin, Process> {
        let mut processes = BTreeMap::new();
        for (origin, tid, name) in self.threads.keys() {
            let process = processes.entry(*origin).or_insert_with(|| Process {
                pid: origin.own_pid,
                parent: origin.parent,
                started_nanos: origin.started_nanos(),
                parts: vec![self.part_of(origin)],
                command: name.clone(),
                ..Process::default()
            });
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
        RunInfo {
            pid: self.first.map(|(pid, _)| pid as u32),
            start_nanos: self.start_nanos(),
            wall_nanos: self.wall_nanos,
            processes: members.len() as u64,
            members,
            watched: true,
            wait_samples: self.samples,
            ..RunInfo::default()
        }
    }
}

/// The processes may be gone by now, but we still have their files open.
impl Locator for Record {
    fn module(&self, mapping: &Mapping) -> Vec<PathBuf> {
        let modules = self.modules.iter().filter(|module| module.mapping == *mapping);
        modules.map(|module| module.readable_path()).collect()
    }
}
