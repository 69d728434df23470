//! `make hosts`: the long comparisons. It runs other projects' test suites with and without rgmon,
//! rgmon's own tests on other libcs and compilers, and a job on NFS. The method is in
//! hosts/README.md.

mod case;
mod compare;
mod platforms;
mod results;
mod suites;
mod tools;

use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use clap::builder::{PossibleValue, PossibleValuesParser};
use clap::{Parser, ValueEnum};

use platforms::Platform;
use suites::Suite;

const EXAMPLES: &str = "\
Examples:
  make hosts ARGS='posix --only sigaction/8-'
  make hosts ARGS='suites --env RGMON_LIB_CALLS=1'
  make hosts ARGS='musl glibc-2.17 --only endings::'";

#[derive(Parser)]
#[command(about, args_override_self = true, after_help = EXAMPLES)]
struct Options {
    /// What to run [default: everything]
    #[arg(value_parser = part_names())]
    parts: Vec<String>,
    /// Only the tests whose names contain one of these texts
    #[arg(short, long, value_delimiter = ',', value_name = "LIST")]
    only: Vec<String>,
    /// The small selection that CI runs
    #[arg(long)]
    quick: bool,
    /// The librgmon.so to test. For the platforms, the rest of an installation's lib is beside it.
    #[arg(long, value_name = "FILE")]
    library: PathBuf,
    /// A further variable for the suites' runs with rgmon; may be repeated
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = parse_variable)]
    env: Vec<String>,
    /// How many of the suites' tests run at once. Most of them sleep.
    #[arg(short, long, default_value_t = 12, value_parser = clap::value_parser!(u16).range(1..))]
    jobs: u16,
}

fn part_names() -> PossibleValuesParser {
    let suites = Suite::value_variants().iter().filter_map(Suite::to_possible_value);
    let platforms = Platform::value_variants().iter().filter_map(Platform::to_possible_value);
    let all_suites = PossibleValue::new("suites").help("All of those, with and without rgmon");
    let all_platforms = PossibleValue::new("platforms").help("The runtime's tests on all of those");
    let nfs = PossibleValue::new("nfs").help("Ranks that merge over NFS, in a virtual machine");
    PossibleValuesParser::new(
        suites.chain([all_suites]).chain(platforms).chain([all_platforms, nfs]),
    )
}

fn parse_variable(text: &str) -> Result<String> {
    text.split_once('=').filter(|(name, _)| !name.is_empty()).context("write it as NAME=VALUE")?;
    Ok(text.into())
}

impl Options {
    /// The parts that were named, and with `group` or no name at all, those that suit `--quick`.
    fn chosen<Part: ValueEnum + Copy>(&self, group: &str, is_quick: fn(Part) -> bool) -> Vec<Part> {
        let wants_all = self.parts.is_empty() || self.parts.iter().any(|part| part == group);
        let is_chosen = |part: &Part| {
            self.parts.contains(&tools::name_of(part))
                || wants_all && (is_quick(*part) || !self.quick)
        };
        Part::value_variants().iter().copied().filter(is_chosen).collect()
    }
}

/// The script prints its results, or why it cannot run.
fn merges_over_nfs(options: &Options) -> Result<bool> {
    let script = rgmon_tests::repository().join("hosts/scripts/nfs.sh");
    let status = Command::new(script).arg(options.library.with_file_name(".")).status();
    Ok(status.context("cannot run nfs.sh")?.success())
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let suites = options.chosen("suites", Suite::has_quick_cases);
    let platforms = options.chosen("platforms", Platform::is_quick);
    let suites_agree = suites.is_empty() || compare::run(&suites, &options)?;
    let platforms_pass = platforms.is_empty() || platforms::run(&platforms, &options)?;
    let wants_all = options.parts.is_empty() && options.only.is_empty() && !options.quick;
    let wants_nfs = wants_all || options.parts.iter().any(|part| part == "nfs");
    let nfs_passes = !wants_nfs || merges_over_nfs(&options)?;
    Ok(if suites_agree && platforms_pass && nfs_passes {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
