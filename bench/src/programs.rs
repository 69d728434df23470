//! Builds what is measured: the runtime, the command, and the programs in each form.

use std::cell::OnceCell;
use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

#[derive(Clone, Copy, PartialEq)]
pub enum Build {
    Plain,
    /// With `-pg`, on glibc's runtime unless another is preloaded.
    Instrumented,
    /// With `-pg` and `librgmon.a`.
    Linked,
    /// With `-pg`, and the room that `rgmon flags --count functions` leaves.
    WithRoom,
}

impl Build {
    fn flags(self) -> &'static [&'static str] {
        match self {
            Self::Plain => &["-O2"],
            Self::Instrumented | Self::Linked => &["-O2", "-pg"],
            Self::WithRoom => &["-O2", "-pg", "-mfentry", "-fpatchable-function-entry=34"],
        }
    }
}

pub struct Programs {
    /// This run's own copies, so that a rebuild meanwhile does not change what is measured.
    folder: TempDir,
    other: Option<PathBuf>,
    command: OnceCell<PathBuf>,
}

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

fn target_folder() -> PathBuf {
    let folder = env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into());
    in_repository(".").join(folder)
}

/// Runs a command to its end and returns what it printed.
pub fn output_of(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output =
        command.stderr(Stdio::inherit()).output().with_context(|| format!("cannot run {name}"))?;
    ensure!(output.status.success(), "{name} failed, {}", output.status);
    Ok(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
}

fn script(name: &str) -> Command {
    let mut command = Command::new(in_repository("scripts").join(name));
    command.current_dir(in_repository("."));
    command
}

fn compiler() -> Command {
    Command::new(env::var_os("CC").unwrap_or_else(|| "gcc".into()))
}

pub fn source_of(name: &str) -> Result<PathBuf> {
    Ok(output_of(script("fetch-source.sh").arg(name))?.into())
}

impl Programs {
    pub fn new(other: Option<&Path>, command: Option<&Path>) -> Result<Self> {
        let find = |path: &Path| {
            path.canonicalize().with_context(|| format!("cannot find {}", path.display()))
        };
        let programs = Self {
            folder: TempDir::new_in(kept_folder()?)?,
            other: other.map(find).transpose()?,
            command: command.map(find).transpose()?.map_or_else(OnceCell::new, OnceCell::from),
        };
        // cli/build.rs compiles the runtime in this folder too, so it is compiled once.
        let mut build = script("build-runtime.sh");
        build.env("CARGO_TARGET_DIR", target_folder().join("embedded"));
        output_of(build.arg(programs.folder.path()))?;
        let source = in_repository("bench/programs/empty_hook.S");
        output_of(compiler().arg("-shared").arg(source).arg("-o").arg(programs.empty_hook()))?;
        Ok(programs)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn runtime(&self) -> PathBuf {
        self.file("librgmon.so")
    }

    pub fn other_runtime(&self) -> Result<&Path> {
        self.other.as_deref().context("it needs --other")
    }

    pub fn empty_hook(&self) -> PathBuf {
        self.file("libempty.so")
    }

    pub fn gperftools(&self) -> Result<PathBuf> {
        let path = PathBuf::from(output_of(compiler().arg("-print-file-name=libprofiler.so"))?);
        ensure!(path.is_absolute(), "libprofiler.so is missing");
        Ok(path)
    }

    pub fn command(&self) -> Result<&Path> {
        if self.command.get().is_none() {
            let build = ["build", "--locked", "--release", "-p", "rgmon"];
            output_of(Command::new("cargo").args(build).current_dir(in_repository(".")))?;
        }
        Ok(self.command.get_or_init(|| target_folder().join("release/rgmon")))
    }

    /// A program in `bench/programs`.
    pub fn own(&self, name: &str, build: Build) -> Result<PathBuf> {
        self.link(name, &in_repository(&format!("bench/programs/{name}.c")), build)
    }

    /// A real program, by its name in `scripts/build-program.sh`.
    pub fn real(&self, name: &str, build: Build) -> Result<PathBuf> {
        let built = output_of(script("build-program.sh").arg(name).args(build.flags()))?;
        let built = PathBuf::from(built);
        if build != Build::Linked {
            return Ok(built);
        }
        // Cppcheck looks for its configuration beside itself.
        if name == "cppcheck" && !self.file("cfg").exists() {
            symlink(built.with_file_name("cfg"), self.file("cfg"))?;
        }
        self.link(name, &built.with_extension("a"), build)
    }

    /// A program in which each of so many functions is called from one place.
    pub fn tree(&self, functions: usize, build: Build) -> Result<PathBuf> {
        self.link(&format!("tree{functions}"), &tree_objects(functions, build)?, build)
    }

    fn link(&self, name: &str, input: &Path, build: Build) -> Result<PathBuf> {
        let program = self.file(&format!("{name}-{}", build as u8));
        if !program.exists() {
            let archive = (build == Build::Linked).then(|| self.file("librgmon.a"));
            let mut command = compiler();
            command.args(build.flags()).arg(input).args(archive).arg("-o").arg(&program);
            output_of(command.args(["-pthread", "-Wl,--as-needed", "-lstdc++", "-lm"]))?;
        }
        Ok(program)
    }
}

fn kept_folder() -> Result<PathBuf> {
    let cache =
        env::var_os("RGMON_CACHE").map_or_else(|| in_repository("target/cache"), PathBuf::from);
    fs::create_dir_all(cache.join("bench"))?;
    Ok(cache.join("bench").canonicalize()?)
}

/// Compiles the tree into an archive, which is kept, since a large one takes a minute.
fn tree_objects(functions: usize, build: Build) -> Result<PathBuf> {
    let mut sources = tree_sources(functions);
    sources.push(include_str!("../programs/tree_main.c").to_owned());
    let mut key = DefaultHasher::new();
    (&sources, build.flags(), compiler().get_program()).hash(&mut key);
    let archive = kept_folder()?.join(format!("tree-{:x}.a", key.finish()));
    if archive.exists() {
        return Ok(archive);
    }
    eprintln!("building a tree of {functions} functions");
    let scratch = TempDir::new_in(kept_folder()?)?;
    for (index, source) in sources.iter().enumerate() {
        let file = format!("part{index}.c");
        fs::write(scratch.path().join(&file), source)?;
        // Optimising would take minutes, and merge the functions.
        output_of(
            compiler().args(build.flags()).args(["-O0", "-g", "-c", &file]).current_dir(&scratch),
        )?;
    }
    let objects = (0..sources.len()).map(|index| format!("part{index}.o"));
    output_of(Command::new("ar").args(["rcs", "tree.a"]).args(objects).current_dir(&scratch))?;
    fs::rename(scratch.path().join("tree.a"), &archive)?;
    Ok(archive)
}

fn tree_sources(functions: usize) -> Vec<String> {
    const CHILDREN: usize = 4;
    const FUNCTIONS_PER_FILE: usize = 1000;
    let mut files = vec![String::new(); functions.div_ceil(FUNCTIONS_PER_FILE)];
    for node in 0..functions {
        let children = (node * CHILDREN + 1..functions).take(CHILDREN);
        let calls: String =
            children.map(|child| format!("void node{child}(void); node{child}(); ")).collect();
        let body = format!("extern unsigned long visited; visited += {node}; {calls}");
        writeln!(files[node / FUNCTIONS_PER_FILE], "void node{node}(void) {{ {body}}}")
            .expect("a string grows");
    }
    files
}
