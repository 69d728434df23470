// The selected function: its figures, waits, callers, callees and source.

import { SELF_OR_TOTAL, callsCell, callsTitle, estimateMark, fact, functionShare, marksOf, nameCell, perCallText, shareCell, waitCell } from "./cells.js";
import { appendSome, button, byId, element, hasModifier, keepingFocus, switchOf } from "./dom.js";
import { fitted } from "./fitted.js";
import { kernelParts, kernelText } from "./kernel.js";
import { Listing, baseName } from "./listing.js";
import { grouped, sampledTime } from "./numbers.js";
import { spreadChart } from "./spread-chart.js";
import { balanceOf, spreadOver } from "./spread.js";
import { longestFirst, waitGroups } from "./wait-list.js";

/** @import { Edge } from "./figures.js" */
/** @import { Func } from "./profile.js" */
/** @import { State } from "./state.js" */

const CALLS_AT_FIRST = 5;
/** In a window that is less high than this, fewer calls are listed at first, to leave room for the source. */
const TALL_WINDOW = 760;
const FEW_CALLS = 2;
/** A caller or callee with this much of the calls or of the time is listed at first, whatever the order. */
const MAJOR_SHARE = 0.25;

/** Frames that stand for no function. */
const STAND_INS = new Map([
  ["[truncated]", "Missing frames: the middle of a very deep stack, or callers that could not be found"],
  ["[shortened]", "The outer frames of stacks that came after the stack store was full"],
  ["[hidden]", "Stacks of which a filter left no frame"],
  ["[generated code]", "Code outside any module, with no name in a perf map"],
  ["[rgmon]", "The profiler's own time, mostly for counting calls"],
  ["[unsampled]", "CPU time that the kernel counted, but that no sample saw"],
  ["[cycle]", "Functions that call each other in a circle. Counts cannot tell how time flows among them, so this frame stands for the way from the cycle's entry to the function that was sampled."],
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
    state.watch(["selected", "figures", "spread", "sort", "callers"], () => keepingFocus(this.#pane, firstLink, () => this.#draw()));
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
    const sections = [...this.#waits(func), this.#calls("Callers", "caller", func), this.#calls("Callees", "callee", func), ...this.#spread(func)];
    this.#pane.replaceChildren(this.#header(func), this.#figures(func), ...this.#kernel(func), element("div", { class: "relations" }, ...sections), this.#listing.section);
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
    const where = STAND_INS.get(func.name.replace(/ \d+\]$/, "]")) ?? [func.module, place].filter(Boolean).join(" · ");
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
      figures.hasTimes ? fact(`Self · ${self[0]}`, self[1]) : fact("Self", "–"),
      figures.hasTimes ? fact(`Total · ${total[0]}`, total[1]) : fact("Total", "–"),
      fact(callsTitle(figures), calls !== null ? grouped(calls) : figures.present[func.id] && !figures.isWindow ? "not counted" : "–"),
      fact("Per call", perCallText(figures, func)),
    );
  }

  /**
   * @param {Func} func
   * @returns {HTMLElement[]} Nothing if its time in the kernel does not matter.
   */
  #kernel(func) {
    const { figures } = this.#state.view;
    const text = kernelText(kernelParts(figures, figures.selfTime(func)));
    return text ? [element("p", { class: "in-kernel" }, element("b", {}, "In the kernel"), ` Of its self time, ${text}`)] : [];
  }

  /**
   * @param {string} title
   * @param {number} count
   * @param {...(Node | string)} legend
   * @returns {HTMLElement} A section with only its heading.
   */
  #section(title, count, ...legend) {
    const heading = element("h3", {}, title, element("span", { class: "aside" }, count === 0 ? "none" : grouped(count)));
    if (count > 0) heading.append(element("span", { class: "aside end" }, ...legend));
    return element("section", { "aria-label": title }, heading);
  }

  /**
   * @param {Func} func
   * @returns {HTMLElement[]} Nothing if no wait is in it or below it.
   */
  #waits(func) {
    const { figures } = this.#state.view;
    const groups = waitGroups(figures, (path) => path.includes(func.id));
    const section = this.#section("Waits", groups.length, "in it and below it, and share of its total");
    appendSome(section, groups, rowsAtFirst(), ({ kind, caller, time, targets }) => {
      const [main, ...others] = longestFirst(targets).map(([target]) => target).filter(Boolean);
      const about = element("span", { class: "name faint wraps target" }, others.length > 0 ? `${main}, and ${grouped(others.length)} more` : main);
      const subject = waitCell(kind, fitted(caller.label, { class: "name" }));
      return element("div", { class: "entry" }, subject, shareCell(time, figures.total[func.id], { waitKind: kind }), main ? about : "");
    });
    return groups.length > 0 ? [section] : [];
  }

  /**
   * @param {Func} func
   * @returns {HTMLElement[]} Its time in the like processes that have most of it, if there are any.
   */
  #spread(func) {
    const comparisons = balanceOf(this.#state)?.comparisons ?? [];
    if (comparisons.length === 0) return [];
    const { figures, sort, spread: chosen } = this.#state.view;
    const spread = spreadOver(this.#state, "processes");
    // A function's waits are mostly in libc, and so only in its total.
    const prefersTotal = figures.scope.wall || sort === "total" || spread.self[func.id] === 0;
    const kind = chosen === "total" || (chosen === "" && prefersTotal) ? "total" : "self";
    const totals = spread.timesOf(func, "total");
    const sums = comparisons.map(({ members }) => members.reduce((sum, member) => sum + totals[member], 0));
    if (Math.max(...sums) === 0) return [];
    const { title, members } = comparisons[sums.indexOf(Math.max(...sums))];
    const about = element("span", { class: "aside" }, `${spread.measure} in ${title}`);
    const kinds = switchOf("Time by process", SELF_OR_TOTAL, kind, (spread) => this.#state.choose({ spread }));
    const mark = spread.estimateMark(func, kind);
    /** @param {number} time */
    const text = (time) => mark + sampledTime(time);
    const chart = spreadChart(this.#state, spread, members, kind === "self" ? spread.timesOf(func, kind) : totals, text);
    return [element("section", { "aria-label": "By process" }, element("h3", {}, "By process", about, element("span", { class: "end" }, kinds)), chart)];
  }

  /**
   * @param {string} title
   * @param {"caller" | "callee"} side
   * @param {Func} func
   * @returns {HTMLElement}
   */
  #calls(title, side, func) {
    const { figures, callers: order } = this.#state.view;
    const edges = figures.edges(func, side);
    if (order === "calls") edges.sort((a, b) => (b.calls ?? 0) - (a.calls ?? 0));
    if (order === "name") edges.sort((a, b) => a.other.name.localeCompare(b.other.name));
    const calls = edges.reduce((sum, edge) => sum + (edge.calls ?? 0), 0);
    /** @type {(edge: Edge, place: number) => boolean} */
    const comesFirst = (edge, place) => place < rowsAtFirst() || (edge.calls ?? 0) > MAJOR_SHARE * calls || edge.time > MAJOR_SHARE * figures.total[func.id];
    const [first, rest] = [edges.filter(comesFirst), edges.filter((edge, place) => !comesFirst(edge, place))];

    const labels = { calls: callsTitle(figures), time: `${figures.profile.run.estimated ? "Share, estimated," : "Share"} of its total` };
    const section = this.#section(title, edges.length, switchOf(`Order of ${side}s`, labels, order, (callers) => this.#state.choose({ callers })));
    appendSome(section, [...first, ...rest], first.length, (edge) => this.#link(edge, side, func));
    return section;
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
    const [caller, callee] = side === "caller" ? [other, func] : [func, other];
    if (through) {
      const title = `${caller.name} called ${through.name}, which jumped on to ${callee.name}.`;
      name.append(element("span", { class: "mark", title }, `via ${through.name}`));
    }
    const share = shareCell(time, figures.total[func.id], { mark: estimateMark(figures, func, "total") || estimateMark(figures, callee, "total") });
    return button({ class: "call" }, () => this.#state.select(other), name, callsCell(figures, calls), share);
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

/** @returns {number} */
function rowsAtFirst() {
  return innerHeight < TALL_WINDOW ? FEW_CALLS : CALLS_AT_FIRST;
}
