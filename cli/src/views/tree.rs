//! The trees of `--callers` and `--callees`: one function's neighbours, several levels deep.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

use super::cells::{self, Cells};
use crate::model::{Edge, FunctionId, Profile};
use crate::text::Column::{Left, Right};
use crate::text::{Table, Tone, units};

pub const LEGEND: &str = "Time is that of the path from the top of the tree. Calls are all those \
    between a function and its parent in the tree, on any path.";

/// Below the first level, a branch with less of the root's time than this is not shown.
const SMALLEST_BRANCH: f64 = 0.01;
/// Under a node with no time, a branch is not shown if it has less than this share of the calls of
/// its busiest sibling.
const FEWEST_CALLS: f64 = 0.1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Callers,
    Callees,
}

pub struct Node {
    pub function: FunctionId,
    pub nanos: u64,
    /// Between this function and its parent; for the root, all its calls.
    pub calls: Option<u64>,
    /// The heaviest first.
    pub children: Vec<Node>,
}

/// Builds trees of callers or callees for one profile.
pub struct TreeBuilder<'a> {
    profile: &'a Profile,
    direction: Direction,
    incoming: Vec<Vec<&'a Edge>>,
    /// Functions whose counted calls are in the tree already. Each is expanded only once, or
    /// recursion would make the tree grow without end.
    expanded: HashSet<FunctionId>,
}

/// The rest of a stack from some frame on, and the stack's time.
type Path<'a> = (&'a [FunctionId], u64);

impl<'a> TreeBuilder<'a> {
    pub fn new(profile: &'a Profile, direction: Direction) -> Self {
        let incoming = profile.edges_by_callee();
        Self { profile, direction, incoming, expanded: HashSet::default() }
    }

    /// One tree for each of `roots`, with up to `depth` levels below the root.
    pub fn trees(&mut self, roots: &[FunctionId], depth: usize) -> Vec<Node> {
        let stacks: Vec<Vec<FunctionId>> = (self.profile.stacks.iter())
            .map(|stack| {
                let mut functions: Vec<_> = stack.frames.iter().map(|at| at.function).collect();
                functions.dedup();
                if self.direction == Direction::Callees {
                    functions.reverse();
                }
                functions
            })
            .collect();
        // Starting at a root's first appearance counts each stack once.
        let mut paths: HashMap<_, (Vec<Path>, _)> =
            roots.iter().map(|&root| (root, (Vec::new(), None))).collect();
        for (index, functions) in stacks.iter().enumerate() {
            for (start, function) in functions.iter().enumerate() {
                if let Some((paths, last_stack)) = paths.get_mut(function)
                    && last_stack.replace(index) != Some(index)
                {
                    paths.push((&functions[start + 1..], self.profile.stacks[index].nanos));
                }
            }
        }
        let build = |&root: &FunctionId| {
            self.expanded.clear();
            let calls = self.profile.functions[root].calls;
            Node { calls, ..self.build(root, &paths[&root].0, depth, true) }
        };
        roots.iter().map(build).collect()
    }

    /// The subtree of `function`, from the `paths` that go on from it. `by_counts` also adds the
    /// neighbours that have counted calls but were never sampled.
    fn build(
        &mut self,
        function: FunctionId,
        paths: &[Path],
        depth: usize,
        by_counts: bool,
    ) -> Node {
        let nanos = paths.iter().map(|path| path.1).fold(0, u64::saturating_add);
        let mut node = Node { function, nanos, calls: None, children: Vec::new() };
        if depth == 0 {
            return node;
        }
        let mut branches = HashMap::<FunctionId, Vec<Path>>::default();
        for &(functions, nanos) in paths {
            if let Some((&next, rest)) = functions.split_first() {
                branches.entry(next).or_default().push((rest, nanos));
            }
        }
        if by_counts && self.expanded.insert(function) {
            for next in self.counted_neighbours(function) {
                branches.entry(next).or_default();
            }
        }
        let mut branches: Vec<_> = (branches.into_iter())
            .map(|(next, paths)| (self.calls_between(function, next), next, paths))
            .collect();
        branches.sort_by_key(|&(calls, next, _)| (Reverse(calls), next));
        for (calls, next, paths) in branches {
            let child = self.build(next, &paths, depth - 1, by_counts && nanos == 0);
            node.children.push(Node { calls, ..child });
        }
        node.children.sort_by_key(|child| Reverse(child.nanos));
        node
    }

