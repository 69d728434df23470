//! The commands that ask a running process: `dump`, `top`, `pause`, `resume` and `reset`.

mod control;
mod dump;
mod top;
mod window;

use std::process::ExitCode;

use anyhow::Result;
use rgmon_common::request::Action;

use crate::live::family::Target;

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

fn exit_code(complete: bool) -> ExitCode {
    if complete { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
