// The slider beside a stack, with a tick at each slice that has a mark.

import { styledAs } from "../browse/reasons.js";
import { element, fill } from "../dom.js";

/** @import { Shows } from "../browse/reasons.js" */
/** @import { Stack } from "./stack.js" */

export class Slider {
  #input = element("input.slider", { type: "range", min: 1, max: 1 });
  #ticks = element("div.ticks");
  root = element("div.track", { hidden: true }, this.#input, this.#ticks);

  /**
   * @param {string} label
   * @param {(place: number) => void} moved
   * @param {() => void} released
   */
  constructor(label, moved, released) {
    Object.assign(this.#input, { ariaLabel: label, oninput: () => moved(this.#input.valueAsNumber - 1), onpointerup: released });
  }

  /**
   * @param {Stack | null} stack
   * @param {number} place
   * @param {{ slice: import("../types.js").Slice, kind?: Shows }[]} marks
   */
  show(stack, place, marks) {
    const count = stack?.slices.length ?? 0;
    this.root.hidden = count < 2;
    Object.assign(this.#input, { max: count, value: place + 1 });
    fill(this.#ticks, marks.map(({ slice, kind }) => {
      const at = stack?.placeOf(slice) ?? -1;
      const tick = styledAs(kind, element("span.tick"));
      tick.style.top = `${(100 * at) / (count - 1)}%`;
      return at >= 0 && tick;
    }));
  }
}
