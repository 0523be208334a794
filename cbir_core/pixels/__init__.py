"""From a DICOM or picture file to the pictures that are searched and shown."""

from .errors import NotSearchable, PixelError, TooLarge, Unreadable
from .facts import Facts, facts_of
from .frame import PIPELINE_VERSION, Frame
from .image import Image, open_image
from .kinds import unsearchable_class
from .limits import MAX_FILE_BYTES, MAX_FRAMES, MAX_PIXELS
from .picture import read_picture
from .recognition import FileKind, file_kind

__all__ = [
    "MAX_FILE_BYTES",
    "MAX_FRAMES",
    "MAX_PIXELS",
    "PIPELINE_VERSION",
    "Facts",
    "FileKind",
    "Frame",
    "Image",
    "NotSearchable",
    "PixelError",
    "TooLarge",
    "Unreadable",
    "facts_of",
    "file_kind",
    "open_image",
    "read_picture",
    "unsearchable_class",
]
