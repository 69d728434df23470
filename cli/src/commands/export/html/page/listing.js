// A function's source lines, with the time spent on each, and links to the hottest.

import { SELF_OR_TOTAL, estimateMark } from "./cells.js";
import { button, element, switchOf } from "./dom.js";
import { kernelParts, kernelText } from "./kernel.js";
import { compact, grouped, percent, sampledTime } from "./numbers.js";

/** @import { Figures, TimedLine } from "./figures.js" */
/** @import { Func, SourceFile } from "./profile.js" */
/** @import { State } from "./state.js" */

/** How much of the heat colour the hottest line gets, in percent. */
const FULL_HEAT = 34;
const HOT_LINES = 5;

export class Listing {
  section = element("section", {});
  /** Whether the address names a line that the listing lacks. */
  isLineLost = false;
  #scroller = element("div", { class: "scroller", tabindex: "0", role: "region", "aria-label": "Source", "data-key": "source" });
  #title = element("h3", {}, "Source");
  #offers = element("div", { class: "hot-lines", role: "group", "aria-label": "Hottest lines" });
  #state;
  #func;
  #lines;
  /** @type {HTMLElement[]} One for each line. */
  #rows = [];
  /** @type {TimedLine[]} */
  #hottest = [];
  /** @type {TimedLine | undefined} */
  #chosen;

  /**
   * @param {State} state
   * @param {Func} func
   */
  constructor(state, func) {
    const { figures } = state.view;
    this.#state = state;
    this.#func = func;
    this.#lines = figures.lines(func);
    if (this.#lines.length === 0) {
      const why = func.origin === "library" ? ["the library's debug information"] : ["a build with ", element("code", {}, "-g")];
      // Generated code, and frames that stand for no function, are in no file.
      this.section.hidden = func.origin === "other";
      this.section.append(this.#title, element("p", { class: "none" }, "No lines are known. They need ", ...why, "."));
      return;
    }
    const listing = element("div", { class: "listing" });
    /** @type {TimedLine | undefined} */
    let previous;
    for (const line of this.#lines) {
      if (line.file !== previous?.file) listing.append(listingHeading(line.file, line.text !== null));
      else if (line.number > previous.number + 1 && line.text !== null) listing.append(listingGap());
      this.#rows.push(listing.appendChild(listingLine(figures, func, line)));
      previous = line;
    }
    this.#scroller.append(listing);
    this.section.className = "source";
    this.section.append(element("header", {}, this.#title, this.#offers), this.#scroller);
  }

  /** Colours the lines by the chosen time, offers the hottest, and goes to the chosen one. */
  rank() {
    const { lines, line: wanted, figures } = this.#state.view;
    const by = lines === "total" || (lines === "" && this.#lines.every(({ self }) => self === 0)) ? "total" : "self";
    this.#hottest = this.#lines.filter((line) => line[by] > 0).sort((a, b) => b[by] - a[by]).slice(0, HOT_LINES);
    const named = this.#lines.find((line) => this.#keyOf(line) === wanted);
    this.isLineLost = wanted !== "" && !named;
    this.#chosen = named ?? this.#hottest[0];
    this.#lines.forEach((line, at) => {
      const row = this.#rows[at];
      if (line[by] > 0) row.style.setProperty("--heat", `${FULL_HEAT * (0.1 + (0.9 * line[by]) / this.#hottest[0][by])}%`);
      else row.removeAttribute("style");
      row.classList.toggle("hottest", line === this.#hottest[0]);
      row.classList.toggle("chosen", line === this.#chosen);
    });

    const measures = switchOf("Rank lines by", SELF_OR_TOTAL, by, (lines) => this.#state.choose({ lines, line: undefined }));
    const links = this.#hottest.map((line, place) => {
      const share = percent(line[by], figures.whole);
      const attributes = { class: "chip", "aria-pressed": String(line === this.#chosen), "data-key": `hot ${place}`, title: `Go to line ${line.number} (H)` };
      const figure = element("span", { class: "faint" }, estimateMark(figures, this.#func, by) + share);
      const key = this.#keyOf(line);
      return button(attributes, () => this.#goTo(line), key.includes(":") ? key : `:${key}`, " ", figure);
    });
    this.#offers.replaceChildren(measures, ...links);
    this.#offers.hidden = this.#lines.every(({ total }) => total === 0);
    this.reveal();
  }

  /** Scrolls the listing, which must be in the page, to the chosen line. */
  reveal() {
    const row = this.#chosen && this.#rows[this.#lines.indexOf(this.#chosen)];
    if (row) this.#scroller.scrollTop = row.offsetTop - this.#scroller.clientHeight / 2;
  }

  goToNextHottest() {
    const place = this.#hottest.findIndex((line) => line === this.#chosen);
    if (this.#hottest.length > 0) this.#goTo(this.#hottest[(place + 1) % this.#hottest.length]);
  }

  /** @param {TimedLine} line */
  #goTo(line) {
    this.#state.choose({ fn: this.#state.names.keyOf(this.#func), line: this.#keyOf(line) });
    this.reveal();
  }

  /**
   * @param {TimedLine} line
   * @returns {string} Its number, after its file if that is not the function's own.
   */
  #keyOf({ file, number }) {
    return file.path === this.#func.file ? String(number) : `${baseName(file.path)}:${number}`;
  }
}

/**
 * @param {SourceFile} file
 * @param {boolean} hasText
 * @returns {HTMLElement}
 */
function listingHeading({ path, edited }, hasText) {
  const state = hasText ? (edited ? ", edited since the run: lines may have moved" : "") : ": the text is not in this page";
  const titles = ["Self", "Total", "Calls", "Line"].map((title) => element("span", {}, title));
  return element("div", { class: "line heading" }, ...titles, element("span", { title: path }, baseName(path) + state));
}

/** @returns {HTMLElement} */
function listingGap() {
  return element("div", { class: "line gap" }, ...["", "", "", "⋮"].map((text) => element("span", {}, text)));
}

/**
 * @param {Figures} figures
 * @param {Func} func
 * @param {TimedLine} line
 * @returns {HTMLElement}
 */
function listingLine(figures, func, line) {
  /** @param {"self" | "total"} kind */
  const share = (kind) => {
    const mark = estimateMark(figures, func, kind);
    return line[kind] ? element("span", { title: mark + sampledTime(line[kind]) }, mark + percent(line[kind], figures.whole)) : element("span", {});
  };
  const kernel = kernelText(kernelParts(figures, line));
  const title = line.calls === null ? "" : `${grouped(line.calls)} in ${figures.callsOwner}`;
  return element(
    "div",
    { class: "line" },
    share("self"),
    share("total"),
    element("span", { class: "faint", title }, line.calls === null ? "" : compact(line.calls)),
    element("span", { class: "faint" }, String(line.number)),
    element("code", {}, line.text ?? ""),
    kernel && element("small", {}, kernel),
  );
}

/**
 * @param {string} path
 * @returns {string}
 */
export function baseName(path) {
  return path.slice(path.lastIndexOf("/") + 1);
}
