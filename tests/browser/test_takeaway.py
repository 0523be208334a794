"""Pinning cases and taking them away, with real images."""

import base64
import csv
import re

import cv2
import pytest
from playwright.sync_api import expect
from pydicom import dcmread
from pypdfium2 import PdfDocument

from tests.browser.test_page import expect_accessible, keys, press
from tests.scenes import scene
from tests.shared import shared

NOTE = "Mrs Quill, ID 998877, seen by Dr. Okafor on 4 March 2021: 12 mm, as in 2019. Ask Vance."
SECRETS = "Quill|998877|Okafor|March|20[0-9][0-9]|Vance|ACC55|127\\.0|cbir"


@pytest.fixture
def cases(pacs):
    """Brain tumours: the query, its patient's prior, and two others. Last, an ultrasound screen."""

    def store(pixels, label, **tags):
        stored = pacs.store(source := scene(pixels=pixels, **{"Modality": "MR"} | tags))
        body = {"Labels": [label], "Text": NOTE if "AccessionNumber" in tags else ""}
        pacs.http.put(f"/cbir/diagnoses/{source.StudyInstanceUID}", json=body).raise_for_status()
        return stored

    def tumour(number):
        return cv2.imread(str(shared(f"brain-tumours/images/{number:04}.jpg")), 0)

    quill = {
        "PatientName": "Quill^Ada",
        "PatientID": "998877",
        "AccessionNumber": "ACC55",
        "StudyDate": "20210304",
        "StudyDescription": "Head Quill 04.03.2021",
        "ReferringPhysicianName": "Vance^Leo",
        "PatientAge": "094Y",
    }
    screen = dcmread(shared("dicom/formats/US1_UNCR.dcm")).pixel_array.max(axis=2)
    lettered = cv2.putText(tumour(30), "DOE JANE 4711", (8, 20), 0, 0.5, 255)
    stored = [
        store(tumour(1), "Glioma", PatientID="own"),
        store(tumour(2), "Glioma", PatientID="own"),
        store(tumour(20), "Meningioma", **quill),
        store(lettered, "=1+1"),
        store(screen, "Lymph node", Modality="US"),
    ]
    pacs.settled()
    return stored


def test_pinned_cases_become_a_sheet_and_a_table(pacs, cases, page):
    query, *others = cases
    page.expected_statuses = {404}
    asked = f"Instance={query['ID']}&Modality=*&IncludeSamePatient=true"
    page.goto(f"{pacs.url}/cbir/app/?{asked}")
    cards = [page.locator(f"#results [data-instance='{case['ID']}']") for case in others]
    for card in cards[:3]:
        card.get_by_role("button", name="Pin").click()
    cards[3].locator(".open").click()
    keys(page, "p")
    page.go_back()
    expect(cards[3].get_by_role("button", name="Pin")).to_have_attribute("aria-pressed", "true")
    page.reload()
    press(page, "Pinned (4)")

    figures = page.locator("#sheet figure")
    expect(figures).to_have_count(5)
    expect(figures.nth(1)).to_contain_text("same patient")
    expect(figures.nth(2)).to_contain_text("90 y or more")
    assert [each.locator(".flag").count() for each in figures.all()] == [0, 0, 0, 1, 0]
    assert figures.nth(4).locator("canvas").evaluate("scan => scan.height") < 260  # of 480
    expect_accessible(page)
    expect(page.locator("#takeaway")).not_to_contain_text("for a report")

    pdf = PdfDocument(page.pdf(display_header_footer=True, format="A4"))
    printed = " ".join([page.title(), *(each.get_textpage().get_text_bounded() for each in pdf)])
    assert "Meningioma" in printed and "Case 4" in printed and "Unpin" not in printed
    assert not re.search(SECRETS, printed)

    with page.expect_download() as download:
        press(page, "Save as CSV")
    rows = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    assert [row["Labels"] for row in rows[1:]] == ["Meningioma", "'=1+1", "Lymph node"]
    assert rows[1]["AccessionNumber"] == "ACC55" and "12 mm" in rows[1]["Excerpt"]

    pacs.delete(f"/studies/{others[1]['ParentStudy']}")
    page.reload()
    press(page, "Pinned (4)")
    expect(page.locator("#takeaway")).to_contain_text("1 pinned case is left out")
    expect(page.locator("#takeaway")).not_to_contain_text("Meningioma")
    press(page, "Unpin all")
    assert "Pin=" not in page.url


def test_the_sheet_is_printed_in_firefox(firefox, pacs, cases):
    pins = "".join(f"&Pin={case['ParentStudy']}_{case['ID']}_0__" for case in cases[2:])
    firefox.driver.navigate(f"{pacs.url}/cbir/app/?Instance={cases[0]['ID']}{pins}")
    firefox.find(".card .pin[aria-pressed=true]").click()
    firefox.expect("#show-pins", r"\(2\)")
    firefox.find("#show-pins").click()
    firefox.expect("#sheet", "Lymph node")
    # Marionette's client has no method for WebDriver's Print.
    printed = firefox.driver._send_message("WebDriver:Print", {}, key="value")
    pdf = PdfDocument(base64.b64decode(printed))
    text = " ".join(each.get_textpage().get_text_bounded() for each in pdf)
    assert "Lymph node" in text and not re.search(SECRETS, text)
