// The reader's window, which outlasts the series and a reload. A new visit starts without one.

import { windowLike } from "./frame.js";

/** @typedef {{ centre: number, width: number }} Windowing */
/** @typedef {{ Units: string, Inverted: boolean, window: Windowing }} Frame */

const KEY = "cbir-windows";

export class WindowMemory {
  /** @type {Record<string, { frame: Frame, chosen: Windowing | null }>} By units, so that CT has its own */
  #kept = {};

  constructor() {
    const [visit] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
    withStorage((storage) => {
      if (visit?.type === "navigate") storage.removeItem(KEY);
      this.#kept = JSON.parse(storage.getItem(KEY) ?? "{}");
    });
  }

  /**
   * @param {Frame} frame
   * @param {Windowing | null} chosen
   */
  keep({ Units, Inverted, window }, chosen) {
    this.#kept[Units] = { frame: { Units, Inverted, window }, chosen };
    withStorage((storage) => storage.setItem(KEY, JSON.stringify(this.#kept)));
  }

  /**
   * @param {Frame} frame
   * @returns {Windowing | null}
   */
  windowFor(frame) {
    const kept = this.#kept[frame.Units];
    return kept?.chosen ? windowLike(kept.frame, kept.chosen, frame) : null;
  }
}

/** @param {(storage: Storage) => void} use */
function withStorage(use) {
  try {
    use(sessionStorage);
  } catch {
    // A browser may deny storage. The window then lasts until the reload.
  }
}
