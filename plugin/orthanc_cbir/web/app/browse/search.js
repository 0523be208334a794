// One query and the pages of its answer.

import { post } from "../api.js";
import { contentOf, sampleOf, upload } from "../ask/uploads.js";
import { labelsIn } from "../format.js";
import { load } from "../loading.js";

/** @import { Example, State } from "../address.js" */
/** @import { Answer, Result } from "../types.js" */

export const MOST_RESULTS = 1000;
// Pages grow, since each costs a whole search and only the first has to be quick.
const FIRST_PAGE = 30;
const LONGEST_PAGE = 120;
const FRESH_MS = 60_000;

export class Search {
  /** @type {Result[]} */
  results = [];
  /** The latest page, or nothing before the first. @type {Answer | null} */
  answer = null;
  /** The latest answer that has the tally, which an edit outdates. @type {Answer | null} */
  tally = null;
  /** @type {any} */
  failure = null;
  more = true;
  /** Whether some of the results would no longer be found. */
  isOutdated = false;
  #askedAt = Date.now();
  #offset = 0;
  /** @type {Promise<void> | null} */
  #loading = null;
  #refreshes = 0;
  #abort = new AbortController();
  #state;
  #changed;

  /** @param {State} state @param {() => void} changed */
  constructor(state, changed) {
    this.#state = state;
    this.#changed = changed;
  }

  /** What was really used for each example, in the order of the state's. */
  get used() {
    return this.answer ? [...this.answer.Query.Like, ...this.answer.Query.Unlike] : [];
  }

  /** Whether the query is of a patient in the archive, whom hits can be told apart from. */
  get knowsPatient() {
    return this.#state.examples.some(({ kind, key }) => kind === "Also" && key !== "File");
  }

  /** Whether the answer tells where in each case a mark is met. */
  get marked() {
    return typeof this.answer?.MarkMatched === "boolean";
  }

  /** The files of a dropped series that could not be used, each as { name, reason }. */
  get leftOut() {
    const { examples } = this.#state;
    return this.used.flatMap(({ LeftOut }, place) => LeftOut.map(({ File, Reason }) => ({ name: upload(filesOf(examples[place], examples)[File])?.name, reason: Reason })));
  }

  cancel() {
    this.#abort.abort();
  }

  /** Loads the next page, long enough to reach `rank`. */
  extend(rank = 0) {
    // A page that failed is asked for again by the loader.
    if (this.more && !this.failure) this.#loading ??= this.#load(rank);
    return this.#loading;
  }

  /** Fetches the tally and each case's diagnosis again. The cases keep their places. */
  refresh() {
    if (!this.answer) return;
    const [{ signal }, turn, asked] = [this.#abort, ++this.#refreshes, [...this.results]];
    // The margin is for cases that new ones have pushed down.
    const Limit = Math.min(this.#offset + FIRST_PAGE, MOST_RESULTS);
    this.#askedAt = Date.now();
    load(async () => post("cbir/search", { ...(await bodyOf(this.#state)), Limit }, signal), {
      wanted: () => !signal.aborted && turn === this.#refreshes,
      done: (answer) => {
        this.tally = answer;
        if (isGone(this.failure)) this.failure = null;
        this.#revise(asked, answer);
        this.#changed();
      },
      failed: (error) => {
        // No tally is better than a wrong one.
        this.tally = null;
        if (isGone(error)) this.failure = error;
        this.#changed();
      },
    });
  }

  refreshIfOld() {
    if (Date.now() - this.#askedAt > FRESH_MS) this.refresh();
  }

  /**
   * A result gets a new `Diagnosis` only if that has changed, so that only then is it drawn again.
   * @param {Result[]} results
   * @param {Answer} answer
   */
  #revise(results, { Results, Complete }) {
    const found = new Map(Results.map((result) => [result.Study, result]));
    this.isOutdated = Complete && results.some(({ Study }) => !found.has(Study));
    for (const result of results) {
      // What a program read is shown only while it is confirmed.
      const now = found.get(result.Study) ?? { Diagnosis: { ...result.Diagnosis, ...(Complete && { ReadLabels: [], Normal: false }) } };
      if (JSON.stringify(now.Diagnosis) === JSON.stringify(result.Diagnosis)) continue;
      // An estimate's picture was chosen for the old diagnosis.
      Object.assign(result, result.Shows === "Estimate" ? now : { Diagnosis: now.Diagnosis });
    }
  }

  /** @param {number} rank */
  #load(rank) {
    const Offset = this.#offset;
    const Limit = Math.min(Math.max(FIRST_PAGE, Math.min(Offset, LONGEST_PAGE), rank - Offset), MOST_RESULTS - Offset);
    const { signal } = this.#abort;
    return load(async () => post("cbir/search", { ...(await bodyOf(this.#state)), Offset, Limit }, signal), {
      wanted: () => !signal.aborted,
      done: (answer) => {
        this.#take(answer);
        this.#settle(null);
      },
      failed: (error) => this.#settle(error),
    });
  }

  /** @param {Answer} answer */
  #take(answer) {
    this.answer = answer;
    this.tally ??= answer;
    // An arrival between two pages pushes a case from one into the next.
    const seen = new Set(this.results.map((result) => result.Study));
    this.results.push(...answer.Results.filter((result) => !seen.has(result.Study)));
    this.#offset += answer.Results.length;
    this.more = answer.More && answer.Results.length > 0 && this.#offset < MOST_RESULTS;
  }

  /** @param {Error | null} failure */
  #settle(failure) {
    this.failure = failure;
    this.#loading = null;
    this.#changed();
  }
}

/** Whether a search failed because an example is not in the archive. @param {any} failure */
export const isGone = (failure) => failure?.code === "UnknownResource";

/** @param {State} state */
async function bodyOf({ examples, text, filters, looksAlone }) {
  const { Labels, Diagnosed, Normal, Marked, IncludeSamePatient, OnlySamePatient, ...tags } = filters;
  /** @type {Record<string, unknown>} */
  const Filter = tags;
  if (Labels) Filter.Labels = labelsIn(Labels);
  if (Diagnosed === "true") Filter.Diagnosed = true;
  if (Normal === "true") Filter.Normal = true;
  if (Marked === "true") Filter.Marked = true;
  const specimens = await Promise.all(examples.map((example) => specimen(example, examples)));
  return {
    Like: specimens.filter((_, place) => examples[place].kind !== "Less"),
    Unlike: specimens.filter((_, place) => examples[place].kind === "Less"),
    Text: text || null,
    Filter,
    // Among the cases of one diagnosis, learning could only move the closest down.
    Ranking: looksAlone || Filter.Labels || Filter.Normal ? "Looks" : "Balanced",
    IncludeSamePatient: IncludeSamePatient === "true",
    OnlySamePatient: OnlySamePatient === "true" && examples.length > 0,
  };
}

/** The files that a search is given of a dropped series. @param {Example} example @param {Example[]} examples */
export const filesOf = ({ value }, examples) => sampleOf(value, examples.filter(({ key }) => key === "File").length);

/** @param {Example} example @param {Example[]} examples */
async function specimen(example, examples) {
  const { kind, key, value, frame, region } = example;
  if (key === "File" && upload(value)?.slices) return { Images: await Promise.all(filesOf(example, examples).map(contentOf)) };
  const named = key === "File" ? { Image: await contentOf(value) } : { [key]: value };
  return { ...named, Frame: frame, Region: region, Feedback: kind !== "Also" };
}
