// What the flame graph says about a frame: its label, its tooltip and its status line.

import { inclusive, marksOf } from "./cells.js";
import { element } from "./dom.js";
import { counted, grouped, percent, sampledTime } from "./numbers.js";
import { shortened } from "./shorten.js";
import { FOLD, ROOT, columnFrame } from "./stack-tree.js";

/** @import { Func } from "./profile.js" */
/** @import { StackNode } from "./stack-tree.js" */
/** @import { View } from "./state.js" */

const LONGEST_NAME_IN_STATUS = 48;

export class FrameText {
  #view;
  #profile;
  #folded;

  /**
   * @param {View} view
   * @param {number[]} folded
   */
  constructor(view, folded) {
    this.#view = view;
    this.#profile = view.figures.profile;
    this.#folded = folded;
  }

  /**
   * @param {StackNode | null} node
   * @returns {Func | undefined} Nothing for the root, the fold, waits, threads and processes.
   */
  func(node) {
    return node && node.id >= 0 ? this.#profile.functions[node.id] : undefined;
  }

  /**
   * @param {StackNode} node
   * @returns {Func | undefined} Its function or, for a wait, the one above that made it.
   */
  owner(node) {
    return this.func(this.#profile.wait(node.id) ? node.parent : node);
  }

  /**
   * @param {StackNode} node
   * @returns {string}
   */
  name(node) {
    if (node.id === ROOT) return "all";
    if (node.id === FOLD) return `⋯ ${this.#folded.length} frames`;
    if (node.id >= 0) return (this.#profile.wait(node.id) ?? this.#profile.functions[node.id]).name;
    return this.#profile.labelOf(this.#view.split === "threads" ? "threads" : "processes", columnFrame(node.id));
  }

  /**
   * Calls are counted per caller and callee, not per stack.
   * @param {StackNode} node
   * @returns {number | null} The calls between this frame's function and the one above.
   */
  calls(node) {
    const { figures, bottomUp } = this.#view;
    const [func, above] = [this.func(node), this.#above(node)];
    if (!func) return null;
    const [from, to] = above && bottomUp ? [func, above] : [above, func];
    return figures.callsBetween(from?.id ?? null, to.id, this.#process(node));
  }

  /**
   * @param {StackNode} node
   * @returns {string}
   */
  summary(node) {
    const calls = this.calls(node);
    const parts = [shortened(this.name(node), LONGEST_NAME_IN_STATUS), this.#time(node.time, this.#isMeasured(node))];
    if (calls !== null) parts.push(counted(calls, "call") + this.#partner(node));
    return parts.join(" · ");
  }

  /**
   * @param {StackNode} node
   * @returns {HTMLElement[]}
   */
  tooltip(node) {
    const [func, wait, calls] = [this.func(node), this.#profile.wait(node.id), this.calls(node)];
    const rows = [[wait ? "Waiting" : "Time", this.#time(node.time, this.#isMeasured(node))]];
    if (func && !this.#view.bottomUp) {
      const self = node.children.reduce((rest, child) => (this.func(child) ? rest - child.time : rest), node.time);
      rows.push(["Self", this.#time(self, false)]);
    }
    if (calls !== null) rows.push(["Calls", grouped(calls) + this.#partner(node)]);
    const about = func ? [func.module, ...marksOf(func).map((mark) => mark.label)] : [];
    if (node.id === FOLD) about.push("Nearly all stacks share these. Click to show them.");
    return [
      element("strong", {}, this.name(node)),
      element("p", { class: "faint" }, about.join(" · ")),
      element("dl", {}, ...rows.flatMap(([label, value]) => [element("dt", {}, label), element("dd", {}, value)])),
    ];
  }

  /**
   * @param {StackNode} node
   * @returns {Func | undefined} The function of the frame above, which may be the last of the fold.
   */
  #above({ parent }) {
    return parent?.id === FOLD ? this.#profile.functions[this.#folded[this.#folded.length - 1]] : this.func(parent);
  }

  /**
   * @param {StackNode} node
   * @returns {number | null} That of its column, if several processes are side by side.
   */
  #process(node) {
    const { split } = this.#view;
    if (split === "" || this.#profile.processes.length === 1) return null;
    while (node.parent?.parent) node = node.parent;
    return split === "threads" ? this.#profile.threads[columnFrame(node.id)].process : columnFrame(node.id);
  }

  /**
   * @param {StackNode} node
   * @returns {boolean} Whether its time needs no stacks: it is all of the time, or a function's own.
   */
  #isMeasured(node) {
    const { focus, bottomUp } = this.#view;
    return focus === null && node.id !== FOLD && (node.id < 0 || (bottomUp && !this.#above(node)));
  }

  /**
   * @param {number} time
   * @param {boolean} isMeasured
   * @returns {string}
   */
  #time(time, isMeasured) {
    const { figures } = this.#view;
    const texts = [sampledTime(time), percent(time, figures.whole)].map((text) => (isMeasured ? text : inclusive(figures, text)));
    return `${texts[0]} (${texts[1]})`;
  }

  /**
   * @param {StackNode} node
   * @returns {string}
   */
  #partner(node) {
    const [above, process] = [this.#above(node), this.#process(node)];
    const owner = process === null ? this.#view.figures.callsOwner : this.#profile.processes[process].label;
    const other = above && shortened(above.name, LONGEST_NAME_IN_STATUS);
    return `${other ? ` ${this.#view.bottomUp ? "to" : "from"} ${other},` : ""} in ${owner}`;
  }
}
