//! The commands that ask a running process: `dump`, `top`, `pause`, `resume` and `reset`.
//!
//! `inspect` decides whether a process may be signalled, `client` asks one, `family` asks it with
//! its descendants, and `snapshot` turns the answers into a profile.

mod client;
mod control;
mod dump;
mod family;
mod inspect;
mod listener;
mod modules;
mod process;
mod refusal;
mod signals;
mod snapshot;
mod top;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use rgmon_common::request::Action;

use family::Target;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Fetch the profile of a running process
    #[command(after_help = dump::EXAMPLES)]
    Dump(dump::Arguments),

    /// Watch a running process: calls per second and CPU share per function
    #[command(after_help = top::EXAMPLES, after_long_help = top::long_help())]
    Top(top::Arguments),

    /// Stop counting and sampling in a running process
    #[command(after_help = control::EXAMPLES)]
    Pause(Target),

    /// Go on counting and sampling in a running process
    #[command(after_help = control::EXAMPLES)]
    Resume(Target),

    /// Make a running process forget its profile so far
    #[command(after_help = control::EXAMPLES)]
    Reset(Target),
}

impl Command {
    pub fn execute(self) -> Result<ExitCode> {
        match self {
            Self::Dump(arguments) => dump::run(arguments),
            Self::Top(arguments) => top::run(arguments).map(|()| ExitCode::SUCCESS),
            Self::Pause(target) => control::run(target, Action::Pause, "paused"),
            Self::Resume(target) => control::run(target, Action::Resume, "resumed"),
            Self::Reset(target) => control::run(target, Action::Reset, "reset"),
        }
    }
}

fn parse_seconds(text: &str) -> Result<Duration, String> {
    match text.parse() {
        Ok(seconds) if (0.01..=1e8).contains(&seconds) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("expected a number of seconds, from 0.01 to 100000000".into()),
    }
}

fn exit_code(complete: bool) -> ExitCode {
    if complete { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
