//! `report --processes`: which worker is the slow one and in which function, or else which
//! processes took the time.

use std::cmp::Reverse;

use foldhash::HashSet;

use super::cells::{self, Cells};
use super::{NextStep, spread};
use crate::model::{
    Balance, Dimension, Group, Measure, Peers, Process, ProcessId, Profile, Range, Spread,
};
use crate::text::Column::{Left, Right};
use crate::text::units::{self, counted};
use crate::text::{Table, Tone};

/// A larger set of like processes gets one row, and its outliers a row each.
const MOST_ROWS_PER_SET: usize = 8;
const MOST_OUTLIERS: usize = 5;
const FUNCTIONS_PER_ROW: usize = 2;
/// Beside the first, only a few sets get a table of functions: those with this share of the time.
const NOTABLE_SHARE: f64 = 0.05;
const MOST_COMPARISONS: usize = 3;

const WORK: &str = "work: seconds less those spent idle or in MPI; for a row of several processes, \
    the least and the greatest.";
const SHORT_LIVED: &str = "Most of these processes ran for a few samples at most. A function's \
    least and greatest time in them are then chance, but its mean is right.";

/// Processes whose functions are compared.
pub struct Comparison<'a> {
    pub title: String,
    pub peers: Option<&'a Peers>,
    pub members: Vec<ProcessId>,
    pub functions: Vec<Spread>,
}

/// One for each notable set of like processes. If no two are alike, there is one of them all.
pub fn comparisons<'a>(profile: &Profile, balance: &'a Balance) -> Vec<Comparison<'a>> {
    let compare = |title: String, peers: Option<&'a Peers>, members: Vec<ProcessId>| {
        let cause = peers.and_then(|it| it.slowest.as_ref()?.cause).map(|it| it.function);
        let functions = spread::busy_functions(profile, Dimension::Process, &members, cause);
        Comparison { title, peers, members, functions }
    };
    let sets: Vec<&Peers> = balance.sets.iter().filter(|set| set.members.len() > 1).collect();
    if sets.is_empty() && balance.sets.len() > 1 {
        let members: Vec<_> = balance.sets.iter().map(|set| set.members[0]).collect();
        return vec![compare(counted(members.len() as u64, "process", "processes"), None, members)];
    }
    let groups = profile.groups(Dimension::Process);
    let share =
        |set: &Peers| set.members.iter().map(|&id| profile.share(groups[id].nanos)).sum::<f64>();
    let notable =
        sets.iter().enumerate().filter(|(index, set)| *index == 0 || share(set) >= NOTABLE_SHARE);
    let notable = notable.take(MOST_COMPARISONS);
    notable.map(|(_, &set)| compare(set.title.clone(), Some(set), set.members.clone())).collect()
}

/// The sentence that answers the reader's first question.
pub fn verdict(profile: &Profile, balance: &Balance, peers: &Peers) -> String {
    let time = |nanos: u64| units::duration(nanos as f64);
    let Some(slowest) = &peers.slowest else {
        return format!("{}: none works notably longer than the others.", peers.title);
    };
    let mut sentence = format!(
        "{}: {} is the slowest, with {} of work against a mean of {}.",
        peers.title,
        profile.processes[slowest.process].label,
        time(balance.work_nanos[slowest.process]),
        time(slowest.mean_work_nanos),
    );
    if let Some(Spread { function, total_time, .. }) = slowest.cause {
        sentence += &format!(
            " It spends {} in {}, against a mean of {}.",
            time(total_time.greatest),
            profile.functions[function].name,
            time(total_time.mean),
        );
    }
    sentence
}

/// Points to this view, if the profile is of several ranks, or of programs with different jobs.
pub fn hint(profile: &Profile, next_step: &NextStep) -> Option<String> {
    let command = next_step.report("--processes");
    let ranks: HashSet<u32> = profile.processes.iter().filter_map(|it| it.rank).collect();
    if ranks.len() > 1 {
        let ranks = units::count(ranks.len() as u64);
        return Some(format!(
            "This is the sum of {ranks} ranks. {command} shows which is the slow one."
        ));
    }
    let commands: HashSet<&str> = profile.processes.iter().map(|it| &*it.command).collect();
    (commands.len() > 2).then(|| {
        let processes = units::count(profile.info.processes);
        format!("This is the sum of {processes} processes. {command} shows which took the time.")
    })
}

/// How much of the view to show.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Functions in each table, and sets of processes.
    pub entries: usize,
    /// Every process gets a row, however many are alike.
    pub lists_all: bool,
}

