// When each sample had its time. A span is some time that is spread evenly over a stretch, as in
// raw/times.rs. Moments are nanoseconds after the profile's start.

import { readIndices, readNumbers } from "./digits.js";

/** @typedef {[from: number, to: number]} Stretch */

/**
 * There is a list of spans for each sample, and then one for each thread's queued time.
 * @typedef {{ start: number, end: number, isWindow: boolean, clock: string }
 *   & Record<"counts" | "starts" | "lengths" | "amounts", string>} PackedTimeline
 */

export class Timeline {
  /** By list, its first span. One more entry follows. */
  #firsts;
  #starts;
  #lengths;
  #amounts;
  /** In milliseconds, the time of day at moment 0. */
  #clock;
  /** @type {{ stretch: Stretch, times: Float64Array } | null} */
  #last = null;

  /** @param {PackedTimeline} packed */
  constructor(packed) {
    /** @type {Stretch} What the times cover. */
    this.covered = [packed.start, packed.end];
    /** Whether the export itself was cut down to that, and so has no calls. */
    this.isWindow = packed.isWindow;
    this.#clock = Date.parse(`1970-01-01T${packed.clock}Z`);
    this.#starts = readNumbers(packed.starts);
    this.#lengths = readNumbers(packed.lengths);
    this.#amounts = readNumbers(packed.amounts);
    const counts = readIndices(packed.counts);
    this.#firsts = new Int32Array(counts.length + 1);
    counts.forEach((count, list) => {
      const first = this.#firsts[list];
      this.#firsts[list + 1] = first + count;
      for (let span = first + 1; span < first + count; span++) this.#starts[span] += this.#starts[span - 1];
    });
  }

  /**
   * @param {number} moment
   * @returns {string} For example "14:05:59.120", in the zone of the export.
   */
  timeOfDay(moment) {
    return new Date(this.#clock + moment / 1e6).toISOString().slice(11, 23);
  }

  /**
   * @param {Stretch} stretch
   * @returns {Float64Array} By list, its time in the stretch.
   */
  within([from, to]) {
    if (this.#last?.stretch[0] === from && this.#last.stretch[1] === to) return this.#last.times;
    const [firsts, starts, lengths, amounts] = [this.#firsts, this.#starts, this.#lengths, this.#amounts];
    /** @param {number} span @param {number} moment */
    const before = (span, moment) => Math.floor(amounts[span] * Math.min(1, Math.max(0, moment - starts[span]) / lengths[span]));
    const times = new Float64Array(firsts.length - 1);
    for (let list = 0; list < times.length; list++) {
      for (let span = firsts[list]; span < firsts[list + 1] && starts[span] < to; span++) {
        if (starts[span] + lengths[span] > from) times[list] += before(span, to) - before(span, from);
      }
    }
    this.#last = { stretch: [from, to], times };
    return times;
  }

  /**
   * @param {number[]} lists
   * @param {Stretch} stretch
   * @param {number} count
   * @returns {Float64Array} Their time in that many equal slices of the stretch, where 1 is all of one thread's.
   */
  load(lists, [from, to], count) {
    const scale = count / (to - from);
    // Each span adds to the load where it starts, and takes that back where it ends.
    const steps = new Float64Array(count + 2);
    /** @param {number} moment @param {number} change */
    const step = (moment, change) => {
      const place = (moment - from) * scale;
      const slice = Math.floor(place);
      steps[slice] += change * (slice + 1 - place);
      steps[slice + 1] += change * (place - slice);
    };
    for (const list of lists) {
      for (let span = this.#firsts[list]; span < this.#firsts[list + 1] && this.#starts[span] < to; span++) {
        const end = this.#starts[span] + this.#lengths[span];
        if (end <= from) continue;
        const load = this.#amounts[span] / this.#lengths[span];
        step(Math.max(from, this.#starts[span]), load);
        step(Math.min(to, end), -load);
      }
    }
    for (let slice = 1; slice < count; slice++) steps[slice] += steps[slice - 1];
    return steps.subarray(0, count);
  }
}

/**
 * @param {number} moment
 * @returns {string} As the address has it: seconds, with no needless digit.
 */
export function secondsText(moment) {
  return String(Number((moment / 1e9).toFixed(6)));
}

/**
 * Reads two choices as `--from` and `--to` are read.
 * @param {Timeline | null} timeline
 * @param {import("./address.js").Choices} choices
 * @param {[from: string, to: string]} keys
 * @param {Map<string, string>} problems
 * @returns {Stretch | null} Null if they are not made, or cannot be followed.
 */
export function chosenStretch(timeline, choices, keys, problems) {
  const made = keys.filter((key) => choices[key]);
  if (made.length === 0) return null;
  let why = "but this profile has no times";
  if (timeline) {
    const [start, end] = timeline.covered;
    const [from, to] = keys.map((key, side) => {
      const text = choices[key];
      return text ? Math.round(1e9 * Number(text.replace(/s$/, ""))) + (text.startsWith("-") ? end : 0) : timeline.covered[side];
    });
    /** @type {Stretch} */
    const stretch = [Math.max(start, from), Math.min(end, to)];
    if (stretch[0] < stretch[1]) return stretch;
    why = `which is no stretch of this profile's times. They are from ${secondsText(start)} to ${secondsText(end)} seconds`;
  }
  const asked = made.map((key) => `${key}=${choices[key]}`).join("&");
  for (const key of made) problems.set(key, `The address has \`${asked}\`, ${why}.`);
  return null;
}
