// The keys of the viewers.

import { PRESETS, ZOOM_STEP } from "./controls.js";
import { clamp } from "./stage.js";

/** @import { Viewer } from "./viewer.js" */

/** @type {Record<string, number[]>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
/** @type {Record<string, number>} */
const SCROLLS = { ArrowUp: -1, ArrowDown: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity };
const MARK_STEP = 0.02;
const WINDOW_PIXELS = 12;
const PAN_PIXELS = 40;

const TYPING = "textarea, dialog, form, input:not([type=checkbox], .slider), select:not(.pane select)";
const SCROLLING = "#report, #scroller, #findings";

/** Gives each key to the viewer whose pane has the focus, or else to the last of `viewers` that is in sight. @param {...Viewer} viewers */
export function watchKeyboard(...viewers) {
  document.addEventListener("keydown", (event) => {
    const [target, key] = [/** @type {HTMLElement} */ (event.target), event.key];
    if (event.defaultPrevented || event.altKey || event.metaKey || target.closest?.(TYPING)) return;
    const inSight = viewers.filter(({ stage }) => stage.root.offsetParent);
    const viewer = inSight.find(({ stage }) => stage.root.closest(".pane")?.contains(target)) ?? inSight.at(-1);
    if (!viewer || (key === "Enter" && target !== viewer.stage.root) || (key in SCROLLS && target.closest?.(SCROLLING))) return;
    const action = viewer.draft ? marking(viewer, event) : viewing(viewer, event);
    // A closed list would take ← and → as another choice. Space still opens it.
    if (target.matches?.("select") && (action || key in ARROWS)) {
      viewer.focus();
      event.preventDefault();
    }
    if (!action) return;
    event.preventDefault();
    action();
  });
  for (const viewer of viewers) viewer.stage.root.onblur = () => viewer.setDraft(null);
}

/** @param {Viewer} viewer @param {KeyboardEvent} keyboardEvent */
function viewing(viewer, { key, shiftKey, ctrlKey }) {
  const arrow = ARROWS[key];
  if (key in SCROLLS && !shiftKey && !ctrlKey) return () => viewer.scrollBy(SCROLLS[key]);
  if (!viewer.frame) return null;
  if (ctrlKey) return arrow && (() => viewer.stage.panBy(...arrow.map((step) => -step * PAN_PIXELS)));
  if (arrow) return shiftKey && (() => viewer.nudgeWindow(arrow[0] * WINDOW_PIXELS, arrow[1] * WINDOW_PIXELS));
  if (PRESETS[Number(key) - 1] && viewer.frame.Units === "HU") return () => viewer.setWindow(PRESETS[Number(key) - 1]);
  return {
    "+": () => viewer.zoomBy(ZOOM_STEP),
    "=": () => viewer.zoomBy(ZOOM_STEP),
    "-": () => viewer.zoomBy(1 / ZOOM_STEP),
    0: () => viewer.reset(),
    m: () => viewer.startMark(),
    M: () => viewer.startMark(),
    Enter: () => viewer.commitMark(),
    Delete: () => viewer.rulers.removeLast(),
    Backspace: () => viewer.rulers.removeLast(),
  }[key];
}

/** @param {Viewer} viewer @param {KeyboardEvent} keyboardEvent */
function marking(viewer, { key, shiftKey }) {
  if (key === "Enter") return () => viewer.commitMark();
  if (key === "Escape") return () => viewer.setDraft(null);
  if (!ARROWS[key] || !viewer.draft) return null;
  const step = MARK_STEP / viewer.stage.zoom;
  const [across, down] = ARROWS[key].map((sign) => sign * step);
  const [x, y, width, height] = viewer.draft;
  const moved = [clamp(x + across, 0, 1 - width), clamp(y + down, 0, 1 - height), width, height];
  const resized = [x, y, clamp(width + across, step, 1 - x), clamp(height + down, step, 1 - y)];
  return () => viewer.setDraft(shiftKey ? resized : moved);
}
