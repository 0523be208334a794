// Zooms an opened case to its match, and the query to its mark, at one scale.

import { sliceOf } from "../browse/reasons.js";
import { sameSlice } from "../viewer/frame.js";

/** @typedef {import("../viewer/viewer.js").Viewer} Viewer */
/** @typedef {import("../browse/closeups.js").Region} Region */
/** @typedef {import("../browse/reasons.js").Picture} Result */

const VIEW_TIMES_REGION = 3.5;
const LEAST_VIEW_PIXELS = 112;

export class LesionZoom {
  #query;
  #hit;
  /** @type {Result | null} The open case, until both viewers have been zoomed for it. */
  #waiting = null;
  /** @type {string | null} The view that the query was given, which is taken back unless the reader has changed it. */
  #given = null;

  /**
   * @param {Viewer} query
   * @param {Viewer} hit
   */
  constructor(query, hit) {
    this.#query = query;
    this.#hit = hit;
  }

  /** @param {Result | null} result The case that is now open */
  follow(result) {
    this.#waiting = result?.Region && result.Shows === "Match" ? result : null;
    if (this.#waiting) return this.update();
    if (this.#given === viewOf(this.#query)) this.#query.lookAt([0.5, 0.5], 1);
    this.#given = null;
  }

  /** Does what can be done with the frames that have arrived. */
  update() {
    const [query, hit, result] = [this.#query, this.#hit, this.#waiting];
    if (!result?.Region || !sameSlice(hit.slice, sliceOf(result))) return;
    const mark = query.marksInSight[0]?.region;
    if (mark && query.stage.zoom === 1) {
      query.lookAt(middleOf(mark), zoomFor(query, mark));
      this.#given = viewOf(query);
    }
    hit.lookAt(middleOf(result.Region), (mark && zoomLike(query, hit)) || zoomFor(hit, result.Region));
    if (query.frame) this.#waiting = null;
  }
}

/** @param {Viewer} viewer */
const viewOf = ({ stage }) => String([stage.zoom, stage.centre]);

/** @param {Region} region */
export const middleOf = ([x, y, width, height]) => [x + width / 2, y + height / 2];

/**
 * The zoom that shows a region with its surroundings.
 * @param {Viewer} viewer
 * @param {Region} region
 */
function zoomFor({ stage, frame }, [, , width, height]) {
  const [across, down] = stage.fitted;
  const wanted = Math.max(VIEW_TIMES_REGION * Math.max(width * across, height * down), (LEAST_VIEW_PIXELS * across) / frame.Columns);
  return Math.max(Math.min(stage.root.clientWidth, stage.root.clientHeight) / wanted, 1);
}

/**
 * The zoom at which a millimetre is as long in `hit` as in `query`. Without a spacing in both, it is the query's own, if that is zoomed.
 * @param {Viewer} query
 * @param {Viewer} hit
 * @returns {number | null}
 */
function zoomLike(query, hit) {
  const { zoom } = query.stage;
  if (!query.frame.PixelSpacing || !hit.frame.PixelSpacing) return zoom > 1 ? zoom : null;
  const [ours, theirs] = [query, hit].map(({ stage, frame }) => stage.fitted[0] / (frame.Columns * frame.PixelSpacing[1]));
  return (zoom * ours) / theirs;
}
