// Mouse, pen and touch in a viewer.

import { beginDrag, beginPinch } from "./drags.js";
import { clamp } from "./stage.js";

/** @import { Viewer } from "./viewer.js" */

const WHEEL_STEP = 40;

/** @param {Viewer} viewer */
export function watchPointer(viewer) {
  const { stage, controls } = viewer;
  const { root } = stage;
  /** The last event of each pointer that is down. */
  const down = new Map();
  /** @type {import("./drags.js").Drag | null} */
  let drag = null;
  /** @type {ReturnType<typeof beginPinch> | null} */
  let pinch = null;
  let wheeled = 0;
  const cancel = () => {
    drag?.cancel?.();
    drag = null;
  };

  root.onpointerdown = (event) => {
    if (!viewer.stack || /** @type {Element} */ (event.target).closest("button, input")) return;
    event.preventDefault();
    root.focus(/** @type {FocusOptions} */ ({ focusVisible: false }));
    root.setPointerCapture(event.pointerId);
    down.set(event.pointerId, event);
    controls.use(event);
    cancel();
    const tool = event.button === 2 ? "Window" : event.button === 1 || event.shiftKey ? "Pan" : controls.tool;
    // A slice that failed to load can still be scrolled away from.
    if (down.size === 1 && (viewer.frame || tool === "Scroll")) drag = beginDrag(tool, viewer, event);
    pinch = down.size === 2 && viewer.frame ? beginPinch(viewer, [...down.values()]) : null;
  };
  root.onpointermove = (event) => {
    viewer.probe(stage.pointAt(event));
    const last = down.get(event.pointerId);
    if (!last) return;
    down.set(event.pointerId, event);
    pinch?.([...down.values()]);
    drag?.move(event, [event.clientX - last.clientX, event.clientY - last.clientY]);
  };
  root.onpointerup = root.onpointercancel = root.onlostpointercapture = (event) => {
    if (!down.delete(event.pointerId)) return;
    if (event.type === "pointerup") drag?.finish?.(event);
    else cancel();
    drag = pinch = null;
  };
  root.onpointerleave = () => viewer.probe(null);
  root.oncontextmenu = (event) => event.preventDefault();
  root.ondblclick = () => viewer.reset();

  // A drag takes Esc before the page does, which would close the case.
  /** @param {KeyboardEvent} event */
  const onKey = (event) => {
    if (!drag || event.key !== "Escape") return;
    event.stopPropagation();
    cancel();
  };
  addEventListener("keydown", onKey, { capture: true });

  /** @param {WheelEvent} event */
  const onWheel = (event) => {
    event.preventDefault();
    const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? event.deltaY : event.deltaY * WHEEL_STEP;
    if (event.ctrlKey || event.metaKey) return viewer.frame && viewer.zoomBy(Math.exp(-clamp(pixels, -25, 25) / 120), stage.pointAt(event));
    // A notch of a wheel is one slice, and a touchpad's small steps add up to one.
    wheeled += pixels;
    if (Math.abs(wheeled) < WHEEL_STEP || drag) return;
    viewer.scrollBy(Math.sign(wheeled));
    wheeled = 0;
  };
  root.addEventListener("wheel", onWheel, { passive: false });
}
