// Texts that must stay on one line. Those that turn out too long for their place are shortened, so
// that no two in the page read the same.

import { element } from "./dom.js";
import { shortened } from "./shorten.js";

/** @import { Part } from "./shorten.js" */

/**
 * @typedef {object} FittedText
 * @property {string} text
 * @property {((text: string) => Part[]) | undefined} partsOf
 * @property {number | null} room How many characters fit. Null until that is measured.
 */

/** @type {WeakMap<Element, FittedText>} */
const fittedTexts = new WeakMap();
let isFittingDue = false;

/**
 * @param {string} text
 * @param {Record<string, string>} attributes
 * @param {FittedText["partsOf"]} partsOf As for `shortened`.
 * @returns {HTMLElement}
 */
export function fitted(text, attributes = {}, partsOf = undefined) {
  const made = element("span", { title: text, ...attributes }, text);
  made.classList.add("fitted");
  fittedTexts.set(made, { text, partsOf, room: null });
  // All that one choice draws is measured together, as each measurement lays out the page.
  if (!isFittingDue) queueMicrotask(fitTexts);
  isFittingDue = true;
  return made;
}

/** For when the room for texts may have changed. */
export function refitTexts() {
  for (const [holder, state] of textsInPage()) {
    if (state.room !== Infinity) holder.textContent = state.text;
    state.room = null;
  }
  fitTexts();
}

/** @returns {[Element, FittedText][]} */
function textsInPage() {
  return Array.from(document.querySelectorAll(".fitted"), (holder) => [holder, /** @type {FittedText} */ (fittedTexts.get(holder))]);
}

function fitTexts() {
  isFittingDue = false;
  const texts = textsInPage();
  for (const [holder, state] of texts.filter(([, { room }]) => room === null)) {
    const { clientWidth, scrollWidth } = holder;
    if (clientWidth > 0) state.room = scrollWidth > clientWidth ? Math.floor((state.text.length * (clientWidth - 1)) / scrollWidth) : Infinity;
  }
  const rivals = Array.from(new Set(texts.map(([, { text }]) => text)));
  for (const [holder, { text, partsOf, room }] of texts) {
    if (room === null || room === Infinity) continue;
    const shown = shortened(text, room, rivals, partsOf);
    if (holder.textContent !== shown) holder.textContent = shown;
  }
}
