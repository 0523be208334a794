// What Orthanc itself says of a study. Names come only from here.

import { get } from "./api.js";
import { patient } from "./format.js";
import { queued, THUMBNAIL } from "./queue.js";

const WITHOUT_IMAGES = ["SR", "PR", "KO", "DOC", "REG", "RTSTRUCT", "RTPLAN", "ECG", "AU"];
const names = new Map();

export function nameOf(study) {
  if (!names.has(study)) {
    const asked = queued(THUMBNAIL, () => get(`studies/${study}`));
    const unknown = () => (names.delete(study), "Name not available");
    names.set(study, asked.then((found) => patient(found.PatientMainDicomTags), unknown));
  }
  return names.get(study);
}

export async function seriesOf(study) {
  const place = (series) => Number(series.MainDicomTags.SeriesNumber) || 0;
  const all = await get(`studies/${study}/series`);
  return all.filter((series) => !WITHOUT_IMAGES.includes(series.MainDicomTags.Modality)).sort((a, b) => place(a) - place(b));
}
