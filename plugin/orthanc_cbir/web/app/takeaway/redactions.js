// What the reader has taken off the sheet. It stays off until the page is left, also if the case is unpinned and pinned again.

/** @import { Case } from "./cases.js" */
/**
 * @typedef {object} Redaction
 * @property {{ given: string | null, edited: Node[] }} [words] The words that the engine gave, and what the reader made of them
 * @property {boolean} [withoutPicture]
 */

/** By study, or by file. @type {Map<string | undefined, Redaction>} */
const redactions = new Map();

/** @param {Case} shown */
const keyOf = ({ Key, place }) => Key?.StudyInstanceUID ?? place.file;

/** @param {Case} shown */
export const redactionOf = (shown) => redactions.get(keyOf(shown)) ?? {};

/** @param {Case} shown @param {Redaction} change */
export function redact(shown, change) {
  redactions.set(keyOf(shown), { ...redactionOf(shown), ...change });
}

// The pins outlast a reload, and these do not.
addEventListener("beforeunload", (event) => redactions.size > 0 && event.preventDefault());
