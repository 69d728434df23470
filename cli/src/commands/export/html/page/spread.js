// How time is spread over processes or threads, in all and for each function.

import { bisect } from "./digits.js";
import { IN_STEP_SHARE } from "./figures.js";
import { AT_WORK, IN_MPI } from "./profile.js";
import { EVERYTHING, isCounted, pickProcesses, pickThread, scopeOf } from "./scope.js";

/** @import { Choices } from "./address.js" */
/** @import { Balance, Func, Profile } from "./profile.js" */
/** @import { Scope } from "./scope.js" */
/** @import { State } from "./state.js" */

/** @typedef {"processes" | "threads"} Dimension */
/** @typedef {{ least: number, sum: number, mean: number, greatest: number, holder: number }} Range `holder` is the first that has the greatest. */

/** As in model/balance.rs. */
const SLOWEST_MARGIN = 0.05;

/** @type {Map<Dimension, Spread>} */
const lastSpreads = new Map();
/** @type {Partial<Record<Dimension, Int32Array>>} */
const ownersByDimension = {};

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
  const spread = spreadOver(state, "processes");
  const { wall, idle, window } = spread.scope;
  const balance = state.profile.balances[wall ? (idle ? "idle" : "wall") : "cpu"];
  return balance && window ? balanceInWindow(balance, spread) : balance;
}

/**
 * @param {Balance} balance That of the whole run, whose sets stay.
 * @param {Spread} spread
 * @returns {Balance}
 */
function balanceInWindow({ sets, comparisons, fewSamples }, spread) {
  /** @param {number[]} members */
  const slowestOf = (members) => {
    const { mean, greatest, holder } = rangeOf(spread.work, members);
    return greatest - mean > Math.max(fewSamples, SLOWEST_MARGIN * mean) ? holder : null;
  };
  return {
    work: Array.from(spread.work),
    mpi: Array.from(spread.mpi),
    fewSamples,
    sets: sets.map((set) => ({ ...set, outliers: [], slowest: slowestOf(set.members) })),
    comparisons: comparisons.map((comparison) => ({ ...comparison, verdict: null, functions: null })),
  };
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
    this.#owners = ownersByDimension[dimension] ??= ownersOf(profile, dimension);
    const memberOf = threads.map((thread, index) => (dimension === "threads" ? index : thread.process));
    /** By member: its time in the measure, and its waiting and queued time whatever the measure. */
    this.time = new Float64Array(this.all.length);
    this.waiting = new Float64Array(this.all.length);
    this.queued = new Float64Array(this.all.length);
    /** By member, the parts of its time that were its own work, and in MPI. */
    this.work = new Float64Array(this.all.length);
    this.mpi = new Float64Array(this.all.length);
    /** By function, over all members. */
    this.self = new Float64Array(functions.length);
    this.#members = new Int32Array(samples.node.length).fill(-1);
    for (let sample = 0; sample < samples.node.length; sample++) {
      const [node, time, member] = [samples.node[sample], scope.times[sample], memberOf[samples.thread[sample]]];
      const isWait = tree.frame[node] >= functions.length;
      if (isWait) this.waiting[member] += time;
      if (!isCounted(profile, scope, sample)) continue;
      this.#members[sample] = member;
      this.time[member] += time;
      if (samples.occupation[sample] === AT_WORK) this.work[member] += time;
      if (samples.occupation[sample] === IN_MPI) this.mpi[member] += time;
      this.self[this.#owners[node]] += time;
    }
    memberOf.forEach((member, thread) => (this.queued[member] += scope.queued[thread]));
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
  timesOf(func, kind) {
    const times = new Float64Array(this.all.length);
    for (const sample of this.#samplesIn(func)) {
      const isWanted = kind === "total" || this.#owners[this.#profile.samples.node[sample]] === func.id;
      if (isWanted) times[this.#members[sample]] += this.scope.times[sample];
    }
    return times;
  }

  /**
   * As `estimateMark` in cells.js, but over all members, whichever is picked.
   * @param {Func} func
   * @param {"self" | "total"} kind
   * @returns {"~" | ""}
   */
  estimateMark(func, kind) {
    const { run, samples, threads, tree, functions } = this.#profile;
    let [inStep, total] = [0, 0];
    for (const sample of threads.some((thread) => thread.inStep) ? this.#samplesIn(func) : []) {
      total += this.scope.times[sample];
      if (threads[samples.thread[sample]].inStep && tree.frame[samples.node[sample]] < functions.length) inStep += this.scope.times[sample];
    }
    return (kind === "total" && run.estimated) || (inStep > 0 && inStep >= IN_STEP_SHARE * total) ? "~" : "";
  }

  /**
   * @param {number[]} members
   * @returns {number[]} The functions with self time in them, the busiest first.
   */
  busyFunctions(members) {
    const wanted = new Set(members);
    const self = new Float64Array(this.self.length);
    this.#members.forEach((member, sample) => {
      if (wanted.has(member)) self[this.#owners[this.#profile.samples.node[sample]]] += this.scope.times[sample];
    });
    return Array.from(self.keys()).filter((id) => self[id] > 0).sort((a, b) => self[b] - self[a]);
  }

  /**
   * @param {Func} func
   * @returns {number[]} The counted samples that have it in their stack.
   */
  #samplesIn({ id }) {
    const { samples, tree } = this.#profile;
    const found = [];
    // Samples are sorted by node, so those at and below one of the function's nodes are together.
    for (let node = tree.frame.indexOf(id); node >= 0; node = tree.frame.indexOf(id, tree.end[node])) {
      let sample = bisect(0, samples.node.length, (at) => samples.node[at] < node);
      for (; samples.node[sample] < tree.end[node]; sample++) if (this.#members[sample] >= 0) found.push(sample);
    }
    return found;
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
