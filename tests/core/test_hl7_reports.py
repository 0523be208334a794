"""Where a report, its study and its patient are found in an HL7 message."""

import base64

import pytest

from cbir_core.text.messages.entries import BadEntry, Site
from cbir_core.text.messages.hl7_reports import read_reports
from tests.hl7_messages import message, obr, obx, segment

CYST = obx("Renal cyst.")
CDA = (
    '<ClinicalDocument xmlns="urn:hl7-org:v3"><recordTarget>Jane Doe</recordTarget>'
    '<section><code code="121181"/><text>1.2.3</text></section>'
    '<section><title>Opinion</title><text><paragraph>No <content revised="delete">large '
    "</content>ascites.</paragraph><list><item>Renal cyst.</item></list></text></section>"
    "</ClinicalDocument>"
)
RTF = r"{\rtf1{\fonttbl{\f0 Times;}}\b Opinion:\b0\par No\~ascites.\par Renal cyst.}"
HTML = "<style>p{}</style><h2>Opinion:</h2><table><tr><td>No<td>ascites.<tr><td>Renal cyst.</table>"


def read(*segments, site=None, **fields):
    return read_reports(message(*segments, **fields).encode(), site or Site())


def b64(text):
    return base64.b64encode(text.encode()).decode()


def nte(text):
    return segment("NTE", f3=text)


PDF = b64("%PDF-1.7 with some more bytes")


@pytest.mark.parametrize(
    "body",
    [
        [obx(CDA)],
        [obx(CDA[start : start + 60]) for start in range(0, len(CDA), 60)],
        [obx(f"^TEXT^XML^Base64^{b64(CDA)}", "ED")],
        [obx(f"^text/xml^A^{CDA}", "ED")],
        [obx(RTF)],
        [obx(RTF.replace("\\", "\\E\\").replace("~", "\\R\\"), "FT")],
        [obx(f"^^RTF^Hex^{RTF.encode().hex()}", "ED")],
        [obx(b64(RTF))],
        [obx(HTML)],
        [obx("<p>Opinion:</p><p>No<o:p></o:p> ascites.</p><p>Renal cyst.</p>")],
        [obx("<b>Opinion:</b>"), obx(r"No\T\nbsp;ascites."), obx("Renal cyst.")],
        [nte("Opinion:"), nte("No ascites.~Renal cyst.")],
        [nte("Known lymphoma"), obx("Opinion:"), nte(r"No ascites.\.BR\Renal cyst.")],
        [
            obx("1.2.840.99.1.7", "ST", "UID"),
            obx("Opinion:~No ascites.~Renal cyst.~Images: https://pacs.example/1"),
            obx(f"^IM^JPEG^Base64^{base64.b64encode(bytes(range(9))).decode()}", "ED"),
        ],
    ],
)
def test_every_form_gives_the_same_text(body):
    lines = read(obr(), *body)[0]["Text"].splitlines()
    assert list(filter(None, lines)) == ["Opinion:", "No ascites.", "Renal cyst."]


@pytest.mark.parametrize(
    "body",
    [
        [obx(PDF[:20]), obx(PDF[20:])],
        [obx(PDF, "ED")],
        [obx("Please see the attached PDF. This message is confidential. " * 5), obx(PDF, "ED")],
        [
            obx(
                '<ClinicalDocument><component><nonXMLBody><text representation="B64">'
                f"{PDF}</text></nonXMLBody></component></ClinicalDocument>"
            )
        ],
    ],
)
def test_a_pdf_goes_to_the_engine_without_its_notice(body):
    [report] = read(obr(), *body)
    assert report["PDF"] == PDF and "Text" not in report


def test_no_pdf_is_dropped():
    second = b64("%PDF-1.7 another")
    assert read(obr(), obx(PDF, "ED"), obx(second, "ED"))[0]["PDF"] == [PDF, second]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (obx("View the images at https://pacs.example/1"), "no report"),
        (obx("1.2.840.99.1.7"), "no report"),
        (obx("IMPRESSION:~Report to follow."), "no report"),
        (obx("Fall", name="18785-6^Reason for study"), "no report"),
        (obx("PEN^Penicillin", "CE", "ALG^Allergy"), "no report"),
        (obx("<div>" * 300 + "Cyst."), "nested 200"),
        (obx("{\\rtf1" + "{" * 300), "nested 200"),
        (obx(RTF[:-5]), "cut off"),
        (obx(CDA[:-5]), "cut off"),
        (obx('<?xml version="1.0"?><order>7</order>'), "neither CDA"),
    ],
)
def test_what_holds_no_report_is_refused(body, cause):
    with pytest.raises(BadEntry, match=cause):
        read(obr(), body)


@pytest.mark.parametrize(
    "text",
    [
        "Single view study shows a pneumothorax.",
        "The study shows a mass attached to the dura.",
        "No prior images available on PACS, large effusion.",
        "Nodule <5 mm & a node >1 cm, see image 12.",
    ],
)
def test_a_short_report_is_no_notice_and_no_markup(text):
    assert read(obr(), obx(text))[0]["Text"] == text


