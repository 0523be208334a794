// A frame's real values: fetching them, and turning them into greys.

import { request } from "../api.js";
import { contentOf } from "../ask/uploads.js";
import { queued } from "../queue.js";

/** @import { Frame, Slice, Windowing } from "../types.js" */

export const CACHE_BYTES = 320 << 20;
const PADDING = 0;
const OPAQUE = 0xff000000;
const cache = new Map();
const loading = new Map();
let cachedBytes = 0;

/** @param {Slice} slice */
export const keyOf = (slice) => `${slice.file ?? slice.instance}/${slice.frame}/${slice.size}/${slice.around}`;
/** @param {Slice | null} [a] @param {Slice | null} [b] */
export const sameSlice = (a, b) => Boolean(a && b && keyOf(a) === keyOf(b));

/** @param {Slice} slice @returns {Frame | undefined} */
export function cachedFrame(slice) {
  const key = keyOf(slice);
  const frame = cache.get(key);
  if (cache.delete(key)) cache.set(key, frame);
  return frame;
}

/** @param {Slice} slice @param {number} priority @returns {Promise<Frame>} */
export function loadFrame(slice, priority) {
  const key = keyOf(slice);
  // Looked up at its turn, so that an urgent request never waits behind a lowly one's place.
  return queued(priority, async () => {
    if (cache.has(key)) return cache.get(key);
    if (!loading.has(key)) loading.set(key, download(slice).finally(() => loading.delete(key)));
    return loading.get(key);
  });
}

/** @param {Slice} slice */
async function download(slice) {
  const wanted = Object.entries({ frame: slice.frame, size: slice.size, around: slice.around }).filter(([, value]) => value !== undefined).map(([name, value]) => [name, String(value)]);
  const response = slice.file
    ? await request("cbir/values", { method: "POST", body: { Image: await contentOf(slice.file), Frame: slice.frame } })
    : await request(`instances/${slice.instance}/cbir/values?${new URLSearchParams(wanted)}`);
  const frame = await unpack(await response.arrayBuffer());
  cache.set(keyOf(slice), frame);
  cachedBytes += frame.levels.byteLength;
  for (const [key, oldest] of cache) {
    if (cachedBytes <= CACHE_BYTES) break;
    cache.delete(key);
    cachedBytes -= oldest.levels.byteLength;
  }
  return frame;
}

/** @param {ArrayBuffer} buffer @returns {Promise<Frame>} */
async function unpack(buffer) {
  const length = new DataView(buffer).getUint32(0, true);
  const frame = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, length)));
  const inflating = new Response(new Uint8Array(buffer, 4 + length)).body?.pipeThrough(new DecompressionStream("deflate"));
  const planes = new Uint8Array(await new Response(inflating).arrayBuffer());
  const window = { centre: frame.WindowCenter, width: frame.WindowWidth };
  if (frame.Colour) return { ...frame, window, levels: planes, top: 255 };
  const levels = new Uint16Array(planes.length / 2);
  let top = 0;
  for (let at = 0; at < levels.length; at++) {
    levels[at] = planes[at] | (planes[at + levels.length] << 8);
    if (levels[at] > top) top = levels[at];
  }
  return { ...frame, window, levels, top };
}

/** The modality value at a point given in fractions, if it has one. @param {Frame} frame @param {number[]} point */
export function valueAt(frame, [x, y]) {
  if (frame.Colour || x < 0 || y < 0 || x >= 1 || y >= 1) return null;
  const level = frame.levels[Math.floor(y * frame.Rows) * frame.Columns + Math.floor(x * frame.Columns)];
  return level === PADDING ? null : level * frame.Slope + frame.Intercept;
}

/**
 * The window in which `frame` is comparable with the query's, or null for its stored one.
 * Only CT values mean the same in any image. Others are changed by the same shares of their own window.
 * @param {Pick<Frame, "Units" | "Inverted" | "window">} query
 * @param {Windowing | null} chosen
 * @param {Pick<Frame, "Units" | "Inverted" | "window">} frame
 */
export function windowLike(query, chosen, frame) {
  if (query.Units !== frame.Units) return null;
  if (query.Units === "HU") return chosen ?? query.window;
  if (!chosen || query.Inverted !== frame.Inverted || !query.window.width) return null;
  const scale = frame.window.width / query.window.width;
  return { centre: frame.window.centre + scale * (chosen.centre - query.window.centre), width: scale * chosen.width };
}

/** @param {HTMLCanvasElement} canvas @param {Frame} frame @param {Windowing} window */
export function paint(canvas, frame, window) {
  const { Columns, Rows, levels } = frame;
  if (canvas.width !== Columns || canvas.height !== Rows) Object.assign(canvas, { width: Columns, height: Rows });
  const image = new ImageData(Columns, Rows);
  const pixels = new Uint32Array(image.data.buffer);
  const greys = greysOf(frame, window);
  const count = pixels.length;
  if (frame.Colour) {
    for (let at = 0; at < count; at++) pixels[at] = OPAQUE | greys[levels[at]] | (greys[levels[at + count]] << 8) | (greys[levels[at + 2 * count]] << 16);
  } else {
    for (let at = 0; at < count; at++) pixels[at] = OPAQUE | (greys[levels[at]] * 0x010101);
  }
  canvas.getContext("2d")?.putImageData(image, 0, 0);
}

/** The grey of each level (PS3.3 C.11.2.1). @param {Frame} frame @param {Windowing} windowing */
function greysOf({ top, Slope, Intercept, Sigmoid, Curve, Inverted, Colour }, { centre, width }) {
  const greys = new Uint8ClampedArray(top + 1);
  for (let level = Colour ? 0 : PADDING + 1; level <= top; level++) {
    const offset = (level * Slope + Intercept - centre) / (width || Number.MIN_VALUE);
    const shade = Sigmoid ? 0.5 + 0.5 * Math.tanh(2 * offset) : Math.min(Math.max(offset + 0.5, 0), 1);
    const grey = Curve.length ? Curve[Math.round(shade * (Curve.length - 1))] : 255 * shade;
    greys[level] = Inverted ? 255 - grey : grey;
  }
  return greys;
}
