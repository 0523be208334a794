"""Large and damaged input: bounded memory, and always one of the package's own errors."""

import contextlib
import io
import struct
import subprocess
import sys
import tracemalloc
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid

from cbir_core.pixels import (
    MAX_FILE_BYTES,
    MAX_FRAMES,
    PixelError,
    TooLarge,
    Unreadable,
    facts_of,
    limits,
    open_image,
    streams,
)
from tests.pixels.build import (
    colours,
    compressed,
    ct,
    dataset,
    encode,
    frame,
    item,
    lut,
    opened,
    picture_file,
    ramp,
    with_codestreams,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
quick = settings(derandomize=True, database=None, deadline=None, max_examples=400)
DEFLATED = uid.DeflatedExplicitVRLittleEndian


@contextlib.contextmanager
def within_megabytes(limit):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < limit * 2**20
    finally:
        tracemalloc.stop()


def png_header(width, height):
    data = bytearray(picture_file(ramp()))
    data[16:24] = struct.pack(">II", width, height)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    return bytes(data)


@pytest.mark.parametrize(
    "source",
    [
        dataset(ramp(), Rows=65535, Columns=65535),
        dataset(ramp(), Rows=8000, Columns=8000, BitsAllocated=64),
        dataset(ramp(), NumberOfFrames=MAX_FRAMES + 1),
        dataset(ramp(), syntax=DEFLATED, Rows=4000, Columns=4000, NumberOfFrames=100),
        png_header(9000, 9000),
        png_header(100_000, 100_000),
    ],
    ids=["pixels", "frame bytes", "frames", "inflated bytes", "PNG", "huge PNG"],
)
def test_limits_are_refused_from_the_header(source):
    with within_megabytes(5), pytest.raises(TooLarge, match="limit"):
        opened(source)


def test_a_file_past_the_limit(tmp_path):
    with (tmp_path / "sparse").open("w+b") as file:
        file.truncate(MAX_FILE_BYTES + 1)
        with pytest.raises(TooLarge, match="limit"):
            open_image(file)


def test_a_deflated_header_is_bounded(monkeypatch):
    monkeypatch.setattr(streams, "MAX_HEADER_BYTES", limits.MIB)
    data = encode(dataset(ramp(), syntax=DEFLATED, ICCProfile=bytes(20 * limits.MIB)))
    with within_megabytes(5), pytest.raises(TooLarge, match="header"):
        opened(data)


def test_a_false_length_takes_no_memory(tmp_path):
    data = encode(dataset(ramp(), ICCProfile=b"abcd"))
    (tmp_path / "file").write_bytes(data.replace(b"\4\0\0\0abcd", b"\0\0\0\xf0abcd"))
    with (tmp_path / "file").open("rb") as file, within_megabytes(5), pytest.raises(Unreadable):
        open_image(file).searchable_frames()


def test_one_frame_of_a_gigabyte_file(tmp_path):
    last = np.resize(ramp(), (512, 512))
    header = encode(dataset(last, NumberOfFrames=2048))[: -last.nbytes - 4]
    with (tmp_path / "sparse").open("w+b") as file:
        file.write(header + struct.pack("<I", 2048 * last.nbytes))
        file.seek(2047 * last.nbytes, io.SEEK_CUR)
        file.write(last.tobytes())
        with within_megabytes(5):
            digest = open_image(file).frame(2047).digest
    assert digest == frame(dataset(last)).digest


def test_deflated_frames_are_inflated_one_at_a_time():
    frames = np.resize(np.arange(4001, dtype=np.uint16), (100, 256, 256))
    data = encode(dataset(frames, syntax=DEFLATED))
    expected = [frame(dataset(frames[index])).digest for index in (99, 3, 4)]
    with within_megabytes(3):
        image = opened(data)
        assert [image.frame(index).digest for index in (99, 3, 4)] == expected


def test_a_mammogram_takes_little_more_than_twice_its_size():
    data = encode(dataset(np.resize(ramp(), (6000, 5000))))
    with within_megabytes(130):
        decoded = frame(data)
        assert not decoded.blank
        assert len(decoded.digest) == 16
        assert decoded.for_features(224, 224).shape == (224, 224)


def test_importing_loads_no_heavy_library():
    check = "import sys, cbir_core.pixels; print({'torch', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "set()"


def outcome(data):
    image = opened(data)
    facts_of(image.header)
    decoded = image.frame(image.searchable_frames()[-1])
    decoded.for_display(16)
    return decoded.blank, decoded.digest, decoded.for_features(8, 8)


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (b"", "empty"),
        (b"Dear Dr Smith", "not DICOM"),
        (bytes(4096), "not DICOM"),
        (encode(dataset(ramp()))[:-100], "cut short"),
        (encode(dataset(ramp(), PatientName="Smith^John")).split(b"^John")[0], "cut short"),
        (encode(dataset(ramp(), syntax=DEFLATED))[:-500], "cut short"),
        (picture_file(colours(), "JPEG")[:-200], "cut short"),
        (dataset(ramp(), NumberOfFrames=2, ICCProfile=b"ab"), "cut short"),
        (encode(compressed(dataset(ramp()), uid.JPEGLSLossless))[:-100], "cut short"),
        (
            with_codestreams(
                dataset(colours(), colour=True),
                uid.JPEGBaseline8Bit,
                [picture_file(colours(), "JPEG")[:-100]],
            ),
            "cut short",
        ),
        (dataset(Rows=5, Columns=5, BitsAllocated=8), "pixel data is missing"),
        (dataset(ramp(), Rows=0), "Rows"),
        (dataset(ramp(), BitsAllocated=12), "Bits Allocated"),
        (dataset(ramp(), SamplesPerPixel=3, Rows=20), "Samples per Pixel"),
        (dataset(ramp(), PhotometricInterpretation="SMITH"), "Photometric"),
        (with_codestreams(dataset(ramp()), uid.JPEG2000, [b"Smith!"]), "JPEG 2000"),
        (with_codestreams(dataset(ramp()), uid.JPEG2000MC, [b"Smith!"]), "no decoder"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_named_without_quoting_the_file(source, reason):
    with pytest.raises(Unreadable, match=reason) as caught:
        outcome(source)
    assert "smith" not in str(caught.value).lower()
    assert caught.value.__cause__ is None


def assert_picture_or_reason(data):
    try:
        picture = outcome(data)[2]
    except PixelError as error:
        assert str(error)
    else:
        assert picture.shape[:2] == (8, 8)
        assert picture.dtype == np.uint8


SMALL = ramp()[::8, ::8]
GROUPS = [item(FrameVOILUTSequence=[item(VOILUTSequence=[lut(range(0, 60000, 5000))])])]
# The native DICOM codecs are left out: damaged input may crash them, and with them the test run.
SEEDS = [
    encode(ct(SMALL, WindowCenter=40, WindowWidth=400, PixelPaddingValue=("SS", 0))),
    encode(
        dataset(SMALL, syntax=uid.ImplicitVRLittleEndian, SharedFunctionalGroupsSequence=GROUPS)
    ),
    encode(dataset(np.stack([SMALL] * 2), syntax=DEFLATED)),
    encode(compressed(dataset(colours()[::8, ::8], colour=True), uid.RLELossless)),
    *(picture_file(colours()[::8, ::8], name) for name in ("PNG", "JPEG", "TIFF", "BMP", "WEBP")),
]


@quick
@given(
    seed=st.sampled_from(range(len(SEEDS))),
    edits=st.lists(st.tuples(st.integers(0, 999), st.integers(0, 255)), max_size=4),
    cut=st.just(0) | st.integers(0, 400),
)
def test_any_damage_gives_a_picture_or_a_reason(seed, edits, cut):
    data = bytearray(SEEDS[seed])
    for position, value in edits:
        data[position % len(data)] = value
    assert_picture_or_reason(bytes(data[: len(data) - cut]))


@quick
@given(
    numbers=st.dictionaries(
        st.sampled_from(["RescaleSlope", "RescaleIntercept", "WindowCenter", "WindowWidth"]),
        st.floats().map(lambda value: ("FD", value)),
    ),
    dtype=st.sampled_from(["u1", "i1", "u2", "i2", "u4", "f4"]),
    function=st.sampled_from(["", "LINEAR_EXACT", "SIGMOID"]),
    tables=st.sampled_from([[], [lut(range(0, 60000, 5000))]]),
)
def test_any_rescale_and_window_give_a_picture(numbers, dtype, function, tables):
    source = dataset(SMALL.astype(dtype), VOILUTFunction=function, VOILUTSequence=tables, **numbers)
    assert outcome(source)[2].shape == (8, 8)
