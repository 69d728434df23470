// The top of the page: what ran, the sums of the chosen scope, and notes on what could mislead.

import { callsTitle, fact } from "./cells.js";
import { button, byId, element, keepingFocus } from "./dom.js";
import { fitted } from "./fitted.js";
import { pageFaultNote } from "./kernel.js";
import { compact, counted, duration, grouped, percent } from "./numbers.js";
import { partsOfCommand } from "./shorten.js";

/** @import { Choices } from "./address.js" */
/** @import { Figures } from "./figures.js" */
/** @import { Profile, Run } from "./profile.js" */
/** @import { State } from "./state.js" */

/** @typedef {{ text: string, offer?: [label: string, change: Choices] }} Note Code in its text is in backquotes. */

/** As in views/caveats.rs. */
const FEW_SAMPLES = 100;
const NOTES_AT_FIRST = 2;
/** As in views/sampling.rs: work in step with the tick gets a note once it has this much of the time. */
const NOTED_SHARE = 0.01;

/**
 * Start this after the panes, which may find more in the address that they cannot follow.
 * @param {State} state
 */
export function startMasthead(state) {
  const { run } = state.profile;
  state.watch(["figures"], () => {
    const { figures } = state.view;
    const { label, threads } = figures.scope;
    const owners = new Set(threads?.map((thread) => state.profile.threads[thread].process));
    const processes = owners.size > 0 && state.profile.processes.length > 1 ? Array.from(owners) : figures.scope.processes;
    const command = (processes?.length === 1 && state.profile.processes[processes[0]].command) || run.command;
    byId("command").replaceChildren(fitted(command, {}, partsOfCommand));
    document.title = [command, label, "rgmon"].filter(Boolean).join(" · ");
    const origin = processes ? originOf(state.profile, processes, label) : run.origin;
    byId("origin").replaceChildren(...(label ? [element("b", {}, label), origin && " · "] : []), origin);
    keepingFocus(byId("facts"), () => byId("search"), () => byId("facts").replaceChildren(...facts(state, figures)));
  });

  let showsAll = false;
  let shown = "";
  const drawNotes = () => {
    const notes = [...Array.from(new Set(state.problems.values()), (text) => ({ text })), ...notesOn(state)];
    const count = showsAll || notes.length <= NOTES_AT_FIRST + 1 ? notes.length : Math.max(NOTES_AT_FIRST, state.problems.size);
    // A screen reader would repeat them at every choice.
    if (shown === (shown = JSON.stringify([notes, count]))) return;
    keepingFocus(byId("notice"), () => byId("flame"), () => {
      byId("notes").replaceChildren(...notes.slice(0, count).map((note) => noteItem(state, note)));
      byId("more-notes").textContent = `${counted(notes.length - count, "more note")}…`;
      byId("more-notes").hidden = count === notes.length;
      byId("notice").hidden = notes.length === 0;
    });
  };
  byId("more-notes").addEventListener("click", () => {
    showsAll = true;
    drawNotes();
  });
  state.watch(null, drawNotes);
}

/**
 * @param {Profile} profile
 * @param {number[]} chosen
 * @param {string} said The scope's label.
 * @returns {string} What that does not say about the chosen processes.
 */
function originOf({ processes }, chosen, said) {
  const { label, pid, host } = processes[chosen[0]];
  const about = chosen.length === 1 ? [!said.includes(label) && label, pid !== null && !label.includes("pid") && `pid ${pid}`, host] : [];
  const all = processes.reduce((sum, { count }) => sum + count, 0);
  return [...about, `of ${counted(all, "process")}`].filter(Boolean).join(" · ");
}

/**
 * @param {Figures} figures
 * @returns {Pick<Run, "wall" | "cpu" | "sampled" | "waiting" | "samples" | "waitSamples"> & { isExact: boolean }}
 *   The run's figures for the chosen processes and time, as a report has them. Samples may have to be shared out.
 */
