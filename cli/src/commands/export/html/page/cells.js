// Pieces that the table, the details and the masthead have in common.

import { element } from "./dom.js";
import { duration, grouped, percent } from "./numbers.js";

/** @import { Func } from "./profile.js" */

/**
 * @param {string} name
 * @returns {boolean} Whether its end tells most, so that it should lose its start for want of room.
 */
export function isScoped(name) {
  return /::\w+$/.test(name);
}

/**
 * @param {Func} func
 * @returns {HTMLElement}
 */
export function nameCell(func) {
  const style = isScoped(func.name) ? "name clip scoped" : "name clip";
  const name = element("span", { class: style, title: func.fullName ?? func.name }, element("bdi", {}, func.name));
  const marks = func.marks.map((mark) => element("span", { class: "mark", title: mark.meaning }, mark.label));
  return element("span", { class: "label" }, element("span", { class: `swatch ${func.origin}` }), name, ...marks);
}

/**
 * A bar, a percentage and a time.
 * @param {number} time
 * @param {number} whole
 * @param {"self" | "total" | "edge"} kind
 * @returns {HTMLElement}
 */
export function shareCell(time, whole, kind) {
  const style = time === 0 ? "faint" : kind === "self" ? "" : "inclusive";
  return element(
    "span",
    { class: "share" },
    element("span", { class: `bar ${kind}`, style: `--share: ${whole ? (100 * time) / whole : 0}%` }),
    element("span", { class: `number ${style}` }, percent(time, whole)),
    element("span", { class: "number faint" }, duration(time)),
  );
}

/**
 * @param {number | null} calls
 * @returns {HTMLElement}
 */
export function callsCell(calls) {
  if (calls === null) return element("span", { class: "number faint", title: "Not counted" }, "–");
  return element("span", { class: "number" }, grouped(calls));
}

/**
 * @param {string} label
 * @param {...(Node | string)} value
 * @returns {HTMLElement}
 */
export function fact(label, ...value) {
  return element("div", {}, element("dt", {}, label), element("dd", {}, ...value));
}
