// Awkward names, and profiles that lack something. page.rs describes them.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { draws, eventually, goTo, pointAt, press, shows, testPage, texts } from "./browser.js";

const NAMES = "#table-body .name";

testPage("awkward", "names stay text everywhere", async (page) => {
  const names = JSON.parse(readFileSync("names.json", "utf8"));
  await page.setViewportSize({ width: 1900, height: 900 });
  await eventually(async () => (await texts(page, NAMES)).sort(), [...names].sort());
  for (const name of names) {
    await page.getByRole("searchbox").fill(name);
    await page.locator(NAMES).getByText(name, { exact: true }).dblclick();
    await shows(page, "#details h2", name);
    await shows(page, "[aria-label=Callers] .name", name);
    await page.mouse.move(...(await pointAt(page, name)));
    await shows(page, "#tooltip strong", name);
    await page.mouse.click(...(await pointAt(page, name)));
    await page.reload();
    await shows(page, "#details h2, #unfocus, #unzoom", `✕ Callees of ${name}`, "Reset zoom", name);
    assert.equal(await page.getByRole("searchbox").inputValue(), name);
  }
  assert.ok((await page.title()).startsWith(names[0]));
  assert.equal(await page.locator("script, img").count(), 2);
});

testPage("unsampled", "with no samples there are still calls", async (page) => {
  await shows(page, "#flame-empty", "There are no samples to draw.");
  await shows(page, "#notes li", "Too few samples: none was taken, so there are no times.");
  assert.equal((await texts(page, "#table-body .row"))[0], "hash – – 1,200,034 – shop");
});

testPage("empty", "an empty profile says so, and takes every key", async (page) => {
  await press(page, "1 ArrowDown ArrowRight Enter Backspace 2 ArrowDown Enter 3 f i s / x Enter Escape");
  await shows(page, "#table-empty", "The profile is empty.");
  await shows(page, "#details", "No function is selected.");
});

testPage("filtered", "a filter is noted, and leaves no time per call", async (page) => {
  assert.match((await texts(page, "#notes li"))[0], /filter kept 330 ms/);
  assert.equal((await texts(page, "#table-body .row"))[0], "hash 60.6% 200 ms 60.6% 200 ms 1,200,034 – shop");
  await shows(page, ".hottest", "60.6% 60.6% 3");
});

testPage("distorted", "inlining, tail calls and edited source are marked", async (page) => {
  await shows(page, "#table-body .label", "tiny inlined", "target", "relay tail call", "main");
  await press(page, "2 ArrowDown");
  await shows(page, "[aria-label=Callers] .label", "main via relay");
  assert.match((await texts(page, ".heading"))[0], /shop\.c, edited since the run/);
});

testPage("deep", "a deep graph opens where its stacks part", async (page) => {
  await draws(page, "all", "⋯ 97 frames", "trunk97", "trunk98", "trunk99", "left right");
  await page.mouse.click(...(await pointAt(page, "⋯ 97 frames")));
  await eventually(() => page.evaluate(() => window.drawn[1].text), "trunk0");
});

testPage("scoped", "a name that does not fit loses its outer scopes first", async (page) => {
  await draws(page, "all", "main …Parser::next");
});

testPage("overhead", "the profiler's own time is in the masthead, and has a row only on request", async (page) => {
  await shows(page, "#details h2", "hash");
  await press(page, "2 Home");
  await shows(page, "#details h2", "hash");
  assert.match((await texts(page, "#facts"))[0], /Profiler 50\.0%/);
  await page.getByRole("button", { name: "50.0%" }).click();
  assert.equal((await texts(page, "#table-body .row"))[0], "[rgmon] 50.0% 1.000 s 50.0% 1.000 s – – -");
});

testPage("cycle#fn=[cycle 1]", "a cycle is explained, and gets no advice on how to build", async (page) => {
  const [details] = await texts(page, "#details");
  assert.match(details, /call each other/);
  assert.doesNotMatch(details, /-g/);
});

testPage("by-function#fn=hash", "where only functions were counted, no caller has a count", async (page) => {
  await shows(page, "[aria-label=Callers] .call", "parse – 66.7% 400 ms", "render – 33.3% 200 ms");
  assert.match((await texts(page, "#details .facts"))[0], /Calls 1,200,034 Per call 500 ns$/);
  await goTo(page, "fn=walk");
  assert.match((await texts(page, "#details .facts"))[0], /Calls 100 Per call –$/);
});
