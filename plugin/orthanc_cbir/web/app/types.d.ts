// What many of the page's scripts share. Capitalised keys are those of the REST API. Only the type checker reads this.

import type { Picture } from "./browse/reasons.js";
import type { Counted } from "./compare/side-by-side.js";

export type Tags = Record<string, string>;
export type Filters = Record<string, string>;
/** x, y, width and height, in fractions of the picture. */
export type Region = number[];
export type Windowing = { centre: number; width: number };

/** Names a frame, by `instance` in the archive or by `file` outside it. */
export interface Slice {
  instance?: string;
  file?: string;
  frame: number;
  depth?: number;
  /** Names a copy of at most so many pixels a side. */
  size?: number;
  /** Names a close-up of this region. */
  around?: Region;
}

/** A frame's real values, with their header. */
export interface Frame {
  Rows: number;
  Columns: number;
  StoredColumns: number;
  Frames: number;
  PixelAspect: number;
  PixelSpacing: number[] | null;
  Calibration: string | null;
  Orientation: string[] | null;
  Part: Region;
  SearchedPart: Region;
  Units: string;
  Slope: number;
  Intercept: number;
  Colour: boolean;
  Inverted: boolean;
  Sigmoid: boolean;
  Curve: number[];
  window: Windowing;
  levels: Uint8Array | Uint16Array;
  top: number;
}

export interface Diagnosis {
  Labels: string[];
  ReadLabels: string[];
  CountedAs: string[];
  Normal: boolean;
  Text: string;
  Highlights: number[][];
}

export interface Result extends Picture {
  Study: string;
  Series: string;
  Patient: string;
  PatientKnown: boolean;
  Finding: string | null;
  FindingNote: { Labels: string[]; Text: string } | null;
  Similarity: number | null;
  SamePatient: boolean;
  Close: boolean | null;
  QueryImage: number | null;
  Tags: Tags;
  Diagnosis: Diagnosis;
  Links: Record<string, string>;
}

export type UsedImage = { Instance: string; Series: string; Frame: number };

/** What the engine searched with, for one example. */
export interface Used {
  Study: string | null;
  Tags: Tags;
  Images: UsedImage[];
  LeftOut: { File: number; Reason: string }[];
  Region: Region | null;
  SizeMm: number[] | null;
  Finding: string | null;
}

export interface Answer {
  Query: { Like: Used[]; Unlike: Used[]; OnlySamePatient: boolean };
  Results: Result[];
  Total: number | null;
  More: boolean;
  Complete: boolean;
  Pending: number;
  Ranking: string;
  PatientKnown: boolean;
  MarkMatched: boolean | null;
  TextMatched: boolean | null;
  Suggestion: string | null;
  Differential: Counted[];
  Normal: Counted | null;
  NearestCases: number;
  UndiagnosedCases: number;
}

export type Stage = { Done: number; Pending: number; SecondsLeft: number | null };
export type Counts = { Indexed: number; Pending: number; Skipped: number; Failed: number };

export interface Progress extends Counts {
  Method: string;
  Problem: string | null;
  Rate: number;
  SecondsLeft: number | null;
  Backfill: { Stage: string; FirstPass: Stage; FillIn: Stage } | null;
}

export type UnshownReports = { Waiting: number; Withheld: { Reason: string; Reports: number }[] };

export interface Status extends Progress {
  Ready: boolean;
  Paused: boolean;
  Reconciling: boolean;
  PassedOver: number;
  Runtime: string;
  Findings: Counts;
  Reports: UnshownReports | null;
  Rebuild: (Progress & { Cancellable: boolean; WaitsFor: string | null }) | null;
}

export type Scores = Record<string, number> | undefined;
export type Lesson = { Modality: string; Studies: number; Labels: number; InForce: boolean; Verdict: string; Before: Scores; After: Scores; Balanced: Scores };
export type Lessons = { Time: string | null; InForce: boolean; Undone: boolean; Modalities: Lesson[] };
export type Problem = { State: string; Reason: string; Finding: string | null; Instance: string; Study: string; Tags: Tags };
export type ReadLabel = { Label: string; Studies?: number; Excluded: boolean };

type Form = HTMLFormElement & { elements: Record<string, HTMLInputElement & Pick<HTMLSelectElement, "options" | "add">> };

/** The elements of index.html that are used as more than an `HTMLElement`. */
export type Elements = Record<"use-slice" | "use-series" | "add-slice" | "previous" | "next" | "learn", HTMLButtonElement> &
  Record<"series" | "hit-series", HTMLSelectElement> &
  Record<"words" | "filters" | "exclude-label", Form> & { names: HTMLInputElement; help: HTMLDialogElement };

declare global {
  interface IntersectionObserverInit {
    scrollMargin?: string;
  }
}
