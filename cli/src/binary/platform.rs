//! Which processor and which libc a file was built for.

use std::path::Path;

use object::read::elf::{Dyn, ProgramHeader};
use object::{Architecture, LittleEndian, Object, ObjectSection, elf};
use regex::bytes::Regex;

use super::elf::Elf;
use crate::files;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Libc {
    Glibc,
    Musl,
    /// A program whose loader belongs to neither.
    Other,
}

impl Libc {
    /// `None` if the file does not tell, as an object file never does.
    pub fn of(file: &Elf) -> Option<Self> {
        if let Some(loader) = loader(file) {
            return Some(Self::by_name(loader).unwrap_or(Self::Other));
        }
        if let Some(libc) = needed_libraries(file).into_iter().find_map(Self::by_name) {
            return Some(libc);
        }
        // What is left of each in a static program, even a stripped one.
        if file.parsed().section_by_name(".note.ABI-tag").is_some() {
            Some(Self::Glibc)
        } else {
            // musl's start-up code names this device, and Go's library does too.
            let is_musl = pattern("/dev/null\0").is_match(file.bytes()) && !is_go(file);
            (is_musl && file.parsed().entry() != 0).then_some(Self::Musl)
        }
    }

    /// The libc that a loader or library of this name is part of.
    fn by_name(path: &[u8]) -> Option<Self> {
        match path.rsplit(|byte| *byte == b'/').next()? {
            b"ld-linux-x86-64.so.2" | b"libc.so.6" => Some(Self::Glibc),
            b"ld-musl-x86_64.so.1" | b"libc.musl-x86_64.so.1" | b"libc.so" => Some(Self::Musl),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Glibc => "glibc",
            Self::Musl => "musl",
            Self::Other => "neither glibc nor musl",
        }
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid expression")
}

/// The dynamic loader that a program names.
pub fn loader(file: &Elf) -> Option<&[u8]> {
    let parsed = file.parsed();
    let mut headers = parsed.elf_program_headers().iter();
    headers.find_map(|header| header.interpreter(LittleEndian, file.bytes()).ok()?)
}

/// The values of the dynamic section's entries of one kind.
pub fn dynamic_values(file: &Elf, tag: u32) -> Vec<u64> {
    let parsed = file.parsed();
    let mut headers = parsed.elf_program_headers().iter();
    let entries = headers.find_map(|it| it.dynamic(LittleEndian, file.bytes()).ok()?);
    let entries = entries.unwrap_or_default().iter();
    entries
        .filter(|it| it.tag32(LittleEndian) == Some(tag))
        .map(|it| it.d_val(LittleEndian))
        .collect()
}

fn needed_libraries(file: &Elf) -> Vec<&[u8]> {
    let parsed = file.parsed();
    let names = parsed.section_by_name(".dynstr").and_then(|it| it.data().ok()).unwrap_or_default();
    let name = |offset: u64| names.get(offset as usize..)?.split(|byte| *byte == 0).next();
    dynamic_values(file, elf::DT_NEEDED).into_iter().filter_map(name).collect()
}

/// The version that `libc.so.6` states, such as `2.28`.
pub fn glibc_version(library: &Elf) -> Option<String> {
    let banner = pattern("release version ([0-9]+[.][0-9]+)").captures(library.bytes())?;
    Some(String::from_utf8_lossy(&banner[1]).into())
}

pub fn is_go(file: &Elf) -> bool {
    file.parsed().section_by_name(".go.buildinfo").is_some()
}

/// A language for which `-pg` is no way to get counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Go,
    Rust,
    /// The file is the interpreter.
    Python,
}

/// It goes by what `strip` leaves.
pub fn language(file: &Elf) -> Option<Language> {
    let parsed = file.parsed();
    let has = |section: &str, text: &str| {
        let bytes = parsed.section_by_name(section).and_then(|it| it.data().ok());
        bytes.is_some_and(|bytes| pattern(text).is_match(bytes))
    };
    if is_go(file) {
        Some(Language::Go)
    } else if has(".comment", "rustc version") {
        Some(Language::Rust)
    } else {
        has(".dynstr", "Py_(Bytes)?Main").then_some(Language::Python)
    }
}

/// The processor that `program` is built for, unless that is x86_64.
pub fn other_processor(program: &Elf) -> Option<String> {
    (!program.is_x86_64()).then(|| name_of(program.parsed().architecture()))
}

fn name_of(processor: Architecture) -> String {
    format!("{processor:?}").to_lowercase().replace("unknown", "another processor")
}

/// Why rgmon cannot run in the ELF file at `path`, and what to do, if it is not for x86_64.
pub fn wrong_processor(path: &Path) -> Option<String> {
    let bytes = files::map(path).ok().filter(|bytes| bytes.starts_with(&elf::ELFMAG))?;
    Some(match object::File::parse(&*bytes).ok()?.architecture() {
        Architecture::X86_64 => return None,
        Architecture::I386 | Architecture::X86_64_X32 => {
            "it is a 32-bit program, and rgmon runs in x86_64 ones only; build it without -m32 or \
             -mx32, or use gprof"
                .into()
        }
        other => {
            let name = name_of(other);
            format!(
                "it is built for {name}, and rgmon runs on x86_64 only; build it for x86_64, or \
                 use gprof on its own system"
            )
        }
    })
}
