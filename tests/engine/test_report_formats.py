"""What is read from FHIR resources, from their attachments and from structured reports."""

import base64
from dataclasses import astuple

import pytest

from cbir_core.text.reports import Code, Report, Status
from orthanc_cbir.engine.api.report_intake import read_reports
from orthanc_cbir.engine.orthanc.structured_reports import StructuredReport, replaced
from orthanc_cbir.engine.workers.documents import MOST_PDF_BYTES, Documents
from tests.documents import pdf
from tests.engine.stepped import HashingDecoders


def read(body):
    return read_reports(body, Documents(None, HashingDecoders()))


def typed(kind, value):
    return {"type": {"coding": [{"code": kind}]}, "value": value}


def form(media_type, content):
    return {"contentType": media_type, "data": base64.b64encode(content).decode()}


def resource(**elements):
    usual = {"status": "final", "identifier": [typed("ACSN", "A1")], "conclusion": "Mass."}
    return {"resourceType": "DiagnosticReport"} | usual | elements


def test_a_bundle_is_read_through_its_references():
    uid = {"system": "urn:dicom:uid", "value": "urn:oid:1.2.3"}
    report = resource(
        id="r1",
        status="corrected",
        identifier=[{"value": "not the number"}],
        issued="2020-01-01T12:00:00.5+01:00",
        contained=[
            {"resourceType": "ServiceRequest", "id": "o", "identifier": [typed("ACSN", "A7")]}
        ],
        basedOn=[{"reference": "#o"}],
        subject={"reference": "Patient/5/_history/2"},
        imagingStudy=[{"reference": "urn:uuid:1"}],
        resultsInterpreter=[{"reference": "Practitioner/5"}, {"display": "Dr Roy"}],
        conclusionCode=[{"coding": [{"system": "icd", "code": "C34.1"}], "text": "Cancer"}],
        presentedForm=[{"url": "Binary/b"}],
    )
    held = [
        report,
        {"resourceType": "Patient", "id": "5", "identifier": [typed("SS", "0"), typed("MR", "P1")]},
        {"resourceType": "Practitioner", "id": "5", "name": [{"given": ["Ann"], "family": "Lee"}]},
        {"resourceType": "Binary", "id": "b"} | form("text/plain", b"Cough."),
    ]
    study = {
        "fullUrl": "urn:uuid:1",
        "resource": {"resourceType": "ImagingStudy", "identifier": [uid]},
    }
    [sent] = read({"resourceType": "Bundle", "entry": [*({"resource": r} for r in held), study]})
    assert astuple(sent.subject) == ("1.2.3", "A7", "P1")
    assert sent.report == Report(
        *("Cough.\n\nMass.", [Code("icd", "C34.1", "Cancer")], Status.AMENDED),
        *("2020-01-01T11:00:00.500000+00:00", "Ann Lee, Dr Roy", "r1"),
    )


@pytest.mark.parametrize(
    "forms",
    [
        lambda: [
            form("application/pdf", b"?"),
            form("text/plain", "Ödem.\nMass.".encode("utf-8-sig")),
        ],
        lambda: [form("text/plain; charset=ISO-8859-1", "Ödem.\nMass.".encode("latin-1"))],
        lambda: [form("text/html", b"<style>p{}</style><div>&Ouml;<b>dem</b>.<br>Mass.</div>")],
        lambda: [form("application/pdf", pdf("Ödem.", "Mass."))],
    ],
)
def test_every_presented_form_gives_the_same_text(forms):
    assert read(resource(presentedForm=forms()))[0].report.text == "Ödem.\nMass."


@pytest.mark.parametrize(
    ("elements", "cause"),
    [
        ({"status": "registered"}, "status"),
        ({"identifier": []}, "no accession number"),
        ({"identifier": [typed("ACSN", "1"), typed("ACSN", "2")]}, "several"),
        ({"identifier": [{"value": "4711"}]}, "together with its patient"),
        ({"conclusion": None, "presentedForm": [{"url": "report.pdf"}]}, "fetched"),
        ({"presentedForm": [form("text/plain", b"\xff")]}, "charset"),
        ({"presentedForm": [{"contentType": "text/html", "data": 5}]}, "base64"),
        ({"basedOn": "A1"}, "FHIR"),
        ({"resourceType": "Patient"}, "DiagnosticReport"),
    ],
)
def test_a_bad_resource_is_refused_with_its_cause(elements, cause):
    bad, good = read([resource(**elements), resource()])
    assert cause in bad.reason and good.report.text == "Mass."


def test_a_pdf_that_is_too_large_or_blank_is_refused():
    files = "A" * (MOST_PDF_BYTES * 2), base64.b64encode(pdf("")).decode()
    large, blank = read([{"AccessionNumber": "A1", "PDF": file} for file in files])
    assert "16 MiB" in large.reason and "scan" in blank.reason


def structured(uid, verified, *predecessors, **tags):
    instances = [{"ReferencedSOPInstanceUID": each} for each in predecessors]
    return StructuredReport.of(
        {
            "SOPClassUID": "1.2.840.10008.5.1.4.1.1.88.11",
            "SOPInstanceUID": uid,
            "CompletionFlag": "COMPLETE",
            "VerificationFlag": "VERIFIED" if verified else "UNVERIFIED",
            "PredecessorDocumentsSequence": [
                {"ReferencedSeriesSequence": [{"ReferencedSOPSequence": instances}]}
            ],
        }
        | tags
    )


def test_a_preliminary_structured_report_replaces_no_final_one():
    chain = [structured("1", True), structured("2", False, "1"), structured("3", True, "2")]
    assert [each.report.status for each in chain] == ["Final", "Preliminary", "Amended"]
    assert (replaced(chain[:2]), replaced(chain)) == (set(), {"1", "2"})


def test_only_what_a_structured_report_finds_is_a_code():
    def coded(relation, value, *children):
        concept = {"CodingSchemeDesignator": "SCT", "CodeValue": value, "CodeMeaning": "meaning"}
        return {
            "RelationshipType": relation,
            "ConceptCodeSequence": [concept],
            "ContentSequence": list(children),
        }

    content = [
        coded("HAS CONCEPT MOD", "language"),
        coded("CONTAINS", "found", coded("HAS CONCEPT MOD", "site")),
        coded("CONTAINS", "denied", coded("HAS PROPERTIES", "2667000")),
    ]
    codes = structured("1", True, ContentSequence=content).report.codes
    assert codes == [Code("SCT", "found", "meaning")]
