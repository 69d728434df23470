// For the benchmark: opens a page in Chromium and does what a reader would. For each run it prints
// each step's name, its milliseconds, and the CPU milliseconds of the page's thread, as JSON.
// Usage: node timing.js PAGE RUNS

import { pathToFileURL } from "node:url";
import { launchChromium } from "./launch.js";

/** Each step is a click on an element, or a new value for it. */
const STEPS = {
  Open: [],
  "Select a function": ["#table-body .row:nth-child(3)"],
  "Follow a call": [".call"],
  "Zoom to a frame": ["#flame-canvas"],
  "Sort by calls": ["#table-head :nth-child(4) button"],
  "Bottom up": ["#bottom-up"],
  "Top down": ["#top-down"],
  "List the processes": ["#tab-processes"],
  "Pick a process": ["#process", "3"],
  "Show all again": ["#everything"],
  "Processes side by side": ["#process", "split"],
  Search: ["#search", "node12"],
};

/** Runs in the page. The time ends when the next frame has been drawn. */
async function timeStep([selector, value]) {
  const [start, address] = [selector ? performance.now() : 0, location.hash];
  const target = selector && document.querySelector(selector);
  if (value) {
    target.value = value;
    for (const type of ["input", "change"]) target.dispatchEvent(new Event(type));
  } else if (target) {
    // In the flame graph, this is the fourth row.
    const { left, top } = target.getBoundingClientRect();
    target.dispatchEvent(new MouseEvent("click", { clientX: left + 5, clientY: top + 70 }));
  }
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  if (selector && location.hash === address) throw new Error(`${selector} changed nothing`);
  return performance.now() - start;
}

const [file, runs] = process.argv.slice(2);
const browser = await launchChromium();
const results = [];
try {
  for (let run = 0; run < Number(runs); run++) {
    const page = await browser.newPage({ viewport: { width: 1440, height: 820 }, reducedMotion: "reduce" });
    page.on("pageerror", (error) => {
      console.error(error);
      process.exitCode = 1;
    });
    const session = await page.context().newCDPSession(page);
    await session.send("Performance.enable");
    await page.goto(pathToFileURL(file).href, { timeout: 0 });
    const steps = [];
    let used = 0;
    for (const [name, step] of Object.entries(STEPS)) {
      const milliseconds = await page.evaluate(timeStep, step);
      const { metrics } = await session.send("Performance.getMetrics");
      const before = used;
      used = 1000 * metrics.find((metric) => metric.name === "ThreadTime").value;
      steps.push([name, milliseconds, used - before]);
    }
    results.push(steps);
    await page.close();
  }
} finally {
  await browser.close();
}
console.log(JSON.stringify(results));
