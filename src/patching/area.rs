//! Memory for stubs, within reach of the call sites that jump to them. It is never reused, as a
//! thread may rest in an old stub for any time.

use core::sync::atomic::{AtomicUsize, Ordering::*};

use super::code::{CODE, CodeWriter};
use super::shortcuts::MAX_SHORTCUTS;
use crate::arch::PAGE;
use crate::os::{Result, memory};

const CODE_BYTES: usize = 1 << 20;
const ALIGNMENT: usize = 64;
const REACH: usize = (1 << 31) - 2 * size_of::<Area>();

#[repr(C)]
pub struct Area {
    code: [core::cell::UnsafeCell<u8>; CODE_BYTES],
    used: AtomicUsize,
    /// What stubs compare their caller with, by the number of the shortcut.
    pub keys: [AtomicUsize; MAX_SHORTCUTS],
    /// The end of the call site that each piece of the code stands in for.
    sites: [AtomicUsize; CODE_BYTES / ALIGNMENT],
}

// SAFETY: only the holder of the patcher's lock writes the code, and nothing reads it as data.
unsafe impl Sync for Area {}

/// Filled from the front, by the holder of the patcher's lock.
static AREAS: [AtomicUsize; 16] = [const { AtomicUsize::new(0) }; 16];

fn areas() -> impl Iterator<Item = &'static Area> {
    // SAFETY: null, or an area, for which zeros are valid and which is never unmapped.
    AREAS.iter().map_while(|area| unsafe { (area.load(Acquire) as *const Area).as_ref() })
}

/// For an address in a stub, the end of the call site that jumps to it.
pub fn site_of(address: usize) -> Option<usize> {
    let site =
        areas().find_map(|area| area.sites.get(address.wrapping_sub(area.start()) / ALIGNMENT))?;
    Some(site.load(Acquire)).filter(|site| *site != 0)
}

/// `None` if there is no room near the site.
pub fn near(site: usize) -> Result<Option<&'static Area>> {
    let known = || areas().find(|area| area.start().abs_diff(site) < REACH);
    let Some(slot) = AREAS.get(areas().count()).filter(|_| known().is_none()) else {
        return Ok(known());
    };
    // Below the site, since the heap grows above an executable.
    for hint in (21..31).filter_map(|power| (site & !(PAGE - 1)).checked_sub(1 << power)) {
        let start = memory::map(hint, size_of::<Area>(), libc::MAP_PRIVATE)?;
        if start.abs_diff(site) < REACH {
            // SAFETY: the mapping is new.
            unsafe { memory::protect(start, CODE_BYTES, CODE) }?;
            slot.store(start, Release);
            break;
        }
        // SAFETY: nothing knows of the mapping.
        unsafe { memory::unmap(start, size_of::<Area>()) };
    }
    Ok(known())
}

impl Area {
    fn start(&self) -> usize {
        self.code.as_ptr() as usize
    }

    /// Where the next stub will be.
    pub fn next(&self) -> usize {
        self.start() + self.used.load(Relaxed)
    }

    /// Puts a stub at [`Self::next`], or says that there is no room.
    pub fn add(&self, writer: &mut CodeWriter, stub: &[u8], site: usize) -> Result<bool> {
        let (start, used) = (self.next(), self.used.load(Relaxed));
        let Some(pieces) =
            self.sites.get(used / ALIGNMENT..(used + stub.len()).div_ceil(ALIGNMENT))
        else {
            return Ok(false);
        };
        self.used.store(used + pieces.len() * ALIGNMENT, Relaxed);
        pieces.iter().for_each(|piece| piece.store(site, Release));
        // SAFETY: the bytes are this area's code, and nothing jumps there yet.
        unsafe {
            writer.write(start..start + stub.len(), || {
                (start as *mut u8).copy_from(stub.as_ptr(), stub.len())
            })
        }?;
        Ok(true)
    }
}
