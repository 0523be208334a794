// Above the cards: the diagnoses of the nearest cases, as a tally.

import { filtersFor, showSideBySide } from "../compare/side-by-side.js";
import { button, element, fill } from "../dom.js";
import { counted, joined } from "../format.js";
import { ask, search, state } from "../state.js";
import { closeUp } from "./closeups.js";
import { smallPicture } from "./pictures.js";
import { kindOf, reasonLine, sliceOf, styledAs } from "./reasons.js";

/** @import { Counted } from "../compare/side-by-side.js" */
/** @typedef {{ Differential: Counted[], Normal: Counted | null, NearestCases: number, UndiagnosedCases: number }} Tally */

const SHOWN_AT_FIRST = 6;
const section = /** @type {HTMLElement} */ (document.getElementById("differential"));
/** The tally that is shown. @type {unknown} */
let drawn = null;
let showsAll = false;

/** Draws the tally of the present search. The old one stays, dimmed, until that is answered. */
export function showDifferential() {
  const waits = Boolean(search && !search.answer && !search.failure);
  section.ariaBusy = String(waits);
  const tally = /** @type {Tally | null | undefined} */ (search?.tally);
  if (waits || (tally === drawn && !section.hidden)) return;
  drawn = tally;
  section.hidden = !tally?.Differential.length && !tally?.Normal;
  if (tally && !section.hidden) draw(tally);
}

/** @param {Tally} tally */
function draw(tally) {
  const { Differential, Normal, NearestCases, UndiagnosedCases } = tally;
  // A diagnosis that only far cases have must not lead, however many they are.
  const all = [...(Normal ? [{ ...Normal, isNormal: true }] : []), ...Differential];
  const diagnoses = all.toSorted((one, other) => Number(isFar(one)) - Number(isFar(other)) || other.Cases - one.Cases);
  const shown = diagnoses.filter((each, place) => showsAll || place < SHOWN_AT_FIRST || each.isNormal || isChosen(each));
  const focused = [...section.querySelectorAll("button")].findIndex((each) => each === document.activeElement);
  const toggle = () => {
    showsAll = !showsAll;
    draw(tally);
  };
  const compare = () => showSideBySide(diagnoses.toSorted((one, other) => Number(isChosen(other)) - Number(isChosen(one))));
  fill(section,
    element("div.row", {},
      element("h2", { id: "differential-title" }, `Diagnoses of the ${NearestCases === 1 ? "nearest case" : `${NearestCases} nearest cases`}`),
      element("span.muted.none", {}, UndiagnosedCases > 0 && `${counted(UndiagnosedCases, "has", "have")} none`),
      element("span.spacer"),
      diagnoses.length > SHOWN_AT_FIRST && button(showsAll ? "Show fewer" : `Show all ${diagnoses.length}`, toggle, ".quiet"),
      diagnoses.length > 1 && button("Two side by side…", compare)),
    element("ul", {}, shown.map(tile)),
    element("p.muted", {},
      !diagnoses.some(standsOut) && element("strong", {}, "Chance explains these counts. "),
      "A count of look-alike cases, one for each patient, beside what as many cases of this anatomy would give by chance. It is not the probability of a diagnosis."));
  section.querySelectorAll("button")[focused]?.focus();
}

/** @param {Counted} diagnosis */
function tile(diagnosis) {
  const { Label, Cases, Expected, ReadCases, FarCases, Result } = diagnosis;
  /** @param {number} count @param {string} what */
  const share = (count, what) => count > 0 && (count === Cases ? what : `${count} ${what}`);
  const choose = () => ask({ filters: { ...state.filters, ...(isChosen(diagnosis) ? { Labels: "", Normal: "" } : filtersFor(diagnosis)) } });
  const made = fill(
    button("", choose, isFar(diagnosis) ? ".far" : standsOut(diagnosis) ? ".above-chance" : ""),
    styledAs(kindOf(Result), Result.Region ? closeUp(sliceOf(Result), Result.Region) : smallPicture(Result)),
    element("span.tally", {},
      element("span.label", {}, Label),
      element("span.cases", {}, joined(counted(Cases, "case"), standsOut(diagnosis) && "above chance")),
      element("span.expected", {}, `By chance: ${Expected < 1 ? "under 1" : `about ${Math.round(Expected)}`}`),
      element("span.muted", {}, joined(!diagnosis.isNormal && share(ReadCases, "read from reports"), share(FarCases, "not close"))),
      reasonLine(Result, search?.marked)),
  );
  made.ariaPressed = String(isChosen(diagnosis));
  made.title = isChosen(diagnosis) ? "Show all cases again" : diagnosis.isNormal ? "Show the closest cases that were reported normal" : `Show the closest cases of ${Label}`;
  return element("li", {}, made);
}

/** @param {Counted} diagnosis */
const isFar = ({ Cases, FarCases }) => FarCases === Cases;

/** @param {Counted} diagnosis */
const standsOut = (diagnosis) => diagnosis.AboveChance && !isFar(diagnosis);

/** @param {Counted} diagnosis */
const isChosen = (diagnosis) => Object.entries(filtersFor(diagnosis)).every(([name, value]) => (state.filters[name] ?? "") === value);
