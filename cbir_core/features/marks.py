"""The description of a marked region, made from the pixels: for a query, or a saved finding."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from cbir_core.arrays import Features, Floats, Picture
from cbir_core.features import cells, descriptor, spots
from cbir_core.features.network import SIDE, Maps
from cbir_core.pixels import Frame, PixelError
from cbir_core.pixels.framing import WHOLE, Box
from cbir_core.pixels.weighting import Weighting

_MARK = np.dtype(
    [
        ("whole", "u1", (descriptor.BYTES,)),
        ("cut_out", "u1", (4, descriptor.MAPS)),  # the centre and the ring, of pool4 and pool5
        ("cells", "<f2", (cells.VALUES,)),
        ("box", "<f2", (4,)),  # in the network's picture
        ("millimetres", "<f2"),  # the longer side
    ]
)
BYTES = _MARK.itemsize
_ASKING = np.dtype([("greys", "<f2", (2, 256)), ("weighting", "S8")])
"""Follows in a row that is made from pixels. A search asks with it, and the library drops it."""
CORE, HEART = 0.8, 0.6
"""The shares of a box's side that are taken for the lesion, and for nothing but the lesion."""
SURROUND = 5
"""The side of the square that gives the tissue around a lesion, in steps of one or two cells."""
_LARGE = 0.1

_LARGEST_PICTURE = 4096
_LEAST_SIDE = 1e-4
_USUAL_MILLIMETRES = 300
"""Taken for the longer side of a picture that has no spacing, so that sizes still compare."""
_WHOLE_WEIGHT, _CUT_OUT_WEIGHTS, _SIZE_WEIGHT = 1.0, (0.6, 0.45, 0.4, 0.3), 0.2
_RADIANS_PER_DOUBLING = 0.8


class MarkOutside(PixelError):
    """The region holds nothing to search for."""


@dataclass(frozen=True)
class MarkedPictures:
    """What the network is shown of one mark."""

    whole: Picture
    cut_out: Picture
    """A square of twice the mark's longer side."""
    box: Box
    """Where the mark lies in `whole`."""
    size_mm: tuple[float, float] | None
    """The mark's width and height."""
    weighting: Weighting | None = None


def seen_box(frame: Frame, region: Box) -> Box:
    """Where a region of the stored picture lies in the network's."""
    box = frame.framing.to_network(region.within(Box(0, 0, 1, 1)))
    if min(box.width, box.height) < _LEAST_SIDE:
        raise MarkOutside("The region has no area within the part of the picture that is searched")
    return box


def marked_pictures(frame: Frame, region: Box) -> MarkedPictures:
    """`region` is in the stored picture."""
    box = seen_box(frame, region)
    shrink = min(_LARGEST_PICTURE / max(frame.seen_size), 1)
    full = frame.for_features(*(max(round(side * shrink), 1) for side in frame.seen_size))
    size = frame.size_mm and (frame.size_mm[0] * region.width, frame.size_mm[1] * region.height)
    return MarkedPictures(frame.for_features(SIDE, SIDE), _cut_out(full, box), box, size)


def pictures_of(marks: Sequence[MarkedPictures]) -> list[Picture]:
    """What to run through the network: all whole pictures, those mirrored, and the cut-outs."""
    mirrored = [np.ascontiguousarray(mark.whole[:, ::-1]) for mark in marks]
    return [*(mark.whole for mark in marks), *mirrored, *(mark.cut_out for mark in marks)]


def describe(marks: Sequence[MarkedPictures], maps: Maps) -> Features:
    """A row for each, from the maps of `pictures_of(marks)`."""
    count, rows = len(marks), np.zeros(len(marks), _MARK)
    asking = np.zeros(count, _ASKING)
    rows["whole"] = descriptor.describe(maps[:count])
    cut_outs = maps[2 * count :]
    pooled = [
        part for layer in (cut_outs.pool4, cut_outs.pool5) for part in _centre_and_ring(layer)
    ]
    rows["cut_out"] = descriptor.as_bytes(np.sqrt(np.stack(pooled, axis=1)))
    for place, mark in enumerate(marks):
        # A lesion on the other side of the body is the same lesion.
        both = maps.cells[place] + maps.cells[count + place, :, ::-1]
        rows["cells"][place] = cells.mean_within(both, middle(mark.box, CORE)) / 2
        rows["box"][place] = mark.box
        longer = max(mark.size_mm or [_USUAL_MILLIMETRES * max(mark.box[2:])])
        rows["millimetres"][place] = np.clip(longer, 1e-3, 1e4)
        asking[place] = _shares_of_greys(mark), mark.weighting.value if mark.weighting else ""
    return np.hstack([part.view(np.uint8).reshape(count, -1) for part in (rows, asking)])


