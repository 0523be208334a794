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


def narrative(html, status="additional"):
    return {"status": status, "div": f"<div>{html}</div>"}


def bundle(kind, *resources):
    return {"resourceType": "Bundle", "type": kind, "entry": [{"resource": r} for r in resources]}


def observation(name, **value):
    return {"resourceType": "Observation", "id": name, "code": {"text": name}} | value


COMPOSITION = {
    "resourceType": "Composition",
    "status": "final",
    "identifier": typed("ACSN", "A1"),
    "section": [{"section": [{"title": "Opinion", "text": narrative("Goitre.")}]}],
}
RESULTS = resource(conclusion=None, result=[{"reference": "Observation/Panel"}])


@pytest.mark.parametrize(
    "body",
    [
        resource(conclusion="Goitre", text=narrative("<b>Opinion:</b> Goitre.")),
        bundle("document", COMPOSITION, resource(conclusion=None)),
        bundle("batch-response", bundle("document", COMPOSITION)),
        bundle(
            "collection",
            RESULTS,
            observation("Panel", hasMember=[{"reference": f"Observation/{n}"} for n in "OW"]),
            observation("Opinion", id="O", valueString="Goitre."),
            observation("W", valueString="Wrong.", status="entered-in-error"),
        ),
        {
            "resourceType": "DocumentReference",
            "identifier": [{"system": "urn:example:accession-number", "value": "A1"}],
            "content": [{"attachment": form("text/plain", b"Opinion: Goitre.")}],
        },
        {"AccessionNumber": "A1", "Text": "<p>Opinion:&nbsp;Goitre.</p>"},
    ],
)
def test_the_report_is_found_wherever_it_was_put(body):
    [sent] = read(body)
    assert (sent.subject.accession_number, sent.report.text.split()) == (
        "A1",
        ["Opinion:", "Goitre."],
    )


def test_a_discharge_summary_is_not_the_report_that_it_cites():
    summary = COMPOSITION | {"title": "Discharge summary"}
    assert read(bundle("document", summary, resource()))[0].report.text == "Mass."
    assert "no report" in read(bundle("document", summary))[0].reason


def test_only_a_coded_result_that_is_a_finding_is_a_code():
    coded = [observation(n, valueCodeableConcept={"text": n}) for n in ("Allergy", "Diagnosis")]
    [sent] = read(bundle("collection", RESULTS, observation("Panel", component=coded)))
    assert [code.meaning for code in sent.report.codes] == ["Diagnosis"]


def test_an_appended_report_adds_and_a_corrected_one_replaces():
    sent = read([resource(status="appended"), resource(status="corrected")])
    worded = {"AccessionNumber": "A1", "Text": "Addendum: phoned."}
    sent += read([worded, worded | {"Addendum": False}])
    assert [each.report.is_addendum for each in sent] == [True, False, True, False]


def test_bundles_nested_past_the_limit_are_refused():
    body = resource()
    for _ in range(9):
        body = bundle("collection", body)
    assert "nested 8" in read(body)[0].reason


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
        lambda: [form("application/octet-stream", rb"{\rtf1\ansi \'d6dem.\par Mass.}")],
        lambda: [form("text/plain", b"See attached."), form("text/html", b"&Ouml;dem.<br>Mass.")],
        lambda: [form("text/xml", b'<?xml version="1.0" encoding="latin1"?><p>\xd6dem.<br/>Mass.')],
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
        ({"conclusion": "The report is available in the portal."}, "notice"),
        ({"conclusion": None, "text": narrative("<p>Status: Final</p>", "generated")}, "neither"),
        ({"conclusion": "<div>" * 5000 + "Mass."}, "nested"),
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
