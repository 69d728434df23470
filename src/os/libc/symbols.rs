//! Looks a function up as `dlsym(RTLD_NEXT, ...)` would.
//!
//! `dlsym` itself will not do. Before glibc 2.34 it is in libdl, which a program may not have, and
//! a failed search allocates memory and changes what the program's `dlerror` returns.

use core::ffi::{CStr, c_char, c_int, c_void};

use libc::{Elf64_Sym, dl_phdr_info};

use crate::os::process;

pub const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
pub const DT_GNU_HASH: usize = 0x6fff_fef5;
const DT_VERSYM: usize = 0x6fff_fff0;
/// Marks a version that is kept for old programs only.
const VERSYM_HIDDEN: u16 = 0x8000;
const STT_GNU_IFUNC: u8 = 10;

/// The first definition of `name` in a module that was loaded after ours.
///
/// It takes the loader's lock, so it is for ordinary code only.
pub fn next_definition(name: &CStr) -> Option<usize> {
    let (own_address, kernel_code) =
        (next_definition as *const () as usize, process::auxiliary(libc::AT_SYSINFO_EHDR));
    let (mut is_past_ours, mut found) = (false, None);
    each_module(&mut |module| {
        if is_past_ours && !module.holds(kernel_code) {
            found = module.definition(name);
        }
        is_past_ours |= module.holds(own_address);
        found.is_some()
    });
    found
}

/// Whether any module before ours defines `name`. For ordinary code only.
pub fn is_defined_earlier(name: &CStr) -> bool {
    let own_address = is_defined_earlier as *const () as usize;
    let mut is_defined = false;
    each_module(&mut |module| {
        module.holds(own_address) || {
            is_defined = module.definition(name).is_some();
            is_defined
        }
    });
    is_defined
}

/// Whether the executable refers to any of these symbols of a library. For ordinary code only.
pub fn executable_imports(names: &[&CStr]) -> bool {
    let mut imports = false;
    each_module(&mut |module| {
        imports = module.imports(names).is_some();
        true
    });
    imports
}

/// Visits the modules in the order in which they were loaded, until `is_last` says so.
fn each_module(mut is_last: &mut dyn FnMut(&Module) -> bool) {
    unsafe extern "C" fn visit(module: *mut dl_phdr_info, _: usize, is_last: *mut c_void) -> c_int {
        // SAFETY: these are the loader's record and the closure below.
        unsafe { (*is_last.cast::<&mut dyn FnMut(&Module) -> bool>())(&Module(&*module)).into() }
    }
    if process::is_dynamic() {
        // SAFETY: the closure outlives the call.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut is_last).cast()) };
    }
}

/// A loaded module. Its tables can be trusted, since the loader has used them already.
struct Module<'a>(&'a dl_phdr_info);

