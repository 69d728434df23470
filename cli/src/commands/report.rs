//! `rgmon report`: views of a profile as text or JSON.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::PathBuf;
use std::{env, io};

use anyhow::{Result, ensure};
use clap::Args;

use crate::input::{self, Input};
use crate::model::{FunctionId, Measure, Options, Profile, Slices, WaitLeaf};
use crate::text::Page;
use crate::views::cells::Cells;
use crate::views::flat::{self, Detail, Sort};
use crate::views::speedup::{Assumption, Forecast};
use crate::views::tree::{self, Direction, TreeBuilder};
use crate::views::{
    MOST_NOTES, NextStep, OVERVIEW_WAITS, Topic, Views, graph, groups, json, lines, notes, openmp,
    print_heading_and_tables, print_notes, processes, shell_word, timeline, waits,
};

/// How much a terminal is shown unless `--limit` says otherwise: rows of a list, and entries that
/// take several rows each.
const SCREEN_ROWS: usize = 30;
const SCREEN_ENTRIES: usize = 10;
/// A command that is suggested repeats no more files than this.
const MOST_FILES_NAMED: usize = 4;

const EXAMPLES: &str = "\
Examples:
  rgmon report                            the flat profile of rgmon.pb
  rgmon report --callers malloc           who calls malloc, and who calls them
  rgmon report --lines=parse              the source of parse, with time by line
  rgmon report --my-code                  charge library time to the code that asked for it
  rgmon report --speedup parse=3          the gain if parse ran three times as fast
  rgmon report --wall                     CPU time and waiting, after `rgmon run --wall`
  rgmon report --timeline                 when it stalled, and in what
  rgmon report --from 12.3 --to 12.9      only that stretch
  rgmon report rgmon.*.pb                 the sum of a family of processes
  rgmon report --processes rgmon.*.pb     which rank or worker is the slow one, and where
  rgmon report gmon.out --exe ./prog      a profile written for gprof

A view's RE is a function's exact name, or else a regular expression.";

#[derive(Args, Debug)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Each function with its callers and callees
    #[arg(long, help_heading = "Views")]
    graph: bool,
    /// A tree of the function's callers
    #[arg(long, value_name = "RE", help_heading = "Views")]
    callers: Option<String>,
    /// A tree of the function's callees
    #[arg(long, value_name = "RE", help_heading = "Views")]
    callees: Option<String>,
    /// Annotated source of the busiest functions, or of those named
    #[arg(long, value_name = "RE", require_equals = true, help_heading = "Views")]
    lines: Option<Option<String>>,
    /// Waiting by kind and caller, each with its targets
    #[arg(long, help_heading = "Views")]
    waits: bool,
    /// The run in slices of time, and first what is unusual, such as a stall
    #[arg(long, help_heading = "Views")]
    timeline: bool,
    /// Time by thread, with each one's top functions
    #[arg(long, help_heading = "Views")]
    threads: bool,
    /// Time by process; of ranks or workers, which is the slow one and in which function
    #[arg(long, help_heading = "Views")]
    processes: bool,
    /// Time and calls by executable and library
    #[arg(long, help_heading = "Views")]
    modules: bool,
    /// The program's gain if F and all that it calls ran N times as fast
    #[arg(long, value_name = "F=N", help_heading = "Views")]
    speedup: Vec<Assumption>,
    /// Everything, for programs
    #[arg(long, help_heading = "Views")]
    json: bool,

    /// Show at most N rows or entries; 0 shows all, and every note [default: a screenful on a terminal, else all]
    #[arg(long, short = 'n', value_name = "N", help_heading = "Layout")]
    limit: Option<usize>,
    /// The order of functions [default: self, or total for --graph]
    #[arg(long, value_name = "BY", ignore_case = true, help_heading = "Layout")]
    sort: Option<Sort>,
    /// Levels in a tree of callers or callees
    #[arg(long, value_name = "N", default_value_t = 4, help_heading = "Layout")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=256))]
    depth: u16,
    /// Look for source files here first
    #[arg(long, value_name = "DIR", help_heading = "Layout")]
    source_dir: Vec<PathBuf>,

    #[command(flatten)]
    input: Input,
}

