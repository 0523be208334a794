// The query between the closest cases of two diagnoses.

import { leadingImage } from "../ask/examples.js";
import { closeUp, wholePicture } from "../browse/closeups.js";
import { kindOf, reasonLine, sliceOf, styledAs } from "../browse/reasons.js";
import { Search } from "../browse/search.js";
import { button, element, fill, notice } from "../dom.js";
import { ageAndSex, counted, isSameLabel, joined } from "../format.js";
import { retryFailed } from "../loading.js";
import { go, search, state } from "../state.js";

/** @import { Result } from "../types.js" */
/** @typedef {{ Label: string, isNormal?: boolean, Cases: number, Expected: number, AboveChance: boolean, ReadCases: number, FarCases: number, Result: Result }} Counted */

const CASES = 4;
const MOST_LOOKED_AT = 120;
const dialog = /** @type {HTMLDialogElement} */ (document.getElementById("side-by-side"));

/** The filters that find a diagnosis. A `?` stands for each character that has a meaning in `Labels`. @param {Counted} diagnosis */
export const filtersFor = ({ Label, isNormal }) => (isNormal ? { Labels: "", Normal: "true" } : { Labels: Label.replace(/[;\\*]/g, "?"), Normal: "" });

/** Opens with the first two diagnoses. Either can be changed for another. @param {Counted[]} diagnoses */
export function showSideBySide(diagnoses) {
  const shared = element("div.cases.both");
  const sides = [0, 1].map((first) => new Side(diagnoses, first, () => draw(sides, shared)));
  fill(dialog,
    element("div.row", {}, element("h2", { id: "side-by-side-title" }, "Two diagnoses beside the query"), element("span.spacer"), button("Close", () => dialog.close())),
    element("div.sides", {}, sides[0].root, element("section.asked", {}, element("h3", {}, "Query"), queryPicture(), shared), sides[1].root));
  for (const side of sides) side.ask();
  dialog.addEventListener("close", () => sides.forEach((side) => side.search?.cancel()), { once: true });
  dialog.showModal();
}

/** Shows each patient once. One who has both diagnoses tells neither apart, and stands under the query. @param {Side[]} sides @param {HTMLElement} shared */
function draw(sides, shared) {
  const [one, other] = sides;
  /** @param {Side} side @param {Result} result */
  const has = (side, result) => countsAs(result, side.diagnosis) || side.cases.some((each) => patientOf(each) === patientOf(result));
  /** @param {Result} result */
  const hasBoth = (result) => has(one, result) && has(other, result);
  const isAnswered = sides.every(({ search }) => search?.answer || search?.failure);
  for (const side of sides) {
    const own = side.cases.filter((result) => !hasBoth(result)).slice(0, CASES);
    const { failure, more, results } = /** @type {Search} */ (side.search);
    const goesOn = isAnswered && own.length < CASES && more && !failure && results.length < MOST_LOOKED_AT;
    if (goesOn) side.search?.extend();
    const waiting = element("p.muted", {}, !isAnswered || goesOn ? "Searching…" : "No close patient has this without the other.");
    fill(side.list, failure ? notice("error", failure.message, button("Try again", retryFailed)) : isAnswered && own.length ? own.map((result) => side.picture(result)) : waiting);
  }
  const both = isAnswered ? one.cases.filter(hasBoth).slice(0, CASES - 1) : [];
  fill(shared, both.length > 0 && element("h3", {}, "Patients with both"), both.map((result) => one.picture(result)));
}

/** @param {Result} result */
const patientOf = ({ Patient, PatientKnown, Study }) => (PatientKnown ? Patient : Study);

/** As in the tally, so that neither a broader term nor an incidental finding counts. @param {Result} result @param {Counted} diagnosis */
const countsAs = ({ Diagnosis }, { Label, isNormal }) => (isNormal ? Diagnosis.Normal : Diagnosis.CountedAs.some((each) => isSameLabel(each, Label)));

function queryPicture() {
  const example = state.examples[0];
  const [used] = /** @type {Search} */ (search).used;
  const [{ Instance, Frame }, { Region }] = [leadingImage(used), used];
  const slice = { instance: Instance, frame: Frame, ...(example.key === "File" && { file: example.value }) };
  return Region ? closeUp(slice, Region) : wholePicture(slice);
}

/** One diagnosis, and the search for its closest cases. */
class Side {
  /** @type {Search | undefined} */
  search;
  list = element("div.cases");
  #diagnoses;
  #choice;
  #changed;

  /** @param {Counted[]} diagnoses @param {number} first Which of them is shown at first @param {() => void} changed */
  constructor(diagnoses, first, changed) {
    this.#diagnoses = diagnoses;
    this.#changed = changed;
    const options = diagnoses.map(({ Label, Cases }, place) => new Option(joined(Label, counted(Cases, "case")), Label, false, place === first));
    this.#choice = element("select", { ariaLabel: first ? "Second diagnosis" : "First diagnosis", onchange: () => this.ask() }, options);
    this.root = element("section", {}, this.#choice, this.list);
  }

  get diagnosis() {
    return this.#diagnoses[this.#choice.selectedIndex];
  }

  /** The closest case of each patient, the closest first. */
  get cases() {
    const all = (this.search?.results ?? []).filter((result) => countsAs(result, this.diagnosis)).sort((one, other) => Number(other.Similarity) - Number(one.Similarity));
    return all.filter((result) => result === all.find((each) => patientOf(each) === patientOf(result)));
  }

  get #question() {
    return { text: "", filters: { ...state.filters, ...filtersFor(this.diagnosis) } };
  }

  ask() {
    this.search?.cancel();
    this.search = new Search({ ...state, ...this.#question }, this.#changed);
    fill(this.list, element("p.muted", {}, "Searching…"));
    this.search.extend();
  }

  /** @param {Result} result */
  picture(result) {
    const { Instance, Region, Close, SamePatient, Tags, Diagnosis } = result;
    const [slice, marked] = [sliceOf(result), this.search?.marked];
    const isRead = !Diagnosis.Labels.length && !result.Finding;
    const caption = joined(Close === false && "Not close", SamePatient && "Same patient", ageAndSex(Tags), isRead && "Read from the report");
    const choose = () => {
      dialog.close();
      go({ ...this.#question, hit: result.Study, rank: (this.search?.results.indexOf(result) ?? 0) + 1 });
    };
    const made = fill(button("", choose), styledAs(kindOf(result), marked && Region ? closeUp(slice, Region) : wholePicture(slice, Region)), reasonLine(result, marked), element("span.muted", {}, caption));
    made.dataset.instance = Instance;
    return made;
  }
}

addEventListener("popstate", () => dialog.close());
