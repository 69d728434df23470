// Keeps the reader's choices in the page's address, as in `#fn=main&thread=7`, and in its history.

/** @typedef {Record<string, string | undefined>} Choices A value is text, or a list of texts on lines of their own. */

/** Browsers ignore a page that changes its address too often, and a held key chooses faster. */
const MOST_WRITES = 80;
const WRITE_WINDOW_MILLISECONDS = 10_000;
const REPLACE_DELAY_MILLISECONDS = 200;

/** The one choice that is a list. In the address, `;` separates its items. */
const LIST_KEY = "zoom";

export class Address {
  /** @type {number[]} When the last writes were. */
  #writes = [];
  /** @type {{ hash: string, isNewEntry: boolean } | null} */
  #pending = null;
  #timer = 0;

  /** @param {() => void} onMove Called after Back, Forward or an edit of the address. */
  constructor(onMove) {
    addEventListener("popstate", () => {
      this.#pending = null;
      onMove();
    });
    addEventListener("pagehide", () => this.#flush());
  }

  /** @returns {Choices} */
  read() {
    const pairs = location.hash.slice(1).split("&").filter(Boolean);
    return Object.fromEntries(
      pairs.map((pair) => {
        const [key, ...rest] = pair.split("=");
        const value = rest.join("=");
        return [unescaped(key), key === LIST_KEY ? value.split(";").map(unescaped).join("\n") : unescaped(value)];
      }),
    );
  }

  /**
   * @param {Choices} choices
   * @param {boolean} isNewEntry False for a further step of one gesture, such as typing a word.
   */
  write(choices, isNewEntry) {
    if (isNewEntry) this.#flush();
    const pairs = Object.entries(choices).map(([key, value]) => `${key}=${value?.split("\n").map(escaped).join(";")}`);
    this.#pending = { hash: `#${pairs.join("&")}`, isNewEntry: isNewEntry || (this.#pending?.isNewEntry ?? false) };
    // Further steps leave half of the writes for new entries.
    if (isNewEntry || this.#recentWrites() < MOST_WRITES / 2) this.#flush();
    else this.#flushLater();
  }

  /** @returns {number} */
  #recentWrites() {
    this.#writes = this.#writes.filter((time) => time > performance.now() - WRITE_WINDOW_MILLISECONDS);
    return this.#writes.length;
  }

  #flushLater() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#flush(), REPLACE_DELAY_MILLISECONDS);
  }

  #flush() {
    if (!this.#pending) return;
    if (this.#recentWrites() >= MOST_WRITES) return this.#flushLater();
    history[this.#pending.isNewEntry ? "pushState" : "replaceState"](null, "", this.#pending.hash);
    this.#writes.push(performance.now());
    this.#pending = null;
  }
}

/**
 * @param {string} text
 * @returns {string} Characters that are common in names, and harmless in an address, stay readable.
 */
function escaped(text) {
  const wellFormed = text.replace(/\p{Surrogate}/gu, "\ufffd");
  return encodeURIComponent(wellFormed).replace(/%(3A|2C|40|2F)/g, decodeURIComponent);
}

/**
 * An address may be typed by hand, so `+` is itself, and so is a `%` that starts no escape.
 * @param {string} text
 * @returns {string}
 */
function unescaped(text) {
  return text.replace(/(%[0-9a-f]{2})+/gi, (escapes) => {
    try {
      return decodeURIComponent(escapes);
    } catch {
      return escapes;
    }
  });
}
