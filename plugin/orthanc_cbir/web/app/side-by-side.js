// @ts-check
// The query between the closest cases of two diagnoses.

import { closeUp, wholePicture } from "./closeups.js";
import { button, element, fill, notice } from "./dom.js";
import { ageAndSex, counted, isSameLabel, joined } from "./format.js";
import { retryFailed } from "./loading.js";
import { Search } from "./search.js";
import { go, search, state } from "./state.js";

/**
 * @typedef {object} Result
 * @property {string} Study
 * @property {string} Instance
 * @property {number} Frame
 * @property {number[] | null} Region
 * @property {number} Similarity
 * @property {boolean | null} Close
 * @property {boolean} SamePatient
 * @property {{ Modality: string, PatientAge?: string, PatientSex: string }} Tags
 * @property {{ Labels: string[], ReadLabels: string[] }} Diagnosis
 */
/** @typedef {{ Label: string, Cases: number, ReadCases: number, FarCases: number, Result: Result }} Counted */

const CASES = 4;
const dialog = /** @type {HTMLDialogElement} */ (document.getElementById("side-by-side"));

/** The `Labels` filter that finds a label. A `?` stands for each character that has a meaning there. @param {string} label */
export const filterFor = (label) => label.replace(/[;\\*]/g, "?");

/** Opens with the first two diagnoses. Either can be changed for another. @param {Counted[]} diagnoses */
export function showSideBySide(diagnoses) {
  fill(dialog,
    element("div.row", {}, element("h2", { id: "side-by-side-title" }, "Two diagnoses beside the query"), element("span.spacer"), button("Close", () => dialog.close())),
    element("div.sides", {}, side(diagnoses, 0), element("section.asked", {}, element("h3", {}, "Query"), queryPicture()), side(diagnoses, 1)));
  dialog.showModal();
}

function queryPicture() {
  const example = state.examples[0];
  const { Images, Region } = /** @type {{ Images: { Instance: string, Series: string, Frame: number }[], Region: number[] | null }} */ (/** @type {Search} */ (search).used[0]);
  const series = Images.filter((image) => image.Series === Images[0].Series);
  const { Instance, Frame } = series[series.length >> 1];
  const slice = { instance: Instance, frame: Frame, ...(example.key === "File" && { file: example.value }) };
  return Region ? closeUp(slice, Region) : wholePicture(slice);
}

/** @param {Counted[]} diagnoses @param {number} first Which of them is shown at first */
function side(diagnoses, first) {
  const options = diagnoses.map(({ Label, Cases }, place) => new Option(joined(Label, counted(Cases, "case")), Label, false, place === first));
  const choice = element("select", { ariaLabel: first ? "Second diagnosis" : "First diagnosis" }, options);
  const list = element("div.cases");
  /** @type {Search | undefined} */
  let closest;
  const show = () => {
    const label = choice.value;
    const question = { text: "", filters: { ...state.filters, Labels: filterFor(label) } };
    closest?.cancel();
    const asked = (closest = new Search({ ...state, ...question }, () => {
      const cases = asked.results.slice(0, CASES).map((result, place) => picture(result, label, () => go({ ...question, hit: result.Study, rank: place + 1 })));
      fill(list, asked.failure ? notice("error", asked.failure.message, button("Try again", retryFailed)) : cases);
    }));
    fill(list, element("p.muted", {}, "Searching…"));
    asked.extend();
  };
  choice.onchange = show;
  dialog.addEventListener("close", () => closest?.cancel(), { once: true });
  show();
  return element("section", {}, choice, list);
}

/** @param {Result} result @param {string} label @param {() => void} open */
function picture({ Instance, Frame, Region, Similarity, Close, SamePatient, Tags, Diagnosis }, label, open) {
  const slice = { instance: Instance, frame: Frame };
  const has = (/** @type {string[]} */ labels) => labels.some((each) => isSameLabel(each, label));
  const isRead = has(Diagnosis.ReadLabels) && !has(Diagnosis.Labels);
  const caption = joined(Similarity.toFixed(2), Close === false && "Not close", SamePatient && "Same patient", ageAndSex(Tags), isRead && "Read from the report");
  const choose = () => {
    dialog.close();
    open();
  };
  return fill(button("", choose), Region ? closeUp(slice, Region) : wholePicture(slice), element("span.muted", {}, caption));
}

addEventListener("popstate", () => dialog.close());
