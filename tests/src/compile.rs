//! Compiles a test program and ties it to a runtime.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::paths::linking_folder;
use crate::platform::{self, LACKING};
use crate::{FlatProfile, Run, Scratch, repository, runtime_archive, runtime_library};

/// How a program gets its profiling runtime. All but `Plain` compile with `-pg`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// No `-pg` and no runtime.
    Plain,
    /// glibc's own runtime.
    Glibc,
    /// `-lrgmon`.
    Shared,
    /// `librgmon.a` in a dynamic executable.
    Archive,
    /// `librgmon.a` with `-static`.
    Static,
    /// `librgmon.a` with `-static-pie`.
    StaticPie,
    /// Built for glibc's runtime, and run with `LD_PRELOAD`.
    Preloaded,
}

impl Link {
    /// Every way to get rgmon.
    pub const ALL: [Link; 5] =
        [Link::Preloaded, Link::Shared, Link::Archive, Link::Static, Link::StaticPie];

    pub fn is_static(self) -> bool {
        matches!(self, Link::Static | Link::StaticPie)
    }

    fn runtime_arguments(self) -> Vec<OsString> {
        match self {
            _ if glibc_stands_in() => vec![],
            Link::Plain => vec![],
            // musl has no hook, so a program that calls one cannot be linked without ours.
            Link::Glibc if platform::is_musl() => panic!("{LACKING}glibc's runtime"),
            Link::Glibc | Link::Preloaded if !platform::is_musl() => vec![],
            // As `rgmon flags` has it. With glibc the linker exports the hook to plug-ins unasked.
            Link::Archive if platform::is_musl() => {
                let hooks = "-Wl,--export-dynamic-symbol=mcount,--export-dynamic-symbol=__fentry__";
                vec![runtime_archive().into(), hooks.into()]
            }
            Link::Archive | Link::Static | Link::StaticPie => vec![runtime_archive().into()],
            Link::Shared | Link::Glibc | Link::Preloaded => {
                let folder = linking_folder().display().to_string();
                [format!("-L{folder}"), format!("-Wl,-rpath,{folder}"), "-lrgmon".into()]
                    .map(OsString::from)
                    .into()
            }
        }
    }
}

fn glibc_stands_in() -> bool {
    std::env::var_os("RGMON_TEST_GLIBC").is_some()
}

/// A build that is being described. The defaults are `-O1`, no tail calls, [`Link::Preloaded`] and
/// the GNU compiler for the source's language.
#[must_use]
pub struct Build<'a> {
    scratch: &'a Scratch,
    source: PathBuf,
    compiler: String,
    flags: Vec<OsString>,
    link: Link,
    name: Option<String>,
    threads: bool,
}

impl<'a> Build<'a> {
    pub(crate) fn new(scratch: &'a Scratch, source: &Path) -> Self {
        let compiler = match source.extension().and_then(OsStr::to_str) {
            Some("cpp" | "cc") => "g++",
            Some("f90") => "gfortran",
            _ => "gcc",
        };
        Self {
            scratch,
            source: repository().join("c-tests").join(source),
            compiler: compiler.into(),
            flags: Vec::new(),
            link: Link::Preloaded,
            name: None,
            threads: true,
        }
    }

    pub fn compiler(mut self, compiler: &str) -> Self {
        self.compiler = compiler.into();
        self
    }

    /// Adds arguments after the source, so they may be further sources or libraries too.
    pub fn flags(mut self, flags: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.flags.extend(flags.into_iter().map(|flag| flag.as_ref().to_owned()));
        self
    }

    pub fn link(mut self, link: Link) -> Self {
        self.link = link;
        self
    }

    /// Leaves `-pthread` out.
    pub fn without_threads(mut self) -> Self {
        self.threads = false;
        self
    }

