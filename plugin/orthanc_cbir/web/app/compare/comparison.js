// @ts-check
// Keeps the query and an open case comparable: one level, one window and one scale.

import { sliceOf } from "../browse/reasons.js";
import { byId } from "../dom.js";
import { sameSlice } from "../viewer/frame.js";
import { StackLink } from "../viewer/link.js";
import { LesionZoom } from "./zoom.js";

export class Comparison {
  #query;
  #hit;
  #zoom;
  #link;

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
      this.follow(hit.result);
      hit.viewer.focus();
    };
  }

  /**
   * The query stays on its slice. The two are level only if that is the slice which the case matches.
   * @param {import("./zoom.js").Result | null} result The case that is now open at its picture
   */
  follow(result) {
    if (result) this.#query.leaveVerdicts();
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
  }
}
