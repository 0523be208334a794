"""The search routes, as a RIS would use them."""

import base64
import io

import numpy as np
import PIL.Image
import pytest

from tests.pacs import every_version
from tests.pixels.build import encode
from tests.scenes import MOTIFS, picture, same_study, scene, series, upload


def studies(*stored):
    return [answer["ParentStudy"] for answer in stored]


@every_version
def test_every_way_of_naming_an_example_finds_its_like(pacs):
    source = scene("rings", AccessionNumber="A*1")
    query, alike = pacs.store(source), pacs.store(scene("rings", AccessionNumber="AB1"))
    for motif in MOTIFS[1:]:
        pacs.store(scene(motif))
    pacs.settled()
    routes = [("instances", "ID"), ("series", "ParentSeries"), ("studies", "ParentStudy")]
    answers = [pacs.get(f"/{level}/{query[key]}/similar") for level, key in routes]
    for name in "SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID", "AccessionNumber":
        answers.append(pacs.search({name: source[name].value}))
    answers.append(pacs.search(upload(encode(source))))
    for answer in answers:
        assert answer["Results"] == answers[0]["Results"]
        assert (answer["Complete"], answer["More"], answer["Pending"]) == (True, False, 0)
    best, *others = answers[0]["Results"]
    assert (best["Instance"], len(others)) == (alike["ID"], 3)
    assert best["Similarity"] > others[0]["Similarity"] + 0.2
    assert "Secret" not in str(answers)

    thumbnail = PIL.Image.open(io.BytesIO(pacs.http.get(best["Links"]["Thumbnail"]).content))
    original = pacs.http.get(f"/instances/{alike['ID']}/image-uint8").content
    difference = np.array(thumbnail, int) - np.array(PIL.Image.open(io.BytesIO(original)))
    assert np.abs(difference).mean() < 4


def test_an_uploaded_picture_searches_all_modalities_and_is_not_stored(pacs):
    same = pacs.store(scene(pixels=picture("blobs"), Modality="US"))
    pacs.store(scene("rings", Modality="MR"))
    pacs.settled()
    as_typed = base64.encodebytes(base64.b64decode(upload(picture("blobs"))["Image"])).decode()
    first, _ = pacs.search({"Image": f"data:image/png;base64,{as_typed}"})["Results"]
    assert (first["Instance"], first["Similarity"]) == (same["ID"], 1)
    assert len(pacs.get("/instances")) == 2


def test_filters(pacs):
    query = {"Instance": pacs.store(scene())["ID"]}
    cases = {
        "old": scene(
            PatientSex="M", PatientAge="080Y", StudyDate="20100505", BodyPartExamined="CHEST"
        ),
        "young": scene(
            PatientSex="F", PatientBirthDate="20000601", StudyDate="20200531", Modality="CR"
        ),
        "bare": scene(),
        "mr": scene(Modality="MR", BodyPartExamined="HEAD"),
    }
    names = {pacs.store(source)["ParentStudy"]: name for name, source in cases.items()}
    pacs.settled()
    for wanted, expected in [
        ({}, "bare old young"),
        ({"Modality": "*"}, "bare mr old young"),
        ({"Modality": "CR\\MR"}, "mr young"),
        ({"BodyPartExamined": "ch*"}, "old"),
        ({"PatientSex": "F", "StudyDate": ""}, "young"),
        ({"StudyDate": "20150101-"}, "young"),
        ({"StudyDate": "-20150101"}, "old"),
        ({"Age": "19"}, "young"),
        ({"Age": "20-"}, "old"),
        ({"Age": "20-", "PatientSex": "F"}, ""),
    ]:
        assert " ".join(sorted(names[s] for s in pacs.found(query, Filter=wanted))) == expected


def test_levels_and_pages(pacs):
    query = pacs.store(scene())["ID"]
    first = series([picture("rings", seed) for seed in range(3)])
    second = series([picture("blobs", seed) for seed in range(2)], **same_study(first[0]))
    for source in [*first, *second, scene("bricks")]:
        pacs.store(source)
    pacs.settled()
    for level, count in ("study", 2), ("Series", 3), ("Instance", 6):
        assert len(pacs.get(f"/instances/{query}/similar", level=level)["Results"]) == count
    pages = [
        pacs.search({"Instance": query}, Level="Instance", Limit=2, Offset=n) for n in (0, 2, 4)
    ]
    assert [page["More"] for page in pages] == [True, True, False]
    whole = pacs.search({"Instance": query}, Level="Instance")["Results"]
    assert [result for page in pages for result in page["Results"]] == whole


