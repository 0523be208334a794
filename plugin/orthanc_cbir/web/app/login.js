// @ts-check
// The token that the page logs in with: the one that it was opened with, or else Explorer 2's.

export const ROOT = new URL("../../", import.meta.url);
/** Explorer 2 keeps its Keycloak token under this key, and renews it while its tab is open. */
const EXPLORER2_KEY = "vue-token";
const GIVEN_KEY = `cbir-token ${ROOT.pathname}`;

/**
 * @typedef {object} Site
 * @property {boolean} Profiles Whether the authorization plugin knows users
 * @property {Record<string, string>} Viewers The page of each viewer that can be opened
 * @property {number | null} LinkSeconds How long a token for one study lasts, if such can be made
 */

/** @type {Promise<Site> | null} */
let asked = null;
let given = takeFromAddress();
/** @type {Promise<void> | null} */
let choosing = null;

// An address that differs only in its token's fragment would not load the page again.
addEventListener("hashchange", () => location.hash.includes("token=") && location.reload());

/** What Orthanc tells everyone of its logins and viewers. @returns {Promise<Site>} */
export function site() {
  asked ??= fetch(new URL("cbir/app/site.json", ROOT)).then((response) => (response.ok ? response.json() : Promise.reject())).catch(() => {
    asked = null;
    return { Profiles: false, Viewers: {}, LinkSeconds: null };
  });
  return asked;
}

/** The token to send now, if any. */
export async function token() {
  if (given && explorer2Token()) await (choosing ??= preferUser());
  return given ?? explorer2Token();
}

/** The token that the page was opened with, while that is the one in use. */
export const givenToken = () => given;
export const hasToken = () => Boolean(given ?? explorer2Token());

/** Calls `listener` when Explorer 2, in another tab, has signed in or renewed its token. @param {() => void} listener */
export function onNewToken(listener) {
  addEventListener("storage", ({ key, newValue }) => {
    if (key !== EXPLORER2_KEY || !newValue) return;
    choosing = null; // the given token may have expired since
    listener();
  });
}

/** Whether the authorization plugin takes the token for nobody's, as it does an expired one or a shared link's. @param {string | null} sent */
export async function isAnonymous(sent) {
  if (!(await site()).Profiles) return false;
  const profile = await fetch(new URL("auth/user/profile", ROOT), { headers: sent ? { token: sent } : {} }).then((response) => response.json()).catch(() => null);
  return Boolean(profile?.permissions) && !profile["user-id"] && (profile.name === "Anonymous" || !profile.permissions.length);
}

/** A viewer hands on the token for its one study, with which nobody can search. */
async function preferUser() {
  if (await isAnonymous(given)) {
    given = null;
    attempt(() => sessionStorage.removeItem(GIVEN_KEY));
  }
}

function explorer2Token() {
  return attempt(() => localStorage.getItem(EXPLORER2_KEY)) || null;
}

/** Moves a token out of the address, which gets copied and bookmarked, into the tab's own storage. */
function takeFromAddress() {
  const address = new URL(location.href);
  const found = new URLSearchParams(address.hash.slice(1)).get("token") || address.searchParams.get("token");
  const [arrival] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
  // A RIS may open the next user's search in the same tab.
  if (arrival?.type === "navigate") attempt(() => sessionStorage.removeItem(GIVEN_KEY));
  if (!found) return attempt(() => sessionStorage.getItem(GIVEN_KEY));
  address.searchParams.delete("token");
  address.hash = "";
  history.replaceState(null, "", address);
  attempt(() => sessionStorage.setItem(GIVEN_KEY, found));
  return found;
}

/** A browser that blocks cookies throws on any use of storage. @template T @param {() => T} use */
function attempt(use) {
  try {
    return use();
  } catch {
    return null;
  }
}
