// The filter form, to and from the filters as the address spells them.

import { byId, element, fill } from "./dom.js";

const TYPED = ["Modality", "BodyPartExamined", "Plane", "Weighting", "PatientSex", "Labels"];
const SWITCHES = ["Diagnosed", "Marked", "IncludeSamePatient", "OnlySamePatient"];
const form = byId("filters");
const toggle = byId("show-filters");
const fields = form.elements;
let shown = null;

export function watchFilters(changed, cleared) {
  const apply = ({ target }) => {
    boundRanges();
    if (form.checkValidity()) return changed(read());
    // A date changes with each digit of its year.
    if (target.type === "date") return;
    open(true);
    form.reportValidity();
  };
  for (const field of fields) field.onchange = apply;
  byId("clear-filters").onclick = () => {
    // A value that was refused is not in the address, so nothing else would clear it.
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

export function showFilters(filters) {
  const active = Object.keys(filters).filter((name) => !SWITCHES.includes(name)).length;
  toggle.textContent = active ? `Filters (${active})` : "Filters";
  toggle.classList.toggle("active", active > 0);
  // Writing to a field would disturb whoever is typing in it.
  const spelled = (each) => JSON.stringify(Object.entries(each).filter(([, value]) => value).sort());
  if (shown === spelled(filters)) return;
  shown = spelled(filters);
  if (shown === spelled(read()) && form.checkValidity()) return;

  for (const name of ["Modality", "Plane", "Weighting"]) {
    const wanted = filters[name] ?? "";
    if (![...fields[name].options].some(({ value }) => value === wanted)) fields[name].add(new Option(wanted));
  }
  for (const name of TYPED) fields[name].value = filters[name] ?? "";
  for (const name of SWITCHES) fields[name].checked = filters[name] === "true";
  [fields.youngest.value, fields.oldest.value] = ends(filters.Age);
  [fields.earliest.value, fields.latest.value] = ends(filters.StudyDate).map((day) => day.replace(/^(....)(..)/, "$1-$2-"));
  boundRanges();
}

/** Offers the values that the cases on the page have. */
export function suggestFrom(results) {
  const options = (values) => [...new Set(values)].filter(Boolean).sort().map((value) => element("option", { value }));
  fill(byId("body-parts"), options(results.map((result) => result.Tags.BodyPartExamined)));
  fill(byId("labels"), options(results.flatMap(({ Diagnosis }) => [...Diagnosis.Labels, ...Diagnosis.ReadLabels])));
}

function open(opened) {
  form.hidden = !opened;
  toggle.ariaExpanded = String(opened);
}

function boundRanges() {
  fields.oldest.min = fields.youngest.value || fields.youngest.min;
  fields.latest.min = fields.earliest.value || fields.earliest.min;
}

function read() {
  const range = (...sides) => (sides.some((side) => side.value) ? sides.map((side) => side.value.replaceAll("-", "")).join("-") : "");
  return {
    ...Object.fromEntries(TYPED.map((name) => [name, fields[name].value.trim()])),
    ...Object.fromEntries(SWITCHES.map((name) => [name, fields[name].checked ? "true" : ""])),
    Age: range(fields.youngest, fields.oldest),
    StudyDate: range(fields.earliest, fields.latest),
  };
}

function ends(range = "") {
  const [first, last = first] = range.split("-");
  return [first, last];
}
