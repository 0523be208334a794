// The list of a study's series above a viewer.

import { fill } from "../dom.js";
import { counted, joined } from "../format.js";
import { load } from "../loading.js";
import { seriesOf } from "../studies.js";

/** @typedef {{ ID: string, MainDicomTags: Record<string, string>, Instances: string[] }} Series */

export class SeriesChoice {
  /** @type {string | null} */
  study = null;
  #named = false;
  #select;
  #viewer;
  #listed;

  /**
   * @param {HTMLSelectElement} select
   * @param {import("./viewer.js").Viewer} viewer
   * @param {() => void} listed Called when the series have come
   */
  constructor(select, viewer, listed) {
    this.#select = select;
    this.#viewer = viewer;
    this.#listed = listed;
    select.onchange = () => {
      viewer.openSeries(select.value);
      viewer.focus();
    };
  }

  /**
   * Orthanc's own descriptions are not masked, so with names hidden a series goes by its number.
   * @param {string | null} study
   * @param {boolean} named
   */
  list(study, named) {
    if (study === this.study && named === this.#named) return;
    this.study = study;
    this.#named = named;
    fill(this.#select, []).hidden = true;
    // Without the list the viewer still works, on the series that it has.
    load(async () => (study ? seriesOf(study) : []), { wanted: () => study === this.study && named === this.#named, done: (all) => this.#offer(all) });
  }

  /** Selects the series that is in the viewer. */
  follow() {
    this.#select.value = this.#viewer.stack?.series ?? "";
  }

  /** @param {Series[]} all */
  #offer(all) {
    /** @param {Record<string, string>} tags */
    const title = (tags) => (this.#named && tags.SeriesDescription) || joined(tags.Modality, tags.SeriesNumber && `Series ${tags.SeriesNumber}`);
    fill(this.#select, all.map(({ ID, MainDicomTags, Instances }) => new Option(joined(title(MainDicomTags), counted(Instances.length, "image")), ID)));
    this.#select.hidden = all.length < 2;
    this.#listed();
  }
}
