// The lanes of the strip: which threads or processes get one, and what each shows over time.

import { counted } from "./numbers.js";
import { PROFILER_SAMPLE } from "./profile.js";
import { isCounted, pickProcesses, pickThread } from "./scope.js";

/** @import { Choices } from "./address.js" */
/** @import { Func, Profile } from "./profile.js" */
/** @import { Scope } from "./scope.js" */
/** @import { Stretch, Timeline } from "./timeline.js" */

/**
 * @typedef {object} Lane
 * @property {string} label
 * @property {(() => Choices) | null} pick The change that picks its thread or process.
 * @property {number[]} samples
 * @property {boolean} isOneThread
 */

/**
 * @typedef {object} Layer
 * @property {string} wait Its kind of wait, or empty for CPU time.
 * @property {boolean} isLit Whether it is time of the selected function.
 * @property {Float64Array} load By slice.
 */

const MOST_LANES = 200;
/** With more lanes than this, not all are in view, so their sum comes first. */
const FEW_LANES = 4;
/** A thread or process is busy if it has this much of the time of the busiest. */
const BUSY_SHARE = 0.01;

/**
 * @param {Profile} profile
 * @param {Scope} scope Of the whole run.
 * @param {string} split What the flame graph puts side by side, if anything.
 * @returns {Lane[]}
 */
export function lanesOf(profile, scope, split) {
  const { samples, threads } = profile;
  const processes = new Set(threads.filter((_, thread) => scope.keptThreads[thread]).map(({ process }) => process));
  const dimension = processes.size > 1 && split !== "threads" ? "processes" : "threads";
  const members = profile[dimension].map((_, index) => ({ index, time: 0, samples: /** @type {number[]} */ ([]) }));
  // A stall may well be a wait, so those are shown in either measure.
  const withWaits = { ...scope, wall: true };
  samples.thread.forEach((thread, sample) => {
    if (!scope.keptThreads[thread]) return;
    const member = members[dimension === "threads" ? thread : threads[thread].process];
    // The thread was busy in the profiler's time too.
    if (samples.kind[sample] === PROFILER_SAMPLE || isCounted(profile, withWaits, sample)) member.samples.push(sample);
    if (isCounted(profile, scope, sample)) member.time += samples.time[sample];
  });

  const active = members.filter(({ samples }) => samples.length > 0).sort((a, b) => b.time - a.time);
  const busy = active.filter(({ time }) => time >= BUSY_SHARE * active[0].time).slice(0, MOST_LANES);
  const others = active.slice(busy.length);
  if (dimension === "processes") busy.sort((a, b) => a.index - b.index);
  const noun = dimension === "threads" ? "thread" : "process";
  /** @type {(group: typeof members, label: string) => Lane} */
  const sum = (group, label) => ({ label, pick: null, samples: group.flatMap(({ samples }) => samples), isOneThread: false });
  /** @type {Lane[]} */
  const lanes = busy.map(({ index, samples }) => ({
    label: processes.size > 1 ? profile.labelOf(dimension, index) : threads[index].label,
    pick: active.length === 1 ? null : () => (dimension === "threads" ? pickThread(profile, index) : pickProcesses(profile, [index])),
    samples,
    isOneThread: dimension === "threads" && threads[index].tid !== null,
  }));
  if (others.length > 0) lanes.push(sum(others, counted(others.length, `other ${noun}`)));
  return lanes.length > FEW_LANES ? [sum(active, `all ${counted(active.length, noun)}`), ...lanes] : lanes;
}

/**
 * @param {Profile} profile
 * @param {Func | null} func
 * @returns {Uint8Array} By node, 1 if the function is in its stack.
 */
export function nodesThrough({ tree: { frame, end } }, func) {
  const through = new Uint8Array(frame.length);
  for (let node = func ? frame.indexOf(func.id) : -1; func && node >= 0; node = frame.indexOf(func.id, end[node])) through.fill(1, node, end[node]);
  return through;
}

/**
 * @param {Profile} profile
 * @param {Lane} lane
 * @param {(sample: number) => boolean} isLit
 * @param {Stretch} stretch
 * @param {number} slices
 * @returns {Layer[]} From the bottom up: what is lit, and then the rest. In each, CPU time is first.
 */
export function layersOf(profile, lane, isLit, stretch, slices) {
  const { samples, tree } = profile;
  const timeline = /** @type {Timeline} */ (profile.timeline);
  /** @type {Map<string, number[]>[]} */
  const [lit, unlit] = [new Map(), new Map()];
  for (const sample of lane.samples) {
    const byWait = isLit(sample) ? lit : unlit;
    const wait = profile.wait(tree.frame[samples.node[sample]])?.kind ?? "";
    if (!byWait.get(wait)?.push(sample)) byWait.set(wait, [sample]);
  }
  return [lit, unlit].flatMap((byWait) => {
    const layers = Array.from(byWait, ([wait, lists]) => ({ wait, isLit: byWait === lit, load: timeline.load(lists, stretch, slices) }));
    return layers.sort((a, b) => a.wait.localeCompare(b.wait));
  });
}

/**
 * Draws the layers on top of one another.
 * @param {HTMLCanvasElement} canvas It has a pixel across for each slice.
 * @param {Layer[]} layers
 * @param {(peak: number) => number} fullLoadFor The load that fills the height.
 */
export function paintLane(canvas, layers, fullLoadFor) {
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const { width, height } = canvas;
  const sums = new Float64Array(width);
  const tops = layers.map(({ load }) => {
    load.forEach((part, slice) => (sums[slice] += part));
    return sums.slice();
  });
  const scale = height / fullLoadFor(Math.max(...sums));
  const style = getComputedStyle(canvas);
  layers.forEach(({ wait, isLit, load }, layer) => {
    pen.fillStyle = style.getPropertyValue(wait ? `--wait-${wait}` : isLit ? "--self" : "--total");
    pen.globalAlpha = wait && !isLit ? Number(style.getPropertyValue("--unlit-wait")) : 1;
    load.forEach((part, slice) => {
      if (part * scale > 0.01) pen.fillRect(slice, height - tops[layer][slice] * scale, 1, part * scale);
    });
  });
}
