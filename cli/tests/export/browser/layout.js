// The page at the sizes of phones and of a small laptop.

import assert from "node:assert/strict";
import { click, eventually, goTo, isFirefox, testPage, texts } from "./browser.js";

/** Runs in the page: the text that is cut off, is beyond its card's side, or lies on other text. */
function unreadable() {
  const all = (selector) => Array.from(document.querySelectorAll(selector)).filter((it) => it.checkVisibility());
  const textBox = (element) => {
    const range = document.createRange();
    range.selectNodeContents(element);
    return range.getBoundingClientRect();
  };
  const faults = document.documentElement.scrollWidth > innerWidth ? ["the page"] : [];
  for (const row of all(".row, .call, .entry, .member, .spread, .lane, #notice, .subject, .facts div")) {
    const card = (row.closest(".card") ?? document.body).getBoundingClientRect();
    if (row.scrollHeight > row.clientHeight + 1) faults.push(row.innerText);
    const cells = Array.from(row.querySelectorAll(".name:not(.step), .number, dd, .link, .fitted")).filter((it) => it.checkVisibility() && it.textContent);
    const boxes = cells.map(textBox);
    cells.forEach((cell, at) => {
      const { left, right, top, bottom } = boxes[at];
      const isCut = cell.matches(".clip, .fitted") && cell.scrollWidth > cell.clientWidth;
      const overlaps = boxes.slice(0, at).some((it) => it.right > left + 1 && it.left < right - 1 && it.bottom > top + 3 && it.top < bottom - 3);
      if (isCut || overlaps || left < card.left || right > card.right) faults.push(`${cell.textContent} in ${row.innerText}`);
    });
  }
  return faults;
}

/** Runs in the page: whether the chosen source line is what a reader sees at its place. */
function showsChosenLine() {
  const line = document.querySelector(".chosen");
  const { left, top, height } = line.getBoundingClientRect();
  return [2, height - 2].every((down) => line.contains(document.elementFromPoint(left + 20, top + down)));
}

const SIZES = [[320, 640], [390, 800], [1366, 650], [768, 1000], [1100, 700]];

for (const [width, height] of isFirefox ? SIZES.slice(0, 3) : SIZES) {
  testPage(
    "timed",
    `names and figures can be read together at ${width} px`,
    async (page) => {
      const views = ["fn=part1", "fn=part1&metric=wall&pane=waits&thread=job&rank=2", "pane=processes&spread=total", "pane=threads&metric=wall&from=0.5&to=1.5"];
      for (const choices of views) {
        await goTo(page, choices);
        assert.deepEqual(await page.evaluate(unreadable), [], choices);
        if (width > 1000) await eventually(() => page.evaluate(showsChosenLine), true);
      }
    },
    { viewport: { width, height } },
  );
}

for (const [width, height] of SIZES.slice(0, 3)) {
  testPage(
    "lookalikes#fn=leaf",
    `no two different rows read the same at ${width} px`,
    async (page) => {
      /** Each of these must be whole in view, and unlike the others. */
      const assertApart = async (selector, count) => {
        const shown = await texts(page, selector);
        assert.equal(new Set(shown).size, count, shown.join("\n"));
        assert.deepEqual(await page.evaluate(unreadable), []);
      };
      await click(page, "[aria-label=Callers] .more");
      await assertApart("[aria-label=Callers] .name", 11);
      await assertApart("#table-body .name", await page.evaluate(() => document.querySelectorAll("#table-body .row").length));
      const names = (await texts(page, "#table-body .name")).join("\n");
      for (const part of ["rewind", "float", "partner", "sse", "avx", "libtext"]) assert.ok(names.includes(part), `no ${part} in ${names}`);
      assert.match((await texts(page, "h1"))[0], /zstd -T4/);

      await goTo(page, "pane=threads");
      await click(page, "#threads .imbalance .more");
      await assertApart("#threads .member .wraps", 11);
      await assertApart("#threads .spread .name", 12);
      await assertApart("#threads .spread .link", 11);

      await goTo(page, "direction=bottom-up&focus=leaf");
      const drawn = await page.evaluate(() => window.drawn.filter(({ y }) => y > 40 && y < 60).map(({ text }) => text));
      if (width > 1000) assert.equal(new Set(drawn.filter((text) => text !== "init")).size, 9, drawn.join("\n"));
    },
    { viewport: { width, height } },
  );
}
