// Lists where an open case shows its lesions: its findings, key images and estimates. Saves new findings in it.

import { get } from "../api.js";
import { closeUp, wholePicture } from "../browse/closeups.js";
import { kindOf, reasonFor, sliceOf, styledAs } from "../browse/reasons.js";
import { button, byId, element, fill, notice } from "../dom.js";
import { askToSave } from "../findings/dialog.js";
import { findingsOf, save } from "../findings/requests.js";
import { findingButtons, findingTitles } from "../findings/row.js";
import { load } from "../loading.js";
import { permissions } from "../permissions.js";

/** @import { Picture } from "../browse/reasons.js" */
/** @import { Finding, Mark } from "../findings/requests.js" */
/** @typedef {Picture & { Labels: string[], record?: Finding }} Lesion */

const SMALL_PIXELS = 192;

/** A label with a name masked out of it is not worth saving. @param {string[]} labels */
const unmasked = (labels) => labels.filter((label) => !label.includes("***"));

export class LesionList {
  /** The best known first. @type {Lesion[]} */
  all = [];
  /** @type {{ Write?: boolean, Erase?: boolean }} */
  may = {};
  /** @type {string | null} */
  #study = null;
  #named = false;
  /** @type {HTMLElement | null} */
  #problem = null;
  #loads = 0;
  #events;

  /** @param {{ goTo: (lesion: Lesion) => void, listed: (isEdited: boolean) => void }} events */
  constructor(events) {
    this.#events = events;
  }

  /**
   * @param {string | null} study
   * @param {boolean} named Whether the patient's name may be shown
   */
  show(study, named) {
    this.#named = named;
    if (study !== this.#study) {
      this.#study = study;
      this.all = [];
      this.#problem = null;
      this.#load(false);
    }
    this.#draw();
  }

  /**
   * @param {Mark} mark
   * @param {string[]} labels Those that the dialog starts with
   */
  async offerToSave(mark, labels) {
    await askToSave(mark, unmasked(labels));
    this.#load(true);
  }

  /** @param {boolean} isEdited Whether the reader may just have changed the findings */
  #load(isEdited) {
    const [study, turn] = [this.#study, ++this.#loads];
    if (!study) return;
    load(() => Promise.all([lesionsOf(study), permissions()]), {
      wanted: () => turn === this.#loads,
      done: ([all, may]) => {
        Object.assign(this, { all, may });
        this.#tell(null);
        this.#events.listed(isEdited);
      },
      failed: ({ message }) => this.#tell(notice("error", message, button("Try again", () => this.#load(isEdited)))),
    });
  }

  /** Saving one region twice makes one finding, so a second click does no harm. @param {Lesion} estimate */
  async #accept(estimate) {
    const study = this.#study;
    const failure = await save({ ...sliceOf(estimate), region: estimate.Region ?? [] }, { Labels: unmasked(estimate.Labels), Text: "" }).then(() => null, (error) => error);
    if (!failure) return study === this.#study && this.#load(true);
    // The reader may have moved on, and must still learn of it.
    const told = notice("error", `The estimate may not have been saved as a finding. ${failure.message}`, button("Dismiss", () => told.remove()));
    return byId("bar").append(Object.assign(told, { role: "alert" }));
  }

  /** @param {HTMLElement | null} problem */
  #tell(problem) {
    this.#problem = problem;
    this.#draw();
  }

  #draw() {
    const list = byId("lesions");
    const focused = [...list.querySelectorAll("button")].findIndex((each) => each === document.activeElement);
    fill(list, this.#problem && element("li", {}, this.#problem), this.all.map((lesion) => this.#row(lesion)));
    list.querySelectorAll("button")[focused]?.focus();
    list.hidden = !list.children.length;
  }

  /** @param {Lesion} lesion */
  #row(lesion) {
    const { Shows, Region, record } = lesion;
    const advice = Shows === "Estimate" && (Region ? "Check it before you accept it" : "Too unsure for a box. Mark it if you see it");
    const go = fill(button("", () => this.#events.goTo(lesion), ".go"),
      Region ? closeUp(sliceOf(lesion), Region) : wholePicture(sliceOf(lesion), null, SMALL_PIXELS),
      record ? findingTitles(record, this.#named) : element("div.titles", {}, element("div.reason", {}, reasonFor(lesion)), advice && element("p", {}, advice)));
    const accept = Shows === "Estimate" && Region && this.may.Write && button("Accept as a finding", () => this.#accept(lesion));
    return styledAs(kindOf(lesion), element("li.lesion", {}, go, accept, record && findingButtons(record, this.may, () => this.#load(true))));
  }
}

/**
 * Findings are read from their own route, which has their text and what is needed to change them.
 * @param {string} study
 * @returns {Promise<Lesion[]>}
 */
async function lesionsOf(study) {
  /** @type {[Finding[], Lesion[]]} */
  const [findings, images] = await Promise.all([findingsOf(study), get(`studies/${study}/cbir/key-images`)]);
  /** @type {Lesion[]} */
  const saved = findings.map((record) => ({ ...record, Shows: "Finding", Finding: record.ID, FindingNote: record.Masked, record }));
  /** @param {Lesion} image */
  const isOutdone = ({ Shows, Instance, Frame }) => Shows === "Estimate" && saved.some((each) => each.Instance === Instance && each.Frame === Frame);
  const others = images.filter((image) => ["KeyImage", "Estimate"].includes(image.Shows) && !isOutdone(image));
  return [...saved, ...others.map((image) => ({ ...image, ShowsLabel: image.Labels.join(", ") }))];
}
