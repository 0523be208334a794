"""Transfer syntaxes, colour models and file layouts: each against its plain twin."""

import io

import numpy as np
import pytest
from pydicom import dcmwrite, uid
from pydicom.encaps import encapsulate_extended
from pydicom.pixels import convert_color_space

from cbir_core.pixels import Unreadable
from tests.pixels.build import (
    assert_near,
    assert_twins,
    colours,
    compressed,
    dataset,
    encode,
    features,
    frame,
    opened,
    picture_file,
    ramp,
    with_codestreams,
)

COMPRESSED = [uid.RLELossless, uid.JPEGLSLossless, uid.JPEG2000Lossless]
NATIVE = [uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian, uid.DeflatedExplicitVRLittleEndian]
RGB = dataset(colours(), colour=True)


def assert_same_image(awkward, plain, index=0):
    assert_twins(awkward, plain, index=index)
    assert frame(awkward, index).digest == frame(plain).digest


@pytest.mark.parametrize("syntax", NATIVE + COMPRESSED)
@pytest.mark.parametrize(
    ("pixels", "attributes"),
    [
        (ramp(0, 255, np.uint8), {}),
        (ramp(), {"BitsStored": 12}),
        (ramp(-2000, 2000, np.int16), {"BitsStored": 12}),
        (colours(), {"colour": True}),
    ],
    ids=["8-bit", "12-bit", "signed 12-bit", "colour"],
)
def test_lossless_syntaxes_give_the_same_frames(syntax, pixels, attributes):
    frames = np.stack([pixels[::-1], pixels, pixels[:, ::-1]])
    if syntax in NATIVE:
        source = dataset(frames, syntax=syntax, **attributes)
    else:
        source = compressed(dataset(frames, **attributes), syntax)
    assert_same_image(source, dataset(pixels, **attributes), index=1)
    image = opened(source)
    digests = [image.frame(index).digest for index in (2, 1, 0, 2)]
    assert len(set(digests)) == 3
    assert digests[0] == digests[3]


@pytest.mark.parametrize("syntax", [uid.JPEGLSLossless, uid.JPEG2000Lossless])
@pytest.mark.parametrize("precision", [12, 16])
def test_signed_data_in_an_unsigned_codestream(syntax, precision):
    signed = ramp(-2000, 2000, np.int16)
    unsigned = dataset(signed.view(np.uint16) & 0xFFF, BitsStored=precision)
    awkward = compressed(unsigned, syntax, PixelRepresentation=1, BitsStored=12, HighBit=11)
    assert_same_image(awkward, dataset(signed, BitsStored=12))


@pytest.mark.parametrize("syntax", [None, *COMPRESSED])
def test_stray_bits_above_bits_stored(syntax):
    stray = ramp() | (ramp() % 16 << 12)
    awkward = compressed(dataset(stray), syntax) if syntax else dataset(stray)
    awkward.BitsStored, awkward.HighBit = 12, 11
    assert_same_image(awkward, dataset(ramp()))


def test_the_digest_covers_values_and_shape_but_not_the_window():
    changed = ramp()
    changed[5, 5] += 1
    others = [ramp(), changed, ramp().reshape(64, 48), ramp() + 40000, (ramp() + 40000).view("i2")]
    assert len({frame(dataset(pixels)).digest for pixels in others}) == len(others)
    windowed = frame(dataset(ramp(dtype=np.int16), WindowCenter=5, WindowWidth=90)).digest
    assert windowed == frame(dataset(ramp())).digest
    assert len(windowed) == 16


def test_planar_rgb():
    planes = ("OB", colours().transpose(2, 0, 1).tobytes())
    assert_same_image(dataset(colours(), colour=True, PlanarConfiguration=1, PixelData=planes), RGB)


@pytest.mark.parametrize("photometric", ["YBR_FULL", "YBR_FULL_422"])
def test_uncompressed_ybr_at_full_resolution(photometric):
    ybr = convert_color_space(colours(), "RGB", "YBR_FULL")
    assert_twins(dataset(ybr, colour=True, PhotometricInterpretation=photometric), RGB, tolerance=2)