def middle(box: Box, share: float) -> Box:
    """The box with the same centre, and that share of each side."""
    x, y, width, height = box
    margin = (1 - share) / 2
    return Box(x + margin * width, y + margin * height, share * width, share * height)


def surround_step(box: Box | Floats) -> int:
    return 1 if box[2] * box[3] < _LARGE**2 else 2


def greys(mark: Features) -> Floats:
    """(2, 256): the share of each grey in one mark's heart, and in its surround."""
    return np.asarray(_asking(mark)["greys"][0], np.float32)


def weighting(mark: Features) -> Weighting | None:
    name = _asking(mark)["weighting"][0].decode()
    return Weighting(name) if name else None


def without_mark(features: Features) -> Features:
    """Whole pictures' features as rows of marks, which compare by the whole picture alone."""
    rows = np.zeros((len(features), BYTES), np.uint8)
    rows[:, : descriptor.BYTES] = features[:, : descriptor.BYTES]
    return rows


def has_mark(marks: Features) -> np.ndarray:
    return np.asarray(_fields(marks)["millimetres"] > 0)


def cell_values(marks: Features) -> Floats:
    """(marks, cells.VALUES): each as a spot would be described."""
    return np.asarray(_fields(marks)["cells"], np.float32)


def boxes(marks: Features) -> Floats:
    """(marks, 4): where each lies in the network's picture."""
    return np.asarray(_fields(marks)["box"], np.float32)


def vectors(marks: Features) -> Floats:
    """Each as a point: the whole picture's values, then the cut-out's and the size's."""
    rows = _fields(marks)
    cut_out = descriptor.unit(rows["cut_out"].astype(np.float32))
    cut_out *= np.array(_CUT_OUT_WEIGHTS, np.float32)[:, None]
    # On a circle, so that the cosine falls with the ratio of two sizes.
    millimetres = np.maximum(rows["millimetres"].astype(np.float32), 1e-3)
    angles = _RADIANS_PER_DOUBLING * np.log2(millimetres)
    size = _SIZE_WEIGHT * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    whole = _WHOLE_WEIGHT * descriptor.vectors(marks)
    return np.hstack([whole, cut_out.reshape(len(marks), 4 * descriptor.MAPS), size], dtype="f4")


def _fields(marks: Features) -> np.ndarray:
    return np.ascontiguousarray(marks[:, :BYTES]).view(_MARK)[:, 0]


def _asking(mark: Features) -> np.ndarray:
    """Of one row. All zeros for one that the library gave."""
    tail = mark[0, BYTES:].tobytes().ljust(_ASKING.itemsize, b"\0")
    return np.frombuffer(tail, _ASKING)


def _shares_of_greys(mark: MarkedPictures) -> Floats:
    picture, (x, y, width, height) = spots.greys(mark.whole, SIDE), mark.box
    side = SURROUND * surround_step(mark.box) / cells.GRID
    around = Box(x + (width - side) / 2, y + (height - side) / 2, side, side).within(WHOLE)
    parts = (picture[box.slices(SIDE, SIDE)] for box in (middle(mark.box, HEART), around))
    return np.array([np.bincount(p.ravel(), minlength=256) / p.size for p in parts], np.float32)


def _cut_out(picture: Picture, box: Box) -> Picture:
    """Beyond the picture's edge it is black."""
    rows, columns = picture.shape[:2]
    side = max(2 * box.width * columns, 2 * box.height * rows, 4)
    if side > SIDE:  # A warp would skip pixels, where a resize averages them.
        size = max(round(columns * SIDE / side), 1), max(round(rows * SIDE / side), 1)
        picture = np.asarray(cv2.resize(picture, size, interpolation=cv2.INTER_AREA), np.uint8)
        (columns, rows), side = size, SIDE
    step = side / SIDE
    left = (box.x + box.width / 2) * columns - side / 2 + (step - 1) / 2
    top = (box.y + box.height / 2) * rows - side / 2 + (step - 1) / 2
    warp, flags = (
        np.array([[step, 0, left], [0, step, top]]),
        cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP,
    )
    return np.asarray(cv2.warpAffine(picture, warp, (SIDE, SIDE), flags=flags), np.uint8)


def _centre_and_ring(maps: Floats) -> list[Floats]:
    """The means of (images, cells, cells, values) over the middle half, and over the rest."""
    images, side = maps.shape[:2]
    line = np.diff(np.clip(np.arange(side + 1), side / 4, 3 * side / 4))
    centre = np.outer(line, line).ravel().astype(np.float32)
    return [(w / w.sum()) @ maps.reshape(images, side * side, -1) for w in (centre, 1 - centre)]
