// Draws the part of the flame graph that is in view, and finds the frame at a point.

import { byId, clamp } from "./dom.js";
import { compact, counted } from "./numbers.js";
import { shortened } from "./shorten.js";

/** @import { StackNode } from "./stack-tree.js" */

/** @typedef {{ start: number, time: number }} Span The time that the full width stands for. */

/**
 * @typedef {object} Look
 * @property {string} name
 * @property {() => number | null} calls Asked only of frames that are wide enough for a label.
 * @property {import("./profile.js").Origin} origin
 * @property {string} wait Its kind, if the frame is a wait.
 * @property {string} family Frames of one family get one hue.
 * @property {boolean} faded
 * @property {boolean} outlined
 */

export const FRAME_HEIGHT = 20;
const NARROWEST_FRAME = 0.75;
const NARROWEST_CROWD = 2;
const NARROWEST_OUTLINE = 6;
const NARROWEST_LABEL = 26;
const LABEL_MARGIN = 5;
/** With fewer characters, a name's start says more than the place where it differs from others. */
const SHORTEST_TOLD_APART = 8;

/** First hue, range of hues, and share of the theme's chroma. The legend in theme.css agrees. */
const HUES = { program: [34, 38, 1], library: [210, 50, 0.7], other: [70, 0, 0.08] };

export class FlameCanvas {
  #scroller = byId("flame");
  #canvas = /** @type {HTMLCanvasElement} */ (byId("flame-canvas"));
  #pen = /** @type {CanvasRenderingContext2D} */ (this.#canvas.getContext("2d"));
  /** @type {{ node: StackNode, left: number, right: number }[][]} */
  #rows = [];
  /**
   * Runs of frames that are each too narrow. A gap there would look like their caller's own time.
   * @type {{ depth: number, left: number, right: number, frames: number }[]}
   */
  #crowds = [];
  /** @type {Map<string, string>} */
  #styles = new Map();
  #characterWidth = 0;

  /**
   * Works out the frames that are wide enough to see.
   * @param {StackNode} root
   * @param {Span} span
   */
  layOut(root, span) {
    const width = this.#scroller.clientWidth;
    const scale = width / span.time;
    this.#rows = [];
    this.#crowds = [];
    /** @param {number} time */
    const place = (time) => clamp((time - span.start) * scale, 0, width);
    const waiting = root.time > 0 ? [root] : [];
    for (let node = waiting.pop(); node; node = waiting.pop()) {
      const [left, right] = [place(node.start), place(node.start + node.time)];
      if (right - left < NARROWEST_FRAME) continue;
      (this.#rows[node.depth] ??= []).push({ node, left, right });
      const { children } = node;
      let wide = 0;
      while (children[wide]?.time * scale >= NARROWEST_FRAME) waiting.push(children[wide++]);
      if (wide === children.length) continue;
      const last = children[children.length - 1];
      const crowd = { left: place(children[wide].start), right: place(last.start + last.time) };
      if (crowd.right - crowd.left < NARROWEST_CROWD) continue;
      this.#crowds.push({ ...crowd, depth: last.depth, frames: children.length - wide });
      this.#rows[last.depth] ??= [];
    }
    byId("flame-extent").style.height = `max(100%, ${this.#rows.length * FRAME_HEIGHT}px)`;
  }

  /**
   * @param {number} depth
   * @returns {StackNode[]} The frames of one row, from left to right.
   */
  row(depth) {
    return (this.#rows[depth] ?? []).map((box) => box.node).sort((a, b) => a.start - b.start);
  }

  /**
   * @param {MouseEvent} event
   * @returns {StackNode | null}
   */
  nodeAt(event) {
    const { left, top } = this.#canvas.getBoundingClientRect();
    const x = event.clientX - left;
    const row = this.#rows[Math.floor((event.clientY - top + this.#scroller.scrollTop) / FRAME_HEIGHT)];
    return row?.find((box) => box.left <= x && x < box.right)?.node ?? null;
  }

  /** For when the theme has changed. */
  forgetStyles() {
    this.#styles.clear();
  }

  /**
   * @param {(node: StackNode) => Look} lookOf
   * @param {StackNode | null} cursor
   */
  paint(lookOf, cursor) {
    const { clientWidth, clientHeight, scrollTop } = this.#scroller;
    this.#clear(clientWidth, clientHeight);
    const first = Math.max(0, Math.floor(scrollTop / FRAME_HEIGHT));
    const end = Math.ceil((scrollTop + clientHeight) / FRAME_HEIGHT);
    for (const row of this.#rows.slice(first, end)) {
      const boxes = row.map((box) => ({ ...box, look: lookOf(box.node) }));
      const labels = boxes.filter(({ left, right }) => right - left >= NARROWEST_LABEL).map(({ look }) => look.name);
      for (const { node, left, right, look } of boxes) {
        const top = node.depth * FRAME_HEIGHT - Math.round(scrollTop);
        const x = Math.round(left);
        const width = Math.max(NARROWEST_FRAME, Math.round(right) - x - 1);
        this.#pen.fillStyle = look.faded ? this.#style("--flame-faded") : this.#fill(look);
        this.#trace(x, top, width, 0);
        this.#pen.fill();
        if (node === cursor) this.#outline(x, top, width, 2);
        else if (look.outlined && width >= NARROWEST_OUTLINE) this.#outline(x, top, width, 1);
        if (width >= NARROWEST_LABEL) this.#label(look, labels, x, top, width);
      }
    }
    for (const { depth, left, right, frames } of this.#crowds) {
      const [top, width] = [depth * FRAME_HEIGHT - Math.round(scrollTop), right - left - 1];
      const name = counted(frames, "narrow frame");
      this.#pen.fillStyle = this.#style("--flame-faded");
      this.#trace(left, top, width, 0);
      this.#pen.fill();
      if (width > (name.length + 2) * this.#characterWidth) this.#label({ name, calls: () => null, faded: true, wait: "" }, [], left, top, width);
    }
  }

  /**
   * @param {number} width
   * @param {number} height
   */
  #clear(width, height) {
    this.#canvas.width = Math.round(width * devicePixelRatio);
    this.#canvas.height = Math.round(height * devicePixelRatio);
    this.#canvas.style.width = `${width}px`;
    this.#canvas.style.height = `${height}px`;
    this.#pen.scale(devicePixelRatio, devicePixelRatio);
    this.#pen.font = `11px ${this.#style("--mono")}`;
    this.#characterWidth = this.#pen.measureText("m").width;
  }

  /**
   * @param {number} x
   * @param {number} top
   * @param {number} width
   * @param {number} inset
   */
  #trace(x, top, width, inset) {
    this.#pen.beginPath();
    const inner = Math.max(0.1, width - 2 * inset);
    this.#pen.roundRect(x + inset, top + inset, inner, FRAME_HEIGHT - 1 - 2 * inset, width > 6 ? 3 - inset : 0);
  }

  /**
   * @param {number} x
   * @param {number} top
   * @param {number} width
   * @param {number} thickness
   */
  #outline(x, top, width, thickness) {
    this.#pen.strokeStyle = this.#style("--flame-outline");
    this.#pen.lineWidth = Math.min(thickness, width);
    this.#trace(x, top, width, this.#pen.lineWidth / 2);
    this.#pen.stroke();
  }

