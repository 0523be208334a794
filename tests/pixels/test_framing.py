"""The network sees the patient alone, the usual way up."""

import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid

from cbir_core.features.view import View
from cbir_core.pixels import NotSearchable
from cbir_core.pixels.framing import WHOLE, Box
from tests.pixels.build import (
    COLUMNS,
    ROWS,
    colours,
    compressed,
    dataset,
    frame,
    item,
    opened,
    ramp,
)
from tests.pixels.turning import WAYS, turned, turned_box

GREY = ramp(1, 255, np.uint8)
RECTANGLE = {
    "ShutterShape": "RECTANGULAR",
    "ShutterLeftVerticalEdge": 11,
    "ShutterRightVerticalEdge": 50,
    "ShutterUpperHorizontalEdge": 6,
    "ShutterLowerHorizontalEdge": 30,
}
CIRCLE = {
    "ShutterShape": "CIRCULAR",
    "CenterOfCircularShutter": [21, 31],
    "RadiusOfCircularShutter": 15,
}
Y, X = np.mgrid[:ROWS, :COLUMNS]
IN_RECTANGLE = (X >= 10) & (X < 50) & (Y >= 5) & (Y < 30)
IN_CIRCLE = (X - 30) ** 2 + (Y - 20) ** 2 <= 15**2


def seen(source, index=0):
    decoded = frame(source, index)
    return decoded.for_features(*decoded.seen_size)


def region(left, top, right, bottom, form=1, kind=1, delta=0.02):
    return item(
        RegionSpatialFormat=form,
        RegionDataType=kind,
        RegionLocationMinX0=left,
        RegionLocationMinY0=top,
        RegionLocationMaxX1=right,
        RegionLocationMaxY1=bottom,
        PhysicalUnitsXDirection=3 if form == 1 else 4,
        PhysicalUnitsYDirection=3,
        PhysicalDeltaX=delta,
        PhysicalDeltaY=delta,
    )


def ultrasound(*regions, pixels=GREY):
    return dataset(pixels, Modality="US", SequenceOfUltrasoundRegions=list(regions))


@pytest.mark.parametrize(
    "usual",
    [
        {"ImageOrientationPatient": [1, 0, 0, 0, 1, 0]},
        {"ImageOrientationPatient": [1, 0, 0, 0, 0, -1]},
        {"ImageOrientationPatient": [0, 1, 0, 0, 0, -1]},
        {"ImageOrientationPatient": [1, 0, 0, 0, 0.866, -0.5], "PatientOrientation": ["R", "A"]},
        {"PatientOrientation": ["L", "F"], "Modality": "DX"},
        {"PatientOrientation": ["P", "F"], "Modality": "CR"},
        {"PatientOrientation": ["L", "F"], "Modality": "DX", "BodyPartExamined": "HAND"},
        {"PatientOrientation": ["LP", "F"], "Modality": "DX"},
        {"PatientOrientation": ["A", "R"], "Modality": "MG", "ImageLaterality": "L"},
        {"PatientOrientation": ["P", "L"], "Modality": "MG", "ImageLaterality": "R"},
        {"PatientOrientation": ["A", "FR"], "Modality": "MG", "Laterality": "L"},
        {"PatientOrientation": ["P", "FL"], "Modality": "MG", "Laterality": "R"},
    ],
    ids=str,
)
def test_all_eight_ways_give_the_usual_picture(usual):
    for way in WAYS:
        assert np.array_equal(seen(turned(dataset(GREY, **usual), way)), GREY)


@settings(max_examples=20)
@given(st.tuples(*[st.sampled_from([0, 45, 90]) | st.integers(0, 359)] * 3))
def test_any_oblique_plane_gives_one_picture_and_one_marked_part(degrees):
    axes = np.eye(3)
    for angle in np.radians(degrees):
        cos, sin = np.cos(angle), np.sin(angle)
        axes = np.roll(axes @ [[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]], 1, axis=1)
    source = dataset(ramp(), ImageOrientationPatient=axes[:2].round(6).ravel().tolist())
    mark = [0.125, 0.25, 0.25, 0.5]
    whole, part = seen(source), View(16, crop=mark).of(frame(source))
    for way in WAYS:
        other = frame(turned(source, way))
        assert np.array_equal(other.for_features(*other.seen_size), whole)
        assert np.array_equal(View(16, crop=turned_box(mark, way)).of(other), part)


