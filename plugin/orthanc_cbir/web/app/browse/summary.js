// What stands above the cards: how many there are, and what the reader should know about them.

import { noun, refusalOf } from "../ask/examples.js";
import { isFiltered } from "../ask/filters.js";
import { button, byId, fill, notice } from "../dom.js";
import { counted, date, joined } from "../format.js";
import { showPriors } from "./priors.js";
import { isGone } from "./search.js";

/** @import { State } from "../address.js" */
/** @import { Failure } from "../api.js" */
/** @import { Search } from "./search.js" */
/** @import { Answer, Filters } from "../types.js" */
/** @typedef {Record<"again" | "retry" | "widen" | "unfilter", () => void> & { rank: (looksAlone: boolean) => void, reword: (text: string) => void }} Actions */

const UNMATCHED = "Nothing matches the mark well, so no box is drawn. These are only the nearest cases in the archive.";
const LEARNT = "Learning from this archive’s diagnoses shaped the order. How often a diagnosis appears is not its probability.";

/**
 * `remarks` are shown whatever the answer.
 * @param {Search | null} search
 * @param {State} state
 * @param {string[]} remarks
 * @param {Actions} actions
 */
export function showSummary(search, state, remarks, actions) {
  byId("count").textContent = heading(search, state);
  showPriors();
  byId("basis").textContent = byId("basis").title = search ? basis(state, search.answer) : "";
  fill(byId("notices"), remarks.map((text) => notice("warning", text)), search ? notices(search, state, actions) : []);
}

/** @param {Search | null} search @param {State} state */
function heading(search, { examples, text }) {
  if (!search) return "No search yet";
  if (isGone(search.failure)) return "The query is not in the archive";
  if (!search.answer) return search.failure ? "The search failed" : "Searching…";
  const count = search.results.length;
  return !count ? "No cases" : search.more ? `The ${examples.length || text ? "closest" : "newest"} ${count} cases` : counted(count, "case");
}

/** @param {State} state @param {Answer | null} answer */
function basis({ examples, text, filters }, answer) {
  const given = examples.filter(({ kind }) => kind === "Also");
  const judged = examples.length - given.length;
  const like = given.length > 1 ? `Like ${given.length} examples` : given.length && `Like the ${noun(given[0])}`;
  const isByFindings = given.some(({ key }, place) => key !== "Finding" && answer?.Query.Like[place]?.Finding);
  return joined(like, isByFindings && "By its saved findings", text && (!examples.length ? `With “${text}”` : answer?.TextMatched && `Favouring “${text}”`), judged && `Steered by ${counted(judged, "case")}`, ...conditions(filters));
}

/** @param {Filters} filters */
function conditions({ Modality, BodyPartExamined, Plane, Weighting, PatientSex, Age, StudyDate, Labels, Normal, Diagnosed, Marked, IncludeSamePatient, OnlySamePatient }) {
  /** @param {string} text @param {(end: string) => string} spell */
  const range = (text, spell) => {
    const [first, last = first] = text.split("-").map(spell);
    return first === last ? first : !last ? `from ${first}` : !first ? `up to ${last}` : `${first} to ${last}`;
  };
  /** @param {string} [text] */
  const listed = (text) => text?.replaceAll("\\", ", ");
  const modality = Modality === "*" ? "All modalities" : listed(Modality);
  const whose = OnlySamePatient === "true" ? "This patient only" : IncludeSamePatient === "true" && "This patient too";
  return [whose, modality, BodyPartExamined, listed(Plane), listed(Weighting)?.replace("Star", "*"), PatientSex, Age && `Age ${range(Age, String)}`, StudyDate && range(StudyDate, (day) => date(day)), Labels, Normal === "true" && "Reported normal", Diagnosed === "true" && "Diagnosed", Marked === "true" && "Saved findings"];
}

/** @param {Answer} answer */
function noPriors({ PatientKnown }) {
  return PatientKnown ? "No other study of this patient fits this search." : "The query has no patient ID, or only a placeholder, so its patient’s other studies cannot be told.";
}

/**
 * Trying again cannot mend a value that was refused.
 * @param {Failure & { example: number }} failure
 * @param {State} state
 * @param {Actions} actions
 */
function failed(failure, state, actions) {
  const message = state.examples[failure.example] ? refusalOf(state.examples, failure) : failure.message;
  const action = failure.status !== 400 ? button("Try again", actions.retry) : isFiltered(state.filters) && button("Clear filters", actions.unfilter);
  return notice("error", message, action);
}

/** @param {Search} search @param {State} state @param {Actions} actions */
function notices({ answer, failure, leftOut, results, marked, isOutdated }, state, actions) {
  if (failure) return [failed(failure, state, actions)];
  if (!answer) return [];
  const { Modality } = state.filters;
  const filtered = isFiltered(state.filters);
  const widen = filtered ? button("Clear filters", actions.unfilter) : state.examples.length > 0 && !Modality && button("Search all modalities", actions.widen);
  const unmatched = marked && results.every(({ Shows, Region }) => Shows === "Match" && !Region);
  const distant = !unmatched && results.every(({ Close }) => Close === false);
  const pending = `${counted(answer.Pending, "image is", "images are")} not indexed yet, and cannot be found.`;
  return [
    ...leftOut.map(({ name, reason }) => notice("warning", `${name} has been left out. ${reason}.`)),
    results.length > 0 && state.examples.length > 0 && answer.TextMatched === false && notice("plain", `None of these cases has “${state.text}”.`, button("Remove the words", () => actions.reword(""))),
    answer.Suggestion && notice("plain", `Did you mean “${answer.Suggestion}”?`, button("Search for that", () => actions.reword(answer.Suggestion ?? ""))),
    !results.length && notice("plain", answer.Query.OnlySamePatient ? noPriors(answer) : state.filters.Marked ? "No saved finding fits this search." : filtered ? "No case passes the filters." : state.examples.length ? "No other case was found." : "No case has these words.", widen),
    results.length > 0 && distant && notice("warning", `Nothing is close. These are only the nearest cases ${filtered || state.text || answer.Query.OnlySamePatient ? "that fit this search" : "in the archive"}.`, filtered && widen),
    results.length > 0 && unmatched && notice("warning", UNMATCHED, filtered && widen),
    results.length > 0 && answer.Ranking !== "Looks" && notice("plain", LEARNT, button("Order by looks alone", () => actions.rank(true))),
    state.looksAlone && state.examples.length > 0 && notice("plain", "Ordered by looks alone.", button("Use learning where it applies", () => actions.rank(false))),
    isOutdated && notice("warning", "Some of these cases have changed, and this search would no longer find them.", button("Search again", actions.again)),
    answer.Pending > 0 && notice("plain", `Indexing is behind: ${pending}`, button("Search again", actions.again)),
    !answer.Complete && notice("warning", `The search ran out of time${state.text ? ", or new diagnoses are still being read" : ""}, so there may be more cases.`, button("Search again", actions.again)),
  ];
}
