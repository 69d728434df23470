// The strip: the run from left to right, with a lane for each busy thread or process.

import { waitLegend } from "./cells.js";
import { button, byId, element, keepingFocus, showTooltip } from "./dom.js";
import { fitted } from "./fitted.js";
import { lanesOf, layersOf, nodesThrough, paintLane } from "./lanes.js";
import { percent } from "./numbers.js";
import { WHOLE_RUN, isCounted, scopeOf } from "./scope.js";
import { partsOfThread } from "./shorten.js";
import { StripWindow } from "./strip-window.js";
import { secondsText } from "./timeline.js";

/** @import { Lane, Layer } from "./lanes.js" */
/** @import { State } from "./state.js" */
/** @import { Timeline } from "./timeline.js" */

const SLICE_PIXELS = 3;
/** The axis has labels at least this far apart. */
const TICK_PIXELS = 72;

export class Strip {
  #scroller = byId("strip");
  #plot = byId("strip-plot");
  #state;
  #timeline;
  #window;
  #scope;
  #lanesKey = "";
  /** @type {{ lane: Lane, canvas: HTMLCanvasElement, layers: Layer[] | null }[]} A lane gets its layers once it is in view. */
  #rows = [];
  /** @type {Uint8Array} By node. */
  #lit = new Uint8Array();

  /**
   * @param {State} state
   * @param {Timeline} timeline
   */
  constructor(state, timeline) {
    this.#state = state;
    this.#timeline = timeline;
    this.#scope = state.view.figures.scope;
    byId("strip-card").hidden = false;
    this.#window = new StripWindow(state, timeline);
    state.watch(["figures", "split"], () => this.#listLanes());
    state.watch(["selected", "shown"], () => this.redraw());
    this.#scroller.addEventListener("scroll", () => this.#paint());
    this.#plot.addEventListener("pointermove", (event) => showTooltip(event, event.buttons === 0 ? this.#tooltip(event) : []));
    this.#plot.addEventListener("pointerleave", (event) => showTooltip(event, []));
    new ResizeObserver(() => this.redraw()).observe(this.#scroller);
  }

  redraw() {
    this.#lit = nodesThrough(this.#state.profile, this.#state.view.selected);
    for (const row of this.#rows) row.layers = null;
    this.#drawAxis();
    this.#paint();
  }

  #listLanes() {
    const { profile, choices, view } = this.#state;
    this.#scope = scopeOf(profile, { ...choices, ...WHOLE_RUN }, new Map());
    if (this.#lanesKey === (this.#lanesKey = this.#scope.key + view.split)) return;
    const lanes = lanesOf(profile, this.#scope, view.split);
    this.#rows = lanes.map((lane) => ({ lane, canvas: element("canvas", { width: "1", height: "1" }), layers: null }));
    const labels = lanes.map(({ label, pick }) => {
      const text = fitted(label, {}, partsOfThread);
      // The menus have the same choices, so the keyboard need not stop at each lane.
      return pick ? button({ class: "lane step", tabindex: "-1" }, () => this.#state.choose(pick()), text) : element("div", { class: "lane" }, text);
    });
    this.#scroller.style.setProperty("--lanes", String(Math.max(1, lanes.length)));
    keepingFocus(byId("lane-labels"), () => this.#scroller, () => byId("lane-labels").replaceChildren(...labels));
    byId("lane-plots").replaceChildren(...this.#rows.map(({ canvas }) => canvas));
    // In wall time, the flame graph's legend has these.
    const waits = this.#scope.wall ? [] : lanes.flatMap(({ samples }) => samples.flatMap((at) => profile.wait(profile.tree.frame[profile.samples.node[at]]) ?? []));
    byId("strip-legend").replaceChildren(...waitLegend(waits));
    this.redraw();
  }

  #paint() {
    const { profile } = this.#state;
    const { scrollTop, clientHeight } = this.#scroller;
    const slices = Math.ceil(this.#plot.clientWidth / SLICE_PIXELS);
    const height = this.#plot.clientHeight / this.#rows.length;
    /** @param {number} sample */
    const isLit = (sample) => this.#lit[profile.samples.node[sample]] === 1 && isCounted(profile, this.#scope, sample);
    for (const row of this.#rows.slice(Math.floor(scrollTop / height), Math.ceil((scrollTop + clientHeight) / height))) {
      if (row.layers || slices === 0) continue;
      row.layers = layersOf(profile, row.lane, isLit, this.#window.shown, slices);
      Object.assign(row.canvas, { width: slices, height: Math.round(height * devicePixelRatio) });
      // Lanes have one scale where they can, and a sole one fills its height.
      const least = row.lane.pick ? 1 : 0;
      paintLane(row.canvas, row.layers, (peak) => Math.min(Math.max(peak, least), row.lane.isOneThread ? 1 : Infinity));
    }
  }

  #drawAxis() {
    const [from, to] = this.#window.shown;
    const { clientWidth } = this.#plot;
    const rough = ((to - from) * TICK_PIXELS) / Math.max(TICK_PIXELS, clientWidth);
    const decade = 10 ** Math.floor(Math.log10(rough));
    const step = decade * ([1, 2, 5].find((factor) => factor * decade >= rough) ?? 10);
    const ticks = [];
    // A label needs some room to its right.
    for (let moment = Math.ceil(from / step) * step; moment < to - 0.6 * rough; moment += step) {
      ticks.push(element("span", { style: `left: ${(100 * (moment - from)) / (to - from)}%` }, `${secondsText(moment)} s`));
    }
    byId("strip-ticks").replaceChildren(...ticks);
  }

  /**
   * @param {PointerEvent} event
   * @returns {HTMLElement[]} What the lane under the pointer did at that moment.
   */
  #tooltip(event) {
    const { left, width } = this.#plot.getBoundingClientRect();
    const row = this.#rows.find(({ canvas }) => canvas === event.target);
    if (!row?.layers) return [];
    const slice = Math.floor(((event.clientX - left) / width) * row.canvas.width);
    /** @type {Map<string, number>} */
    const loads = new Map();
    /** @param {string} label @param {number} load */
    const add = (label, load) => loads.set(label, (loads.get(label) ?? 0) + load);
    for (const { wait, load } of row.layers) add(wait ? `Waiting: ${wait}` : "CPU", load[slice]);
    for (const { isLit, load } of row.layers) if (isLit) add("Selected function", load[slice]);
    const figures = Array.from(loads).filter(([, load]) => load >= 0.005);
    const moment = this.#window.momentAt(event.clientX);
    return [
      element("strong", {}, row.lane.label),
      element("p", { class: "faint" }, `${secondsText(moment)} s · ${this.#timeline.timeOfDay(moment)}`),
      element("dl", {}, ...figures.flatMap(([label, load]) => [element("dt", {}, label), element("dd", {}, percent(load, 1))])),
    ];
  }
}
