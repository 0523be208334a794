// What a list of findings says of each, and offers for it.

import { button, element } from "../dom.js";
import { joined, millimetres, moment, noteOf } from "../format.js";
import { askToChange, askToErase } from "./dialog.js";

/** @import { Finding } from "./requests.js" */

/**
 * @param {Finding} finding
 * @param {boolean} named Whether the patient's name may be shown
 */
export function findingTitles(finding, named) {
  const { SizeMm, Source, Author, Time } = finding;
  const said = noteOf(named ? finding : finding.Masked) || "No label";
  const origin = Source ? "From an annotation" : joined(Author, Time && moment(Time));
  return element("div.titles", {}, element("div", { title: said }, said), element("p", {}, joined(millimetres(SizeMm), origin)));
}

/**
 * @param {Finding} finding
 * @param {{ Write?: boolean, Erase?: boolean }} may
 * @param {(isErased: boolean) => void} done Called when a dialog has closed
 */
export function findingButtons(finding, may, done) {
  if (finding.Source) return [];
  return [
    may.Write && button("Change…", () => askToChange(finding).then(() => done(false)), ".quiet"),
    may.Erase && button("Erase…", () => askToErase(finding).then(done), ".quiet"),
  ];
}
