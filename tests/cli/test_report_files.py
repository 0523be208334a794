"""What `reports import` reads from each kind of file."""

import base64
import datetime
import json
import zipfile
from zoneinfo import ZoneInfo

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cbir_core.evaluation.labels import read_labelled_folder
from cbir_core.text.messages.entries import BadEntry, Site
from cbir_core.text.messages.fhir import diagnostic_reports
from cbir_core.text.messages.hl7_reports import read_reports
from orthanc_cbir.cli.diagnoses.diagnosis_table import read_table
from orthanc_cbir.cli.reports import hl7_file
from orthanc_cbir.cli.reports.files import read_entries
from orthanc_cbir.engine.api.schemas.reports import Report
from tests.hl7_messages import framed, message, obr, obx, segment

PLAIN = message(obr(f32="17&Roe&Ann"), obx("No effusion."), obx("Small nodule."))
REPORT = {
    "AccessionNumber": "A1",
    "OtherAccessionNumbers": ["F-A1"],
    "PatientID": "P1",
    "ReportID": "F-A1",
    "Status": "Final",
    "Issued": "2025-03-31T12:30:00Z",
    "Author": "Ann Roe",
    "Text": "No effusion.\nSmall nodule.",
}


@pytest.fixture
def read(tmp_path):
    """The reports in files of these contents, with a line for each fault."""

    def read(*contents, **site):
        files, found = [tmp_path / str(number) for number in range(len(contents))], []
        for file, content in zip(files, contents, strict=True):
            if isinstance(content, openpyxl.Workbook):
                content.save(file)
            else:
                file.write_bytes(content if isinstance(content, bytes) else content.encode())
        for entry in read_entries(files, Site(**site)):
            try:
                found += entry.read()
            except BadEntry as error:
                found.append(f"{entry.place.removeprefix(str(tmp_path))}: {error}")
        return found

    return read


@pytest.mark.parametrize(
    "content",
    [
        PLAIN * 2,
        "\ufeff" + (PLAIN * 2).replace("\r", "\r\n") + "\x1a",
        (PLAIN + "\r").replace("\r", "\n") * 2,
        framed(PLAIN) * 2,
        framed(PLAIN.strip())[:-1] * 2,
        f"FHS|^~\\&\rBHS|^~\\&\r{PLAIN}BTS|1\rBHS|^~\\&\r{PLAIN}BTS\rFTS|2",
        PLAIN.translate(str.maketrans("|^&", "#*$")) * 2,
        message(obr(f32="17^Roe^Ann"), obx("No effusion.\nSmall nodule.")) * 2,
        message(obr(f32="17^Roe^Ann"), obx("No effusion.~Small nodule.")) * 2,
    ],
)
def test_hl7_however_it_was_saved(read, content):
    assert read(content) == [REPORT, REPORT]


@pytest.mark.parametrize(
    ("written", "text"),
    [
        (r"a\.br\b\F\c\S\d\T\e\R\f\E\g", "a\nb|c^d&e~f\\g"),
        (r"\H\No\N\ mass\.sp 999999999\x\.in+4\y\X0D0A\z", "No mass\nx y\nz"),
        (r"L4\L5 disc & 3 cm^2\.br\no mass", "L4\\L5 disc & 3 cm^2\nno mass"),
        (r"\XC3A9\ \XE9\ ", "é é"),
    ],
)
def test_escapes(read, written, text):
    assert read(message(obr(), obx(written, "FT")))[0]["Text"] == text


def test_each_message_has_its_own_character_set(read):
    texts = {"8859/1": "cp1252", "8859/15": "iso8859-15", "UNICODE UTF-8": "utf-8", "": "cp1252"}
    file = b"".join(message(obr(), obx("Œdème"), charset=c).encode(e) for c, e in texts.items())
    *good, bad = read(file)
    assert [each["Text"] for each in good] == ["Œdème"] * 3
    assert "message 4, line 13: It is not in utf-8" in bad
    assert read(file, encoding="cp1252")[3]["Text"] == "Œdème"


