// What the page calls each example of a search.

import { ageAndSex, date, description, joined } from "../format.js";
import { upload } from "./uploads.js";

/** @import { Example } from "../address.js" */

/** What the card said of each hit that became an example, for when the hit is gone. @type {Map<string, string>} */
const cases = new Map();

/** @param {Example} example */
export function noun({ key, value, region }) {
  if (key === "Finding") return "saved finding";
  if (region) return "marked finding";
  if (key === "File") return upload(value)?.slices ? "series" : "file";
  return key.includes("Series") ? "series" : /Study|Accession/.test(key) ? "study" : "image";
}

/**
 * The image that stands for an example: the first if it has a region, or else the middle one of its first series.
 * @param {{ Images: { Instance: string, Series: string, Frame: number }[], Region: number[] | null }} used What the engine searched with
 */
export function leadingImage({ Images, Region }) {
  const series = Images.filter((image) => image.Series === Images[0].Series);
  return series[Region ? 0 : (series.length - 1) >> 1];
}

/**
 * @param {string} value The example's
 * @param {{ Tags: any }} result
 */
export function rememberCase(value, { Tags }) {
  cases.set(value, joined(description(Tags), ageAndSex(Tags), date(Tags.StudyDate)));
}

/**
 * Says which example the engine refused, and why.
 * @param {Example[]} examples
 * @param {{ example: number, code: string, message: string }} failure
 */
export function refusalOf(examples, { example: place, code, message }) {
  const { kind, key, value } = examples[place];
  const known = key === "File" ? upload(value)?.name : cases.get(value) && `The ${key === "Finding" ? "saved finding" : "case"} “${cases.get(value)}”`;
  if (!known && code === "UnknownResource" && kind === "Also") return `The ${noun({ kind, key, value })} that you searched with is not in the archive. It may have been deleted, or you may not read it.`;
  if (!known && examples.length === 1) return message;
  const name = known || `Example ${place + 1}`;
  if (code === "UnknownResource") return `${name} is no longer in the archive, or you may not read it.`;
  return `${name} cannot be searched with. ${message.replace("The example has no image to search with. ", "")}`;
}
