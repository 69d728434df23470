//! The functions of `sys/gmon.h` and `rgmon.h`.

use core::ffi::{c_char, c_int, c_void};

use crate::arch;
use crate::control::{self, ending, start};
use crate::guard::Guard;
use crate::os::{self, Errno, Result};
use crate::profile::{Recording, regions};
use crate::state::{self, Phase};

/// The body of `monstartup`. `high` is the end of the code that was linked with `-pg`.
fn start_for(high: *const c_void) {
    let is_first = state::phase() == Phase::Dormant;
    start::on_request(high.wrapping_byte_sub(1));
    // The first call usually comes from the first library's start-up code, by way of
    // `__gmon_start__`. Count library calls from now on, to include those of the constructors.
    if is_first {
        control::library_calls::cover_new_modules(false);
    }
}

/// The range only tells whose code was linked with `-pg`: every module is profiled.
#[unsafe(no_mangle)]
extern "C" fn monstartup(_low: *const c_void, high: *const c_void) {
    start_for(high);
}

#[unsafe(no_mangle)]
extern "C" fn __monstartup(_low: *const c_void, high: *const c_void) {
    start_for(high);
}

// `asm/glue.c` finds its return address, and goes on to `rgmon_clean_up`.
arch::export_from_assembly!(_mcleanup => "rgmon_mcleanup");

#[unsafe(no_mangle)]
extern "C" fn rgmon_clean_up(caller: usize) {
    ending::clean_up(caller);
}

#[unsafe(no_mangle)]
extern "C" fn moncontrol(mode: c_int) {
    if state::phase() == Phase::Dormant {
        start::set_paused_beforehand(mode == 0);
    }
    let _ = control::with_session(|session, guard| {
        session.set_paused(guard, mode == 0);
        Ok(())
    });
}

/// Writes the files and goes on. glibc before 2.40 offers both names to static programs.
#[unsafe(no_mangle)]
extern "C" fn write_profiling() {
    rgmon_dump();
}

#[unsafe(no_mangle)]
extern "C" fn __write_profiling() {
    rgmon_dump();
}

fn status(result: Result) -> c_int {
    os::to_c(result.map(|()| 0))
}

#[unsafe(no_mangle)]
extern "C" fn rgmon_dump() -> c_int {
    status(control::with_session(|session, guard| session.dump(guard)))
}

#[unsafe(no_mangle)]
extern "C" fn rgmon_reset() -> c_int {
    status(control::with_session(|session, guard| session.reset(guard)))
}

/// # Safety
/// `name` is null or a C string.
unsafe fn change_region(
    name: *const c_char,
    change: fn(&mut Recording, &Guard, &[u8]) -> Result,
) -> c_int {
    // SAFETY: as the caller promised.
    let name = unsafe { os::bytes_of(name) }
        .filter(|name| regions::is_valid_name(name))
        .ok_or(Errno::INVALID);
    status(name.and_then(|name| {
        control::with_session(|session, guard| change(&mut session.recording, guard, name))
    }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rgmon_region_begin(name: *const c_char) -> c_int {
    // SAFETY: the header asks for a C string.
    unsafe { change_region(name, Recording::begin_region) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rgmon_region_end(name: *const c_char) -> c_int {
    // SAFETY: the header asks for a C string.
    unsafe { change_region(name, Recording::end_region) }
}
