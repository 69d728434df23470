//! Which modules have had their imports redirected.
//!
//! A module is marked in its own memory, so the mark goes when the module does. The mark is the
//! value of the entry that ends the dynamic section, which nothing else reads.

use crate::os::elf::Image;
use crate::os::libc::loader;
use crate::os::process;

const UNMARKED: usize = 0;
pub const BEGUN: usize = 1;
pub const FINISHED: usize = 2;

/// The address of the module's mark, if its imports are still to be redirected.
pub fn unset_mark(module: &Image) -> Option<usize> {
    let [_, mark] = module.last_dynamic_entry().filter(|[_, mark]| *mark == UNMARKED)?;
    let is_wanted = module.is_executable() || !is_left_alone(|address| module.holds(address));
    is_wanted.then(|| core::ptr::from_ref(mark).addr())
}

pub fn is_uncounted(module: &Image) -> bool {
    unset_mark(module).is_some()
}

/// An address in the module that was loaded last, unless that needs no more work. Modules are
/// redirected in order, so no earlier one does then either. It takes no lock.
pub fn newest_if_unfinished() -> Option<usize> {
    // A list that cannot be read has just changed.
    let (address, mark) = loader::newest().unwrap_or((usize::MAX, UNMARKED));
    if mark == FINISHED {
        return None;
    }
    // The loader may not have finished it, and then does not know its addresses.
    let span = loader::span_at(address).unwrap_or_default();
    (!is_left_alone(|address| span.contains(&address))).then_some(address)
}

/// Our own library, the vDSO and the loader.
fn is_left_alone(holds: impl Fn(usize) -> bool) -> bool {
    let [kernel_code, loader] = [libc::AT_SYSINFO_EHDR, libc::AT_BASE].map(process::auxiliary);
    [is_uncounted as *const () as usize, kernel_code, loader].into_iter().any(holds)
}
