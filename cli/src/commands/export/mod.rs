//! `rgmon export`: a profile as a page, a picture, or input for another tool.

mod callgrind;
mod dot;
mod folded;
mod html;
mod pprof;

use std::cmp::Reverse;
use std::fs;
use std::io::{self, IsTerminal, Write};
use std::mem::ManuallyDrop;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::builder::RangedU64ValueParser;
use clap::error::ErrorKind;
use clap::{Args, ValueEnum};

use crate::files::write_atomically;
use crate::input::{DEFAULT_FILE, GPROF_FILE, Input, hint_at_family, model_of};
use crate::model::{Dimension, FunctionId, Options, Profile, WaitLeaf};
use crate::raw::RawProfile;
use crate::text::{Progress, printable, tell};
use crate::views::sampling;

const EXAMPLES: &str = "\
Examples:
  rgmon export -o profile.html                        a page with table, flame graph and source
  rgmon export -o flame.svg --my-code                 a flame graph without system libraries
  rgmon export -o flame.svg --wall                    one with waiting, after `rgmon run --wall`
  rgmon export -o flame.svg --processes rgmon.*.pb    one with a tower for each process
  rgmon export --format dot | dot -Tpng >calls.png    a call graph
  rgmon export --format callgrind -o callgrind.out    for KCachegrind
  rgmon export -o old.html gmon.out --exe ./prog      from a gprof file";

#[derive(Args, Debug)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// What to write [default: what OUT's name suggests, or html without OUT]
    #[arg(short, long, value_name = "F")]
    format: Option<Format>,
    /// Where to write [default: standard output, or a file if that is a terminal]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// html: look for source files here first
    #[arg(long, value_name = "DIR")]
    source_dir: Vec<PathBuf>,
    /// html: leave the source text out of the page
    #[arg(long, conflicts_with = "source_dir")]
    no_source: bool,
    /// dot: draw at most this many functions
    #[arg(long, value_name = "N", default_value_t = 60)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    limit: usize,
    /// Put each stack under a frame that names its process; html and pprof need none
    #[arg(long)]
    processes: bool,
    /// Put each stack under a frame that names its thread
    #[arg(long)]
    threads: bool,
    #[command(flatten)]
    input: Input,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    /// One offline page: table, flame graph, callers, callees and source
    Html,
    /// An SVG flame graph
    Flamegraph,
    /// A stack on each line, for speedscope, inferno and flamegraph.pl
    Folded,
    /// For pprof, with the filters applied and no need of the binaries
    Pprof,
    /// For KCachegrind and callgrind_annotate
    Callgrind,
    /// A call graph for Graphviz
    Dot,
}

impl Format {
    fn suggested_by(path: &Path) -> Option<Self> {
        Some(match path.extension().and_then(|extension| extension.to_str()) {
            _ if path.file_name()?.as_encoded_bytes().starts_with(b"callgrind.out") => {
                Self::Callgrind
            }
            Some("html" | "htm") => Self::Html,
            Some("svg") => Self::Flamegraph,
            Some("folded" | "collapsed") => Self::Folded,
            Some("pprof" | "pb" | "gz") => Self::Pprof,
            Some("callgrind") => Self::Callgrind,
            Some("dot" | "gv") => Self::Dot,
            _ => return None,
        })
    }

    /// Pictures show a wait's kind and target as a frame. pprof has labels for them, and the page
    /// adds its own frames.
    fn wait_leaf(self) -> WaitLeaf {
        match self {
            Self::Flamegraph | Self::Folded | Self::Dot => WaitLeaf::Reason,
            Self::Html | Self::Pprof | Self::Callgrind => WaitLeaf::SystemCall,
        }
    }

    fn default_file(self) -> &'static Path {
        Path::new(match self {
            Self::Html => "rgmon.html",
            Self::Flamegraph => "rgmon.svg",
            Self::Folded => "rgmon.folded",
            Self::Pprof => "rgmon.pprof",
            // KCachegrind's file dialog lists only names like this.
            Self::Callgrind => "callgrind.out.rgmon",
            Self::Dot => "rgmon.dot",
        })
    }
}

