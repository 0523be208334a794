// The slices that one viewer scrolls through.

import { get } from "../api.js";
import { slicesWith } from "../ask/uploads.js";
import { AHEAD, ON_SCREEN, queued } from "../queue.js";
import { CACHE_BYTES, cachedFrame, loadFrame, sameSlice } from "./frame.js";

/** @import { Frame, Slice } from "../types.js" */

export class Stack {
  /** Orthanc's identifiers, once the slices are listed. A file has none. @type {string | null} */
  study = null;
  /** @type {string | null} */
  series = null;
  /** The place to open on. */
  start = 0;
  unlisted = false;
  /** The passes through the patient. @type {{ First: number, Count: number, Normal: number[] | null }[]} */
  runs = [];
  /** @type {Slice[]} */
  #wanted = [];
  #fetching = false;

  /** @param {Slice[]} slices */
  constructor(slices) {
    /** @type {Slice[]} */
    this.slices = slices.length === 1 ? slicesWith(slices[0]) : slices;
  }

  /** @param {Slice | null} [slice] */
  placeOf(slice) {
    return this.slices.findIndex((each) => sameSlice(each, slice));
  }

  /** Lists the slices of `resource`, which is "instances/<id>" or "series/<id>". @param {string} resource */
  async list(resource) {
    /** @type {{ Study: string, Series: string, Slices: { Instance: string, Frame: number, DepthMm: number }[], Runs: unknown[], Start: number }} */
    const { Study, Series, Slices, Runs, Start } = await queued(ON_SCREEN, () => get(`${resource}/cbir/slices`));
    Object.assign(this, { study: Study, series: Series, start: Start, runs: Runs, slices: Slices.map(({ Instance, Frame, DepthMm }) => ({ instance: Instance, frame: Frame, depth: DepthMm })) });
  }

  /**
   * Fetches the neighbours of `place`, the nearest first, in place of any asked for before.
   * @param {number} place
   * @param {number} reach
   * @param {Frame} frame
   */
  async fetchAround(place, reach, frame) {
    const affordable = Math.min(reach, Math.floor(CACHE_BYTES / 6 / frame.levels.byteLength));
    const places = Array.from({ length: affordable }, (_, step) => [place + step + 1, place - step - 1]).flat();
    // Each frame of an outside file costs an upload of the whole.
    this.#wanted = places.map((each) => this.slices[each]).filter((slice) => slice?.instance);
    if (this.#fetching) return;
    this.#fetching = true;
    for (let slice; (slice = this.#wanted.shift()); ) {
      // A bad slice says so when it is scrolled to.
      if (!cachedFrame(slice)) await loadFrame(slice, AHEAD).catch(() => this.rest());
    }
    this.#fetching = false;
  }

  rest() {
    this.#wanted = [];
  }
}
