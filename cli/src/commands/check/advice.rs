//! What to change in a build, and what to run next.

use super::{Findings, Runtime};
use crate::binary::platform::{self, Language, Libc};
use crate::binary::program::{InPlace, Obstacle};
use crate::runtime::ROOM_FLAGS;

impl Findings {
    /// Paragraphs, of which the last is the next step. `command` is how the user runs the program.
    pub(super) fn advice(&self, command: &str) -> Vec<String> {
        let parts = [
            self.on_loading(),
            self.on_counting(),
            self.on_room(),
            self.on_runtime(),
            self.on_names(),
        ];
        parts.into_iter().flatten().chain([format!("Next: {}", self.next_step(command))]).collect()
    }

    fn missing_loader(&self) -> Option<String> {
        self.binary.loader().filter(|path| !path.exists()).map(|path| path.display().to_string())
    }

    fn next_step(&self, command: &str) -> String {
        let has_rgmon = matches!(self.runtime, Runtime::LinkedIn | Runtime::Library(_));
        match self.binary.obstacle() {
            _ if self.binary.is_object_file() => {
                "link it with $(rgmon flags), or for musl with $(rgmon flags --musl)".into()
            }
            _ if self.binary.is_library() => "rgmon run PROG, with a program that uses it".into(),
            Some(Obstacle::Privileged) if has_rgmon => format!("run {command}, then rgmon report"),
            Some(obstacle) if !has_rgmon => self.binary.remedy(obstacle),
            _ if self.missing_loader().is_some() || !self.missing_libraries.is_empty() => {
                format!("once it can be loaded, rgmon run {command}")
            }
            _ => format!("rgmon run {command}"),
        }
    }

    fn on_loading(&self) -> Option<String> {
        if let Some(loader) = self.missing_loader() {
            return Some(format!("Its loader, {loader}, is missing here: install that libc."));
        }
        (!self.missing_libraries.is_empty()).then(|| {
            format!(
                "The loader cannot find {}: set LD_LIBRARY_PATH, or link with a run path, as {} \
                 does for rgmon.",
                self.missing_libraries.join(", "),
                self.binary.flags_command(false)
            )
        })
    }

    fn on_counting(&self) -> Option<String> {
        let is_sampled = self.binary.obstacle().is_none() || self.binary.holds_runtime();
        let lead = if is_sampled {
            "Its time can be sampled as it is. To count calls too,"
        } else {
            "To count calls,"
        };
        let language = platform::language(&self.binary.0);
        Some(match (self.compiled, self.linked) {
            _ if self.has_nops => {
                "No calls are counted: remove -mnop-mcount from CFLAGS and rebuild. For code that \
                 costs nothing while profiling is paused, run it with RGMON_PATCH=1 instead."
                    .into()
            }
            _ if self.has_large_model => {
                "Its calls are counted, but RGMON_PATCH=1 cannot rewrite those of -mcmodel=large. \
                 Use -mcmodel=medium if the program allows."
                    .into()
            }
            (Some(false), _) if self.binary.is_go() => {
                let lead = if is_sampled { "Its time can be sampled as it is. " } else { "" };
                format!(
                    "{lead}Go's compiler has no -pg, so only the calls of C code can be counted: \
                     build it with CGO_CFLAGS=\"-O2 -g -pg\"."
                )
            }
            (Some(false), _) if language == Some(Language::Rust) => format!(
                "{lead} build with RUSTC_BOOTSTRAP=1 RUSTFLAGS='-Zinstrument-mcount \
                 -Cforce-frame-pointers=yes'."
            ),
            (Some(false), _) if language == Some(Language::Python) => {
                "Its time can be sampled as it is. From Python 3.12 on, `-X perf` adds Python's own \
                 functions to the stacks."
                    .into()
            }
            (Some(false), _) if self.libc == Some(Libc::Musl) => {
                let flags = self.binary.flags_command(self.binary.is_static());
                format!("{lead} compile and link with {flags}.")
            }
            (Some(false), Some(true)) => {
                "-pg reached the linker but not the compiler, so no calls are counted: add it to \
                 CFLAGS and rebuild."
                    .into()
            }
            (Some(false), _) => format!("{lead} compile and link with -pg."),
            _ => return None,
        })
    }

    fn on_room(&self) -> Option<String> {
        let (when, what) = match self.in_place {
            _ if self.has_large_model => return None,
            Some(InPlace::Never) => ("", "it".into()),
            Some(InPlace::WithOneThread) => (" with threads too", "it".into()),
            _ if self.libraries_without_room.is_empty() => return None,
            _ => (" everywhere", self.libraries_without_room.join(", ")),
        };
        Some(format!(
            "For `--count functions` to be fast{when}, compile {what} with {}, as `rgmon flags \
             --count functions` does. The counts are exact either way.",
            ROOM_FLAGS.join(" ")
        ))
    }

    fn on_runtime(&self) -> Option<String> {
        let advice = match self.runtime {
            Runtime::Shadowed => "-lc comes before -lrgmon in the link: remove it, or put it last.",
            _ if self.lacks_rgmon() || self.binary.is_go() => return None,
            Runtime::Glibc if self.linked == Some(false) && self.compiled != Some(false) => {
                self.is_program().then_some(
                    "-pg reached the compiler but not the linker, so glibc writes no profile: add \
                     it to LDFLAGS. rgmon does not need it.",
                )?
            }
            Runtime::Glibc if self.linked != Some(false) && self.binary.obstacle().is_none() => {
                "Run directly, it uses glibc's runtime. To get rgmon's then too, link with \
                 $(rgmon flags)."
            }
            _ => return None,
        };
        Some(advice.into())
    }

    fn on_names(&self) -> Option<String> {
        let language = platform::language(&self.binary.0);
        let advice = match (self.has_names, self.has_lines) {
            (false, _) => {
                "For names, install its debug package, or give an unstripped copy to `rgmon report --exe`."
            }
            (_, false) if language == Some(Language::Python) => return None,
            (_, false) if language == Some(Language::Rust) => {
                "For source lines and inlined functions, build with CARGO_PROFILE_RELEASE_DEBUG=true."
            }
            (_, false) if self.binary.is_go() => "For source lines, link without -ldflags=-w.",
            (_, false) => {
                "For source lines and inlined functions, compile with -g. It costs no speed."
            }
            _ => return None,
        };
        Some(advice.into())
    }
}
