// What the flame graph says about a frame: its label, its tooltip and its status line.

import { element } from "./dom.js";
import { counted, duration, grouped, percent } from "./numbers.js";
import { FOLD, ROOT, threadFrame } from "./stack-tree.js";

/** @import { Func, Profile } from "./profile.js" */
/** @import { StackNode } from "./stack-tree.js" */

export class FrameText {
  #profile;
  #bottomUp;
  #folded;

  /**
   * @param {Profile} profile
   * @param {boolean} bottomUp
   * @param {number[]} folded
   */
  constructor(profile, bottomUp, folded) {
    this.#profile = profile;
    this.#bottomUp = bottomUp;
    this.#folded = folded;
  }

  /**
   * @param {StackNode | null} node
   * @returns {Func | undefined} Nothing for the root, the fold and threads.
   */
  func(node) {
    return node && node.id >= 0 ? this.#profile.functions[node.id] : undefined;
  }

  /**
   * @param {StackNode} node
   * @returns {string}
   */
  name(node) {
    if (node.id === ROOT) return "all";
    if (node.id === FOLD) return `⋯ ${this.#folded.length} frames`;
    return this.func(node)?.name ?? this.#profile.threads[threadFrame(node.id)].name;
  }

  /**
   * Calls are counted per caller and callee, not per stack.
   * @param {StackNode} node
   * @returns {number | null} The calls between this frame's function and the one above.
   */
  calls(node) {
    const [func, above] = [this.func(node), this.func(node.parent)];
    if (!func || !above) return func?.calls ?? null;
    const [caller, callee] = this.#bottomUp ? [func, above] : [above, func];
    return this.#profile.callsBetween(caller.id, callee.id);
  }

  /**
   * @param {StackNode} node
   * @returns {string}
   */
  summary(node) {
    const calls = this.calls(node);
    const parts = [this.name(node), this.#time(node.time)];
    if (calls !== null) parts.push(counted(calls, "call") + this.#partner(node));
    return parts.join(" · ");
  }

  /**
   * @param {StackNode} node
   * @returns {HTMLElement[]}
   */
  tooltip(node) {
    const [func, calls] = [this.func(node), this.calls(node)];
    const rows = [[this.#profile.estimated ? "Estimated" : "Time", this.#time(node.time)]];
    if (func && !this.#bottomUp) rows.push(["Self", this.#time(node.self)]);
    if (calls !== null) rows.push(["Calls", grouped(calls) + this.#partner(node)]);
    const about = func ? [func.module, ...func.marks.map((mark) => mark.label)] : [];
    if (node.id === FOLD) about.push("Nearly all stacks share these. Click to show them.");
    return [
      element("strong", {}, this.name(node)),
      element("p", { class: "faint" }, about.join(" · ")),
      element("dl", {}, ...rows.flatMap(([label, value]) => [element("dt", {}, label), element("dd", { class: "clip" }, value)])),
    ];
  }

  /**
   * @param {number} time
   * @returns {string}
   */
  #time(time) {
    return `${duration(time)} (${percent(time, this.#profile.total)})`;
  }

  /**
   * @param {StackNode} node
   * @returns {string}
   */
  #partner(node) {
    const above = this.func(node.parent);
    return above ? ` ${this.#bottomUp ? "to" : "from"} ${above.name}, in the whole run` : " in the whole run";
  }
}
