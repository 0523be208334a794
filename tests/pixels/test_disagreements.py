"""Files whose tags and pixel data disagree, or that have a harmless flaw, against their twins."""

import struct

import cv2
import numpy as np
import pytest
from pydicom import uid
from pydicom.encaps import get_frame
from pydicom.pixels import convert_color_space

from cbir_core.pixels import TooLarge, Unreadable
from tests.pixels.build import (
    assert_twins,
    colours,
    compressed,
    ct,
    dataset,
    encode,
    features,
    frame,
    item,
    lut,
    picture_file,
    ramp,
    with_codestreams,
)
from tests.shared import shared

COMPRESSED = [uid.RLELossless, uid.JPEGLSLossless, uid.JPEG2000Lossless]
any_syntax = pytest.mark.parametrize("syntax", [None, *COMPRESSED])
NOISE = np.random.default_rng(5).random((6, 8))
SCENE = cv2.normalize(
    cv2.resize(NOISE, (64, 48), interpolation=cv2.INTER_CUBIC), None, 0, 1, cv2.NORM_MINMAX
).clip(0, 1)
GREY = (SCENE * 255).astype(np.uint8)
JPEG = picture_file(GREY, "JPEG", quality=98)


def scene(low, high, dtype=np.uint16):
    return (low + SCENE * (high - low)).astype(dtype)


def tinted(dark, light):
    return np.dstack([scene(low, high, np.uint8) for low, high in zip(dark, light, strict=True)])


def mislabelled(source, syntax, **changes):
    if syntax:
        return compressed(source, syntax, **changes)
    source.update(item(**changes))
    return source


def jpeg(stream=JPEG, syntax=uid.JPEGBaseline8Bit, **attributes):
    return with_codestreams(dataset(GREY, **attributes), syntax, [stream])


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [
        ("jpeg_scan_end_zero", 1),
        ("lossless_jpeg_8_in_16", 0),
        ("grey_jpeg_tagged_ybr", 0),
        ("j2k_deeper_than_header", 0),
        ("rgb_tagged_ybr", 0),
        ("baseline_stale_window", 1),
        ("high_bit_15", 0),
        ("xa_modality_lut", 0),
        ("ge_rescale_type", None),
    ],
)
def test_shared_twins(name, tolerance):
    awkward, twin = (
        shared(f"dicom/awkward/{name}{end}").read_bytes() for end in (".dcm", ".twin.dcm")
    )
    if tolerance is None:  # their windows, and so their thumbnails, differ
        assert np.array_equal(features(awkward), features(twin))
    else:
        assert_twins(awkward, twin, tolerance=tolerance)


@any_syntax
@pytest.mark.parametrize(
    ("pixels", "bits", "stated"),
    [
        (scene(0, 16000), 14, 12),
        (scene(0, 65000), 16, 12),
        (scene(0, 4000), 12, 8),
        (scene(-8000, 8000, np.int16), 14, 12),
        (scene(-1000, 3000, np.int16), 16, 12),
    ],
)
def test_values_deeper_than_the_header(syntax, pixels, bits, stated):
    source = dataset(pixels, BitsStored=bits)
    awkward = mislabelled(source, syntax, BitsStored=stated, HighBit=stated - 1)
    assert_twins(awkward, dataset(pixels))


@any_syntax
@pytest.mark.parametrize("pixels", [scene(0, 4000), scene(-2000, 2000, np.int16)])
@pytest.mark.parametrize("shift", [0, 4], ids=["wrongly", "rightly"])
def test_high_bit_15(syntax, pixels, shift):
    awkward = mislabelled(dataset(pixels << shift), syntax, BitsStored=12, HighBit=15)
    assert frame(awkward).digest == frame(dataset(pixels)).digest


@any_syntax
def test_an_overlay_in_the_top_bit_is_no_part_of_the_picture(syntax):
    marked = scene(0, 4000)
    marked[10:20, 10:30] |= 0x8000
    awkward = mislabelled(dataset(marked), syntax, BitsStored=12, HighBit=11)
    assert_twins(awkward, dataset(scene(0, 4000)))


@any_syntax
@pytest.mark.parametrize("bits", [12, 16])
def test_unsigned_values_called_signed(syntax, bits):
    pixels = scene(0, 2**bits - 1)
    awkward = mislabelled(dataset(pixels, BitsStored=bits), syntax, PixelRepresentation=1)
    assert_twins(awkward, dataset(pixels))


@pytest.mark.parametrize("mask", [0xFFF, 0xFFFF])
def test_white_text_on_black_is_no_sign_of_wrapping(mask):
    pixels = scene(-2048, -500, np.int16)
    pixels[10:30] = -2048
    pixels[12:28, ::4] = 2047
    awkward = dataset(pixels.view(np.uint16) & mask, BitsStored=12, PixelRepresentation=1)
    assert frame(awkward).digest == frame(dataset(pixels)).digest


