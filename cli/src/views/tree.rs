//! The trees of `--callers` and `--callees`: one function's neighbours, several levels deep.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::cells::{self, Cells};
use crate::model::{Edge, Frame, FunctionId, Profile, StartUp};
use crate::text::Column::{Left, Right};
use crate::text::{Table, Tone, units};

const LEGEND: &str = "Time is that of the path from the top of the tree. Calls are all those \
    between a function and its parent in the tree, on any path.";

const INLINED_LEGEND: &str =
    "Below an inlined function, calls are those that it made from inside that caller.";

/// Below the first level, a branch is shown if it has this share of the root's time.
const SMALLEST_BRANCH: f64 = 0.01;
/// It is also shown if it has this share of the calls of all its siblings. Under a node with no
/// time, the share is of the calls of its busiest sibling.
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
    /// The counted neighbours that are not among `children`, since they are elsewhere in the tree:
    /// how many they are, and their calls.
    elsewhere: (usize, u64),
    /// In a tree of callers: the calls from functions that a filter has taken out.
    filtered_calls: u64,
    /// Its parent is inlined into it, and `calls` are those that the parent made there.
    holds_parent: bool,
    /// It has enough time or calls for a row of its own.
    is_large: bool,
}

impl Node {
    /// The calls to or from neighbours that are not among `children`, but for recursion.
    pub fn other_calls(&self) -> u64 {
        self.elsewhere.1.saturating_add(self.filtered_calls)
    }
}

/// Builds trees of callers or callees for one profile.
pub struct TreeBuilder<'a> {
    profile: &'a Profile,
    direction: Direction,
    /// With this, callers end at the program's own entry.
    start_up: Option<&'a StartUp>,
    incoming: Vec<Vec<&'a Edge>>,
    /// Where there are no samples to follow, the counts are followed from each function only once,
    /// or the tree could grow without end. This has the number of levels for which that was done.
    /// The key's flag keeps branches that are shown from missing out for ones that are not.
    expanded: HashMap<(FunctionId, bool), usize>,
    /// The root's time.
    whole_nanos: u64,
    /// The number of levels below the root.
    depth: usize,
}

/// The rest of a stack from some frame on, with its time; or likewise of an inlined call site's
/// frames, with its calls.
#[derive(Clone, Copy)]
struct Path<'a> {
    functions: &'a [FunctionId],
    nanos: u64,
    calls: u64,
}

/// By the function that they call: each one's functions, innermost first, and its calls.
type InlinedSites = HashMap<FunctionId, Vec<(Vec<FunctionId>, u64)>>;

fn inlined_sites(profile: &Profile) -> InlinedSites {
    let mut sites = InlinedSites::default();
    for site in profile.call_sites.iter().filter(|site| !site.holders.is_empty()) {
        let functions = site.caller.iter().chain(&site.holders).map(|frame| frame.function);
        if site.caller.is_some_and(|caller| caller.function != site.callee) {
            sites.entry(site.callee).or_default().push((functions.collect(), site.calls));
        }
    }
    sites
}

impl<'a> TreeBuilder<'a> {
    pub fn new(profile: &'a Profile, direction: Direction, start_up: Option<&'a StartUp>) -> Self {
        let incoming = profile.edges_by_callee();
        Self {
            profile,
            direction,
            start_up: start_up.filter(|_| direction == Direction::Callers),
            incoming,
            expanded: HashMap::default(),
            whole_nanos: 0,
            depth: 0,
        }
    }

    /// One tree for each of `roots`, with up to `depth` levels below the root.
    pub fn trees(&mut self, roots: &[FunctionId], depth: usize) -> Vec<Node> {
        let stacks: Vec<_> =
            (0..self.profile.stacks.len()).map(|it| self.functions_of(it)).collect();
        let is_of_callers = self.direction == Direction::Callers;
        let sites = if is_of_callers { inlined_sites(self.profile) } else { HashMap::default() };
        // Starting at a root's first appearance counts each stack once.
        let mut paths: HashMap<_, (Vec<Path>, _)> =
            roots.iter().map(|&root| (root, (Vec::new(), None))).collect();
        for (index, (functions, own)) in stacks.iter().enumerate() {
            for (start, function) in functions.iter().enumerate() {
                if let Some((paths, last_stack)) = paths.get_mut(function)
                    && last_stack.replace(index) != Some(index)
                {
                    let end = if start < *own { *own } else { functions.len() };
                    let nanos = self.profile.stacks[index].nanos;
                    paths.push(Path { functions: &functions[start + 1..end], nanos, calls: 0 });
                }
            }
        }
        // A root that is inlined may have neither samples nor calls.
        for (functions, _) in sites.values().flatten() {
            for (start, function) in functions.iter().enumerate() {
                let path = Path { functions: &functions[start + 1..], nanos: 0, calls: 0 };
                paths.get_mut(function).into_iter().for_each(|(paths, _)| paths.push(path));
            }
        }
        let build = |&root: &FunctionId| {
            let paths = &paths[&root].0;
            self.expanded.clear();
            (self.whole_nanos, self.depth) = (time_of(paths), depth);
            Node {
                calls: self.profile.functions[root].calls,
                ..self.build(root, paths, &sites, depth, true)
            }
        };
        roots.iter().map(build).collect()
    }

