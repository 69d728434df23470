//! Memory for stubs, within reach of the calls that go to them, and the way from an address to its
//! stub. The memory is never reused, as a thread may rest in an old stub for any time.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicUsize, Ordering::*};

use super::writer::{READ_AND_RUN, WRITE_AND_RUN};
use crate::arch::PAGE;
use crate::arch::hook::Hook;
use crate::arch::stub::{self, Shape, Stub};
use crate::modules::Module;
use crate::os::{Result, memory};

const CODE_BYTES: usize = 1 << 20;
const MAX_STUBS: usize = CODE_BYTES / 64;
const ALIGNMENT: usize = 16;
/// The farthest that a 32-bit distance reaches, with room to spare for an area's own size.
const REACH: usize = (1 << 31) - 2 * size_of::<Area>();

#[repr(C)]
struct Area {
    code: UnsafeCell<[u8; CODE_BYTES]>,
    used_bytes: AtomicUsize,
    /// How many entries of the next two arrays are filled in. Those never change again.
    stubs: AtomicUsize,
    offsets: UnsafeCell<[u32; MAX_STUBS]>,
    shapes: UnsafeCell<[MaybeUninit<Shape>; MAX_STUBS]>,
}

/// Filled from the front. Only the holder of the patcher's lock changes this, or an area.
static AREAS: [AtomicUsize; 64] = [const { AtomicUsize::new(0) }; _];

fn areas() -> impl Iterator<Item = &'static Area> {
    // SAFETY: null, or an area, for which zeros are valid and which is never unmapped.
    AREAS.iter().map_while(|area| unsafe { (area.load(Acquire) as *const Area).as_ref() })
}

/// For an address in a stub: the stub's shape, and the offset in it. Safe in any signal handler.
pub fn find(address: usize) -> Option<(&'static Shape, usize)> {
    let area = areas().find(|area| address.wrapping_sub(area.start()) < CODE_BYTES)?;
    let (offset, count) = (address - area.start(), area.stubs.load(Acquire));
    // SAFETY: so many entries are filled in, and nothing writes them again.
    let (offsets, shapes) = unsafe {
        (
            core::slice::from_raw_parts(area.offsets.get().cast::<u32>(), count),
            core::slice::from_raw_parts(area.shapes.get().cast::<Shape>(), count),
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
    fn start(&self) -> usize {
        self.code.get().addr()
    }

    fn has_room(&self) -> bool {
        self.used_bytes.load(Relaxed) + stub::LONGEST <= CODE_BYTES
            && self.stubs.load(Relaxed) < MAX_STUBS
    }

    /// Maps a new one. It goes below the module, since the heap grows above an executable.
    fn map_near(module: &Module) -> Option<&'static Self> {
        let slot = AREAS.get(areas().count())?;
        let size = size_of::<Self>().next_multiple_of(PAGE);
        let neighbours = areas().map(Self::start).filter(|start| is_in_reach(*start, module));
        let lowest = neighbours.fold(module.span.start, usize::min);
        let below = (0..10).filter_map(|power| lowest.checked_sub(size << power));
        // An executable at a low fixed address has little room below it, so the last resort is far
        // above, where the heap is unlikely to get.
        let far_above = module.span.start + REACH - (areas().count() + 1) * size;
        let hints = below.chain([far_above & !(PAGE - 1)]);
        let flags = libc::MAP_PRIVATE | libc::MAP_STACK;
        let start = memory::map_where(hints, size, flags, |it| is_in_reach(it, module)).ok()?;
        slot.store(start, Release);
        areas().last()
    }
}

fn is_in_reach(start: usize, module: &Module) -> bool {
    [module.code.start, module.code.end].iter().all(|end| end.abs_diff(start) < REACH)
}

/// Adds stubs. It keeps the unused part of one area writable until [`Self::seal`].
pub struct StubWriter {
    /// The start of that area, and of its writable part.
    open: Option<(usize, usize)>,
}

impl StubWriter {
    pub const fn new() -> Self {
        Self { open: None }
    }

    /// Builds a stub near the module, and returns its start and its entry; or `None` if there is no
    /// room. `build` is given the start.
    pub fn add(
        &mut self,
        module: &Module,
        build: impl FnOnce(usize) -> Stub,
    ) -> Result<Option<(usize, usize)>> {
        let known = areas().find(|area| area.has_room() && is_in_reach(area.start(), module));
        let Some(area) = known.or_else(|| Area::map_near(module)) else { return Ok(None) };
        let (offset, count) = (area.used_bytes.load(Relaxed), area.stubs.load(Relaxed));
        let start = area.start() + offset;
        if self.open.is_none_or(|(open, _)| open != area.start()) {
            self.seal()?;
            self.open = Some((area.start(), start & !(PAGE - 1)));
            self.protect(WRITE_AND_RUN)?;
        }
        let stub = build(start);
        area.used_bytes.store((offset + stub.bytes().len()).next_multiple_of(ALIGNMENT), Relaxed);
        // SAFETY: the area has room, the code is writable, and nothing uses these places yet.
        unsafe {
            (start as *mut u8).copy_from_nonoverlapping(stub.bytes().as_ptr(), stub.bytes().len());
            area.offsets.get().cast::<u32>().add(count).write(offset as u32);
            area.shapes.get().cast::<Shape>().add(count).write(stub.shape);
        }
        area.stubs.store(count + 1, Release);
        Ok(Some((start, stub.entry)))
    }

    pub fn seal(&mut self) -> Result {
        let sealed = self.protect(READ_AND_RUN);
        self.open = None;
        sealed
    }

    fn protect(&self, access: i32) -> Result {
        // SAFETY: the pages are an area's code, and stay readable and executable.
        self.open.map_or(Ok(()), |(area, from)| unsafe {
            memory::protect(from, area + CODE_BYTES - from, access)
        })
    }
}
