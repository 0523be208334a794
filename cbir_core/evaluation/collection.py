"""A labelled folder, read as the indexer would read it."""

import contextlib
import hashlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from pydicom import Dataset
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
from cbir_core.pixels import Facts, Frame, NotSearchable, PixelError, facts_of, open_image, tags
from cbir_core.pixels.facts import FrameFacts, anatomical_plane
from cbir_core.pixels.weighting import weighting_of

MOST_QUERIES = 2000
_PLACE = "PatientID", "StudyInstanceUID", "SeriesInstanceUID"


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
    study: str = ""
    series: str = ""
    """Empty for a picture that is no slice."""
    slice: str = ""
    """As it is written."""

    def frame(self) -> Frame:
        return _read(self.path, first=self.lesion is not None)[1]


@dataclass(frozen=True)
class Collection:
    name: str
    items: Sequence[Item]
    left_out: dict[str, str]
    """The reason for each file that cannot be used."""
    is_series: bool = False
    """Whether some series has slices both with and without a label. They are then in order."""

    def truth(self) -> GroundTruth:
        labels = _numbered([item.label for item in self.items])
        patients = _numbered([item.patient for item in self.items])
        return GroundTruth(labels, patients, spread(len(self.items), MOST_QUERIES))


def read_collection(folder: Path, identifies: Callable[[str], bool] = bool) -> Collection:
    """Reads a labelled folder, leaving out the files that cannot be searched.

    `identifies` says whether a PatientID is one patient's, and not a placeholder.
    """
    images, table = read_labelled_folder(folder), find_labels_file(folder)
    spellings: dict[str, str] = {}
    found, left_out = {}, {}
    for image in tqdm(images, f"Reading {folder.name}", unit="file", leave=False):
        name = image_name(image.path, folder)
        spelt = replace(image, label=spellings.setdefault(image.label.casefold(), image.label))
        try:
            with _naming(table, image):
                found[image] = _item(spelt, name, identifies)
        except (OSError, PixelError) as error:
            left_out[name] = str(error)
    items = [item for item in found.values() if item.label]
    normal = {item.series for item in found.values() if item.series and not item.label}
    is_series = any(item.series in normal for item in items)
    labels, patients = len({item.label for item in items}), len({item.patient for item in items})
    if is_series:
        items = _in_order(found, table)
        needs, has = "lesions of two patients", [len({x.patient for x in items if x.label})]
    else:
        left_out |= {item.name: "It has no label" for item in found.values() if not item.label}
        needs, has = "images of two labels and two patients", [labels, patients]
    if min(has) < 2:
        cause = "".join(f" {name}: {reason}." for name, reason in list(left_out.items())[:1])
        counts = " and ".join(map(str, has))
        raise LabelsError(f"{folder} needs {needs} at least, and has {counts}.{cause}")
    return Collection(folder.resolve().name, items, left_out, is_series)


def together(collections: Sequence[Collection]) -> Collection:
    """One archive of them all, in which no two share a label or a patient."""
    items = [
        replace(item, label=f"{number}/{item.label}", patient=f"{number}/{item.patient}")
        for number, collection in enumerate(collections)
        for item in collection.items
    ]
    return Collection("together", items, {})


@contextlib.contextmanager
def _naming(table: Path | None, image: LabelledImage) -> Iterator[None]:
    """Gives a mistake in the image's row the number of its line."""
    try:
        yield
    except (LabelsError, MarkOutside) as error:
        raise LabelsError(f"{table}, line {image.line}: {str(error).rstrip('.')}.") from None


def _item(image: LabelledImage, name: str, identifies: Callable[[str], bool]) -> Item:
    header, frame = _read(image.path, first=bool(image.region))
    with image.path.open("rb") as file:
        content = hashlib.file_digest(file, "sha256").hexdigest()
    facts = facts_of(header)
    facts = replace(facts, modality=facts.modality or image.modality or "OT")
    patient_id, study, series = (tags.text(header, key) for key in _PLACE)
    patient = patient_id if image.patient == name and identifies(patient_id) else image.patient
    lesion = _lesion(image, frame) if image.region and image.label else None
    plane, weighting = anatomical_plane(header, frame.index), weighting_of(header, frame.index)
    shown = FrameFacts(plane, weighting, frame.framing, frame.size_mm)
    number = image.slice or str(tags.integer(header, "InstanceNumber"))
    about = content, frame.digest, shown, lesion, image.fold
    place = study or patient, series or patient * bool(image.slice), number
    return Item(image.path, name, image.label, patient, facts, *about, *place)


def _in_order(found: Mapping[LabelledImage, Item], table: Path | None) -> list[Item]:
    """The slices of whole series, one series after the other."""
    places: dict[Item, tuple[str, str, float]] = {}
    lines: dict[tuple[str, str, float], int] = {}
    for image, item in found.items():
        with _naming(table, image):
            if image.region and not image.label:
                raise LabelsError("it has a region, but no label.")
            if not item.series:
                raise LabelsError("it has no slice, as all pictures of whole series need.")
            if not math.isfinite(number := _number(item.slice)):
                raise LabelsError(f"the slice {item.slice!r} is not a number.")
            place = item.study, item.series, number
            if image.slice and (first := lines.setdefault(place, image.line)) != image.line:
                raise LabelsError(f"slice {item.slice} of this series is already on line {first}.")
        # Where no patient is named, the slices of a study are still one patient's.
        places[replace(item, patient=item.study) if item.patient == item.name else item] = place
    return sorted(places, key=places.__getitem__)


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan


def _lesion(image: LabelledImage, frame: Frame) -> Lesion:
    region, diameter = parse_region(image.region), None
    seen_box(frame, region)  # refuses a region outside what is searched
    if image.diameter_mm and not 0 < (diameter := _number(image.diameter_mm)) < math.inf:
        raise LabelsError(f"diameter_mm {image.diameter_mm!r} is not a number above 0.")
    return Lesion(region, diameter, frame.size_mm or (frame.columns, frame.rows))


def _read(path: Path, *, first: bool) -> tuple[Dataset, Frame]:
    """The header, and the `first` frame or else the middle searchable one."""
    with path.open("rb") as file:
        image = open_image(file)
        frames = image.searchable_frames()
        frame = image.frame(0 if first else frames[len(frames) // 2])
    if frame.blank:
        raise NotSearchable("The image is blank")
    return image.header or Dataset(), frame


def _numbered(names: list[str]) -> Positions:
    return np.unique(names, return_inverse=True)[1].astype(np.int64)
