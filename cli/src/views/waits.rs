//! Tables of where threads waited: by call path, and by kind and caller. A wait's *kind* is a lock,
//! a sleep or the like. Its *target* is what it waited for, such as a file or a lock's holder.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::cells::{self, Cells};
use crate::model::{FunctionId, Profile, Stack, StartUp, State, Wait, WaitKind};
use crate::text::Column::{Left, Right};
use crate::text::{Table, Tone};

const LEGEND: &str =
    "← is a caller. Shares are of CPU time and waiting together, over all threads.";

/// How many of a wait's targets, and of its call paths, get a row.
const MOST_PARTS: usize = 3;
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
    let mut by_key = BTreeMap::<K, Vec<(P, u64)>>::new();
    for stack in stacks {
        let State::Waiting(wait) = &stack.state else { continue };
        let (key, part) = key_and_part(stack, wait);
        by_key.entry(key).or_default().push((part, stack.nanos));
    }
    let group = |(key, parts): (K, Vec<(P, u64)>)| {
        let nanos = cells::sum(parts.iter().map(|part| part.1));
        Group { key, nanos, parts: largest_first(parts.into_iter()) }
    };
    let mut groups: Vec<_> = by_key.into_iter().map(group).collect();
    groups.sort_by_key(|group| Reverse(group.nanos));
    groups
}

/// Sums the times of equal parts.
fn largest_first<P: Ord>(parts: impl Iterator<Item = (P, u64)>) -> Vec<(P, u64)> {
    let mut sums = BTreeMap::<P, u64>::new();
    for (part, nanos) in parts {
        let sum = sums.entry(part).or_default();
        *sum = sum.saturating_add(nanos);
    }
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_by_key(|part| Reverse(part.1));
    sums
}

/// A wait's call path, without the system's frames at either end. Those say little: they are libc's
/// way into the kernel, and its start-up.
fn path_of(profile: &Profile, start_up: &StartUp, stack: &Stack) -> Path {
    let mut path: Path = profile.own_frames(&stack.frames).iter().map(|it| it.function).collect();
    let is_own = |&id: &FunctionId| {
        !start_up.functions[id] && !profile.is_system_code(&profile.functions[id])
    };
    let is_cut = path.last().is_some_and(|&id| profile.functions[id].marks_a_cut_stack());
    if let Some(outermost) = path.iter().rposition(is_own).filter(|_| !is_cut) {
        path.truncate(outermost + 1);
    }
    path.dedup();
    path
}

/// The waits among `stacks` by kind and target, each with its call paths.
pub fn by_target<'a>(profile: &Profile, stacks: &'a [Stack]) -> Vec<Group<&'a Wait, Path>> {
    let start_up = profile.start_up();
    group(stacks, |stack, wait| (wait, path_of(profile, &start_up, stack)))
}

/// `commit ← worker`, on at most [`PATH_LINES`] lines.
fn path_lines(cells: &Cells, path: &[FunctionId]) -> Vec<String> {
    cells.explain_if(path.len() > 1, LEGEND);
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
    let groups: Vec<Group<(WaitKind, Path), &str>> = group(&profile.stacks, |stack, wait| {
        ((wait.kind, path_of(profile, &cells.start_up, stack)), &*wait.target)
    });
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
        let text = format!("{more}; {} shows all", cells.next_step.report("--waits"));
        table.short_row([cells.share(nanos), cells.seconds(nanos)], text).tone(Tone::Faint);
    }
    table
}

/// Waiting by kind and by the function that waits. Below each are its targets, and then its callers
/// if they are not always the same.
pub fn table(cells: &Cells, limit: usize, lists_all: bool) -> Table {
    let profile = cells.profile;
    let mut table =
        Table::new([Right("share"), Right("seconds"), Left("wait, its targets and its callers")]);
    let groups = group(&profile.stacks, |stack, wait| {
        let path = path_of(profile, &cells.start_up, stack);
        ((wait.kind, path[0]), (&*wait.target, path))
    });
    let most_parts = if lists_all { usize::MAX } else { MOST_PARTS };
    let (shown, rest) = cells::cut(&groups, limit);
    for Group { key: (kind, function), nanos, parts } in shown {
        let targets = largest_first(parts.iter().map(|((target, _), nanos)| (*target, *nanos)));
        let paths = largest_first(parts.iter().map(|((_, path), nanos)| (path, *nanos)));
        let common = if let [(only, _)] = paths[..] { only } else { &vec![*function] };
        let mut lines = path_lines(cells, common);
        lines[0].insert_str(0, &format!("{} in ", kind.name()));
        table.separate();
        add_lines(cells, &mut table, *nanos, lines, Tone::Strong);
        if targets.iter().any(|(target, _)| !target.is_empty()) {
            let lines = |target: &&str| {
                vec![format!("  {}", if target.is_empty() { "(not known)" } else { target })]
            };
            add_parts(cells, &mut table, cells::cut(&targets, most_parts), lines, "target");
        }
        if paths.len() > 1 {
            let lines = |path: &&Path| caller_lines(cells, &path[1..]);
            add_parts(cells, &mut table, cells::cut(&paths, most_parts), lines, "caller");
        }
    }
    let nanos = cells::sum(rest.iter().map(|group| group.nanos));
    cells::more(&mut table, [cells.share(nanos), cells.seconds(nanos)], rest.len(), "wait");
    table
}

fn caller_lines(cells: &Cells, callers: &[FunctionId]) -> Vec<String> {
    cells.explain_if(true, LEGEND);
    let mut lines =
        if callers.is_empty() { vec!["(none)".into()] } else { path_lines(cells, callers) };
    lines[0].insert_str(0, "← ");
    lines.iter().map(|line| format!("  {line}")).collect()
}

/// The first line gets the time.
fn add_lines(cells: &Cells, table: &mut Table, nanos: u64, lines: Vec<String>, tone: Tone) {
    let mut figures = vec![cells.share(nanos), cells.seconds(nanos)];
    for line in lines {
        table.short_row(std::mem::take(&mut figures), line).tone(tone);
    }
}

type Parts<'a, P> = &'a [(P, u64)];

fn add_parts<P>(
    cells: &Cells,
    table: &mut Table,
    (shown, rest): (Parts<P>, Parts<P>),
    lines: impl Fn(&P) -> Vec<String>,
    noun: &str,
) {
    for (part, nanos) in shown {
        add_lines(cells, table, *nanos, lines(part), Tone::Plain);
    }
    if !rest.is_empty() {
        let text = format!("  {}", cells::more_text(rest.len(), noun));
        add_lines(cells, table, cells::sum(rest.iter().map(|it| it.1)), vec![text], Tone::Faint);
    }
}
