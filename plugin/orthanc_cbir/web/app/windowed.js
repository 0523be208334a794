// CT cards in the window that the reader has chosen. A blank canvas lets the stored one show.

import { element } from "./dom.js";
import { THUMBNAIL } from "./queue.js";
import { cachedFrame, loadFrame, paint } from "./viewer/frame.js";

const SIZE = 256;
const slices = new WeakMap();
const failed = new WeakSet();
const inSight = new Set();
const watcher = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) inSight[isIntersecting ? "add" : "delete"](target);
  draw();
});
let chosen = null;
let loading = false;

/** A canvas to lay over the slice's thumbnail. */
export function windowed(slice) {
  const canvas = element("canvas.windowed", { width: 0 });
  slices.set(canvas, { ...slice, size: SIZE });
  watcher.observe(canvas);
  return canvas;
}

export function windowCards(query, choice) {
  const window = query?.Units === "HU" ? choice : null;
  if (window === chosen) return;
  chosen = window;
  draw();
}

async function draw() {
  let missing;
  for (const canvas of inSight) {
    const frame = chosen && cachedFrame(slices.get(canvas));
    if (frame?.Units === "HU") paint(canvas, frame, chosen);
    else canvas.width = 0;
    if (chosen && !frame && !failed.has(canvas)) missing ??= canvas;
  }
  // One loads at a time, and those scrolled past meanwhile are never asked for.
  if (!missing || loading) return;
  loading = true;
  await loadFrame(slices.get(missing), THUMBNAIL).catch(() => failed.add(missing));
  loading = false;
  draw();
}
