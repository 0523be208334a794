// The query: its examples, and a viewer on one of them.

import { windowCloseUps } from "../browse/closeups.js";
import { filesOf, isGone } from "../browse/search.js";
import { thumbnail } from "../browse/thumbnails.js";
import { windowCards } from "../browse/windowed.js";
import { button, byId, element, fill, iconButton } from "../dom.js";
import { FindingsPanel } from "../findings/panel.js";
import { ageAndSex, date, joined, millimetres } from "../format.js";
import { nameOf, writtenTags } from "../studies.js";
import { sameSlice } from "../viewer/frame.js";
import { WindowMemory } from "../viewer/memory.js";
import { SeriesChoice } from "../viewer/series.js";
import { Viewer } from "../viewer/viewer.js";
import { leadingImage, noun } from "./examples.js";
import { upload } from "./uploads.js";

/** @import { Example } from "../address.js" */
/** @import { Failure } from "../api.js" */
/** @import { Finding } from "../findings/requests.js" */
/** @import { Region, Result, Slice, Tags, Used, UsedImage } from "../types.js" */

const FEW_IMAGES = 5;
/** @type {Record<string, string>} */
const VERDICTS = { More: "More like", Less: "Not like" };
/** @param {Example} [example] */
const spelled = (example) => JSON.stringify(example && [example.kind, example.key, example.value, example.frame, example.region]);

export class QueryPane {
  /** @type {Example[]} */
  #examples = [];
  /** @type {(Used | undefined)[]} */
  #used = [];
  #place = 0;
  /** The example that the viewer was last opened on, spelled out. @type {string | null} */
  #opened = null;
  /** @type {string | null} */
  #listed = null;
  #series;
  #names = false;
  #change;
  #findings = new FindingsPanel((finding) => this.#searchWith(finding), (finding) => this.#release(finding));

  /**
   * `change(examples)` asks for a new search, and `moved()` tells of another slice on the screen.
   * @param {(examples: Example[]) => void} change
   * @param {() => void} moved
   */
  constructor(change, moved) {
    this.#change = change;
    this.viewer = new Viewer(byId("query-viewer"), "Query image", {
      purpose: "search for it",
      mark: (region) => this.#replace(this.#onScreen(region)),
      moved: () => {
        this.#showActions();
        moved();
      },
      painted(frame, window) {
        windowCards(frame, window);
        windowCloseUps(frame, window);
      },
    }, new WindowMemory());
    byId("use-slice").onclick = () => this.#replace(this.#onScreen(null));
    byId("use-series").onclick = () => this.#replace({ kind: this.#active.kind, ...this.#wholeSeries });
    byId("add-slice").onclick = () => change([...this.#examples, this.#onScreen(null)]);
    this.#series = new SeriesChoice(byId("series"), this.viewer, () => this.#showActions());
  }

  get #active() {
    return this.#examples[this.#place];
  }

  /** The series on the screen as an example, whether it is stored or was dropped. */
  get #wholeSeries() {
    const { slice, stack } = this.viewer;
    return slice?.file ? { key: "File", value: upload(slice.file)?.series ?? "" } : { key: "Series", value: stack?.series ?? "" };
  }