def test_codes_sections_and_documents(read):
    pdf = base64.b64encode(b"%PDF-1.4 and so on").decode()
    coded, attached = read(
        message(
            *(obr(), obx("1.2.3", "ST", "113014^DICOM Study^DCM")),
            *(obx("Cough", name="HX^History"), obx("Mass", name="71020&IMP^Chest")),
            *(obx("Wrong", status="W"), obx("C34.1^Lung cancer^I10^363358000^^SCT", "CWE")),
            *(
                obr("A2"),
                obx(f"^AP^PDF^Base64^{pdf[:5]}", "ED"),
                obx(f"^AP^PDF^Base64^{pdf[5:]}", "ED"),
            ),
        )
    )
    assert Report(**coded) and Report(**attached)
    assert coded["Text"] == "HISTORY:\nCough\nIMPRESSION:\nMass"
    assert [tuple(code.values()) for code in coded["Codes"]] == [
        ("I10", "C34.1", "Lung cancer"),
        ("SCT", "363358000", ""),
    ]
    assert (attached["AccessionNumber"], attached["PDF"]) == ("A2", pdf)


def test_several_orders_share_a_text_only_within_a_patient(read):
    other = segment("PID", f3="P2")
    found = read(
        message(obr(), obr("A2"), obx("x"), obr("A2"), obx("y"), other, obr("A3"), obx("z"))
    )
    assert [(r["PatientID"], r["AccessionNumber"], r["Text"]) for r in found] == [
        ("P1", "A1", "x"),
        ("P1", "A2", "x\n\ny"),
        ("P2", "A3", "z"),
    ]
    assert "no text" in read(message(obr(), other, obr("A3"), obx("z")))[0]


def test_what_differs_by_site(read):
    patient = "9^^^STATE^SS~P1^^^EAST&1.2&ISO^MR~W5^^^WEST^MR"
    content = message(obr(f2="PL", status="A", time="202501151200"), obx("x"), patient=patient)
    names = "AccessionNumber", "PatientID", "Status", "Issued"
    assert [read(content)[0][name] for name in names] == [
        "A1",
        "P1",
        "Preliminary",
        "2025-01-15T10:00:00Z",
    ]
    site = {"accession": ("OBR", 2), "issuer": "WEST", "statuses": {"A": "Amended"}}
    [report] = read(content, zone=ZoneInfo("America/New_York"), **site)
    assert [report[name] for name in names] == ["PL", "W5", "Amended", "2025-01-15T17:00:00Z"]


def test_nothing_in_a_file_is_dropped_in_silence(read):
    pointer = message(obr(), obx("See below.\nBTS/Fleischner"), obx("^TEXT^PLAIN^A^Mass", "ED"))
    headless, report = read(PLAIN.partition("\r")[2] + pointer)
    assert "does not begin with an MSH" in headless
    assert report["Text"] == "See below.\nBTS/Fleischner\nMass"
    assert len(read(f"AccessionNumber,Text\n1,{'x' * 200_000}\n2,x\n")) == 2


def test_statuses(read):
    found = read(
        "".join(message(obr(status=code), obx("x", status="P")) for code in [*"PFCXI", ""])
    )
    assert [r["Status"] for r in found] == [
        "Preliminary",
        "Final",
        "Amended",
        "Cancelled",
        "Preliminary",
    ]


def test_statuses_in_obx_alone(read):
    found = read("".join(message(obr(status=""), obx("x", status=code)) for code in "ABVS"))
    assert [r["Status"] for r in found] == ["Amended", "Amended", "Final", "Preliminary"]
    with pytest.raises(BadEntry, match="OBX-11"):
        read_reports(message(obr(status=""), obx("x", status="Q")).encode(), Site())


def test_a_report_on_the_wrong_patient_is_taken_back(read):
    assert read(message(obr(status="C"), obx("x", status="W")))[0]["Status"] == "Cancelled"


