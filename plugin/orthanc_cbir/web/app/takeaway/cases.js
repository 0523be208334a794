// Fetches the query and the pinned cases as they may be handed out. The engine checks the reader's right to each.

import { get, post } from "../api.js";
import { contentOf } from "../ask/uploads.js";
import { queued, THUMBNAIL } from "../queue.js";
import { loadFrame } from "../viewer/frame.js";

/** @import { Note } from "../findings/requests.js" */
/** @typedef {{ instance?: string, file?: string, frame: number, region: number[] | null, finding?: string | null, study?: string, shows?: import("../browse/reasons.js").Shows }} Place */
/**
 * @typedef {object} Case A file from outside has only the first five
 * @property {Place} place
 * @property {any} frame Its values
 * @property {string} Modality
 * @property {number[][] | null} Outline
 * @property {boolean} BurntInText
 * @property {string} [Description]
 * @property {string} [Sex]
 * @property {number | null} [Age]
 * @property {Note} [Diagnosis]
 * @property {string[]} [ReadLabels]
 * @property {boolean} [Normal] Whether it was reported normal
 * @property {Note | null} [FindingNote]
 * @property {Record<string, string>} [Key]
 * @property {boolean} [isPrior] Whether it is of the query's own patient
 */

/** The statuses of a case that is deleted, forbidden or without that frame. */
const UNAVAILABLE = [400, 403, 404, 422];

/**
 * @param {Place} place
 * @returns {Promise<Case | null>} Null if the reader cannot have it
 */
export async function caseAt(place) {
  const { instance = "", file, frame, finding } = place;
  const describe = async () => (file
    ? post("cbir/handout", { Image: await contentOf(file), Frame: frame })
    : get(`instances/${instance}/cbir/handout?${new URLSearchParams({ frame: String(frame), finding: finding ?? "" })}`));
  try {
    const described = await queued(THUMBNAIL, describe);
    return { ...described, place, frame: await loadFrame(file ? { file, frame } : { instance, frame }, THUMBNAIL) };
  } catch (error) {
    if (UNAVAILABLE.includes(/** @type {any} */ (error).status)) return null;
    throw error;
  }
}

/** A pinned case as a picture with a reason. A finding that has since been erased is only a mark. @param {Case} shown */
export function pictureOf({ place: { instance = "", frame, region, finding, shows = "Overview" }, FindingNote, Diagnosis, ReadLabels, Normal }) {
  const Shows = finding && !FindingNote ? "Chosen" : shows;
  return { Instance: instance, Frame: frame, Region: region, Finding: FindingNote && finding, Shows, Diagnosis: Diagnosis && { ...Diagnosis, ReadLabels, Normal } };
}

/** @param {Case} shown */
export const ageOf = ({ Age }) => (typeof Age !== "number" ? "" : Age >= 90 ? "90 y or more" : Age ? `${Age} y` : "under 1 y");
