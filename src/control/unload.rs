//! `dlclose`, after which an address may come to belong to another library.

use super::{PARTS, enter};
use crate::modules;
use crate::state::{self, Phase};

/// Tells the parts before and after `close` runs. For ordinary code only.
pub fn around<R>(close: impl FnOnce() -> R) -> R {
    if state::phase() == Phase::Dormant {
        return close();
    }
    enter(|guard| {
        modules::unload_begins();
        PARTS.iter().for_each(|part| part.unload_begins(guard));
    });
    let result = close();
    let any_module_gone = modules::notice_unloads();
    enter(|guard| {
        // The parts must hide their entries for the unloaded code before any thread sees the unload
        // as over.
        PARTS.iter().for_each(|part| part.unload_ends(guard, any_module_gone));
        modules::unload_ends();
        PARTS.iter().for_each(|part| part.phase_changed(guard, state::phase()));
    });
    result
}
