//! Keeps the names that a library exports, in case its file is gone when the profile is read.
//!
//! Programs load libraries from a memfd, or unpack, load and delete them. By the time that the
//! profile is written, such a library may be unloaded too. So the names are copied from its dynamic
//! symbol table when it is first seen. All of this may run in a signal handler.

use core::ops::Range;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use libc::Elf64_Sym;
use rustix::fs::{AtFlags, CWD, statat};

use super::{Frame, Module};
use crate::arch::PAGE;
use crate::os::elf::*;
use crate::os::{Path, memory};
use crate::store::{List, keep_bytes};

/// All copies together take no more than this.
const MOST_BYTES: usize = 32 << 20;
/// The system's libraries seldom vanish, and can be had again. Only small tables of theirs are
/// copied, which spares every process a copy of libc's.
const SYSTEM_FOLDERS: [&[u8]; 4] = [b"/usr/lib/", b"/usr/lib64/", b"/lib/", b"/lib64/"];
const MOST_SYSTEM_BYTES: usize = 48 << 10;

static LIBRARIES: List<Library> = List::new();
static BYTES_COPIED: AtomicUsize = AtomicUsize::new(0);

struct Library {
    module: &'static Module,
    tables: Tables,
    /// The file when the library was first seen.
    file: Option<FileVersion>,
    is_gone: AtomicBool,
}

#[derive(Clone, Copy)]
struct Tables {
    symbols: &'static [Elf64_Sym],
    names: &'static [u8],
}

/// The device, the inode and the second of the last change.
type FileVersion = (u64, u64, i64);

/// `None` also for a path through a descriptor, which means nothing to another process.
fn file_version(path: &[u8]) -> Option<FileVersion> {
    if path.starts_with(b"/proc/") || path.starts_with(b"/dev/fd/") {
        return None;
    }
    let status = statat(CWD, Path::from(path).c_str().ok()?, AtFlags::empty()).ok()?;
    Some((status.st_dev, status.st_ino, status.st_mtime))
}

/// Copies the exports of a library that has just been added to the list of modules. `dynamic` is
/// its dynamic segment.
///
/// # Safety
/// The library stays loaded during the call.
#[inline(never)]
pub unsafe fn remember(module: &'static Module, dynamic: Range<usize>) {
    let file = file_version(module.path);
    let is_system = file.is_some() && SYSTEM_FOLDERS.iter().any(|it| module.path.starts_with(it));
    let is_same_build =
        |it: &&Library| !module.build_id.is_empty() && it.module.build_id == module.build_id;
    let shared = LIBRARIES.iter().find(is_same_build).map(|library| library.tables);
    let most_bytes = if is_system { MOST_SYSTEM_BYTES } else { MOST_BYTES };
    if let Some(tables) = shared.or_else(|| Mapped(module).copy_tables(dynamic, most_bytes)) {
        let _ = LIBRARIES.push(Library { module, tables, file, is_gone: AtomicBool::new(false) });
    }
}

/// Finds out which libraries' files were deleted or replaced. Call it before [`name_if_gone`], and
/// only if it returns true.
pub fn check_files() -> bool {
    let mut is_any_gone = false;
    for library in LIBRARIES.iter() {
        let is_gone = library.file.is_none() || file_version(library.module.path) != library.file;
        library.is_gone.store(is_gone, Relaxed);
        is_any_gone |= is_gone;
    }
    is_any_gone
}

/// The exported function that holds `frame`, if its library's file is gone.
pub fn name_if_gone(frame: Frame) -> Option<&'static [u8]> {
    let library = LIBRARIES.iter().find(|library| library.module.id == frame.module());
    let Library { module, tables, .. } = library.filter(|library| library.is_gone.load(Relaxed))?;
    let address = frame.address().wrapping_sub(module.bias) as u64;
    let before = &tables.symbols[..tables.symbols.partition_point(|it| it.st_value <= address)];
    let symbol = before.last().filter(|symbol| address - symbol.st_value < symbol.st_size)?;
    tables.names.get(symbol.st_name as usize..)?.split(|&byte| byte == 0).next()
}

