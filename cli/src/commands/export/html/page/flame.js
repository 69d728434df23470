// The flame graph's controls: direction, zoom, pointer and keys.

import { estimateMark, waitLegend } from "./cells.js";
import { byId, clamp, element, hasModifier, keepingFocus, onSingleClick, showTooltip } from "./dom.js";
import { FRAME_HEIGHT, FlameCanvas } from "./flame-canvas.js";
import { FrameText } from "./flame-text.js";
import { percent, sampledTime } from "./numbers.js";
import { shortened } from "./shorten.js";
import { FOLD, ROOT, StackNode, buildTree, timeThrough } from "./stack-tree.js";
import { findZoom, zoomPath } from "./zoom-path.js";

/** @import { Choices } from "./address.js" */
/** @import { Look, Span } from "./flame-canvas.js" */
/** @import { TreeOptions } from "./stack-tree.js" */
/** @import { State } from "./state.js" */

const ZOOM_MILLISECONDS = 180;
const ROWS_OF_CONTEXT = 2;
const LONGEST_NAME_ON_BUTTON = 60;

export class FlameGraph {
  #scroller = byId("flame");
  #canvas = new FlameCanvas();
  #state;
  #text;
  #root;
  /** @type {number[]} */
  #folded = [];
  #zoomed;
  /** Whether the address names a frame to zoom to that the graph lacks. */
  #isZoomLost = false;
  /** The frame that the keys move from. */
  #cursor;
  /** @type {StackNode | null} */
  #hovered = null;
  /** @type {Span} */
  #span;
  #animation = 0;
  #matchedTime = 0;
  #isPaintDue = false;