def test_a_series_is_ranked_as_a_whole(pacs):
    slices = [picture("rings", seed) for seed in range(6)]
    lucky = [slices[0] // 2 * 2, *(picture("bricks", seed) for seed in range(5))]
    alike = [picture("rings", seed) // 2 + picture("blobs", seed) // 8 for seed in range(10, 16)]
    query, *cases = (pacs.store_all(series(run)) for run in (slices, alike, lucky))
    pacs.settled()
    assert pacs.found({"Series": query["ParentSeries"]}) == studies(*cases)
    assert pacs.found({"Instance": query["ID"]}) == studies(*reversed(cases))


def test_the_same_patient_is_left_out_unless_asked_for(pacs):
    query = pacs.store(scene(PatientID="7", IssuerOfPatientID="here"))
    prior = pacs.store(scene(PatientID="7"))
    stranger = pacs.store(scene(PatientID="7", IssuerOfPatientID="elsewhere"))
    nobodies = [
        pacs.store(scene(PatientID=name, Modality="MR"))
        for name in ["", "", "Anonymous", "Anonymous"]
    ]
    pacs.settled()
    assert pacs.found({"Instance": query["ID"]}) == studies(stranger)
    results = pacs.search({"Instance": query["ID"]}, IncludeSamePatient=True)["Results"]
    assert {r["Study"]: r["SamePatient"] for r in results} == dict(
        zip(studies(prior, stranger), [True, False], strict=True)
    )
    for nobody in nobodies:
        assert len(pacs.found({"Instance": nobody["ID"]})) == 3


@every_version
def test_copies_are_left_out_unless_asked_for(pacs):
    slices = [picture("rings", seed) for seed in range(3)]
    query, resent = (pacs.store_all(series(slices)) for _ in range(2))
    # Lossy compression changes the pixels, so only Orthanc's link tells that this is a copy.
    anonymised = pacs.post(
        f"/studies/{query['ParentStudy']}/anonymize", {"Transcode": "1.2.840.10008.1.2.4.50"}
    )["ID"]
    nearly = pacs.store(scene(pixels=slices[0] // 2 * 2))
    pacs.settled()
    assert pacs.found({"Instance": query["ID"]}) == studies(nearly)
    assert query["ParentStudy"] not in pacs.found({"Study": anonymised})
    everything = pacs.found({"Instance": query["ID"]}, IncludeCopies=True)
    assert set(everything) == {anonymised, *studies(resent, nearly)}


def test_hits_with_the_same_pixels_take_one_card(pacs):
    copies = [scene(seed=1) for _ in range(3)]
    stored = [pacs.store(copy) for copy in copies]
    route = f"/cbir/diagnoses/{copies[1].StudyInstanceUID}"
    pacs.http.put(route, json={"Labels": ["gout"]}).raise_for_status()
    pacs.settled()
    query = upload(picture("rings", 2))
    assert pacs.found(query) == studies(stored[1])
    assert len(pacs.found(query, IncludeCopies=True)) == 3
    pacs.delete(route)


def test_plane_and_weighting(pacs):
    axial, sagittal = [1, 0, 0, 0, 1, 0], [0, 1, 0, 0, 0, -1]
    t1, flair, side, untold = (
        pacs.store(scene(Modality="MR", SeriesDescription=name, ImageOrientationPatient=axes))
        for name, axes in [("T1", axial), ("t2_flair", axial), ("T1", sagittal), ("", None)]
    )
    pacs.settled()
    query = upload(picture("rings"))
    for wanted, cases in [
        ({"Plane": "Axial"}, [t1, flair]),
        ({"Weighting": "t1"}, [t1, side]),
        ({"Plane": "coronal\\Sagittal", "Weighting": "T1\\T2*"}, [side]),
        ({"Weighting": "*"}, [t1, flair, side]),
        ({"Plane": "", "Weighting": ""}, [t1, flair, side, untold]),
    ]:
        assert set(pacs.found(query, Filter=wanted)) == set(studies(*cases))
    refused = pacs.http.post("/cbir/search", json={"Like": [query], "Filter": {"Plane": "Axil"}})
    assert refused.status_code == 400
    assert "Sagittal, Coronal, Axial" in refused.text


def test_an_example_that_is_still_waiting_is_encoded_on_the_spot(pacs):
    alike = pacs.store(scene("blobs"))
    pacs.settled()
    assert pacs.post("/cbir/admin/pause")["Paused"]
    waiting = [pacs.store(source) for source in series([picture("blobs", n) for n in range(9)])]
    assert pacs.status()["Pending"] == 9
    assert pacs.get(f"/instances/{waiting[0]['ID']}/cbir")["State"] == "Pending"
    answer = pacs.search({"Study": waiting[0]["ParentStudy"]})
    assert [result["Instance"] for result in answer["Results"]] == [alike["ID"]]
    assert (len(answer["Query"]["Like"][0]["Images"]), answer["Pending"]) == (4, 9)
    pacs.post("/cbir/admin/resume")
    assert pacs.settled()["Indexed"] == 10


@every_version
def test_bad_requests_name_their_cause(pacs):
    known = {"Instance": pacs.store(scene(AccessionNumber="twice"))["ID"]}
    pacs.store(scene(AccessionNumber="twice"))
    for body, status, cause in [
        ({}, 400, "Like"),
        ({"Like": [{}]}, 400, "exactly one"),
        ({"Like": [known] * 33}, 400, "32"),
        ({"Like": [known], "Limit": "20"}, 400, "Limit"),
        ({"Like": [known], "Limit": 20, "Offset": 990}, 400, "1000"),
        ({"Like": [known], "Filter": {"PatientNäme": "x"}}, 400, "PatientNäme"),
        ({"Like": [known], "Filter": {"StudyDate": "2020-01-01"}}, 400, "20200101-"),
        ({"Like": [known], "Filter": {"StudyDate": "20201301"}}, 400, "not a date"),
        ({"Like": [known], "Filter": {"Age": "60-40"}}, 400, "before it begins"),
        ({"Like": [{"Image": "%%%"}]}, 400, "base64"),
        ({"Like": [{"Instance": "../../tools/reset"}]}, 404, "no such instance"),
        ({"Like": [{"AccessionNumber": "*"}]}, 404, "no such study"),
        ({"Like": [{"AccessionNumber": "twice"}]}, 409, "several"),
        ({"Like": [upload(b"just some text")]}, 422, "not DICOM"),
        ({"Like": [known | {"Frame": 3}]}, 422, "no frame 3"),
        ({"Like": [[]] * 100_000}, 413, "JSON values"),
        (b"{not json", 400, "not JSON"),
        (b"\xff\xfe\xfd", 400, "JSON"),
        (b"[" * 50_000, 400, "JSON"),
        (b" " * (129 << 20), 413, "128 MiB"),
    ]:
        content = {"content" if isinstance(body, bytes) else "json": body}
        response = pacs.http.post("/cbir/search", **content)
        assert response.status_code == status, response.text
        assert cause in response.json()["Message"] and response.json()["Error"]


@pytest.mark.parametrize("route", ["/events", "/cbir/../events", "/cbir/%2e%2e/events"])
def test_the_hosts_own_route_cannot_be_reached(pacs, route):
    body = {"Stored": [], "Deleted": [], "Missed": True}
    assert pacs.http.post(route, json=body).is_client_error


def test_an_accession_number_stands_for_all_of_one_patients_studies(pacs):
    own = [
        pacs.store(scene(motif, AccessionNumber="both", PatientID="one", Modality=modality))
        for motif, modality in [("rings", "CT"), ("blobs", "MR")]
    ]
    earlier = pacs.store(scene("rings", PatientID="one", Modality="CT"))
    others = [pacs.store(scene(Modality=modality)) for modality in ("CT", "MR")]
    for issuer in "north", "south":
        pacs.store(scene(AccessionNumber="issuers", PatientID="two", IssuerOfPatientID=issuer))
        pacs.store(scene(AccessionNumber="nobody", PatientID=""))
    pacs.settled()
    answer = pacs.search({"AccessionNumber": "both"}, IncludeSamePatient=True)
    [used] = answer["Query"]["Like"]
    assert set(used["Studies"]) == set(studies(*own))
    assert {image["Instance"] for image in used["Images"]} == {each["ID"] for each in own}
    assert {result["Study"] for result in answer["Results"]} == set(studies(earlier, *others))
    for number in "issuers", "nobody":
        refused = pacs.http.post("/cbir/search", json={"Like": [{"AccessionNumber": number}]})
        assert refused.status_code == 409


def test_words_and_filters_alone(pacs):
    reports = {
        "20200101": ("C34.1", "FINDINGS: 🫁 Small pneumothoraces.\nIMPRESSION: Needs a drain."),
        "20220101": ("C34.9", "FINDINGS: No pneumothorax.\nIMPRESSION: A mass."),
        "20210101": ("M10.0", "Gout."),
    }
    for date, (code, text) in reports.items():
        pacs.store(source := scene(StudyDate=date, AccessionNumber=date))
        codes = [{"System": "ICD-10", "Code": code, "Meaning": f"Meaning of {code}"}]
        named = {"AccessionNumber": date, "PatientID": source.PatientID}
        pacs.post("/cbir/reports", named | {"Status": "Final", "Text": text, "Codes": codes})
    pacs.settled()

    def years(**options):
        return [result["Tags"]["StudyDate"][2:4] for result in pacs.search(**options)["Results"]]

    [result] = pacs.search(Text="pneumothorax")["Results"]
    [[start, end]] = result["Diagnosis"]["Highlights"]
    assert result["Diagnosis"]["Text"][start:end] == "pneumothoraces"
    assert result["Diagnosis"]["Codes"][0]["Code"] == "C34.1"
    assert years(Text="no pneumothorax") == ["22"]
    assert pacs.search(Text="pnemothorax")["Suggestion"] == "pneumothorax"
    assert years(Filter={"StudyDate": "20200101-"}) == ["22", "21", "20"]
    assert years(Filter={"Labels": ["c34*"]}) == ["22", "20"]
    assert years(Filter={"Labels": ["C34*"]}, Offset=1) == ["20"]
    assert years(Filter={"Labels": ["C34.1\\meaning of M10.0"]}) == ["21", "20"]
    assert years(Filter={"Labels": ["C34*", "*.9"]}) == ["22"]
    [result] = pacs.search(Filter={"Labels": "C34.9"})["Results"]
    assert (result["Diagnosis"]["Text"], result["Diagnosis"]["Highlights"]) == ("A mass.", [])
