// What a drag does with each tool, and what a pinch does.

import { clamp } from "./stage.js";

/** @typedef {import("./viewer.js").Viewer} Viewer */
/**
 * @typedef {object} Drag
 * @property {(event: PointerEvent, moved: number[]) => void} move `moved` is in pixels, since the last event
 * @property {(event: PointerEvent) => void} [finish]
 * @property {() => void} [cancel] Puts back what the drag changed
 */

const LEAST_DRAG_PIXELS = 8;
const PIXELS_A_SLICE = { least: 6, most: 40 };

/** @type {Record<string, (viewer: Viewer, first: PointerEvent) => Drag>} */
const TOOLS = {
  Mark(viewer, first) {
    const start = pointIn(viewer, first);
    return {
      move(event) {
        const [[x0, y0], [x1, y1]] = [start, pointIn(viewer, event)];
        viewer.setDraft([Math.min(x0, x1), Math.min(y0, y1), Math.abs(x1 - x0), Math.abs(y1 - y0)]);
      },
      finish(event) {
        const { width, height } = viewer.stage.picture.getBoundingClientRect();
        const { draft } = viewer;
        if (!draft || Math.min(draft[2] * width, draft[3] * height) < LEAST_DRAG_PIXELS) return viewer.setDraft(null);
        // The next swipe must not replace this search.
        if (event.pointerType === "touch") viewer.controls.choose("Scroll");
        viewer.commitMark();
      },
      cancel: () => viewer.setDraft(null),
    };
  },

  Window(viewer) {
    const before = viewer.window;
    return { move: (_, [across, down]) => viewer.nudgeWindow(across, down), cancel: () => viewer.setWindow(before) };
  },

  Pan({ stage }) {
    const before = stage.centre;
    return { move: (_, moved) => stage.panBy(...moved), cancel: () => stage.lookAt(before, stage.zoom) };
  },

  Scroll(viewer, first) {
    const count = viewer.stack?.slices.length ?? 0;
    if (count < 2) return viewer.stage.zoom > 1 ? TOOLS.Pan(viewer, first) : { move() {} };
    const pitch = clamp(viewer.stage.root.clientHeight / count, PIXELS_A_SLICE.least, PIXELS_A_SLICE.most);
    const before = viewer.place;
    /** @param {number} place */
    const scrollTo = (place) => place !== viewer.place && viewer.scrollBy(place - viewer.place);
    return { move: (event) => scrollTo(before + Math.trunc((event.clientY - first.clientY) / pitch)), cancel: () => scrollTo(before) };
  },

  Ruler(viewer, first) {
    const ruler = viewer.rulers.begin(pointIn(viewer, first));
    return {
      move: (event) => ruler.stretch(pointIn(viewer, event)),
      finish: (event) => apart(first, event) < LEAST_DRAG_PIXELS && ruler.remove(),
      cancel: ruler.remove,
    };
  },
};

/**
 * @param {string} tool
 * @param {Viewer} viewer
 * @param {PointerEvent} first
 */
export function beginDrag(tool, viewer, first) {
  return TOOLS[tool](viewer, first);
}

/**
 * Zooms and pans so that the picture stays under two fingers.
 * @param {Viewer} viewer
 * @param {PointerEvent[]} fingers
 * @returns {(fingers: PointerEvent[]) => void} To be called when they have moved
 */
export function beginPinch(viewer, fingers) {
  return (now) => {
    const [from, to] = [fingers, now].map(([a, b]) => ({ clientX: (a.clientX + b.clientX) / 2, clientY: (a.clientY + b.clientY) / 2, gap: apart(a, b) || 1 }));
    fingers = now;
    viewer.zoomBy(to.gap / from.gap, viewer.stage.pointAt(from));
    if (viewer.stage.zoom > 1) viewer.stage.panBy(to.clientX - from.clientX, to.clientY - from.clientY);
  };
}

/**
 * @param {PointerEvent} one
 * @param {PointerEvent} other
 */
function apart(one, other) {
  return Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY);
}

/**
 * The point of the picture that is nearest to a pointer, in fractions.
 * @param {Viewer} viewer
 * @param {PointerEvent} event
 * @returns {number[]}
 */
function pointIn({ stage }, event) {
  return stage.pointAt(event).map((value) => clamp(value, 0, 1));
}
