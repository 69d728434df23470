//! Finds the threads that only waited, so that views can sum them up in one line.
//!
//! A thread is a candidate if it spent nearly all its time waiting in one place. Some waits are
//! more likely to be the reader's problem than others, so candidates are graded by [`Idleness`].
//! The threads of the lowest grade present are always shown: a program that does nothing but wait
//! still gets an answer.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::{FunctionId, Profile, Stack, State, WaitKind};
use crate::interner::Interner;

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

/// The one place in which a candidate waits. The page grades candidates itself, in `idle.js`, since
/// the outcome depends on which processes its reader picks.
#[derive(Clone, Debug)]
pub struct MainWait {
    /// Equal for candidates that wait in the same place.
    pub place: usize,
    /// The candidate's grade when alone, and in a pool. 0 is active.
    pub grades: [u8; 2],
    /// Indices in `Profile::stacks`.
    pub stacks: Vec<usize>,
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

    /// Fills in `Thread::main_wait`.
    pub(super) fn note_main_waits(&mut self) {
        let (_, main_waits) = self.lives_and_main_waits();
        let mut places = Interner::default();
        for (index, stack) in self.stacks.iter().enumerate() {
            let Some(place) = &main_waits[stack.thread] else { continue };
            if place_of(stack).as_ref() == Some(place) {
                let wait = self.threads[stack.thread].main_wait.get_or_insert_with(|| MainWait {
                    place: places.add(place),
                    grades: [false, true].map(|is_pool| idleness(place.0, is_pool) as u8),
                    stacks: Vec::new(),
                });
                wait.stacks.push(index);
            }
        }
    }

    /// Takes each idle thread's main wait out of the stacks. Whatever else it did stays.
    pub(super) fn set_idle_threads_aside(&mut self) {
        let (lives, main_waits) = self.lives_and_main_waits();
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
            .zip(&lives)
            .for_each(|(&grade, life)| *times.entry(grade).or_default() += life);
        let is_notable = |(_, nanos): &(Idleness, f64)| *nanos >= (1.0 - IDLE_SHARE) * longest;
        let Some((shown, _)) = times.into_iter().find(is_notable) else { return };

        for (id, thread) in self.threads.iter_mut().enumerate() {
            thread.is_idle = grades[id] > shown;
        }
        self.stacks.retain(|stack| {
            let is_idle =
                self.threads[stack.thread].is_idle && place_of(stack) == main_waits[stack.thread];
            if is_idle {
                self.idle_nanos = self.idle_nanos.saturating_add(stack.nanos);
            }
            !is_idle
        });
    }
}
