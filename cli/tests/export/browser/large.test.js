// The profile `wide` of fixtures.rs, with 100,000 functions.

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
  await draws(page, "all", "f77779 ×77.8K");

  await press(page, "Escape");
  assert.ok((await page.locator("*").count()) < 2000);
});
