// The administrator's view.

import { get, post, request } from "../api.js";
import { explorerLinker } from "../compare/viewer-links.js";
import { button, byId, element, fill, notice } from "../dom.js";
import { counted, date, description, duration, isSameLabel, joined, number } from "../format.js";
import { permissions } from "../permissions.js";
import { search } from "../state.js";
import { nameOf } from "../studies.js";

/** @import { Lesson, Lessons, Problem, Progress, ReadLabel, Stage, Status, Tags, UnshownReports } from "../types.js" */

const REFRESH_MILLISECONDS = 3000;
const MOST_LINKS = 5;
const MOST_LABELS = 40;
const REFUSAL_MILLISECONDS = 15_000;
/** @type {Record<string, string>} */
const STATES = { Indexed: "Searchable", Pending: "Waiting", Skipped: "Left out on purpose", Failed: "Failed" };
const CANCEL = "Stop the rebuild, and discard its work so far? Searches go on with the present index.";
const REINDEX = "Read every image again, and build a new search index? Searches go on meanwhile, but on a large archive it takes days.";

export class StatusView {
  #shown = false;
  #timer = 0;
  /** @type {Status | null} */
  #status = null;
  /** Why the last order was refused, and when. @type {{ message: string, time: number } | null} */
  #refusal = null;
  /** What each section was drawn from, so that an unchanged one keeps its focus and selection. */
  #drawn = new Map();
  /** The counts that the list of problems was fetched at. @type {string | null} */
  #listedAt = null;

