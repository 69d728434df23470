//! Tells when a thread was born, however much later it is found.
//!
//! `/proc` gives a thread's start only to a hundredth of a second. But ids are given out in order,
//! and the last field of `/proc/loadavg` is the newest. That is read in each round.

use std::collections::VecDeque;

use super::kernel::{self, ProcFile};

/// More changes than there are rounds between two searches for threads.
const MOST_REMEMBERED: usize = 4096;

/// The span in which a thread was born.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Birth {
    pub earliest: u64,
    pub latest: u64,
}

/// The ids after `last_before`, up to `last`. They start again from the lowest when they run out.
struct Batch {
    last_before: i32,
    last: i32,
    birth: Birth,
}

pub struct Births {
    load_average: ProcFile,
    newest_id: Option<i32>,
    /// When the last reading began, and the one before it.
    readings: [Option<u64>; 2],
    batches: VecDeque<Batch>,
}

impl Births {
    pub fn new() -> Self {
        let load_average = ProcFile::new("/proc/loadavg".into());
        Self { load_average, newest_id: None, readings: [None; 2], batches: VecDeque::new() }
    }

    /// Returns whether an id has been given out since the last call.
    pub fn update(&mut self) -> bool {
        self.readings = [Some(kernel::now()), self.readings[0]];
        let newest = |text: &str| text.split_ascii_whitespace().last()?.parse().ok();
        let newest_id = self.load_average.parse(newest).ok();
        let earlier_id = std::mem::replace(&mut self.newest_id, newest_id);
        if let (Some(last_before), Some(last), Some(birth)) =
            (earlier_id, newest_id, self.just_now())
            && last != last_before
        {
            self.batches.truncate(MOST_REMEMBERED);
            self.batches.push_front(Batch { last_before, last, birth });
        }
        newest_id != earlier_id
    }

    /// The birth of a thread that has just been found. `None` in the first round.
    pub fn of(&self, tid: i32) -> Option<Birth> {
        let batch = self.batches.iter().find(|batch| batch.holds(tid));
        batch.map(|batch| batch.birth).or_else(|| self.just_now())
    }

    fn just_now(&self) -> Option<Birth> {
        Some(Birth { earliest: self.readings[1]?, latest: kernel::now() })
    }
}

impl Batch {
    fn holds(&self, id: i32) -> bool {
        if self.last_before < self.last {
            self.last_before < id && id <= self.last
        } else {
            self.last_before < id || id <= self.last
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_that_is_found_late_keeps_the_round_of_its_birth() {
        let mut births = Births::new();
        births.update();
        assert_eq!(births.of(1), None);
        let tid = std::thread::spawn(rustix::thread::gettid).join().unwrap().as_raw_pid();
        assert!(births.update());
        let after_birth = kernel::now();
        (0..3).for_each(|_| _ = births.update());
        assert!(births.of(tid).unwrap().latest <= after_birth);
    }
}
