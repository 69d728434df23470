// The selected function: its figures, waits, callers, callees and source.

import { callsCell, callsTitle, fact, functionShare, inclusive, marksOf, nameCell, perCallText, shareCell, waitCell } from "./cells.js";
import { appendSome, button, byId, element, hasModifier, keepingFocus } from "./dom.js";
import { Listing, baseName } from "./listing.js";
import { grouped, sampledTime } from "./numbers.js";
import { spreadChart } from "./spread-chart.js";
import { balanceOf, spreadOver } from "./spread.js";
import { waitGroups } from "./wait-list.js";

/** @import { Edge } from "./figures.js" */
/** @import { Func } from "./profile.js" */
/** @import { State } from "./state.js" */

const CALLS_AT_FIRST = 5;
/** In a window that is less high than this, fewer calls are listed at first, to leave room for the source. */
const TALL_WINDOW = 760;
const FEW_CALLS = 2;

/** Frames that stand for no function. */
const STAND_INS = new Map([
  ["[truncated]", "Missing frames: the middle of a very deep stack, or callers that could not be found"],
  ["[shortened]", "The outer frames of stacks that came after the stack store was full"],
  ["[hidden]", "Stacks of which a filter left no frame"],
  ["[generated code]", "Code outside any module, with no name in a perf map"],
  ["[rgmon]", "The profiler's own time, mostly for counting calls"],
]);

export class Details {
  #pane = byId("details");
  #focusButton;
  #state;
  /** @type {Listing | null} */
  #listing = null;

