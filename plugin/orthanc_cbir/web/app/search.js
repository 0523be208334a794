// One query and the pages of its answer.

import { post } from "./api.js";
import { labelsIn } from "./format.js";
import { load } from "./loading.js";
import { upload } from "./uploads.js";

export const MOST_RESULTS = 1000;
// Pages grow, since each costs a whole search and only the first has to be quick.
const FIRST_PAGE = 30;
const LONGEST_PAGE = 120;

export class Search {
  results = [];
  /** The latest page, or nothing before the first. */
  answer = null;
  failure = null;
  more = true;
  #offset = 0;
  #loading = null;
  #abort = new AbortController();
  #body;
  #changed;

  constructor(state, changed) {
    this.#body = bodyOf(state);
    this.#changed = changed;
  }

  /** What was really used for each example, in the order of the state's. */
  get used() {
    return this.answer ? [...this.answer.Query.Like, ...this.answer.Query.Unlike] : [];
  }

  /** Whether the query is of a patient in the archive, whom hits can be told apart from. */
  get knowsPatient() {
    return this.#body.Like.some((example) => !example.Feedback && !example.Image);
  }

  /** Whether the answer tells where in each case a mark is met. */
  get marked() {
    return typeof this.answer?.MarkMatched === "boolean";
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

  #load(rank) {
    const Offset = this.#offset;
    const Limit = Math.min(Math.max(FIRST_PAGE, Math.min(Offset, LONGEST_PAGE), rank - Offset), MOST_RESULTS - Offset);
    const { signal } = this.#abort;
    return load(() => post("cbir/search", { ...this.#body, Offset, Limit }, signal), {
      wanted: () => !signal.aborted,
      done: (answer) => {
        this.#take(answer);
        this.#settle(null);
      },
      failed: (error) => this.#settle(error),
    });
  }

  #take(answer) {
    this.answer = answer;
    // An arrival between two pages pushes a case from one into the next.
    const seen = new Set(this.results.map((result) => result.Study));
    this.results.push(...answer.Results.filter((result) => !seen.has(result.Study)));
    this.#offset += answer.Results.length;
    this.more = answer.More && answer.Results.length > 0 && this.#offset < MOST_RESULTS;
  }

  #settle(failure) {
    this.failure = failure;
    this.#loading = null;
    this.#changed();
  }
}

function bodyOf({ examples, text, filters, looksAlone }) {
  const { Labels, Diagnosed, Marked, IncludeSamePatient, OnlySamePatient, ...Filter } = filters;
  if (Labels) Filter.Labels = labelsIn(Labels);
  if (Diagnosed === "true") Filter.Diagnosed = true;
  if (Marked === "true") Filter.Marked = true;
  return {
    Like: examples.filter(({ kind }) => kind !== "Less").map(specimen),
    Unlike: examples.filter(({ kind }) => kind === "Less").map(specimen),
    Text: text || null,
    Filter,
    Ranking: looksAlone ? "Looks" : "Balanced",
    IncludeSamePatient: IncludeSamePatient === "true",
    OnlySamePatient: OnlySamePatient === "true" && examples.length > 0,
  };
}

function specimen({ kind, key, value, frame, region }) {
  const named = key === "File" ? { Image: upload(value).base64 } : { [key]: value };
  return { ...named, Frame: frame, Region: region, Feedback: kind !== "Also" };
}
