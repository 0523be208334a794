"""The sets of whole series (`bleeds`, `gliomas`, `livers`) as DICOM, with a report for each."""

import csv
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from pydicom import uid

from cbir_core.pixels.framing import Box
from tests.pixels.build import ct, dataset


@dataclass(frozen=True)
class Kind:
    """How the pictures of one set are stored and reported."""

    description: str
    body_part: str
    width_mm: float
    normal: str
    words: tuple[str, ...]
    """What a user would type to find its lesions."""
    hounsfield: dict[int, int] | None = None
    """The units that some greys stand for, with the rest in between. None for MR."""
    window: tuple[int, int] = (128, 256)


_BLEEDS = "epidural", "subdural", "subarachnoid", "intraparenchymal", "intraventricular"
KINDS = {
    "bleeds": Kind(
        *("CT head", "HEAD", 250, "Normal CT of the head."),
        tuple(f"{each} haemorrhage" for each in ("intracranial", *_BLEEDS)),
        {0: -1000, 6: -1000, 12: -14, 243: 94, 252: 900, 255: 900},
        (40, 120),
    ),
    "gliomas": Kind("MR brain FLAIR", "BRAIN", 240, "Normal MRI of the brain.", ("glioma",)),
    "livers": Kind(
        *("CT abdomen", "ABDOMEN", 380, "Normal CT of the abdomen.", ("liver tumour",)),
        {0: -1000, 30: -100, 55: -40, 255: 160},
        (60, 200),
    ),
}
_STEP_MM = 5.0


@dataclass(frozen=True)
class Slice:
    path: Path
    number: int
    labels: tuple[str, ...]
    """Empty if it shows no lesion."""
    region: Box | None


@dataclass(frozen=True, eq=False)
class Patient:
    id: str
    kind: Kind
    slices: list[Slice]
    width_mm: float | None = None
    step_mm: float = _STEP_MM

    @property
    def labels(self):
        return list(dict.fromkeys(label for each in self.slices for label in each.labels))

    @property
    def key_slice(self):
        """The one with the largest region, which a user would mark. None if none has one."""
        boxed = [each for each in self.slices if each.region]
        return max(boxed, key=lambda each: each.region.width * each.region.height, default=None)

    @property
    def study_uid(self):
        return self._uid("study")

    @property
    def series_uid(self):
        return self._uid("series")

    def _uid(self, *parts):
        """The same on every run, so that a stored archive can be used again."""
        return uid.generate_uid(entropy_srcs=[self.kind.description, self.id, *map(str, parts)])

    def instance_uid(self, one):
        return self._uid("slice", one.number)

    def series(self):
        """One instance for each of `slices`, with its `number` as InstanceNumber."""
        return list(map(self._instance, self.slices))

    def _instance(self, one):
        kind, greys = self.kind, cv2.imread(str(one.path), cv2.IMREAD_GRAYSCALE)
        tags = {
            "PatientID": self.id,
            "PatientName": "Secret^Name",
            "StudyInstanceUID": self.study_uid,
            "SeriesInstanceUID": self.series_uid,
            "FrameOfReferenceUID": self._uid("frame"),
            "SOPInstanceUID": self.instance_uid(one),
            "StudyDescription": kind.description,
            "BodyPartExamined": kind.body_part,
            "SeriesNumber": 1,
            "InstanceNumber": one.number,
            "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
            "ImagePositionPatient": [0, 0, round(one.number * self.step_mm, 3)],
            "SliceThickness": abs(self.step_mm),
            "PixelSpacing": [round((self.width_mm or kind.width_mm) / greys.shape[1], 4)] * 2,
            "WindowCenter": kind.window[0],
            "WindowWidth": kind.window[1],
        }
        if kind.hounsfield is None:
            return dataset(greys, SOPClassUID=uid.MRImageStorage, Modality="MR", **tags)
        units = np.interp(greys, list(kind.hounsfield), list(kind.hounsfield.values()))
        return ct(units.round(), **tags)

    def report(self):
        """What `POST /cbir/reports` takes: a plain report that concludes the patient's labels."""
        impression = (
            " ".join(f"{each.capitalize()}." for each in named(self.labels)) or self.kind.normal
        )
        text = f"Examination: {self.kind.description}.\nImpression: {impression}"
        return {"StudyInstanceUID": self.study_uid, "PatientID": self.id, "Text": text}


def named(labels):
    """The labels as a radiologist would write them."""
    return [f"{x} haemorrhage" if x in _BLEEDS else x for x in labels]


def read_patients(folder, kind=None):
    """The patients of a folder with `labels.csv`. `kind` is one of KINDS, by default its name."""
    slices = defaultdict(list)
    for row in sorted(_rows(folder / "labels.csv"), key=lambda x: (x["patient"], int(x["slice"]))):
        labels = tuple(filter(None, row["label"].split(";")))
        region = Box(*map(float, row["region"].split())) if row["region"] else None
        slices[row["patient"]].append(
            Slice(folder / row["path"], int(row["slice"]), labels, region)
        )
    geometry = {}
    if (folder / "series.csv").exists():  # of `livers`, whose slices run from head to feet
        for row in _rows(folder / "series.csv"):
            geometry[row["patient"]] = float(row["width_mm"]), -float(row["step_mm"])
    return [
        Patient(name, KINDS[kind or folder.name], own, *geometry.get(name, ()))
        for name, own in slices.items()
    ]


def store_patients(pacs, patients):
    """Stores those that Orthanc lacks. Returns each patient by Orthanc's ID of the study.

    Of a series that was thinned out in Orthanc, the patient keeps the slices that are left.
    """
    held = {x["MainDicomTags"]["SeriesInstanceUID"]: x for x in pacs.get("/series", expand="")}

    def stored(patient):
        if not (series := held.get(patient.series_uid)):
            return pacs.store_all(patient.series())["ParentStudy"], patient
        if len(series["Instances"]) < len(patient.slices):
            left = {each["IndexInSeries"] for each in pacs.get(f"/series/{series['ID']}/instances")}
            patient = replace(patient, slices=[x for x in patient.slices if x.number in left])
        return series["ParentStudy"], patient

    return dict(map(stored, patients))


def _rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))