    fn counted_neighbours(&self, function: FunctionId) -> Vec<FunctionId> {
        let is_counted = |edge: &&Edge| edge.calls.is_some() && edge.caller != edge.callee;
        match self.direction {
            Direction::Callers => {
                let edges = self.incoming[function].iter().copied();
                edges.filter(is_counted).map(|edge| edge.caller).collect()
            }
            Direction::Callees => {
                let edges = self.profile.edges_from(function).iter();
                edges.filter(is_counted).map(|edge| edge.callee).collect()
            }
        }
    }

    fn calls_between(&self, parent: FunctionId, child: FunctionId) -> Option<u64> {
        let (caller, callee) = match self.direction {
            Direction::Callers => (child, parent),
            Direction::Callees => (parent, child),
        };
        let edges = self.profile.edges_from(caller);
        edges[edges.binary_search_by_key(&callee, |edge| edge.callee).ok()?].calls
    }
}

pub fn table(cells: &Cells, trees: &[Node], direction: Direction, limit: usize) -> Table {
    let title = match direction {
        Direction::Callers => "function and its callers",
        Direction::Callees => "function and its callees",
    };
    let table = Table::new([Right("total"), Right("seconds"), Right("calls"), Left(title)]);
    let mut printer = Printer { cells, table, limit, smallest_nanos: 0 };
    for root in trees.iter().take(limit) {
        printer.smallest_nanos = (root.nanos as f64 * SMALLEST_BRANCH) as u64;
        printer.table.separate();
        printer.add(root, "", "");
    }
    let left_out = trees.len().saturating_sub(limit);
    cells::more(&mut printer.table, left_out, "more match", "more matches");
    printer.table
}

struct Printer<'a> {
    cells: &'a Cells<'a>,
    table: Table,
    limit: usize,
    smallest_nanos: u64,
}

impl Printer<'_> {
    /// `prefix` comes before the node's name, and `indent` before its children's prefixes.
    fn add(&mut self, node: &Node, prefix: &str, indent: &str) {
        let is_root = prefix.is_empty();
        let function = self.cells.function(node.function);
        let [share, seconds] = self.cells.total(node.nanos);
        let name = format!("{prefix}{}", function.name);
        let row = self.table.row([share, seconds, cells::calls(node.calls), name]);
        self.cells.describe(row, function).tone(if is_root { Tone::Strong } else { Tone::Plain });

        let most_calls = node.children.iter().filter_map(|child| child.calls).max().unwrap_or(0);
        let is_large = |child: &&Node| match node.nanos {
            _ if is_root => true,
            0 => child.calls >= Some((most_calls as f64 * FEWEST_CALLS) as u64),
            _ => child.nanos >= self.smallest_nanos,
        };
        let shown = node.children.iter().take(self.limit).take_while(is_large).count();
        let (shown, rest) = node.children.split_at(shown);
        for (index, child) in shown.iter().enumerate() {
            let is_last = index + 1 == node.children.len();
            let (prefix, gap) = if is_last { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            self.add(child, &format!("{indent}{prefix}"), &format!("{indent}{gap}"));
        }
        if !shown.is_empty() && !rest.is_empty() {
            let nanos = rest.iter().map(|child| child.nanos).fold(0, u64::saturating_add);
            let [share, seconds] = self.cells.total(nanos);
            let text = format!("{indent}└─ … {} more", units::count(rest.len() as u64));
            self.table.row([share, seconds, String::new(), text]).tone(Tone::Faint);
        }
    }
}
