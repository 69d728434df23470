//! Sorts processes into sets of like ones, and finds those in each set that stand out.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use super::commands::are_alike;
use super::{Dimension, FunctionId, Group, Occupation, ProcessId, Profile, Spread, State};
use crate::text::units::counted;

/// No smaller difference between processes is worth a name. Starting one varies by nearly as much.
const NOTICEABLE_NANOS: f64 = 20e6;
/// By how much of the mean the slowest must exceed it, and an outlier differ from the median.
const SLOWEST_MARGIN: f64 = 0.05;
const OUTLIER_MARGIN: f64 = 0.15;
/// An outlier also lies this many median deviations away, which is about 5 standard deviations.
const OUTLIER_DEVIATIONS: f64 = 7.5;
/// A time of fewer samples than this says little about one process.
const FEW_SAMPLES: u64 = 5;
/// A function explains a slow process if it has this much of the excess of the one that has most.
const CULPRIT_SHARE: f64 = 0.8;

/// How the work of a profile is shared among its processes.
pub struct Balance {
    /// For each process: its time, less that in MPI and that in which it was idle. It rests on the
    /// kernel's CPU time, unless a filter has dropped stacks.
    pub work_nanos: Vec<u64>,
    /// For each process: its sampled time in MPI.
    pub mpi_nanos: Vec<u64>,
    /// Every process but the pool is in one. Ranks come first, and then the busiest sets.
    pub sets: Vec<Peers>,
    /// A time below this is a few samples at most.
    pub few_samples_nanos: u64,
}

/// Processes that run one program in one role.
pub struct Peers {
    /// Such as `64 ranks of heat`.
    pub title: String,
    /// In the order of `Profile::processes`.
    pub members: Vec<ProcessId>,
    /// The members whose work is far from the median, the farthest first.
    pub outliers: Vec<ProcessId>,
    /// `None` unless one works longer than the mean, by more than chance would explain.
    pub slowest: Option<Slowest>,
    /// Most members ran for a few samples at most. Their sampled times are right only on average.
    pub is_short_lived: bool,
    /// They are ranks, or have one command, and so should have equal work. Compilers of different
    /// files should not.
    pub are_workers: bool,
}

pub struct Slowest {
    pub process: ProcessId,
    pub mean_work_nanos: u64,
    /// The function that accounts for its excess, with the spread of that function's work.
    pub cause: Option<Spread>,
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_unstable_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(0.0)
}

impl Profile {
    pub fn balance(&self) -> Balance {
        let count = self.processes.len();
        let (mut work_nanos, mut mpi_nanos) = (vec![0u64; count], vec![0u64; count]);
        let (mut running_work, mut running_rest) = (vec![0u64; count], vec![0u64; count]);
        for stack in &self.stacks {
            let process = self.threads[stack.thread].process;
            let add = |sums: &mut [u64]| sums[process] = sums[process].saturating_add(stack.nanos);
            match (stack.occupation, &stack.state) {
                (Occupation::Work, State::Running) => add(&mut running_work),
                (Occupation::Work, _) => add(&mut work_nanos),
                (_, State::Running) => add(&mut running_rest),
                _ => {}
            }
            if stack.occupation == Occupation::Mpi {
                add(&mut mpi_nanos);
            }
        }
        let sample_nanos =
            (self.unfiltered_nanos / self.info.samples.max(1)).max(self.info.period_nanos);
        // The variance of each process's work, which comes from the samples that it rests on.
        let mut variances = Vec::with_capacity(count);
        for (id, process) in self.processes.iter().enumerate() {
            let (work, rest) = (running_work[id] as f64, running_rest[id] as f64);
            let (running, uncertain) = match process.cpu_nanos.filter(|_| self.calls_match_time) {
                Some(cpu) => (cpu.saturating_sub(running_rest[id]), work.min(rest)),
                None => (running_work[id], work),
            };
            work_nanos[id] = work_nanos[id].saturating_add(running);
            variances.push(uncertain * sample_nanos as f64);
        }
        let few_samples_nanos = sample_nanos.saturating_mul(FEW_SAMPLES);
        let mut balance = Balance { work_nanos, mpi_nanos, sets: Vec::new(), few_samples_nanos };
        let groups = self.groups(Dimension::Process);
        let mut sets: Vec<Peers> = (self.like_processes(&groups).into_iter())
            .map(|members| self.compare(members, &balance, &variances))
            .collect();
        sets.sort_by_cached_key(|set| {
            let time = |&id: &ProcessId| self.processes[id].cpu_nanos.unwrap_or(groups[id].nanos);
            let time = set.members.iter().map(time).fold(0, u64::saturating_add);
            Reverse((self.processes[set.members[0]].rank.is_some(), time))
        });
        balance.sets = sets;
        balance
    }

