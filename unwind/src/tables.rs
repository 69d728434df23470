//! Looks an address up in a module's `.eh_frame`.

use core::ops::Range;

use gimli::{
    BaseAddresses, EhFrame, EhFrameHdr, FrameDescriptionEntry, NativeEndian, ParsedEhFrameHdr,
    UnwindContext, UnwindSection,
};

use crate::rule::{Bytes, Fixed, Rule};

#[derive(Clone, Copy)]
pub struct Section<'a> {
    pub address: usize,
    pub bytes: &'a [u8],
}

/// A module's unwind information. Addresses are all of run time, or all of link time.
pub struct Tables<'a> {
    /// `.eh_frame_hdr`. Without it, a search goes through all entries.
    index: Option<ParsedEhFrameHdr<Bytes<'a>>>,
    eh_frame: &'a [u8],
    bases: BaseAddresses,
}

impl<'a> Tables<'a> {
    /// From a file's `.eh_frame_hdr`, which may be empty, and its `.eh_frame`.
    pub fn new(index: Section<'a>, eh_frame: Section<'a>) -> Self {
        let bases = BaseAddresses::default().set_eh_frame_hdr(index.address as u64);
        let bases = bases.set_eh_frame(eh_frame.address as u64);
        let index = EhFrameHdr::new(index.bytes, NativeEndian).parse(&bases, 8).ok();
        Self { index: index.filter(|it| it.table().is_some()), eh_frame: eh_frame.bytes, bases }
    }

    /// For a loaded module, where only the index tells where in `segment` the entries begin.
    pub fn loaded(index: Section<'a>, segment: Section<'a>) -> Option<Self> {
        let tables = Self::new(index, segment);
        let start = tables.index.as_ref()?.eh_frame_ptr().direct().ok()?;
        let eh_frame = segment.bytes.get((start as usize).checked_sub(segment.address)?..)?;
        Some(Self { index: tables.index, eh_frame, bases: tables.bases.set_eh_frame(start) })
    }

    pub fn eh_frame(&self) -> &'a [u8] {
        self.eh_frame
    }

    /// The extent of the function, or of the part of one, that has `address`.
    pub fn function_at(&self, address: usize) -> Option<Range<usize>> {
        let entry = self.entry_at(address)?;
        Some(entry.initial_address() as usize..entry.end_address() as usize)
    }

    #[inline(never)]
    pub fn rule_at(&self, address: usize) -> Option<Rule> {
        let (entry, entries) = (self.entry_at(address)?, EhFrame::new(self.eh_frame, NativeEndian));
        let mut scratch = UnwindContext::<usize, Fixed>::new_in();
        let row =
            entry.unwind_info_for_address(&entries, &self.bases, &mut scratch, address as u64);
        Rule::new(row.ok()?, entry.is_signal_trampoline())
    }

    fn entry_at(&self, address: usize) -> Option<FrameDescriptionEntry<Bytes<'a>>> {
        let (entries, address) = (EhFrame::new(self.eh_frame, NativeEndian), address as u64);
        let read_cie = EhFrame::cie_from_offset;
        let entry = match self.index.as_ref().and_then(ParsedEhFrameHdr::table) {
            Some(table) => table.fde_for_address(&entries, &self.bases, address, read_cie),
            None => entries.fde_for_address(&self.bases, address, read_cie),
        };
        entry.ok()
    }
}
