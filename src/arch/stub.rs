//! Copies of the hook's fast path, within reach of a direct call.

use core::sync::atomic::{AtomicUsize, Ordering::*};

use super::{PAGE, layout};
use crate::os::{Result, memory};

const REACH: usize = (1 << 31) - 2 * PAGE;

unsafe extern "C" {
    safe static rgmon_shared_mcount: u8;
    safe static rgmon_shared_fentry: u8;
    safe static rgmon_archive_mcount: u8;
    safe static rgmon_archive_fentry: u8;
    safe static rgmon_mcount_search: u8;
    safe static rgmon_fentry_search: u8;
    safe static rgmon_mcount_stub: u8;
    safe static rgmon_mcount_stub_after_slot: u8;
    safe static rgmon_mcount_stub_search: u8;
    safe static rgmon_fentry_stub: u8;
    safe static rgmon_fentry_stub_after_slot: u8;
    safe static rgmon_fentry_stub_search: u8;
    safe static rgmon_stubs_end: u8;
}

macro_rules! address {
    ($symbol:ident) => {
        &raw const $symbol as usize
    };
}

/// Filled from the front, by the holder of the patcher's lock.
static PAGES: [AtomicUsize; 16] = [const { AtomicUsize::new(0) }; 16];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hook {
    Mcount,
    Fentry,
}

impl Hook {
    /// The hook, or stub of one, that starts here.
    pub fn at(address: usize) -> Option<Self> {
        [Self::Mcount, Self::Fentry].into_iter().find(|hook| {
            hook.entries().contains(&address)
                || contain(address) && address % PAGE == hook.stub_offset()
        })
    }

    fn entries(self) -> [usize; 2] {
        match self {
            Self::Mcount => [address!(rgmon_shared_mcount), address!(rgmon_archive_mcount)],
            Self::Fentry => [address!(rgmon_shared_fentry), address!(rgmon_archive_fentry)],
        }
    }

    fn stub_offset(self) -> usize {
        match self {
            Self::Mcount => 0,
            Self::Fentry => address!(rgmon_fentry_stub) - address!(rgmon_mcount_stub),
        }
    }
}

fn pages() -> impl Iterator<Item = usize> {
    PAGES.iter().map(|page| page.load(Acquire)).take_while(|page| *page != 0)
}

pub fn contain(address: usize) -> bool {
    pages().any(|page| page == address & !(PAGE - 1))
}

/// `None` if there is no room near the site.
pub fn near(site: usize, hook: Hook) -> Result<Option<usize>> {
    let page = match pages().find(|page| page.abs_diff(site) < REACH) {
        Some(page) => Some(page),
        None => add_page(site)?,
    };
    Ok(page.map(|page| page + hook.stub_offset()))
}

fn add_page(site: usize) -> Result<Option<usize>> {
    let Some(slot) = PAGES.get(pages().count()) else { return Ok(None) };
    // Below the site, since the heap grows above an executable.
    for hint in (16..31).filter_map(|power| (site & !(PAGE - 1)).checked_sub(1 << power)) {
        let page = memory::map(hint, PAGE, libc::MAP_PRIVATE)?;
        // SAFETY: the page is new, and nothing runs it before it is published.
        unsafe {
            if page.abs_diff(site) >= REACH {
                memory::unmap(page, PAGE);
                continue;
            }
            fill(page);
            memory::protect(page, PAGE, libc::PROT_READ | libc::PROT_EXEC)?;
        }
        slot.store(page, Release);
        return Ok(Some(page));
    }
    Ok(None)
}

/// # Safety
/// The page is writable and unused.
unsafe fn fill(page: usize) {
    let template = address!(rgmon_mcount_stub);
    let copy_of = |address: usize| (page + address - template) as *mut u8;
    let slot = (super::thread_storage_offset() + layout::LOCAL_TABLE as isize) as i32;
    let blanks = [
        (
            address!(rgmon_mcount_stub_after_slot),
            address!(rgmon_mcount_stub_search),
            address!(rgmon_mcount_search),
        ),
        (
            address!(rgmon_fentry_stub_after_slot),
            address!(rgmon_fentry_stub_search),
            address!(rgmon_fentry_search),
        ),
    ];
    // SAFETY: the template is shorter than a page, and the blanks are inside it.
    unsafe {
        copy_of(template).copy_from(template as *const u8, address!(rgmon_stubs_end) - template);
        for (after_slot, search_blank, search) in blanks {
            copy_of(after_slot - 4).cast::<i32>().write_unaligned(slot);
            copy_of(search_blank).cast::<usize>().write(search);
        }
    }
}
