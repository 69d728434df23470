//! The rows and headings that both the interactive and the plain table show.

use std::cmp::Ordering;

use regex::Regex;

use super::activity::{Activity, Cost, Function};
use crate::text::units;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Sort {
    /// CPU time in the function itself
    #[default]
    #[value(name = "self")]
    Own,
    /// CPU time in the function and all that it calls
    Total,
    /// Calls per second
    Calls,
    /// Alphabetical
    Name,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum View {
    #[default]
    Functions,
    Callers(Function),
    Callees(Function),
}

#[derive(Clone, Default)]
pub struct Query {
    pub view: View,
    pub sort: Sort,
    /// Applies to the list of all functions, by name or module.
    pub filter: Option<Regex>,
}

pub struct Row<'a> {
    pub function: &'a Function,
    pub cost: Cost,
}

pub fn rows<'a>(activity: &'a Activity, query: &Query) -> Vec<Row<'a>> {
    let row = |(function, cost): (&'a Function, &Cost)| Row { function, cost: *cost };
    let edges = activity.edges.iter();
    let mut rows: Vec<Row> = match &query.view {
        View::Functions => activity
            .functions
            .iter()
            .filter(|(function, _)| query.admits(function))
            .map(row)
            .collect(),
        View::Callers(of) => edges
            .filter(|((_, to), _)| to == of)
            .map(|((from, _), cost)| row((from, cost)))
            .collect(),
        View::Callees(of) => edges
            .filter(|((from, _), _)| from == of)
            .map(|((_, to), cost)| row((to, cost)))
            .collect(),
    };
    rows.sort_by(|a, b| {
        query.sort.compare(&a.cost, &b.cost).then_with(|| a.function.cmp(b.function))
    });
    rows
}

impl Query {
    fn admits(&self, function: &Function) -> bool {
        let filter = self.filter.as_ref();
        filter.is_none_or(|it| it.is_match(&function.name) || it.is_match(&function.module))
    }

    /// What the rows are, unless they are simply all functions.
    pub fn caption(&self) -> Option<String> {
        match &self.view {
            View::Functions => self.filter.as_ref().map(|it| format!("Functions that match {it}")),
            View::Callers(function) => Some(format!("Callers of {}", function.name)),
            View::Callees(function) => Some(format!("Callees of {}", function.name)),
        }
    }

    /// The headings of [`Row::cells`], each with the order that goes by it.
    pub fn headings(&self) -> [(&'static str, Option<Sort>); 5] {
        let (own, name) = match self.view {
            View::Functions => ("self", "function"),
            View::Callers(_) => ("", "caller"),
            View::Callees(_) => ("", "callee"),
        };
        // Callers and callees have no self time, so that column is blank for them and cannot be
        // sorted by.
        let own_sorts = (self.view == View::Functions).then_some(Sort::Own);
        [
            (own, own_sorts),
            ("total", Some(Sort::Total)),
            ("calls/s", Some(Sort::Calls)),
            (name, Some(Sort::Name)),
            ("module", None),
        ]
    }
}

impl Sort {
    fn compare(self, a: &Cost, b: &Cost) -> Ordering {
        let own = b.own_seconds.total_cmp(&a.own_seconds);
        let total = b.total_seconds.total_cmp(&a.total_seconds);
        let calls = b.calls.cmp(&a.calls);
        match self {
            Self::Own => own.then(total).then(calls),
            Self::Total => total.then(own).then(calls),
            Self::Calls => calls.then(own).then(total),
            Self::Name => Ordering::Equal,
        }
    }
}

impl Row<'_> {
    pub fn cells(&self, activity: &Activity, view: &View) -> [String; 5] {
        let mark = if self.cost.is_estimate { "~" } else { "" };
        let share =
            |seconds| mark.to_owned() + &units::percent(ratio(seconds, activity.sampled_seconds));
        let own =
            if *view == View::Functions { share(self.cost.own_seconds) } else { String::new() };
        let calls = self.cost.calls.map(|calls| rate(ratio(calls as f64, activity.wall_seconds)));
        let Function { name, module } = self.function.clone();
        [own, share(self.cost.total_seconds), calls.unwrap_or("-".into()), name, module]
    }
}

/// One line on the process as a whole.
pub fn overview(activity: &Activity) -> String {
    let seconds = activity.wall_seconds;
    let calls: f64 =
        activity.functions.values().filter_map(|it| it.calls).map(|it| it as f64).sum();
    let mut parts = vec![
        format!("{seconds:.1} s"),
        format!("CPU {:.0}%", 100.0 * ratio(activity.cpu_seconds, seconds)),
        units::counted(activity.samples, "sample", "samples"),
        format!("{} calls/s", rate(ratio(calls, seconds))),
    ];
    if let Some(waiting) = activity.wait_seconds {
        let [waiting, idle] = [waiting, activity.idle_seconds].map(|time| ratio(time, seconds));
        parts.insert(2, format!("{waiting:.1} threads waiting ({idle:.1} idle)"));
    }
    if activity.profiler_seconds > 0.0 {
        let share = ratio(activity.profiler_seconds, activity.cpu_seconds).min(1.0);
        parts.push(format!("profiler {}", units::percent(share)));
    }
    if activity.functions.values().any(|cost| cost.is_estimate) {
        parts.push(
            "~ is an estimate: work in step with the tick, see kernel.perf_event_paranoid".into(),
        );
    }
    if activity.processes > 1 {
        parts.insert(0, format!("{} processes", activity.processes));
    }
    match activity.paused {
        0 => {}
        all if all == activity.processes => parts.push("paused: `rgmon resume` continues".into()),
        some => parts.push(format!("{some} paused")),
    }
    parts.join(", ")
}

/// What stands in for a table with no rows.
pub fn why_empty(activity: &Activity) -> &'static str {
    if activity.functions.is_empty() {
        "No calls and no samples."
    } else {
        "None in this interval."
    }
}

fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

fn rate(per_second: f64) -> String {
    if per_second > 0.0 && per_second < 9.95 {
        return format!("{per_second:.1}");
    }
    units::count(per_second.round() as u64)
}

#[cfg(test)]
mod tests {
    use super::super::activity::tests::example;
    use super::*;

    #[test]
    fn rates_are_grouped_and_small_ones_keep_a_decimal() {
        let rates = [0.0, 0.5, 9.96, 999.6, 1234567.0].map(rate);
        assert_eq!(rates, ["0", "0.5", "10", "1,000", "1,234,567"]);
    }

    #[test]
    fn shares_are_of_sampled_time_and_rates_of_wall_time() {
        let activity = example(4.0);
        let rows = rows(&activity, &Query::default());
        let cells = |place: usize| rows[place].cells(&activity, &View::Functions);
        assert_eq!(cells(0), ["60.0%", "60.0%", "-", "memcpy", "libc.so.6"]);
        assert_eq!(cells(1), ["30.0%", "50.0%", "25", "parse", "server"]);
        assert_eq!(overview(&activity), "4.0 s, CPU 25%, 100 samples, 525 calls/s");
    }

    #[test]
    fn shares_that_are_in_step_with_the_tick_are_marked() {
        let mut activity = example(4.0);
        activity.functions.values_mut().for_each(|cost| cost.is_estimate = true);
        let rows = rows(&activity, &Query::default());
        assert_eq!(rows[1].cells(&activity, &View::Functions)[..2], ["~30.0%", "~50.0%"]);
        assert!(overview(&activity).contains("in step with the tick"));
    }
}
