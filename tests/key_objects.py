"""Key Object Selection notes, as viewers write them."""

import highdicom
from pydicom.sr.codedict import codes
from pydicom.uid import generate_uid

OF_INTEREST, REJECTED = codes.DCM.OfInterest, codes.DCM.RejectedForQualityReasons
MANIFEST = codes.DCM.Manifest


def key_object_note(images, title=OF_INTEREST, description=None):
    for tag in (
        "PatientName",
        "PatientBirthDate",
        "PatientSex",
        "ReferringPhysicianName",
        "AccessionNumber",
        "StudyID",
        "StudyDate",
        "StudyTime",
    ):
        images[0].setdefault(tag, "")
    content = highdicom.ko.KeyObjectSelection(title, images, description=description)
    return highdicom.ko.KeyObjectSelectionDocument(
        images, content, generate_uid(), 99, generate_uid(), 1, "Tests"
    )
