//! How evenly the work of each OpenMP region is spread over the threads.

use serde_json::{Value, json};

use super::cells::{self, Cells};
use super::groups;
use crate::model::{Profile, RegionBalance, ThreadId, seconds};
use crate::text::Column::{Left, Right};
use crate::text::{Table, units};

const LEGEND: &str = "An OpenMP region's times are each thread's own work in it, without \
    barriers and the like. An even spread would shorten the region by its imbalance.";

/// It is empty for a program without OpenMP.
pub fn table(cells: &Cells, limit: usize) -> Table {
    let profile = cells.profile;
    let figures = ["least", "mean", "greatest", "in", "imbalance", "threads"].map(Right);
    let mut table = Table::new([&figures[..], &[Left("region")]].concat());
    table.set_title("Work in OpenMP regions:".into());
    let balances = profile.region_balances();
    let (shown, rest) = cells::cut(&balances, limit);
    cells.explain_if(!shown.is_empty(), LEGEND);
    for balance in shown {
        let RegionBalance { region, threads, imbalance, .. } = balance;
        let working = threads.iter().filter(|(_, nanos)| *nanos > 0).count();
        let mut row = balance.spread().map(|nanos| cells.seconds(nanos)).to_vec();
        row.extend([
            groups::thread_label(profile, threads[0].0),
            units::percent(*imbalance),
            match threads.len() {
                all if all == working => all.to_string(),
                all => format!("{working} of {all}"),
            },
            region.name.clone(),
        ]);
        let row = table.row(row);
        if let Some(source) = region.source {
            let file = profile.files[source.file].rsplit('/').next().unwrap_or_default();
            row.remark(format!("{file}:{}", source.line));
        }
    }
    let mean = cells::sum(rest.iter().map(|balance| balance.spread()[1]));
    cells::more(&mut table, [String::new(), cells.seconds(mean)], rest.len(), "region");
    table
}

pub fn json(profile: &Profile) -> Value {
    let thread = |&(thread, nanos): &(ThreadId, u64)| {
        let thread = &profile.threads[thread];
        let pid = profile.processes[thread.process].pid;
        json!({"pid": pid, "tid": thread.tid, "seconds": seconds(nanos)})
    };
    let region = |balance: &RegionBalance| {
        let source = balance.region.source;
        let [least, mean, greatest] = balance.spread().map(seconds);
        json!({
            "name": balance.region.name,
            "file": source.map(|source| &*profile.files[source.file]),
            "line": source.map(|source| source.line),
            "least_seconds": least,
            "mean_seconds": mean,
            "greatest_seconds": greatest,
            "imbalance": balance.imbalance,
            "threads": balance.threads.iter().map(thread).collect::<Value>(),
        })
    };
    profile.region_balances().iter().map(region).collect()
}