impl Arguments {
    pub fn execute(&self) -> Result<()> {
        let format = self.format().unwrap_or_else(|error| error.exit());
        let file = match &self.output {
            Some(path) => Some(&**path).filter(|path| path.as_os_str() != "-"),
            None => io::stdout().is_terminal().then(|| format.default_file()),
        };
        if let Some(file) = file.filter(|file| self.is_input(file)) {
            bail!("{}: the export would replace its own input; give another name", file.display());
        }

        let options = Options {
            wait_leaf: format.wait_leaf(),
            keep_waits: matches!(format, Format::Pprof),
            roots: self.roots(format),
            ..self.input.options()
        };
        // The command is about to end, and freeing this piece by piece only takes time.
        let raw = ManuallyDrop::new(self.input.read()?);
        let mut profile = match format {
            Format::Html => model_of(&raw, &html::model_options(&raw, &options))?,
            _ => model_of(&raw, &options)?,
        };
        if self.input.files.is_empty() {
            hint_at_family(&profile);
        }
        if let Some(warning) =
            sampling::in_step(&profile).filter(|_| !matches!(format, Format::Html))
        {
            tell(warning);
        }
        if matches!(format, Format::Pprof | Format::Callgrind) {
            profile.add_unknown_caller();
        }
        let bytes = self.render(&raw, &options, &profile, format)?;
        let Some(file) = file else {
            let mut stdout = io::stdout().lock();
            return Ok(stdout.write_all(&bytes).and_then(|()| stdout.flush())?);
        };
        write_atomically(file, &bytes)?;
        if self.output.is_none() {
            tell(format_args!("wrote {}", file.display()));
        }
        Ok(())
    }

    fn format(&self) -> Result<Format, clap::Error> {
        match (self.format, &self.output) {
            (Some(format), _) => Ok(format),
            (None, Some(path)) if path.as_os_str() != "-" => {
                Format::suggested_by(path).ok_or_else(|| {
                    let name = path.to_string_lossy();
                    let message =
                        format!("{} suggests no format; add --format\n", printable(&name));
                    clap::Error::raw(ErrorKind::MissingRequiredArgument, message)
                })
            }
            (None, _) => Ok(Format::Html),
        }
    }

    /// The page has a menu for threads and processes, and pprof has labels.
    fn roots(&self, format: Format) -> Vec<Dimension> {
        let needs_frames = !matches!(format, Format::Html | Format::Pprof);
        let wanted = [(self.threads, Dimension::Thread), (self.processes, Dimension::Process)];
        wanted.into_iter().filter(|it| it.0 && needs_frames).map(|it| it.1).collect()
    }

    fn render(
        &self,
        raw: &RawProfile,
        options: &Options,
        profile: &Profile,
        format: Format,
    ) -> Result<Vec<u8>> {
        let _progress = Progress::start("Exporting");
        let mut bytes = Vec::new();
        match format {
            Format::Html => {
                let sources = self.input.binaries.sources(&self.source_dir, profile);
                html::write(
                    raw,
                    options,
                    profile,
                    (!self.no_source).then_some(sources),
                    &mut bytes,
                )?;
            }
            Format::Flamegraph => bytes = folded::flame_graph(profile)?,
            Format::Folded => folded::write(profile, &mut bytes)?,
            Format::Pprof => bytes = pprof::encode(profile),
            Format::Callgrind => callgrind::write(profile, &mut bytes)?,
            Format::Dot => dot::write(profile, self.limit, &mut bytes)?,
        }
        Ok(bytes)
    }

    fn is_input(&self, output: &Path) -> bool {
        let identity = |path: &Path| {
            let file = fs::metadata(path).ok().filter(|file| file.is_file())?;
            Some((file.dev(), file.ino()))
        };
        let Input { files, binaries, .. } = &self.input;
        let defaults = [DEFAULT_FILE, GPROF_FILE].map(PathBuf::from);
        let profiles = if files.is_empty() { &defaults[..] } else { files };
        identity(output).is_some_and(|output| {
            profiles.iter().chain(&binaries.exe).any(|input| identity(input) == Some(output))
        })
    }
}

/// All functions, by total time and then by calls.
fn heaviest_first(profile: &Profile) -> Vec<FunctionId> {
    let functions = &profile.functions;
    let mut order: Vec<FunctionId> = (0..functions.len()).collect();
    order.sort_by_key(|&id| Reverse((functions[id].total_nanos, functions[id].calls)));
    order
}
