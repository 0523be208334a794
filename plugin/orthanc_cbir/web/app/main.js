// Ties the parts together. Every change goes through the address, and the page is drawn from it.

import { readAddress, writeAddress } from "./address.js";
import { byId } from "./dom.js";
import { focusFilters, isFiltered, showFilters, suggestFrom, watchFilters } from "./filters.js";
import { HitPane } from "./hit.js";
import { QueryPane } from "./query.js";
import { Results } from "./results.js";
import { Search } from "./search.js";
import { watchShortcuts } from "./shortcuts.js";
import { StatusView } from "./status.js";
import { showSummary } from "./summary.js";
import { hold, upload, watchForFiles } from "./uploads.js";
import { LesionZoom } from "./zoom.js";

const MOST_EXAMPLES = 32;
const FILE_GONE = "A file from outside the archive is not kept in the address, so it has been left out. Open it again to search with it.";

let state;
let search = null;
let searched = null;
let remarks = [];

const words = byId("words").elements.Text;
const query = new QueryPane((examples) => ask({ examples }), () => zoom.update());
const results = new Results({ open: (result) => open(result, { replace: false }), judge });
const hit = new HitPane({ judge, step, close, diagnosed: (result) => results.redraw(result), moved: () => zoom.update(), returned: () => zoom.follow(hit.result) });
const zoom = new LesionZoom(query.viewer, hit.viewer);
const status = new StatusView();
const actions = {
  again() {
    searched = null;
    render();
  },
  more: () => search.extend(),
  widen: () => ask({ filters: { ...state.filters, Modality: "*" } }),
  reword: (text) => ask({ text }),
  rank: (looksAlone) => ask({ looksAlone }),
  unfilter: () => ask({ filters: { IncludeSamePatient: state.filters.IncludeSamePatient } }),
};

function go(change, options) {
  writeAddress({ ...state, ...change }, options);
  render();
}

/** Changes the question, which takes in any words typed and closes whatever answered the old one. */
function ask(change) {
  const { examples = state.examples } = change;
  const liked = examples.filter(({ kind }) => kind !== "Less");
  if (Math.max(liked.length, examples.length - liked.length) > MOST_EXAMPLES) return remark(`A search takes at most ${MOST_EXAMPLES} examples.`);
  remarks = [];
  go({ text: words.value.trim(), ...change, examples: liked.length ? examples : [], hit: null, status: false });
}

function remark(text) {
  remarks = [text];
  go({ hit: null, status: false });
}

function judge(result, kind) {
  if (!result || (kind === "Less" && !state.examples.length)) return;
  const example = result.Finding ? { key: "Finding", value: result.Finding } : { key: "Instance", value: result.Instance, frame: result.Frame, region: result.Region };
  if (state.examples.some(({ value }) => value === example.value)) return;
  ask({ examples: [...state.examples, { kind, ...example }] });
}

function open(result, options) {
  const rank = search?.results.indexOf(result) + 1;
  if (rank) go({ hit: result.Study, rank }, options);
}

function close() {
  go({ hit: null, status: false });
}

async function step(by) {
  const from = hit.result;
  if (!from) return;
  const place = search.results.indexOf(from) + by;
  if (place === search.results.length) await search.extend();
  if (hit.result === from) open(search.results[place], { replace: true });
}

function scroll(by) {
  (hit.result ? hit : query).viewer.scrollBy(by);
}

async function takeFiles(files, adds) {
  try {
    const ids = await Promise.all(files.slice(0, MOST_EXAMPLES + 1).map(hold));
    const examples = ids.map((value) => ({ kind: "Also", key: "File", value }));
    if (ids.length) ask(adds ? { examples: [...state.examples, ...examples] } : { examples, text: "", filters: {} });
  } catch (error) {
    remark(error.message);
  }
}

function render() {
  state = readAddress();
  const present = state.examples.filter(({ key, value }) => key !== "File" || upload(value));
  if (present.length < state.examples.length) {
    remarks = [FILE_GONE];
    return go({ examples: present.some(({ kind }) => kind === "Also") ? present : [], hit: null }, { replace: true });
  }
  const question = JSON.stringify([state.examples, state.text, state.filters, state.looksAlone]);
  if (question !== searched) {
    searched = question;
    words.value = state.text;
    search?.cancel();
    search = state.examples.length || state.text || isFiltered(state.filters) ? new Search(state, draw) : null;
    search?.extend(state.hit ? state.rank : 0);
  }
  showFilters(state.filters);
  byId("same-patient").hidden = !state.examples.some(({ kind }) => kind === "Also");
  byId("search").hidden = state.status;
  status.show(state.status);
  draw();
}

function draw() {
  const options = { names: byId("names").checked, canReject: state.examples.length > 0, failed: Boolean(search?.failure) };
  const before = hit.result;
  const chosen = search?.results.find((result) => result.Study === state.hit) ?? null;
  byId("search").classList.toggle("comparing", Boolean(chosen));
  byId("found").inert = Boolean(chosen);
  query.show(state.examples, search?.used ?? [], options);
  hit.show(chosen, search, options);
  showSummary(search, state, remarks, actions);
  if (chosen && chosen !== before) query.turnTo(chosen);
  if (chosen !== before) zoom.follow(chosen);
  if (chosen && !before) hit.viewer.focus();
  if (before && !chosen) results.focus(Math.max(search?.results.indexOf(before) ?? 0, 0));
  if (search && !search.answer && !search.failure) return results.wait();
  results.show(search, options);
  suggestFrom(search?.results ?? []);
}

query.viewer.shareWindowWith(hit.viewer);
watchFilters((filters) => ask({ filters }), actions.unfilter);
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
  l: () => judge(hit.result ?? results.focused, "More"),
  n: () => judge(hit.result ?? results.focused, "Less"),
  m: () => query.viewer.startMark(),
  q: () => query.viewer.focus(),
  r: () => (hit.result ? close() : results.focus(0)),
}, () => !state.status);
watchShortcuts({ ArrowUp: () => scroll(-1), ArrowDown: () => scroll(1) }, (focused) => !state.status && focused !== byId("report"));
byId("words").onsubmit = (event) => {
  event.preventDefault();
  ask({});
};
words.oninput = () => !words.value && state.text && ask({ text: "" });
byId("names").onchange = (event) => {
  results.showNames(event.target.checked);
  draw();
};
byId("show-status").onclick = () => go({ status: !state.status });
byId("leave-status").onclick = () => go({ status: false });
byId("show-help").onclick = () => byId("help").showModal();
byId("close-help").onclick = () => byId("help").close();
addEventListener("popstate", () => {
  remarks = [];
  render();
});
render();
