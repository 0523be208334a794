// Requests to Orthanc, wherever a proxy has put it.

import { inPlainWords } from "./ask/refusals.js";
import { checkLogin, givenToken, login, logins, ROOT, site } from "./login.js";

const PASSING = ["Busy", "NotIndexedYet"];
const MOST_TRIES = 8;

export class Failure extends Error {
  /**
   * @param {number} status
   * @param {string} code
   * @param {string} message
   * @param {number} [example] The place of the example that a search failed for
   */
  constructor(status, code, message, example) {
    super(message);
    this.status = status;
    this.code = code;
    this.example = example;
  }
}

/** Whether the network, Orthanc or the engine is away, so that the same request may work later. @param {unknown} error */
export const isOutage = (error) => error instanceof Failure && [0, 502, 503, 504].includes(error.status);

/**
 * The response, once it is a success. A server that is only busy is asked again.
 * @param {string} route
 * @param {{ method?: string, body?: unknown, headers?: Record<string, string>, signal?: AbortSignal }} [options]
 * @returns {Promise<Response>}
 */
export async function request(route, { method = "GET", body, headers = {}, signal } = {}) {
  const options = { method, signal, body: JSON.stringify(body), headers: { ...headers } };
  // No other website can send this, so it shows through any proxy that a change is our own.
  if (method !== "GET") options.headers["Cbir-Request"] = "1";
  for (let tries = 1; ; tries++) {
    const { token: sent, isOver } = await login().catch(uncheckable);
    if (isOver) throw signedOut(sent);
    if (sent) options.headers.token = sent;
    else delete options.headers.token;
    const response = await fetchWhole(new URL(route, ROOT), options).catch((error) => {
      throw signal?.aborted ? error : new Failure(0, "Unreachable", "Orthanc cannot be reached.");
    });
    if (response.ok) return response;
    const failure = await failureOf(response, sent);
    if (["SignedOut", "Refused"].includes(failure.code) && (await site()).Profiles) {
      // The plugin also refuses while its service is down, and a token may have been renewed meanwhile.
      // Nothing was done, so a write too may be sent again.
      const now = await checkLogin().catch(uncheckable);
      if (tries === 1 || (now.token !== sent && tries < MOST_TRIES)) continue;
      if (!now.user) {
        logins.dispatchEvent(new Event("ended"));
        throw signedOut(sent);
      }
    }
    if (!PASSING.includes(failure.code) || tries === MOST_TRIES) throw failure;
    // The jitter keeps those that were turned away together from coming back together.
    const seconds = (Number(response.headers.get("Retry-After")) || 2) * (1 + Math.random() / 2);
    await new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
  }
}

/** @param {string} route @param {AbortSignal} [signal] */
export const get = async (route, signal) => (await request(route, { signal })).json();

/** @param {string} route @param {unknown} [body] @param {AbortSignal} [signal] */
export async function post(route, body = {}, signal = undefined) {
  return (await request(route, { method: "POST", body, signal })).json();
}

/** Waits for the body too, so that a cut in the middle of it counts as an outage. @param {URL} address @param {RequestInit} options */
async function fetchWhole(address, options) {
  const response = await fetch(address, options);
  await response.clone().blob();
  return response;
}

/** @returns {never} */
function uncheckable() {
  throw new Failure(503, "Unavailable", "Your login cannot be checked: Orthanc or its authorization service does not answer.");
}

/** Why there is no login. @param {string | null} sent */
export function signedOut(sent) {
  const isGiven = sent && sent === givenToken();
  const message = isGiven ? "The link that opened this page has expired, or is for one study only. Searching needs a login." : `${sent ? "Your login has expired" : "You are not signed in"}. Sign in to Orthanc in another tab, and then try again here.`;
  return new Failure(401, "SignedOut", message);
}

/** @param {Response} response @param {string | null} sent */
async function failureOf(response, sent) {
  const { status } = response;
  const told = await response.json().catch(() => null);
  if (status === 401 || told?.Error === "SignedOut") return signedOut(sent);
  if (told?.Error && told.Message) return new Failure(status, told.Error, told.Error === "BadRequest" ? inPlainWords(told.Message) : told.Message, told.Example);
  if (status === 403) return new Failure(status, "Refused", "Orthanc does not allow you this.");
  return new Failure(status, "Unknown", `Orthanc answers with status ${status}.`);
}
