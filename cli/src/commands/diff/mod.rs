//! `rgmon diff`: what changed between two profiles, and a gate for CI.

mod compare;
mod ending;
mod noise;
mod output;
mod owners;
mod picture;

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use clap::builder::{PathBufValueParser, TypedValueParser};

use crate::files::write_atomically;
use crate::input::{Binaries, DEFAULT_FILE, NOT_WATCHED, OLD_FILE, Reader};
use crate::model::{Measure, Options, Profile, WaitLeaf};
use crate::text::Column::Left;
use crate::text::{Page, Table, Tone, units};
use crate::views;
use compare::{Comparison, FunctionChange};
use noise::{Change, Verdict};

const DEFAULT_ROWS: usize = 15;
const MOST_CULPRITS: usize = 3;

const EXAMPLES: &str = "\
Examples:
  rgmon diff                                  the last two runs in this folder
  rgmon run --repeat 5 -o old.pb ./prog       before the change
  rgmon run --repeat 5 -o new.pb ./prog       after it
  rgmon diff old.pb new.pb                    what changed
  rgmon diff old.pb new.pb -o diff.svg        and a flame graph of that
  rgmon diff old.pb new.pb --fail-above 10    exit status 1 if over 10% slower, beyond the noise
  rgmon diff old.pb new.pb --fail-above 0 --metric calls
  rgmon diff old.pb new.pb --metric wall      elapsed time, after `rgmon run --wall`";

#[derive(Args, Debug)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The profile from before the change
    #[arg(default_value = OLD_FILE, requires = "new")]
    old: PathBuf,
    /// The profile from after it
    #[arg(default_value = DEFAULT_FILE)]
    new: PathBuf,
    /// Fail if the metric grew by more than this and than the noise, or if the new run ended worse
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    fail_above: Option<f64>,
    /// What --fail-above and the order of rows go by; for wall, the gate judges elapsed time
    #[arg(long, default_value = "cpu", ignore_case = true)]
    metric: Measure,
    /// Show at most N functions; 0 shows all [default: 15, or all with --json]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
    /// Everything, for programs
    #[arg(long)]
    json: bool,
    /// Also draw a flame graph, coloured by what grew and what shrank
    #[arg(long, short, value_name = "FILE.svg")]
    #[arg(value_parser = PathBufValueParser::new().try_map(only_svg))]
    output: Option<PathBuf>,
    #[command(flatten)]
    binaries: Binaries,
    #[command(flatten)]
    options: Options,
}

fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim().trim_end_matches('%').trim_end().parse::<f64>().ok();
    (percent.filter(|percent| percent.is_finite() && *percent >= 0.0))
        .ok_or("expected a percentage of 0 or more, such as 10 or 2.5")
}

/// The name says what is written, and so cannot be a profile's by mistake.
fn only_svg(path: PathBuf) -> Result<PathBuf, &'static str> {
    let is_svg = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("svg"));
    is_svg.then_some(path).ok_or("a difference is drawn as SVG, so the name must end in .svg")
}

impl Measure {
    fn of(self, function: &FunctionChange) -> Change {
        match self {
            Self::Cpu | Self::Wall => function.self_seconds,
            Self::Calls => function.calls.unwrap_or_default(),
        }
    }

    /// Changes beyond the noise come first, and large ones before small.
    fn sort(self, functions: &mut [FunctionChange]) {
        let weight = |function: &FunctionChange| {
            let change = self.of(function);
            let size = |change: Change| change.difference().abs().to_bits();
            let stands_out = matches!(change.verdict(), Verdict::Slower | Verdict::Faster);
            (stands_out, size(change), size(Self::Calls.of(function)))
        };
        functions.sort_by_key(|function| std::cmp::Reverse(weight(function)));
    }

    /// The functions that grew most, with their growth. A library's comes with the user's function
    /// that it grew for.
    fn culprits(self, profiles: [&Profile; 2], functions: &[FunctionChange]) -> String {
        let has_grown = |change: Change| change.difference() > 0.0 && !change.is_estimate;
        let mut grown = functions.iter().filter(|function| has_grown(self.of(function)));
        let first = grown.next();
        let least_growth = first.map_or(0.0, |first| self.of(first).difference() / 5.0);
        let others = grown.filter(|function| {
            let change = self.of(function);
            change.verdict() == Verdict::Slower && change.difference() >= least_growth
        });
        let describe = |function: &FunctionChange| {
            let difference = self.of(function).difference();
            let growth = match self {
                Self::Cpu | Self::Wall => format!("+{}", units::duration(difference * 1e9)),
                Self::Calls => output::signed_calls(difference),
            };
            match owners::of_growth(profiles, self, &function.name) {
                Some(owner) => format!("{} ({growth}, for {owner})", function.name),
                None => format!("{} ({growth})", function.name),
            }
        };
        let culprits = first.into_iter().chain(others).take(MOST_CULPRITS);
        culprits.map(describe).collect::<Vec<_>>().join(", ")
    }
}

