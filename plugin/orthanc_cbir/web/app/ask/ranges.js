// The filters of age and date, each a pair of fields.
// Neither field gets its `min` from the other: Chromium empties a date that is being typed whenever its bounds are set.

/** @typedef {[HTMLInputElement, HTMLInputElement]} Pair */

/** As the address spells it, or empty if it cannot be used. @param {Pair} pair */
export function readRange(pair) {
  const usable = pair.some((side) => side.value) && !problemOf(pair);
  return usable ? pair.map((side) => side.value.replaceAll("-", "")).join("-") : "";
}

/**
 * @param {Pair} pair
 * @param {string} [range] As the address spells it
 */
export function writeRange(pair, range = "") {
  const [first, last = first] = range.split("-");
  [first, last].forEach((end, side) => (pair[side].value = pair[side].type === "date" ? end.replace(/^(....)(..)/, "$1-$2-") : end));
}

/** Why the range is not used. Empty if nothing is wrong. @param {Pair} pair */
export function problemOf(pair) {
  const [first, last] = pair;
  const isDate = first.type === "date";
  const unused = `so the ${isDate ? "dates" : "ages"} are not used.`;
  const bad = pair.find((side) => !side.validity.valid);
  if (bad) return `${nameOf(bad)} needs ${isDate ? "a whole date from 1900 on" : `whole years from ${bad.min} to ${bad.max}`}, ${unused}`;
  return first.valueAsNumber > last.valueAsNumber ? `${nameOf(first)} is ${isDate ? "after" : "above"} ${nameOf(last)}, ${unused}` : "";
}

/** A date changes with each digit of its year, and is no date until the last. @param {HTMLInputElement} field */
export const isHalfTyped = (field) => field.type === "date" && field === document.activeElement && !field.validity.valid;

/** @param {HTMLInputElement} field */
const nameOf = (field) => `“${field.labels?.[0].textContent}”`;
