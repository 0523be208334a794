import numpy as np
import pytest

from orthanc_cbir.cli.images.pictures import picture_to_dataset

PIXELS = np.arange(15, dtype=np.uint8).reshape(3, 5)


@pytest.mark.parametrize("patient", ["x" * 80, "é" * 40, "a\\b", "two\nlines"])
def test_any_patient_gives_a_valid_and_distinct_id(patient):
    first, second = (
        picture_to_dataset(PIXELS, collection="c", name="n", patient=patient + ending).PatientID
        for ending in "12"
    )
    assert first != second
    assert len(first.encode()) <= 64
    assert first.isprintable()


def test_uids_are_valid_and_distinct():
    dataset = picture_to_dataset(PIXELS, collection="c", name="n")
    uids = {dataset.StudyInstanceUID, dataset.SeriesInstanceUID, dataset.SOPInstanceUID}
    assert len(uids) == 3
    assert all(uid.is_valid for uid in uids)
