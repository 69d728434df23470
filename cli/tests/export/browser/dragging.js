// For the benchmark: drags over the strip of a page in Chromium. For each run it prints, as JSON,
// the milliseconds to open the page, of the longest frame in the drag, and until every pane has
// followed its end.
// Usage: node dragging.js PAGE RUNS

import { pathToFileURL } from "node:url";
import { launchChromium } from "./launch.js";

const MOVES = 60;

/** Runs in the page: keeps the longest time between two frames. */
function watchFrames() {
  window.longestFrame = 0;
  const frame = (last) =>
    requestAnimationFrame(() => {
      const now = performance.now();
      window.longestFrame = Math.max(window.longestFrame, now - last);
      frame(now);
    });
  frame(performance.now());
}

/** Runs in the page: the time at which the next frame has been drawn. */
async function nextFrame() {
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  return performance.now();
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
    const opened = await page.evaluate(nextFrame);
    const { x, y, width } = await page.locator("#strip-plot").boundingBox();
    await page.mouse.move(x + 0.1 * width, y + 5);
    await page.evaluate(watchFrames);
    await page.mouse.down();
    await page.mouse.move(x + 0.9 * width, y + 5, { steps: MOVES });
    const [longestFrame, released] = await page.evaluate(() => [window.longestFrame, performance.now()]);
    await page.mouse.up();
    const followed = await page.evaluate(nextFrame);
    if (!/\d–\d+(\.\d+)? s/.test(await page.locator("#origin").textContent())) throw new Error("the drag chose nothing");
    results.push([opened, longestFrame, followed - released]);
    await page.close();
  }
} finally {
  await browser.close();
}
console.log(JSON.stringify(results));
