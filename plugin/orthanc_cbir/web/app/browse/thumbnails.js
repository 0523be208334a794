// Small pictures, fetched when they come into sight.

import { request } from "../api.js";
import { element, placeRegion } from "../dom.js";
import { load } from "../loading.js";
import { queued, THUMBNAIL } from "../queue.js";
import { loadFrame, paint } from "../viewer/frame.js";

/** @import { Frame, Region, Slice } from "../types.js" */

const MOST_KEPT = 1200;
const kept = new Map();
const loaders = new WeakMap();
const inSight = new WeakSet();
const watcher = new IntersectionObserver(onSight, { rootMargin: "400px", scrollMargin: "400px" });

/**
 * A square that holds the slice, with `overlay` and `region` drawn on it.
 * @param {Slice} slice
 * @param {Region | null} [region]
 * @param {HTMLElement | false} [overlay]
 */
export function thumbnail(slice, region, overlay) {
  const picture = slice.file ? element("canvas") : element("img", { alt: "", draggable: false });
  const fitted = element("span.fitted", { hidden: true }, picture, overlay, placeRegion(element("span.region"), region));
  const square = element("span.thumbnail", {}, fitted);
  /** @param {number} width @param {number} height */
  const fit = (width, height) => {
    /** @param {number} side */
    const percent = (side) => `${(100 * side) / Math.max(width, height)}%`;
    Object.assign(fitted.style, { width: percent(width), height: percent(height) });
    fitted.hidden = false;
    square.replaceChildren(fitted);
  };
  /** @param {Error} error */
  const failed = (error) => square.replaceChildren(element("span.muted", { title: error.message }, "No picture"));

  if (slice.file) {
    const done = (/** @type {Frame} */ frame) => {
      paint(picture, frame, frame.window);
      fit(frame.Columns, frame.Rows * frame.PixelAspect);
    };
    load(() => loadFrame(slice, THUMBNAIL), { done, failed, wanted: () => square.isConnected });
    return square;
  }
  const route = `instances/${slice.instance}/cbir/thumbnail?frame=${slice.frame}`;
  picture.onload = () => fit(picture.naturalWidth, picture.naturalHeight);
  if (kept.has(route)) {
    picture.src = kept.get(route);
    return square;
  }
  const fetched = async () => {
    // By its turn it may have been scrolled past, or replaced by another search's.
    if (!inSight.has(square) || !square.isConnected) return null;
    return kept.get(route) ?? keep(route, await (await request(route)).blob());
  };
  const done = (/** @type {string | null} */ url) => {
    if (!url) return loaders.set(square, start);
    watcher.unobserve(square);
    picture.src = url;
  };
  const start = () => {
    loaders.delete(square);
    load(() => queued(THUMBNAIL, fetched), { done, failed, wanted: () => square.isConnected });
  };
  loaders.set(square, start);
  watcher.observe(square);
  return square;
}

/** @param {IntersectionObserverEntry[]} entries */
function onSight(entries) {
  for (const { target, isIntersecting } of entries) {
    inSight[isIntersecting ? "add" : "delete"](target);
    if (isIntersecting) loaders.get(target)?.();
  }
}

/** @param {string} route @param {Blob} blob */
function keep(route, blob) {
  if (!kept.has(route)) kept.set(route, URL.createObjectURL(blob));
  if (kept.size > MOST_KEPT) {
    const [[oldest, url]] = kept;
    URL.revokeObjectURL(url);
    kept.delete(oldest);
  }
  return kept.get(route);
}
