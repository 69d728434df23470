// Waiting by kind and target, each with its main callers, as `rgmon report --waits` lists it.

import { shareCell, waitCell } from "./cells.js";
import { appendSome, button, byId, element, keepingFocus } from "./dom.js";

/** @import { Figures } from "./figures.js" */
/** @import { Func, Wait } from "./profile.js" */
/** @import { State } from "./state.js" */

/** @typedef {{ wait: Wait, time: number, paths: { functions: Func[], time: number }[] }} WaitGroup */

const WAITS_AT_FIRST = 30;
const PATHS_AT_FIRST = 3;

/**
 * @param {Figures} figures
 * @param {(path: number[], wait: Wait) => boolean} isWanted
 * @returns {WaitGroup[]} The longest first.
 */
export function waitGroups(figures, isWanted) {
  /** @type {Map<Wait, Map<string, WaitGroup["paths"][0]>>} */
  const byWait = new Map();
  for (const { wait, path, time } of figures.waitingStacks()) {
    if (!isWanted(path, wait)) continue;
    const functions = ownPath(path.map((id) => figures.profile.functions[id]));
    const key = functions.map(({ id }) => id).join();
    const paths = byWait.get(wait) ?? new Map();
    byWait.set(wait, paths.set(key, { functions, time: time + (paths.get(key)?.time ?? 0) }));
  }
  const groups = Array.from(byWait, ([wait, byPath]) => {
    const paths = Array.from(byPath.values()).sort((a, b) => b.time - a.time);
    return { wait, paths, time: paths.reduce((sum, { time }) => sum + time, 0) };
  });
  return groups.sort((a, b) => b.time - a.time || a.wait.id - b.wait.id);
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
function waitSection(state, { wait, time, paths }) {
  const { figures } = state.view;
  const heading = element("div", { class: "entry" }, waitCell(wait.kind, wait.target), shareCell(figures, time, figures.whole, wait.kind));
  const section = element("section", { class: "wait-group" }, heading);
  appendSome(section, paths, PATHS_AT_FIRST, ({ functions, time }) => {
    const links = functions.flatMap((func) => [" ← ", button({ class: "name step" }, () => state.select(func), func.name)]);
    return element("div", { class: "entry path" }, element("span", {}, ...links.slice(1)), shareCell(figures, time, figures.whole, wait.kind));
  });
  return section;
}
