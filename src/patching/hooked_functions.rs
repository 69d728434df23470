//! Finds the functions of a module that call the hook, before any of them has run.
//!
//! The index of the unwind tables has the entry of each function, and its prologue is decoded from
//! there. So no data or padding can be taken for code.

use core::ffi::CStr;

use gimli::{BaseAddresses, EhFrameHdr, NativeEndian};

use super::reader::Reader;
use crate::arch::hook::Hook;
use crate::arch::prologue::{self, Prologue};
use crate::modules::{self, Loaded};
use crate::os::Result;
use crate::os::elf::{Image, LINKAGE_RELOCATIONS, OTHER_RELOCATIONS, Symbols};

const HOOK_NAMES: [(&CStr, Hook); 3] =
    [(c"mcount", Hook::Mcount), (c"_mcount", Hook::Mcount), (c"__fentry__", Hook::Fentry)];

/// The address of each slot through which the module imports a hook.
fn hook_slots<'a>(image: &Image<'a>) -> impl Iterator<Item = (usize, Hook)> + use<'a> {
    let (symbols, bias) = (Symbols::of(image), image.bias);
    let relocations = [LINKAGE_RELOCATIONS, OTHER_RELOCATIONS].map(|tags| image.relocations(tags));
    relocations.into_iter().flatten().filter_map(move |relocation| {
        // SAFETY: the relocation is the module's own.
        let (_, name) = unsafe { symbols?.of_relocation(relocation) }?;
        let (_, hook) = HOOK_NAMES.iter().find(|(known, _)| *known == name)?;
        Some((bias.wrapping_add(relocation.r_offset as usize), *hook))
    })
}

/// Whether any of the module may have been compiled with `-pg`.
pub fn may_call_hook(image: &Image) -> bool {
    image.is_executable() && modules::runtime_is_in_executable()
        || hook_slots(image).next().is_some()
}

/// Visits each prologue that we understand and that ends in a call to the hook, by rising address.
pub fn visit(module: Loaded, mut visit: impl FnMut(&Prologue) -> Result) -> Result {
    let (Some(image), Some((index, _))) = (module.image(), module.unwind_tables()) else {
        return Ok(());
    };
    let bases = BaseAddresses::default().set_eh_frame_hdr(index.as_ptr().addr() as u64);
    let header = EhFrameHdr::new(index, NativeEndian).parse(&bases, size_of::<usize>() as u8).ok();
    let Some(table) = header.as_ref().and_then(|it| it.table()).filter(|_| may_call_hook(&image))
    else {
        return Ok(());
    };
    let (mut reader, mut room) = (Reader::new(), [0; prologue::LONGEST]);
    reader.hook_slots = hook_slots(&image).take(reader.hook_slots.capacity()).collect();
    let mut functions = table.iter(&bases);
    while let Ok(Some((entry, _))) = functions.next() {
        if let Some(prologue) = reader.prologue(module, entry.pointer() as usize, &mut room)
            && reader.hook_called_by(module, prologue.call) == Some(prologue.hook)
        {
            visit(&prologue)?;
        }
    }
    Ok(())
}
