// The pinned cases as a CSV file.

import { reasonAndDoubt } from "../browse/reasons.js";
import { date, noteOf } from "../format.js";
import { pictureOf } from "./cases.js";

/** @import { Case } from "./cases.js" */

const BYTE_ORDER_MARK = "\ufeff";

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

/** @param {Case[]} cases */
export function csv(cases) {
  const rows = [Object.keys(COLUMNS), ...cases.map((each, place) => Object.values(COLUMNS).map((value) => value(each, place)))];
  return BYTE_ORDER_MARK + rows.map((row) => `${row.map(cell).join(",")}\r\n`).join("");
}

/** An apostrophe keeps a formula from running, also where a spreadsheet splits cells at semicolons. @param {unknown} value */
function cell(value) {
  const text = String(value ?? "").replace(/\s+/g, " ").replace(/(^|;)(?=[ "]*[=+@-])/g, "$1'");
  return `"${text.replaceAll('"', '""')}"`;
}
