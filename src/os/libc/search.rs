//! Searches the loaded modules for symbols, as `dlsym(RTLD_NEXT, ...)` would.
//!
//! `dlsym` itself will not do. Before glibc 2.34 it is in libdl, which a program may not have, and
//! a failed search allocates memory and changes what the program's `dlerror` returns.
//!
//! A walk over the modules takes the loader's lock. glibc does not reset that in a forked child,
//! where a thread that no longer exists may hold it. So walk only at the start, or where the program
//! has just loaded a library, which takes the same lock.

use core::ffi::{CStr, c_int, c_void};

use libc::dl_phdr_info;

use crate::os::elf::{Image, LINKAGE_RELOCATIONS, OTHER_RELOCATIONS, Symbols};
use crate::os::process;

/// Visits the modules in the order in which they were loaded. None is unloaded meanwhile.
pub fn each_module(mut visit: &mut dyn FnMut(&Image)) {
    unsafe extern "C" fn call(module: *mut dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: these are the loader's record and the closure below.
        unsafe { (*visit.cast::<&mut dyn FnMut(&Image)>())(&Image::listed(&*module)) };
        0
    }
    if process::is_dynamic() {
        // SAFETY: the closure outlives the call.
        unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visit).cast()) };
    }
}

fn is_ours(module: &Image) -> bool {
    module.holds(is_ours as *const () as usize)
}

/// Visits the symbols of each library that was loaded after ours.
pub(super) fn each_later_library(visit: &mut dyn FnMut(&Symbols)) {
    let (kernel_code, mut is_past_ours) = (process::auxiliary(libc::AT_SYSINFO_EHDR), false);
    each_module(&mut |module| {
        if is_past_ours && !module.holds(kernel_code) {
            Symbols::of(module).inspect(|symbols| visit(symbols));
        }
        is_past_ours |= is_ours(module);
    });
}

/// Whether any module before ours defines `name`.
pub fn is_defined_earlier(name: &CStr) -> bool {
    let (mut is_past_ours, mut is_defined) = (false, false);
    each_module(&mut |module| {
        is_past_ours |= is_ours(module);
        is_defined |=
            !is_past_ours && Symbols::of(module).is_some_and(|it| it.defining(name).is_some());
    });
    is_defined
}

/// Whether the executable refers to any of these symbols of a library. It takes no lock.
pub fn executable_imports(names: &[&CStr]) -> bool {
    const STB_WEAK: u8 = 2;
    let Some(image) = Image::of_executable() else { return false };
    let Some(symbols) = Symbols::of(&image) else { return false };
    let relocations = [LINKAGE_RELOCATIONS, OTHER_RELOCATIONS].map(|tags| image.relocations(tags));
    // SAFETY: they are the executable's own.
    let mut used =
        relocations.into_iter().flatten().filter_map(|it| unsafe { symbols.of_relocation(it) });
    // The archive itself refers weakly to several.
    let is_weak = |symbol: &libc::Elf64_Sym| symbol.st_info >> 4 == STB_WEAK;
    used.any(|(symbol, name)| symbol.st_shndx == 0 && !is_weak(symbol) && names.contains(&name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_dlsym() {
        // Among them are an indirect function, one with two versions, and one that is missing.
        for name in [c"sigaction", c"pthread_create", c"strlen", c"posix_spawn", c"no_such_name"] {
            // SAFETY: the name is a C string.
            let expected = unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) } as usize;
            let mut found = None;
            each_later_library(&mut |symbols| found = found.or_else(|| symbols.address_of(name)));
            assert_eq!(found.unwrap_or(0), expected, "{name:?}");
        }
        assert!(executable_imports(&[c"no_such_name", c"dl_iterate_phdr"]));
        assert!(!executable_imports(&[c"no_such_name"]));
    }
}
