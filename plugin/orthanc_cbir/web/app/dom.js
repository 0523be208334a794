// Builds elements. Strings become text nodes, so nothing from a tag can become markup.

export const byId = (id) => document.getElementById(id);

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

/** Lays `box` over a region of its parent, given in fractions, or hides it. */
export function placeRegion(box, region) {
  box.hidden = !region;
  const [left, top, width, height] = (region ?? []).map((value) => `${100 * value}%`);
  if (region) Object.assign(box.style, { left, top, width, height });
  return box;
}
