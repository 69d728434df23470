//! The entry points of `asm/hook.S`.

use core::ops::Range;

unsafe extern "C" {
    safe static rgmon_frameless_start: u8;
    safe static rgmon_frameless_end: u8;
    safe static rgmon_shared_mcount: u8;
    safe static rgmon_shared_fentry: u8;
    safe static rgmon_archive_mcount: u8;
    safe static rgmon_archive_fentry: u8;
    safe static rgmon_shared_mcount_return: u8;
    safe static rgmon_shared_fentry_return: u8;
    safe static rgmon_archive_mcount_return: u8;
    safe static rgmon_archive_fentry_return: u8;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hook {
    Mcount,
    Fentry,
}

impl Hook {
    pub fn at(address: usize) -> Option<Self> {
        [Self::Mcount, Self::Fentry].into_iter().find(|hook| hook.entries().contains(&address))
    }

    /// The first is the quicker.
    pub fn entries(self) -> [usize; 2] {
        match self {
            Self::Mcount => [&raw const rgmon_shared_mcount, &raw const rgmon_archive_mcount],
            Self::Fentry => [&raw const rgmon_shared_fentry, &raw const rgmon_archive_fentry],
        }
        .map(<*const u8>::addr)
    }
}

/// The part of the hooks in which the return address is on top of the stack.
pub fn frameless_code() -> Range<usize> {
    &raw const rgmon_frameless_start as usize..&raw const rgmon_frameless_end as usize
}

/// Makes the hooks report each arc that becomes hot.
///
/// # Safety
/// [`frameless_code`] is writable.
pub unsafe fn report_hot_arcs() {
    const NOP: u8 = 0x90;
    for first_return in [
        &raw const rgmon_shared_mcount_return,
        &raw const rgmon_shared_fentry_return,
        &raw const rgmon_archive_mcount_return,
        &raw const rgmon_archive_fentry_return,
    ] {
        // SAFETY: as the caller promised. The code that follows is made for this.
        unsafe { (first_return as usize as *mut u8).write_volatile(NOP) };
    }
}
