"""Where a frame lies in the patient, and the shape of its pixels (PS3.3 C.7.6.2)."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydicom import Dataset

from . import tags
from .ultrasound import scan_spacing

_MOST_STRETCH = 16
_SMALLEST_PIXEL_MM, _LARGEST_PIXEL_MM = 1e-6, 100
# The way along x, y and z that a reader scrolls: right to left, front to back, head to feet.
_READING_DIRECTION = (1, 1, -1)
_PARALLEL = math.cos(math.radians(2))


@dataclass(frozen=True)
class Plane:
    normal: tuple[float, ...]
    """Of length 1, pointing the way that a reader scrolls."""
    position: tuple[float, ...]


def plane_from(position: Iterable[Any], orientation: Iterable[Any]) -> Plane | None:
    """From the values of Image Position (Patient) and Image Orientation (Patient), if sound."""
    origin, axes = finite_numbers(position), finite_numbers(orientation)
    if len(origin) != 3 or len(axes) != 6:
        return None
    normal = np.cross(np.clip(axes[:3], -1, 1), np.clip(axes[3:], -1, 1))
    if (length := np.linalg.norm(normal)) < 0.5:
        return None
    axis = int(np.abs(normal).argmax())
    normal *= np.sign(normal[axis]) * _READING_DIRECTION[axis] / length
    return Plane(tuple(map(float, normal)), tuple(origin))


def plane_of(header: Dataset, index: int) -> Plane | None:
    return plane_from(
        frame_values(header, index, "PlanePositionSequence", "ImagePositionPatient"),
        frame_values(header, index, "PlaneOrientationSequence", "ImageOrientationPatient"),
    )


def anatomical_order(planes: Sequence[Plane | None]) -> list[int]:
    """Indices into `planes`, which come in the order of acquisition.

    Parallel planes form a stack. A position met again belongs to the next pass through it, so
    that phases and echoes do not interleave. Frames without a plane keep their order.
    """
    stacks: list[tuple[int, Plane]] = []
    visits: Counter[tuple[int, float]] = Counter()
    keys = []
    for place, plane in enumerate(planes):
        if plane is None:
            keys.append((place, 0, 0.0))
            continue
        parallel = (s for s in stacks if np.dot(s[1].normal, plane.normal) > _PARALLEL)
        if (stack := next(parallel, None)) is None:
            stacks.append(stack := (place, plane))
        first, depth = stack[0], round(float(np.dot(stack[1].normal, plane.position)), 2)
        keys.append((first, visits[first, depth], depth))
        visits[first, depth] += 1
    return sorted(range(len(planes)), key=keys.__getitem__)


def pixel_spacing(header: Dataset, index: int) -> tuple[float, float] | None:
    """Millimetres from one row to the next, and from one column to the next (PS3.3 10.7).

    A radiograph that states neither a calibration nor its magnification is measured at the
    detector, where everything is somewhat larger than life.
    """
    at_detector = frame_numbers(
        header, index, "FramePixelDataPropertiesSequence", "ImagerPixelSpacing"
    )
    magnification = max(tags.number(header, "EstimatedRadiographicMagnificationFactor") or 1, 1)
    stated = frame_numbers(header, index, "PixelMeasuresSequence", "PixelSpacing")
    for sides in (
        scan_spacing(header),
        stated if stated != at_detector else [],
        [side / magnification for side in at_detector],
        finite_numbers(tags.values(header, "NominalScannedPixelSpacing")),
    ):
        if _is_pixel_shape(sides) and _SMALLEST_PIXEL_MM <= max(sides) <= _LARGEST_PIXEL_MM:
            return sides[0], sides[1]
    return None


def pixel_aspect(header: Dataset, index: int) -> float:
    """A pixel's height over its width."""
    sides = pixel_spacing(header, index) or finite_numbers(tags.values(header, "PixelAspectRatio"))
    return sides[0] / sides[1] if _is_pixel_shape(sides) else 1.0


def _is_pixel_shape(sides: Sequence[float]) -> bool:
    return len(sides) == 2 and min(sides) > 0 and max(sides) / min(sides) <= _MOST_STRETCH


def frame_numbers(header: Dataset, index: int, macro: str, keyword: str) -> list[float]:
    return finite_numbers(frame_values(header, index, macro, keyword))


def frame_values(header: Dataset, index: int, macro: str, keyword: str) -> list[Any]:
    """An attribute's values for one frame, from a functional group or the top level."""
    found = (tags.values(place, keyword) for place in tags.functional_groups(header, index, macro))
    return next(filter(None, found), [])


def finite_numbers(values: Iterable[Any]) -> list[float]:
    """All the values as numbers, or none if one is not."""
    try:
        numbers = [float(v.replace(",", ".") if isinstance(v, str) else v) for v in values]
    except (TypeError, ValueError, OverflowError):
        return []
    return numbers if all(map(math.isfinite, numbers)) else []
