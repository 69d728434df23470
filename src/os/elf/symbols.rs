//! The dynamic symbol table of a module.

use core::ffi::CStr;

use libc::{Elf64_Rela, Elf64_Sym};

use super::image::{DT_GNU_HASH, DT_HASH, Image};

const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_STRSZ: usize = 10;
const DT_VERSYM: usize = 0x6fff_fff0;

pub const STT_OBJECT: u8 = 1;
pub const STT_FUNC: u8 = 2;
const STT_GNU_IFUNC: u8 = 10;

/// Marks a version that is kept for old programs only.
const VERSYM_HIDDEN: u16 = 0x8000;

#[derive(Clone, Copy)]
pub struct Symbols<'a> {
    image: Image<'a>,
    table: *const Elf64_Sym,
    pub names: &'a [u8],
    versions: Option<*const u16>,
    gnu_hash: Option<*const u32>,
}

/// A GNU hash table, less its header and its Bloom filter.
struct GnuHash<'a> {
    /// The first symbol of each chain, or 0.
    buckets: &'a [u32],
    /// A word for each symbol from `first_hashed` on. Its lowest bit ends a chain.
    chains: *const u32,
    first_hashed: u32,
}

impl<'a> Symbols<'a> {
    pub fn of(image: &Image<'a>) -> Option<Self> {
        // SAFETY: the dynamic section says that the names are there.
        let names =
            unsafe { core::slice::from_raw_parts(image.table(DT_STRTAB)?, image.value(DT_STRSZ)?) };
        let (versions, gnu_hash) = (image.table(DT_VERSYM), image.table(DT_GNU_HASH));
        Some(Self { image: *image, table: image.table(DT_SYMTAB)?, names, versions, gnu_hash })
    }

    /// The whole table. Only a hash table tells its length.
    pub fn all(&self) -> Option<&'a [Elf64_Sym]> {
        let count = match self.image.table::<u32>(DT_HASH) {
            // SAFETY: the second word of this older kind is the number of symbols.
            Some(table) => unsafe { *table.add(1) },
            None => {
                let hash = self.gnu_hash()?;
                hash.chain(*hash.buckets.iter().max()?).last()? + 1
            }
        };
        // SAFETY: the table has that many.
        Some(unsafe { core::slice::from_raw_parts(self.table, count as usize) })
    }

    /// The symbol of one of the module's relocations, with its name.
    ///
    /// # Safety
    /// The relocation is this module's.
    pub unsafe fn of_relocation(
        &self,
        relocation: &Elf64_Rela,
    ) -> Option<(&'a Elf64_Sym, &'a CStr)> {
        let index = Some((relocation.r_info >> 32) as u32).filter(|index| *index != 0)?;
        // SAFETY: a relocation names a symbol of the module's table.
        unsafe { self.get(index) }
    }

    /// # Safety
    /// `index` is inside the table.
    unsafe fn get(&self, index: u32) -> Option<(&'a Elf64_Sym, &'a CStr)> {
        // SAFETY: as the caller promised.
        let symbol = unsafe { &*self.table.add(index as usize) };
        Some((symbol, CStr::from_bytes_until_nul(self.names.get(symbol.st_name as usize..)?).ok()?))
    }

    /// The symbol that defines the name's current version.
    pub fn defining(&self, name: &CStr) -> Option<&'a Elf64_Sym> {
        self.find(name, &|symbol| symbol.st_shndx != 0)
    }

    /// The address that a call of this function goes to, if the module defines it.
    pub fn address_of(&self, name: &CStr) -> Option<usize> {
        let symbol = self.defining(name)?;
        let address = self.image.bias.wrapping_add(symbol.st_value as usize);
        Some(match symbol.st_info & 0xf {
            // SAFETY: an indirect function's symbol is a resolver that returns the address to use.
            STT_GNU_IFUNC => unsafe {
                core::mem::transmute::<usize, extern "C" fn() -> usize>(address)()
            },
            _ => address,
        })
    }

    /// Whether the module has this name for an address, though another module defines the name.
    pub fn stands_in_for(&self, name: &CStr, address: usize) -> bool {
        self.find(name, &|it| it.st_shndx == 0 && it.st_value as usize == address).is_some()
    }

    fn find(&self, wanted: &CStr, is_right: &dyn Fn(&Elf64_Sym) -> bool) -> Option<&'a Elf64_Sym> {
        // SAFETY: the indexes come from the module's hash table.
        let symbol_if_wanted = |index: u32| unsafe {
            let (symbol, _) = self.get(index).filter(|(_, name)| *name == wanted)?;
            let version = self.versions.map_or(0, |all| *all.add(index as usize));
            (is_right(symbol) && version & VERSYM_HIDDEN == 0).then_some(symbol)
        };
        match self.gnu_hash() {
            Some(hash) => hash.candidates(wanted).find_map(symbol_if_wanted),
            // Modules that have only the older kind are rare, so all their symbols are tried.
            None => (1..self.all()?.len() as u32).find_map(symbol_if_wanted),
        }
    }

    fn gnu_hash(&self) -> Option<GnuHash<'a>> {
        let table = self.gnu_hash?;
        // SAFETY: the table has four words of header, a Bloom filter, the buckets and the chains.
        unsafe {
            let [bucket_count, first_hashed, filter_words] = *table.cast::<[u32; 3]>();
            let first_bucket = table.add(4 + 2 * filter_words as usize);
            let buckets = core::slice::from_raw_parts(first_bucket, bucket_count as usize);
            Some(GnuHash { buckets, chains: buckets.as_ptr_range().end, first_hashed })
        }
    }
}

impl GnuHash<'_> {
    /// The indexes of the symbols whose names have the same hash as `name`.
    fn candidates(&self, name: &CStr) -> impl Iterator<Item = u32> {
        let step = |hash: u32, byte: &u8| hash.wrapping_mul(33).wrapping_add((*byte).into());
        let hash = name.to_bytes().iter().fold(5381, step);
        let bucket = (hash as usize).checked_rem(self.buckets.len());
        let chain = self.chain(bucket.map_or(0, |bucket| self.buckets[bucket]));
        chain.filter(move |index| self.word(*index) | 1 == hash | 1)
    }

    /// The indexes of the symbols in one chain, given its bucket's content.
    fn chain(&self, first: u32) -> impl Iterator<Item = u32> {
        let next = |index: &u32| (self.word(*index) & 1 == 0).then_some(index + 1);
        core::iter::successors(Some(first).filter(|first| *first != 0), next)
    }

    fn word(&self, index: u32) -> u32 {
        // SAFETY: the index is from a chain, and each hashed symbol has a word.
        unsafe { *self.chains.add((index - self.first_hashed) as usize) }
    }
}
