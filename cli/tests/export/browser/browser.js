// Opens the exported pages of the current folder in headless Chromium. page.rs makes them.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { isDeepStrictEqual } from "node:util";
import { chromium } from "playwright-core";

/** @import { BrowserContextOptions, Page } from "playwright-core" */

/** Long enough for a busy machine. Only a fault should reach it. */
const PATIENCE_MILLISECONDS = 30_000;

/** @returns {string} */
function findChromium() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const found = process.env.CHROMIUM ?? names.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);
  assert.ok(found, "Chromium is missing: install it, or set CHROMIUM");
  return found;
}

const browser = await chromium.launch({
  executablePath: findChromium(),
  // Chromium refuses to start its sandbox as root.
  chromiumSandbox: process.getuid?.() !== 0,
  args: ["--disable-gpu", "--disable-quic"],
});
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
 * A test on a fresh page. It also fails on any script error, and on any request for another file.
 * @param {string} name The page's file, without `.html`.
 * @param {string} title
 * @param {(page: Page) => Promise<void>} body
 * @param {BrowserContextOptions} options
 */
export function testPage(name, title, body, options = {}) {
  test(title, async () => {
    const page = await browser.newPage({ viewport: { width: 1400, height: 900 }, reducedMotion: "reduce", ...options });
    const address = pathToFileURL(`${name}.html`).href;
    const faults = [];
    page.setDefaultTimeout(PATIENCE_MILLISECONDS);
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
    page.on("request", (request) => request.url().startsWith(address) || faults.push(request.url()));
    await page.addInitScript(recordCanvasText);
    try {
      await page.goto(address);
      assert.deepEqual(faults, []);
      await body(page);
      assert.deepEqual(faults, []);
    } finally {
      await page.close();
    }
  });
}

/**
 * Waits until `read` gives `expected`.
 * @template T
 * @param {() => Promise<T>} read
 * @param {T} expected
 */
export async function eventually(read, expected) {
  const deadline = Date.now() + PATIENCE_MILLISECONDS;
  while (Date.now() < deadline && !isDeepStrictEqual(await read(), expected)) await sleep(20);
  assert.deepEqual(await read(), expected);
}

/**
 * @param {Page} page
 * @param {string} selector
 * @returns {Promise<string[]>} The text of each visible match, with single spaces.
 */
export async function texts(page, selector) {
  const found = await page.locator(selector).filter({ visible: true }).allInnerTexts();
  return found.map((text) => text.replace(/\s+/g, " ").trim());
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
  const canvas = await page.locator("canvas").boundingBox();
  const found = (await page.evaluate(() => window.drawn)).find(({ text }) => text === label);
  assert.ok(found, `the flame graph does not show ${label}`);
  return [canvas.x + found.x + 2, canvas.y + found.y - 3];
}
