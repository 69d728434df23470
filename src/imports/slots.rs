//! Finds a module's import slots in its relocations, and how its code uses them.

use core::ffi::CStr;
use core::ops::Range;

use libc::Elf64_Rela;

use super::names;
use crate::arch;
use crate::arch::import::{self, GLOBAL_DATA};
use crate::modules;
use crate::os::Result;
use crate::os::elf::{Image, OTHER_RELOCATIONS, STT_OBJECT, Symbols};
use crate::store::Buffer;

pub const WORD: usize = size_of::<usize>();

/// An entry of the GOT: the word at `address`, which holds `target`, the address of `name`.
pub struct Slot<'a> {
    pub address: usize,
    pub relocation: &'a Elf64_Rela,
    pub name: &'a CStr,
    pub target: usize,
}

/// The slots of one kind that lead to a function.
pub fn slots<'a>(
    module: &'a Image,
    table: [usize; 2],
    kind: u32,
) -> impl Iterator<Item = Slot<'a>> {
    let of_kind = module.relocations(table).iter().filter(move |it| it.r_info as u32 == kind);
    let symbols = Symbols::of(module);
    of_kind.filter_map(move |relocation| {
        let address = module.bias.wrapping_add(relocation.r_offset as usize);
        // SAFETY: the loader has used this relocation, so its symbol and its slot are there.
        let ((symbol, name), target) =
            unsafe { (symbols?.of_relocation(relocation)?, *(address as *const usize)) };
        let is_function = target != 0 && symbol.st_info & 0xf != STT_OBJECT;
        is_function.then_some(Slot { address, relocation, name, target })
    })
}

pub fn is_wanted(slot: &Slot) -> bool {
    names::is_counted(slot.name.to_bytes()) || names::is_loader_function(slot.name.to_bytes())
}

/// The slots that give a function's address, through which it may be called too.
pub fn address_slots<'a>(module: &'a Image) -> impl Iterator<Item = Slot<'a>> {
    slots(module, OTHER_RELOCATIONS, GLOBAL_DATA)
        .filter(|it| is_wanted(it) && !is_linkage_entry(it))
}

/// The instructions that use a slot within `extent`.
pub fn uses(module: &Image, extent: &Range<usize>) -> impl Iterator<Item = import::SlotUse> {
    module.readable_code().filter(|_| !extent.is_empty()).flat_map(|code| {
        // SAFETY: the segment is mapped. Only calls in it are changed, and none twice.
        let code = unsafe { core::slice::from_raw_parts(code.start as *const u8, code.len()) };
        import::slot_uses(code, extent.clone())
    })
}

pub const CALLED: u8 = 1;
pub const READ: u8 = 2;

/// How a module's code uses its [`address_slots`].
pub struct AddressSlots {
    pub extent: Range<usize>,
    /// For each word of the extent: [`CALLED`], [`READ`], both or neither.
    uses: Buffer<u8>,
}

impl AddressSlots {
    pub fn of(module: &Image) -> Result<Self> {
        let places = address_slots(module).map(|slot| slot.address..slot.address + WORD);
        let extent = places.reduce(|all, one| all.start.min(one.start)..all.end.max(one.end));
        let mut slots = Self { extent: extent.unwrap_or_default(), uses: Buffer::new() };
        slots.uses.extend_with(slots.extent.len() / WORD, 0)?;
        for found in uses(module, &slots.extent) {
            let index = (found.slot - slots.extent.start) / WORD;
            slots.uses[index] |= if found.is_call { CALLED } else { READ };
        }
        Ok(slots)
    }

    pub fn index_of(&self, address: usize) -> usize {
        (address - self.extent.start) / WORD
    }

    pub fn uses_of(&self, slot: &Slot) -> u8 {
        self.uses[self.index_of(slot.address)]
    }
}

/// Whether the module's start-up code calls us. Its own thread then covers it, while it is idle.
pub fn announces_itself(module: &Image) -> bool {
    let leads_to_us =
        |slot: Slot| slot.name == c"__gmon_start__" && arch::own_code().contains(&slot.target);
    slots(module, OTHER_RELOCATIONS, GLOBAL_DATA).any(leads_to_us)
}

/// Whether the slot leads to an entry of the executable's PLT. A non-PIE executable uses that entry
/// as the function's address, and so does every library. A call to it goes through the executable's
/// own slot and is counted there, so this slot must not count it again.
fn is_linkage_entry(slot: &Slot) -> bool {
    modules::executable().is_some_and(|it| it.bias == 0 && it.code.contains(&slot.target))
        && (Image::of_executable().as_ref().and_then(Symbols::of))
            .is_some_and(|symbols| symbols.stands_in_for(slot.name, slot.target))
}