  /** @param {State} state */
  constructor(state) {
    this.#state = state;
    this.#text = new FrameText(state.view, []);
    this.#span = this.#cursor = this.#zoomed = this.#root = new StackNode({ id: ROOT, time: 0, expand: () => [] }, null);
    this.#listenToControls();
    this.#listenToCanvas();
    /** @type {(keyof import("./state.js").View)[]} */
    const shape = ["figures", "focus", "bottomUp", "split", "unfolded"];
    state.watch(shape, () => this.#rebuild());
    state.watch([...shape, "zoom"], () => this.#followZoom());
    state.watch([...shape, "zoom", "matches"], () => this.#sumMatches());
    state.watch(["figures"], () => this.#drawLegend());
    state.watch(null, () => {
      const frame = state.view.zoom.split("\n").at(-1);
      if (this.#isZoomLost) state.problems.set("zoom", `The address zooms to \`${frame}\`, which is not at that place in this flame graph.`);
      this.#paint();
    });
  }

  invert() {
    this.#state.choose({ direction: this.#state.view.bottomUp ? undefined : "bottom-up" });
  }

  /** Resets the zoom or, if there is none, the focus. */
  stepBack() {
    this.#state.choose(this.#zoomed === this.#root ? { focus: undefined } : { zoom: undefined });
  }

  /** For when the theme has changed. */
  restyle() {
    this.#canvas.forgetStyles();
    this.#paint();
  }

  /** @returns {TreeOptions} */
  get #options() {
    const { bottomUp, focus, split, unfolded } = this.#state.view;
    return { bottomUp, focus: focus?.id ?? null, split, foldsTrunk: !unfolded };
  }

  #listenToControls() {
    /** @type {Record<string, Choices>} */
    const changes = {
      "top-down": { direction: undefined },
      "bottom-up": { direction: "bottom-up" },
      unfocus: { focus: undefined },
      unzoom: { zoom: undefined },
    };
    for (const [id, change] of Object.entries(changes)) onSingleClick(byId(id), () => this.#state.choose(change));
  }

  #listenToCanvas() {
    const canvas = byId("flame-canvas");
    canvas.addEventListener("mousemove", (event) => this.#hover(event));
    canvas.addEventListener("mouseleave", () => this.#hover(null));
    onSingleClick(canvas, (event) => {
      const node = this.#canvas.nodeAt(event);
      if (node) this.#open(node);
    });
    this.#scroller.addEventListener("keydown", (event) => this.#onKey(event));
    for (const type of ["scroll", "focus", "blur"]) {
      this.#scroller.addEventListener(type, () => {
        this.#hover(null);
        this.#paint();
      });
    }
    new ResizeObserver(() => this.#show(this.#span)).observe(this.#scroller);
  }

  #rebuild() {
    const { view } = this.#state;
    const { bottomUp, focus } = view;
    const { root, folded } = buildTree(view.figures, this.#options);
    this.#text = new FrameText(view, folded);
    this.#span = this.#root = root;
    this.#folded = folded;
    byId("top-down").setAttribute("aria-pressed", String(!bottomUp));
    byId("bottom-up").setAttribute("aria-pressed", String(bottomUp));
    this.#offer("unfocus", focus !== null);
    byId("unfocus").textContent = `✕ ${bottomUp ? "Callers" : "Callees"} of ${shortened(focus?.name ?? "", LONGEST_NAME_ON_BUTTON)}`;
    byId("flame-empty").hidden = this.#root.time > 0;
    byId("flame-empty").textContent = focus ? `No sample fell in ${focus.name}.` : "There are no samples to draw.";
  }

  /**
   * Shows or hides a button. One that goes away hands the keyboard to the graph.
   * @param {string} id
   * @param {boolean} isOffered
   */
  #offer(id, isOffered) {
    keepingFocus(byId(id), () => this.#scroller, () => (byId(id).hidden = !isOffered));
  }

  #drawLegend() {
    const origins = Object.entries({ program: "Program", library: "Libraries", other: "Other" });
    byId("legend").replaceChildren(
      ...origins.map(([origin, label]) => element("li", { class: origin }, label)),
      ...waitLegend(this.#state.view.figures.waitingStacks().map(({ wait }) => wait)),
    );
  }

  #sumMatches() {
    const { figures, matches } = this.#state.view;
    this.#matchedTime = matches ? timeThrough(figures, this.#options, matches, this.#zoomed, this.#folded) : 0;
  }

  /**
   * @param {number} id
   * @returns {boolean}
   */
  #isMatch(id) {
    return id === FOLD ? this.#folded.some((func) => this.#isMatch(func)) : this.#state.view.matches?.[id] === 1;
  }

  /**
   * Selects a frame's function and zooms to the frame, as one choice.
   * @param {StackNode} node
   */
  #open(node) {
    const { names } = this.#state;
    if (node.id === FOLD) return this.#state.choose({ unfold: "1" });
    const func = this.#text.owner(node);
    this.#state.choose({ zoom: zoomPath(node, this.#text, names), ...(func && { fn: names.keyOf(func) }) });
  }

  #followZoom() {
    const node = findZoom(this.#root, this.#state.view.zoom, this.#text, this.#state.names);
    this.#isZoomLost = node === null;
    this.#zoom(node ?? this.#root);
  }

  /** @param {StackNode} node */
  #zoom(node) {
    const from = this.#span;
    this.#cursor = this.#zoomed = node;
    this.#offer("unzoom", node !== this.#root);
    this.#hover(null);
    cancelAnimationFrame(this.#animation);

    // The last picture comes first, since its height limits the scrolling.
    this.#show(node);
    this.#scrollToCursor();
    if (from === node || matchMedia("(prefers-reduced-motion: reduce)").matches) return;
    const began = performance.now();
    const step = () => {
      const left = Math.max(0, 1 - (performance.now() - began) / ZOOM_MILLISECONDS) ** 3;
      this.#show({ start: node.start + left * (from.start - node.start), time: node.time + left * (from.time - node.time) });
      if (left > 0) this.#animation = requestAnimationFrame(step);
      else this.#scrollToCursor();
    };
    step();
  }

  #scrollToCursor() {
    this.#scroller.scrollTop = (this.#cursor.depth - ROWS_OF_CONTEXT) * FRAME_HEIGHT;
  }

