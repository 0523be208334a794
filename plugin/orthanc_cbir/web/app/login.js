// The token that the page logs in with: the one that it was opened with, or else Explorer 2's.
// The page belongs to the first user whose token it sends, and never sends another user's.

export const ROOT = new URL("../../", import.meta.url);
/** Explorer 2 keeps its Keycloak token under this key, and renews it while its tab is open. */
const KEYCLOAK_KEY = "vue-token";
/** Without Keycloak, it keeps the token that it was opened with under this one. */
const OPENED_WITH_KEY = "token";
const KEYCLOAK_WAIT_MS = 3000;
const GIVEN_KEY = `cbir-token ${ROOT.pathname}`;

/**
 * @typedef {object} Site
 * @property {boolean} Profiles Whether the authorization plugin knows users
 * @property {Record<string, string>} Viewers The page of each viewer that can be opened
 * @property {number | null} LinkSeconds How long a token for one study lasts, if such can be made
 * @property {string | null} UserInfo Where Explorer 2's Keycloak says whether a login still holds
 */

/** Sends "ended" when the login is over, "held" when its user is signed in, and "replaced" when another is. */
export const logins = new EventTarget();

/** @type {Promise<Site> | null} */
let asked = null;
let given = takeFromAddress();
/** The user whose page this is. @type {string | null} */
let owner = null;
/** What is known of each token. @type {Map<string | null, Promise<{ user: string | null, loggedOut: boolean }>>} */
const known = new Map();

// An address that differs only in its token's fragment would not load the page again.
addEventListener("hashchange", () => location.hash.includes("token=") && location.reload());

/** What Orthanc tells everyone of its logins and viewers. @returns {Promise<Site>} */
export function site() {
  asked ??= fetch(new URL("cbir/app/site.json", ROOT)).then((response) => (response.ok ? response.json() : Promise.reject())).catch(() => {
    asked = null;
    return { Profiles: false, Viewers: {}, LinkSeconds: null, UserInfo: null };
  });
  return asked;
}

/**
 * The token to send now, if any, and the user that it stands for. Nothing may be sent if the login `isOver`.
 * It rejects while the authorization service does not answer.
 * @returns {Promise<{ token: string | null, user: string | null, isOver: boolean }>}
 */
export async function login() {
  if (!(await site()).Profiles) return { token: given ?? explorer2Token(), user: null, isOver: false };
  // A viewer hands on the token for its one study, with which nobody can search.
  if (given && explorer2Token() && !(await about(given)).user) forgetGiven();
  const token = given ?? explorer2Token();
  const asking = about(token);
  const { user, loggedOut } = await asking;
  if (asking !== about(given ?? explorer2Token())) return login(); // the answer is outdated
  owner ??= user;
  const isOver = loggedOut || user !== owner;
  if (user || isOver) logins.dispatchEvent(new Event(!isOver ? "held" : user ? "replaced" : "ended"));
  return { token, user, isOver };
}

/** As `login`, but asks anew. */
export function checkLogin() {
  known.clear();
  return login();
}

/** The token that the page was opened with, while that is the one in use. */
export const givenToken = () => given;
export const hasToken = () => Boolean(given ?? explorer2Token());

export function forgetGiven() {
  given = null;
  attempt(() => sessionStorage.removeItem(GIVEN_KEY));
}

/** @param {string | null} token */
function about(token) {
  const asking = known.get(token) ?? Promise.all([userOf(token), isLoggedOut(token)]).then(([user, loggedOut]) => ({ user: loggedOut ? null : user, loggedOut }));
  known.set(token, asking);
  asking.catch(() => known.delete(token));
  return asking;
}

/** Null if the authorization plugin takes the token for nobody's, as it does an expired one or a shared link's. @param {string | null} token */
async function userOf(token) {
  const response = await fetch(new URL("auth/user/profile", ROOT), { headers: token ? { token } : {}, cache: "no-store" });
  if (response.status === 401) return null;
  const { name, permissions, "user-id": id } = await response.json();
  if (!permissions) throw new Error("This is no profile.");
  return id || (name !== "Anonymous" && permissions.length ? name : null);
}

/**
 * Explorer 2 leaves its token behind at logout, and Orthanc takes it until it expires. Only Keycloak knows.
 * While Keycloak is away, nobody can log out either.
 * @param {string | null} token
 */
async function isLoggedOut(token) {
  const { UserInfo } = await site();
  if (!UserInfo || !token || token !== stored(KEYCLOAK_KEY)) return false;
  const options = { headers: { Authorization: `Bearer ${token}` }, signal: AbortSignal.timeout(KEYCLOAK_WAIT_MS) };
  return fetch(UserInfo, { ...options, cache: "no-store" }).then(({ status }) => status === 401, () => false);
}

function explorer2Token() {
  return stored(KEYCLOAK_KEY) ?? stored(OPENED_WITH_KEY);
}

/** @param {string} key */
function stored(key) {
  return attempt(() => localStorage.getItem(key)) || null;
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
