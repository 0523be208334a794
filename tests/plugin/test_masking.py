"""No answer names a patient, and no medical word is lost to masking."""

import json
import re

import cv2
import pytest

from tests.pacs import eventually
from tests.scenes import picture, scene

MULLER = {"PatientID": "4711234", "PatientName": "Müller^Eva", "PatientBirthDate": "19540304"}
TRACES = re.compile(r"müller|4711234|1954-03|4\.3\.1954", re.IGNORECASE)


def diagnose(pacs, source, *labels, text=""):
    route = f"/cbir/diagnoses/{source.StudyInstanceUID}"
    pacs.http.put(route, json={"Labels": labels, "Text": text}).raise_for_status()
    pacs.settled()
    return route


def traces(answer):
    return TRACES.findall(json.dumps(answer, ensure_ascii=False))


def test_neither_results_nor_examples_show_the_patient(pacs):
    typed = {"StudyDescription": "Müllers Knie", "SeriesDescription": "geb. 4.3.1954"}
    source = scene(AccessionNumber="A4711234001", BodyPartExamined="MUELLER", **typed, **MULLER)
    named, plain = pacs.store(source), pacs.store(scene(AccessionNumber="A 17/2"))
    diagnose(pacs, source, "Zyste", text="Frau Müllers Zyste, geb. 4.3.1954, Befund vom 5.3.2021")

    answer = pacs.search({"Instance": plain["ID"]})
    [result] = answer["Results"]
    assert not traces(answer)
    assert result["Diagnosis"]["Text"] == "Frau *** Zyste, geb. ***, Befund vom 5.3.2021"
    assert (result["Tags"]["AccessionNumber"], result["Tags"]["BodyPartExamined"]) == ("", "***")

    answer = pacs.search({"Instance": named["ID"]}, Unlike=[{"Study": named["ParentStudy"]}])
    assert not traces(answer)
    assert answer["Query"]["Like"][0]["Tags"]["StudyDescription"] == "*** Knie"
    assert answer["Results"][0]["Tags"]["AccessionNumber"] == "A 17/2"
    assert [pacs.found(Text=word) for word in ("Müllers", "1954", "4711234")] == [[]] * 3


def test_a_patient_named_like_a_finding_keeps_the_finding(pacs):
    source = scene(PatientName="Small^Mary")
    study, text = pacs.store(source)["ParentStudy"], "Mrs Small has small cell carcinoma."
    route = diagnose(pacs, source, "Small cell carcinoma", text=text)
    masked = {"Labels": ["Small cell carcinoma"], "Text": "Mrs *** has small cell carcinoma."}
    assert pacs.found(Text="small") == [study]
    assert pacs.excerpts(Text="small") == [masked]
    assert pacs.get(route)["Text"] == text


def test_an_imported_folder_does_not_mask_its_own_subject(pacs, tmp_path):
    (folder := tmp_path / "wrist-fracture").mkdir()
    cv2.imwrite(str(folder / "a.png"), picture("rings"))
    (folder / "labels.csv").write_text("path,label,text\na.png,fracture,Wrist fracture\n")
    pacs.import_folder(folder, "--diagnoses")
    pacs.settled()
    expected = [{"Labels": ["fracture"], "Text": "Wrist fracture"}]
    assert pacs.excerpts(Text="fracture") == expected


@pytest.mark.parametrize("change", ["anonymised", "corrected"])
def test_the_former_patient_of_a_study_stays_hidden(pacs, change):
    source = scene(StudyDescription="Müllers Knie", **MULLER)
    stored = pacs.store(source)
    diagnose(pacs, source, "Zyste", text="Eva Müller (4711234, 4.3.1954) hat eine Zyste")
    if change == "anonymised":
        kept = ["StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "StudyDescription"]
        pacs.post(f"/studies/{stored['ParentStudy']}/anonymize", {"Keep": kept, "Force": True})
        pacs.delete(f"/studies/{stored['ParentStudy']}")
    else:
        pacs.delete(f"/studies/{stored['ParentStudy']}")
        source.PatientID, source.PatientName, source.PatientBirthDate = "88", "Roe^Ann", ""
        pacs.store(source)
    pacs.settled()

    [result] = eventually(lambda: pacs.search(Text="Zyste")["Results"])
    assert result["Diagnosis"]["Text"] == "*** *** (***, ***) hat eine Zyste"
    assert not traces(result)
    assert not traces(pacs.search({"Study": result["Study"]}))
    assert [pacs.found(Text=word) for word in ("Müller", "Müllers", "4711234")] == [[]] * 3
