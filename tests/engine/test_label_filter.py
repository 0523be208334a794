"""Which labels an entry of `Filter.Labels` asks for."""

import pytest

from orthanc_cbir.engine.text.label_filter import LabelCondition


@pytest.mark.parametrize(
    ("entry", "label", "is_met"),
    [
        ("haemorrhage", "Hemorrhage", True),
        ("Intracranial haemorrhage", "Intracranial hemorrhage", True),
        ("gout\\extradural haematoma", "Epidural hematoma", True),
        ("gallstones", "Cholelithiasis", True),
        ("gallstones", "Gallstones", True),
        ("PE", "Pulmonary embolism", True),
        ("birads 4", "BI-RADS 4", True),
        ("rib fracture", "Fracture", False),
        ("no pneumothorax", "Pneumothorax", False),
        ("possible pneumonia", "Pneumonia", False),
        ("teaching pneumonia", "Pneumonia", False),
    ],
)
def test_a_synonym_of_the_whole_entry_finds_the_label(entry, label, is_met):
    assert LabelCondition.of(entry).is_met([label]) == is_met
