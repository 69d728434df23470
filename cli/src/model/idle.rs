//! Finds the threads that only waited, so that views can sum them up in one line.
//!
//! A thread is a candidate if it spent nearly all its time waiting in one place. Some waits are
//! more likely to be the reader's problem than others, so candidates are graded by [`Idleness`].
//! The threads of the lowest grade present are always shown: a program that does nothing but wait
//! still gets an answer. Threads are judged in the whole profile, so no filter changes the outcome.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::{FunctionId, Profile, Stack, State, ThreadId, WaitKind};

/// A candidate waits in one place for at least this share of its CPU time and waiting.
const IDLE_SHARE: f64 = 0.95;
/// This many candidates in the same place are a pool of workers.
const SMALLEST_POOL: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Idleness {
    /// It did work, or it alone sleeps or reads there, or it is held up by a lock or a device.
    Active,
    PoolThatSleepsOrReads,
    WaitsForEvents,
    PoolThatWaitsForEvents,
    /// It waits for a thread or child to end, and that one has the real story.
    WaitsForAnother,
}

/// A wait's kind and the functions on its stack. Lines and targets are left out, so that a loop
/// that joins each thread in turn is one place.
type Place = (WaitKind, Vec<FunctionId>);

fn place_of(stack: &Stack) -> Option<Place> {
    let State::Waiting(wait) = &stack.state else { return None };
    Some((wait.kind, stack.frames.iter().map(|frame| frame.function).collect()))
}

fn idleness(kind: WaitKind, is_pool: bool) -> Idleness {
    use WaitKind::*;
    match (kind, is_pool) {
        (Lock | Write | Disk | Fault, _) | (Sleep | Read, false) => Idleness::Active,
        (Sleep | Read, true) => Idleness::PoolThatSleepsOrReads,
        (Condition | Poll | Other, false) => Idleness::WaitsForEvents,
        (Condition | Poll | Other, true) => Idleness::PoolThatWaitsForEvents,
        (Child | Thread, _) => Idleness::WaitsForAnother,
    }
}

/// What a thread is known by in every model of one profile: the index of its process in the whole
/// profile's list, its id, and its name if it has no id.
type Identity = (Option<u32>, Option<u64>, Option<String>);

/// The idle threads of a whole profile, for a model of some of its processes.
pub(super) struct Verdict {
    idle: HashSet<Identity>,
    /// For each of those processes, its index in the whole profile's list.
    indices: Vec<u32>,
}

impl Verdict {
    /// `kept` has an entry for each process of `whole`, whose idle threads have been set aside.
    pub fn new(whole: &Profile, kept: &[bool]) -> Self {
        let idle = (0..whole.threads.len()).filter(|&thread| whole.threads[thread].is_idle);
        let indices = (0..).zip(kept).filter(|(_, is_kept)| **is_kept).map(|(index, _)| index);
        Self {
            idle: idle.map(|thread| whole.identity(thread)).collect(),
            indices: indices.collect(),
        }
    }

    fn is_idle(&self, part: &Profile, thread: ThreadId) -> bool {
        let (process, tid, name) = part.identity(thread);
        self.idle.contains(&(process.map(|index| self.indices[index as usize]), tid, name))
    }
}

impl Profile {
    /// For each thread: its CPU time and waiting, and its main wait if it is a candidate.
    fn lives_and_main_waits(&self) -> (Vec<f64>, Vec<Option<Place>>) {
        let mut lives = vec![0.0; self.threads.len()];
        let mut waits = HashMap::<(usize, Place), f64>::default();
        for stack in &self.stacks {
            lives[stack.thread] += stack.nanos as f64;
            if let Some(place) = place_of(stack) {
                *waits.entry((stack.thread, place)).or_default() += stack.nanos as f64;
            }
        }
        let mut main_waits = vec![None; self.threads.len()];
        for ((thread, place), nanos) in waits {
            if nanos >= IDLE_SHARE * lives[thread] {
                main_waits[thread] = Some(place);
            }
        }
        (lives, main_waits)
    }

    fn identity(&self, thread: ThreadId) -> Identity {
        let thread = &self.threads[thread];
        let name = thread.tid.is_none().then(|| thread.name.clone());
        (self.processes[thread.process].raw_index, thread.tid, name)
    }

    /// Fills in `Thread::idle_stacks`. With a verdict, this is only a part of a profile.
    pub(super) fn find_idle_stacks(&mut self, verdict: Option<&Verdict>) {
        let (lives, main_waits) = self.lives_and_main_waits();
        let is_idle = match verdict {
            Some(verdict) => (0..lives.len()).map(|thread| verdict.is_idle(self, thread)).collect(),
            None => self.judge(&lives, &main_waits),
        };
        for (index, stack) in self.stacks.iter().enumerate() {
            let main_wait = main_waits[stack.thread].as_ref().filter(|_| is_idle[stack.thread]);
            if main_wait.is_some() && place_of(stack).as_ref() == main_wait {
                self.threads[stack.thread].idle_stacks.push(index);
            }
        }
    }

    /// Takes each idle thread's main wait out of the stacks. Whatever else it did stays.
    pub(super) fn set_idle_stacks_aside(&mut self) {
        let mut is_kept = vec![true; self.stacks.len()];
        for thread in &mut self.threads {
            thread.is_idle = !thread.idle_stacks.is_empty();
            for index in std::mem::take(&mut thread.idle_stacks) {
                is_kept[index] = false;
                self.idle_nanos = self.idle_nanos.saturating_add(self.stacks[index].nanos);
            }
        }
        let mut is_kept = is_kept.into_iter();
        self.stacks.retain(|_| is_kept.next() == Some(true));
    }

    /// For each thread, whether it is idle.
    fn judge(&self, lives: &[f64], main_waits: &[Option<Place>]) -> Vec<bool> {
        let mut pool_sizes = HashMap::<&Place, usize>::default();
        main_waits.iter().flatten().for_each(|place| *pool_sizes.entry(place).or_default() += 1);
        // The entry without an id is the sum of many short threads.
        let life_of_one = |thread: usize| self.threads[thread].tid.map_or(0.0, |_| lives[thread]);
        let longest = (0..lives.len()).map(life_of_one).fold(0.0, f64::max);
        let grade = |thread: usize| {
            let Some(place) = &main_waits[thread] else { return Idleness::Active };
            // Threads that are started for one request each are no pool.
            let is_lasting = life_of_one(thread) >= longest / 2.0;
            idleness(place.0, is_lasting && pool_sizes[place] >= SMALLEST_POOL)
        };
        let grades: Vec<Idleness> = (0..lives.len()).map(grade).collect();
        // Threads with next to no time, such as short-lived helpers, must not hide the others.
        let mut times = BTreeMap::<Idleness, f64>::new();
        grades
            .iter()
            .zip(lives)
            .for_each(|(&grade, life)| *times.entry(grade).or_default() += life);
        let is_notable = |(_, nanos): &(Idleness, f64)| *nanos >= (1.0 - IDLE_SHARE) * longest;
        let shown = times.into_iter().find(is_notable).map(|(grade, _)| grade);
        grades.into_iter().map(|grade| shown.is_some_and(|shown| grade > shown)).collect()
    }
}
