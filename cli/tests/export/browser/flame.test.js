// The flame graph, on the profile `shop` of fixtures.rs.

import assert from "node:assert/strict";
import { draws, eventually, pointAt, press, shows, testPage } from "./browser.js";

const WHOLE = ["all", "main worker", "parse ×3 render ×5 walk ×1", "hash ×1.2M hash ×34 memcpy walk ×99", "walk ×99"];
const RENDER = ["all", "main", "render ×5", "hash ×34 memcpy"];

testPage("shop", "frames show calls, and width is time", async (page) => {
  await draws(page, ...WHOLE);
  const { x, width } = await page.locator("#flame-canvas").boundingBox();
  const [render] = await pointAt(page, "render");
  assert.ok(Math.abs((render - x) / width - 0.52) < 0.02);
});

testPage("shop", "pointing at a frame gives its figures", async (page) => {
  await page.mouse.move(...(await pointAt(page, "parse")));
  await shows(page, "#tooltip", "parse shop Time 520 ms (52.0%) Self 120 ms (12.0%) Calls 3 from main, in the whole run");
  await page.mouse.move(0, 0);
  await shows(page, "#tooltip");
});

testPage(
  "shop",
  "a click zooms and selects",
  async (page) => {
    await page.mouse.click(...(await pointAt(page, "render")));
    await draws(page, ...RENDER);
    await shows(page, "#details h2", "render");
    await page.getByRole("button", { name: "Reset zoom" }).click();
    await draws(page, ...WHOLE);
  },
  { reducedMotion: "no-preference" },
);

testPage("shop", "keys move and zoom", async (page) => {
  await press(page, "1 ArrowDown ArrowDown ArrowRight");
  await shows(page, "#flame-status", "render · 330 ms (33.0%) · 5 calls from main, in the whole run");
  await press(page, "Enter");
  await draws(page, ...RENDER);
  await press(page, "Backspace");
  await draws(page, "all", "main", "parse ×3 render ×5", "hash ×1.2M hash ×34 memcpy");
  await press(page, "Escape");
  await draws(page, ...WHOLE);
});

testPage("shop", "focus merges a function's stacks, in both directions", async (page) => {
  await press(page, "f");
  await draws(page, "all", "hash ×1.2M");
  await page.getByRole("button", { name: "Bottom up" }).click();
  await draws(page, "all", "hash ×1.2M", "parse ×1.2M render ×34", "main ×3 main ×5");
  await page.getByRole("button", { name: "Callers of hash" }).click();
  await press(page, "i");
  await draws(page, ...WHOLE);
});

testPage("shop", "a double click on a row focuses on it", async (page) => {
  await page.locator("#table-body .name", { hasText: "render" }).dblclick();
  await draws(page, "all", "render ×5", "hash ×34 memcpy");
});

testPage("shop", "threads show alone or side by side", async (page) => {
  await page.locator("#thread").selectOption({ label: "t8 (8) · 10.0%" });
  await draws(page, "all", "worker", "walk ×1", "walk ×99", "walk ×99");
  await page.locator("#thread").selectOption("split");
  await draws(page, "all", "t7 (7) t8 (8)", ...WHOLE.slice(1));
});

testPage("shop", "search lights up its frames and sums their time once", async (page) => {
  await page.getByRole("searchbox").fill("render|hash");
  await shows(page, "#flame-status", "Stacks with a match take 730 ms (73.0%).");
  const lit = await page.evaluate(() => window.drawn.filter(({ colour }) => colour !== window.drawn[0].colour));
  assert.deepEqual(lit.map(({ text }) => text).sort(), ["hash", "hash", "render", "×1.2M", "×34", "×5"]);
});

testPage("shop#search=hash&zoom=main;render", "a search's sum is of the zoomed frame", async (page) => {
  await shows(page, "#flame-status", "Stacks with a match take 200 ms (60.6% of this zoom).");
});

testPage("shop", "keys work after the thread menu", async (page) => {
  await page.locator("#thread").focus();
  await page.locator("#thread").selectOption({ label: "t8 (8) · 10.0%" });
  await press(page, "i");
  await draws(page, "all", "walk ×100", "walk ×99", "walk ×99", "worker ×1");
});

testPage("shop", "the splitter resizes the graph", async (page) => {
  const height = async () => (await page.locator("#flame-canvas").boundingBox()).height;
  const before = await height();
  const { x, y } = await page.getByRole("separator").boundingBox();
  await page.mouse.move(x + 50, y + 5);
  await page.mouse.down();
  await page.mouse.move(x + 50, y + 105);
  await page.mouse.up();
  await eventually(async () => Math.abs((await height()) - before - 100) < 3, true);
});
