//! The processes of a profile: their order, their names, and the filters that pick some of them.

use anyhow::{Result, bail, ensure};
use foldhash::HashMap;

use super::{CallSite, Options, ProcessId, Profile, RunInfo};
use crate::raw::{self, RawProfile};
use crate::text::units::counted;

/// How many choices an error lists for a PID that several processes have.
const MOST_CHOICES: usize = 4;

/// One process, or the pool of those that the profile does not keep apart.
#[derive(Clone, Debug, Default)]
pub struct Process {
    /// `None` for the pool.
    pub pid: Option<u32>,
    pub parent: Option<u32>,
    pub rank: Option<u32>,
    pub host: Option<String>,
    pub command: String,
    /// The kernel's figure, which no filter changes. `None` in a `gmon.out`, and if only the
    /// process's waits were seen.
    pub cpu_nanos: Option<u64>,
    /// How many processes it stands for: 1, except for the pool.
    pub count: u64,
    /// The shortest argument of `--process` that picks it alone: `41`, `n1:41`, or `41#2` for the
    /// second to have that PID. Empty for the pool.
    pub id: String,
    /// Its name for people, which no other has: `rank 3`, `pid 41` or `12 other processes`.
    pub label: String,
    /// Its index in `RunInfo::process_list`; `None` for the pool.
    pub raw_index: Option<u32>,
}

impl Process {
    pub fn program(&self) -> &str {
        raw::program_of(&self.command)
    }
}

/// The model's processes, and the value of `Profile::process_ids`. `info` is `raw`'s, or a window's.
pub(super) fn list(raw: &RawProfile, info: &RunInfo) -> (Vec<Process>, Vec<ProcessId>) {
    let members = info.process_list();
    let names = names(&members);
    let mut order: Vec<usize> = (0..members.len()).collect();
    order.sort_by_key(|&index| {
        let it = &members[index];
        (it.rank.is_none(), it.rank, it.started_nanos, it.pid)
    });
    let mut ids = vec![0; members.len()];
    let mut processes = Vec::with_capacity(members.len() + 1);
    for index in order {
        let (member, (id, label)) = (&members[index], names[index].clone());
        ids[index] = processes.len();
        processes.push(Process {
            pid: Some(member.pid),
            parent: member.parent,
            rank: member.rank,
            host: member.host.clone(),
            command: member.command.clone(),
            cpu_nanos: member.cpu_nanos,
            count: 1,
            id,
            label,
            raw_index: Some(index as u32),
        });
    }
    let has_samples_of_none = || {
        raw.stacks.iter().any(|stack| stack.thread.process.is_none())
            || raw.arcs.iter().any(|arc| arc.shares.rest_of(arc.calls) > 0)
    };
    if info.sole_process().is_none()
        && (members.is_empty() || info.pooled() > 0 || has_samples_of_none())
    {
        processes.push(pool(info, &members));
    }
    ids.push(processes.len() - 1);
    (processes, ids)
}

fn pool(info: &RunInfo, members: &[raw::Process]) -> Process {
    let count = info.pooled();
    let rest =
        members.iter().filter_map(|it| it.cpu_nanos).fold(info.cpu_nanos(), u64::saturating_sub);
    let label = match (count, members) {
        (0 | 1, []) => "the process".into(),
        (_, []) => format!("all {}", counted(count, "process", "processes")),
        (0, _) => "other processes".into(),
        _ => counted(count, "other process", "other processes"),
    };
    let (command, cpu_nanos) = (info.command.clone(), info.has_cpu_time().then_some(rest));
    Process { command, cpu_nanos, count, label, ..Process::default() }
}

/// The id of a raw sample's process. `ids` is `Profile::process_ids`.
pub(super) fn id_of(ids: &[ProcessId], process: Option<u32>) -> ProcessId {
    ids[process.map_or(ids.len() - 1, |index| index as usize)]
}

/// For each process: which it is, from 1, of those with its host and PID, and how many they are.
fn turns(members: &[raw::Process]) -> Vec<(usize, usize)> {
    let mut holders = HashMap::<_, Vec<usize>>::default();
    for (index, member) in members.iter().enumerate() {
        holders.entry((member.pid, &member.host)).or_default().push(index);
    }
    let mut turns = vec![(0, 0); members.len()];
    for mut indices in holders.into_values() {
        indices.sort_by_key(|&index| members[index].started_nanos);
        indices.iter().zip(1..).for_each(|(&index, turn)| turns[index] = (turn, indices.len()));
    }
    turns
}