def test_uncompressed_ybr_422():
    pairs = convert_color_space(colours(), "RGB", "YBR_FULL").reshape(-1, 6)
    awkward = dataset(
        colours(),
        colour=True,
        PhotometricInterpretation="YBR_FULL_422",
        PixelData=("OB", pairs[:, [0, 3, 1, 2]].tobytes()),
    )
    assert_twins(awkward, RGB, tolerance=6)


@pytest.mark.parametrize(
    ("photometric", "planar", "options"),
    [
        ("YBR_FULL_422", 0, {"subsampling": 1}),
        ("YBR_FULL_422", 1, {"subsampling": 1}),
        ("RGB", 0, {"subsampling": 1}),
        ("RGB", 0, {"keep_rgb": True}),
        ("YBR_FULL", 0, {"keep_rgb": True}),
    ],
)
def test_jpeg_is_converted_to_rgb_exactly_once(photometric, planar, options):
    source = dataset(
        colours(), colour=True, PhotometricInterpretation=photometric, PlanarConfiguration=planar
    )
    stream = picture_file(colours(), "JPEG", quality=98, **options)
    assert_twins(with_codestreams(source, uid.JPEGBaseline8Bit, [stream]), RGB, tolerance=8)


@pytest.mark.parametrize("table", ["basic", "extended", "none", "none, fragmented"])
def test_frames_are_found_with_any_offset_table(table):
    frames = np.stack([ramp(0, top, np.uint8) for top in (120, 180, 250)])
    streams = [picture_file(pixels, "JPEG", quality=98) for pixels in frames]
    source = with_codestreams(
        dataset(frames),
        uid.JPEGBaseline8Bit,
        streams,
        has_bot=table == "basic",
        fragments_per_frame=2 if "fragmented" in table else 1,
    )
    if table == "extended":
        parts = encapsulate_extended(streams)
        source.PixelData, source.ExtendedOffsetTable, source.ExtendedOffsetTableLengths = parts
    for index, pixels in enumerate(frames):
        assert_near(features(source, index), pixels, 3)


@pytest.mark.parametrize(
    ("shape", "colour"), [((3, 3, 3, 3), True), ((3, 4, 3), True), ((4, 5, 3), False)]
)
def test_axes_come_from_the_tags(shape, colour):
    pixels = np.random.default_rng(1).integers(0, 256, shape, np.uint8)
    source = dataset(pixels, colour=colour)
    frames = pixels[None] if colour and pixels.ndim == 3 else pixels
    assert opened(source).frame_count == len(frames)
    assert_near(features(source, len(frames) - 1), frames[-1], 0)


@pytest.mark.parametrize("photometric", ["YBR_RCT", "YBR_FULL", "YBR_FULL_422"])
def test_jpeg_2000_is_converted_to_rgb_exactly_once(photometric):
    stream = picture_file(colours(), "JPEG2000", no_jp2=True, mct=1)
    source = dataset(colours(), colour=True, PhotometricInterpretation=photometric)
    awkward = with_codestreams(source, uid.JPEG2000Lossless, [stream])
    assert_twins(awkward, dataset(colours(), colour=True))


def test_an_eight_bit_jpeg_under_a_header_of_sixteen():
    grey = ramp(0, 255, np.uint8)
    stream, source = picture_file(grey, "JPEG", quality=98), dataset(ramp(0, 255), BitsStored=8)
    awkward = with_codestreams(source, uid.JPEGBaseline8Bit, [stream])
    assert_twins(awkward, dataset(grey), tolerance=2)


def test_one_bit_frames_that_start_inside_a_byte():
    bits = np.random.default_rng(2).integers(0, 2, (3, 5, 3), np.uint8)
    packed = np.packbits(bits, bitorder="little").tobytes()
    source = dataset(bits, BitsAllocated=1, BitsStored=1, PixelData=("OB", packed))
    for index in range(3):
        assert_near(features(source, index), 255 * bits[index], 0)


