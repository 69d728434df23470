// A small chart of one time over many processes or threads.

import { clamp, element, onSingleClick } from "./dom.js";
import { rangeOf } from "./spread.js";

/** @import { Spread } from "./spread.js" */
/** @import { State } from "./state.js" */

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

/**
 * A bar for each member, in their order. Pointing at one names it, and a click picks it.
 * @param {State} state
 * @param {Spread} spread
 * @param {number[]} members
 * @param {ArrayLike<number>} times By member.
 * @param {(time: number) => string} text
 * @returns {HTMLElement}
 */
export function spreadChart(state, spread, members, times, text) {
  const { least, mean, greatest, holder } = rangeOf(times, members);
  const picked = new Set(state.view.figures.scope[spread.dimension]);
  const gap = members.length > 100 ? 0 : 0.1;
  /** @param {number} time */
  const top = (time) => (1 - time / Math.max(1, greatest)).toFixed(3);
  /** @param {(member: number) => boolean} isDrawn */
  const bars = (isDrawn) => members.map((member, at) => (isDrawn(member) ? `M${at + gap} 1V${top(times[member])}h${1 - 2 * gap}V1z` : "")).join("");
  const picture = document.createElementNS(SVG_NAMESPACE, "svg");
  picture.setAttribute("viewBox", `0 0 ${members.length} 1`);
  picture.setAttribute("preserveAspectRatio", "none");
  picture.setAttribute("aria-hidden", "true");
  const shapes = { all: bars(() => true), marked: bars((member) => (picked.size > 0 ? picked.has(member) : member === holder)), mean: `M0 ${top(mean)}H${members.length}` };
  for (const [style, outline] of Object.entries(shapes)) {
    const path = picture.appendChild(document.createElementNS(SVG_NAMESPACE, "path"));
    path.setAttribute("class", style);
    path.setAttribute("d", outline);
  }

  const summary = `Least ${text(least)}, mean ${text(mean)}, greatest ${text(greatest)} in ${spread.all[holder].label}`;
  const caption = element("figcaption", { class: "aside" }, summary);
  const plot = element("div", { class: "plot" }, picture);
  /**
   * Where bars are too thin to point at, this takes the tallest of those near the pointer.
   * @param {MouseEvent} event
   */
  const memberAt = ({ clientX }) => {
    const { left, width } = plot.getBoundingClientRect();
    const reach = width / members.length < 3 ? 3 : 0;
    const [first, last] = [-reach, reach].map((by) => clamp(Math.floor(((clientX + by - left) / width) * members.length), 0, members.length - 1));
    return rangeOf(times, members.slice(first, last + 1)).holder;
  };
  plot.addEventListener("mousemove", (event) => (caption.textContent = `${spread.all[memberAt(event)].label}: ${text(times[memberAt(event)])}`));
  plot.addEventListener("mouseleave", () => (caption.textContent = summary));
  onSingleClick(plot, (event) => state.choose(spread.pick([memberAt(event)])));
  return element("figure", { class: "chart" }, plot, caption);
}
