// The flame graph's zoom as the address holds it: the names of the frames from the top down.

import { FOLD } from "./stack-tree.js";

/** @import { FrameText } from "./flame-text.js" */
/** @import { Names } from "./names.js" */
/** @import { StackNode } from "./stack-tree.js" */

const FOLD_NAME = "...";
/** How many frames are tried in the search for one that is not right under the last. */
const MOST_FRAMES_TRIED = 50_000;

/**
 * @param {StackNode} node
 * @param {FrameText} text
 * @param {Names} names
 * @returns {string}
 */
function frameKey(node, text, names) {
  const func = text.func(node);
  if (func) return names.keyOf(func);
  return node.id === FOLD ? FOLD_NAME : text.name(node);
}

/**
 * @param {StackNode} node
 * @param {FrameText} text
 * @param {Names} names
 * @returns {string} A name on each line. Empty for the root.
 */
export function zoomPath(node, text, names) {
  const path = [];
  for (; node.parent; node = node.parent) path.push(frameKey(node, text, names));
  return path.reverse().join("\n");
}

/**
 * Another export may hide some frames of the path, or have more between them. So a name that is
 * missing is passed over, unless it is the last.
 * @param {StackNode} root
 * @param {string} path
 * @param {FrameText} text
 * @param {Names} names
 * @returns {StackNode | null}
 */
export function findZoom(root, path, text, names) {
  /** @param {StackNode} from @param {string} key */
  const childOf = (from, key) => from.children.find((child) => frameKey(child, text, names) === key);
  /** @param {StackNode} from @param {string} key */
  const descendantOf = (from, key) => {
    const ids = new Set(names.find(key).map(({ id }) => id));
    return nearest(from, (node) => ids.has(node.id) || (!text.func(node) && text.name(node) === key));
  };
  const keys = path === "" ? [] : path.split("\n");
  /** @type {StackNode | undefined} */
  let exact = root;
  for (const key of keys) exact &&= childOf(exact, key);
  if (exact) return exact;

  let node = root;
  let isFound = false;
  for (const key of keys) {
    const next = childOf(node, key) ?? descendantOf(node, key);
    isFound = next !== undefined;
    node = next ?? node;
  }
  return isFound ? node : null;
}

/**
 * @param {StackNode} from
 * @param {(node: StackNode) => boolean} isWanted
 * @returns {StackNode | undefined} The widest wanted frame in the first row below that has any.
 */
function nearest(from, isWanted) {
  for (let [row, tried] = [from.children, 0]; row.length > 0; row = row.flatMap((node) => node.children)) {
    const wanted = row.filter(isWanted);
    if (wanted.length > 0) return wanted.reduce((widest, node) => (node.time > widest.time ? node : widest));
    if ((tried += row.length) > MOST_FRAMES_TRIED) break;
  }
  return undefined;
}