  /** @param {State} state */
  constructor(state) {
    this.#state = state;
    const attributes = { class: "chip", title: "Merge all its stacks in the flame graph (F)", "data-key": "focus" };
    this.#focusButton = button(attributes, () => state.toggleFocus(), "Focus");
    this.#pane.addEventListener("keydown", (event) => this.#onKey(event));
    const firstLink = () => this.#links()[0] ?? this.#pane;
    state.watch(["selected", "figures", "spread"], () => keepingFocus(this.#pane, firstLink, () => this.#draw()));
    state.watch(["lines", "line"], () => keepingFocus(this.#pane, firstLink, () => this.#listing?.rank()));
    state.watch(null, () => {
      const { focus, selected, line } = state.view;
      this.#focusButton.setAttribute("aria-pressed", String(focus === selected));
      if (this.#listing?.isLineLost) state.problems.set("line", `The address names line \`${line}\`, which is not in this function's listing.`);
    });
    new ResizeObserver(() => this.#listing?.reveal()).observe(this.#pane);
  }

  /** Moves the keyboard to the first caller or callee. */
  enter() {
    (this.#links()[0] ?? this.#pane).focus();
  }

  goToNextHottestLine() {
    this.#listing?.goToNextHottest();
  }

  #draw() {
    const func = this.#state.view.selected;
    this.#listing = func && new Listing(this.#state, func);
    if (!func || !this.#listing) {
      this.#pane.replaceChildren(element("p", { class: "empty" }, "No function is selected."));
      return;
    }
    this.#listing.section.hidden = STAND_INS.has(func.name);
    const sections = [...this.#waits(func), this.#calls("Callers", "caller", func), this.#calls("Callees", "callee", func), ...this.#spread(func)];
    this.#pane.replaceChildren(this.#header(func), this.#figures(func), element("div", { class: "relations" }, ...sections), this.#listing.section);
    this.#pane.scrollTop = 0;
    this.#listing.rank();
  }

  /**
   * @param {Func} func
   * @returns {HTMLElement}
   */
  #header(func) {
    const { present, scope } = this.#state.view.figures;
    const place = func.file && func.line ? `${baseName(func.file)}:${func.line}` : "";
    const where = STAND_INS.get(func.name) ?? [func.module, place].filter(Boolean).join(" · ");
    const remarks = marksOf(func).map((mark) => mark.meaning);
    if (!present[func.id]) remarks.unshift(`It has no ${scope.wall ? "time" : "CPU time"}${scope.label && ` in ${scope.label}`}.`);
    const about = element(
      "div",
      { class: "about" },
      element("p", { class: "aside", title: func.file ?? "" }, where),
      ...remarks.map((remark) => element("p", { class: "aside" }, remark)),
    );
    if (func.fullName) about.append(element("p", { class: "name faint full-name" }, func.fullName));
    return element("header", {}, element("h2", {}, func.name), this.#focusButton, about);
  }

  /**
   * @param {Func} func
   * @returns {HTMLElement}
   */
  #figures(func) {
    const { figures } = this.#state.view;
    const [self, total] = [functionShare(figures, func, "self"), functionShare(figures, func, "total")];
    const calls = figures.callsOf(func);
    return element(
      "dl",
      { class: "facts" },
      fact(`Self · ${self[0]}`, self[1]),
      fact(`Total · ${total[0]}`, total[1]),
      fact(callsTitle(figures), calls !== null ? grouped(calls) : figures.present[func.id] ? "not counted" : "–"),
      fact("Per call", perCallText(figures, func)),
    );
  }

  /**
   * @template T
   * @param {string} title
   * @param {string} legend
   * @param {T[]} items
   * @param {(item: T) => HTMLElement} draw
   * @returns {HTMLElement}
   */
  #list(title, legend, items, draw) {
    const heading = element("h3", {}, title, element("span", { class: "aside" }, items.length === 0 ? "none" : grouped(items.length)));
    if (items.length > 0) heading.append(element("span", { class: "aside end" }, legend));
    const section = element("section", { "aria-label": title }, heading);
    appendSome(section, items, innerHeight < TALL_WINDOW ? FEW_CALLS : CALLS_AT_FIRST, draw);
    return section;
  }

  /**
   * @param {Func} func
   * @returns {HTMLElement[]} Nothing if no wait is in it or below it.
   */
  #waits(func) {
    const { figures } = this.#state.view;
    const groups = waitGroups(figures, (path) => path.includes(func.id));
    const list = this.#list("Waits", "in it and below it, and share of its total", groups, ({ wait, time }) =>
      element("div", { class: "entry" }, waitCell(wait.kind, wait.target), shareCell(figures, time, figures.total[func.id], wait.kind)),
    );
    return groups.length > 0 ? [list] : [];
  }

  /**
   * @param {Func} func
   * @returns {HTMLElement[]} Its time in the like processes that have most of it, if there are any.
   */
  #spread(func) {
    const comparisons = balanceOf(this.#state)?.comparisons ?? [];
    if (comparisons.length === 0) return [];
    const spread = spreadOver(this.#state, "processes");
    const kind = spread.self[func.id] > 0 ? this.#state.view.spread : "total";
    const times = spread.timesOf(func, kind);
    const sums = comparisons.map(({ members }) => members.reduce((sum, member) => sum + times[member], 0));
    if (Math.max(...sums) === 0) return [];
    const { title, members } = comparisons[sums.indexOf(Math.max(...sums))];
    const proviso = spread.scope.idleThreads.some((_, thread) => spread.leavesOut(thread)) ? ", less idle threads" : "";
    const heading = element("h3", {}, "By process", element("span", { class: "aside" }, `${kind} time in all ${title}${proviso}`));
    /** @param {number} time */
    const text = (time) => (kind === "self" ? sampledTime(time) : inclusive(this.#state.view.figures, sampledTime(time)));
    return [element("section", { "aria-label": "By process" }, heading, spreadChart(this.#state, spread, members, times, text))];
  }

  /**
   * @param {string} title
   * @param {"caller" | "callee"} side
   * @param {Func} func
   * @returns {HTMLElement}
   */
  #calls(title, side, func) {
    const { figures } = this.#state.view;
    const legend = `${callsTitle(figures).toLowerCase()}, and ${figures.profile.run.estimated ? "estimated " : ""}share of its total`;
    return this.#list(title, legend, figures.edges(func, side), (edge) => this.#link(edge, side, func));
  }

  /**
   * @param {Edge} edge
   * @param {"caller" | "callee"} side
   * @param {Func} func
   * @returns {HTMLElement}
   */
  #link({ other, through, calls, time }, side, func) {
    const { figures } = this.#state.view;
    const name = nameCell(other);
    if (through) {
      const [caller, callee] = side === "caller" ? [other, func] : [func, other];
      const title = `${caller.name} called ${through.name}, which jumped on to ${callee.name}.`;
      name.append(element("span", { class: "mark", title }, `via ${through.name}`));
    }
    return button({ class: "call" }, () => this.#state.select(other), name, callsCell(figures, calls), shareCell(figures, time, figures.total[func.id]));
  }

  /** @returns {HTMLElement[]} */
  #links() {
    return Array.from(this.#pane.querySelectorAll(".call, .call ~ .more"));
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    const links = this.#links();
    const index = links.findIndex((link) => link === event.target);
    if (!step || index < 0 || hasModifier(event)) return;
    links[index + step]?.focus();
    event.preventDefault();
  }
}
