"""Tells DICOM from other files by their content, for the decoder and the commands alike."""

from contextlib import suppress
from enum import Enum, auto
from pathlib import Path

from pydicom.uid import MediaStorageDirectoryStorage

from . import kinds
from .errors import PixelError, failing_as
from .header import SNIFF_BYTES, DicomFile, has_preamble, read_header, starts_like_data_set
from .streams import Bounded

UNKNOWN_FORMAT = "The file is not DICOM, PNG, JPEG, TIFF, BMP or WebP"

_PICTURE_SUFFIXES = (".bmp", ".jfif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
_DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
_HEAD_BYTES = 256
"""Enough for the preamble and for the file meta information up to its SOP class (PS3.10 7.1)."""


class FileKind(Enum):
    DICOM = auto()
    BARE_DICOM = auto()
    """A data set without the preamble of PS3.10."""
    MISNAMED_AS_DICOM = auto()
    PICTURE = auto()
    """By its suffix, so that a damaged picture is reported rather than passed over."""
    OTHER = auto()
    """A DICOMDIR too, which is no instance."""


def read_if_dicom(stream: Bounded) -> DicomFile | None:
    """The header of a DICOM file, with or without its preamble. None for any other file."""
    stream.seek(0)
    start = stream.read(SNIFF_BYTES)
    if has_preamble(start):
        with failing_as("The DICOM header is damaged or cut short"):
            return read_header(stream)
    if starts_like_data_set(start):
        with failing_as(f"{UNKNOWN_FORMAT}, or its header is damaged"):
            dicom = read_header(stream)
            if dicom.pixels or kinds.sop_class(dicom.header) or "SOPInstanceUID" in dicom.header:
                return dicom
    return None


def file_kind(path: Path) -> FileKind:
    """Classifies a file found in a folder. Raises `OSError` if it cannot be read."""
    # Opening a pipe would wait for ever.
    if path.name.upper() == "DICOMDIR" or (path.exists() and not path.is_file()):
        return FileKind.OTHER
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        if has_preamble(head):
            is_directory = MediaStorageDirectoryStorage.encode() in head
            return FileKind.OTHER if is_directory else FileKind.DICOM
        with suppress(PixelError):
            if read_if_dicom(Bounded(file, any_size=True)):
                return FileKind.BARE_DICOM
    if path.suffix.lower() in _PICTURE_SUFFIXES:
        return FileKind.PICTURE
    return FileKind.MISNAMED_AS_DICOM if path.suffix.lower() in _DICOM_SUFFIXES else FileKind.OTHER
