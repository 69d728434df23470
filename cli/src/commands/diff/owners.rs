//! Finds the user's function that a library function's growth was for.

use foldhash::HashMap;

use crate::model::{FunctionId, Measure, Profile};

/// A longer chain of library functions is taken for a circle.
const MOST_LEVELS: usize = 64;

/// `name` is a function of the new profile. `None` if it is the user's own, or nothing of theirs
/// called it.
pub fn of_growth<'a>([old, new]: [&'a Profile; 2], metric: Measure, name: &str) -> Option<&'a str> {
    let mut id = new.functions.iter().position(|function| function.name == name)?;
    if !new.is_system_code(&new.functions[id]) {
        return None;
    }
    if metric != Measure::Calls {
        let owners = |profile: &Profile, id| profile.owners().remove(&id).unwrap_or_default();
        return Some(&new.functions[most_grown([old, new], id, owners)?].name);
    }
    // Calls have no stacks, so this follows the callers whose calls grew most.
    let callers = |profile: &Profile, id| {
        let edges = profile.edges.iter().filter(|edge| edge.callee == id && edge.caller != id);
        edges.filter_map(|edge| Some((edge.caller, edge.calls?))).collect()
    };
    for _ in 0..MOST_LEVELS {
        id = most_grown([old, new], id, callers)?;
        if !new.is_system_code(&new.functions[id]) {
            return Some(&new.functions[id].name);
        }
    }
    None
}

/// `parts` divides a function's figure among other functions. This gives the one whose part grew most.
fn most_grown(
    [old, new]: [&Profile; 2],
    id: FunctionId,
    parts: impl Fn(&Profile, FunctionId) -> Vec<(FunctionId, u64)>,
) -> Option<FunctionId> {
    let per_run = |profile: &Profile, amount: u64| amount as f64 / profile.info.runs() as f64;
    let in_old = old.functions.iter().position(|it| it.full_name == new.functions[id].full_name);
    let before: HashMap<&str, f64> = (in_old.iter().flat_map(|&id| parts(old, id)))
        .map(|(part, amount)| (&*old.functions[part].full_name, per_run(old, amount)))
        .collect();
    let growth = |&(part, amount): &(FunctionId, u64)| {
        per_run(new, amount) - before.get(&*new.functions[part].full_name).unwrap_or(&0.0)
    };
    let most = parts(new, id).into_iter().max_by(|a, b| growth(a).total_cmp(&growth(b)));
    most.map(|(part, _)| part)
}
