//! Measures rgmon beside its peers, and prints Markdown. The method is in bench/README.md.

mod grid;
mod job;
mod profile;
mod programs;
mod sections;
mod series;
mod table;
mod targets;
mod variant;
mod workload;

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use programs::Programs;
use sections::Section;
use targets::Targets;
use variant::Variant;
use workload::Workload;

#[derive(Parser)]
#[command(
    about,
    after_help = "Example: make bench ARGS='overhead -w tiny,lua -v empty,patched -n 15'"
)]
struct Options {
    /// What to measure [default: everything]
    sections: Vec<Section>,
    /// Only these workloads
    #[arg(short, long, value_delimiter = ',', value_name = "LIST")]
    workloads: Vec<Workload>,
    /// Only these variants, besides the one that a table is relative to
    #[arg(short, long, value_delimiter = ',', value_name = "LIST")]
    variants: Vec<Variant>,
    /// Runs of each variant [default: by section]
    #[arg(short = 'n', long, value_parser = clap::value_parser!(u16).range(1..))]
    runs: Option<u16>,
    /// Another librgmon.so to compare with, as the variants other and other-patched
    #[arg(long, value_name = "FILE")]
    other: Option<PathBuf>,
    /// The rgmon command to measure [default: a fresh release build]
    #[arg(long, value_name = "FILE")]
    command: Option<PathBuf>,
}

/// What every section needs: the user's choices, the programs, and a place for verdicts.
struct Bench {
    options: Options,
    programs: Programs,
    targets: Targets,
}

impl Bench {
    fn runs(&self, default: usize) -> usize {
        self.options.runs.map_or(default, usize::from)
    }

    fn workloads(&self, offered: &[Workload]) -> Vec<Workload> {
        chosen(offered, &self.options.workloads)
    }

    /// The first one offered is the table's baseline, so it is always there.
    fn variants(&self, offered: &[Variant]) -> Vec<Variant> {
        let mut variants = chosen(&offered[1..], &self.options.variants);
        variants.retain(|variant| {
            self.options.other.is_some()
                || !matches!(variant, Variant::Other | Variant::OtherPatched)
        });
        variants.insert(0, offered[0]);
        variants
    }
}

fn chosen<T: Copy + PartialEq>(offered: &[T], asked: &[T]) -> Vec<T> {
    offered.iter().copied().filter(|item| asked.is_empty() || asked.contains(item)).collect()
}

fn print_machine() -> Result<()> {
    let cpus = fs::read_to_string("/proc/cpuinfo")?;
    let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let load = fs::read_to_string("/proc/loadavg")?;
    println!(
        "{}, {} cores, Linux {}, load {} at the start.",
        model.map_or("Unknown processor", |(_, name)| name),
        std::thread::available_parallelism()?,
        fs::read_to_string("/proc/sys/kernel/osrelease")?.trim(),
        load.split(' ').next().unwrap_or("unknown"),
    );
    println!(
        "Unless a table says otherwise, a figure is the least of its runs, and in brackets is"
    );
    println!("how far above it their median lies.");
    Ok(())
}

fn run(options: Options) -> Result<()> {
    let sections = chosen(Section::value_variants(), &options.sections);
    print_machine()?;
    let programs = Programs::new(options.other.as_deref(), options.command.as_deref())?;
    let mut bench = Bench { options, programs, targets: Targets::default() };
    for section in sections {
        let start = Instant::now();
        if let Err(error) = section.run(&mut bench) {
            bench.targets.fault(format!("{section:?}: {error:#}"));
        }
        eprintln!("({section:?} took {:.0} s)", start.elapsed().as_secs_f64());
    }
    bench.targets.print()
}

fn main() -> ExitCode {
    let result = run(Options::parse()).inspect_err(|error| eprintln!("rgmon-bench: {error:#}"));
    if result.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
