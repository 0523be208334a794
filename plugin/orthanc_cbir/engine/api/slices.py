"""The frames of a series, in the order in which they are read."""

import io
import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

import numpy as np
from PIL import Image

from cbir_core.arrays import spread
from cbir_core.pixels.geometry import Plane, anatomical_order, plane_from
from orthanc_cbir.engine.api.schemas import Answer
from orthanc_cbir.engine.errors import ApiError
from orthanc_cbir.engine.orthanc.caller import Caller
from orthanc_cbir.engine.orthanc.resources import Instance, Series
from orthanc_cbir.engine.workers import decoding
from orthanc_cbir.engine.workers.file_heads import FileHead
from orthanc_cbir.engine.workers.pictures import THUMBNAIL_SIDE, Pictures

# The positions of an enhanced image's frames are only in its file, which has to be fetched.
_WITH_POSITIONS = ("CT", "MR", "PT")
_MOST_FILES_READ = 4
_MOST_TRIED_FOR_START = 5
_EMPTY_BELOW = 8
"""The standard deviation of a thumbnail's greys under which there is next to nothing to see."""
_SAME_RUN = math.cos(math.radians(45))


class Slice(Answer):
    Instance: str
    Frame: int
    DepthMm: float | None
    """How far along its run's `Normal` it lies."""


class Run(Answer):
    """One pass through the patient."""

    First: int
    Count: int
    Normal: list[float] | None
    """The way that its first slice faces, in the patient's coordinates."""


class Stack(Answer):
    Study: str
    Series: str
    Slices: list[Slice]
    """Head to feet, right to left or front to back; by InstanceNumber if they have no position."""
    Runs: list[Run]
    Start: int
    """The place in `Slices` to open on: the middle of the longest pass through the patient."""


class UploadedSeries(Answer):
    Modality: str
    Files: list[int]
    """Places in `Files` of the request, in the order in which they are read."""
    Start: int


class SortedFiles(Answer):
    Series: list[UploadedSeries]
    """The longest first. A file with several frames is one by itself. Other files are left out."""


def sorted_into_series(heads: Sequence[FileHead | None]) -> SortedFiles:
    groups: dict[str | int, list[tuple[int, FileHead]]] = {}
    for place, head in enumerate(heads):
        if head:
            groups.setdefault(place if head.has_frames else head.series, []).append((place, head))
    found = []
    for members in sorted(groups.values(), key=len, reverse=True):
        members.sort(key=lambda member: member[1].number)
        ordered = [members[at] for at in anatomical_order([head.plane for _, head in members])]
        found.append(
            UploadedSeries(
                Modality=members[0][1].modality,
                Files=[place for place, _ in ordered],
                Start=middle_of_longest_run([head.plane for _, head in ordered]),
            )
        )
    return SortedFiles(Series=found)


def with_visible_start(stack: Stack, caller: Caller, pictures: Pictures) -> Stack:
    """Move `Start` off a slice that is empty, if one of a few others is not."""
    if len(stack.Slices) < 2:
        return stack
    others = map(int, spread(len(stack.Slices), _MOST_TRIED_FOR_START))
    for place in [stack.Start, *sorted(others, key=lambda place: abs(place - stack.Start))]:
        shown = stack.Slices[place]
        with suppress(ApiError):
            jpeg = pictures.jpeg(
                caller.require_instance(shown.Instance), shown.Frame, THUMBNAIL_SIDE
            )
            if np.asarray(Image.open(io.BytesIO(jpeg)).convert("L")).std() >= _EMPTY_BELOW:
                return stack.model_copy(update={"Start": place})
    return stack


def stack_of(series: Series, caller: Caller, pictures: Pictures) -> Stack:
    members = sorted(caller.members(series), key=lambda i: (i.number, i.uid))
    reads_files = (
        series.modality in _WITH_POSITIONS
        and sum(member.frame_count > 1 for member in members) <= _MOST_FILES_READ
    )
    frames: list[tuple[str, int]] = []
    planes: list[Plane | None] = []
    for member in members:
        if member.frame_count == 1:
            found = [plane_from(member.position.split("\\"), member.orientation.split("\\"))]
        else:
            found = _planes_in_file(member, pictures) if reads_files else []
            found = found or [None] * member.frame_count
        planes += found
        frames += ((member.id, frame) for frame in range(len(found)))
    order = anatomical_order(planes)
    frames, planes = [frames[place] for place in order], [planes[place] for place in order]
    return Stack(
        Study=series.study,
        Series=series.id,
        Slices=[
            Slice(Instance=instance, Frame=frame, DepthMm=depth)
            for (instance, frame), depth in zip(frames, depths_of(planes), strict=True)
        ],
        Runs=runs_of(planes),
        Start=middle_of_longest_run(planes),
    )


def middle_of_longest_run(planes: Sequence[Plane | None]) -> int:
    """The place to open on. The middle of a series of two phases is the edge of the patient."""
    longest = max(runs_of(planes), key=lambda run: run.Count, default=None)
    return longest.First + longest.Count // 2 if longest else 0


def runs_of(planes: Sequence[Plane | None]) -> list[Run]:
    starts = [n for n in range(len(planes)) if not n or not _continues(planes[n - 1], planes[n])]
    return [
        Run(First=start, Count=end - start, Normal=list(p.normal) if (p := planes[start]) else None)
        for start, end in pairwise([*starts, len(planes)])
    ]


def depths_of(planes: Sequence[Plane | None]) -> list[float | None]:
    """Millimetres along each run. Steps are added up, since a run may bend, as through discs."""
    depths: list[float | None] = []
    depth = 0.0
    for before, plane in pairwise([None, *planes]):
        if plane and before and _continues(before, plane):
            depth += _step(before, plane)
        elif plane:
            depth = float(np.dot(plane.normal, plane.position))
        depths.append(round(depth, 3) if plane else None)
    return depths


def _step(before: Plane, after: Plane) -> float:
    return float(np.dot(before.normal, np.subtract(after.position, before.position)))


def _continues(before: Plane | None, after: Plane | None) -> bool:
    if before is None or after is None:
        return before is after
    return bool(np.dot(before.normal, after.normal) > _SAME_RUN and _step(before, after) >= 0)


def _planes_in_file(instance: Instance, pictures: Pictures) -> list[Plane | None]:
    """Each frame's plane. Empty for a bad file, whose frames will each say what is wrong."""
    try:
        return pictures.run(decoding.planes, instance)
    except ApiError:
        return []
