// The table, the search and the details, on the profile `shop` of fixtures.rs.

import assert from "node:assert/strict";
import { eventually, pointAt, press, shows, testPage, texts } from "./browser.js";

const NAMES = "#table-body .name";
const SELECTED = "#details h2";

testPage("shop", "the page opens on the hottest function", async (page) => {
  assert.equal(await page.title(), "./shop --big · rgmon");
  await shows(page, "#facts div", "Wall 1.00 s", "CPU 1.00 s", "Samples 1,000", "Calls 1.2M");
  await shows(page, NAMES, "hash", "memcpy", "parse", "walk", "main", "setup", "render", "worker");
  assert.deepEqual((await texts(page, "#table-body .row")).slice(0, 3), [
    "hash 60.0% 600 ms 60.0% 600 ms 1,200,034 500 ns shop",
    "memcpy 13.0% 130 ms 13.0% 130 ms – – libtext.so",
    "parse 12.0% 120 ms 52.0% 520 ms 3 173 ms shop",
  ]);
  await shows(page, SELECTED, "hash");
});

testPage("shop", "time per call leaves out recursive calls, as in a report", async (page) => {
  assert.equal((await texts(page, "#table-body .row"))[3], "walk 10.0% 100 ms 10.0% 100 ms 100 100 ms shop");
});

testPage("shop", "columns sort both ways, with unknown counts last", async (page) => {
  const sortBy = (name) => page.locator("#table-head").getByRole("button", { name }).click();
  await sortBy("Calls");
  await shows(page, NAMES, "hash", "walk", "setup", "render", "parse", "memcpy", "main", "worker");
  await sortBy("Calls");
  await shows(page, NAMES, "parse", "render", "setup", "walk", "hash", "memcpy", "main", "worker");
  await shows(page, "[aria-sort=ascending]", "Calls");
  await sortBy("Function");
  await shows(page, NAMES, "hash", "main", "memcpy", "parse", "render", "setup", "walk", "worker");
  await press(page, "s s");
  await shows(page, NAMES, "main", "hash", "parse", "render", "memcpy", "walk", "worker", "setup");
});

testPage("shop", "search takes text, patterns and modules", async (page) => {
  const cases = [["HAS", "hash"], ["^w.*r$", "worker"], ["module:libtext", "memcpy"], ["^sh"], ["pars|rend", "parse", "render"], ["hash("]];
  for (const [query, ...found] of cases) {
    await press(page, "Escape /");
    await page.keyboard.type(query);
    await shows(page, NAMES, ...found);
    await shows(page, "#table-count", `${found.length} of 8 functions`);
  }
  await shows(page, "#table-empty", "No function matches the search.");
  await press(page, "Escape");
  await shows(page, "#table-count", "8 functions");
});

testPage("shop", "a row shows its callers, callees and source", async (page) => {
  await shows(page, "[aria-label=Callers] .call", "parse 1,200,000 66.7% 400 ms", "render 34 33.3% 200 ms");
  await shows(page, ".hottest", "60.0% 60.0% 3 return *key < 0 ? 0 : mix(key); /* </script><b>hot</b> */");
  await page.locator(NAMES, { hasText: "render" }).click();
  await shows(page, "[aria-label=Callers] .call", "main 5 100.0% 330 ms");
  await shows(page, "[aria-label=Callees] .call", "hash 34 60.6% 200 ms", "memcpy – 39.4% 130 ms");
  await shows(page, ".line[style]", "20.0% 34 14 hash(title);", "13.0% 15 memcpy(page, title, length);");
});

testPage("shop", "calls are links, and Back and Reload work", async (page) => {
  await page.locator(".call", { hasText: "render" }).click();
  await page.locator(".call", { hasText: "memcpy" }).click();
  await shows(page, "[aria-selected=true] .name", "memcpy");
  await page.goBack();
  await shows(page, SELECTED, "render");
  await page.reload();
  await shows(page, SELECTED, "render");
});

testPage("shop", "keys alone reach rows and callers", async (page) => {
  for (const [keys, name] of [
    ["2 ArrowDown ArrowDown", "parse"],
    ["End", "worker"],
    ["Home ArrowUp", "hash"],
    ["3 ArrowDown Enter", "render"],
    ["Enter", "main"],
    ["/ w Enter ArrowDown", "worker"],
  ]) {
    await press(page, keys);
    await shows(page, SELECTED, name);
  }
});

testPage("shop", "help opens and closes by key", async (page) => {
  await press(page, "?");
  await shows(page, "dialog h2", "Reading this page", "Keys");
  await press(page, "Escape");
  await shows(page, "dialog h2");
});

testPage(
  "shop",
  "the theme follows the system and can be switched",
  async (page) => {
    const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    const labelColour = () => page.evaluate(() => window.drawn[0].colour);
    assert.equal(await background(), "rgb(16, 17, 19)");
    assert.equal(await page.evaluate(() => getComputedStyle(document.querySelector(".hottest > :nth-child(4)")).color), "rgb(233, 231, 228)");
    const darkLabel = await labelColour();
    await press(page, "d");
    await eventually(background, "rgb(244, 243, 241)");
    assert.notEqual(await labelColour(), darkLabel);
  },
  { colorScheme: "dark" },
);

testPage("shop", "a search that only a module matches offers that module", async (page) => {
  await page.getByRole("searchbox").fill("libtext");
  await shows(page, NAMES);
  await page.getByRole("button", { name: "List its functions" }).click();
  await shows(page, NAMES, "memcpy");
  assert.equal(await page.getByRole("searchbox").inputValue(), "module:libtext");
});

testPage("shop", "a double click follows one call, and zooms once", async (page) => {
  await page.locator(".call", { hasText: "render" }).dblclick({ delay: 30 });
  await shows(page, SELECTED, "render");
  await page.mouse.dblclick(...(await pointAt(page, "memcpy")), { delay: 30 });
  await shows(page, SELECTED, "memcpy");
  await page.goBack();
  await shows(page, SELECTED, "render");
});

testPage("shop#focus=main&zoom=main;parse&thread=7", "a button that goes away hands the keyboard on", async (page) => {
  for (const [id, next] of [["unzoom", "flame"], ["unfocus", "flame"], ["everything", "thread"]]) {
    await page.locator(`#${id}`).press("Enter");
    await shows(page, `#${id}`);
    assert.equal(await page.evaluate(() => document.activeElement.id), next);
  }
});

testPage("shop#fn=parse", "the hottest lines are offered by either time", async (page) => {
  await shows(page, ".hot-lines .chip", ":9 12.0%");
  await shows(page, ".chosen", "12.0% 12.0% 9 next_word();");
  await page.locator(".hot-lines").getByRole("button", { name: "Total" }).click();
  await shows(page, ".hot-lines .chip", ":8 40.0%", ":9 12.0%");
  await shows(page, ".chosen", "40.0% 1.2M 8 hash(word);");
  await press(page, "h");
  await page.reload();
  await shows(page, ".chosen", "12.0% 12.0% 9 next_word();");
});
