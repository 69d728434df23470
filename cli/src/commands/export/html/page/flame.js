// The flame graph's controls: direction, threads, zoom, pointer and keys.

import { byId, clamp, hasModifier } from "./dom.js";
import { FRAME_HEIGHT, FlameCanvas } from "./flame-canvas.js";
import { FrameText } from "./flame-text.js";
import { compact, duration, percent } from "./numbers.js";
import { FOLD, buildTree } from "./stack-tree.js";

/** @import { Look, Span } from "./flame-canvas.js" */
/** @import { Profile } from "./profile.js" */
/** @import { StackNode, TreeOptions } from "./stack-tree.js" */
/** @import { State } from "./state.js" */

const ZOOM_MILLISECONDS = 180;
const ROWS_OF_CONTEXT = 2;
const TOOLTIP_OFFSET = 14;

export class FlameGraph {
  #scroller = byId("flame");
  #tooltip = byId("tooltip");
  #canvas = new FlameCanvas();
  #profile;
  #state;
  /** @type {TreeOptions} */
  #options = { bottomUp: false, focus: null, threads: "merged", foldsTrunk: true };
  #text;
  #root;
  /** @type {number[]} */
  #folded = [];
  #zoomed;
  /** The frame that the keys move from. */
  #cursor;
  /** @type {StackNode | null} */
  #hovered = null;
  /** @type {Span} */
  #span;
  #animation = 0;
  #matchedTime = 0;

