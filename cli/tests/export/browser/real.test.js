// c-tests/three_calls.c, as rgmon profiled it and as glibc did.

import assert from "node:assert/strict";
import { pointAt, shows, testPage, texts } from "./browser.js";

for (const name of ["sampled", "estimated"]) {
  testPage(name, `the ${name} page has work's calls and source`, async (page) => {
    await page.mouse.click(...(await pointAt(page, "work")));
    await shows(page, "#details h2", "work");
    assert.match((await texts(page, "[aria-label=Callers] .call"))[0], /^main 3 ~?100.0% /);
    assert.match((await texts(page, ".hottest"))[0], / 4 KEEP void work\(int ms\)/);
    assert.equal((await texts(page, "#details")).join().includes("estimated"), name === "estimated");
  });
}
