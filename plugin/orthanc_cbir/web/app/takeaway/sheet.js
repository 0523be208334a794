// The sheet for a tumour board.

import { kindOf, reasonAndDoubt, styledAs } from "../browse/reasons.js";
import { button, element, fill, placeRegion } from "../dom.js";
import { joined, noteOf } from "../format.js";
import { paint, windowLike } from "../viewer/frame.js";
import { ageOf, pictureOf } from "./cases.js";
import { redact, redactionOf } from "./redactions.js";

/** @import { Case } from "./cases.js" */
/** @typedef {{ frame: any, window: any }} Windowing The query's frame, and the window that the reader has chosen for it */

const SMALL_BOX = 0.15;
const CLOSE_UP_TIMES_BOX = 3;
const CLOSE_UP_SIDE = 256;

/**
 * @param {Case | null} query
 * @param {Case[]} cases
 * @param {Windowing} windowing
 * @param {(shown: Case) => void} unpin
 */
export function sheet(query, cases, windowing, unpin) {
  const figures = cases.map((each, place) =>
    figure(each, joined(`Case ${place + 1}`, each.isPrior && "same patient"), windowing, diagnosisOf(each), button("Unpin", () => unpin(each))));
  return element("article", { id: "sheet", ariaLabel: "Sheet" },
    element("h2", {}, "Similar cases"),
    element("p", {}, "A reader chose these cases for their looks. Their diagnoses are their own, and no diagnosis of the case under discussion."),
    element("div.figures-of-cases", {}, query && figure(query, "Under discussion", windowing, [], null), figures));
}

/** @param {Case} shown */
function diagnosisOf({ Diagnosis, ReadLabels = [], FindingNote }) {
  const { Labels = [], Text = "" } = Diagnosis ?? {};
  const read = ReadLabels.filter((label) => !Labels.includes(label));
  return [
    Labels.length > 0 ? element("p.recorded", {}, Labels.join(" · ")) : !Text && element("p", {}, "No diagnosis recorded"),
    read.length > 0 && element("p", {}, `Read from the report by a program: ${read.join(" · ")}`),
    noteOf(FindingNote) && element("p", {}, `Saved finding: ${noteOf(FindingNote)}`),
    Text && element("p", {}, Text),
  ];
}

/**
 * @param {Case} shown
 * @param {string} title
 * @param {Windowing} windowing
 * @param {unknown[]} words
 * @param {HTMLElement | null} action
 */
function figure(shown, title, windowing, words, action) {
  const { Outline, BurntInText, Modality, Description, Sex, place } = shown;
  const drawn = Outline?.length === 0 ? element("p.flag", {}, "No scan could be told from the text on this screen, so it is left out.") : picture(shown, windowing);
  const flag = BurntInText && element("p.flag", {}, "Text seems to be burnt into this picture. Check that it names nobody.");
  const scan = element("div");
  const leaveOut = button("", () => {
    redact(shown, { withoutPicture: !redactionOf(shown).withoutPicture });
    showPicture();
  });
  const showPicture = () => {
    const { withoutPicture } = redactionOf(shown);
    fill(scan, withoutPicture ? [] : [drawn, flag]);
    leaveOut.textContent = withoutPicture ? "Put the picture back" : "Leave the picture out";
  };
  showPicture();
  const caption = editable(shown, `Words of ${title}`, [element("p", {}, joined(Modality, Description, ageOf(shown), Sex)), ...words]);
  const pinned = place.shows && pictureOf(shown);
  const remarks = joined(pinned && reasonAndDoubt(pinned), pinned?.Region && ["Match", "Estimate"].includes(kindOf(pinned)) && "Box drawn by a program", Outline?.length && "Cut to the scan");
  return styledAs(pinned && kindOf(pinned), element("figure", {}, element("h3", {}, title), scan, remarks && element("p.small", {}, remarks), caption, element("div.row", {}, action, leaveOut)));
}

/**
 * A case's words, as the reader last left them.
 * @param {Case} shown
 * @param {string} ariaLabel
 * @param {unknown[]} words
 */
function editable(shown, ariaLabel, words) {
  const box = element("div.words", { contentEditable: "plaintext-only", spellcheck: false, role: "textbox", ariaLabel }, words);
  const [given, kept] = [box.textContent, redactionOf(shown).words];
  if (kept) fill(box, kept.edited);
  box.oninput = () => redact(shown, { words: { given, edited: [...box.childNodes] } });
  return [box, kept && kept.given !== given && element("p.flag", {}, "What is recorded of this case has changed since these words were edited.")];
}

/**
 * What lies outside the outline is never drawn, so that a PDF cannot hold it unseen.
 * @param {Case} shown
 * @param {Windowing} query
 */
function picture({ frame, Outline, place: { region } }, query) {
  const whole = element("canvas");
  paint(whole, frame, (query.frame && windowLike(query.frame, query.window, frame)) ?? frame.window);
  const corners = (Outline ?? [[0, 0], [1, 0], [1, 1], [0, 1]]).map(([x, y]) => [x * frame.Columns, y * frame.Rows]);
  const [[left, width], [top, height]] = [0, 1].map((axis) => {
    const along = corners.map((corner) => Math.round(corner[axis]));
    return [Math.min(...along), Math.max(Math.max(...along) - Math.min(...along), 1)];
  });
  const canvas = element("canvas", { width, height });
  const context = canvas.getContext("2d");
  context.fillRect(0, 0, width, height);
  for (const [x, y] of corners) context.lineTo(x - left, y - top);
  context.clip();
  context.drawImage(whole, -left, -top);

  const [across, down] = [frame.Columns / width, frame.Rows / height];
  const box = region && [region[0] * across - left / width, region[1] * down - top / height, region[2] * across, region[3] * down];
  const [right, bottom] = frame.Orientation ?? [];
  const fitted = element("span.fitted", {}, canvas, placeRegion(element("span.region"), box), right && element("span.right", {}, right), bottom && element("span.bottom", {}, bottom));
  const longest = Math.max(width, height * frame.PixelAspect);
  Object.assign(fitted.style, { width: `${(100 * width) / longest}%`, height: `${(100 * height * frame.PixelAspect) / longest}%` });
  return element("div", {}, element("div.thumbnail", {}, fitted), box && Math.max(box[2], box[3]) < SMALL_BOX && enlarged(canvas, box, frame.PixelAspect));
}

/**
 * A close-up of a box that is too small to be read on paper.
 * @param {HTMLCanvasElement} source
 * @param {number[]} box
 * @param {number} aspect A pixel's height over its width
 */
function enlarged(source, [x, y, width, height], aspect) {
  const across = CLOSE_UP_TIMES_BOX * Math.max(width * source.width, height * source.height * aspect);
  const down = across / aspect;
  const canvas = element("canvas.enlarged", { width: CLOSE_UP_SIDE, height: CLOSE_UP_SIDE });
  const [left, top] = [(x + width / 2) * source.width - across / 2, (y + height / 2) * source.height - down / 2];
  canvas.getContext("2d").drawImage(source, left, top, across, down, 0, 0, CLOSE_UP_SIDE, CLOSE_UP_SIDE);
  return canvas;
}
