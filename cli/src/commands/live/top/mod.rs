//! `rgmon top`.

mod activity;
mod draw;
mod plain;
mod state;
mod table;
mod terminal;
mod watch;

use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use ratatui::crossterm::event::Event;
use regex::Regex;

use crate::input::DebugFiles;
use crate::live::family::{Family, Target};
use crate::model::{Measure, Options, WaitLeaf};
use crate::text::{printable, tell};
use draw::Painter;
use plain::Layout;
use state::{Next, State};
use table::{Query, Sort};
use terminal::Screen;
use watch::{Update, Watch};

pub const EXAMPLES: &str = "\
Examples:
  rgmon top 1234 --children                        a server and its workers; ? lists the keys
  rgmon top 1234 -d 10 -n 6 --sort calls > log     six plain tables, of ten seconds each
  rgmon top 1234 -n 1 --filter malloc --callers    who is calling it now

The process must have been started with rgmon: preloaded, linked in, or by `rgmon run`.
With --wall any other process will do too, for its waits and each thread's CPU time.";

/// How long to wait for a key before checking for new figures.
const KEY_TIMEOUT: Duration = Duration::from_millis(50);

pub fn long_help() -> String {
    format!("{}\n\n{EXAMPLES}", draw::HELP)
}

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    target: Target,

    /// The time between updates
    #[arg(short = 'd', long, value_name = "SECONDS", default_value = "1", value_parser = crate::text::units::parse_seconds)]
    interval: Duration,

    /// The order of the rows
    #[arg(long, value_enum, default_value_t)]
    sort: Sort,

    /// Only functions whose name or module matches
    #[arg(long, value_name = "RE")]
    filter: Option<Regex>,

    /// Average over all intervals so far, instead of showing the last one
    #[arg(long)]
    average: bool,

    /// Go by CPU time and waiting together; this works on a process without rgmon too
    #[arg(long)]
    wall: bool,

    /// Keep the threads that only waited
    #[arg(long, requires = "wall")]
    idle: bool,

    #[command(flatten)]
    debug_files: DebugFiles,

    /// Print tables one below the other, as without a terminal
    #[arg(long, help_heading = "Plain tables")]
    plain: bool,

    /// Stop after N tables
    #[arg(short = 'n', long, value_name = "N", help_heading = "Plain tables")]
    count: Option<NonZeroUsize>,

    /// Rows per table; 0 for all
    #[arg(long, value_name = "N", default_value_t = 20, help_heading = "Plain tables")]
    limit: usize,

    /// Also list the callers of each function shown
    #[arg(long, help_heading = "Plain tables")]
    callers: bool,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments {
        target,
        interval,
        sort,
        filter,
        average,
        wall,
        idle,
        debug_files,
        plain,
        count,
        limit,
        callers,
    } = arguments;
    let family = Family::open(target)?;
    let limit = if limit == 0 { usize::MAX } else { limit };
    let layout = Layout { subject: family.root().to_string(), limit, callers };
    let mut state = State::new(Query { sort, filter, ..Query::default() }, average);
    let measure = if wall { Measure::Wall } else { Measure::Cpu };
    let options = Options {
        measure,
        idle,
        wait_leaf: WaitLeaf::Reason,
        profiler_apart: true,
        ..Options::default()
    };
    state.hint = family.left_out();

    if plain || callers || count.is_some() || !has_terminal() {
        let watch = Watch::start(family, interval, options, &debug_files)?;
        return print_tables(watch, &layout, state, count.map_or(usize::MAX, usize::from));
    }
    let updates = watch_in_background(family, interval, options, debug_files)?;
    let outcome = interact(&updates, Painter::new(layout.subject.clone()), &mut state);
    if let (Err(_), Some(last)) = (&outcome, state.activity()) {
        // The full-screen table is gone now. Print its last figures, which may tell why the process
        // ended.
        let _ = layout.print(last, &state.query);
    }
    outcome
}

fn has_terminal() -> bool {
    let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
    // A serial line has no size.
    let has_size = rustix::termios::tcgetwinsize(io::stdout()).is_ok_and(|size| size.ws_row > 0);
    io::stdin().is_terminal() && has_size && !is_dumb
}

fn print_tables(mut watch: Watch, layout: &Layout, mut state: State, count: usize) -> Result<()> {
    state.hint.iter().for_each(tell);
    let (mut told, mut missed) = (Vec::new(), 0);
    for _ in 0..count {
        let Update { activity, troubles } = watch.next_update()?;
        troubles.iter().filter(|trouble| !told.contains(*trouble)).for_each(tell);
        told = troubles;
        let Some(activity) = activity else {
            missed += 1;
            continue;
        };
        state.update(activity);
        state.activity().map(|shown| layout.print(shown, &state.query)).transpose()?;
    }
    if missed > 0 {
        bail!("{missed} of the {count} tables could not be made");
    }
    Ok(())
}

/// Fetches updates in another thread, so that keys work while a process is slow to answer.
/// Returns after the first answer.
fn watch_in_background(
    family: Family,
    interval: Duration,
    options: Options,
    debug_files: DebugFiles,
) -> Result<Receiver<Result<Update>>> {
    let (sender, receiver) = mpsc::sync_channel(1);
    let watcher = move || {
        terminal::leave_signals_to_other_threads();
        match Watch::start(family, interval, options, &debug_files) {
            Ok(mut watch) => {
                let mut update = Ok(Update { activity: None, troubles: Vec::new() });
                while sender.send(update).is_ok() {
                    update = watch.next_update();
                }
            }
            Err(error) => drop(sender.send(Err(error))),
        }
    };
    thread::Builder::new().spawn(watcher).context("cannot start a thread")?;
    receiver.recv()??;
    Ok(receiver)
}

fn interact(
    updates: &Receiver<Result<Update>>,
    mut painter: Painter,
    state: &mut State,
) -> Result<()> {
    const BROKEN: &str = "cannot use the terminal";
    let mut screen = Screen::new().context(BROKEN)?;
    let mut changed = true;
    loop {
        if changed || !screen.is_taken() {
            screen.draw(|frame| painter.draw(frame, state)).context(BROKEN)?;
        }
        let event = screen.next_event(KEY_TIMEOUT).context(BROKEN)?;
        changed = event.is_some();
        if let Some(Event::Key(key)) = event {
            match state.press(key) {
                Next::Stay => {}
                Next::Suspend => screen.suspend(),
                Next::Quit => return Ok(()),
            }
        }
        match updates.try_recv() {
            Err(mpsc::TryRecvError::Empty) => {}
            received => {
                let Update { activity, troubles } = received??;
                activity.into_iter().for_each(|activity| state.update(activity));
                state.trouble = troubles.first().map(|trouble| printable(trouble).into());
                changed = true;
            }
        }
    }
}
