//! The counted calls: by place for the whole profile, and again for each process.

use serde::Serialize;

use super::digits::Digits;
use super::numbering::Numbering;
use crate::model::Profile;

/// Sorted by caller, then callee.
#[derive(Default, Serialize)]
pub struct Sites {
    caller: Digits,
    callee: Digits,
    line: Digits,
    through: Digits,
    calls: Digits,
}

/// The page reads these only when the process is picked. A site may occur several times.
#[derive(Clone, Default, Serialize)]
pub struct ProcessCalls {
    sites: Digits,
    calls: Digits,
}

/// The calls of a sole process are not given again.
pub fn pack(profile: &Profile, numbering: &Numbering) -> (Sites, Vec<ProcessCalls>) {
    let mut rows: Vec<_> = (profile.call_sites.iter())
        .map(|site| {
            let caller = site.caller.map(|frame| numbering.function(frame.function));
            let line = site.caller.and_then(|frame| numbering.line(&frame));
            ((caller, numbering.function(site.callee), line), site)
        })
        .collect();
    rows.sort_by_key(|row| row.0);

    let mut sites = Sites::default();
    let mut processes = vec![ProcessCalls::default(); profile.processes.len()];
    for (index, same) in rows.chunk_by(|first, second| first.0 == second.0).enumerate() {
        let (caller, callee, line) = same[0].0;
        let merged = || same.iter().map(|row| row.1);
        let through = merged().find_map(|site| site.through);
        sites.caller.push_optional(caller);
        sites.callee.push_index(callee);
        sites.line.push_optional(line);
        sites.through.push_optional(through.map(|id| numbering.function(id)));
        sites.calls.push(merged().map(|site| site.calls).fold(0, u64::saturating_add));
        if processes.len() > 1 {
            for (process, calls) in merged().flat_map(|site| profile.calls_by_process(site)) {
                processes[process].sites.push_ascending(index);
                processes[process].calls.push(calls);
            }
        }
    }
    (sites, processes)
}
