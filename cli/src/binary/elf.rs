//! An ELF file: its segments, its code, and what it says about itself.

use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use gimli::UnwindSection;
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, elf};

use super::x86_64;
use crate::files;
use crate::raw::Mapping;

pub type Parsed<'a> = ElfFile64<'a, LittleEndian>;

pub const HOOKS: [&str; 3] = ["mcount", "_mcount", "__fentry__"];
const PAGE_MASK: u64 = !0xfff;
/// The most that `.gnu_debugdata` may unpack to. The largest programs have a tenth of this.
const LARGEST_MINI_DEBUG_INFO: u64 = 256 << 20;

pub struct Elf {
    pub path: PathBuf,
    /// In hex; empty if there is none.
    pub build_id: String,
    bytes: Box<dyn AsRef<[u8]> + Send + Sync>,
    machine: u16,
    segments: Vec<Segment>,
}

struct Segment {
    address: u64,
    offset: u64,
    file_size: u64,
    memory_size: u64,
    executable: bool,
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Elf {
    /// An error gives the cause, but not the path.
    pub fn open(path: &Path) -> Result<Self> {
        let bytes = files::map(path).map_err(|error| anyhow!(files::cause(&error)))?;
        Self::new(path, Box::new(bytes))
    }

    fn new(path: &Path, bytes: Box<dyn AsRef<[u8]> + Send + Sync>) -> Result<Self> {
        let content = (*bytes).as_ref();
        let parsed =
            Parsed::parse(content).map_err(|error| match content.strip_prefix(&elf::ELFMAG) {
                Some([elf::ELFCLASS32, ..]) => {
                    anyhow!("it is a 32-bit program, and rgmon is for 64-bit ones")
                }
                Some([_, elf::ELFDATA2MSB, ..]) => {
                    anyhow!("it is a big-endian program, and rgmon is for little-endian ones")
                }
                Some(_) => anyhow!("it is a damaged ELF file: {error}"),
                None if content.starts_with(b"MZ") => {
                    anyhow!("it is a Windows program, and rgmon is for Linux ones")
                }
                None => anyhow!("it is not an ELF file"),
            })?;
        let machine = parsed.elf_header().e_machine.get(LittleEndian);
        let build_id = hex(parsed.build_id().ok().flatten().unwrap_or_default());
        let segments = (parsed.elf_program_headers().iter())
            .filter(|header| header.p_type(LittleEndian) == elf::PT_LOAD)
            .map(|header| Segment {
                address: header.p_vaddr(LittleEndian),
                offset: header.p_offset(LittleEndian),
                file_size: header.p_filesz(LittleEndian),
                memory_size: header.p_memsz(LittleEndian),
                executable: header.p_flags(LittleEndian) & elf::PF_X != 0,
            })
            .collect();
        Ok(Self { path: path.into(), build_id, bytes, machine, segments })
    }

    pub fn parsed(&self) -> Parsed<'_> {
        Parsed::parse(self.bytes()).expect("it parsed when it was opened")
    }

    pub fn bytes(&self) -> &[u8] {
        (*self.bytes).as_ref()
    }

    pub fn is_x86_64(&self) -> bool {
        self.machine == elf::EM_X86_64
    }

    /// The file in the section `.gnu_debugdata`, where Fedora and its kin keep the symbols that a
    /// stripped program does not export.
    pub fn mini_debug_info(&self) -> Option<Self> {
        let packed = self.parsed().section_by_name(".gnu_debugdata")?.data().ok()?;
        let mut bytes = Vec::new();
        let unpacked = lzma_rust2::XzReader::new(packed, false);
        unpacked.take(LARGEST_MINI_DEBUG_INFO).read_to_end(&mut bytes).ok()?;
        Self::new(&self.path, Box::new(bytes)).ok()
    }

    pub fn has_debug_info(&self) -> bool {
        self.parsed().has_debug_symbols()
    }

    pub fn has_symbol_table(&self) -> bool {
        self.parsed().symbols().next().is_some()
    }

