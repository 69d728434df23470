// Chooses a stretch of time on the strip, by pointer or by keys.

import { byId, clamp, hasModifier, keepingFocus, onSingleClick } from "./dom.js";
import { WHOLE_RUN } from "./scope.js";
import { secondsText } from "./timeline.js";

/** @import { State } from "./state.js" */
/** @import { Stretch, Timeline } from "./timeline.js" */

/** In pixels: a pointer that moves less than this has clicked, and one this near an edge drags it. */
const SHORTEST_DRAG = 4;
const REACH_OF_MOUSE = 5;
const REACH_OF_FINGER = 14;
/** Panes that take longer than this to draw follow a drag only when the pointer rests. */
const SLOW_MILLISECONDS = 60;
const REST_MILLISECONDS = 200;
/** The first key chooses this much of the strip, and each further one moves by this much of the window. */
const FIRST_WINDOW = 0.1;
const KEY_STEP = 0.5;
/** The address has microseconds. */
const FINEST_NANOS = 1000;

export class StripWindow {
  #plot = byId("strip-plot");
  #state;
  #timeline;
  /** @type {{ startX: number, anchor: number, stretch: Stretch | null } | null} `stretch` is null until the pointer has moved. */
  #drag = null;
  #timer = 0;
  #drawMilliseconds = 0;

