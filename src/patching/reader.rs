//! Reads the program's code, and decides what a call site calls, without ever faulting.

use arrayvec::ArrayVec;
use rgmon_unwind::x86_64::slot_of_stub;

use super::stubs;
use super::writer::Change;
use crate::arch::PAGE;
use crate::arch::call_site::{CallSite, Target};
use crate::arch::hook::Hook;
use crate::arch::prologue::{self, Prologue};
use crate::guard::Guard;
use crate::modules::{self, Frame, Loaded};
use crate::os::memory;

/// Remembers which pages are readable, since asking takes a system call. So it must not outlast the
/// patcher's lock, which holds back the program's `dlclose` and `mprotect`.
pub struct Reader {
    readable_pages: [usize; 61],
    /// The module's import slots for hooks, if it may not have called through them yet.
    pub hook_slots: ArrayVec<(usize, Hook), 4>,
}

/// The module at an address, if it is still loaded and its code may be changed now.
///
/// The caller holds the patcher's lock. `dlclose` takes that lock after it has announced itself, so a
/// library that is loaded stays so until the lock is released.
pub fn patchable_module<'g>(guard: &'g Guard, address: usize) -> Option<Loaded<'g>> {
    let is_in_executable = modules::executable().is_some_and(|it| it.span.contains(&address));
    if !is_in_executable && modules::is_unloading() {
        return None;
    }
    // SAFETY: see above.
    unsafe { modules::find(guard, address) }.filter(|loaded| loaded.module.code_is_read_only)
}

/// As [`patchable_module`], for the module that a frame names. Also gives the frame's present address.
pub fn locate<'g>(guard: &'g Guard, frame: Frame) -> Option<(Loaded<'g>, usize)> {
    let load = modules::current_load(frame.module())?;
    let address = load.address(frame.address());
    patchable_module(guard, address).filter(|it| it.load == load).map(|it| (it, address))
}

/// As [`patchable_module`], for the load in which a change was made.
pub fn module_of<'g>(guard: &'g Guard, change: &Change) -> Option<Loaded<'g>> {
    patchable_module(guard, change.end() - 1).filter(|module| module.load == change.load)
}

/// Whether the load in which a change was made is still there.
///
/// # Safety
/// No other thread unloads a library meanwhile.
pub unsafe fn is_loaded(guard: &Guard, change: &Change) -> bool {
    // SAFETY: as the caller promised.
    unsafe { modules::find(guard, change.end() - 1) }.is_some_and(|it| it.load == change.load)
}

impl Reader {
    pub fn new() -> Self {
        Self { readable_pages: [0; _], hook_slots: ArrayVec::new() }
    }

    fn is_readable(&mut self, address: usize) -> bool {
        let page = address / PAGE;
        let known = &mut self.readable_pages[page % 61];
        if *known != page && memory::is_readable(address) {
            *known = page;
        }
        *known == page
    }

    /// Fills `bytes`, of which there are between one and a page, from the module's memory.
    pub fn read(&mut self, module: Loaded, address: usize, bytes: &mut [u8]) -> Option<()> {
        // A module may have gaps, and the program may have protected a page.
        let ends = [address, address.checked_add(bytes.len().checked_sub(1)?)?];
        ends.iter().all(|end| module.span().contains(end) && self.is_readable(*end)).then(|| {
            for (byte, address) in bytes.iter_mut().zip(address..) {
                // SAFETY: the address is readable, and the module stays loaded.
                *byte = unsafe { (address as *const u8).read_volatile() };
            }
        })
    }

    fn array<const N: usize>(&mut self, module: Loaded, address: usize) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.read(module, address, &mut bytes).map(|()| bytes)
    }

    /// Whether these bytes are among the module's constants, which lie beside its unwind tables.
    pub fn has_constant<const N: usize>(&mut self, module: Loaded, wanted: &[u8; N]) -> bool {
        let Some((_, segment)) = module.unwind_tables() else { return false };
        let (start, end) = (segment.as_ptr().addr(), segment.as_ptr_range().end.addr());
        (start & !(PAGE - 1)..end).step_by(PAGE).all(|page| self.is_readable(page))
            && segment.array_windows().any(|bytes| bytes == wanted)
    }

    /// The prologue of the function at `entry`, if we understand it. Its code goes into `room`.
    pub fn prologue<'r>(
        &mut self,
        module: Loaded,
        entry: usize,
        room: &'r mut [u8; prologue::LONGEST],
    ) -> Option<Prologue<'r>> {
        let length = module.code().end.checked_sub(entry).filter(|length| *length > 0)?;
        let code = &mut room[..length.min(prologue::LONGEST)];
        self.read(module, entry, code)?;
        Prologue::decode(entry, code)
    }

    /// The call that returns to `end`. With a breakpoint on it, there is none.
    pub fn call_before(&mut self, module: Loaded, end: usize) -> Option<CallSite> {
        CallSite::before(end, self.array(module, end.checked_sub(7)?)?)
            .filter(|site| module.code().contains(&site.range().start))
    }

    /// The call that returns to `end`, if it goes to a hook or to a callee stub for one.
    pub fn hook_call_before(&mut self, module: Loaded, end: usize) -> Option<(CallSite, Hook)> {
        let site = self.call_before(module, end)?;
        Some((site, self.hook_called_by(module, site)?))
    }

    pub fn hook_called_by(&mut self, module: Loaded, site: CallSite) -> Option<Hook> {
        let (Target::Code(address) | Target::Pointer(address)) = site.target();
        match site.target() {
            _ if !module.span().contains(&address) => Hook::at(address).or(stubs::hook_of(address)),
            Target::Pointer(pointer) => self.hook_through(module, pointer),
            Target::Code(code) => Hook::at(code).or_else(|| {
                let pointer = slot_of_stub(&self.array::<16>(module, code)?, code)?;
                self.hook_through(module, pointer)
            }),
        }
    }

    fn hook_through(&mut self, module: Loaded, pointer: usize) -> Option<Hook> {
        let target = usize::from_le_bytes(self.array(module, pointer)?);
        // Until the loader binds a slot, it leads back into its module.
        let unbound = self.hook_slots.iter().filter(|_| module.code().contains(&target));
        Hook::at(target).or(unbound.filter(|it| it.0 == pointer).map(|it| it.1).next())
    }
}
