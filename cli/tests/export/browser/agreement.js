// Compares every pane with `rgmon report`, for each measure, thread and process of `job` in jobs.rs.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { click, goTo, isFirefox, pick, pointAt, shows, testPage, texts } from "./browser.js";

/** @import { Page } from "playwright-core" */

/**
 * @param {string} options
 * @returns {Promise<string>}
 */
async function report(options) {
  return (await promisify(execFile)(process.env.RGMON, ["report", ...options.split(" ").filter(Boolean)])).stdout;
}

/**
 * @param {string} text Such as "535 ms" or "2.318 s".
 * @returns {string} As in a report's columns.
 */
function asSeconds(text) {
  const [, mark, number, unit] = /^(~?)([\d.]+) ([nµm]?s)$/.exec(text);
  return mark + rounded(number / { s: 1, ms: 1e3, µs: 1e6, ns: 1e9 }[unit]);
}

/** @param {number} seconds */
const rounded = (seconds) => (Math.round(Math.round(seconds * 1e9) / 1e6) / 1000).toFixed(3);
/** @param {number} part @param {number} whole */
const share = (part, whole) => `${(Math.round((1000 * part) / whole) / 10).toFixed(1)}%`;
/** @param {number | null} calls */
const count = (calls) => calls?.toLocaleString("en-US") ?? "–";
/** @param {unknown[][]} rows */
const sorted = (rows) => rows.map((row) => row.join(" ")).sort();

/** Runs in the page: selects each function in turn, and reads what the table and the details say. */
function readFunctions() {
  const all = (selector, root = document) => Array.from(root.querySelectorAll(selector));
  const numbers = (root) => all(".number", root).map((cell) => cell.textContent);
  const nameIn = (root) => root.querySelector(".name").textContent;
  const edges = (side) => all(`[aria-label=${side}] .call`).map((link) => [nameIn(link), ...numbers(link)]);
  return all("#table-body .row").map((row) => {
    row.click();
    for (let more; (more = document.querySelector("#details .more")); ) more.click();
    const lines = all(".line:not(.heading, .gap)").map(({ children: [self, total, calls, number] }) => {
      return [number.textContent, self.textContent, total.textContent, calls.title.split(" ")[0]];
    });
    const facts = all("#details .facts div").map((fact) => Array.from(fact.children, (part) => part.textContent));
    return { name: nameIn(row), cells: numbers(row), facts, callers: edges("Callers"), callees: edges("Callees"), lines };
  });
}

/**
 * JSON keeps the profiler's time and the idle threads, so the page is asked for those.
 * @param {Page} page
 * @param {string} choices
 * @param {string} options The same, for the report.
 */
