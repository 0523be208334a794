// Close-ups of regions, and the whole slices beside them.
// They are painted from real values, in the query's window, and fetched when they come into sight.

import { element, placeRegion } from "../dom.js";
import { load } from "../loading.js";
import { THUMBNAIL } from "../queue.js";
import { loadFrame, paint, windowLike } from "../viewer/frame.js";

/** @typedef {number[]} Region x, y, width and height, in fractions of the picture */
/** @typedef {{ centre: number, width: number }} Windowing */
/** @typedef {import("../types.js").Frame} Frame */
/** @typedef {{ instance: string, frame: number, size: number, around?: Region }} Slice */
/** @typedef {{ slice: Slice, region: Region | null, canvas: HTMLCanvasElement, frame?: Frame, asked?: boolean }} Picture */

const LARGE = 512;
const MOST_LOADING = 3;
/** @type {WeakMap<Element, Picture>} */
const pictures = new WeakMap();
/** @type {Set<Element>} */
const inSight = new Set();
const watcher = new IntersectionObserver(onSight, /** @type {IntersectionObserverInit} */ ({ rootMargin: "200px", scrollMargin: "200px" }));
/** @type {{ frame: Frame, chosen: Windowing | null } | null} */
let query = null;
let loading = 0;

/**
 * A square that shows a whole slice.
 * @param {{ instance: string, frame: number }} slice
 * @param {Region | null} [region]
 * @param {number} [size] In pixels
 * @returns {HTMLElement}
 */
export function wholePicture(slice, region = null, size = LARGE) {
  return square({ ...slice, size }, region);
}

/**
 * A square that shows a region with its surroundings, from the frame's full resolution.
 * @param {{ instance: string, frame: number }} slice
 * @param {Region} region
 * @returns {HTMLElement}
 */
export function closeUp(slice, region) {
  const made = square({ ...slice, size: LARGE, around: region }, region);
  made.classList.add("close-up");
  return made;
}

/**
 * @param {Frame | null} frame The query's
 * @param {Windowing | null} chosen The reader's window for it
 */
export function windowCloseUps(frame, chosen) {
  const differs = Boolean(frame) !== Boolean(query) || frame?.window !== query?.frame.window || (frame && chosen !== query?.chosen);
  query = frame && { frame, chosen };
  if (differs) inSight.forEach(repaint);
}

/**
 * @param {Slice} slice
 * @param {Region | null} region
 * @returns {HTMLElement}
 */
function square(slice, region) {
  const made = element("span.thumbnail");
  pictures.set(made, { slice, region, canvas: element("canvas") });
  watcher.observe(made);
  return made;
}

/** @param {IntersectionObserverEntry[]} entries */
function onSight(entries) {
  for (const { target, isIntersecting } of entries) {
    inSight[isIntersecting ? "add" : "delete"](target);
    if (isIntersecting) repaint(target);
  }
  loadNext();
}

/** A few load at a time, so those scrolled past meanwhile are never asked for. */
function loadNext() {
  for (const target of inSight) {
    const picture = pictures.get(target);
    if (!target.isConnected) inSight.delete(target);
    else if (picture && !picture.asked && loading < MOST_LOADING) fetchPicture(target, picture);
  }
}

/**
 * @param {Element} target
 * @param {Picture} picture
 */
async function fetchPicture(target, picture) {
  picture.asked = true;
  loading++;
  await load(() => loadFrame(picture.slice, THUMBNAIL), {
    wanted: () => target.isConnected,
    done: (frame) => show(target, picture, frame),
    failed: ({ message }) => target.replaceChildren(element("span.muted", { title: message }, "No picture")),
  });
  loading--;
  loadNext();
}

/**
 * @param {Element} target
 * @param {Picture} picture
 * @param {Frame} frame
 */
function show(target, picture, frame) {
  picture.frame = frame;
  const [width, height] = [frame.Columns, frame.Rows * frame.PixelAspect];
  const box = placeRegion(element("span.region"), picture.region && within(picture.region, frame.Part));
  const fitted = element("span.fitted", {}, picture.canvas, box);
  fitted.style.width = `${(100 * width) / Math.max(width, height)}%`;
  fitted.style.height = `${(100 * height) / Math.max(width, height)}%`;
  target.replaceChildren(fitted);
  repaint(target);
}

/** @param {Element} target */
function repaint(target) {
  const { canvas, frame } = pictures.get(target) ?? {};
  if (frame && canvas) paint(canvas, frame, (query && windowLike(query.frame, query.chosen, frame)) ?? frame.window);
}

/**
 * A region of the whole picture, in fractions of a part.
 * @param {Region} region
 * @param {Region} part
 */
function within([x, y, width, height], [left, top, across, down]) {
  return [(x - left) / across, (y - top) / down, width / across, height / down];
}
