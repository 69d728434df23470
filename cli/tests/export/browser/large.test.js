// The profiles `wide` of fixtures.rs, with 100,000 functions, and `ranks` of jobs.rs.

import assert from "node:assert/strict";
import { draws, eventually, press, shows, testPage, texts } from "./browser.js";

testPage("wide", "everything can be reached, while the page stays small", async (page) => {
  await shows(page, "#table-count", "100,001 functions");
  await draws(page, "all", "main", "100,000 narrow frames");

  await press(page, "2 End");
  await shows(page, "[aria-selected=true] .name", "main");
  await shows(page, ".more", "99,995 more…");
  await page.locator(".more").click();
  await shows(page, ".more", "99,895 more…");

  await page.locator("#table-head").getByRole("button", { name: "Calls" }).click();
  // Not by the wheel: on a busy machine it can reach the table as it was before the sort.
  await page.locator("#table").evaluate((table) => table.scrollTo(0, table.scrollHeight / 2));
  await eventually(async () => (await texts(page, "#table-body .name")).includes("f50000"), true);

  await page.getByRole("searchbox").fill("f7777");
  await shows(page, "#table-count", "11 of 100,001 functions");
  await press(page, "Enter Enter");
  await draws(page, "all", "f7777 ×7.78K");

  await press(page, "Escape");
  assert.ok((await page.locator("*").count()) < 2000);
});

testPage("ranks", "a thousand ranks fit in a few rows, with the outliers named", async (page) => {
  await page.getByRole("button", { name: "Slowest: rank 617" }).click();
  await shows(page, "button.member .label", "rank 617 slowest", "rank 40 outlier", "the other 998 of 1,000 ranks of heat");
  assert.match((await texts(page, "button.member"))[2], /99.7% 101.798 s 101.798 s mean; work from 100 ms to 104 ms 102 ms 102 ms$/);
  await shows(page, ".spread:not(.titles)", "relax 20 ms 102 ms 300 ms rank 617");

  const facts = (time, calls, perCall) => shows(page, "#details dd", time, time, calls, perCall);
  await page.locator(".member", { hasText: "rank 40" }).click();
  await facts("20 ms", "41", "488 µs");
  await page.locator(".member", { hasText: "the other" }).click();
  await facts("101.798 s", "499,841", "204 µs");
  assert.match(page.url(), /#rank=0-39,41-616,618-999&/);
  const plot = page.locator("#details .plot");
  await plot.click({ position: { x: (await plot.boundingBox()).width * 0.615, y: 20 } });
  await facts("300 ms", "618", "485 µs");
});