  /**
   * @param {State} state
   * @param {Timeline} timeline
   */
  constructor(state, timeline) {
    this.#state = state;
    this.#timeline = timeline;
    this.#plot.addEventListener("pointerdown", (event) => event.button === 0 && this.#startDrag(event));
    this.#plot.addEventListener("pointermove", (event) => this.#moveDrag(event));
    this.#plot.addEventListener("pointerup", (event) => this.#endDrag(event));
    this.#plot.addEventListener("pointercancel", (event) => this.#endDrag(event));
    byId("strip").addEventListener("keydown", (event) => this.#onKey(event));
    onSingleClick(byId("strip-zoom"), () => this.#zoom());
    onSingleClick(byId("whole-run"), () => this.#clear());
    state.watch(["figures", "shown"], () => this.#draw());
  }

  /** @returns {Stretch} What the strip's width stands for. */
  get shown() {
    return this.#state.view.shown ?? this.#timeline.covered;
  }

  /** @returns {Stretch | null} */
  get #chosen() {
    return this.#state.view.figures.scope.window;
  }

  /**
   * @param {number} x
   * @returns {number}
   */
  momentAt(x) {
    const { left, width } = this.#plot.getBoundingClientRect();
    const [from, to] = this.shown;
    return this.#rounded(from + ((x - left) / width) * (to - from));
  }

  /** @returns {number} The greatest power of ten that is less than a pixel. */
  get #grain() {
    const [from, to] = this.shown;
    return Math.max(FINEST_NANOS, 10 ** Math.floor(Math.log10((to - from) / this.#plot.clientWidth)));
  }

  /**
   * @param {number} moment
   * @returns {number} The nearest round moment in view.
   */
  #rounded(moment) {
    const [from, to] = this.shown;
    const grain = this.#grain;
    return grain * clamp(Math.round(moment / grain), Math.floor(from / grain), Math.ceil(to / grain));
  }

  #draw() {
    const stretch = this.#drag?.stretch ?? this.#chosen;
    const [start, end] = this.shown;
    const isZoomed = this.#state.view.shown !== null;
    keepingFocus(byId("strip"), () => byId("strip"), () => {
      byId("strip-hint").hidden = stretch !== null || isZoomed;
      byId("whole-run").hidden = !byId("strip-hint").hidden;
      byId("strip-zoom").hidden = stretch === null || (stretch[0] <= start && stretch[1] >= end);
      byId("strip-window").hidden = stretch === null;
    });
    const text = stretch ? `${secondsText(stretch[0])}–${secondsText(stretch[1])} s` : "";
    // A screen reader would repeat it at every choice.
    if (byId("strip-status").textContent !== text) byId("strip-status").textContent = text;
    if (!stretch) return;
    const [from, to] = stretch.map((moment) => clamp((moment - start) / (end - start), 0, 1));
    byId("strip").style.setProperty("--from", String(from));
    byId("strip").style.setProperty("--to", String(to));
  }

  /**
   * @param {Stretch} stretch
   * @param {"key" | "drag"} gesture
   */
  #choose([from, to], gesture) {
    if (from < to) this.#state.choose({ from: secondsText(from), to: secondsText(to) }, gesture);
  }

  #zoom() {
    const { from, to } = this.#state.choices;
    if (this.#chosen) this.#state.choose({ "strip-from": from, "strip-to": to });
  }

  #clear() {
    this.#state.choose({ ...WHOLE_RUN, "strip-from": undefined, "strip-to": undefined });
  }

  /** @param {PointerEvent} event */
  #startDrag(event) {
    const moment = this.momentAt(event.clientX);
    const [start, end] = this.shown;
    const reach = ((event.pointerType === "touch" ? REACH_OF_FINGER : REACH_OF_MOUSE) * (end - start)) / this.#plot.clientWidth;
    const [near, far] = Array.from(this.#chosen ?? []).sort((a, b) => Math.abs(a - moment) - Math.abs(b - moment));
    // To drag one edge is to draw the window anew from the other.
    const isAtEdge = Math.abs(near - moment) <= reach && near > start && near < end;
    this.#drag = { startX: event.clientX, anchor: isAtEdge ? far : moment, stretch: null };
    this.#plot.setPointerCapture(event.pointerId);
  }

  /** @param {PointerEvent} event */
  #moveDrag({ clientX }) {
    const drag = this.#drag;
    if (!drag || (!drag.stretch && Math.abs(clientX - drag.startX) < SHORTEST_DRAG)) return;
    const moment = this.momentAt(clientX);
    /** @type {Stretch} */
    const stretch = (drag.stretch = [Math.min(drag.anchor, moment), Math.max(drag.anchor, moment)]);
    this.#draw();
    clearTimeout(this.#timer);
    const follow = () => {
      const began = performance.now();
      this.#choose(stretch, "drag");
      // This runs after the panes' own microtasks.
      queueMicrotask(() => (this.#drawMilliseconds = performance.now() - began));
    };
    this.#timer = setTimeout(follow, this.#drawMilliseconds > SLOW_MILLISECONDS ? REST_MILLISECONDS : 0);
  }

  /** @param {PointerEvent} event */
  #endDrag({ type, clientX }) {
    if (!this.#drag) return;
    const { stretch } = this.#drag;
    clearTimeout(this.#timer);
    this.#drag = null;
    const [moment, chosen] = [this.momentAt(clientX), this.#chosen];
    if (stretch) this.#choose(stretch, "drag");
    else if (type === "pointerup" && chosen && (moment < chosen[0] || moment > chosen[1])) this.#state.choose(WHOLE_RUN);
    this.#state.endGesture("drag");
    this.#draw();
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (event.target !== byId("strip") || hasModifier(event)) return;
    const [start, end] = this.shown;
    const [from, to] = this.#chosen ?? this.shown;
    const length = this.#chosen ? to - from : FIRST_WINDOW * (end - start);
    /** @param {number} at @param {number} wanted */
    const place = (at, wanted) => {
      const size = clamp(wanted, this.#grain, end - start);
      const first = clamp(at, start, end - size);
      this.#choose([this.#rounded(first), this.#rounded(first + size)], "key");
    };
    /** @param {number} direction */
    const move = (direction) => {
      if (!this.#chosen) place(-direction * Infinity, length);
      else if (event.shiftKey) place(from, Math.min(end - from, length + direction * Math.max(this.#grain, (end - start) / 100)));
      else place(from + direction * Math.max(this.#grain, KEY_STEP * length), length);
    };
    /** @param {number} factor */
    const scale = (factor) => place(from + ((to - from) * (1 - factor)) / 2, (to - from) * factor);
    /** @type {Record<string, (() => void) | undefined>} */
    const actions = {
      ArrowLeft: () => move(-1),
      ArrowRight: () => move(1),
      Home: () => place(start, length),
      End: () => place(end, length),
      "+": () => scale(0.5),
      "=": () => scale(0.5),
      "-": () => scale(2),
      Enter: () => this.#zoom(),
      Backspace: () => this.#clear(),
      Escape: this.#chosen || this.#state.view.shown ? () => this.#clear() : undefined,
    };
    const action = actions[event.key];
    if (!action) return;
    action();
    event.preventDefault();
    event.stopPropagation();
  }
}
