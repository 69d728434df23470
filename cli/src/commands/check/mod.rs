//! `rgmon check`: is a program ready to be profiled, and what to do next.

mod advice;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::Args;

use crate::binary::platform::{self, Libc};
use crate::binary::program::{self, Binary, Dependency, InPlace};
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

/// Which profiling runtime a program gets when it is run directly.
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
    libc: Option<Libc>,
    glibc_version: Option<String>,
    /// With `-pg`. These two are `None` if stripping has hidden the answer.
    compiled: Option<bool>,
    linked: Option<bool>,
    has_large_model: bool,
    has_nops: bool,
    in_place: Option<InPlace>,
    /// The libraries with `-pg` that have no room for counts.
    libraries_without_room: Vec<String>,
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
        let libc = binary.libc();
        let needs_runtime =
            compiled != Some(false) || linked != Some(false) || !counted_libraries.is_empty();
        let libraries = || dependencies.iter().filter_map(|it| it.file.as_ref());
        let runtime = match libraries().find(|library| library.defines_hook()) {
            _ if binary.holds_runtime() => Runtime::LinkedIn,
            _ if !needs_runtime => Runtime::None,
            Some(first) if first.holds_runtime() => Runtime::Library(first.0.path.clone()),
            _ if libraries().any(Binary::holds_runtime) => Runtime::Shadowed,
            _ if libc == Some(Libc::Musl) => Runtime::None,
            _ => Runtime::Glibc,
        };
        let glibc = dependencies.iter().find(|it| it.name == "libc.so.6");
        let separate = binary::find_debug_file(&binary.0);
        let described = [Some(&binary.0), separate.as_ref()];
        Ok(Self {
            has_names: described.iter().flatten().any(|file| file.has_symbol_table()),
            has_lines: described.iter().flatten().any(|file| file.has_debug_info()),
            missing_libraries: names(|it| it.file.is_none()),
            glibc_version: glibc.and_then(|it| platform::glibc_version(&it.file.as_ref()?.0)),
            has_large_model: binary.has_large_hook_calls(),
            has_nops: binary.has_nops_for_hook(),
            in_place: binary.counts_in_place(),
            libraries_without_room: names(|it| {
                let counted = it.file.as_ref().filter(|file| file.0.imports(&binary::elf::HOOKS));
                counted.is_some_and(|file| file.counts_in_place() != Some(InPlace::Always))
            }),
            binary,
            libc,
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
        if self.binary.is_go() {
            fact("language", "Go");
        }
        match (self.libc, &self.glibc_version) {
            (Some(Libc::Glibc), Some(version)) => fact("libc", &format!("glibc {version}")),
            (Some(libc), _) => fact("libc", libc.name()),
            (None, _) => {}
        }
        let compiled = match answer(self.compiled) {
            _ if self.has_nops => "yes, but -mnop-mcount left the calls of the hook out",
            _ if self.has_large_model => "yes, with -mcmodel=large",
            plain => plain,
        };
        fact("compiled with -pg", compiled);
        // musl has no start-up code for -pg, and Go's linker adds none.
        if self.is_program() && self.libc != Some(Libc::Musl) && !self.binary.is_go() {
            fact("linked with -pg", answer(self.linked));
        }
        if !self.binary.is_static() && !self.binary.is_object_file() {
            let libraries = self.counted_libraries.join(", ");
            fact("libraries with -pg", if libraries.is_empty() { "none" } else { &libraries });
        }
        match self.in_place {
            Some(InPlace::Always) => fact("counts in place", "yes, on any thread"),
            Some(InPlace::WithOneThread) => fact("counts in place", "while it has one thread"),
            Some(InPlace::Never) => fact("counts in place", "no"),
            None => {}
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
}
