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
