// The selected function: its figures, callers, callees and source.

import { callsCell, fact, nameCell, shareCell } from "./cells.js";
import { byId, element, hasModifier } from "./dom.js";
import { baseName, revealHottest, sourceSection } from "./listing.js";
import { duration, grouped, percent } from "./numbers.js";

/** @import { Edge, Func, Profile } from "./profile.js" */
/** @import { State } from "./state.js" */

const CALLS_AT_FIRST = 5;
const CALLS_PER_REQUEST = 100;

/** Frames that stand for no function. */
const STAND_INS = new Map([
  ["[truncated]", "Missing frames: the middle of a very deep stack, or callers that could not be found"],
  ["[shortened]", "The outer frames of stacks that came after the stack store was full"],
  ["[hidden]", "Stacks of which a filter left no frame"],
  ["[generated code]", "Code outside any module, with no name in a perf map"],
]);

export class Details {
  #pane = byId("details");
  #focusButton = element("button", { class: "chip", title: "Merge all its stacks in the flame graph (F)" }, "Focus");
  #profile;
  #state;

  /**
   * @param {Profile} profile
   * @param {State} state
   */
  constructor(profile, state) {
    this.#profile = profile;
    this.#state = state;
    this.#focusButton.addEventListener("click", () => state.toggleFocus());
    this.#pane.addEventListener("keydown", (event) => this.#onKey(event));
    state.selected.watch(() => this.#draw());
    state.focus.watch(() => this.#showFocus());
    this.#draw();
  }

  /** Moves the keyboard to the first caller or callee. */
  enter() {
    (this.#links()[0] ?? this.#pane).focus();
  }

  #draw() {
    const func = this.#state.selected.value;
    if (!func) {
      this.#pane.replaceChildren(element("p", { class: "empty" }, "No function is selected."));
      return;
    }
    const hadKeyboard = this.#pane.contains(document.activeElement);
    const source = sourceSection(func, this.#profile.total);
    source.hidden = STAND_INS.has(func.name);
    this.#pane.replaceChildren(
      this.#header(func),
      this.#figures(func),
      this.#calls("Callers", func.callers, "caller", func),
      this.#calls("Callees", func.callees, "callee", func),
      source,
    );
    this.#pane.scrollTop = 0;
    revealHottest(source);
    this.#showFocus();
    if (hadKeyboard) this.enter();
  }

  #showFocus() {
    this.#focusButton.setAttribute("aria-pressed", String(this.#state.focus.value === this.#state.selected.value));
  }

  /**
   * @param {Func} func
   * @returns {HTMLElement}
   */
  #header(func) {
    const place = func.file && func.line ? `${baseName(func.file)}:${func.line}` : "";
    const where = STAND_INS.get(func.name) ?? [func.module, place].filter(Boolean).join(" · ");
    const header = element(
      "header",
      {},
      element("h2", {}, func.name),
      this.#focusButton,
      element("p", { class: "aside", title: func.file ?? "" }, where),
      ...func.marks.map((mark) => element("p", { class: "aside" }, mark.meaning)),
    );
    if (func.fullName) header.append(element("p", { class: "name faint full-name" }, func.fullName));
    return header;
  }

  /**
   * @param {Func} func
   * @returns {HTMLElement}
   */
  #figures(func) {
    return element(
      "dl",
      { class: "facts" },
      fact(`Self · ${percent(func.self, this.#profile.total)}`, duration(func.self)),
      fact(`Total · ${percent(func.total, this.#profile.total)}`, element("span", { class: "inclusive" }, duration(func.total))),
      fact("Calls", func.calls === null ? "not counted" : grouped(func.calls)),
      fact("Per call", func.perCall === null ? "–" : duration(func.perCall)),
    );
  }

  /**
   * @param {string} title
   * @param {Edge[]} edges
   * @param {"caller" | "callee"} end Which end of each edge to list.
   * @param {Func} func
   * @returns {HTMLElement}
   */
  #calls(title, edges, end, func) {
    const heading = element("h3", {}, title);
    const section = element("section", { "aria-label": title }, heading);
    if (edges.length === 0) {
      heading.append(element("span", { class: "aside" }, "none"));
      return section;
    }
    const legend = `calls, and ${this.#profile.estimated ? "estimated " : ""}share of its total`;
    heading.append(element("span", { class: "aside" }, grouped(edges.length)), element("span", { class: "aside end" }, legend));

    const waiting = edges.slice().sort((a, b) => b.time - a.time || (b.calls ?? 0) - (a.calls ?? 0));
    const more = section.appendChild(element("button", { class: "more" }));
    /** @param {number} count */
    const show = (count) => {
      const links = waiting.splice(0, count).map((edge) => this.#link(edge, edge[end], func));
      more.before(...links);
      more.textContent = `${grouped(waiting.length)} more…`;
      if (waiting.length === 0) more.remove();
      return links;
    };
    // The button takes a row too, so it never stands for just one.
    show(edges.length === CALLS_AT_FIRST + 1 ? edges.length : CALLS_AT_FIRST);
    more.addEventListener("click", () => show(CALLS_PER_REQUEST)[0].focus());
    return section;
  }

  /**
   * @param {Edge} edge
   * @param {Func} other
   * @param {Func} func
   * @returns {HTMLElement}
   */
  #link(edge, other, func) {
    const name = nameCell(other);
    if (edge.through) {
      const title = `${edge.caller.name} called ${edge.through.name}, which jumped on to ${edge.callee.name}.`;
      name.append(element("span", { class: "mark", title }, `via ${edge.through.name}`));
    }
    const cells = [name, callsCell(edge.calls), shareCell(edge.time, func.total, "edge")];
    const link = element("button", { class: "call" }, ...cells);
    link.addEventListener("click", () => {
      // A new entry, so that the browser's Back returns along the calls that were followed.
      history.replaceState(null, "", `#${func.id}`);
      history.pushState(null, "", `#${other.id}`);
      this.#state.selected.set(other);
    });
    return link;
  }

  /** @returns {HTMLElement[]} */
  #links() {
    return Array.from(this.#pane.querySelectorAll(".call, .more"));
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
