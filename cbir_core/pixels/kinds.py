"""Which DICOM objects are pictures to search, and which of their frames."""

import re

from pydicom import Dataset

from . import slides, tags
from .localisers import LOCALISER, is_localiser_file

MAX_VOLUME_FRAMES = 1024
MAX_LOOP_FRAMES = 8

VIDEO = "Video is not searched"
_REPORT = "Structured reports and key object selections are not pictures"
_DOCUMENT = "Documents, such as PDFs, and 3D models are not pictures"
_PRESENTATION = "Presentation states are not pictures"
_RADIOTHERAPY = "Radiotherapy objects are not searched"
_SEGMENTATION = "Segmentations are not searched"
_REGISTRATION = "Registrations and fiducials are not pictures"
_WAVEFORM = "Waveforms are not pictures"
_MEASUREMENT = "Measurements and annotations are not pictures"
_FOR_PROCESSING = "Images for processing are raw detector data, and are not searched"

_STORAGE = "1.2.840.10008.5.1.4.1.1."
_WHOLE_SLIDE = _STORAGE + "77.1.6"

# PS3.4 B.5. An entry covers the classes numbered below it, and the longest match decides.
# The video classes are absent: the transfer syntax says whether their frames can be decoded.
_CLASS_REASONS = {
    "1.2.840.10008.1.3.10": "A DICOMDIR is a list of files, not a picture",
    # Radiographs, mammograms, intra-oral images, breast projections and intravascular OCT.
    **{_STORAGE + n: _FOR_PROCESSING for n in ("1.1.1", "1.2.1", "1.3.1", "13.1.5", "14.2")},
    _STORAGE + "4.2": "MR spectroscopy is not a picture",
    _STORAGE + "8": "Standalone overlays are not searched",
    _STORAGE + "9": _WAVEFORM,
    _STORAGE + "11": _PRESENTATION,
    _STORAGE + "66": "Raw data is not a picture",
    _STORAGE + "66.1": _REGISTRATION,
    _STORAGE + "66.2": _REGISTRATION,
    _STORAGE + "66.3": _REGISTRATION,
    _STORAGE + "66.4": _SEGMENTATION,
    _STORAGE + "66.5": _SEGMENTATION,
    _STORAGE + "66.6": "Tractography results are not pictures",
    _STORAGE + "66.7": _SEGMENTATION,
    _STORAGE + "66.8": _SEGMENTATION,
    _STORAGE + "67": "Real-world value maps are not pictures",
    _STORAGE + "68": "Surface scans are not pictures",
    _STORAGE + "78": _MEASUREMENT,
    _STORAGE + "79": _REPORT,
    _STORAGE + "80": _MEASUREMENT,
    _STORAGE + "88": _REPORT,
    _STORAGE + "91": _MEASUREMENT,
    _STORAGE + "104": _DOCUMENT,
    _STORAGE + "131": _PRESENTATION,
    _STORAGE + "200": "Procedure protocols are not pictures",
    _STORAGE + "481": _RADIOTHERAPY,
    "1.2.840.10008.5.1.4.34": _RADIOTHERAPY,
}

# The same things, when they come as a secondary capture or under a private class.
_MODALITY_REASONS = {
    "SR": _REPORT,
    "KO": _REPORT,
    "DOC": "Documents are not searched",
    "PR": _PRESENTATION,
    "SEG": _SEGMENTATION,
    "ECG": "Electrocardiograms are not searched",
    **dict.fromkeys(("RTDOSE", "RTIMAGE", "RTPLAN", "RTRECORD", "RTSTRUCT"), _RADIOTHERAPY),
}

# Enhanced and legacy converted CT, MR and PET; 3D ultrasound, X-ray and OCT; parametric maps.
_VOLUME_CLASSES = {
    _STORAGE + suffix
    for suffix in (
        *("2.1", "2.2", "4.1", "4.3", "4.4", "128.1", "130"),
        *("6.2", "13.1.1", "13.1.2", "77.1.5.4", "30"),
    )
}

