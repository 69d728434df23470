// The strip and its windows, on the profiles `phases` and `timed` of page/profiles.rs.

import assert from "node:assert/strict";
import { compareWithJson } from "./agreement.js";
import { boxOf, click, draws, eventually, goTo, isFirefox, press, shows, testPage, texts } from "./browser.js";

/** @import { Page } from "playwright-core" */

const NAMES = "#table-body .name";

/** @param {Page} page */
const windowOf = (page) => page.evaluate(() => ["from", "to"].map((key) => new URLSearchParams(location.hash.slice(1)).get(key)).join(" to "));

/**
 * @param {Page} page
 * @param {number} part Of the strip's width.
 * @returns {Promise<[number, number]>}
 */
async function pointInStrip(page, part) {
  const { x, y, width } = await boxOf(page, "#strip-plot");
  return [Math.round(x + part * width), Math.round(y + 8)];
}

/**
 * @param {Page} page
 * @param {number[]} expected In seconds. A pointer is a pixel or so off.
 */
async function choosesAbout(page, expected) {
  const isNear = (text, side) => text !== "" && Math.abs(text - expected[side]) < 0.05;
  await eventually(async () => (await windowOf(page)).split(" to ").map((text, side) => isNear(text, side) || text), [true, true]);
}

/** Runs in the page: for each lane, the colour in the middle of each of the four seconds. */
function laneColours() {
  const style = getComputedStyle(document.body);
  const hex = (pixel) => `#${Array.from(pixel.slice(0, 3), (part) => part.toString(16).padStart(2, "0")).join("")}`;
  return Array.from(document.querySelectorAll("#strip-plot canvas"), (canvas) => {
    const pixels = [1, 3, 5, 7].map((eighths) => canvas.getContext("2d").getImageData((canvas.width * eighths) / 8, canvas.height / 2, 1, 1).data);
    const name = (pixel) => ["self", "total", "wait-disk"].find((it) => style.getPropertyValue(`--${it}`) === hex(pixel));
    return pixels.map((pixel) => (pixel[3] === 0 ? "-" : pixel[3] < 255 ? "faint" : name(pixel))).join(" ");
  });
}

testPage("phases#fn=parse", "each thread has a lane, in which the chosen function is lit", async (page) => {
  await shows(page, ".lane", "t7 (7)", "t8 (8)");
  await eventually(() => page.evaluate(laneColours), ["self faint total total", "- - - total"]);
  await goTo(page, "fn=load&metric=wall");
  await eventually(() => page.evaluate(laneColours), ["total wait-disk total total", "- - - total"]);
  await page.mouse.move(...(await pointInStrip(page, 0.375)));
  assert.match((await texts(page, "#tooltip"))[0], /^t7 \(7\) 1\.[45]\d* s · \d\d:\d\d:\d\d\.\d{3} Waiting: disk 100.0% Selected function 100.0%$/);
  await click(page, ".lane", "t8");
  await shows(page, NAMES, "compress", "worker");
});

testPage("phases", "a drag narrows every pane while it lasts, and Back undoes all of it", async (page) => {
  await page.mouse.move(...(await pointInStrip(page, 0.2)));
  await page.mouse.down();
  await page.mouse.move(...(await pointInStrip(page, 0.1)), { steps: 3 });
  await shows(page, NAMES, "parse", "main");
  await page.mouse.move(...(await pointInStrip(page, 0.6)), { steps: 3 });
  await page.mouse.up();
  await choosesAbout(page, [0.8, 2.4]);
  await draws(page, "all", "main", "render parse");
  assert.match((await texts(page, "#notes"))[0], /Calls have no times/);

  // An edge can be moved.
  await page.mouse.move(...(await pointInStrip(page, 0.2)));
  await page.mouse.down();
  await page.mouse.move(...(await pointInStrip(page, 0.55)), { steps: 3 });
  await page.mouse.up();
  await choosesAbout(page, [2.2, 2.4]);
  await page.evaluate(() => history.back());
  await choosesAbout(page, [0.8, 2.4]);
  await page.evaluate(() => history.back());
  await shows(page, "#strip-window, #notes li");
  assert.match((await texts(page, "#table-body .row"))[0], /^render 50.0% 2.000 s 50.0% 2.000 s 5 /);
});

testPage("phases", "keys choose, move, resize and zoom", async (page) => {
  for (const [keys, chosen] of [["t ArrowRight", "0 to 0.4"], ["ArrowRight", "0.2 to 0.6"], ["+", "0.3 to 0.5"], ["End -", "3.6 to 4"], ["ArrowLeft Enter", "3.4 to 3.8"]]) {
    await press(page, keys);
    await eventually(() => windowOf(page), chosen);
  }
  assert.equal((await texts(page, "#strip-ticks > *"))[0], "3.4 s");
  await press(page, "+ Home");
  await page.reload();
  await shows(page, "#strip-status, #origin b", "3.4–3.6 s", "3.4–3.6 s");
  await press(page, "t Escape");
  await shows(page, "#strip-hint", "Drag to pick a time");
});

testPage("phases", "a time that the profile lacks is named", async (page) => {
  for (const choices of ["from=9", "from=2&to=1", "to=soon"]) {
    await goTo(page, choices);
    await shows(page, "#notes li", `The address has ${choices}, which is no stretch of this profile's times. They are from 0 to 4 seconds.`);
  }
});

testPage("shop#from=1", "so is the lack of all times", async (page) => {
  await shows(page, "#notes li, #strip", "The address has from=1, but this profile has no times.");
});

testPage(
  "timed",
  "a window's figures are those of the report",
  async (page) => {
    await compareWithJson(page, "metric=cpu&from=0.4&to=1.1", "timed.pb --from 0.4 --to 1.1");
    await compareWithJson(page, "metric=wall&from=-0.75&rank=2", "timed.pb --wall --from -0.75 --rank 2");
    await compareWithJson(page, "metric=wall&to=1.3&thread=worker", "timed.pb --wall --to 1.3 --thread worker");
    // The lists of processes follow too.
    await goTo(page, "from=0.4&to=1.1&pane=processes&profiler=1");
    const [work] = await texts(page, "button.member > :nth-child(4)");
    await goTo(page, "from=0.4&to=1.1&rank=0&profiler=1&zoom=");
    await press(page, "1");
    await shows(page, "#flame-status", `all · ${work} (100.0%)`);
  },
  { viewport: { width: 1500, height: 1400 } },
);

// Only Chromium's driver can move a finger.
if (!isFirefox) {
  testPage(
    "phases",
    "a finger drags too",
    async (page) => {
      const session = await page.context().newCDPSession(page);
      for (const [type, part] of [["touchStart", 0.25], ["touchMove", 0.4], ["touchMove", 0.75]]) {
        const [x, y] = await pointInStrip(page, part);
        await session.send("Input.dispatchTouchEvent", { type, touchPoints: [{ x, y }] });
      }
      await session.send("Input.dispatchTouchEvent", { type: "touchEnd", touchPoints: [] });
      await choosesAbout(page, [1, 3]);
    },
    { viewport: { width: 390, height: 800 }, hasTouch: true },
  );
}
