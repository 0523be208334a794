"""A labelled folder, read as the indexer would read it."""

import contextlib
import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from cbir_core.arrays import Positions, spread
from cbir_core.evaluation.labels import (
    LabelledImage,
    LabelsError,
    find_labels_file,
    image_name,
    parse_region,
    read_labelled_folder,
)
from cbir_core.evaluation.lesion import Lesion
from cbir_core.evaluation.metrics import GroundTruth
from cbir_core.features.marks import MarkOutside, seen_box
from cbir_core.pixels import Facts, Frame, NotSearchable, PixelError, facts_of, open_image
from cbir_core.pixels.facts import FrameFacts

MOST_QUERIES = 2000


@dataclass(frozen=True)
class Item:
    path: Path
    name: str
    label: str
    patient: str
    facts: Facts
    content: str
    """A digest of the file."""
    digest: bytes
    """Of the pixels."""
    shown: FrameFacts = field(default_factory=FrameFacts)
    lesion: Lesion | None = None
    fold: str = ""

    def frame(self) -> Frame:
        return _read(self.path, first=self.lesion is not None)[1]


@dataclass(frozen=True)
class Collection:
    name: str
    items: Sequence[Item]
    left_out: dict[str, str]
    """The reason for each file that cannot be used."""

    def truth(self) -> GroundTruth:
        labels = _numbered([item.label for item in self.items])
        patients = _numbered([item.patient for item in self.items])
        return GroundTruth(labels, patients, spread(len(self.items), MOST_QUERIES))


def read_collection(folder: Path, identifies: Callable[[str], bool] = bool) -> Collection:
    """Reads a labelled folder, leaving out the files that cannot be searched.

    `identifies` says whether a PatientID is one patient's, and not a placeholder.
    """
    spellings: dict[str, str] = {}
    items, left_out = [], {}
    images = read_labelled_folder(folder)
    for image in tqdm(images, f"Reading {folder.name}", unit="file", leave=False):
        name = image_name(image.path, folder)
        try:
            if not image.label:
                raise NotSearchable("It has no label")
            (facts, patient_id), frame = _read(image.path, first=bool(image.region))
            with image.path.open("rb") as file:
                content = hashlib.file_digest(file, "sha256").hexdigest()
        except (OSError, PixelError) as error:
            left_out[name] = str(error)
            continue
        facts = replace(facts, modality=facts.modality or image.modality or "OT")
        patient = patient_id if image.patient == name and identifies(patient_id) else image.patient
        label = spellings.setdefault(image.label.casefold(), image.label)
        try:
            lesion = _lesion(image, frame) if image.region else None
        except (LabelsError, MarkOutside) as error:
            where = f"{find_labels_file(folder)}, line {image.line}"
            raise LabelsError(f"{where}: {str(error).rstrip('.')}.") from None
        shown = FrameFacts(framing=frame.framing, size_mm=frame.size_mm)
        about = content, frame.digest, shown, lesion, image.fold
        items.append(Item(image.path, name, label, patient, facts, *about))
    labels, patients = len(spellings), len({item.patient for item in items})
    if labels < 2 or patients < 2:
        cause = "".join(f" {name}: {reason}." for name, reason in list(left_out.items())[:1])
        raise LabelsError(
            f"{folder} needs images of two labels and two patients at least, "
            f"and has {labels} and {patients}.{cause}"
        )
    return Collection(folder.resolve().name, items, left_out)


def together(collections: Sequence[Collection]) -> Collection:
    """One archive of them all, in which no two share a label or a patient."""
    items = [
        replace(item, label=f"{number}/{item.label}", patient=f"{number}/{item.patient}")
        for number, collection in enumerate(collections)
        for item in collection.items
    ]
    return Collection("together", items, {})


def _lesion(image: LabelledImage, frame: Frame) -> Lesion:
    region, diameter = parse_region(image.region), None
    seen_box(frame, region)  # refuses a region outside what is searched
    if image.diameter_mm:
        with contextlib.suppress(ValueError):
            diameter = float(image.diameter_mm.replace(",", "."))
        if diameter is None or not 0 < diameter < math.inf:
            raise LabelsError(f"diameter_mm {image.diameter_mm!r} is not a number above 0.")
    return Lesion(region, diameter, frame.size_mm or (frame.columns, frame.rows))


def _read(path: Path, *, first: bool) -> tuple[tuple[Facts, str], Frame]:
    """The facts and PatientID, and the `first` frame or else the middle searchable one."""
    with path.open("rb") as file:
        image = open_image(file)
        frames = image.searchable_frames()
        frame = image.frame(0 if first else frames[len(frames) // 2])
    if frame.blank:
        raise NotSearchable("The image is blank")
    patient = str(image.header.get("PatientID") or "") if image.header else ""
    return (facts_of(image.header), patient), frame


def _numbered(names: list[str]) -> Positions:
    return np.unique(names, return_inverse=True)[1].astype(np.int64)
