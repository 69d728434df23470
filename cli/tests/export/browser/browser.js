// Opens the exported pages of the current folder, which page.rs makes. The browser is Chromium, or
// Firefox under RGMON_BROWSER=firefox. The helpers here work in both. Tests that also run in
// Firefox use only these, and what Playwright's and Puppeteer's pages have in common.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { isDeepStrictEqual } from "node:util";
import { launchChromium, launchFirefox } from "./launch.js";

/** @import { BrowserContextOptions, Page } from "playwright-core" */

/** Long enough for a busy machine. Only a fault should reach it. */
const PATIENCE_MILLISECONDS = 30_000;

export const isFirefox = process.env.RGMON_BROWSER === "firefox";
const browser = await (isFirefox ? launchFirefox() : launchChromium());
after(() => browser.close());

/** Runs in the page: keeps the text that was drawn since the canvas was last cleared. */
function recordCanvasText() {
  const { scale, fillText } = CanvasRenderingContext2D.prototype;
  CanvasRenderingContext2D.prototype.scale = function (...factors) {
    window.drawn = [];
    scale.apply(this, factors);
  };
  CanvasRenderingContext2D.prototype.fillText = function (text, x, y, ...rest) {
    window.drawn.push({ text, x, y, colour: this.fillStyle });
    fillText.call(this, text, x, y, ...rest);
  };
}

/**
 * @param {BrowserContextOptions} options In Firefox, only the viewport counts.
 * @returns {Promise<Page>}
 */
async function newPage(options) {
  const settings = { viewport: { width: 1400, height: 900 }, reducedMotion: "reduce", ...options };
  const page = await browser.newPage(isFirefox ? undefined : settings);
  if (isFirefox) await page.setViewport(settings.viewport);
  await (isFirefox ? page.evaluateOnNewDocument(recordCanvasText) : page.addInitScript(recordCanvasText));
  page.setDefaultTimeout(PATIENCE_MILLISECONDS);
  return page;
}

/**
 * @param {string} name A page's file without `.html`, and perhaps `#` and its choices.
 * @returns {string}
 */
export function addressOf(name) {
  const [file, ...choices] = name.split("#");
  return [pathToFileURL(`${file}.html`).href, ...choices].join("#");
}

/**
 * A test on a fresh page. It also fails on any script error, and on any request but for a page.
 * @param {string} name As for `addressOf`.
 * @param {string} title
 * @param {(page: Page) => Promise<void>} body
 * @param {BrowserContextOptions} options
 */
export function testPage(name, title, body, options = {}) {
  test(title, async () => {
    const page = await newPage(options);
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
    page.on("request", (request) => /^(file:[^#]*\.html(#|$)|data:)/.test(request.url()) || faults.push(request.url()));
    try {
      await page.goto(addressOf(name));
      assert.deepEqual(faults, []);
      await body(page);
      assert.deepEqual(faults, []);
    } finally {
      await page.close();
    }
  });
}

/**
 * Edits the address, as a reader would.
 * @param {Page} page
 * @param {string} choices
 */
export function goTo(page, choices) {
  return page.evaluate((hash) => {
    if (location.hash.slice(1) === hash) return undefined;
    location.hash = hash;
    return new Promise((resolve) => addEventListener("hashchange", () => resolve(), { once: true }));
  }, choices);
}

/**
 * Clicks the first visible match that has this text, with the pointer.
 * @param {Page} page
 * @param {string} selector
 * @param {string} text
 */
export async function click(page, selector, text = "") {
  const point = await page.evaluate(
    ([selector, text]) => {
      const found = Array.from(document.querySelectorAll(selector)).find((it) => it.checkVisibility() && it.innerText.includes(text));
      found?.scrollIntoView({ block: "nearest" });
      const box = found?.getBoundingClientRect();
      return box && [box.x + box.width / 2, box.y + box.height / 2];
    },
    [selector, text],
  );
  assert.ok(point, `no ${selector} has ${text}`);
  await page.mouse.click(...point);
}

/**
 * Picks the option of a menu whose label starts so.
 * @param {Page} page
 * @param {string} selector
 * @param {string} label
 */
export async function pick(page, selector, label) {
  const find = ([selector, label]) => Array.from(document.querySelector(selector).options).find(({ text }) => text.startsWith(label)).value;
  const value = await page.evaluate(find, [selector, label]);
  await (isFirefox ? page.select(selector, value) : page.selectOption(selector, value));
}

/**
 * Waits until `read` gives `expected`.
 * @template T
 * @param {() => Promise<T>} read
 * @param {T} expected
 */
export async function eventually(read, expected) {
  const deadline = Date.now() + PATIENCE_MILLISECONDS;
  let found;
  while (!isDeepStrictEqual((found = await read()), expected) && Date.now() < deadline) await sleep(20);
  assert.deepEqual(found, expected);
}

/**
 * @param {Page} page
 * @param {string} selector
 * @returns {Promise<string[]>} The text of each visible match, with single spaces.
 */
export async function texts(page, selector) {
  const read = (selector) => Array.from(document.querySelectorAll(selector)).flatMap((it) => (it.checkVisibility() ? [it.innerText] : []));
  const found = await page.evaluate(read, selector);
  return found.map((text) => text.replace(/\s+/g, " ").trim());
}

/**
 * @param {Page} page
 * @param {string} selector
 * @returns {Promise<DOMRect>} Where the first match is.
 */
export function boxOf(page, selector) {
  return page.evaluate((selector) => document.querySelector(selector).getBoundingClientRect().toJSON(), selector);
}

/**
 * @param {Page} page
 * @param {string} selector
 * @param {...string} expected
 */
export function shows(page, selector, ...expected) {
  return eventually(() => texts(page, selector), expected);
}

/**
 * @param {Page} page
 * @param {string} keys Separated by spaces.
 */
export async function press(page, keys) {
  for (const key of keys.split(" ")) await page.keyboard.press(key);
}

/**
 * Waits until the flame graph has these labels, row by row.
 * @param {Page} page
 * @param {...string} expected
 */
export function draws(page, ...expected) {
  return eventually(async () => {
    const rows = new Map();
    const drawn = await page.evaluate(() => window.drawn);
    for (const { text, y } of drawn.sort((a, b) => a.y - b.y || a.x - b.x)) rows.set(y, [...(rows.get(y) ?? []), text]);
    return Array.from(rows.values(), (row) => row.join(" "));
  }, expected);
}

/**
 * @param {Page} page
 * @param {string} label
 * @returns {Promise<[number, number]>} Where the flame graph shows it.
 */
export async function pointAt(page, label) {
  const canvas = await boxOf(page, "#flame-canvas");
  const found = (await page.evaluate(() => window.drawn)).find(({ text }) => text === label);
  assert.ok(found, `the flame graph does not show ${label}`);
  return [canvas.x + found.x + 2, canvas.y + found.y - 3];
}
