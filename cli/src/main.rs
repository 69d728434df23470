//! Parses the command line and turns the outcome into an exit status.

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use rgmon_cli::commands::{check, diff, export, flags, live, manual, report, run};
use rgmon_cli::text;

const EXAMPLES: &str = "\
Examples:
  rgmon run ./prog input.txt          profile a program and print where the time went
  rgmon report --callers malloc       see who calls a function
  rgmon export --format html          write a page with a flame graph
  rgmon diff old.pb new.pb            see what a change did
  rgmon top 1234                      watch a running process

Build with -pg for exact call counts, and with -g for source lines.
Exit status: 0 done, 1 failed or threshold passed, 2 wrong usage.";

/// Profile native programs: exact call counts and sampled stacks
#[derive(Parser)]
#[command(name = "rgmon", version, after_help = EXAMPLES, max_term_width = 100)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Profile a program and all that it starts, and print where the time went
    Run(run::Arguments),

    /// Show a profile: functions, callers, source lines, waits, threads, processes or modules
    Report(Box<report::Arguments>),

    /// Compare two profiles, and fail if the new one is slower
    Diff(Box<diff::Arguments>),

    /// Write a profile as a web page, a flame graph, or input for another tool
    Export(Box<export::Arguments>),

    #[command(flatten)]
    Live(live::Command),

    /// Tell how a program was built, which runtime it will get, and what to do next
    Check(check::Arguments),

    /// Print the compiler and linker flags for this installation
    Flags(flags::Arguments),

    /// Print the manual page
    #[command(hide = true)]
    Man,

    /// Print a shell's completion script
    #[command(hide = true)]
    Completions { shell: clap_complete::Shell },
}

impl Command {
    fn execute(self) -> Result<ExitCode> {
        if matches!(self, Self::Report(_) | Self::Diff(_) | Self::Export(_)) {
            keep_freed_memory();
        }
        match self {
            Self::Run(arguments) => return arguments.execute(),
            Self::Report(arguments) => arguments.execute()?,
            Self::Diff(arguments) => arguments.execute()?,
            Self::Check(arguments) => arguments.execute()?,
            Self::Flags(arguments) => arguments.execute()?,
            Self::Export(arguments) => arguments.execute()?,
            Self::Live(command) => return command.execute(),
            Self::Man => manual::write(Arguments::command(), &mut io::stdout())?,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Arguments::command(), "rgmon", &mut script);
                io::stdout().write_all(&script)?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Each step on a large profile frees tables as large as those that the next one needs. glibc would
/// hand them back to the kernel, and each page would then be faulted in again.
fn keep_freed_memory() {
    #[cfg(target_env = "gnu")]
    for (setting, bytes) in [
        // The most that glibc accepts.
        (libc::M_MMAP_THRESHOLD, 32 << 20),
        (libc::M_TRIM_THRESHOLD, 256 << 20),
        (libc::M_TOP_PAD, 1 << 20),
        // Small blocks are merged as they are freed, while they are still in the cache.
        (libc::M_MXFAST, 0),
    ] {
        // SAFETY: it takes no pointers, and no other thread has been started.
        unsafe { libc::mallopt(setting, bytes) };
    }
}

fn main() -> ExitCode {
    Arguments::parse().command.execute().unwrap_or_else(|error| {
        // A closed pipe on our own output, as with `| head`, is no failure. Only that error comes
        // here without a context.
        let outermost = error.chain().next().and_then(|cause| cause.downcast_ref::<io::Error>());
        if outermost.is_some_and(|cause| cause.kind() == ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        text::tell(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}