/// The balance of like workers comes first if they are ranks, or have most of the time. In a build or
/// a test suite, the list of processes does.
pub fn tables(cells: &Cells, limits: Limits) -> Vec<Table> {
    let profile = cells.profile;
    let balance = profile.balance();
    let rows = Rows::new(cells, &balance);
    let time_of = |ids: &[ProcessId]| cells::sum(ids.iter().map(|&id| rows.time(id)));
    let all_time = time_of(&(0..profile.processes.len()).collect::<Vec<_>>()) as f64;
    let has_ranks = |set: &Peers| profile.processes[set.members[0]].rank.is_some();
    let (mut tables, mut compared_time, mut compares_ranks) = (Vec::new(), 0.0, false);
    for Comparison { peers, functions, .. } in comparisons(profile, &balance) {
        let Some(peers) = peers.filter(|peers| peers.are_workers) else { continue };
        let time = time_of(&peers.members) as f64;
        if time < NOTABLE_SHARE * all_time && !has_ranks(peers) {
            continue;
        }
        compared_time += time;
        compares_ranks |= has_ranks(peers);
        let is_short_lived = peers.is_short_lived;
        let holder = |range: Range| {
            let process = &profile.processes[range.holder];
            // One sample of a short process may weigh more than all its CPU time.
            let certain = range.greatest.min(process.cpu_nanos.unwrap_or(u64::MAX));
            let is_chance = is_short_lived && certain < balance.few_samples_nanos;
            if is_chance { String::new() } else { process.label.clone() }
        };
        let title = verdict(profile, &balance, peers);
        tables.push(spread::table(cells, title, &functions, holder, limits.entries));
        cells.explain_if(is_short_lived && !functions.is_empty(), SHORT_LIVED);
    }
    let list = Rows { shows_work: !tables.is_empty(), ..rows }.table(limits);
    let balance_leads = compares_ranks || compared_time >= all_time / 2.0;
    tables.insert(if balance_leads { tables.len() } else { 0 }, list);
    tables
}

struct Rows<'a> {
    cells: &'a Cells<'a>,
    balance: &'a Balance,
    groups: Vec<Group<'a>>,
    /// A process's work matters only where workers are compared.
    shows_work: bool,
}

/// A set of like workers, or one process.
struct Entry<'a> {
    workers: Option<&'a Peers>,
    members: &'a [ProcessId],
}

impl<'a> Rows<'a> {
    fn new(cells: &'a Cells<'a>, balance: &'a Balance) -> Self {
        Self { cells, balance, groups: cells.profile.groups(Dimension::Process), shows_work: false }
    }

    /// What processes are ordered by: the kernel's CPU time, where that is what the figures are.
    fn time(&self, id: ProcessId) -> u64 {
        let profile = self.cells.profile;
        let is_cpu_time = profile.calls_match_time && profile.measure != Measure::Wall;
        profile.processes[id].cpu_nanos.filter(|_| is_cpu_time).unwrap_or(self.groups[id].nanos)
    }

