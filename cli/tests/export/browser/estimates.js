// The marks on a page made from a gmon.out, in which only self times and calls are measured.

import assert from "node:assert/strict";
import { compareWithJson, compareWithText } from "./agreement.js";
import { goTo, pointAt, press, shows, testPage, texts } from "./browser.js";

const TIME = String.raw`[\d.]+ [nµm]?s`;
const SHARE = String.raw`[\d.]+%`;

/**
 * @param {string} text
 * @returns {string} With each time as T and each percentage as P.
 */
function shape(text) {
  return text.replace(new RegExp(TIME, "g"), "T").replace(new RegExp(SHARE, "g"), "P");
}

testPage("estimated", "estimates agree with the report, marks and all", async (page) => {
  await compareWithJson(page, "", "gmon.out --exe three_calls");
  await compareWithText(page, "", "gmon.out --exe three_calls");
});

testPage("estimated#fn=work", "every estimate is marked, and nothing else", async (page) => {
  const shapeOf = async (selector) => shape((await texts(page, selector))[0]);
  assert.match((await texts(page, "#notes li"))[0], /marked ~/);
  assert.match(await shapeOf("[aria-selected=true]"), /^work P T ~P ~T 3 ~T/);
  assert.equal(await shapeOf("#details .facts"), "Self · P T Total · ~P ~T Calls 3 Per call ~T");
  assert.equal(await shapeOf(".call"), "main 3 ~P ~T");
  assert.match(await shapeOf(".hottest"), /^P ~P /);
  const marks = await page.evaluate(() => [0, 1].map((at) => document.querySelector(".hottest").children[at].title.startsWith("~")));
  assert.deepEqual(marks, [false, true]);
  await page.mouse.move(...(await pointAt(page, "work")));
  assert.match(await shapeOf("#tooltip"), / Time ~T \(~P\) Self ~T \(~P\) Calls 3 /);
  await page.mouse.move(0, 0);

  await goTo(page, "fn=main&search=work&lines=total");
  assert.equal(await shapeOf("#flame-status"), "Stacks with a match take ~T (~P).");
  assert.match(await shapeOf(".hot-lines .chip"), /^:\d+ ~P$/);
  await goTo(page, "zoom=main");
  assert.match(await shapeOf("#flame-status"), /^main · ~T \(~P\)/);
  // From the bottom up, the first row is self time.
  await goTo(page, "direction=bottom-up&zoom=work");
  assert.match(await shapeOf("#flame-status"), /^work · T \(P\)/);
  await press(page, "1 ArrowDown");
  await shows(page, "#details h2", "main");
  assert.match(await shapeOf("#flame-status"), /^main · ~T \(~P\)/);
});
