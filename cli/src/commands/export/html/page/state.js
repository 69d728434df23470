// What the panes share. The reader's choices are names, just as in the address, and the view is
// worked out from them alone. Each pane makes choices and watches the view, and knows no other pane.

import { Address } from "./address.js";
import { Figures } from "./figures.js";
import { Names } from "./names.js";
import { SCOPE_KEYS, scopeOf } from "./scope.js";
import { findFrames } from "./search.js";
import { chosenStretch } from "./timeline.js";

/** @import { Choices } from "./address.js" */
/** @import { Func, Profile } from "./profile.js" */

/**
 * @typedef {object} View
 * @property {Figures} figures
 * @property {Func | null} selected
 * @property {Func | null} focus The function whose stacks the flame graph merges.
 * @property {import("./timeline.js").Stretch | null} shown The part of the run that the strip is zoomed to.
 * @property {string} search
 * @property {Uint8Array | null} matches By frame, 1 if the search finds it. Null while there is no search.
 * @property {string} sort
 * @property {boolean} descending
 * @property {boolean} libraryCalls Whether the table lists only those.
 * @property {string} pane What the lower card shows.
 * @property {string} callers The order of callers and callees: by "time", "calls" or "name".
 * @property {string} spread The time whose least, mean and greatest are shown, if that was chosen.
 * @property {boolean} bottomUp
 * @property {string} split What the flame graph puts side by side, if anything.
 * @property {boolean} unfolded
 * @property {string} zoom The frames down to the one that fills the width, each on a line.
 * @property {string} lines The time by which source lines are ranked, if that was chosen.
 * @property {string} line
 * @property {string} theme
 */

/**
 * Every choice, in the order of the address, with its values. Null stands for any text.
 * @type {Record<string, string[] | null>}
 */
const CHOICES = {
  fn: null,
  process: null,
  rank: null,
  host: null,
  thread: null,
  from: null,
  to: null,
  "strip-from": null,
  "strip-to": null,
  metric: ["cpu", "wall"],
  idle: ["0", "1"],
  profiler: ["0", "1"],
  search: null,
  pane: ["functions", "waits", "processes", "threads"],
  spread: ["self", "total"],
  only: ["library-calls"],
  sort: ["name", "self", "total", "calls", "per-call", "module"],
  order: ["ascending", "descending"],
  callers: ["time", "calls"],
  lines: ["self", "total"],
  line: null,
  direction: ["top-down", "bottom-up"],
  split: ["threads", "processes"],
  focus: null,
  unfold: ["0", "1"],
  theme: ["light", "dark"],
  zoom: null,
};

/** Columns of text sort upwards first, and numbers downwards. */
export const TEXT_COLUMNS = ["name", "module"];

/** These choices decide which frames the flame graph has, so a change to one ends the zoom. */
const SHAPE_KEYS = [...SCOPE_KEYS, "direction", "split", "focus", "unfold"];

/** A reader often goes back to a scope, and a large one takes a while to add up. */
const SCOPES_KEPT = 4;

export class State {
  /** @type {Choices} */
  choices = {};
  /**
   * For each choice in the address that could not be followed, a sentence that says so.
   * @type {Map<string, string>}
   */
  problems = new Map();
  /** @type {{ fields: (keyof View)[] | null, watcher: () => void }[]} */
  #watchers = [];
  #address = new Address(() => this.#follow());
  /** The gesture that made the last entry in the history, while it may still go on. */
  #gesture = "";
  /** @type {Figures[]} The latest first. */
  #recent = [];
  /** @type {{ search: string, matches: Uint8Array | null }} */
  #searched = { search: "", matches: null };
  /** @type {View["shown"]} */
  #shown = null;

  /** @param {Profile} profile */
  constructor(profile) {
    this.profile = profile;
    this.names = new Names(profile.functions);
    this.view = this.#viewOf(this.#address.read());
    // The event of a held key comes before the choice that it leads to.
    addEventListener("keydown", (event) => event.repeat || this.endGesture("key"), true);
  }

