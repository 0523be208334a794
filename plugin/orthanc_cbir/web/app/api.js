// Requests to Orthanc, wherever a proxy has put it.

import { inPlainWords } from "./refusals.js";

const ROOT = new URL("../../", import.meta.url);
const TOKEN = new URLSearchParams(location.search).get("token");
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

/** The full address of a route or of a link in an answer, with the page's token. */
export function addressOf(route) {
  const url = new URL(route, ROOT);
  if (TOKEN) url.searchParams.set("token", TOKEN);
  return url;
}

/**
 * The response, once it is a success. A server that is only busy is asked again.
 * @param {string} route
 * @param {{ method?: string, body?: unknown, headers?: Record<string, string>, signal?: AbortSignal }} [options]
 * @returns {Promise<Response>}
 */
export async function request(route, { method = "GET", body, headers = {}, signal } = {}) {
  // Orthanc drops the arguments of anything but a GET, so the token goes in a header too.
  const options = { method, signal, body: JSON.stringify(body), headers: { ...headers } };
  if (TOKEN) options.headers.token = TOKEN;
  // No other website can send this, so it shows through any proxy that a change is our own.
  if (method !== "GET") options.headers["Cbir-Request"] = "1";
  for (let tries = 1; ; tries++) {
    const response = await fetchWhole(addressOf(route), options).catch((error) => {
      throw signal?.aborted ? error : new Failure(0, "Unreachable", "Orthanc cannot be reached.");
    });
    if (response.ok) return response;
    const failure = await failureOf(response);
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

async function failureOf(response) {
  const { status } = response;
  const told = await response.json().catch(() => null);
  if (told?.Error && told.Message) return new Failure(status, told.Error, told.Error === "BadRequest" ? inPlainWords(told.Message) : told.Message, told.Example);
  if (status === 401) return new Failure(status, "SignedOut", "Reload the page to sign in again.");
  if (status === 403) return new Failure(status, "Forbidden", "Orthanc does not allow you this.");
  return new Failure(status, "Unknown", `Orthanc answers with status ${status}.`);
}
