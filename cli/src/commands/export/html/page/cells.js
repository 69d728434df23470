// Pieces that several panes have in common.

import { element } from "./dom.js";
import { fitted } from "./fitted.js";
import { duration, grouped, percent, sampledTime } from "./numbers.js";

/** @import { Figures } from "./figures.js" */
/** @import { Func } from "./profile.js" */

/** The labels of a switch between the two times. */
export const SELF_OR_TOTAL = { self: "Self", total: "Total" };

/**
 * Every sampled time of a function goes through here. A gmon.out has no stacks, so only its self
 * times are measured. Work in step with the tick has no fair samples at all.
 * @param {Figures} figures
 * @param {Func | null} func Null for time in no one function.
 * @param {"self" | "total"} kind
 * @returns {"~" | ""} What to put before it.
 */
export function estimateMark(figures, func, kind) {
  return (kind === "total" && figures.profile.run.estimated) || figures.isInStep(func) ? "~" : "";
}

/**
 * @param {Func} func
 * @returns {{ label: string, meaning: string }[]}
 */
export function marksOf({ aliases, inlined, tailCalls }) {
  const marks = [];
  if (aliases.length > 0) {
    const meaning = `The linker folded it with ${aliases.join(", ")}. They share their code, and so their time and calls.`;
    marks.push({ label: `= ${aliases.join(", ")}`, meaning });
  }
  if (inlined) marks.push({ label: "inlined", meaning: "Inlined copies have time, but their calls are not counted." });
  if (tailCalls) marks.push({ label: "tail call", meaning: "It ends in a jump, and the time after that is missing from its total." });
  return marks;
}

/**
 * @param {Func} func
 * @returns {HTMLElement}
 */
export function nameCell(func) {
  const name = fitted(func.label, { class: "name", title: `${func.fullName ?? func.name}\n${func.module}` });
  const marks = marksOf(func).map((mark) => element("span", { class: "mark", title: mark.meaning }, mark.label));
  return element("span", { class: "label" }, element("span", { class: `swatch ${func.origin}` }), name, ...marks);
}

/**
 * @param {string} kind
 * @param {HTMLElement} caller
 * @returns {HTMLElement}
 */
export function waitCell(kind, caller) {
  const swatch = element("span", { class: "swatch", style: `--swatch: var(--wait-${kind})` });
  return element("span", { class: "label waiter" }, swatch, element("b", {}, kind), element("span", { class: "faint" }, "in"), caller);
}

/**
 * @param {import("./profile.js").Wait[]} waits
 * @returns {HTMLElement[]} An item for each of their kinds.
 */
export function waitLegend(waits) {
  const kinds = Array.from(new Set(waits.map(({ kind }) => kind))).sort();
  return kinds.map((kind) => element("li", { class: "wait", style: `--swatch: var(--wait-${kind})`, title: `Waiting: ${kind}` }, kind));
}

/**
 * A bar whose end is coloured by the kinds of wait in it.
 * @param {number} time
 * @param {number} whole
 * @param {string} style
 * @param {Map<string, number>} waits
 * @returns {HTMLElement}
 */
export function bar(time, whole, style, waits = new Map()) {
  let end = time;
  const stops = Array.from(waits, ([kind, part]) => `var(--wait-${kind}) ${100 - (100 * end) / time}% ${100 - (100 * (end -= part)) / time}%`);
  const fill = stops.length > 0 ? `; --waits: linear-gradient(to left, ${stops.join(", ")}, transparent 0)` : "";
  return element("span", { class: `bar ${style}`, style: `--share: ${whole ? (100 * time) / whole : 0}%${fill}` });
}

/**
 * @param {HTMLElement} picture
 * @param {number} time
 * @param {string[]} texts The percentage and the time.
 * @returns {HTMLElement}
 */
function barAndFigures(picture, time, [share, length]) {
  const percentage = element("span", { class: time === 0 ? "number faint" : "number" }, share);
  return element("span", { class: "share" }, picture, percentage, element("span", { class: "number faint" }, length));
}

/**
 * A bar, a percentage and a time.
 * @param {number} time
 * @param {number} whole
 * @param {{ mark?: string, waitKind?: string }} options
 * @returns {HTMLElement}
 */
export function shareCell(time, whole, { mark = "", waitKind = "" }) {
  const texts = [whole > 0 ? percent(time, whole) : "–", sampledTime(time)].map((text) => mark + text);
  return barAndFigures(bar(time, whole, "edge", new Map(waitKind ? [[waitKind, time]] : [])), time, texts);
}

/**
 * @param {Figures} figures
 * @param {Func} func
 * @param {"self" | "total"} kind
 * @returns {string[]} The percentage and the time.
 */
export function functionShare(figures, func, kind) {
  if (!figures.hasTimes) return ["–", ""];
  const texts = [figures.share(func, kind), sampledTime(figures[kind][func.id])];
  return texts.map((text) => estimateMark(figures, func, kind) + text);
}

/**
 * @param {Figures} figures
 * @param {Func} func
 * @param {"self" | "total"} kind
 * @returns {HTMLElement}
 */
export function functionShareCell(figures, func, kind) {
  const time = figures[kind][func.id];
  return barAndFigures(bar(time, figures.whole, kind, figures.waitsByKind(func, kind)), time, functionShare(figures, func, kind));
}

/**
 * @param {Figures} figures
 * @param {Func} func
 * @returns {string}
 */
export function perCallText(figures, func) {
  const time = figures.perCall(func);
  return time === null ? "–" : estimateMark(figures, func, "total") + duration(time);
}

/**
 * @param {Figures} figures
 * @returns {string} What to call the counts, which says so if they cover more than the times do.
 */
export function callsTitle({ callsMatchTime, isWindow, scope }) {
  if (callsMatchTime || isWindow) return "Calls";
  return scope.threads ? "Calls, all threads" : "Calls, unfiltered";
}

/**
 * @param {Figures} figures
 * @param {number | null} calls
 * @returns {HTMLElement}
 */
export function callsCell(figures, calls) {
  if (calls === null) return element("span", { class: "number faint", title: figures.isWindow ? "Calls have no times" : "Not counted" }, "–");
  if (figures.callsMatchTime) return element("span", { class: "number" }, grouped(calls));
  return element("span", { class: "number faint", title: `All calls in ${figures.callsOwner}, whatever the filter` }, grouped(calls));
}

/**
 * @param {string} label
 * @param {...(Node | string)} value
 * @returns {HTMLElement}
 */
export function fact(label, ...value) {
  return element("div", {}, element("dt", {}, label), element("dd", {}, ...value));
}
