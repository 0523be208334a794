"""Rescale, window, polarity and padding: each awkward file against its plain twin."""

import numpy as np
import pytest
from pydicom import uid
from pydicom.pixels import apply_windowing

from tests.pixels.build import (
    assert_near,
    assert_twins,
    ct,
    dataset,
    display,
    encode,
    features,
    frame,
    item,
    lut,
    ramp,
)

WINDOW = {"WindowCenter": 1000, "WindowWidth": 1500}
HOUNSFIELD = ramp(-1024, 2000, np.int16)


@pytest.mark.parametrize("shape", [None, "INVERSE", "", "IDENTITY"])
def test_monochrome1_is_inverted_once_after_windowing(shape):
    awkward = dataset(ramp(), PhotometricInterpretation="MONOCHROME1", **WINDOW)
    if shape is not None:
        awkward.PresentationLUTShape = shape
    assert_twins(awkward, dataset(255 - display(dataset(ramp(), **WINDOW))))


def test_monochrome1_without_a_window():
    negative = dataset(4095 - ramp(), PhotometricInterpretation="MONOCHROME1")
    assert_twins(negative, dataset(ramp()), tolerance=1)


def test_inverse_shape_alone_inverts():
    assert_twins(
        dataset(ramp(), PresentationLUTShape="INVERSE"),
        dataset(ramp(), PhotometricInterpretation="MONOCHROME1"),
    )


@pytest.mark.parametrize(
    "empty",
    [
        {"RescaleSlope": None, "RescaleIntercept": None},
        {"RescaleSlope": 0},
        {"WindowCenter": None, "WindowWidth": None},
        {"WindowCenter": 40, "WindowWidth": None},
        {"VOILUTSequence": []},
        {"VOILUTSequence": [item()]},
        {"VOILUTSequence": [item(LUTDescriptor=("US", [256, 0, 16]), LUTData=("OW", None))]},
        {"ModalityLUTSequence": [item()]},
        {"PixelPaddingValue": ("US", None)},
    ],
)
def test_empty_tags_are_absent(empty):
    assert_twins(dataset(ramp(), **empty), dataset(ramp()))


def test_a_voi_lut_without_data_leaves_the_window():
    assert_twins(dataset(ramp(), VOILUTSequence=[item()], **WINDOW), dataset(ramp(), **WINDOW))


@pytest.mark.parametrize("junk", [b"abcdef", b"NaN   ", b"inf   "])
def test_a_window_that_is_not_a_number_is_absent(junk):
    data = encode(dataset(ramp(), WindowCenter="1234.5", WindowWidth=100))
    assert_twins(data.replace(b"1234.5", junk), dataset(ramp()))


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize("first", [10, -20])
def test_fractional_rescale_is_rounded_and_clamped_before_a_voi_lut(first, syntax):
    entries = np.random.default_rng(0).integers(0, 256, 200)
    awkward = dataset(
        ramp(),
        syntax=syntax,
        RescaleSlope=0.13,
        RescaleIntercept=-50.25,
        VOILUTSequence=[lut(entries, first, bits=8)],
    )
    positions = np.clip(np.rint(ramp() * 0.13 - 50.25) - first, 0, 199).astype(int)
    assert_twins(awkward, dataset(entries[positions].astype(np.uint8)))


@pytest.mark.parametrize(
    ("centre", "width"), [(1000, 0), (1000, 0.5), (1000, -5), (30000, 100), (32768, 65536)]
)
def test_an_unusable_window_is_replaced_from_the_data(centre, width):
    assert_twins(dataset(ramp(), WindowCenter=centre, WindowWidth=width), dataset(ramp()))


@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID"])
@pytest.mark.parametrize("width", [4, 1500])
def test_window_functions_agree_with_pydicom(function, width):
    source = dataset(ramp(), WindowCenter=1000, WindowWidth=width, VOILUTFunction=function)
    assert_near(display(source), apply_windowing(ramp(), source) / 257, 0.51)


