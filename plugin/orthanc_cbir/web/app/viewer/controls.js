// The buttons under a viewer.

import { button, element, iconButton } from "../dom.js";

export const PRESETS = [
  { name: "Soft tissue", centre: 40, width: 400 },
  { name: "Lung", centre: -600, width: 1500 },
  { name: "Bone", centre: 400, width: 1800 },
  { name: "Brain", centre: 40, width: 80 },
  { name: "Liver", centre: 60, width: 160 },
  { name: "Vessels", centre: 150, width: 700 },
];
export const ZOOM_STEP = 1.25;
const HINTS = { Mark: "Drag around a finding to search for it", Window: "Drag to change window and level", Pan: "Drag to move the image" };

export class Controls {
  /** What a drag with the main button does. */
  tool;
  #presets = element("select", { ariaLabel: "Window preset", hidden: true }, new Option("Stored window"), PRESETS.map(({ name }) => new Option(name)), element("option", { hidden: true }, "Custom window"));

  constructor(viewer, tools) {
    const choose = (tool) => {
      this.tool = viewer.stage.root.dataset.tool = tool;
      for (const each of buttons) each.ariaPressed = String(each.textContent === tool);
    };
    const buttons = tools.map((tool) => Object.assign(button(tool, () => choose(tool)), { title: HINTS[tool] }));
    choose(tools[0]);
    this.#presets.onchange = () => viewer.setWindow(PRESETS[this.#presets.selectedIndex - 1] ?? null);
    this.root = element("div.controls", {},
      element("div.tools", { role: "group", ariaLabel: "Dragging" }, buttons),
      this.#presets,
      element("span.spacer"),
      iconButton("−", "Zoom out", () => viewer.zoomBy(1 / ZOOM_STEP)),
      iconButton("+", "Zoom in", () => viewer.zoomBy(ZOOM_STEP)),
      button("Reset", () => viewer.reset(), ".quiet"));
  }

  show(frame, window) {
    this.#presets.hidden = frame.Units !== "HU";
    this.#presets.selectedIndex = window ? PRESETS.indexOf(window) + 1 || PRESETS.length + 1 : 0;
  }
}
