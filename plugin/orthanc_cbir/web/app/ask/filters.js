// The filter form, to and from the filters as the address spells them.

import { byId, element, fill, notice } from "../dom.js";
import { isHalfTyped, problemOf, readRange, writeRange } from "./ranges.js";

/** @import { Filters, Result } from "../types.js" */

const TYPED = ["Modality", "BodyPartExamined", "Plane", "Weighting", "PatientSex", "Labels"];
const SWITCHES = ["Diagnosed", "Normal", "Marked", "IncludeSamePatient", "OnlySamePatient"];
const form = byId("filters");
const toggle = byId("show-filters");
const fields = form.elements;
/** @type {import("./ranges.js").Pair} */
const ages = [fields.youngest, fields.oldest];
/** @type {import("./ranges.js").Pair} */
const dates = [fields.earliest, fields.latest];
/** @param {Filters} filters */
const spelled = (filters) => JSON.stringify(Object.entries(filters).filter(([, value]) => value).sort());
/** @type {string | null} */
let shown = null;

/** @param {(filters: Filters) => void} changed @param {() => void} cleared */
export function watchFilters(changed, cleared) {
  /** @param {Event} event */
  const apply = ({ target }) => {
    if (isHalfTyped(/** @type {HTMLInputElement} */ (target))) return;
    showProblems();
    if (spelled(read()) !== shown) changed(read());
  };
  form.onchange = apply;
  for (const field of dates) field.onblur = apply;
  byId("clear-filters").onclick = () => {
    // A value that was refused is not in the address, so nothing else would clear it.
    for (const pair of [ages, dates]) writeRange(pair);
    showProblems();
    shown = null;
    cleared();
  };
  toggle.onclick = () => open(form.hidden);
}

/** Whether any filter narrows the cases, so that it can list them by itself. @param {Record<string, string>} filters */
export function isFiltered({ IncludeSamePatient, OnlySamePatient, Modality, ...narrowing }) {
  return Object.keys(narrowing).length > 0 || Boolean(Modality && Modality !== "*");
}

export function focusFilters() {
  open(true);
  fields.Modality.focus();
}

/** @param {Filters} filters */
export function showFilters(filters) {
  const active = Object.keys(filters).length;
  toggle.textContent = active ? `Filters (${active})` : "Filters";
  toggle.classList.toggle("active", active > 0);
  // Writing to a field would disturb whoever is typing in it.
  if (shown === spelled(filters)) return;
  shown = spelled(filters);
  if (shown === spelled(read())) return;

  for (const name of ["Modality", "Plane", "Weighting"]) {
    const wanted = filters[name] ?? "";
    if (![...fields[name].options].some(({ value }) => value === wanted)) fields[name].add(new Option(wanted));
  }
  for (const name of TYPED) fields[name].value = filters[name] ?? "";
  for (const name of SWITCHES) fields[name].checked = filters[name] === "true";
  writeRange(ages, filters.Age);
  writeRange(dates, filters.StudyDate);
  showProblems();
}

/** Offers the values that the cases on the page have. @param {Result[]} results */
export function suggestFrom(results) {
  /** @param {string[]} values */
  const options = (values) => [...new Set(values)].filter(Boolean).sort().map((value) => element("option", { value }));
  fill(byId("body-parts"), options(results.map((result) => result.Tags.BodyPartExamined)));
  fill(byId("labels"), options(results.flatMap(({ Diagnosis }) => [...Diagnosis.Labels, ...Diagnosis.ReadLabels])));
}

/** @param {boolean} opened */
function open(opened) {
  form.hidden = !opened;
  toggle.ariaExpanded = String(opened);
}

/** A range that cannot be used is left out, so that the other filters still work. */
function showProblems() {
  for (const pair of [ages, dates]) for (const side of pair) side.ariaInvalid = String(Boolean(problemOf(pair)));
  fill(byId("filter-problems"), [ages, dates].map(problemOf).map((problem) => problem && notice("warning", problem)));
}

function read() {
  return {
    ...Object.fromEntries(TYPED.map((name) => [name, fields[name].value.trim()])),
    ...Object.fromEntries(SWITCHES.map((name) => [name, fields[name].checked ? "true" : ""])),
    Age: readRange(ages),
    StudyDate: readRange(dates),
  };
}