    /// Ranks first, and then the busiest.
    fn entries(&self) -> Vec<Entry<'a>> {
        let mut entries = Vec::new();
        for set in &self.balance.sets {
            if set.are_workers {
                entries.push(Entry { workers: Some(set), members: &set.members });
            } else {
                entries
                    .extend(set.members.chunks(1).map(|members| Entry { workers: None, members }));
            }
        }
        entries.sort_by_cached_key(|Entry { members, .. }| {
            let has_rank = self.cells.profile.processes[members[0]].rank.is_some();
            Reverse((has_rank, cells::sum(members.iter().map(|&id| self.time(id)))))
        });
        entries
    }

    fn table(&self, limits: Limits) -> Table {
        self.cells.explain_if(self.shows_work, WORK);
        let commands = self.cells.profile.short_commands();
        let figures = ["share", "CPU", "work", "in MPI", "waiting", "queued", "rank", "pid"];
        let names = [Left("host"), Left("process and its top functions")];
        let mut table = Table::new([&figures.map(Right)[..], &names].concat());
        let processes = &self.cells.profile.processes;
        let has_hosts = processes.iter().any(|it| it.pid.is_some() && it.host != processes[0].host);
        let add_one = |table: &mut Table, id: ProcessId, mark: &str| {
            let Process { pid, rank, host, .. } = &processes[id];
            let names = [
                rank.map(|rank| rank.to_string()).unwrap_or_default(),
                // The host has a column of its own.
                pid.and(processes[id].id.rsplit(':').next()).unwrap_or_default().into(),
                host.clone().filter(|_| has_hosts).unwrap_or_default(),
                format!("{}{mark}", commands[id]),
            ];
            self.add(table, &[id], names, if mark.is_empty() { Tone::Plain } else { Tone::Strong });
        };
        let add_several = |table: &mut Table, ids: &[ProcessId], name: String| {
            self.add(table, ids, [String::new(), String::new(), String::new(), name], Tone::Plain);
        };
        let entries = self.entries();
        let (shown, rest) = cells::cut(&entries, limits.entries);
        for entry in shown {
            let Some(set) = entry.workers else {
                add_one(&mut table, entry.members[0], "");
                continue;
            };
            let mark = |id: ProcessId| match &set.slowest {
                Some(slowest) if slowest.process == id => " (slowest)",
                _ if set.outliers.contains(&id) => " (outlier)",
                _ => "",
            };
            if limits.lists_all || set.members.len() <= MOST_ROWS_PER_SET {
                set.members.iter().for_each(|&id| add_one(&mut table, id, mark(id)));
                continue;
            }
            let mut named: Vec<ProcessId> = set.slowest.iter().map(|it| it.process).collect();
            let outliers: Vec<_> = set.outliers.iter().filter(|id| !named.contains(id)).collect();
            named.extend(outliers.iter().take(MOST_OUTLIERS).copied());
            named.iter().for_each(|&id| add_one(&mut table, id, mark(id)));
            let others: Vec<_> =
                set.members.iter().copied().filter(|id| !named.contains(id)).collect();
            let mut name = match named.len() {
                0 => set.title.clone(),
                _ => format!("the other {} of {}", units::count(others.len() as u64), set.title),
            };
            if outliers.len() > MOST_OUTLIERS {
                let more = (outliers.len() - MOST_OUTLIERS) as u64;
                name += &format!(", with {}", counted(more, "more outlier", "more outliers"));
            }
            add_several(&mut table, &others, name);
        }
        if let Some(pool) = processes.last().filter(|last| last.pid.is_none()) {
            add_several(&mut table, &[processes.len() - 1], pool.label.clone());
        }
        let rest: Vec<ProcessId> = rest.iter().flat_map(|entry| entry.members).copied().collect();
        cells::more(&mut table, self.sums(&rest), rest.len(), "process");
        table
    }

    /// The figures of these processes together.
    fn sums(&self, ids: &[ProcessId]) -> [String; 6] {
        let (cells, profile) = (self.cells, self.cells.profile);
        let sum = |figure: &dyn Fn(ProcessId) -> u64| {
            ids.iter().map(|&id| figure(id)).fold(0, u64::saturating_add)
        };
        let nanos = sum(&|id| self.groups[id].nanos);
        let cpu = ids
            .iter()
            .filter_map(|&id| profile.processes[id].cpu_nanos)
            .reduce(u64::saturating_add);
        let each = ids.iter().filter(|&&id| self.shows_work && profile.processes[id].pid.is_some());
        let each = each.map(|&id| self.balance.work_nanos[id]);
        let work = match each.clone().min().zip(each.max()) {
            Some((least, _)) if ids.len() == 1 => units::seconds(least),
            Some((least, greatest)) => {
                [least, greatest].map(|nanos| units::seconds_near(greatest, nanos)).join("–")
            }
            None => String::new(),
        };
        let in_mpi = Some(sum(&|id| self.balance.mpi_nanos[id])).filter(|nanos| *nanos > 0);
        let if_wall = |nanos| (profile.measure == Measure::Wall).then_some(nanos);
        let [cpu, in_mpi, waiting, queued] = [
            cpu,
            in_mpi,
            if_wall(sum(&|id| self.groups[id].wait_nanos)),
            if_wall(sum(&|id| self.groups[id].queued_nanos)),
        ]
        .map(|nanos| nanos.map(units::seconds).unwrap_or_default());
        [cells.share(nanos), cpu, work, in_mpi, waiting, queued]
    }

    /// Adds a row with the sums of these processes.
    fn add(&self, table: &mut Table, ids: &[ProcessId], names: [String; 4], tone: Tone) {
        let (cells, figures) = (self.cells, self.sums(ids));
        let nanos = cells::sum(ids.iter().map(|&id| self.groups[id].nanos));
        let functions = Group::functions_of(ids.iter().map(|&id| &self.groups[id]));
        let top = functions.iter().take(FUNCTIONS_PER_ROW).map(|&(id, own)| {
            let function = cells.function(id);
            let mark = if cells.profile.has_estimated_shares(function) { "~" } else { "" };
            format!("{} {mark}{}", function.name, units::percent(own as f64 / nanos.max(1) as f64))
        });
        table
            .row([&figures[..], &names].concat())
            .tone(tone)
            .remark(cells.if_sampled(|| top.collect::<Vec<_>>().join(", ")));
    }
}
