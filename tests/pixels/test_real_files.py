"""Files written by real devices and other toolkits."""

from pathlib import Path

import numpy as np
import pydicom.data
import pytest

from cbir_core.pixels import NotSearchable, PixelError, open_image
from tests.pixels.build import dataset, frame
from tests.shared import shared

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
PYDICOM = Path(pydicom.data.__file__).parent

# Files that pydicom keeps because they are broken or stripped.
BROKEN = {
    "JPEG2000-embedded-sequence-delimiter.dcm": "not valid JPEG 2000",
    "MR_truncated.dcm": "cut short",
    "chrJapMulti.dcm": "pixel data is missing",
    "chrJapMultiExplicitIR6.dcm": "pixel data is missing",
    "chrKoreanMulti.dcm": "pixel data is missing",
    "meta_missing_tsyntax.dcm": "Rows",
    "nested_priv_SQ.dcm": "Rows",
    "no_meta.dcm": "not DICOM",
}


def frames(path):
    with path.open("rb") as file:
        image = open_image(file)
        return [image.frame(index) for index in image.searchable_frames()]


def test_every_shared_file_gives_a_picture_with_contrast():
    root = shared("dicom")
    paths = [*root.glob("formats/*.dcm"), *root.glob("series/*/*.dcm")]
    skipped, dull = {}, []
    for path in paths:
        try:
            pictures = [f.for_features(64, 64) for f in frames(path) if not f.blank]
        except NotSearchable as error:
            skipped[path.name] = str(error)
        else:
            dull += [path.name for picture in pictures if np.ptp(picture) < 64]
    assert len(paths) > 150
    assert skipped == {"liver.dcm": "Segmentations are not searched"}
    assert dull == []


@pytest.mark.parametrize(
    "pattern",
    ["693_*", "MR2_*R", "US1_*R", "color-p?", "emri_small*", "gdcm-US-ALOKA-16*", "OBXXXX1A*"],
)
def test_one_image_in_several_encodings(pattern):
    firsts = [frames(path)[0] for path in shared("dicom/formats").glob(pattern + ".dcm")]
    assert len(firsts) > 1
    assert len({frame.digest for frame in firsts}) == 1
    assert len({frame.for_features(64, 64).tobytes() for frame in firsts}) == 1


def test_sharp_edges_with_half_extended_signs_are_not_taken_for_deeper_values():
    path = shared("dicom/formats/mlut_18.dcm")
    plain = dataset(pydicom.dcmread(path).pixel_array)
    assert frames(path)[0].digest == frame(plain).digest


def test_a_monochrome1_chest_has_dark_lungs():
    chest = frames(shared("dicom/formats/RG1_J2KI.dcm"))[0].for_features(10, 10).astype(int)
    assert chest[3, 3] < chest[8, 5] - 40


def test_every_file_of_pydicom_is_read_or_has_its_reason():
    directories = PYDICOM.glob("test_files/dicomdirtests/**/*")
    paths = {*PYDICOM.rglob("*.dcm"), *(p for p in directories if p.is_file())}
    paths = {path for path in paths if not path.name.startswith("README")}
    failed, read = {}, 0
    for path in paths:
        try:
            read += frames(path)[0].for_features(8, 8).shape[:2] == (8, 8)
        except NotSearchable as error:
            if "no pixel data" in str(error):
                assert "PixelData" not in pydicom.dcmread(path, force=True)
        except PixelError as error:
            failed[path.name] = str(error)
    assert read > 80
    assert failed.keys() == BROKEN.keys()
    assert all(reason in failed[name] for name, reason in BROKEN.items())
