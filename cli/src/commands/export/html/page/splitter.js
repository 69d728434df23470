// The handle between the flame graph and the table.

import { byId, clamp } from "./dom.js";

export function startSplitter() {
  const [splitter, overview] = [byId("splitter"), byId("overview")];

  /** @param {number} percentage The flame graph's share of the height. */
  const split = (percentage) => {
    const share = clamp(percentage, 20, 85);
    overview.style.setProperty("--split", `${share}%`);
    splitter.setAttribute("aria-valuenow", String(Math.round(share)));
  };

  splitter.addEventListener("pointerdown", (event) => {
    splitter.setPointerCapture(event.pointerId);
    event.preventDefault();
  });
  splitter.addEventListener("pointermove", (event) => {
    if (!splitter.hasPointerCapture(event.pointerId)) return;
    const { top, height } = overview.getBoundingClientRect();
    split((100 * (event.clientY - top - splitter.offsetHeight / 2)) / height);
  });
  splitter.addEventListener("keydown", (event) => {
    const step = { ArrowUp: -5, ArrowDown: 5 }[event.key];
    if (!step) return;
    split(Number(splitter.getAttribute("aria-valuenow")) + step);
    event.preventDefault();
  });
}
