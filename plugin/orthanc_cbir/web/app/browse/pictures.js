// The picture on a card, with its reason.

import { element } from "../dom.js";
import { millimetres } from "../format.js";
import { closeUp, wholePicture } from "./closeups.js";
import { kindOf, reasonLine, sliceOf, styledAs } from "./reasons.js";
import { thumbnail } from "./thumbnails.js";
import { windowed } from "./windowed.js";

/** @typedef {import("./reasons.js").Picture & { Tags: Record<string, string> }} Result */

const SMALL_BOX = 0.12;
const BESIDE_PIXELS = 192;

/** A close-up of the match for a mark, and the whole slice beside it. @param {Result} result */
export function matchPictures(result) {
  const { Region, SizeMm, Finding } = result;
  const slice = sliceOf(result);
  const beside = element("span.beside", {},
    Region && wholePicture(slice, Region, BESIDE_PIXELS),
    reasonLine(result, true),
    Region && element("span.size", {}, millimetres(SizeMm, !Finding)));
  return styledAs(kindOf(result), element("span.match", {}, Region ? closeUp(slice, Region) : wholePicture(slice), beside));
}

/** The whole slice with its box. A small box has a close-up too, in the corner that is farthest from it. @param {Result} result */
export function slicePictures(result) {
  const { Region } = result;
  const inset = Region && Math.max(Region[2], Region[3]) < SMALL_BOX && closeUp(sliceOf(result), Region);
  if (inset) Object.assign(inset.style, { [Region[0] < 0.5 ? "right" : "left"]: 0, [Region[1] < 0.5 ? "bottom" : "top"]: 0 });
  return [styledAs(kindOf(result), element("span.slice", {}, smallPicture(result), inset)), reasonLine(result)];
}

/** The slice's thumbnail with its box, in the query's window if both are CT. @param {Result} result */
export function smallPicture(result) {
  return thumbnail(sliceOf(result), result.Region, result.Tags.Modality === "CT" && windowed(sliceOf(result)));
}