export async function compareWithJson(page, choices, options) {
  const isWall = options.includes("--wall");
  const isWindow = /--from|--to/.test(options);
  const json = JSON.parse(await report(`--json --lines ${options}${isWall ? " --idle" : ""}`));
  await goTo(page, `profiler=1&idle=1&${choices}`);
  const shown = await page.evaluate(readFunctions);
  const mark = json.estimated ? "~" : "";
  const whole = json.sampled_seconds + (isWall ? json.wait_seconds : 0);
  const time = (func, kind) => func[`${kind}_seconds`] + (isWall ? func[`${kind}_wait_seconds`] : 0);
  // Without --wall, JSON also has the functions and calls that only waiting stacks hold.
  const names = new Set(shown.map(({ name }) => name));
  assert.deepEqual(json.functions.filter((func) => time(func, "total") > 0 && !names.has(func.name)), []);
  assert.ok(shown.length > 0 || whole === 0);

  for (const { name, cells, facts, callers, callees, lines } of shown) {
    const func = json.functions.find((it) => it.name === name);
    const [selfShare, self, totalShare, total, calls, perCall] = cells;
    const expected = [rounded(time(func, "self")), mark + rounded(time(func, "total")), count(func.calls)];
    assert.deepEqual([name, asSeconds(self), asSeconds(total), calls], [name, ...expected]);
    assert.ok(Math.abs(parseFloat(selfShare) - (100 * time(func, "self")) / whole) < 0.1, `${name} has ${selfShare}`);
    assert.deepEqual(facts.map(([, value]) => value), [self, total, func.calls === null && !isWindow ? "not counted" : calls, perCall]);
    assert.deepEqual(facts.slice(0, 2).map(([label]) => label), [`Self · ${selfShare}`, `Total · ${totalShare}`]);
    assert.equal(facts[2][0], options.includes("--thread") && !isWindow ? "Calls, all threads" : "Calls");

    const part = (seconds) => (seconds > 0 ? share(seconds, whole) : "");
    const timed = json.lines.filter((line) => line.function === name);
    const figures = timed.map((it) => [it.line, part(it.self_seconds), it.total_seconds > 0 ? mark + part(it.total_seconds) : "", it.calls === null ? "" : count(it.calls)]);
    const hasFigures = (line) => line.slice(1).some(Boolean);
    assert.deepEqual(sorted(lines.filter(hasFigures)), sorted(figures.filter(hasFigures)), `lines of ${name}`);

    // The times of JSON's edges are always CPU time. compareWithText has those of wall time.
    for (const [listed, near, far] of isWall ? [] : [[callers, "callee", "caller"], [callees, "caller", "callee"]]) {
      const edges = json.edges.filter((edge) => edge[near] === name && names.has(edge[far]));
      assert.deepEqual(
        sorted(listed.map(([other, calls, , time]) => [other, calls, asSeconds(time)])),
        sorted(edges.map((edge) => [edge[far], count(edge.calls), mark + rounded(edge.seconds)])),
        `${far}s of ${name}`,
      );
    }
  }

  if (!isWall) return;
  await click(page, "#tab-waits");
  // JSON sums by target, and the page by caller first. Each row is rounded.
  const waits = await page.evaluate(() =>
    Array.from(document.querySelectorAll(".wait-group")).flatMap((group) => {
      const rows = group.querySelector(".targets .entry") ? group.querySelectorAll(".targets .entry") : [group.firstChild];
      return Array.from(rows, (row) => [group.querySelector("b").textContent, row.querySelector(".wraps")?.textContent ?? "", row.lastChild.lastChild.textContent]);
    }),
  );
  for (const { kind, target, seconds } of json.waits) {
    const times = waits.filter((row) => row[0] === kind && row[1] === (target ?? "")).map((row) => Number(asSeconds(row[2])));
    assert.ok(Math.abs(times.reduce((sum, time) => sum + time, 0) - seconds) <= times.length / 2000, `${kind} ${target} has ${times}`);
  }
  const kinds = new Set(json.waits.map(({ kind }) => kind));
  await shows(page, "#legend .wait", ...Array.from(kinds).sort());
}

/**
 * The text report leaves out the profiler and the idle threads, as the page does at first.
 * @param {Page} page
 * @param {string} choices
 * @param {string} options
 */
export async function compareWithText(page, choices, options) {
  const isWall = options.includes("--wall");
  const text = await report(isWall ? `--graph ${options}` : options);
  const rows = text.split("\n").map((line) => line.trim().replace(/ +/g, " "));
  await goTo(page, choices);
  const shown = await page.evaluate(readFunctions);
  const whole = shown.reduce((sum, { cells }) => sum + Number(asSeconds(cells[1])), 0);
  for (const { name, cells, callers } of shown) {
    const [selfShare, self, totalShare, total, calls, perCall] = cells;
    const at = rows.findIndex((row) => !/[←→]/.test(row) && /^~?\d/.test(row) && row.split(" ").includes(name));
    if (/^~?0 ms$/.test(total)) continue;
    assert.ok(at >= 0, `the report has no ${name}`);
    if (isWall) {
      assert.deepEqual(rows[at].split(" ").slice(1, 3), [asSeconds(total), asSeconds(self)], name);
      const edges = rows.slice(at + 1, rows.indexOf("", at)).filter((row) => row.includes("←") && row.includes("%"));
      const timed = callers.filter(([other, , , time]) => other !== name && time !== "0 ms");
      const expected = timed.map(([other, calls, , time]) => [asSeconds(time), ...(calls === "–" ? [] : [calls]), "←", other]);
      assert.deepEqual(edges.map((row) => /% (.*← \S+)/.exec(row)[1]).sort(), sorted(expected), name);
    } else {
      const start = [selfShare, asSeconds(self), totalShare, asSeconds(total), calls].filter((cell) => cell !== "–").join(" ");
      assert.ok(rows[at].startsWith(`${start} `), `${start} against ${rows[at]}`);
      assert.equal(/ (~?[\d.]+ [nµm]?s) (?![~\d])/.exec(rows[at])?.[1] ?? "–", perCall, rows[at]);
    }
  }

  const notes = (await texts(page, "#notes li")).join(" ");
  for (const pattern of [/The filter kept .*?%\)/, /\d+ idle threads? only waited, for .*? in all/]) {
    assert.equal(pattern.exec(notes)?.[0], pattern.exec(text)?.[0]);
  }
  const facts = Object.fromEntries((await texts(page, "#facts div")).map((fact) => /^(.*?) (~?\d.*)$/.exec(fact).slice(1)));
  const words = options.includes("--thread") ? {} : { Wall: "wall", CPU: "CPU", Waiting: "waiting", Queued: "queued", Profiler: "of CPU", Samples: "samples" };
  for (const [label, word] of Object.entries(words)) {
    assert.equal(facts[label]?.replace("~", ""), new RegExp(`(\\S+(?: [nµm]?s)?) ${word}`).exec(rows[1])?.[1], label);
  }

  if (whole === 0) return;
  const [root] = await page.evaluate(() => window.drawn);
  await page.mouse.move(...(await pointAt(page, root.text)));
  const [, time, all] = /Time (.*) \((.*)\)/.exec((await texts(page, "#tooltip"))[0]);
  assert.ok(all === "100.0%" && Math.abs(asSeconds(time) - whole) <= shown.length / 2000, `the flame graph has ${time}`);
  await page.mouse.move(0, 0);
}

