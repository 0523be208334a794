// Builds elements. Strings become text nodes, so nothing from a tag can become markup.

/** @import { Elements, Region } from "./types.js" */

/**
 * An element that index.html is known to have.
 * @type {<Id extends string>(id: Id) => Id extends keyof Elements ? Elements[Id] : HTMLElement}
 */
export const byId = (id) => /** @type {any} */ (document.getElementById(id));

/**
 * `name` is a tag with classes, as in "p.muted". Children that are absent or false are left out.
 * @param {string} name
 * @param {object} [properties]
 * @param {...unknown} children
 * @returns {any}
 */
export function element(name, properties = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const made = Object.assign(document.createElement(tag), properties);
  if (classes.length) made.classList.add(...classes);
  return fill(made, ...children);
}

/** @param {any} parent @param {...unknown} children */
export function fill(parent, ...children) {
  if (children.length) parent.replaceChildren(...children.flat().filter(Boolean));
  return parent;
}

/** @param {string} label @param {(event: MouseEvent) => unknown} onclick @param {string} [classes] */
export function button(label, onclick, classes = "") {
  return element(`button${classes}`, { type: "button", onclick }, label);
}

/** @param {string} sign @param {string} label @param {() => unknown} onclick */
export function iconButton(sign, label, onclick) {
  return Object.assign(button(sign, onclick, ".icon"), { ariaLabel: label, title: label });
}

/** @param {string} kind @param {string} text @param {...unknown} actions */
export function notice(kind, text, ...actions) {
  return element(`p.notice.${kind}`, {}, element("span", {}, text), ...actions);
}

/**
 * The text in pieces, with each [start, end) of `spans` marked. They count code points.
 * @param {string} text
 * @param {number[][]} [spans]
 */
export function highlighted(text, spans = []) {
  const letters = Array.from(text);
  const cuts = [0, ...spans.flat(), letters.length];
  const pieces = cuts.slice(1).map((end, place) => letters.slice(cuts[place], end).join(""));
  return pieces.map((piece, place) => (place % 2 ? element("mark", {}, piece) : piece));
}

/** Lays `box` over a region of its parent, given in fractions, or hides it. @param {HTMLElement} box @param {Region | null} [region] */
export function placeRegion(box, region) {
  box.hidden = !region;
  const [left, top, width, height] = (region ?? []).map((value) => `${100 * value}%`);
  if (region) Object.assign(box.style, { left, top, width, height });
  return box;
}
