// The tree behind the flame graph. A node's children are worked out when first asked for, so
// that frames too narrow to draw cost nothing.

/** @import { Stack } from "./profile.js" */

/**
 * @typedef {object} TreeOptions
 * @property {boolean} bottomUp
 * @property {number | null} focus Only stacks through this function, starting at it.
 * @property {number | "merged" | "split"} threads One thread, all as one, or all side by side.
 * @property {boolean} foldsTrunk Whether a long run of frames that nearly all stacks share becomes one.
 */

/** @typedef {{ root: StackNode, folded: number[] }} Tree `folded` has the functions that FOLD stands for. */

/** Frames that are no function have negative ids. */
export const ROOT = -1;
export const FOLD = -2;

/** The trunk goes on while one frame has this much of the time. */
const TRUNK_SHARE = 0.95;
const TRUNK_FRAMES_KEPT = 3;
const SHORTEST_FOLD = 5;

/**
 * Turns a thread's index into its frame's id, and back.
 * @param {number} index
 * @returns {number}
 */
export function threadFrame(index) {
  return -3 - index;
}

export class StackNode {
  /** @type {Stack[]} */
  #stacks;
  /** @type {StackNode[] | null} */
  #children = null;

  /**
   * @param {number} id A function, ROOT, FOLD or a thread's frame.
   * @param {StackNode | null} parent
   * @param {Stack[]} stacks All that pass through this node.
   */
  constructor(id, parent, stacks) {
    this.id = id;
    this.parent = parent;
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
    this.time = stacks.reduce((sum, stack) => sum + stack.time, 0);
    /** The time to the left of this node. */
    this.start = 0;
    this.#stacks = stacks;
  }

  /** @returns {StackNode[]} The widest first. */
  get children() {
    if (this.#children) return this.#children;
    /** @type {Map<number, Stack[]>} */
    const groups = new Map();
    for (const stack of this.#stacks) {
      if (stack.frames.length <= this.depth) continue;
      const id = stack.frames[this.depth];
      const group = groups.get(id);
      if (group) group.push(stack);
      else groups.set(id, [stack]);
    }
    this.#children = Array.from(groups, ([id, stacks]) => new StackNode(id, this, stacks));
    this.#children.sort((a, b) => b.time - a.time || a.id - b.id);
    let start = this.start;
    for (const child of this.#children) {
      child.start = start;
      start += child.time;
    }
    return this.#children;
  }

  /**
   * @param {(id: number) => boolean} matches
   * @returns {number} The time of the stacks that hold a matching frame.
   */
  timeThrough(matches) {
    return this.#stacks.reduce((sum, { frames, time }) => sum + (frames.some(matches) ? time : 0), 0);
  }

  /** @returns {number} The time of the stacks that end here. */
  get self() {
    return this.children.reduce((rest, child) => rest - child.time, this.time);
  }
}

/**
 * @param {Stack[]} stacks
 * @param {TreeOptions} options
 * @returns {Tree}
 */
export function buildTree(stacks, { bottomUp, focus, threads, foldsTrunk }) {
  const shown = [];
  for (const { frames: all, thread, time } of stacks) {
    if (typeof threads === "number" && thread !== threads) continue;
    let frames = bottomUp ? all.slice().reverse() : all;
    if (focus !== null) {
      const first = frames.indexOf(focus);
      if (first < 0) continue;
      frames = frames.slice(first);
    }
    shown.push({ frames, thread, time });
  }
  const folded = foldsTrunk && !bottomUp && focus === null ? foldableTrunk(shown) : [];
  for (const stack of shown) {
    if (folded.length > 0 && folded.every((id, depth) => stack.frames[depth] === id)) {
      stack.frames = [FOLD, ...stack.frames.slice(folded.length)];
    }
    if (threads === "split") stack.frames = [threadFrame(stack.thread), ...stack.frames];
  }
  return { root: new StackNode(ROOT, null, shown), folded };
}

/**
 * @param {Stack[]} stacks
 * @returns {number[]}
 */
function foldableTrunk(stacks) {
  const root = new StackNode(ROOT, null, stacks);
  const trunk = [];
  for (let [node] = root.children; node?.time >= TRUNK_SHARE * root.time; [node] = node.children) {
    trunk.push(node.id);
  }
  const foldable = trunk.slice(0, -TRUNK_FRAMES_KEPT);
  return foldable.length >= SHORTEST_FOLD ? foldable : [];
}