  /** @param {Span} span */
  #show(span) {
    this.#span = span;
    this.#canvas.layOut(this.#root, span);
    this.#paint();
  }

  /** One choice asks for this several times, so it is done once, afterwards. */
  #paint() {
    if (!this.#isPaintDue) queueMicrotask(() => this.#paintNow());
    this.#isPaintDue = true;
  }

  #paintNow() {
    this.#isPaintDue = false;
    const hasKeyboard = this.#scroller.matches(":focus-visible");
    this.#canvas.paint((node) => this.#look(node), this.#hovered ?? (hasKeyboard ? this.#cursor : null));
    const status = byId("flame-status");
    const text = this.#status(hasKeyboard);
    // A screen reader would repeat it at every change.
    if (status.textContent !== text) status.textContent = text;
  }

  /**
   * @param {boolean} hasKeyboard
   * @returns {string}
   */
  #status(hasKeyboard) {
    const { figures, matches, bottomUp } = this.#state.view;
    if (this.#root.time === 0) return "";
    if (matches && !hasKeyboard) {
      const isZoomed = this.#zoomed !== this.#root;
      const [time, share] = [sampledTime(this.#matchedTime), percent(this.#matchedTime, isZoomed ? this.#zoomed.time : figures.whole)];
      const mark = estimateMark(figures, null, "total");
      return `Stacks with a match take ${mark}${time} (${mark}${share}${isZoomed ? " of this zoom" : ""}).`;
    }
    if (hasKeyboard || this.#zoomed !== this.#root) return this.#text.summary(this.#cursor);
    const measure = figures.scope.wall ? "CPU time and waiting" : "CPU time";
    const width = figures.profile.run.estimated ? "time, estimated from call counts" : figures.isInStep(null) ? `an estimate of ${measure}` : measure;
    const owner = figures.callsMatchTime ? "" : ` in ${figures.callsOwner}`;
    const counts = figures.profile.countsCallers && !figures.isWindow ? ` × counts all calls ${bottomUp ? "to" : "from"} the function above${owner}.` : "";
    return `Width is ${width}.${counts} Click to zoom.`;
  }

  /**
   * @param {StackNode} node
   * @returns {Look}
   */
  #look(node) {
    const func = this.#text.func(node);
    return {
      name: this.#text.name(node),
      calls: () => this.#text.calls(node),
      origin: func?.origin ?? "other",
      wait: this.#state.profile.wait(node.id)?.kind ?? "",
      family: func?.file ?? func?.name ?? "",
      faded: this.#state.view.matches ? !this.#isMatch(node.id) : node.depth < this.#zoomed.depth,
      outlined: func === this.#state.view.selected,
    };
  }

  /** @param {MouseEvent | null} event */
  #hover(event) {
    const node = event && this.#canvas.nodeAt(event);
    if (node || this.#hovered) showTooltip(event, node ? this.#text.tooltip(node) : []);
    if (node === this.#hovered) return;
    this.#hovered = node;
    this.#scroller.style.cursor = node ? "pointer" : "";
    this.#paint();
  }

  /** @param {StackNode | null | undefined} node */
  #moveTo(node) {
    if (!node) return;
    this.#cursor = node;
    const top = node.depth * FRAME_HEIGHT;
    this.#scroller.scrollTop = clamp(this.#scroller.scrollTop, top + FRAME_HEIGHT - this.#scroller.clientHeight, top);
    const func = this.#text.owner(node);
    if (func) this.#state.select(func, "key");
    this.#hover(null);
    this.#paint();
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (hasModifier(event)) return;
    const row = this.#canvas.row(this.#cursor.depth);
    const place = row.indexOf(this.#cursor);
    /** @type {Record<string, (() => void) | undefined>} */
    const actions = {
      ArrowLeft: () => this.#moveTo(row[place - 1]),
      ArrowRight: () => this.#moveTo(row[place + 1]),
      ArrowUp: () => this.#moveTo(this.#cursor.parent),
      ArrowDown: () => this.#moveTo(this.#canvas.row(this.#cursor.depth + 1).find((node) => node.parent === this.#cursor)),
      Enter: () => this.#open(this.#cursor),
      Backspace: () => this.#zoomOut(),
    };
    const action = actions[event.key];
    if (!action) return;
    action();
    event.preventDefault();
  }

  /** Goes to the nearest frame above that is wider. */
  #zoomOut() {
    let node = this.#zoomed;
    while (node.parent && node.time === this.#zoomed.time) node = node.parent;
    this.#open(node.id === FOLD && node.parent ? node.parent : node);
  }
}
