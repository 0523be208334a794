"""A diagnosis outlasts overwrites, new UIDs and accidents, and a loss is never silent."""

import shutil

from tests.pacs import eventually, every_version
from tests.pixels.build import item
from tests.plugin.test_diagnoses import by_text, diagnose, report, route
from tests.scenes import same_study, scene

USERS = {"AuthenticationEnabled": True, "RegisteredUsers": {"admin": "a", "writer": "w"}}


def route_of(pacs, study):
    return f"/cbir/diagnoses/{pacs.get(f'/studies/{study}')['MainDicomTags']['StudyInstanceUID']}"


@every_version
def test_a_diagnosis_follows_its_images_to_new_uids(pacs):
    pacs.post("/cbir/admin/purge", {"AbsentDays": 0})
    pacs.post("/cbir/admin/pause")
    study = pacs.store(source := scene())["ParentStudy"]
    diagnose(pacs, source, "first")
    diagnose(pacs, source, "gout")
    for description in "once", "twice":
        change = {"Replace": {"StudyDescription": description}, "KeepSource": False}
        study = pacs.post(f"/studies/{study}/modify", change)["ID"]
    assert pacs.post("/cbir/admin/purge") == {"Erased": 0}
    assert pacs.get(route_of(pacs, study))["Labels"] == ["gout"]

    target = pacs.store(other := scene())["ParentStudy"]
    diagnose(pacs, other, "fracture", Text="Of the target")
    deleted = pacs.store(bystander := scene())["ParentStudy"]
    diagnose(pacs, bystander, "bystander")
    pacs.delete(f"/studies/{deleted}")
    pacs.post(f"/studies/{target}/merge", {"Resources": [study], "KeepSource": False})
    eventually(lambda: pacs.get(route(other))["Labels"] == ["fracture", "gout"])
    assert pacs.post("/cbir/admin/purge") == {"Erased": 1}
    versions = pacs.get(f"{route(other)}/history")["Versions"]
    assert sorted(version["Labels"] for version in versions[1:]) == [
        ["first"],
        ["fracture"],
        ["gout"],
    ]


def test_a_copy_gets_nothing_while_its_source_stays_and_an_anonymised_one_never(pacs):
    pacs.post("/cbir/admin/purge", {"AbsentDays": 0})
    study = pacs.store(source := scene())["ParentStudy"]
    diagnose(pacs, source, "gout")
    copy = pacs.post(f"/studies/{study}/modify", {"Replace": {"StudyDescription": "copy"}})["ID"]
    anonymised = pacs.post(f"/studies/{study}/anonymize")["ID"]
    assert by_text(pacs, "gout") == [study]
    pacs.delete(f"/studies/{study}")
    eventually(lambda: by_text(pacs, "gout") == [copy])
    pacs.delete(f"/studies/{copy}")
    assert pacs.post("/cbir/admin/purge") == {"Erased": 1}
    assert pacs.http.get(route_of(pacs, anonymised)).json()["Error"] == "NoDiagnosis"


def test_a_diagnosis_follows_a_merge_within_an_anonymised_archive(pacs):
    source, target = (
        pacs.post(f"/studies/{pacs.store(scene())['ParentStudy']}/anonymize")["ID"] for _ in "ab"
    )
    pacs.http.put(route_of(pacs, source), json={"Labels": ["teaching"]}).raise_for_status()
    pacs.post(f"/studies/{target}/merge", {"Resources": [source], "KeepSource": False})
    assert eventually(lambda: pacs.get(route_of(pacs, target)))["Labels"] == ["teaching"]


def test_a_report_gives_way_to_the_one_that_replaces_it(pacs):
    study = pacs.store(source := scene())["ParentStudy"]
    first, second = report(source, "Carcinoma"), report(source, "Hamartoma")
    instance = item(ReferencedSOPInstanceUID=first.SOPInstanceUID)
    series = item(ReferencedSOPSequence=[instance])
    second.PredecessorDocumentsSequence = [item(ReferencedSeriesSequence=[series])]
    pacs.store_all([second, first])
    assert (by_text(pacs, "hamartoma"), by_text(pacs, "carcinoma")) == ([study], [])
    assert pacs.get(route(source))["Text"] == "Hamartoma"


def test_writers_history_and_orthancs_labels(launch, tmp_path):
    (script := tmp_path / "filter.lua").write_text("""
        function IncomingHttpRequestFilter(method, uri, ip, username, headers)
          return uri ~= '/studies/' .. (headers['x-forbidden'] or '')
        end""")
    rights = {"Administrators": ["admin"], "DiagnosisWriters": ["writer"], "Erasers": ["writer"]}
    section = {"FilterIgnoresAddress": True, "LabelPrefix": "dx-", **rights}
    pacs = launch(
        login=("admin", "a"), LuaScripts=[str(script)], LimitFindResults=2, Cbir=section, **USERS
    )
    study = pacs.store(source := scene())["ParentStudy"]
    pacs.settled()
    diagnose(pacs, source, "right", Text="unmistakable")
    with pacs.client(("writer", "w")) as writer:
        forbidden, row = {"X-Forbidden": study}, {**same_study(source), "Text": "x"}
        assert writer.put(route(source), json={"Text": "x"}, headers=forbidden).status_code == 404
        assert writer.delete(route(source), headers=forbidden).status_code == 404
        assert writer.get(f"{route(source)}/history", headers=forbidden).status_code == 404
        receipt = writer.post("/cbir/diagnoses", json={"Rows": [row]}, headers=forbidden).json()
        assert receipt["Rows"][0]["State"] == "Refused" and "unmistakable" not in str(receipt)
        for _ in "written", "repeated":
            writer.put(route(source), json={"Labels": ["wrong"]}).raise_for_status()

    newer, older = pacs.get(f"{route(source)}/history")["Versions"]
    assert (newer["Author"], newer["Labels"], newer["Current"]) == ("writer", ["wrong"], True)
    assert (older["Author"], older["Text"]) == ("admin", "unmistakable")
    assert older["Time"] <= newer["Time"]
    pacs.post(f"{route(source)}/restore", {"Revision": older["Revision"]})
    assert by_text(pacs, "unmistakable") == [study]
    assert len(pacs.get(f"{route(source)}/history")["Versions"]) == 3
    pacs.delete(route(source))
    assert pacs.get(f"{route(source)}/history")["Versions"] == []
    kept = b"".join(file.read_bytes() for file in pacs.data.glob("diagnoses/*"))
    assert b"unmistakable" not in kept and b"Secret" not in kept

    labelled = [pacs.store(scene())["ParentStudy"] for _ in range(5)]
    pacs.settled()
    for each in labelled:
        pacs.http.put(f"/studies/{each}/labels/dx-fracture").raise_for_status()
    eventually(lambda: sorted(by_text(pacs, "fracture")) == sorted(labelled))


def test_a_lost_store_stops_the_engine_until_its_file_is_back(launch, tmp_path):
    pacs = launch()
    pacs.store(source := scene())
    pacs.settled()
    diagnose(pacs, source, "gout")
    shutil.copy(file := pacs.data / "diagnoses/diagnoses.sqlite", backup := tmp_path / "backup")
    shutil.rmtree(file.parent)
    assert pacs.http.put(route(source), json={"Text": "lost"}).status_code == 503
    eventually(lambda: "the file is missing" in pacs.http.get("/cbir/status").text)
    assert pacs.http.get("/cbir/admin/diagnoses").status_code == 503
    file.parent.mkdir()
    backup.rename(file)
    assert eventually(lambda: pacs.get(route(source)))["Labels"] == ["gout"]
