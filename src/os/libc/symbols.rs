//! Looks a function up as `dlsym(RTLD_NEXT, ...)` would.
//!
//! `dlsym` itself will not do. Before glibc 2.34 it is in libdl, which a program may not have, and
//! a failed search allocates memory and changes what the program's `dlerror` returns.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ops::Range;

use libc::{Elf64_Rela, Elf64_Sym, dl_phdr_info};

use crate::arch::PAGE;
use crate::os::elf::*;
use crate::os::{code, process};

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
        imports = module.imports(names);
        true
    });
    imports
}

/// Visits the modules in the order in which they were loaded, until `is_last` says so.
pub fn each_module(mut is_last: &mut dyn FnMut(&MappedModule) -> bool) {
    unsafe extern "C" fn visit(module: *mut dl_phdr_info, _: usize, is_last: *mut c_void) -> c_int {
        // SAFETY: these are the loader's record and the closure below.
        unsafe {
            (*is_last.cast::<&mut dyn FnMut(&MappedModule) -> bool>())(&MappedModule(&*module))
                .into()
        }
    }
    if process::is_dynamic() {
        // SAFETY: the closure outlives the call.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut is_last).cast()) };
    }
}

/// A loaded module. Its tables can be trusted, since the loader has used them already.
pub struct MappedModule<'a>(&'a dl_phdr_info);

