// What the panes share. Each pane changes it and listens to it, and knows no other pane.

/** @import { Func } from "./profile.js" */

/**
 * @template T
 */
export class Watched {
  /** @type {(() => void)[]} */
  #watchers = [];

  /** @param {T} value */
  constructor(value) {
    this.value = value;
  }

  /** @param {T} value */
  set(value) {
    if (value === this.value) return;
    this.value = value;
    for (const watcher of this.#watchers) watcher();
  }

  /** @param {() => void} watcher */
  watch(watcher) {
    this.#watchers.push(watcher);
  }
}

export class State {
  /** @type {Watched<Func | null>} */
  selected = new Watched(null);

  /**
   * The function whose stacks the flame graph merges.
   * @type {Watched<Func | null>}
   */
  focus = new Watched(null);

  /**
   * By function, 1 if the search finds it. Null while there is no search.
   * @type {Watched<Uint8Array | null>}
   */
  matches = new Watched(null);

  /** @type {Watched<string>} */
  theme = new Watched("");

  /** Focuses on the selected function, or ends that focus. */
  toggleFocus() {
    this.focus.set(this.focus.value === this.selected.value ? null : this.selected.value);
  }
}
