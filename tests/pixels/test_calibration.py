"""A length is called the patient's only where the tags vouch for that."""

import pytest
from pydicom import uid

from tests.pixels.build import COLUMNS, ROWS, dataset, frame, item, ramp

SPACING = {"PixelSpacing": [0.5, 0.5]}
AXIAL = {"ImagePositionPatient": [0, 0, 0], "ImageOrientationPatient": [1, 0, 0, 0, 1, 0]}
SCAN = item(
    RegionSpatialFormat=1,
    RegionLocationMinX0=0,
    RegionLocationMinY0=0,
    RegionLocationMaxX1=COLUMNS - 1,
    RegionLocationMaxY1=ROWS // 2,
    PhysicalUnitsXDirection=3,
    PhysicalUnitsYDirection=3,
    PhysicalDeltaX=0.01,
    PhysicalDeltaY=0.01,
)


@pytest.mark.parametrize(
    ("modality", "tags", "calibration"),
    [
        ("CT", {}, None),
        ("CT", SPACING | {"SOPClassUID": uid.CTImageStorage}, "Patient"),
        ("OT", SPACING | AXIAL, "Patient"),
        ("CT", SPACING, "Unknown"),
        ("US", SPACING, "Unknown"),
        ("US", {"SequenceOfUltrasoundRegions": [SCAN]}, "ScanArea"),
        ("CR", SPACING, "Detector"),
        ("DX", {"ImagerPixelSpacing": [0.5, 0.5]}, "Detector"),
        ("DX", SPACING | {"ImagerPixelSpacing": [0.5, 0.5]}, "Detector"),
        ("DX", SPACING | {"ImagerPixelSpacing": [0.5001, 0.5001]}, "Detector"),
        ("OT", {"NominalScannedPixelSpacing": [0.5, 0.5]}, "Detector"),
        ("DX", SPACING | {"ImagerPixelSpacing": [0.6, 0.6]}, "Corrected"),
        ("CR", SPACING | {"PixelSpacingCalibrationType": "FIDUCIAL"}, "Corrected"),
        (
            "MG",
            {"ImagerPixelSpacing": [0.1, 0.1], "EstimatedRadiographicMagnificationFactor": 1.5},
            "Corrected",
        ),
    ],
)
def test_what_a_spacing_measures(modality, tags, calibration):
    assert frame(dataset(ramp(), Modality=modality, **tags)).calibration == calibration
