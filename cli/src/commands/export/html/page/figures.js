// Adds up the samples and calls of one scope, as model/tally.rs does for a report.

import { bisect, readAscending, readNumbers } from "./digits.js";
import { percent } from "./numbers.js";
import { IN_FAULT, IN_SYSTEM_CALL, MAIN_WAIT_SAMPLE, PROFILER_SAMPLE } from "./profile.js";
import { isCounted, processesLabel } from "./scope.js";

/** @import { Func, Line, Process, Profile, Wait } from "./profile.js" */
/** @import { SelfTime } from "./kernel.js" */
/** @import { Scope } from "./scope.js" */

/** @typedef {{ other: Func, calls: number | null, time: number, through: Func | null }} Edge */
/** @typedef {Line & SelfTime & { total: number, calls: number | null }} TimedLine */

/** As in model/sampling.rs: a share is an estimate once this much of its time is from work in step with the tick. */
export const IN_STEP_SHARE = 0.1;

export class Figures {
  /** The scope's time, some of which `whole` may leave out. The last three are over all threads of its processes, and the very last over the whole run. */
  sums = { cpu: 0, profiler: 0, waiting: 0, idle: 0, queued: 0, inStep: 0, processCpu: 0, processWaiting: 0, processCpuInRun: 0 };
  /** @type {Map<number, Map<string, number>>} */
  #selfWaits = new Map();
  /** @type {Map<number, Map<string, number>>} */
  #totalWaits = new Map();
  #ownSystemCalls;
  #ownFaults;
  /** By node as `below`, and by function as `total`: the time from threads in step with the tick. */
  #belowInStep;
  #totalInStep;
  #recursiveCalls;
  #siteCalls;
  #thousandths;
  /** @type {Map<number, Map<number, number>>} */
  #callsByProcess = new Map();

  /**
   * @param {Profile} profile
   * @param {Scope} scope
   */
  constructor(profile, scope) {
    const [functions, nodes] = [profile.functions.length, profile.tree.frame.length];
    this.profile = profile;
    this.scope = scope;
    /** By node, the time of the stacks that end there, and of those that pass through it. */
    this.own = new Float64Array(nodes);
    this.below = new Float64Array(nodes);
    this.#ownSystemCalls = new Float64Array(nodes);
    this.#ownFaults = new Float64Array(nodes);
    this.#belowInStep = new Float64Array(nodes);
    this.#totalInStep = new Float64Array(functions);
    /** By function, the parts of its self time that were in the kernel. */
    this.systemCalls = new Float64Array(functions);
    this.faults = new Float64Array(functions);
    /** By function. No calls means that they are not counted. */
    this.self = new Float64Array(functions);
    this.total = new Float64Array(functions);
    this.calls = new Float64Array(functions);
    /** By function, 1 if it is in a library and has counted calls from another module. */
    this.imported = new Uint8Array(functions);
    this.#recursiveCalls = new Float64Array(functions);
    /** Calls are counted for each process, but not for each thread or stack. */
    this.callsMatchTime = !profile.options.dropsStacks && scope.threads === null;
    /** Nor do they have times, so a window has none. */
    this.isWindow = scope.window !== null || profile.timeline?.isWindow === true;
    /** Whose calls the counts are, for a sentence. */
    this.callsOwner = scope.processes ? processesLabel(profile, scope.processes) : profile.options.processesLeftOut > 0 ? "whole processes" : "the whole run";

    const sampled = this.#addSamples();
    this.#addStacks();
    /** What all shares are of. */
    this.whole = this.below[0];
    this.#siteCalls = callsOfProcesses(profile, this.isWindow ? [] : scope.processes);
    /** By function, 1 if the scope has it. */
    this.present = this.#addCalls(sampled);
    const { self, calls, total } = this;
    /** The functions of the scope, in a report's order. */
    this.ranked = profile.functions.filter(({ id }) => this.present[id]);
    this.ranked.sort(({ id: a }, { id: b }) => self[b] - self[a] || calls[b] - calls[a] || total[b] - total[a] || a - b);
    this.#thousandths = this.#roundShares();
    /** Whether anything is known of where the time went. The clocks alone do not tell. */
    this.hasTimes = this.whole > 0 && (profile.run.samples > 0 || this.ranked.some(({ id, origin }) => self[id] > 0 && origin !== "other"));
  }