impl Arguments {
    pub fn execute(&self) -> Result<()> {
        let [old, new] = self.load()?;
        let mut comparison = Comparison::new(&old, &new);
        self.metric.sort(&mut comparison.functions);
        let (what, gated) = match self.metric {
            Measure::Cpu => (self.metric.noun(), comparison.seconds),
            Measure::Wall => {
                comparison.by_the_clock().context("the profiles have no elapsed time")?
            }
            Measure::Calls => {
                let calls = comparison.calls.with_context(|| {
                    let path = if old.calls().is_none() { &self.old } else { &self.new };
                    format!(
                        "{}: it has no call counts; `rgmon check PROG` tells how to get them",
                        path.display()
                    )
                })?;
                (self.metric.noun(), calls)
            }
        };
        if let Some(path) = &self.output {
            ensure!(self.metric != Measure::Calls, "calls have no stacks to draw; leave out -o");
            let title = format!("From {} to {}", self.old.display(), self.new.display());
            write_atomically(path, &picture::draw(&title, [&old, &new], &comparison.functions)?)?;
        }
        let failure = self.failure([&old, &new], what, gated, &comparison);
        let limit = match self.limit {
            None if !self.json => DEFAULT_ROWS,
            None | Some(0) => usize::MAX,
            Some(limit) => limit,
        };
        let printed = if self.json {
            Page::stdout().json(&output::json(&comparison, limit, failure.as_deref()))
        } else {
            self.print([&old, &new], &comparison, limit, gated)
        };
        match (failure, printed) {
            (_, Err(error)) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
            (Some(failure), _) => bail!(failure),
            (None, _) => Ok(()),
        }
    }

    fn load(&self) -> Result<[Profile; 2]> {
        ensure!(
            self.old.as_os_str() != OLD_FILE || self.old.exists(),
            "there is no {OLD_FILE} here; `rgmon run` leaves one when it replaces {DEFAULT_FILE}"
        );
        let mut reader = Reader::new(&self.binaries)?;
        let raw = [reader.read(&self.old)?, reader.read(&self.new)?];
        reader.finish()?;
        ensure!(
            raw[0].info.estimated == raw[1].info.estimated,
            "a gmon.out leaves out libraries, so it cannot be compared with an rgmon.pb"
        );
        for (path, raw) in [&self.old, &self.new].into_iter().zip(&raw) {
            let has_measure = raw.info.watched || self.metric != Measure::Wall;
            ensure!(has_measure, "{}: it {NOT_WATCHED}", path.display());
            let window =
                self.options.window(&raw.info).with_context(|| path.display().to_string())?;
            ensure!(
                window.is_none() || raw.info.runs() == 1,
                "{}: it holds {} runs, one after the other, so --from and --to cannot pick the same \
                 stretch of each; use profiles of single runs, or --focus",
                path.display(),
                raw.info.runs()
            );
        }
        let options = Options {
            measure: self.metric,
            // "nanosleep got slower" would not tell which of the program's functions changed.
            wait_leaf: WaitLeaf::OwnCode,
            keep_waits: self.metric == Measure::Wall,
            profiler_apart: !self.json,
            ..self.options.clone()
        };
        // The two have different PIDs, so each `--process` need be in only one.
        options.check_processes(&[&raw[0].info, &raw[1].info])?;
        let [old, new] = raw.map(|raw| Profile::new(&raw, &options));
        for (path, profile) in [(&self.old, &old), (&self.new, &new)] {
            let is_empty = profile.processes_left_out > 0 && profile.info.processes == 0;
            ensure!(
                !is_empty,
                "{}: none of its processes was picked; give --process or --rank for one of them too",
                path.display()
            );
        }
        // A function may well be in only one of the two.
        self.options.check_matches(&old).or_else(|_| self.options.check_matches(&new))?;
        Ok([old, new])
    }

    fn failure(
        &self,
        profiles: [&Profile; 2],
        what: &str,
        gated: Change,
        comparison: &Comparison,
    ) -> Option<String> {
        let threshold = self.fail_above?;
        if comparison.endings.is_worse {
            return comparison.endings.difference.clone();
        }
        if gated.percent() <= threshold || gated.verdict() != Verdict::Slower {
            return None;
        }
        let growth = output::signed_percent(gated);
        let mut failure = format!("{what} grew {growth}, which is above {threshold}%");
        // The functions' figures are parts of this sum, and not of the elapsed time.
        if let Some(sum) = comparison.cpu_and_wait_seconds.filter(|it| it.difference() > 0.0) {
            failure += &format!("; {} grew {}", self.metric.noun(), output::signed_percent(sum));
        }
        let culprits = self.metric.culprits(profiles, &comparison.functions);
        if !culprits.is_empty() {
            failure += &format!("; most of all in {culprits}");
        }
        Some(failure.replace("grew +", "grew by "))
    }

    fn print(
        &self,
        profiles: [&Profile; 2],
        comparison: &Comparison,
        limit: usize,
        gated: Change,
    ) -> io::Result<()> {
        let mut page = Page::stdout();
        let mut subjects = Table::new([Left(""); 3]);
        for ((label, path), profile) in
            [("old", &self.old), ("new", &self.new)].iter().zip(profiles)
        {
            let [subject, _] = views::heading(profile);
            subjects.row([(*label).into(), path.display().to_string(), subject]);
        }
        page.table(&subjects)?;
        page.blank()?;
        output::print(&mut page, comparison, limit)?;
        page.blank()?;
        if let Some(difference) = &comparison.endings.difference {
            let warning = format!("The runs may not have done the same work: {difference}.");
            page.paragraph(&warning, Tone::Bad)?;
        }
        if let Some(warning) = profiles.into_iter().find_map(views::sampling::not_judged) {
            page.paragraph(&warning, Tone::Plain)?;
        }
        let basis = if profiles.iter().all(|profile| profile.info.runs() > 1) {
            "Figures are those of a typical run. Self time is in seconds."
        } else {
            "Self time is in seconds. The noise of a single run is a guess: measure it with \
             `rgmon run --repeat 5`."
        };
        page.paragraph(basis, Tone::Faint)?;
        if let Some(threshold) = self.fail_above
            && gated.noise_percent() > threshold.max(gated.percent())
            && gated.difference() > 0.0
        {
            let warning = format!(
                "The noise is above the limit of {threshold}%, so a change of that size could be \
                 missed. Use more runs, longer ones, or a quieter machine."
            );
            page.paragraph(&warning, Tone::Plain)?;
        }
        page.finish()
    }
}
