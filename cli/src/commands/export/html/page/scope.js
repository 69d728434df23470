// Which part of the profile the figures are about: its threads, processes and time, and the measure.

import { counted } from "./numbers.js";
import { MAIN_WAIT_SAMPLE, PROFILER_SAMPLE } from "./profile.js";
import { chosenStretch, secondsText } from "./timeline.js";

/** @import { Choices } from "./address.js" */
/** @import { Process, Profile, Thread } from "./profile.js" */

/**
 * @typedef {object} Scope
 * @property {boolean} wall Whether waiting counts as well as CPU time.
 * @property {boolean} idle Whether the main waits of idle threads count.
 * @property {boolean} profiler Whether the profiler's own time counts.
 * @property {number[] | null} processes Null for all.
 * @property {number[] | null} threads Null for all of those processes.
 * @property {Uint8Array} keptProcesses By process, 1 if it is kept.
 * @property {Uint8Array} keptThreads By thread, 1 if both of those keep it.
 * @property {Uint8Array} idleThreads By thread, 1 if it only waited.
 * @property {import("./timeline.js").Stretch | null} window Null for the whole run.
 * @property {Float64Array} times By sample, its time in the window.
 * @property {ArrayLike<number>} queued The same by thread, for its queued time.
 * @property {string} key Equal for equal scopes.
 * @property {string} label Empty for the whole profile.
 */

/** The choices that make up a scope. */
export const SCOPE_KEYS = ["process", "rank", "host", "thread", "from", "to", "metric", "idle", "profiler"];

/** The change that leads back to all processes and threads. */
export const EVERYTHING = { process: undefined, rank: undefined, host: undefined, thread: undefined };

/** The same for all of the time. */
export const WHOLE_RUN = { from: undefined, to: undefined };

/**
 * @param {Profile} profile
 * @param {Choices} choices
 * @param {Map<string, string>} problems Gets a sentence for each choice that cannot be followed.
 * @returns {Scope}
 */
export function scopeOf(profile, choices, problems) {
  const processes = chosenProcesses(profile, choices, problems);
  const keptProcesses = new Uint8Array(profile.processes.length).fill(processes ? 0 : 1);
  for (const index of processes ?? []) keptProcesses[index] = 1;

  let threads = null;
  if (choices.thread) {
    const isWanted = threadTest(choices.thread);
    threads = indicesOf(profile.threads, (thread) => keptProcesses[thread.process] === 1 && isWanted(thread));
    if (threads.length === 0) {
      problems.set("thread", `The address names the thread \`${choices.thread}\`, which is not in this ${processes ? "process" : "profile"}.`);
      threads = null;
    }
  }
  const keptThreads = Uint8Array.from(profile.threads, (thread) => (threads ? 0 : keptProcesses[thread.process]));
  for (const index of threads ?? []) keptThreads[index] = 1;

  let wall = choices.metric ? choices.metric === "wall" : profile.options.wall || choices.pane === "waits";
  if (wall && !profile.run.watched) {
    if (choices.metric) problems.set("metric", "The address asks for wall time, but this profile has no record of waiting.");
    wall = false;
  }
  // Whoever asks for certain threads wants to see all of their time.
  const idle = (choices.idle ? choices.idle === "1" : profile.options.idle) || threads !== null;
  const idleThreads = Uint8Array.from(profile.threads, (thread, index) => Number(thread.idle && !threads && keptThreads[index] === 1));
  const window = chosenStretch(profile.timeline, choices, ["from", "to"], problems);
  const within = window && profile.timeline?.within(window);
  const times = within ?? profile.samples.time;
  const queued = within?.subarray(profile.samples.time.length) ?? profile.threads.map(({ queued }) => queued);
  const labels = [processes && processesLabel(profile, processes), threads && threadsLabel(profile, threads), window && `${window.map(secondsText).join("–")} s`];
  const parts = { wall, idle, profiler: choices.profiler === "1", processes, threads, window };
  return { ...parts, keptProcesses, keptThreads, idleThreads, times, queued, key: JSON.stringify(parts), label: labels.filter(Boolean).join(", ") };
}

/**
 * @param {Profile} profile
 * @param {Scope} scope
 * @param {number} sample
 * @returns {boolean} Whether the scope's figures include the sample.
 */
export function isCounted({ samples, tree, functions }, scope, sample) {
  if (!scope.keptThreads[samples.thread[sample]] || scope.times[sample] === 0) return false;
  if (samples.kind[sample] === PROFILER_SAMPLE) return scope.profiler;
  if (tree.frame[samples.node[sample]] < functions.length) return true;
  return scope.wall && (scope.idle || samples.kind[sample] !== MAIN_WAIT_SAMPLE || !scope.idleThreads[samples.thread[sample]]);
}

/**
 * @param {Profile} profile
 * @param {Choices} choices
 * @param {Map<string, string>} problems
 * @returns {number[] | null}
 */
