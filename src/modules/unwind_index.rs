//! Makes an `.eh_frame_hdr` for a module that was linked without one, as static programs and all
//! that `musl-gcc` links are.
//!
//! Only the section headers say where `.eh_frame` is, and they are not loaded. So the module's file
//! is read, once, when the module is first met.

use core::ffi::CStr;
use core::ops::Range;

use gimli::{BaseAddresses, CieOrFde, DW_EH_PE_udata8, EhFrame, NativeEndian, UnwindSection};

use crate::os::elf::{File, Image};
use crate::os::memory::Pages;
use crate::store::Buffer;

/// The new index, which lasts for ever, and the segment that holds the tables.
pub fn build(image: &Image, file: &CStr) -> Option<(Range<usize>, Range<usize>)> {
    let section = File::open(file)?.section_named(b".eh_frame\0")?;
    let start = image.bias.wrapping_add(section.sh_addr as usize);
    let tables = start..start.checked_add(section.sh_size as usize)?;
    // This also guards against a file that has been replaced since it was loaded.
    let segment = image.readable_segment_of(&tables)?;
    // SAFETY: they lie in a readable segment of the module.
    let bytes = unsafe { core::slice::from_raw_parts(start as *const u8, tables.len()) };
    let functions = sorted_functions(bytes, &image.code())?;

    // Version 1, and three encodings that each say "an absolute 64-bit number".
    let header = [1, DW_EH_PE_udata8.0, DW_EH_PE_udata8.0, DW_EH_PE_udata8.0];
    let length = header.len() + size_of::<u64>() * (2 + 2 * functions.len());
    let index = Pages::new(length).ok()?.leak();
    // SAFETY: the pages are ours, and at least that long.
    let (front, rest) = unsafe { core::slice::from_raw_parts_mut(index, length) }.split_at_mut(4);
    front.copy_from_slice(&header);
    let words = [start, functions.len()].into_iter().chain(functions.iter().flatten().copied());
    rest.as_chunks_mut().0.iter_mut().zip(words).for_each(|(to, word)| *to = word.to_ne_bytes());
    Some((index.addr()..index.addr() + length, segment))
}

/// The address of each function in `code`, with that of its entry in `tables`.
fn sorted_functions(tables: &[u8], code: &Range<usize>) -> Option<Buffer<[usize; 2]>> {
    let start = tables.as_ptr().addr();
    let (tables, bases) =
        (EhFrame::new(tables, NativeEndian), BaseAddresses::default().set_eh_frame(start as u64));
    let (mut functions, mut entries) = (Buffer::new(), tables.entries(&bases));
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(entry) = entry
            && let Ok(function) = entry.parse(EhFrame::cie_from_offset)
            && function.len() != 0
            && code.contains(&(function.initial_address() as usize))
        {
            functions
                .push([function.initial_address() as usize, start + function.offset()])
                .ok()?;
        }
    }
    functions.sort_unstable();
    (!functions.is_empty()).then_some(functions)
}
