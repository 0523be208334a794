// CT cards in the query's window. A blank canvas lets the stored one show.

import { element } from "../dom.js";
import { load } from "../loading.js";
import { THUMBNAIL } from "../queue.js";
import { cachedFrame, loadFrame, paint } from "../viewer/frame.js";

/** @import { Frame, Slice, Windowing } from "../types.js" */

const SIZE = 256;
const MOST_LOADING = 3;
const slices = new WeakMap();
/** Those that are loading, or have failed and wait for another try. */
const asked = new WeakSet();
const inSight = new Set();
const watcher = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) inSight[isIntersecting ? "add" : "delete"](target);
  draw();
}, { rootMargin: "200px", scrollMargin: "200px" });
/** @type {Windowing | null} */
let wanted = null;
let loading = 0;

/** A canvas to lay over the slice's thumbnail. @param {Slice} slice */
export function windowed(slice) {
  const canvas = element("canvas.windowed", { width: 0 });
  slices.set(canvas, { ...slice, size: SIZE });
  watcher.observe(canvas);
  return canvas;
}

/**
 * `choice` is the reader's window for the query's frame, or null for its stored one.
 * @param {Frame | null} query
 * @param {Windowing | null} choice
 */
export function windowCards(query, choice) {
  const window = query?.Units === "HU" ? (choice ?? query.window) : null;
  if (window?.centre === wanted?.centre && window?.width === wanted?.width) return;
  wanted = window;
  draw();
}

function draw() {
  inSight.forEach(repaint);
  loadNext();
}

/** @param {HTMLCanvasElement} canvas */
function repaint(canvas) {
  const frame = wanted && cachedFrame(slices.get(canvas));
  if (wanted && frame?.Units === "HU") paint(canvas, frame, wanted);
  else canvas.width = 0;
  // Until its values come, the card is black rather than in another window.
  canvas.classList.toggle("waiting", Boolean(wanted && !frame));
}

/** A few load at a time, so those scrolled past meanwhile are never asked for. */
function loadNext() {
  for (const canvas of inSight) {
    if (!wanted || loading >= MOST_LOADING) return;
    if (asked.has(canvas) || cachedFrame(slices.get(canvas))) continue;
    asked.add(canvas);
    loading++;
    load(() => loadFrame(slices.get(canvas), THUMBNAIL), {
      done() {
        asked.delete(canvas);
        repaint(canvas);
        // A tile and a card may wait for the same slice.
        [...inSight].filter((other) => other.classList.contains("waiting")).forEach(repaint);
      },
      failed: () => canvas.classList.remove("waiting"),
      wanted: () => canvas.isConnected,
    }).then(() => {
      loading--;
      loadNext();
    });
  }
}