impl Arguments {
    pub fn execute(&self) -> Result<()> {
        let raw = self.input.read()?;
        let mut options = Options { profiler_apart: !self.json, ..self.input.options() };
        options.subjects = self.subjects();
        let shows_waits = self.waits || self.timeline && raw.info.watched;
        if shows_waits || raw.info.has_only_waits() && !self.json {
            options.measure = Measure::Wall;
        }
        // A list says more with a wait under the user's function than under libc's.
        let follows_calls = self.graph || self.callers.is_some() || self.callees.is_some();
        // `--processes` shows in which call to MPI a rank waits.
        let follows_calls = follows_calls || self.processes;
        if !(follows_calls || self.modules || self.json || !self.speedup.is_empty()) {
            options.wait_leaf = WaitLeaf::OwnCode;
        }
        options.keep_waits =
            self.json || (self.threads || self.processes) && options.measure == Measure::Wall;
        let profile = input::model_of(&raw, &options)?;
        let cells = Cells::new(&profile, NextStep::AddOptions);
        let views = self.views(&cells)?;
        let mut page = Page::stdout();
        if self.json {
            let mut functions = self.sort.unwrap_or(Sort::SelfTime).order(&profile);
            functions.truncate(self.limit(&page, usize::MAX));
            // The times in JSON's lists are CPU time, whatever their order goes by.
            let on_cpu = (options.measure == Measure::Wall)
                .then(|| Profile::new(&raw, &Options { measure: Measure::Cpu, ..options }));
            page.json(&json::Report::new(&profile, on_cpu.as_ref(), &functions, &views))?;
        } else {
            self.print(&cells, &views, &mut page)?;
            page.finish()?;
        }
        if self.input.files.is_empty() && !profile.info.estimated {
            input::hint_at_family(&profile);
        }
        // The command is about to end, and freeing this piece by piece only takes time.
        std::mem::forget((raw, profile));
        Ok(())
    }

    fn subjects(&self) -> Vec<String> {
        let named = self.callers.iter().chain(&self.callees).chain(self.lines.iter().flatten());
        named.chain(self.speedup.iter().map(|it| &it.function)).cloned().collect()
    }

