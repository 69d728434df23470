//! What a program's file says about how it was built and how it will be loaded.

use std::env;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use object::read::elf::ProgramHeader;
use object::{LittleEndian, Object, ObjectKind};
use regex::bytes::Regex;
use rustix::fs::{Access, StatVfsMountFlags};
use rustix::process::{getegid, geteuid};

use super::elf::{Elf, HOOKS};
use super::platform::{self, Libc};
use super::{hook_calls, x86_64};

const GLIBC_LOADER: &str = "/lib64/ld-linux-x86-64.so.2";
const MUSL_LOADER: &str = "/lib/ld-musl-x86_64.so.1";
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// The file that a shell would run for `name`.
pub fn find_program(name: &OsStr) -> Result<PathBuf> {
    if name.as_bytes().contains(&b'/') {
        return Ok(name.into());
    }
    let runs = |path: &PathBuf| path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok();
    let path = env::var_os("PATH").unwrap_or_else(|| DEFAULT_PATH.into());
    env::split_paths(&path).map(|folder| folder.join(name)).find(runs).with_context(|| {
        let name = name.display();
        let is_here = Path::new(&name.to_string()).is_file();
        let hint = if is_here { format!("; did you mean ./{name}?") } else { String::new() };
        format!("{name}: no such program on the PATH{hint}")
    })
}

/// Why the loader would ignore `LD_PRELOAD`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Obstacle {
    Static,
    Privileged,
    OtherLibc,
}

impl Obstacle {
    pub fn description(self) -> &'static str {
        match self {
            Self::Static => "statically linked",
            Self::Privileged => "set-uid, set-gid or given capabilities",
            Self::OtherLibc => "linked with neither glibc nor musl",
        }
    }
}

/// When a module's functions can count their calls in their own code, under `RGMON_COUNT=functions`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum InPlace {
    Never,
    WithOneThread,
    Always,
}

pub struct Binary(pub Elf);

/// A library that the loader would load, or look for in vain.
pub struct Dependency {
    pub name: String,
    pub file: Option<Binary>,
}

impl Binary {
    /// Fails for a file that is not x86_64 ELF.
    pub fn open(path: &Path) -> Result<Self> {
        if let Some(reason) = platform::wrong_processor(path) {
            bail!("{}: {reason}", path.display());
        }
        Elf::open(path).map(Self).with_context(|| path.display().to_string())
    }

    pub fn libc(&self) -> Option<Libc> {
        Libc::of(&self.0)
    }

    pub fn is_go(&self) -> bool {
        platform::is_go(&self.0)
    }

    /// The dynamic loader that it names.
    pub fn loader(&self) -> Option<&Path> {
        platform::loader(&self.0).map(|name| OsStr::from_bytes(name).as_ref())
    }

    pub fn is_object_file(&self) -> bool {
        self.0.parsed().kind() == ObjectKind::Relocatable
    }

    pub fn is_library(&self) -> bool {
        use object::elf::{DF_1_PIE, DT_FLAGS_1};
        let flags = platform::dynamic_values(&self.0, DT_FLAGS_1);
        let is_pie = flags.iter().any(|flags| flags & u64::from(DF_1_PIE) != 0);
        self.0.parsed().kind() == ObjectKind::Dynamic && self.loader().is_none() && !is_pie
    }

    pub fn is_static(&self) -> bool {
        self.loader().is_none() && !self.is_library() && !self.is_object_file()
    }

    pub fn obstacle(&self) -> Option<Obstacle> {
        if self.gains_privileges() {
            Some(Obstacle::Privileged)
        } else if self.is_static() {
            Some(Obstacle::Static)
        } else {
            (self.libc() == Some(Libc::Other)).then_some(Obstacle::OtherLibc)
        }
    }

    /// The shell's words for the flags that link rgmon to it.
    pub fn flags_command(&self, archive: bool) -> String {
        let musl = if self.libc() == Some(Libc::Musl) { " --musl" } else { "" };
        format!("$(rgmon flags{musl}{})", if archive { " --static" } else { "" })
    }

    /// What to do about an obstacle, if rgmon is not linked in.
    pub fn remedy(&self, obstacle: Obstacle) -> String {
        match obstacle {
            Obstacle::OtherLibc => "build it against glibc or musl".into(),
            // Go installs its signal handlers by system call, unless it is linked with libc.
            Obstacle::Static if self.is_go() => {
                "build it as a dynamic program, with CGO_ENABLED=1 go build \
                 -ldflags=-linkmode=external"
                    .into()
            }
            _ => format!("link it again with {}", self.flags_command(true)),
        }
    }

    fn gains_privileges(&self) -> bool {
        let path = &self.0.path;
        let (Ok(file), Ok(mount)) = (fs::metadata(path), rustix::fs::statvfs(path)) else {
            return false;
        };
        let has_capabilities =
            rustix::fs::getxattr(path, "security.capability", &mut [0; 64]).is_ok();
        !mount.f_flag.contains(StatVfsMountFlags::NOSUID)
            && (file.mode() & libc::S_ISUID != 0 && file.uid() != geteuid().as_raw()
                || file.mode() & libc::S_ISGID != 0 && file.gid() != getegid().as_raw()
                || has_capabilities && !geteuid().is_root())
    }

