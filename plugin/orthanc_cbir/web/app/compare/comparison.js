// Keeps the query and an open case comparable: one level, one window and one scale.

import { priorsLike } from "../browse/priors.js";
import { sliceOf } from "../browse/reasons.js";
import { byId } from "../dom.js";
import { load } from "../loading.js";
import { sameSlice } from "../viewer/frame.js";
import { StackLink } from "../viewer/link.js";
import { LesionZoom } from "./zoom.js";

/** @import { Result } from "../types.js" */

/** A match for the mark that lies this near to the reader's level is taken for the same lesion. */
const SAME_LEVEL_MM = 20;

export class Comparison {
  #query;
  #hit;
  #zoom;
  #link;
  /** A prior that waits for both sides' slices, to be brought to the reader's level. @type {Result | null} */
  #unlevelled = null;
  #openings = 0;

  /**
   * @param {import("../ask/query.js").QueryPane} query
   * @param {import("./hit.js").HitPane} hit
   */
  constructor(query, hit) {
    this.#query = query;
    this.#hit = hit;
    this.#zoom = new LesionZoom(query.viewer, hit.viewer);
    this.#link = new StackLink([query.viewer, hit.viewer], /** @type {HTMLButtonElement} */ (byId("link-stacks")));
    query.viewer.shareWindowWith(hit.viewer);
    byId("to-match").onclick = () => {
      query.turnTo(hit.result);
      hit.viewer.open(sliceOf(hit.result));
      this.#align(hit.result);
      hit.viewer.focus();
    };
  }

  /**
   * The query stays on its slice. Another patient's case stays at its picture, and a prior goes to that slice's level.
   * @param {Result | null} result The case that is now open at its picture
   */
  follow(result) {
    if (result) this.#query.leaveVerdicts();
    this.#align(result, result?.SamePatient);
  }

  /** The two are level only if the query is at the slice which the case matches. @param {Result | null} result */
  #align(result, seeksLevel = false) {
    this.#openings++;
    this.#unlevelled = seeksLevel ? result : null;
    this.#zoom.follow(result);
    this.#link.join(result?.Shows === "Match" && this.#query.isAtMatchOf(result));
    this.update();
  }

  /** To be called when either viewer shows another slice. */
  update() {
    const { result, viewer } = this.#hit;
    const canReturn = viewer.slice && result?.Shows === "Match";
    byId("to-match").hidden = !canReturn || (!result.Region && sameSlice(viewer.slice, sliceOf(result)) && this.#query.isAtMatchOf(result));
    this.#zoom.update();
    this.#link.show();
    this.#query.noteIfNotSearched(Boolean(this.#hit.result));
    this.#seekLevel();
  }

  #seekLevel() {
    const [prior, opening, viewers] = [this.#unlevelled, this.#openings, [this.#query.viewer, this.#hit.viewer]];
    if (!prior || !viewers.every(({ slice, stack }) => slice && stack?.series)) return;
    this.#unlevelled = null;
    const places = () => viewers.map(({ stack, place }) => stack?.slices[place]);
    const before = places();
    const [own] = before;
    const isLevel = prior.Shows === "Match" && !this.#query.viewer.marksInSight.length && this.#query.isAtMatchOf(prior);
    if (isLevel || !own?.instance || this.#query.viewer.stack?.slices.length === 1) return;
    const image = { Instance: own.instance, Frame: own.frame };
    load(() => priorsLike(image), {
      // A reader who has scrolled meanwhile is left where they are.
      wanted: () => opening === this.#openings && places().every((slice, side) => sameSlice(slice, before[side])),
      done: (priors) => this.#goToLevel(prior, priors.find(({ Study }) => Study === prior.Study)),
    });
  }

  /** @param {Result} prior @param {Result} [level] Its slice that is most like the reader's. One of another modality has none */
  #goToLevel(prior, level) {
    if (!level) return;
    const { viewer } = this.#hit;
    const [shown, wanted] = [prior, level].map((each) => viewer.stack?.slices[viewer.stack.placeOf(sliceOf(each))]?.depth ?? NaN);
    if (prior.Shows === "Match" && prior.Region && Math.abs(shown - wanted) <= SAME_LEVEL_MM) return;
    this.#zoom.follow(null);
    viewer.open(sliceOf(level));
    viewer.lookAt([0.5, 0.5], 1);
    this.#link.join();
    this.update();
  }
}
