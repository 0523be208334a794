"""An opened file, DICOM or picture, whose frames are decoded on demand."""

import math
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property, partial
from typing import BinaryIO

from pydicom import Dataset

from . import kinds, limits, mosaic, slides
from .calibration import calibration_of
from .decode import decode_frame
from .errors import NotSearchable, Unreadable, failing_as
from .frame import Frame
from .geometry import pixel_aspect, pixel_spacing
from .greyscale import Greyscale, greyscale_of
from .header import SNIFF_BYTES, DicomFile
from .layout import check_layout, layout_of
from .lut import Lut, palette_lut
from .orientation import orientation_of, upright
from .picture import open_picture, picture_format, read_picture
from .recognition import UNKNOWN_FORMAT, read_if_dicom
from .shutter import shutter_opening
from .streams import Bounded, Inflating
from .strips import map_strips
from .ultrasound import scan_area


class Image(ABC):
    """An opened file. It reads from its stream, so keep that open and use one thread."""

    header: Dataset | None
    """Everything before the pixel data. None for a picture file."""
    frame_count: int
    """0 for an object without pixels."""

    @abstractmethod
    def searchable_frames(self) -> list[int]:
        """The frames to index, ascending and at least one. Raises with the reason if none."""

    def frame(self, index: int) -> Frame:
        """Decode one frame, whether or not it is searchable."""
        if not 0 <= index < self.frame_count:
            raise IndexError(f"There is no frame {index} in an image of {self.frame_count} frames")
        return self._decode(index)

    @abstractmethod
    def _decode(self, index: int) -> Frame: ...


def open_image(file: BinaryIO) -> Image:
    """Read the header of a seekable stream. The content, not a name, decides the format."""
    stream = Bounded(file)
    start = stream.read(SNIFF_BYTES)
    if not start:
        raise Unreadable("The file is empty")
    # DICOM comes first because its preamble may hold a TIFF header (PS3.10 7.5).
    if dicom := read_if_dicom(stream):
        with failing_as("The DICOM header is damaged or cut short"):
            return _DicomImage(dicom)
    if picture_format(start):
        return _PictureImage(file)
    raise Unreadable(UNKNOWN_FORMAT)


class _PictureImage(Image):
    def __init__(self, file: BinaryIO) -> None:
        open_picture(file)
        self._file = file
        self.header = None
        self.frame_count = 1

    def searchable_frames(self) -> list[int]:
        return [0]

    def _decode(self, index: int) -> Frame:
        pixels = read_picture(self._file)
        return Frame(index, pixels, Greyscale(8 * pixels.itemsize))


class _DicomImage(Image):
    def __init__(self, file: DicomFile) -> None:
        self._file = file
        self._layout = layout = layout_of(file.header)
        self.header = file.header
        self.frame_count = layout.number_of_frames if file.pixels else 0
        if file.pixels and not kinds.is_video(file.transfer_syntax):
            limits.check_frame_size(
                layout.rows, layout.columns, bits_per_pixel=layout.bits_per_pixel
            )
            limits.check_frame_count(self.frame_count)
            if isinstance(file.stream, Inflating):
                limits.check_file_size(layout.bits_per_frame * self.frame_count // 8)

    def searchable_frames(self) -> list[int]:
        file = self._file
        if reason := kinds.skip_reason(file.header, self.frame_count):
            raise NotSearchable(reason)
        self._refuse_video()
        if mosaic.is_mosaic(file.header) and not mosaic.middle_tile(file.header):
            raise NotSearchable(mosaic.UNKNOWN_TILES)
        if file.pixels:
            check_layout(self._layout)
            return kinds.sample_frames(file.header, self.frame_count)
        if "PixelDataProviderURL" in file.header:
            raise NotSearchable("The pixel data is not in the file but on another server")
        if file.cut_short or not file.header:
            raise Unreadable("The DICOM header is damaged or cut short")
        if self._layout.rows and self._layout.bits_allocated:
            raise Unreadable("The header describes an image, but the pixel data is missing")
        raise NotSearchable("The file holds no pixel data")

    def _decode(self, index: int) -> Frame:
        frame = self._decode_pixels(index)
        header = self._header_for(frame)
        orientation = orientation_of(header, index)
        tile = mosaic.middle_tile(header) if mosaic.is_mosaic(header) else None
        is_resized = (frame.rows, frame.columns) != (self._layout.rows, self._layout.columns)
        return replace(
            frame,
            framing=upright(header, index, tile or scan_area(header)),
            spacing=pixel_spacing(header, index),
            calibration=None if is_resized else calibration_of(header, index),
            aspect=pixel_aspect(header, index),
            letters=orientation.letters if orientation else None,
            opening=shutter_opening(header, index, frame.rows, frame.columns),
        )

    def _header_for(self, frame: Frame) -> Dataset:
        """The header, with the frame's own size where the stated one is wrong.

        A frame of the stated shape was resized, and its regions still refer to the stated size.
        """
        header, stated = self._file.header, self._layout
        if math.isclose(frame.rows * stated.columns, frame.columns * stated.rows, rel_tol=0.01):
            return header
        header = header[:]
        header.add_new("Rows", "US", frame.rows)
        header.add_new("Columns", "US", frame.columns)
        return header

    def _decode_pixels(self, index: int) -> Frame:
        file, layout = self._file, self._layout
        if file.pixels is None:
            raise NotSearchable("The file holds no pixel data")
        self._refuse_video()
        check_layout(layout)
        with failing_as("The pixel data, or the tags that describe it, are damaged"):
            decode = partial(decode_frame, file, file.pixels, layout)
            stored, bits = decode(index)
            if index == 0 and kinds.is_whole_slide(file.header):
                stored = slides.whole_level(file.header, self.frame_count, lambda n: decode(n)[0])
            if stored.dtype.kind == "f" and not layout.photometric_interpretation.startswith(
                "MONO"
            ):
                raise Unreadable("Floating-point pixel data must be monochrome")
            if layout.photometric_interpretation == "PALETTE COLOR" and stored.ndim == 2:
                return Frame(index, map_strips(self._palette, stored), Greyscale(8))
            if stored.ndim == 3:
                return Frame(index, stored, Greyscale(bits))
            if stored.dtype.kind == "i":
                layout = replace(layout, pixel_representation=1)
            return Frame(index, stored, greyscale_of(file.header, layout, index, bits))

    def _refuse_video(self) -> None:
        if kinds.is_video(self._file.transfer_syntax):
            raise NotSearchable(kinds.VIDEO)

    @cached_property
    def _palette(self) -> Lut:
        return palette_lut(self._file.header, signed=bool(self._layout.pixel_representation))
