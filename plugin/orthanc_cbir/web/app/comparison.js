// @ts-check
// Keeps the query and an open case comparable: one level, one window and one scale.

import { byId } from "./dom.js";
import { StackLink } from "./viewer/link.js";
import { LesionZoom } from "./zoom.js";

export class Comparison {
  #query;
  #hit;
  #zoom;
  #link;

  /**
   * @param {import("./query.js").QueryPane} query
   * @param {import("./hit.js").HitPane} hit
   */
  constructor(query, hit) {
    this.#query = query;
    this.#hit = hit;
    this.#zoom = new LesionZoom(query.viewer, hit.viewer);
    this.#link = new StackLink([query.viewer, hit.viewer], /** @type {HTMLButtonElement} */ (byId("link-stacks")));
    query.viewer.shareWindowWith(hit.viewer);
  }

  /** @param {(import("./zoom.js").Result & { QueryImage: number | null }) | null} result The case that is now open at its match */
  follow(result) {
    if (result) this.#query.turnTo(result);
    this.#zoom.follow(result);
    this.#link.join();
    this.update();
  }

  /** To be called when either viewer shows another slice. */
  update() {
    this.#zoom.update();
    this.#link.show();
    this.#query.noteIfNotSearched(Boolean(this.#hit.result));
  }
}