    /// Divides the processes by program. Those that fork workers go apart from their workers,
    /// unless they do the same work, and ranks always go apart from what they fork.
    fn like_processes(&self, groups: &[Group]) -> Vec<Vec<ProcessId>> {
        let mut by_program = IndexMap::<_, Vec<ProcessId>>::new();
        for (id, process) in self.processes.iter().enumerate().filter(|(_, it)| it.pid.is_some()) {
            by_program.entry((process.program(), process.rank.is_some())).or_default().push(id);
        }
        let mut sets = Vec::new();
        for ((_, has_rank), members) in by_program {
            let processes = members.iter().map(|&id| &self.processes[id]);
            let pids: HashSet<_> = processes.map(|it| (&it.host, it.pid)).collect();
            let (children, parents): (Vec<_>, Vec<_>) = members.iter().partition(|&&id| {
                pids.contains(&(&self.processes[id].host, self.processes[id].parent))
            });
            let differs = || top_function(groups, &parents) != top_function(groups, &children);
            if has_rank || children.len() > 1 && differs() {
                sets.extend([parents, children].into_iter().filter(|set| !set.is_empty()));
            } else {
                sets.push(members);
            }
        }
        sets
    }

    fn compare(&self, members: Vec<ProcessId>, balance: &Balance, variances: &[f64]) -> Peers {
        let work = |id: &ProcessId| balance.work_nanos[*id] as f64;
        let noise =
            NOTICEABLE_NANOS.max(3.0 * median(members.iter().map(|&id| variances[id])).sqrt());

        let middle = median(members.iter().map(work));
        let distance = |id: &ProcessId| (work(id) - middle).abs();
        let usual = OUTLIER_DEVIATIONS * median(members.iter().map(distance));
        let limit = usual.max(OUTLIER_MARGIN * middle).max(noise);
        let mut outliers: Vec<ProcessId> = members
            .iter()
            .copied()
            .filter(|id| members.len() > 2 && distance(id) > limit)
            .collect();
        outliers.sort_by(|a, b| distance(b).total_cmp(&distance(a)));

        let mean = members.iter().map(work).sum::<f64>() / members.len() as f64;
        let longest = members.iter().copied().min_by_key(|&id| Reverse(balance.work_nanos[id]));
        let slowest = longest.filter(|id| work(id) - mean > noise.max(SLOWEST_MARGIN * mean));
        let slowest = slowest.map(|process| Slowest {
            process,
            mean_work_nanos: mean as u64,
            cause: self.cause_of_excess(process, &members),
        });

        let first = &self.processes[members[0]];
        let ranks: HashSet<_> = members.iter().filter_map(|&id| self.processes[id].rank).collect();
        let [one, many] =
            if ranks.len() == members.len() { ["rank", "ranks"] } else { ["process", "processes"] };
        let title = format!("{} of {}", counted(members.len() as u64, one, many), first.program());
        let cpu = members.iter().filter_map(|&id| self.processes[id].cpu_nanos);
        let is_short_lived = self.info.has_cpu_time()
            && median(cpu.map(|nanos| nanos as f64)) < balance.few_samples_nanos as f64;
        let is_like_first =
            |&id: &ProcessId| are_alike(&self.processes[id].command, &first.command);
        let are_workers =
            members.len() > 1 && (first.rank.is_some() || members.iter().all(is_like_first));
        Peers { title, members, outliers, slowest, is_short_lived, are_workers }
    }

    /// The callers of the function that makes `process` slow have the same excess as that function.
    /// So this takes the innermost that has most of it, and one of the user's own if possible.
    fn cause_of_excess(&self, process: ProcessId, members: &[ProcessId]) -> Option<Spread> {
        let mut spreads =
            self.spread_of(Dimension::Process, members, |it| it.occupation == Occupation::Work);
        spreads.retain(|it| it.total_time.holder == process && it.total_time.excess() > 0);
        let most = spreads.iter().map(|it| it.total_time.excess()).max()?;
        spreads.retain(|it| it.total_time.excess() as f64 >= CULPRIT_SHARE * most as f64);

        let mut depths: HashMap<FunctionId, usize> =
            spreads.iter().map(|it| (it.function, 0)).collect();
        for stack in self.stacks.iter().filter(|it| self.threads[it.thread].process == process) {
            for (depth, frame) in stack.frames.iter().rev().enumerate() {
                depths.entry(frame.function).and_modify(|deepest| *deepest = depth.max(*deepest));
            }
        }
        spreads.into_iter().min_by_key(|it| {
            let is_system_code = self.is_system_code(&self.functions[it.function]);
            (is_system_code, it.total_time.greatest, Reverse(depths[&it.function]))
        })
    }
}

/// The function with the most self time in these processes together.
fn top_function(groups: &[Group], members: &[ProcessId]) -> Option<FunctionId> {
    Group::functions_of(members.iter().map(|&id| &groups[id])).first().map(|top| top.0)
}
