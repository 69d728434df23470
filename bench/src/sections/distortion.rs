//! How far each function's share of the time under `rgmon run` lies from its share in a plain build
//! that is only sampled. A second run of the plain build shows how much of that is sampling noise.

use std::collections::{BTreeMap, BTreeSet};
use std::thread;

use anyhow::Result;

use crate::Bench;
use crate::job::Job;
use crate::profile::Profile;
use crate::programs::Build::{self, Instrumented, Plain};
use crate::table::Table;
use crate::workload::{Size, Workload::*};

/// A label, the build, and the options of `rgmon run`. The first is what the others are held against.
const WAYS: [(&str, Build, &[&str]); 5] = [
    ("Plain build", Plain, &[]),
    ("Plain build again (noise)", Plain, &[]),
    ("rgmon run", Instrumented, &[]),
    ("rgmon run --no-patch", Instrumented, &["--no-patch"]),
    ("rgmon run --no-counts", Instrumented, &["--no-counts"]),
];

pub fn run(bench: &mut Bench) -> Result<()> {
    let workloads = bench.workloads(&[Lua, Sqlite, Cppcheck]);
    let command = bench.programs.command()?;
    let mut rows = vec![Vec::new(); WAYS.len()];
    for workload in &workloads {
        let mut jobs = Vec::new();
        for (_, build, options) in WAYS {
            let job = workload.job(&bench.programs, build, Size::Full)?;
            jobs.push(job.behind(Job::new(command).args(&["run", "-q"]).args(options)));
        }
        let runs = bench.runs(8);
        let profile = |job: &Job| {
            let outcomes = (0..runs).map(|_| job.run()).collect::<Result<Vec<_>>>()?;
            let files: Vec<_> =
                outcomes.iter().map(|it| it.folder.path().join("rgmon.pb")).collect();
            Profile::read(command, &files)
        };
        // All at once, so that the machine's moods fall on all alike.
        let profiles = thread::scope(|scope| {
            let threads: Vec<_> = jobs.iter().map(|job| scope.spawn(|| profile(job))).collect();
            threads
                .into_iter()
                .map(|it| it.join().expect("a job does not panic"))
                .collect::<Result<Vec<_>>>()
        })?;
        for (row, profile) in rows.iter_mut().zip(&profiles) {
            let (largest, moved) = gaps(&profiles[0].shares(), &profile.shares());
            row.push(format!("{largest:.1} / {moved:.0} / {:.0}", profile.profilers_share()));
        }
    }
    let mut table = Table::new("", workloads.iter().map(|workload| workload.label()));
    WAYS.iter().zip(rows).skip(1).for_each(|(way, row)| table.row(way.0, row));
    table.print("Distortion, in percentage points: largest gap / time moved / [rgmon]");
    Ok(())
}

/// The largest gap between one function's two shares, and the share of the time that would have to
/// move between functions to make the two alike.
fn gaps(one: &BTreeMap<&str, f64>, other: &BTreeMap<&str, f64>) -> (f64, f64) {
    let share = |shares: &BTreeMap<&str, f64>, name: &str| shares.get(name).copied().unwrap_or(0.0);
    let names: BTreeSet<_> = one.keys().chain(other.keys()).collect();
    let gaps = names.iter().map(|name| (share(one, name) - share(other, name)).abs());
    (gaps.clone().fold(0.0, f64::max), gaps.sum::<f64>() / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_that_only_one_profile_has_counts_in_full() {
        let one = BTreeMap::from([("a", 60.0), ("b", 40.0)]);
        let other = BTreeMap::from([("a", 55.0), ("b", 25.0), ("c", 20.0)]);
        assert_eq!(gaps(&one, &other), (20.0, 20.0));
    }
}
