// Lengths that the reader has measured, each on its own slice.

import { element, iconButton } from "../dom.js";
import { keyOf } from "./frame.js";

/** @typedef {number[]} Point x and y, in fractions of the picture */
/** @typedef {{ from: Point, to: Point }} Ruler */
/**
 * @typedef {object} Frame The keys are those of docs/reference/rest.md
 * @property {number} Rows
 * @property {number} Columns
 * @property {number} StoredColumns
 * @property {number} PixelAspect
 * @property {number[] | null} PixelSpacing
 * @property {string | null} Calibration
 * @property {number[]} SearchedPart
 */

/** @type {Record<string, string>} */
const CAVEATS = { Detector: " at the detector", Corrected: ", estimated", Unknown: ", uncalibrated" };

/**
 * A length in millimetres where the frame's spacing holds, and otherwise in stored pixels.
 * @param {Frame} frame
 * @param {Ruler} ruler
 */
export function lengthOf({ Rows, Columns, StoredColumns, PixelAspect, PixelSpacing, Calibration, SearchedPart }, { from, to }) {
  const [across, down] = [(to[0] - from[0]) * Columns, (to[1] - from[1]) * Rows];
  const [left, top, width, height] = SearchedPart;
  const inScan = [from, to].every(([x, y]) => x >= left && x <= left + width && y >= top && y <= top + height);
  if (!PixelSpacing || !Calibration || (Calibration === "ScanArea" && !inScan)) {
    const pixels = Math.round((Math.hypot(across, down * PixelAspect) * StoredColumns) / Columns);
    return `${pixels} ${PixelAspect === 1 ? "pixels" : "pixel widths"}`;
  }
  const length = Math.hypot(across * PixelSpacing[1], down * PixelSpacing[0]);
  return `${length < 1 ? length.toPrecision(2) : length.toFixed(1)} mm${CAVEATS[Calibration] ?? ""}`;
}

export class Rulers {
  root = element("div.rulers");
  /** @type {Map<string, Set<Ruler>>} */
  #bySlice = new Map();
  /** @type {Set<Ruler>} Those of the slice on the screen */
  #shown = new Set();
  /** @type {Frame | null} */
  #frame = null;

  /**
   * @param {import("../types.js").Slice | null} slice
   * @param {Frame | null} frame
   */
  show(slice, frame) {
    const key = slice ? keyOf(slice) : "";
    this.#shown = this.#bySlice.get(key) ?? new Set();
    this.#bySlice.set(key, this.#shown);
    this.#frame = frame;
    this.#draw();
  }

  /** @param {Point} from */
  begin(from) {
    const [ruler, rulers] = [{ from, to: from }, this.#shown];
    return {
      /** @param {Point} to */
      stretch: (to) => {
        rulers.add(Object.assign(ruler, { to }));
        this.#draw();
      },
      remove: () => this.#remove(ruler, rulers),
    };
  }

  removeLast() {
    this.#remove([...this.#shown][this.#shown.size - 1]);
  }

  /** @param {Ruler} ruler */
  #remove(ruler, rulers = this.#shown) {
    rulers.delete(ruler);
    this.#draw();
  }

  #draw() {
    const frame = this.#frame;
    this.root.replaceChildren(...(frame ? [...this.#shown].flatMap((ruler) => this.#partsOf(ruler, frame)) : []));
  }

  /**
   * @param {Ruler} ruler
   * @param {Frame} frame
   */
  #partsOf(ruler, frame) {
    const { from, to } = ruler;
    const [across, down] = [to[0] - from[0], ((to[1] - from[1]) * frame.Rows * frame.PixelAspect) / frame.Columns];
    const line = element("span.ruler");
    Object.assign(line.style, { left: `${100 * from[0]}%`, top: `${100 * from[1]}%`, width: `${100 * Math.hypot(across, down)}%`, rotate: `${Math.atan2(down, across)}rad` });
    const label = element("span.length", {}, element("output", {}, lengthOf(frame, ruler)), iconButton("×", "Remove this ruler", () => this.#remove(ruler)));
    // The label lies beyond the ruler's end, off what is measured, unless it would leave the picture there.
    const [x, y] = to;
    const isAbove = y > 0.9 || (y > 0.1 && down < 0);
    const shift = across > 0 && x < 0.7 ? 0 : across < 0 && x > 0.3 ? 1 : x;
    Object.assign(label.style, { left: `${100 * x}%`, top: `${100 * y}%`, translate: `${-100 * shift}% ${isAbove ? "calc(-100% - 0.6rem)" : "0.6rem"}` });
    return [line, label];
  }
}
