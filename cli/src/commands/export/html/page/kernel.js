// The part of a self time that was in the kernel. It is shown where a report shows it: see views/sampling.rs.

import { element } from "./dom.js";
import { percent, sampledTime } from "./numbers.js";

/** @import { Figures } from "./figures.js" */
/** @import { Func } from "./profile.js" */

/** @typedef {{ self: number, systemCalls: number, faults: number }} SelfTime The last two are parts of the first. */
/** @typedef {{ short: string, long: string, share: string, time: number }} KernelPart */

/** Kernel time matters where it is this much of a row's self time, and of the whole. */
const KERNEL_SHARE_OF_ROW = 0.1;
const KERNEL_SHARE_OF_WHOLE = 0.01;
/** Less than this is a sample or two. */
const LEAST_KERNEL_TIME = 12e6;
const HOT_SHARE = 0.1;

/**
 * @param {Figures} figures
 * @param {SelfTime} time
 * @returns {KernelPart[]} Those that matter.
 */
export function kernelParts({ whole }, { self, systemCalls, faults }) {
  if (systemCalls + faults < Math.max(LEAST_KERNEL_TIME, KERNEL_SHARE_OF_WHOLE * whole)) return [];
  const parts = [
    { short: "system", long: "system calls", time: systemCalls },
    { short: "faults", long: "page faults", time: faults },
  ];
  return parts.filter(({ time }) => time >= KERNEL_SHARE_OF_ROW * self).map((part) => ({ ...part, share: `${Math.round((100 * part.time) / self)}%` }));
}

/**
 * @param {KernelPart[]} parts
 * @returns {string} For example "72% in page faults (870 ms)".
 */
export function kernelText(parts) {
  return parts.map(({ share, long, time }) => `${share} in ${long} (${sampledTime(time)})`).join(", ");
}

/**
 * @param {KernelPart[]} parts
 * @returns {HTMLElement[]} One mark for all, or none.
 */
export function kernelMarks(parts) {
  const label = parts.map(({ share, short }) => `${share} ${short}`).join(", ");
  return label ? [element("span", { class: "mark kernel", title: `Of its self time, in the kernel: ${kernelText(parts)}` }, label)] : [];
}

/**
 * @param {Figures} figures
 * @returns {{ func: Func, text: string } | null} The hottest function whose time is mostly page faults.
 */
export function pageFaultNote({ ranked, self, faults, whole }) {
  const func = ranked.find(({ id }) => self[id] >= HOT_SHARE * whole && faults[id] > Math.max(self[id] / 2, LEAST_KERNEL_TIME));
  if (!func) return null;
  const cause = "not its own instructions: it touches memory that is newly mapped. Keep that memory and use it again.";
  return { func, text: `${percent(faults[func.id], self[func.id])} of the time in \`${func.name}\` is page faults, ${cause}` };
}
