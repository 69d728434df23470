//! Finds a module's import slots in its relocations, and sends the calls through them to stubs.

use core::ffi::CStr;
use core::ops::Range;

use libc::Elf64_Rela;

use super::names;
use super::pages::ModuleWriter;
use super::stubs::{Import, Stubs};
use crate::arch::PAGE;
use crate::arch::import::{self, GLOBAL_DATA, JUMP_SLOT};
use crate::guard::Guard;
use crate::modules::{self, Loaded};
use crate::os::elf::{LINKAGE_RELOCATIONS, OTHER_RELOCATIONS, STT_OBJECT};
use crate::os::libc::MappedModule;
use crate::os::{Errno, Result, memory, process};
use crate::store::Buffer;

const WORD: usize = size_of::<usize>();

/// Whether the module's imports are still to be redirected. Our own library, the vDSO and the
/// loader are left alone.
///
/// A module is marked as done in its own memory, so the mark goes when the module does. The mark is
/// the value of the entry that ends the dynamic section, which nothing else reads.
pub fn is_uncounted(module: &MappedModule) -> bool {
    // musl loads a second copy of our library if one is linked and another is preloaded.
    let is_runtime = || {
        module.holds(is_uncounted as *const () as usize)
            || module.defining_symbol(c"rgmon_dump").is_some()
    };
    let from_kernel = [libc::AT_SYSINFO_EHDR, libc::AT_BASE].map(process::auxiliary);
    module.last_dynamic_entry().is_some_and(|[_, mark]| *mark == 0)
        && !from_kernel.iter().any(|address| module.holds(*address))
        && (module.is_executable() || !is_runtime())
}

/// An entry of the GOT: the word at `address`, which holds `target`, the address of `name`.
struct Slot<'a> {
    address: usize,
    relocation: &'a Elf64_Rela,
    name: &'a CStr,
    target: usize,
}

/// The slots of one kind that lead to a function whose calls we want to see.
fn wanted_slots<'a>(
    module: &'a MappedModule,
    table: [usize; 2],
    kind: u32,
) -> impl Iterator<Item = Slot<'a>> {
    let of_kind = module.relocations(table).iter().filter(move |it| it.r_info as u32 == kind);
    of_kind.filter_map(|relocation| {
        let address = module.bias().wrapping_add(relocation.r_offset as usize);
        // SAFETY: the loader has used this relocation, so its symbol and its slot are there.
        let ((symbol, name), target) = unsafe {
            (module.symbol((relocation.r_info >> 32) as u32)?, *(address as *const usize))
        };
        let is_function = target != 0 && symbol.st_info & 0xf != STT_OBJECT;
        let is_wanted =
            || names::is_counted(name.to_bytes()) || names::is_loader_function(name.to_bytes());
        (is_function && is_wanted()).then_some(Slot { address, relocation, name, target })
    })
}

struct Redirector<'a> {
    module: &'a MappedModule<'a>,
    record: Loaded<'a>,
    stubs: &'a mut Stubs,
    writer: ModuleWriter<'a>,
}

/// Marks the module as done, and sends its calls of the wanted imports to stubs.
///
/// # Safety
/// As for `count_calls_of`, and no other thread is doing this.
pub unsafe fn redirect(
    guard: &Guard,
    stubs: &mut Stubs,
    module: &MappedModule,
    is_idle: bool,
    on_init: usize,
) -> Result {
    let Some([_, mark]) = module.last_dynamic_entry().filter(|_| is_uncounted(module)) else {
        return Ok(());
    };
    let mark = core::ptr::from_ref(mark).addr();
    // SAFETY: as the caller promised. Each write keeps the meaning of what it replaces.
    unsafe {
        let record = modules::find(guard, mark).ok_or(Errno::NO_MEMORY)?;
        let mut redirector =
            Redirector { module, record, stubs, writer: ModuleWriter::new(module) };
        redirector.writer.write(mark, 1usize)?;
        redirector.redirect_start_up_symbol(on_init)?;
        redirector.redirect_linkage_slots()?;
        redirector.redirect_address_slots(is_idle)
    }
}

