// Where the picture lies on the screen: fit, zoom and pan.

import { element } from "../dom.js";

/** @import { Frame } from "../types.js" */

const MOST_ZOOM = 24;
/** @param {number} value @param {number} low @param {number} high */
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export class Stage {
  canvas = element("canvas");
  picture = element("div.picture", { hidden: true }, this.canvas);
  /** @type {HTMLElement} */
  root = element("div.stage", { tabIndex: 0, role: "application" }, this.picture);
  zoom = 1;
  /** The point of the picture, in fractions, that lies in the middle. */
  #centre = [0.5, 0.5];
  #proportion = 1;

  /** @param {string} label */
  constructor(label) {
    this.root.ariaLabel = label;
    new ResizeObserver(() => this.#lay()).observe(this.root);
  }

  get centre() {
    return this.#centre;
  }

  /** @param {Frame | null} frame */
  hold(frame) {
    this.picture.hidden = !frame;
    if (frame) this.#proportion = (frame.Rows * frame.PixelAspect) / frame.Columns;
    this.#lay();
  }

  reset() {
    this.zoom = 1;
    this.#centre = [0.5, 0.5];
    this.#lay();
  }

  /** The point of the picture under a pointer, in fractions. @param {{ clientX: number, clientY: number }} options */
  pointAt({ clientX, clientY }) {
    const { left, top, width, height } = this.picture.getBoundingClientRect();
    return [(clientX - left) / width, (clientY - top) / height];
  }

  /** @param {number} factor @param {number[]} [fixed] */
  zoomBy(factor, fixed = this.#centre) {
    const zoom = clamp(this.zoom * factor, Math.min(this.zoom, 1), Math.max(this.zoom, MOST_ZOOM));
    this.#centre = this.#centre.map((value, axis) => (zoom === 1 ? 0.5 : clamp(fixed[axis] + ((value - fixed[axis]) * this.zoom) / zoom, 0, 1)));
    this.zoom = zoom;
    this.#lay();
  }

  /**
   * Puts a point of the picture in the middle. Only this zooms out further than the picture's fit.
   * @param {number[]} centre
   * @param {number} zoom
   */
  lookAt(centre, zoom) {
    this.zoom = zoom;
    this.#centre = zoom > 1 ? centre : [0.5, 0.5];
    this.#lay();
  }

  /** The picture's width and height on the screen, when it is not zoomed. */
  get fitted() {
    return this.#size().map((side) => side / this.zoom);
  }

  /** @param {...number} pixels */
  panBy(...pixels) {
    const size = this.#size();
    this.#centre = this.#centre.map((value, axis) => clamp(value - pixels[axis] / size[axis], 0, 1));
    this.#lay();
  }

  #size() {
    const width = this.zoom * Math.min(this.root.clientWidth, this.root.clientHeight / this.#proportion);
    return [width, width * this.#proportion];
  }

  #lay() {
    const [width, height] = this.#size();
    const left = this.root.clientWidth / 2 - this.#centre[0] * width;
    const top = this.root.clientHeight / 2 - this.#centre[1] * height;
    for (const [name, value] of Object.entries({ left, top, width, height })) this.picture.style[name] = `${value}px`;
  }
}
