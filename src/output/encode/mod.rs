//! The two file formats. Each encoder hands its bytes to a sink as it goes.

mod gmon;
mod gzip;
mod library_calls;
mod pprof;
mod protobuf;
mod stream;

use crate::guard::Guard;
use crate::os::{Errno, Result};
use crate::profile::Profile;
use crate::{arch, imports, modules, sampling::stacks::STORE, settings};
pub use stream::Sink;

#[inline(never)]
pub fn pprof(guard: &Guard, profile: Profile, sink: Sink) -> Result {
    imports::locate_targets(guard);
    gzip::wrap(sink, |sink| pprof::encode(profile, sink))
}

/// `gmon.out` holds the executable alone, by its link-time addresses.
#[inline(never)]
pub fn gmon(_: &Guard, profile: Profile, sink: Sink) -> Result {
    let executable = modules::executable().ok_or(Errno(libc::ENOEXEC))?;
    let own_code = arch::own_code();
    let link_time = |frame: modules::Frame| {
        let is_kept = frame.module() == executable.id && !own_code.contains(&frame.address());
        is_kept.then(|| frame.address().wrapping_sub(executable.bias) as u64)
    };
    let code = [executable.code.start, executable.code.end]
        .map(|end| end.wrapping_sub(executable.bias) as u64);
    let times = profile
        .contents
        .stacks()
        .filter_map(|(stack, nanos)| Some((link_time(STORE.innermost(stack))?, nanos)));
    // A return address may be the first byte of the next function.
    let arcs = profile.contents.arcs().filter_map(|(arc, count)| {
        Some((link_time(arc.caller)? - 1, link_time(arc.callee)? - 1, count))
    });
    gmon::encode(code[0]..code[1], settings::get().hz, times, arcs, sink)
}
