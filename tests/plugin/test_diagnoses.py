"""Diagnoses: given, picked up, searched, and never lost or shown with the wrong patient."""

import shutil
import subprocess

import pytest
from pydicom import uid

from tests.pacs import COMMAND, eventually, every_version
from tests.pixels.build import item
from tests.scenes import same_study, scene


def route(source):
    return f"/cbir/diagnoses/{source.StudyInstanceUID}"


def diagnose(pacs, source, *labels, **more):
    response = pacs.http.put(route(source), json={"Labels": list(labels), **more})
    assert response.status_code == 200, response.text
    return response.json()["State"]


def by_text(pacs, text, *like, **options):
    pacs.settled()
    return pacs.found(*like, Text=text, **options)


def report(source, text, kind=uid.BasicTextSRStorage, title="18748-4"):
    def said(relation, words):
        return item(RelationshipType=relation, ValueType="TEXT", TextValue=words)

    section = item(RelationshipType="CONTAINS", ContentSequence=[said("CONTAINS", text)])
    document = scene(Modality="SR", SOPClassUID=kind, **same_study(source))
    del document.PixelData
    document.ConceptNameCodeSequence = [item(CodeValue=title)]
    document.ContentSequence = [said("HAS OBS CONTEXT", "Observer Watson"), section]
    return document


@pytest.fixture(autouse=True)
def no_leftovers(request):
    if "pacs" in request.fixturenames:
        request.getfixturevalue("pacs").post("/cbir/admin/purge", {"AbsentDays": 0})


@every_version
def test_a_diagnosis_waits_for_its_study_and_outlasts_it(pacs):
    source, query = scene(), {"Instance": pacs.store(scene())["ID"]}
    assert diagnose(pacs, source, "Meningioma", Text="Calcified mass") == "Waiting"
    assert pacs.http.get(route(source)).status_code == 404
    stored = pacs.store(source)
    expected = {"Labels": ["Meningioma"], "Text": "Calcified mass"}
    assert by_text(pacs, "meningioma") == [stored["ParentStudy"]]
    assert pacs.excerpts(query) == [expected]

    pacs.delete(f"/studies/{stored['ParentStudy']}")
    assert pacs.http.get(route(source)).status_code == 404
    assert pacs.found(Text="meningioma") == []
    source.PatientID = "corrected"
    for _ in "stored", "overwritten":
        stored = pacs.store(source)
        assert by_text(pacs, "calcified") == [stored["ParentStudy"]]
    assert pacs.post("/cbir/admin/purge") == {"Erased": 0}
    assert pacs.get(route(source))["Labels"] == ["Meningioma"]

    pacs.delete(f"/studies/{stored['ParentStudy']}")
    assert pacs.post("/cbir/admin/purge", {"AbsentDays": 1}) == {"Erased": 0}
    assert pacs.post("/cbir/admin/purge") == {"Erased": 1}
    pacs.store(source)
    assert pacs.http.get(route(source)).json()["Error"] == "NoDiagnosis"


def test_it_never_lands_on_the_wrong_patient(pacs):
    checked, shared = scene(PatientID="right"), scene()
    query = {"Instance": pacs.store_all([scene(), checked, shared])["ID"]}
    assert diagnose(pacs, checked, "gout", PatientID="wrong") == "Conflict"
    assert diagnose(pacs, shared, "gout") == "Shown"
    twin = pacs.store(scene(StudyInstanceUID=shared.StudyInstanceUID))
    assert pacs.found(Text="gout") == pacs.found(query, Filter={"Diagnosed": True}) == []
    assert by_text(pacs, "gout") == [] and "gout" not in str(pacs.search(query))
    assert {pacs.http.get(route(source)).status_code for source in (checked, shared)} == {409}
    listed = pacs.get("/cbir/admin/diagnoses", state="Conflict")["Items"]
    assert {each["StudyInstanceUID"] for each in listed} == {
        s.StudyInstanceUID for s in (checked, shared)
    }

    pacs.delete(f"/studies/{twin['ParentStudy']}")
    assert diagnose(pacs, checked, "gout", PatientID="right") == "Shown"
    eventually(lambda: len(by_text(pacs, "gout")) == 2)


