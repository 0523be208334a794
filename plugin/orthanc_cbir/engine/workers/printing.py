"""What a decoder process finds out about a frame before it is printed."""

from collections.abc import Iterator
from dataclasses import dataclass

from pydicom import Dataset

from cbir_core.pixels import Facts, burnt_in, facts_of, tags
from cbir_core.pixels.kinds import sop_class
from cbir_core.text.masking import Identity
from orthanc_cbir.engine.workers.decoding import Source, frame_of, opened

_SIDE = 1024
_ULTRASOUND_CLASSES = tuple(f"1.2.840.10008.5.1.4.1.1.{n}." for n in (3, 6))
_STAFF = ("ReferringPhysicianName", "PerformingPhysicianName", "NameOfPhysiciansReadingStudy")


@dataclass(frozen=True)
class Inspection:
    facts: Facts
    outline: list[burnt_in.Point] | None
    """Of the scan, if it is an ultrasound screen."""
    has_text: bool
    """Seen in what the outline leaves, or declared by the file."""
    staff: list[Identity]


def inspect(source: Source, index: int) -> Iterator[Inspection]:
    with opened(source) as image:
        frame, header = frame_of(image, index), image.header or Dataset()
        facts, picture = facts_of(image.header), frame.for_display(_SIDE)
        grey, outline = picture.max(axis=2) if picture.ndim == 3 else picture, None
        if facts.modality in ("US", "IVUS") or f"{sop_class(header)}.".startswith(
            _ULTRASOUND_CLASSES
        ):
            outline = burnt_in.scan_outline(grey, frame.framing.part)
            grey = burnt_in.only_within(grey, outline)
        is_declared = outline is None and tags.code(header, "BurnedInAnnotation") == "YES"
        staff = [
            Identity(str(name), (), "") for key in _STAFF for name in tags.values(header, key)[:8]
        ]
        yield Inspection(facts, outline, is_declared or burnt_in.has_text(grey), staff)