@pytest.mark.parametrize("function", ["LINEAR_EXACT", "SIGMOID"])
def test_a_width_below_one_is_honoured_where_the_function_allows_it(function):
    small = {"RescaleSlope": 0.0001, "WindowCenter": 0.1, "WindowWidth": 0.15}
    assert_twins(
        dataset(ramp(), VOILUTFunction=function, **small),
        dataset(ramp(), VOILUTFunction=function, **WINDOW),
        tolerance=1,
    )


def test_a_modality_lut_wins_over_a_slope():
    entries = 4095 - np.arange(4096)
    awkward = dataset(
        ramp(), ModalityLUTSequence=[lut(entries)], RescaleSlope=3, RescaleIntercept=7, **WINDOW
    )
    assert_twins(awkward, dataset(4095 - ramp(), **WINDOW))


def group(slope=None, centre=None):
    result = item()
    if slope:
        result.PixelValueTransformationSequence = [item(RescaleSlope=slope, RescaleIntercept=0)]
    if centre:
        result.FrameVOILUTSequence = [item(WindowCenter=centre, WindowWidth=1500)]
    return result


@pytest.mark.parametrize(
    ("shared", "index", "slope", "centre"),
    [
        (group(2, 2000), 0, 3, 3000),
        (group(2, 2000), 1, 2, 2500),
        (group(2, 2000), 2, 2, 2000),
        (group(), 2, 0.5, 1000),
    ],
)
def test_functional_groups_are_per_frame_then_shared_then_top_level(shared, index, slope, centre):
    enhanced = dataset(
        np.stack([ramp()] * 3),
        SOPClassUID=uid.EnhancedMRImageStorage,
        PerFrameFunctionalGroupsSequence=[group(3, 3000), group(centre=2500), group()],
        SharedFunctionalGroupsSequence=[shared],
        RescaleSlope=0.5,
        **WINDOW,
    )
    plain = dataset(ramp(), RescaleSlope=slope, WindowCenter=centre, WindowWidth=1500)
    assert_twins(enhanced, plain, index=index)


def test_enhanced_ct_is_in_hounsfield_units():
    rescale = item(RescaleSlope=1, RescaleIntercept=-1024, RescaleType="HU")
    enhanced = dataset(
        np.stack([HOUNSFIELD + 1024] * 2).astype(np.uint16),
        SOPClassUID=uid.EnhancedCTImageStorage,
        SharedFunctionalGroupsSequence=[item(PixelValueTransformationSequence=[rescale])],
    )
    assert_twins(enhanced, ct(HOUNSFIELD), index=1)


def test_the_first_of_several_windows_is_used():
    several = dataset(ramp(), WindowCenter=[1000, 3000], WindowWidth=[1500, 200])
    assert_twins(several, dataset(ramp(), **WINDOW))


@pytest.mark.parametrize("photometric", ["MONOCHROME2", "MONOCHROME1"])
@pytest.mark.parametrize(
    "declared",
    [
        {"PixelPaddingValue": ("SS", -30000)},
        {"PixelPaddingValue": ("US", 2**16 - 30000)},
        {"PixelPaddingValue": ("SS", -29000), "PixelPaddingRangeLimit": ("SS", -31000)},
    ],
)
def test_padding_is_left_out_of_the_range_and_black(declared, photometric):
    body = ramp(100, 900, np.int16)
    padded = np.pad(body, 8, constant_values=-30000)
    plain = display(dataset(body, PhotometricInterpretation=photometric))
    awkward = dataset(padded, PhotometricInterpretation=photometric, **declared)
    assert_twins(awkward, dataset(np.pad(plain, 8)))


def test_undeclared_padding_is_left_out_of_the_range():
    body = ramp(100, 900, np.int16)
    awkward = dataset(np.pad(body, 8, constant_values=-30000))
    assert_twins(awkward, dataset(np.pad(display(dataset(body)), 8)))


