// Scrolls two stacks together, by millimetres from the slices at which they were joined.

/** @typedef {import("./viewer.js").Viewer} Viewer */
/** @typedef {import("./stack.js").Stack} Stack */
/** @typedef {{ depth: number, first: number, depths: number[], normal: number[] }} Level A place's depth, and its run */

const SAME_PLANE = Math.cos(Math.PI / 6);

export class StackLink {
  #viewers;
  #button;
  #wanted = true;
  /** @type {(import("../types.js").Slice | undefined)[]} The slice of each viewer at which the two are level */
  #anchors = [];

  /**
   * @param {Viewer[]} viewers Two
   * @param {HTMLButtonElement} button
   */
  constructor(viewers, button) {
    this.#viewers = viewers;
    this.#button = button;
    viewers.forEach((viewer, side) => (viewer.onscroll = () => this.#follow(side)));
    button.onclick = () => {
      this.#wanted = !this.#isLinked();
      this.join();
    };
  }

  /** Takes the slices that the viewers are at, or are loading, to be at the same level, or else parts the two. */
  join(areLevel = true) {
    this.#anchors = areLevel ? this.#viewers.map(({ stack, place }) => stack?.slices[place]) : [];
    for (const viewer of this.#viewers) viewer.note("link", "");
    this.show();
  }

  show() {
    const possible = comparable(this.#levels());
    const isLinked = this.#isLinked();
    Object.assign(this.#button, {
      hidden: !this.#viewers.every(({ stack }) => stack && stack.slices.length > 1),
      disabled: !possible,
      ariaPressed: String(isLinked),
      title: possible ? "Scroll both to the same level, then switch this on" : "Both series must state their slices’ positions, in the same plane",
    });
    if (!isLinked) for (const viewer of this.#viewers) viewer.note("link", "");
  }

  #levels() {
    return this.#viewers.map(({ stack, place }) => levelOf(stack, place));
  }

  #anchorLevels() {
    return this.#viewers.map(({ stack }, side) => levelOf(stack, stack?.placeOf(this.#anchors[side]) ?? -1));
  }

  #isLinked() {
    return this.#wanted && comparable([...this.#levels(), ...this.#anchorLevels()]);
  }

  /** @param {number} side That of the viewer which was scrolled */
  #follow(side) {
    const other = 1 - side;
    this.show();
    if (!this.#isLinked()) return;
    const [now, anchors] = /** @type {Level[][]} */ ([this.#levels(), this.#anchorLevels()]);
    const wanted = anchors[other].depth + now[side].depth - anchors[side].depth;
    const { first, depths } = now[other];
    const misses = depths.map((depth) => Math.abs(depth - wanted));
    const miss = misses.reduce((least, each) => Math.min(least, each));
    const gap = (depths[depths.length - 1] - depths[0]) / (depths.length - 1);
    this.#viewers[other].scrollTo(first + misses.indexOf(miss));
    this.#viewers[side].note("link", "");
    this.#viewers[other].note("link", miss > 0.75 * gap ? `No slice at that level: ${Number(miss.toFixed(1))} mm away` : "");
  }
}

/**
 * @param {Stack | null} stack
 * @param {number} place
 * @returns {Level | null} Null unless the place is in a run that moves through the patient
 */
function levelOf(stack, place) {
  const run = stack?.runs.find(({ First, Count }) => place >= First && place < First + Count);
  if (!stack || !run?.Normal) return null;
  const slices = stack.slices.slice(run.First, run.First + run.Count);
  const depths = slices.map(({ depth }) => Number(depth));
  return depths[0] < depths[depths.length - 1] ? { depth: depths[place - run.First], first: run.First, depths, normal: run.Normal } : null;
}

/** @param {(Level | null)[]} levels */
function comparable(levels) {
  const [first] = levels;
  return levels.every((level) => first && level && level.normal.reduce((sum, part, axis) => sum + part * first.normal[axis], 0) > SAME_PLANE);
}