    fn views<'a>(&self, cells: &Cells<'a>) -> Result<Views<'a>> {
        let (profile, start_up) = (cells.profile, (!self.json).then_some(&cells.start_up));
        let trees = |pattern: &Option<String>, direction| -> Result<_> {
            let Some(pattern) = pattern else { return Ok(None) };
            let mut roots = profile.find_subject(pattern)?;
            roots.sort_by_key(|&id| Reverse(profile.functions[id].total_nanos));
            Ok(Some(
                TreeBuilder::new(profile, direction, start_up).trees(&roots, self.depth.into()),
            ))
        };
        let has_forecast = !self.speedup.is_empty();
        Ok(Views {
            callers: trees(&self.callers, Direction::Callers)?,
            callees: trees(&self.callees, Direction::Callees)?,
            lines: self.lines.as_ref().map(|pattern| self.lines(profile, pattern)).transpose()?,
            timeline: self.timeline.then(|| self.slices(profile)).transpose()?,
            threads: self.threads,
            processes: self.processes,
            forecast: has_forecast.then(|| Forecast::new(profile, &self.speedup)).transpose()?,
        })
    }

    fn slices<'a>(&self, profile: &'a Profile) -> Result<Slices<'a>> {
        let most = match self.limit {
            None => timeline::SCREEN_SLICES,
            Some(0) => timeline::MOST_SLICES,
            Some(limit) => limit.min(timeline::MOST_SLICES),
        };
        Ok(Slices::new(profile, profile.info.timeline()?, most))
    }

    /// This command with its files and filters, but without the timeline and its window.
    fn command_for_a_stretch(&self, profile: &Profile) -> String {
        const WITH_VALUES: [&str; 4] = ["--from", "--to", "--limit", "-n"];
        let mut words = vec!["rgmon".to_string()];
        let mut given = env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
        while let Some(word) = given.next() {
            if WITH_VALUES.contains(&&*word) {
                given.next();
            } else if word != "--timeline" && !WITH_VALUES.iter().any(|it| word.starts_with(it)) {
                words.push(shell_word(&word));
            }
        }
        if self.input.files.len() > MOST_FILES_NAMED {
            let files: HashSet<_> =
                self.input.files.iter().map(|it| shell_word(&it.to_string_lossy())).collect();
            words.retain(|word| !files.contains(word));
            words.push("FILE…".into());
        }
        if profile.measure == Measure::Wall && self.input.options().measure != Measure::Wall {
            words.push("--wall".into());
        }
        words.join(" ")
    }

    fn lines(
        &self,
        profile: &Profile,
        pattern: &Option<String>,
    ) -> Result<Vec<(FunctionId, lines::Lines)>> {
        let functions = match pattern {
            Some(pattern) => profile.find_subject(pattern)?,
            None => self.sort.unwrap_or(Sort::SelfTime).order(profile),
        };
        let has_source = functions.iter().any(|&id| profile.functions[id].source.is_some());
        ensure!(
            has_source,
            "there are no source lines; build with -g, or for Cargo with \
             CARGO_PROFILE_RELEASE_DEBUG=true, and profile again"
        );
        Ok(lines::tally(profile, &functions))
    }

    fn limit(&self, page: &Page, on_screen: usize) -> usize {
        match self.limit {
            None if page.is_terminal => on_screen,
            None | Some(0) => usize::MAX,
            Some(limit) => limit,
        }
    }

    fn print(&self, cells: &Cells, views: &Views, page: &mut Page) -> io::Result<()> {
        let (profile, lists_all) = (cells.profile, self.limit == Some(0));
        let (rows, entries) = (self.limit(page, SCREEN_ROWS), self.limit(page, SCREEN_ENTRIES));
        let mut tables = Vec::new();
        if let Some(slices) = &views.timeline {
            tables.push(timeline::findings_table(slices, &self.command_for_a_stretch(profile)));
            tables.push(timeline::slices_table(cells, slices));
        }
        if self.waits {
            tables.push(waits::table(cells, entries, lists_all));
        }
        if self.graph {
            tables.push(graph::table(cells, self.sort.unwrap_or(Sort::Total), entries));
        }
        for (trees, direction) in
            [(&views.callers, Direction::Callers), (&views.callees, Direction::Callees)]
        {
            if let Some(trees) = trees {
                tables.push(tree::table(cells, trees, direction, entries));
            }
        }
        if let Some(functions) = &views.lines {
            let mut sources = self.input.binaries.sources(&self.source_dir, profile);
            tables.push(lines::table(cells, functions, &mut sources, entries));
        }
        if self.threads {
            tables.push(groups::thread_table(cells, entries));
            let spread = groups::thread_spread_table(cells, entries);
            let regions = openmp::table(cells, entries);
            tables.extend([spread, regions]);
        }
        if self.processes {
            // Even a pipe gets a summary, as the view's point is to single out a few.
            let entries = self.limit.map_or(SCREEN_ENTRIES, |_| entries);
            let limits = processes::Limits { entries, lists_all };
            tables.extend(processes::tables(cells, limits));
        }
        tables.extend(self.modules.then(|| groups::module_table(cells, rows)));
        let mut notes = notes(profile, &cells.next_step);
        if !tables.is_empty() || views.forecast.is_some() {
            // Whoever has chosen a view needs no advice on which to choose.
            notes.retain(|(topic, _)| *topic != Topic::Advice);
        } else {
            let sort = self.sort.unwrap_or(Sort::SelfTime);
            let mut rows = rows;
            if profile.measure == Measure::Wall {
                tables.push(waits::overview(cells, OVERVIEW_WAITS));
                rows = self.limit(page, SCREEN_ROWS - 2 * OVERVIEW_WAITS);
            }
            tables.push(flat::table(cells, sort, rows, Detail::Full));
        }

        print_heading_and_tables(page, profile, &tables)?;
        if let Some(forecast) = &views.forecast {
            page.blank()?;
            forecast.print(cells, page)?;
        }
        let most_notes = if lists_all { usize::MAX } else { MOST_NOTES };
        print_notes(page, cells, &cells.legend(), notes, most_notes)
    }
}
