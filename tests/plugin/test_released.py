"""What a release stored opens, whole, in every later one."""

import json
import subprocess
import tarfile
import time

import pytest

from cbir_core.index import TABLES, Index, Store
from cbir_core.methods import method_of
from cbir_core.search import Example, Query, search
from orthanc_cbir.engine.indexing.folder import DataFolder
from tests.pacs import COMMAND, eventually
from tests.scenes import picture, scene, upload
from tests.shared import shared

FIELDS = ("StudyInstanceUID", "State", "Labels", "Text", "PatientID")


def by_uid(items):
    return sorted([item.get(name) for name in FIELDS] for item in items)


@pytest.fixture
def data(tmp_path):
    with tarfile.open(shared("released/format-1.tar.gz")) as archive:
        archive.extractall(tmp_path / "pacs", filter="data")
    return tmp_path / "pacs" / "cbir"


def test_the_rows_of_format_1_are_read_and_can_be_coded_again(data):
    folder = data / "index" / "generation-000001"
    method = method_of(DataFolder(data).recipe(folder))
    answers = []
    for _ in range(2):
        index = Index(Store(folder, TABLES), method)
        [(name, partition)] = index.partitions.items()
        assert len(index) == 72
        key = int(partition.table.columns["key"][-1])
        features = index.features([key])[0]
        assert (partition.table.columns["code"][-1] == partition.codec.code(features)).all()
        answers.append(search(index, Query([Example(features, [name])]), 10).hits)
        assert (answers[-1][0].key, answers[-1][0].size_mm) == (key, None)
        index.recode(name)
        index.store.close()
    assert answers[0] == answers[1]


def test_the_diagnoses_and_the_index_of_format_1(launch, data, tmp_path):
    (data / "paused").touch()
    pacs = launch("1.10")
    check_diagnoses(pacs, tmp_path)
    check_index(pacs)


def check_index(pacs):
    status = pacs.settled()
    assert (status["Indexed"], status["Rebuild"]["Indexed"]) == (72, 0)
    query = {"Instance": min(pacs.get("/instances"))}
    closest, second, *_ = pacs.found(query, field="Instance", Ranking="Looks")
    content = pacs.http.get(f"/instances/{closest}/file").content
    others = {"IncludeCopies": True, "IncludeSamePatient": True, "Ranking": "Looks"}
    by_file, by_name = (
        pacs.found(each, Limit=1, **others) for each in (upload(content), {"Instance": closest})
    )
    assert by_file == by_name
    assert pacs.found({**query, "Region": [0.2, 0.2, 0.5, 0.5]})
    refused = pacs.http.post("/cbir/search", json={"Like": [query], "Filter": {"Plane": "Axial"}})
    assert (refused.status_code, "rebuilt" in refused.text) == (503, True)

    pacs.delete(f"/instances/{closest}")
    arrivals = [pacs.store(scene()) for _ in range(2)]
    eventually(lambda: [pacs.status()[count] for count in ("Indexed", "Pending")] == [71, 2])
    assert pacs.found(query, field="Instance", Ranking="Looks")[0] == second
    assert pacs.found({"Instance": arrivals[0]["ID"]})

    pacs.post("/cbir/admin/resume")
    while pacs.status()["Rebuild"]:
        assert len(pacs.found(query, Limit=5)) == 5
        time.sleep(0.5)
    assert pacs.settled()["Indexed"] == 73
    assert pacs.found(upload(picture("rings")))[0] in {each["ParentStudy"] for each in arrivals}
    [learnt] = eventually(lambda: pacs.get("/cbir/admin/learning")["Modalities"])
    assert learnt["Studies"] == 70


def check_diagnoses(pacs, tmp_path):
    expected = json.loads(shared("released/format-1.json").read_text())
    assert {each["State"] for each in expected} == {"Shown", "Waiting", "Conflict"}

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
