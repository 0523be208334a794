// Tags and numbers as people read them.

/** @import { Tags } from "./types.js" */

/** @type {Record<string, string>} */
const AGE_UNITS = { Y: "y", M: "mo", W: "wk", D: "d" };

/** @param {...unknown} parts */
export const joined = (...parts) => parts.filter(Boolean).join(" · ");
/** @param {number} value */
export const number = (value) => value.toLocaleString("en");
/** @param {number} count @param {string} one @param {string} [many] */
export const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;
export const date = (text = "") => text.replace(/^(\d{4})(\d\d)(\d\d)$/, "$1-$2-$3");
export const labelsIn = (text = "") => text.split(";").map((label) => label.trim()).filter(Boolean);

/** A finding's labels and text in one line. @param {{ Labels: string[], Text: string } | null} [finding] */
export const noteOf = (finding) => joined(...(finding?.Labels ?? []), finding?.Text);

/**
 * A box's size, as in "12 × 8.5 mm". One that the matcher drew is `rough`. Empty if the size is not known.
 * @param {number[] | null | undefined} size
 * @param {boolean} [rough]
 */
export function millimetres(size, rough = false) {
  if (!size) return "";
  /** @param {number} side */
  const rounded = (side) => (side < 1 || (side < 10 && !rough) ? Number(side.toFixed(1)) : Math.round(side));
  return `${rough ? "box about " : ""}${size.map(rounded).join("\u00a0×\u00a0")}\u00a0mm`;
}

/** An ISO time in the reader's zone, to the minute. @param {string} text */
export function moment(text) {
  const time = new Date(text);
  return new Date(time.getTime() - 60_000 * time.getTimezoneOffset()).toISOString().slice(0, 16).replace("T", " ");
}

/** @param {Partial<Tags>} tags */
export function description(tags) {
  const words = tags.StudyDescription || tags.SeriesDescription || tags.BodyPartExamined;
  return joined(!words?.startsWith(`${tags.Modality} `) && tags.Modality, words);
}

/** @param {Partial<Tags>} given */
export function ageAndSex({ PatientAge = "", PatientSex }) {
  const [, amount, unit] = PatientAge.match(/^(\d+)([YMWD])$/) ?? [];
  // The engine gives an infant's age in whole months where it is known, and else in whole years.
  if (amount && !Number(amount)) return joined(`under 1 ${AGE_UNITS[unit]}`, PatientSex);
  return joined(amount && `${Number(amount)} ${AGE_UNITS[unit]}`, PatientSex);
}

/** @param {Tags} tags */
export function patient({ PatientName = "", PatientID }) {
  const [family, ...others] = PatientName.split("=")[0].split("^");
  const name = [family, others.join(" ").trim()].filter(Boolean).join(", ");
  return joined(name, PatientID !== name && PatientID);
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 90) return counted(seconds, "second");
  if (seconds < 5400) return counted(Math.round(seconds / 60), "minute");
  return seconds < 172800 ? counted(Math.round(seconds / 3600), "hour") : counted(Math.round(seconds / 86400), "day");
}

/**
 * The labels read from a case's reports, less those that a person has also recorded.
 * @param {{ Labels: string[], ReadLabels?: string[] }} given
 */
export function readLabels({ Labels, ReadLabels = [] }) {
  return ReadLabels.filter((read) => !Labels.some((label) => isSameLabel(label, read)));
}

/** @param {string} one @param {string} other */
export const isSameLabel = (one, other) => one.localeCompare(other, "en", { sensitivity: "base" }) === 0;
