//! Every chosen variant measured on every chosen workload.

use anyhow::Error;

use crate::Bench;
use crate::job::Cost;
use crate::series::{CPU, Metric, Outputs, Series, interleave};
use crate::table::Table;
use crate::variant::Variant;
use crate::workload::{Size, Workload};

pub struct Grid {
    workloads: Vec<Workload>,
    /// The first is the baseline.
    variants: Vec<Variant>,
    costs: Vec<(Workload, Variant, Vec<Cost>)>,
}

/// The unit of a table: one variant's figure for each workload, which is given in a row of its own.
pub struct Unit {
    pub variant: Variant,
    pub name: &'static str,
    pub size: f64,
}

impl Unit {
    pub fn time_of(variant: Variant) -> Self {
        Self { variant, name: "ms", size: 1e-3 }
    }
}

pub fn record_failure(bench: &mut Bench, variant: Variant, doing: &str, error: &Error) {
    let note = format!("{} on {doing}: {error:#}", variant.label());
    if variant.is_peer() { bench.targets.note(note) } else { bench.targets.fault(note) }
}

impl Grid {
    /// Gives nothing if the user's choice leaves nothing to compare.
    pub fn measure(
        bench: &mut Bench,
        workloads: &[Workload],
        variants: &[Variant],
        size: Size,
        runs: usize,
    ) -> Option<Self> {
        let (workloads, variants) = (bench.workloads(workloads), bench.variants(variants));
        if workloads.is_empty() || variants.len() < 2 {
            return None;
        }
        let mut costs = Vec::new();
        for &workload in &workloads {
            let jobs = variants.iter().map(|variant| {
                variant
                    .apply(&bench.programs, workload.job(&bench.programs, variant.build(), size)?)
            });
            let results =
                interleave(workload.label(), jobs.collect(), bench.runs(runs), Outputs::Alike);
            for (&variant, result) in variants.iter().zip(results) {
                match result {
                    Ok(result) => costs.push((workload, variant, result)),
                    Err(error) => record_failure(bench, variant, workload.label(), &error),
                }
            }
        }
        Some(Self { workloads, variants, costs })
    }

    pub fn series(&self, workload: Workload, variant: Variant, metric: Metric) -> Option<Series> {
        let cell = self.costs.iter().find(|cell| (cell.0, cell.1) == (workload, variant))?;
        Some(Series::of(&cell.2, metric))
    }

    /// Prints nothing if the unit's variant was not chosen.
    pub fn print(&self, title: &str, metric: Metric, unit: Unit) {
        if !self.variants.contains(&unit.variant) {
            return;
        }
        let base = |workload| Some(self.series(workload, unit.variant, metric)?.least());
        let row = |cell: &dyn Fn(Workload) -> Option<String>| -> Vec<String> {
            self.workloads
                .iter()
                .map(|&workload| cell(workload).unwrap_or("failed".into()))
                .collect()
        };
        let mut table = Table::new("", self.workloads.iter().map(|workload| workload.label()));
        table.row(
            format!("{} ({})", unit.variant.label(), unit.name),
            row(&|workload| Some(format!("{:.1}", base(workload)? / unit.size))),
        );
        for &variant in &self.variants {
            let cells = row(&|workload| {
                let series = self.series(workload, variant, metric)?;
                let ratio = series.in_units_of(base(workload)?, 2);
                Some(if series.least() == 0.0 { "none".into() } else { ratio })
            });
            table.row(variant.label(), cells);
        }
        table.print(title);
    }

    /// Judges the CPU time of one variant against another's, wherever both were measured.
    pub fn judge(
        &self,
        bench: &mut Bench,
        (variant, against): (Variant, Variant),
        workloads: &[Workload],
        limit: f64,
    ) {
        for &workload in workloads {
            let time = |variant| self.series(workload, variant, CPU);
            if let (Some(ours), Some(theirs)) = (time(variant), time(against)) {
                let what = format!(
                    "{}, in turn: {} / {}",
                    workload.label(),
                    variant.label(),
                    against.label()
                );
                bench.targets.at_most(what, ours.least() / theirs.least(), limit);
            }
        }
    }
}
