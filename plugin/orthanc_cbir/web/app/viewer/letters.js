// The patient's directions, at the four edges of the screen.

import { element } from "../dom.js";

/** @type {Record<string, string>} */
const OPPOSITES = { L: "R", R: "L", A: "P", P: "A", H: "F", F: "H" };
/** @param {string} letters */
const opposite = (letters) => [...letters].map((letter) => OPPOSITES[letter]).join("");

export class OrientationLetters {
  #edges = ["left", "right", "top", "bottom"].map((edge) => element(`span.corner.letter.at-${edge}`));
  root = element("div", {}, ...this.#edges);

  /** Shows those of a frame, or none where its tags do not tell. @param {{ Orientation: string[] | null } | null} frame */
  show(frame) {
    const [right, bottom] = frame?.Orientation ?? ["", ""];
    [opposite(right), right, opposite(bottom), bottom].forEach((letters, edge) => (this.#edges[edge].textContent = letters));
  }
}
