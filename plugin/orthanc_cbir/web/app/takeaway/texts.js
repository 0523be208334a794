// @ts-check
// The pinned cases as a CSV file, and as lines for a report.

import { reasonAndDoubt } from "../browse/reasons.js";
import { counted, date, isSameLabel, noteOf } from "../format.js";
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

/** A tally of other patients' recorded labels. The patient's own would read as their diagnosis. @param {Case[]} cases */
export function reportLines(cases) {
  const others = cases.filter(({ isPrior }) => !isPrior);
  if (!others.length) return "";
  const recorded = others.map(({ Diagnosis, FindingNote }) => (FindingNote?.Labels.length ? FindingNote : Diagnosis)?.Labels ?? []);
  const labels = recorded.flat().filter((label, place, all) => all.findIndex((other) => isSameLabel(label, other)) === place);
  const counts = labels.map((label) => ({ label, count: recorded.filter((own) => own.some((other) => isSameLabel(label, other))).length }));
  const tally = counts.sort((a, b) => b.count - a.count).map(({ label, count }) => `${label} (${count})`);
  const unlabelled = recorded.filter((own) => !own.length).length;
  return [
    `For comparison, the reader chose ${counted(others.length, "case")} of other patients from the archive, by similar appearance.`,
    `Recorded for those patients: ${[...tally, ...(unlabelled ? [`no label (${unlabelled})`] : [])].join(", ")}.`,
    "This is a count of chosen cases. It is neither a diagnosis nor a probability for the present examination.",
  ].join("\n");
}