  /**
   * `used` is empty until the search has answered.
   * @param {Example[]} examples
   * @param {Used[]} used
   * @param {{ names: boolean, failure?: Failure | null }} options
   */
  show(examples, used, { names, failure }) {
    const known = new Map(this.#examples.map((example, place) => [spelled(example), this.#used[place]]));
    const added = examples.findLastIndex((example) => !known.has(spelled(example)) && example.kind === "Also");
    const kept = examples.findIndex((example) => spelled(example) === spelled(this.#active));
    this.#place = known.size && added >= 0 ? added : kept >= 0 ? kept : 0;
    this.#used = examples.map((example, place) => used[place] ?? known.get(spelled(example)));
    this.#examples = examples;
    this.#names = names;
    byId("query").classList.toggle("empty", !examples.length);
    byId("welcome").hidden = examples.length > 0;
    if (!this.#slice(this.#place) && (failure || !this.#active)) {
      this.#opened = null;
      this.viewer.close("There is no image to show.");
    }
    this.viewer.note("gone", isGone(failure) && failure?.example === this.#place ? "No longer in the archive" : "");
    this.#draw();
  }

  /** Turns to the searched image that a result is most like, from wherever the reader has gone. @param {Result} result */
  turnTo(result) {
    const { place, slice } = this.#matchOf(result);
    if (!slice) return;
    this.#place = place;
    this.#opened = spelled(this.#active);
    this.viewer.open(slice);
    this.#draw();
  }

  /** Whether the viewer is at that image, or is loading it. @param {Result} result */
  isAtMatchOf(result) {
    return sameSlice(this.viewer.stack?.slices[this.viewer.place], this.#matchOf(result).slice);
  }

  /** A case is compared with the reader's own example, never with one that only steers the search. */
  leaveVerdicts() {
    if (this.#leads(this.#place)) return;
    this.#place = 0;
    this.#draw();
  }

  /** @param {number} place */
  #leads(place) {
    return this.#examples[place]?.kind === this.#examples[0]?.kind;
  }

  /** The reader's own examples come before cases that only steer the search, and a mark that is in sight stays. @param {Result} result */
  #matchOf({ QueryImage }) {
    const matched = this.#used.flatMap((used, place) => (used?.Images ?? []).map((image) => ({ place, image })))[QueryImage ?? -1];
    const own = this.#leads(this.#place) ? this.#place : 0;
    const fits = matched && this.#leads(matched.place) && (this.#region(matched.place) || !this.#region(own));
    return fits ? { place: matched.place, slice: this.#sliceOf(matched.image, matched.place) } : { place: own, slice: this.#slice(own) };
  }

  /** @param {UsedImage} image @param {number} place */
  #sliceOf(image, place) {
    const [example, used] = [this.#examples[place], this.#used[place]];
    if (image.Instance) return { instance: image.Instance, frame: image.Frame };
    if (!used || !upload(example.value)?.slices) return { file: example.value, frame: image.Frame };
    // The answer names no file, so an image is known by its place, and only if all that were sent were used.
    const files = filesOf(example, this.#examples).filter((_, sent) => !used.LeftOut.some(({ File }) => File === sent));
    return files.length === used.Images.length ? { file: files[used.Images.indexOf(image)], frame: 0 } : this.#slice(place);
  }

  /** Beside an open case, says so if the image on the screen had no part in the search. @param {boolean} isComparing */
  noteIfNotSearched(isComparing) {
    const { slice, stack } = this.viewer;
    /** @param {Example} example @param {number} place */
    const holds = ({ key, value }, place) => value === this.#wholeSeries.value || (this.#used[place]?.Images ?? []).some((image) => (/Series|Study|Accession/.test(key) && image.Series === stack?.series) || sameSlice(this.#sliceOf(image, place), slice));
    this.viewer.note("searched", isComparing && slice && !this.#examples.some(holds) ? "Not the searched image" : "");
  }

  #draw() {
    const slice = this.#slice(this.#place);
    if (slice && this.#opened !== spelled(this.#active)) {
      this.#opened = spelled(this.#active);
      const stays = this.#active.key === "Series" && !this.#region(this.#place) && this.#active.value === this.viewer.stack?.series;
      const sample = /Series|Study|Accession/.test(this.#active.key) && !this.#region(this.#place) ? this.#sample(this.#place) : [];
      // The middle of a few images may be at the patient's edge, so then the engine chooses.
      if (!stays && sample.length && sample.length < FEW_IMAGES) this.viewer.openSeries(sample[0].Series);
      else if (!stays) this.viewer.open(slice);
    }
    this.viewer.setMarks(this.#examples.flatMap((_, place) => {
      const [slice, region] = [this.#slice(place), this.#region(place)];
      return slice && region ? [{ slice, region, kind: "Chosen" }] : [];
    }));
    this.#showChips();
    this.#showHeading();
    this.#showActions();
    this.#showFindings();
  }

  #showFindings() {
    const [example, slice] = [this.#active, this.#slice(this.#place)];
    const mark = example?.region && slice?.instance ? { instance: slice.instance, frame: slice.frame, region: example.region } : null;
    const study = slice?.instance ? this.#series.study : null;
    this.#findings.show({ study, mark, searched: example?.key === "Finding" ? example.value : null, named: example?.kind === "Also" || this.#names });
  }

  /** @param {Finding} finding */
  #searchWith({ ID }) {
    this.#replace({ kind: this.#active.kind, key: "Finding", value: ID });
  }

  /** An erased finding that is an example stays one, as a plain mark. @param {Finding} finding */
  #release({ ID, Instance, Frame, Region }) {
    /** @param {Example} example */
    const plain = (example) => (example.value === ID ? { kind: example.kind, key: "Instance", value: Instance, frame: Frame, region: Region } : example);
    if (this.#examples.some(({ value }) => value === ID)) this.#change(this.#examples.map(plain));
  }

  /** @param {number} place */
  #region(place) {
    return this.#examples[place]?.region ?? this.#used[place]?.Region;
  }

  /** The slice that stands for an example, once that is known. @param {number} place @returns {Slice | undefined} */
  #slice(place) {
    const example = this.#examples[place];
    const dropped = example?.key === "File" ? upload(example.value) : null;
    if (dropped?.slices) return dropped.slices[dropped.start ?? 0];
    if (example?.key === "File") return { file: example.value, frame: example.frame ?? 0 };
    if (example?.key === "Instance") return { instance: example.value, frame: example.frame ?? 0 };
    const image = this.#used[place] && leadingImage(this.#used[place]);
    return image && { instance: image.Instance, frame: image.Frame };
  }

  /** The images that were used of an example's longest series, which comes first. @param {number} place */
  #sample(place) {
    return this.#used[place]?.Images.filter((image, _, [first]) => image.Series === first.Series) ?? [];
  }

  /** @param {Region | null} region @returns {Example} */
  #onScreen(region) {
    const { file, instance = "", frame } = /** @type {Slice} */ (this.viewer.slice);
    return { kind: this.#active.kind, key: file ? "File" : "Instance", value: file ?? instance, frame, region };
  }

  /** @param {Example} example @param {number} [place] */
  #replace(example, place = this.#place) {
    // Verdicts on hits answer the old question, not the new one.
    /** @param {Example} other */
    const stale = (other) => example.kind === "Also" && other.kind !== "Also";
    this.#change(this.#examples.with(place, example).filter((other) => !stale(other)));
  }

  #showChips() {
    const listed = JSON.stringify([this.#place, this.#examples, this.#examples.map((_, place) => [this.#slice(place), this.#used[place]?.SizeMm])]);
    if (listed === this.#listed) return;
    this.#listed = listed;
    const list = byId("examples");
    const hadFocus = list.contains(document.activeElement);
    fill(list, this.#examples.map((example, place) => this.#chip(example, place)));
    if (hadFocus) list.querySelectorAll("li")[this.#place]?.querySelector("button")?.focus();
  }

  /** @param {Example} example @param {number} place */
  #chip(example, place) {
    const slice = this.#slice(place);
    const label = VERDICTS[example.kind] ?? noun(example).replace(/^./, (first) => first.toUpperCase());
    const choose = () => {
      this.#place = place;
      this.#opened = null;
      this.#draw();
    };
    const view = fill(button("", choose), slice ? thumbnail(slice, this.#region(place)) : element("span.thumbnail"), joined(label, example.kind === "Also" && millimetres(this.#used[place]?.SizeMm)));
    view.ariaPressed = String(place === this.#place);
    // The reader's own image stays when its mark goes.
    const unmarked = example.kind === "Also" && slice && this.#region(place) && { kind: "Also", key: slice.file ? "File" : "Instance", value: slice.file ?? slice.instance ?? "", frame: slice.frame };
    const remove = unmarked
      ? iconButton("×", `Remove the mark of example ${place + 1}`, () => this.#replace(unmarked, place))
      : iconButton("×", `Remove example ${place + 1}`, () => this.#change(this.#examples.toSpliced(place, 1)));
    return element(`li.chip.${example.kind.toLowerCase()}`, {}, view, remove);
  }

  async #showHeading() {
    const [example, used] = [this.#active, this.#used[this.#place]];
    const [title, facts] = [byId("query-title"), byId("query-facts")];
    const file = example?.key === "File" && upload(example.value);
    // A new mark on the same study leaves the heading as it is until the answer comes.
    if (example && !file && !used && this.#series.study && this.#series.study === this.viewer.stack?.study) return;
    const role = example?.kind in VERDICTS ? `${VERDICTS[example.kind]} this` : "Query";
    /** @param {Tags} tags @param {string} [name] */
    const describe = (tags, name) => {
      title.textContent = joined(role, file ? file.name : tags.StudyDescription);
      facts.textContent = file ? "From outside the archive, and not stored" : joined(name, ageAndSex(tags), date(tags.StudyDate), tags.AccessionNumber);
    };
    describe(used?.Tags ?? {});
    // The reader's own patient is named, so that a wrong one is noticed.
    const isNamed = () => example?.kind === "Also" || this.#names;
    this.#series.list(used?.Study ?? null, isNamed());
    if (!used?.Study || !isNamed()) return;
    const [tags, name] = await Promise.all([writtenTags(used), nameOf(used.Study)]);
    if (this.#used[this.#place] === used && isNamed()) describe(tags, name);
  }

  #showActions() {
    const { slice, stack } = this.viewer;
    const example = this.#active;
    const several = (stack?.slices.length ?? 0) > 1;
    /** @param {Example} each @param {number} place */
    const isOnScreen = (each, place) => /Instance$|SOP|File|Finding/.test(each.key) && (each.frame !== null || !several || this.#used[place]?.Images.length === 1) && sameSlice(this.#slice(place), slice);
    const ready = Boolean(example && slice);
    const whole = ready && !this.#region(this.#place) && (isOnScreen(example, this.#place) || (!several && byId("series").hidden));
    byId("use-slice").textContent = this.#region(this.#place) && isOnScreen(example, this.#place) ? "Clear the mark" : several ? "Search this slice" : "Search this image";
    byId("use-slice").disabled = !ready || whole;
    byId("use-series").hidden = !several || !this.#wholeSeries.value;
    byId("use-series").disabled = !ready || example.value === this.#wholeSeries.value;
    byId("add-slice").hidden = !several && byId("series").hidden;
    byId("add-slice").disabled = !ready || this.#examples.some(isOnScreen);
    this.#series.follow();
  }
}
