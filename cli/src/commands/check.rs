//! `rgmon check`: is a program ready to be profiled, and what to do next.

pub use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::Args;

use crate::binary::program::{self, Binary, Dependency, Obstacle};
use crate::text::Column::Left;
use crate::text::{Page, Table, Tone};
use crate::{binary, files};

const EXAMPLES: &str = "\
Examples:
  rgmon check ./prog                          how it was built, and which runtime it will get
  LD_PRELOAD=librgmon.so rgmon check ./prog   the same, with rgmon preloaded
  rgmon check libfoo.so                       whether a library was compiled with -pg";

#[derive(Args, Debug)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// An executable, a shared library or an object file
    #[arg(value_name = "PROG")]
    program: OsString,
}

enum Runtime {
    None,
    Glibc,
    /// rgmon is loaded, but glibc comes first.
    Shadowed,
    LinkedIn,
    Library(PathBuf),
}

struct Findings {
    binary: Binary,
    compiled: Option<bool>,
    linked: Option<bool>,
    has_names: bool,
    has_lines: bool,
    counted_libraries: Vec<String>,
    missing_libraries: Vec<String>,
    runtime: Runtime,
}

impl Arguments {
    pub fn execute(&self) -> Result<()> {
        let path = match Path::new(&self.program) {
            path if path.exists() => path.into(),
            _ => program::find_program(&self.program)?,
        };
        if files::map(&path).is_ok_and(|bytes| bytes.starts_with(b"#!")) {
            let path = path.display();
            bail!(
                "{path}: it is a script; check the program that it starts, or just `rgmon run` it"
            );
        }
        let findings = Findings::about(Binary::open(&path)?)?;
        let mut page = Page::stdout();
        page.line(&path.display().to_string(), Tone::Strong)?;
        page.table(&findings.table())?;
        page.blank()?;
        let relative = path.parent() == Some(Path::new(""));
        let command = if relative { Path::new(".").join(&path) } else { path };
        for advice in findings.advice(&command.display().to_string()) {
            page.paragraph(&advice, Tone::Plain)?;
        }
        Ok(page.finish()?)
    }
}

impl Findings {
    fn about(binary: Binary) -> Result<Self> {
        let dependencies = binary.dependencies()?;
        let names = |wanted: fn(&Dependency) -> bool| {
            dependencies.iter().filter(|it| wanted(it)).map(|it| it.name.clone()).collect()
        };
        let counted_libraries: Vec<String> =
            names(|it| it.file.as_ref().is_some_and(|file| file.0.imports(&binary::elf::HOOKS)));
        let (compiled, linked) = (binary.calls_hook(), binary.starts_runtime());
        let needs_runtime =
            compiled != Some(false) || linked != Some(false) || !counted_libraries.is_empty();
        let libraries = || dependencies.iter().filter_map(|it| it.file.as_ref());
        let runtime = match libraries().find(|library| library.defines_hook()) {
            _ if binary.holds_runtime() => Runtime::LinkedIn,
            _ if !needs_runtime => Runtime::None,
            Some(first) if first.holds_runtime() => Runtime::Library(first.0.path.clone()),
            _ if libraries().any(Binary::holds_runtime) => Runtime::Shadowed,
            _ => Runtime::Glibc,
        };
        let separate = binary::find_debug_file(&binary.0);
        let described = [Some(&binary.0), separate.as_ref()];
        Ok(Self {
            has_names: described.iter().flatten().any(|file| file.has_symbol_table()),
            has_lines: described.iter().flatten().any(|file| file.has_debug_info()),
            missing_libraries: names(|it| it.file.is_none()),
            binary,
            compiled,
            linked,
            counted_libraries,
            runtime,
        })
    }

    fn is_program(&self) -> bool {
        !self.binary.is_library() && !self.binary.is_object_file()
    }

