//! Samples the threads of all watched processes. A *round* takes one look at each thread; see
//! `thread`. A thread that has long been in one wait is *quiet*, and is left out of most rounds.

use std::collections::BTreeMap;
use std::io;

use foldhash::HashSet;

use super::births::Births;
use super::descriptors::Descriptors;
use super::family::{self, Family, Scope};
use super::kernel::{self, Task};
use super::reason::Neighbours;
use super::record::Record;
use super::refusal::Refusals;
use super::thread::{Surroundings, Thread};
use super::unwind::{AddressSpace, Modules};
use crate::process_tree;

/// The share of a core that watching may take: the first for a few threads, rising to the second.
const BUDGET: [f64; 2] = [0.02, 0.06];
const THREADS_FOR_FULL_BUDGET: f64 = 500.0;
/// While threads are being born, it may take this much. They may be short, and each costs some
/// reading of its own, whose like the program has spent on starting it.
const BUDGET_FOR_NEWCOMERS: f64 = 0.25;
const NEW_FOR_NANOS: u64 = 100_000_000;
/// Quiet threads take turns. A round looks at about this many of them, or at more if a thread would
/// otherwise go longer than `LONGEST_TURN` rounds without a look.
const QUIET_PER_ROUND: usize = 8;
const LONGEST_TURN: usize = 32;
/// Access must be denied for this long before that is reported. A process's files in `/proc` are
/// closed to us for a moment in each `exec`.
const REFUSED_AFTER_NANOS: u64 = 20_000_000;

pub struct Observer {
    family: Family,
    processes: BTreeMap<i32, Process>,
    modules: Modules,
    record: Record,
    refusals: Refusals,
    rounds: usize,
    /// How many threads were quiet in the last round.
    quiet: usize,
    /// When a thread was last found.
    last_newcomer: u64,
}

struct Process {
    threads: BTreeMap<i32, Thread>,
    space: AddressSpace,
    descriptors: Descriptors,
    neighbours: Neighbours,
    refused_since: Option<u64>,
    has_lost_a_thread: bool,
}

impl Observer {
    pub fn new(scope: Scope) -> Self {
        Self {
            family: Family::new(scope),
            processes: BTreeMap::new(),
            modules: Modules::default(),
            record: Record::new(),
            refusals: Refusals::default(),
            rounds: 0,
            quiet: 0,
            last_newcomer: 0,
        }
    }

    /// One round. Returns the share of a core that rounds may take.
    pub fn look_around(&mut self) -> f64 {
        self.round((self.quiet / QUIET_PER_ROUND).clamp(1, LONGEST_TURN));
        if kernel::now() - self.last_newcomer < NEW_FOR_NANOS {
            return BUDGET_FOR_NEWCOMERS;
        }
        let threads: usize = self.processes.values().map(|process| process.threads.len()).sum();
        let [least, most] = BUDGET;
        least + (most - least) * (threads as f64 / THREADS_FOR_FULL_BUDGET).min(1.0)
    }

    /// A round that leaves no quiet thread out.
    pub fn look_at_all(&mut self) {
        self.round(1);
    }

    /// Whether a process has been closed to us for too short a time to call that a refusal.
    pub fn awaits_first_look(&self) -> bool {
        let is_undecided = |(&pid, process): (&i32, &Process)| {
            process
                .refused_since
                .is_some_and(|since| kernel::now() - since < 10 * REFUSED_AFTER_NANOS)
                && !self.refusals.includes(pid)
        };
        self.processes.iter().any(is_undecided)
    }

    /// Why access was denied, if it was and no thread at all is being watched.
    pub fn refusal_of_all(&mut self) -> Option<String> {
        let mut threads = self.processes.values().flat_map(|process| process.threads.values());
        if threads.any(Thread::is_watched) { None } else { self.refusals.take().pop() }
    }

    /// What was seen since the last call, unless no thread could be watched, and any refusals.
    pub fn take(&mut self) -> (Option<Record>, Vec<String>) {
        for (&pid, process) in &mut self.processes {
            for thread in process.threads.values_mut() {
                thread.read_details();
                if let Some(totals) = thread.take() {
                    self.record.add(thread, &process.neighbours, totals);
                }
            }
            self.record.note_executable(pid, process.space.executable());
        }
        let record = std::mem::replace(&mut self.record, Record::new());
        let record = record.finish(&self.modules);
        (record, self.refusals.take())
    }