  constructor() {
    byId("pause").onclick = () => this.#order("pause", this.#status?.Paused ? "resume" : "pause");
    byId("cancel-reindex").onclick = () => confirm(CANCEL) && this.#order("cancel-reindex", "reindex", "DELETE");
    byId("names").addEventListener("change", () => {
      this.#listedAt = null;
      this.#refresh();
    });
    byId("reindex").onclick = () => confirm(REINDEX) && this.#order("reindex");
    for (const id of ["reconcile", "retry", "learn", "unlearn"]) byId(id).onclick = () => this.#order(id);
    const form = byId("exclude-label");
    form.onsubmit = async (event) => {
      event.preventDefault();
      await this.#exclude(form.elements.label.value, true);
      if (!this.#refusal) form.reset();
    };
    document.addEventListener("visibilitychange", () => this.#refresh());
  }

  /** @param {boolean} shown */
  show(shown) {
    if (shown === this.#shown) return;
    this.#shown = shown;
    this.#listedAt = this.#refusal = null;
    byId("status").hidden = !shown;
    byId("show-status").ariaPressed = String(shown);
    if (shown) byId("status").focus();
    this.#refresh();
  }

  /** @param {string} id @param {string} [route] @param {string} [method] */
  async #order(id, route = id, method = "POST") {
    const control = byId(id);
    if (control.ariaBusy === "true") return;
    control.ariaBusy = "true";
    this.#refusal = null;
    this.#refusal = await refusalOf(request(`cbir/admin/${route}`, { method, body: method === "POST" ? {} : undefined }));
    control.ariaBusy = "false";
    this.#listedAt = null;
    await this.#refresh();
    if (this.#refusal) byId("status-notices").scrollIntoView({ block: "nearest" });
  }

  #listLabels() {
    return this.#section("read-labels", `read-labels?limit=${MOST_LABELS}`, (answer) => readLabels(answer, (label, excluded) => this.#exclude(label, excluded)));
  }

  /** @param {string} label @param {boolean} excluded */
  async #exclude(label, excluded) {
    const change = { [excluded ? "Exclude" : "Include"]: [label] };
    this.#refusal = await refusalOf(post("cbir/admin/read-labels", change));
    this.#drawn.delete("read-labels");
    search?.refresh();
    await Promise.all([this.#listLabels(), this.#refresh()]);
    if (this.#refusal) byId("status-notices").scrollIntoView({ block: "nearest" });
    else [...byId("read-labels").querySelectorAll("input")].find((box) => box.value === label)?.focus();
  }

  async #refresh() {
    clearTimeout(this.#timer);
    if (!this.#shown || document.hidden) return;
    let troubles;
    let isAnswered = false;
    try {
      const [status, { Administer }] = await Promise.all([get("cbir/status"), permissions()]);
      this.#status = status;
      isAnswered = true;
      byId("status").classList.remove("unanswered");
      troubles = [status.Problem, status.Rebuild?.Problem && `The new index is held up: ${status.Rebuild.Problem}`];
      fill(byId("progress"), progress(status));
      fill(byId("finding-counts"), figures(status.Findings));
      byId("reports").hidden = !status.Reports;
      if (status.Reports) fill(byId("report-counts"), unshownReports(status.Reports));
      byId("status").classList.toggle("administered", Administer);
      if (Administer) await this.#showAdministration(status);
    } catch (error) {
      troubles = [/** @type {Error} */ (error).message, !isAnswered && "No figures are shown until the search service answers again. This page keeps asking."];
      byId("status").classList.toggle("unanswered", !isAnswered);
      this.#listedAt = null;
    }
    if (this.#refusal && Date.now() - this.#refusal.time > REFUSAL_MILLISECONDS) this.#refusal = null;
    const texts = [...new Set([this.#refusal?.message, ...troubles])].filter(Boolean);
    if (texts.join("") !== byId("status-notices").textContent) fill(byId("status-notices"), texts.map((text) => notice("error", text)));
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#refresh(), REFRESH_MILLISECONDS);
  }

  /** @param {Status} status */
  async #showAdministration(status) {
    byId("pause").textContent = status.Paused ? "Resume" : "Pause";
    byId("reindex").hidden = Boolean(status.Rebuild);
    byId("cancel-reindex").hidden = !status.Rebuild?.Cancellable;
    byId("retry").hidden = !status.Failed && !status.Findings.Failed;
    // One at a time, since the host admits few such requests at once.
    await this.#section("learning", "learning", learning);
    await this.#section("conflicts", "diagnoses?state=Conflict", conflicts);
    await this.#section("withheld-findings", "findings?state=Conflict", withheldFindings);
    // The other two cost more, so they wait for a sign of change.
    const names = byId("names").checked;
    const counts = String([status, status.Findings].map(({ Failed, Skipped }) => [Failed, Skipped]));
    if (counts === this.#listedAt) return;
    const linkTo = await explorerLinker();
    const listed = [await this.#section("problems", "problems?limit=1000", (answer) => problems(answer, names, linkTo), names), await this.#listLabels()];
    this.#listedAt = listed.every(Boolean) ? counts : null;
  }

  /**
   * Draws a section if its answer or its `variant` has changed. False if there was no answer.
   * @param {string} id
   * @param {string} route
   * @param {(answer: any) => unknown} draw
   * @param {unknown} [variant]
   */
  async #section(id, route, draw, variant = null) {
    const answer = await get(`cbir/admin/${route}`).catch((error) => error);
    const failed = answer instanceof Error;
    const source = failed ? answer.message : JSON.stringify([answer, variant]);
    if (source !== this.#drawn.get(id)) fill(byId(id), failed ? notice("plain", answer.message) : draw(answer));
    this.#drawn.set(id, source);
    return !failed;
  }
}

/** @param {Promise<unknown>} order */
const refusalOf = (order) => order.then(() => null, ({ message }) => ({ message, time: Date.now() }));

/** @param {Status} status */
function progress(status) {
  const { Paused, Pending, Ready, Reconciling, Rebuild } = status;
  const state = Paused ? "Paused" : !Ready ? "Searches are not possible yet" : Pending ? "Making images searchable" : "Up to date";
  return [
    bar(joined(state, Reconciling && "looking for missed images"), status),
    stages(status.Backfill, true),
    figures(status),
    status.PassedOver > 0 && element("p.muted", {}, `These include ${counted(status.PassedOver, "thin slice that is", "thin slices that are")} found through a neighbouring slice.`),
    Rebuild && bar("Building a new index", Rebuild),
    Rebuild && stages(Rebuild.Backfill, false),
    Rebuild?.WaitsFor && element("p", {}, `Searches do not use it yet. ${Rebuild.WaitsFor}.`),
    element("p.muted", {}, joined(`For a bug report: method ${status.Method}`, status.Runtime, Rebuild && `new index ${Rebuild.Method}`)),
  ];
}

/** @param {UnshownReports} unshownReports */
function unshownReports({ Waiting, Withheld }) {
  const withheld = Withheld.reduce((sum, { Reports }) => sum + Reports, 0);
  if (!Waiting && !withheld) return element("p.muted", {}, "None. No report waits or is withheld.");
  return [
    figures({ Waiting, Withheld: withheld }, { Waiting: "Waiting for images", Withheld: "Withheld" }),
    Waiting > 0 && notice("warning", `${counted(Waiting, "report names", "reports name")} no study in this archive. That is usual until the images arrive. If they are here, or this number keeps rising, the sender’s accession numbers or study UIDs are not the archive’s.`),
    withheld > 0 && notice("error", `${counted(withheld, "report is", "reports are")} withheld, so that none is shown with the wrong patient. Check what the sender puts in the patient ID and the accession number.`),
    table(["Why it is withheld", "Reports"], Withheld.map(({ Reason, Reports }) => [Reason, number(Reports)])),
  ];
}

/** @param {Record<string, any>} counts @param {Record<string, string>} [names] */
function figures(counts, names = STATES) {
  /** @param {string} name */
  const figure = (name) => element("div", {}, element("dt", {}, names[name]), element("dd", {}, number(counts[name])));
  return element("dl.figures", {}, Object.keys(names).map(figure));
}

/** @param {string} title @param {Progress} progress */
function bar(title, { Indexed, Skipped, Failed, Pending, Rate, SecondsLeft }) {
  const done = Indexed + Skipped + Failed;
  const pace = Pending > 0 && Rate > 0 && joined(`${Rate} images a second`, SecondsLeft && `about ${duration(SecondsLeft)} left`);
  return element("label.progress", {}, joined(title, pace), element("progress", { max: done + Pending || 1, value: Pending ? done : done || 1 }));
}

/**
 * What a stage means for searches is said only of the index that answers.
 * @param {Progress["Backfill"]} Backfill
 * @param {boolean} answers
 */
function stages(Backfill, answers) {
  if (!Backfill) return null;
  /** @param {string} title @param {Stage} stage */
  const stage = (title, { Done, Pending, SecondsLeft }) => {
    const left = Pending ? joined(`${counted(Pending, "image")} to go`, SecondsLeft && `done in about ${duration(SecondsLeft)}`) : "done";
    return element("label.progress", {}, joined(title, left), element("progress", { max: Done + Pending || 1, value: Pending ? Done : Done || 1 }));
  };
  const meaning = Backfill.Stage === "FirstPass"
    ? "The newest studies come first. Older ones may not be found yet."
    : "Every series can be found. A search for a small lesion misses the slices that still wait.";
  return element("div.stages", {},
    stage("1. A few slices of every series", Backfill.FirstPass),
    stage("2. The slices in between", Backfill.FillIn),
    answers && element("p.muted", {}, meaning));
}

/** @param {Lessons & { Running: { Step: string, Done: number, Total: number } | null, Problem: string | null }} given */
function learning({ Running, Problem, ...report }) {
  byId("learn").disabled = Boolean(Running);
  byId("unlearn").hidden = !report.InForce || Boolean(Running);
  const { Step, Done = 0, Total = 0 } = Running ?? {};
  return [
    Running && element("label.progress", {}, joined(Step, Total && `step ${Done + 1} of ${Total}`), element("progress", Total > 1 ? { max: Total, value: Done } : {})),
    Problem && notice("error", `Learning failed: ${Problem}`),
    ...lessons(report),
    report.Undone && element("p", {}, "Automatic learning is off until you click Learn now."),
    report.InForce && element("p.muted", {}, "Undo also stops automatic learning, until you click Learn now."),
  ];
}

/** @param {Lessons} lessons */
function lessons({ Time, Modalities, Undone }) {
  if (!Time) return [element("p.muted", {}, "Nothing has been learnt yet. Once enough cases have a diagnosis, the search learns to put cases of the same diagnosis first.")];
  /** @param {Lesson} lesson @param {string} score */
  const gain = ({ Before, After, Balanced }, score) => change(Before?.[score], (Balanced ?? After)?.[score]);
  /** @param {number | undefined} before @param {number | undefined} after */
  const change = (before, after) => (typeof before === "number" && typeof after === "number" ? `${Math.round(100 * before)}% → ${Math.round(100 * after)}%` : "–");
  /** @param {Lesson} lesson */
  const row = (lesson) => [lesson.Modality, number(lesson.Studies), number(lesson.Labels), gain(lesson, "PrecisionAt10"), gain(lesson, "RightLabelAbsent"), lesson.InForce ? "Yes" : "No", lesson.Verdict];
  return [
    element("p.muted", {}, `Last run ${new Date(Time).toLocaleString()}. `, Undone ? "It has been undone." : Modalities.length ? "Each pair of figures is without and with learning, tested on patients that it did not learn from." : "No case had a label."),
    table(["Modality", "Studies", "Labels", "First ten results with the right label", "Searches with none right in the first ten", "In use", "Why"], Modalities.map(row)),
  ];
}

/** @param {{ Items: ReadLabel[], More: boolean, Excluded: string[] }} given @param {(label: string, excluded: boolean) => void} exclude */
function readLabels({ Items, More, Excluded }, exclude) {
  const rarer = Excluded.filter((label) => !Items.some((item) => isSameLabel(item.Label, label)));
  const all = [...Items, ...rarer.map((Label) => ({ Label, Excluded: true }))];
  if (!all.length) return element("p.muted", {}, "None yet. Diagnoses that a program finds in the reports will be listed here.");
  /** @param {ReadLabel} readLabel */
  const item = ({ Label, Studies, Excluded: excluded }) =>
    element("li", {}, element("label", {},
      element("input", { type: "checkbox", value: Label, checked: !excluded, onchange: (/** @type {{ target: HTMLInputElement }} */ { target }) => exclude(Label, !target.checked) }),
      element("span", {}, Label),
      Studies && element("span.muted", {}, number(Studies))));
  return [
    element("p.muted", {}, `${More ? `The ${Items.length} commonest` : "The commonest first"}, each with its number of studies. Untick one to leave it out of cards, filters and learning. Its words are still found.`),
    element("ul.read-labels", {}, all.map(item)),
  ];
}

/**
 * @param {{ Items: Problem[], Next: number | null }} given
 * @param {boolean} names
 * @param {(instance: string, text: string) => HTMLElement} linkTo
 */
function problems({ Items, Next }, names, linkTo) {
  if (!Items.length) return element("p.muted", {}, "None.");
  /** @param {Problem} problem */
  const stateOf = ({ State, Finding }) => joined(STATES[State], Finding && "finding");
  const groups = new Map();
  for (const item of Items) {
    const key = stateOf(item) + item.Reason;
    groups.set(key, [...(groups.get(key) ?? []), item]);
  }
  /** @param {Problem} problem */
  const link = ({ Instance, Study, Tags }) => {
    const { StudyDescription, SeriesDescription, StudyDate, AccessionNumber, InstanceNumber } = Tags;
    const text = joined(description(Tags), StudyDescription && SeriesDescription, date(StudyDate), AccessionNumber && `accession ${AccessionNumber}`, InstanceNumber && `image ${InstanceNumber}`);
    const made = linkTo(Instance, text || "No description");
    if (names) nameOf(Study).then((name) => made.prepend(`${name} · `));
    return made;
  };
  /** @param {Problem[]} items */
  const links = (items) => {
    const all = button(`All ${items.length}`, () => fill(cell, items.map(link)), ".quiet");
    const cell = element("div.instances", {}, items.slice(0, MOST_LINKS).map(link), items.length > MOST_LINKS && all);
    return cell;
  };
  return [
    table(["State", "Reason", "Count", "Which"], [...groups.values()].map((items) => [stateOf(items[0]), items[0].Reason, number(items.length), links(items)])),
    Next !== null && element("p.muted", {}, `These are the first ${counted(Items.length, "image")}.`),
  ];
}

/** @param {{ Items: Tags[], Next: number | null }} given */
function conflicts({ Items, Next }) {
  if (!Items.length) return element("p.muted", {}, "No diagnosis. One is withheld when it may belong to another patient.");
  return [
    table(["StudyInstanceUID", "Reason"], Items.map((item) => [item.StudyInstanceUID, item.Reason])),
    Next !== null && element("p.muted", {}, `These are the first ${Items.length}.`),
  ];
}

/** @param {{ Items: { Finding: { ID: string, Image: Tags }, Reason: string }[], NextAfter: string | null }} given */
function withheldFindings({ Items, NextAfter }) {
  return [
    table(["Finding", "StudyInstanceUID", "Reason"], Items.map(({ Finding, Reason }) => [Finding.ID, Finding.Image.StudyInstanceUID, Reason])),
    NextAfter !== null && element("p.muted", {}, `These are the first ${Items.length}.`),
  ];
}

/** Each cell carries its heading, which a narrow screen shows beside it. @param {string[]} headings @param {unknown[][]} rows */
function table(headings, rows) {
  /** @param {unknown} content @param {number} place */
  const cell = (content, place) => {
    const made = element("td", {}, content);
    made.dataset.heading = headings[place];
    return made;
  };
  const head = element("thead", {}, element("tr", {}, headings.map((heading) => element("th", {}, heading))));
  return rows.length > 0 && element("table", {}, head, element("tbody", {}, rows.map((cells) => element("tr", {}, cells.map(cell)))));
}
