"""Picture files: PNG, JPEG, TIFF, BMP and WebP."""

from contextlib import suppress
from typing import Any, BinaryIO

import cv2
import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import TiffImageFile

from .errors import TooLarge, Unreadable, failing_as
from .limits import MAX_PIXELS, check_frame_size
from .streams import Bounded
from .strips import map_strips

Picture = NDArray[np.uint8 | np.uint16]

_SIGNATURES = {
    "PNG": (b"\x89PNG",),
    "JPEG": (b"\xff\xd8\xff",),
    "TIFF": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
    "BMP": (b"BM",),
}
_PNG_DEPTH_OFFSET = 24
_PNG_GREY_WITH_ALPHA = 4
# For each EXIF Orientation: whether to mirror, then how many quarter turns anticlockwise.
_ORIENTATIONS = {2: (1, 0), 3: (0, 2), 4: (1, 2), 5: (1, 1), 6: (0, 3), 7: (1, 3), 8: (0, 1)}


def picture_format(start: bytes) -> str | None:
    if start[:4] == b"RIFF" and start[8:12] == b"WEBP":
        return "WebP"
    return next((name for name, marks in _SIGNATURES.items() if start.startswith(marks)), None)


def open_picture(file: BinaryIO) -> PIL.Image.Image:
    """The file with its header read and its size checked."""
    name = picture_format(Bounded(file).read(12))
    if name is None:
        raise Unreadable("The file is not a PNG, JPEG, TIFF, BMP or WebP picture")
    with failing_as(f"The {name} header is damaged, or of a kind that cannot be read"):
        try:
            picture = PIL.Image.open(file, formats=[name.upper()])
        except PIL.Image.DecompressionBombError:
            raise TooLarge(f"The image has more than the limit of {MAX_PIXELS:,} pixels") from None
        bits = len(picture.getbands()) * (16 if _has_16_bit_channels(picture, file) else 8)
        check_frame_size(picture.height, picture.width, bits_per_pixel=bits)
    return picture


def read_picture(file: BinaryIO) -> Picture:
    """The upright pixels of the first page, (h, w) or (h, w, 3) RGB, laid over black."""
    picture = open_picture(file)
    with failing_as(f"The {picture.format} picture is damaged or cut short"):
        if _has_16_bit_channels(picture, file):
            pixels = _16_bit_channels(file)
        elif picture.mode.startswith(("I", "F")):
            pixels = _deep_grey(picture)
        else:
            pixels = _8_bit_channels(picture)
        return np.ascontiguousarray(_upright(pixels, picture))


def _has_16_bit_channels(picture: PIL.Image.Image, file: BinaryIO) -> bool:
    """Whether it has 16-bit channels, which Pillow would cut to 8 bits."""
    if picture.mode not in ("RGB", "RGBA", "LA"):
        return False
    if isinstance(picture, TiffImageFile):
        return 16 in picture.tag_v2.get(Tag.BitsPerSample, ())
    file.seek(_PNG_DEPTH_OFFSET)
    return picture.format == "PNG" and file.read(1) == b"\x10"


def _16_bit_channels(file: BinaryIO) -> NDArray[Any]:
    file.seek(0)
    data = file.read()
    decoded = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if decoded is None or decoded.dtype != np.uint16:
        raise ValueError("OpenCV could not decode the picture")
    pixels = _over_black(decoded) if decoded.shape[2] == 4 else decoded
    grey = picture_format(data) == "PNG" and data[_PNG_DEPTH_OFFSET + 1] == _PNG_GREY_WITH_ALPHA
    return pixels[..., 0] if grey else pixels[..., ::-1]


def _8_bit_channels(picture: PIL.Image.Image) -> NDArray[Any]:
    mode = "L" if picture.mode in ("1", "L", "LA") or _has_grey_palette(picture) else "RGB"
    if not picture.has_transparency_data:
        return np.array(picture if picture.mode == mode else picture.convert(mode))
    pixels = _over_black(np.asarray(picture.convert("RGBA")))
    return pixels[..., 0] if mode == "L" else pixels


def _has_grey_palette(picture: PIL.Image.Image) -> bool:
    palette = picture.getpalette() if picture.mode in ("P", "PA") else None
    return palette is not None and palette[0::3] == palette[1::3] == palette[2::3]


def _deep_grey(picture: PIL.Image.Image) -> NDArray[Any]:
    """Grey values in 16 bits.

    Signed, 32-bit and floating-point values that 16 bits cannot hold are scaled to fit.
    """
    values = np.asarray(picture)
    if values.dtype.kind == "f":
        finite = np.isfinite(values)
        values = np.where(finite, values, values[finite].min() if finite.any() else 0)
    low, high = float(values.min()), float(values.max())
    if values.dtype.kind != "f" and low >= 0 and high < 2**16:
        pixels = values.astype(np.uint16)
    else:
        factor = 65535 / (high - low or 1)
        pixels = map_strips(
            lambda strip: np.rint((strip.astype(np.float64) - low) * factor).astype(np.uint16),
            values,
        )
    # Pillow honours TIFF's WhiteIsZero only up to 8 bits.
    if (
        isinstance(picture, TiffImageFile)
        and picture.tag_v2.get(Tag.PhotometricInterpretation) == 0
    ):
        return 65535 - pixels
    return pixels


def _over_black(pixels: NDArray[Any]) -> NDArray[Any]:
    """Lays a transparent picture over black, the background of nearly every medical image."""
    opaque = np.iinfo(pixels.dtype).max

    def blend(strip: NDArray[Any]) -> NDArray[Any]:
        weighted = strip[..., :3].astype(np.uint32) * strip[..., 3:]
        return np.asarray((weighted + opaque // 2) // opaque, pixels.dtype)

    return map_strips(blend, pixels)


def _upright(pixels: NDArray[Any], picture: PIL.Image.Image) -> NDArray[Any]:
    mirror, turns = 0, 0
    # The TIFF decoders turn the picture themselves, and damaged EXIF does not spoil the pixels.
    if picture.format != "TIFF":
        with suppress(Unreadable), failing_as("The EXIF data is damaged"):
            mirror, turns = _ORIENTATIONS.get(picture.getexif().get(Tag.Orientation, 1), (0, 0))
    return np.rot90(pixels[:, ::-1] if mirror else pixels, turns)
