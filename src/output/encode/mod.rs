//! The two file formats. Each encoder hands its bytes to a sink as it goes.

mod gmon;
pub mod gzip;
mod library_calls;
pub mod message;
mod pprof;
pub mod protobuf;
mod stream;
pub mod times;

use crate::guard::Guard;
use crate::modules::{self, Frame};
use crate::os::{Errno, Result, process};
use crate::profile::Profile;
use crate::settings::{self, Count};
use crate::{arch, imports, sampling::stacks::STORE, store};
pub use gmon::SPARE_BYTES as GMON_SPARE_BYTES;
pub use message::field;
pub use stream::Sink;
#[cfg(test)]
pub use stream::collect;

#[inline(never)]
pub fn pprof(guard: &Guard, profile: Profile, sink: Sink) -> Result {
    gzip::wrap(sink, |sink| bare_pprof(guard, profile, sink))
}

/// Without the gzip wrapper.
pub fn bare_pprof(guard: &Guard, profile: Profile, sink: Sink) -> Result {
    imports::locate_targets(guard);
    pprof::encode(profile, sink)
}

/// `is_one_of_many` says that the file is meant to be summed with others. Its times are then rounded
/// up or down at random, in proportion, so that the sum is right even if each is under one tick.
#[inline(never)]
pub fn gmon(_: &Guard, profile: Profile, is_one_of_many: bool, sink: Sink) -> Result {
    let executable = modules::executable().map_or(modules::NONE, |executable| executable.id);
    let address = |frame: Frame| (frame.module() == executable).then(|| frame.address());
    let stacks = profile.contents.stacks();
    let times = stacks.filter_map(|(stack, nanos)| Some((address(STORE.innermost(stack))?, nanos)));
    // A return address may be the first byte of the next function.
    let arcs = profile.contents.arcs().filter_map(|(arc, count)| {
        Some((address(arc.caller.inside_call()), address(arc.callee.inside_call())?, count))
    });
    let rounding = if is_one_of_many { store::mix(profile.started) as u8 } else { gmon::NEAREST };
    gmon_of_executable(rounding, times, arcs, settings::get().count != Count::Functions, sink)
}

/// The addresses are in this process's executable.
pub fn gmon_of_sum(
    times: impl Iterator<Item = (usize, u64)>,
    arcs: impl Iterator<Item = (Option<usize>, usize, u64)>,
    has_callers: bool,
    sink: Sink,
) -> Result {
    gmon_of_executable(gmon::NEAREST, times, arcs, has_callers, sink)
}

/// `gmon.out` holds the executable alone, by its link-time addresses, without the archive's code.
///
/// gprof drops an arc whose caller is in no function. So unless the profile `has_callers`, all calls
/// come from the executable's entry point.
fn gmon_of_executable(
    rounding: u8,
    times: impl Iterator<Item = (usize, u64)>,
    arcs: impl Iterator<Item = (Option<usize>, usize, u64)>,
    has_callers: bool,
    sink: Sink,
) -> Result {
    let executable = modules::executable().ok_or(Errno(libc::ENOEXEC))?;
    let own_code = arch::own_code();
    let link_time = |address: usize| address.wrapping_sub(executable.bias) as u64;
    let kept = |address| (!own_code.contains(&address)).then(|| link_time(address));
    let times = times.filter_map(|(address, nanos)| Some((kept(address)?, nanos)));
    let entry_point = Some(process::auxiliary(libc::AT_ENTRY)).filter(|_| !has_callers);
    let arcs =
        arcs.filter_map(|(from, to, count)| Some((kept(entry_point.or(from)?)?, kept(to)?, count)));
    let code = link_time(executable.code.start)..link_time(executable.code.end);
    gmon::encode(code, rounding, times, arcs, sink)
}
