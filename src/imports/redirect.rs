//! Sends the calls through a module's import slots to stubs.

use super::pages::ModuleWriter;
use super::slots::{
    AddressSlots, CALLED, READ, Slot, WORD, address_slots, announces_itself, is_wanted, slots, uses,
};
use super::stubs::{Import, Stubs};
use super::{marks, names};
use crate::arch::{hook, import::JUMP_SLOT};
use crate::guard::Guard;
use crate::modules::{self, Loaded};
use crate::os::elf::{Image, LINKAGE_RELOCATIONS, Symbols};
use crate::os::{Errno, Result, code};

struct Redirector<'a> {
    module: &'a Image<'a>,
    record: Loaded<'a>,
    stubs: &'a mut Stubs,
    writer: ModuleWriter<'a>,
}

/// Marks the module as done, and sends its calls of the wanted imports to stubs.
///
/// # Safety
/// As for `count_calls_of`, and no other thread is doing this.
pub unsafe fn redirect(guard: &Guard, stubs: &mut Stubs, module: &Image, is_idle: bool) -> Result {
    let Some(mark) = marks::unset_mark(module) else { return Ok(()) };
    if !is_idle && announces_itself(module) {
        let slots = AddressSlots::of(module)?;
        let needs_new_code = |slot| slots.uses_of(&slot) == CALLED | READ;
        if address_slots(module).any(needs_new_code) {
            return Ok(());
        }
    }
    // SAFETY: as the caller promised. Each write keeps the meaning of what it replaces.
    unsafe {
        let record = modules::find(guard, mark).ok_or(Errno::NO_MEMORY)?;
        let mut redirector =
            Redirector { module, record, stubs, writer: ModuleWriter::new(module) };
        redirector.writer.write(mark, marks::BEGUN)?;
        let redirected = redirector.redirect_all(is_idle);
        redirector.writer.write(mark, marks::FINISHED).and(redirected)
    }
}

/// Points the executable's `__gmon_start__` at ours. A new library calls that symbol before its
/// constructors. A `-pg` executable may export one of its own, which has done its work by now, and
/// which would hide ours.
pub fn redirect_start_up_symbol(module: &Image, writer: &mut ModuleWriter) -> Result {
    let symbol = Symbols::of(module).and_then(|it| it.defining(c"__gmon_start__"));
    let Some(symbol) = symbol.filter(|_| module.is_executable()) else { return Ok(()) };
    let value = hook::module_start().wrapping_sub(module.bias);
    // SAFETY: only libraries that are loaded later read the symbol.
    unsafe { writer.write((&raw const symbol.st_value).addr(), value) }
}

impl Redirector<'_> {
    fn stub_for(&mut self, slot: &Slot) -> Result<&'static Import> {
        let symbol = slot.name.to_bytes();
        let name = names::is_counted(symbol).then(|| names::as_written(symbol));
        let is_loader_function = names::is_loader_function(symbol);
        self.stubs.for_slot(self.record.frame(slot.address), slot.target, name, is_loader_function)
    }

    /// # Safety
    /// As for [`redirect`].
    unsafe fn redirect_all(&mut self, is_idle: bool) -> Result {
        // A loader may bring a second copy of our library, if one is linked and another preloaded.
        if self.module.holds_a_runtime() && !self.module.is_executable() {
            return Ok(());
        }
        // SAFETY: as the caller promised.
        unsafe {
            redirect_start_up_symbol(self.module, &mut self.writer)?;
            self.redirect_linkage_slots()?;
            self.redirect_address_slots(is_idle)
        }
    }

    /// Redirects the slots of the PLT. Only calls use them, so each can simply hold a stub's
    /// address.
    unsafe fn redirect_linkage_slots(&mut self) -> Result {
        for slot in slots(self.module, LINKAGE_RELOCATIONS, JUMP_SLOT).filter(is_wanted) {
            let import = self.stub_for(&slot)?;
            // A slot that leads back into its module may not be bound yet. The loader will then
            // bind it as it always would, but write the result to our record.
            // SAFETY: the record lasts for ever, and the stub goes on to what it holds.
            unsafe {
                if self.module.holds(slot.target) {
                    let offset = import.target.as_ptr().addr().wrapping_sub(self.module.bias);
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
        let slots = AddressSlots::of(self.module)?;
        let mut spare_slots: Option<&mut [usize]> = None;
        for slot in address_slots(self.module).filter(|slot| slots.uses_of(slot) & CALLED != 0) {
            let stub = self.stub_for(&slot)?.stub();
            if slots.uses_of(&slot) == CALLED {
                // SAFETY: only calls use the slot, and the stub goes on to what it held.
                unsafe { self.writer.write(slot.address, stub) }?;
            } else {
                let spare =
                    spare_slots.take().map_or_else(|| self.spare_slots(slots.extent.len()), Ok)?;
                spare_slots.insert(spare)[slots.index_of(slot.address)] = stub;
            }
        }
        let Some(spare_slots) = spare_slots else { return Ok(()) };
        if !is_idle {
            return Err(Errno(libc::EBUSY));
        }
        for call in uses(self.module, &slots.extent)
            .filter(|it| it.is_call && spare_slots[slots.index_of(it.slot)] != 0)
        {
            let spare = (&raw const spare_slots[slots.index_of(call.slot)]).addr();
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
        let remembered = self.stubs.spare_slots_of(self.record.module.id)?;
        let (start, span) = (*remembered as usize, self.record.span());
        if start == 0 || !code::is_in_reach(&(start..start + bytes), &span) {
            *remembered = code::map_near(&span, bytes)? as u64;
        }
        // SAFETY: the mapping was made for this module's slots, and no loaded code uses it.
        let slots =
            unsafe { core::slice::from_raw_parts_mut(*remembered as *mut usize, bytes / WORD) };
        slots.fill(0);
        Ok(slots)
    }
}