  /**
   * @param {Profile} profile
   * @param {State} state
   */
  constructor(profile, state) {
    this.#profile = profile;
    this.#state = state;
    this.#text = new FrameText(profile, false, []);
    this.#span = this.#cursor = this.#zoomed = this.#root = buildTree([], this.#options).root;
    this.#listenToControls();
    this.#listenToCanvas();
    state.selected.watch(() => this.#paint());
    state.focus.watch(() => this.#rebuild({ focus: state.focus.value?.id ?? null }));
    state.matches.watch(() => {
      this.#sumMatches();
      this.#paint();
    });
    state.theme.watch(() => {
      this.#canvas.forgetStyles();
      this.#paint();
    });
    this.#rebuild({});
  }

  invert() {
    this.#rebuild({ bottomUp: !this.#options.bottomUp });
  }

  /** Resets the zoom or, if there is none, the focus. */
  stepBack() {
    if (this.#zoomed === this.#root) this.#state.focus.set(null);
    else this.#zoom(this.#root);
  }

  #listenToControls() {
    byId("top-down").addEventListener("click", () => this.#rebuild({ bottomUp: false }));
    byId("bottom-up").addEventListener("click", () => this.#rebuild({ bottomUp: true }));
    byId("unfocus").addEventListener("click", () => this.#state.focus.set(null));
    byId("unzoom").addEventListener("click", () => this.#zoom(this.#root));

    const menu = /** @type {HTMLSelectElement} */ (byId("thread"));
    menu.hidden = this.#profile.threads.length < 2;
    menu.append(new Option("All threads, merged", "merged"), new Option("All threads, side by side", "split"));
    for (const [index, { name, time }] of this.#profile.threads.entries()) {
      menu.append(new Option(`${name} · ${percent(time, this.#profile.total)}`, String(index)));
    }
    menu.addEventListener("change", () => {
      const { value } = menu;
      this.#rebuild({ threads: value === "merged" || value === "split" ? value : Number(value) });
    });
  }

  #listenToCanvas() {
    const canvas = byId("flame-canvas");
    canvas.addEventListener("mousemove", (event) => this.#hover(event));
    canvas.addEventListener("mouseleave", () => this.#hover(null));
    canvas.addEventListener("click", (event) => {
      const node = this.#canvas.nodeAt(event);
      if (!node) return;
      this.#moveTo(node);
      this.#open(node);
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

  /** @param {Partial<TreeOptions>} change */
  #rebuild(change) {
    const { bottomUp } = Object.assign(this.#options, change);
    const focus = this.#state.focus.value;
    const { root, folded } = buildTree(this.#profile.stacks, this.#options);
    this.#text = new FrameText(this.#profile, bottomUp, folded);
    this.#span = this.#root = root;
    this.#folded = folded;
    byId("top-down").setAttribute("aria-pressed", String(!bottomUp));
    byId("bottom-up").setAttribute("aria-pressed", String(bottomUp));
    byId("unfocus").hidden = !focus;
    byId("unfocus").textContent = `✕ ${bottomUp ? "Callers" : "Callees"} of ${focus?.name}`;
    byId("flame-empty").hidden = this.#root.time > 0;
    byId("flame-empty").textContent = focus ? `No sample fell in ${focus.name}.` : "There are no samples to draw.";
    this.#sumMatches();
    this.#zoom(this.#root);
  }

  #sumMatches() {
    this.#matchedTime = this.#state.matches.value ? this.#root.timeThrough((id) => this.#isMatch(id)) : 0;
  }

  /**
   * @param {number} id
   * @returns {boolean}
   */
  #isMatch(id) {
    return id === FOLD ? this.#folded.some((func) => this.#isMatch(func)) : this.#state.matches.value?.[id] === 1;
  }

  /** @param {StackNode} node */
  #open(node) {
    if (node.id === FOLD) this.#rebuild({ foldsTrunk: false });
    else this.#zoom(node);
  }

  /** @param {StackNode} node */
  #zoom(node) {
    const from = this.#span;
    this.#cursor = this.#zoomed = node;
    byId("unzoom").hidden = node === this.#root;
    this.#hover(null);
    cancelAnimationFrame(this.#animation);

    // The last picture comes first, since its height limits the scrolling.
    this.#show(node);
    this.#scrollToCursor();
    this.#paint();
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

  #paint() {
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
    if (this.#root.time === 0) return "";
    if (this.#state.matches.value && !hasKeyboard) {
      return `Stacks with a match take ${duration(this.#matchedTime)} (${percent(this.#matchedTime, this.#profile.total)}).`;
    }
    if (hasKeyboard || this.#zoomed !== this.#root) return this.#text.summary(this.#cursor);
    const width = this.#profile.estimated ? "time, estimated from call counts" : "CPU time";
    return `Width is ${width}. × counts all calls ${this.#options.bottomUp ? "to" : "from"} the function above. Click to zoom.`;
  }

  /**
   * @param {StackNode} node
   * @returns {Look}
   */
  #look(node) {
    const func = this.#text.func(node);
    const calls = this.#text.calls(node);
    return {
      name: this.#text.name(node),
      count: calls === null ? "" : `×${compact(calls)}`,
      origin: func?.origin ?? "other",
      family: func?.file ?? func?.name ?? "",
      faded: this.#state.matches.value ? !this.#isMatch(node.id) : node.depth < this.#zoomed.depth,
      outlined: func === this.#state.selected.value,
    };
  }

  /** @param {MouseEvent | null} event */
  #hover(event) {
    const node = event && this.#canvas.nodeAt(event);
    if (node !== this.#hovered) {
      this.#hovered = node;
      this.#tooltip.hidden = !node;
      this.#tooltip.replaceChildren(...(node ? this.#text.tooltip(node) : []));
      this.#scroller.style.cursor = node ? "pointer" : "";
      this.#paint();
    }
    if (!event || !node) return;
    const { offsetWidth, offsetHeight, style } = this.#tooltip;
    const below = event.clientY + TOOLTIP_OFFSET;
    style.left = `${clamp(event.clientX + TOOLTIP_OFFSET, 0, innerWidth - offsetWidth - TOOLTIP_OFFSET)}px`;
    style.top = `${below + offsetHeight < innerHeight ? below : event.clientY - TOOLTIP_OFFSET - offsetHeight}px`;
  }

  /** @param {StackNode | null | undefined} node */
  #moveTo(node) {
    if (!node) return;
    this.#cursor = node;
    const top = node.depth * FRAME_HEIGHT;
    this.#scroller.scrollTop = clamp(this.#scroller.scrollTop, top + FRAME_HEIGHT - this.#scroller.clientHeight, top);
    this.#state.selected.set(this.#text.func(node) ?? this.#state.selected.value);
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
    this.#zoom(node);
    this.#moveTo(node);
  }
}
