"""The frames of a series, in the order in which they are read."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from cbir_core.pixels.geometry import Plane, anatomical_order, plane_from
from orthanc_cbir.engine.api.schemas import Answer
from orthanc_cbir.engine.errors import ApiError
from orthanc_cbir.engine.orthanc.caller import Caller
from orthanc_cbir.engine.orthanc.resources import Instance, Series
from orthanc_cbir.engine.workers import decoding
from orthanc_cbir.engine.workers.pictures import Pictures

# The positions of an enhanced image's frames are only in its file, which has to be fetched.
_WITH_POSITIONS = ("CT", "MR", "PT")
_MOST_FILES_READ = 4
_SAME_RUN = math.cos(math.radians(45))


class Slice(Answer):
    Instance: str
    Frame: int


class Stack(Answer):
    Study: str
    Series: str
    Slices: list[Slice]
    """Head to feet, right to left or front to back; by InstanceNumber if they have no position."""
    Start: int
    """The place in `Slices` to open on: the middle of the longest pass through the patient."""


def stack_of(series: Series, caller: Caller, pictures: Pictures) -> Stack:
    members = sorted(
        filter(None, map(caller.instance, series.instances)), key=lambda i: (i.number, i.uid)
    )
    reads_files = (
        series.modality in _WITH_POSITIONS
        and sum(member.frame_count > 1 for member in members) <= _MOST_FILES_READ
    )
    slices: list[Slice] = []
    planes: list[Plane | None] = []
    for member in members:
        if member.frame_count == 1:
            found = [plane_from(member.position.split("\\"), member.orientation.split("\\"))]
        else:
            found = _planes_in_file(member, pictures) if reads_files else []
            found = found or [None] * member.frame_count
        planes += found
        slices += (Slice(Instance=member.id, Frame=frame) for frame in range(len(found)))
    order = anatomical_order(planes)
    return Stack(
        Study=series.study,
        Series=series.id,
        Slices=[slices[place] for place in order],
        Start=middle_of_longest_run([planes[place] for place in order]),
    )


def middle_of_longest_run(planes: Sequence[Plane | None]) -> int:
    """The place to open on. The middle of a series of two phases is the edge of the patient."""
    starts = [n for n, pair in enumerate(pairwise(planes), 1) if not _continues(*pair)]
    start, end = max(pairwise([0, *starts, len(planes)]), key=lambda run: run[1] - run[0])
    return (start + end) // 2


def _continues(before: Plane | None, after: Plane | None) -> bool:
    if before is None or after is None:
        return before is after
    step = np.dot(before.normal, np.subtract(after.position, before.position))
    return bool(np.dot(before.normal, after.normal) > _SAME_RUN and step >= 0)


def _planes_in_file(instance: Instance, pictures: Pictures) -> list[Plane | None]:
    """Each frame's plane. Empty for a bad file, whose frames will each say what is wrong."""
    try:
        return pictures.run(decoding.planes, instance)
    except ApiError:
        return []
