// For the benchmark: opens a page in Chromium, does what a reader would, and prints each step's
// name and milliseconds as JSON. Usage: node timing.js PAGE RUNS

import { pathToFileURL } from "node:url";
import { launchChromium } from "./launch.js";

/** Runs in the page. Each time ends when the next frame has been drawn. */
async function timeSteps() {
  const drawn = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  const find = (selector) => document.querySelector(selector);
  const set = (selector, value, event) => Object.assign(find(selector), { value }).dispatchEvent(new Event(event));
  const clickFrame = () => {
    const { left, top } = find("canvas").getBoundingClientRect();
    find("canvas").dispatchEvent(new MouseEvent("click", { clientX: left + 5, clientY: top + 70 }));
  };
  const steps = {
    "Select a function": () => find("#table-body .row:nth-child(3)").click(),
    "Follow a call": () => find(".call").click(),
    "Zoom to a frame": clickFrame,
    "Sort by calls": () => find("#table-head :nth-child(4) button").click(),
    "Bottom up": () => find("#bottom-up").click(),
    "Top down": () => find("#top-down").click(),
    "List the processes": () => find("#tab-processes").click(),
    "Pick a process": () => set("#process", "3", "change"),
    "Show all again": () => find("#everything").click(),
    "Processes side by side": () => set("#process", "split", "change"),
    Search: () => set("#search", "node12", "input"),
  };
  await drawn();
  const times = [["Open", performance.now()]];
  for (const [name, step] of Object.entries(steps)) {
    const [start, address] = [performance.now(), location.hash];
    step();
    await drawn();
    times.push([name, performance.now() - start]);
    if (location.hash === address) throw new Error(`"${name}" changed nothing`);
  }
  return times;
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
    await page.goto(pathToFileURL(file).href, { timeout: 0 });
    results.push(await page.evaluate(timeSteps));
    await page.close();
  }
} finally {
  await browser.close();
}
console.log(JSON.stringify(results));
