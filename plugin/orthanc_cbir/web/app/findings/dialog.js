// The dialog that saves, changes or erases a finding. It stays open until that is done, so that no failure goes unseen.

import { isOutage } from "../api.js";
import { isSameNote } from "../diagnose/diagnoses.js";
import { button, byId, element, fill, notice } from "../dom.js";
import { labelsIn, noteOf } from "../format.js";
import { change, erase, read, save } from "./requests.js";

/** @typedef {import("./requests.js").Finding} Finding */
/** @typedef {import("./requests.js").Note} Note */

const dialog = /** @type {HTMLDialogElement} */ (byId("finding-dialog"));
addEventListener("beforeunload", (event) => dialog.querySelector("form[data-typed]") && event.preventDefault());

/**
 * @param {import("./requests.js").Mark} mark
 * @param {string[]} [labels] Those to start with
 * @returns {Promise<boolean>} Whether it was saved
 */
export function askToSave(mark, labels = []) {
  const { fields, note } = noteFields({ Labels: labels, Text: "" });
  const purpose = element("p.muted", {}, "Later searches will find it. With a label, it also teaches where that label shows in other cases.");
  /** The first note that may have been stored. Sent again, it makes no second finding. @type {Note | null} */
  let first = null;
  /** @type {ReturnType<typeof changer> | null} */
  let amend = null;
  /** @param {Note} wanted */
  const write = async (wanted) => {
    if (amend) return amend(wanted);
    const sent = (first ??= wanted);
    const { ID } = await save(mark, sent).catch((error) => {
      if (!isOutage(error)) first = null;
      throw error;
    });
    if (isSameNote(sent, wanted)) return null;
    amend = changer(await read(ID));
    return amend(wanted);
  };
  return ask("Save this finding", [purpose, ...fields], element("button.primary", {}, "Save"), saving(note, write));
}

/**
 * @param {Finding} finding
 * @returns {Promise<boolean>} Whether it was changed
 */
export function askToChange(finding) {
  const { fields, note } = noteFields(finding);
  const act = saving(note, changer(finding));
  return ask("Change this finding", fields, element("button.primary", {}, "Save"), act);
}

/**
 * @param {Finding} finding
 * @returns {Promise<boolean>} Whether it was erased
 */
export function askToErase(finding) {
  const said = noteOf(finding.Masked);
  const content = [said && element("p", {}, said), element("p.muted", {}, "Its earlier versions go too. This cannot be undone.")];
  let seen = finding;
  const act = () => erase(seen).catch(async (error) => {
    // An earlier try, whose answer was lost, may have erased it.
    if (error.status === 404) return;
    if (error.code !== "Changed") throw error;
    seen = await read(seen.ID);
    throw changedMeanwhile(seen, "Nothing was erased.");
  });
  return ask("Erase this finding?", content, element("button.danger", {}, "Erase for good"), act, true);
}

/** @param {Note} written */
function noteFields({ Labels, Text }) {
  const labels = element("input", { value: Labels.join("; "), autocomplete: "off" });
  const text = element("textarea", { value: Text, rows: 4 });
  labels.setAttribute("list", "labels");
  return {
    fields: [element("label", {}, "Labels, with ; between them", labels), element("label", {}, "Text", text)],
    // A label may itself hold a semicolon, so untouched ones are not split again.
    note: () => ({ Labels: labels.value === Labels.join("; ") ? Labels : labelsIn(labels.value), Text: text.value.trim() }),
  };
}

/**
 * Gives what writes the fields' note. It fails if the reader has typed on meanwhile, so that the dialog stays.
 * @param {() => Note} note
 * @param {(note: Note) => Promise<unknown>} write
 */
function saving(note, write) {
  return async () => {
    const sent = note();
    await write(sent);
    if (!isSameNote(sent, note())) throw new Error("Saved, except for what you typed meanwhile. Save again to keep that too.");
  };
}

/**
 * Gives what changes the version that the reader has seen. A newer one makes it fail, unless that is their own.
 * @param {Finding} finding
 */
function changer(finding) {
  let seen = finding;
  /** @type {Note[]} */
  const sent = [];
  /** @type {(note: Note) => Promise<unknown>} */
  const write = (note) => {
    sent.push(note);
    return change(seen, note).catch(async (error) => {
      if (error.code !== "Changed") throw error;
      seen = await read(seen.ID);
      if (isSameNote(seen, note)) return null;
      if (sent.some((own) => isSameNote(own, seen))) return write(note);
      throw changedMeanwhile(seen, "Save again to replace that.");
    });
  };
  return write;
}

/** @type {(now: Finding, advice: string) => Error} */
const changedMeanwhile = (now, advice) => new Error(`This finding was changed meanwhile. It now says: ${noteOf(now.Masked) || "nothing"}. ${advice}`);

/**
 * @param {string} title
 * @param {(HTMLElement | string)[]} content
 * @param {HTMLButtonElement} confirm
 * @param {() => Promise<unknown>} act
 * @param {boolean} startsOnCancel
 * @returns {Promise<boolean>} Whether the action was done
 */
function ask(title, content, confirm, act, startsOnCancel = false) {
  const cancel = Object.assign(button("Cancel", () => dialog.close()), { autofocus: startsOnCancel });
  const problem = element("div", { role: "alert" });
  const controls = element("fieldset", {}, ...content, problem, element("div.row", {}, confirm, cancel));
  const form = element("form", {}, element("h2", { id: "finding-title" }, title), controls);
  return new Promise((resolve) => {
    form.onsubmit = async (/** @type {Event} */ event) => {
      event.preventDefault();
      if (cancel.disabled) return undefined;
      cancel.disabled = true;
      confirm.ariaBusy = "true";
      const failure = await act().then(() => null, (error) => error);
      cancel.disabled = false;
      confirm.ariaBusy = "false";
      if (!failure) return dialog.close("done");
      fill(problem, notice("error", isOutage(failure) ? `This may not have been done. ${failure.message} Try again to make sure.` : failure.message));
      // A second Enter must not pass over the warning.
      Object.assign(problem, { tabIndex: -1 }).focus();
    };
    dialog.onclose = () => {
      // The event comes late, by when the dialog may be asking something else.
      if (dialog.open) return;
      // A request that is under way cannot be called back.
      if (cancel.disabled) return dialog.showModal();
      dialog.replaceChildren();
      resolve(dialog.returnValue === "done");
    };
    dialog.oncancel = (event) => {
      if (cancel.disabled || "typed" in form.dataset) event.preventDefault();
    };
    form.oninput = () => (form.dataset.typed = "");
    dialog.returnValue = "";
    fill(dialog, form).showModal();
  });
}
