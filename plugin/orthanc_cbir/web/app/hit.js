// One case, beside the query.

import { byId, element, fill } from "./dom.js";
import { wholeNote } from "./findings/requests.js";
import { ageAndSex, date, description, joined, millimetres, noteOf } from "./format.js";
import { Report } from "./report.js";
import { sliceOf } from "./results.js";
import { nameOf, writtenTags } from "./studies.js";
import { pinButton } from "./takeaway/pins.js";
import { viewerLinks } from "./viewer-links.js";
import { sameSlice } from "./viewer/frame.js";
import { Viewer } from "./viewer/viewer.js";

export class HitPane {
  result = null;
  #names = false;

  /** `actions` has judge(result, kind), step(by), close(), diagnosed(result), moved() and returned() to the match. */
  constructor(actions) {
    this.viewer = new Viewer(byId("hit-viewer"), "Image of the similar case", {
      moved: () => {
        this.#offerMatch();
        actions.moved();
      },
    });
    this.report = new Report(actions.diagnosed);
    byId("hit-more").onclick = () => actions.judge(this.result, "More");
    byId("hit-less").onclick = () => actions.judge(this.result, "Less");
    byId("to-match").onclick = () => {
      this.viewer.open(sliceOf(this.result));
      actions.returned();
    };
    byId("previous").onclick = () => actions.step(-1);
    byId("next").onclick = () => actions.step(1);
    byId("close").onclick = actions.close;
  }

  show(result, search, { names, canReject }) {
    const changed = result !== this.result;
    const renamed = names !== this.#names;
    this.result = result;
    this.#names = names;
    byId("hit").hidden = byId("case").hidden = !result;
    if (!result) {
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
      this.#showMatch(result, search.marked);
      this.report.show(result, names);
    }
    if (!changed) return;
    fill(byId("hit-pin"), pinButton(result));
    this.viewer.open(sliceOf(result));
    this.viewer.setMarks(result.Region ? [{ slice: sliceOf(result), region: result.Region }] : []);
    this.#offerViewers(result);
  }

  async #offerViewers(result) {
    fill(byId("links"), []);
    const links = await viewerLinks(result);
    if (this.result === result && links.length) fill(byId("links"), element("span.muted", {}, "Open in"), links);
  }

  #offerMatch() {
    const { slice } = this.viewer;
    byId("to-match").hidden = !slice || (!this.result.Region && sameSlice(slice, sliceOf(this.result)));
  }

  async #showMatch(result, marked) {
    const { Finding, Region, SizeMm } = result;
    const what = Finding ? "Saved finding" : Region ? "Best match" : "No good match for the mark";
    const show = (note) => fill(byId("match"), element("h2", {}, joined(what, millimetres(SizeMm, !Finding))), noteOf(note) && element("p", {}, noteOf(note)));
    show(result.FindingNote).hidden = !marked && !Region;
    const names = this.#names;
    const whole = await wholeNote(result, names);
    if (names === this.#names && this.result === result) show(whole);
  }

  async #showHeading(result, knowsPatient) {
    const { Tags, Similarity, SamePatient } = result;
    const facts = joined(ageAndSex(Tags), date(Tags.StudyDate), Similarity !== null && `Similarity ${Similarity.toFixed(2)}`, result.Close === false && "Not close");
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
