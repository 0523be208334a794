// @ts-check
// The dialog that saves, changes or erases a finding. It stays open until that is done, so that no failure goes unseen.

import { button, byId, element, fill, notice } from "../dom.js";
import { labelsIn, noteOf } from "../format.js";
import { change, erase, read, save } from "./requests.js";

/** @typedef {import("./requests.js").Finding} Finding */
/** @typedef {import("./requests.js").Note} Note */

const dialog = /** @type {HTMLDialogElement} */ (byId("finding-dialog"));

/**
 * @param {import("./requests.js").Mark} mark
 * @returns {Promise<boolean>} Whether it was saved
 */
export function askToSave(mark) {
  const { fields, note } = noteFields({ Labels: [], Text: "" });
  const purpose = element("p.muted", {}, "Later searches will find it. Labels and text are optional.");
  return ask("Save this finding", [purpose, ...fields], element("button.primary", {}, "Save"), () => save(mark, note()));
}

/**
 * @param {Finding} finding
 * @returns {Promise<boolean>} Whether it was changed
 */
export function askToChange(finding) {
  const { fields, note } = noteFields(finding);
  const act = guarded(finding, (seen) => change(seen, note()), "Save again to replace theirs.");
  return ask("Change this finding", fields, element("button.primary", {}, "Save"), act);
}

/**
 * @param {Finding} finding
 * @returns {Promise<boolean>} Whether it was erased
 */
export function askToErase(finding) {
  const said = noteOf(finding.Masked);
  const content = [said && element("p", {}, said), element("p.muted", {}, "Its earlier versions go too. This cannot be undone.")];
  return ask("Erase this finding?", content, element("button.danger", {}, "Erase for good"), guarded(finding, erase, "Nothing was erased."), true);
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
 * An action on the version that the reader has seen. If there is a newer one, it fails and tells what that says.
 * @param {Finding} finding
 * @param {(seen: Finding) => Promise<unknown>} act
 * @param {string} advice
 */
function guarded(finding, act, advice) {
  let seen = finding;
  return () => act(seen).catch(async (error) => {
    if (error.code !== "Changed") throw error;
    seen = await read(seen.ID);
    throw new Error(`This finding was changed meanwhile. It now says: ${noteOf(seen.Masked) || "nothing"}. ${advice}`);
  });
}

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
      controls.disabled = true;
      const failure = await act().then(() => null, (error) => error);
      controls.disabled = false;
      if (!failure) return dialog.close("done");
      fill(problem, notice("error", failure.message));
      // A second Enter must not pass over the warning.
      Object.assign(problem, { tabIndex: -1 }).focus();
    };
    dialog.onclose = () => {
      // The event comes late, by when the dialog may be asking something else.
      if (dialog.open) return;
      // A request that is under way cannot be called back.
      if (controls.disabled) return dialog.showModal();
      dialog.replaceChildren();
      resolve(dialog.returnValue === "done");
    };
    dialog.oncancel = (event) => {
      if (controls.disabled) event.preventDefault();
    };
    dialog.returnValue = "";
    fill(dialog, form).showModal();
  });
}
