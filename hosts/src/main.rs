//! `make hosts`: runs other projects' test suites with and without rgmon, and lists each result
//! that differs. The method is in docs/platforms.md.

mod case;
mod compare;
mod suites;
mod tools;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;

use suites::Suite;

#[derive(Parser)]
#[command(
    about,
    args_override_self = true,
    after_help = "Example: make hosts ARGS='posix --only sigaction/8-'"
)]
struct Options {
    /// What to run [default: everything]
    suites: Vec<Suite>,
    /// Only the tests whose names contain one of these texts
    #[arg(short, long, value_delimiter = ',', value_name = "LIST")]
    only: Vec<String>,
    /// The small selection that CI runs
    #[arg(long)]
    quick: bool,
    /// The librgmon.so to test
    #[arg(long, value_name = "FILE")]
    library: PathBuf,
    /// A further variable for the runs with rgmon; may be repeated
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = parse_variable)]
    env: Vec<String>,
    /// How many tests run at once. Most of them sleep.
    #[arg(short, long, default_value_t = 16, value_parser = clap::value_parser!(u16).range(1..))]
    jobs: u16,
}

fn parse_variable(text: &str) -> Result<String> {
    text.split_once('=').filter(|(name, _)| !name.is_empty()).context("write it as NAME=VALUE")?;
    Ok(text.into())
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let all_agree = compare::run(&options)?;
    Ok(if all_agree { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
