"""A marked search through a real Orthanc: in unmarked images, and among saved findings."""

import tarfile

import numpy as np
import pydicom
import pytest

from tests.pacs import eventually
from tests.pixels.build import encode
from tests.pixels.turning import turned_box
from tests.scenes import picture, scene, upload
from tests.shared import shared

CORNER = [0, 0, 0.3125, 0.3125]
NODULE, NODULE_CENTRE = [0.585, 0.685, 0.065, 0.065], (0.617, 0.717)


def with_sign(sign, seed, **tags):
    """The finding is in a corner, and what fills the rest says nothing of it."""
    pixels = picture(["rings", "blobs"][seed % 2], seed)
    pixels[:40, :40] = picture(sign, seed)[:40, :40]
    return scene(pixels=pixels, PixelSpacing=[0.5, 0.5], **tags)


def save(pacs, source, **note):
    stored = pacs.store(source)
    return pacs.post("/cbir/findings", {"Instance": stored["ID"], "Region": CORNER, **note})["ID"]


def test_saved_findings_and_unmarked_images_are_searched_together(pacs):
    pacs.post("/cbir/admin/pause")
    asking = save(pacs, with_sign("bricks", 0))
    own = save(
        pacs, walled := with_sign("bricks", 1), Labels=["Wall"], Text="Seen in Secret's wall"
    )
    by_study = save(pacs, source := with_sign("stripes", 2))
    rows = [
        {"StudyInstanceUID": source.StudyInstanceUID, "Labels": ["fence"]},
        {"StudyInstanceUID": walled.StudyInstanceUID, "Labels": ["garden"]},
    ]
    pacs.post("/cbir/diagnoses", {"Rows": rows})
    pacs.store(with_sign("bricks", 3))
    eventually(lambda: pacs.status()["Findings"]["Pending"] == 3)
    query = {"Finding": asking}
    assert pacs.search(query)["Pending"] >= 7
    pacs.post("/cbir/admin/resume")
    assert pacs.settled()["Findings"] == {"Indexed": 3, "Pending": 0, "Skipped": 0, "Failed": 0}

    answer = pacs.search(query)
    [used], hits = answer["Query"]["Like"], {hit["Finding"]: hit for hit in answer["Results"]}
    assert (used["Finding"], used["Region"], used["SizeMm"]) == (asking, CORNER, [20, 20])
    assert answer["MarkMatched"] and len(answer["Results"]) == 3
    assert (hits[own]["Region"], hits[own]["SizeMm"]) == (CORNER, [20, 20])
    assert hits[own]["FindingNote"]["Labels"] == ["Wall"]
    assert "Secret" not in hits[own]["FindingNote"]["Text"]
    assert hits[None]["FindingNote"] is None

    def findings(example=query, **wanted):
        return set(pacs.found(example, field="Finding", Filter=wanted))

    assert findings(Marked=True) == findings(Diagnosed=True) == {own, by_study}
    assert (findings(Labels=["wall"]), findings(Labels=["fence"])) == ({own}, {by_study})
    assert findings(Labels=["wall", "garden"]) == {own}
    whole = {"Instance": used["Images"][0]["Instance"]}
    assert (findings(whole), findings(whole, Marked=True)) == ({None}, {own, by_study})
    assert pacs.search(whole)["MarkMatched"] is None
    pacs.delete(f"/cbir/findings/{own}")
    assert findings(Marked=True) == {by_study}

    for example, status, cause in [
        ({"Finding": own}, 404, "no such finding"),
        (query | {"Frame": 0}, 400, "Frame or Region only with"),
        (whole | {"Region": [0.5, 0.5, 0, 0.1]}, 400, "has a size"),
        (whole | {"Region": [0.9, 0.5, 0.2, 0.1]}, 400, "within the picture"),
        (whole | {"Region": CORNER, "Frame": 1}, 400, "no frame 1"),
        (upload(picture("rings")) | {"Region": CORNER, "Frame": 1}, 400, "no frame 1"),
    ]:
        refusal = pacs.http.post("/cbir/search", json={"Like": [example]})
        assert refusal.status_code == status and cause in refusal.text


def test_normal_studies_go_behind_but_count_and_a_lost_file_harms_nothing(pacs):
    sources = [with_sign("bricks", seed) for seed in range(1, 7)]
    stored = [pacs.store(source) for source in sources]
    pacs.settled()
    query = upload(encode(with_sign("bricks", 0))) | {"Region": CORNER}
    before = pacs.found(query)
    assert before == pacs.found(query, Limit=2) + pacs.found(query, Offset=2)

    uids = {e["ParentStudy"]: s.StudyInstanceUID for e, s in zip(stored, sources, strict=True)}
    for study in before[:3]:
        pacs.post("/cbir/reports", {"StudyInstanceUID": uids[study], "Text": "Normal study."})
    eventually(lambda: len(pacs.found(Filter={"Normal": True})) == 3)
    answer = pacs.search(query)
    normal = [bool((hit["Diagnosis"] or {}).get("Normal")) for hit in answer["Results"]]
    assert normal[-2:] == [True, True] and sum(normal[:4]) == 1 and answer["NormalCases"] == 3

    lost = pacs.store(with_sign("bricks", 7))
    pacs.settled()
    name = pacs.get(f"/instances/{lost['ID']}")["FileUuid"]
    next(pacs.folder.rglob(name)).unlink()
    assert set(pacs.found(query)) == {*before, lost["ParentStudy"]}


def test_the_last_releases_index_answers_a_mark_while_the_new_one_waits(launch, tmp_path):
    with tarfile.open(shared("released/format-2.tar.gz")) as archive:
        archive.extractall(tmp_path / "pacs", filter="data")
    (tmp_path / "pacs/cbir/paused").touch()
    pacs = launch("1.10")
    query = {"Instance": min(pacs.get("/instances")), "Region": [0.4, 0.4, 0.2, 0.2]}
    answer = eventually(lambda: pacs.search(query, Limit=5))
    assert len(answer["Results"]) == 5 and answer["MarkMatched"]
    assert eventually(lambda: pacs.status()["Rebuild"])


def test_a_mirrored_nodule_finds_itself_and_normal_lung_finds_other_slices(pacs):
    def slice_of(series, number):
        return sorted(shared(f"dicom/series/chest-ct-{series}").glob("*.dcm"))[number - 1]

    def hits(number):
        """For that slice of the first series, mirrored, with a mark where the nodule would be."""
        source = pydicom.dcmread(slice_of(1, number))
        source.PixelData = np.fliplr(source.pixel_array).tobytes()
        source.PatientID = "visitor"
        example = upload(encode(source)) | {"Region": turned_box(NODULE, (False, True, False))}
        return pacs.search(example, Level="Instance", Limit=5)["Results"]

    lowest = pacs.store(slice_of(1, 40).read_bytes())["ID"]
    for series, numbers in (1, range(12, 38, 4)), (2, [2, 6, 10]), (3, [2, 6, 10]):
        pacs.store_all(slice_of(series, number).read_bytes() for number in numbers)
    pacs.settled()
    best = hits(40)[0]
    x, y, width, height = best["Region"]
    assert best["Instance"] == lowest
    assert (x + width / 2, y + height / 2) == pytest.approx(NODULE_CENTRE, abs=0.025)
    assert all(15 < side < 35 for side in best["SizeMm"])
    assert hits(30)[0]["Instance"] != lowest
