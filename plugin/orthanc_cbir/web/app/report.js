// A case's diagnosis and reports: reading them, recording one, and going back to an earlier one.

import { EMPTY, erase, isEmpty, read, restore, write } from "./diagnoses.js";
import { button, byId, element, fill, notice } from "./dom.js";
import { date, joined, moment, readLabels } from "./format.js";
import { writtenTags } from "./studies.js";
import { authorship, earlierVersions, eraser } from "./versions.js";

const warning = (text) => Boolean(text) && Object.assign(notice("error", text), { role: "alert" });

export class Report {
  #root = byId("report");
  #result = null;
  #names = false;
  /** Unsaved edits by study, so that a step to another case loses nothing. */
  #drafts = new Map();
  #saved;

  constructor(saved) {
    this.#saved = saved;
    addEventListener("beforeunload", (event) => [...this.#drafts.values()].some((draft) => draft.typed) && event.preventDefault());
  }

  async show(result, names) {
    this.#result = result;
    this.#names = names;
    if (this.#drafts.has(result.Study)) return this.#edit(this.#drafts.get(result.Study));
    fill(this.#root, this.#content(result.Diagnosis));
    try {
      const found = await read(result, !isEmpty(result.Diagnosis) || result.Diagnosis.Codes?.length > 0);
      if (this.#result === result && !this.#drafts.has(result.Study)) this.#read(found);
    } catch (error) {
      if (this.#result === result) fill(this.#root, notice("error", error.message, button("Try again", () => this.show(result, this.#names))));
    }
  }

  close() {
    this.#result = null;
    this.#root.replaceChildren();
  }

  #content(diagnosis, hasReports = false) {
    const { Labels = [], Text = "" } = diagnosis ?? {};
    const read = readLabels({ Labels, ReadLabels: this.#result.Diagnosis.ReadLabels });
    return [
      element("h2", {}, "Diagnosis"),
      Labels.length > 0 && element("ul.labels", {}, Labels.map((label) => element("li", {}, label))),
      read.length > 0 && element("p.from-report", {}, element("span.muted", {}, "Read from the report by a program: "), read.join(" · ")),
      Text && element("p.text", {}, Text),
      !Labels.length && !Text && element("p.muted", {}, hasReports ? "No note has been recorded." : "None has been recorded."),
    ];
  }

  #read({ record, versions, tag }, problem) {
    const [result, found, given] = [this.#result, { record, versions, tag }, record?.Sources.Given];
    const reports = (this.#names ? record?.Reports : record?.MaskedReports) ?? [];
    const edit = button(isEmpty(given ?? EMPTY) ? "Record a diagnosis" : "Edit the diagnosis", () => {
      const draft = { ...found, labels: given?.Labels.join("; ") ?? "", text: given?.Text ?? "" };
      this.#drafts.set(result.Study, draft);
      this.#edit(draft).focus();
    });
    fill(this.#root,
      this.#content({ Labels: (this.#names ? record : record?.Masked)?.Labels, Text: this.#names ? given?.Text : record?.MaskedNote }, reports.length),
      authorship(versions),
      warning(problem),
      element("div.row", {}, edit, eraser(versions, () => this.#change(result, found, () => erase(result, found)))),
      earlierVersions(versions, this.#names, (version) => this.#change(result, found, () => restore(result, found, version))),
      reports.map(reportSection),
      this.#facts(result));
    return edit;
  }

  #facts(result) {
    const list = element("dl");
    const show = (tags) => {
      const facts = { Study: tags.StudyDescription, Series: tags.SeriesDescription, "Body part": tags.BodyPartExamined, Date: date(tags.StudyDate), Accession: tags.AccessionNumber };
      const rows = Object.entries(facts).flatMap(([name, value]) => (value ? [element("dt", {}, name), element("dd", {}, value)] : []));
      fill(list, rows).hidden = !rows.length;
    };
    show(result.Tags);
    if (this.#names) writtenTags(result).then(show);
    return list;
  }

  #edit(draft) {
    const result = this.#result;
    const labels = element("input", { value: draft.labels, autocomplete: "off" });
    const text = element("textarea", { value: draft.text, rows: 9 });
    labels.setAttribute("list", "labels");
    const save = element("button.primary", {}, "Save");
    const cancel = () => {
      this.#drafts.delete(result.Study);
      this.#read(draft).focus();
    };
    const [Reports, OrthancLabels] = [draft.record?.Reports, draft.record?.Sources.OrthancLabels];
    const form = element("form", {},
      element("h2", {}, "Diagnosis"),
      warning(draft.problem),
      element("label", {}, "Labels, with ; between them", labels),
      element("label", {}, "Text", text),
      Boolean(Reports?.length || OrthancLabels?.length) && element("p.muted", {}, "Reports, and labels stored in Orthanc, stay as they are."),
      element("div.row", {}, save, button("Cancel", cancel)));
    const reports = (this.#names ? Reports : draft.record?.MaskedReports) ?? [];
    form.oninput = () => Object.assign(draft, { labels: labels.value, text: text.value, typed: true });
    form.onsubmit = (event) => {
      event.preventDefault();
      save.disabled = true;
      this.#save(result, draft);
    };
    fill(this.#root, form, reports.map(reportSection));
    return labels;
  }

  async #save(result, draft) {
    try {
      const found = await write(result, draft);
      this.#drafts.delete(result.Study);
      this.#changed(result, found);
    } catch (error) {
      draft.problem = error.code === "Changed" ? await explainChange(result, draft) : error.message;
      if (this.#result === result) this.#edit(draft).focus();
    }
  }

  /** Restores or erases. If another writer came first, their version is shown instead. */
  async #change(result, found, act) {
    for (const each of this.#root.querySelectorAll("button")) each.disabled = true;
    try {
      this.#changed(result, await act());
    } catch (error) {
      const theirs = error.code === "Changed" && (await read(result, Boolean(found.record)).catch(() => null));
      if (theirs) this.#changed(result, theirs, "Someone else has changed this diagnosis, so nothing was done. This is their version.");
      else if (this.#result === result) this.#read(found, error.message).focus();
    }
  }

  #changed(result, found, problem) {
    result.Diagnosis = { ...(found.record?.Masked ?? EMPTY), ReadLabels: result.Diagnosis.ReadLabels };
    this.#saved(result);
    if (this.#result === result) this.#read(found, problem).focus();
  }
}

const SOURCES = { SR: "Structured report", PDF: "PDF in the study" };

function reportSection({ Source, Status, Issued, Author, Text, Codes }) {
  const signed = joined(Issued && moment(Issued), Author, SOURCES[Source]);
  return element("section.sent-report", {},
    element("h2", {}, "Report", Status && element(`span.report-status.${Status.toLowerCase()}`, {}, Status)),
    signed && element("p.muted", {}, signed),
    Text && element("p.text", {}, Text),
    Codes.length > 0 && element("ul.codes", {}, Codes.map(({ System, Code, Meaning }) =>
      element("li", {}, Meaning, " ", element("span.muted", { title: System }, joined(Code, !/[:/]/.test(System) && System))))));
}

/** Takes in the other writer's version, so that a second Save replaces it knowingly. */
async function explainChange(result, draft) {
  try {
    Object.assign(draft, await read(result));
  } catch (error) {
    return error.message;
  }
  const { Labels = [], Text = "" } = draft.record?.Masked ?? {};
  const theirs = [...Labels, Text].filter(Boolean).join("; ") || "nothing";
  return `Someone else has changed this diagnosis. It now says: ${theirs}. Save again to replace theirs.`;
}
