// The lists of processes and of threads: who took how long, and in which functions they differ.
// They are the way to pick one, so they list all, whichever is picked.

import { SELF_OR_TOTAL, bar, nameCell } from "./cells.js";
import { appendSome, button, byId, element, keepingFocus, switchOf } from "./dom.js";
import { fitted } from "./fitted.js";
import { counted, grouped, percent, sampledTime } from "./numbers.js";
import { EVERYTHING } from "./scope.js";
import { partsOfCommand } from "./shorten.js";
import { spreadChart } from "./spread-chart.js";
import { balanceOf, rangeOf, spreadOver } from "./spread.js";

/** @import { Balance, Comparison, Func } from "./profile.js" */
/** @import { Dimension, Spread } from "./spread.js" */
/** @import { State } from "./state.js" */

/** @typedef {{ label: string, about: string, mark: string, members: number[] }} MemberRow */
/** @typedef {{ title: string, meaning: string, times: ArrayLike<number> }} TimeColumn */

/** As in a report, a larger set of like processes gets one row, and its outliers a row each. */
const MOST_ROWS_PER_SET = 8;
const MOST_OUTLIERS = 5;
const ROWS_AT_FIRST = 20;
const FUNCTIONS_AT_FIRST = 10;
const SHORT_LIVED = "Most of these ran for a few samples at most. A function's least and greatest time are then chance, but its mean is right.";

/**
 * @param {State} state
 * @param {Dimension} dimension
 */
export function startSpreadList(state, dimension) {
  const pane = byId(dimension);
  const draw = () => {
    const spread = spreadOver(state, dimension);
    const balance = dimension === "processes" ? balanceOf(state) : null;
    const comparisons = balance?.comparisons ?? threadComparisons(state, spread);
    const verdicts = comparisons.flatMap(({ verdict }) => (verdict ? element("p", { class: "verdict" }, verdict) : []));
    const members = balance ? processSection(state, spread, balance) : threadSection(state, spread);
    const functions = comparisons.flatMap((comparison) => [
      comparisons.length > 1 || !comparison.verdict ? element("p", { class: "verdict" }, `Over ${comparison.title}:`) : "",
      functionSection(state, spread, comparison, balance?.fewSamples ?? 0),
    ]);
    const { scrollTop } = pane;
    pane.replaceChildren(...verdicts, element("div", { class: "columns" }, members, element("div", { class: "imbalance" }, ...functions)));
    pane.scrollTop = scrollTop;
  };
  state.watch(["figures", "matches", "pane", "spread"], () => state.view.pane === dimension && keepingFocus(pane, () => pane, draw));
}

/**
 * @param {State} state
 * @param {Spread} spread
 * @param {Balance} balance
 * @returns {HTMLElement}
 */
