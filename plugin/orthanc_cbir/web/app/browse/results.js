// The cards, one for each case.

import { selectBox } from "../cohort/bar.js";
import { writtenDiagnosis } from "../diagnose/diagnoses.js";
import { button, byId, element, fill, highlighted } from "../dom.js";
import { wholeNote } from "../findings/requests.js";
import { ageAndSex, date, description, joined, noteOf, number, readLabels } from "../format.js";
import { nameOf, writtenTags } from "../studies.js";
import { pinButton } from "../takeaway/pins.js";
import { matchPictures, slicePictures } from "./pictures.js";
import { normalLine } from "./reasons.js";
import { MOST_RESULTS } from "./search.js";

/** @import { Search } from "./search.js" */
/** @import { Excerpt } from "../diagnose/diagnoses.js" */
/** @import { Note } from "../findings/requests.js" */
/** @import { Result, Tags } from "../types.js" */

/**
 * Rewrites those words that masking changes, on the card that has this `name`.
 * @param {Element} name
 * @param {{ Tags: Tags, Diagnosis: Excerpt, FindingNote?: Note | null }} given
 */
function describe(name, { Tags, Diagnosis, FindingNote }) {
  const texts = { ".note": noteOf(FindingNote), ".what": description(Tags), ".diagnosis": Diagnosis.Labels.join(" · ") };
  for (const [selector, text] of Object.entries(texts)) {
    const part = text && name.parentElement?.querySelector(selector);
    if (part) Object.assign(part, { textContent: text }, part.hasAttribute("title") && { title: text });
  }
  const excerpt = Diagnosis.Text && name.parentElement?.querySelector(".excerpt");
  if (excerpt) fill(excerpt, highlighted(Diagnosis.Text, Diagnosis.Highlights));
}

export class Results {
  #list = byId("results");
  /** @type {Search | null} */
  #search = null;
  #names = false;
  #canReject = false;
  /** The diagnosis that each result's card was drawn with. */
  #drawnWith = new WeakMap();
  #actions;
  #ending;
  #naming;

  /**
   * @param {{ open: (result: Result) => void, judge: (result: Result, kind: string) => void }} actions
   */
  constructor(actions) {
    this.#actions = actions;
    const root = byId("scroller");
    /** @param {IntersectionObserverEntry[]} entries */
    const nearEnd = (entries) => entries.at(-1)?.isIntersecting && !this.#search?.failure && this.#search?.extend();
    this.#ending = new IntersectionObserver(nearEnd, { root, rootMargin: "600px" });
    this.#naming = new IntersectionObserver((entries) => this.#name(entries), { root, rootMargin: "200px" });
    this.#list.onkeydown = (event) => this.#onKey(event);
  }

  /** The old cards stay, dimmed, until the new ones come. */
  wait() {
    this.#list.ariaBusy = "true";
    this.#ending.disconnect();
  }

