// Time in the kernel, and work in step with the tick, on the profile `kernel` of page/profiles.rs.

import assert from "node:assert/strict";
import { goTo, pointAt, shows, testPage, texts } from "./browser.js";

testPage("kernel#fn=render", "time in the kernel is shown where it matters, in the chosen thread and time", async (page) => {
  await shows(page, "#table-body .label", "render 75% faults", "compress", "parse 20% system", "main", "worker");
  await shows(page, ".in-kernel", "In the kernel Of its self time, 75% in page faults (1.500 s)");
  await shows(page, ".line small", "100% in page faults (1.500 s)");
  const faultNotes = async () => (await texts(page, "#notes li")).filter((note) => note.includes("page faults")).map((note) => note.split(",")[0]);
  assert.deepEqual(await faultNotes(), ["75.0% of the time in render is page faults"]);
  for (const choices of ["from=3.5", "thread=8"]) {
    await goTo(page, `fn=render&${choices}`);
    await shows(page, ".mark.kernel, .in-kernel, .line small");
    assert.deepEqual(await faultNotes(), []);
  }
});

testPage("kernel#fn=compress", "work in step with the tick is marked in every pane, and other work is not", async (page) => {
  const marks = async (selector) => (await texts(page, selector)).map((text) => text.includes("~"));
  assert.deepEqual(await marks("#table-body .row"), [false, true, false, false, true]);
  assert.deepEqual(await marks("#details .facts, .call, .hottest, .hot-lines .chip"), [true, true, true, true]);
  assert.match((await texts(page, "#notes li"))[0], /^Figures marked ~ are estimates: the work of 1 thread .*perf_event_paranoid/);
  for (const [label, isMarked] of [["compress", true], ["render", false], ["all", false]]) {
    await page.mouse.move(...(await pointAt(page, label)));
    assert.deepEqual(await marks("#tooltip"), [isMarked], label);
  }
  await goTo(page, "pane=threads");
  await shows(page, "#threads .member .mark", "in step with the tick");
  assert.deepEqual((await texts(page, "#threads .spread")).filter((row) => row.includes("~")).map((row) => row.split(" ")[0]), ["compress"]);
  for (const choices of ["thread=7", "to=3"]) {
    await goTo(page, choices);
    assert.ok(!(await marks("main, #notes")).includes(true), choices);
  }
});
