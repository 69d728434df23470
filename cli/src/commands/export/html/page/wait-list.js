// Waiting by kind and caller, each with its targets and call paths, as `rgmon report --waits` lists it.

import { shareCell, waitCell } from "./cells.js";
import { appendSome, button, byId, element, keepingFocus } from "./dom.js";

/** @import { Figures } from "./figures.js" */
/** @import { Func, Wait } from "./profile.js" */
/** @import { State } from "./state.js" */

/**
 * @typedef {object} WaitGroup The waits of one kind that one of the user's functions made.
 * @property {string} kind
 * @property {Func} caller
 * @property {number} time
 * @property {Map<string, number>} targets The time for each.
 * @property {Map<string, number>} paths The same for each list of its callers' ids, from the innermost.
 */

const WAITS_AT_FIRST = 30;
const PARTS_AT_FIRST = 3;

/**
 * @param {Figures} figures
 * @param {(path: number[], wait: Wait) => boolean} isWanted
 * @returns {WaitGroup[]} The longest first.
 */
export function waitGroups(figures, isWanted) {
  /** @type {Map<string, WaitGroup>} */
  const groups = new Map();
  for (const { wait, path, time } of figures.waitingStacks()) {
    if (!isWanted(path, wait)) continue;
    const [caller, ...outer] = ownPath(path.map((id) => figures.profile.functions[id]));
    const [key, pathKey] = [`${wait.kind} ${caller.id}`, outer.map(({ id }) => id).join()];
    const group = groups.get(key) ?? { kind: wait.kind, caller, time: 0, targets: new Map(), paths: new Map() };
    groups.set(key, group);
    group.time += time;
    group.targets.set(wait.target, (group.targets.get(wait.target) ?? 0) + time);
    group.paths.set(pathKey, (group.paths.get(pathKey) ?? 0) + time);
  }
  return Array.from(groups.values()).sort((a, b) => b.time - a.time);
}

/**
 * @param {Map<string, number>} parts
 * @returns {[string, number][]}
 */
export function longestFirst(parts) {
  return Array.from(parts).sort((a, b) => b[1] - a[1] || a[0].localeCompare(b[0]));
}

/**
 * @param {Func[]} path From the function that waits to its outermost caller.
 * @returns {Func[]} Without the system's frames at either end: libc's way into the kernel, and its start-up.
 */
function ownPath(path) {
  const isOwn = path.map((func) => !func.isSystem);
  const isCut = path[path.length - 1].name === "[truncated]";
  const own = isOwn.includes(true) ? path.slice(isOwn.indexOf(true), isCut ? undefined : isOwn.lastIndexOf(true) + 1) : path;
  return own.filter((func, at) => func !== own[at - 1]);
}

/** @param {State} state */
export function startWaitList(state) {
  const pane = byId("waits");
  const draw = () => {
    const { figures, matches } = state.view;
    const groups = waitGroups(figures, (path, wait) => !matches || [wait.id, ...path].some((frame) => matches[frame]));
    pane.replaceChildren();
    appendSome(pane, groups, WAITS_AT_FIRST, (group) => waitSection(state, group));
    if (groups.length === 0) pane.append(element("p", { class: "empty" }, matches ? "No wait matches the search." : "Nothing waited."));
  };
  state.watch(["figures", "matches", "pane"], () => state.view.pane === "waits" && keepingFocus(pane, () => pane, draw));
}

/**
 * @param {State} state
 * @param {WaitGroup} group
 * @returns {HTMLElement}
 */
function waitSection(state, { kind, caller, time, targets, paths }) {
  const { figures } = state.view;
  /** @param {Func} func */
  const link = (func) => button({ class: "name step" }, () => state.select(func), func.label);
  /** @param {string} style @param {HTMLElement} subject @param {number} time */
  const entry = (style, subject, time) => element("div", { class: `entry ${style}` }, subject, shareCell(time, figures.whole, { waitKind: kind }));

  const [targetList, pathList] = [element("div", { class: "targets" }), element("div", { class: "paths" })];
  appendSome(targetList, targets.size === 1 && targets.has("") ? [] : longestFirst(targets), PARTS_AT_FIRST, ([target, time]) =>
    entry("part", element("span", { class: "name wraps" }, target || "no known target"), time),
  );
  appendSome(pathList, longestFirst(paths).filter(([ids]) => ids !== ""), PARTS_AT_FIRST, ([ids, time]) => {
    const links = ids.split(",").flatMap((id) => [" ← ", link(state.profile.functions[Number(id)])]);
    return entry("part", element("span", {}, ...links), time);
  });
  return element("section", { class: "wait-group" }, entry("", waitCell(kind, link(caller)), time), targetList, pathList);
}