impl Redirector<'_> {
    fn stub_for(&mut self, slot: &Slot) -> Result<&'static Import> {
        let symbol = slot.name.to_bytes();
        let name = names::is_counted(symbol).then(|| names::as_written(symbol));
        let is_loader_function = names::is_loader_function(symbol);
        self.stubs.for_slot(self.record.id, slot.address, slot.target, name, is_loader_function)
    }

    /// Points the executable's `__gmon_start__` at `on_init`. A new library calls that symbol
    /// before its constructors. A `-pg` executable may export one of its own, which has done its
    /// work by now, and which would hide ours.
    unsafe fn redirect_start_up_symbol(&mut self, on_init: usize) -> Result {
        let symbol = self.module.defining_symbol(c"__gmon_start__");
        let Some(symbol) = symbol.filter(|_| self.module.is_executable()) else { return Ok(()) };
        let value = on_init.wrapping_sub(self.module.bias());
        // SAFETY: only libraries that are loaded later read the symbol.
        unsafe { self.writer.write((&raw const symbol.st_value).addr(), value) }
    }

    /// Redirects the slots of the PLT. Only calls use them, so each can simply hold a stub's
    /// address.
    unsafe fn redirect_linkage_slots(&mut self) -> Result {
        for slot in wanted_slots(self.module, LINKAGE_RELOCATIONS, JUMP_SLOT) {
            let import = self.stub_for(&slot)?;
            // A slot that leads back into its module may not be bound yet. The loader will then
            // bind it as it always would, but write the result to our record.
            // SAFETY: the record lasts for ever, and the stub goes on to what it holds.
            unsafe {
                if self.module.holds(slot.target) {
                    let offset = import.target.as_ptr().addr().wrapping_sub(self.module.bias());
                    self.writer.write((&raw const slot.relocation.r_offset).addr(), offset)?;
                }
                self.writer.write(slot.address, import.stub())?;
            }
        }
        Ok(())
    }

    /// With `-fno-plt`, or where a function's address is taken, calls go through the slot that also
    /// gives that address. Such a slot may hold a stub only if no code wants the address, which must
    /// compare equal in all modules. Otherwise the calls are changed to use a spare slot.
    unsafe fn redirect_address_slots(&mut self, is_idle: bool) -> Result {
        const CALLED: u8 = 1;
        const READ: u8 = 2;
        let module = self.module;
        let slots = || {
            wanted_slots(module, OTHER_RELOCATIONS, GLOBAL_DATA).filter(|it| !is_linkage_entry(it))
        };
        let extent = slots().map(|slot| slot.address..slot.address + WORD);
        let Some(extent) = extent.reduce(|all, one| all.start.min(one.start)..all.end.max(one.end))
        else {
            return Ok(());
        };
        let uses = || {
            module.code().flat_map(|code| {
                // SAFETY: the segment is mapped. Only calls in it are changed, and none twice.
                let code =
                    unsafe { core::slice::from_raw_parts(code.start as *const u8, code.len()) };
                import::slot_uses(code, extent.clone())
            })
        };
        let index_of = |slot: usize| (slot - extent.start) / WORD;
        let mut kinds = Buffer::new();
        let kinds = kinds.extend_with(extent.len() / WORD, 0)?;
        uses().for_each(|it| kinds[index_of(it.slot)] |= if it.is_call { CALLED } else { READ });

        let mut spare_slots: Option<&mut [usize]> = None;
        for slot in slots().filter(|slot| kinds[index_of(slot.address)] & CALLED != 0) {
            let stub = self.stub_for(&slot)?.stub();
            if kinds[index_of(slot.address)] == CALLED {
                // SAFETY: only calls use the slot, and the stub goes on to what it held.
                unsafe { self.writer.write(slot.address, stub) }?;
            } else {
                let spare =
                    spare_slots.take().map_or_else(|| self.spare_slots(extent.len()), Ok)?;
                spare_slots.insert(spare)[index_of(slot.address)] = stub;
            }
        }
        let Some(spare_slots) = spare_slots else { return Ok(()) };
        if !is_idle {
            return Err(Errno(libc::EBUSY));
        }
        for call in uses().filter(|it| it.is_call && spare_slots[index_of(it.slot)] != 0) {
            let spare = (&raw const spare_slots[index_of(call.slot)]).addr();
            // SAFETY: no other thread runs this code, and the spare slot leads to the same function.
            unsafe {
                self.writer
                    .write(call.distance_at, call.distance_to(spare).ok_or(Errno::NO_MEMORY)?)
            }?;
        }
        Ok(())
    }

    /// Zeroed slots that all of the module's code can reach.
    fn spare_slots(&mut self, bytes: usize) -> Result<&'static mut [usize]> {
        let remembered = self.stubs.spare_slots_of(self.record.id)?;
        if *remembered == 0 {
            *remembered = map_near(&self.record.span, bytes.next_multiple_of(PAGE))? as u64;
        }
        // SAFETY: the mapping was made for this module's slots, and no loaded code uses it.
        let slots =
            unsafe { core::slice::from_raw_parts_mut(*remembered as *mut usize, bytes / WORD) };
        slots.fill(0);
        Ok(slots)
    }
}

/// Whether the slot leads to an entry of the executable's PLT. A non-PIE executable uses that entry
/// as the function's address, and so does every library. A call to it goes through the executable's
/// own slot and is counted there, so this slot must not count it again.
fn is_linkage_entry(slot: &Slot) -> bool {
    modules::executable().is_some_and(|it| it.bias == 0 && it.code.contains(&slot.target))
        && MappedModule::with_executable(|executable| {
            executable.stands_in_for(slot.name, slot.target)
        })
}

/// Maps memory within 2 GiB of a module. It tries below first, as the heap grows above an executable.
fn map_near(module: &Range<usize>, bytes: usize) -> Result<usize> {
    let is_near =
        |start: usize| [module.start, module.end].iter().all(|it| it.abs_diff(start) < 1 << 31);
    let hints = (0..18).filter_map(|power| module.start.checked_sub(bytes + (PAGE << power)));
    memory::map_where(hints, bytes, libc::MAP_PRIVATE, |it| is_near(it) && is_near(it + bytes))
}
