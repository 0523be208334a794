// The dialog in which the selected cases are saved as a file or given a label, with its progress.

import { button, element, fill, notice } from "../dom.js";
import { counted, number } from "../format.js";
import { saveTable, saveZip } from "./files.js";
import { LABEL_PATTERN, mayLabel, setLabel } from "./label.js";

/** @import { Cohort, Member } from "./cohort.js" */
/** @import { Job } from "./job.js" */
/** @typedef {(members: Member[], job: Job) => Promise<string>} Way It resolves to what the user is told */

const TABLE = "Masked diagnoses, with the study date, accession number and UID that find each case again. Keep it in the hospital.";
const ZIP = "Each case’s key picture and a sheet of masked diagnoses, without dates or numbers. A program takes out names, and pictures with burnt-in text, and can miss some: check before you hand it out.";
const LABEL = "Sets it on each study, for all users to see. On some servers, labels decide who may see a study.";

/**
 * @param {Cohort} cohort
 * @param {() => void} closed
 */
export function openDialog(cohort, closed) {
  let running = new AbortController();
  const ways = element("fieldset", { hidden: Boolean(cohort.refusal) });
  const outcome = element("div", { role: "status" }, cohort.refusal && notice("error", cohort.refusal));
  const [bar, count] = [element("progress", { ariaLabel: "Progress" }), element("span.muted")];
  const close = () => dialog.close();
  const [canceller, closer] = [button("Cancel", () => running.abort()), button("Close", close)];
  const progress = element("div.row", { hidden: true }, bar, count, canceller);

  /** @param {Way} way */
  async function run(way) {
    const { signal } = (running = new AbortController());
    outcome.replaceChildren();
    [ways.disabled, progress.hidden, count.textContent] = [true, false, "Listing the cases…"];
    bar.removeAttribute("value");
    // The pressed button is disabled now, and keys would go to the page behind the dialog.
    canceller.focus();
    try {
      const members = await cohort.members(signal, (found) => (count.textContent = `Listing the cases: ${number(found)}`));
      /** @param {number} done */
      const advanced = (done) => {
        Object.assign(bar, { max: members.length, value: done });
        count.textContent = `${number(done)} of ${number(members.length)}`;
      };
      advanced(0);
      fill(outcome, notice("plain", await way(members, { signal, advanced })));
    } catch (error) {
      fill(outcome, error === signal.reason ? notice("plain", "Cancelled. Nothing was saved.") : notice("error", /** @type {Error} */ (error).message));
    }
    [ways.disabled, progress.hidden] = [false, true];
    closer.focus();
  }

  const name = element("input", { required: true, pattern: LABEL_PATTERN, size: 14, ariaLabel: "Label", title: "Up to 64 letters, digits, - and _" });
  const labelling = element("form", { hidden: true }, element("div.row", {}, name, element("button", {}, "Set Orthanc label")), element("p.muted", {}, LABEL));
  labelling.onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    run((members, job) => setLabel(name.value, members, job));
  };
  mayLabel().then((may) => (labelling.hidden = !may));
  fill(ways,
    element("div", {}, button("Save as CSV", () => run(saveTable)), element("p.muted", {}, TABLE)),
    element("div", {}, button("Save as ZIP", () => run(saveZip)), element("p.muted", {}, ZIP)),
    labelling);

  const title = `Take away ${cohort.selected === null ? "all the cases" : counted(cohort.selected, "case")}`;
  const dialog = element("dialog", { id: "cohort-dialog", ariaLabel: title });
  fill(dialog, element("div.row", {}, element("h2", {}, title), element("span.spacer"), closer), ways, progress, outcome);
  dialog.onclose = () => {
    running.abort();
    removeEventListener("popstate", close);
    dialog.remove();
    closed();
  };
  addEventListener("popstate", close);
  document.body.append(dialog);
  dialog.showModal();
}
