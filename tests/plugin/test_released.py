"""What a release stored opens, whole, in every later one."""

import json
import subprocess
import tarfile

from tests.pacs import COMMAND
from tests.shared import shared

FIELDS = ("StudyInstanceUID", "State", "Labels", "Text", "PatientID")


def by_uid(items):
    return sorted([item.get(name) for name in FIELDS] for item in items)


def test_the_diagnoses_of_format_1(launch, tmp_path):
    expected = json.loads(shared("released/format-1.json").read_text())
    assert {each["State"] for each in expected} == {"Shown", "Waiting", "Conflict"}
    with tarfile.open(shared("released/format-1.tar.gz")) as archive:
        archive.extractall(tmp_path / "pacs", filter="data")
    pacs = launch("1.10")

    def listed():
        return pacs.get("/cbir/admin/diagnoses", limit=1000)["Items"]

    pacs.settled()
    assert by_uid(opened := listed()) == by_uid(expected)
    for each in expected:
        answer = pacs.http.get(f"/cbir/diagnoses/{each['StudyInstanceUID']}")
        assert answer.status_code == {"Shown": 200, "Waiting": 404, "Conflict": 409}[each["State"]]
        if answer.is_success:
            assert [answer.json()["Labels"], answer.json()["Text"]] == [
                each["Labels"],
                each["Text"],
            ]
    healed = {e["Study"] for e in expected if e["State"] == "Shown" and "Healed" in e["Text"]}
    assert set(pacs.found(Text="metacarpal", Limit=50)) == healed

    pacs.kill()
    pacs.start().settled()
    assert listed() == opened

    options = [tmp_path / "backup.csv", "--url", pacs.url]
    subprocess.run([COMMAND, "diagnoses", "export", *options], check=True)
    for each in expected:
        pacs.delete(f"/cbir/diagnoses/{each['StudyInstanceUID']}")
    assert listed() == []
    subprocess.run([COMMAND, "diagnoses", "import", *options])
    assert listed() == opened