    pub fn imports(&self, names: &[&str]) -> bool {
        let parsed = self.parsed();
        let is_linked = parsed.kind() != object::ObjectKind::Relocatable;
        let mut symbols = if is_linked { parsed.dynamic_symbols() } else { parsed.symbols() };
        symbols.any(|symbol| {
            symbol.is_undefined() && symbol.name().is_ok_and(|name| names.contains(&name))
        })
    }

    /// The address of a symbol that the file defines.
    pub fn address_of(&self, name: &str) -> Option<u64> {
        let parsed = self.parsed();
        let mut symbols = parsed.dynamic_symbols().chain(parsed.symbols());
        let found = symbols
            .find(|symbol| !symbol.is_undefined() && symbol.name_bytes() == Ok(name.as_bytes()));
        found.map(|symbol| symbol.address())
    }

    fn code(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|segment| segment.executable)
    }

    /// The executable segments: their link-time addresses, and their bytes.
    pub fn code_segments(&self) -> impl Iterator<Item = (u64, &[u8])> {
        self.code().filter_map(|segment| {
            Some((segment.address, self.code_at(segment.address, segment.file_size)?))
        })
    }

    /// The module as if it were loaded at its link-time addresses.
    pub fn as_mapping(&self) -> Mapping {
        let first = self.code().next();
        let ends = self.code().map(|segment| segment.address.saturating_add(segment.memory_size));
        Mapping {
            path: std::path::absolute(&self.path).unwrap_or_else(|_| self.path.clone()),
            build_id: self.build_id.clone(),
            start: first.map_or(0, |segment| segment.address),
            limit: ends.max().unwrap_or(0),
            offset: first.map_or(0, |segment| segment.offset),
        }
    }

    /// What to subtract from a run-time address in `mapping` to get the link-time one.
    pub fn load_bias(&self, mapping: &Mapping) -> u64 {
        let holds_start = |segment: &&Segment| {
            (segment.offset & PAGE_MASK..segment.offset.saturating_add(segment.file_size))
                .contains(&mapping.offset)
        };
        // A separate debug file keeps the segments' addresses, but not their offsets.
        let has_code =
            self.code().next().is_some_and(|segment| segment.file_size == segment.memory_size);
        let mut candidates = self.code().chain(&self.segments).filter(|_| has_code);
        match candidates.find(holds_start) {
            Some(segment) => mapping.address(segment.offset).wrapping_sub(segment.address),
            None => (mapping.start & PAGE_MASK).wrapping_sub(self.as_mapping().start & PAGE_MASK),
        }
    }

    /// The machine code that ends at a link-time address: enough for a call instruction.
    pub fn code_before(&self, end: u64) -> Option<&[u8]> {
        let mut lengths = (x86_64::SHORTEST_DIRECT_CALL..=x86_64::LONGEST_CALL).rev();
        lengths.find_map(|length| self.code_at(end.checked_sub(length)?, length))
    }

    /// The machine code at a link-time address.
    pub fn code_at(&self, address: u64, length: u64) -> Option<&[u8]> {
        self.code().find_map(|segment| {
            let start = address.checked_sub(segment.address)?;
            let end = start.checked_add(length).filter(|&end| end <= segment.file_size)?;
            self.bytes().get(segment.offset as usize..)?.get(start as usize..end as usize)
        })
    }

    /// The extent of each function with unwind information, sorted. Stripping keeps these.
    pub fn unwind_ranges(&self) -> Vec<Range<u64>> {
        let parsed = self.parsed();
        let Some(section) = parsed.section_by_name(".eh_frame") else { return Vec::new() };
        let frames = gimli::EhFrame::new(section.data().unwrap_or_default(), gimli::LittleEndian);
        let bases = gimli::BaseAddresses::default().set_eh_frame(section.address());
        let mut ranges = Vec::new();
        let mut entries = frames.entries(&bases);
        while let Ok(Some(entry)) = entries.next() {
            if let gimli::CieOrFde::Fde(partial) = entry
                && let Ok(function) = partial.parse(gimli::EhFrame::cie_from_offset)
            {
                ranges.push(function.initial_address()..function.end_address());
            }
        }
        ranges.sort_unstable_by_key(|range| range.start);
        ranges
    }
}
