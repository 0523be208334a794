// Finds the patient's other studies, and says above the cards how many there are.

import { get, post } from "../api.js";
import { leadingImage } from "../ask/examples.js";
import { byId } from "../dom.js";
import { counted } from "../format.js";
import { load } from "../loading.js";
import { ask, search, state } from "../state.js";

/** @import { Result } from "../types.js" */

const MOST_PRIORS = 100;
/** The study whose priors are counted. @type {string | null} */
let study = null;
let count = 0;

/**
 * The patient's other studies, each with the image that is most like this one.
 * @param {{ Instance: string, Frame: number }} image
 * @param {string} [Modality] Without it, the image's own
 * @returns {Promise<Result[]>}
 */
export async function priorsLike({ Instance, Frame }, Modality) {
  // The argument only tells this request from the reader's own search, in a browser's or a proxy's log.
  return (await post("cbir/search?priors", { Like: [{ Instance, Frame }], Filter: { Modality }, OnlySamePatient: true, Ranking: "Looks", Limit: MOST_PRIORS })).Results;
}

export function showPriors() {
  const used = search?.knowsPatient && search.answer?.PatientKnown ? search.used[0] : null;
  const asked = used?.Study ?? null;
  if (asked !== study && (!search || search.answer || search.failure)) {
    [study, count] = [asked, 0];
    if (used && asked) load(() => countPriors(asked, leadingImage(used)), { wanted: () => study === asked, done: take });
  }
  const { OnlySamePatient, Modality, ...others } = state.filters;
  Object.assign(byId("show-priors"), {
    hidden: !count || !search?.answer,
    textContent: counted(count, "prior"),
    ariaPressed: String(Boolean(OnlySamePatient)),
    onclick: () => ask({ filters: OnlySamePatient ? others : { OnlySamePatient: "true", Modality: "*" } }),
  });
}

/** @param {number} found */
function take(found) {
  count = found;
  showPriors();
}

/** Orthanc tells quickly if there is none. Only a search knows which the reader may see. @param {string} of @param {{ Instance: string, Frame: number }} image */
async function countPriors(of, image) {
  const { Studies } = await get(`studies/${of}/patient`);
  return Studies.length > 1 ? (await priorsLike(image, "*")).length : 0;
}
