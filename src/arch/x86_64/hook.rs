//! The entry points of `asm/hook.S`.

use core::arch::asm;
use core::mem::offset_of;
use core::ops::Range;
use core::sync::atomic::{AtomicPtr, AtomicUsize};

use super::hook_layout as layout;

// The installed libraries export the hooks in `asm/hook.S` directly, without these jumps.
super::export_from_assembly! {
    mcount => "rgmon_archive_mcount",
    _mcount => "rgmon_archive_mcount",
    __fentry__ => "rgmon_archive_fentry",
}

/// The hook's thread-local block. A new thread's is all zeros, and only that thread touches it.
#[repr(C)]
pub struct Local {
    unused: [usize; 4],
    /// Where the hook finds the arc table.
    pub table: AtomicUsize,
    /// This thread's counts of the arcs that a stub counts.
    pub counters: AtomicPtr<u8>,
}

const _: () = {
    assert!(offset_of!(Local, table) == layout::HOOK_LOCAL_TABLE);
    assert!(offset_of!(Local, counters) == layout::HOOK_LOCAL_COUNTERS);
    assert!(size_of::<Local>() == layout::HOOK_LOCAL_SIZE);
};

/// The distance from the thread pointer to [`Local`].
pub fn local_offset() -> isize {
    let offset;
    // SAFETY: reads a constant that the linker or loader has filled in.
    unsafe {
        asm!("mov {}, qword ptr [rip + rgmon_hook_local@GOTTPOFF]", out(reg) offset,
            options(nostack, pure, nomem, preserves_flags));
    }
    offset
}

pub fn local<'a>() -> &'a Local {
    // SAFETY: the block has this layout, zeros are valid, and it lasts as long as the thread.
    unsafe { &*super::thread_pointer().wrapping_offset(local_offset()).cast() }
}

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
