// What Orthanc itself says of a study. Names, and tags as they were written, come only from here.

import { get } from "./api.js";
import { patient } from "./format.js";
import { queued, THUMBNAIL } from "./queue.js";

/** @import { Tags } from "./types.js" */
/** @import { Series } from "./viewer/series.js" */

const WITHOUT_IMAGES = ["SR", "PR", "KO", "DOC", "REG", "RTSTRUCT", "RTPLAN", "ECG", "AU"];
const NOT_FOR_READING = /^(Localisers|Dose screens|Images for processing) /;
const resources = new Map();

/** A study or series, asked for once. Null if Orthanc does not give it. @param {string} route */
function resource(route) {
  if (!resources.has(route)) resources.set(route, queued(THUMBNAIL, () => get(route)).catch(() => (resources.delete(route), null)));
  return resources.get(route);
}

/** @param {string} study */
export async function nameOf(study) {
  const found = await resource(`studies/${study}`);
  return found ? patient(found.PatientMainDicomTags) : "Name not available";
}

/**
 * The tags of a result or an example, with nothing masked.
 * @param {{ Study: string | null, Series?: string, Tags: Tags }} given
 * @returns {Promise<Tags>}
 */
export async function writtenTags({ Study, Series, Tags }) {
  const masked = Series && `${Tags.SeriesDescription}${Tags.BodyPartExamined}`.includes("***");
  const [study, series] = await Promise.all([resource(`studies/${Study}`), masked && resource(`series/${Series}`)]);
  return { ...Tags, ...study?.MainDicomTags, ...series?.MainDicomTags };
}

/** Whether the instance was skipped for being a localiser or the like. False if that is not known. @param {string} instance */
async function isNotForReading(instance) {
  const state = await queued(THUMBNAIL, () => get(`instances/${instance}/cbir`)).catch(() => null);
  return NOT_FOR_READING.test(state?.Reason ?? "");
}

/** A diagnostic series may hold a localiser or two, so up to three of its instances are tried. @param {Series} series */
async function canBeQuery({ MainDicomTags, Instances }) {
  if (WITHOUT_IMAGES.includes(MainDicomTags.Modality)) return false;
  for (const instance of Instances.slice(0, 3)) {
    if (!(await isNotForReading(instance))) return true;
  }
  return false;
}

/** The series of a study that can be searched with, by number. @param {string} study */
export async function seriesOf(study) {
  /** @param {Series} series */
  const place = (series) => Number(series.MainDicomTags.SeriesNumber) || 0;
  /** @type {Series[]} */
  const all = await get(`studies/${study}/series`);
  const offered = await Promise.all(all.map(canBeQuery));
  return all.filter((_, index) => offered[index]).sort((a, b) => place(a) - place(b));
}