def test_a_write_for_another_patient_destroys_nothing_and_a_stranger_inherits_nothing(pacs):
    source = scene()
    study = pacs.store(source)["ParentStudy"]
    diagnose(pacs, source, "right")
    assert diagnose(pacs, source, "wrong", PatientID="another") == "Conflict"
    assert pacs.get(route(source))["Labels"] == ["right"]
    [withheld] = pacs.get("/cbir/admin/diagnoses", state="Conflict")["Items"]
    assert (withheld["Labels"], by_text(pacs, "wrong")) == (["wrong"], [])

    diagnose(pacs, source, "right")
    change = {"Replace": {"PatientID": "corrected"}, "Keep": ["StudyInstanceUID"], "Force": True}
    patient = pacs.post(
        f"/patients/{pacs.get(f'/studies/{study}')['ParentPatient']}/modify", change
    )
    [corrected] = pacs.get(patient["Path"])["Studies"]
    pacs.settled()
    pacs.delete(f"/studies/{study}")
    eventually(lambda: by_text(pacs, "right") == [corrected])

    pacs.store(scene(StudyInstanceUID=source.StudyInstanceUID))
    pacs.settled()
    pacs.delete(f"/studies/{corrected}")
    assert (pacs.http.get(route(source)).status_code, by_text(pacs, "right")) == (409, [])


def write_row(pacs, **row):
    return pacs.post("/cbir/diagnoses", {"Rows": [row]})["Rows"][0]["State"]


def test_no_write_under_a_shared_uid_reaches_the_other_patient(pacs):
    first = scene()
    pacs.store(first)
    diagnose(pacs, first, "normal")
    second = pacs.store(scene(StudyInstanceUID=first.StudyInstanceUID, AccessionNumber="B"))
    assert write_row(pacs, AccessionNumber="B", Text="Bob has carcinoma") == "Conflict"
    assert diagnose(pacs, first, "whose?") == "Conflict"
    pacs.delete(f"/studies/{second['ParentStudy']}")
    assert pacs.get(route(first))["Masked"] == {"Labels": ["normal"], "Text": ""}


def test_a_stranger_who_comes_later_gets_nothing_by_a_row_or_an_export(pacs, tmp_path):
    pacs.post("/cbir/admin/pause")
    first = scene()
    study = pacs.store(first)["ParentStudy"]
    diagnose(pacs, first, "hiv", Text="Alice is positive")
    pacs.delete(f"/studies/{study}")
    pacs.store(scene(StudyInstanceUID=first.StudyInstanceUID, AccessionNumber="B"))
    assert pacs.http.get(route(first)).status_code == 409
    for action in "export", "import":
        subprocess.run([COMMAND, "diagnoses", action, tmp_path / "all.csv", "--url", pacs.url])
    assert pacs.http.get(route(first)).status_code == 409
    assert write_row(pacs, AccessionNumber="B", Labels=["fracture"]) == "Shown"
    assert pacs.get(route(first))["Masked"] == {"Labels": ["fracture"], "Text": ""}


@pytest.mark.parametrize("check", [{}, {"PatientID": "alice"}])
def test_an_absent_patients_diagnosis_stays_hers_through_all_writes(pacs, check):
    alice = scene(PatientID="alice")
    study = pacs.store(alice)["ParentStudy"]
    diagnose(pacs, alice, "first", **check)
    diagnose(pacs, alice, "misdirected", PatientID="typo")
    pacs.delete(f"/studies/{study}")
    diagnose(pacs, alice, "hiv")
    write_row(pacs, StudyInstanceUID=alice.StudyInstanceUID, Text="addendum")
    study = pacs.store(scene(StudyInstanceUID=alice.StudyInstanceUID))["ParentStudy"]
    assert pacs.http.get(route(alice)).status_code == 409
    assert diagnose(pacs, alice, "fracture") == "Shown"
    pacs.delete(f"/studies/{study}")
    pacs.store(alice)
    assert pacs.get(route(alice))["Masked"] == {"Labels": ["hiv"], "Text": "addendum"}


def test_words_return_when_a_twin_goes_before_it_was_indexed(pacs):
    study = pacs.store(source := scene())["ParentStudy"]
    diagnose(pacs, source, "gout")
    pacs.settled()
    pacs.post("/cbir/admin/pause")
    twin = pacs.store(scene(StudyInstanceUID=source.StudyInstanceUID))
    eventually(lambda: pacs.get("/cbir/admin/diagnoses", state="Conflict")["Items"])
    pacs.delete(f"/studies/{twin['ParentStudy']}")
    eventually(lambda: by_text(pacs, "gout") == [study])


