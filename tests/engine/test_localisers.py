"""Which series are localisers, in whatever order their images arrive."""

import math
import random

import numpy as np
import pytest
from pydicom import uid

from cbir_core.pixels import NotSearchable
from cbir_core.pixels.geometry import plane_from
from cbir_core.pixels.localisers import is_localiser_file, is_localiser_series
from orthanc_cbir.engine.indexing.queue import State
from tests.pixels.build import dataset, item, opened, ramp

AXIAL, CORONAL, SAGITTAL = [1, 0, 0, 0, 1, 0], [1, 0, 0, 0, 0, -1], [0, 1, 0, 0, 0, -1]
THREE_PLANES = [AXIAL, CORONAL, SAGITTAL]


def turned(degrees):
    return round(math.cos(math.radians(degrees)), 5), round(math.sin(math.radians(degrees)), 5)


RADIAL = [[*turned(angle), 0, 0, 0, -1] for angle in range(0, 180, 15)]
DISCS = [[1, 0, 0, 0, *turned(angle)] for angle in (-8, 0, 9, 18, 35) for _ in range(3)]


def judged(modality, name, orientations):
    return is_localiser_series(modality, name, [plane_from([0] * 3, o) for o in orientations])


@pytest.mark.parametrize(
    "name",
    [
        *("Loc (Right)", "localizer_tra", "3-Plane Loc", "3plloc", "t2_haste_localiser", "scout2"),
        *("SURVEY", "Topogramm 0.6 T20f", "Übersicht", "Localizador", "Repérage", "Localizzatore"),
        *("Топограмма", "定位像"),
    ],
)
def test_a_name_counts_only_for_a_few_images(name):
    assert judged("MR", name, [[]]) and judged("CT", name, [CORONAL])
    assert judged("MR", name, THREE_PLANES * 15)
    assert not judged("MR", name, [AXIAL] * 10) and not judged("CT", name, [AXIAL] * 5)


@pytest.mark.parametrize(
    ("modality", "name", "orientations", "expected"),
    [
        ("MR", "", THREE_PLANES, True),
        ("MR", "fl2d", [*THREE_PLANES, SAGITTAL, SAGITTAL], True),
        ("CT", "2.0", [CORONAL, SAGITTAL], True),
        ("MR", "Survey whole body STIR", [CORONAL] * 3, False),
        ("CT", "Skeletal survey", [AXIAL], False),
        ("MR", "AX T2 post scout", [AXIAL], False),
        ("MR", "Local recurrence, block 2", [AXIAL], False),
        ("MR", "", RADIAL, False),
        ("MR", "", [*RADIAL, AXIAL], False),
        ("MR", "", [*DISCS, SAGITTAL, CORONAL], False),
        ("MR", "", [AXIAL] * 12 + [SAGITTAL, CORONAL], False),
        ("MR", "TOF_MIP", THREE_PLANES, False),
        ("MR", "fetal", THREE_PLANES * 20, False),
        ("DX", "Abdomen scout", [[]], False),
    ],
)
def test_geometry(modality, name, orientations, expected):
    assert judged(modality, name, orientations) is expected


@pytest.mark.parametrize(
    ("name", "repetition", "millimetres", "expected"),
    [
        ("AAHead_Scout_32ch", 3.15, 1.6, True),
        ("SmartBrain T2 FLAIR", 9000, 4, False),
        ("SmartBrain 3D", 8, 1, False),
        ("vibe post AASpine_Scout", 4, 3, False),
    ],
)
def test_an_alignment_volume_is_quick_and_coarse(name, repetition, millimetres, expected):
    tags = {"RepetitionTime": repetition, "SliceThickness": millimetres}
    assert is_localiser_file(item(Modality="MR", SeriesDescription=name, **tags), 1) is expected


def test_three_planes_in_one_file():
    groups = [
        item(
            PlaneOrientationSequence=[item(ImageOrientationPatient=orientation)],
            PlanePositionSequence=[item(ImagePositionPatient=[0, 0, 0])],
        )
        for orientation in THREE_PLANES
    ]
    source = dataset(
        np.stack([ramp()] * 3),
        Modality="MR",
        SOPClassUID=uid.EnhancedMRImageStorage,
        PerFrameFunctionalGroupsSequence=groups,
    )
    with pytest.raises(NotSearchable, match="Localisers"):
        opened(source).searchable_frames()


def mr_series(orientations, **tags):
    tags |= {"PatientID": "P", "StudyInstanceUID": "1.1", "SeriesInstanceUID": "1.1.1"}
    return [
        dataset(
            np.full((8, 8), n, np.uint8),
            Modality="MR",
            SOPInstanceUID=f"1.1.1.{n}",
            ImageOrientationPatient=orientation,
            **tags,
        )
        for n, orientation in enumerate(orientations)
    ]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("orientations", "tags", "state"),
    [
        (THREE_PLANES * 2, {}, State.SKIPPED),
        ([SAGITTAL] * 3, {"ProtocolName": "Scout"}, State.SKIPPED),
        ([CORONAL] * 11, {"SeriesDescription": "Survey"}, State.INDEXED),
        ([*RADIAL[::2], AXIAL], {}, State.INDEXED),
        (THREE_PLANES, {"ImageType": ["DERIVED", "PRIMARY", "PROJECTION IMAGE"]}, State.INDEXED),
    ],
)
def test_the_order_of_arrival_does_not_matter(engine, orthanc, orientations, tags, state, seed):
    chance, sources = random.Random(seed), mr_series(orientations, **tags)
    chance.shuffle(sources)
    for source in sources:
        orthanc.store(source)
        engine.follow()
        engine.process()
        if chance.random() < 0.7:
            chance.choice([engine.commit, engine.commit, engine.restart])()
    engine.settle()
    entries = [engine.generation.entry(instance) for instance in orthanc.files]
    assert {entry.state for entry in entries} == {state}
    assert all(("Localisers" in entry.reason) == (state is State.SKIPPED) for entry in entries)


def test_a_long_series_is_asked_about_once(engine, orthanc):
    engine.settle()
    for source in mr_series([AXIAL] * 70, SeriesDescription="Scout"):
        orthanc.store(source)
    engine.follow()
    requests = []
    orthanc.after_answer = requests.append
    engine.process()
    engine.commit()
    assert engine.generation.counts()[State.INDEXED] == 70
    assert sum("/series/" in request for request in requests) == 1