  /** @returns {Uint8Array} By function, 1 if it is in a stack of the scope, the profiler's included. */
  #addSamples() {
    const { samples, tree, functions, threads } = this.profile;
    const { sums, scope } = this;
    const reached = new Uint8Array(tree.frame.length);
    for (let sample = 0; sample < samples.node.length; sample++) {
      if (!scope.keptProcesses[threads[samples.thread[sample]].process]) continue;
      const [node, time, kind] = [samples.node[sample], scope.times[sample], samples.kind[sample]];
      const isWait = tree.frame[node] >= functions.length;
      if (!isWait) sums.processCpuInRun += samples.time[sample];
      if (time === 0) continue;
      if (isWait) sums.processWaiting += time;
      else sums.processCpu += time;
      if (!scope.keptThreads[samples.thread[sample]]) continue;
      if (isWait) sums.waiting += time;
      else sums.cpu += time;
      if (kind === PROFILER_SAMPLE) sums.profiler += time;
      if (kind === MAIN_WAIT_SAMPLE && scope.idleThreads[samples.thread[sample]]) sums.idle += time;
      if (scope.wall || !isWait) reached[node] = 1;
      if (!isCounted(this.profile, scope, sample)) continue;
      this.own[node] += time;
      if (samples.kernel[sample] === IN_SYSTEM_CALL) this.#ownSystemCalls[node] += time;
      if (samples.kernel[sample] === IN_FAULT) this.#ownFaults[node] += time;
      if (!isWait && threads[samples.thread[sample]].inStep) this.#belowInStep[node] += time;
    }
    scope.keptThreads.forEach((isKept, thread) => (sums.queued += isKept * scope.queued[thread]));
    const sampled = new Uint8Array(functions.length);
    for (let node = reached.length - 1; node > 0; node--) {
      if (!reached[node]) continue;
      reached[tree.parent[node]] = 1;
      if (tree.frame[node] < functions.length) sampled[tree.frame[node]] = 1;
    }
    return sampled;
  }

  #addStacks() {
    const { frame, parent, end } = this.profile.tree;
    const { own, below } = this;
    below.set(own);
    for (const times of [below, this.#belowInStep]) {
      for (let node = times.length - 1; node > 0; node--) times[parent[node]] += times[node];
    }
    this.sums.inStep = this.#belowInStep[0];
    // A recursive function gets a stack's time once: at its outermost node, and not below that.
    const countedUpTo = new Int32Array(this.total.length);
    for (let node = 1; node < below.length; node++) {
      if (below[node] === 0) continue;
      const id = frame[node];
      const wait = this.profile.wait(id);
      if (wait) {
        this.#addWait(node, wait);
        continue;
      }
      this.self[id] += own[node];
      this.systemCalls[id] += this.#ownSystemCalls[node];
      this.faults[id] += this.#ownFaults[node];
      if (node < countedUpTo[id]) continue;
      this.#totalInStep[id] += this.#belowInStep[node];
      this.total[id] += below[node];
      countedUpTo[id] = end[node];
    }
  }

  /**
   * A wait is self time of the function that made the system call.
   * @param {number} node
   * @param {Wait} wait
   */
  #addWait(node, { kind }) {
    const time = this.own[node];
    const path = this.pathTo(node).slice(1);
    /** @param {Map<number, Map<string, number>>} sums @param {number} id */
    const add = (sums, id) => {
      const byKind = sums.get(id) ?? new Map();
      sums.set(id, byKind.set(kind, (byKind.get(kind) ?? 0) + time));
    };
    this.self[path[0]] += time;
    add(this.#selfWaits, path[0]);
    for (const id of new Set(path)) add(this.#totalWaits, id);
  }

  /**
   * Under a filter on threads, only the calls of functions in their stacks are kept.
   * @param {Uint8Array} sampled
   * @returns {Uint8Array} By function, 1 if it has time, calls or callees.
   */
  #addCalls(sampled) {
    const { sites, functions } = this.profile;
    const present = Uint8Array.from(this.total, (time) => Number(time > 0));
    const isThinned = this.scope.threads !== null;
    for (let site = 0; site < sites.callee.length; site++) {
      const [caller, callee, calls] = [sites.caller[site], sites.callee[site], this.#siteCalls[site]];
      if (calls === 0) continue;
      if (isThinned && !(sampled[callee] && sampled[caller])) this.#siteCalls[site] = 0;
      if (isThinned && !sampled[callee]) continue;
      this.calls[callee] += calls;
      present[callee] = 1;
      if (caller === callee) this.#recursiveCalls[callee] += calls;
      if (caller >= 0 && this.#siteCalls[site] > 0) present[caller] = 1;
      const { origin, module } = functions[callee];
      if (origin === "library" && (caller < 0 || functions[caller].module !== module)) this.imported[callee] = 1;
    }
    return present;
  }

  /** @returns {Uint16Array} Each function's self time in thousandths, rounded to add up to 1000. */
  #roundShares() {
    const shares = new Uint16Array(this.self.length);
    const remainders = new Float64Array(this.self.length);
    const busy = this.ranked.map(({ id }) => id).filter((id) => this.self[id] > 0);
    const whole = BigInt(Math.max(1, this.whole));
    let missing = 1000;
    for (const id of busy) {
      const scaled = BigInt(this.self[id]) * 1000n;
      shares[id] = Number(scaled / whole);
      remainders[id] = Number(scaled % whole);
      missing -= shares[id];
    }
    for (const id of busy.sort((a, b) => remainders[b] - remainders[a]).slice(0, Math.max(0, missing))) shares[id]++;
    return shares;
  }

  /**
   * @param {number} node
   * @returns {number[]} The frames of its stack, innermost first.
   */
  pathTo(node) {
    const { frame, parent } = this.profile.tree;
    const path = [];
    for (; node > 0; node = parent[node]) path.push(frame[node]);
    return path;
  }

  /**
   * @param {Func} func
   * @param {"self" | "total"} kind
   * @returns {string} A total that is all self time reads the same as that.
   */
  share({ id }, kind) {
    return this[kind][id] === this.self[id] ? percent(this.#thousandths[id], 1000) : percent(this.total[id], this.whole);
  }

  /**
   * @param {Func} func
   * @param {"self" | "total"} kind
   * @returns {Map<string, number>} The part of that time that is waiting, by kind of wait.
   */
  waitsByKind({ id }, kind) {
    return (kind === "self" ? this.#selfWaits : this.#totalWaits).get(id) ?? new Map();
  }

  /**
   * @param {Func | null} func Null for any part of the time.
   * @returns {boolean} Whether its times are estimates, as its work is in step with the tick. One with
   *   no time may be a step that the tick always missed.
   */
  isInStep(func) {
    const [part, whole] = func && this.total[func.id] > 0 ? [this.#totalInStep[func.id], this.total[func.id]] : [this.sums.inStep, this.whole];
    return part > 0 && part >= IN_STEP_SHARE * whole;
  }

  /**
   * @param {Func} func
   * @returns {SelfTime}
   */
  selfTime({ id }) {
    return { self: this.self[id], systemCalls: this.systemCalls[id], faults: this.faults[id] };
  }

  /**
   * @param {Func} func
   * @returns {number | null}
   */
  callsOf({ id }) {
    return this.calls[id] || null;
  }

  /**
   * Inlined copies take time without being counted, so such a function has none. Nor has one
   * whose calls from outside are not known.
   * @param {Func} func
   * @returns {number | null} Total time for each call from outside it.
   */
  perCall({ id, inlined, hasUncountedRecursion }) {
    if (!this.callsMatchTime || inlined || hasUncountedRecursion || this.calls[id] === 0) return null;
    return this.total[id] / Math.max(1, this.calls[id] - this.#recursiveCalls[id]) || null;
  }

  /**
   * @param {number | null} from Null for every caller.
   * @param {number} to
   * @param {number | null} process Null for all those of the scope.
   * @returns {number | null}
   */
  callsBetween(from, to, process) {
    const { caller, callee } = this.profile.sites;
    const ofProcess = process === null || this.isWindow ? null : this.#callsIn(process);
    let calls = 0;
    if (from === null) {
      ofProcess?.forEach((count, site) => (calls += callee[site] === to ? count : 0));
      return (ofProcess ? calls : this.calls[to]) || null;
    }
    let site = bisect(0, caller.length, (at) => caller[at] < from || (caller[at] === from && callee[at] < to));
    for (; caller[site] === from && callee[site] === to; site++) calls += ofProcess ? (ofProcess.get(site) ?? 0) : this.#siteCalls[site];
    return calls || null;
  }

  /**
   * @param {number} process
   * @returns {Map<number, number>} Its calls, by site.
   */
  #callsIn(process) {
    const bySite = this.#callsByProcess.get(process) ?? callsBySite(this.profile.processes[process]);
    this.#callsByProcess.set(process, bySite);
    return bySite;
  }

  /**
   * @param {Func} func
   * @param {"caller" | "callee"} side Which end of its edges to list.
   * @returns {Edge[]} The heaviest first.
   */
  edges({ id }, side) {
    const { sites, tree, functions } = this.profile;
    /** @type {(Edge & { countedUpTo: number })[]} */
    const edges = [];
    const places = new Int32Array(functions.length).fill(-1);
    /** @param {number} other */
    const edgeTo = (other) => {
      if (places[other] < 0) places[other] = edges.push({ other: functions[other], calls: null, time: 0, through: null, countedUpTo: 0 }) - 1;
      return edges[places[other]];
    };
    const [near, far] = side === "caller" ? [sites.callee, sites.caller] : [sites.caller, sites.callee];
    for (let site = 0; site < near.length; site++) {
      if (near[site] !== id || far[site] < 0 || this.#siteCalls[site] === 0) continue;
      const edge = edgeTo(far[site]);
      edge.calls = (edge.calls ?? 0) + this.#siteCalls[site];
      if (sites.through[site] >= 0) edge.through ??= functions[sites.through[site]];
    }
    for (let node = 1; node < tree.frame.length; node++) {
      const [caller, callee] = [tree.frame[tree.parent[node]], tree.frame[node]];
      if ((side === "caller" ? callee : caller) !== id || caller < 0 || callee >= functions.length || this.below[node] === 0) continue;
      const edge = edgeTo(side === "caller" ? caller : callee);
      if (node < edge.countedUpTo) continue;
      edge.time += this.below[node];
      edge.countedUpTo = tree.end[node];
    }
    return edges.sort((a, b) => b.time - a.time || (b.calls ?? 0) - (a.calls ?? 0) || a.other.id - b.other.id);
  }

  /**
   * @param {Func} func
   * @returns {TimedLine[]}
   */
  lines(func) {
    const { sites, tree, functions } = this.profile;
    /** @type {(TimedLine & { countedUpTo: number })[]} */
    const lines = this.profile.linesOf(func).map((line) => ({ ...line, self: 0, systemCalls: 0, faults: 0, total: 0, calls: null, countedUpTo: 0 }));
    if (lines.length === 0) return lines;
    for (let node = 1; node < tree.frame.length; node++) {
      const at = tree.frame[node] < functions.length ? node : tree.parent[node];
      if (tree.frame[at] !== func.id || tree.line[at] < 0) continue;
      const line = lines[tree.line[at] - lines[0].id];
      line.self += this.own[node];
      line.systemCalls += this.#ownSystemCalls[node];
      line.faults += this.#ownFaults[node];
      if (node < line.countedUpTo) continue;
      line.total += this.below[node];
      line.countedUpTo = tree.end[node];
    }
    for (let site = 0; site < sites.caller.length; site++) {
      if (sites.caller[site] !== func.id || sites.line[site] < 0 || this.#siteCalls[site] === 0) continue;
      const line = lines[sites.line[site] - lines[0].id];
      line.calls = (line.calls ?? 0) + this.#siteCalls[site];
    }
    return lines;
  }

  /** @returns {{ wait: Wait, path: number[], time: number }[]} Each waiting stack, with its functions from the innermost. */
  waitingStacks() {
    const stacks = [];
    for (let node = 1; this.scope.wall && node < this.own.length; node++) {
      const wait = this.own[node] > 0 && this.profile.wait(this.profile.tree.frame[node]);
      if (wait) stacks.push({ wait, path: this.pathTo(node).slice(1), time: this.own[node] });
    }
    return stacks;
  }
}

/**
 * @param {Profile} profile
 * @param {number[] | null} chosen Null for all.
 * @returns {Float64Array} Their calls, by site.
 */
function callsOfProcesses({ sites, processes }, chosen) {
  if (!chosen || chosen.length === processes.length) return sites.calls.slice();
  const sums = new Float64Array(sites.calls.length);
  for (const index of chosen) callsBySite(processes[index]).forEach((calls, site) => (sums[site] += calls));
  return sums;
}

/**
 * @param {Process} process One of several.
 * @returns {Map<number, number>}
 */
function callsBySite({ sites, calls }) {
  const [bySite, counts] = [new Map(), readNumbers(calls)];
  readAscending(sites).forEach((site, at) => bySite.set(site, (bySite.get(site) ?? 0) + counts[at]));
  return bySite;
}
