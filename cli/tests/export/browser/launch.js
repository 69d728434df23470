// Starts a headless browser that is already installed, and that makes no connection of its own.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

/**
 * @param {string} variable May name the program.
 * @param {string[]} names
 * @returns {string}
 */
function findProgram(variable, names) {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const found = process.env[variable] ?? names.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);
  assert.ok(found, `${names[0]} is missing: install it, or set ${variable}`);
  return found;
}

/** Playwright turns Chromium's background networking off. */
export async function launchChromium() {
  const { chromium } = await import("playwright-core");
  return chromium.launch({
    executablePath: findProgram("CHROMIUM", ["chromium", "chromium-browser", "google-chrome"]),
    // Chromium refuses to start its sandbox as root.
    chromiumSandbox: process.getuid?.() !== 0,
    args: ["--disable-gpu", "--disable-quic"],
  });
}

/** Playwright needs its own build of Firefox, so Puppeteer drives this one, over WebDriver BiDi. */
export async function launchFirefox() {
  const { launch } = await import("puppeteer-core");
  return launch({
    browser: "firefox",
    executablePath: findProgram("FIREFOX", ["firefox-esr", "firefox"]),
    timeout: 120_000,
    // Puppeteer turns off updates and telemetry. With no proxy and no names, nothing else gets out.
    extraPrefsFirefox: {
      "network.dns.disabled": true,
      "network.proxy.type": 0,
      "network.captive-portal-service.enabled": false,
      "network.connectivity-service.enabled": false,
      "ui.prefersReducedMotion": 1,
    },
  });
}
