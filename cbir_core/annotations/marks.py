"""What an annotation draws, and where that turns out to lie in an image."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum, auto
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cbir_core.pixels.framing import Box

from .limits import MAX_LABEL_CHARACTERS, MAX_LABELS, MAX_TEXT_CHARACTERS
from .vocabulary import is_uninformative

Points = NDArray[np.float64]
"""(n, 2) as column and row from the picture's corner, or (n, 3) in the patient's millimetres."""


class Shape(Enum):
    LINE = auto()
    """Two points: a lesion's diameter, or a ruler for something else."""
    CIRCLE = auto()
    """The centre, and a point on the rim."""
    AXES = auto()
    """The ends of each axis of an ellipse or ellipsoid, or of two crossed diameters."""
    OUTLINE = auto()
    PATH = auto()
    """An angle, an arrow's head or an open curve. It encloses nothing."""


class LeftOut(StrEnum):
    """Why something that an annotation holds is no finding."""

    NOTHING = "it marks no region"
    NO_LESION = "its names or codes tell of an organ, a margin or another purpose, not of a lesion"
    NO_REGION = "it draws points, arrows, angles, perpendiculars or open curves"
    EVERYWHERE = "a graphic is shown on more than three images"
    EMPTY = "a lesion's segment or structure is empty"
    LARGE = "a mark is too large for a lesion, and is not called one"
    REPLACED = "a later report replaces it"


@dataclass(frozen=True, kw_only=True, eq=False)
class Mark:
    shape: Shape
    points: Points
    image: str = ""
    """The SOP Instance UID of the image that it was drawn on, if that is told."""
    frame: int | None = None
    """Counted from 0."""
    frame_of_reference: str = ""
    grid: tuple[int, int] | None = None
    """The columns and rows of a segmentation."""
    on_grid: Points | None = None
    """The points in a segmentation's own pixels, for when its positions are made up."""
    solid: tuple[Points, ...] = ()
    """All cross-sections of its lesion, for an image that lies in another plane."""
    lesion: str = ""
    """If not empty, the marks that share it are cross-sections of one lesion."""
    segment: int | None = None
    """The marks that share it are the separate lesions of one segment or structure."""
    is_named_lesion: bool = False
    """Whether its codes or words say so. If not, its size decides."""
    labels: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def is_in_patient(self) -> bool:
        return bool(self.points.shape[1] == 3)

    @cached_property
    def centre(self) -> Points:
        centre: Points = (self.points.min(0) + self.points.max(0)) / 2
        return self.points[0] if self.shape is Shape.CIRCLE else centre

    @cached_property
    def diameter(self) -> float:
        """Roughly, in the units of its points."""
        return 2 * float(np.linalg.norm(self.points - self.centre, axis=1).max())

    @property
    def area(self) -> float:
        """Of a circle, an ellipse or a flat outline, in the units of its points."""
        if self.shape is Shape.CIRCLE:
            return float(np.pi * self.diameter**2 / 4)
        points = np.pad(self.points - self.centre, [(0, 0), (0, 3 - self.points.shape[1])])
        if self.shape is Shape.AXES:
            spanned = np.pi / 4 * np.cross(points[1] - points[0], points[3] - points[2])
        else:
            spanned = np.cross(points, np.roll(points, 1, 0)).sum(0) / 2
        return float(np.linalg.norm(spanned))

    @property
    def text(self) -> str:
        return joined_text(note for note in self.notes if not is_uninformative(note))

    @property
    def distinct_labels(self) -> tuple[str, ...]:
        return joined_labels(self.labels)

    def with_words_of(self, other: "Mark") -> Self:
        return replace(
            self,
            is_named_lesion=self.is_named_lesion or other.is_named_lesion,
            labels=_distinct(self.labels + other.labels),
            notes=_distinct(self.notes + other.notes),
        )


@dataclass(frozen=True)
class Patient:
    """What tells apart two patients who have the same Patient ID."""

    issuer: str
    birth_date: str

    def may_be(self, other: "Patient") -> bool:
        pairs = (self.issuer, other.issuer), (self.birth_date, other.birth_date)
        return all(ours == theirs or not (ours and theirs) for ours, theirs in pairs)


@dataclass(frozen=True)
class SegmentNote:
    """What a report says of a segment that another file holds."""

    segmentation: str
    """Its SOP Instance UID."""
    segment: int
    labels: tuple[str, ...]
    notes: tuple[str, ...]


@dataclass
class Annotation:
    """What one file marks. A reader fills it."""

    patient: Patient
    marks: list[Mark] = field(default_factory=list)
    series: list[str] = field(default_factory=list)
    """The Series Instance UIDs of the images that it says it is about."""
    images: list[str] = field(default_factory=list)
    """The SOP Instance UIDs of those images, where no mark tells which is its own."""
    segment_notes: list[SegmentNote] = field(default_factory=list)
    replaces: list[str] = field(default_factory=list)
    """The SOP Instance UIDs of its earlier versions."""
    left_out: set[LeftOut] = field(default_factory=set)
    problem: str = ""
    """Why a part of it could not be read."""


@dataclass(frozen=True, kw_only=True)
class Placed:
    """A mark in one frame of an image."""

    mark: Mark
    series: str
    image: str
    frame: int
    region: Box
    size_mm: tuple[float, float] | None
    depth: float | None = None
    """Where the frame lies along its normal, in millimetres."""
    misfit: float = 0.0
    """How far the mark's furthest point is from the frame's plane, in millimetres."""


def joined_text(texts: Iterable[str]) -> str:
    return "; ".join(_distinct(part for text in texts for part in text.split("; ")))[
        :MAX_TEXT_CHARACTERS
    ]


def joined_labels(labels: Iterable[str]) -> tuple[str, ...]:
    return _distinct(label[:MAX_LABEL_CHARACTERS] for label in labels)[:MAX_LABELS]


def _distinct(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, (" ".join(text.split()) for text in texts))))
