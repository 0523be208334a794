"""However a file holds a patient, a search finds the same."""

import random

import pydicom
import pytest

from tests.pixels.build import encode
from tests.pixels.turning import WAYS, turned, turned_box
from tests.scenes import scene, upload
from tests.shared import shared

IDENTITY = ("PatientID", "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")


def as_new_patient(source):
    fresh = scene()
    source.update({keyword: fresh[keyword].value for keyword in IDENTITY})
    return source


def real_slices(series, count, chance):
    paths = sorted(shared(f"dicom/series/{series}").glob("*.dcm"))
    inner = paths[len(paths) // 4 : -len(paths) // 4]
    return [pydicom.dcmread(path) for path in chance.sample(inner, count)]


def assert_same_hits(answer, expected):
    assert [hit["Instance"] for hit in answer] == [hit["Instance"] for hit in expected]
    for hit, wanted in zip(answer, expected, strict=True):
        assert hit["Similarity"] == pytest.approx(wanted["Similarity"], abs=0.002)
        assert hit.get("Region") == pytest.approx(wanted.get("Region"), abs=0.002)


@pytest.mark.parametrize("series", ["chest-ct-1", "brain-mr"])
def test_all_eight_ways_find_the_same_hits_and_the_same_marked_place(pacs, series):
    chance = random.Random(series)
    query, *others = real_slices(series, 4, chance)
    mark = [chance.uniform(0.15, 0.25), chance.uniform(0.45, 0.55), 0.2, 0.3]
    for other in others:
        pacs.store(as_new_patient(turned(other, chance.choice(WAYS[1:]))))
    pacs.settled()

    def hits(example, **region):
        return pacs.search(example | region, Limit=20)["Results"]

    plain = upload(encode(as_new_patient(turned(query, WAYS[0]))))
    whole, marked = hits(plain), hits(plain, Region=mark)
    assert len(whole) == len(marked) == len(others)
    files = {way: encode(as_new_patient(turned(query, way))) for way in WAYS}
    for way, file in files.items():
        assert_same_hits(hits(upload(file)), whole)
        assert_same_hits(hits(upload(file), Region=turned_box(mark, way)), marked)

    copies = {pacs.store(file)["ID"]: way for way, file in files.items()}
    pacs.settled()
    for asking in chance.sample(sorted(copies, key=copies.get), 2):
        best = hits({"Instance": asking}, Region=turned_box(mark, copies[asking]))[:7]
        assert {hit["Instance"] for hit in best} == copies.keys() - {asking}
        for hit in best:
            assert hit["Region"] == pytest.approx(
                turned_box(mark, copies[hit["Instance"]]), abs=0.03
            )


def test_a_mark_on_an_ultrasound_keeps_to_the_stored_picture(pacs):
    twin = pacs.store(shared("dicom/awkward/us_banner.twin.dcm").read_bytes())
    pacs.settled()
    query, kidney = upload(shared("dicom/awkward/us_banner.dcm").read_bytes()), [0.5, 0.4, 0.2, 0.3]
    [hit] = pacs.search(query | {"Region": kidney})["Results"]
    assert (hit["Instance"], hit["Region"]) == (twin["ID"], pytest.approx(kidney, abs=0.03))
    banner = pacs.http.post("/cbir/search", json={"Like": [query | {"Region": [0, 0, 1, 0.1]}]})
    assert banner.status_code == 400 and "that is searched" in banner.text


def test_each_awkward_file_finds_its_twin_or_is_skipped(pacs):
    skipped, resampled = {"for_processing", "localiser_loc"}, {"nominal_spacing"}
    folder = shared("dicom/awkward")
    twins = {path.name.removesuffix(".twin.dcm"): path for path in folder.glob("*.twin.dcm")}
    assert skipped | resampled < twins.keys()
    files = {name: (folder / f"{name}.dcm").read_bytes() for name in sorted(twins)}
    # Some twins have the same pixels, and any of those may stand for the others.
    pixels = {name: pydicom.dcmread(path).PixelData for name, path in twins.items()}
    stored = {pacs.store(twins[name].read_bytes())["ID"]: pixels[name] for name in files}
    unwanted = [pacs.store(files.pop(name))["ID"] for name in skipped]
    pacs.settled()
    assert {pacs.get(f"/instances/{each}/cbir")["State"] for each in unwanted} == {"Skipped"}
    too_far = {}
    for name, file in files.items():
        hits = pacs.search(upload(file), Limit=20)["Results"]
        alike = [hit["Similarity"] for hit in hits if stored[hit["Instance"]] == pixels[name]]
        if max(alike, default=0) < (0.85 if name in resampled else 0.95):
            too_far[name] = alike
    assert not too_far
