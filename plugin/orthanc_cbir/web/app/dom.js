// Builds elements. Strings become text nodes, so nothing from a tag can become markup.

/** An element that index.html is known to have. @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** `name` is a tag with classes, as in "p.muted". Children that are absent or false are left out. */
export function element(name, properties = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const made = Object.assign(document.createElement(tag), properties);
  if (classes.length) made.classList.add(...classes);
  return fill(made, ...children);
}

export function fill(parent, ...children) {
  if (children.length) parent.replaceChildren(...children.flat().filter(Boolean));
  return parent;
}

export function button(label, onclick, classes = "") {
  return element(`button${classes}`, { type: "button", onclick }, label);
}

export function iconButton(sign, label, onclick) {
  return Object.assign(button(sign, onclick, ".icon"), { ariaLabel: label, title: label });
}

export function notice(kind, text, ...actions) {
  return element(`p.notice.${kind}`, {}, element("span", {}, text), ...actions);
}

/** The text in pieces, with each [start, end) of `spans` marked. They count code points. */
export function highlighted(text, spans = []) {
  const letters = Array.from(text);
  const cuts = [0, ...spans.flat(), letters.length];
  const pieces = cuts.slice(1).map((end, place) => letters.slice(cuts[place], end).join(""));
  return pieces.map((piece, place) => (place % 2 ? element("mark", {}, piece) : piece));
}

/** Lays `box` over a region of its parent, given in fractions, or hides it. */
export function placeRegion(box, region) {
  box.hidden = !region;
  const [left, top, width, height] = (region ?? []).map((value) => `${100 * value}%`);
  if (region) Object.assign(box.style, { left, top, width, height });
  return box;
}
