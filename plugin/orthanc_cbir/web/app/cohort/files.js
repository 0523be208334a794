// Saves a cohort as a table, or as a ZIP to hand out. Each case comes from the printed sheet's route, which checks and masks it.

import { get, request } from "../api.js";
import { element } from "../dom.js";
import { counted } from "../format.js";
import { queued, THUMBNAIL } from "../queue.js";
import { csv } from "../takeaway/texts.js";
import { forEach, ifRefused } from "./job.js";
import { packed, zip } from "./zip.js";

/** @import { Case } from "../takeaway/cases.js" */
/** @import { Member } from "./cohort.js" */
/** @import { Job } from "./job.js" */
/** @import { Packed } from "./zip.js" */

/** The size at which the engine looks for burnt-in text. */
const SIDE = 1024;
const QUALITY = 0.92;
const MASKED = ["Case", "Modality", "Description", "Age", "Sex", "Labels", "ReadLabels", "Finding", "Excerpt"];
const KEYS = ["StudyDate", "AccessionNumber", "StudyInstanceUID"];

/**
 * @param {Member[]} members
 * @param {Job} job
 */
export async function saveTable(members, job) {
  const cases = present(await forEach(members, (member) => handout(member).catch(ifRefused), job));
  download("cohort.csv", new Blob([csv(cases, [...MASKED, ...KEYS])], { type: "text/csv" }));
  return saved(cases.length, members.length);
}

/**
 * @param {Member[]} members
 * @param {Job} job
 */
export async function saveZip(members, job) {
  /** @param {Case} shown */
  const withPicture = async (shown) => ({ ...shown, jpeg: whyNoPicture(shown) ? null : await jpegOf(shown) });
  const cases = present(await forEach(members, (member) => handout(member).then(withPicture).catch(ifRefused), job));
  const names = cases.map((_, place) => `pictures/${String(place + 1).padStart(4, "0")}.jpg`);
  const sheet = csv(cases, [...MASKED, "Picture"], {
    File: cases.map((each, place) => whyNoPicture(each) ?? names[place]),
    Box: cases.map(({ jpeg, place }) => (jpeg && place.region?.join(" ")) || ""),
  });
  const pictures = cases.flatMap(({ jpeg }, place) => (jpeg ? [/** @type {[string, Packed]} */ ([names[place], jpeg])] : []));
  download("cohort.zip", zip([["cases.csv", packed(new TextEncoder().encode(sheet))], ...pictures]));
  const without = cases.length - pictures.length;
  return `${saved(cases.length, members.length)}${without ? ` ${counted(without, "picture is", "pictures are")} left out for burnt-in text.` : ""}`;
}

/**
 * @param {Member} member
 * @returns {Promise<Case>} Without its frame
 */
async function handout({ Instance: instance, Frame: frame, Region: region, Finding: finding, Shows: shows }) {
  const asked = new URLSearchParams({ frame: String(frame), finding: finding ?? "" });
  const described = await queued(THUMBNAIL, () => get(`instances/${instance}/cbir/handout?${asked}`));
  return { ...described, place: { instance, frame, region, finding, shows } };
}

/** The printed sheet flags such a picture for its reader. Nobody looks through a thousand. @param {Case} shown */
function whyNoPicture({ Outline, BurntInText }) {
  if (Outline?.length === 0) return "Left out: no scan could be told from the text on this screen";
  return BurntInText ? "Left out: text seems to be burnt in" : null;
}

/** The very picture that the engine has searched for text. @param {Case} shown */
async function jpegOf({ Outline, place: { instance, frame } }) {
  const response = await queued(THUMBNAIL, () => request(`instances/${instance}/cbir/thumbnail?frame=${frame}&size=${SIDE}`));
  const jpeg = Outline ? await onlyWithin(Outline, await response.blob()) : response;
  return packed(new Uint8Array(await jpeg.arrayBuffer()));
}

/**
 * Blackens all around an ultrasound scan, and keeps the size, so that a box's fractions still hold.
 * @param {number[][]} outline
 * @param {Blob} jpeg
 */
async function onlyWithin(outline, jpeg) {
  const whole = await createImageBitmap(jpeg);
  const canvas = new OffscreenCanvas(whole.width, whole.height);
  const context = /** @type {OffscreenCanvasRenderingContext2D} */ (canvas.getContext("2d", { alpha: false }));
  for (const [x, y] of outline) context.lineTo(x * whole.width, y * whole.height);
  context.clip();
  context.drawImage(whole, 0, 0);
  whole.close();
  return canvas.convertToBlob({ type: "image/jpeg", quality: QUALITY });
}

/**
 * @template T
 * @param {(T | null)[]} cases
 */
function present(cases) {
  const found = cases.filter((each) => each !== null);
  if (!found.length) throw new Error("None of these cases can be read any longer.");
  return found;
}

/**
 * @param {number} count
 * @param {number} wanted
 */
function saved(count, wanted) {
  return `Saved ${counted(count, "case")}.${count < wanted ? ` ${counted(wanted - count, "case is", "cases are")} left out: deleted, damaged, or not yours to read.` : ""}`;
}

/**
 * @param {string} name
 * @param {Blob} content
 */
function download(name, content) {
  const href = URL.createObjectURL(content);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
