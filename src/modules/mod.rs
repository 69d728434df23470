//! The executable and each library in which a call or a sample has been seen.
//!
//! A library keeps its record and its id when it is unloaded, wherever it comes back. Its frames
//! always have the addresses of its first load, so it is one module in the profile.

pub mod exports;
mod frame;
mod loaded;
mod paths;
mod unwind_index;

use core::ops::Range;
use core::sync::atomic::{AtomicPtr, Ordering::*};

use once_cell::race::OnceRef;
use rgmon_common::format::VDSO;

use crate::arch::PAGE;
use crate::guard::Guard;
use crate::os::elf::Image;
use crate::os::libc::loader::{self, Library};
pub use crate::os::libc::loader::{forget_unloads, is_unloading, unload_begins, unload_ends};
use crate::os::{self, Errno, Path, Result, process};
use crate::store::{List, keep_bytes};
pub use frame::{CallArc, Frame};
use loaded::Place;
pub use loaded::{Load, Loaded};

pub type Id = u16;

/// The id of generated code.
pub const NONE: Id = 0;

/// What is known of a module. The record lasts for ever, and holds no reference to the module's own
/// memory; [`Loaded`] gives access to that. The addresses here are those of the first load, and
/// [`Load`] has the present ones.
pub struct Module {
    pub id: Id,
    pub path: &'static [u8],
    pub build_id: &'static [u8],
    pub bias: usize,
    pub span: Range<usize>,
    pub code: Range<usize>,
    pub code_offset: u64,
    pub code_is_read_only: bool,
    pub is_go: bool,
    /// The index, and the segment that holds it and the tables.
    unwind_tables: Option<(Range<usize>, Range<usize>)>,
    loader_name: &'static [u8],
    build_id_address: usize,
    place: Place,
}

static MODULES: List<Module> = List::new();
static EXECUTABLE: OnceRef<Module> = OnceRef::new();
static KERNEL_CODE: OnceRef<Module> = OnceRef::new();
/// Spares most lookups the walk along the list.
static RECENT: [AtomicPtr<Module>; 128] = [const { AtomicPtr::new(core::ptr::null_mut()) }; 128];

pub fn all() -> impl Iterator<Item = &'static Module> {
    MODULES.iter()
}

pub fn executable() -> Option<&'static Module> {
    EXECUTABLE.get()
}

pub fn runtime_is_in_executable() -> bool {
    let own_data = (&raw const MODULES).addr();
    Image::of_executable().is_some_and(|image| image.span().contains(&own_data))
}

/// True for a library in a program that has the archive linked in, or has loaded another copy of
/// the library first. It takes the loader's lock.
pub fn another_runtime_leads() -> bool {
    !runtime_is_in_executable()
        && (Image::of_executable().is_some_and(|image| image.holds_a_runtime())
            || os::libc::is_defined_earlier(c"rgmon_dump"))
}

/// An address in the executable, if that was built to be profiled.
pub fn instrumented_executable() -> Option<usize> {
    let is_instrumented = runtime_is_in_executable()
        || os::libc::executable_imports(&[c"mcount", c"_mcount", c"__fentry__"]);
    Image::of_executable().filter(|_| is_instrumented).map(|image| image.code().start)
}

/// Registers the two modules that the kernel loaded.
#[inline(never)]
pub fn start(_: &Guard) {
    let add_once = |cell: &OnceRef<'static, Module>, image: Option<Image>, path: &[u8]| {
        let _ = cell.get_or_try_init(|| add(Module::new(image.ok_or(Errno::MISSING)?, path, b"")?));
    };
    let mut path = Path::new();
    paths::executable_path(&mut path);
    add_once(&EXECUTABLE, Image::of_executable(), path.bytes());
    // SAFETY: the vDSO is never unloaded.
    add_once(
        &KERNEL_CODE,
        unsafe { Image::at(process::auxiliary(libc::AT_SYSINFO_EHDR)) },
        VDSO.as_bytes(),
    );
}

/// The module that holds an address. It is added to the list if it is new.
///
/// # Safety
/// A library at this address stays loaded until the thread leaves the guard. That holds for code
/// that the thread is running or will return to.
pub unsafe fn find<'g>(guard: &'g Guard, address: usize) -> Option<Loaded<'g>> {
    // SAFETY: as the caller promised.
    unsafe { load_at(address).map(|load| Loaded::new(guard, load)) }
}

/// # Safety
/// A library at this address stays loaded during the call.
unsafe fn load_at(address: usize) -> Option<Load> {
    let mut permanent = [&EXECUTABLE, &KERNEL_CODE].into_iter().filter_map(OnceRef::get);
    if let Some(module) = permanent.find(|module| module.span.contains(&address)) {
        return module.current_load();
    }
    // SAFETY: as the caller promised.
    let library = unsafe { loader::library_at(address) }?;
    let recent = &RECENT[library.span.start / PAGE % 127];
    // SAFETY: null, or a module, which is never freed.
    let known =
        unsafe { recent.load(Acquire).as_ref() }.and_then(|module| module.load_of(&library));
    if known.is_some() {
        return known;
    }
    let load = (all().find_map(|module| module.load_of(&library)))
        .or_else(|| all().find_map(|module| module.reload_as(&library)))
        .or_else(|| add_library(&library)?.current_load())?;
    recent.store(core::ptr::from_ref(load.module).cast_mut(), Release);
    Some(load)
}