    /// Whether rgmon's runtime is part of this file.
    pub fn holds_runtime(&self) -> bool {
        let parsed = self.0.parsed();
        let headers = parsed.elf_program_headers().iter();
        let mut all_notes = headers.filter_map(|it| it.notes(LittleEndian, self.0.bytes()).ok()?);
        all_notes.any(|notes| notes.map_while(Result::ok).any(|note| note.name() == b"rgmon"))
    }

    pub fn defines_hook(&self) -> bool {
        HOOKS.iter().any(|hook| self.0.address_of(hook).is_some())
    }

    /// Whether any code was compiled with `-pg`; `None` if stripping has hidden that.
    pub fn calls_hook(&self) -> Option<bool> {
        let is_called = |hook: u64| {
            self.0.code_segments().any(|(address, code)| x86_64::calls(code, address, hook))
                || hook_calls::has_large_call_of(&self.0, hook)
        };
        let mut hooks = HOOKS.iter().filter_map(|hook| self.0.address_of(hook));
        let found = self.0.imports(&HOOKS) || hooks.any(is_called);
        let may_be_hidden = !self.0.has_symbol_table()
            && !self.defines_hook()
            && (self.holds_runtime() || self.holds_glibc_runtime());
        (found || !may_be_hidden).then_some(found)
    }

    /// Whether it calls the hook in the manner of `-mcmodel=large`.
    pub fn has_large_hook_calls(&self) -> bool {
        let mut hooks = HOOKS.iter().filter_map(|hook| self.0.address_of(hook));
        hooks.any(|hook| hook_calls::has_large_call_of(&self.0, hook))
            || self.0.imports(&HOOKS) && !hook_calls::large_call_operands(&self.0).is_empty()
    }

    /// `None` if it has no calls of the hook, or only the link will tell.
    pub fn counts_in_place(&self) -> Option<InPlace> {
        match self.calls_hook()? {
            false => None,
            true if self.has_large_hook_calls() => Some(InPlace::Never),
            true if hook_calls::has_room_for_counts(&self.0) => Some(InPlace::Always),
            true if self.is_object_file() => None,
            true if hook_calls::has_six_byte_hook_calls(&self.0) => Some(InPlace::WithOneThread),
            true => Some(InPlace::Never),
        }
    }

    /// Whether `-mnop-mcount` has taken the place of all calls of the hook.
    pub fn has_nops_for_hook(&self) -> bool {
        self.calls_hook() == Some(false) && !self.is_go() && hook_calls::has_nops_for_hook(&self.0)
    }

    /// Whether it was linked with `-pg`, which adds the code that starts the runtime.
    pub fn starts_runtime(&self) -> Option<bool> {
        let found =
            self.0.imports(&["__monstartup"]) || self.0.address_of("__gmon_start__").is_some();
        let may_be_hidden = self.is_static() && self.calls_hook().is_none();
        (found || !may_be_hidden).then_some(found)
    }

    fn holds_glibc_runtime(&self) -> bool {
        let variable = Regex::new("GMON_OUT_PREFIX").expect("a valid expression");
        self.is_static() && variable.is_match(self.0.bytes())
    }

    /// In the loader's order, with `LD_PRELOAD` as it is now. The system's loader is asked, not
    /// the one that the file names, so none of the file's code runs.
    pub fn dependencies(&self) -> Result<Vec<Dependency>> {
        let libc = self.libc().unwrap_or(Libc::Glibc);
        let loader = if libc == Libc::Musl { MUSL_LOADER } else { GLIBC_LOADER };
        let cannot_ask = libc == Libc::Other || !Path::new(loader).exists();
        if self.is_static() || self.is_object_file() || cannot_ask {
            return Ok(Vec::new());
        }
        let mut command = Command::new(loader);
        match libc {
            Libc::Musl => command.arg("--list"),
            _ => command.env("LD_TRACE_LOADED_OBJECTS", "1"),
        };
        let listing = (command.arg(fs::canonicalize(&self.0.path)?).stdin(Stdio::null()).output())
            .with_context(|| format!("cannot run {loader}"))?;
        let dependency = |line: &str| {
            let line = line.trim().rsplit_once(" (0x").map_or(line.trim(), |(line, _)| line);
            let (name, path) = line.split_once(" => ").unwrap_or((line, line));
            let file =
                if path == "not found" { None } else { Some(Self::open(path.as_ref()).ok()?) };
            Some(Dependency { name: name.rsplit('/').next()?.into(), file })
        };
        // musl's loader reports a missing library as an error.
        let missing = |line: &str| {
            let (name, _) = line.strip_prefix("Error loading shared library ")?.split_once(": ")?;
            Some(Dependency { name: name.into(), file: None })
        };
        let [found, errors] =
            [&listing.stdout, &listing.stderr].map(|it| String::from_utf8_lossy(it));
        Ok(found.lines().filter_map(dependency).chain(errors.lines().filter_map(missing)).collect())
    }
}
