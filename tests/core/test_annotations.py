"""Which lesions an annotation marks, and where."""

import io

import highdicom as hd
import numpy as np
import pytest
from pydicom import dcmread
from pydicom.sr.codedict import codes

from cbir_core.annotations import Placed, one_for_each_lesion
from cbir_core.annotations.placing import place
from cbir_core.annotations.planes import ImagePlane
from cbir_core.annotations.reading import read_annotation
from cbir_core.annotations.vocabulary import Meaning, meaning_of
from cbir_core.pixels import PixelError, TooLarge
from tests import annotations as build
from tests.annotations import SIDE, graphic, in_patient, note, ohif_group, square
from tests.pixels.build import encode, item, opened
from tests.shared import shared

IMAGES = build.slices()
FIRST = IMAGES[0]
BOX = 30, 50, 20, 20
ACROSS, DOWN = [(30, 60), (50, 60)], [(40, 55), (40, 65)]


def read(source):
    *_, annotation = read_annotation(io.BytesIO(encode(source)))
    return annotation


def lesions(source, images=IMAGES):
    annotation, placed = read(source), {}
    assert not annotation.problem
    for image in images:
        marks = {
            n: mark
            for n, mark in enumerate(annotation.marks)
            if mark.image in ("", image.SOPInstanceUID)
        }
        results = place(list(marks.values()), annotation.patient, opened(image))
        placed |= {n: result for n, result in zip(marks, results, strict=True) if result}
    assert all(isinstance(each, Placed) for each in placed.values())
    return list(one_for_each_lesion(placed).values())


def boxes(source, images=IMAGES):
    """Each finding as its slice, and its box in pixels."""
    uids = [image.SOPInstanceUID for image in images]
    found = lesions(source, images)
    return sorted((uids.index(f.image), *(round(SIDE * side) for side in f.region)) for f in found)


def drawn(*objects):
    return build.presentation_state(IMAGES, *objects)


def lines(*ends):
    return [graphic("POLYLINE", each) for each in ends]


@pytest.mark.parametrize(
    ("objects", "box"),
    [
        ([graphic("CIRCLE", [(40, 60), (46, 68)])], BOX),
        ([graphic("ELLIPSE", ACROSS + DOWN)], (30, 55, 20, 10)),
        (lines(square(30, 50, 20)), BOX),
        ([graphic("INTERPOLATED", square(30, 50, 20))], BOX),
        (lines(ACROSS), BOX),
        ([*lines(ACROSS), note("4.0 cm, 12°", 52, 60)], BOX),
        (lines(DOWN, ACROSS), (30, 55, 20, 10)),
        (lines(ACROSS, [(30, 58), (30, 62)], [(50, 58), (50, 62)]), BOX),
        (lines(square(30, 50, 20), ACROSS, [(50, 60), (80, 90)]), BOX),
    ],
)
def test_a_graphic_is_one_finding(objects, box):
    assert boxes(drawn(*objects)) == [(0, *box)]


@pytest.mark.parametrize(
    "objects",
    [
        [note("nodule", 5, 5)],
        [graphic("POINT", [(40, 60)])],
        lines([(30, 60), (50, 60), (35, 70)]),
        lines(ACROSS, [(50, 60), (35, 70)]),
        lines(ACROSS, [(47, 58), (50, 60), (47, 62)]),
        [*lines(ACROSS, [(30, 90), (50, 99)]), note("23.5°", 55, 99)],
        lines([(60, 5), (62, 120)]),
        lines(ACROSS, [(38, 60), (38, 40)]),
        lines([(60, 60), (30, 60), (54, 42)], [(45, 60), (42, 51)]),
        [*lines(square(30, 50, 20)), note("Right adrenal", 120, 5)],
        lines([(5, 90), (120, 90)], [(40, 70), (60, 70)], [(62, 78), (100, 78)]),
        [*lines(ACROSS), note("Calibration 25 mm", 52, 60)],
        [*lines(square(30, 50, 20)), note("Spleen", 52, 60)],
        lines(square(5, 5, 110)),
    ],
)
def test_other_graphics_are_none(objects):
    assert boxes(drawn(*objects)) == []


