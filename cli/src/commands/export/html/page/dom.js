// Builds elements. Text only ever enters the page as text nodes, so no name can become markup.

import { grouped } from "./numbers.js";

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/**
 * An element of index.html.
 * @param {string} id
 * @returns {HTMLElement}
 */
export function byId(id) {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found;
}

/**
 * @param {KeyboardEvent} event
 * @returns {boolean} Whether the key is one of the browser's own shortcuts.
 */
export function hasModifier(event) {
  return event.ctrlKey || event.metaKey || event.altKey;
}

/**
 * @param {number} value
 * @param {number} least
 * @param {number} most
 * @returns {number}
 */
export function clamp(value, least, most) {
  return Math.max(least, Math.min(most, value));
}

/**
 * @param {Record<string, string>} attributes
 * @param {() => void} action
 * @param {...(Node | string)} children
 * @returns {HTMLButtonElement}
 */
export function button(attributes, action, ...children) {
  const made = element("button", attributes, ...children);
  onSingleClick(made, action);
  return made;
}

/**
 * Ignores the second click of a double click, which lands on whatever the first has put there.
 * @param {HTMLElement} target
 * @param {(event: MouseEvent) => void} action
 */
export function onSingleClick(target, action) {
  target.addEventListener("click", (event) => event.detail > 1 || action(event));
}

/**
 * Runs `redraw`, which may replace or hide the control that has the keyboard. The keyboard then
 * goes to the control with the same `data-key`, or else to `fallback`.
 * @param {HTMLElement} pane
 * @param {() => HTMLElement} fallback
 * @param {() => void} redraw
 */
export function keepingFocus(pane, fallback, redraw) {
  const before = document.activeElement;
  const hadKeyboard = pane.contains(before);
  redraw();
  if (!hadKeyboard || !(before instanceof HTMLElement)) return;
  if (before === document.activeElement && before.getClientRects().length > 0) return;
  const keyed = /** @type {HTMLElement[]} */ (Array.from(pane.querySelectorAll("[data-key]")));
  (keyed.find((control) => control.dataset.key === before.dataset.key) ?? fallback()).focus({ preventScroll: true });
}

/**
 * Lists the first few items, and a button for more.
 * @template T
 * @param {HTMLElement} parent
 * @param {T[]} items
 * @param {number} atFirst
 * @param {(item: T) => HTMLElement} draw
 */
export function appendSome(parent, items, atFirst, draw) {
  const PER_REQUEST = 100;
  let shown = 0;
  /** @param {number} count */
  const show = (count) => {
    const rows = items.slice(shown, (shown += count)).map(draw);
    more.before(...rows);
    more.textContent = `${grouped(items.length - shown)} more…`;
    if (shown >= items.length) more.remove();
    return rows;
  };
  const showMore = () => {
    const [first] = show(PER_REQUEST);
    if (first.tabIndex < 0) first.tabIndex = -1;
    first.focus();
  };
  const more = parent.appendChild(button({ class: "more" }, showMore));
  // The button takes a row too, so it never stands for just one.
  show(items.length === atFirst + 1 ? items.length : atFirst);
}

/**
 * A row of buttons, of which one is pressed.
 * @param {string} key Tells this switch from the others of its pane.
 * @param {Record<string, string>} labels By value.
 * @param {string} chosen
 * @param {(value: string) => void} choose
 * @returns {HTMLElement}
 */
export function switchOf(key, labels, chosen, choose) {
  const buttons = Object.entries(labels).map(([value, label]) =>
    button({ "aria-pressed": String(value === chosen), "data-key": `${key} ${value}` }, () => choose(value), label),
  );
  return element("span", { class: "switch", role: "group", "aria-label": key }, ...buttons);
}

/**
 * @param {MouseEvent | null} pointer
 * @param {HTMLElement[]} content With none, the tooltip goes away.
 */
export function showTooltip(pointer, content) {
  const OFFSET = 14;
  const tooltip = byId("tooltip");
  tooltip.hidden = content.length === 0;
  tooltip.replaceChildren(...content);
  if (!pointer || tooltip.hidden) return;
  const { offsetWidth, offsetHeight, style } = tooltip;
  const below = pointer.clientY + OFFSET;
  style.left = `${clamp(pointer.clientX + OFFSET, 0, innerWidth - offsetWidth - OFFSET)}px`;
  style.top = `${below + offsetHeight < innerHeight ? below : pointer.clientY - OFFSET - offsetHeight}px`;
}
