//! Keeps the names that a library exports, in case its file is gone when the profile is read.
//!
//! Programs load libraries from a memfd, or unpack, load and delete them. By the time that the
//! profile is written, such a library may be unloaded too. So the names are copied from its dynamic
//! symbol table when it is first seen. All of this may run in a signal handler.

use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use libc::Elf64_Sym;
use rustix::fs::{AtFlags, CWD, statat};

use super::{Frame, Module};
use crate::arch::PAGE;
use crate::os::elf::{Image, STT_FUNC, Symbols};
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

/// Copies the exports of a library that has just been added to the list of modules.
#[inline(never)]
pub fn remember(module: &'static Module, image: &Image) {
    let file = file_version(module.path);
    let is_system = file.is_some() && SYSTEM_FOLDERS.iter().any(|it| module.path.starts_with(it));
    let is_same_build =
        |it: &&Library| !module.build_id.is_empty() && it.module.build_id == module.build_id;
    let shared = LIBRARIES.iter().find(is_same_build).map(|library| library.tables);
    let most_bytes = if is_system { MOST_SYSTEM_BYTES } else { MOST_BYTES };
    if let Some(tables) = shared.or_else(|| copy_tables(image, most_bytes)) {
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

fn copy_tables(image: &Image, most_bytes: usize) -> Option<Tables> {
    // A program may have hidden or unmapped the parts of a library that it no longer needs.
    let is_there = |start: usize, bytes: usize| {
        (start & !(PAGE - 1)..start + bytes).step_by(PAGE).all(memory::is_readable)
    };
    let symbols = Symbols::of(image).filter(|it| it.names.len() <= most_bytes / 2)?;
    is_there(symbols.names.as_ptr().addr(), symbols.names.len()).then_some(())?;
    let all = symbols.all().filter(|all| is_there(all.as_ptr().addr(), size_of_val(*all)))?;
    let bytes = symbols.names.len() + size_of_val(all).next_multiple_of(PAGE);
    let take = |copied: usize| Some(copied + bytes).filter(|&all| all <= MOST_BYTES);
    BYTES_COPIED.fetch_update(Relaxed, Relaxed, take).ok()?;
    Some(Tables { symbols: sorted_functions(all)?, names: keep_bytes(symbols.names).ok()? })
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
