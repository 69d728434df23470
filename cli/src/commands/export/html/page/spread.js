// How time is spread over processes or threads, in all and for each function.

import { bisect } from "./digits.js";
import { EVERYTHING, isCounted, pickProcesses, pickThread, scopeOf } from "./scope.js";

/** @import { Choices } from "./address.js" */
/** @import { Balance, Func, Profile } from "./profile.js" */
/** @import { Scope } from "./scope.js" */
/** @import { State } from "./state.js" */

/** @typedef {"processes" | "threads"} Dimension */
/** @typedef {{ least: number, sum: number, mean: number, greatest: number, holder: number }} Range `holder` is the first that has the greatest. */

/** @type {Map<Dimension, Spread>} */
const lastSpreads = new Map();

/**
 * @param {State} state
 * @param {Dimension} dimension
 * @returns {Spread} Over all that the reader could pick, and so not narrowed by the one picked.
 */
export function spreadOver({ profile, choices }, dimension) {
  const scope = scopeOf(profile, { ...choices, ...(dimension === "threads" ? { thread: undefined } : EVERYTHING) }, new Map());
  const last = lastSpreads.get(dimension);
  const spread = last?.scope.key === scope.key ? last : new Spread(profile, scope, dimension);
  lastSpreads.set(dimension, spread);
  return spread;
}

/**
 * @param {State} state
 * @returns {Balance | null} That of all processes, in the chosen measure. Null if there is only one.
 */
export function balanceOf(state) {
  if (state.profile.processes.length < 2) return null;
  const { wall, idle } = spreadOver(state, "processes").scope;
  return state.profile.balances[wall ? (idle ? "idle" : "wall") : "cpu"];
}

/** A member is a process or a thread, by its index in the profile. */
export class Spread {
  #profile;
  /** By sample, its member, or -1 if the scope leaves it out. */
  #members;
  /** By node, the function whose self time the stacks that end there are. */
  #owners;

  /**
   * @param {Profile} profile
   * @param {Scope} scope
   * @param {Dimension} dimension
   */
  constructor(profile, scope, dimension) {
    const { samples, tree, functions, threads } = profile;
    this.#profile = profile;
    this.scope = scope;
    this.dimension = dimension;
    this.all = profile[dimension];
    this.#owners = ownersOf(profile, dimension);
    const memberOf = threads.map((thread, index) => (dimension === "threads" ? index : thread.process));
    /** By member: its time in the measure, and its waiting and queued time whatever the measure. */
    this.time = new Float64Array(this.all.length);
    this.waiting = new Float64Array(this.all.length);
    this.queued = new Float64Array(this.all.length);
    /** By function, over all members. */
    this.self = new Float64Array(functions.length);
    this.#members = new Int32Array(samples.node.length).fill(-1);
    for (let sample = 0; sample < samples.node.length; sample++) {
      const [node, time, member] = [samples.node[sample], samples.time[sample], memberOf[samples.thread[sample]]];
      const isWait = tree.frame[node] >= functions.length;
      if (isWait) this.waiting[member] += time;
      if (!isCounted(profile, scope, sample)) continue;
      this.#members[sample] = member;
      this.time[member] += time;
      this.self[this.#owners[node]] += time;
    }
    threads.forEach((thread, index) => (this.queued[memberOf[index]] += thread.queued));
    this.whole = this.time.reduce((sum, time) => sum + time, 0);
  }

  /** @returns {string} What its times are, for a heading. */
  get measure() {
    if (!this.scope.wall) return "CPU time";
    return this.scope.idleThreads.some((_, thread) => this.leavesOut(thread)) ? "wall time, less idle threads," : "wall time";
  }

  /**
   * @param {number} thread
   * @returns {boolean} Whether it only waited, and that is left out.
   */
  leavesOut(thread) {
    return this.scope.wall && !this.scope.idle && this.scope.idleThreads[thread] === 1;
  }

  /**
   * @param {number[]} members
   * @returns {Choices} The change that picks them. Threads are picked one at a time.
   */
  pick(members) {
    return this.dimension === "threads" ? pickThread(this.#profile, members[0]) : pickProcesses(this.#profile, members);
  }

  /**
   * @param {Func} func
   * @param {"self" | "total"} kind
   * @returns {Float64Array} That time, by member.
   */
  timesOf({ id }, kind) {
    const { samples, tree } = this.#profile;
    const times = new Float64Array(this.all.length);
    // Samples are sorted by node, so those at and below one of the function's nodes are together.
    for (let node = tree.frame.indexOf(id); node >= 0; node = tree.frame.indexOf(id, tree.end[node])) {
      let sample = bisect(0, samples.node.length, (at) => samples.node[at] < node);
      for (; samples.node[sample] < tree.end[node]; sample++) {
        const isWanted = kind === "total" || this.#owners[samples.node[sample]] === id;
        if (isWanted && this.#members[sample] >= 0) times[this.#members[sample]] += samples.time[sample];
      }
    }
    return times;
  }
}

/**
 * As in a report, a thread's wait belongs to the user's function that made it, and a process's to
 * the library's, which shows in which call to MPI a rank waits.
 * @param {Profile} profile
 * @param {Dimension} dimension
 * @returns {Int32Array} By node, the function whose self time the stacks that end there are.
 */
function ownersOf({ tree: { frame, parent }, functions }, dimension) {
  return frame.map((id, node) => {
    if (id < functions.length) return id;
    let own = parent[node];
    while (dimension === "threads" && own > 0 && functions[frame[own]].isSystem) own = parent[own];
    return frame[own > 0 ? own : parent[node]];
  });
}

/**
 * @param {ArrayLike<number>} times By member.
 * @param {number[]} members At least one.
 * @returns {Range}
 */
export function rangeOf(times, members) {
  let [least, sum, holder] = [Infinity, 0, members[0]];
  for (const member of members) {
    least = Math.min(least, times[member]);
    sum += times[member];
    if (times[member] > times[holder]) holder = member;
  }
  return { least, sum, mean: Math.floor(sum / members.length), greatest: times[holder], holder };
}
