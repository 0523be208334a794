"""The header values that searches filter on."""

import datetime

import pytest

from cbir_core.pixels import Facts, facts_of
from cbir_core.pixels.facts import anatomical_plane
from cbir_core.pixels.weighting import weighting_of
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


@pytest.mark.parametrize(
    ("axes", "plane"),
    [
        ([1, 0, 0, 0, 0.87, -0.5], "Axial"),
        ([-1, 0, 0, 0, -1, 0], "Axial"),
        ([1, 0, 0, 0, 0, -1], "Coronal"),
        ([0, 0, -1, 0, 1, 0], "Sagittal"),
        ([1, 0, 0, 0, 0.707, -0.707], None),
        ([0, 0, 0, 0, 0, 0], None),
        (None, None),
    ],
)
def test_plane(axes, plane):
    found = anatomical_plane(item(ImageOrientationPatient=axes), 0)
    assert (found and found.value) == plane


def timed(sequence, repetition, echo, inversion=None):
    times = {"RepetitionTime": repetition, "EchoTime": echo, "InversionTime": inversion}
    return {"ScanningSequence": sequence.split(), **times}


@pytest.mark.parametrize(
    ("name", "others", "weighting"),
    [
        ("t1_mprage_sag_p2", {}, "T1"),
        ("sT1W_3D_TFE", {}, "T1"),
        ("Ax 3DT1 +C", {}, "T1"),
        ("Sag T1 FLAIR", {}, "T1"),
        ("t1_tirm_tra_dark-fluid", {}, "T1"),
        ("Ax T2 FLAIR", {}, "FLAIR"),
        ("t2_tirm_tra_dark-fluid", {}, "FLAIR"),
        ("t2_tirm_cor", timed("SE IR", 4000, 60, 160), "STIR"),
        ("Survey whole body STIR", {}, "STIR"),
        ("ep2d_diff_3scan_trace", {}, "DWI"),
        ("ep2d_diff_3scan_trace_ADC", {}, "ADC"),
        ("DWI b1000", {"ImageType": ["DERIVED", "PRIMARY", "DIFFUSION", "ADC"]}, "ADC"),
        ("DTI_FA", {}, None),
        ("T1 map", {}, None),
        ("t2_swi_tra", {}, "SWI"),
        ("Ax T2* GRE", {}, "T2Star"),
        ("pd_tse_fs_cor", {}, "PD"),
        ("PD+T2", timed("SE", 3000, 15), "PD"),
        ("PD+T2", timed("SE", 3000, 100), "T2"),
        ("Spine T1-T12 sag", timed("SE", 3500, 110), "T2"),
        ("Ax T2 C7-T1", {}, "T2"),
        ("Ax T2 T1-T2", {}, "T2"),
        ("PDW_TSE_SPAIR", {}, "PD"),
        ("SAG DP FS", {}, "PD"),
        ("AxT1FLAIR", {}, "T1"),
        ("Sag FLAIR", timed("SE IR", 2200, 24, 860), "T1"),
        ("SagT2", {}, "T2"),
        ("t2_me2d_tra", {}, "T2Star"),
        ("t1_vibe_fa15", {}, "T1"),
        ("Ax T2 ASPIR", timed("SE IR", 5000, 85, 110), "T2"),
        ("Exponential Apparent Diffusion Coefficient", {}, None),
        ("Ax T11", {}, None),
        ("Brain 3T", {}, None),
        ("", {"AcquisitionContrast": "T2", **timed("IR", 11000, 125, 2800)}, "FLAIR"),
        ("", {"AcquisitionContrast": "PROTON_DENSITY"}, "PD"),
        ("", {"DiffusionBValue": 800.0}, "DWI"),
        ("", timed("SE", 550, 12), "T1"),
        ("", timed("GR IR", 2300, 3, 900), "T1"),
        ("", timed("GR", 4, 2), None),
        ("", timed("EP SE", 3000, 90), None),
        ("T2 vertebra", {"Modality": "CT"}, None),
    ],
)
def test_weighting(name, others, weighting):
    found = weighting_of(item(**{"Modality": "MR", "SeriesDescription": name, **others}), 0)
    assert (found and found.value) == weighting


def test_the_frames_of_an_enhanced_image_each_have_their_own():
    def frame(contrast, axes):
        return item(
            MRImageFrameTypeSequence=[item(AcquisitionContrast=contrast)],
            PlaneOrientationSequence=[item(ImageOrientationPatient=axes)],
        )

    frames = [frame("T1", [1, 0, 0, 0, 1, 0]), frame("T2", [1, 0, 0, 0, 0, -1])]
    header = item(Modality="MR", PerFrameFunctionalGroupsSequence=frames)
    found = [(anatomical_plane(header, n).value, weighting_of(header, n).value) for n in (0, 1)]
    assert found == [("Axial", "T1"), ("Coronal", "T2")]
