// Reads and writes a case's diagnosis. `found` is { record, versions, tag }: what is shown, what was given over time, and the ETag.

import { get, request } from "../api.js";
import { queued, THUMBNAIL } from "../queue.js";

/** @import { Failure } from "../api.js" */
/** @import { Note } from "../findings/requests.js" */
/** @typedef {Note & { Highlights?: number[][] }} Excerpt */
/** @typedef {Note & { Revision: string, Masked: Note, Author: string | null, Time: string | null, EnteredBy: string | null }} Version */
/** @typedef {{ record: any, versions: Version[], tag: string }} Found */
/** @typedef {{ Tags: Record<string, string>, Diagnosis: Excerpt }} Case */

/** @type {Note} */
export const EMPTY = { Labels: [], Text: "" };
export const isEmpty = ({ Labels, Text } = EMPTY) => !Labels.length && !Text;

/** Whether two notes would be stored alike: the engine tidies labels and drops their repeats. @param {Note} one @param {Note} other */
export function isSameNote(one, other) {
  /** @param {Note} note */
  const tidied = ({ Labels, Text }) => JSON.stringify([[...new Set(Labels.map((label) => label.replace(/\s+/g, " ")))], Text.trim()]);
  return tidied(one) === tidied(other);
}

/** @param {Case} result */
const routeOf = (result) => `cbir/diagnoses/${encodeURIComponent(result.Tags.StudyInstanceUID)}`;

/** @param {Case} result @returns {Promise<Found>} */
export async function read(result) {
  const { Versions: versions } = await get(`${routeOf(result)}/history`);
  const emptied = isEmpty(versions[0]);
  // Only the tag of an empty version may stand for "none", or a Save would replace one unseen.
  const none = { record: null, versions, tag: `"${(emptied && versions[0]?.Revision) || "none"}"` };
  try {
    const response = await request(routeOf(result));
    const [record, tag] = [await response.json(), response.headers.get("ETag") ?? ""];
    // After a write between the two requests, the author would be that of another version.
    const outdated = record.Sources.Given && !tag.includes(versions[0]?.Revision);
    return { record, tag, versions: outdated ? (await get(`${routeOf(result)}/history`)).Versions : versions };
  } catch (error) {
    if (/** @type {Failure} */ (error).code === "NoDiagnosis") return none;
    throw error;
  }
}

/**
 * Emptied fields are saved as a version like any other, so that it can be undone.
 * @param {Case} result
 * @param {Found} found
 * @param {Note} note
 */
export async function write(result, { record, tag }, note) {
  const body = { ...note, PatientID: record?.Sources.Given?.PatientID };
  const response = await request(routeOf(result), { method: "PUT", body, headers: { "If-Match": tag } });
  return { ...(await response.json()), tag: response.headers.get("ETag") ?? "" };
}

/** @type {(result: Case, found: Found, version: Version) => Promise<Found>} */
export const restore = (result, found, { Revision }) => change(result, found, "POST", "/restore", { Revision });
/** @type {(result: Case, found: Found) => Promise<Found>} */
export const erase = (result, found) => change(result, found, "DELETE", "");

/** @type {(result: Case, found: Found, method: string, suffix: string, body?: object) => Promise<Found>} */
async function change(result, { tag }, method, suffix, body) {
  await request(routeOf(result) + suffix, { method, body, headers: { "If-Match": tag } });
  return read(result);
}

/** A result's labels and excerpt, with nothing masked. @param {Case} result */
export async function writtenDiagnosis(result) {
  const { Diagnosis } = result;
  if (![...Diagnosis.Labels, Diagnosis.Text].some((text) => text.includes("***"))) return Diagnosis;
  const record = await queued(THUMBNAIL, () => get(routeOf(result))).catch(() => null);
  return record ? { Labels: record.Labels, ...sameExcerpt(Diagnosis, record.Text) } : Diagnosis;
}

/** The passage of `written` that the masked excerpt was cut from, with the same words marked. @param {Excerpt} excerpt @param {string} written */
function sameExcerpt({ Text, Highlights = [] }, written) {
  const text = written.trim().replace(/\s+/g, " ");
  const [, before, passage, after] = Text.match(/^(…?)(.*?)(…?)$/s) ?? ["", "", Text, ""];
  const pieces = passage.split("***");
  const longest = pieces.indexOf(pieces.reduce((a, b) => (b.length > a.length ? b : a)));
  let start = text.indexOf(pieces[longest]);
  let end = start + pieces[longest].length;
  if (pieces.length === 1 || start < 0) return { Text, Highlights };
  // A mask at either end stands for one word.
  for (const piece of pieces.slice(0, longest).reverse()) start = piece ? text.lastIndexOf(piece, start - piece.length - 1) : text.lastIndexOf(" ", start - 1) + 1;
  for (const piece of pieces.slice(longest + 1)) end = piece ? text.indexOf(piece, end + 1) + piece.length : `${text} `.indexOf(" ", end + 1);
  const shown = before + text.slice(Math.max(start, 0), end > start ? end : undefined) + after;
  let done = 0;
  const spans = Highlights.flatMap((span) => {
    const word = Array.from(Text).slice(...span).join("");
    const at = shown.indexOf(word, done);
    if (at < 0) return [];
    done = at + word.length;
    return [[at, done].map((place) => Array.from(shown.slice(0, place)).length)];
  });
  return { Text: shown, Highlights: spans };
}