    /// Names the output. By default it is the source's stem, with a number if that is taken.
    pub fn name(mut self, name: &str) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Builds a shared library, with `-pg` unless the link mode is `Plain`.
    pub fn shared_library(self, name: &str) -> PathBuf {
        self.flags(["-shared", "-fPIC"]).name(name).compile().path
    }

    pub fn compile(self) -> Program<'a> {
        let path = self.output_path();
        let compiler = platform::compiler(&self.compiler);
        let is_clang = compiler.ends_with("clang") || compiler.ends_with("clang++");
        let mode_flags: &[&str] = match self.link {
            Link::Plain => &[],
            Link::Static => &["-pg", "-static"],
            // Given -pg, clang links start-up code that crashes in a static PIE, on glibc too.
            Link::StaticPie if is_clang => {
                &["-Xclang", "-pg", "-fno-omit-frame-pointer", "-static-pie", "-fPIE"]
            }
            Link::StaticPie => &["-pg", "-static-pie", "-fPIE"],
            _ => &["-pg"],
        };
        Run::new(compiler)
            .current_dir(self.scratch.bin())
            .args(["-O1", "-Wall", "-Wextra", "-Werror", "-fno-optimize-sibling-calls"])
            .args(self.threads.then_some("-pthread"))
            .args(["include", "c-tests"].map(|dir| format!("-I{}/{dir}", repository().display())))
            .args(platform::compiler_flags(&self.compiler))
            .args(mode_flags)
            .arg(&self.source)
            .args(&self.flags)
            .args(platform::libraries(self.threads))
            .args(if self.is_whole_program() { self.link.runtime_arguments() } else { vec![] })
            .arg("-o")
            .arg(&path)
            .timeout(Duration::from_secs(600))
            .run()
            .assert_success();
        Program::new(self.scratch, path, self.link)
    }

    /// On musl, a plug-in or an object is compiled with `-pg` and gets no runtime of its own.
    fn is_whole_program(&self) -> bool {
        let is_part = self.flags.iter().any(|flag| flag == "-shared" || flag == "-c");
        !(is_part && matches!(self.link, Link::Glibc | Link::Preloaded))
    }

    fn output_path(&self) -> PathBuf {
        let bin = self.scratch.bin();
        if let Some(name) = &self.name {
            return bin.join(name);
        }
        let stem = self.source.file_stem().expect("a file name").to_string_lossy();
        std::iter::once(bin.join(&*stem))
            .chain((2..).map(|number| bin.join(format!("{stem}{number}"))))
            .find(|path| !path.exists())
            .expect("a free name")
    }
}

/// A built executable, and the scratch folder that it runs in.
pub struct Program<'a> {
    scratch: &'a Scratch,
    pub path: PathBuf,
    pub link: Link,
}

impl<'a> Program<'a> {
    /// Wraps an executable that was built elsewhere.
    pub fn new(scratch: &'a Scratch, path: impl Into<PathBuf>, link: Link) -> Self {
        Self { scratch, path: path.into(), link }
    }

    /// A command that runs the program on its runtime.
    pub fn command(&self) -> Run {
        let command = self.scratch.command(&self.path);
        if self.link == Link::Preloaded { command.preloaded() } else { command }
    }

    /// Runs the program with these arguments, to its end.
    pub fn run(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> crate::Outcome {
        self.command().args(arguments).run()
    }

    /// gprof's flat profile of the sum of `files`.
    pub fn gprof(&self, files: impl IntoIterator<Item = impl AsRef<OsStr>>) -> FlatProfile {
        let gprof = self.scratch.command("gprof").args(["-b", "-p"]).arg(&self.path).args(files);
        FlatProfile::parse(&gprof.env("LC_ALL", "C").run().assert_clean().stdout)
    }
}

impl Run {
    /// Sets `LD_PRELOAD` to the runtime.
    pub fn preloaded(self) -> Self {
        if glibc_stands_in() { self } else { self.env("LD_PRELOAD", runtime_library()) }
    }
}
