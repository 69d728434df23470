// Starts the panes, and handles what belongs to none of them: theme, search and keys.

import { Details } from "./details.js";
import { byId, hasModifier } from "./dom.js";
import { refitTexts } from "./fitted.js";
import { FlameGraph } from "./flame.js";
import { startMasthead } from "./masthead.js";
import { Profile } from "./profile.js";
import { chooseMeasure, startScopeBar, startTabs } from "./scope-bar.js";
import { startSplitter } from "./splitter.js";
import { startSpreadList } from "./spread-list.js";
import { State } from "./state.js";
import { Strip } from "./strip.js";
import { FunctionTable } from "./table.js";
import { startWaitList } from "./wait-list.js";

/**
 * @param {State} state
 * @param {() => void} onChange
 */
function startTheme(state, onChange) {
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  const systemTheme = () => (prefersDark.matches ? "dark" : "light");
  const { dataset } = document.documentElement;
  const show = () => {
    dataset.theme = state.view.theme || systemTheme();
    onChange();
  };
  state.watch(["theme"], show);
  prefersDark.addEventListener("change", show);
  byId("theme").addEventListener("click", () => {
    const theme = dataset.theme === "dark" ? "light" : "dark";
    state.choose({ theme: theme === systemTheme() ? undefined : theme });
  });
}

/**
 * @param {State} state
 * @param {() => void} goToFirstMatch
 * @returns {HTMLInputElement}
 */
function startSearch(state, goToFirstMatch) {
  const box = /** @type {HTMLInputElement} */ (byId("search"));
  const show = () => box.value === state.view.search || (box.value = state.view.search);
  state.watch(["search"], show);
  addEventListener("pageshow", show);
  box.addEventListener("input", () => state.choose({ search: box.value }, "typing"));
  box.addEventListener("blur", () => state.endGesture("typing"));
  box.addEventListener("keydown", (event) => {
    if (event.isComposing || (event.key !== "Enter" && event.key !== "ArrowDown")) return;
    goToFirstMatch();
    event.preventDefault();
  });
  return box;
}

/** @param {Record<string, (() => void) | undefined>} actions By key, in lower case. */
function startShortcuts(actions) {
  const help = /** @type {HTMLDialogElement} */ (byId("help"));
  byId("show-help").addEventListener("click", () => help.showModal());
  addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof HTMLInputElement;
    if (help.open || hasModifier(event) || (isTyping && event.key !== "Escape")) return;
    const action = actions[event.key.toLowerCase()];
    if (!action) return;
    action();
    event.preventDefault();
  });
}

function main() {
  const state = new State(new Profile(JSON.parse(byId("profile").textContent)));
  startSplitter();
  startScopeBar(state);
  startTabs(state);
  const flame = new FlameGraph(state);
  const strip = state.profile.timeline && new Strip(state, state.profile.timeline);
  startTheme(state, () => {
    flame.restyle();
    strip?.redraw();
  });
  const table = new FunctionTable(state);
  startWaitList(state);
  startSpreadList(state, "processes");
  startSpreadList(state, "threads");
  const details = new Details(state);
  startMasthead(state);
  const resizes = new ResizeObserver(refitTexts);
  for (const place of document.querySelectorAll(".subject, .scroller, #details")) resizes.observe(place);
  const enterTable = () => {
    state.choose({ pane: undefined }, "key");
    byId("table").focus();
  };
  const search = startSearch(state, () => {
    enterTable();
    table.selectBestMatch();
  });
  startShortcuts({
    "/": () => {
      search.focus();
      search.select();
    },
    "?": () => byId("show-help").click(),
    1: () => byId("flame").focus(),
    2: enterTable,
    3: () => details.enter(),
    d: () => byId("theme").click(),
    f: () => state.toggleFocus(),
    h: () => details.goToNextHottestLine(),
    i: () => flame.invert(),
    s: () => table.sortByNext(),
    t: () => byId("strip").focus(),
    w: () => chooseMeasure(state, !state.view.figures.scope.wall),
    escape: () => {
      if (search.value === "" && document.activeElement !== search) return flame.stepBack();
      search.blur();
      state.choose({ search: undefined });
    },
  });
}

main();