  /**
   * The name, and after it the count if both fit.
   * @param {Pick<Look, "name" | "calls" | "faded" | "wait">} look
   * @param {string[]} rivals The names in its row.
   * @param {number} x
   * @param {number} top
   * @param {number} width
   */
  #label({ name, calls, faded, wait }, rivals, x, top, width) {
    const room = width - 2 * LABEL_MARGIN;
    const fits = Math.floor(room / this.#characterWidth);
    const baseline = top + FRAME_HEIGHT - 6.5;
    this.#pen.fillStyle = this.#style(faded ? "--flame-faded-text" : wait ? "--wait-text" : "--flame-text");
    const label = shortened(name, fits, fits < SHORTEST_TOLD_APART ? [] : rivals);
    if (label !== "…") this.#pen.fillText(label, x + LABEL_MARGIN, baseline, room);
    const number = calls();
    const count = number === null ? "" : `×${compact(number)}`;
    if (count === "" || name.length + 1 + count.length > fits) return;
    this.#pen.globalAlpha = 0.72;
    this.#pen.fillText(count, x + LABEL_MARGIN + this.#pen.measureText(`${name} `).width, baseline);
    this.#pen.globalAlpha = 1;
  }

  /**
   * @param {Look} look
   * @returns {string}
   */
  #fill({ origin, family, name, wait }) {
    if (wait) return this.#style(`--wait-${wait}`);
    const [hue, range, chroma] = HUES[origin];
    const lightness = Number(this.#style("--flame-lightness")) + 0.05 * (scatter(name) - 0.5);
    return `oklch(${lightness} ${chroma * Number(this.#style("--flame-chroma"))} ${hue + range * scatter(family)})`;
  }

  /**
   * @param {string} property
   * @returns {string}
   */
  #style(property) {
    const value = this.#styles.get(property) ?? getComputedStyle(this.#canvas).getPropertyValue(property);
    this.#styles.set(property, value);
    return value;
  }
}

/**
 * @param {string} text
 * @returns {number} From 0 to 1, and always the same for one text.
 */
function scatter(text) {
  let hash = 0;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ (hash >>> 15) ^ text.charCodeAt(at), 0x9e3779b1);
  return (hash >>> 0) / 2 ** 32;
}
