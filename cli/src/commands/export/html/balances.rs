//! What `report --processes` finds, under each measure that the page offers.

use foldhash::HashMap;
use serde::Serialize;

use super::numbering::Numbering;
use crate::model::{Measure, Options, ProcessId, Profile};
use crate::raw::RawProfile;
use crate::text::printable;
use crate::views::processes::{comparisons, verdict};

/// All are missing for a single process, and the last two without a record of waiting.
#[derive(Default, Serialize)]
pub struct Balances {
    cpu: Option<Balance>,
    wall: Option<Balance>,
    /// Wall time with the idle threads.
    idle: Option<Balance>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Balance {
    work: Vec<u64>,
    mpi: Vec<u64>,
    few_samples: u64,
    sets: Vec<Peers>,
    comparisons: Vec<Comparison>,
}

#[derive(Serialize)]
struct Peers {
    title: String,
    members: Vec<ProcessId>,
    outliers: Vec<ProcessId>,
    slowest: Option<ProcessId>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Comparison {
    title: String,
    verdict: Option<String>,
    members: Vec<ProcessId>,
    functions: Vec<usize>,
    is_short_lived: bool,
}

/// `profile` is the model of `raw` under `options`, which keep every stack.
pub fn pack(
    raw: &RawProfile,
    options: &Options,
    profile: &Profile,
    numbering: &Numbering,
) -> Balances {
    if profile.processes.len() < 2 {
        return Balances::default();
    }
    // Each model has its own order of functions.
    let functions = profile.functions.iter().enumerate();
    let numbers: HashMap<_, _> =
        functions.map(|(id, it)| ((it.module, &*it.name), numbering.function(id))).collect();
    let widest = Some(balance(profile, &numbers));
    if !profile.info.watched {
        return Balances { cpu: widest, ..Balances::default() };
    }
    let [cpu, wall] = [Measure::Cpu, Measure::Wall].map(|measure| {
        let options = Options { measure, idle: false, keep_set_aside: false, ..options.clone() };
        Some(balance(&Profile::new(raw, &options), &numbers))
    });
    Balances { cpu, wall, idle: widest }
}

fn balance(profile: &Profile, numbers: &HashMap<(usize, &str), usize>) -> Balance {
    let balance = profile.balance();
    let comparisons = comparisons(profile, &balance).into_iter().map(|comparison| {
        let functions = comparison.functions.iter().map(|it| &profile.functions[it.function]);
        let sentence = comparison.peers.map(|peers| verdict(profile, &balance, peers));
        Comparison {
            title: printable(&comparison.title).into(),
            verdict: sentence.map(|text| printable(&text).into()),
            functions: functions
                .filter_map(|it| numbers.get(&(it.module, &*it.name)).copied())
                .collect(),
            is_short_lived: comparison.peers.is_some_and(|peers| peers.is_short_lived),
            members: comparison.members,
        }
    });
    let sets = balance.sets.iter().map(|set| Peers {
        title: printable(&set.title).into(),
        members: set.members.clone(),
        outliers: set.outliers.clone(),
        slowest: set.slowest.as_ref().map(|slowest| slowest.process),
    });
    Balance {
        comparisons: comparisons.collect(),
        sets: sets.collect(),
        few_samples: balance.few_samples_nanos,
        work: balance.work_nanos,
        mpi: balance.mpi_nanos,
    }
}
