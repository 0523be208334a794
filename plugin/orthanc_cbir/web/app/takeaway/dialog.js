// The dialog of the pinned cases, from which they are printed or saved as a table.

import { leadingImage } from "../ask/examples.js";
import { upload } from "../ask/uploads.js";
import { button, byId, element, fill, notice } from "../dom.js";
import { counted } from "../format.js";
import { load, retryFailed } from "../loading.js";
import { search, state, watchState } from "../state.js";
import { caseAt } from "./cases.js";
import { setPins } from "./pins.js";
import { sheet } from "./sheet.js";
import { csv } from "./texts.js";

/** @import { Case, Place } from "./cases.js" */
/** @typedef {{ slice: any, frame: any, chosenWindow: any }} QueryViewer */

const CHECK = "Names, IDs and dates are taken out by a program, which can miss some. Check the pictures and the words before you hand them out. Click words to change them.";
const dialog = /** @type {HTMLDialogElement} */ (byId("takeaway"));
let openings = 0;

/** @param {QueryViewer} viewer */
export function offerTakeaway(viewer) {
  const opener = /** @type {HTMLElement} */ (byId("show-pins"));
  opener.onclick = () => open(viewer);
  dialog.onclose = () => dialog.open || dialog.replaceChildren();
  addEventListener("popstate", () => dialog.close());
  watchState(() => Object.assign(opener, { hidden: !state.pins.length, textContent: `Pinned (${state.pins.length})` }));
}

/** @param {QueryViewer} viewer */
function open(viewer) {
  const opening = ++openings;
  show([], element("p.muted", {}, "Loading…"));
  dialog.showModal();
  load(() => gather(viewer), {
    wanted: () => dialog.open && opening === openings,
    done: ({ query, cases }) => draw(query, cases, viewer),
    failed: (error) => show([], notice("error", error.message, button("Try again", retryFailed))),
  });
}

/** @param {QueryViewer} viewer */
async function gather(viewer) {
  if (search && !search.answer) await search.extend();
  const place = queryPlace(viewer);
  const [query, ...pinned] = await Promise.all([place && caseAt(place), ...state.pins.map(caseAt)]);
  /** @param {Case} shown */
  const isPrior = ({ Key, place: { study } }) => Key?.Patient === query?.Key?.Patient || Boolean(search?.results.some((result) => result.Study === study && result.SamePatient));
  return { query, cases: pinned.flatMap((each) => (each ? [{ ...each, isPrior: isPrior(each) }] : [])) };
}

/**
 * The first example's image. Of a series without a finding, that is the slice on screen.
 * @param {QueryViewer} viewer
 * @returns {Place | null}
 */
function queryPlace(viewer) {
  const [[example, ...others], [used]] = [state.examples, search?.used ?? []];
  if (example?.kind !== "Also" || !used) return null;
  const { Instance, Frame } = leadingImage(used);
  if (used.Images.length > 1 && !used.Region && !others.length && viewer.slice) return { ...viewer.slice, region: null };
  if (Instance) return { instance: Instance, frame: Frame, region: used.Region };
  const slices = upload(example.value)?.slices ?? [{ file: example.value, frame: Frame }];
  return { ...slices[Math.floor(slices.length / 2)], region: used.Region };
}

/**
 * @param {Case | null} query
 * @param {Case[]} cases
 * @param {QueryViewer} viewer
 */
function draw(query, cases, viewer) {
  /** @param {(pin: Place) => boolean} stays */
  const keep = (stays) => {
    setPins(state.pins.filter(stays));
    if (state.pins.length) draw(query, cases.filter(({ place }) => stays(place)), viewer);
    else dialog.close();
  };
  const missing = state.pins.length - cases.length;
  const forget = button("Unpin", () => keep((pin) => cases.some(({ place }) => place.instance === pin.instance)));
  show(
    [
      cases.length > 0 && button("Print the sheet", () => print(), ".primary"),
      cases.length > 0 && button("Save as CSV", () => download(csv(cases))),
      button("Unpin all", () => keep(() => false), ".quiet"),
    ],
    missing > 0 && notice("warning", `${counted(missing, "pinned case is", "pinned cases are")} left out: deleted, or not yours to read.`, forget),
    element("p.muted", {}, CHECK),
    sheet(query, cases, { frame: viewer.frame, window: viewer.chosenWindow }, ({ place }) => keep((pin) => pin.instance !== place.instance)),
  );
}

/**
 * @param {unknown[]} actions
 * @param {unknown[]} content
 */
function show(actions, ...content) {
  const close = button("Close", () => dialog.close());
  fill(dialog, element("div.row", {}, element("h2", {}, "Pinned cases"), element("span.spacer"), actions, close), ...content);
  close.focus();
}

/** @param {string} text */
function download(text) {
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  element("a", { href, download: "similar-cases.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