impl MappedModule<'_> {
    pub fn bias(&self) -> usize {
        self.0.dlpi_addr as usize
    }

    fn headers(&self) -> &[libc::Elf64_Phdr] {
        // SAFETY: the loader says that the program headers are there.
        unsafe { core::slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) }
    }

    /// The address and the size of each segment of one kind.
    fn segments(&self, kind: u32) -> impl Iterator<Item = (usize, usize)> {
        let chosen = self.headers().iter().filter(move |header| header.p_type == kind);
        chosen.map(|it| (self.bias().wrapping_add(it.p_vaddr as usize), it.p_memsz as usize))
    }

    pub fn holds(&self, address: usize) -> bool {
        self.segments(libc::PT_LOAD).any(|(start, size)| address.wrapping_sub(start) < size)
    }

    pub fn is_executable(&self) -> bool {
        self.0.dlpi_phdr == process::program_headers().as_ptr()
    }

    /// Runs `work` on the executable, which takes no lock.
    pub fn with_executable<R>(work: impl FnOnce(&MappedModule) -> R) -> R {
        let headers = process::program_headers();
        let own = headers.iter().find(|header| header.p_type == libc::PT_PHDR);
        // SAFETY: zeros are a valid record.
        let mut record: dl_phdr_info = unsafe { core::mem::zeroed() };
        (record.dlpi_phdr, record.dlpi_phnum) = (headers.as_ptr(), headers.len() as u16);
        record.dlpi_addr = own.map_or(0, |own| (headers.as_ptr() as u64).wrapping_sub(own.p_vaddr));
        work(&MappedModule(&record))
    }

    /// The segments that hold code and can be read.
    pub fn code(&self) -> impl Iterator<Item = Range<usize>> {
        let wanted = libc::PF_R | libc::PF_X;
        let code = self
            .headers()
            .iter()
            .filter(move |it| it.p_type == libc::PT_LOAD && it.p_flags & wanted == wanted);
        code.map(|it| {
            self.bias().wrapping_add(it.p_vaddr as usize)
                ..self.bias().wrapping_add((it.p_vaddr + it.p_memsz) as usize)
        })
    }

    /// glibc lists a module before it has relocated it, and afterwards makes a part read-only.
    pub fn is_known_to_be_relocated(&self) -> bool {
        let mut read_only_parts = self.segments(libc::PT_GNU_RELRO);
        super::is_musl()
            || read_only_parts
                .any(|(start, size)| start % PAGE + size >= PAGE && !code::is_writable(start))
    }

    /// The dynamic section: an array of tags, each with a value. A tag of 0 ends it.
    fn dynamic_entries(&self) -> &[[usize; 2]] {
        // SAFETY: the segment is mapped.
        self.segments(libc::PT_DYNAMIC).next().map_or(&[], |(start, size)| unsafe {
            core::slice::from_raw_parts(start as *const [usize; 2], size / 16)
        })
    }

    pub fn last_dynamic_entry(&self) -> Option<&[usize; 2]> {
        self.dynamic_entries().iter().find(|[tag, _]| *tag == 0)
    }

    fn value(&self, tag: usize) -> Option<usize> {
        let mut entries = self.dynamic_entries().iter().take_while(|it| it[0] != 0);
        entries.find(|it| it[0] == tag).map(|it| it[1])
    }

    /// The relocations that two entries of the dynamic section give the address and the size of.
    pub fn relocations(&self, [address, size]: [usize; 2]) -> &[Elf64_Rela] {
        // SAFETY: the loader has read that table.
        self.table(address).zip(self.value(size)).map_or(&[], |(start, bytes)| unsafe {
            core::slice::from_raw_parts(start, bytes / size_of::<Elf64_Rela>())
        })
    }

    /// The table that an entry of the dynamic section points to.
    fn table<T>(&self, tag: usize) -> Option<*const T> {
        let value = self.value(tag)?;
        // glibc adds the bias to these values in place, and musl does not.
        Some(if self.holds(value) { value } else { value.wrapping_add(self.bias()) } as *const T)
    }

    /// # Safety
    /// `index` is inside the symbol table.
    pub unsafe fn symbol(&self, index: u32) -> Option<(&Elf64_Sym, &CStr)> {
        // SAFETY: as the caller promised, and a symbol's name is in the string table.
        unsafe {
            let symbol = &*self.table::<Elf64_Sym>(DT_SYMTAB)?.add(index as usize);
            Some((
                symbol,
                CStr::from_ptr(self.table::<c_char>(DT_STRTAB)?.add(symbol.st_name as _)),
            ))
        }
    }

    /// Whether any relocation refers to one of these symbols, and the module does not define it.
    fn imports(&self, names: &[&CStr]) -> bool {
        let relocations = [LINKAGE_RELOCATIONS, OTHER_RELOCATIONS]
            .into_iter()
            .flat_map(|tags| self.relocations(tags));
        let indexes = relocations.map(|it| (it.r_info >> 32) as u32).filter(|index| *index != 0);
        // SAFETY: a relocation names a symbol of the module's table.
        let mut symbols = indexes.filter_map(|index| unsafe { self.symbol(index) });
        symbols.any(|(symbol, name)| symbol.st_shndx == 0 && names.contains(&name))
    }

    /// Whether the module has this name for an address, though another module defines the name.
    pub fn stands_in_for(&self, name: &CStr, address: usize) -> bool {
        self.find_symbol(name, &|it| it.st_shndx == 0 && it.st_value as usize == address).is_some()
    }

    fn definition(&self, wanted: &CStr) -> Option<usize> {
        let symbol = self.defining_symbol(wanted)?;
        let address = self.bias().wrapping_add(symbol.st_value as usize);
        Some(match symbol.st_info & 0xf {
            // SAFETY: an indirect function's symbol is a resolver that returns the address to use.
            STT_GNU_IFUNC => unsafe {
                core::mem::transmute::<usize, extern "C" fn() -> usize>(address)()
            },
            _ => address,
        })
    }

    /// The symbol that defines the name's current version.
    pub fn defining_symbol(&self, wanted: &CStr) -> Option<&Elf64_Sym> {
        self.find_symbol(wanted, &|symbol| symbol.st_shndx != 0)
    }

    fn find_symbol(
        &self,
        wanted: &CStr,
        is_right: &dyn Fn(&Elf64_Sym) -> bool,
    ) -> Option<&Elf64_Sym> {
        // SAFETY: the indexes come from the module's hash table.
        let symbol_if_wanted = |index: u32| unsafe {
            let (symbol, name) = self.symbol(index)?;
            let version = self.table::<u16>(DT_VERSYM).map_or(0, |all| *all.add(index as usize));
            (name == wanted && is_right(symbol) && version & VERSYM_HIDDEN == 0).then_some(symbol)
        };
        match self.table(DT_GNU_HASH) {
            // SAFETY: each table is of the kind that its tag says.
            Some(table) => unsafe { gnu_chain(table, wanted) }.find_map(symbol_if_wanted),
            // SAFETY: the second word of the older kind is the number of symbols. Modules that have
            // only that kind are rare, so all their symbols are tried.
            None => (1..unsafe { *self.table::<u32>(DT_HASH)?.add(1) }).find_map(symbol_if_wanted),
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