    /// A stack's functions in the tree's direction, and how many come before its start-up frames.
    fn functions_of(&self, stack: usize) -> (Vec<FunctionId>, usize) {
        let frames = &self.profile.stacks[stack].frames;
        let own = &frames[..frames.len() - self.start_up.map_or(0, |it| it.depths[stack])];
        let is_recursion = |a: &Frame, b: &Frame| a.function == b.function;
        let mut functions: Vec<_> =
            frames.chunk_by(is_recursion).map(|it| it[0].function).collect();
        if self.direction == Direction::Callees {
            functions.reverse();
        }
        (functions, own.chunk_by(is_recursion).count())
    }

    /// The subtree of `function`, from the `paths` that go on from it and from the counted calls.
    fn build(
        &mut self,
        function: FunctionId,
        paths: &[Path],
        sites: &InlinedSites,
        depth: usize,
        is_large: bool,
    ) -> Node {
        let (nanos, children) = (time_of(paths), Vec::new());
        let mut node = Node {
            function,
            nanos,
            calls: None,
            children,
            elsewhere: (0, 0),
            filtered_calls: 0,
            holds_parent: false,
            is_large,
        };
        if depth == 0 {
            return node;
        }
        if self.direction == Direction::Callers {
            node.filtered_calls = self.profile.filtered_calls(function, &self.incoming[function]);
        }
        let mut counted = self.counted_neighbours(function);
        let mut own_sites = sites.get(&function);
        let calls = counted.iter().filter_map(|&next| self.calls_between(function, next));
        let counted_calls = cells::sum(calls);
        if nanos == 0 {
            let levels = self.expanded.entry((function, is_large)).or_default();
            if *levels >= depth {
                node.elsewhere = (std::mem::take(&mut counted).len(), counted_calls);
                own_sites = None;
            }
            *levels = depth.max(*levels);
        }

        let mut branches: HashMap<FunctionId, Vec<Path>> =
            counted.into_iter().map(|next| (next, Vec::new())).collect();
        let own_sites = own_sites.into_iter().flatten();
        let own_paths =
            own_sites.map(|&(ref functions, calls)| Path { functions, nanos: 0, calls });
        for path in paths.iter().copied().chain(own_paths) {
            if let Some((&next, functions)) = path.functions.split_first() {
                branches.entry(next).or_default().push(Path { functions, ..path });
            }
        }
        let mut branches: Vec<_> = (branches.into_iter())
            .map(|(next, paths)| {
                let inside = Some(cells::sum(paths.iter().map(|it| it.calls))).filter(|it| *it > 0);
                let counted = self.calls_between(function, next);
                (counted.or(inside), counted.is_none() && inside.is_some(), next, paths)
            })
            .collect();
        branches.sort_by_key(|&(calls, _, next, _)| (Reverse(calls), next));
        let calls = branches.iter().filter_map(|branch| branch.0);
        let (all_calls, most_calls) = (cells::sum(calls.clone()), calls.max().unwrap_or(0));
        let least_nanos = (self.whole_nanos as f64 * SMALLEST_BRANCH).max(1.0);
        let least_calls = FEWEST_CALLS * if nanos == 0 { most_calls } else { all_calls } as f64;
        for (calls, holds_parent, next, paths) in branches {
            let stands_out = depth == self.depth
                || time_of(&paths) as f64 >= least_nanos
                || calls.is_some_and(|calls| calls as f64 >= least_calls);
            let child = self.build(next, &paths, sites, depth - 1, is_large && stands_out);
            node.children.push(Node { calls, holds_parent, ..child });
        }
        node.children.sort_by_key(|child| Reverse(child.nanos));
        node
    }