/// The memory of a library that stays loaded while this is in use.
struct Mapped(&'static Module);

impl Mapped {
    /// `count` values at `address`, if they are aligned, inside the library and readable.
    fn slice<T>(&self, address: usize, count: usize) -> Option<&[T]> {
        let end = address.checked_add(count.checked_mul(size_of::<T>())?)?;
        let is_there = address.is_multiple_of(align_of::<T>())
            && self.0.span.start <= address
            && end <= self.0.span.end
            && (address & !(PAGE - 1)..end).step_by(PAGE).all(memory::is_readable);
        // SAFETY: as just checked, and `T` is always made of plain numbers.
        is_there.then(|| unsafe { core::slice::from_raw_parts(address as *const T, count) })
    }

    fn copy_tables(&self, dynamic: Range<usize>, most_bytes: usize) -> Option<Tables> {
        let entries = self.slice::<[usize; 2]>(dynamic.start, dynamic.len() / 16)?;
        let value = |tag| {
            entries.iter().take_while(|it| it[0] != 0).find(|it| it[0] == tag).map(|it| it[1])
        };
        // glibc adds the bias to these in place, and musl does not.
        let address = |tag| {
            value(tag)
                .map(|it| if self.0.span.contains(&it) { it } else { it.wrapping_add(self.0.bias) })
        };
        let name_bytes = value(DT_STRSZ).filter(|&bytes| bytes <= most_bytes / 2)?;
        let count = match address(DT_HASH) {
            Some(table) => self.slice::<u32>(table, 2)?[1] as usize,
            None => self.count_by_gnu_hash(address(DT_GNU_HASH)?)?,
        };
        let bytes = name_bytes + (count * size_of::<Elf64_Sym>()).next_multiple_of(PAGE);
        let take = |copied: usize| Some(copied + bytes).filter(|&all| all <= MOST_BYTES);
        BYTES_COPIED.fetch_update(Relaxed, Relaxed, take).ok()?;
        let names = keep_bytes(self.slice(address(DT_STRTAB)?, name_bytes)?).ok()?;
        Some(Tables { symbols: sorted_functions(self.slice(address(DT_SYMTAB)?, count)?)?, names })
    }

    /// The table has a header, a Bloom filter, buckets that hold the first symbol of each chain,
    /// and a word for each hashed symbol, whose lowest bit ends a chain.
    fn count_by_gnu_hash(&self, table: usize) -> Option<usize> {
        let header = self.slice::<u32>(table, 4)?;
        let [bucket_count, first_hashed, filter_words] =
            [0, 1, 2].map(|index| header[index] as usize);
        let buckets = table + size_of_val(header) + filter_words * size_of::<u64>();
        let chains = buckets + bucket_count * size_of::<u32>();
        let mut last = *self.slice::<u32>(buckets, bucket_count)?.iter().max()? as usize;
        while self.slice::<u32>(chains + last.checked_sub(first_hashed)? * size_of::<u32>(), 1)?[0]
            & 1
            == 0
        {
            last += 1;
        }
        Some(last + 1)
    }
}

/// A lasting copy of the symbols that define functions, by address.
fn sorted_functions(symbols: &[Elf64_Sym]) -> Option<&'static [Elf64_Sym]> {
    let is_function =
        |it: &&Elf64_Sym| it.st_info & 0xf == STT_FUNC && it.st_shndx != 0 && it.st_size > 0;
    let count = symbols.iter().filter(is_function).count();
    let start = memory::Pages::new(count * size_of::<Elf64_Sym>()).ok()?.leak().cast::<Elf64_Sym>();
    // SAFETY: the pages are aligned, large enough, zeroed and never freed.
    let copy = unsafe { core::slice::from_raw_parts_mut(start, count) };
    copy.iter_mut().zip(symbols.iter().filter(is_function)).for_each(|(to, from)| *to = *from);
    copy.sort_unstable_by_key(|symbol| symbol.st_value);
    Some(copy)
}
