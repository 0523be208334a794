"""The header values that searches filter on."""

import datetime

import pytest

from cbir_core.pixels import Facts, facts_of
from tests.pixels.build import dataset, item, opened

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_values_are_normalised():
    source = dataset(
        Modality="ct",
        BodyPartExamined=" Chest ",
        PatientSex="f",
        StudyDate="20200229",
        PatientAge="061Y",
        IssuerOfPatientID="North wing",
    )
    expected = Facts("CT", "CHEST", "F", datetime.date(2020, 2, 29), 61, "North wing")
    assert facts_of(opened(source).header) == expected


def test_absent_and_invalid_values_are_missing():
    invalid = item(Modality=("OB", b"\1\2"), PatientSex="?", StudyDate="20210229", PatientAge="old")
    assert facts_of(None) == facts_of(item()) == facts_of(invalid) == Facts()


@pytest.mark.parametrize(
    ("birth", "study", "stated", "age"),
    [
        ("19800615", "20200614", "099Y", 39),
        ("19800615", "20200615", "099Y", 40),
        ("1980.06.15", "2020.06.15", "", 40),
        ("20200101", "20200615", "099Y", 0),
        ("20300101", "20200615", "007Y", 7),
        ("18000101", "20200615", "", None),
        ("19800615", "", "030M", 2),
        ("", "", "010W", 0),
        ("", "", "400D", 1),
        ("", "", "45Y", 45),
        ("", "", "999Y", None),
    ],
)
def test_age(birth, study, stated, age):
    assert facts_of(item(PatientBirthDate=birth, StudyDate=study, PatientAge=stated)).age == age
