"""Saved findings through a real Orthanc: the routes, new UIDs, and the commands."""

import subprocess

import pytest
from PIL import Image

from tests.pacs import COMMAND, eventually
from tests.scenes import MOTIFS, scene

REGION = [0.25, 0.25, 0.5, 0.25]


@pytest.fixture(autouse=True)
def leaves_no_finding(pacs):
    yield
    for item in pacs.get("/cbir/admin/findings")["Items"]:
        pacs.delete(f"/cbir/findings/{item['Finding']['ID']}")


def store(pacs, number, **tags):
    source = scene(MOTIFS[number], Modality="CT", PixelSpacing=[0.5, 0.5], **tags)
    return source, pacs.store(source)


def run(pacs, *words):
    return subprocess.run([COMMAND, *words, "--url", pacs.url], capture_output=True, text=True)


def test_a_finding_is_saved_found_changed_and_follows_its_image(pacs):
    source, stored = store(pacs, 0, PatientName="Quigley^Ann")
    body = {
        "Instance": stored["ID"],
        "Region": REGION,
        "Labels": ["wombat"],
        "Text": "Quigley's numbat",
    }
    for bad, cause in (
        ({"Region": [0.5, 0.5, 0, 0.1]}, "no area"),
        ({"Region": [0.9, 0.5, 0.2, 0.1]}, "outside"),
        ({"Frame": 1}, "no frame 1"),
    ):
        answer = pacs.http.post("/cbir/findings", json=body | bad)
        assert answer.status_code == 400 and cause in answer.json()["Message"]
    foreign = pacs.http.post("/cbir/findings", json=body, headers={"Sec-Fetch-Site": "cross-site"})
    assert foreign.status_code == 403

    route = "/cbir/findings/" + pacs.post("/cbir/findings", body)["ID"]
    first = pacs.get(route)
    assert first["SizeMm"] == [source.Columns / 4, source.Rows / 8]
    assert first["Text"] == body["Text"] and "Quigley" not in first["Masked"]["Text"]
    study = first["Study"]
    assert pacs.get(f"/studies/{study}/cbir/findings") == [first]
    pacs.settled()
    assert pacs.found(Text="numbat", Filter={"Labels": ["Wombat"]}) == [study]
    assert pacs.found(Text="Quigley") == []

    current = {"If-Match": f'"{first["Revision"]}"'}
    for status in 200, 412:
        assert pacs.http.put(route, json={"Text": "new"}, headers=current).status_code == status
    pacs.post(f"{route}/restore", {"Revision": first["Revision"]})

    change = {"Replace": {"PatientID": "other"}, "Force": True}
    copy = pacs.post(f"/studies/{study}/modify", change)["ID"]
    pacs.delete(f"/studies/{study}")
    eventually(lambda: pacs.found(Text="numbat") == [copy])
    target = store(pacs, 1)[1]["ParentStudy"]
    pacs.post(f"/studies/{target}/merge", {"Resources": [copy]})
    merged = pacs.get(route)
    assert merged["Study"] == target
    series = pacs.get(f"/instances/{merged['Instance']}")["ParentSeries"]
    part = pacs.post(f"/studies/{target}/split", {"Series": [series]})["TargetStudy"]
    eventually(lambda: pacs.found(Text="numbat") == [part])
    texts = [version["Text"] for version in pacs.get(f"{route}/history")["Versions"]]
    assert texts == [body["Text"], "new", body["Text"]]


def test_regions_are_imported_once_and_come_back_from_the_backup(pacs, tmp_path):
    for name, motif in zip("abc", MOTIFS, strict=False):
        Image.fromarray(scene(motif).pixel_array).save(tmp_path / f"{name}.png")
    (tmp_path / "labels.csv").write_text(
        "path;label;text;region\n"
        "a.png;cyst;=thin wall;0,25 0,25 0,5 0,25\nb.png;;;0.1 0.1 0.3 0.3\nc.png;cyst;;9 9 40 40\n"
    )
    for changes in "2 added", "2 unchanged":
        done = run(pacs, "import", tmp_path, "--findings")
        assert done.returncode == 1 and changes in done.stdout, done.stderr
        assert "c.png: The region '9 9 40 40' lies outside the picture" in done.stderr
    before = pacs.get("/cbir/admin/findings")["Items"]
    assert {(f["Region"][0], *f["Labels"]) for f in (item["Finding"] for item in before)} == {
        (0.25, "cyst"),
        (0.1,),
    }
    assert run(pacs, "diagnoses", "export", tmp_path / "backup.csv").returncode == 0
    for item in before:
        pacs.delete(f"/cbir/findings/{item['Finding']['ID']}")
    done = run(pacs, "diagnoses", "import", tmp_path / "backup.csv")
    assert done.returncode == 0 and "Findings: 2 shown" in done.stdout, done.stderr
    assert pacs.get("/cbir/admin/findings")["Items"] == before
