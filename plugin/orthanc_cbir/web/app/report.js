// A case's diagnosis: reading it, and recording one.

import { request } from "./api.js";
import { button, byId, element, fill, notice } from "./dom.js";
import { date, labelsIn } from "./format.js";

const NONE = { record: null, tag: '"none"' };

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
    const { Labels, Text } = result.Diagnosis;
    if (!Labels.length && !Text) return this.#read(NONE);
    fill(this.#root, this.#content(result.Diagnosis));
    try {
      const found = await fetchRecord(result);
      if (this.#result === result) this.#read(found);
    } catch (error) {
      if (this.#result === result) fill(this.#root, notice("error", error.message, button("Try again", () => this.show(result, this.#names))));
    }
  }

  close() {
    this.#result = null;
    this.#root.replaceChildren();
  }

  #content(diagnosis) {
    const { Labels = [], Text = "" } = diagnosis ?? {};
    return [
      element("h2", {}, "Diagnosis"),
      Labels.length > 0 && element("ul.labels", {}, Labels.map((label) => element("li", {}, label))),
      Text && element("p.text", {}, Text),
      !Labels.length && !Text && element("p.muted", {}, "None has been recorded."),
    ];
  }

  #read({ record, tag }) {
    const given = record?.Sources.Given;
    const edit = button(given ? "Edit the diagnosis" : "Record a diagnosis", () => {
      const draft = { record, tag, labels: given?.Labels.join("; ") ?? "", text: given?.Text ?? "" };
      this.#drafts.set(this.#result.Study, draft);
      this.#edit(draft).focus();
    });
    const { Tags } = this.#result;
    const facts = { Study: Tags.StudyDescription, Series: Tags.SeriesDescription, "Body part": Tags.BodyPartExamined, Date: date(Tags.StudyDate), Accession: Tags.AccessionNumber };
    const rows = Object.entries(facts).flatMap(([name, value]) => (value ? [element("dt", {}, name), element("dd", {}, value)] : []));
    fill(this.#root, this.#content(this.#names ? record : record?.Masked), edit, rows.length > 0 && element("dl", {}, rows));
    return edit;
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
    const { Reports, OrthancLabels } = draft.record?.Sources ?? {};
    const form = element("form", {},
      element("h2", {}, "Diagnosis"),
      draft.problem && Object.assign(notice("error", draft.problem), { role: "alert" }),
      element("label", {}, "Labels, with ; between them", labels),
      element("label", {}, "Text", text),
      Boolean(Reports || OrthancLabels?.length) && element("p.muted", {}, "Reports and labels stored in Orthanc stay as they are."),
      element("div.row", {}, save, button("Cancel", cancel)));
    form.oninput = () => Object.assign(draft, { labels: labels.value, text: text.value, typed: true });
    form.onsubmit = (event) => {
      event.preventDefault();
      save.disabled = true;
      this.#save(result, draft);
    };
    fill(this.#root, form);
    return labels;
  }

  async #save(result, draft) {
    try {
      const found = await write(result, draft);
      this.#drafts.delete(result.Study);
      result.Diagnosis = found.record?.Masked ?? { Labels: [], Text: "" };
      this.#saved(result);
      if (this.#result === result) this.#read(found).focus();
    } catch (error) {
      draft.problem = error.code === "Changed" ? await explainChange(result, draft) : error.message;
      if (this.#result === result) this.#edit(draft).focus();
    }
  }
}

const routeOf = (result) => `cbir/diagnoses/${encodeURIComponent(result.Tags.StudyInstanceUID)}`;

async function fetchRecord(result) {
  try {
    const response = await request(routeOf(result));
    return { record: await response.json(), tag: response.headers.get("ETag") };
  } catch (error) {
    if (error.code === "NoDiagnosis") return NONE;
    throw error;
  }
}

async function write(result, { record, tag, labels, text }) {
  const { Given, Reports, OrthancLabels } = record?.Sources ?? {};
  // A label may itself hold a semicolon, so untouched ones are not split again.
  const Labels = labels === Given?.Labels.join("; ") ? Given.Labels : labelsIn(labels);
  const body = { Labels, Text: text.trim(), PatientID: Given?.PatientID };
  const erases = !Labels.length && !body.Text;
  await request(routeOf(result), { headers: { "If-Match": tag }, ...(erases ? { method: "DELETE" } : { method: "PUT", body }) });
  return erases && !Reports && !OrthancLabels?.length ? NONE : fetchRecord(result);
}

/** Takes in the other writer's version, so that a second Save replaces it knowingly. */
async function explainChange(result, draft) {
  try {
    Object.assign(draft, await fetchRecord(result));
  } catch (error) {
    return error.message;
  }
  const { Labels = [], Text = "" } = draft.record?.Masked ?? {};
  const theirs = [...Labels, Text].filter(Boolean).join("; ") || "nothing";
  return `Someone else has changed this diagnosis. It now says: ${theirs}. Save again to replace theirs.`;
}
