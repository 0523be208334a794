"""The routes that the page's viewers draw from."""

import json
import zlib

import cv2
import numpy as np
import pytest
from pydicom import uid

from cbir_core.pixels.framing import Box
from cbir_core.pixels.geometry import anatomical_order, plane_from
from orthanc_cbir.engine.api.slices import middle_of_longest_run
from orthanc_cbir.engine.workers import decoding
from tests.pacs import Pacs, every_version
from tests.pixels.build import colours, dataset, encode, item, lut, ramp
from tests.scenes import picture, scene, series, upload

AXIAL, SAGITTAL, CORONAL = [1, 0, 0, 0, 1, 0], [0, 1, 0, 0, 0, -1], [1, 0, 0, 0, 0, -1]

# A guest may read all but what is numbered 2, and nothing of a study that is described as closed.
FILTER = """
function IncomingHttpRequestFilter(method, uri, ip, username)
  if username == 'root' or not string.match(uri, '^/%a+/%x+%-[%x-]+$') then return true end
  local tags = ParseJson(RestApiGet(uri)).MainDicomTags
  return tags.InstanceNumber ~= '2' and tags.StudyDescription ~= 'closed'
end
"""


def unpacked(content):
    """The heading, and the modality values with NaN for padding."""
    end = 4 + int.from_bytes(content[:4], "little")
    heading = json.loads(content[4:end])
    planes = np.frombuffer(zlib.decompress(content[end:]), np.uint8)
    planes = planes.reshape(-1, heading["Rows"], heading["Columns"])
    if heading["Colour"]:
        return heading, np.dstack(planes)
    levels = planes[0] + 256.0 * planes[1]
    return heading, np.where(levels, levels * heading["Slope"] + heading["Intercept"], np.nan)


def values_of(source, side=4096):
    return unpacked(*decoding.values(encode(source), 0, side))


@pytest.mark.parametrize(("slope", "intercept"), [(1, -1024), (0.25, 3), (-2, 100)])
def test_whole_numbers_arrive_exactly(slope, intercept):
    stored = ramp(-2000, 30000, np.int16)
    _, values = values_of(dataset(stored, RescaleSlope=slope, RescaleIntercept=intercept))
    assert np.array_equal(values, stored * float(slope) + intercept)


@pytest.mark.parametrize("stored", [ramp(0, 65535), ramp(0, 4000, np.float32) / 1e6])
def test_other_values_arrive_within_one_level(stored):
    heading, values = values_of(dataset(stored))
    assert heading["Slope"] < 1.001 * stored.max() / 65534
    assert np.abs(values - stored).max() <= heading["Slope"]


def test_padding_and_a_flat_frame():
    stored = np.full((8, 8), 7, np.int16)
    stored[0] = -2000
    _, values = values_of(dataset(stored, PixelPaddingValue=("SS", -2000)))
    assert np.isnan(values[0]).all() and (values[1:] == 7).all()


def test_how_to_show_a_frame_comes_with_it():
    source = dataset(
        ramp(),
        PhotometricInterpretation="MONOCHROME1",
        WindowCenter=2000,
        WindowWidth=3000,
        VOILUTFunction="SIGMOID",
        PixelSpacing=[0.5, 0.25],
        PatientOrientation=["R", "FP"],
    )
    heading, values = values_of(source, 32)
    told = ["Inverted", "Sigmoid", "WindowCenter", "WindowWidth", "PixelAspect"]
    assert [heading[key] for key in told] == [True, True, 2000, 3000, 2]
    assert values.shape == (24, 32)
    told = ["PixelSpacing", "Orientation", "SearchedPart"]
    assert [heading[key] for key in told] == [[1, 0.5], ["R", "FP"], [0, 0, 1, 1]]
    [jpeg] = decoding.thumbnail(encode(source), 0, 48)
    assert cv2.imdecode(np.frombuffer(jpeg, np.uint8), 0).shape == (48, 32)


@pytest.mark.parametrize(
    ("around", "rows", "columns"),
    [
        (Box(0.5, 0.5, 0.04, 0.01), slice(960, 1060), slice(470, 570)),
        (Box(0.999, 0, 0.001, 0.001), slice(0, 56), slice(944, 1000)),
        (Box(0, 0.9, 0.5, 0.1), slice(750, 2000), slice(0, 1000)),
    ],
)
def test_a_close_up_has_the_stored_pixels_and_the_window_of_the_whole(around, rows, columns):
    stored = np.random.default_rng(0).integers(0, 999, (2000, 1000), np.uint16)
    stored[100:300] += 3000
    source = dataset(stored, PixelSpacing=[0.1, 0.1])
    heading, values = unpacked(*decoding.values(encode(source), 0, 2048, around))
    assert np.array_equal(values, stored[rows, columns])
    assert Box(*heading["Part"]).slices(*stored.shape) == (rows, columns)
    assert heading["PixelSpacing"] == pytest.approx([0.1, 0.1])
    assert heading["WindowWidth"] == values_of(source, 64)[0]["WindowWidth"]


def test_a_close_up_of_oblong_colour_pixels_is_square_on_the_screen():
    pixels = np.random.default_rng(0).integers(0, 255, (100, 200, 3), np.uint8)
    source = encode(dataset(pixels, colour=True, PixelSpacing=[2, 1]))
    _, values = unpacked(*decoding.values(source, 0, 512, Box(0.4, 0.4, 0.2, 0.2)))
    assert np.array_equal(values, pixels[25:75, 50:150])


def test_a_voi_table_becomes_a_curve():
    table = lut(np.linspace(0, 255, 4001) ** 2)
    heading, _ = values_of(dataset(ramp(), VOILUTSequence=[table]))
    assert (heading["WindowCenter"], heading["WindowWidth"]) == (2000, 4000)
    assert heading["Curve"][512] == pytest.approx(64, abs=1)


