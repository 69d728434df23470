//! Memory for stubs, within reach of the calls that go to them, and the way from an address to its
//! stub.
//!
//! A thread may rest in an old stub for any time. So each area serves one load of one module, and is
//! used again only once that has gone.

use core::cell::{Cell, UnsafeCell};
use core::mem::MaybeUninit;
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::*};

use super::code_pages::{READ_AND_RUN, WRITE_AND_RUN};
use crate::arch::PAGE;
use crate::arch::hook::Hook;
use crate::arch::stub::{self, Shape, Stub};
use crate::modules::Load;
use crate::os::{Result, code, memory};
use crate::store::List;

const CODE_BYTES: usize = 32 << 10;
/// Most stubs then take one line of the processor's caches.
const ALIGNMENT: usize = 64;
const MAX_STUBS: usize = CODE_BYTES / ALIGNMENT;

#[repr(C)]
struct Memory {
    code: UnsafeCell<[u8; CODE_BYTES]>,
    offsets: UnsafeCell<[u32; MAX_STUBS]>,
    shapes: UnsafeCell<[MaybeUninit<Shape>; MAX_STUBS]>,
}

struct Area {
    memory: &'static Memory,
    /// How many of the offsets and shapes are filled in. Those last as long as the owner.
    stubs: AtomicUsize,
    used_bytes: Cell<usize>,
    /// `None` if the area is free.
    owner: Cell<Option<Load>>,
}

// SAFETY: only the holder of the patcher's lock changes an area, or reads its cells.
unsafe impl Sync for Area {}

static AREAS: List<Area> = List::new();

/// For an address in a stub: the stub's shape, and the offset in it. Safe in any signal handler.
pub fn find(address: usize) -> Option<(&'static Shape, usize)> {
    let area = AREAS.iter().find(|area| area.code().contains(&address))?;
    let (offset, count) = (address - area.code().start, area.stubs.load(Acquire));
    // SAFETY: so many entries are filled in, and nothing writes them while their stubs can be reached.
    let (offsets, shapes) = unsafe {
        (
            core::slice::from_raw_parts(area.memory.offsets.get().cast::<u32>(), count),
            core::slice::from_raw_parts(area.memory.shapes.get().cast::<Shape>(), count),
        )
    };
    let index = offsets.partition_point(|start| *start as usize <= offset).checked_sub(1)?;
    Some((&shapes[index], offset - offsets[index] as usize))
}

/// The hook that a callee stub at this address stands in for.
pub fn hook_of(address: usize) -> Option<Hook> {
    match find(address)? {
        (Shape::Callee { hook, .. }, _) => Some(*hook),
        (Shape::Caller { .. }, _) => None,
    }
}

impl Area {
    fn code(&self) -> Range<usize> {
        let start = self.memory.code.get().addr();
        start..start + CODE_BYTES
    }

    /// An area of this load's that has room for one more stub.
    fn with_room(load: Load) -> Result<&'static Self> {
        let has_room = |area: &&Self| area.used_bytes.get() + stub::LONGEST <= CODE_BYTES;
        let own = AREAS.iter().filter(has_room).find(|area| area.owner.get() == Some(load));
        let is_free_and_near = |area: &&Self| {
            area.owner.get().is_none() && code::is_in_reach(&area.code(), &load.code())
        };
        let area = own.or_else(|| AREAS.iter().find(is_free_and_near));
        let area = area.map_or_else(|| Self::map_near(load), Ok)?;
        area.owner.set(Some(load));
        Ok(area)
    }

    fn map_near(load: Load) -> Result<&'static Self> {
        let start = code::map_near(&load.code(), size_of::<Memory>())?;
        AREAS.push(Self {
            // SAFETY: the mapping is large enough, zeros are valid there, and it is never unmapped.
            memory: unsafe { &*(start as *const Memory) },
            stubs: AtomicUsize::new(0),
            used_bytes: Cell::new(0),
            owner: Cell::new(None),
        })
    }
}

/// Adds stubs. It keeps the unused part of one area writable until [`Self::seal`].
pub struct StubWriter {
    /// The start and the end of that part.
    open: Option<[usize; 2]>,
}

impl StubWriter {
    pub const fn new() -> Self {
        Self { open: None }
    }

    /// Builds a stub near the module, and returns its start and its entry; or `None` if there is no
    /// room. `build` is given the start.
    pub fn add(
        &mut self,
        load: Load,
        build: impl FnOnce(usize) -> Stub,
    ) -> Result<Option<(usize, usize)>> {
        let Ok(area) = Area::with_room(load) else { return Ok(None) };
        let (offset, count) = (area.used_bytes.get(), area.stubs.load(Relaxed));
        let start = area.code().start + offset;
        if self.open.is_none_or(|[_, end]| end != area.code().end) {
            self.open(start..area.code().end)?;
        }
        let stub = build(start);
        area.used_bytes.set((offset + stub.bytes().len()).next_multiple_of(ALIGNMENT));
        // SAFETY: the area has room, the code is writable, and nothing uses these places yet.
        unsafe {
            (start as *mut u8).copy_from_nonoverlapping(stub.bytes().as_ptr(), stub.bytes().len());
            area.memory.offsets.get().cast::<u32>().add(count).write(offset as u32);
            area.memory.shapes.get().cast::<Shape>().add(count).write(stub.shape);
        }
        area.stubs.store(count + 1, Release);
        Ok(Some((start, stub.entry)))
    }

    /// Frees the areas of the libraries that have gone.
    pub fn forget_unloaded(&mut self) {
        for area in AREAS.iter().filter(|area| area.owner.get().is_some_and(Load::is_gone)) {
            area.stubs.store(0, Release);
            area.used_bytes.set(0);
            area.owner.set(None);
        }
    }

    fn open(&mut self, code: Range<usize>) -> Result {
        self.seal()?;
        self.open = Some([code.start & !(PAGE - 1), code.end]);
        self.protect(WRITE_AND_RUN)
    }

    pub fn seal(&mut self) -> Result {
        let sealed = self.protect(READ_AND_RUN);
        self.open = None;
        sealed
    }

    fn protect(&self, access: i32) -> Result {
        // SAFETY: the pages are an area's code, and stay readable and executable.
        self.open
            .map_or(Ok(()), |[start, end]| unsafe { memory::protect(start, end - start, access) })
    }
}
