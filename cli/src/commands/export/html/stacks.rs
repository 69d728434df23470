//! All stacks as one tree, and the time that each thread spent at its nodes.

use rgmon_common::sample::Kernel;
use serde::Serialize;

use super::digits::Digits;
use super::numbering::Numbering;
use super::times::Timeline;
use crate::interner::Interner;
use crate::model::{Occupation, Profile, Stack, State, Wait};

/// The kinds of sample, as `page/profile.js` has them.
const ORDINARY: u8 = 0;
const PROFILER: u8 = 1;
const MAIN_WAIT: u8 = 2;

/// The nodes in preorder, from the root, which has no frame. A frame is a function or, in the
/// numbers after those, a wait.
#[derive(Default, Serialize)]
pub struct Tree {
    depth: Digits,
    frame: Digits,
    line: Digits,
}

/// Sorted by node.
#[derive(Default, Serialize)]
pub struct Samples {
    node: Digits,
    thread: Digits,
    kind: Digits,
    kernel: Digits,
    occupation: Digits,
    time: Digits,
}

/// A node's parent, frame and line. The root is 0, and the others count from 1.
type Node = (usize, usize, Option<usize>);

/// Also gives the waits, in the order of their frames. `timeline` gets a list for each sample.
pub fn pack<'a>(
    profile: &'a Profile,
    numbering: &Numbering,
    timeline: &mut Option<Timeline>,
) -> (Tree, Samples, Vec<&'a Wait>) {
    let mut kinds = vec![ORDINARY; profile.stacks.len()];
    for &stack in profile.threads.iter().flat_map(|thread| &thread.idle_stacks) {
        kinds[stack] = MAIN_WAIT;
    }
    let of_profiler = profile.profiler_stacks.iter().map(|stack| (stack, PROFILER));

    let (mut nodes, mut waits) = (Interner::<Node>::default(), Interner::default());
    let mut node_of = |stack: &'a Stack| {
        let frames = stack.frames.iter().rev();
        let frames =
            frames.map(|frame| (numbering.function(frame.function), numbering.line(frame)));
        let wait = match &stack.state {
            State::Waiting(wait) => Some((profile.functions.len() + waits.add(wait), None)),
            _ => None,
        };
        frames.chain(wait).fold(0, |parent, (frame, line)| 1 + nodes.add((parent, frame, line)))
    };
    let mut rows: Vec<_> = (profile.stacks.iter().zip(kinds).chain(of_profiler))
        .map(|(stack, kind)| ((node_of(stack), stack.thread, kind, codes_of(stack)), stack))
        .collect();

    let (tree, places) = in_preorder(&nodes.into_values());
    rows.iter_mut().for_each(|((node, ..), _)| *node = places[*node]);
    rows.sort_unstable_by_key(|row| row.0);
    let mut samples = Samples::default();
    for same in rows.chunk_by(|first, second| first.0 == second.0) {
        let (node, thread, kind, [kernel, occupation]) = same[0].0;
        samples.node.push_ascending(node);
        samples.thread.push_index(thread);
        samples.kind.push(kind.into());
        samples.kernel.push(kernel.into());
        samples.occupation.push(occupation.into());
        samples.time.push(same.iter().map(|row| row.1.nanos).fold(0, u64::saturating_add));
        if let Some(timeline) = timeline {
            timeline.push_list(same.iter().flat_map(|row| row.1.times.spans()));
        }
    }
    (tree, samples, waits.into_values())
}

/// Where in the kernel it was, and whether it was work, as `page/profile.js` has them.
fn codes_of(stack: &Stack) -> [u8; 2] {
    let kernel = match stack.sampling.kernel {
        None => 0,
        Some(Kernel::Call) => 1,
        Some(Kernel::Fault) => 2,
    };
    let occupation = match stack.occupation {
        Occupation::Work => 0,
        Occupation::Mpi => 1,
        Occupation::Idle => 2,
    };
    [kernel, occupation]
}

/// The tree, and the place in it of each node.
fn in_preorder(nodes: &[Node]) -> (Tree, Vec<usize>) {
    let mut children = vec![Vec::new(); nodes.len() + 1];
    (1..).zip(nodes).for_each(|(node, &(parent, ..))| children[parent].push(node));
    let (mut tree, mut places) = (Tree::default(), vec![0; children.len()]);
    let (mut pending, mut place) = (vec![(0, 0)], 0);
    while let Some((node, depth)) = pending.pop() {
        let content = usize::checked_sub(node, 1).map(|index| nodes[index]);
        tree.depth.push_index(depth);
        tree.frame.push_optional(content.map(|(_, frame, _)| frame));
        tree.line.push_optional(content.and_then(|(.., line)| line));
        places[node] = place;
        place += 1;
        pending.extend(children[node].iter().map(|&child| (child, depth + 1)));
    }
    (tree, places)
}
