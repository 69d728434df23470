//! Tables of where threads waited: by call path, and by kind and target. A wait's *kind* is a lock,
//! a sleep or the like. Its *target* is what it waited for, such as a file or a lock's holder.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::cells::{self, Cells};
use crate::model::{FunctionId, Profile, Stack, State, Wait, WaitKind};
use crate::text::Column::{Left, Right};
use crate::text::{Table, Tone, units};

pub const LEGEND: &str = "← is a caller. Shares are of CPU time and waiting together, summed \
    over threads. A wait in a system library counts as the self time of the function that called it.";

const PATHS_PER_TARGET: usize = 3;
/// Callers are added to a line until it is this long. Further ones go on the next line.
const PATH_WIDTH: usize = 70;
const PATH_LINES: usize = 2;
/// The overview leaves out waits with less of the time than this.
const SMALLEST_SHARE: f64 = 0.002;

/// Functions from the one that waits to its outermost caller.
type Path = Vec<FunctionId>;

/// The time of some waits, and its parts, the largest first.
pub struct Group<K, P> {
    pub key: K,
    pub nanos: u64,
    pub parts: Vec<(P, u64)>,
}

/// Sums waiting stacks by a key, and within each key by a part. The largest group comes first.
fn group<'a, K: Ord, P: Ord>(
    stacks: &'a [Stack],
    key_and_part: impl Fn(&'a Stack, &'a Wait) -> (K, P),
) -> Vec<Group<K, P>> {
    let mut sums = BTreeMap::<K, BTreeMap<P, u64>>::new();
    for stack in stacks {
        let State::Waiting(wait) = &stack.state else { continue };
        let (key, part) = key_and_part(stack, wait);
        let sum = sums.entry(key).or_default().entry(part).or_default();
        *sum = sum.saturating_add(stack.nanos);
    }
    let mut groups: Vec<_> = (sums.into_iter())
        .map(|(key, parts)| {
            let mut parts: Vec<_> = parts.into_iter().collect();
            parts.sort_by_key(|part| Reverse(part.1));
            Group {
                key,
                nanos: parts.iter().map(|part| part.1).fold(0, u64::saturating_add),
                parts,
            }
        })
        .collect();
    groups.sort_by_key(|group| Reverse(group.nanos));
    groups
}

/// A wait's call path, without the system's frames at either end. Those say little: they are libc's
/// way into the kernel, and its start-up.
fn path_of(profile: &Profile, stack: &Stack) -> Path {
    let mut path: Path = profile.own_frames(&stack.frames).iter().map(|it| it.function).collect();
    let is_own = |&id: &FunctionId| !profile.is_system_code(&profile.functions[id]);
    let is_cut = path.last().is_some_and(|&id| profile.functions[id].marks_a_cut_stack());
    if let Some(outermost) = path.iter().rposition(is_own).filter(|_| !is_cut) {
        path.truncate(outermost + 1);
    }
    path.dedup();
    path
}

/// The waits among `stacks` by kind and target, each with its call paths.
pub fn by_target<'a>(profile: &Profile, stacks: &'a [Stack]) -> Vec<Group<&'a Wait, Path>> {
    group(stacks, |stack, wait| (wait, path_of(profile, stack)))
}

/// `commit ← worker`, on at most [`PATH_LINES`] lines.
fn path_lines(cells: &Cells, path: &[FunctionId]) -> Vec<String> {
    let mut lines = vec![cells.function(path[0]).name.clone()];
    for &caller in &path[1..] {
        let name = &cells.function(caller).name;
        let last = lines.len() - 1;
        if lines[last].chars().count() + name.len() < PATH_WIDTH {
            lines[last] += &format!(" ← {name}");
        } else if lines.len() < PATH_LINES {
            lines.push(format!("  ← {name}"));
        } else {
            lines[last] += " ← …";
            break;
        }
    }
    lines
}

/// The longest waits by kind and call path: the first thing that a reader needs.
pub fn overview(cells: &Cells, limit: usize) -> Table {
    let profile = cells.profile;
    let mut table =
        Table::new([Right("share"), Right("seconds"), Left("wait"), Left("where, and for what")]);
    let groups: Vec<Group<(WaitKind, Path), &str>> =
        group(&profile.stacks, |stack, wait| ((wait.kind, path_of(profile, stack)), &*wait.target));
    let is_large = |group: &&Group<_, _>| profile.share(group.nanos) >= SMALLEST_SHARE;
    let shown = groups.iter().take(limit).take_while(is_large).count();
    for Group { key: (kind, path), nanos, parts } in &groups[..shown] {
        let mut lines = path_lines(cells, path).into_iter();
        let first = lines.next().unwrap_or_default();
        let (share, seconds) = (cells.share(*nanos), cells.seconds(*nanos));
        let mut row = table.row([share, seconds, kind.name().into(), first]);
        for line in lines {
            row = table.label(line);
        }
        let targets: Vec<&str> = parts.iter().map(|it| it.0).filter(|it| !it.is_empty()).collect();
        row.remark(match targets[..] {
            [] => String::new(),
            [only] => format!("({only})"),
            [main, ..] => format!("({main}, and {} more)", targets.len() - 1),
        });
    }
    if shown < groups.len() {
        let nanos = cells::sum(groups[shown..].iter().map(|group| group.nanos));
        let more = cells::more_text(groups.len() - shown, "wait");
        let text = format!("{more}; `rgmon report --waits` shows all");
        table.short_row([cells.share(nanos), cells.seconds(nanos)], text).tone(Tone::Faint);
    }
    table
}

/// Waiting by kind and target, each with its main callers.
pub fn table(cells: &Cells, limit: usize) -> Table {
    let mut table = Table::new([Right("share"), Right("seconds"), Left("wait and its callers")]);
    let groups = by_target(cells.profile, &cells.profile.stacks);
    let (shown, rest) = cells::cut(&groups, limit);
    for Group { key, nanos, parts } in shown {
        table.separate();
        table.row([cells.share(*nanos), cells.seconds(*nanos), key.to_string()]).tone(Tone::Strong);
        for (path, nanos) in parts.iter().take(PATHS_PER_TARGET) {
            let mut lines = path_lines(cells, path).into_iter().map(|line| format!("  {line}"));
            let first = lines.next().unwrap_or_default();
            table.row([cells.share(*nanos), cells.seconds(*nanos), first]);
            lines.for_each(|line| _ = table.label(line));
        }
        if let Some(rest @ [_, ..]) = parts.get(PATHS_PER_TARGET..) {
            let nanos = rest.iter().map(|part| part.1).fold(0, u64::saturating_add);
            let text = format!("  … {} more", units::count(rest.len() as u64));
            table.row([cells.share(nanos), cells.seconds(nanos), text]).tone(Tone::Faint);
        }
    }
    let nanos = cells::sum(rest.iter().map(|group| group.nanos));
    cells::more(&mut table, [cells.share(nanos), cells.seconds(nanos)], rest.len(), "wait");
    table
}
