// The buttons under a viewer.

import { button, element, iconButton } from "../dom.js";

/** @import { Frame, Windowing } from "../types.js" */
/** @import { Viewer } from "./viewer.js" */

export const PRESETS = [
  { name: "Soft tissue", centre: 40, width: 400 },
  { name: "Lung", centre: -600, width: 1500 },
  { name: "Bone", centre: 400, width: 1800 },
  { name: "Brain", centre: 40, width: 80 },
  { name: "Liver", centre: 60, width: 160 },
  { name: "Vessels", centre: 150, width: 700 },
];
export const ZOOM_STEP = 1.25;
/** @type {Record<string, string>} */
const HINTS = {
  Scroll: "Drag to scroll through the slices",
  Mark: "Drag around a finding",
  Window: "Drag to change window and level",
  Pan: "Drag to move the image",
  Ruler: "Drag to measure a length",
};

/** What a plain drag does, in every viewer alike. A finger has a tool of its own, so that a swipe never marks by chance. */
const tools = { mouse: "Mark", finger: "Scroll" };
/** @type {keyof typeof tools} */
let input = matchMedia("(pointer: coarse)").matches ? "finger" : "mouse";
/** @type {Controls[]} */
const all = [];

export class Controls {
  #buttons;
  #viewer;
  #presets = element("select", { ariaLabel: "Window preset", hidden: true }, new Option("Stored window"), PRESETS.map(({ name }) => new Option(name)), element("option", { hidden: true }, "Custom window"));

  /** @param {Viewer} viewer */
  constructor(viewer) {
    this.#viewer = viewer;
    all.push(this);
    this.#buttons = Object.keys(HINTS).map((tool) => Object.assign(button(tool, () => this.choose(tool), `.tool-${tool.toLowerCase()}`), { title: HINTS[tool] }));
    this.choose(this.tool);
    this.#presets.onchange = () => {
      viewer.setWindow(PRESETS[this.#presets.selectedIndex - 1] ?? null);
      viewer.focus();
    };
    this.root = element("div.controls", {},
      element("div.tools", { role: "group", ariaLabel: "Dragging", onclick: () => all.forEach((each) => each.#viewer.annotate()), onpointerdown: this.use.bind(this) }, this.#buttons),
      this.#presets,
      element("span.spacer"),
      iconButton("−", "Zoom out", () => viewer.zoomBy(1 / ZOOM_STEP)),
      iconButton("+", "Zoom in", () => viewer.zoomBy(ZOOM_STEP)),
      button("Reset", () => viewer.reset(), ".quiet"));
  }

  get tool() {
    return tools[input];
  }

  /** @param {string} tool */
  choose(tool) {
    tools[input] = tool;
    for (const controls of all) {
      controls.#viewer.stage.root.dataset.tool = tool;
      for (const each of controls.#buttons) each.ariaPressed = String(each.textContent === tool);
    }
  }

  /** Turns to the tool of the mouse or of the finger, whichever made the event. @param {PointerEvent} pointerEvent */
  use({ pointerType }) {
    input = pointerType === "touch" ? "finger" : "mouse";
    this.choose(this.tool);
  }

  /** @param {Frame} frame @param {Windowing | null} window */
  show(frame, window) {
    this.#presets.hidden = frame.Units !== "HU";
    this.#presets.selectedIndex = window ? PRESETS.findIndex(({ centre, width }) => centre === window.centre && width === window.width) + 1 || PRESETS.length + 1 : 0;
  }
}
