"""Finds the frame and the region of an image that a mark covers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from pydicom import Dataset

from cbir_core.pixels import Image, Unreadable, tags
from cbir_core.pixels.framing import WHOLE, Box
from cbir_core.pixels.geometry import pixel_aspect, pixel_spacing

from .elements import patient_of
from .marks import Mark, Patient, Placed, Points, Shape
from .planes import ImagePlane, image_plane

_LEAST_PIXELS = 2


def place(
    marks: Sequence[Mark], patient: Patient, image: Image
) -> Iterator[Placed | Unreadable | None]:
    """For each mark: its place, None if it is not in this image, or why it does not fit it."""
    header = image.header or Dataset()
    is_theirs = patient.may_be(patient_of(header))
    needs_planes = is_theirs and any(mark.is_in_patient for mark in marks)
    planes = [image_plane(header, n) for n in range(image.frame_count if needs_planes else 0)]
    for mark in marks:
        try:
            if not is_theirs:
                yield None
            elif "TotalPixelMatrixRows" in header and image.frame_count > 1:
                yield Unreadable("Marks on the tiles of a slide are not read")
            elif mark.on_grid is not None and _has_dummy_position(mark, header, planes):
                yield _by_pixels(replace(mark, points=mark.on_grid), header, image.frame_count)
            elif mark.is_in_patient:
                yield _by_position(mark, header, planes)
            else:
                yield _by_pixels(mark, header, image.frame_count)
        except Unreadable as error:
            yield error


def _has_dummy_position(mark: Mark, header: Dataset, planes: list[ImagePlane | None]) -> bool:
    """Whether a segment has the grid of the image that it names, and is neither in nor above it."""
    if mark.image != tags.text(header, "SOPInstanceUID") or mark.grid != _size(header):
        return False
    if not (mark.is_in_patient and (known := list(filter(None, planes)))):
        return mark.is_in_patient
    is_above = np.allclose(known[0].to_pixels(mark.points), np.asarray(mark.on_grid), atol=1)
    return not (is_above or any(plane.distances(mark.centre) <= plane.reach for plane in known))


def _by_pixels(mark: Mark, header: Dataset, frame_count: int) -> Placed:
    if mark.frame is None and frame_count > 1:
        raise Unreadable("A mark does not say which frame of its image it is on")
    # OHIF numbers the only frame of an image, and its segmentations may number it as a slice.
    frame = mark.frame or 0 if frame_count > 1 else 0
    if frame >= frame_count:
        raise Unreadable("A mark is on a frame that its image does not have")
    if mark.grid not in (None, _size(header)):
        raise Unreadable("The segmentation has no position, and another size than its image")
    return _placed(mark, header, frame, mark.shape, mark.points)


def _by_position(mark: Mark, header: Dataset, planes: list[ImagePlane | None]) -> Placed | None:
    is_named = mark.image == tags.text(header, "SOPInstanceUID")
    if not (is_named or mark.frame_of_reference == tags.text(header, "FrameOfReferenceUID")):
        return None
    centre = mark.centre
    through = [
        (not (is_named and frame == mark.frame), distance, frame, plane)
        for frame, plane in enumerate(planes)
        if plane and (distance := float(plane.distances(centre))) <= plane.reach
    ]
    if not through:
        return None
    *_, frame, plane = min(through)
    shape, points = mark.shape, plane.to_pixels(mark.points)
    misfit = float(plane.distances(mark.points).max())
    if misfit > plane.reach and len(mark.solid) > 1:
        points = plane.to_pixels(np.concatenate([mark.points, *filter(plane.cuts, mark.solid)]))
    elif misfit > plane.reach and len(mark.points) != 6:
        # Drawn in a reformatted plane, it cuts this one in a line. Take the lesion for a ball.
        rim = centre + np.array(plane.orientation[:3]) * mark.diameter / 2
        shape, points = Shape.CIRCLE, plane.to_pixels(np.array([centre, rim]))
    return replace(_placed(mark, header, frame, shape, points), misfit=misfit)


def _placed(mark: Mark, header: Dataset, frame: int, shape: Shape, points: Points) -> Placed:
    square = np.array([1, pixel_aspect(header, frame)])
    low, high = (corner / square for corner in _bounds(shape, points * square))
    size = np.array(_size(header))
    middle, sides = (low + high) / 2, np.maximum(high - low, _LEAST_PIXELS)
    if not ((middle >= 0) & (middle <= size)).all():
        raise Unreadable("A mark lies outside its image")
    region = Box(*((middle - sides / 2) / size).tolist(), *(sides / size).tolist()).within(WHOLE)
    width, height = (size * region[2:]).tolist()
    spacing, plane = pixel_spacing(header, frame), image_plane(header, frame)
    return Placed(
        mark=mark,
        series=tags.text(header, "SeriesInstanceUID"),
        image=tags.text(header, "SOPInstanceUID"),
        frame=frame,
        region=region,
        size_mm=(width * spacing[1], height * spacing[0]) if spacing else None,
        depth=plane.depth if plane else None,
    )


def _size(header: Dataset) -> tuple[int, int]:
    return tags.integer(header, "Columns"), tags.integer(header, "Rows")


def _bounds(shape: Shape, points: Points) -> tuple[Points, Points]:
    """The corners of the box around a shape. One diameter stands for a round lesion."""
    if shape in (Shape.LINE, Shape.CIRCLE):
        centre = points.mean(0) if shape is Shape.LINE else points[0]
        radius = np.linalg.norm(points[1] - centre)
        return centre - radius, centre + radius
    if shape is Shape.AXES:
        halves = (points[1::2] - points[::2]) / 2
        middles = points[::2] + halves
        # Diameters need not halve each other: each tells where the centre is along itself.
        offsets = ((middles - middles[0]) * halves).sum(1)
        centre = middles[0] + np.linalg.lstsq(halves, offsets)[0]
        reach = np.linalg.norm(halves, axis=0)
        points = np.array([*points, centre - reach, centre + reach])
    return points.min(0), points.max(0)
