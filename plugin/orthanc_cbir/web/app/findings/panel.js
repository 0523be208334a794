// The findings of the query's study, and the button that saves the mark as one.

import { closeUp } from "../browse/closeups.js";
import { button, byId, element, fill, notice } from "../dom.js";
import { load } from "../loading.js";
import { permissions } from "../permissions.js";
import { askToSave } from "./dialog.js";
import { findingsOf } from "./requests.js";
import { findingButtons, findingTitles } from "./row.js";

/** @typedef {import("./requests.js").Finding} Finding */
/**
 * @typedef {object} Query
 * @property {string | null} study
 * @property {import("./requests.js").Mark | null} mark The reader's, if it is on a stored image
 * @property {string | null} searched The ID of the finding that is the example
 * @property {boolean} named Whether the patient's name may be shown
 */

export class FindingsPanel {
  /** @type {Query} */
  #query = { study: null, mark: null, searched: null, named: false };
  /** @type {Finding[]} */
  #findings = [];
  /** @type {Error | null} */
  #failure = null;
  /** @type {{ Write?: boolean, Erase?: boolean }} */
  #may = {};
  #loads = 0;
  #searchWith;
  #erased;

  /**
   * @param {(finding: Finding) => void} searchWith
   * @param {(finding: Finding) => void} erased
   */
  constructor(searchWith, erased) {
    this.#searchWith = searchWith;
    this.#erased = erased;
    byId("save-finding").onclick = () => this.#query.mark && askToSave(this.#query.mark).then(() => this.#load());
  }

  /** @param {Query} query */
  show(query) {
    if (JSON.stringify(query) === JSON.stringify(this.#query)) return;
    const isOtherStudy = query.study !== this.#query.study;
    this.#query = query;
    if (isOtherStudy) {
      this.#findings = [];
      this.#failure = null;
      this.#load();
    }
    this.#draw();
  }

  #load() {
    const [{ study }, turn] = [this.#query, ++this.#loads];
    if (!study) return;
    load(() => Promise.all([findingsOf(study), permissions()]), {
      wanted: () => turn === this.#loads,
      done: ([found, may]) => this.#take(found, null, may),
      failed: (error) => this.#take([], error, {}),
    });
  }

  /**
   * @param {Finding[]} findings
   * @param {Error | null} failure
   * @param {{ Write?: boolean, Erase?: boolean }} may
   */
  #take(findings, failure, may) {
    this.#findings = findings;
    this.#failure = failure;
    this.#may = may;
    this.#draw();
  }

  #draw() {
    const { study, mark } = this.#query;
    const isSaved = mark && this.#findings.some(({ Instance, Frame, Region }) => String([Instance, Frame, Region]) === String([mark.instance, mark.frame, mark.region]));
    Object.assign(byId("save-finding"), { hidden: !(study && mark && this.#may.Write), disabled: isSaved, textContent: isSaved ? "Saved" : "Save this finding…" });

    const list = byId("finding-list");
    const focused = [...list.querySelectorAll("button")].findIndex((each) => each === document.activeElement);
    const failure = this.#failure && element("li", {}, notice("error", this.#failure.message, button("Try again", () => this.#load())));
    fill(list, failure, this.#findings.map((finding) => this.#row(finding)));
    list.querySelectorAll("button")[focused]?.focus();
    byId("findings").hidden = !list.children.length;
  }

  /** @param {Finding} finding */
  #row(finding) {
    const { ID, Instance, Frame, Region } = finding;
    const search = button("Search with it", () => this.#searchWith(finding));
    search.ariaPressed = String(ID === this.#query.searched);
    const buttons = findingButtons(finding, this.#may, (isErased) => {
      if (isErased) this.#erased(finding);
      this.#load();
    });
    return element("li.finding", {}, closeUp({ instance: Instance, frame: Frame }, Region), findingTitles(finding, this.#query.named), search, buttons);
  }
}
