//! Repeated measurements, and what is reported of them.

use std::io::{self, IsTerminal};
use std::{mem, thread};

use anyhow::{Result, ensure};

use crate::job::{Cost, Job};

/// Measurements of one thing, in rising order. Never empty.
pub struct Series(Vec<f64>);

impl Series {
    pub fn new(values: impl IntoIterator<Item = f64>) -> Self {
        let mut values: Vec<f64> = values.into_iter().collect();
        assert!(!values.is_empty(), "a series needs a measurement");
        values.sort_by(f64::total_cmp);
        Self(values)
    }

    pub fn of(costs: &[Cost], metric: Metric) -> Self {
        Self::new(costs.iter().map(metric))
    }

    /// Each of one job's times over another's from the same round.
    pub fn of_ratios(times: &[f64], against: &[f64]) -> Self {
        Self::new(times.iter().zip(against).map(|(time, against)| time / against))
    }

    /// Noise only ever adds, so this is the best estimate of a fixed amount of work.
    pub fn least(&self) -> f64 {
        self.0[0]
    }

    pub fn median(&self) -> f64 {
        self.0[(self.0.len() - 1) / 2].midpoint(self.0[self.0.len() / 2])
    }

    pub fn most(&self) -> f64 {
        self.0[self.0.len() - 1]
    }

    pub fn middle_half(&self) -> (f64, f64) {
        let quarter = self.0.len() / 4;
        (self.0[quarter], self.0[self.0.len() - 1 - quarter])
    }

    /// The least value in the given unit, with the spread.
    pub fn in_units_of(&self, unit: f64, decimals: usize) -> String {
        let spread = (self.median() / self.least() - 1.0) * 100.0;
        format!("{:.decimals$} (+{spread:.0}%)", self.least() / unit)
    }
}

pub type Metric = fn(&Cost) -> f64;
pub const CPU: Metric = |cost| cost.cpu_seconds;
pub const WALL: Metric = |cost| cost.wall_seconds;
pub const MEMORY: Metric = |cost| cost.peak_bytes;
pub const FILES: Metric = |cost| cost.file_bytes;

#[derive(Clone, Copy, PartialEq)]
pub enum Outputs {
    /// The jobs do the same work, so one whose output differs from the first has gone wrong.
    Alike,
    Differ,
}

/// Runs the jobs in turns, so that a slow spell of the machine falls on all of them.
/// A job that fails drops out with its error.
pub fn interleave(
    title: &str,
    jobs: Vec<Result<Job>>,
    runs: usize,
    outputs: Outputs,
) -> Vec<Result<Vec<Cost>>> {
    let mut entrants: Vec<_> = jobs.into_iter().map(|job| Ok((job?, Vec::new()))).collect();
    let mut first_output = None;
    let mut run = |job: &Job| {
        let outcome = job.run()?;
        if outputs == Outputs::Alike {
            let expected = first_output.get_or_insert_with(|| outcome.output.clone());
            ensure_alike(expected, &outcome.output)?;
        }
        Ok(outcome.cost)
    };
    for round in 0..runs {
        show_progress(&format!("{title}: round {} of {runs}", round + 1));
        for turn in 0..entrants.len() {
            // Each round starts one further on, so that no job is always the first.
            let index = (round + turn) % entrants.len();
            if let Ok((job, costs)) = &mut entrants[index] {
                match run(job) {
                    Ok(cost) => costs.push(cost),
                    Err(error) => entrants[index] = Err(error),
                }
            }
        }
    }
    show_progress("");
    entrants.into_iter().map(|entrant| entrant.map(|(_, costs)| costs)).collect()
}

/// Each job's CPU time in each round, when all run at once and share one core. They then take turns
/// every few milliseconds and meet the same noise, so a gap of 1% shows. The turns also empty the
/// caches, which weighs most on the jobs that run the most code.
pub fn side_by_side(title: &str, jobs: &[Job], runs: usize) -> Result<Vec<Vec<f64>>> {
    let mut times = vec![Vec::new(); jobs.len()];
    for round in 0..runs {
        show_progress(&format!("{title}: round {} of {runs}", round + 1));
        let outcomes = on_one_core(jobs, Job::run)?;
        for (times, outcome) in times.iter_mut().zip(&outcomes) {
            ensure_alike(&outcomes[0].output, &outcome.output)?;
            times.push(outcome.cost.cpu_seconds);
        }
    }
    show_progress("");
    Ok(times)
}

/// Does `work` for all the items at once. It, and each process that it starts, is bound to one core.
pub fn on_one_core<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    // SAFETY: sched_getcpu has no preconditions.
    let core = usize::try_from(unsafe { libc::sched_getcpu() })?;
    let run = |item: &T| {
        stay_on(core)?;
        work(item)
    };
    thread::scope(|scope| {
        let threads: Vec<_> = items.iter().map(|item| scope.spawn(|| run(item))).collect();
        threads.into_iter().map(|it| it.join().expect("the work does not panic")).collect()
    })
}

fn ensure_alike(expected: &[u8], output: &[u8]) -> Result<()> {
    ensure!(expected == output, "the program's output changed");
    Ok(())
}

/// Binds this thread, and so its children, to one core.
fn stay_on(core: usize) -> io::Result<()> {
    // SAFETY: zeros are an empty set, and the size given is the set's.
    let result = unsafe {
        let mut cores = mem::zeroed();
        libc::CPU_SET(core, &mut cores);
        libc::sched_setaffinity(0, size_of_val(&cores), &cores)
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

fn show_progress(line: &str) {
    if io::stderr().is_terminal() {
        eprint!("\r\x1b[K{line}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_is_the_least_with_the_median_as_its_spread() {
        assert_eq!(Series::new([9.0, 3.0, 3.3]).in_units_of(2.0, 2), "1.50 (+10%)");
        assert_eq!(Series::new([4.0, 1.0, 2.0, 9.0]).median(), 3.0);
        assert_eq!(Series::new([4.0, 1.0, 2.0, 9.0, 3.0]).middle_half(), (2.0, 4.0));
    }

    #[test]
    fn jobs_side_by_side_get_one_core() {
        let on_one_core = Job::new("sh").args(&["-c", "test $(nproc) = 1"]);
        assert!(side_by_side("nproc", &[on_one_core.clone(), on_one_core], 1).is_ok());
    }

    #[test]
    fn jobs_side_by_side_must_print_the_same() {
        let jobs = ["a", "b"].map(|word| Job::new("echo").arg(word));
        let error = side_by_side("echo", &jobs, 1).expect_err("the outputs differ");
        assert_eq!(error.to_string(), "the program's output changed");
    }

    #[test]
    fn a_job_with_other_output_drops_out_and_the_rest_go_on() {
        let jobs = ["a", "b", "a"].map(|word| Ok(Job::new("echo").arg(word)));
        let results = interleave("echo", jobs.into(), 3, Outputs::Alike);
        let runs: Vec<_> = results.iter().map(|costs| costs.as_ref().ok().map(Vec::len)).collect();
        assert_eq!(runs, [Some(3), None, Some(3)]);
    }
}
