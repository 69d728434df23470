//! The headers, notes and dynamic section of a module.

use core::ops::Range;

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Rela};

use crate::arch::PAGE;
use crate::os::{memory, process};

pub const DT_HASH: usize = 4;
pub const DT_GNU_HASH: usize = 0x6fff_fef5;

/// The tags that give a table of relocations: its address, and its size. These are `DT_JMPREL` and
/// `DT_PLTRELSZ` for the PLT, and `DT_RELA` and `DT_RELASZ` for the rest.
pub const LINKAGE_RELOCATIONS: [usize; 2] = [23, 2];
pub const OTHER_RELOCATIONS: [usize; 2] = [7, 8];

/// A module that stays loaded for `'a`. Its tables can be trusted, since the loader has used them.
#[derive(Clone, Copy)]
pub struct Image<'a> {
    /// Added to a link-time address to give the run-time one.
    pub bias: usize,
    headers: &'a [Elf64_Phdr],
}

impl<'a> Image<'a> {
    pub fn of_executable() -> Option<Self> {
        let headers = Some(process::program_headers()).filter(|headers| !headers.is_empty())?;
        let address = headers.as_ptr().addr();
        let unplaced = Self { bias: 0, headers };
        let bias = match unplaced.segments(libc::PT_PHDR).next() {
            Some(own) => address.wrapping_sub(own.p_vaddr as usize),
            None => (address & !(PAGE - 1)).wrapping_sub(unplaced.span().start),
        };
        Some(Self { bias, headers })
    }

    /// # Safety
    /// `start` is the first page of a module that stays loaded for `'a`.
    pub unsafe fn at(start: usize) -> Option<Self> {
        if !memory::is_readable(start) {
            return None;
        }
        // SAFETY: the page is readable.
        let file = unsafe { &*(start as *const Elf64_Ehdr) };
        let (offset, count) = (file.e_phoff as usize, usize::from(file.e_phnum));
        let end = offset.checked_add(count * size_of::<Elf64_Phdr>())?;
        if !file.e_ident.starts_with(b"\x7fELF") || offset % 8 != 0 || end > PAGE {
            return None;
        }
        // SAFETY: the headers lie in that same page.
        let headers =
            unsafe { core::slice::from_raw_parts((start + offset) as *const Elf64_Phdr, count) };
        Some(Self { bias: start.wrapping_sub(Self { bias: 0, headers }.span().start), headers })
    }

    /// # Safety
    /// The record is the loader's, and its module stays loaded for `'a`.
    pub unsafe fn listed(record: &libc::dl_phdr_info) -> Self {
        // SAFETY: the loader says that the program headers are there.
        let headers =
            unsafe { core::slice::from_raw_parts(record.dlpi_phdr, record.dlpi_phnum.into()) };
        Self { bias: record.dlpi_addr as usize, headers }
    }

    pub fn is_executable(&self) -> bool {
        self.headers.as_ptr() == process::program_headers().as_ptr()
    }

