//! Finds the function that holds each body, by the body's name.

use foldhash::{HashMap, HashSet};

use super::roles::Roles;
use crate::binary::names::{self, openmp};
use crate::model::{Frame, Function, FunctionId, Profile};

/// For each body whose name tells its holder: a frame of the holder, at the region's first line.
pub struct Holders(HashMap<FunctionId, Frame>);

impl Holders {
    /// Adds to `profile` the holders that it lacks: those that were inlined or left no frame.
    pub fn new(profile: &mut Profile, roles: &Roles) -> Self {
        let functions = &profile.functions;
        let frame_of = |function| Frame { function, source: None, inlined: false };
        let (bodies, others): (Vec<FunctionId>, Vec<_>) =
            (0..functions.len()).partition(|&id| roles.of(&frame_of(id)).is_body());
        let mut namesakes = HashMap::<_, Vec<FunctionId>>::default();
        for &id in &others {
            namesakes.entry(key_of(&functions[id])).or_default().push(id);
        }
        let inlined_starters = inlined_starters(profile, roles);
        let mut taken: HashSet<_> =
            functions.iter().map(|it| (it.module, it.name.clone())).collect();
        let (mut holders, mut added) = (HashMap::default(), Vec::new());
        let mut added_ids = HashMap::default();
        for id in bodies {
            let body = &functions[id];
            let key @ (module, full_name) = key_of(body);
            if full_name.is_empty() {
                continue;
            }
            let file = |function: &Function| function.source.map(|source| source.file);
            let candidates = namesakes.get(&key).into_iter().flatten().copied();
            let unit = qualifier(&body.full_name);
            let candidates =
                candidates.filter(|&it| may_agree(qualifier(&functions[it].full_name), unit));
            let closest = candidates.min_by_key(|&other| file(&functions[other]) != file(body));
            let add = || {
                let full_name = [full_name, unit].concat();
                let short = [plain_name(&body.name), unit].concat();
                let is_free = taken.insert((module, short.clone()));
                let (name, source) = (if is_free { short } else { full_name.clone() }, body.source);
                added.push(Function { name, full_name, module, source, ..Function::default() });
                functions.len() + added.len() - 1
            };
            let function = (closest.or_else(|| inlined_starters.get(&id).copied()))
                .unwrap_or_else(|| *added_ids.entry((key, unit)).or_insert_with(add));
            holders.insert(id, Frame { source: body.source, ..frame_of(function) });
        }
        drop((namesakes, added_ids));
        profile.functions.append(&mut added);
        Self(holders)
    }

    pub fn of(&self, body: FunctionId) -> Option<Frame> {
        self.0.get(&body).copied()
    }

    /// The holder of `body`, unless `callers`, which are outermost first, end in it already. They
    /// do not if it jumped to the runtime, or was inlined in a program without debug information,
    /// or if the body is a task that another function's thread has taken up.
    pub fn missing_holder(
        &self,
        profile: &Profile,
        body: FunctionId,
        callers: &[Frame],
    ) -> Option<Frame> {
        let (holder, body) = (self.of(body)?, &profile.functions[body]);
        // Identical bodies of several holders may have been folded into one.
        if !body.aliases.is_empty() {
            return None;
        }
        let inlined = callers.iter().rev().take_while(|frame| frame.inlined).count();
        let is_holder = |frame: &Frame| {
            let function = &profile.functions[frame.function];
            key_of(function) == key_of(body) || frame.inlined && may_be_holder(function, body)
        };
        (!callers.iter().rev().take(inlined + 1).any(is_holder)).then_some(holder)
    }
}

/// For each body: the inlined function that stacks show to start it, if that may be its holder.
fn inlined_starters(profile: &Profile, roles: &Roles) -> HashMap<FunctionId, FunctionId> {
    let mut starters = HashMap::default();
    for stack in &profile.stacks {
        let mut frames = stack.frames.iter().filter(|it| !roles.of(it).is_runtime()).peekable();
        while let Some((body, caller)) = frames.next().zip(frames.peek()) {
            let [callee, starter] = [body, *caller].map(|it| &profile.functions[it.function]);
            if caller.inlined && roles.of(body).is_body() && may_be_holder(starter, callee) {
                starters.entry(body.function).or_insert(caller.function);
            }
        }
    }
    starters
}

/// gcc's debug information has no symbol for a lambda or a private C++ function, so an inlined one
/// is named differently from its bodies. Only the last part of the names can be compared.
fn may_be_holder(inlined: &Function, body: &Function) -> bool {
    let name = plain_name(&inlined.full_name);
    let last = name.split('<').next().and_then(|name| name.rsplit("::").next()).unwrap_or(name);
    let holder = plain_name(&body.full_name);
    // A Fortran program's debug information has the name from its source.
    holder == "MAIN__"
        || holder.match_indices(last).any(|(start, _)| {
            let is_in_word = |next: char| next.is_alphanumeric() || next == '_';
            !holder[..start].ends_with(is_in_word)
                && holder[start + last.len()..].starts_with(['(', '<', ' '])
        })
}

/// Equal for a holder, its clones and its bodies.
fn key_of(function: &Function) -> (usize, &str) {
    (function.module, plain_name(&function.full_name))
}

/// The name without what the compiler has added to it, and without a qualifier.
fn plain_name(name: &str) -> &str {
    let name = openmp::holder_in(name).unwrap_or(&name[..name.len() - qualifier(name).len()]);
    names::without_number(names::without_clone_suffix(name))
}

/// The ending that tells namesakes apart, such as ` (a.c)`. It may be empty.
fn qualifier(name: &str) -> &str {
    let ending = name.rfind(" (").map_or("", |start| &name[start..]);
    if ending.find(')').is_some_and(|end| end + 1 == ending.len()) { ending } else { "" }
}

/// Whether two qualifiers may name one file, as ` (a.c)` and ` (lib/a.c)` do, or either is empty.
fn may_agree(first: &str, second: &str) -> bool {
    let [first, second] = [first, second].map(|it| it.trim_matches([' ', '(', ')']));
    let [first, second] = [first, second].map(|it| it.rsplit('/').next()?.split(':').next());
    first == second || [first, second].contains(&Some(""))
}
