// The table of functions. Only the rows in view exist, so its cost does not grow with the profile.

import { callsCell, nameCell, shareCell } from "./cells.js";
import { byId, clamp, element, hasModifier } from "./dom.js";
import { counted, duration, grouped } from "./numbers.js";

/** @import { Func, Profile } from "./profile.js" */
/** @import { State } from "./state.js" */

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {boolean} isText Text sorts upwards first, and numbers downwards.
 * @property {(func: Func) => string | number | null} key
 * @property {(func: Func, total: number) => HTMLElement} cell
 */

/** As `.row` in panes.css. */
const TABLE_ROW_HEIGHT = 28;
const SPARE_ROWS = 8;

/** @type {Column[]} */
const COLUMNS = [
  { title: "Function", isText: true, key: (func) => func.name.toLowerCase(), cell: nameCell },
  { title: "Self", isText: false, key: (func) => func.self, cell: (func, total) => shareCell(func.self, total, "self") },
  { title: "Total", isText: false, key: (func) => func.total, cell: (func, total) => shareCell(func.total, total, "total") },
  { title: "Calls", isText: false, key: (func) => func.calls, cell: (func) => callsCell(func.calls) },
  { title: "Per call", isText: false, key: (func) => func.perCall, cell: perCallCell },
  { title: "Module", isText: true, key: (func) => func.module.toLowerCase(), cell: moduleCell },
];

export class FunctionTable {
  #scroller = byId("table");
  #body = byId("table-body");
  #profile;
  #state;
  #headers;
  #column = 1;
  #descending = true;
  /** @type {Func[]} */
  #sorted = [];
  /** @type {Func[]} */
  #listed = [];
  /**
   * Rows are kept while in view, since a double click needs the same element twice.
   * @type {Map<number, HTMLElement>}
   */
  #rows = new Map();

  /**
   * @param {Profile} profile
   * @param {State} state
   */
  constructor(profile, state) {
    this.#profile = profile;
    this.#state = state;
    this.#headers = COLUMNS.map(({ title, isText }, column) => {
      const button = element("button", {}, title);
      button.addEventListener("click", () => this.#sortBy(column));
      return element("div", { role: "columnheader", class: isText ? "" : "number" }, button);
    });
    byId("table-head").append(...this.#headers);
    this.#scroller.addEventListener("scroll", () => this.#draw());
    this.#scroller.addEventListener("keydown", (event) => this.#onKey(event));
    new ResizeObserver(() => this.#draw()).observe(this.#scroller);
    state.matches.watch(() => this.#filter());
    state.selected.watch(() => this.#revealSelected());
    this.#sort();
  }

  /** Selects the top row. */
  selectFirst() {
    this.#selectRow(0);
  }

  sortByNext() {
    this.#sortBy((this.#column + 1) % COLUMNS.length);
  }

  /** @param {number} column */
  #sortBy(column) {
    this.#descending = column === this.#column ? !this.#descending : !COLUMNS[column].isText;
    this.#column = column;
    this.#sort();
  }

  #sort() {
    const { functions } = this.#profile;
    const keys = functions.map(COLUMNS[this.#column].key);
    const sign = this.#descending ? -1 : 1;
    this.#sorted = functions.slice().sort((a, b) => {
      const [first, second] = [keys[a.id], keys[b.id]];
      if (first === second) return b.total - a.total || (b.calls ?? 0) - (a.calls ?? 0);
      // What is unknown comes last in both directions.
      if (first === null) return 1;
      if (second === null) return -1;
      return first < second ? -sign : sign;
    });
    for (const header of this.#headers) header.removeAttribute("aria-sort");
    this.#headers[this.#column].setAttribute("aria-sort", this.#descending ? "descending" : "ascending");
    this.#filter();
  }

  #filter() {
    const matches = this.#state.matches.value;
    this.#listed = matches ? this.#sorted.filter((func) => matches[func.id]) : this.#sorted;
    const all = counted(this.#sorted.length, "function");
    byId("table-count").textContent = matches ? `${grouped(this.#listed.length)} of ${all}` : all;
    byId("table-empty").hidden = this.#listed.length > 0;
    byId("table-empty").textContent = matches ? "No function matches the search." : "The profile is empty.";
    this.#scroller.setAttribute("aria-rowcount", String(this.#listed.length + 1));
    this.#body.style.height = `${this.#listed.length * TABLE_ROW_HEIGHT}px`;
    this.#scroller.scrollTop = 0;
    this.#rows.clear();
    this.#body.replaceChildren();
    this.#draw();
  }

  #draw() {
    const { scrollTop, clientHeight } = this.#scroller;
    const first = Math.max(0, Math.floor(scrollTop / TABLE_ROW_HEIGHT) - SPARE_ROWS);
    const end = Math.min(this.#listed.length, Math.ceil((scrollTop + clientHeight) / TABLE_ROW_HEIGHT) + SPARE_ROWS);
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
      const isSelected = this.#listed[index] === this.#state.selected.value;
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
    const cells = COLUMNS.map((column) => column.cell(func, this.#profile.total));
    for (const cell of cells) cell.setAttribute("role", "gridcell");
    const row = element("div", { id: `row-${func.id}`, class: "row", role: "row" }, ...cells);
    row.setAttribute("aria-rowindex", String(index + 2));
    row.style.top = `${index * TABLE_ROW_HEIGHT}px`;
    row.addEventListener("click", () => this.#state.selected.set(func));
    row.addEventListener("dblclick", () => this.#state.toggleFocus());
    return row;
  }

  /** @returns {number} -1 if the selected function is not listed. */
  #selectedRow() {
    const selected = this.#state.selected.value;
    return selected ? this.#listed.indexOf(selected) : -1;
  }

  /** @param {number} index */
  #selectRow(index) {
    if (this.#listed.length === 0) return;
    this.#state.selected.set(this.#listed[clamp(index, 0, this.#listed.length - 1)]);
  }

  #revealSelected() {
    const top = this.#selectedRow() * TABLE_ROW_HEIGHT;
    // Two rows: the sticky head and this one.
    const least = top + 2 * TABLE_ROW_HEIGHT - this.#scroller.clientHeight;
    if (top >= 0) this.#scroller.scrollTop = clamp(this.#scroller.scrollTop, least, top);
    this.#draw();
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (event.target !== this.#scroller || hasModifier(event)) return;
    const page = Math.max(1, Math.floor(this.#scroller.clientHeight / TABLE_ROW_HEIGHT) - 2);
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
 * @returns {HTMLElement}
 */
function perCallCell(func) {
  return element("span", { class: "number faint" }, func.perCall === null ? "–" : duration(func.perCall));
}

/**
 * @param {Func} func
 * @returns {HTMLElement}
 */
function moduleCell(func) {
  return element("span", { class: "clip faint", title: func.module }, func.module);
}
