"""Reports reach a real Orthanc's studies: by REST, as structured reports and as PDFs."""

import base64
import subprocess

from pydicom import uid

from tests.documents import pdf
from tests.pacs import COMMAND
from tests.pixels.build import item
from tests.plugin.test_diagnoses import by_text, report, route
from tests.scenes import same_study, scene


def test_reports_of_every_source_are_shown_and_found(pacs, tmp_path):
    source = scene(AccessionNumber="RIS-1", PatientName="Novak^Eva")
    named = {"AccessionNumber": "RIS-1", "PatientID": source.PatientID}
    sent = named | {"PDF": base64.b64encode(pdf("Novak has a hamartoma.")).decode()}
    assert pacs.post("/cbir/reports", sent)["Reports"][0]["State"] == "Waiting"

    structured = report(source, "Bronchiectasis.")
    structured.update({"CompletionFlag": "COMPLETE", "VerificationFlag": "VERIFIED"})
    structured.VerifyingObserverSequence = [
        item(VerifyingObserverName="Lee^Ann", VerificationDateTime="20200102030405+0100")
    ]
    concept = item(CodingSchemeDesignator="I10", CodeValue="J47", CodeMeaning="Bronchiectasis")
    structured.ContentSequence.append(
        item(RelationshipType="CONTAINS", ConceptCodeSequence=[concept])
    )
    documents = []
    for content in pdf("Silicosis."), b"damaged!":
        document = scene(
            Modality="DOC", SOPClassUID=uid.EncapsulatedPDFStorage, **same_study(source)
        )
        del document.PixelData
        document.EncapsulatedDocument = content
        documents.append(document)
    study = pacs.store_all([source, structured, *documents])["ParentStudy"]

    for word in "hamartoma", "bronchiectasis", "silicosis":
        assert by_text(pacs, word) == [study]
    shown = {each["Source"]: each for each in pacs.get(route(source))["MaskedReports"]}
    assert (shown["RIS"]["Text"], shown["PDF"]["Text"]) == ("*** has a hamartoma.", "Silicosis.")
    signed = [shown["SR"][key] for key in ("Status", "Issued", "Author")]
    assert signed == ["Final", "2020-01-02T03:04:05+01:00", "Lee Ann"]
    assert shown["SR"]["Codes"] == [{"System": "I10", "Code": "J47", "Meaning": "Bronchiectasis"}]
    assert pacs.get(f"/studies/{study}/cbir") == {
        **{"State": "Indexed", "Searchable": True, "Reports": 3, "Findings": 0},
        **{"Indexed": 1, "PassedOver": 0, "Pending": 0, "Skipped": 3, "Failed": 0},
    }

    backup = [tmp_path / "all.ndjson", "--url", pacs.url]
    subprocess.run([COMMAND, "reports", "export", *backup], check=True)
    pacs.delete(f"/cbir/reports/{source.StudyInstanceUID}")
    assert by_text(pacs, "hamartoma") == []
    subprocess.run([COMMAND, "reports", "import", *backup])  # other tests may have left conflicts
    assert by_text(pacs, "hamartoma") == [study]

    pacs.post("/cbir/reports", named | {"Status": "Cancelled"})
    assert by_text(pacs, "hamartoma") == []
    pacs.delete(f"/cbir/reports/{source.StudyInstanceUID}")
    assert "Password" in pacs.get("/cbir/openapi.json")["components"]["securitySchemes"]
