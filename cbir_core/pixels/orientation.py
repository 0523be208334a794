"""Which way the patient lies in a frame, and the turn that shows them the usual way up."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from . import tags
from .framing import Box, Framing
from .geometry import frame_numbers, frame_values

Direction = NDArray[np.float64]
"""In the patient's axes: x to the left, y to the back, z to the head (PS3.3 C.7.6.2.1.1)."""

_LEFT, _POSTERIOR, _HEAD = np.eye(3)
_DIRECTIONS = {"L": _LEFT, "R": -_LEFT, "P": _POSTERIOR, "A": -_POSTERIOR, "H": _HEAD, "F": -_HEAD}
# Rightwards and downwards in a sagittal, a coronal and an axial picture as they are read.
_USUAL = (_POSTERIOR, -_HEAD), (_LEFT, -_HEAD), (_LEFT, _POSTERIOR)
# Each letter of a Patient Orientation such as "FR" counts this much of the one before it.
_REFINEMENT = 0.6
_LEAST_NAMED = 0.25
# These are read as the probe or the camera saw them, however the patient lay.
_NEVER_TURNED = {"US", "IVUS", "IVOCT", "OCT", "OP", "OPT", "ES", "XC", "GM", "SM", "DMS"}


@dataclass(frozen=True, eq=False)
class Orientation:
    """Where in the patient the stored picture's axes point."""

    rightwards: Direction
    downwards: Direction

    @property
    def letters(self) -> tuple[str, str]:
        """The letters of the right and bottom edges, as Patient Orientation spells them."""
        return _spelt(self.rightwards), _spelt(self.downwards)


def orientation_of(header: Dataset, index: int) -> Orientation | None:
    """From Image Orientation, or else Patient Orientation (PS3.3 C.7.6.1.1.1), if sound."""
    if tags.code(header, "AnatomicalOrientationType") == "QUADRUPED":
        return None
    cosines = frame_numbers(header, index, "PlaneOrientationSequence", "ImageOrientationPatient")
    letters = frame_values(header, index, "PatientOrientationInFrameSequence", "PatientOrientation")
    for axes in (
        [np.clip(cosines[:3], -1, 1), np.clip(cosines[3:], -1, 1)] if len(cosines) == 6 else [],
        [_direction(str(each).strip().upper()) for each in letters],
    ):
        if len(axes) == 2 and np.linalg.norm(np.cross(*axes)) >= 0.5:
            return Orientation(*axes)
    return None


def upright(header: Dataset, index: int, part: Box) -> Framing:
    """Of the eight ways to turn and mirror `part`, the one nearest to how its plane is read."""
    orientation = orientation_of(header, index)
    if orientation is None or tags.code(header, "Modality") in _NEVER_TURNED:
        return Framing(part)
    usual_right, usual_down = _usual(header, index, orientation)

    def nearness(framing: Framing) -> tuple[float, ...]:
        right, down = orientation.rightwards, orientation.downwards
        right, down = (down, right) if framing.transposed else (right, down)
        right, down = -right if framing.mirrored else right, -down if framing.upended else down
        # The directions settle a tie at 45 degrees, so that the stored way round never does.
        return round(float(right @ usual_right + down @ usual_down), 4), *right, *down

    return max((Framing(part, *turns) for turns in product((False, True), repeat=3)), key=nearness)


def _usual(header: Dataset, index: int, orientation: Orientation) -> tuple[Direction, Direction]:
    if tags.code(header, "Modality") != "MG":
        normal = np.cross(orientation.rightwards, orientation.downwards)
        return _USUAL[int(np.abs(normal).round(4).argmax())]
    # Breasts are hung back to back, with the axilla at the top.
    sides = (
        frame_values(header, index, "FrameAnatomySequence", keyword)
        for keyword in ("FrameLaterality", "ImageLaterality", "Laterality")
    )
    side = 1 if next(filter(None, sides), []) == ["R"] else -1
    return side * _POSTERIOR, side * _LEFT / 2 - _HEAD


def _direction(letters: str) -> Direction:
    """Of length 1, or 0 if the letters name no direction."""
    if not 0 < len(letters) <= 3 or not set(letters) <= set(_DIRECTIONS):
        return np.zeros(3)
    total = np.sum([_DIRECTIONS[each] * _REFINEMENT**at for at, each in enumerate(letters)], axis=0)
    return np.asarray(total / np.linalg.norm(total))


def _spelt(direction: Direction) -> str:
    shares = {letter: float(direction @ axis) for letter, axis in _DIRECTIONS.items()}
    named = (letter for letter, share in shares.items() if share >= _LEAST_NAMED)
    return "".join(sorted(named, key=lambda letter: -shares[letter]))
