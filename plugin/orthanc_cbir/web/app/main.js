// Ties the parts together, and draws the page from the state.

import { watchForFiles } from "./ask/dropping.js";
import { rememberCase } from "./ask/examples.js";
import { focusFilters, showFilters, suggestFrom, watchFilters } from "./ask/filters.js";
import { QueryPane } from "./ask/query.js";
import { hold } from "./ask/uploads.js";
import { showDifferential } from "./browse/differential.js";
import { Results } from "./browse/results.js";
import { showSummary } from "./browse/summary.js";
import { offerCohort } from "./cohort/bar.js";
import { Comparison } from "./compare/comparison.js";
import { HitPane } from "./compare/hit.js";
import { byId } from "./dom.js";
import { retryFailed } from "./loading.js";
import { watchShortcuts } from "./shortcuts.js";
import { watchLogin } from "./signed-in.js";
import { ask as askState, go, remark, remarks, search, searchAgain, start, state, watchState } from "./state.js";
import { StatusView } from "./status/status.js";
import { offerTakeaway } from "./takeaway/dialog.js";
import { togglePin } from "./takeaway/pins.js";
import { watchKeyboard } from "./viewer/keyboard.js";

/** @import { State } from "./address.js" */
/** @import { Search } from "./browse/search.js" */
/** @import { Result } from "./types.js" */

/** The search whose words are in the box. @type {Search | null | undefined} */
let worded;

const words = byId("words").elements.Text;
const query = new QueryPane((examples) => ask({ examples }), () => comparison.update());
const results = new Results({ open: (result) => open(result, { replace: false }), judge });
const hit = new HitPane({ judge, step, close, changed: (result) => results.redraw(result), moved: () => comparison.update() });
const comparison = new Comparison(query, hit);
const status = new StatusView();
/** @type {import("./browse/summary.js").Actions} */
const actions = {
  again: searchAgain,
  retry: retryFailed,
  widen: () => ask({ filters: { ...state.filters, Modality: "*" } }),
  reword: (text) => ask({ text }),
  rank: (looksAlone) => ask({ looksAlone }),
  unfilter: () => ask({ filters: { IncludeSamePatient: state.filters.IncludeSamePatient, OnlySamePatient: state.filters.OnlySamePatient } }),
};

/** A new question takes in any words that are typed. @param {Partial<State>} change @param {string[]} [told] */
function ask(change, told) {
  askState({ text: words.value.trim(), ...change }, told);
}

/** @param {Result | null | undefined} result @param {string} kind */
function judge(result, kind) {
  if (!result || (kind === "Less" && !state.examples.length)) return;
  const example = result.Finding ? { key: "Finding", value: result.Finding } : { key: "Instance", value: result.Instance, frame: result.Frame, region: result.Region };
  if (state.examples.some(({ value }) => value === example.value)) return;
  rememberCase(example.value, result);
  ask({ examples: [...state.examples, { kind, ...example }] });
}

/** @param {Result} result @param {{ replace: boolean }} options */
function open(result, options) {
  const rank = (search?.results.indexOf(result) ?? -1) + 1;
  if (rank) go({ hit: result.Study, rank }, options);
}

/** Presses the first of these buttons that is in sight. @param {...string} ids */
function pressIfShown(...ids) {
  ids.map(byId).find((each) => each.checkVisibility())?.click();
}

function close() {
  go({ hit: null, status: false });
}

/** @param {number} by */
async function step(by) {
  const from = hit.result;
  if (!from || !search) return;
  const place = search.results.indexOf(from) + by;
  if (place === search.results.length) await search.extend();
  if (hit.result === from) open(search.results[place], { replace: true });
}

/** @param {File[] | Promise<File[]>} files @param {{ adds: boolean, fromFolder: boolean }} options */
async function takeFiles(files, { adds, fromFolder }) {
  try {
    const { ids, remarks: told } = await hold(await files, fromFolder);
    const examples = ids.map((value) => ({ kind: "Also", key: "File", value }));
    if (ids.length) ask(adds ? { examples: [...state.examples, ...examples] } : { examples, text: "", filters: {} }, told);
    else remark(told.join(" ") || "The folder has no files.");
  } catch (error) {
    remark(/** @type {Error} */ (error).message);
  }
}

function render() {
  if (search !== worded) words.value = state.text;
  worded = search;
  showFilters(state.filters);
  byId("same-patient").hidden = byId("only-patient").hidden = !state.examples.some(({ kind }) => kind === "Also");
  byId("search").hidden = state.status;
  status.show(state.status);
  draw();
}

function draw() {
  const options = { names: byId("names").checked, canReject: state.examples.length > 0, failure: search?.failure };
  const before = hit.result;
  const chosen = search?.results.find((result) => result.Study === state.hit) ?? null;
  byId("search").classList.toggle("comparing", Boolean(chosen));
  byId("found").inert = Boolean(chosen);
  query.show(state.examples, search?.used ?? [], options);
  hit.show(chosen, search, options);
  showDifferential();
  showSummary(search, state, remarks, actions);
  if (chosen !== before) comparison.follow(chosen);
  if (chosen && !before) hit.viewer.focus();
  if (before && !chosen) results.focus(Math.max(search?.results.indexOf(before) ?? 0, 0));
  if (search && !search.answer && !search.failure) return results.wait();
  results.show(search, options);
  suggestFrom(search?.results ?? []);
}

watchKeyboard(query.viewer, hit.viewer);
watchFilters((filters) => ask({ filters }), () => ask({ filters: {} }));
watchForFiles(takeFiles, () => state.examples.length > 0);
watchShortcuts({
  "/": () => words.select(),
  "?": () => byId("help").showModal(),
  Escape: () => (state.status ? go({ status: false }) : close()),
});
watchShortcuts({
  ArrowLeft: () => step(-1),
  ArrowRight: () => step(1),
  f() {
    close();
    focusFilters();
  },
  g: () => pressIfShown("to-lesion", "to-match"),
  l: () => judge(hit.example ?? results.focused, "More"),
  n: () => judge(hit.example ?? results.focused, "Less"),
  p: () => togglePin(hit.inView ?? results.focused),
  q: () => query.viewer.focus(),
  r: () => (hit.result ? close() : results.focus(0)),
  s: () => (hit.result && !byId("query").contains(document.activeElement) ? pressIfShown("hit-save") : pressIfShown("save-finding")),
}, () => !state.status);
byId("words").onsubmit = (event) => {
  event.preventDefault();
  ask({});
};
words.oninput = () => !words.value && state.text && ask({ text: "" });
byId("names").onchange = () => {
  results.showNames(byId("names").checked);
  draw();
};
byId("show-status").onclick = () => go({ status: !state.status });
byId("leave-status").onclick = () => go({ status: false });
byId("show-help").onclick = () => byId("help").showModal();
byId("close-help").onclick = () => byId("help").close();
offerTakeaway(query.viewer);
watchLogin();
watchState(render);
offerCohort();
start();