  /**
   * Calls `watcher` now, and after each change to one of these fields of the view.
   * @param {(keyof View)[] | null} fields Null for every choice.
   * @param {() => void} watcher
   */
  watch(fields, watcher) {
    this.#watchers.push({ fields, watcher });
    watcher();
  }

  /**
   * Makes a choice, which the browser's Back undoes.
   * @param {Choices} change An undefined value takes a choice back.
   * @param {"" | "key" | "typing" | "drag"} gesture The steps of one gesture are undone together.
   */
  choose(change, gesture = "") {
    const kept = Object.entries(this.choices).filter(([key]) => !this.problems.has(key));
    /** @type {Choices} */
    const choices = { ...Object.fromEntries(kept), ...change };
    /** @param {string} key */
    const changes = (key) => (choices[key] || "") !== (this.choices[key] || "");
    if (!Object.keys(CHOICES).some(changes)) return;
    if (SHAPE_KEYS.some(changes)) choices.zoom = change.zoom;
    // Another export may start with another measure.
    if (this.profile.run.watched) choices.metric ??= this.view.figures.scope.wall ? "wall" : "cpu";
    if (this.profile.options.idle) choices.idle ??= "1";

    // A function that the new scope lacks gives way to that scope's busiest. A reader who picks a time
    // may be looking for it in the strip, so then it stays.
    let view = this.#viewOf(choices);
    if (view.figures !== this.view.figures && !("fn" in change) && !("from" in change) && view.selected && !view.figures.present[view.selected.id]) {
      view = this.#viewOf({ ...choices, fn: undefined });
    }
    if (view.selected !== this.view.selected && view.line) view = this.#viewOf({ ...this.choices, line: undefined });
    this.#address.write(this.choices, gesture === "" || gesture !== this.#gesture);
    this.#gesture = gesture;
    this.#show(view);
  }

  /** @param {"key" | "typing" | "drag"} gesture */
  endGesture(gesture) {
    if (this.#gesture === gesture) this.#gesture = "";
  }

  /**
   * @param {Func} func
   * @param {"" | "key"} gesture
   */
  select(func, gesture = "") {
    this.choose({ fn: this.names.keyOf(func) }, gesture);
  }

  /** Focuses on the selected function, or ends that focus. */
  toggleFocus() {
    const { selected, focus } = this.view;
    const fn = selected ? this.names.keyOf(selected) : undefined;
    this.choose({ fn, focus: focus === selected ? undefined : fn });
  }

  #follow() {
    this.#gesture = "";
    this.#show(this.#viewOf(this.#address.read()));
  }

