"""What a release stored opens, whole, in every later one, and survives a backup and a restore."""

import json
import shutil
import tarfile

import pytest

from tests.pacs import eventually
from tests.plugin.test_backup import run
from tests.shared import shared

FIELDS = ("StudyInstanceUID", "State", "Labels", "Text", "PatientID")
LISTS = [f"/cbir/admin/{kind}?limit=500" for kind in ("diagnoses", "reports", "findings")]


@pytest.fixture
def released(launch, tmp_path):
    """Starts an Orthanc on a release's folder, and gives what that release answered."""

    def released(number):
        with tarfile.open(shared(f"released/format-{number}.tar.gz")) as archive:
            archive.extractall(tmp_path / "pacs", filter="data")
        return launch("1.10"), json.loads(shared(f"released/format-{number}.json").read_text())

    return released


def restore(pacs, file, *, lose_folder):
    pacs.stop()
    if lose_folder:
        shutil.rmtree(pacs.data)
    run("restore", file, "--into", pacs.data)
    if lose_folder:
        (pacs.data / "paused").touch()  # Records need no images to be encoded.
    pacs.start()


def like(answer, expected):
    """The answer without the keys that the release did not give, or that were not recorded."""
    if isinstance(answer, dict) and isinstance(expected, dict):
        return {key: like(answer.get(key), value) for key, value in expected.items()}
    if isinstance(answer, list) and isinstance(expected, list) and len(answer) == len(expected):
        return list(map(like, answer, expected))
    return answer


def test_format_1(released, tmp_path):
    pacs, expected = released(1)
    assert {each["State"] for each in expected} == {"Shown", "Waiting", "Conflict"}
    healed = {e["Study"] for e in expected if e["State"] == "Shown" and "Healed" in e["Text"]}

    def by_uid(items):
        return sorted([item.get(name) for name in FIELDS] for item in items)

    def check():
        listed = pacs.get(LISTS[0])["Items"]
        assert by_uid(listed) == by_uid(expected)
        for each in expected:
            answer = pacs.http.get(f"/cbir/diagnoses/{each['StudyInstanceUID']}")
            status = {"Shown": 200, "Waiting": 404, "Conflict": 409}[each["State"]]
            assert answer.status_code == status
            if answer.is_success:
                assert all(answer.json()[key] == each[key] for key in ("Labels", "Text"))
        return listed

    opened = eventually(check)
    eventually(lambda: pacs.settled()["Indexed"] == 72 and not pacs.status()["Rebuild"], 180)
    assert set(pacs.found(Text="metacarpal", Limit=50)) == healed
    assert len(pacs.found({"Instance": min(pacs.get("/instances"))}, Limit=5)) == 5
    [learnt] = eventually(lambda: pacs.get("/cbir/admin/learning")["Modalities"])
    assert learnt["Studies"] == 71

    run("backup", file := tmp_path / "backup", "--url", pacs.url)
    restore(pacs, file, lose_folder=True)
    assert eventually(check) == opened


def test_format_2(released, tmp_path):
    pacs, expected = released(2)

    def check():
        answers = {route: pacs.get(route) for route in expected}
        assert like(answers, expected) == expected
        return [answers[route] for route in LISTS]

    def learning():
        return like(pacs.get("/cbir/admin/learning"), {"InForce": None, "Undone": None})

    opened = eventually(check)
    eventually(lambda: learning()["InForce"], 180)
    run("backup", learnt := tmp_path / "learnt", "--url", pacs.url)
    pacs.post("/cbir/admin/unlearn")
    run("backup", undone := tmp_path / "undone", "--url", pacs.url)
    [study] = eventually(lambda: pacs.found(Text="chondrosarcoma"))
    pacs.delete(f"/cbir/reports/{pacs.get(f'/studies/{study}')['MainDicomTags'][FIELDS[0]]}")
    eventually(lambda: not pacs.found(Text="chondrosarcoma"))

    for file, lose_folder in (learnt, False), (undone, False), (undone, True):
        restore(pacs, file, lose_folder=lose_folder)
        assert eventually(check) == opened
        wanted = {"InForce": file == learnt, "Undone": file == undone}
        eventually(lambda wanted=wanted: learning() == wanted)
        if not lose_folder:
            assert eventually(lambda: pacs.found(Text="chondrosarcoma")) == [study]
