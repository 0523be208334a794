// An image with slices, window and level, zoom, and marked regions.

import { styledAs } from "../browse/reasons.js";
import { element, fill, placeRegion } from "../dom.js";
import { joined } from "../format.js";
import { load } from "../loading.js";
import { ON_SCREEN } from "../queue.js";
import { Controls } from "./controls.js";
import { cachedFrame, loadFrame, paint, sameSlice, valueAt, windowLike } from "./frame.js";
import { OrientationLetters } from "./letters.js";
import { watchPointer } from "./pointer.js";
import { Rulers } from "./ruler.js";
import { Slider } from "./slider.js";
import { Stack } from "./stack.js";
import { clamp, Stage } from "./stage.js";

/** @import { Shows } from "../browse/reasons.js" */
/** @import { Frame, Region, Slice, Windowing } from "../types.js" */
/** @typedef {{ slice: Slice, region: Region | null, kind: Shows }} Mark */
/**
 * @typedef {object} Events
 * @property {(region: Region | null) => void} mark
 * @property {string} purpose What a mark is for, in words
 * @property {() => void} moved
 * @property {(frame: Frame | null, chosen: Windowing | null) => void} [painted]
 */

const REACH_AT_REST = 2;
const REACH_SCROLLING = 40;
const DRAG_PIXELS = 250;
/** @type {Record<string, string>} */
const INVITATIONS = { Mark: "Drag around a finding to", Scroll: "Tap Mark, then drag around a finding to" };
/** @param {number} value */
const figure = (value) => String(Math.abs(value) >= 100 ? Math.round(value) : Number(value.toPrecision(3)));

/** A window that has whole numbers under DICOM's LINEAR function is given in those. @param {Windowing} windowing */
function spelled({ centre, width }) {
  const linear = Number.isInteger(width) && Number.isInteger(centre + 0.5);
  return linear ? `W ${width + 1}  L ${centre + 0.5}` : `W ${figure(width)}  L ${figure(centre)}`;
}

/** Short enough for an address, and still within the picture. @param {Region} region */
function inThousandths(region) {
  const [x, y, width, height] = region.map((value, place) => Math.max(Math.round(1000 * value), place < 2 ? 0 : 1));
  return [Math.min(x, 1000 - width), Math.min(y, 1000 - height), width, height].map((value) => value / 1000);
}

export class Viewer {
  /** @type {Stack | null} */
  stack = null;
  /** What is on the screen, which lags behind what was scrolled to while that loads. @type {Slice | null} */
  slice = null;
  /** @type {any} The header of `values`, with its `levels` and `window`. */
  frame = null;
  /** A region that is being drawn. @type {Region | null} */
  draft = null;
  rulers = new Rulers();
  /** Called when the reader has scrolled. */
  onscroll = () => {};
  #place = 0;
  #reach = REACH_AT_REST;
  /** @type {Stack | null} */
  #loading = null;
  /** @type {Mark[]} */
  #marks = [];
  /** The reader's choice, or null for each frame's stored window. @type {Windowing | null} */
  #window = null;
  /** @type {Viewer | null} */
  #partner = null;
  /** @type {Viewer | null} */
  #leader = null;
  #events;
  #memory;
  #letters = new OrientationLetters();
  #regions = element("div");
  #slider;
  #message = element("p.message", { role: "status" });
  #position = element("span.corner.position");
  #notes = element("span.corner.notes");
  /** @type {Record<string, string>} */
  #noted = {};
  #windowing = element("span.corner.windowing");
  #value = element("span.corner.value");
  #hint = element("span.corner.hint");

