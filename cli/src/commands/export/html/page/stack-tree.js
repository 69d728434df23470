// The tree behind the flame graph. A node's children are worked out when first asked for, so
// that frames too narrow to draw cost nothing.

import { bisect } from "./digits.js";
import { isCounted } from "./scope.js";

/** @import { Figures } from "./figures.js" */
/** @import { Profile } from "./profile.js" */

/**
 * @typedef {object} TreeOptions
 * @property {boolean} bottomUp
 * @property {number | null} focus Only stacks through this function, starting at it.
 * @property {string} split "threads" or "processes" to put those side by side.
 * @property {boolean} foldsTrunk Whether a long run of frames that nearly all stacks share becomes one.
 */

/** @typedef {{ root: StackNode, folded: number[] }} Tree `folded` has the functions that FOLD stands for. */
/** @typedef {{ id: number, time: number, expand: () => Branch[] }} Branch A frame, and a way to those under it. */
/** @typedef {{ nodes: number[], times: number[] }} Stacks Each ends at a node of the profile's tree. */

/** Frames that are no function and no wait have negative ids. */
export const ROOT = -1;
export const FOLD = -2;

/** The trunk goes on while one frame has this much of the time. */
const TRUNK_SHARE = 0.95;
const TRUNK_FRAMES_KEPT = 3;
const SHORTEST_FOLD = 5;

/**
 * Turns the index of a thread or process into its frame's id, and back.
 * @param {number} index
 * @returns {number}
 */
export function columnFrame(index) {
  return -3 - index;
}

export class StackNode {
  #expand;
  /** @type {StackNode[] | null} */
  #children = null;

  /**
   * @param {Branch} branch
   * @param {StackNode | null} parent
   */
  constructor({ id, time, expand }, parent) {
    this.id = id;
    this.parent = parent;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    this.time = time;
    /** The time to the left of this node. */
    this.start = 0;
    this.#expand = expand;
  }