function chosenProcesses({ processes }, choices, problems) {
  /** @type {Record<string, (wanted: string) => (process: Process) => boolean>} */
  const tests = {
    process: processTest,
    rank: (wanted) => numberTest(wanted, (process) => process.rank),
    host: (wanted) => (process) => process.host === wanted,
  };
  const [byPid, byRank, byHost] = Object.entries(tests).map(([key, testFor]) => {
    const wanted = choices[key];
    const found = wanted ? indicesOf(processes, testFor(wanted)) : [];
    if (wanted && found.length === 0) problems.set(key, `The address names the ${key} \`${wanted}\`, which is not in this profile.`);
    return new Set(found);
  });
  // As on the command line, a process is kept if any of these names it.
  const chosen = Array.from(processes.keys()).filter((index) => byPid.has(index) || byRank.has(index) || byHost.has(index));
  return chosen.length > 0 && processes.length > 1 ? chosen : null;
}

/**
 * @param {string} list Each item is as for `--process`, or a range of PIDs, or `other` for the pool.
 * @returns {(process: Process) => boolean}
 */
function processTest(list) {
  const items = new Set(list.split(","));
  const numbers = Array.from(items).filter((item) => /^[\d-]+$/.test(item));
  const hasPid = numberTest(numbers.join(), (/** @type {Process} */ process) => process.pid);
  return (process) => {
    if (process.pid === null) return items.has("other");
    const turn = /#\d+$/.exec(process.id)?.[0] ?? "#1";
    const spellings = [`${process.pid}`, `${process.host}:${process.pid}`].flatMap((start) => [start, start + turn]);
    return spellings.some((spelling) => items.has(spelling)) || hasPid(process);
  };
}

/**
 * @template T
 * @param {string} list Numbers and ranges, such as `0-3,8`.
 * @param {(item: T) => number | null} numberOf
 * @returns {(item: T) => boolean}
 */
function numberTest(list, numberOf) {
  const ranges = /^\d+(-\d+)?(,\d+(-\d+)?)*$/.test(list) ? list.split(",").map((range) => range.split("-").map(Number)) : [];
  return (item) => {
    const number = numberOf(item);
    return number !== null && ranges.some(([first, last = first]) => first <= number && number <= last);
  };
}

/**
 * @param {string} wanted As for `--thread`: an id or a name.
 * @returns {(thread: Thread) => boolean}
 */
function threadTest(wanted) {
  const hasId = numberTest(wanted, (/** @type {Thread} */ thread) => thread.tid);
  return (thread) => hasId(thread) || thread.name === wanted || thread.label === wanted;
}

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => boolean} test
 * @returns {number[]}
 */
function indicesOf(items, test) {
  return Array.from(items.keys()).filter((index) => test(items[index]));
}

/**
 * @param {(number | null)[]} numbers
 * @returns {string} For example `0-3,8`.
 */
function numberList(numbers) {
  const sorted = Array.from(new Set(numbers), Number).sort((a, b) => a - b);
  const pieces = sorted.map((number, at) => {
    if (sorted[at - 1] !== number - 1) return `,${number}`;
    return sorted[at + 1] === number + 1 ? "" : `-${number}`;
  });
  return pieces.join("").slice(1);
}

/**
 * @param {Profile} profile
 * @param {number[]} indices
 * @returns {Choices} The change that picks these processes: by rank if that will do, or else by id.
 */
export function pickProcesses(profile, indices) {
  const picked = indices.map((index) => profile.processes[index]);
  const rank = picked.every(({ rank }) => rank !== null) ? numberList(picked.map(({ rank }) => rank)) : undefined;
  if (chosenProcesses(profile, { rank }, new Map())?.length === indices.length) return { ...EVERYTHING, rank };
  const isPlain = picked.every(({ id, pid }) => id === String(pid));
  return { ...EVERYTHING, process: isPlain ? numberList(picked.map(({ pid }) => pid)) : picked.map(({ id }) => id || "other").join() };
}

/**
 * @param {Profile} profile
 * @param {number} index
 * @returns {Choices} The change that picks this thread, and its process if the id alone is not enough.
 */
export function pickThread(profile, index) {
  const { tid, label, process } = profile.threads[index];
  const thread = tid === null ? label : String(tid);
  const isShared = profile.threads.filter(threadTest(thread)).some((other) => other.process !== process);
  return isShared ? { ...pickProcesses(profile, [process]), thread } : { thread };
}

/**
 * @param {Profile} profile
 * @param {number[]} indices
 * @returns {string}
 */
export function processesLabel({ processes }, indices) {
  return indices.length === 1 ? processes[indices[0]].label : counted(indices.length, "process");
}

/**
 * @param {Profile} profile
 * @param {number[]} indices
 * @returns {string}
 */
export function threadsLabel({ threads }, indices) {
  return indices.length === 1 ? `thread ${threads[indices[0]].label}` : counted(indices.length, "thread");
}