def test_each_graphic_has_the_text_beside_it_and_a_named_lesion_may_be_large():
    texts = note("Mass", 122, 120), note("12 mm", 16, 10)
    found = lesions(drawn(*lines(square(50, 50, 70), square(5, 5, 10)), *texts))
    assert [(each.mark.text, each.size_mm) for each in found] == [
        ("Mass", (140, 140)),
        ("12 mm", (20, 20)),
    ]


@pytest.mark.parametrize("flipped", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_display_units_follow_the_displayed_area_as_it_is_turned_and_flipped(turns, flipped):
    picture = np.zeros((SIDE, SIDE), bool)
    picture[50:70, 30:40] = True
    shown = np.rot90(picture[20:120, 10:90], -turns)[:, :: -1 if flipped else 1]
    rows, columns = np.nonzero(shown)
    low, high = np.array([columns.min(), rows.min()]), np.array([columns.max(), rows.max()]) + 1
    outline = (low + np.array(square(0, 0, 1)) * (high - low)) / shown.shape[::-1]
    state = drawn(graphic("POLYLINE", outline, "DISPLAY"))
    state.ImageRotation, state.ImageHorizontalFlip = 90 * turns, "NY"[flipped]
    area = state.DisplayedAreaSelectionSequence[0]
    area.DisplayedAreaTopLeftHandCorner, area.DisplayedAreaBottomRightHandCorner = (
        [11, 21],
        [90, 120],
    )
    assert boxes(state) == [(0, 30, 50, 10, 20)]


@pytest.mark.parametrize(
    ("kind", "turned", "expected"),
    [
        ("RECTANGLE", 0, [(0, 30, 55, 20, 10)]),
        ("ELLIPSE", 90, [(0, 35, 50, 10, 20)]),
        ("RULER", 0, [(0, 29, 49, 22, 22)]),
        ("ARROW", 0, []),
    ],
)
def test_a_compound_graphic_replaces_its_simple_form(kind, turned, expected):
    state = drawn(*lines(square(80, 80, 9)))
    annotation = state.GraphicAnnotationSequence[0]
    annotation.GraphicObjectSequence[0].CompoundGraphicInstanceID = 1
    annotation.CompoundGraphicSequence = [
        item(
            CompoundGraphicInstanceID=1,
            CompoundGraphicType=kind,
            CompoundGraphicUnits="PIXEL",
            GraphicData=[30.0, 55.0, 50.0, 65.0],
            RotationAngle=turned,
            RotationPoint=[40.0, 60.0],
        )
    ]
    assert boxes(state) == expected


def test_a_graphic_on_a_whole_series_is_no_finding():
    assert boxes(build.presentation_state(IMAGES, *lines(ACROSS), on=IMAGES)) == []


def test_a_report_gives_its_codes_but_not_its_organs_or_its_observer():
    site = hd.sr.FindingSite(codes.SCT.Lung)
    nodule = build.region("CIRCLE", [(40, 60), (50, 60)], IMAGES[2])
    kidney = build.region("POLYLINE", square(80, 80, 20), FIRST)
    source = build.report(
        IMAGES,
        build.planar_group(nodule, name="Target A", finding_sites=[site]),
        build.planar_group(kidney, codes.SCT.Kidney),
    )
    assert boxes(source) == [(2, *BOX)]
    [found] = lesions(source)
    assert (found.mark.labels, found.mark.text) == (("Nodule",), "Target A; Finding Site: Lung")


def test_a_report_in_three_dimensions_marks_the_largest_cross_section():
    space, tracking = FIRST.FrameOfReferenceUID, hd.sr.TrackingIdentifier(identifier="A")
    volume = hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations
    outlines = [
        build.region("POLYLINE", square(90, 90, side), image)
        for side, image in zip((4, 9, 6), IMAGES, strict=False)
    ]
    ends = [*in_patient(ACROSS + DOWN, 3), *in_patient([(40, 60)], 2), *in_patient([(40, 60)], 4)]
    source = hd.sr.SourceSeriesForSegmentation(FIRST.SeriesInstanceUID)
    surface = hd.sr.VolumeSurface("ELLIPSOID", [np.array(ends)], space, source_series=source)
    polygon = hd.sr.ImageRegion3D("POLYGON", in_patient(square(5, 5, 8), 4), space)
    groups = volume(tracking, outlines), volume(tracking, referenced_volume_surface=surface)
    assert boxes(build.report(IMAGES, *groups, build.planar_group(polygon))) == [
        (1, 90, 90, 9, 9),
        (3, 30, 55, 20, 10),
        (4, 5, 5, 8, 8),
    ]


@pytest.mark.parametrize("in_3d", [False, True])
@pytest.mark.parametrize(
    ("tool", "kind", "shapes", "box"),
    [
        ("Length", "POLYLINE", [ACROSS], BOX),
        ("Bidirectional", "POLYLINE", [ACROSS, DOWN], (30, 55, 20, 10)),
        ("CircleROI", "CIRCLE", [[(40, 60), (40, 70)]], BOX),
        ("EllipticalROI", "ELLIPSE", [DOWN + ACROSS], (30, 55, 20, 10)),
        ("RectangleROI", "POLYLINE", [[(30, 50), (50, 50), (30, 70), (50, 70)]], BOX),
        ("PlanarFreehandROI", "POLYLINE", [square(30, 50, 20)], BOX),
        ("PlanarFreehandROI", "POLYLINE", [[(30, 50), (36, 58), (44, 60), (55, 70)]], None),
        ("ArrowAnnotate", "POINT", [ACROSS], None),
        ("CobbAngle", "POLYLINE", [square(30, 50, 20)[:4]], None),
        ("Calibration", "POLYLINE", [ACROSS], None),
    ],
)
def test_the_tools_of_ohif(tool, kind, shapes, box, in_3d):
    shapes = [in_patient(shape, 1) for shape in shapes] if in_3d else shapes
    source = build.ohif_report(FIRST, ohif_group(IMAGES[1], tool, kind, *shapes, label="seg. VII"))
    assert boxes(source) == ([(1, *box)] if box else [])
    assert all(each.mark.text == "seg. VII" for each in lesions(source))


def test_a_diameter_in_a_reformatted_plane_marks_the_slice_through_its_middle():
    ends = [*in_patient([(40, 60)], 0), *in_patient([(40, 60)], 4)]
    source = build.ohif_report(FIRST, ohif_group(FIRST, "Length", "POLYLINE", ends))
    assert boxes(source) == [(2, 37, 57, 6, 6)]


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_a_segment_gives_each_of_its_lesions_at_its_largest(kind):
    masks = np.zeros((5, SIDE, SIDE, 2), np.uint8)
    masks[:3, 55:65, 35:45, 0] = masks[1, 50:70, 30:50, 0] = 1
    masks[4, 55:60, 35:41, 0] = masks[4, 5, 5, 0] = 1
    masks[:, 90:110, 90:110, 1] = 1
    if kind == "FRACTIONAL":
        masks = np.maximum(0.9 * masks, 0.1)
    segments = ("Left lower", build.ABNORMAL, build.NODULE), ("L", build.ANATOMY, codes.SCT.Liver)
    source = build.segmentation(IMAGES, masks, *segments, kind=kind)
    assert boxes(source) == [(1, *BOX), (4, 35, 55, 6, 5)]
    assert {(f.mark.labels, f.mark.text) for f in lesions(source)} == {(("Nodule",), "Left lower")}


def test_an_unnamed_segment_is_judged_by_its_size():
    masks = np.zeros((5, SIDE, SIDE), np.uint8)
    masks[0, 50:70, 30:50], masks[4, 10:120, 10:120] = 1, 2
    segments = [(f"Segment {n}", codes.SCT.Tissue, codes.SCT.Tissue) for n in (1, 2)]
    assert boxes(build.segmentation(IMAGES, masks, *segments)) == [(0, *BOX)]


def test_a_segmentation_of_a_radiograph_needs_no_position():
    [image] = build.slices(1, SOPClassUID="1.2.840.10008.5.1.4.1.1.1.1", Modality="DX")
    del image.FrameOfReferenceUID, image.ImagePositionPatient, image.ImageOrientationPatient
    mask = np.zeros((1, SIDE, SIDE), np.uint8)
    mask[0, 50:70, 30:50] = 1
    assert boxes(build.segmentation([image], mask), [image]) == [(0, *BOX)]


def test_a_segmentation_on_a_grid_of_its_own_marks_the_nearest_slice():
    upturned = build.slices(
        FrameOfReferenceUID=FIRST.FrameOfReferenceUID,
        ImageOrientationPatient=[-1, 0, 0, 0, -1, 0],
        PixelSpacing=[1, 1],
    )
    for number, image in enumerate(upturned):
        image.ImagePositionPatient = in_patient([(63.75, 79.75)], number + 0.3)[0].tolist()
    masks = np.zeros((5, SIDE, SIDE), np.uint8)
    masks[2, 20:60, 28:68] = 1
    source = build.segmentation(upturned, masks)
    del source.ReferencedSeriesSequence
    for frame in source.PerFrameFunctionalGroupsSequence:
        del frame.DerivationImageSequence
    assert boxes(source) == [(2, *BOX)]


def test_a_mark_finds_its_frame_of_an_enhanced_image():
    image = dcmread(shared("dicom/formats/eCT_Supplemental.dcm"))
    mask = np.zeros((2, 512, 512), np.uint8)
    mask[1, 128:192, 256:288] = 1
    [found] = lesions(build.segmentation([image], mask), [image])
    assert (found.frame, *found.region) == pytest.approx((1, 0.5, 0.25, 0.0625, 0.125))


def test_a_real_segmentation_of_a_liver_marks_nothing():
    assert read(shared("dicom/formats/liver.dcm").read_bytes()).marks == []


@pytest.mark.parametrize("names_images", [True, False])
def test_a_structure_set_gives_its_gross_tumours(names_images):
    tumour = [(0, square(35, 55, 8)), (1, square(30, 50, 20)), (1, square(38, 58, 4))]
    other = [(3, square(80, 80, 20))]
    others = ("PTV", "PTV"), ("BODY", "EXTERNAL"), ("Lung-GTV", "ORGAN"), ("Tumour", "CTV")
    source = build.structure_set(
        IMAGES,
        ("Primary", "GTV", tumour),
        ("Met_2", "", [(4, square(5, 5, 8))]),
        *((name, kind, other) for name, kind in others),
        names_images=names_images,
    )
    assert boxes(source) == [(1, *BOX), (4, 5, 5, 8, 8)]


@pytest.mark.parametrize(
    ("meaning", "names"),
    [
        (Meaning.LESION, "GTVp, GTV-1, GTV_Lung, Liver cyst, Läsion 2, Lebermetastase, LungNodule"),
        (Meaning.LESION, "Lésion n°1, Cerebellopontine angle tumour"),
        (Meaning.LESION, "GTVnodal, MR-GTV, Lung target 2, Suspicious area, Hamartoma, DCIS"),
        (Meaning.ANATOMY, "Psoas R, Head Circumference, LV Internal Diastolic Dimension"),
        (Meaning.OTHER_PURPOSE, "Brain minus tumour, Parotid_L-GTV, CTVprimary, GTVring, 31 deg"),
        (Meaning.ANATOMY, "Lung_L, Spleen length, SpinalCord, Aorta"),
        (Meaning.OTHER_PURPOSE, "PTV_tumour, Lungs - GTV, GTV+5mm, Tumor bed, CTR 0.52, Cobb"),
        (Meaning.ANATOMY, "Anterior fibromuscular stroma, Myometrium, Zygoma_L, LVIDd, HC 21 cm"),
        (Meaning.ANATOMY, "Breast target volume, Renal artery target vessel"),
        (Meaning.OTHER_PURPOSE, "LV mass, Muscle mass, Non-tumor liver, Tumour-free liver, Clip 2"),
        (Meaning.OTHER_PURPOSE, "Lung_not_GTV, LungsminusGTV, GTV_margin, GTV plus 5mm, Tumorbett"),
        (Meaning.LESION, "Myoma, Fibroma, Osteoma, Pancreatic body mass, Non-mass enhancement"),
        (Meaning.UNKNOWN, "12 mm, Target 1, RectangleROI, Diameter, RUL"),
    ],
)
def test_what_names_mean(meaning, names):
    assert {name: meaning_of(name) for name in names.split(", ")} == dict.fromkeys(
        names.split(", "), meaning
    )


@pytest.mark.parametrize(
    "name", ["Segment_3", "RectangleROI", "Light blue", "Layer 2", "Label", "42"]
)
def test_a_name_that_a_program_gave_is_no_text(name):
    [found] = lesions(drawn(*lines(ACROSS), note(name, 52, 60)))
    assert found.mark.text == ""


def test_the_only_text_belongs_to_the_only_graphic():
    state = drawn(*lines(ACROSS))
    state.GraphicAnnotationSequence.append(drawn(note("Cyst", 125, 2)).GraphicAnnotationSequence[0])
    assert [each.mark.text for each in lesions(state)] == ["Cyst"]


@pytest.mark.parametrize(("label", "expected"), [(None, []), ("Myxoma", [(0, *BOX)])])
def test_a_report_on_the_heart_marks_only_what_it_calls_a_lesion(label, expected):
    source = build.ohif_report(FIRST, ohif_group(FIRST, "Length", "POLYLINE", ACROSS, label=label))
    source.ContentTemplateSequence = [item(TemplateIdentifier="5200")]
    assert boxes(source) == expected


def painted(*segments, kind="BINARY"):
    masks = np.zeros((5, SIDE, SIDE), np.uint8)
    masks[1, 50:70, 30:50] = 1
    return build.segmentation(IMAGES, masks, *segments, kind=kind)


def test_a_fractional_segment_of_ones_is_whole():
    source = painted(kind="FRACTIONAL")
    source.PixelData = np.frombuffer(source.PixelData, np.uint8).clip(0, 1).tobytes()
    assert source.MaximumFractionalValue == 255 and boxes(source) == [(1, *BOX)]


def test_faint_noise_before_a_fractional_segment_is_not_counted_as_pieces():
    masks = np.zeros((5, SIDE, SIDE))
    masks[:, ::2, ::2] = 1 / 255
    masks[0, 50:70, 30:50] = 1
    for number, ordered in (0, masks), (4, masks[::-1]):
        assert boxes(build.segmentation(IMAGES, ordered, kind="FRACTIONAL")) == [(number, *BOX)]


@pytest.mark.parametrize(
    ("larger", "smaller", "count"),
    [
        (square(30, 50, 20), square(37, 57, 6), 1),
        (square(30, 50, 20), square(30, 50, 3), 2),
        ([(30, 50), (70, 50), (70, 51), (30, 51), (30, 50)], square(49, 49.5, 2), 2),
    ],
)
def test_a_mark_on_a_near_slice_is_another_lesion_if_it_lies_beside_it(larger, smaller, count):
    images = build.slices()
    images[4].ImagePositionPatient = in_patient([(0.5, 0.5)], 10 / build.STEP)[0].tolist()
    regions = (
        build.region("POLYLINE", larger, images[0]),
        build.region("POLYLINE", smaller, images[4]),
    )
    assert len(lesions(build.report(images, *map(build.planar_group, regions)), images)) == count


def test_a_made_up_position_yields_to_the_image_that_a_frame_names():
    source = painted()
    source.PerFrameFunctionalGroupsSequence[0].PlanePositionSequence = [
        item(ImagePositionPatient=[0, 0, 0])
    ]
    assert boxes(source) == [(1, *BOX)]


def test_an_organ_is_no_lesion_whatever_its_category():
    assert boxes(painted(("Kidney", build.ABNORMAL, codes.SCT.Tissue))) == []


def test_a_segment_on_a_sagittal_grid_keeps_its_shape():
    sagittal = build.slices(
        20,
        FrameOfReferenceUID=FIRST.FrameOfReferenceUID,
        ImageOrientationPatient=[0, 1, 0, 0, 0, 1],
        PixelSpacing=[build.STEP, build.SPACING],
        SliceThickness=build.SPACING,
    )
    for number, image in enumerate(sagittal):
        image.ImagePositionPatient = in_patient([(30.5 + number, 0.5)], 0)[0].tolist()
    masks = np.zeros((20, SIDE, SIDE), np.uint8)
    masks[:, 1:4, 50:56] = 1
    source = build.segmentation(sagittal, masks)
    del source.ReferencedSeriesSequence, source.SourceImageSequence
    for frame in source.PerFrameFunctionalGroupsSequence:
        del frame.DerivationImageSequence
    [box] = boxes(source)
    assert box[0] == 2 and box[1:] == pytest.approx((30, 50, 20, 6), abs=1)


def test_too_many_structures_are_refused():
    with pytest.raises(TooLarge, match="limit of 1,000 structures"):
        read(build.structure_set(IMAGES, *[("Rib", "ORGAN", [])] * 1001))


def test_a_damaged_graphic_fails_alone():
    state = drawn(*lines(square(80, 80, 9), ACROSS))
    state.GraphicAnnotationSequence[0].GraphicObjectSequence[0].GraphicData = [1.0, np.nan]
    annotation = read(state)
    assert len(annotation.marks) == 1 and "GraphicData" in annotation.problem


def test_too_many_graphics_are_refused():
    with pytest.raises(TooLarge, match="limit of 500"):
        read(drawn(*lines(ACROSS) * 501))


@pytest.mark.filterwarnings("ignore")
def test_damage_anywhere_gives_marks_or_a_reason():
    masks = np.zeros((5, SIDE, SIDE), np.uint8)
    masks[1, 50:70, 30:50] = 1
    sources = [
        drawn(*lines(ACROSS, DOWN), note("a", 5, 5)),
        build.ohif_report(FIRST, ohif_group(FIRST, "Length", "POLYLINE", in_patient(ACROSS, 0))),
        build.segmentation(IMAGES, masks),
        build.structure_set(IMAGES, ("GTV", "GTV", [(1, square(30, 50, 20))])),
    ]
    random, refused = np.random.default_rng(0), 0
    for content in list(map(encode, sources)) * 25:
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[random.integers(132, len(damaged), 3)] = random.integers(0, 256, 3)
        try:
            annotation = read(damaged[: len(damaged) - random.choice([0, 0, 41])].tobytes())
        except PixelError:
            refused += 1
        else:
            assert all(np.isfinite(mark.points).all() for mark in annotation.marks)
    assert 0 < refused < 100


@pytest.mark.parametrize("seed", range(5))
def test_a_slanted_plane_converts_points_as_highdicom_does(seed):
    random = np.random.default_rng(seed)
    axes = np.linalg.qr(random.normal(size=(3, 3)))[0]
    place = random.uniform(-300, 300, 3).tolist(), axes[:2].ravel().tolist(), [0.4, 1.3]
    plane = ImagePlane(*place, normal=axes[2], reach=1)
    pixels, points = random.uniform(0, 512, (9, 2)), random.uniform(-300, 300, (9, 3))
    in_patient = hd.spatial.ImageToReferenceTransformer(*place)(pixels)
    in_image = hd.spatial.ReferenceToImageTransformer(*place)(points)[:, :2]
    assert np.allclose(plane.to_patient(pixels), in_patient)
    assert np.allclose(plane.to_pixels(points), in_image)
