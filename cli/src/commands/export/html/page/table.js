// The table of functions. Only the rows in view exist, so its cost does not grow with the profile.

import { callsCell, functionShareCell, nameCell, perCallText } from "./cells.js";
import { button, byId, clamp, element, hasModifier, keepingFocus, onSingleClick } from "./dom.js";
import { kernelMarks, kernelParts } from "./kernel.js";
import { counted, grouped } from "./numbers.js";
import { MODULE_PREFIX, findFrames } from "./search.js";
import { TEXT_COLUMNS } from "./state.js";

/** @import { Figures } from "./figures.js" */
/** @import { Func } from "./profile.js" */
/** @import { State } from "./state.js" */

/**
 * @typedef {object} Column
 * @property {string} name As in the address.
 * @property {string} title
 * @property {(func: Func, figures: Figures) => string | number | null} key
 * @property {(func: Func, figures: Figures) => HTMLElement} cell
 */

const SPARE_ROWS = 8;

/** @type {Column[]} */
const COLUMNS = [
  { name: "name", title: "Function", key: (func) => func.name.toLowerCase(), cell: functionCell },
  { name: "self", title: "Self", key: (func, { self }) => self[func.id], cell: (func, figures) => functionShareCell(figures, func, "self") },
  { name: "total", title: "Total", key: (func, { total }) => total[func.id], cell: (func, figures) => functionShareCell(figures, func, "total") },
  { name: "calls", title: "Calls", key: (func, figures) => figures.callsOf(func), cell: (func, figures) => callsCell(figures, figures.callsOf(func)) },
  { name: "per-call", title: "Per call", key: (func, figures) => figures.perCall(func), cell: perCallCell },
  { name: "module", title: "Module", key: (func) => func.module.toLowerCase(), cell: moduleCell },
];

export class FunctionTable {
  #scroller = byId("table");
  #body = byId("table-body");
  #state;
  #headers;
  /** The style sheet sets this, by the table's width. */
  #rowHeight = 0;
  /** @type {Func[]} */
  #sorted = [];
  /** @type {Func[]} */
  #listed = [];
  /**
   * Rows are kept while in view, since a double click needs the same element twice.
   * @type {Map<number, HTMLElement>}
   */
  #rows = new Map();

