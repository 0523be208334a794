"""What the first bytes of a DICOM file say of its place in a series. Runs in a decoder process."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pydicom.filereader import read_partial
from pydicom.tag import Tag

from cbir_core.pixels.geometry import Plane, plane_of

_LAST_READ = Tag("Rows")


@dataclass(frozen=True)
class FileHead:
    series: str
    modality: str
    number: int
    plane: Plane | None
    has_frames: bool


def heads(beginnings: Sequence[bytes]) -> Iterator[list[FileHead | None]]:
    """None for a file that is not a DICOM image in a series."""
    yield [_head(each) for each in beginnings]


def _head(beginning: bytes) -> FileHead | None:
    try:
        header = read_partial(io.BytesIO(beginning), lambda tag, *_: tag > _LAST_READ, force=True)
        if not (header.get("SeriesInstanceUID") and header.get("Rows")):
            return None
        return FileHead(
            series=str(header.SeriesInstanceUID),
            modality=str(header.get("Modality") or "")[:16],
            number=int(header.get("InstanceNumber") or 0),
            plane=plane_of(header, 0),
            has_frames=int(header.get("NumberOfFrames") or 1) > 1,
        )
    except Exception:  # pydicom raises errors of any kind for what is not DICOM
        return None