def test_each_frame_of_an_enhanced_image_has_its_own_orientation():
    def group(cosines):
        return item(PlaneOrientationSequence=[item(ImageOrientationPatient=cosines)])

    source = dataset(
        np.stack([GREY[::-1, ::-1], GREY[:, ::-1]]),
        SharedFunctionalGroupsSequence=[group([-1, 0, 0, 0, -1, 0])],
        PerFrameFunctionalGroupsSequence=[item(), group([0, -1, 0, 0, 0, -1])],
    )
    assert np.array_equal(seen(source, 0), GREY) and np.array_equal(seen(source, 1), GREY)
    assert [frame(source, index).letters for index in (0, 1)] == [("R", "A"), ("A", "F")]


@pytest.mark.parametrize(
    ("tags", "letters"),
    [
        ({"PatientOrientation": ["L", "R"]}, None),
        ({"PatientOrientation": ["R", "X"]}, None),
        ({"PatientOrientation": "R"}, None),
        ({"ImageOrientationPatient": [0] * 6}, None),
        ({"PatientOrientation": ["R", "H"], "AnatomicalOrientationType": "QUADRUPED"}, None),
        ({"PatientOrientation": ["R", "HP"], "Modality": "US"}, ("R", "HP")),
    ],
    ids=str,
)
def test_what_stays_as_stored(tags, letters):
    source = dataset(GREY, **tags)
    assert np.array_equal(seen(source), GREY)
    assert frame(source).letters == letters


@pytest.mark.parametrize(
    ("tags", "opening"),
    [
        (RECTANGLE, IN_RECTANGLE),
        (CIRCLE, IN_CIRCLE),
        (CIRCLE | {"PixelAspectRatio": [2, 1]}, (X - 30) ** 2 + (2 * Y - 40) ** 2 <= 15**2),
        (
            RECTANGLE | CIRCLE | {"ShutterShape": ["CIRCULAR", "RECTANGULAR"]},
            IN_RECTANGLE & IN_CIRCLE,
        ),
        (
            {"ShutterShape": "POLYGONAL", "VerticesOfThePolygonalShutter": [1, 11, 1, 51, 41, 11]},
            (X >= 10) & (X + Y <= 50),
        ),
        (
            {
                "SharedFunctionalGroupsSequence": [
                    item(FrameDisplayShutterSequence=[item(**CIRCLE)])
                ]
            },
            IN_CIRCLE,
        ),
        (RECTANGLE | {"ShutterLeftVerticalEdge": -(2**31)}, (X < 50) & (Y >= 5) & (Y < 30)),
        (dict.fromkeys(RECTANGLE, 0) | {"ShutterShape": "RECTANGULAR"}, X >= 0),
        ({"ShutterShape": ["CIRCULAR", "POLYGONAL"]}, X >= 0),
    ],
    ids=["box", "circle", "oblong", "two", "polygon", "enhanced", "overhanging", "unset", "empty"],
)
def test_what_a_shutter_hides_is_black(tags, opening):
    assert np.array_equal(frame(dataset(GREY, **tags)).for_features(COLUMNS, ROWS), GREY * opening)


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
def test_what_a_shutter_hides_does_not_sway_the_window(photometric):
    tags = RECTANGLE | {"PhotometricInterpretation": photometric}
    dark, bright = (
        seen(dataset(np.where(IN_RECTANGLE, ramp(2000, 3000), np.uint16(margin)), **tags))
        for margin in (0, 60_000)
    )
    assert np.array_equal(dark, bright) and np.ptp(dark[IN_RECTANGLE]) == 255


def test_a_shutter_turns_with_a_colour_picture_and_leaves_its_display_whole():
    decoded = frame(dataset(colours(), colour=True, PatientOrientation=["R", "F"], **RECTANGLE))
    expected = (colours() * IN_RECTANGLE[..., None])[:, ::-1]
    assert np.array_equal(decoded.for_features(COLUMNS, ROWS), expected)
    assert np.array_equal(decoded.for_display(COLUMNS), colours())


