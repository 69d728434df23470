//! Stand-ins for the libc functions that would otherwise harm the profile, or let it harm the
//! program. Each has the contract of its namesake.

mod actions;
mod exec;
mod libraries;
mod masks;
mod processes;
mod protection;
mod threads;
mod timers;
mod waits;

/// Stores an optional result.
fn give<T>(place: Option<&mut T>, value: T) -> core::ffi::c_int {
    if let Some(place) = place {
        *place = value;
    }
    0
}
