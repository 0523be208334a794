"""A study's key images come from its notes and its reports, and go with them."""

import copy

import pytest

from tests.engine.stepped import image
from tests.key_objects import MANIFEST, REJECTED, key_object_note


@pytest.fixture
def files(site):
    images = (image(number=n, SeriesNumber=3, AccessionNumber="A1") for n in (1, 2, 3))
    return [site.orthanc.store(copy.deepcopy(each)) for each in images]


def keys(site, files):
    site.engine.settle()
    found = site.engine.reader().key_images(site.engine.archive.study(files[0].study))
    return [([f.id for f in files].index(key.instance) + 1, [*key.labels[:1]]) for key in found]


def test_a_note_flags_an_image_for_those_who_may_read_it_while_it_is_stored(site, files):
    note = site.orthanc.store(key_object_note([files[1].dataset], description="Meningioma"))
    assert keys(site, files) == [(2, ["Meningioma"])]
    for hidden in note.id, files[1].id:
        site.orthanc.forbidden = {hidden}
        assert keys(site, files) == []
    site.orthanc.forbidden = set()
    site.orthanc.delete(note.id)
    assert keys(site, files) == []


def test_a_manifest_flags_nothing_and_a_rejected_image_is_no_key_image(site, files):
    site.orthanc.store(key_object_note([files[0].dataset], MANIFEST))
    site.orthanc.store(key_object_note([files[1].dataset], REJECTED))
    site.send("Glioma (series 3, image 2).")
    assert keys(site, files) == []


def test_the_image_cited_for_the_conclusion_comes_first_until_the_report_is_cancelled(site, files):
    site.send("Findings: Sinusitis (3:1). Glioma (3:3). Cyst (4:2).\nImpression: Glioma.")
    assert keys(site, files) == [(3, ["Glioma"]), (1, ["Sinusitis"])]
    site.send(Status="Cancelled")
    assert keys(site, files) == []
