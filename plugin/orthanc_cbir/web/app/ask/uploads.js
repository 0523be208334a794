// Files from outside the archive. They are held by this tab, and the address only names them.

import { post } from "../api.js";
import { counted } from "../format.js";

/** @typedef {{ file: string, frame: number }} Slice */
/**
 * A file, which may belong to a `series`, or a series, which has `slices`.
 * @typedef {{ name: string, file?: File, series?: string, slices?: Slice[], start?: number }} Upload
 */
/** @typedef {{ Modality: string, Files: number[], Start: number }} Sorted */

// In base64 these stay under what a request may hold.
const MOST_BYTES = 90 << 20;
const HEAD_BYTES = 32 << 10;
export const MOST_FILES = 2500;
const MOST_APART = 32;
/** How many files of its series a search is given, as for a stored series. */
const SAMPLE = 16;
const PICTURE = /\.(png|jpe?g|tiff?|bmp|webp)$/i;
/** @type {Map<string, Upload>} */
const held = new Map();

/** Nothing once the page has been reloaded. @param {string} id */
export const upload = (id) => held.get(id);

/** A held file in base64. @param {string} id */
export const contentOf = (id) => base64(/** @type {File} */ (upload(id)?.file));

/** The slices that a viewer scrolls through from this one. @param {import("../types.js").Slice} slice */
export const slicesWith = (slice) => upload(upload(slice.file ?? "")?.series ?? "")?.slices ?? [slice];

/**
 * The files, spread along a held series, that stand for it in a search.
 * @param {string} id
 * @param {number} sharers How many uploads share the request
 */
export function sampleOf(id, sharers) {
  const files = upload(id)?.slices?.map(({ file }) => file) ?? [];
  const largest = Math.max(...files.map((file) => upload(file)?.file?.size ?? 0));
  const count = Math.min(files.length, Math.max(Math.floor(Math.min(SAMPLE, MOST_BYTES / largest) / sharers), 1));
  return Array.from({ length: count }, (_, place) => files[Math.floor(((place + 0.5) * files.length) / count)]);
}

/**
 * Holds files as examples: one for each series among them, and one for each other file.
 * @param {File[]} files
 * @param {boolean} fromFolder A folder's other files are clutter beside DICOM, and else its pictures are one series.
 * @returns {Promise<{ ids: string[], remarks: string[] }>}
 */
export async function hold(files, fromFolder) {
  if (files.length > MOST_FILES) throw new Error(`A search takes at most ${counted(MOST_FILES, "file")}. Choose one series.`);
  const remarks = files.map(refusal).filter(Boolean);
  const usable = files.filter((file) => !refusal(file)).sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  const sorted = usable.length > 1 ? await sortIntoSeries(usable) : [];
  const placed = new Set(sorted.flatMap(({ Files }) => Files.map((place) => usable[place])));
  let others = usable.filter((file) => !placed.has(file));
  if (usable.length > 1 && (fromFolder || others.length > MOST_APART)) {
    const pictures = sorted.length ? [] : others.filter(({ name }) => PICTURE.test(name));
    if (pictures.length) sorted.push({ Modality: "", Files: pictures.map((file) => usable.indexOf(file)), Start: pictures.length >> 1 });
    const passed = others.filter((file) => !pictures.includes(file)).map(({ name }) => name);
    if (passed.length) remarks.push(`Left out, as no image of a series: ${passed.slice(0, 5).join(", ")}${passed.length > 5 ? ` and ${passed.length - 5} more` : ""}.`);
    others = [];
  }
  return { ids: [...sorted.map((series) => keepSeries(series, usable)), ...others.map((file) => keep({ name: file.name, file }))], remarks };
}

/** @param {File} file */
function refusal({ name, size }) {
  if (!size) return `${name} is empty.`;
  return size > MOST_BYTES ? `${name} is over ${MOST_BYTES >> 20} MB. Send it to Orthanc, and search from there.` : "";
}

/** @param {File[]} files @returns {Promise<Sorted[]>} */
async function sortIntoSeries(files) {
  const Files = await Promise.all(files.map((file) => base64(file, HEAD_BYTES)));
  return (await post("cbir/slices", { Files })).Series;
}

/**
 * @param {Sorted} sorted
 * @param {File[]} files
 */
function keepSeries({ Modality, Files, Start }, files) {
  const members = Files.map((place) => files[place]);
  if (members.length === 1) return keep({ name: members[0].name, file: members[0] });
  /** @type {Upload} */
  const whole = { name: `${Modality ? `${Modality} series` : "Series"} of ${counted(members.length, "file")}`, start: Start };
  const series = keep(whole);
  whole.slices = members.map((file) => ({ file: keep({ name: file.name, file, series }), frame: 0 }));
  return series;
}

/** @param {Upload} kept */
function keep(kept) {
  const id = crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
  held.set(id, kept);
  return id;
}

/** @param {File} file @returns {Promise<string>} */
function base64(file, most = file.size) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).slice(String(reader.result).lastIndexOf(",") + 1));
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. If it was moved or changed, open it again.`));
    reader.readAsDataURL(file.slice(0, most));
  });
}
