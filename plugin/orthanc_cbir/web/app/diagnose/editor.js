// The form for one case's diagnosis. It holds the reader's text until that is saved or cancelled, wherever they go meanwhile.

import { isOutage } from "../api.js";
import { button, element, fill, notice } from "../dom.js";
import { labelsIn, noteOf } from "../format.js";
import { EMPTY, isSameNote, read, write } from "./diagnoses.js";

/** @import { Note } from "../findings/requests.js" */
/** @typedef {{ record: any, versions: any[], tag: string }} Found What `read` gives */
/**
 * @typedef {object} Listener
 * @property {(found: Found) => void} saved
 * @property {() => void} closed
 * @property {() => void} changed Told when `warning` may have changed
 */

export class DiagnosisEditor {
  /** What the reader must be told even if they have moved on. Empty if nothing. */
  warning = "";
  #labels = element("input", { autocomplete: "off" });
  #text = element("textarea", { rows: 9 });
  #told = element("div", { tabIndex: -1 });
  #save = element("button.primary", {}, "Save");
  #cancel = button("Cancel", () => this.#listener.closed());
  /** Notes that were sent, of which one may be stored though no answer came. @type {Note[]} */
  #unanswered = [];
  #listener;

  /**
   * @param {any} result
   * @param {Found} found
   * @param {Listener} listener
   */
  constructor(result, found, listener) {
    this.result = result;
    this.found = found;
    this.#listener = listener;
    this.#labels.value = this.#stored.Labels.join("; ");
    this.#labels.setAttribute("list", "labels");
    this.#text.value = this.#stored.Text;
    const hasOthers = Boolean(found.record?.Reports.length || found.record?.Sources.OrthancLabels.length);
    this.form = element("form.diagnosis-form", { onsubmit: (/** @type {Event} */ event) => this.#submit(event) },
      element("h2", {}, "Diagnosis"),
      this.#told,
      element("label", {}, "Labels, with ; between them", this.#labels),
      element("label", {}, "Text", this.#text),
      hasOthers && element("p.muted", {}, "Reports, and labels stored in Orthanc, stay as they are."),
      element("div.row", {}, this.#save, this.#cancel));
  }

  get isSaving() {
    return this.#cancel.disabled;
  }

  get isUnsaved() {
    return !isSameNote(this.#note, this.#stored);
  }

  focus() {
    (this.warning ? this.#told : this.#labels).focus();
  }

  /** @returns {Note} */
  get #stored() {
    return this.found.record?.Sources.Given ?? EMPTY;
  }

  /** @returns {Note} */
  get #note() {
    // A label may itself hold a semicolon, so untouched ones are not split again.
    const { Labels } = this.#stored;
    return { Labels: this.#labels.value === Labels.join("; ") ? Labels : labelsIn(this.#labels.value), Text: this.#text.value.trim() };
  }

  /** @param {Event} event */
  #submit(event) {
    event.preventDefault();
    // After a conflict only its own button saves, so that no second Enter passes over it.
    if (!this.#save.hidden) this.#send();
  }

  async #send() {
    if (this.isSaving) return;
    const note = this.#note;
    this.#tell("");
    this.#setSaving(true);
    try {
      const { State, Reason } = await this.#write(note);
      await this.#afterSaving(note, State, Reason);
    } catch (error) {
      this.#explain(/** @type {Error & { code: string }} */ (error));
    }
    this.#setSaving(false);
  }

  /**
   * Writes, and after a failure looks at what is stored, which may be this very note or an earlier try.
   * @param {Note} note
   * @returns {Promise<{ State: string, Reason?: string }>}
   */
  async #write(note) {
    try {
      const { tag, ...written } = await write(this.result, this.found, note);
      this.found = { ...this.found, tag };
      return written;
    } catch (error) {
      if (!isOutage(error) && /** @type {any} */ (error).code !== "Changed") throw error;
      if (isOutage(error)) this.#unanswered.push(note);
      const now = await read(this.result).catch((unread) => Promise.reject(isOutage(error) ? error : unread));
      const stored = now.record?.Sources.Given ?? EMPTY;
      const isOurs = [note, ...this.#unanswered].some((sent) => isSameNote(sent, stored));
      if (isOutage(error) && !isSameNote(note, stored)) throw error;
      const hasMoved = now.tag !== this.found.tag;
      this.found = now;
      if (isSameNote(note, stored)) return { State: "Shown" };
      if (isOurs && hasMoved) return this.#write(note);
      throw error;
    }
  }

  /**
   * @param {Note} note
   * @param {string} state
   * @param {string} [reason]
   */
  async #afterSaving(note, state, reason) {
    this.#unanswered = [];
    const found = state === "Shown" && (await read(this.result).catch(() => null));
    // A colleague's later version must not pass for seen, so the tag of our own is kept.
    const record = { Reports: [], ...this.found.record, Sources: { OrthancLabels: [], ...this.found.record?.Sources, Given: { ...this.#stored, ...note } } };
    this.found = { ...this.found, record };
    if (found) this.#listener.saved(found);
    if (this.isUnsaved) return this.#tell("Saved, except for what you typed meanwhile. Save again to keep that too.", "warning");
    if (state === "Shown") return this.#listener.closed();
    const why = state === "Waiting" ? "the study is no longer in the archive. It will be shown if the study comes back" : `it is withheld. ${reason}`;
    this.#cancel.textContent = "Close";
    return this.#tell(`Saved, but ${why}.`, "warning");
  }

  /** @param {Error & { code: string }} error */
  #explain(error) {
    if (isOutage(error)) return this.#tell(`This may not have been saved. ${error.message} Save again to make sure.`);
    if (error.code !== "Changed") return this.#tell(`Not saved. ${error.message}`);
    const [current] = this.found.versions;
    const replace = button("Save over it", () => this.#send(), ".danger");
    this.#tell(`Not saved. This diagnosis was changed meanwhile${current?.Author ? ` by ${current.Author}` : ""}. It now says: ${noteOf(current?.Masked) || "nothing"}.`, "error", replace);
    this.#save.hidden = true;
  }

  /**
   * @param {string} text
   * @param {HTMLElement[]} actions
   */
  #tell(text, kind = "error", ...actions) {
    this.warning = text;
    this.#save.hidden = false;
    fill(this.#told, text && Object.assign(notice(kind, text, ...actions), { role: "alert" }));
    // Whoever is typing keeps their place.
    if (text && document.activeElement !== this.#text && kind === "error") this.#told.focus();
  }

  /** A request that is under way cannot be called back, so Cancel waits for it. @param {boolean} saving */
  #setSaving(saving) {
    this.#cancel.disabled = saving;
    Object.assign(this.#save, { ariaBusy: String(saving), textContent: saving ? "Saving…" : "Save" });
    this.#listener.changed();
  }
}
