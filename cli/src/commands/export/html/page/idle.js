// Finds the threads that only waited, among those that the reader has picked. model/idle.rs finds
// the candidates and explains their grades, and its last step is repeated here.

import { PROFILER_SAMPLE } from "./profile.js";

/** @import { Profile } from "./profile.js" */

/** As in model/idle.rs. */
const IDLE_SHARE = 0.95;
const SMALLEST_POOL = 3;

/** @type {Float64Array | undefined} By thread, its CPU time and waiting. */
let threadLives;

/**
 * @param {Profile} profile
 * @param {Uint8Array | null} kept By thread. Null if none may be idle.
 * @returns {Uint8Array} By thread, 1 if it is idle.
 */
export function idleThreads({ threads, samples }, kept) {
  const idle = new Uint8Array(threads.length);
  const judged = Array.from(threads.keys()).filter((thread) => kept?.[thread]);
  if (!judged.some((thread) => threads[thread].mainWait)) return idle;
  const lives = (threadLives ??= livesOf(samples, threads.length));
  /** @param {number} thread The entry without an id is the sum of many short threads. */
  const lifeOfOne = (thread) => (threads[thread].tid === null ? 0 : lives[thread]);
  const longest = judged.reduce((most, thread) => Math.max(most, lifeOfOne(thread)), 0);

  /** @type {Map<number | undefined, number>} */
  const poolSizes = new Map();
  for (const place of judged.map((thread) => threads[thread].mainWait?.[0])) poolSizes.set(place, (poolSizes.get(place) ?? 0) + 1);
  const grades = judged.map((thread) => {
    const [place, [alone, inPool]] = threads[thread].mainWait ?? [undefined, [0, 0]];
    return lifeOfOne(thread) >= longest / 2 && (poolSizes.get(place) ?? 0) >= SMALLEST_POOL ? inPool : alone;
  });
  /** @type {number[]} By grade. */
  const times = [];
  judged.forEach((thread, at) => (times[grades[at]] = (times[grades[at]] ?? 0) + lives[thread]));
  const shown = times.findIndex((time) => time >= (1 - IDLE_SHARE) * longest);
  judged.forEach((thread, at) => (idle[thread] = Number(shown >= 0 && grades[at] > shown)));
  return idle;
}

/**
 * @param {Profile["samples"]} samples
 * @param {number} threads
 * @returns {Float64Array}
 */
function livesOf({ thread, kind, time }, threads) {
  const lives = new Float64Array(threads);
  for (let sample = 0; sample < time.length; sample++) if (kind[sample] !== PROFILER_SAMPLE) lives[thread[sample]] += time[sample];
  return lives;
}