def test_a_bad_message_is_named_and_the_others_go_on(read, monkeypatch):
    monkeypatch.setattr(hl7_file, "MOST_BYTES", 1000)
    bad = {
        "must be a time": message(obr(time="31/03/2025"), obx("x")),
        "no known status": message(obr(status="Q"), obx("x")),
        "no patient ID": message(obr(), obx("x"), patient='""'),
        "no accession number": message(obr("", f3=""), obx("x")),
        "may have 32 MiB": message(obr(), obx("x" * 3000)),
        "100 OBR": message(*["OBR|"] * 101),
        "cut off": "\x0b" + PLAIN[:-20],
    }
    file = message(kind="ADT^A08") + "".join(bad.values())
    *faults, last = read(file.encode() + framed(PLAIN))
    for number, (cause, fault) in enumerate(zip(bad, faults, strict=True), start=2):
        assert f"message {number}," in fault and cause in fault
    assert last == REPORT


@given(
    st.lists(
        st.tuples(
            st.integers(0, len(PLAIN)), st.integers(0, 9), st.text("|^~\\&\r\né9", max_size=3)
        )
    )
)
def test_a_damaged_message_is_read_or_refused(edits):
    text = PLAIN
    for place, length, inserted in edits:
        text = text[:place] + inserted + text[place + length :]
    try:
        assert all(report["PatientID"] for report in read_reports(text.encode(), Site()))
    except BadEntry as error:
        assert "Doe" not in str(error) and "effusion" not in str(error)


def test_fhir_references_are_followed_in_a_bundle_and_across_a_bulk_export(read):
    def identified(kind, value):
        return {"resourceType": kind, "id": "1", "identifier": [{"value": value}]}

    patient, order = identified("Patient", "P1"), identified("ServiceRequest", "A1")
    report = {"resourceType": "DiagnosticReport", "status": "final", "conclusion": "x"}
    report |= {
        "subject": {"reference": "Patient/1"},
        "basedOn": [{"reference": "ServiceRequest/1"}],
    }
    entries = [{"resource": r} for r in (report, identified("Patient", "P2"), order)]
    first, bad, second, bundled = read(
        f"{json.dumps(report)}\r\n{{oops\r\n\r\n{json.dumps(report)}",
        f"\ufeff{json.dumps(patient)}\n{json.dumps(order)}\n",
        json.dumps({"resourceType": "Bundle", "entry": entries}, indent=1),
    )
    assert bad.startswith("/0, line 2: It is not JSON")
    sent = [diagnostic_reports(each)[0].as_json() for each in (first, second, bundled)]
    assert [(r["AccessionNumber"], r["PatientID"]) for r in sent] == [
        *[("A1", "P1")] * 2,
        ("A1", "P2"),
    ]


def search_page(number, *, is_last=False):
    links = {"self": f"R?page={number}"} | ({} if is_last else {"next": f"R?page={number + 1}"})
    page = {"link": [{"relation": name, "url": url} for name, url in links.items()]}
    entries = [{"resource": {"resourceType": "DiagnosticReport"}}]
    return json.dumps({"resourceType": "Bundle", "entry": entries} | page)


def test_a_missing_page_of_a_search_is_named(read):
    assert len(read(search_page(1), search_page(2, is_last=True))) == 2
    *reports, fault = read(search_page(1), search_page(2))
    assert len(reports) == 2 and fault.startswith("/1: ") and "next page" in fault


def test_only_the_issuers_patient_id_is_taken_from_fhir(read):
    patient = {"id": "p", "identifier": [{"system": s, "value": f"{s}1"} for s in "EW"]}
    report = {"resourceType": "DiagnosticReport", "status": "final", "contained": [patient]}
    report |= {"subject": {"reference": "#p"}, "identifier": [{"value": "A1"}]}
    sent = diagnostic_reports(read(json.dumps(report), issuer="W")[0])[0].as_json()
    assert sent["PatientID"] == "W1" and "OtherPatientIDs" not in sent
    assert "--issuer" in read(json.dumps(report), issuer="N")[0]


