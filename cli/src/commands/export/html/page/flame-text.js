// What the flame graph says about a frame: its label, its tooltip and its status line.

import { estimateMark, marksOf } from "./cells.js";
import { element } from "./dom.js";
import { kernelParts, kernelText } from "./kernel.js";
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
    const parts = [shortened(this.name(node), LONGEST_NAME_IN_STATUS), this.#time(node.time, this.#mark(node))];
    if (calls !== null) parts.push(counted(calls, "call") + this.#partner(node));
    return parts.join(" · ");
  }

  /**
   * @param {StackNode} node
   * @returns {HTMLElement[]}
   */
  tooltip(node) {
    const [func, wait, calls] = [this.func(node), this.#profile.wait(node.id), this.calls(node)];
    const rows = [[wait ? "Waiting" : "Time", this.#time(node.time, this.#mark(node))]];
    if (func && !this.#view.bottomUp) {
      const self = node.children.reduce((rest, child) => (this.func(child) ? rest - child.time : rest), node.time);
      rows.push(["Self", this.#time(self, this.#mark(node))]);
    }
    const kernel = func && kernelText(kernelParts(this.#view.figures, this.#view.figures.selfTime(func)));
    if (kernel) rows.push(["Kernel", `Of its self time in all stacks, ${kernel}`]);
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
   * @returns {string} `~` if its time is an estimate. That of whole threads, and of waits, never is.
   */
  #mark(node) {
    const { figures, focus, bottomUp } = this.#view;
    const func = this.func(node);
    if (!func && node.id !== FOLD && (focus === null || node.id >= 0)) return "";
    const isSelfTime = func && focus === null && bottomUp && !this.#above(node);
    return estimateMark(figures, func ?? focus, isSelfTime ? "self" : "total");
  }

  /**
   * @param {number} time
   * @param {string} mark
   * @returns {string}
   */
  #time(time, mark) {
    return `${mark}${sampledTime(time)} (${mark}${percent(time, this.#view.figures.whole)})`;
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
