// Starts the panes, and handles what belongs to none of them: masthead, theme, address and keys.

import { fact } from "./cells.js";
import { Details } from "./details.js";
import { byId, element, hasModifier } from "./dom.js";
import { FlameGraph } from "./flame.js";
import { compact, duration, grouped, percent } from "./numbers.js";
import { Profile } from "./profile.js";
import { findFunctions } from "./search.js";
import { startSplitter } from "./splitter.js";
import { State } from "./state.js";
import { FunctionTable } from "./table.js";

/** @import { Packed } from "./profile.js" */

/** Browsers limit how often the address may change, and a held key selects faster. */
const ADDRESS_DELAY_MILLISECONDS = 300;

/** @param {Packed} packed */
function drawMasthead({ command, origin, facts, profiler, notes, estimated }) {
  document.body.classList.toggle("estimated", estimated);
  document.title = `${command} · rgmon`;
  byId("command").textContent = byId("command").title = command;
  byId("origin").textContent = origin;
  for (const [label, value, isTime] of facts) {
    const shown = isTime ? duration(value) : element("span", { title: grouped(value) }, value < 1e6 ? grouped(value) : compact(value));
    byId("facts").append(fact(label, shown));
  }
  if (profiler > 0) {
    const title = "The profiler's share of the CPU time, mostly for counting calls. The figures below leave it out.";
    byId("facts").append(fact("Profiler", element("span", { title }, percent(profiler, 1))));
  }
  for (const note of notes) {
    const pieces = note.split("`").map((piece, index) => (index % 2 ? element("code", {}, piece) : piece));
    byId("notes").append(element("li", {}, ...pieces));
  }
  byId("notes").hidden = notes.length === 0;
}

/** @param {State} state */
function startTheme({ theme }) {
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  const follow = () => theme.set(prefersDark.matches ? "dark" : "light");
  theme.watch(() => (document.documentElement.dataset.theme = theme.value));
  prefersDark.addEventListener("change", follow);
  byId("theme").addEventListener("click", () => theme.set(theme.value === "dark" ? "light" : "dark"));
  follow();
}

/**
 * Keeps the selected function in the address, for Back, Reload and links.
 * @param {Profile} profile
 * @param {State} state
 */
function startAddress({ functions }, { selected }) {
  const follow = () => selected.set(functions[parseInt(location.hash.slice(1))] ?? selected.value);
  let timer = 0;
  selected.watch(() => {
    clearTimeout(timer);
    timer = setTimeout(() => history.replaceState(null, "", `#${selected.value?.id}`), ADDRESS_DELAY_MILLISECONDS);
  });
  addEventListener("popstate", follow);
  follow();
}

/**
 * @param {Profile} profile
 * @param {State} state
 * @param {FunctionTable} table
 * @returns {HTMLInputElement}
 */
function startSearch({ functions }, { matches }, table) {
  const box = /** @type {HTMLInputElement} */ (byId("search"));
  box.addEventListener("input", () => matches.set(findFunctions(functions, box.value)));
  box.addEventListener("keydown", (event) => {
    if (event.isComposing || (event.key !== "Enter" && event.key !== "ArrowDown")) return;
    table.selectFirst();
    byId("table").focus();
    event.preventDefault();
  });
  return box;
}

/** @param {Record<string, (() => void) | undefined>} actions By key, in lower case. */
function startShortcuts(actions) {
  const help = /** @type {HTMLDialogElement} */ (byId("help"));
  byId("show-help").addEventListener("click", () => help.showModal());
  addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
    if (help.open || hasModifier(event) || (isTyping && event.key !== "Escape")) return;
    const action = actions[event.key.toLowerCase()];
    if (!action) return;
    action();
    event.preventDefault();
  });
}

function main() {
  /** @type {Packed} */
  const packed = JSON.parse(byId("profile").textContent);
  const profile = new Profile(packed);
  const state = new State();
  startTheme(state);
  drawMasthead(packed);
  startSplitter();
  const flame = new FlameGraph(profile, state);
  const table = new FunctionTable(profile, state);
  const details = new Details(profile, state);
  const search = startSearch(profile, state, table);
  // A wait or another stand-in may top the table, but a function has more to show.
  state.selected.set(profile.functions.find((func) => func.origin !== "other") ?? profile.functions[0] ?? null);
  startAddress(profile, state);
  startShortcuts({
    "/": () => {
      search.focus();
      search.select();
    },
    "?": () => byId("show-help").click(),
    1: () => byId("flame").focus(),
    2: () => byId("table").focus(),
    3: () => details.enter(),
    d: () => byId("theme").click(),
    f: () => state.toggleFocus(),
    i: () => flame.invert(),
    s: () => table.sortByNext(),
    escape: () => {
      if (search.value === "" && document.activeElement !== search) return flame.stepBack();
      search.value = "";
      search.blur();
      state.matches.set(null);
    },
  });
}

main();