const SCOPES = [
  ["", ""],
  ["rank=3", "--rank 3"],
  ["thread=worker", "--thread worker"],
  ["process=n1:110&thread=110", "--process n1:110 --thread 110"],
  ["process=n2:100", "--process n2:100"],
  ["rank=0-2", "--rank 0 --rank 1 --rank 2"],
  ["thread=102", "--thread 102"],
];
const TALL = { viewport: { width: 1500, height: 1300 } };

for (const metric of ["cpu", "wall"]) {
  const compareAll = async (page) => {
    for (const [choices, filter] of isFirefox ? SCOPES.slice(0, 3) : SCOPES) {
      const pair = [`metric=${metric}&${choices}`, `job.pb ${filter}${metric === "wall" ? " --wall" : ""}`];
      // The janitors have no CPU time, and a report on no function fails.
      if (metric === "cpu" && choices === "thread=102") continue;
      await compareWithJson(page, ...pair);
      await compareWithText(page, ...pair);
    }
  };
  testPage("job", `${metric} time agrees with the report in every thread and process`, compareAll, TALL);
}

testPage(
  "job-hidden",
  "so it does under the export's own filter",
  async (page) => {
    await compareWithJson(page, "rank=1&metric=wall", "job.pb --hide part[12]|memcpy --rank 1 --wall");
    await compareWithText(page, "", "job.pb --hide part[12]|memcpy");
  },
  TALL,
);

testPage(
  "job#pane=processes&profiler=1",
  "the imbalance agrees with the report",
  async (page) => {
    const [{ functions, slowest }] = JSON.parse(await report("job.pb --json --processes")).process_balance;
    assert.equal(slowest.rank, 2);
    for (const kind of ["Self", "Total"]) {
      await click(page, "#processes .switch button", kind);
      const rows = (await texts(page, "#processes .spread:not(.titles)")).map((row) => row.replace(/[\d.]+ [nµm]?s\b/g, asSeconds));
      assert.ok(rows.length >= 4);
      for (const row of rows) {
        const { least, mean, greatest } = functions.find(({ name }) => row.startsWith(`${name} `))[`${kind.toLowerCase()}_seconds`];
        assert.deepEqual(row.split(" ").slice(1, 4), [least, mean, greatest].map(rounded));
      }
    }
    assert.ok((await report("job.pb --processes")).replace(/\s+/g, " ").includes((await texts(page, ".verdict"))[0]));
    await click(page, ".member", "slowest");
    await shows(page, "#origin b", "rank 2");
  },
  TALL,
);

testPage("job", "a thread's menu and tooltips give shares of what is picked", async (page) => {
  const { threads } = JSON.parse(await report("job.pb --json --rank 1"));
  await goTo(page, "profiler=1");
  await pick(page, "#process", "rank 1");
  await pick(page, "#thread", "worker");
  const { seconds } = threads.find(({ name }) => name === "worker");
  const label = await page.evaluate(() => document.querySelector("#thread").selectedOptions[0].text);
  assert.equal(label, `worker (111) · ${share(seconds, threads.reduce((sum, thread) => sum + thread.seconds, 0))}`);
  await page.mouse.move(...(await pointAt(page, "worker")));
  assert.match((await texts(page, "#tooltip"))[0], new RegExp(`Time ${Math.round(seconds * 1000)} ms \\(100.0%\\)`));
});

testPage("job", "library calls have a list of their own", async (page) => {
  await click(page, "#library-calls");
  await shows(page, "#table-body .name", "memcpy");
});