@pytest.mark.parametrize("factor", [257, 16])
def test_deep_colour(factor):
    assert_twins(dataset(colours().astype(np.uint16) * factor, colour=True), RGB)


def with_palette(indices, descriptor, tables, *, prefix="", **attributes):
    source = dataset(indices, PhotometricInterpretation="PALETTE COLOR", **attributes)
    for name, table in zip(("Red", "Green", "Blue"), tables, strict=True):
        source.add_new(f"{name}PaletteColorLookupTableDescriptor", "US", descriptor)
        source.add_new(f"{prefix}{name}PaletteColorLookupTableData", "OW", table.tobytes())
    return source


@pytest.mark.parametrize(
    ("count", "first", "bits", "dtype", "factor"),
    [
        (256, 0, 16, "<u2", 257),
        (256, 0, 16, ">u2", 256),
        (2**16, 0, 16, "<u2", 257),
        (256, 0, 8, "u1", 1),
        (1000, 0, 8, "u1", 1),
        (256, 0, 8, "<u2", 1),
        (256, 0, 16, "<u2", 1),
        (256, 0, 8, "<u2", 256),
        (100, 50, 16, "<u2", 257),
    ],
)
def test_palettes(count, first, bits, dtype, factor):
    table = np.random.default_rng(3).integers(0, 256, (count, 3))
    indices = ramp(0, min(count + 100, 65535))
    syntax = uid.ExplicitVRBigEndian if dtype == ">u2" else uid.ExplicitVRLittleEndian
    tables = (table.T * factor).astype(dtype)
    awkward = with_palette(indices, [count % 2**16, first, bits], tables, syntax=syntax)
    expected = table[np.clip(indices.astype(int) - first, 0, count - 1)].astype(np.uint8)
    assert_same_image(awkward, dataset(expected, colour=True))


def test_segmented_palette():
    ends = [(0, 65535), (65535, 0), (0, 0)]
    segments = [np.array([0, 1, start, 1, 255, end], "<u2") for start, end in ends]
    grey = ramp(0, 255, np.uint8)
    awkward = with_palette(grey, [256, 0, 16], segments, prefix="Segmented")
    assert_twins(awkward, dataset(np.dstack([grey, 255 - grey, 0 * grey]), colour=True))


def test_a_missing_palette_is_named():
    with pytest.raises(Unreadable, match="palette"):
        frame(dataset(ramp(), PhotometricInterpretation="PALETTE COLOR"))


@pytest.mark.parametrize("cut", [128, 132])
def test_without_a_preamble(cut):
    assert_same_image(encode(dataset(ramp()))[cut:], dataset(ramp()))


@pytest.mark.parametrize("syntax", [*NATIVE[:2], uid.ExplicitVRLittleEndian])
def test_without_file_meta(syntax):
    source, file = dataset(ramp(), syntax=syntax), io.BytesIO()
    del source.file_meta
    dcmwrite(file, source, implicit_vr=syntax.is_implicit_VR, little_endian=syntax.is_little_endian)
    assert_same_image(file.getvalue(), dataset(ramp()))


def test_a_preamble_that_looks_like_tiff():
    assert_same_image(b"II*\0" + encode(dataset(ramp()))[4:], dataset(ramp()))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_bad_text_and_a_private_class_do_not_stop_the_pixels():
    source = dataset(
        ramp(),
        SOPClassUID="1.3.46.670589.2.4.1.1",
        SpecificCharacterSet="ISO_IR 100",
        SeriesDescription="Schädel",
        StudyDate="20200101",
        PatientAge="045Y",
    )
    data = encode(source)
    for good, bad in [
        (b"ISO_IR 100", b"ISO_RI_1OO"),
        (b"20200101", b"31/02/20"),
        (b"045Y", b"old!"),
    ]:
        data = data.replace(good, bad)
    assert opened(data).searchable_frames() == [0]
    assert_same_image(data, dataset(ramp()))