def workbook(*rows, formats=None):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Cases")
    for row in (["Exported today"], [], *rows):
        sheet.append(row)
    for cell, number_format in (formats or {}).items():
        sheet[cell].number_format = number_format
    return book


def test_a_table_as_csv_unicode_text_and_workbook(read):
    header = ["Accession Number", "PatientID", "ReportID", "Issued", "Impression", "Codes"]
    typed = ["A00-123", "007", "123456789012", "2025-03-31 14:30", '"Œdème\r\nléger"', "J81^^I10"]
    stored = [123, 7, 123456789012.0, datetime.datetime(2025, 3, 31, 14, 30), "Œdème_x000D_\nléger"]
    found = read(
        f"{';'.join(header)}\n{';'.join(typed)}\n",
        "\r\n".join(map("\t".join, (header, typed))).encode("utf-16"),
        workbook(header, [*stored, typed[-1]], formats={"A4": '"A"00\\-000', "B4": "000"}),
        zone=ZoneInfo("Europe/Paris"),
    )
    assert found == 3 * [
        {
            **{"AccessionNumber": "A00-123", "PatientID": "007", "ReportID": "123456789012"},
            **{"Status": "Final", "Issued": "2025-03-31T12:30:00Z"},
            "Text": "IMPRESSION: Œdème\nléger",
            "Codes": [{"System": "I10", "Code": "J81", "Meaning": ""}],
        }
    ]


def test_lost_digits_and_ambiguous_dates_are_refused(read):
    book = workbook(
        ["AccessionNumber", "Issued", "Text"],
        [1234567890123450000, "", "x"],
        ["A", "01/02/2024", "x"],
    )
    digits, date = read(book)
    assert "line 4: A spreadsheet has turned AccessionNumber into 1.23457E+18" in digits
    assert "line 5" in date and "--date-format" in date
    dated = read(book, date_format="%d/%m/%Y", zone=datetime.UTC)[1]
    assert dated["Issued"] == "2024-02-01T00:00:00Z"


def test_no_sheet_of_rows_is_passed_over_in_silence(read):
    book = workbook(["AccessionNumber", "PatientID", "Text"], ["A", "P", "x"])
    book.copy_worksheet(book["Cases"]).title = "More"
    assert "'Cases' and 'More'" in read(book)[0]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"</sheetData>", b" " * 9_000_000 + b"</sheetData>", "unpacks to 17 MiB"),
        (b"<worksheet", b'<!DOCTYPE w [<!ENTITY a "aaaa">]><worksheet', "XML entities"),
        (b"</sheetData>", b"</sheet", "damaged"),
    ],
    ids=["bomb", "entities", "damage"],
)
def test_a_hostile_or_damaged_workbook_is_refused(read, tmp_path, old, new, cause):
    workbook(["AccessionNumber", "Text"], ["A", "x"]).save(good := tmp_path / "good")
    with zipfile.ZipFile(good) as parts, zipfile.ZipFile(tmp_path / "bad", "w", 8) as bad:
        for name in parts.namelist():
            bad.writestr(name, parts.read(name).replace(old, new))
    assert cause in read((tmp_path / "bad").read_bytes())[-1]


def test_the_other_tables_may_be_workbooks_too(tmp_path):
    workbook(["AccessionNumber", "Labels"], [42, "cyst"], formats={"A4": "0000"}).save(
        tmp_path / "d.xlsx"
    )
    assert read_table(tmp_path / "d.xlsx")[0].row == {"AccessionNumber": "0042", "Labels": ["cyst"]}
    (tmp_path / "a.png").touch()
    (tmp_path / "labels.txt").write_text("a list of classes")
    workbook(["path", "label", "diameter_mm"], ["a.png", 4, 0.1 + 0.2]).save(
        tmp_path / "Labels.xlsx"
    )
    [image] = read_labelled_folder(tmp_path)
    assert (image.label, image.diameter_mm, image.line) == ("4", "0.3", 4)