impl Module<'_> {
    fn bias(&self) -> usize {
        self.0.dlpi_addr as usize
    }

    /// The address and the size of each segment of one kind.
    fn segments(&self, kind: u32) -> impl Iterator<Item = (usize, usize)> {
        // SAFETY: the loader says that the program headers are there.
        let all =
            unsafe { core::slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        let chosen = all.iter().filter(move |header| header.p_type == kind);
        chosen.map(|it| (self.bias().wrapping_add(it.p_vaddr as usize), it.p_memsz as usize))
    }

    fn holds(&self, address: usize) -> bool {
        self.segments(libc::PT_LOAD).any(|(start, size)| address.wrapping_sub(start) < size)
    }

    /// The table that an entry of the dynamic section points to.
    fn table<T>(&self, tag: usize) -> Option<*const T> {
        let (start, size) = self.segments(libc::PT_DYNAMIC).next()?;
        // SAFETY: the dynamic section is an array of tags, each with a value.
        let entries = unsafe { core::slice::from_raw_parts(start as *const [usize; 2], size / 16) };
        let [_, value] = *entries.iter().take_while(|it| it[0] != 0).find(|it| it[0] == tag)?;
        // glibc adds the bias to these values in place, and musl does not.
        Some(if self.holds(value) { value } else { value.wrapping_add(self.bias()) } as *const T)
    }

    /// # Safety
    /// `index` is inside the symbol table.
    unsafe fn symbol(&self, index: u32) -> Option<(&Elf64_Sym, &CStr)> {
        // SAFETY: as the caller promised, and a symbol's name is in the string table.
        unsafe {
            let symbol = &*self.table::<Elf64_Sym>(DT_SYMTAB)?.add(index as usize);
            Some((
                symbol,
                CStr::from_ptr(self.table::<c_char>(DT_STRTAB)?.add(symbol.st_name as _)),
            ))
        }
    }

    fn imports(&self, names: &[&CStr]) -> Option<()> {
        // SAFETY: the second word of either hash table is a number of symbols that includes all
        // those that are undefined.
        unsafe {
            let count = *self.table::<u32>(DT_GNU_HASH).or(self.table(DT_HASH))?.add(1);
            let mut symbols = (1..count).filter_map(|index| self.symbol(index));
            symbols.any(|(it, name)| it.st_shndx == 0 && names.contains(&name)).then_some(())
        }
    }

    fn definition(&self, wanted: &CStr) -> Option<usize> {
        // SAFETY: the indexes come from the module's hash table, and an indirect function's symbol
        // is a resolver that returns the address to use.
        let address_if_wanted = |index: u32| unsafe {
            let (symbol, name) = self.symbol(index)?;
            let version = self.table::<u16>(DT_VERSYM).map_or(0, |all| *all.add(index as usize));
            let address = self.bias().wrapping_add(symbol.st_value as usize);
            (name == wanted && symbol.st_shndx != 0 && version & VERSYM_HIDDEN == 0).then(|| {
                match symbol.st_info & 0xf {
                    STT_GNU_IFUNC => {
                        core::mem::transmute::<usize, extern "C" fn() -> usize>(address)()
                    }
                    _ => address,
                }
            })
        };
        match self.table(DT_GNU_HASH) {
            // SAFETY: each table is of the kind that its tag says.
            Some(table) => unsafe { gnu_chain(table, wanted) }.find_map(address_if_wanted),
            // SAFETY: the second word of the older kind is the number of symbols. Modules that have
            // only that kind are rare, so all their symbols are tried.
            None => (1..unsafe { *self.table::<u32>(DT_HASH)?.add(1) }).find_map(address_if_wanted),
        }
    }
}

/// The indexes of the symbols that share a bucket with `name`.
///
/// # Safety
/// `table` is a GNU hash table: four words of header, a Bloom filter, the buckets and the chains.
unsafe fn gnu_chain(table: *const u32, name: &CStr) -> impl Iterator<Item = u32> {
    let step = |hash: u32, byte: &u8| hash.wrapping_mul(33).wrapping_add((*byte).into());
    let hash = name.to_bytes().iter().fold(5381, step);
    // SAFETY: as the caller promised.
    let (first, chains, first_hashed) = unsafe {
        let [bucket_count, first_hashed, filter_words] = *table.cast::<[u32; 3]>();
        let buckets = table.add(4 + 2 * filter_words as usize);
        let first = hash.checked_rem(bucket_count).map(|bucket| *buckets.add(bucket as usize));
        (first.filter(|index| *index != 0), buckets.add(bucket_count as usize), first_hashed)
    };
    core::iter::successors(first, move |index| {
        // SAFETY: each hashed symbol has a word there, whose lowest bit ends the chain.
        (unsafe { *chains.add((index - first_hashed) as usize) } & 1 == 0).then_some(index + 1)
    })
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
            assert_eq!(next_definition(name).unwrap_or(0), expected, "{name:?}");
        }
        assert!(executable_imports(&[c"no_such_name", c"dl_iterate_phdr"]));
        assert!(!executable_imports(&[c"no_such_name"]));
    }
}
