// Reads and writes findings.

import { get, post, request } from "../api.js";
import { noteOf } from "../format.js";
import { queued, THUMBNAIL } from "../queue.js";

/** @typedef {import("../browse/closeups.js").Region} Region */
/** @typedef {{ Labels: string[], Text: string }} Note */
/** @typedef {{ instance: string, frame: number, region: Region }} Mark */
/**
 * @typedef {Note & { ID: string, Instance: string, Frame: number, Region: Region, SizeMm: number[] | null, Masked: Note,
 *   Source: string | null, Revision: string | null, Author: string | null, Time: string | null }} Finding
 */

/** @param {string} id */
const routeOf = (id) => `cbir/findings/${encodeURIComponent(id)}`;

/** @param {Finding} finding */
const unchanged = ({ Revision }) => ({ "If-Match": `"${Revision}"` });

/** @type {(study: string) => Promise<Finding[]>} */
export const findingsOf = (study) => get(`studies/${study}/cbir/findings`);

/** @type {(id: string) => Promise<Finding>} */
export const read = (id) => get(routeOf(id));

/** @type {(mark: Mark, note: Note) => Promise<{ ID: string }>} */
export const save = ({ instance, frame, region }, note) => post("cbir/findings", { Instance: instance, Frame: frame, Region: region, ...note });

/** @type {(finding: Finding, note: Note) => Promise<unknown>} */
export const change = (finding, note) => request(routeOf(finding.ID), { method: "PUT", body: note, headers: unchanged(finding) });

/** @type {(finding: Finding) => Promise<unknown>} */
export const erase = (finding) => request(routeOf(finding.ID), { method: "DELETE", headers: unchanged(finding) });

/**
 * The labels and text of a result's finding. The result itself has only a masked excerpt.
 * @param {{ Finding: string | null, FindingNote: Note | null }} result
 * @param {boolean} names Whether to leave it unmasked
 * @returns {Promise<Note | null>}
 */
export async function wholeNote({ Finding, FindingNote }, names) {
  if (!Finding || !(names ? /…|\*{3}/ : /…/).test(noteOf(FindingNote))) return FindingNote;
  return queued(THUMBNAIL, () => read(Finding)).then((found) => (names ? found : found.Masked), () => FindingNote);
}
