//! Reads the table that `gprof -b -p` prints.

use std::collections::BTreeMap;

/// gprof's flat profile. A function that it does not list has no calls and no time.
#[derive(Debug, Default)]
pub struct FlatProfile {
    rows: BTreeMap<String, Row>,
}

#[derive(Debug, Default)]
struct Row {
    seconds: f64,
    calls: u64,
}

impl FlatProfile {
    pub fn parse(table: &str) -> Self {
        assert!(table.contains("Flat profile"), "not a flat profile:\n{table}");
        let mut rows = BTreeMap::<String, Row>::new();
        for line in table.lines().skip_while(|line| !line.trim_end().ends_with("name")).skip(1) {
            // Share, running total and seconds; then calls and two times per call, if counted.
            let fields: Vec<&str> = line.split_whitespace().collect();
            if fields.len() < 4 {
                continue;
            }
            let calls = fields[3].parse::<u64>().ok();
            let name = fields[if calls.is_some() { 6 } else { 3 }..].join(" ");
            let row = rows.entry(name).or_default();
            row.seconds += fields[2].parse::<f64>().expect("a column of seconds");
            row.calls += calls.unwrap_or(0);
        }
        Self { rows }
    }

    /// Calls from other functions: gprof's flat profile leaves out direct recursion.
    pub fn calls(&self, function: &str) -> u64 {
        self.rows.get(function).map_or(0, |row| row.calls)
    }

    pub fn seconds(&self, function: &str) -> f64 {
        self.rows.get(function).map_or(0.0, |row| row.seconds)
    }

    pub fn total_seconds(&self) -> f64 {
        self.rows.values().map(|row| row.seconds).sum()
    }

    /// Every function with a count, by name.
    pub fn counts(&self) -> BTreeMap<&str, u64> {
        let counted = self.rows.iter().filter(|(_, row)| row.calls > 0);
        counted.map(|(name, row)| (name.as_str(), row.calls)).collect()
    }
}
