//! The verdicts that end a run: targets met and missed, and what could not be measured.

use anyhow::{Result, ensure};

use crate::table::Table;

#[derive(Default)]
pub struct Targets {
    /// What was measured, its figure, the limit in words, and whether that was kept.
    verdicts: Vec<(String, f64, String, bool)>,
    notes: Vec<String>,
    faults: usize,
}

impl Targets {
    pub fn at_most(&mut self, what: impl Into<String>, measured: f64, limit: f64) {
        self.verdicts.push((what.into(), measured, format!("at most {limit}"), measured <= limit));
    }

    pub fn at_least(&mut self, what: impl Into<String>, measured: f64, limit: f64) {
        self.verdicts.push((what.into(), measured, format!("at least {limit}"), measured >= limit));
    }

    /// A peer could not be measured.
    pub fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// rgmon could not be measured. That fails the run, unlike a missed target.
    pub fn fault(&mut self, note: String) {
        self.faults += 1;
        self.note(note);
    }

    pub fn print(&self) -> Result<()> {
        let mut table = Table::new("Target", ["Measured", "Limit", "Verdict"]);
        for (what, measured, limit, is_met) in &self.verdicts {
            let verdict = if *is_met { "met" } else { "**missed**" };
            table.row(what, [format!("{measured:.3}"), limit.clone(), verdict.into()]);
        }
        if !self.verdicts.is_empty() {
            table.print("Targets");
        }
        if !self.notes.is_empty() {
            println!("\n### Not measured\n");
            self.notes.iter().for_each(|note| println!("- {note}"));
        }
        ensure!(self.faults == 0, "some of rgmon's own figures could not be measured");
        Ok(())
    }
}
