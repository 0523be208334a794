"""Between a frame's pixels and the patient's millimetres (PS3.3 C.7.6.2.1.1)."""

from dataclasses import dataclass

import numpy as np
from pydicom import Dataset

from cbir_core.pixels import tags
from cbir_core.pixels.geometry import frame_numbers, plane_from

from .marks import Points

_USUAL_THICKNESS_MM = 2.0
_ROUNDING_MM = 0.1
_FIRST_CENTRE = 0.5  # `position` is the centre of the first pixel, and marks count from its corner


@dataclass(frozen=True)
class ImagePlane:
    position: list[float]
    orientation: list[float]
    spacing: list[float]
    normal: Points
    reach: float
    """How far from the plane a point may be, and still lie in this slice."""

    @property
    def depth(self) -> float:
        return float(self.normal @ self.position)

    def distances(self, points: Points) -> Points:
        return np.abs(points @ self.normal - self.depth)

    def cuts(self, outline: Points) -> bool:
        heights = outline @ self.normal - self.depth
        return bool(heights.min() <= self.reach and heights.max() >= -self.reach)

    def to_patient(self, pixels: Points) -> Points:
        return np.asarray((pixels - _FIRST_CENTRE) @ self._steps + self.position, float)

    def to_pixels(self, points: Points) -> Points:
        """Projects them onto the plane."""
        from_first = (points - self.position) @ np.linalg.pinv(self._steps)
        return np.asarray(from_first + _FIRST_CENTRE, float)

    @property
    def _steps(self) -> Points:
        """The millimetres from one column to the next, and from one row to the next."""
        between_rows, between_columns = self.spacing
        directions = np.array(self.orientation, float).reshape(2, 3)
        return np.asarray(directions * [[between_columns], [between_rows]], float)


def image_plane(header: Dataset, index: int) -> ImagePlane | None:
    position = frame_numbers(header, index, "PlanePositionSequence", "ImagePositionPatient")
    axes = frame_numbers(header, index, "PlaneOrientationSequence", "ImageOrientationPatient")
    spacing = frame_numbers(header, index, "PixelMeasuresSequence", "PixelSpacing")
    if not (plane := plane_from(position, axes)) or len(spacing) != 2 or min(spacing) <= 0:
        return None
    thickness = max(
        abs(tags.number(place, keyword) or 0)
        for place in tags.functional_groups(header, index, "PixelMeasuresSequence")
        for keyword in ("SliceThickness", "SpacingBetweenSlices")
    )
    reach = (thickness or _USUAL_THICKNESS_MM) / 2 + _ROUNDING_MM
    return ImagePlane(position, axes, spacing, np.array(plane.normal), reach)
