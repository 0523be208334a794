"""Picture files, and the sizes that frames are returned in."""

import io

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest

from cbir_core.pixels import Unreadable, read_picture
from tests.pixels.build import (
    assert_near,
    colours,
    dataset,
    encode,
    frame,
    opened,
    picture_file,
    ramp,
)

GREY = ramp(30, 200, np.uint8)
DEEP_COLOUR = colours().astype(np.uint16) * 251


def read(data):
    return read_picture(io.BytesIO(data))


def deep_file(pixels, suffix):
    order = [2, 1, 0, 3][: pixels.shape[2]]
    return cv2.imencode(suffix, np.ascontiguousarray(pixels[..., order]))[1].tobytes()


@pytest.mark.parametrize(
    ("pixels", "data"),
    [
        *((GREY, picture_file(GREY, name)) for name in ("PNG", "TIFF", "BMP")),
        *((colours(), picture_file(colours(), name)) for name in ("PNG", "TIFF", "BMP")),
        (colours(), picture_file(colours(), "WEBP", lossless=True)),
        (colours(), picture_file(colours(), "TIFF", compression="tiff_lzw")),
        *((ramp(), picture_file(ramp(), name)) for name in ("PNG", "TIFF")),
        (ramp(), picture_file(ramp().astype(">u2"), "TIFF")),
        (ramp(), picture_file(ramp().astype(np.int32), "TIFF")),
        *((DEEP_COLOUR, deep_file(DEEP_COLOUR, suffix)) for suffix in (".png", ".tiff")),
    ],
    ids=lambda value: "",
)
def test_a_picture_and_its_secondary_capture_are_the_same(pixels, data):
    assert read(data).dtype == pixels.dtype
    assert_near(read(data), pixels, 0)
    image = opened(data)
    assert (image.header, image.frame_count, image.searchable_frames()) == (None, 1, [0])
    wrapped = frame(dataset(pixels, colour=pixels.ndim == 3))
    assert_near(image.frame(0).for_features(40, 30), wrapped.for_features(40, 30), 0)
    assert image.frame(0).digest == wrapped.digest


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(file_format, orientation):
    picture = PIL.Image.fromarray(colours())
    exif = picture.getexif()
    exif[0x0112] = orientation
    upright = np.asarray(PIL.ImageOps.exif_transpose(picture))
    options = {} if file_format == "TIFF" else {"quality": 98}
    data = picture_file(colours(), file_format, exif=exif, **options)
    assert_near(read(data), upright, 12)


def test_cmyk():
    data = picture_file(PIL.Image.fromarray(colours()).convert("CMYK"), "JPEG", quality=98)
    assert_near(read(data), colours(), 6)


@pytest.mark.parametrize("pixels", [GREY, colours(), DEEP_COLOUR], ids=["grey", "RGB", "deep"])
def test_what_is_transparent_is_black(pixels):
    alpha = np.full(GREY.shape, np.iinfo(pixels.dtype).max, pixels.dtype)
    alpha[:10] = 0
    layers = np.dstack([pixels, alpha])
    expected = pixels.copy()
    expected[:10] = 0
    data = picture_file(layers) if pixels.dtype == np.uint8 else deep_file(layers, ".png")
    assert_near(read(data), expected, 0)


def test_palettes():
    indexed = PIL.Image.fromarray(colours()).quantize(64)
    assert_near(read(picture_file(indexed)), np.asarray(indexed.convert("RGB")), 0)
    assert_near(read(picture_file(PIL.Image.fromarray(GREY).convert("P"))), GREY, 0)


def test_a_floating_point_tiff_is_scaled_to_16_bits():
    assert_near(read(picture_file(ramp(dtype=np.float32) - 9, "TIFF")), ramp() / 4000 * 65535)


@pytest.mark.parametrize("file_format", ["GIF", "PPM", "EPS", "JPEG2000", "ICO", "TGA"])
def test_other_formats_are_refused(file_format):
    with pytest.raises(Unreadable, match="not DICOM, PNG"):
        opened(picture_file(GREY, file_format))


def test_dicom_is_not_a_picture_file():
    with pytest.raises(Unreadable, match="not a PNG"):
        read(encode(dataset(GREY)))


@pytest.mark.parametrize(("width", "height"), [(224, 224), (16, 100), (1, 1)])
def test_features_have_exactly_the_size_asked_for(width, height):
    assert frame(dataset(GREY)).for_features(width, height).shape == (height, width)
    assert frame(picture_file(colours())).for_features(width, height).shape == (height, width, 3)


@pytest.mark.parametrize("height", [20, 400])
def test_fine_stripes_are_averaged(height):
    stripes = np.tile(np.array([0, 255], np.uint8), (100, 500))
    assert_near(frame(dataset(stripes)).for_features(37, height), np.full((height, 37), 127), 8)


def test_display_keeps_proportions_and_never_enlarges():
    assert frame(dataset(GREY)).for_display(32).shape == (24, 32)
    assert frame(dataset(GREY)).for_display(500).shape == GREY.shape
    assert frame(dataset(GREY.reshape(1, -1))).for_display(32).shape == (1, 32)