/// `None` if the module has been unloaded.
pub fn current_load(id: Id) -> Option<Load> {
    executable().into_iter().chain(all()).find(|module| module.id == id)?.current_load()
}

/// Marks the libraries that have gone, and says if there were any. It takes no lock.
pub fn notice_unloads() -> bool {
    let libraries = all().filter(|module| !module.loader_name.is_empty());
    let mut any_gone = false;
    for load in libraries.filter_map(Module::current_load).filter(|load| !is_still_loaded(*load)) {
        load.note_gone();
        any_gone = true;
    }
    any_gone
}

/// Other threads may be unloading libraries, and loading others in their place. That can hide one from
/// a walk of the loader's list. Its stubs must not be freed then, so its build id decides.
fn is_still_loaded(load: Load) -> bool {
    let Module { loader_name, build_id, build_id_address, .. } = *load.module;
    let may_be_hidden = || !build_id.is_empty() && loader::span_at(load.span().start).is_none();
    loader::holds_bytes(load.address(build_id_address), build_id)
        && (may_be_hidden() || loader::is_loaded(&load.span(), loader_name))
}

#[inline(never)]
fn add_library(library: &Library) -> Option<&'static Module> {
    // SAFETY: the library is loaded, and the module copies what it keeps.
    let image =
        unsafe { Image::at(library.span.start) }.filter(|image| image.bias == library.bias)?;
    if library.name.is_empty() || all().next().is_some_and(|newest| newest.id >= Id::MAX - 1024) {
        return None;
    }
    let mut path = Path::new();
    paths::make_absolute(library.name, &mut path);
    let module = Module::new(image, path.bytes(), library.name).ok()?;
    let module = add(Module { span: library.span.clone(), ..module }).ok()?;
    exports::remember(module, &image);
    Some(module)
}

fn add(module: Module) -> Result<&'static Module> {
    MODULES.push_unless(module, |new, known| {
        let mut known = known.peekable();
        new.id = known.peek().map_or(1, |newest| newest.id + 1);
        // Another thread may have been quicker.
        known.find(|old| {
            (old.loader_name, old.build_id) == (new.loader_name, new.build_id)
                && old.current_load().is_some_and(|load| load.span() == new.span)
        })
    })
}

impl Module {
    fn new(image: Image, path: &[u8], loader_name: &[u8]) -> Result<Self> {
        let unwind_tables = (image.unwind_tables())
            .or_else(|| unwind_index::build(&image, Path::from(path).c_str().ok()?));
        Ok(Self {
            id: NONE,
            path: keep_bytes(path)?,
            build_id: keep_bytes(image.build_id())?,
            bias: image.bias,
            span: image.span(),
            code: image.code(),
            code_offset: image.code_offset(),
            code_is_read_only: image.code_is_read_only(),
            is_go: image.is_go(),
            unwind_tables,
            loader_name: keep_bytes(loader_name)?,
            build_id_address: image.build_id().as_ptr() as usize,
            place: Place::new(image.span().start),
        })
    }

    /// The present load, if it is that library.
    fn load_of(&'static self, library: &Library) -> Option<Load> {
        self.current_load().filter(|load| load.span() == library.span && self.is_file_of(library))
    }

    /// Takes the library for this module's next load, if it is that.
    fn reload_as(&'static self, library: &Library) -> Option<Load> {
        // An index that we have built holds the addresses of the first load.
        let may_move = self.unwind_tables.as_ref().is_none_or(|it| self.span.contains(&it.0.start));
        if (may_move || self.span == library.span) && self.is_file_of(library) {
            self.note_return(library.span.start);
        }
        self.load_of(library)
    }

    /// A plug-in may be rebuilt and loaded again under its old name.
    fn is_file_of(&self, library: &Library) -> bool {
        let offset = self.build_id_address.wrapping_sub(self.span.start);
        let build_id = library.span.start.wrapping_add(offset) as *const u8;
        // SAFETY: the first page of a loaded library holds its ELF header, so it is readable.
        let has_same_build_id = || unsafe {
            offset > PAGE - self.build_id.len().min(PAGE)
                || core::slice::from_raw_parts(build_id, self.build_id.len()) == self.build_id
        };
        self.span.len() == library.span.len()
            && self.loader_name == library.name
            && has_same_build_id()
    }

    pub fn is_executable(&self) -> bool {
        executable().is_some_and(|executable| executable.id == self.id)
    }
}