@any_syntax
def test_a_signed_ct_called_unsigned(syntax):
    values = scene(-1000, 1000, np.int16)
    source = ct(values - 1024, RescaleIntercept=0)
    assert_twins(mislabelled(source, syntax, PixelRepresentation=0), ct(values))


def test_a_white_margin_is_not_negative():
    pixels = np.pad(scene(0, 5000), 8, constant_values=65535)
    assert features(dataset(pixels))[0, 0] == 255


@pytest.mark.parametrize("syntax", [uid.JPEGBaseline8Bit, *COMPRESSED])
@pytest.mark.parametrize(
    "stale",
    [
        {"WindowCenter": 1024, "WindowWidth": 2048},
        {"WindowCenter": 1024, "WindowWidth": 2048, "BitsAllocated": 8},
        {"VOILUTSequence": [lut(range(2048))]},
        {"Modality": "CT", "RescaleIntercept": -1024, "WindowCenter": -600, "WindowWidth": 1500},
        {"PixelRepresentation": 1, "WindowCenter": 40, "WindowWidth": 400},
    ],
)
def test_eight_bits_under_the_tags_of_twelve(syntax, stale):
    source = compressed(dataset(GREY), syntax) if syntax in COMPRESSED else jpeg()
    source.update(item(**{"BitsAllocated": 16, "BitsStored": 12, "HighBit": 11} | stale))
    assert_twins(source, dataset(GREY), tolerance=2)


@any_syntax
@pytest.mark.parametrize(
    "tags",
    [
        {"PhotometricInterpretation": "YBR_FULL_422"},
        {"PhotometricInterpretation": "RGB"},
        {"SamplesPerPixel": 3},
    ],
)
def test_grey_called_colour(syntax, tags):
    assert_twins(mislabelled(dataset(GREY), syntax, **tags), dataset(GREY))


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
def test_grey_in_a_colour_jpeg(photometric):
    stream = picture_file(np.dstack([GREY] * 3), "JPEG", quality=98)
    tags = {"PhotometricInterpretation": photometric}
    assert_twins(jpeg(stream, **tags), dataset(GREY, **tags), tolerance=3)


@pytest.mark.parametrize("syntax", COMPRESSED)
def test_colour_called_grey(syntax):
    tags = {"SamplesPerPixel": 1, "PhotometricInterpretation": "MONOCHROME2"}
    awkward = compressed(dataset(colours(), colour=True), syntax, **tags)
    assert_twins(awkward, dataset(colours(), colour=True))


@any_syntax
@pytest.mark.parametrize("tagged", ["RGB", "YBR_FULL"])
@pytest.mark.parametrize("stored", ["RGB", "YBR_FULL"])
@pytest.mark.parametrize(
    "rgb",
    [
        tinted((0, 0, 0), (255, 255, 255)),
        tinted((90, 40, 130), (245, 235, 245)),
        tinted((100, 70, 60), (210, 170, 150)),
    ],
    ids=["ultrasound", "stain", "skin"],
)
def test_the_values_decide_between_rgb_and_ybr(syntax, tagged, stored, rgb):
    source = dataset(convert_color_space(rgb, "RGB", stored), colour=True)
    awkward = mislabelled(source, syntax, PhotometricInterpretation=tagged)
    assert np.abs(features(awkward).astype(int) - rgb).max() <= 2


@pytest.mark.parametrize("planar", [0, 1])
def test_the_wrong_planar_configuration(planar):
    rgb = tinted((90, 40, 130), (245, 235, 245))
    data = (rgb if planar else rgb.transpose(2, 0, 1)).tobytes()
    awkward = dataset(rgb, colour=True, PlanarConfiguration=planar, PixelData=("OB", data))
    assert_twins(awkward, dataset(rgb, colour=True))


def test_deep_ybr():
    ybr = convert_color_space(colours(), "RGB", "YBR_FULL").astype(np.uint16) * 16
    awkward = dataset(ybr, colour=True, PhotometricInterpretation="YBR_FULL")
    assert_twins(awkward, dataset(colours(), colour=True), tolerance=2)


@pytest.mark.parametrize("light", [(255, 0, 0), (255, 0, 255), (0, 255, 0), (0, 128, 128)])
@pytest.mark.parametrize("space", ["RGB", "YBR_FULL"])
def test_one_colour_on_black_keeps_its_colour_space(light, space):
    rgb = tinted((0, 0, 0), light)
    stored = convert_color_space(rgb, "RGB", space)
    shown = features(dataset(stored, colour=True, PhotometricInterpretation=space))
    assert np.abs(shown.astype(int) - rgb).max() <= 2


