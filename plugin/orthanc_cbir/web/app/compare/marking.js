// Shows an open case's lesions on its images, leads to them, and takes the reader's own mark.

import { kindOf, reasonFor, sliceOf } from "../browse/reasons.js";
import { byId } from "../dom.js";
import { sameSlice } from "../viewer/frame.js";
import { LesionList } from "./lesions.js";
import { middleOf } from "./zoom.js";

/** @import { Picture } from "../browse/reasons.js" */
/** @typedef {Picture & { Study: string, Diagnosis: { Labels: string[], CountedAs?: string[] } }} Result */

const LESIONS = ["Finding", "KeyImage", "Estimate"];

/** @type {(one: Picture, other: Picture) => boolean} */
const isSamePlace = (one, other) => sameSlice(sliceOf(one), sliceOf(other)) && String(one.Region) === String(other.Region);

/** Just the fields that make a picture, so that they can replace another's. @param {Picture} picture */
const pictureOf = ({ Instance, Frame, Shows, Region, ShowsLabel = null, Finding = null, FindingNote = null, SizeMm = null }) =>
  ({ Instance, Frame, Shows, Region, ShowsLabel, Finding, FindingNote, SizeMm });

export class CaseMarking {
  /** @type {Result | null} */
  #result = null;
  /** The reader's, until it is saved. @type {Picture | null} */
  #mark = null;
  #viewer;
  #edited;
  #list = new LesionList({ goTo: (lesion) => this.#goTo(lesion), listed: (isEdited) => this.#listed(isEdited) });

  /**
   * @param {import("../viewer/viewer.js").Viewer} viewer
   * @param {() => void} edited Called when the reader has saved, changed or erased a finding
   */
  constructor(viewer, edited) {
    this.#viewer = viewer;
    this.#edited = edited;
    byId("to-lesion").onclick = () => this.#lesion && this.#goTo(this.#lesion);
    byId("hit-save").onclick = () => this.#save();
    byId("hit-unmark").onclick = () => {
      this.mark(null);
      viewer.focus();
    };
  }

  /**
   * @param {Result | null} result
   * @param {boolean} named
   */
  show(result, named) {
    if (result !== this.#result) this.#mark = null;
    this.#result = result;
    this.#list.show(result?.Study ?? null, named);
    this.#draw();
  }

  /** @param {number[] | null} region On the slice that is on the screen */
  mark(region) {
    this.#mark = region && this.#chosen(region);
    this.#draw();
  }

  /** The case with the picture that the reader means: their mark, or else what is on the screen. */
  get inView() {
    if (!this.#result || !this.#viewer.slice) return this.#result;
    return { ...this.#result, ...pictureOf(this.#mark ?? this.#onScreen[0] ?? this.#chosen(null)) };
  }

  /** To be called when the viewer shows another slice. */
  update() {
    const [lesion, { slice }] = [this.#lesion, this.#viewer];
    byId("to-lesion").hidden = !lesion || !slice || sameSlice(slice, sliceOf(lesion));
    const known = this.#onScreen.filter((picture) => LESIONS.includes(kindOf(picture)));
    this.#viewer.note("lesions", [...new Set(known.map((picture) => reasonFor(picture)))].join("\n"));
  }

  /** All that is known of where to look, the card's picture first. @returns {Picture[]} */
  get #pictures() {
    const result = this.#result;
    if (!result) return [];
    const { all } = this.#list;
    // A lesion on a slice says more than that the slice is an overview, or is alike as a whole.
    const isPlain = !result.Region && !LESIONS.includes(kindOf(result));
    return isPlain ? [...all, result] : [result, ...all.filter((each) => !isSamePlace(each, result))];
  }

  get #onScreen() {
    return this.#pictures.filter((picture) => sameSlice(sliceOf(picture), this.#viewer.slice));
  }

  get #lesion() {
    return this.#pictures.find((picture) => LESIONS.includes(kindOf(picture)));
  }

  /** @param {number[] | null} Region @returns {Picture} */
  #chosen(Region) {
    const { instance, frame } = /** @type {any} */ (this.#viewer.slice);
    return { Instance: instance, Frame: frame, Region, Shows: "Chosen" };
  }

  #draw() {
    const drawn = [...this.#pictures.filter((picture) => picture.Region || LESIONS.includes(kindOf(picture))), ...(this.#mark ? [this.#mark] : [])];
    this.#viewer.setMarks(drawn.map((picture) => ({ slice: sliceOf(picture), region: picture.Region, kind: kindOf(picture) })));
    byId("hit-save").hidden = !this.#mark || !this.#list.may.Write;
    byId("hit-unmark").hidden = !this.#mark;
    this.update();
  }

  /** @param {Picture} lesion */
  #goTo(lesion) {
    const viewer = this.#viewer;
    viewer.open(sliceOf(lesion));
    viewer.lookAt(middleOf(lesion.Region ?? [0, 0, 1, 1]), lesion.Region ? viewer.stage.zoom : 1);
    viewer.onscroll();
    viewer.focus();
  }

  /** The dialog starts with the case's diagnosis, if it has just one. */
  #save() {
    const [mark, result] = [this.#mark, this.#result];
    if (!mark?.Region || !result) return;
    const { Labels, CountedAs = Labels } = result.Diagnosis;
    this.#list.offerToSave({ ...sliceOf(mark), region: mark.Region }, CountedAs.length === 1 ? CountedAs : []);
  }

  /** @param {boolean} isEdited */
  #listed(isEdited) {
    const [result, mark, { all }] = [this.#result, this.#mark, this.#list];
    if (mark && all.some((each) => each.Finding && isSamePlace(each, mark))) this.#mark = null;
    if (result && isEdited) {
      const kept = all.find(({ Finding }) => Finding && Finding === result.Finding);
      /** @type {Picture} */
      const rest = result.Finding ? { Instance: result.Instance, Frame: result.Frame, Region: null, Shows: "Overview" } : result;
      // The card follows. A match stays its picture, and any other gives way to the best that is now known.
      if (result.Shows === "Match") Object.assign(result, { Finding: kept?.Finding ?? null, FindingNote: kept?.FindingNote ?? null });
      else Object.assign(result, pictureOf(kept ?? all.find(({ Finding }) => Finding) ?? rest));
      this.#edited();
    }
    this.#draw();
    // The button that had the focus may be gone.
    if (isEdited && !document.activeElement?.checkVisibility()) this.#viewer.focus();
  }
}
