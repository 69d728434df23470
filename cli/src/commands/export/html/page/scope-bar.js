// The controls that choose the measure, the process and the thread, and the tabs of the lower card.

import { byId, keepingFocus, onSingleClick } from "./dom.js";
import { grouped, percent } from "./numbers.js";
import { EVERYTHING, processesLabel, threadsLabel } from "./scope.js";
import { balanceOf, spreadOver } from "./spread.js";
import { panesOf } from "./state.js";

/** @import { Dimension } from "./spread.js" */
/** @import { State } from "./state.js" */

/** A browser takes seconds to open a longer menu. The list in the lower card has them all. */
const LONGEST_MENU = 2000;

/**
 * @param {State} state
 * @param {boolean} wall
 */
export function chooseMeasure(state, wall) {
  if (!state.profile.run.watched) return;
  const leavesWaits = !wall && state.view.pane === "waits";
  state.choose({ metric: wall ? "wall" : "cpu", ...(leavesWaits && { pane: undefined }) });
}

/** @param {State} state */
export function startScopeBar(state) {
  const { run, options } = state.profile;
  const panes = panesOf(state.profile);
  byId("metric").hidden = !run.watched;
  byId("metric-cpu").addEventListener("click", () => chooseMeasure(state, false));
  byId("metric-wall").addEventListener("click", () => chooseMeasure(state, true));
  byId("idle").addEventListener("click", () => state.choose({ idle: !state.view.figures.scope.idle ? "1" : options.idle ? "0" : undefined }));
  byId("everything").addEventListener("click", () => state.choose(EVERYTHING));
  onSingleClick(byId("imbalance"), () => {
    state.choose({ pane: "processes" });
    byId("processes").focus();
  });
  const menus = [startMenu(state, "processes", "process"), startMenu(state, "threads", "thread")];
  const firstMenu = () => menus.find((menu) => !menu.hidden) ?? byId("flame");

  state.watch(["figures"], () => {
    const { scope } = state.view.figures;
    byId("metric-cpu").setAttribute("aria-pressed", String(!scope.wall));
    byId("metric-wall").setAttribute("aria-pressed", String(scope.wall));
    byId("idle").setAttribute("aria-pressed", String(scope.idle));
    keepingFocus(byId("scope"), firstMenu, () => {
      byId("idle").hidden = !scope.wall || !scope.idleThreads.includes(1);
      byId("everything").hidden = !scope.processes && !scope.threads;
      byId("scope").hidden = byId("everything").hidden && panes.length === 1;
    });
    byId("imbalance").textContent = imbalance(state);
    byId("imbalance").hidden = byId("imbalance").textContent === "";
  });
}

/**
 * @param {State} state
 * @returns {string}
 */
function imbalance(state) {
  const balance = balanceOf(state);
  const { members, slowest } = balance?.sets.find((set) => set.members.length > 1) ?? { members: [], slowest: null };
  if (!balance || slowest === null) return "";
  const mean = members.reduce((sum, member) => sum + balance.work[member], 0) / members.length;
  return `Slowest: ${state.profile.processes[slowest].label}, with ${(balance.work[slowest] / mean).toFixed(2)} × the mean work`;
}

/**
 * @param {State} state
 * @param {Dimension} dimension
 * @param {string} id
 * @returns {HTMLSelectElement}
 */
function startMenu(state, dimension, id) {
  const menu = /** @type {HTMLSelectElement} */ (byId(id));
  menu.hidden = !panesOf(state.profile).includes(dimension);
  if (menu.hidden) return menu;
  menu.addEventListener("change", () => {
    const split = state.view.split === dimension ? undefined : state.choices.split;
    const all = dimension === "threads" ? { thread: undefined } : EVERYTHING;
    if (menu.value === "merged" || menu.value === "split") state.choose({ ...all, split: menu.value === "split" ? dimension : split });
    else state.choose({ ...spreadOver(state, dimension).pick([Number(menu.value)]), split });
  });

  let filledFor = "";
  const show = () => {
    const { figures, split } = state.view;
    const picked = figures.scope[dimension];
    const several = picked && picked.length > 1 ? (dimension === "threads" ? threadsLabel : processesLabel)(state.profile, picked) : "";
    const spread = spreadOver(state, dimension);
    const key = `${spread.scope.key} ${several}`;
    const value = several ? "several" : (picked?.[0].toString() ?? (split === dimension ? "split" : "merged"));
    if (filledFor !== key || !menu.querySelector(`[value="${value}"]`)) menu.replaceChildren(...menuOptions(state, dimension, several));
    filledFor = key;
    menu.value = value;
    menu.classList.toggle("picked", picked !== null);
  };
  state.watch(["figures", "split"], show);
  // On a return to the page, a browser may put back what the menu showed once.
  addEventListener("pageshow", show);
  return menu;
}

/**
 * @param {State} state
 * @param {Dimension} dimension
 * @param {string} several What to call the picked ones, if there are several.
 * @returns {HTMLOptionElement[]}
 */
function menuOptions(state, dimension, several) {
  const spread = spreadOver(state, dimension);
  const { scope, time } = spread;
  const picked = new Set(state.view.figures.scope[dimension]);
  // The export's own filter may have left a thread no time.
  const hasTime = (/** @type {number} */ member) => time[member] + spread.waiting[member] > 0 || picked.has(member);
  const members = Array.from(spread.all.keys()).filter((member) => dimension === "processes" || (scope.keptThreads[member] && hasTime(member)));
  if (dimension === "threads") members.sort((a, b) => time[b] - time[a]);
  const listed = members.filter((member, place) => place < LONGEST_MENU || (!several && picked.has(member)));
  const options = listed.map((member) => {
    const isThread = dimension === "threads";
    const label = scope.processes ? spread.all[member].label : state.profile.labelOf(dimension, member);
    const isIdle = isThread && spread.leavesOut(member);
    return new Option(`${label} · ${isIdle ? "idle" : percent(time[member], spread.whole)}`, String(member));
  });
  const remarks = [[several, "several"], [listed.length < members.length ? `${grouped(members.length - listed.length)} more are in the list below` : "", "more"]];
  const inert = remarks.filter(([text]) => text).map(([text, value]) => Object.assign(new Option(text, value), { disabled: true }));
  return [new Option(`All ${dimension}, merged`, "merged"), new Option(`All ${dimension}, side by side`, "split"), ...inert, ...options];
}

/** @param {State} state */
export function startTabs(state) {
  const offered = panesOf(state.profile);
  const panes = { functions: "table", waits: "waits", processes: "processes", threads: "threads" };
  byId("tabs").classList.toggle("single", offered.length === 1);
  for (const [pane, id] of Object.entries(panes)) {
    const tab = byId(`tab-${pane}`);
    byId(`${id}-title`).hidden = !offered.includes(pane);
    // As with `rgmon report --waits`, the list of waits goes by wall time.
    tab.addEventListener("click", () => state.choose({ pane: pane === "functions" ? undefined : pane, ...(pane === "waits" && { metric: "wall" }) }));
    state.watch(["pane"], () => {
      tab.setAttribute("aria-pressed", String(state.view.pane === pane));
      keepingFocus(byId(id), () => byId(`tab-${state.view.pane}`), () => (byId(id).hidden = state.view.pane !== pane));
    });
  }
}
