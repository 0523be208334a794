// Who wrote a diagnosis and when, its earlier versions, and the way to erase them all.

import { button, element, notice } from "../dom.js";
import { counted, moment } from "../format.js";
import { isEmpty } from "./diagnoses.js";

/** @import { Version } from "./diagnoses.js" */

/** As in "by anna on 2025-03-04 14:05". Empty if neither is known. @param {Version} version */
function signature({ Author, Time, EnteredBy }) {
  return [Author && `by ${Author}`, Time && `on ${moment(Time)}`, EnteredBy && `(imported by ${EnteredBy})`].filter(Boolean).join(" ");
}

/** @param {Version[]} versions */
export function authorship([current]) {
  const signed = current && signature(current);
  return signed && element("p.muted.signature", {}, `${isEmpty(current) ? "Emptied" : "Recorded"} ${signed}`);
}

/**
 * @param {Version[]} versions
 * @param {boolean} names
 * @param {((version: Version) => unknown) | false | null} restore
 */
export function earlierVersions([, ...earlier], names, restore) {
  /** @param {Version} version */
  const item = (version) => {
    const { Labels, Text } = names ? version : version.Masked;
    const signed = signature(version);
    return element("li", {},
      element("p.muted", {}, signed ? `${isEmpty(version) ? "Emptied" : "Recorded"} ${signed}` : "Author and time unknown"),
      Labels.length > 0 && element("p.version-labels", {}, Labels.join(" · ")),
      Text && element("p.text", {}, Text),
      restore && !isEmpty(version) && button("Restore this version", () => restore(version)));
  };
  const summary = element("summary", {}, counted(earlier.length, "earlier version"));
  return earlier.length > 0 && element("details.versions", {}, summary, element("ol", {}, earlier.map(item)));
}

/** A button that asks before it erases. @param {Version[]} versions @param {() => unknown} erase */
export function eraser(versions, erase) {
  const what = versions.length > 1 ? `this diagnosis and its ${counted(versions.length - 1, "earlier version")}` : "this diagnosis";
  const ask = button("Erase…", () => {
    const keep = button("Keep", () => (question.replaceWith(ask), ask.focus()));
    const question = notice("warning", `Erase ${what} for good? It cannot be undone.`, button("Erase for good", erase, ".danger"), keep);
    question.role = "alert";
    ask.replaceWith(question);
    keep.focus();
  }, ".quiet");
  return versions.length > 0 && ask;
}
