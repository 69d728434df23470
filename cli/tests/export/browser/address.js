// The address holds the whole state by name.

import assert from "node:assert/strict";
import { addressOf, click, eventually, goTo, pick, pointAt, press, shows, testPage, texts } from "./browser.js";

/** @import { Page } from "playwright-core" */

const SELECTED = "#details h2";

/** @param {Page} page */
const choicesOf = (page) => page.evaluate(() => location.hash.slice(1));

/**
 * @param {Page} page
 * @returns {Promise<unknown>} All that a reader sees, but for what depends on scrolling and focus.
 */
function snapshot(page) {
  return page.evaluate(() => {
    const all = (selector) => Array.from(document.querySelectorAll(selector)).filter((it) => it.checkVisibility());
    return {
      texts: all(".subject, #facts, #notes, #details, #table-count, [aria-pressed=true], [aria-sort], #unzoom, .list").map((it) => it.innerText),
      controls: all("select, input").map((it) => it.value),
      order: all("[aria-sort]").map((it) => it.ariaSort),
      frames: window.drawn.map(({ text }) => text).sort(),
      theme: document.documentElement.dataset.theme,
    };
  });
}

testPage(
  "job",
  "Back and Forward undo and redo every choice, and a reload keeps them all",
  async (page) => {
    const steps = [
      () => click(page, "#table-body .name", "part3"),
      () => pick(page, "#process", "rank 1"),
      () => pick(page, "#thread", "worker"),
      () => click(page, "#metric-wall"),
      () => click(page, "#table-head button", "Calls"),
      () => click(page, "#table-head button", "Calls"),
      () => click(page, "#bottom-up"),
      () => click(page, "#details .chip", "Focus"),
      () => click(page, ".call", "part1"),
      async () => page.mouse.click(...(await pointAt(page, "part3"))),
      () => click(page, ".hot-lines button", "Total"),
      () => press(page, "/ p a r t"),
      () => click(page, "#tab-waits"),
      () => click(page, "#theme"),
    ];
    const seen = [await snapshot(page)];
    for (const step of steps) {
      await step();
      await page.mouse.move(0, 0);
      seen.push(await snapshot(page));
      assert.notDeepEqual(seen.at(-1), seen.at(-2));
    }
    const sorting = "sort=calls&order=ascending&lines=total&direction=bottom-up&focus=part3&theme=dark&zoom=part3";
    assert.equal(await choicesOf(page), `fn=part3&rank=1&thread=111&metric=wall&search=part&pane=waits&${sorting}`);
    await page.reload();
    await eventually(() => snapshot(page), seen.at(-1));
    for (const [step, states] of [[-1, seen.slice(0, -1).reverse()], [1, seen.slice(1)]]) {
      for (const state of states) {
        await page.evaluate((step) => history.go(step), step);
        await eventually(() => snapshot(page), state);
      }
    }
  },
  { viewport: { width: 1500, height: 1000 } },
);

testPage("shop", "after leaving and coming back, the menu and the figures agree", async (page) => {
  await pick(page, "#thread", "t8");
  const before = await snapshot(page);
  await page.goto(addressOf("names"));
  await page.evaluate(() => void setTimeout(() => history.back()));
  await eventually(() => snapshot(page).catch(() => null), before);
  await shows(page, SELECTED, "walk");
});

testPage("shop", "the address outlasts an export with other options", async (page) => {
  await page.mouse.click(...(await pointAt(page, "render")));
  const choices = await choicesOf(page);
  assert.equal(choices, "fn=render&zoom=main;render");
  await page.goto(addressOf(`shop-own#${choices}`));
  await shows(page, `${SELECTED}, #notes li`, "render");
  assert.match((await texts(page, "#flame-status"))[0], /^render · 330 ms/);
  await page.goto(addressOf("shop#zoom=render;hash"));
  assert.match((await texts(page, "#flame-status"))[0], /^hash · 200 ms/);
});

testPage("job-wall", "the measure that an export starts with goes into the address", async (page) => {
  await shows(page, "#metric [aria-pressed=true]", "Wall time");
  await click(page, "#table-body .name", "part3");
  assert.equal(await choicesOf(page), "fn=part3&metric=wall");
});

testPage("shop-own", "what the profile lacks is named, and the rest is followed", async (page) => {
  const cases = [
    ["fn=memcpy", "function memcpy"],
    ["focus=100%", "function 100%"],
    ["thread=9", "thread 9"],
    ["process=9", "process 9"],
    ["rank=0", "rank 0"],
    ["metric=wall", "no record of waiting"],
    ["pane=processes", "list of processes"],
    ["zoom=parse;walk", "zooms to walk"],
    ["line=99", "line 99"],
    ["sort=%E0%A4%A", "sort=%E0%A4%A"],
    ["__proto__=1", "__proto__=1"],
    ["3", "has 3"],
  ];
  for (const [choices, words] of cases) {
    await goTo(page, `search=a&${choices}`);
    const notes = await texts(page, "#notes li");
    assert.ok(notes.length === 1 && notes[0].includes(words), `${choices} gave ${notes}`);
    await shows(page, "#table-count", "3 of 7 functions");
  }
  await click(page, "#table-body .name", "walk");
  await shows(page, "#notes li");
  assert.equal(await choicesOf(page), "fn=walk&search=a");
});

testPage("names", "namesakes, overloads and aliases each have an address", async (page) => {
  const times = () => texts(page, "#details .facts div:first-child dd");
  const links = [];
  for (let row = 1; row <= 6; row++) {
    await click(page, `#table-body .row:nth-child(${row})`);
    links.push([await choicesOf(page), await times()]);
  }
  assert.equal(decodeURIComponent(links[0][0]), "fn=init [libtext.so]");
  await page.goto(addressOf("names-full"));
  for (const [choices, time] of [...links, ["fn=checksum", ["100 ms"]], ["fn=init+[shop]", ["500 ms"]]]) {
    await goTo(page, choices);
    assert.deepEqual([choices, await times(), await texts(page, "#notes li")], [choices, time, []]);
  }
  await goTo(page, "fn=init");
  await shows(page, "#notes li", "2 functions are called init. This is init [shop].");
  await goTo(page, "search=checks");
  await shows(page, "#table-body .label", "digest = checksum");
  await page.goto(addressOf("names#fn=Parser::next(int)&search=int"));
  await shows(page, SELECTED, "Parser::next");
  await shows(page, "#table-body .name", "add(int)");
});
