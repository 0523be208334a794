// One case, beside the query.

import { kindOf, normalLine, reasonAndDoubt, sliceOf, styledAs } from "../browse/reasons.js";
import { Report } from "../diagnose/report.js";
import { byId, element, fill } from "../dom.js";
import { wholeNote } from "../findings/requests.js";
import { ageAndSex, date, description, joined, millimetres, noteOf } from "../format.js";
import { nameOf, writtenTags } from "../studies.js";
import { pinButton } from "../takeaway/pins.js";
import { SeriesChoice } from "../viewer/series.js";
import { Viewer } from "../viewer/viewer.js";
import { CaseMarking } from "./marking.js";
import { viewerLinks } from "./viewer-links.js";

/** @import { Search } from "../browse/search.js" */
/** @import { Note } from "../findings/requests.js" */
/** @import { Result } from "../types.js" */

export class HitPane {
  /** @type {any} */
  result = null;
  /** @type {Search | null} */
  #search = null;
  #names = false;
  /** The open case's, when it was last drawn. @type {unknown} */
  #diagnosis = null;
  #marking;
  #series;

  /**
   * @param {{ judge: (result: Result, kind: string) => void, step: (by: number) => void, close: () => void, changed: (result: Result) => void, moved: () => void }} actions
   */
  constructor(actions) {
    this.viewer = new Viewer(byId("hit-viewer"), "Image of the similar case", {
      purpose: "mark it",
      mark: (region) => this.#marking.mark(region),
      moved: () => {
        this.#marking.update();
        this.#series.follow();
        actions.moved();
      },
    });
    this.#series = new SeriesChoice(byId("hit-series"), this.viewer, () => this.#series.follow());
    this.#marking = new CaseMarking(this.viewer, () => {
      this.#showReason(this.result);
      actions.changed(this.result);
      this.#search?.refresh();
    });
    this.report = new Report((result) => {
      if (result === this.result) this.#showReason(result);
      actions.changed(result);
    });
    byId("hit-more").onclick = () => actions.judge(this.example, "More");
    byId("hit-less").onclick = () => actions.judge(this.example, "Less");
    byId("previous").onclick = () => actions.step(-1);
    byId("next").onclick = () => actions.step(1);
    byId("close").onclick = actions.close;
  }

  /** The open case, with the reader's mark or the slice on the screen as its picture. */
  get inView() {
    return this.#marking.inView;
  }

  /** The open case as an example. A slice that was merely scrolled to says less than the card's picture. */
  get example() {
    return this.inView?.Region ? this.inView : this.result;
  }

  /** @param {Result | null} result @param {Search | null} search @param {{ names: boolean, canReject: boolean }} options */
  show(result, search, { names, canReject }) {
    const changed = result !== this.result;
    const renamed = names !== this.#names;
    const revised = result?.Diagnosis !== this.#diagnosis;
    this.result = result;
    this.#diagnosis = result?.Diagnosis;
    this.#search = search;
    this.#names = names;
    if (changed || renamed || revised) this.#marking.show(result, names);
    this.#series.list(result?.Study ?? null, names);
    byId("hit").hidden = byId("case").hidden = !result;
    if (!result || !search) {
      byId("hit-facts").textContent = byId("match").textContent = "";
      this.report.close();
      return this.viewer.close();
    }

    const place = search.results.indexOf(result);
    byId("rank").textContent = `${place + 1} of ${search.results.length}${search.more ? "+" : ""}`;
    byId("previous").disabled = place === 0;
    byId("next").disabled = place === search.results.length - 1 && !search.more;
    byId("hit-less").hidden = !canReject;
    if (changed || renamed) {
      this.#showHeading(result, search.knowsPatient);
      this.#showReason(result);
      this.report.show(result, names);
    } else if (revised) {
      this.#showReason(result);
      this.report.refresh();
    }
    if (!changed) return;
    fill(byId("hit-pin"), pinButton(result, () => this.inView));
    this.viewer.open(sliceOf(result));
    this.#offerViewers(result);
  }

  /** @param {Result} result */
  async #offerViewers(result) {
    fill(byId("links"), []);
    const links = await viewerLinks(result);
    if (this.result === result && links.length) fill(byId("links"), element("span.muted", {}, "Open in"), links);
  }

  /** @param {Result} result */
  async #showReason(result) {
    const { Finding, SizeMm } = result;
    const title = styledAs(kindOf(result), element("h2.reason", {}, joined(reasonAndDoubt(result, this.#search?.marked), millimetres(SizeMm, !Finding))));
    const show = (/** @type {Note | null} */ note) => fill(byId("match"), title, this.#search && normalLine(result, this.#search), noteOf(note) && element("p", {}, noteOf(note)));
    show(result.FindingNote);
    const names = this.#names;
    const whole = await wholeNote(result, names);
    if (names === this.#names && this.result === result) show(whole);
  }

  /** @param {Result} result @param {boolean} knowsPatient */
  async #showHeading(result, knowsPatient) {
    const { Tags, SamePatient } = result;
    const facts = joined(ageAndSex(Tags), date(Tags.StudyDate), result.Close === false && "Not close");
    const whose = SamePatient ? "Same patient" : knowsPatient && "Another patient";
    byId("hit-title").textContent = joined(whose, description(Tags));
    byId("hit-facts").textContent = facts;
    if (!this.#names) return;
    const [name, written] = await Promise.all([nameOf(result.Study), writtenTags(result)]);
    if (!this.#names || this.result !== result) return;
    byId("hit-title").textContent = joined(whose, description(written));
    byId("hit-facts").textContent = joined(name, facts);
  }
}