function narrowedRun(figures) {
  const run = runOfProcesses(figures);
  const { scope, sums } = figures;
  if (!scope.window) return run;
  // The kernel's figures have no times, so a window gets the share of them that it has of the samples.
  const running = sums.processCpu / Math.max(1, sums.processCpuInRun);
  const waiting = sums.processWaiting / Math.max(1, figures.profile.run.waiting);
  const sampled = sums.processCpu / Math.max(1, figures.profile.run.sampled);
  return {
    wall: scope.window[1] - scope.window[0],
    cpu: run.cpu && run.cpu * running,
    sampled: sums.processCpu,
    waiting: sums.processWaiting,
    samples: Math.floor(figures.profile.run.samples * sampled),
    waitSamples: Math.floor(figures.profile.run.waitSamples * waiting),
    isExact: false,
  };
}

/** @type {typeof narrowedRun} */
function runOfProcesses({ profile: { run, processes, options }, scope, sums }) {
  if (!scope.processes) return { ...run, isExact: true };
  const chosen = scope.processes.map((index) => processes[index]);
  const parts = chosen.flatMap((process) => process.parts).sort((a, b) => a[0] - b[0]);
  const hasParts = chosen.every((process) => process.parts.length > 0);
  let [wall, covered] = [0, 0];
  for (const [start, length] of parts) {
    wall += Math.max(0, start + length - Math.max(start, covered));
    covered = Math.max(covered, start + length);
  }
  const cpu = run.cpu === null ? null : chosen.reduce((sum, process) => sum + (process.cpu ?? 0), 0);
  const times = { wall: run.wall !== null && hasParts ? wall : null, cpu };
  // What the export's own filter dropped is known only for the whole run.
  if (options.dropsStacks) return { ...run, ...times, isExact: false };
  const shared = Math.round((run.samples * sums.processCpu) / Math.max(1, run.sampled));
  const samples = hasParts ? parts.reduce((sum, part) => sum + part[2], 0) : shared;
  const waitSamples = Math.round((run.waitSamples * sums.processWaiting) / Math.max(1, run.waiting));
  return { ...times, sampled: sums.processCpu, waiting: sums.processWaiting, samples, waitSamples, isExact: hasParts };
}

/**
 * @param {Figures} figures
 * @returns {{ measured: number, samples: number, observations: number, mark: string }} The time of the
 *   chosen processes in the measure; how many CPU samples the figures rest on, alone and with the looks
 *   at waiting threads; and `~` if those numbers are estimates.
 */
function basis(figures) {
  const { scope, sums, whole, callsMatchTime } = figures;
  const run = narrowedRun(figures);
  const measured = run.sampled + (scope.wall ? run.waiting : 0);
  const observations = run.samples + (scope.wall ? run.waitSamples : 0);
  if (callsMatchTime) return { measured, samples: run.samples, observations, mark: run.isExact ? "" : "~" };
  const samples = Math.round((run.samples * sums.cpu) / Math.max(1, run.sampled));
  return { measured, samples, observations: Math.round((observations * whole) / Math.max(1, measured)), mark: "~" };
}

/**
 * @param {State} state
 * @param {Figures} figures
 * @returns {HTMLElement[]}
 */
function facts(state, figures) {
  const { run } = state.profile;
  const { sums, scope } = figures;
  const { samples, mark } = basis(figures);
  const { wall, cpu } = narrowedRun(figures);
  const isPart = !figures.callsMatchTime;
  /** @param {number} count @param {string} mark */
  const tally = (count, mark = "") => element("span", { title: mark + grouped(count) }, mark + (count < 1e6 ? grouped(count) : compact(count)));
  const shown = [];
  if (wall !== null) shown.push(fact(isPart && !figures.isWindow ? `Wall, ${scope.processes ? "process" : "whole run"}` : "Wall", duration(wall)));
  // The kernel's figure is for whole processes.
  if (cpu !== null && !isPart) shown.push(fact("CPU", duration(cpu)));
  else if (cpu !== null || run.estimated) shown.push(fact(run.estimated ? "Sampled" : "CPU, sampled", duration(sums.cpu)));
  if (run.watched) shown.push(fact("Waiting", duration(sums.waiting)), fact("Queued", duration(sums.queued)));
  shown.push(fact("Samples", tally(samples, mark)));
  const calls = figures.calls.reduce((sum, count) => sum + count, 0);
  if (calls > 0) shown.push(fact(callsTitle(figures), tally(calls)));
  if (run.samples > 0 && sums.profiler >= 0.0005 * sums.cpu && sums.profiler > 0) {
    const effect = scope.profiler ? "include it, as JSON does. Click to leave it out" : "leave it out, as a report does. Click to include it";
    const title = `The profiler's share of the CPU time, mostly for counting calls. The figures below ${effect}.`;
    const attributes = { class: "toggle", title, "data-key": "profiler", "aria-pressed": String(scope.profiler) };
    const toggle = () => state.choose({ profiler: scope.profiler ? undefined : "1" });
    shown.push(fact("Profiler", button(attributes, toggle, percent(sums.profiler, sums.cpu))));
  }
  return shown;
}