  /** @param {State} state */
  constructor(state) {
    this.#state = state;
    this.#headers = COLUMNS.map(({ name, title }) => {
      const sorter = element("button", {}, title);
      sorter.addEventListener("click", () => this.#sortBy(name));
      return element("div", { role: "columnheader", class: TEXT_COLUMNS.includes(name) ? "" : "number" }, sorter);
    });
    byId("table-head").append(...this.#headers);
    byId("library-calls").addEventListener("click", () => {
      const listsThem = state.view.libraryCalls;
      state.choose({ only: listsThem ? undefined : "library-calls", sort: listsThem ? undefined : "calls", order: undefined });
    });
    this.#scroller.addEventListener("scroll", () => this.#draw());
    this.#scroller.addEventListener("keydown", (event) => this.#onKey(event));
    new ResizeObserver(() => this.#onResize()).observe(this.#scroller);
    state.watch(["figures", "sort", "descending"], () => this.#sort());
    state.watch(["figures", "sort", "descending", "matches", "libraryCalls", "pane"], () => this.#filter());
    state.watch(["selected"], () => this.#revealSelected());
  }

  /** Selects the function whose name is just what the search says, or else the top row. */
  selectBestMatch() {
    const wanted = this.#state.view.search.trim();
    /** @type {((func: Func) => boolean)[]} */
    const tests = [
      ({ name, fullName, aliases }) => [name, fullName, ...aliases].includes(wanted),
      ({ name }) => name.toLowerCase() === wanted.toLowerCase(),
      ({ name }) => name.endsWith(`::${wanted}`),
    ];
    this.#selectRow(tests.map((test) => this.#listed.findIndex(test)).find((row) => row >= 0) ?? 0);
  }

  sortByNext() {
    const column = COLUMNS.findIndex(({ name }) => name === this.#state.view.sort);
    this.#sortBy(COLUMNS[(column + 1) % COLUMNS.length].name);
  }

  /** @param {string} name */
  #sortBy(name) {
    const { sort, descending } = this.#state.view;
    const isReversed = name === sort && descending !== TEXT_COLUMNS.includes(name);
    this.#state.choose({ sort: name, callers: undefined, order: isReversed ? (descending ? "ascending" : "descending") : undefined });
  }

  #sort() {
    const { figures, sort, descending } = this.#state.view;
    const column = COLUMNS.findIndex(({ name }) => name === sort);
    const keys = figures.ranked.map((func) => COLUMNS[column].key(func, figures));
    const sign = descending ? -1 : 1;
    // Ties keep the order of a report.
    const order = Array.from(keys.keys()).sort((a, b) => {
      const [first, second] = [keys[a], keys[b]];
      if (first === second) return a - b;
      // What is unknown comes last in both directions.
      if (first === null) return 1;
      if (second === null) return -1;
      return first < second ? -sign : sign;
    });
    this.#sorted = order.map((index) => figures.ranked[index]);
    for (const header of this.#headers) header.removeAttribute("aria-sort");
    this.#headers[column].setAttribute("aria-sort", descending ? "descending" : "ascending");
  }

  #filter() {
    const { matches, libraryCalls, figures, pane } = this.#state.view;
    this.#listed = this.#sorted.filter(({ id }) => (!matches || matches[id]) && (!libraryCalls || figures.imported[id]));
    const all = counted(this.#sorted.length, "function");
    byId("table-count").textContent = matches || libraryCalls ? `${grouped(this.#listed.length)} of ${all}` : all;
    byId("table-count").hidden = pane !== "functions";
    byId("library-calls").hidden = pane !== "functions" || !(figures.profile.run.libraryCalls || libraryCalls);
    byId("library-calls").setAttribute("aria-pressed", String(libraryCalls));
    byId("table-empty").hidden = this.#listed.length > 0;
    keepingFocus(this.#scroller, () => this.#scroller, () => byId("table-empty").replaceChildren(...this.#whyEmpty()));
    this.#scroller.setAttribute("aria-rowcount", String(this.#listed.length + 1));
    this.#scroller.scrollTop = 0;
    this.#layOut();
  }

  /** @returns {(Node | string)[]} */
  #whyEmpty() {
    const { matches, search, libraryCalls, figures } = this.#state.view;
    if (this.#listed.length > 0) return [];
    if (!matches && libraryCalls) return ["No call into a library was counted."];
    if (!matches) return [figures.scope.label ? `No time was sampled in ${figures.scope.label}.` : "The profile is empty."];
    const inModules = findFrames(figures.profile, MODULE_PREFIX + search);
    if (!this.#sorted.some(({ id }) => inModules?.[id])) return ["No function matches the search."];
    const searchModules = () => this.#state.choose({ search: MODULE_PREFIX + search });
    return ["No function matches the search, but a module does. ", button({ class: "link" }, searchModules, "List its functions")];
  }

  /** @returns {number} */
  #styledRowHeight() {
    return parseFloat(getComputedStyle(this.#body).getPropertyValue("--row-height")) || this.#rowHeight || 1;
  }

  #onResize() {
    if (this.#styledRowHeight() === this.#rowHeight) return this.#draw();
    this.#layOut();
    this.#revealSelected();
  }

  #layOut() {
    this.#rowHeight = this.#styledRowHeight();
    this.#body.style.height = `${this.#listed.length * this.#rowHeight}px`;
    this.#rows.clear();
    this.#body.replaceChildren();
    this.#draw();
  }

  #draw() {
    const { scrollTop, clientHeight } = this.#scroller;
    const first = Math.max(0, Math.floor(scrollTop / this.#rowHeight) - SPARE_ROWS);
    const end = Math.min(this.#listed.length, Math.ceil((scrollTop + clientHeight) / this.#rowHeight) + SPARE_ROWS);
    for (const [index, row] of this.#rows) {
      if (index >= first && index < end) continue;
      row.remove();
      this.#rows.delete(index);
    }
    this.#scroller.removeAttribute("aria-activedescendant");
    /** @type {HTMLElement | null} */
    let below = null;
    for (let index = end - 1; index >= first; index--) {
      /** @type {HTMLElement} */
      const row = this.#rows.get(index) ?? this.#body.insertBefore(this.#makeRow(index), below);
      const isSelected = this.#listed[index] === this.#state.view.selected;
      row.setAttribute("aria-selected", String(isSelected));
      if (isSelected) this.#scroller.setAttribute("aria-activedescendant", row.id);
      this.#rows.set(index, row);
      below = row;
    }
  }

  /**
   * @param {number} index
   * @returns {HTMLElement}
   */
  #makeRow(index) {
    const func = this.#listed[index];
    const cells = COLUMNS.map((column) => column.cell(func, this.#state.view.figures));
    for (const cell of cells) cell.setAttribute("role", "gridcell");
    const row = element("div", { id: `row-${func.id}`, class: "row", role: "row" }, ...cells);
    row.setAttribute("aria-rowindex", String(index + 2));
    row.style.top = `${index * this.#rowHeight}px`;
    onSingleClick(row, () => this.#state.select(func));
    row.addEventListener("dblclick", () => this.#state.toggleFocus());
    return row;
  }

  /** @returns {number} -1 if the selected function is not listed. */
  #selectedRow() {
    const selected = this.#state.view.selected;
    return selected ? this.#listed.indexOf(selected) : -1;
  }

  /** @param {number} index */
  #selectRow(index) {
    if (this.#listed.length === 0) return;
    this.#state.select(this.#listed[clamp(index, 0, this.#listed.length - 1)], "key");
  }

  #revealSelected() {
    const top = this.#selectedRow() * this.#rowHeight;
    const least = top + this.#rowHeight + byId("table-head").offsetHeight - this.#scroller.clientHeight;
    if (top >= 0) this.#scroller.scrollTop = clamp(this.#scroller.scrollTop, least, top);
    this.#draw();
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (event.target !== this.#scroller || hasModifier(event)) return;
    const page = Math.max(1, Math.floor(this.#scroller.clientHeight / this.#rowHeight) - 2);
    /** @type {Record<string, number | undefined>} */
    const steps = { ArrowUp: -1, ArrowDown: 1, PageUp: -page, PageDown: page, Home: -Infinity, End: Infinity };
    const step = steps[event.key];
    if (step !== undefined) this.#selectRow(this.#selectedRow() + step);
    else if (event.key === "Enter") this.#state.toggleFocus();
    else return;
    event.preventDefault();
  }
}

/**
 * @param {Func} func
 * @param {Figures} figures
 * @returns {HTMLElement}
 */
function functionCell(func, figures) {
  const cell = nameCell(func);
  cell.append(...kernelMarks(kernelParts(figures, figures.selfTime(func))));
  return cell;
}

/**
 * @param {Func} func
 * @param {Figures} figures
 * @returns {HTMLElement}
 */
function perCallCell(func, figures) {
  return element("span", { class: "number faint" }, perCallText(figures, func));
}

/**
 * @param {Func} func
 * @returns {HTMLElement}
 */
function moduleCell(func) {
  return element("span", { class: "clip faint", title: func.module }, func.module);
}