  /** @param {Search | null} search @param {{ canReject: boolean }} options */
  show(search, { canReject }) {
    const list = this.#list;
    const focused = this.#focusedPlace();
    const results = search?.results ?? [];
    const fresh = search !== this.#search;
    if (fresh) {
      list.replaceChildren();
      this.#naming.disconnect();
      byId("scroller").scrollTop = 0;
    }
    this.#search = search;
    this.#canReject = canReject;
    list.ariaBusy = "false";
    list.classList.toggle("marked", Boolean(search?.marked));
    list.append(...results.slice(list.children.length).map((result) => this.#card(result)));
    for (const result of results) if (this.#drawnWith.get(result) !== result.Diagnosis) this.redraw(result);
    this.#setFarApart();
    if (fresh && focused >= 0) this.focus(0);
    const loading = results.length && search?.more && !search.failure;
    const capped = results.length >= MOST_RESULTS ? `These are the first ${number(MOST_RESULTS)} cases. A filter brings others up.` : "";
    byId("end").textContent = loading ? "Loading more…" : capped;
    // Observing anew reports the end at once if it is still in sight.
    this.#ending.disconnect();
    if (loading) this.#ending.observe(byId("end"));
  }

  /** @param {boolean} shown */
  showNames(shown) {
    this.#names = shown;
    this.#naming.disconnect();
    for (const line of this.#list.querySelectorAll(".name")) {
      const result = this.#resultOf(line);
      if (!shown && result) describe(line, result);
      line.textContent = "";
      line.toggleAttribute("hidden", !shown);
      if (shown) this.#naming.observe(line);
    }
  }

  /** @param {Result} result */
  redraw(result) {
    const place = this.#search?.results.indexOf(result) ?? -1;
    const hadFocus = place === this.#focusedPlace();
    this.#list.children[place]?.replaceWith(this.#card(result));
    if (hadFocus) this.focus(place);
    this.#setFarApart();
  }

  /** @param {number} place */
  focus(place) {
    const card = this.#list.children[place];
    card?.querySelector("button")?.focus({ preventScroll: true });
    card?.scrollIntoView({ block: "nearest" });
  }

  get focused() {
    return this.#search?.results[this.#focusedPlace()];
  }

  #focusedPlace() {
    return [...this.#list.children].findIndex((card) => card.contains(document.activeElement));
  }

  /** The far cases that follow the last close one begin a row of their own. */
  #setFarApart() {
    const cards = [...this.#list.children];
    const first = cards.findLastIndex((card) => !card.classList.contains("far")) + 1;
    cards.forEach((card, place) => card.classList.toggle("first-far", place === first));
  }

  /** @param {Result} result */
  #card(result) {
    const { Tags, Diagnosis, FindingNote } = result;
    this.#drawnWith.set(result, Diagnosis);
    const name = element("span.name", { hidden: !this.#names });
    if (this.#names) this.#naming.observe(name);
    const labels = Diagnosis.Labels.join(" · ");
    const read = readLabels(Diagnosis).join(" · ");
    const noted = noteOf(FindingNote);
    const open = fill(
      button("", () => this.#actions.open(result), ".open"),
      this.#search?.marked ? matchPictures(result) : slicePictures(result),
      result.SamePatient && element("span.badge", {}, "Same patient"),
      result.Close === false && element("span.badge.far", { title: "Less like the query than this archive’s images usually are like their neighbours" }, "Not close"),
      element("span.what", { title: description(Tags) }, description(Tags) || "No description"),
      name,
      element("span.muted", {}, joined(ageAndSex(Tags), date(Tags.StudyDate))),
      noted && element("span.note", { title: noted }, noted),
      labels && element("span.diagnosis", { title: labels }, labels),
      this.#search && normalLine(result, this.#search),
      read && element("span.read", { title: `Read from the report by a program: ${read}` }, element("span.muted", {}, "From the report: "), read),
      Diagnosis.Text && element("span.excerpt", {}, highlighted(Diagnosis.Text, Diagnosis.Highlights)),
    );
    /** @param {string} kind @param {string} label */
    const judge = (kind, label) => button(label, () => this.#actions.judge(result, kind), ".quiet");
    const verdicts = element("div.verdicts", {}, judge("More", "More like this"), this.#canReject && judge("Less", "Not like this"), pinButton(result));
    const card = element("li.card", {}, open, selectBox(result), verdicts);
    card.classList.toggle("far", result.Close === false);
    card.dataset.instance = result.Instance;
    return card;
  }

  /** @param {IntersectionObserverEntry[]} entries */
  #name(entries) {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      this.#naming.unobserve(target);
      const result = this.#resultOf(target);
      if (!result) continue;
      Promise.all([nameOf(result.Study), writtenTags(result), writtenDiagnosis(result), wholeNote(result, true)]).then(([name, Tags, Diagnosis, FindingNote]) => {
        if (!this.#names) return;
        target.textContent = name;
        describe(target, { Tags, Diagnosis, FindingNote });
      });
    }
  }

  /** @param {Element} part */
  #resultOf(part) {
    return this.#search?.results[[...this.#list.children].findIndex((card) => card.contains(part))];
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const across = getComputedStyle(this.#list).gridTemplateColumns.split(" ").length;
    /** @type {Record<string, number>} */
    const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across, Home: -Infinity, End: Infinity };
    if (!(event.key in steps)) return;
    event.preventDefault();
    this.focus(Math.min(Math.max(this.#focusedPlace() + steps[event.key], 0), this.#list.children.length - 1));
  }
}
