// A case's diagnosis and reports: reading them, recording one, and going back to an earlier one.

import { isOutage } from "../api.js";
import { button, byId, element, fill, notice } from "../dom.js";
import { date, joined, moment, readLabels } from "../format.js";
import { load, retryFailed } from "../loading.js";
import { permissions } from "../permissions.js";
import { search, state, watchState } from "../state.js";
import { writtenTags } from "../studies.js";
import { EMPTY, erase, isEmpty, read, restore } from "./diagnoses.js";
import { DiagnosisEditor } from "./editor.js";
import { showUnsaved, tellOfFailure } from "./unsaved.js";
import { authorship, earlierVersions, eraser } from "./versions.js";

/** @import { Found } from "./diagnoses.js" */
/** @import { Note } from "../findings/requests.js" */
/** @import { Result, Tags } from "../types.js" */

/** @param {string | null} [text] */
const warning = (text) => text && Object.assign(notice("error", text), { role: "alert" });

export class Report {
  #root = byId("report");
  /** @type {Result | null} */
  #result = null;
  #names = false;
  #may = { Write: false, Erase: false };
  /** By study, so that a step to another case loses nothing. */
  #editors = new Map();
  /** Counts the readings, of which only the last is shown. */
  #readings = 0;
  /** What is drawn, so that the same again leaves the focus and the scroll position alone. */
  #drawn = "";
  #takesFocus = false;
  #saved;