@pytest.mark.parametrize(
    ("regions", "part", "spacing"),
    [
        ([region(8, 6, 55, 41), region(0, 0, 7, 47, kind=13)], GREY[6:42, 8:56], (0.2, 0.2)),
        ([region(8, 6, 55, 23), region(0, 24, 63, 47, form=3)], GREY[6:24, 8:56], (0.2, 0.2)),
        ([region(4, 6, 31, 41), region(32, 6, 59, 41, delta=0.05)], GREY[6:42, 4:60], None),
        ([region(0, 24, 63, 47, form=2)], GREY[24:], None),
        ([region(8, 6, 64, 48)], GREY[6:, 8:], (0.2, 0.2)),
        ([region(16, 12, 111, 83)], GREY, None),
        ([region(0, 0, 0, 0), item()], GREY, None),
    ],
    ids=["grey bar", "duplex", "two scales", "M-mode", "overhanging", "resized since", "unset"],
)
def test_ultrasound_is_cut_to_its_scan(regions, part, spacing):
    assert np.array_equal(seen(ultrasound(*regions)), part)
    assert frame(ultrasound(*regions)).spacing == spacing


def test_regions_follow_a_stream_that_is_not_of_the_stated_size():
    swapped = compressed(ultrasound(region(8, 6, 55, 41)), uid.JPEGLSLossless, Rows=64, Columns=48)
    halved = compressed(
        ultrasound(region(16, 12, 111, 83)), uid.JPEGLSLossless, Rows=96, Columns=128
    )
    for source in swapped, halved:
        assert np.array_equal(seen(source), GREY[6:42, 8:56])


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian])
def test_a_bitmap_shutter(syntax):
    source = dataset(GREY, syntax=syntax, ShutterShape="BITMAP", ShutterOverlayGroup=0x6002)
    assert np.array_equal(seen(source), GREY)
    words = np.packbits(~IN_CIRCLE, bitorder="little").view("<u2")
    source.add_new(0x60020010, "US", ROWS)
    source.add_new(0x60020011, "US", COLUMNS)
    source.add_new(
        0x60023000, "OW", (words if syntax.is_little_endian else words.byteswap()).tobytes()
    )
    assert np.array_equal(seen(source), GREY * IN_CIRCLE)


def test_a_banner_is_neither_a_picture_nor_a_finding():
    assert frame(ultrasound(region(8, 6, 55, 41), pixels=GREY * (Y < 6))).blank
    with pytest.raises(NotSearchable, match="outside the part that is searched"):
        View(16, crop=Box(0, 0, 1, 0.1)).of(frame(ultrasound(region(8, 6, 55, 41))))


@pytest.mark.parametrize("where", ["tag", "unknown VR", "CSA"])
def test_a_mosaic_is_seen_by_its_middle_slice(where):
    source = dataset(GREY, Modality="MR", ImageType=["ORIGINAL", "PRIMARY", "M", "MOSAIC"])
    with pytest.raises(NotSearchable, match="mosaic"):
        opened(source).searchable_frames()
    assert frame(source).framing.part == WHOLE
    if where == "CSA":
        csa = struct.pack("<64si4s7i", b"NumberOfImagesInMosaic", 1, b"US", 3, 6, 77, 9, 9, 77, 9)
        block = source.private_block(0x0029, "SIEMENS CSA HEADER", create=True)
        block.add_new(0x10, "OB", b"SV10" + csa + b"13      \0\0")
    else:
        block = source.private_block(0x0019, "SIEMENS MR HEADER", create=True)
        block.add_new(0x0A, *(("US", 13) if where == "tag" else ("UN", b"\x0d\0")))
    assert opened(source).searchable_frames() == [0]
    assert np.array_equal(seen(source), GREY[12:24, 32:48])


@pytest.mark.parametrize(
    ("tags", "spacing", "aspect"),
    [
        ({"PixelSpacing": [0.5, 0.25], "ImagerPixelSpacing": [1, 1]}, (0.5, 0.25), 2),
        ({"PixelSpacing": [0, 0], "ImagerPixelSpacing": [1, 2]}, (1, 2), 0.5),
        (
            {"ImagerPixelSpacing": [3, 3], "EstimatedRadiographicMagnificationFactor": 2},
            (1.5, 1.5),
            1,
        ),
        ({"NominalScannedPixelSpacing": [0.1, 0.2]}, (0.1, 0.2), 0.5),
        ({"PixelAspectRatio": [4, 2]}, None, 2),
        ({}, None, 1),
    ],
    ids=str,
)
def test_spacing_and_pixel_shape(tags, spacing, aspect):
    decoded = frame(dataset(GREY, **tags))
    assert (decoded.spacing, decoded.aspect) == (spacing, aspect)
    for height, width in decoded.for_display(COLUMNS).shape, decoded.seen_size[::-1]:
        assert height / width == pytest.approx(aspect * ROWS / COLUMNS, abs=0.02)
