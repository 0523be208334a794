"""The frames of a series, in the order in which they are read."""

from typing import Any

from cbir_core.pixels import MAX_FRAMES, PixelError
from cbir_core.pixels.geometry import Plane, anatomical_order, plane_from
from orthanc_cbir.engine.archive import FileUnreadable, Stored
from orthanc_cbir.engine.caller import Caller
from orthanc_cbir.engine.engine import Engine
from orthanc_cbir.engine.searching.answer import Answer
from orthanc_cbir.engine.workers import decoding
from orthanc_cbir.engine.workers.process import WorkerLost

# The positions of an enhanced image's frames are only in its file, which has to be fetched.
_WITH_POSITIONS = ("CT", "MR", "PT")
_MOST_FILES_READ = 4


class Slice(Answer):
    Instance: str
    Frame: int


class Stack(Answer):
    Study: str
    Series: str
    Slices: list[Slice]
    """Head to feet, right to left or front to back; by InstanceNumber if they have no position."""


def stack_of(series: Any, engine: Engine, caller: Caller) -> Stack:
    """`series` is Orthanc's resource, as the caller has read it."""
    listed = engine.site.archive.get(f"/series/{series['ID']}/instances") or []
    members = [(s, each["MainDicomTags"]) for each in listed if (s := caller.instance(each["ID"]))]
    members.sort(key=lambda member: (member[0].number, member[0].uid))
    reads_files = (
        series["MainDicomTags"].get("Modality") in _WITH_POSITIONS
        and sum(_frame_count(tags) > 1 for _, tags in members) <= _MOST_FILES_READ
    )
    slices: list[Slice] = []
    planes: list[Plane | None] = []
    for stored, tags in members:
        count = _frame_count(tags)
        if count == 1:
            found = [_plane(tags)]
        else:
            found = (_planes_in_file(stored, engine) if reads_files else []) or [None] * count
        planes += found
        slices += (Slice(Instance=stored.instance, Frame=frame) for frame in range(len(found)))
    ordered = [slices[place] for place in anatomical_order(planes)]
    return Stack(Study=series["ParentStudy"], Series=series["ID"], Slices=ordered)


def _frame_count(tags: Any) -> int:
    try:
        return min(max(int(tags.get("NumberOfFrames") or 1), 1), MAX_FRAMES)
    except ValueError:
        return 1


def _plane(tags: Any) -> Plane | None:
    names = "ImagePositionPatient", "ImageOrientationPatient"
    return plane_from(*((tags.get(name) or "").split("\\") for name in names))


def _planes_in_file(stored: Stored, engine: Engine) -> list[Plane | None]:
    """Empty for a bad file, whose frames will each say what is wrong."""
    try:
        with engine.site.files.fetched(stored, keep=True) as source:
            return engine.query_decoders.run(decoding.planes, source)[0]
    except (FileUnreadable, PixelError, WorkerLost):
        return []
