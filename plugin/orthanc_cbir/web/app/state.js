// The one owner of the search's state. Every change goes through the address, and the page is drawn from what is read back.

import { readAddress, writeAddress } from "./address.js";
import { refusalOf } from "./ask/examples.js";
import { isFiltered } from "./ask/filters.js";
import { upload } from "./ask/uploads.js";
import { Search } from "./browse/search.js";
import { retryFailed } from "./loading.js";

/** @import { State } from "./address.js" */

const MOST_EXAMPLES = 32;
const FILE_GONE = "A file from outside the archive is not kept in the address, so it has been left out. Open it again to search with it.";

// Importers see each new value of these three, and cannot assign to them.
/** What the address says. @type {State} */
export let state = readAddress();
/** The search that answers the state's question, if it asks one. @type {Search | null} */
export let search = null;
/** What the reader should know of their last step. @type {string[]} */
export let remarks = [];

/** @type {string | null} */
let searched = null;
/** @type {(() => void)[]} */
const watchers = [];

/** Calls `draw` whenever the state, the search's answer or the remarks change. @param {() => void} draw */
export function watchState(draw) {
  watchers.push(draw);
}

/** Starts the search that the address asks for, and follows Back and Forward. */
export function start() {
  addEventListener("popstate", () => {
    remarks = [];
    // Back undoes a step of the search, and keeps the pins that were set since.
    writeAddress({ ...readAddress(), pins: state.pins }, { replace: true });
    follow();
  });
  // Reports arrive and diagnoses change at any time. A page that nobody is at asks for nothing.
  document.addEventListener("visibilitychange", () => document.hidden || search?.refresh());
  for (const kind of ["focus", "pointermove", "keydown"]) addEventListener(kind, () => search?.refreshIfOld());
  follow();
}

/**
 * Changes the state. With `replace`, Back does not return to the old one.
 * @param {Partial<State>} change
 * @param {{ replace?: boolean }} [options]
 */
export function go(change, options) {
  writeAddress({ ...state, ...change }, options);
  follow();
}

/**
 * Changes the question, and closes whatever answered the old one.
 * @param {Partial<State>} change
 * @param {string[]} [told] Remarks on the new question
 */
export function ask(change, told = []) {
  const { examples = state.examples } = change;
  const liked = examples.filter(({ kind }) => kind !== "Less");
  if (Math.max(liked.length, examples.length - liked.length) > MOST_EXAMPLES) return remark(`A search takes at most ${MOST_EXAMPLES} examples.`);
  remarks = told;
  go({ ...change, examples: liked.length ? examples : [], hit: null, status: false });
}

/** Shows a warning above the cards until the question changes. @param {string} text */
export function remark(text) {
  remarks = [text];
  go({ hit: null, status: false });
}

/** Asks the same question anew, and loads again whatever failed. */
export function searchAgain() {
  searched = null;
  follow();
  retryFailed();
}

function follow() {
  state = readAddress();
  const present = state.examples.filter(({ key, value }) => key !== "File" || upload(value));
  if (present.length < state.examples.length) {
    remarks = [FILE_GONE];
    go({ examples: present.some(({ kind }) => kind === "Also") ? present : [], hit: null }, { replace: true });
    return;
  }
  const question = JSON.stringify([state.examples, state.text, state.filters, state.looksAlone]);
  if (question !== searched) {
    searched = question;
    search?.cancel();
    search = state.examples.length || state.text || isFiltered(state.filters) ? new Search(state, answered) : null;
    search?.extend(state.hit ? state.rank : 0);
  }
  tell();
}

/** An example that is gone or damaged is named and left out, as long as that leaves a question. */
function answered() {
  const failure = search?.failure;
  const refused = state.examples[failure?.example];
  const rest = state.examples.filter((example) => example !== refused);
  const isSpare = refused && (refused.kind !== "Also" || (refused.key === "File" && rest.some(({ kind }) => kind === "Also")));
  if (!isSpare || (!rest.length && !state.text && !isFiltered(state.filters))) return tell();
  remarks = [...remarks, `${refusalOf(state.examples, failure)} It has been left out.`];
  go({ examples: rest.some(({ kind }) => kind !== "Less") ? rest : [] }, { replace: true });
}

function tell() {
  for (const draw of watchers) draw();
}
