// Saves a cohort as a table, or as a ZIP to hand out. Each case comes from the printed sheet's route, which checks and masks it.

import { get } from "../api.js";
import { element } from "../dom.js";
import { counted } from "../format.js";
import { queued, THUMBNAIL } from "../queue.js";
import { csv } from "../takeaway/texts.js";
import { loadFrame, paint } from "../viewer/frame.js";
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
  download("cohort.csv", new Blob([table(cases, [...MASKED, ...KEYS])], { type: "text/csv" }));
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
  const sheet = table(cases, [...MASKED, "Picture"], {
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

/** The picture in its stored window and true proportions, black outside an ultrasound scan's outline. @param {Case} shown */
async function jpegOf({ Outline, place }) {
  const frame = await loadFrame({ instance: place.instance, frame: place.frame, size: SIDE }, THUMBNAIL);
  const whole = element("canvas");
  paint(whole, frame, frame.window);
  const scale = Math.min(SIDE / (frame.Rows * frame.PixelAspect), 1);
  const [width, height] = [frame.Columns, frame.Rows * frame.PixelAspect].map((side) => Math.max(Math.round(side * scale), 1));
  const canvas = element("canvas", { width, height });
  const context = canvas.getContext("2d", { alpha: false, willReadFrequently: true });
  for (const [x, y] of Outline ?? []) context.lineTo(x * width, y * height);
  if (Outline) context.clip();
  context.drawImage(whole, 0, 0, width, height);
  // `toBlob` waits for the page to be idle, and a tab in the background seldom gets that turn.
  const text = atob(canvas.toDataURL("image/jpeg", QUALITY).split(",")[1]);
  return packed(new Uint8Array(text.length).map((_, at) => text.charCodeAt(at)));
}

/**
 * The pinned cases' table with only these columns. Its cells are quoted, and none has a line break.
 * @param {Case[]} cases
 * @param {string[]} columns
 * @param {Record<string, string[]>} [added] Further columns, which hold nobody's text but ours
 */
function table(cases, columns, added = {}) {
  const rows = csv(cases).trim().split("\r\n").map((row) => Array.from(row.match(/"(?:[^"]|"")*"/g) ?? []));
  const kept = columns.map((name) => rows[0].indexOf(`"${name}"`));
  const own = Object.entries(added).map(([name, cells]) => [name, ...cells]);
  return `\ufeff${rows.map((row, place) => `${[...kept.map((at) => row[at]), ...own.map((cells) => `"${cells[place]}"`)].join(",")}\r\n`).join("")}`;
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
