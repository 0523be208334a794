// Tells of diagnoses that are being edited but are out of sight, and opens them again.

import { button, byId, element, fill, notice } from "../dom.js";
import { ageAndSex, date, description, joined } from "../format.js";

/** @import { DiagnosisEditor } from "./editor.js" */

const bar = /** @type {HTMLElement} */ (byId("bar"));
const dialog = element("dialog", { id: "unsaved-dialog", ariaLabel: "Unsaved diagnosis" });
const list = element("div", { id: "unsaved", role: "status" });
bar.append(list);
document.body.append(dialog);

/** @param {{ Tags: any }} result */
const caseOf = ({ Tags }) => joined(description(Tags), ageAndSex(Tags), date(Tags.StudyDate));

/**
 * Tells that restoring or erasing has failed for a case that the reader has left.
 * @param {{ Tags: any }} result
 * @param {string} problem
 */
export function tellOfFailure(result, problem) {
  const told = notice("error", `The diagnosis for ${caseOf(result)}: ${problem}`, button("Dismiss", () => told.remove()));
  bar.append(Object.assign(told, { role: "alert" }));
}

/**
 * @param {DiagnosisEditor[]} editors Those that are out of sight
 * @param {() => void} closed Called when one that was opened here is out of sight again
 */
export function showUnsaved(editors, closed) {
  if (dialog.open && !editors.some(({ form }) => dialog.contains(form))) dialog.close();
  dialog.onclose = () => {
    if (!dialog.open) dialog.replaceChildren();
    closed();
  };
  /** @param {DiagnosisEditor} editor */
  const open = (editor) => {
    // Its case may no longer be among the results.
    fill(dialog, element("p.muted", {}, caseOf(editor.result)), editor.form).showModal();
    editor.focus();
  };
  const lines = editors.filter((editor) => editor.warning || editor.isUnsaved).map((editor) => {
    const state = editor.isSaving ? "Saving…" : editor.warning || "Not saved yet.";
    return notice(editor.warning ? "error" : "warning", `Your diagnosis for ${caseOf(editor.result)}: ${state}`, button("Open it", () => open(editor)));
  });
  fill(list, lines).hidden = !lines.length;
}