def test_colour():
    assert np.array_equal(values_of(dataset(colours(), colour=True))[1], colours())


@pytest.mark.parametrize(
    ("planes", "order"),
    [
        ([([0, 0, z], AXIAL) for z in (0, 10, 5)], [1, 2, 0]),
        ([([x, 0, 0], SAGITTAL) for x in (0, 10, -5)], [2, 0, 1]),
        ([([0, y, 0], CORONAL) for y in (10, 0, 5)], [1, 2, 0]),
        ([([0, 0, z], AXIAL) for z in (0, 0, 5, 5)], [2, 0, 3, 1]),
        ([([0, 0, 0], AXIAL), ([0, 0, 0], CORONAL), ([0, 0, 5], AXIAL)], [2, 0, 1]),
        (
            [([], []), (["x", 0, 0], AXIAL), ([0, 0, 9], [0] * 6), (["nan"] * 3, AXIAL)],
            [0, 1, 2, 3],
        ),
    ],
    ids=["axial", "sagittal", "coronal", "two phases", "with a localiser", "unsound"],
)
def test_anatomical_order(planes, order):
    assert anatomical_order([plane_from(*plane) for plane in planes]) == order


@pytest.mark.parametrize(
    ("planes", "start"),
    [
        ([], 0),
        ([([], [])] * 5, 2),
        ([([0, 0, -z], AXIAL) for z in range(5)] * 2, 2),
        ([([0, 0, 0], CORONAL), *(([0, 0, -z], AXIAL) for z in range(3))], 2),
    ],
)
def test_a_series_opens_in_the_middle_of_its_longest_run(planes, start):
    assert middle_of_longest_run([plane_from(*plane) for plane in planes]) == start


def test_slices_follow_the_patient_and_not_their_numbers(pacs):
    sources = series([picture("rings", n) for n in range(3)], ImageOrientationPatient=AXIAL)
    for source, height in zip(sources, (0, 10, 5), strict=True):
        source.ImagePositionPatient = [0, 0, height]
    stored = [pacs.store(source) for source in sources]
    stack = pacs.get(f"/series/{stored[0]['ParentSeries']}/cbir/slices")
    assert [each["Instance"] for each in stack["Slices"]] == [stored[n]["ID"] for n in (1, 2, 0)]
    assert [each["DepthMm"] for each in stack["Slices"]] == [-10, -5, 0]
    assert stack["Runs"] == [{"First": 0, "Count": 3, "Normal": [0, 0, -1]}]
    assert stack["Study"] == stored[0]["ParentStudy"]
    assert pacs.get(f"/instances/{stored[2]['ID']}/cbir/slices") == stack


@every_version
def test_frames_are_ordered_and_served(pacs):
    pixels = np.stack([ramp(n, 4000) for n in range(3)])
    source = scene(
        pixels=pixels,
        Modality="MR",
        SOPClassUID=uid.EnhancedMRImageStorage,
        SharedFunctionalGroupsSequence=[
            item(PlaneOrientationSequence=[item(ImageOrientationPatient=AXIAL)])
        ],
        PerFrameFunctionalGroupsSequence=[
            item(PlanePositionSequence=[item(ImagePositionPatient=[0, 0, z])]) for z in (0, 10, 5)
        ],
    )
    route = f"/instances/{pacs.store(source)['ID']}/cbir"
    assert [each["Frame"] for each in pacs.get(f"{route}/slices")["Slices"]] == [1, 2, 0]
    content = pacs.http.get(f"{route}/values?frame=2").content
    assert np.array_equal(unpacked(content)[1], pixels[2])
    outside = pacs.http.post("/cbir/values", json=upload(encode(source)) | {"Frame": 2})
    assert outside.content == content

    for response, error in [
        (pacs.http.get(f"{route}/values?frame=3"), "NoPicture"),
        (pacs.http.get(f"{route}/values?size=5000"), "BadRequest"),
        *(
            (pacs.http.get(f"{route}/values?around={around}"), "BadRequest")
            for around in ("0,0,1", "a,0,1,1", "0,0,0,1", "1,0,1,1", "nan,0,1,1")
        ),
        (pacs.http.post("/cbir/values", json=upload(b"a letter")), "NoPicture"),
        (pacs.http.post("/cbir/values", json={"Image": "é"}), "BadRequest"),
        (pacs.http.get("/series/absent/cbir/slices"), "UnknownResource"),
    ]:
        assert response.json()["Error"] == error


def test_a_caller_sees_only_what_orthanc_would_show_them(tmp_path, weights):
    (tmp_path / "filter.lua").write_text(FILTER)
    settings = {
        "AuthenticationEnabled": True,
        "RegisteredUsers": {"root": "r", "guest": "g"},
        "LuaScripts": ["filter.lua"],
        "Cbir": {"FilterIgnoresAddress": True},
    }
    with (
        Pacs(tmp_path, login=("root", "r"), **settings) as pacs,
        pacs.client(("guest", "g")) as guest,
    ):
        first, second = map(pacs.store, series([picture("rings", n) for n in range(2)]))
        closed = pacs.store(scene(StudyDescription="closed"))
        pacs.settled()
        listed = guest.get(f"/series/{first['ParentSeries']}/cbir/slices").json()["Slices"]
        assert listed == [{"Instance": first["ID"], "Frame": 0, "DepthMm": None}]
        for route in [
            f"/instances/{second['ID']}/cbir/values",
            f"/instances/{closed['ID']}/cbir/values",
            f"/instances/{closed['ID']}/cbir/slices",
            f"/series/{closed['ParentSeries']}/cbir/slices",
        ]:
            assert (pacs.http.get(route).status_code, guest.get(route).status_code) == (200, 404)
