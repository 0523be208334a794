// The cases that fit a search without an example: how many they are, and which of them are selected.

import { post } from "../api.js";
import { number } from "../format.js";

/** @typedef {import("../browse/reasons.js").Picture & { Study: string }} Member */
/** @typedef {{ Total: number | null, TotalAtLeast: number }} Count */
/** @typedef {Count & { Query: { Text: string | null, Filter: object } }} Answer */

export const MOST_CASES = 1000;
const MOST_COUNTED = 2000;
/** Pages overlap, so that a deletion between two of them pushes no case out of both. */
const [PAGE, OVERLAP] = [260, 10];
const TOO_MANY = `At most ${number(MOST_CASES)} cases can be taken away at once. Narrow the search, for example by date, and take them in parts.`;
const UNFINISHED = "The search could not go through all the cases in time. Try again, or narrow it.";

export class Cohort {
  /** Whether all that fit are selected, except the `#toggled`. Otherwise only those are. */
  #all = false;
  /** @type {Map<string, Member>} */
  #toggled = new Map();
  #question;
  /** @type {Count} */
  count;

  /** @param {Answer} answer */
  constructor({ Query: { Text, Filter }, Total, TotalAtLeast }) {
    this.#question = { Text, Filter };
    this.count = { Total, TotalAtLeast };
  }

  /** Null if all are selected and their number is not known. */
  get selected() {
    if (!this.#all) return this.#toggled.size;
    return this.count.Total === null ? null : Math.max(this.count.Total - this.#toggled.size, 0);
  }

  /** Why the selection cannot be taken away, if that is known already. */
  get refusal() {
    return (this.#all ? this.count.TotalAtLeast : this.#toggled.size) > MOST_CASES ? TOO_MANY : null;
  }

  /** @param {string} study */
  has(study) {
    return this.#all !== this.#toggled.has(study);
  }

  /** @param {Member} member */
  toggle(member) {
    if (!this.#toggled.delete(member.Study)) this.#toggled.set(member.Study, member);
  }

  /** @param {boolean} all */
  select(all) {
    this.#all = all;
    this.#toggled.clear();
  }

  /** Counts further than a search does by itself. @param {AbortSignal} signal */
  async countOn(signal) {
    await this.#search({ Limit: 1, CountUpTo: MOST_COUNTED }, signal);
  }

  /**
   * The selected cases. It rejects rather than give a part of them.
   * @param {AbortSignal} signal
   * @param {(found: number) => void} advanced
   * @returns {Promise<Member[]>}
   */
  async members(signal, advanced) {
    if (!this.#all) return [...this.#toggled.values()];
    /** @type {Map<string, Member>} */
    const found = new Map();
    for (let Offset = 0; ; Offset += PAGE - OVERLAP) {
      const Limit = Math.min(PAGE, MOST_CASES - Offset);
      const { Results, More, Total } = await this.#search({ Offset, Limit, CountUpTo: 0 }, signal);
      for (const each of Results) found.set(each.Study, each);
      advanced(found.size);
      if (More && Offset + Limit === MOST_CASES) throw new Error(TOO_MANY);
      if (More) continue;
      if (Total === null || found.size < Total) throw new Error(UNFINISHED);
      return [...found.values()].filter(({ Study }) => this.has(Study));
    }
  }

  /**
   * @param {object} options
   * @param {AbortSignal} signal
   */
  async #search(options, signal) {
    const answer = await post("cbir/search", { ...this.#question, ...options }, signal);
    const { Total, TotalAtLeast } = answer;
    if (Total !== null || TotalAtLeast > this.count.TotalAtLeast) this.count = { Total, TotalAtLeast };
    return answer;
  }
}