    fn table(&self) -> Table {
        let mut table = Table::new([Left(""); 2]);
        let mut fact = |name: &str, value: &str| {
            table.row([format!("  {name}"), value.into()]);
        };
        let answer = |answer| match answer {
            Some(true) => "yes",
            Some(false) => "no",
            None => "unknown, as it is stripped",
        };
        fact("compiled with -pg", answer(self.compiled));
        if self.is_program() {
            fact("linked with -pg", answer(self.linked));
        }
        if !self.binary.is_static() && !self.binary.is_object_file() {
            let libraries = self.counted_libraries.join(", ");
            fact("libraries with -pg", if libraries.is_empty() { "none" } else { &libraries });
        }
        fact("function names", if self.has_names { "yes" } else { "no, it is stripped" });
        fact("source lines", answer(Some(self.has_lines)));
        if self.is_program() {
            fact("runtime", &self.runtime_description());
            let obstacle =
                self.binary.obstacle().map(|it| format!("no, it is {}", it.description()));
            fact("can be preloaded", obstacle.as_deref().unwrap_or("yes"));
        }
        table
    }

    fn lacks_rgmon(&self) -> bool {
        self.missing_libraries.iter().any(|name| name.starts_with("librgmon"))
    }

    fn runtime_description(&self) -> String {
        match &self.runtime {
            _ if self.lacks_rgmon() => "rgmon, which the loader cannot find".into(),
            Runtime::None => "none".into(),
            Runtime::Glibc if self.linked == Some(false) => "glibc, which never starts".into(),
            Runtime::Glibc => "glibc".into(),
            Runtime::Shadowed => "glibc, which comes before rgmon".into(),
            Runtime::LinkedIn => "rgmon, linked in".into(),
            Runtime::Library(path) => format!("rgmon, from {}", path.display()),
        }
    }

    fn advice(&self, command: &str) -> Vec<String> {
        let mut advice = self.build_advice();
        let has_rgmon = matches!(self.runtime, Runtime::LinkedIn | Runtime::Library(_));
        advice.push(match self.binary.obstacle() {
            _ if self.binary.is_object_file() => "Next: link it with $(rgmon flags)".into(),
            _ if self.binary.is_library() => {
                "Next: rgmon run PROG, with a program that uses it".into()
            }
            Some(Obstacle::OtherLibc) => "Next: build it against glibc".into(),
            Some(_) if !has_rgmon => "Next: link it again with $(rgmon flags --static)".into(),
            Some(Obstacle::Privileged) => format!("Next: run {command}, then rgmon report"),
            _ => format!("Next: rgmon run {command}"),
        });
        advice
    }

    fn build_advice(&self) -> Vec<String> {
        let is_glibc = matches!(self.runtime, Runtime::Glibc) && !self.lacks_rgmon();
        let missing = format!(
            "The loader cannot find {}: set LD_LIBRARY_PATH, or link with a run path, as \
             $(rgmon flags) does for rgmon.",
            self.missing_libraries.join(", ")
        );
        let half = match (self.compiled, self.linked) {
            (Some(false), Some(true)) => {
                "-pg reached the linker but not the compiler, so no calls are counted: add it to \
                 CFLAGS and rebuild."
            }
            (Some(false), _) => {
                "Its time can be sampled as it is. To count calls too, compile and link with -pg."
            }
            (_, Some(false)) if is_glibc && self.is_program() => {
                "-pg reached the compiler but not the linker, so glibc writes no profile: add it \
                 to LDFLAGS. rgmon does not need it."
            }
            _ => "",
        };
        let advice = [
            (!self.missing_libraries.is_empty(), &*missing),
            (!half.is_empty(), half),
            (
                is_glibc && self.linked != Some(false) && self.binary.obstacle().is_none(),
                "Run directly, it uses glibc's runtime. To get rgmon's then too, link with \
                 $(rgmon flags).",
            ),
            (
                matches!(self.runtime, Runtime::Shadowed),
                "-lc comes before -lrgmon in the link: remove it, or put it last.",
            ),
            (
                !self.has_names,
                "For names, keep an unstripped copy and pass it to `rgmon report --exe`.",
            ),
            (
                self.has_names && !self.has_lines,
                "For source lines and inlined functions, compile with -g. It costs no speed.",
            ),
        ];
        advice.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.into()).collect()
    }
}
