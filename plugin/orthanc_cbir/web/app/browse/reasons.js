// Says why a picture stands for its case, in the same words on a card, in the tally, in an open case and on the sheet.

import { element } from "../dom.js";

/** @import { Region } from "./closeups.js" */
/** @import { Note } from "../findings/requests.js" */
/** @typedef {"Match" | "Finding" | "KeyImage" | "Estimate" | "Overview" | "Chosen"} Shows The engine's reasons, and the reader's own choice */
/**
 * @typedef {object} Picture
 * @property {string} Instance
 * @property {number} Frame
 * @property {Shows} Shows
 * @property {Region | null} Region
 * @property {string | null} [ShowsLabel]
 * @property {string | null} [Finding]
 * @property {Note | null} [FindingNote]
 * @property {number[] | null} [SizeMm]
 */
/** @typedef {{ Labels: string[], ReadLabels?: string[], Text: string, Normal?: boolean }} Diagnosis */

/** A match that is a saved finding has a person's box. @param {Picture} picture */
export const kindOf = ({ Finding, Shows }) => (Finding ? "Finding" : Shows);

/** @param {Picture} picture */
export const sliceOf = ({ Instance, Frame }) => ({ instance: Instance, frame: Frame });

/**
 * @param {Picture} picture
 * @param {boolean} [marked] Whether a mark was searched for
 */
export function reasonFor(picture, marked = false) {
  const { Region, ShowsLabel } = picture;
  return {
    Match: Region ? "Best match for the mark" : marked ? "No good match for the mark" : "Most like the searched image",
    Finding: "Saved finding",
    KeyImage: "Key image, chosen by its reader",
    Estimate: `Estimate: ${ShowsLabel || "the diagnosis"} may show here`,
    Overview: "Overview",
    Chosen: Region ? "Marked by the reader" : "Slice chosen by the reader",
  }[kindOf(picture)];
}

/**
 * The reason, with a warning where a diagnosis stands under a picture that was not chosen for it.
 * @param {Picture & { Diagnosis?: Diagnosis }} picture
 * @param {boolean} [marked]
 */
export function reasonAndDoubt(picture, marked) {
  const { Labels = [], ReadLabels = [], Text = "", Normal = false } = picture.Diagnosis ?? {};
  const isDoubtful = ["Match", "Overview"].includes(kindOf(picture)) && !Normal && (Labels.length || ReadLabels.length || Text);
  return `${reasonFor(picture, marked)}${isDoubtful ? ". May not show the diagnosis" : ""}`;
}

/**
 * @param {Picture & { Diagnosis?: Diagnosis }} picture
 * @param {boolean} [marked]
 * @returns {HTMLElement}
 */
export const reasonLine = (picture, marked) => styledAs(kindOf(picture), element("span.reason", {}, reasonAndDoubt(picture, marked)));

/**
 * Gives the boxes and the reason in `part` the colour and the line of their kind.
 * @param {Shows | undefined} kind
 * @param {HTMLElement} part
 */
export function styledAs(kind, part) {
  if (kind) part.dataset.shows = kind;
  return part;
}

/**
 * Names a case that was reported normal. For a mark, the first such case shows what else looks like the lesion.
 * @param {{ Diagnosis: Diagnosis }} result
 * @param {{ marked: boolean, results: { Diagnosis: Diagnosis }[] }} search
 */
export function normalLine(result, { marked, results }) {
  if (!result.Diagnosis.Normal) return null;
  const isClosest = marked && result === results.find(({ Diagnosis }) => Diagnosis.Normal);
  return element("span.normal", { title: "Read from the report by a program" }, isClosest ? "Reported normal: the closest normal look-alike" : "Reported normal");
}
