// A function's source lines, with the time spent on each.

import { element } from "./dom.js";
import { compact, duration, percent } from "./numbers.js";

/** @import { Func, Line, SourceFile } from "./profile.js" */

/** How much of the heat colour the hottest line gets, in percent. */
const FULL_HEAT = 34;

/**
 * @param {Func} func
 * @param {number} total The time of the whole profile.
 * @returns {HTMLElement}
 */
export function sourceSection(func, total) {
  const title = element("h3", {}, "Source");
  if (func.lines.length === 0) {
    return element("section", {}, title, element("p", { class: "none" }, "No lines are known. They need a build with -g."));
  }
  if (func.lines.every((line) => line.text === null)) {
    title.append(element("span", { class: "aside" }, "the text is not in this page"));
  }
  const peak = func.lines.reduce((most, line) => Math.max(most, line.total), 0);
  const listing = element("div", { class: "listing" });
  /** @type {Line | undefined} */
  let previous;
  for (const line of func.lines) {
    if (line.file !== previous?.file) listing.append(listingHeading(line.file));
    else if (line.number > previous.number + 1 && line.text !== null) listing.append(listingGap());
    listing.append(listingLine(line, peak, total));
    previous = line;
  }
  const scroller = element("div", { class: "scroller", tabindex: "0", role: "region", "aria-label": "Source" }, listing);
  return element("section", { class: "source" }, title, scroller);
}

/**
 * Scrolls a section that is in the page to its hottest line.
 * @param {HTMLElement} section
 */
export function revealHottest(section) {
  const scroller = section.querySelector(".scroller");
  const hottest = section.querySelector(".hottest");
  if (!scroller || !(hottest instanceof HTMLElement)) return;
  scroller.scrollTop = hottest.offsetTop - scroller.clientHeight / 2;
}

/**
 * @param {SourceFile} file
 * @returns {HTMLElement}
 */
function listingHeading({ path, edited }) {
  const name = baseName(path) + (edited ? ", edited since the run: lines may have moved" : "");
  const titles = ["Self", "Total", "Calls", "Line"].map((title) => element("span", {}, title));
  return element("div", { class: "line heading" }, ...titles, element("span", { title: path }, name));
}

/** @returns {HTMLElement} */
function listingGap() {
  return element("div", { class: "line gap" }, ...["", "", "", "⋮"].map((text) => element("span", {}, text)));
}

/**
 * @param {Line} line
 * @param {number} peak
 * @param {number} total
 * @returns {HTMLElement}
 */
function listingLine(line, peak, total) {
  const shares = [line.self, line.total].map((time) =>
    time ? element("span", { title: duration(time) }, percent(time, total)) : element("span", {}),
  );
  const calls = element("span", { class: "faint" }, line.calls === null ? "" : compact(line.calls));
  const number = element("span", { class: "faint" }, String(line.number));
  const row = element("div", { class: "line" }, ...shares, calls, number, element("code", {}, line.text ?? ""));
  if (line.total > 0) row.style.setProperty("--heat", `${FULL_HEAT * (0.1 + (0.9 * line.total) / peak)}%`);
  row.classList.toggle("hottest", peak > 0 && line.total === peak);
  return row;
}

/**
 * @param {string} path
 * @returns {string}
 */
export function baseName(path) {
  return path.slice(path.lastIndexOf("/") + 1);
}