/**
 * @param {State} state
 * @returns {Note[]}
 */
function notesOn({ view: { figures }, names }) {
  const { profile, scope, sums, whole } = figures;
  const { run } = profile;
  const { measured, observations, mark } = basis(figures);
  // What `~` means must not be among those that are out of view.
  /** @type {Note[]} */
  const notes = run.notes.filter((text) => text.includes("~")).map((text) => ({ text }));
  if (sums.inStep > NOTED_SHARE * whole) {
    const threads = counted(profile.threads.filter(({ inStep }, thread) => inStep && scope.keptThreads[thread]).length, "thread");
    const cause = `the work of ${threads} is in step with the kernel's tick, which favours some steps and misses others.`;
    notes.push({ text: `Figures marked ~ are estimates: ${cause} ${run.fineClock}` });
  }
  const faults = pageFaultNote(figures);
  if (faults) notes.push({ text: faults.text, offer: ["Show it", { fn: names.keyOf(faults.func) }] });
  if (scope.window && profile.sites.calls.length > 0) notes.push({ text: "Calls have no times, so they are left out of this stretch." });
  const leftOut = profile.processes.reduce((sum, { count }, at) => sum + (scope.keptProcesses[at] ? 0 : count), profile.options.processesLeftOut);
  // The menu says which processes the reader has picked, but not what the export left out.
  if (profile.options.processesLeftOut > 0) notes.push({ text: `The filter leaves out the time and calls of ${counted(leftOut, "other process")}.` });
  if (!figures.callsMatchTime) {
    const calls = profile.sites.calls.length === 0 || figures.isWindow ? "" : ` Calls are still those of ${figures.callsOwner}.`;
    notes.push({ text: `The filter kept ${duration(whole)} of ${duration(measured)} (${percent(whole, measured)}).${calls}` });
  }
  if (!figures.hasTimes) {
    notes.push({ text: scope.window ? "No sample fell in this stretch." : "Too few samples: none was taken, so there are no times." });
  } else if (observations < FEW_SAMPLES) {
    const advice = scope.label ? "" : " Profile more work: a larger input, a longer time, or `rgmon run --repeat N`.";
    notes.push({ text: `${scope.wall ? "Too little time" : `Too few samples (${mark}${observations})`} for the shares to be more than rough.${advice}` });
  }
  if (scope.wall && !scope.idle && sums.idle > 0) {
    const threads = counted(scope.idleThreads.filter(Boolean).length, "idle thread");
    notes.push({ text: `${threads} only waited, for ${duration(sums.idle)} in all. That is left out.`, offer: ["Show it", { idle: "1" }] });
  }
  if (!scope.wall && sums.waiting - sums.idle > sums.cpu) {
    const text = `There was more waiting (${duration(sums.waiting)}) than CPU time, and these figures leave it out.`;
    notes.push({ text, offer: ["Show wall time", { metric: "wall" }] });
  }
  if (scope.profiler && sums.profiler > 0) {
    notes.push({ text: "These figures include the profiler's own time.", offer: ["Leave it out", { profiler: undefined }] });
  }
  const others = run.notes.filter((text) => !text.includes("~"));
  return [...notes, ...others.map((text) => ({ text: scope.label && /\d/.test(text) ? `${text} (That is of the whole run.)` : text }))];
}

/**
 * @param {State} state
 * @param {Note} note
 * @returns {HTMLElement}
 */
function noteItem(state, { text, offer }) {
  const item = element("li", {}, ...text.split("`").map((piece, index) => (index % 2 ? element("code", {}, piece) : piece)));
  if (offer) item.append(" ", button({ class: "link" }, () => state.choose(offer[1]), offer[0]));
  return item;
}