  /** @param {(result: Result) => void} saved */
  constructor(saved) {
    this.#saved = saved;
    addEventListener("beforeunload", (event) => [...this.#editors.values()].some((editor) => editor.isUnsaved) && event.preventDefault());
    // Another tab may have changed it.
    document.addEventListener("visibilitychange", () => document.hidden || this.refresh());
    watchState(() => this.#tellOfUnsaved());
  }

  /** @param {Result} result @param {boolean} names */
  show(result, names) {
    this.#result = result;
    this.#names = names;
    this.#drawn = "";
    this.#takesFocus = false;
    this.#tellOfUnsaved();
    if (this.#editor) return this.#edit();
    fill(this.#root, isEmpty(result.Diagnosis) ? [element("h2", {}, "Diagnosis"), element("p.muted", {}, "Loading…")] : this.#content(result.Diagnosis));
    return this.#load();
  }

  /** Reads the open case again, when the search has just done so for the cards. */
  refresh() {
    if (this.#result && !this.#editor) this.#load({ checksCard: false });
  }

  close() {
    this.#result = null;
    this.#root.replaceChildren();
    this.#tellOfUnsaved();
  }

  get #editor() {
    return this.#editors.get(this.#result?.Study);
  }

  #load({ checksCard = true } = {}) {
    const [result, reading] = [this.#result, ++this.#readings];
    if (!result) return;
    return load(() => Promise.all([read(result), permissions()]), {
      wanted: () => this.#result === result && reading === this.#readings && !this.#editor,
      done: ([found, may]) => {
        this.#may = may;
        if (checksCard && !agrees(result.Diagnosis, found.record?.Masked ?? EMPTY)) this.#updateCard(result, found);
        if (this.#drawn === this.#spelled(found)) return;
        const edit = this.#read(found);
        if (this.#takesFocus) edit.focus();
        this.#takesFocus = false;
      },
      failed: (error) => {
        this.#drawn = "";
        fill(this.#root, notice("error", error.message, button("Try again", retryFailed)));
      },
    });
  }

  /** @param {Found} found */
  #spelled({ record, versions }) {
    return JSON.stringify([record, versions, this.#result?.Diagnosis.ReadLabels]);
  }

  #tellOfUnsaved() {
    const outOfSight = [...this.#editors.values()].filter((editor) => editor !== this.#editor || state.status);
    showUnsaved(outOfSight, () => this.#editor && !this.#root.contains(this.#editor.form) && this.#edit());
  }

  /** @param {Partial<Note>} diagnosis @param {boolean | number} [hasReports] */
  #content(diagnosis, hasReports = false) {
    const { Labels = [], Text = "" } = diagnosis ?? {};
    const read = readLabels({ Labels, ReadLabels: this.#result?.Diagnosis.ReadLabels });
    return [
      element("h2", {}, "Diagnosis"),
      Labels.length > 0 && element("ul.labels", {}, Labels.map((label) => element("li", {}, label))),
      read.length > 0 && element("p.from-report", {}, element("span.muted", {}, "Read from the report by a program: "), read.join(" · ")),
      Text && element("p.text", {}, Text),
      !Labels.length && !Text && element("p.muted", {}, hasReports ? "No note has been recorded." : "None has been recorded."),
    ];
  }

  /** @param {Found} found @param {string | null} [problem] */
  #read({ record, versions, tag }, problem) {
    const [result, found, given] = [/** @type {Result} */ (this.#result), { record, versions, tag }, record?.Sources.Given];
    const { Write, Erase } = this.#may;
    this.#drawn = this.#spelled(found);
    const reports = (this.#names ? record?.Reports : record?.MaskedReports) ?? [];
    const edit = button(isEmpty(given ?? EMPTY) ? "Record a diagnosis" : "Edit the diagnosis", () => this.#begin(result, found));
    fill(this.#root,
      this.#content({ Labels: (this.#names ? record : record?.Masked)?.Labels, Text: this.#names ? given?.Text : record?.MaskedNote }, reports.length),
      authorship(versions),
      warning(problem),
      (Write || Erase) && element("div.row", {}, Write && edit, Erase && eraser(versions, () => this.#change(result, found, () => erase(result, found)))),
      earlierVersions(versions, this.#names, Write && ((version) => this.#change(result, found, () => restore(result, found, version)))),
      reports.map(reportSection),
      this.#facts(result));
    return edit;
  }

  /** @param {Result} result */
  #facts(result) {
    const list = element("dl");
    const show = (/** @type {Tags} */ tags) => {
      const facts = { Study: tags.StudyDescription, Series: tags.SeriesDescription, "Body part": tags.BodyPartExamined, Date: date(tags.StudyDate), Accession: tags.AccessionNumber };
      const rows = Object.entries(facts).flatMap(([name, value]) => (value ? [element("dt", {}, name), element("dd", {}, value)] : []));
      fill(list, rows).hidden = !rows.length;
    };
    show(result.Tags);
    if (this.#names) writtenTags(result).then(show);
    return list;
  }

  /** @param {Result} result @param {Found} found */
  #begin(result, found) {
    const editor = new DiagnosisEditor(result, found, {
      saved: (now) => this.#updateCard(result, now),
      changed: () => this.#tellOfUnsaved(),
      closed: () => {
        const [isShown, hasFocus] = [editor === this.#editor, editor.form.contains(document.activeElement)];
        this.#editors.delete(result.Study);
        this.#tellOfUnsaved();
        editor.form.inert = true;
        if (!isShown) return;
        this.#takesFocus = hasFocus;
        this.#load();
      },
    });
    this.#editors.set(result.Study, editor);
    this.#edit();
    editor.focus();
  }

  #edit() {
    const { form, found: { record } } = this.#editor;
    this.#drawn = "";
    fill(this.#root, form, ((this.#names ? record?.Reports : record?.MaskedReports) ?? []).map(reportSection));
  }

  /**
   * Restores or erases. If the diagnosis has changed meanwhile, it is shown as it is now.
   * @param {Result} result
   * @param {Found} found
   * @param {() => Promise<Found>} act
   */
  async #change(result, found, act) {
    for (const each of this.#root.querySelectorAll("button")) each.disabled = true;
    let problem;
    const now = await act().catch(async (error) => {
      const seen = await read(result).catch(() => found);
      problem = error.code === "Changed" ? "This diagnosis was changed meanwhile, so nothing was done. This is what it says now." : error.message;
      if (isOutage(error)) problem = seen.tag === found.tag ? `This may not have been done. ${error.message}` : null;
      return seen;
    });
    this.#updateCard(result, now);
    if (this.#result?.Study === result.Study && !this.#editor) this.#read(now, problem).focus();
    else if (problem) tellOfFailure(result, problem);
  }

  /** @param {Result} result @param {Found} found */
  #updateCard(result, found) {
    // A later search has a result of its own for the same case.
    for (const each of new Set([result, ...(search?.results ?? []).filter(({ Study }) => Study === result.Study)])) {
      const { ReadLabels, Normal } = each.Diagnosis;
      each.Diagnosis = { ...(found.record?.Masked ?? EMPTY), ReadLabels, Normal };
      this.#saved(each);
    }
    search?.refresh();
  }
}

/** Whether a card's labels and excerpt are still those of the whole diagnosis. @param {Note} card @param {Note} whole */
function agrees(card, whole) {
  const [excerpt, text] = [card, whole].map(({ Text }) => Text.replace(/[\s…]/g, ""));
  return String(card.Labels) === String(whole.Labels) && (excerpt ? text.includes(excerpt) : !text);
}

/** @type {Record<string, string>} */
const SOURCES = { SR: "Structured report", PDF: "PDF in the study" };

/** @param {Tags & { Codes: Tags[] }} given */
function reportSection({ Source, Status, Issued, Author, Text, Codes }) {
  const signed = joined(Issued && moment(Issued), Author, SOURCES[Source]);
  return element("section.sent-report", {},
    element("h2", {}, "Report", Status && element(`span.report-status.${Status.toLowerCase()}`, {}, Status)),
    signed && element("p.muted", {}, signed),
    Text && element("p.text", {}, Text),
    Codes.length > 0 && element("ul.codes", {}, Codes.map(({ System, Code, Meaning }) =>
      element("li", {}, Meaning, " ", element("span.muted", { title: System }, joined(Code, !/[:/]/.test(System) && System))))));
}