# Dose screens have no standard Image Type, so scanners say it in the Series Description.
# "Low dose screening" is a diagnostic series.
_DOSE_NAME = re.compile(
    r"(?<!LOW)(?<!LOW.)DOSE.?(REPORT|INFO|RECORD|SUMMARY|SCREEN(?!ING)|SHEET)|^PATIENT.?PROTOCOL$"
)
_DOSE_TYPES = {"DOSE_INFO", "DOSE REPORT", "DOSE_REPORT", "CT_SOM5 PROT"}


def unsearchable_class(sop_class_uid: str) -> str | None:
    """The reason to skip that follows from the SOP class alone, if there is one."""
    uid = sop_class_uid.strip(" \0")
    while uid and uid not in _CLASS_REASONS:
        uid = uid.rpartition(".")[0]
    return _CLASS_REASONS.get(uid)


def sop_class(header: Dataset) -> str:
    meta = header.file_meta
    return tags.text(header, "SOPClassUID") or tags.text(meta, "MediaStorageSOPClassUID")


def is_video(transfer_syntax: str) -> bool:
    """MPEG-2, H.264 and HEVC, fragmentable or not (PS3.5 8.2.5 to 8.2.11)."""
    return bool(re.fullmatch(r"1\.2\.840\.10008\.1\.2\.4\.10[0-8](\.1)?", transfer_syntax))


def skip_reason(header: Dataset, frame_count: int) -> str | None:
    """Why this kind of object is not searched, if it is not."""
    modality = tags.code(header, "Modality")
    if reason := unsearchable_class(sop_class(header)) or _MODALITY_REASONS.get(modality):
        return reason
    if sop_class(header) == _WHOLE_SLIDE:
        return _slide_reason(header, frame_count)
    image_type = _image_type(header)
    description = tags.code(header, "SeriesDescription")
    if image_type & _DOSE_TYPES or _DOSE_NAME.search(description):
        return "Dose screens are not searched"
    if tags.code(header, "PresentationIntentType") == "FOR PROCESSING":
        return _FOR_PROCESSING
    if is_localiser_file(header, frame_count):
        return LOCALISER
    return None


def sample_frames(header: Dataset, frame_count: int) -> list[int]:
    """The middle frame of each of a bounded number of equal stretches."""
    if is_whole_slide(header):
        return [0]
    count = min(frame_count, MAX_VOLUME_FRAMES if _is_volume(header) else MAX_LOOP_FRAMES)
    return [(2 * step + 1) * frame_count // (2 * count) for step in range(count)]


def is_whole_slide(header: Dataset) -> bool:
    """Whether its first frame stands for all its tiles, put together."""
    return sop_class(header) == _WHOLE_SLIDE and slides.is_small_level(header)


def _slide_reason(header: Dataset, frame_count: int) -> str | None:
    """Of a slide's flavours (PS3.3 C.8.12.4.1.1), the thumbnail and levels show just the tissue."""
    flavours = _image_type(header)
    if flavours & {"LABEL", "OVERVIEW"} or tags.code(header, "SpecimenLabelInImage") == "YES":
        return "Slide labels, and overviews that may show the label, are not searched"
    if not (is_whole_slide(header) or ("THUMBNAIL" in flavours and frame_count <= 1)):
        return "Whole-slide tiles are not searched, only the slide's thumbnail and small levels"
    return None


def _is_volume(header: Dataset) -> bool:
    return (
        sop_class(header) in _VOLUME_CLASSES
        or "RECON TOMO" in _image_type(header)
        or (
            tags.code(header, "Modality") in ("CT", "MR", "PT")
            and "PerFrameFunctionalGroupsSequence" in header
        )
    )


def _image_type(header: Dataset) -> set[str]:
    return {value.upper() for value in tags.texts(header, "ImageType")}