def test_what_was_replaced_before_the_images_came_does_not_return(pacs):
    source = scene(PatientID="temporary")
    diagnose(pacs, source, "carcinoma")
    assert write_row(pacs, **same_study(source), Text="Seen again") == "Waiting"
    assert write_row(pacs, **same_study(source), Labels=["benign"]) == "Waiting"
    study = pacs.store(source)["ParentStudy"]
    assert by_text(pacs, "benign") == by_text(pacs, "again") == [study]
    pacs.delete(f"/studies/{study}")
    source.PatientID = "corrected"
    pacs.store(source)
    assert pacs.http.get(route(source)).status_code == 409


def test_writes_that_could_never_be_shown_are_refused(pacs):
    stored = pacs.store(source := scene())
    refused = pacs.http.put(f"/cbir/diagnoses/{stored['ParentStudy']}", json={"Text": "x"})
    assert "no StudyInstanceUID" in refused.json()["Message"]
    assert write_row(pacs, **same_study(source)) == "Refused"
    rows = [{"StudyInstanceUID": f"1.2.{n}", "Text": 'a, \\"[b]",' * 100} for n in range(500)]
    rows[:2] = [{**same_study(source), "Text": "x", "PatientID": p} for p in (source.PatientID, "")]
    receipt = pacs.post("/cbir/diagnoses", {"Rows": rows, "DryRun": True})["Rows"]
    assert [row["State"] for row in receipt[:3]] == ["Shown", "Refused", "Waiting"]


def test_a_report_is_kept_from_whoever_may_not_read_it(launch, tmp_path):
    (script := tmp_path / "filter.lua").write_text("""
        function IncomingHttpRequestFilter(method, uri, ip, username, headers)
          return uri ~= '/instances/' .. (headers['x-forbidden'] or '')
        end""")
    pacs = launch(LuaScripts=[str(script)], Cbir={"FilterIgnoresAddress": True})
    query = {"Instance": pacs.store_all([scene(), source := scene()])["ID"]}
    document = pacs.store(report(source, "Carcinoma"))["ID"]
    assert len(by_text(pacs, "carcinoma")) == 1
    pacs.http.headers["X-Forbidden"] = document
    assert pacs.http.get(route(source)).json()["Error"] == "NoDiagnosis"
    assert by_text(pacs, "carcinoma") == []
    assert pacs.excerpts(query) == [{"Labels": [], "Text": ""}]


def test_a_long_report_is_read_and_forgotten_even_while_it_waits(pacs):
    pacs.store(source := scene())
    pacs.settled()
    pacs.post("/cbir/admin/pause")
    misfiled = pacs.store(report(source, "Nothing of note. " * 100 + "Carcinoma."))["ID"]
    diagnose(pacs, source, "label")
    assert len(pacs.found(Text="carcinoma")) == 1
    pacs.delete(f"/instances/{misfiled}")
    eventually(lambda: pacs.found(Text="carcinoma") == [])


@every_version
def test_if_match(pacs):
    pacs.store(source := scene())

    def put(tag):
        return pacs.http.put(route(source), json={"Text": tag}, headers={"If-Match": tag})

    assert put("*").status_code == 412
    first = put('"none"').headers["ETag"]
    assert pacs.http.get(route(source)).headers["ETag"] == first
    second = put(first).headers["ETag"]
    assert put(first).json()["Error"] == "Changed"
    assert pacs.http.delete(route(source), headers={"If-Match": first}).status_code == 412
    assert pacs.get(route(source))["Text"] == first
    assert pacs.http.delete(route(source), headers={"If-Match": second}).is_success


