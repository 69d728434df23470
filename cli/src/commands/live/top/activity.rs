//! What functions did in some span of time. Functions are keyed by name, not by a profile's ids,
//! so that several spans can be added up.

use std::collections::HashMap;

use crate::model::{Profile, seconds};
use crate::text::printable;

/// Both parts are safe to print.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Function {
    pub name: String,
    pub module: String,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub own_seconds: f64,
    pub total_seconds: f64,
    /// `None` if no call was counted.
    pub calls: Option<u64>,
    /// Some of the time is from work that is in step with the tick.
    pub is_estimate: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Activity {
    /// Pauses are left out.
    pub wall_seconds: f64,
    pub cpu_seconds: f64,
    pub sampled_seconds: f64,
    /// The profiler's CPU time, which is not in `sampled_seconds`.
    pub profiler_seconds: f64,
    /// With `--wall`: all waiting, and the part of it that idle threads did.
    pub wait_seconds: Option<f64>,
    pub idle_seconds: f64,
    pub samples: u64,
    /// As at the end of the span.
    pub processes: u64,
    pub paused: u64,
    pub functions: HashMap<Function, Cost>,
    /// By caller and callee.
    pub edges: HashMap<(Function, Function), Cost>,
}

impl Activity {
    pub fn new(profile: &Profile, paused: u64) -> Self {
        let mut activity = Self {
            wall_seconds: seconds(profile.info.wall_nanos),
            cpu_seconds: seconds(profile.info.cpu_nanos()),
            sampled_seconds: seconds(profile.sampled_nanos),
            profiler_seconds: seconds(profile.profiler_nanos),
            wait_seconds: profile.info.watched.then(|| seconds(profile.wait_nanos)),
            idle_seconds: seconds(profile.idle_nanos),
            samples: profile.info.samples,
            processes: profile.info.processes,
            paused,
            ..Self::default()
        };
        let key = |id: usize| {
            let function = &profile.functions[id];
            let module = &profile.modules[function.module].name;
            Function { name: printable(&function.name).into(), module: printable(module).into() }
        };
        let cost = |id: usize, own, total, calls| Cost {
            own_seconds: seconds(own),
            total_seconds: seconds(total),
            calls,
            is_estimate: profile.has_estimated_shares(&profile.functions[id]),
        };
        for (id, function) in profile.functions.iter().enumerate() {
            let cost = cost(id, function.self_nanos, function.total_nanos, function.calls);
            activity.functions.entry(key(id)).or_default().add(&cost);
        }
        for edge in &profile.edges {
            let ends = (key(edge.caller), key(edge.callee));
            activity.edges.entry(ends).or_default().add(&cost(
                edge.callee,
                0,
                edge.nanos,
                edge.calls,
            ));
        }
        activity
    }

    pub fn add(&mut self, later: &Self) {
        self.wall_seconds += later.wall_seconds;
        self.cpu_seconds += later.cpu_seconds;
        self.sampled_seconds += later.sampled_seconds;
        self.profiler_seconds += later.profiler_seconds;
        self.wait_seconds =
            self.wait_seconds.into_iter().chain(later.wait_seconds).reduce(|a, b| a + b);
        self.idle_seconds += later.idle_seconds;
        self.samples = self.samples.saturating_add(later.samples);
        (self.processes, self.paused) = (later.processes, later.paused);
        for (function, cost) in &later.functions {
            self.functions.entry(function.clone()).or_default().add(cost);
        }
        for (ends, cost) in &later.edges {
            self.edges.entry(ends.clone()).or_default().add(cost);
        }
    }
}

impl Cost {
    fn add(&mut self, other: &Self) {
        self.own_seconds += other.own_seconds;
        self.total_seconds += other.total_seconds;
        self.is_estimate |= other.is_estimate;
        self.calls = self.calls.into_iter().chain(other.calls).reduce(u64::saturating_add);
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    fn function(name: &str) -> Function {
        let module = if name == "memcpy" { "libc.so.6" } else { "server" };
        Function { name: name.into(), module: module.into() }
    }

    /// One CPU second. `main` calls `parse` and `memcpy`; `parse` calls `memcpy` and `operator()`.
    pub fn example(wall_seconds: f64) -> Activity {
        let cost = |own_seconds, total_seconds, calls| Cost {
            own_seconds,
            total_seconds,
            calls,
            is_estimate: false,
        };
        let functions = [
            ("main", cost(0.1, 1.0, Some(1))),
            ("parse", cost(0.3, 0.5, Some(100))),
            ("memcpy", cost(0.6, 0.6, None)),
            ("operator()", cost(0.0, 0.0, Some(2000))),
        ];
        let edges = [
            ("main", "parse", cost(0.0, 0.5, Some(100))),
            ("main", "memcpy", cost(0.0, 0.4, None)),
            ("parse", "memcpy", cost(0.0, 0.2, None)),
            ("parse", "operator()", cost(0.0, 0.0, Some(2000))),
        ];
        Activity {
            wall_seconds,
            cpu_seconds: 1.0,
            sampled_seconds: 1.0,
            samples: 100,
            processes: 1,
            paused: 0,
            functions: functions.map(|(name, cost)| (function(name), cost)).into(),
            edges: edges.map(|(from, to, cost)| ((function(from), function(to)), cost)).into(),
            ..Activity::default()
        }
    }

    #[test]
    fn spans_add_up_and_uncounted_code_stays_uncounted() {
        let mut sum = example(1.0);
        sum.add(&example(2.0));
        let calls = |name| sum.functions[&function(name)].calls;
        assert_eq!((sum.wall_seconds, calls("parse"), calls("memcpy")), (3.0, Some(200), None));
        assert_eq!(sum.edges[&(function("main"), function("parse"))].total_seconds, 1.0);
    }
}
