//! What the whole program would gain from faster functions, by Amdahl's law.

use std::io;
use std::str::FromStr;

use anyhow::Result;

use super::cells::Cells;
use crate::model::{FunctionId, Measure, Profile, Stack, State, WaitKind};
use crate::text::Column::{Left, Right};
use crate::text::{Page, Table, Tone, units};

/// A run that is on a CPU for this share of its time gains about as much as its CPU time does.
const BOUND_BY_CPU: f64 = 0.8;

/// `F=N`: the function `F`, with all that it calls, runs `N` times as fast.
#[derive(Clone, Debug)]
pub struct Assumption {
    pub function: String,
    factor: f64,
}

impl FromStr for Assumption {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (function, factor) = (text.rsplit_once('='))
            .filter(|(function, _)| !function.trim().is_empty())
            .ok_or("expected FUNCTION=FACTOR, as in parse=2")?;
        let factor = factor.trim().trim_end_matches(['x', 'X', '×']).parse().ok();
        let factor = factor.filter(|&factor| factor > 0.0);
        let factor = factor.ok_or("the factor must be a number above 0, such as 1.5, or inf")?;
        Ok(Self { function: function.trim().into(), factor })
    }
}

pub struct Forecast {
    pub faster: Vec<(FunctionId, f64)>,
    pub nanos_before: f64,
    pub nanos_after: f64,
    /// What would be left if the functions took no time.
    nanos_elsewhere: f64,
    /// Why the real gain may be far smaller.
    pub warning: Option<String>,
}

impl Forecast {
    pub fn new(profile: &Profile, assumptions: &[Assumption]) -> Result<Self> {
        let mut factors = vec![None; profile.functions.len()];
        for Assumption { function, factor } in assumptions {
            for id in profile.find_subject(function)? {
                factors[id] = Some(*factor);
            }
        }
        let (mut nanos_before, mut nanos_after, mut nanos_elsewhere) = (0.0, 0.0, 0.0);
        for stack in &profile.stacks {
            // If several of the faster functions are on a stack, the outermost one's factor
            // applies.
            match stack.frames.iter().rev().find_map(|frame| factors[frame.function]) {
                Some(factor) => nanos_after += stack.nanos as f64 / factor,
                None if waits_for_another(stack) => continue,
                None => nanos_elsewhere += stack.nanos as f64,
            }
            nanos_before += stack.nanos as f64;
        }
        let faster = factors.into_iter().enumerate().filter_map(|(id, factor)| Some((id, factor?)));
        nanos_after += nanos_elsewhere;
        let warning = not_bound_by_cpu(profile);
        Ok(Self { faster: faster.collect(), nanos_before, nanos_after, nanos_elsewhere, warning })
    }

    pub fn speedup(&self) -> f64 {
        self.gain_at(self.nanos_after)
    }

    /// The speedup if the functions took no time at all.
    pub fn limit(&self) -> f64 {
        self.gain_at(self.nanos_elsewhere)
    }

    fn gain_at(&self, nanos: f64) -> f64 {
        if self.nanos_before == 0.0 { 1.0 } else { self.nanos_before / nanos }
    }

    pub fn print(&self, cells: &Cells, page: &mut Page) -> io::Result<()> {
        let mut table =
            Table::new([Right("total"), Right("seconds"), Right("faster by"), Left("function")]);
        for &(id, factor) in &self.faster {
            let function = cells.function(id);
            let [share, seconds] = cells.total(function.total_nanos);
            let row = table.row([share, seconds, format!("{factor}x"), function.name.clone()]);
            cells.describe(row, function);
        }
        page.table(&table)?;
        page.blank()?;
        let profile = cells.profile;
        let is_in_step =
            |&(id, _): &(FunctionId, f64)| profile.has_estimated_shares(cells.function(id));
        let is_estimate = profile.info.estimated || self.faster.iter().any(is_in_step);
        let factor = |factor: f64| format!("{}{factor:.2}", if is_estimate { "~" } else { "" });
        let speedup = factor(self.speedup());
        let [before, after] = [self.nanos_before, self.nanos_after].map(units::duration);
        let what =
            if cells.profile.measure == Measure::Wall { Measure::Wall.noun() } else { "CPU" };
        let verdict = format!(
            "The program would run {speedup} times as fast: {after} of {what}, not {before}."
        );
        page.paragraph(&verdict, Tone::Strong)?;
        if self.limit().is_finite() {
            let limit = factor(self.limit());
            page.paragraph(&format!("At no cost at all, it would be {limit} times."), Tone::Plain)?;
        }
        self.warning.iter().try_for_each(|warning| page.paragraph(warning, Tone::Plain))
    }
}

/// Waiting for a thread or a child to end repeats that one's time, and shrinks along with it.
fn waits_for_another(stack: &Stack) -> bool {
    matches!(&stack.state, State::Waiting(wait) if matches!(wait.kind, WaitKind::Thread | WaitKind::Child))
}

fn not_bound_by_cpu(profile: &Profile) -> Option<String> {
    let busy = profile.info.busy_share().filter(|&busy| busy < BOUND_BY_CPU)?;
    (profile.measure != Measure::Wall).then(|| {
        format!(
            "The run was not bound by CPU: it was on one for {} of the time, and this forecast \
             covers that part alone. With `--wall`, it takes waiting into account.",
            units::percent(busy)
        )
    })
}
