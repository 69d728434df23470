//! The unwind rules and the code of one executable or library, read from its file.

use std::fs::{self, File};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, FrameDescriptionEntry, LittleEndian,
    Register, RegisterRule, UnwindContext, UnwindSection,
};
use object::{Object, ObjectSection};

use super::x86_64::{self, FrameSize, Saved};
use crate::binary::elf::Elf;
use crate::raw::Mapping;

pub type ModuleId = usize;
pub type Bytes<'a> = EndianSlice<'a, LittleEndian>;

const FINGERPRINT_BYTES: usize = 64;

/// How to get from one instruction's frame to its caller's.
pub struct Rule {
    /// The function, or the part of it, that has the instruction.
    pub function: Range<u64>,
    /// The canonical frame address: the caller's stack pointer.
    pub cfa: CfaRule<usize>,
    pub registers: Vec<(Register, RegisterRule<usize>)>,
    pub is_signal_frame: bool,
    /// The module has no rule here, and this one was read from the code. It may be wrong where a
    /// call never returns, so what it finds must be checked.
    pub is_inferred: bool,
    /// The distance from the stack pointer up to the frame pointer, if the rule needs that.
    pub frame_size: Option<FrameSize>,
}

#[derive(Clone, Default)]
struct Section {
    address: u64,
    in_file: Range<usize>,
}

pub struct Module {
    /// As if it were loaded at its link-time addresses.
    pub mapping: Mapping,
    pub elf: Elf,
    /// Keeps the file readable after it is deleted, or its process has ended.
    file: File,
    eh_frame: Section,
    eh_frame_hdr: Section,
    build_id_note: Section,
}

impl Module {
    fn new(file: File, path: &Path) -> Option<Self> {
        let elf = Elf::open(&path_of(&file)).ok()?;
        let parsed = elf.parsed();
        let section = |name: &str| {
            let section = parsed.section_by_name(name)?;
            let (start, size) = section.file_range()?;
            Some(Section {
                address: section.address(),
                in_file: start as usize..start.checked_add(size)? as usize,
            })
        };
        let [eh_frame, eh_frame_hdr, build_id_note] =
            [".eh_frame", ".eh_frame_hdr", ".note.gnu.build-id"]
                .map(|name| section(name).unwrap_or_default());
        let mapping = Mapping { path: path.into(), ..elf.as_mapping() };
        Some(Self { mapping, elf, file, eh_frame, eh_frame_hdr, build_id_note })
    }

    /// Its own path if that still leads to it, since debug files are looked for beside it.
    pub fn readable_path(&self) -> PathBuf {
        let identity = |file: fs::Metadata| (file.dev(), file.ino());
        let is_same = fs::metadata(&self.mapping.path).map(identity).ok()
            == self.file.metadata().map(identity).ok();
        if is_same { self.mapping.path.clone() } else { path_of(&self.file) }
    }

    fn bytes(&self, section: &Section) -> &[u8] {
        self.elf.bytes().get(section.in_file.clone()).unwrap_or_default()
    }

    /// Some bytes that tell this module from others in memory, and their link-time address.
    pub fn fingerprint(&self) -> Option<(u64, &[u8])> {
        let sections = [&self.build_id_note, &self.eh_frame_hdr, &self.eh_frame];
        let section = sections.into_iter().find(|section| !section.in_file.is_empty())?;
        let bytes = self.bytes(section);
        Some((section.address, &bytes[..bytes.len().min(FINGERPRINT_BYTES)]))
    }