function processSection(state, spread, { sets, work, mpi }) {
  const { processes } = state.profile;
  const hasHosts = processes.some(({ pid, host }) => pid !== null && host !== processes[0].host);
  const rows = sets.flatMap(({ title, members, outliers, slowest }) => {
    /** @type {(member: number) => MemberRow} */
    const one = (member) => {
      const { label, host, command } = processes[member];
      const mark = member === slowest ? "slowest" : outliers.includes(member) ? "outlier" : "";
      return { label, about: [hasHosts && host, sets.length > 1 && command].filter(Boolean).join(" · "), mark, members: [member] };
    };
    if (members.length <= MOST_ROWS_PER_SET) return members.map(one);
    const unusual = outliers.filter((member) => member !== slowest);
    const named = [...(slowest === null ? [] : [slowest]), ...unusual.slice(0, MOST_OUTLIERS)];
    const others = members.filter((member) => !named.includes(member));
    const { least, greatest } = rangeOf(work, others);
    const more = unusual.length > MOST_OUTLIERS ? `, with ${counted(unusual.length - MOST_OUTLIERS, "more outlier")}` : "";
    const label = named.length > 0 ? `the other ${grouped(others.length)} of ${title}` : title;
    return [...named.map(one), { label, about: `mean; work from ${sampledTime(least)} to ${sampledTime(greatest)}${more}`, mark: "", members: others }];
  });
  const pool = processes.findIndex(({ pid }) => pid === null);
  if (pool >= 0) rows.push({ label: processes[pool].label, about: "in all", mark: "", members: [pool] });

  /** @type {TimeColumn[]} */
  const columns = [{ title: "Work", meaning: "Its time, less that in MPI and that in which it was idle", times: work }];
  if (mpi.some(Boolean)) columns.push({ title: "In MPI", meaning: "Its sampled time in MPI", times: mpi });
  if (spread.scope.wall) columns.push({ title: "Waiting", meaning: "That of all its threads, idle ones too", times: spread.waiting });
  else if (state.profile.run.cpu !== null && !spread.scope.window) columns.push({ title: "CPU", meaning: "The kernel's figure", times: processes.map(({ cpu }) => cpu ?? 0) });
  const section = memberSection(state, spread, "Process", rows, columns);
  const large = sets.find(({ members }) => members.length > MOST_ROWS_PER_SET);
  if (!large) return section;
  // Ranks that wait for each other all have the same time, and only their work differs.
  const [what, times] = spread.scope.wall && !mpi.some(Boolean) ? [spread.measure, spread.time] : ["work", work];
  section.prepend(element("p", { class: "aside chart-title" }, `The ${what} of ${large.title}`), spreadChart(state, spread, large.members, times, sampledTime));
  return section;
}

/**
 * @param {Spread} spread
 * @returns {number[]} The threads that have any time, the busiest first.
 */
function busyThreads({ all, scope, time, waiting, queued }) {
  const hasTime = (/** @type {number} */ at) => time[at] > 0 || (scope.wall && waiting[at] + queued[at] > 0);
  return Array.from(all.keys()).filter((at) => scope.keptThreads[at] && hasTime(at)).sort((a, b) => time[b] - time[a]);
}

/**
 * @param {State} state
 * @param {Spread} spread
 * @returns {HTMLElement}
 */
function threadSection(state, spread) {
  const { threads, processes } = state.profile;
  const rows = busyThreads(spread).map((thread) => ({
    label: threads[thread].label,
    about: processes.length > 1 ? processes[threads[thread].process].label : "",
    mark: spread.leavesOut(thread) ? "idle" : threads[thread].inStep ? "in step with the tick" : "",
    members: [thread],
  }));
  const columns = [
    { title: spread.scope.wall ? "Time" : "CPU", meaning: "Its part of the flame graph", times: spread.time },
    { title: "Waiting", meaning: "Blocked in the kernel", times: spread.waiting },
    { title: "Queued", meaning: "Ready to run, but without a CPU", times: spread.queued },
  ];
  return memberSection(state, spread, "Thread", rows, spread.scope.wall ? columns : columns.slice(0, 1));
}

/**
 * @param {State} state
 * @param {Spread} spread
 * @returns {Comparison[]} One of all threads that are neither idle nor a sum, if there are several.
 */
function threadComparisons({ profile }, spread) {
  const members = busyThreads(spread).filter((thread) => profile.threads[thread].tid !== null && !spread.leavesOut(thread));
  return members.length > 1 ? [{ title: counted(members.length, "thread"), verdict: null, members, functions: null, isShortLived: false }] : [];
}

/**
 * @param {State} state
 * @param {Spread} spread
 * @param {string} title
 * @param {MemberRow[]} rows
 * @param {TimeColumn[]} columns The first also gets a bar.
 * @returns {HTMLElement}
 */