    fn counted_neighbours(&self, function: FunctionId) -> Vec<FunctionId> {
        let is_counted = |edge: &&Edge| edge.calls.is_some() && edge.caller != edge.callee;
        match self.direction {
            Direction::Callers => {
                let edges = self.incoming[function].iter().copied();
                let starts = |id: FunctionId| self.start_up.is_some_and(|it| it.functions[id]);
                let callers = edges.filter(is_counted).map(|edge| edge.caller);
                callers.filter(|&caller| starts(function) || !starts(caller)).collect()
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

fn time_of(paths: &[Path]) -> u64 {
    cells::sum(paths.iter().map(|path| path.nanos))
}

pub fn table(cells: &Cells, trees: &[Node], direction: Direction, limit: usize) -> Table {
    let title = match direction {
        Direction::Callers => "function and its callers",
        Direction::Callees => "function and its callees",
    };
    let table = Table::new([Right("total"), Right("seconds"), Right("calls"), Left(title)]);
    let mut printer = Printer { cells, table, direction, limit };
    let (shown, rest) = cells::cut(trees, limit);
    for root in shown {
        printer.table.separate();
        printer.add(root, root.function, "", "");
    }
    // One match may call another, so their times have no share of the whole.
    let [_, seconds] = cells.total(cells::sum(rest.iter().map(|root| root.nanos)));
    let calls = cells::calls(cells::sum_of_calls(rest.iter().map(|root| root.calls)));
    cells::more(&mut printer.table, [String::new(), seconds, calls], rest.len(), "match");
    printer.table
}

struct Printer<'a> {
    cells: &'a Cells<'a>,
    table: Table,
    direction: Direction,
    limit: usize,
}

/// A row for what has no branch of its own.
struct Rest {
    nanos: u64,
    calls: Option<u64>,
    text: String,
}

impl Printer<'_> {
    /// `prefix` comes before the node's name, and `indent` before its children's prefixes. Of the
    /// node and its parent, `callee` is the one that is called.
    fn add(&mut self, node: &Node, callee: FunctionId, prefix: &str, indent: &str) {
        let is_root = prefix.is_empty();
        self.cells.explain_if(!is_root && node.calls.is_some(), LEGEND);
        self.cells.explain_if(node.holds_parent, INLINED_LEGEND);
        let function = self.cells.function(node.function);
        let [share, seconds] = self.cells.total(node.nanos);
        let name = format!("{prefix}{}", function.name);
        let row = self.table.row([
            share,
            seconds,
            self.cells.calls_from_caller(callee, node.calls),
            name,
        ]);
        self.cells.describe(row, function).tone(if is_root { Tone::Strong } else { Tone::Plain });

        let (shown, left_out) = self.choose(node);
        let rests = self.rests(node, &left_out, is_root);
        let mut rows_left = shown.len() + rests.len();
        let mut next_prefix = || {
            rows_left -= 1;
            let drawn = if rows_left == 0 { ["└─ ", "   "] } else { ["├─ ", "│  "] };
            drawn.map(|lines| format!("{indent}{lines}"))
        };
        for child in shown {
            let [prefix, indent] = next_prefix();
            let callee = match self.direction {
                Direction::Callers => node.function,
                Direction::Callees => child.function,
            };
            self.add(child, callee, &prefix, &indent);
        }
        for Rest { nanos, calls, text } in rests {
            let ([share, seconds], [prefix, _]) = (self.cells.total(nanos), next_prefix());
            self.table.row([share, seconds, cells::calls(calls), prefix + &text]).tone(Tone::Faint);
        }
    }

    /// The children that get a branch, and the others. If there are too many large ones, those with
    /// the greatest share of the time or of the calls are taken.
    fn choose<'n>(&self, node: &'n Node) -> (Vec<&'n Node>, Vec<&'n Node>) {
        let all_calls = cells::sum(node.children.iter().filter_map(|child| child.calls));
        let share = |part: u64, whole: u64| part as f64 / whole.max(1) as f64;
        let weight = |child: &Node| {
            share(child.nanos, node.nanos).max(share(child.calls.unwrap_or(0), all_calls))
        };
        let (mut shown, mut left_out): (Vec<&Node>, Vec<&Node>) =
            node.children.iter().partition(|child| child.is_large);
        if shown.len() > self.limit {
            shown.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
            left_out.extend(shown.split_off(self.limit));
            shown.sort_by_key(|child| Reverse(child.nanos));
        }
        (shown, left_out)
    }

    fn rests(&self, node: &Node, left_out: &[&Node], is_root: bool) -> Vec<Rest> {
        let mut rests = Vec::new();
        let (count_elsewhere, calls_elsewhere) = node.elsewhere;
        if let count @ 1.. = left_out.len() + count_elsewhere {
            let calls = left_out.iter().map(|child| child.calls);
            rests.push(Rest {
                nanos: cells::sum(left_out.iter().map(|child| child.nanos)),
                calls: cells::sum_of_calls(
                    calls.chain([Some(calls_elsewhere).filter(|it| *it > 0)]),
                ),
                text: format!("… {} more", units::count(count as u64)),
            });
        }
        let of_children = cells::sum(node.children.iter().map(|child| child.nanos));
        if self.direction == Direction::Callers && of_children > 0 && of_children < node.nanos {
            let text = "… as the outermost function".into();
            rests.push(Rest { nanos: node.nanos - of_children, calls: None, text });
        }
        let mut add_calls = |calls: u64, text: &str| {
            rests.extend((calls > 0).then(|| Rest {
                nanos: 0,
                calls: Some(calls),
                text: text.into(),
            }));
        };
        add_calls(node.filtered_calls, cells::FILTERED_OUT);
        // Only the root's row has all its calls, and so the recursive ones.
        if is_root && self.direction == Direction::Callers {
            add_calls(self.cells.function(node.function).recursive_calls, "… itself");
        }
        rests
    }
}