    pub fn eh_frame(&self) -> EhFrame<Bytes<'_>> {
        EhFrame::new(self.bytes(&self.eh_frame), LittleEndian)
    }

    fn bases(&self) -> BaseAddresses {
        let bases = BaseAddresses::default().set_eh_frame(self.eh_frame.address);
        bases.set_eh_frame_hdr(self.eh_frame_hdr.address)
    }

    fn entry_at(&self, address: u64) -> Option<FrameDescriptionEntry<Bytes<'_>>> {
        let (frames, bases) = (self.eh_frame(), self.bases());
        let header =
            EhFrameHdr::new(self.bytes(&self.eh_frame_hdr), LittleEndian).parse(&bases, 8).ok();
        match header.as_ref().and_then(|header| header.table()) {
            Some(table) => {
                table.fde_for_address(&frames, &bases, address, EhFrame::cie_from_offset)
            }
            // A static program has no index.
            None => frames.fde_for_address(&bases, address, EhFrame::cie_from_offset),
        }
        .ok()
    }

    /// The extent of the function at a link-time address.
    pub fn function_at(&self, address: u64) -> Option<Range<u64>> {
        self.entry_at(address).map(|entry| entry.initial_address()..entry.end_address())
    }

    pub fn code(&self, range: &Range<u64>) -> &[u8] {
        self.elf.code_at(range.start, range.end.saturating_sub(range.start)).unwrap_or_default()
    }

    fn read_rule(&self, address: u64) -> Option<Rule> {
        let (entry, mut context) = (self.entry_at(address)?, UnwindContext::new());
        let row = entry
            .unwind_info_for_address(&self.eh_frame(), &self.bases(), &mut context, address)
            .ok()?;
        let function = entry.initial_address()..entry.end_address();
        let needs_frame_pointer = match row.cfa() {
            CfaRule::RegisterAndOffset { register, .. } => *register == x86_64::FRAME_POINTER,
            // gcc writes an expression for a function that realigns the stack.
            CfaRule::Expression(_) => !entry.is_signal_trampoline(),
        };
        Some(Rule {
            frame_size: needs_frame_pointer
                .then(|| x86_64::frame_size(self.code(&function), function.start, address)),
            function,
            cfa: row.cfa().clone(),
            registers: row.registers().cloned().collect(),
            is_signal_frame: entry.is_signal_trampoline(),
            is_inferred: false,
        })
    }

    /// `next` is the instruction that the function will go on with.
    fn infer_rule(&self, next: u64) -> Option<Rule> {
        let epilogue = x86_64::epilogue(next, |address, length| self.elf.code_at(address, length))?;
        let register = if epilogue.is_from_frame_pointer {
            x86_64::FRAME_POINTER
        } else {
            x86_64::STACK_POINTER
        };
        let offset = epilogue.return_address + 8;
        let frame_pointer = match epilogue.frame_pointer {
            Saved::Unchanged => RegisterRule::SameValue,
            Saved::At(slot) => RegisterRule::Offset(slot - offset),
            Saved::Lost => RegisterRule::Undefined,
        };
        Some(Rule {
            function: next..next,
            cfa: CfaRule::RegisterAndOffset { register, offset },
            registers: vec![
                (x86_64::PROGRAM_COUNTER, RegisterRule::Offset(-8)),
                (x86_64::FRAME_POINTER, frame_pointer),
            ],
            is_signal_frame: false,
            is_inferred: true,
            frame_size: None,
        })
    }
}

fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// The modules of all watched processes. Each file is read once.
#[derive(Default)]
pub struct Modules {
    all: Vec<Arc<Module>>,
    /// By device and inode. We keep each file open, so its inode is not reused.
    ids: HashMap<(u64, u64), ModuleId>,
    rules: HashMap<(ModuleId, u64), Option<Arc<Rule>>>,
    inferred_rules: HashMap<(ModuleId, u64), Option<Arc<Rule>>>,
}

impl Modules {
    pub fn add(&mut self, file: File, path: &Path) -> Option<ModuleId> {
        let identity = file.metadata().map(|file| (file.dev(), file.ino())).ok()?;
        if !self.ids.contains_key(&identity) {
            self.all.push(Module::new(file, path)?.into());
            self.ids.insert(identity, self.all.len() - 1);
        }
        Some(self.ids[&identity])
    }

    pub fn all(&self) -> &[Arc<Module>] {
        &self.all
    }

    /// The rule for the instruction at a link-time address.
    pub fn rule(&mut self, module: ModuleId, address: u64) -> Option<Arc<Rule>> {
        let read = || self.all[module].read_rule(address).map(Arc::new);
        self.rules.entry((module, address)).or_insert_with(read).clone()
    }

    /// A rule for code that has none, given the link-time address at which it will go on.
    pub fn inferred_rule(&mut self, module: ModuleId, next: u64) -> Option<Arc<Rule>> {
        let infer = || self.all[module].infer_rule(next).map(Arc::new);
        self.inferred_rules.entry((module, next)).or_insert_with(infer).clone()
    }
}
