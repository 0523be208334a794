// Cases as a CSV file.

import { reasonAndDoubt } from "../browse/reasons.js";
import { date, noteOf } from "../format.js";
import { pictureOf } from "./cases.js";
import { spreadsheet } from "./spreadsheet.js";

/** @import { Case } from "./cases.js" */

/** @type {Record<string, (shown: Case, place: number) => unknown>} */
const COLUMNS = {
  Case: (_, place) => place + 1,
  SamePatient: ({ isPrior }) => (isPrior ? "yes" : "no"),
  Modality: ({ Modality }) => Modality,
  Description: ({ Description }) => Description,
  Age: ({ Age }) => (Age === 90 ? "90+" : Age),
  Sex: ({ Sex }) => Sex,
  Labels: ({ Diagnosis }) => Diagnosis?.Labels.join("; "),
  ReadLabels: ({ ReadLabels }) => ReadLabels?.join("; "),
  Finding: ({ FindingNote }) => noteOf(FindingNote),
  Excerpt: ({ Diagnosis }) => Diagnosis?.Text,
  StudyDate: ({ Key }) => date(Key?.StudyDate),
  AccessionNumber: ({ Key }) => Key?.AccessionNumber,
  StudyInstanceUID: ({ Key }) => Key?.StudyInstanceUID,
  Picture: (shown) => reasonAndDoubt(pictureOf(shown)),
};

/**
 * @param {Case[]} cases
 * @param {string[]} [columns]
 * @param {Record<string, string[]>} [added] Further columns, each with a cell for every case
 */
export function csv(cases, columns = Object.keys(COLUMNS), added = {}) {
  const rows = cases.map((each, place) => [
    ...columns.map((name) => COLUMNS[name](each, place)),
    ...Object.values(added).map((cells) => cells[place]),
  ]);
  return spreadsheet([[...columns, ...Object.keys(added)], ...rows]);
}
