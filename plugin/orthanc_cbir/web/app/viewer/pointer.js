// Mouse, pen and touch in a viewer.

import { clamp } from "./stage.js";

const LEAST_MARK_PIXELS = 8;
const WHEEL_STEP = 40;

export function watchPointer(viewer) {
  const { stage } = viewer;
  const { root } = stage;
  let drag = null;
  let wheeled = 0;

  root.onpointerdown = (event) => {
    if (!viewer.frame || drag || event.target.closest("button, input")) return;
    const tool = event.button === 2 ? "Window" : event.button === 1 || event.shiftKey ? "Pan" : viewer.controls.tool;
    drag = { tool, first: event, last: event, start: stage.pointAt(event) };
    event.preventDefault();
    root.focus({ focusVisible: false });
    root.setPointerCapture(event.pointerId);
  };
  root.onpointermove = (event) => {
    viewer.probe(stage.pointAt(event));
    if (drag?.first.pointerId !== event.pointerId) return;
    const moved = [event.clientX - drag.last.clientX, event.clientY - drag.last.clientY];
    drag.last = event;
    if (drag.tool === "Pan") stage.panBy(...moved);
    else if (drag.tool === "Window") viewer.nudgeWindow(...moved);
    else viewer.setDraft(between(drag.start, stage.pointAt(event)));
  };
  root.onpointerup = (event) => {
    if (drag?.first.pointerId !== event.pointerId) return;
    const { width, height } = stage.picture.getBoundingClientRect();
    const { draft } = viewer;
    if (drag.tool === "Mark" && draft && Math.min(draft[2] * width, draft[3] * height) >= LEAST_MARK_PIXELS) viewer.commitMark();
  };
  root.onlostpointercapture = () => {
    if (drag?.tool === "Mark") viewer.setDraft(null);
    drag = null;
  };
  root.onpointerleave = () => viewer.probe(null);
  root.oncontextmenu = (event) => event.preventDefault();
  root.ondblclick = () => viewer.reset();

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

function between(...corners) {
  const [[x0, y0], [x1, y1]] = corners.map((point) => point.map((value) => clamp(value, 0, 1)));
  return [Math.min(x0, x1), Math.min(y0, y1), Math.abs(x1 - x0), Math.abs(y1 - y0)];
}
