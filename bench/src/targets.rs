//! The verdicts that end a run: targets met and missed, and what could not be measured.

use anyhow::{Result, ensure};

use crate::table::Table;

#[derive(Default)]
pub struct Targets {
    verdicts: Vec<(String, f64, f64)>,
    notes: Vec<String>,
    faults: usize,
}

impl Targets {
    pub fn at_most(&mut self, what: impl Into<String>, measured: f64, limit: f64) {
        self.verdicts.push((what.into(), measured, limit));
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
        let mut table = Table::new("Target", ["Measured", "At most", "Verdict"]);
        for (what, measured, limit) in &self.verdicts {
            let verdict = if measured <= limit { "met" } else { "**missed**" };
            table.row(what, [format!("{measured:.3}"), limit.to_string(), verdict.into()]);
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
