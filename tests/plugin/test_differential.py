"""The patient's own studies, the diagnoses of the nearest cases, and how close these are."""

from tests.pixels.build import encode
from tests.scenes import scene, upload


def test_only_same_patient_finds_the_priors_and_joins_nobody_by_a_placeholder(pacs):
    def store(seed, patient, issuer="A"):
        return pacs.store(scene("rings", seed, PatientID=patient, IssuerOfPatientID=issuer))

    query, prior, _, stranger = store(0, "P"), store(1, "P"), store(2, "P", "B"), store(3, "Q")
    nameless, _ = store(4, "ANONYMOUS"), store(5, "ANONYMOUS")
    pacs.settled()

    file = upload(encode(scene("rings", 6, PatientID="Q")))
    assert pacs.found(file, OnlySamePatient=True) == [stranger["ParentStudy"]]
    judged = {"Instance": stranger["ID"], "Feedback": True}
    assert pacs.found({"Instance": query["ID"]}, judged, OnlySamePatient=True) == [
        prior["ParentStudy"]
    ]
    answer = pacs.search({"Instance": nameless["ID"]}, OnlySamePatient=True)
    assert (answer["Results"], answer["PatientKnown"], answer["Complete"]) == ([], False, True)


def test_the_differential_counts_each_patient_once_whatever_the_page_words_or_labels(pacs):
    def store(seed, labels=(), motif="rings", report=None, **tags):
        stored = pacs.store(source := scene(motif, seed, **tags))
        if labels:
            route = f"/cbir/diagnoses/{source.StudyInstanceUID}"
            pacs.http.put(route, json={"Labels": labels}).raise_for_status()
        if report:
            pacs.post(
                "/cbir/reports", {"StudyInstanceUID": source.StudyInstanceUID, "Text": report}
            )
        return stored

    query = {"Instance": store(0, ["Own"], PatientID="P")["ID"]}
    store(1, ["Prior"], PatientID="P")
    for seed in 2, 3, 4:
        store(seed, ["Abscess"], PatientID="Often")
    store(5, ["Meningioma"], report="Impression: Glioma.", PatientID="ANON")
    store(6, ["meningioma"], PatientID="ANON")
    store(7, report="Impression: Meningioma.")
    far = store(8, ["Secret cyst"], motif="stripes")
    store(9)
    pacs.settled()

    def tally(**options):
        answer = pacs.search(query, **options)
        counts = [
            (each["Label"].lower(), each["Cases"], each["ReadCases"], each["FarCases"])
            for each in answer["Differential"]
        ]
        closest = [each["Result"]["Instance"] for each in answer["Differential"]]
        return counts, closest, answer["NearestCases"], answer["UndiagnosedCases"]

    counts, closest, cases, undiagnosed = first = tally()
    assert counts[:2] == [("meningioma", 3, 1, 0), ("abscess", 1, 0, 0)]
    assert counts[2][1:] == (1, 0, 1) and "secret" not in counts[2][0]
    assert (len(counts), closest[2], cases, undiagnosed) == (3, far["ID"], 6, 1)
    for options in (
        {"Limit": 1},
        {"Offset": 50},
        {"Level": "Instance"},
        {"Text": "abscess"},
        {"Filter": {"Labels": ["Abscess"]}},
        {"IncludeSamePatient": True},
    ):
        assert tally(**options) == first, options
    assert tally(Filter={"Normal": True}) == first
    assert tally(OnlySamePatient=True) == ([], [], 0, 0)
    by_words = pacs.search(Text="abscess")
    assert by_words["Differential"] == [] and by_words["Results"][0]["Close"] is None


def test_normal_cases_are_counted_and_each_count_stands_beside_chance(pacs):
    def store(motif, report, body_part):
        stored = pacs.store(source := scene(motif, BodyPartExamined=body_part))
        pacs.post("/cbir/reports", {"StudyInstanceUID": source.StudyInstanceUID, "Text": report})
        return stored["ID"]

    normal, tumour = "Impression: Normal study.", "Impression: Glioblastoma."
    query = {"Instance": store("rings", normal, "HEAD")}
    for report in [tumour] * 16 + [normal] * 4:
        store("rings", report, "HEAD")
    for _ in range(20):
        store("bricks", normal, "HEAD")
        store("stripes", "Impression: Pneumonia.", "CHEST")
    pacs.settled()

    answer = pacs.search(query, Limit=100)
    assert (answer["NormalCases"], answer["UndiagnosedCases"]) == (4, 0)
    counts = [
        (each["Label"], each["Cases"], each["Expected"], each["AboveChance"])
        for each in (*answer["Differential"], answer["Normal"])
    ]
    assert counts == [("Glioblastoma", 16, 8, True), ("Reported normal", 4, 12, False)]
    by_similarity = sorted(answer["Results"], key=lambda each: -each["Similarity"])
    close = [each["Close"] for each in by_similarity]
    assert close == sorted(close, reverse=True) and close[0] and not close[-1]
    normals = pacs.found(query, field="Diagnosis", Filter={"Normal": True}, Limit=100)
    assert [each["Normal"] for each in normals] == [True] * 24
