// The page's state, as its address spells it.
//
// An example is { kind, key, value, frame, region }. Its kind is "Also" if the user gave it, and
// "More" or "Less" if it is a hit that they judged. Its key is one of KEYS. A saved finding has
// its own frame and region, which the answer tells.

/** @import { Shows } from "./browse/reasons.js" */
/** @typedef {{ kind: string, key: string, value: string, frame?: number | null, region?: number[] | null }} Example */
/** @typedef {{ study: string, instance: string, frame: number, region: number[] | null, finding: string | null, shows: import("./browse/reasons.js").Shows }} Pin */
/** @typedef {ReturnType<typeof readAddress>} State */

export const MOST_PINS = 24;
const KEYS = ["File", "Instance", "SOPInstanceUID", "Series", "SeriesInstanceUID", "Study", "StudyInstanceUID", "AccessionNumber", "Finding"];
const ONE_IMAGE = KEYS.slice(0, 3);
const KINDS = ["Also", "More", "Less"];
const FILTERS = ["Modality", "BodyPartExamined", "Plane", "Weighting", "PatientSex", "Age", "StudyDate", "Labels", "Diagnosed", "Normal", "Marked", "IncludeSamePatient", "OnlySamePatient"];

export function readAddress() {
  const given = new URLSearchParams(location.search);
  const key = KEYS.find((name) => given.get(name));
  const examples = key ? [example("Also", key, given.get("Frame"), given.get("Region"), given.get(key) ?? "")] : [];
  for (const kind of KINDS) {
    for (const [name, frame, region, ...value] of given.getAll(kind).map((text) => text.split("_"))) {
      if (KEYS.includes(name)) examples.push(example(kind, name, frame, region, value.join("_")));
    }
  }
  return {
    examples,
    text: given.get("Text")?.trim() ?? "",
    filters: Object.fromEntries(FILTERS.filter((name) => given.get(name)).map((name) => [name, given.get(name) ?? ""])),
    looksAlone: given.get("Ranking")?.toLowerCase() === "looks",
    pins: pinsIn(given.getAll("Pin")),
    hit: given.get("Hit"),
    rank: Number.parseInt(given.get("Rank") ?? "", 10) || 0,
    status: given.get("View") === "status",
  };
}

/** @param {State} state @param {{ replace?: boolean }} [options] */
export function writeAddress(state, { replace = false } = {}) {
  const query = new URLSearchParams();
  /** @param {string} name @param {unknown} value */
  const put = (name, value) => (value || value === 0) && query.append(name, String(value));
  const examples = KINDS.flatMap((kind) => state.examples.filter((each) => each.kind === kind));
  if (examples[0]?.kind === "Also") {
    const { key, value, frame, region } = examples.splice(0, 1)[0];
    put(key, value);
    put("Frame", frame);
    put("Region", region?.join());
  }
  for (const { kind, key, value, frame, region } of examples) put(kind, [key, frame, region, value].join("_"));
  put("Text", state.text);
  for (const name of FILTERS) put(name, state.filters[name]);
  put("Ranking", state.looksAlone && "Looks");
  for (const { shows, study, instance, frame, region, finding } of state.pins) put("Pin", [shows, study, instance, frame, region, finding].join("_"));
  put("Hit", state.hit);
  put("Rank", state.hit && state.rank);
  put("View", state.status && "status");
  const search = String(query) && `?${String(query).replaceAll("%2C", ",")}`;
  if (search !== location.search) history[replace ? "replaceState" : "pushState"](null, "", location.pathname + search);
}

/** Those that are well formed, one for each study. A bookmark may give no reason for a picture. @param {string[]} texts @returns {Pin[]} */
function pinsIn(texts) {
  const pins = texts.map((text) => text.match(/^(?:(Match|Finding|KeyImage|Estimate|Overview|Chosen)_)?([\da-f-]{44})_([\da-f-]{44})_(\d{1,6})_([^_]*)_(.*)$/)).filter((match) => match !== null).map(([, shows, study, instance, frame, region, finding]) =>
    ({ study, instance, frame: Number(frame), region: example("Also", "Instance", frame, region, instance).region ?? null, finding: finding || null, shows: /** @type {Pin["shows"]} */ (shows ?? (region ? "Match" : "Overview")) }));
  return [...new Map(pins.map((pin) => [pin.study, pin])).values()].slice(0, MOST_PINS);
}

/**
 * @param {string} kind
 * @param {string} key
 * @param {string | null} frame
 * @param {string | null} region
 * @param {string} value
 * @returns {Example}
 */
function example(kind, key, frame, region, value) {
  const one = ONE_IMAGE.includes(key);
  const box = region?.split(",").map(Number);
  return {
    kind,
    key,
    value,
    frame: one && /^\d+$/.test(frame ?? "") ? Number(frame) : null,
    region: one && box?.length === 4 && box.every(Number.isFinite) ? box : null,
  };
}