@pytest.mark.parametrize(
    ("name", "is_code"),
    [
        *[(name, True) for name in ("DX", "121071^^DCM", "X^Final diagnosis", "CT1^CT abdomen")],
        *[(f"X^{n}", False) for n in ("Admitting diagnosis", "Finding site", "Smoker", "Contrast")],
    ],
)
def test_only_findings_are_codes(name, is_code):
    [report] = read(obr(f4="CT1"), CYST, obx("N20^Stone^I10", "CWE", name))
    assert ("Codes" in report) == is_code


def test_candidates_for_the_study_and_the_patient():
    patient = "1^^^STATE^SS~N2^^^STATE^NI~E3^^^EAST^PI~W4^^^WEST^MR"
    segments = segment("ORC", f2="O5"), obr("PELVIS", f3="F6"), CYST
    [report] = read(*segments, patient=patient)
    assert (report["AccessionNumber"], report["OtherAccessionNumbers"]) == ("F6", ["O5", "PELVIS"])
    assert (report["PatientID"], report["OtherPatientIDs"]) == ("E3", ["W4", "N2"])
    [report] = read(*segments, patient=patient, site=Site(("ORC", 2), "WEST"))
    assert (report["AccessionNumber"], report["PatientID"]) == ("O5", "W4")
    assert not any(name.startswith("Other") for name in report)


@pytest.mark.parametrize(
    ("body", "adds"),
    [
        (obx("*** Addendum #1 ***~Discussed with the surgeon."), True),
        (obx("CT ABDOMEN~ADDENDUM: Unchanged since May."), True),
        (obx("Unchanged since May.", name="CT&ADT"), True),
        (obx("Unchanged since May.", status="B"), True),
        (obx("Cyst on the left."), False),
        (obx("Cyst on the left.~ADDENDUM: The side was corrected."), False),
        (obx("ADDENDUM: Side changed.~CORRECTED REPORT:~Cyst on the left."), False),
        (obx("Addendum: none~Cyst on the left."), False),
    ],
)
def test_an_addendum_adds_and_a_correction_replaces(body, adds):
    assert read(obr(status="Corrected"), body)[0].get("Addendum", False) == adds


def test_the_versions_of_a_document():
    def document(event, status, kind="DI"):
        txa = segment("TXA", f2=kind, f9="7^Roe^Ann", f12=event, f15="A1", f17=status)
        [report] = read(txa, CYST, kind=f"MDM^{event}")
        assert (report["AccessionNumber"], report["ReportID"]) == ("A1", "A1")
        return report["Status"], "Addendum" in report

    assert document("T02", "PA") == ("Preliminary", False)
    assert document("T04", "AU") == ("Final", False)
    assert document("T06", "LA") == ("Amended", True)
    assert document("T10", "LA") == ("Amended", False)
    assert document("T11", "LA") == ("Cancelled", False)
    with pytest.raises(BadEntry, match="no imaging report"):
        document("T02", "LA", kind="DS")


def test_a_merge_follows_one_authority():
    def merge(former, **site):
        patient = "E2^^^EAST^MR~W2^^^WEST^MR"
        return read(f"MRG|{former}", kind="ADT^A40", patient=patient, site=Site(**site))

    both, western = "E1^^^EAST^MR~W1^^^WEST^MR", [{"FormerPatientID": "W1", "PatientID": "W2"}]
    assert merge("W1^^^WEST^MR") == merge(both, issuer="WEST") == western
    assert merge("E1^^^EAST^MR", issuer="WEST") == merge("W2^^^WEST^MR") == []
    with pytest.raises(BadEntry, match="--issuer"):
        merge(both)


def test_windows_code_pages_and_escaped_bytes():
    content = message(obr(), obx("Киста"), charset="Windows-1251").encode("cp1251")
    assert read_reports(content, Site())[0]["Text"] == "Киста"
    assert read(obr(), obx(r"\XC3\\X96\dem"))[0]["Text"] == "Ödem"


@pytest.mark.parametrize("note", ["Copy sent to GP.", "Patient arrived late, interpreter used"])
def test_a_note_on_the_order_is_no_report(note):
    with pytest.raises(BadEntry, match="no report"):
        read(obr(), nte(note))


@pytest.mark.parametrize(
    ("body", "adds"),
    [
        (nte("Result of pneumothorax phoned to the ward"), True),
        (obx("Report electronically signed by Dr Lee."), True),
        (nte("Lucency in the femur. Phoned to the ward."), False),
        (obx("Left pneumothorax, discussed with Dr Lee."), False),
        (obx("Images show that the placenta is attached anteriorly."), False),
    ],
)
def test_a_remark_replaces_no_report(body, adds):
    [report] = read(obr(), body)
    assert report["Text"] and report.get("Addendum", False) == adds