  /** @param {View} view */
  #show(view) {
    const before = this.view;
    this.view = view;
    for (const { fields, watcher } of this.#watchers) {
      if (!fields || fields.some((field) => view[field] !== before[field])) watcher();
    }
  }

  /**
   * Also sets `choices` and `problems`.
   * @param {Choices} asked
   * @returns {View}
   */
  #viewOf(asked) {
    this.problems = new Map();
    const choices = (this.choices = validChoices(asked, this.problems));
    const scope = scopeOf(this.profile, choices, this.problems);
    const figures = this.#recent.find((known) => known.scope.key === scope.key) ?? new Figures(this.profile, scope);
    this.#recent = [figures, ...this.#recent.filter((known) => known !== figures)].slice(0, SCOPES_KEPT);
    const { search = "", sort = "self", order } = choices;
    if (search !== this.#searched.search) this.#searched = { search, matches: findFrames(this.profile, search) };
    const shown = chosenStretch(this.profile.timeline, choices, ["strip-from", "strip-to"], this.problems);
    if (String(shown) !== String(this.#shown)) this.#shown = shown;
    return {
      figures,
      shown: this.#shown,
      selected: this.#functionOf("fn", figures) ?? firstToShow(figures),
      focus: this.#functionOf("focus", figures),
      ...this.#searched,
      sort,
      descending: order ? order === "descending" : !TEXT_COLUMNS.includes(sort),
      libraryCalls: choices.only === "library-calls",
      pane: this.#pane(figures),
      callers: choices.callers ?? (sort === "calls" || sort === "name" ? sort : "time"),
      spread: choices.spread ?? "",
      bottomUp: choices.direction === "bottom-up",
      split: choices.split ?? "",
      unfolded: choices.unfold === "1",
      zoom: choices.zoom ?? "",
      lines: choices.lines ?? "",
      line: choices.line ?? "",
      theme: choices.theme ?? "",
    };
  }

  /**
   * @param {Figures} figures
   * @returns {string}
   */
  #pane({ scope }) {
    const { pane = "functions" } = this.choices;
    if (panesOf(this.profile).includes(pane) && (pane !== "waits" || scope.wall)) return pane;
    this.problems.set("pane", `The address asks for the list of ${pane}, which this ${this.profile.run.watched ? "view" : "profile"} does not have.`);
    return "functions";
  }

  /**
   * @param {"fn" | "focus"} key
   * @param {Figures} figures
   * @returns {Func | null}
   */
  #functionOf(key, { total }) {
    const name = this.choices[key];
    if (!name) return null;
    const found = this.names.find(name);
    if (found.length === 0) this.problems.set(key, `The address names the function \`${name}\`, which is not in this profile.`);
    if (found.length <= 1) return found[0] ?? null;
    const best = found.filter(({ origin }) => origin === found[0].origin).sort((a, b) => total[b.id] - total[a.id])[0];
    this.choices[key] = this.names.keyOf(best);
    this.problems.set(`${key} namesakes`, `${found.length} functions are called \`${name}\`. This is \`${this.choices[key]}\`.`);
    return best;
  }
}

/**
 * @param {Profile} profile
 * @returns {string[]} What the lower card can show of it.
 */
export function panesOf({ run, processes, threads }) {
  const isThreaded = new Set(threads.map(({ process }) => process)).size < threads.length;
  const offered = { functions: true, waits: run.watched, processes: processes.length > 1, threads: isThreaded };
  return Object.entries(offered).flatMap(([pane, isOffered]) => (isOffered ? pane : []));
}

/**
 * @param {Choices} asked
 * @param {Map<string, string>} problems
 * @returns {Choices} Those that the page knows and that have a value, in the order of the address.
 */
function validChoices(asked, problems) {
  for (const [key, value] of Object.entries(asked)) {
    const isKnown = Object.hasOwn(CHOICES, key) && (!value || (CHOICES[key]?.includes(value) ?? true));
    if (!isKnown) problems.set(key, `The address has \`${value ? `${key}=${value}` : key}\`, which means nothing to this page.`);
  }
  return Object.fromEntries(Object.keys(CHOICES).flatMap((key) => (asked[key] && !problems.has(key) ? [[key, asked[key]]] : [])));
}

/**
 * @param {Figures} figures
 * @returns {Func | null} The busiest function. A stand-in may top the table, but has less to show.
 *   So has a system call that waits, and the function of the user's that led to it is shown instead.
 */
function firstToShow(figures) {
  const { ranked, self, profile } = figures;
  const busiest = ranked.find((func) => func.origin !== "other") ?? ranked[0] ?? null;
  if (!busiest?.isSystem || !figures.scope.wall) return busiest;
  const waits = figures.waitingStacks().filter(({ path }) => path[0] === busiest.id);
  if (waits.reduce((sum, { time }) => sum + time, 0) <= self[busiest.id] / 2) return busiest;
  const { path } = waits.reduce((longest, stack) => (stack.time > longest.time ? stack : longest));
  return path.map((id) => profile.functions[id]).find((func) => !func.isSystem) ?? busiest;
}
