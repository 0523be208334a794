"""Reads a DICOM file up to its pixel data (PS3.10 7.1)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import BinaryIO, cast

from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.filereader import read_dataset
from pydicom.tag import BaseTag

from . import tags
from .streams import Bounded, HeaderReader, Inflating

SNIFF_BYTES = 132
_PIXEL_KEYWORDS = {
    0x7FE00008: "FloatPixelData",
    0x7FE00009: "DoubleFloatPixelData",
    0x7FE00010: "PixelData",
}


@dataclass(frozen=True)
class PixelElement:
    """Where the pixel data lies in the stream."""

    keyword: str
    vr: str | None
    offset: int
    length: int


@dataclass(frozen=True)
class DicomFile:
    header: Dataset
    transfer_syntax: uid.UID
    stream: Bounded | Inflating
    pixels: PixelElement | None
    cut_short: bool


def has_preamble(start: bytes) -> bool:
    return start[128:132] == b"DICM"


def starts_like_data_set(start: bytes) -> bool:
    """Whether the first tag is of the command, file meta or identifying group."""
    groups = (b"\0\0", b"\2\0", b"\x08\0", b"\0\x08")
    return start.startswith((b"DICM", *groups)) and any(start[:8])


def read_header(file: Bounded) -> DicomFile:
    """Reads the header. Unlike `dcmread`, it inflates only that, and locates the pixels."""
    file.seek(0)
    start = file.read(SNIFF_BYTES)
    file.seek(SNIFF_BYTES if has_preamble(start) else 4 if start.startswith(b"DICM") else 0)
    first = _read_group(file, 2, implicit=False)
    meta = FileMetaDataset(_read_group(file, 2, implicit=False))  # a converter left it behind
    meta.update(first)
    _read_group(file, 0, implicit=True)
    syntax = uid.UID(tags.text(meta, "TransferSyntaxUID")) or _guess_syntax(file)

    stream = Inflating(file) if syntax == uid.DeflatedExplicitVRLittleEndian else file
    reader = HeaderReader(stream)
    pixels = None

    def at_pixels(tag: BaseTag, vr: str | None, length: int) -> bool:
        nonlocal pixels
        if keyword := _PIXEL_KEYWORDS.get(int(tag)):
            pixels = PixelElement(keyword, vr, stream.tell(), length)
        return keyword is not None

    header = _read_until(
        reader,
        at_pixels,
        implicit=syntax == uid.ImplicitVRLittleEndian,
        little_endian=syntax != uid.ExplicitVRBigEndian,
    )
    header.file_meta = meta
    return DicomFile(header, syntax, stream, pixels, reader.cut_short)


def _read_group(file: Bounded, group: int, *, implicit: bool) -> Dataset:
    if _peek(file, 2) != group.to_bytes(2, "little"):
        return Dataset()
    seen: list[BaseTag] = []

    def at_end(tag: BaseTag, *_: object) -> bool:
        begins_again = group == 2 and tag in seen and tag != seen[-1]
        seen.append(tag)
        return tag.group != group or begins_again

    return _read_until(HeaderReader(file), at_end, implicit=implicit)


def _read_until(
    reader: HeaderReader,
    stop: Callable[[BaseTag, str | None, int], bool],
    *,
    implicit: bool,
    little_endian: bool = True,
) -> Dataset:
    return read_dataset(cast(BinaryIO, reader), implicit, little_endian, stop_when=stop)


def _guess_syntax(file: Bounded) -> uid.UID:
    """Infers the transfer syntax from the first element.

    An explicit VR is two capital letters after the first tag, whose group number is small.
    """
    first = _peek(file, 6)
    if not (first[4:].isalpha() and first[4:].isupper()):
        return uid.ImplicitVRLittleEndian
    return uid.ExplicitVRBigEndian if first[1] > first[0] else uid.ExplicitVRLittleEndian


def _peek(file: Bounded, count: int) -> bytes:
    position = file.tell()
    data = file.read(count)
    file.seek(position)
    return data