@pytest.mark.parametrize(
    "awkward",
    [
        jpeg(JPEG.replace(b"\1\1\0\0\x3f\0", b"\1\1\0\0\0\0")),
        jpeg(JPEG.replace(b"\xff\xdb", b"\0\0\xff\xff\xdb")),
        jpeg(JPEG[:-2]),
        jpeg(JPEG[:-1]),
        jpeg(JPEG + bytes(9)),
        jpeg(picture_file(GREY, "JPEG", quality=98, progressive=True)),
        jpeg(picture_file(GREY, "JPEG2000")),
        jpeg(syntax=uid.JPEG2000),
        jpeg(syntax=uid.JPEGLosslessSV1),
        jpeg(Rows=64, Columns=48),
        jpeg(Rows=47),
    ],
    ids=lambda _: "",
)
def test_flawed_and_misnamed_streams(awkward):
    assert_twins(awkward, dataset(GREY), tolerance=2)


@pytest.mark.parametrize(("rows", "columns"), [(64, 48), (48, 60), (48, 40)])
def test_uncompressed_data_of_another_width(rows, columns):
    assert_twins(dataset(scene(0, 4000), Rows=rows, Columns=columns), dataset(scene(0, 4000)))


def test_a_lossless_stream_that_ends_early_with_an_end_marker_fails():
    stream = get_frame(compressed(dataset(GREY), uid.JPEGLSLossless).PixelData, 0)
    with pytest.raises(Unreadable, match="cut short"):
        frame(jpeg(stream[: len(stream) // 2] + JPEG[-2:], uid.JPEGLSLossless))


def test_a_retired_jpeg_syntax():
    progressive = encode(jpeg(picture_file(GREY, "JPEG", quality=98, progressive=True)))
    assert_twins(progressive.replace(b"1.2.4.50", b"1.2.4.55"), dataset(GREY), tolerance=2)


@pytest.mark.parametrize("syntax", COMPRESSED)
def test_a_ct_under_a_header_of_eight_bits(syntax):
    values = scene(-1000, 1500, np.int16)
    awkward = compressed(ct(values), syntax, BitsAllocated=8, BitsStored=8, HighBit=7)
    assert_twins(awkward, ct(values))


def test_a_ct_rescaled_to_eight_bits_is_still_in_hounsfield_units():
    window = {"WindowCenter": -600, "WindowWidth": 1500}
    awkward = dataset(GREY, Modality="CT", RescaleSlope=10, RescaleIntercept=-1024, **window)
    assert_twins(awkward, ct(GREY.astype(np.int16) * 10 - 1024, **window))


@pytest.mark.parametrize("end", [None, -2])
def test_flaws_in_a_colour_jpeg(end):
    stream = picture_file(colours(), "JPEG")
    flawed = stream.replace(b"\x11\0\x3f\0", b"\x11\0\0\0").replace(b"JFIF\0\1", b"JFIF\0\7")
    assert_twins(jpeg(flawed[:end]), jpeg(stream))


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (jpeg(JPEG[:-40]), "cut short"),
        (jpeg(JPEG[:-400] + JPEG[-2:]), "cut short"),
        (dataset(scene(0, 4000), Rows=45, Columns=53), "width cannot be known"),
        (jpeg(picture_file(np.dstack([GREY] * 4), "JPEG2000")), "4 samples"),
        (dataset(ramp(), BitsAllocated=8, BitsStored=8), "cannot be known"),
        (dataset(GREY, PixelData=("OB", colours().tobytes())), "cannot be known"),
    ],
)
def test_what_cannot_be_known_fails(source, reason):
    with pytest.raises(Unreadable, match=reason):
        frame(source)


def test_the_limits_hold_for_the_size_in_the_stream():
    huge = JPEG.replace(struct.pack(">BHH", 8, 48, 64), struct.pack(">BHH", 8, 60000, 60000))
    with pytest.raises(TooLarge):
        frame(jpeg(huge))


@pytest.mark.parametrize(
    ("units", "image_type", "hounsfield"),
    [
        *((units, "REFORMATTED", True) for units in ("Houndsfield Unit", "H.U.", "hu", "[HU]")),
        *((units, "MPR", True) for units in ("Housfield", "Unidades Hounsfield", "CT number")),
        *((units, "AXIAL", False) for units in ("MGML", "Z_EFF", "100ug/cm3", "%")),
        ("US", "AXIAL", True),
        ("US", "PERFUSION", False),
    ],
)
def test_the_units_of_a_derived_ct(units, image_type, hounsfield):
    values = ramp(-1000, 1000, np.int16)
    derived = ct(values, RescaleType=units, ImageType=["DERIVED", "SECONDARY", image_type])
    assert np.array_equal(features(derived), features(ct(values))) == hounsfield


@pytest.mark.parametrize(("modality", "relationship"), [("XA", "LOG"), ("RF", "DISP")])
def test_a_lut_back_to_intensity_is_not_for_display(modality, relationship):
    tags = {"Modality": modality, "WindowCenter": 512, "WindowWidth": 1024}
    table = lut(np.geomspace(1, 1023, 1024))
    awkward = dataset(
        scene(0, 1023), ModalityLUTSequence=[table], PixelIntensityRelationship=relationship, **tags
    )
    assert_twins(awkward, dataset(scene(0, 1023), **tags))