@every_version
def test_reports_are_picked_up_masked_and_kept_apart(pacs):
    source = scene(PatientName="Müller^Zoë", PatientID="AB-1234", SpecificCharacterSet="ISO_IR 192")
    study = pacs.store(source)["ParentStudy"]
    written = pacs.store(report(source, "Mrs MUELLER (ab1234) has a pneumothorax."))
    pacs.store(report(source, "dosimetry", uid.XRayRadiationDoseSRStorage))
    pacs.store(report(source, "dosimetry", uid.EnhancedSRStorage, title="113701"))
    pacs.store(report(source, "keynote", uid.KeyObjectSelectionDocumentStorage))
    diagnose(pacs, source, "Épanchement", Text="Zoe Müller, AB-1234: effusion")
    for text in "PNEUMOTHORAX", "epanchement", "effusions":
        assert by_text(pacs, text) == [study]
    assert by_text(pacs, "dosimetry keynote watson müller mueller zoe ab1234 1234") == []
    [shown] = pacs.excerpts(Text="effusion")
    assert shown["Text"] == "*** ***, ***: effusion"

    pacs.delete(route(source))
    assert not any(b"effusion" in file.read_bytes() for file in pacs.data.glob("diagnoses/*"))
    record = pacs.get(route(source))
    assert record["Text"] == "Mrs MUELLER (ab1234) has a pneumothorax."
    assert record["Masked"]["Text"] == "Mrs *** (***) has a pneumothorax."
    pacs.delete(f"/instances/{written['ID']}")
    eventually(lambda: by_text(pacs, "pneumothorax") == [])


def test_text_filters_and_both_together(pacs):
    cases = {}
    for name, motif, labels, text in [
        ("a", "bricks", ["Gout", "left"], "erosion"),
        ("b", "rings", ["gout"], "erosion, and a long account of much else that was seen"),
        ("c", "rings", [], "normal"),
        ("d", "rings", None, ""),
    ]:
        source = scene(motif, BodyPartExamined="FOOT", SeriesDescription=f"view {name}{name}")
        cases[pacs.store(source)["ParentStudy"]] = name
        if labels is not None:
            diagnose(pacs, source, *labels, Text=text)
    query = {"Instance": pacs.store(scene("rings"))["ID"]}

    def names(text, *like, **options):
        return "".join(cases[study] for study in by_text(pacs, text, *like, **options))

    assert names("erosion") == "ab"
    assert names("erosion", query)[:2] == "ba"
    assert (names("dd"), sorted(names("foot"))) == ("d", list("abcd"))
    assert names("erosion", Filter={"Modality": "MR"}) == ""
    assert names(None, query, Filter={"Labels": ["GOUT"]}) == "ba"
    assert names(None, query, Filter={"Labels": ["gout", "left"]}) == "a"
    assert sorted(names(None, query, Filter={"Diagnosed": True})) == list("abc")
    for typed in '"erosion', "erosion NOT gout", "text:erosion*", "NEAR(erosion) -- ';":
        assert sorted(names(typed)) == list("ab")
    assert names("()*") == ""


def test_orthanc_labels_with_the_prefix_and_retention(launch):
    pacs = launch(Cbir={"LabelPrefix": "dx-", "DiagnosisRetentionDays": 2 / 86400})
    study = pacs.store(source := scene())["ParentStudy"]
    pacs.settled()
    diagnose(pacs, source, "given")
    diagnose(pacs, scene(), "orphan")
    for label in "dx-fracture", "urgent":
        pacs.http.put(f"/studies/{study}/labels/{label}").raise_for_status()
    assert pacs.get(route(source))["Labels"] == ["given", "fracture"]
    eventually(lambda: by_text(pacs, "fracture") == [study])
    pacs.delete(f"/studies/{study}/labels/dx-fracture")
    eventually(lambda: by_text(pacs, "fracture urgent") == [])
    eventually(lambda: len(pacs.get("/cbir/admin/diagnoses")["Items"]) == 1)
    assert pacs.get(route(source))["Labels"] == ["given"]


def test_what_was_acknowledged_survives_everything(launch):
    pacs = launch()
    sources = [scene() for _ in range(20)]
    pacs.store_all(sources)
    pacs.settled()
    for number, source in enumerate(sources):
        diagnose(pacs, source, f"label{number}", "kept")
    for process in pacs.children():
        process.kill()
    pacs.kill()
    shutil.rmtree(pacs.data / "index")
    assert len(by_text(pacs.start(), "kept")) == 20

    pacs.kill()
    shutil.rmtree(pacs.folder / "storage")
    assert by_text(pacs.start(), "kept") == []
    assert len(pacs.get("/cbir/admin/diagnoses")["Items"]) == 20
    pacs.store_all(sources)
    pacs.post("/cbir/admin/reindex")
    eventually(lambda: not pacs.status()["Rebuild"])
    assert len(by_text(pacs, "kept")) == 20
    assert pacs.get(route(sources[-1]))["Labels"] == ["label19", "kept"]
