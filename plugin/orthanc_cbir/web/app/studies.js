// What Orthanc itself says of a study. Names, and tags as they were written, come only from here.

import { get } from "./api.js";
import { patient } from "./format.js";
import { queued, THUMBNAIL } from "./queue.js";

const WITHOUT_IMAGES = ["SR", "PR", "KO", "DOC", "REG", "RTSTRUCT", "RTPLAN", "ECG", "AU"];
const resources = new Map();

/** A study or series, asked for once. Null if Orthanc does not give it. */
function resource(route) {
  if (!resources.has(route)) resources.set(route, queued(THUMBNAIL, () => get(route)).catch(() => (resources.delete(route), null)));
  return resources.get(route);
}

export async function nameOf(study) {
  const found = await resource(`studies/${study}`);
  return found ? patient(found.PatientMainDicomTags) : "Name not available";
}

/** The tags of a result or an example, with nothing masked. */
export async function writtenTags({ Study, Series, Tags }) {
  const masked = Series && `${Tags.SeriesDescription}${Tags.BodyPartExamined}`.includes("***");
  const [study, series] = await Promise.all([resource(`studies/${Study}`), masked && resource(`series/${Series}`)]);
  return { ...Tags, ...study?.MainDicomTags, ...series?.MainDicomTags };
}

export async function seriesOf(study) {
  const place = (series) => Number(series.MainDicomTags.SeriesNumber) || 0;
  const all = await get(`studies/${study}/series`);
  return all.filter((series) => !WITHOUT_IMAGES.includes(series.MainDicomTags.Modality)).sort((a, b) => place(a) - place(b));
}
