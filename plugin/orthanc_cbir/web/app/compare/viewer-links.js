// Links to the viewers, where the page's login lets them work.

import { request } from "../api.js";
import { button, byId, element, notice } from "../dom.js";
import { givenToken, hasToken, ROOT, site } from "../login.js";

const NAMES = { Ohif: "OHIF", Stone: "Stone", Explorer2: "Explorer 2", Explorer: "Explorer" };
const TAKE_STUDY_TOKENS = ["Ohif", "Stone"];

/** @typedef {{ Study: string, Tags: Record<string, string>, Links: Record<string, string> }} Result */

/** A link or a button for each viewer that can show the result. @param {Result} result */
export async function viewerLinks(result) {
  const { Profiles, LinkSeconds } = hasToken() ? await site() : { Profiles: false, LinkSeconds: null };
  return Object.entries(NAMES).filter(([key]) => result.Links[key]).map(([key, name]) => {
    const address = result.Links[key];
    if (LinkSeconds && TAKE_STUDY_TOKENS.includes(key)) return button(name, () => openStudy(address, result, LinkSeconds), ".quiet");
    return (key === "Explorer2" || !needsExplorer2(Profiles)) && link(address, name);
  }).filter(Boolean);
}

/** Gives what shows a text as a link to an instance in Explorer, or as plain text where that cannot be opened. */
export async function explorerLinker() {
  const { Profiles, Viewers } = await site();
  const page = !needsExplorer2(Profiles) && Viewers.Explorer;
  return (/** @type {string} */ instance, /** @type {string} */ text) => (page ? link(`${page}#instance?uuid=${instance}`, text) : element("span", {}, text));
}

/** Explorer 2's token is never put in an address, so no other viewer gets it. @param {boolean} hasProfiles */
const needsExplorer2 = (hasProfiles) => hasProfiles && hasToken() && !givenToken();

/** @param {string} address @param {string} text */
function link(address, text) {
  return element("a", { href: withToken(address, givenToken()), target: "_blank", rel: "noopener" }, text);
}

/** @param {string} address @param {string | null} token */
function withToken(address, token) {
  const url = new URL(address, ROOT);
  if (token) url.searchParams.set("token", token);
  return url;
}

/**
 * Opens a viewer as Explorer 2 does, with a short-lived token for that one study.
 * @param {string} address
 * @param {Result} result
 * @param {number} seconds
 */
async function openStudy(address, { Study, Tags }, seconds) {
  // A browser lets a tab be opened only during the click.
  const tab = open("");
  if (!tab) return;
  tab.opener = null;
  const body = { Resources: [{ OrthancId: Study, DicomUid: Tags.StudyInstanceUID, Level: "study" }], ValidityDuration: seconds };
  try {
    const { Token } = await (await request("auth/tokens/viewer-instant-link", { method: "PUT", body })).json();
    tab.location.replace(withToken(address, Token));
  } catch (error) {
    tab.close();
    const told = notice("error", `The viewer cannot be opened. ${/** @type {Error} */ (error).message}`, button("Dismiss", () => told.remove()));
    byId("bar").append(Object.assign(told, { role: "alert" }));
  }
}