  /** @returns {StackNode[]} The widest first. */
  get children() {
    if (this.#children) return this.#children;
    this.#children = this.#expand().map((branch) => new StackNode(branch, this));
    this.#children.sort((a, b) => b.time - a.time || a.id - b.id);
    let start = this.start;
    for (const child of this.#children) {
      child.start = start;
      start += child.time;
    }
    return this.#children;
  }
}

/**
 * @param {Figures} figures
 * @param {TreeOptions} options
 * @returns {Tree}
 */
export function buildTree(figures, options) {
  const { bottomUp, focus, foldsTrunk } = options;
  const { root, merged } = grow(figures, options, () => true);
  const folded = foldsTrunk && !bottomUp && focus === null ? foldableTrunk(merged) : [];
  return { root: root(folded), folded };
}

/**
 * @param {Figures} figures
 * @param {TreeOptions} options
 * @param {(node: number) => boolean} isKept Whether to take the stacks that end at this node.
 * @returns {{ merged: Branch, root: (folded: number[]) => StackNode }} `merged` has no columns and no fold.
 */
function grow(figures, { bottomUp, focus, split }, isKept) {
  const { profile } = figures;
  const starts = focus === null ? null : focusNodes(profile, focus, bottomUp);
  /** @param {number} id @param {Stacks} stacks */
  const branch = (id, stacks) => (bottomUp ? growUp : growDown)(profile, id, stacks, starts);
  const merged = branch(ROOT, allStacks(figures, isKept));
  if (split === "") return { merged, root: (folded) => new StackNode(withFold(merged, folded), null) };
  const columns = () => Array.from(stacksByColumn(figures, split, isKept), ([index, stacks]) => branch(columnFrame(index), stacks)).filter(({ time }) => time > 0);
  return { merged, root: (folded) => new StackNode({ ...merged, expand: () => columns().map((column) => withFold(column, folded)) }, null) };
}

/**
 * @param {Figures} figures
 * @param {TreeOptions} options
 * @param {Uint8Array} matches
 * @param {StackNode} within A frame of the graph.
 * @param {number[]} folded
 * @returns {number} The time of those of its stacks in which the graph shows a matching frame.
 */
export function timeThrough(figures, options, matches, within, folded) {
  const { frame, parent } = figures.profile.tree;
  const { bottomUp, focus } = options;
  const starts = focus === null ? null : focusNodes(figures.profile, focus, bottomUp);
  // By node, the innermost matching node on its path, or 0.
  const innermost = new Int32Array(frame.length);
  for (let node = 1; node < frame.length; node++) innermost[node] = matches[frame[node]] ? node : innermost[parent[node]];
  /** @param {number} node */
  const showsMatch = (node) => (starts && bottomUp ? innermost[starts[node]] > 0 : innermost[node] >= (starts?.[node] ?? 1));

  // The same frame, in the graph of only those stacks.
  const path = [];
  for (let node = within; node.parent; node = node.parent) path.unshift(node.id);
  /** @type {StackNode | undefined} */
  let same = grow(figures, options, showsMatch).root(folded);
  for (const id of path) same = same?.children.find((child) => child.id === id);
  return same?.time ?? 0;
}

/**
 * @param {Profile} profile
 * @param {number} focus
 * @param {boolean} innermost Which of a recursive function's frames to take.
 * @returns {Int32Array} By node, the node on its path at which the graph starts, or 0.
 */
function focusNodes({ tree: { frame, parent } }, focus, innermost) {
  const starts = new Int32Array(frame.length);
  for (let node = 1; node < frame.length; node++) {
    const above = starts[parent[node]];
    starts[node] = frame[node] === focus && (innermost || above === 0) ? node : above;
  }
  return starts;
}

/**
 * @param {Figures} figures
 * @param {(node: number) => boolean} isKept
 * @returns {Stacks} Sorted by node.
 */
function allStacks({ own }, isKept) {
  /** @type {Stacks} */
  const stacks = { nodes: [], times: [] };
  own.forEach((time, node) => time > 0 && isKept(node) && addStack(stacks, node, time));
  return stacks;
}

/**
 * @param {Figures} figures
 * @param {string} split
 * @param {(node: number) => boolean} isKept
 * @returns {Map<number, Stacks>} By thread or process, each sorted by node.
 */
function stacksByColumn(figures, split, isKept) {
  const { samples, threads } = figures.profile;
  /** @type {Map<number, Stacks>} */
  const columns = new Map();
  samples.thread.forEach((thread, sample) => {
    if (!isCounted(figures.profile, figures.scope, sample) || !isKept(samples.node[sample])) return;
    addStack(stacksFor(columns, split === "threads" ? thread : threads[thread].process), samples.node[sample], figures.scope.times[sample]);
  });
  return columns;
}

/**
 * @param {Map<number, Stacks>} groups
 * @param {number} key
 * @returns {Stacks}
 */
function stacksFor(groups, key) {
  let stacks = groups.get(key);
  if (!stacks) groups.set(key, (stacks = { nodes: [], times: [] }));
  return stacks;
}

/**
 * Adds to the last stack if that ends at the same node.
 * @param {Stacks} stacks
 * @param {number} node
 * @param {number} time
 */
function addStack({ nodes, times }, node, time) {
  if (nodes[nodes.length - 1] === node) {
    times[times.length - 1] += time;
  } else {
    nodes.push(node);
    times.push(time);
  }
}

/**
 * The graph from callers to callees. Since the stacks are sorted, those through one node of the
 * profile's tree are next to each other. A frame is a list of such runs, three numbers each: the
 * node, the first stack, and the one after the last.
 * @param {Profile} profile
 * @param {number} rootId
 * @param {Stacks} stacks
 * @param {Int32Array | null} starts
 * @returns {Branch}
 */
function growDown({ tree: { frame, parent, end } }, rootId, { nodes, times }, starts) {
  const sums = new Float64Array(times.length + 1);
  times.forEach((time, at) => (sums[at + 1] = sums[at] + time));

  /**
   * @param {number[]} runs
   * @param {(above: number, leaf: number) => number} nextNode 0 if the stack goes no further.
   * @returns {Branch[]}
   */
  const branches = (runs, nextNode) => {
    /** @type {Map<number, number[]>} */
    const byFrame = new Map();
    for (let run = 0; run < runs.length; run += 3) {
      for (let first = runs[run + 1], last = runs[run + 2]; first < last; ) {
        const node = nextNode(runs[run], nodes[first]);
        const after = node === 0 || end[node] === node + 1 ? first + 1 : bisect(first + 1, last, (at) => nodes[at] < end[node]);
        if (node > 0 && !byFrame.get(frame[node])?.push(node, first, after)) byFrame.set(frame[node], [node, first, after]);
        first = after;
      }
    }
    return Array.from(byFrame, ([id, runs]) => {
      let time = 0;
      for (let run = 0; run < runs.length; run += 3) time += sums[runs[run + 2]] - sums[runs[run + 1]];
      return { id, time, expand: () => branches(runs, childTowards) };
    });
  };
  /** @param {number} above @param {number} leaf */
  const childTowards = (above, leaf) => {
    if (leaf === above) return 0;
    while (parent[leaf] !== above) leaf = parent[leaf];
    return leaf;
  };

  const top = branches([0, 0, nodes.length], starts ? (_, leaf) => starts[leaf] : childTowards);
  return { id: rootId, time: top.reduce((sum, { time }) => sum + time, 0), expand: () => top };
}

/**
 * The graph from callees to callers. Each level moves its stacks' ends one node outwards.
 * @param {Profile} profile
 * @param {number} rootId
 * @param {Stacks} all
 * @param {Int32Array | null} starts
 * @returns {Branch}
 */
function growUp({ tree: { frame, parent } }, rootId, all, starts) {
  /**
   * @param {Stacks} stacks
   * @param {Int32Array | null} moves By node, where a stack that ends there goes on.
   * @returns {Branch[]}
   */
  const branches = ({ nodes, times }, moves) => {
    /** @type {Map<number, Stacks>} */
    const byFrame = new Map();
    nodes.forEach((from, at) => {
      const node = moves ? moves[from] : from;
      if (node > 0) addStack(stacksFor(byFrame, frame[node]), node, times[at]);
    });
    return Array.from(byFrame, ([id, stacks]) => ({ id, time: stacks.times.reduce((a, b) => a + b), expand: () => branches(stacks, parent) }));
  };
  const time = all.times.reduce((sum, time, at) => (starts?.[all.nodes[at]] === 0 ? sum : sum + time), 0);
  return { id: rootId, time, expand: () => branches(all, starts) };
}

/**
 * @param {Branch} root
 * @returns {number[]}
 */
function foldableTrunk(root) {
  const trunk = [];
  /** @param {Branch} branch */
  const next = (branch) => branch.expand().find(({ time }) => time >= TRUNK_SHARE * root.time);
  for (let branch = next(root); branch; branch = next(branch)) trunk.push(branch.id);
  const foldable = trunk.slice(0, -TRUNK_FRAMES_KEPT);
  return foldable.length >= SHORTEST_FOLD ? foldable : [];
}

/**
 * Moves the stacks that start with all of `folded` under one frame, FOLD.
 * @param {Branch} root
 * @param {number[]} folded
 * @returns {Branch}
 */
function withFold(root, folded) {
  if (folded.length === 0) return root;
  const expand = () => {
    /** @type {Branch | undefined} */
    let last = root;
    for (const id of folded) last = last?.expand().find((branch) => branch.id === id);
    if (!last) return root.expand();
    const { time } = last;
    /** @type {(branch: Branch, depth: number) => Branch[]} */
    const rest = (branch, depth) =>
      branch.expand().flatMap((child) => {
        if (child.id !== folded[depth]) return child;
        return child.time > time ? { id: child.id, time: child.time - time, expand: () => rest(child, depth + 1) } : [];
      });
    return [{ ...last, id: FOLD }, ...rest(root, 0)];
  };
  return { ...root, expand };
}
