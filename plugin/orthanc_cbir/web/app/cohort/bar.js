// The count above the cards of a search without an example, and the check boxes that select cases.

import { button, byId, element, fill } from "../dom.js";
import { counted, number } from "../format.js";
import { search, state, watchState } from "../state.js";
import { Cohort } from "./cohort.js";
import { openDialog } from "./dialog.js";

/** @import { Member } from "./cohort.js" */

/** One who only passes through a search does not make the server count for it. */
const COUNT_AFTER_MILLISECONDS = 1000;

const total = element("strong");
const all = element("input", { type: "checkbox", onchange: () => change(() => cohort?.select(all.checked)) });
const selected = element("span.muted", { role: "status" });
const take = button("Take away…", () => cohort && openDialog(cohort, draw));

/** @type {Cohort | null} */
let cohort = null;
/** The search that `cohort` is of. @type {unknown} */
let source = null;
let counting = new AbortController();

export function offerCohort() {
  fill(byId("cohort"), total, element("label.switch", {}, all, "Select all"), selected, element("span.spacer"), take);
  watchState(follow);
}

/** A card's check box, if its search has no example. @param {Member} member */
export function selectBox(member) {
  if (state.examples.length) return null;
  const box = element("input.select-case", { type: "checkbox", ariaLabel: "Select this case", checked: Boolean(cohort?.has(member.Study)) });
  box.dataset.study = member.Study;
  box.onchange = () => change(() => cohort?.toggle(member));
  return box;
}

/** @param {() => void} action */
function change(action) {
  action();
  draw();
}

function follow() {
  const answer = /** @type {any} */ (search?.answer);
  const answered = answer?.TotalAtLeast ? search : null;
  if (answered !== source) {
    counting.abort();
    source = answered;
    cohort = answered && new Cohort(answer);
    if (cohort?.count.Total === null) countOn(cohort);
  }
  draw();
}

/** If the count fails, what is shown is still true. @param {Cohort} uncounted */
function countOn(uncounted) {
  const { signal } = (counting = new AbortController());
  setTimeout(() => signal.aborted || uncounted.countOn(signal).then(draw, () => {}), COUNT_AFTER_MILLISECONDS);
}

function draw() {
  byId("cohort").hidden = !cohort;
  for (const box of /** @type {NodeListOf<HTMLInputElement>} */ (document.querySelectorAll(".select-case"))) {
    Object.assign(box, { checked: Boolean(cohort?.has(box.dataset.study ?? "")), disabled: !cohort });
  }
  if (!cohort) return;
  const [{ Total, TotalAtLeast }, chosen] = [cohort.count, cohort.selected];
  const words = `${Total === null ? "At least " : ""}${counted(TotalAtLeast, "case fits", "cases fit")}`;
  total.textContent = words;
  const isAll = chosen === null || chosen === Total;
  Object.assign(all, { checked: isAll, indeterminate: !isAll && chosen !== 0 });
  selected.textContent = chosen ? `${number(chosen)} selected` : "";
  take.disabled = chosen === 0;
}
