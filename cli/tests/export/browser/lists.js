// What the lists sum, and what they put first. page/profiles.rs describes the profiles.

import assert from "node:assert/strict";
import { click, goTo, pointAt, press, shows, testPage, texts } from "./browser.js";

const CALLERS = "[aria-label=Callers] .name";
const BY_PROCESS = "[aria-label='By process'] figcaption";

testPage("files#pane=waits", "waits are summed by kind and caller, with their targets below", async (page) => {
  await shows(page, ".wait-group > .entry", "disk in load 75.0% 1.500 s");
  const targets = await texts(page, ".targets > *");
  assert.match(targets[0], /segment-\d+\.data 1.0% 20 ms$/);
  assert.deepEqual(targets.slice(3), ["72 more…"]);
  await shows(page, ".paths > *", "← main 37.5% 750 ms", "← worker 37.5% 750 ms");
  await click(page, ".paths button", "worker");
  assert.match((await texts(page, "[aria-label=Waits] .entry")).join(), /^disk in load 75.0% 750 ms \S+data, and 74 more$/);
});

testPage("files#pane=threads", "in wall time, threads list the user's callers and not libc's calls", async (page) => {
  await shows(page, "#threads .spread .name", "load", "sum");
  assert.match((await texts(page, "#threads .spread"))[1], /^load 750 ms 750 ms 750 ms /);
});

testPage("callers#fn=hash", "callers follow the table's order, or their own, and the main one always shows", async (page) => {
  const byTime = ["slow1", "slow2", "slow3", "slow4", "slow5", "often"];
  const byCalls = ["often", "slow7", "slow6", "slow5", "slow4"];
  await shows(page, CALLERS, ...byTime);
  await click(page, "#table-head button", "Calls");
  await shows(page, CALLERS, ...byCalls);
  await click(page, "[aria-label=Callers] .switch button", "Share");
  await shows(page, CALLERS, ...byTime);
  await click(page, "#table-head button", "Function");
  await shows(page, CALLERS, "often", "slow1", "slow2", "slow3", "slow4");
  await click(page, "[aria-label=Callers] .switch button", "Calls");
  await page.reload();
  await shows(page, CALLERS, ...byCalls);
});

testPage("callers", "Enter in the search picks the exact match", async (page) => {
  await press(page, "/ h a s h Enter");
  await shows(page, "#table-body .name", "hash_all", "hash");
  await shows(page, "#details h2", "hash");
});

testPage("workers#fn=serve", "the chart of processes has the chosen measure, however short", async (page) => {
  await shows(page, BY_PROCESS, "Least 2.402 s, mean 2.402 s, greatest 2.402 s in pid 500");
  await press(page, "w");
  await shows(page, BY_PROCESS, "Least 2 ms, mean 2 ms, greatest 2 ms in pid 500");
  await goTo(page, "fn=log");
  await shows(page, BY_PROCESS, "Least 250 µs, mean 250 µs, greatest 250 µs in pid 500");
  await goTo(page, "pane=processes");
  await shows(page, "#processes figcaption", "Least 2.402 s, mean 2.402 s, greatest 2.402 s in pid 500");
});

testPage("workers#pane=processes&metric=cpu", "a group of workers shows its sum, its share and its mean", async (page) => {
  await shows(page, "button.member", "12 processes of worker 100.0% 27 ms 27 ms mean; work from 2 ms to 2 ms 2 ms 2 ms");
});

testPage("job", "side by side, each rank has its own calls", async (page) => {
  const callsAt = async (choices) => {
    await goTo(page, choices);
    return / · ([\d,]+ calls? from main, in .*)$/.exec((await texts(page, "#flame-status"))[0])[1];
  };
  for (const rank of [1, 2]) {
    const alone = await callsAt(`rank=${rank}&zoom=main;part1`);
    assert.equal(await callsAt(`split=processes&zoom=rank ${rank};main;part1`), alone);
    assert.notEqual(parseInt((await callsAt("zoom=main;part1")).replaceAll(",", "")), parseInt(alone.replaceAll(",", "")));
  }
  await goTo(page, "split=threads&rank=2");
  await pointAt(page, "worker (101) in rank 2");
});

testPage("workers#thread=505", "a thread's heading has its own process", async (page) => {
  assert.match((await texts(page, "#origin"))[0], /^thread t505 \(505\) · pid 505 · of 12 processes$/);
});
