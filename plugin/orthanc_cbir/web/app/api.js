// Requests to Orthanc, wherever a proxy has put it.

import { givenToken, isAnonymous, ROOT, token } from "./login.js";
import { inPlainWords } from "./refusals.js";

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

/** Whether the network, Orthanc or the engine is away, so that the same request may work later. */
export const isOutage = (error) => error instanceof Failure && [0, 502, 503, 504].includes(error.status);

/** Sends "ended" when Orthanc turns out to know no login. */
export const logins = new EventTarget();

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
    const sent = await token();
    if (sent) options.headers.token = sent;
    const response = await fetchWhole(new URL(route, ROOT), options).catch((error) => {
      throw signal?.aborted ? error : new Failure(0, "Unreachable", "Orthanc cannot be reached.");
    });
    if (response.ok) return response;
    const failure = await failureOf(response, sent);
    if (failure.code === "SignedOut") {
      // The token may have been renewed meanwhile. Nothing was done, so a write too may be sent again.
      if (tries < MOST_TRIES && ![sent, null].includes(await token())) continue;
      logins.dispatchEvent(new Event("ended"));
    }
    if (!PASSING.includes(failure.code) || tries === MOST_TRIES) throw failure;
    // The jitter keeps those that were turned away together from coming back together.
    const seconds = (Number(response.headers.get("Retry-After")) || 2) * (1 + Math.random() / 2);
    await new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
  }
}

export const get = async (route, signal) => (await request(route, { signal })).json();

export async function post(route, body = {}, signal = undefined) {
  return (await request(route, { method: "POST", body, signal })).json();
}

/** Waits for the body too, so that a cut in the middle of it counts as an outage. */
async function fetchWhole(address, options) {
  const response = await fetch(address, options);
  await response.clone().blob();
  return response;
}

function signedOut(sent) {
  if (sent && sent === givenToken()) return "The link that opened this page has expired, or is for one study only. Searching needs a login.";
  return `${sent ? "Your login has expired" : "You are not signed in"}. Sign in to Orthanc in another tab, and then try again here.`;
}

async function failureOf(response, sent) {
  const { status } = response;
  const told = await response.json().catch(() => null);
  if (status === 401 || told?.Error === "SignedOut" || (status === 403 && !told?.Error && (await isAnonymous(sent)))) return new Failure(401, "SignedOut", signedOut(sent));
  if (told?.Error && told.Message) return new Failure(status, told.Error, told.Error === "BadRequest" ? inPlainWords(told.Message) : told.Message, told.Example);
  if (status === 403) return new Failure(status, "Forbidden", "Orthanc does not allow you this.");
  return new Failure(status, "Unknown", `Orthanc answers with status ${status}.`);
}