    pub fn holds(&self, address: usize) -> bool {
        self.segments(libc::PT_LOAD).any(|segment| self.place(segment).contains(&address))
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = &'a Elf64_Phdr> + use<'a> {
        self.headers.iter().filter(move |header| header.p_type == kind)
    }

    fn place(&self, segment: &Elf64_Phdr) -> Range<usize> {
        let start = self.bias.wrapping_add(segment.p_vaddr as usize);
        start..start.wrapping_add(segment.p_memsz as usize)
    }

    fn cover(&self, segments: impl Iterator<Item = &'a Elf64_Phdr>) -> Range<usize> {
        let places = segments.map(|segment| self.place(segment));
        places.reduce(|all, next| all.start.min(next.start)..all.end.max(next.end)).unwrap_or(0..0)
    }

    fn code_segments(&self) -> impl Iterator<Item = &'a Elf64_Phdr> + use<'a> {
        self.segments(libc::PT_LOAD).filter(|segment| segment.p_flags & libc::PF_X != 0)
    }

    pub fn span(&self) -> Range<usize> {
        let all = self.cover(self.segments(libc::PT_LOAD));
        all.start & !(PAGE - 1)..all.end
    }

    pub fn code(&self) -> Range<usize> {
        self.cover(self.code_segments())
    }

    pub fn code_offset(&self) -> u64 {
        self.code_segments().next().map_or(0, |segment| segment.p_offset)
    }

    /// The segments that hold code and can be read.
    pub fn readable_code(&self) -> impl Iterator<Item = Range<usize>> {
        let readable = self.code_segments().filter(|segment| segment.p_flags & libc::PF_R != 0);
        readable.map(|segment| self.place(segment))
    }

    /// The part that the loader makes read-only once it has relocated the module.
    pub fn read_only_after_relocation(&self) -> Option<Range<usize>> {
        self.segments(libc::PT_GNU_RELRO).next().map(|segment| self.place(segment))
    }

    pub fn code_is_read_only(&self) -> bool {
        self.code_segments().all(|segment| segment.p_flags == libc::PF_R | libc::PF_X)
    }

    /// The index of the unwind tables, and the segment that holds them.
    pub fn unwind_tables(&self) -> Option<(Range<usize>, Range<usize>)> {
        let index = self.place(self.segments(libc::PT_GNU_EH_FRAME).next()?);
        Some((index.clone(), self.readable_segment_of(&index)?))
    }

    pub fn readable_segment_of(&self, part: &Range<usize>) -> Option<Range<usize>> {
        let readable =
            self.segments(libc::PT_LOAD).filter(|segment| segment.p_flags & libc::PF_R != 0);
        readable
            .map(|segment| self.place(segment))
            .find(|all| all.start <= part.start && part.end <= all.end)
    }

    /// The dynamic section: an array of tags, each with a value. A tag of 0 ends it.
    fn dynamic_entries(&self) -> &'a [[usize; 2]] {
        let place = self.segments(libc::PT_DYNAMIC).next().map(|segment| self.place(segment));
        // SAFETY: the segment is mapped.
        place.map_or(&[], |place| unsafe {
            core::slice::from_raw_parts(place.start as *const _, place.len() / 16)
        })
    }

    pub fn last_dynamic_entry(&self) -> Option<&'a [usize; 2]> {
        self.dynamic_entries().iter().find(|[tag, _]| *tag == 0)
    }

    pub(super) fn value(&self, tag: usize) -> Option<usize> {
        let mut entries = self.dynamic_entries().iter().take_while(|it| it[0] != 0);
        entries.find(|it| it[0] == tag).map(|it| it[1])
    }

    /// The table that an entry of the dynamic section points to.
    pub(super) fn table<T>(&self, tag: usize) -> Option<*const T> {
        let value = self.value(tag)?;
        // A loader may have added the bias in place.
        Some(if self.holds(value) { value } else { value.wrapping_add(self.bias) } as *const T)
    }

    /// The relocations that two entries of the dynamic section give the address and the size of.
    pub fn relocations(&self, [address, size]: [usize; 2]) -> &'a [Elf64_Rela] {
        // SAFETY: the loader has read that table.
        self.table(address).zip(self.value(size)).map_or(&[], |(start, bytes)| unsafe {
            core::slice::from_raw_parts(start, bytes / size_of::<Elf64_Rela>())
        })
    }

    pub fn build_id(&self) -> &'a [u8] {
        const NT_GNU_BUILD_ID: usize = 3;
        self.note(b"GNU\0", NT_GNU_BUILD_ID).unwrap_or_default()
    }

    pub fn holds_a_runtime(&self) -> bool {
        self.note(b"rgmon\0", 1).is_some()
    }

    /// Whether it holds Go's runtime, whose linker adds a build id of its own.
    pub fn is_go(&self) -> bool {
        self.note(b"Go\0\0", 4).is_some()
    }

    fn note(&self, owner: &[u8], kind: usize) -> Option<&'a [u8]> {
        self.segments(libc::PT_NOTE).find_map(|segment| {
            let place = self.place(segment);
            self.readable_segment_of(&place)?;
            // SAFETY: the notes lie in a readable segment of the module.
            let mut notes =
                unsafe { core::slice::from_raw_parts(place.start as *const u8, place.len()) };
            let alignment = if segment.p_align == 8 { 8 } else { 4 };
            loop {
                let word =
                    |at: usize| Some(u32::from_ne_bytes(*notes.get(at..)?.first_chunk()?) as usize);
                let (owner_end, content_size) = (12 + word(0)?, word(4)?);
                let content = owner_end.next_multiple_of(alignment);
                if word(8)? == kind && notes.get(12..owner_end)? == owner {
                    return notes.get(content..content + content_size);
                }
                notes = notes.get((content + content_size).next_multiple_of(alignment)..)?;
            }
        })
    }
}
