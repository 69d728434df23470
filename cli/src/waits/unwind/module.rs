//! The unwind rules and the code of one executable or library, read from its file.

use std::fs::{self, File};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use object::{Object, ObjectSection, ObjectSegment};
use rgmon_unwind::{Arch, FrameSize, Native, Rule, Tables};

use crate::binary::elf::Elf;
use crate::raw::Mapping;

pub type ModuleId = usize;

const FINGERPRINT_BYTES: usize = 64;
const PAGE_MASK: u64 = !0xfff;

#[derive(Clone, Default)]
struct Section {
    address: u64,
    in_file: Range<usize>,
}

pub struct Module {
    /// As if it were loaded at its link-time addresses.
    pub mapping: Mapping,
    pub entry_point: u64,
    elf: Elf,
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
        Some(Self {
            mapping,
            entry_point: parsed.entry(),
            elf,
            file,
            eh_frame,
            eh_frame_hdr,
            build_id_note,
        })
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

    /// Each load bias at which a segment would put this offset of the file at this address. Two
    /// segments may share a page of the file.
    pub fn biases(&self, address: u64, offset: u64) -> Vec<u64> {
        let parsed = self.elf.parsed();
        let biases = parsed.segments().filter_map(|segment| {
            let (start, size) = segment.file_range();
            let linked = segment.address().wrapping_add(offset).wrapping_sub(start);
            let has_offset = (start & PAGE_MASK..start.saturating_add(size)).contains(&offset);
            has_offset.then(|| address.wrapping_sub(linked))
        });
        biases.collect()
    }

    /// By link-time address. A static program has no index.
    pub fn tables(&self) -> Tables<'_> {
        let [index, eh_frame] = [&self.eh_frame_hdr, &self.eh_frame].map(|section| {
            rgmon_unwind::Section { address: section.address as usize, bytes: self.bytes(section) }
        });
        Tables::new(index, eh_frame)
    }

    pub fn code(&self, start: usize, length: usize) -> Option<&[u8]> {
        self.elf.code_at(start as u64, length as u64)
    }
}

fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// What has been worked out for each module and link-time address.
type Known<T> = HashMap<(ModuleId, usize), Option<T>>;

/// The modules of all watched processes. Each file is read once.
#[derive(Default)]
pub struct Modules {
    all: Vec<Arc<Module>>,
    /// By device and inode. We keep each file open, so its inode is not reused.
    ids: HashMap<(u64, u64), ModuleId>,
    rules: Known<Rule>,
    functions: Known<Range<usize>>,
    frame_sizes: Known<FrameSize>,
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

    pub fn rule(&mut self, module: ModuleId, address: usize) -> Option<Rule> {
        let find = || self.all[module].tables().rule_at(address);
        *self.rules.entry((module, address)).or_insert_with(find)
    }

    pub fn function_at(&mut self, module: ModuleId, address: usize) -> Option<Range<usize>> {
        let find = || self.all[module].tables().function_at(address);
        self.functions.entry((module, address)).or_insert_with(find).clone()
    }

    pub fn frame_size(&mut self, module: ModuleId, address: usize) -> Option<FrameSize> {
        let function = self.function_at(module, address)?;
        let work_out = || {
            let code = self.all[module].code(function.start, function.len())?;
            Some(Native::frame_size(code, function.start, address))
        };
        *self.frame_sizes.entry((module, address)).or_insert_with(work_out)
    }
}