function memberSection(state, spread, title, rows, columns) {
  const picked = state.view.figures.scope[spread.dimension]?.join();
  const longest = rows.reduce((most, { members }) => Math.max(most, rangeOf(columns[0].times, members).mean), 0);
  const whole = rows.reduce((sum, { members }) => sum + rangeOf(columns[0].times, members).sum, 0);
  const titles = [{ title: "Share", meaning: `Of the sum of the next column` }, ...columns].map(({ title, meaning }) => element("span", { class: "number", title: meaning }, title));
  const heading = element("div", { class: "member titles" }, element("span", {}, title), element("span", {}), ...titles);
  const section = element("section", { class: "members", style: `--columns: ${columns.length}` }, heading);
  appendSome(section, rows, ROWS_AT_FIRST, ({ label, about, mark, members }) => {
    const isPicked = picked === members.join();
    const ranges = columns.map(({ times }) => rangeOf(times, members));
    /** @param {"sum" | "mean"} figure */
    const figures = (figure) => {
      const texts = [figure === "sum" ? percent(ranges[0].sum, whole) : "", ...ranges.map((range) => sampledTime(range[figure]))];
      return texts.map((text) => element("span", { class: figure === "sum" ? "number" : "number faint" }, text));
    };
    const name = element("span", { class: "label" }, element("span", { class: "wraps" }, label));
    if (mark) name.append(element("span", { class: `mark ${mark}` }, mark));
    if (about && members.length === 1) name.append(fitted(about, { class: "name faint" }, partsOfCommand));
    const picture = bar(ranges[0].mean, longest, "self");
    // A group has a line for its sum, and one for its mean.
    const cells = members.length === 1 ? [name, picture, ...figures("sum")] : [name, element("span", {}), ...figures("sum"), element("span", { class: "aside" }, about), picture, ...figures("mean")];
    const toggle = () => state.choose(!isPicked ? spread.pick(members) : spread.dimension === "threads" ? { thread: undefined } : EVERYTHING);
    return button({ class: "member", "data-key": `member ${members[0]}`, "aria-pressed": String(isPicked) }, toggle, ...cells);
  });
  return section;
}

/**
 * Each function's least, mean and greatest time, and a link to whoever has the greatest.
 * @param {State} state
 * @param {Spread} spread
 * @param {Comparison} comparison
 * @param {number} fewSamples
 * @returns {HTMLElement}
 */
function functionSection(state, spread, { title, members, functions, isShortLived }, fewSamples) {
  const { matches } = state.view;
  const kind = state.view.spread === "total" ? "total" : "self";
  const subject = element("span", { class: "label" }, switchOf(`Time in ${title}`, SELF_OR_TOTAL, kind, (spread) => state.choose({ spread })));
  const titles = ["Least", "Mean", "Greatest", "in"].map((text) => element("span", { class: "number" }, text));
  const section = element("section", { "aria-label": title }, element("div", { class: "spread titles" }, subject, ...titles));
  const listed = (functions ?? spread.busyFunctions(members)).filter((id) => (!matches || matches[id]) && (kind === "total" || spread.self[id] > 0)).map((id) => state.profile.functions[id]);
  if (kind === "self") listed.sort((a, b) => spread.self[b.id] - spread.self[a.id]);
  appendSome(section, listed, FUNCTIONS_AT_FIRST, (/** @type {Func} */ func) => {
    const { least, mean, greatest, holder } = rangeOf(spread.timesOf(func, kind), members);
    const mark = spread.estimateMark(func, kind);
    const texts = [least, mean, greatest].map((time) => mark + sampledTime(time));
    const label = state.profile.labelOf(spread.dimension, holder);
    const pick = () => state.choose({ ...spread.pick([holder]), fn: state.names.keyOf(func) });
    const isTelling = greatest > 0 && !(isShortLived && greatest < fewSamples);
    return element(
      "div",
      { class: "spread" },
      button({ class: "step", "data-key": `function ${func.id}` }, () => state.select(func), nameCell(func)),
      ...texts.map((text) => element("span", { class: "number" }, text)),
      isTelling ? button({ class: "link wraps", "data-key": `holder ${func.id}` }, pick, label) : "",
    );
  });
  if (isShortLived) section.append(element("p", { class: "verdict aside" }, SHORT_LIVED));
  return section;
}
