//! Picks the library calls that belong in a profile from among its arcs.

use crate::modules::{CallArc, Frame};
use crate::os::Result;
use crate::profile::Profile;
use crate::store::Buffer;
use crate::{imports, settings};

/// A function calls its hook within this many bytes of its entry.
const LONGEST_PROLOGUE: u64 = 256;

/// Calls `visit` with the caller, the callee's entry, the callee's name and the count of each.
///
/// A callee that was built with `-pg` has counted the same calls through its own hook. That shows as
/// an arc from the same caller, or from an unknown one, to just past the callee's entry, and only that
/// arc is kept.
pub fn visit(
    profile: Profile,
    mut visit: impl FnMut(Frame, Frame, &[u8], u64) -> Result,
) -> Result {
    if settings::get().library_calls.is_none() {
        return Ok(());
    }
    let mut hook_arcs: Buffer<CallArc> = Buffer::new();
    for (arc, _) in
        profile.contents.arcs().filter(|(arc, _)| imports::of_callee(arc.callee).is_none())
    {
        hook_arcs.push(arc)?;
    }
    hook_arcs.sort_unstable_by_key(|arc| (arc.caller, arc.callee));
    let has_own_hook = |entry: CallArc| {
        let next = hook_arcs.get(hook_arcs.partition_point(|arc| *arc <= entry));
        next.is_some_and(|it| {
            it.caller == entry.caller && it.callee.0 - entry.callee.0 <= LONGEST_PROLOGUE
        })
    };
    for (CallArc { caller, callee }, count) in profile.contents.arcs() {
        if let Some(import) = imports::of_callee(callee)
            && let Some(name) = import.name()
            && ![caller, Frame::UNKNOWN_CALLER]
                .into_iter()
                .any(|caller| has_own_hook(CallArc { caller, callee: import.callee() }))
        {
            visit(caller, import.callee(), name, count)?;
        }
    }
    Ok(())
}
