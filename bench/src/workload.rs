//! The programs that are timed, and their inputs.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;

use crate::job::Job;
use crate::programs::{Build, Programs, in_repository, source_of};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Workload {
    Tiny,
    /// The calls of tiny, shared by two threads
    Threads,
    /// 100,000 hot arcs
    Arcs,
    Lua,
    Sqlite,
    /// Compression on two threads
    Zstd,
    /// A large C++ program
    Cppcheck,
}

#[derive(Clone, Copy)]
pub enum Size {
    Full,
    /// For tracers, which are many times slower.
    Small,
}

impl Size {
    fn pick<T>(self, full: T, small: T) -> T {
        match self {
            Self::Full => full,
            Self::Small => small,
        }
    }

    pub fn tiny_rounds(self) -> u64 {
        self.pick(30_000_000, 1_000_000)
    }
}

impl Workload {
    pub fn label(self) -> &'static str {
        match self {
            Self::Tiny => "Tiny calls",
            Self::Threads => "Two threads",
            Self::Arcs => "100,000 arcs",
            Self::Lua => "Lua",
            Self::Sqlite => "SQLite",
            Self::Zstd => "zstd",
            Self::Cppcheck => "Cppcheck",
        }
    }

    pub fn program(self, programs: &Programs, build: Build) -> Result<PathBuf> {
        match self {
            Self::Tiny | Self::Threads => programs.own("tiny", build),
            Self::Arcs => programs.tree(100_000, build),
            Self::Lua => programs.real("lua", build),
            Self::Sqlite => programs.real("sqlite", build),
            Self::Zstd => programs.real("zstd", build),
            Self::Cppcheck => programs.real("cppcheck", build),
        }
    }

    pub fn job(self, programs: &Programs, build: Build, size: Size) -> Result<Job> {
        let job = Job::new(self.program(programs, build)?);
        Ok(match self {
            Self::Tiny => job.arg("1").arg(size.tiny_rounds().to_string()),
            Self::Threads => job.arg("2").arg(size.tiny_rounds().to_string()),
            Self::Arcs => job.arg(size.pick("200", "10")),
            Self::Lua => job
                .arg(in_repository("bench/workloads/work.lua"))
                .args(&["1", size.pick("2", "20")]),
            Self::Sqlite => job
                .args(&["-init", "/dev/null", "-cmd"])
                .arg(format!(".parameter set @divisor {}", size.pick(4, 40)))
                .arg(":memory:")
                .input(in_repository("bench/workloads/work.sql")),
            Self::Zstd => job
                .args(&[
                    "-T2",
                    "--block-size=1M",
                    "--zstd=overlapLog=1",
                    size.pick("-13", "-3"),
                    "-c",
                ])
                .input(text_to_compress(programs)?),
            Self::Cppcheck => job
                .args(&["--quiet", "--max-configs=1"])
                .arg(source_of("lua")?.join(size.pick("src/lstrlib.c", "src/linit.c"))),
        })
    }
}

/// Some megabytes of real text: zstd's own sources.
fn text_to_compress(programs: &Programs) -> Result<PathBuf> {
    let text = programs.file("text");
    if !text.exists() {
        let source = source_of("zstd")?;
        let mut files = Vec::new();
        for folder in ["lib/common", "lib/compress", "lib/decompress", "lib/legacy", "programs"] {
            for entry in source.join(folder).read_dir()? {
                files.push(entry?.path());
            }
        }
        files.retain(|file| file.is_file());
        files.sort();
        fs::write(&text, files.iter().map(fs::read).collect::<Result<Vec<_>, _>>()?.concat())?;
    }
    Ok(text)
}