def test_the_preset_of_a_ct_decides_its_thumbnail_but_not_its_features():
    lung = ct(HOUNSFIELD, WindowCenter=-600, WindowWidth=1500)
    soft = ct(HOUNSFIELD, WindowCenter=40, WindowWidth=400)
    assert_near(features(lung), features(soft), 0)
    assert_near(display(soft), np.clip((HOUNSFIELD + 160) / 399, 0, 1) * 255)
    assert_near(display(lung), np.clip((HOUNSFIELD + 1350) / 1499, 0, 1) * 255)


def test_ct_features_do_not_depend_on_how_the_units_are_stored():
    direct = ct(HOUNSFIELD - 1024, RescaleIntercept=0)
    assert_twins(direct, ct(HOUNSFIELD))


@pytest.mark.parametrize("units", ["US", "H.U.", "UNSPECIFIED"])
def test_an_original_ct_is_in_hounsfield_units_whatever_it_calls_them(units):
    values, window = ramp(-1000, 1000, np.int16), {"WindowCenter": -600, "WindowWidth": 1500}
    assert_twins(
        ct(values, RescaleType=units, ImageType="ORIGINAL", **window), ct(values, **window)
    )


def test_decimal_commas():
    plain = encode(ct(ramp(-1000, 1000, np.int16), RescaleIntercept="-1024.0"))
    assert_twins(plain.replace(b"-1024.0", b"-1024,0"), plain)


def test_a_voi_lut_that_overstates_its_depth():
    entries = np.arange(4096) * 4
    awkward, plain = (dataset(ramp(), VOILUTSequence=[lut(entries, bits=n)]) for n in (16, 14))
    assert_twins(awkward, plain)


def test_ct_features_tell_lung_soft_tissue_and_bone_apart():
    air_lung_fat_water_liver_marrow_cortex = np.array([[-1000, -800, -100, 0, 60, 300, 1200]])
    greys = features(ct(air_lung_fat_water_liver_marrow_cortex))[0].astype(int)
    assert np.diff(greys).min() >= 15


@pytest.mark.parametrize(
    ("pixels", "attributes"),
    [
        (ramp(20, 200, np.uint8), {}),
        (ramp(20, 200, np.uint8), {"RescaleIntercept": -1024, "RescaleSlope": 1}),
        (ramp(), {}),
        (ramp(), {"RescaleIntercept": 0, "RescaleSlope": 1}),
        (ramp(), {"RescaleIntercept": -1024, "RescaleSlope": 1, "RescaleType": "MGML"}),
    ],
)
def test_an_image_labelled_ct_that_is_not_in_hounsfield_units(pixels, attributes):
    assert_twins(dataset(pixels, Modality="CT", **attributes), dataset(pixels), tolerance=1)


def test_eight_bits_without_a_window_are_shown_as_they_are():
    dim = ramp(30, 90, np.uint8)
    assert_near(features(dataset(dim)), dim, 0)


def test_one_hot_pixel_does_not_darken_the_rest():
    hot = ramp()
    hot[-1, -1] = 65535
    assert_twins(dataset(hot), dataset(ramp()))


def test_a_speck_between_the_samples_is_shown():
    pixels = np.zeros((600, 600), np.uint16)
    pixels[301, 301] = 5
    assert not frame(dataset(pixels)).blank
    assert display(dataset(pixels))[301, 301] == 255


@pytest.mark.parametrize("dtype", [np.uint32, np.int32, np.float32])
def test_wide_values(dtype):
    assert_twins(dataset(ramp(dtype=dtype)), dataset(ramp()))


def test_values_that_are_not_numbers_are_black():
    pixels = np.pad(ramp(dtype=np.float32), 2, constant_values=(np.nan, np.inf))
    assert_twins(dataset(pixels), dataset(np.pad(display(dataset(ramp())), 2)))


def test_blank_frames():
    flat = np.full((20, 20), 700, np.int16)
    assert frame(dataset(flat)).blank
    assert frame(dataset(np.pad(flat, 3), PixelPaddingValue=("SS", 0))).blank
    assert frame(dataset(flat, PixelPaddingValue=("SS", 700))).blank
    assert frame(dataset(np.full((9, 9, 3), (0, 0, 200), np.uint8), colour=True)).blank
    assert not frame(dataset(np.pad(flat, 3))).blank
