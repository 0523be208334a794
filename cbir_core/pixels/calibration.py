"""Where a frame's pixel spacing holds, and so what a length in it means (PS3.3 10.7.1)."""

from enum import StrEnum

from pydicom import Dataset, uid

from . import tags
from .geometry import frame_numbers, pixel_spacing, plane_of
from .ultrasound import scan_spacing

_PROJECTIONS = ("CR", "DX", "MG", "XA", "RF", "RG", "IO", "PX")
_TO_SCALE = ("CT", "MR", "PT", "NM", "SM", "OPT")


class Calibration(StrEnum):
    PATIENT = "Patient"
    SCAN_AREA = "ScanArea"
    """In the patient, but only within an ultrasound's scan."""
    CORRECTED = "Corrected"
    """A projection, corrected for its magnification at one depth."""
    DETECTOR = "Detector"
    """On the detector or the film, where everything is larger than life."""
    UNKNOWN = "Unknown"
    """Nothing vouches for it. Programs that convert pictures often make a spacing up."""


def calibration_of(header: Dataset, index: int) -> Calibration | None:
    """What `pixel_spacing` measures, or None if there is no spacing."""
    if (spacing := pixel_spacing(header, index)) is None:
        return None
    sides, modality = list(spacing), tags.code(header, "Modality")
    if sides == scan_spacing(header):
        return Calibration.SCAN_AREA
    uncorrected = [
        frame_numbers(header, index, "FramePixelDataPropertiesSequence", keyword)
        for keyword in ("ImagerPixelSpacing", "NominalScannedPixelSpacing")
    ]
    if sides in uncorrected:
        return Calibration.DETECTOR
    if any(len(each) == 2 and min(each) > 0 for each in uncorrected):
        is_smaller = any(each and 0 < 1.001 * sides[0] < each[0] for each in uncorrected)
        return Calibration.CORRECTED if is_smaller else Calibration.DETECTOR
    if modality in _PROJECTIONS:
        is_stated = tags.code(header, "PixelSpacingCalibrationType")
        return Calibration.CORRECTED if is_stated else Calibration.DETECTOR
    is_capture = tags.text(header, "SOPClassUID").startswith(uid.SecondaryCaptureImageStorage)
    if plane_of(header, index) or (modality in _TO_SCALE and not is_capture):
        return Calibration.PATIENT
    return Calibration.UNKNOWN