    /// Looks at every thread that is not quiet, and at one in `turn` of the others.
    fn round(&mut self, turn: usize) {
        let (may_have_grown, now) = (self.family.update(), kernel::now());
        for &pid in &self.family.members {
            if !self.processes.contains_key(&pid) {
                self.processes.insert(pid, Process::new(pid, &self.processes));
            }
        }
        for (&pid, process) in &mut self.processes {
            if process.add_threads(pid, may_have_grown, &self.family.births) {
                self.last_newcomer = now;
            }
        }
        (self.rounds, self.quiet) = (self.rounds + 1, 0);
        let mut processes = std::mem::take(&mut self.processes);
        processes.retain(|&pid, process| {
            self.look_at(pid, process, now, turn);
            // The last of its known threads may have been replaced.
            if process.threads.is_empty() && !process.add_threads(pid, true, &self.family.births) {
                self.family.members.remove(&pid);
                self.record.note_executable(pid, process.space.executable());
            }
            !process.threads.is_empty()
        });
        self.processes = processes;
    }

    fn look_at(&mut self, pid: i32, process: &mut Process, now: u64, turn: usize) {
        // A quiet thread may end long before its turn comes.
        let has_changed =
            turn > 1 && family::count_threads(pid) != Some(process.threads.len() as u64);
        let alive: Option<HashSet<i32>> =
            has_changed.then(|| process_tree::threads_of(pid).collect());
        let Process { threads, space, descriptors, neighbours, .. } = process;
        if threads.len() > 1
            && let Some(first) = threads.get_mut(&pid)
        {
            first.note_company();
        }
        let mut around =
            Surroundings { space, descriptors, neighbours, modules: &mut self.modules };
        threads.retain(|&tid, thread| {
            if thread.is_quiet(now) {
                self.quiet += 1;
                let may_have_ended = alive.as_ref().is_some_and(|alive| !alive.contains(&tid));
                if !(self.rounds + self.quiet).is_multiple_of(turn) && !may_have_ended {
                    thread.listed_at = now;
                    return true;
                }
            }
            let was_watched = thread.is_watched();
            let Err(error) = thread.look(&mut around) else {
                process.refused_since = process.refused_since.filter(|_| was_watched);
                return true;
            };
            if let Some(totals) = thread.close() {
                self.record.add(thread, around.neighbours, totals);
            }
            // A thread that has ended keeps its folder until it is reaped, and is then closed to
            // us.
            let state = thread.task.state();
            if state.is_some_and(|state| !matches!(state, 'Z' | 'X'))
                && !is_passing(&error, thread.task)
            {
                let since = *process.refused_since.get_or_insert(now);
                if now - since >= REFUSED_AFTER_NANOS {
                    self.refusals.add(thread.task, &error);
                }
            }
            if state.is_none() {
                around.neighbours.remove(tid);
                process.has_lost_a_thread = true;
            }
            state.is_some()
        });
    }
}

/// Whether the error only means that the thread is ending.
fn is_passing(error: &io::Error, task: Task) -> bool {
    let is_missing = error.kind() == io::ErrorKind::NotFound;
    error.raw_os_error() == Some(libc::ESRCH)
        || is_missing && ["schedstat", "syscall"].iter().all(|entry| task.path(entry).exists())
}

impl Process {
    fn new(pid: i32, others: &BTreeMap<i32, Self>) -> Self {
        let mut neighbours = Neighbours::new(pid);
        let parent = neighbours.origin.parent.and_then(|parent| others.get(&(parent as i32)));
        neighbours.ancestor =
            parent.map(|it| it.neighbours.ancestor.unwrap_or(it.neighbours.origin));
        Self {
            threads: BTreeMap::new(),
            space: parent.map_or_else(|| AddressSpace::new(pid), |it| it.space.for_child(pid)),
            descriptors: Descriptors::default(),
            neighbours,
            refused_since: None,
            has_lost_a_thread: false,
        }
    }

    /// Looks for new threads if there is a sign of any, and says whether it found one.
    fn add_threads(&mut self, pid: i32, may_have_grown: bool, births: &Births) -> bool {
        let known = self.threads.len();
        // One thread may have ended and another begun, which leaves the count as it was.
        let has_lost_a_thread = std::mem::take(&mut self.has_lost_a_thread);
        if has_lost_a_thread || may_have_grown && family::count_threads(pid) != Some(known as u64) {
            for tid in process_tree::threads_of(pid) {
                self.threads.entry(tid).or_insert_with(|| {
                    self.neighbours.add(tid);
                    Thread::new(Task { pid, tid }, births.of(tid))
                });
            }
        }
        self.threads.len() > known
    }
}
