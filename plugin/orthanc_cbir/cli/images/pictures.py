"""Turns a picture into a Secondary Capture image (PS3.3 A.8.1)."""

import hashlib
import re

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import UID, ExplicitVRLittleEndian, SecondaryCaptureImageStorage

from orthanc_cbir.cli.errors import CommandError

# PS3.5 6.2: the limits of the value representations US and LO.
_LARGEST_SIDE = 65535
_LONGEST_ID = 64

# Type 2: required, but may be empty.
_UNKNOWN = (
    "AccessionNumber",
    "Laterality",
    "PatientBirthDate",
    "PatientOrientation",
    "PatientSex",
    "ReferringPhysicianName",
    "StudyDate",
    "StudyID",
    "StudyTime",
)


def picture_to_dataset(
    pixels: NDArray[np.uint8 | np.uint16],
    *,
    collection: str,
    name: str,
    patient: str = "",
    modality: str = "",
) -> Dataset:
    """A study of one image, from pixels of shape (h, w) or (h, w, 3).

    `collection` is the name of the imported folder and `name` the picture's path within it. Paths
    often give the class away, so `name` only enters a digest. Equal arguments give equal UIDs.
    """
    modality = modality or "OT"
    if max(pixels.shape) > _LARGEST_SIDE:
        raise CommandError(f"DICOM holds at most {_LARGEST_SIDE} pixels a side.")
    content = hashlib.sha256(pixels.tobytes()).hexdigest()
    identity = _digest(collection, name, patient, modality, pixels.shape, content)

    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.SpecificCharacterSet = "ISO_IR 192"
    dataset.SOPClassUID = SecondaryCaptureImageStorage
    dataset.StudyInstanceUID = _uid(identity, "study")
    dataset.SeriesInstanceUID = _uid(identity, "series")
    dataset.SOPInstanceUID = _uid(identity, "instance")
    dataset.PatientID = _patient_id(f"{collection}-{patient or identity[:12]}")
    dataset.PatientName = re.sub(r"[\^=]", " ", dataset.PatientID)
    dataset.Modality = modality
    dataset.ConversionType = "WSD"
    dataset.SeriesNumber = 1
    dataset.InstanceNumber = 1
    for keyword in _UNKNOWN:
        setattr(dataset, keyword, "")
    dataset.set_pixel_data(
        pixels,
        photometric_interpretation="RGB" if pixels.ndim == 3 else "MONOCHROME2",
        bits_stored=8 * pixels.itemsize,
        generate_instance_uid=False,
    )
    return dataset


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def _uid(identity: str, level: str) -> UID:
    """PS3.5 B.2: under the root 2.25, a UID is a 128-bit number."""
    return UID(f"2.25.{int(_digest(identity, level)[:32], 16)}")


def _patient_id(wanted: str) -> str:
    """`wanted` if DICOM can hold it, or else what it can hold, kept distinct by a digest."""
    allowed = "".join(char for char in wanted if char.isprintable() and char != "\\")
    if allowed == wanted and len(wanted.encode()) <= _LONGEST_ID:
        return wanted
    suffix = f"-{_digest(wanted)[:12]}"
    return allowed.encode()[: _LONGEST_ID - len(suffix)].decode(errors="ignore") + suffix
