//! The two file formats, built in memory.

mod gmon;
mod gzip;
mod pprof;
mod protobuf;

use crate::os::{Errno, Result};
use crate::profile::Profile;
use crate::store::Buffer;
use crate::{arch, modules, sampling::stacks::STORE, settings};

#[inline(never)]
pub fn pprof(profile: Profile) -> Result<Buffer<u8>> {
    gzip::wrap(&pprof::encode(profile)?)
}

#[inline(never)]
pub fn gmon(profile: Profile) -> Result<Buffer<u8>> {
    let executable = modules::executable().ok_or(Errno(libc::ENOEXEC))?;
    let link_time = |frame: modules::Frame| {
        let is_kept =
            frame.module() == executable.id && !arch::own_code().contains(&frame.address());
        is_kept.then(|| frame.address().wrapping_sub(executable.bias) as u64)
    };
    let code = [executable.code.start, executable.code.end]
        .map(|end| end.wrapping_sub(executable.bias) as u64);
    let times = profile
        .tally
        .stacks()
        .filter_map(|(stack, nanos)| Some((link_time(STORE.innermost(stack))?, nanos)));
    // A return address may be the first byte of the next function.
    let arcs = profile.tally.arcs().filter_map(|(arc, count)| {
        Some((link_time(arc.caller)? - 1, link_time(arc.callee)? - 1, count))
    });
    gmon::encode(code[0]..code[1], settings::get().hz, times, arcs)
}
