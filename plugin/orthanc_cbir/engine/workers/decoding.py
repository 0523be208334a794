"""What runs in a decoder process: files in, small pictures out."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import BinaryIO

from pydicom import Dataset

from cbir_core.arrays import Picture, spread
from cbir_core.features.marks import MarkedPictures, marked_pictures
from cbir_core.features.view import View
from cbir_core.pixels import (
    Facts,
    Frame,
    Image,
    NotSearchable,
    PixelError,
    Unreadable,
    facts_of,
    open_image,
)
from cbir_core.pixels.errors import failing_as
from cbir_core.pixels.facts import AnatomicalPlane, FrameFacts, anatomical_plane
from cbir_core.pixels.framing import WHOLE, Box, Framing
from cbir_core.pixels.geometry import Plane, plane_of
from cbir_core.pixels.localisers import is_localiser_alone
from cbir_core.pixels.weighting import Weighting, weighting_of
from orthanc_cbir.engine.workers.packing import close_up, packed

Source = bytes | Path
_IDENTIFIERS = ("PatientID", "StudyInstanceUID", "FrameOfReferenceUID")
_BLANK = "The image is blank"


class NoSuchFrame(PixelError):
    pass


@dataclass(frozen=True)
class FileHeader:
    """What a file says of itself."""

    facts: Facts
    is_dicom: bool
    patient_id: str
    study_uid: str
    is_localiser_alone: bool = False
    """Whether it is a localiser, as far as can be told without the rest of its series."""
    frame_of_reference: str = ""


@dataclass(frozen=True)
class DecodedFrame:
    frame: int
    digest: bytes
    picture: Picture
    framing: Framing = field(default_factory=Framing)
    size_mm: tuple[float, float] | None = None
    """The width and height of the whole stored picture."""
    plane: AnatomicalPlane | None = None
    weighting: Weighting | None = None

    @property
    def shown(self) -> FrameFacts:
        return FrameFacts(self.plane, self.weighting, self.framing, self.size_mm)


@dataclass(frozen=True)
class FrameSummary:
    """What must be known of a frame to save a finding on it."""

    digest: bytes
    is_blank: bool
    framing: Framing
    size_mm: tuple[float, float] | None


@dataclass(frozen=True)
class DecodedMark:
    frame: int
    digest: bytes
    pictures: MarkedPictures
    shown: FrameFacts


def frames_of(
    source: Source, view: View, frames: Sequence[int] | None, most: int | None
) -> Iterator[FileHeader | DecodedFrame | None]:
    """The header, then each of `frames`, or of the searchable ones. None is a blank frame."""
    with opened(source) as image:
        searchable = image.searchable_frames()
        chosen = searchable if frames is None else frames
        if most is not None:
            chosen = [chosen[place] for place in spread(len(chosen), most)]
        yield _file_header(image)
        blank = 0
        for index in chosen:
            frame = frame_of(image, index)
            blank += frame.blank
            yield None if frame.blank else _decoded(frame, view, image.header or Dataset())
        if blank == len(chosen):
            raise NotSearchable(_BLANK)


def marks_of(
    source: Source, marks: Sequence[tuple[int | None, Box]]
) -> Iterator[FileHeader | DecodedMark | PixelError]:
    """The header, then each region of a frame or why it is of no use. None is the middle frame."""
    with opened(source) as image:
        searchable = image.searchable_frames()
        [middle] = spread(len(searchable), 1)
        yield _file_header(image)
        frame_at = lru_cache(1)(partial(frame_of, image))
        for index, region in marks:
            try:
                frame = frame_at(searchable[middle] if index is None else index)
                yield _marked(frame, region, image.header or Dataset())
            except PixelError as error:
                yield error


def thumbnail(source: Source, index: int, longest_side: int) -> Iterator[bytes]:
    with opened(source) as image:
        yield frame_of(image, index).as_jpeg(longest_side)


def values(
    source: Source, index: int, longest_side: int, around: Box | None = None
) -> Iterator[bytes]:
    """The whole frame's, or those of a close-up `around` a region."""
    with opened(source) as image:
        frame = frame_of(image, index)
        part = close_up(frame, around) if around else WHOLE
        yield packed(frame, longest_side, image.frame_count, part)


def summary(source: Source, index: int) -> Iterator[FrameSummary | None]:
    """None if there is no such frame."""
    with opened(source) as image:
        frame = image.frame(index) if index < image.frame_count else None
        yield (
            FrameSummary(frame.digest, frame.blank, frame.framing, frame.size_mm) if frame else None
        )


def planes(source: Source) -> Iterator[list[Plane | None]]:
    with opened(source) as image:
        header = image.header
        yield [plane_of(header, index) if header else None for index in range(image.frame_count)]


def _file_header(image: Image) -> FileHeader:
    header = image.header
    names = [str(header.get(key) or "") if header else "" for key in _IDENTIFIERS]
    patient_id, study_uid, space = (name.strip() for name in names)
    localiser = header is not None and is_localiser_alone(header, image.frame_count)
    return FileHeader(facts_of(header), header is not None, patient_id, study_uid, localiser, space)


def _marked(frame: Frame, region: Box, header: Dataset) -> DecodedMark:
    if frame.blank:
        raise NotSearchable(_BLANK)
    plane, weighting = anatomical_plane(header, frame.index), weighting_of(header, frame.index)
    shown = FrameFacts(plane, weighting, frame.framing, frame.size_mm)
    pictures = replace(marked_pictures(frame, region), weighting=weighting)
    return DecodedMark(frame.index, frame.digest, pictures, shown)


def _decoded(frame: Frame, view: View, header: Dataset) -> DecodedFrame:
    return DecodedFrame(
        frame.index,
        frame.digest,
        view.of(frame),
        frame.framing,
        frame.size_mm,
        anatomical_plane(header, frame.index),
        weighting_of(header, frame.index),
    )


def frame_of(image: Image, index: int) -> Frame:
    if image.frame_count == 0:
        raise NotSearchable("The file holds no pixel data")
    if index >= image.frame_count:
        raise NoSuchFrame(f"There is no frame {index}: they run from 0 to {image.frame_count - 1}")
    return image.frame(index)


@contextmanager
def opened(source: Source) -> Iterator[Image]:
    with stream_of(source) as file:
        yield open_image(file)


@contextmanager
def stream_of(source: Source) -> Iterator[BinaryIO]:
    """Whatever fails while it is read is raised as a `PixelError`."""
    with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
        try:
            with failing_as("The file is damaged"):
                yield file
        except MemoryError:
            raise Unreadable("Decoding takes more memory than a decoder may have") from None