  /**
   * With a `memory`, the reader's window outlasts the stack.
   * @param {HTMLElement} root
   * @param {string} label
   * @param {Events} events
   * @param {import("./memory.js").WindowMemory} [memory]
   */
  constructor(root, label, events, memory) {
    this.#memory = memory;
    this.#events = events;
    this.stage = new Stage(label);
    this.controls = new Controls(this);
    this.#slider = new Slider(`${label}: slice`, (place) => this.scrollBy(place - this.#place), () => this.focus());
    this.stage.picture.append(this.#regions, this.rulers.root);
    this.stage.root.append(this.#letters.root, this.#position, this.#notes, this.#windowing, this.#value, this.#hint, this.#message);
    fill(root, element("div.screen", {}, this.stage.root, this.#slider.root), this.controls.root);
    watchPointer(this);
  }

  /** The place in the stack that was last scrolled to. */
  get place() {
    return this.#place;
  }

  /** The reader's window, or null. */
  get window() {
    return this.#window;
  }

  focus() {
    this.stage.root.focus();
  }

  /** Two CT images are only comparable in one window, so `follower` starts in this one's. @param {Viewer} follower */
  shareWindowWith(follower) {
    this.#partner = follower;
    follower.#partner = follower.#leader = this;
  }

  /** @param {Slice} slice */
  open(slice) {
    if (!this.stack || this.stack.placeOf(slice) < 0) {
      const stack = this.#begin([slice]);
      if (slice.instance) this.#surround(stack, slice);
    }
    this.#moveTo(this.stack?.placeOf(slice) ?? 0);
  }

  /** @param {string} series */
  openSeries(series) {
    const stack = this.#begin([]);
    return load(() => stack.list(`series/${series}`), {
      wanted: () => this.stack === stack,
      done: () => this.#moveTo(stack.start),
      failed: ({ message }) => this.#put(null, null, message),
    });
  }

  close(message = "") {
    this.stack?.rest();
    this.stack = this.#window = this.draft = null;
    this.#showSlider();
    this.stage.reset();
    this.#put(null, null, message);
  }

  /** @param {number} steps */
  scrollBy(steps) {
    this.scrollTo(this.#place + steps);
    this.onscroll();
  }

  /** @param {number} place */
  scrollTo(place) {
    this.#reach = REACH_SCROLLING;
    if (this.stack?.slices.length) this.#moveTo(place);
  }

  /**
   * Shows a line in the corner, in place of the last of its kind. An empty one takes that away.
   * @param {string} kind
   * @param {string} text
   */
  note(kind, text) {
    this.#noted[kind] = text;
    this.#notes.textContent = Object.values(this.#noted).filter(Boolean).join("\n");
  }

  /** @param {number} factor @param {number[]} [fixed] */
  zoomBy(factor, fixed) {
    this.stage.zoomBy(factor, fixed);
    this.annotate();
  }

  /** @param {number[]} centre @param {number} zoom */
  lookAt(centre, zoom) {
    this.stage.lookAt(centre, zoom);
    this.annotate();
  }

  reset() {
    this.stage.reset();
    this.setWindow(null);
    this.#alignWindows();
  }

  /** @param {Windowing | null} window */
  setWindow(window) {
    for (const viewer of this.#partner && this.#sharesWindow() ? [this, this.#partner] : [this]) {
      viewer.#window = window;
      if (viewer.frame) viewer.#memory?.keep(viewer.frame, window);
      viewer.#paint();
    }
  }

  /** Right widens the window and down raises the level, by shares of its width. @param {number} across @param {number} down */
  nudgeWindow(across, down) {
    if (!this.frame) return;
    const { centre, width } = this.#window ?? this.frame.window;
    const least = Math.max(width, this.frame.Slope);
    this.setWindow({ centre: centre + (least * down) / DRAG_PIXELS, width: least * Math.exp(across / DRAG_PIXELS) });
  }

  /** Each mark has a tick on the slider, and any region shows on its slice. @param {Mark[]} marks */
  setMarks(marks) {
    this.#marks = marks;
    this.#showSlider();
    this.annotate();
  }

  get chosenWindow() {
    return this.#window;
  }

  /** The marks that have a region on the slice that is on the screen. */
  get marksInSight() {
    return this.#marks.filter(({ slice, region }) => region && sameSlice(slice, this.slice));
  }

  /** @param {Region | null} region */
  setDraft(region) {
    this.draft = region;
    this.annotate();
  }

  startMark() {
    if (!this.frame) return;
    const side = 0.24 / this.stage.zoom;
    this.focus();
    this.setDraft([...this.stage.centre.map((value) => clamp(value - side / 2, 0, 1 - side)), side, side]);
  }

  /** Hands on the draft, or null for the whole slice. */
  commitMark() {
    const region = this.draft && inThousandths(this.draft);
    this.setDraft(null);
    this.#events.mark(region);
  }

  /** @param {number[] | null} point */
  probe(point) {
    const value = point && this.frame && valueAt(this.frame, point);
    this.#value.textContent = typeof value === "number" ? `${figure(value)} ${this.frame.Units}` : "";
  }

  /** @param {Slice[]} slices */
  #begin(slices) {
    this.close("Loading…");
    this.#reach = REACH_AT_REST;
    return (this.stack = new Stack(slices));
  }

  /** The slice is shown at once, and its neighbours join it when they are listed. @param {Stack} stack @param {Slice} slice */
  #surround(stack, slice) {
    /** @param {boolean} unlisted */
    const settle = (unlisted) => {
      stack.unlisted = unlisted;
      this.#moveTo(stack.placeOf(slice));
    };
    load(() => stack.list(`instances/${slice.instance}`), { wanted: () => this.stack === stack, done: () => settle(false), failed: () => settle(true) });
  }

  #showSlider() {
    this.#slider.show(this.stack, this.#place, this.#marks);
  }

  #sharesWindow() {
    return this.frame?.Units === "HU" && this.#partner?.frame?.Units === "HU";
  }

  #alignWindows() {
    if (!this.frame || !this.#partner?.frame) return;
    const [leader, follower] = this.#leader ? [this.#leader, this] : [this, this.#partner];
    follower.#window = windowLike(leader.frame, leader.#window, follower.frame);
    follower.#paint();
  }

  /** @param {number} place */
  async #moveTo(place) {
    const { stack } = this;
    if (!stack) return;
    this.#place = clamp(place, 0, stack.slices.length - 1);
    this.#showSlider();
    const slice = stack.slices[this.#place];
    const cached = cachedFrame(slice);
    if (cached) return this.#arrive(slice, cached);
    // One slice loads at a time, and those scrolled past meanwhile are never asked for.
    if (this.#loading === stack) return;
    this.#loading = stack;
    let asking = true;
    const isWanted = () => sameSlice(slice, stack.slices[this.#place]);
    await load(() => loadFrame(slice, ON_SCREEN), {
      // It is tried again only while there is nothing else to see.
      wanted: () => this.stack === stack && (asking || (isWanted() && !this.frame)),
      done: (frame) => (isWanted() || !cachedFrame(stack.slices[this.#place])) && this.#arrive(slice, frame),
      failed: ({ message }) => this.#put(null, null, message),
    });
    asking = false;
    if (this.stack !== stack) return;
    this.#loading = null;
    if (!isWanted()) this.#moveTo(this.#place);
  }

  /** @param {Slice} slice @param {Frame} frame */
  #arrive(slice, frame) {
    const { stack } = this;
    if (!stack) return;
    if (slice.file && stack.slices.length < frame.Frames) {
      stack.slices = Array.from({ length: frame.Frames }, (_, index) => ({ file: slice.file, frame: index }));
      this.#moveTo(slice.frame);
      return;
    }
    this.#put(slice, frame, "");
    stack.fetchAround(this.#place, this.#reach, frame);
  }

  /** @param {Slice | null} slice @param {Frame | null} frame @param {string} message */
  #put(slice, frame, message) {
    const isFirst = !this.frame;
    Object.assign(this, { slice, frame });
    if (isFirst && frame && this.#memory) this.#window = this.#memory.windowFor(frame);
    if (isFirst) this.#alignWindows();
    this.#message.textContent = message;
    this.#value.textContent = "";
    this.stage.hold(frame);
    this.#letters.show(frame);
    this.rulers.show(slice, frame);
    this.#paint();
    this.#events.moved?.();
  }

  #paint() {
    if (this.frame) {
      paint(this.stage.canvas, this.frame, this.#window ?? this.frame.window);
      this.controls.show(this.frame, this.#window);
    }
    this.#events.painted?.(this.frame, this.#window);
    this.annotate();
  }

  annotate() {
    const { frame, slice, stack, draft, stage } = this;
    const window = frame && (this.#window ?? frame.window);
    const boxes = this.marksInSight.map(({ region, kind }) => styledAs(kind, placeRegion(element("span.region"), region)));
    fill(this.#regions, draft ? placeRegion(element("span.region.draft"), draft) : boxes);
    const position = slice && stack && stack.slices.length > 1 ? `${stack.placeOf(slice) + 1} / ${stack.slices.length}` : "";
    this.#position.textContent = slice && stack?.unlisted ? "The other slices could not be listed" : position;
    this.#windowing.textContent = window ? joined(spelled(window), stage.zoom !== 1 && `${stage.zoom.toFixed(1)}×`) : "";
    const invites = frame && !draft && !this.#marks.some(({ kind }) => kind === "Chosen") && INVITATIONS[this.controls.tool];
    const keyed = draft && stage.root.matches(":focus-visible");
    this.#hint.textContent = keyed ? `Arrows move · Shift + arrows size · Enter to ${this.#events.purpose}` : invites ? `${invites} ${this.#events.purpose}` : "";
  }
}