/// The id and the label of each process.
fn names(members: &[raw::Process]) -> Vec<(String, String)> {
    let (mut with_pid, mut with_rank) = (HashMap::<_, usize>::default(), HashMap::default());
    for member in members {
        *with_pid.entry(member.pid).or_default() += 1;
        *with_rank.entry(member.rank).or_insert(0usize) += 1;
    }
    let name = |(member, (turn, on_host)): (&raw::Process, (usize, usize))| {
        let is_on_other_hosts = with_pid[&member.pid] > on_host;
        let host = member.host.as_deref().unwrap_or_default();
        let mut id = match is_on_other_hosts {
            true => format!("{host}:{}", member.pid),
            false => member.pid.to_string(),
        };
        if on_host > 1 {
            id += &format!("#{turn}");
        }
        let label = match member.rank {
            Some(rank) if with_rank[&member.rank] == 1 => format!("rank {rank}"),
            Some(rank) => format!("rank {rank} (pid {id})"),
            None => format!("pid {id}"),
        };
        (id, label)
    };
    members.iter().zip(turns(members)).map(name).collect()
}

/// The indices of the processes that `wanted` fits. It is `PID`, with `HOST:` before it or `#N`
/// after it as needed.
fn matching(members: &[raw::Process], wanted: &str) -> Vec<usize> {
    let (host, rest) = wanted.rsplit_once(':').map_or((None, wanted), |it| (Some(it.0), it.1));
    let (pid, turn) = rest.split_once('#').map_or((rest, None), |it| (it.0, Some(it.1)));
    let turns = turns(members);
    let fits = |&index: &usize| {
        let member = &members[index];
        pid.parse() == Ok(member.pid)
            && host.is_none_or(|host| host == member.host.as_deref().unwrap_or_default())
            && turn.is_none_or(|turn| turn.parse() == Ok(turns[index].0))
    };
    (0..members.len()).filter(fits).collect()
}

impl Options {
    /// Which of `info.process_list()` to keep. `None` if there is no such filter.
    pub(super) fn selected_processes(&self, info: &RunInfo) -> Option<Vec<bool>> {
        if self.process.is_empty() && self.rank.is_empty() {
            return None;
        }
        let members = info.process_list();
        let has_rank =
            |member: &raw::Process| member.rank.is_some_and(|it| self.rank.contains(&it));
        let mut kept: Vec<bool> = members.iter().map(has_rank).collect();
        for index in self.process.iter().flat_map(|wanted| matching(&members, wanted)) {
            kept[index] = true;
        }
        Some(kept)
    }

    /// Fails unless each `--process` and `--rank` picks something in one of these profiles, and no
    /// `--process` fits several processes of one.
    pub fn check_processes(&self, profiles: &[&RunInfo]) -> Result<()> {
        let advice = match profiles.iter().find(|info| info.pooled() > 0) {
            Some(info) if info.process_list().is_empty() => {
                "this profile does not tell its processes apart"
            }
            Some(_) => {
                "it may be among those that are only summed; `rgmon report --processes` lists the rest"
            }
            None => "`rgmon report --processes` lists them",
        };
        let lists: Vec<_> = profiles.iter().map(|info| info.process_list()).collect();
        for wanted in &self.process {
            let mut is_found = false;
            for members in &lists {
                let mut found = matching(members, wanted);
                found.sort_by_key(|&index| (&members[index].host, members[index].started_nanos));
                is_found |= !found.is_empty();
                if found.len() > 1 {
                    let names = names(members);
                    let choices = found.iter().take(MOST_CHOICES).map(|&index| &*names[index].0);
                    let more = if found.len() > MOST_CHOICES { ", and so on" } else { "" };
                    bail!(
                        "{} processes have the PID `{wanted}`; pick one with --process {}{more}",
                        found.len(),
                        choices.collect::<Vec<_>>().join(" or ")
                    );
                }
            }
            ensure!(is_found, "no process is `{wanted}`; {advice}");
        }
        for &rank in &self.rank {
            let is_found = lists.iter().flat_map(|it| &**it).any(|it| it.rank == Some(rank));
            ensure!(is_found, "no process has rank {rank}; {advice}");
        }
        Ok(())
    }
}

impl Profile {
    /// The calls that each process made from `site`. A process may occur several times.
    pub fn calls_by_process(&self, site: &CallSite) -> impl Iterator<Item = (ProcessId, u64)> {
        let shares = site.shares.of(site.calls);
        shares.map(|(process, calls)| (id_of(&self.process_ids, process), calls))
    }

    /// After a filter, gives the processes the names that they have in the whole profile.
    pub(super) fn keep_process_names(&mut self, whole: &RunInfo, kept: &[bool]) {
        let names =
            names(&whole.process_list()).into_iter().zip(kept).filter(|(_, is_kept)| **is_kept);
        for (((id, label), _), &process) in names.zip(&self.process_ids) {
            (self.processes[process].id, self.processes[process].label) = (id, label);
        }
    }
}
