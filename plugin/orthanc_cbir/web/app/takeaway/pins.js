// Pinning cases. The address holds the pins, as places in the archive and nothing about their patients.

import { MOST_PINS } from "../address.js";
import { button } from "../dom.js";
import { go, remark, state, watchState } from "../state.js";

/** @import { Pin } from "../address.js" */
/** @typedef {import("../browse/reasons.js").Picture & { Study: string }} Result */

/** @param {string} study */
const isPinned = (study) => state.pins.some((pin) => pin.study === study);

/** @param {Pin[]} pins */
export const setPins = (pins) => go({ pins }, { replace: true });

/** @param {string} study */
export const unpin = (study) => setPins(state.pins.filter((pin) => pin.study !== study));

/** @param {Result | null | undefined} result */
export function togglePin(result) {
  if (!result) return;
  const { Study: study, Instance: instance, Frame: frame, Region: region, Finding: finding = null, Shows: shows } = result;
  if (isPinned(study)) unpin(study);
  else if (state.pins.length >= MOST_PINS) remark(`At most ${MOST_PINS} cases can be pinned.`);
  else setPins([...state.pins, { study, instance, frame, region, finding, shows }]);
}

/**
 * A button that follows whether the case is pinned.
 * @param {Result} result
 * @param {() => Result | null} [inView] Gives the case with the picture to pin
 */
export function pinButton(result, inView = () => result) {
  const made = button("Pin", () => togglePin(inView()), ".pin");
  made.dataset.study = result.Study;
  return showState(made);
}

/** @param {HTMLElement} control */
function showState(control) {
  return Object.assign(control, { ariaPressed: String(isPinned(control.dataset.study ?? "")) });
}

watchState(() => /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("button.pin")).forEach(showState));
