"""Counting the cases of a search without an example, and taking them away, as a filtered user."""

import base64
import csv
import io
import re
import zipfile

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect
from pydicom import dcmread

from tests.browser.test_page import expect_accessible, press
from tests.pacs import NEWEST
from tests.plugin.test_access import USERS, filtered
from tests.scenes import picture, scene
from tests.shared import shared

NOTE = "Meningioma in Mrs Quill, seen by Dr. Okafor on 4 March 2021. Ask Vance."
SECRETS = "Quill|Okafor|March|20[0-9][0-9]|Vance|ACC|bob"
WANTED = {"Labels": ["Meningioma"], "StudyDate": "20220101-"}
UNHURRIED = {"Limit": 1, "CountUpTo": 5000}
"""The time for counting grows with `CountUpTo`, so a busy machine does not end it."""


@pytest.fixture(scope="module")
def hospital(tmp_path_factory, weights):
    """Of the meningiomas since 2022, the newest first, four are Alice's and two are Bob's."""
    with filtered(tmp_path_factory.mktemp("cohorts"), NEWEST, FilterIgnoresAddress=True) as pacs:

        def store(user, year, pixels=None, labels=("Meningioma",)):
            source = scene(
                pixels=picture("blobs", year) if pixels is None else pixels,
                InstitutionName=user,
                PatientName="Quill^Ada",
                ReferringPhysicianName="Vance^Leo",
                AccessionNumber=f"ACC{user}{year}",
                StudyDate=f"{year}0304",
            )
            stored, body = pacs.store(source), {"Labels": labels, "Text": NOTE}
            pacs.http.put(
                f"/cbir/diagnoses/{source.StudyInstanceUID}", json=body
            ).raise_for_status()
            return stored["ParentStudy"]

        pacs.settled()
        lettered = np.pad(picture("blobs", side=256), 128)
        cv2.putText(lettered, "DOE JANE 4711", (8, 20), 0, 0.5, 255)
        own = [
            store("alice", 2025, labels=["=1+1", "Meningioma"]),
            store("alice", 2024, lettered),
            store("alice", 2023),
            store("alice", 2022),
        ]
        for user, year in ("alice", 2021), ("bob", 2026), ("bob", 2027):
            store(user, year)
        pacs.settled()
        yield pacs, own


def search(pacs, user, **body):
    with pacs.client((user, USERS[user])) as client:
        answer = client.post("/cbir/search", json=UNHURRIED | body).raise_for_status().json()
    return answer["Total"], answer["TotalAtLeast"]


@pytest.mark.parametrize(("user", "total"), [("alice", 4), ("bob", 2), ("root", 6)])
def test_the_total_counts_only_what_the_caller_may_read(hospital, user, total):
    pacs, _ = hospital
    by_words = {"Text": "meningioma", "Filter": {"StudyDate": "20220101-"}}
    for asked in {"Filter": WANTED}, by_words, {"Filter": WANTED, "Offset": 10}:
        assert search(pacs, user, **asked) == (total, total)


def test_a_count_that_stopped_is_no_total(hospital):
    pacs, own = hospital
    assert search(pacs, "alice", Filter=WANTED, CountUpTo=0) == (None, 2)
    assert search(pacs, "alice", Filter=WANTED, CountUpTo=0, Limit=4) == (4, 4)
    assert search(pacs, "alice", Filter={"Labels": ["Gout"]}) == (0, 0)
    assert search(pacs, "alice", Like=[{"Study": own[0]}]) == (None, None)


def saved(page, button):
    with page.expect_download(timeout=90_000) as download:
        press(page, button)
    return download.value.path().read_bytes()


def grey(jpeg):
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE)


def rows_of(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


def open_as_alice(page, pacs, asked):
    login = base64.b64encode(f"alice:{USERS['alice']}".encode()).decode()
    page.set_extra_http_headers({"Authorization": f"Basic {login}"})
    page.goto(f"{pacs.url}/cbir/app/?{asked}")


def test_only_the_scan_of_an_ultrasound_screen_is_handed_out(hospital, page):
    pacs, _ = hospital
    screen = dcmread(shared("dicom/formats/US1_UNCR.dcm")).pixel_array.max(axis=2)
    pacs.store(scene(pixels=screen, Modality="US", InstitutionName="alice"))
    pacs.settled()
    open_as_alice(page, pacs, "Modality=US")
    page.get_by_label("Select this case").check()
    press(page, "Take away")
    with zipfile.ZipFile(io.BytesIO(saved(page, "Save as ZIP"))) as archive:
        shown = grey(archive.read("pictures/0001.jpg"))
    header = slice(len(screen) // 10)
    assert shown.shape == screen.shape and screen[header].max() > 200
    assert shown[header].max() < 10 and shown.max() > 200


def test_a_cohort_becomes_a_table_a_zip_and_a_label(hospital, page):
    pacs, own = hospital
    open_as_alice(page, pacs, "Labels=Meningioma&StudyDate=20220101-")
    expect(page.locator("#cohort strong")).to_have_text("4 cases fit")
    page.get_by_label("Select all").check()
    page.get_by_label("Select this case").nth(2).uncheck()
    press(page, "Take away")
    dialog = page.get_by_role("dialog", name="Take away 3 cases")
    expect_accessible(page)

    rows = rows_of(saved(page, "Save as CSV"))
    assert [row["StudyDate"][:4] for row in rows] == ["2025", "2024", "2022"]
    assert rows[0]["Labels"].startswith("'=1+1") and "Meningioma in" in rows[0]["Excerpt"]
    assert not re.search("Quill|Okafor|Vance|bob", str(rows))

    with zipfile.ZipFile(io.BytesIO(saved(page, "Save as ZIP"))) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    rows = rows_of(files.pop("cases.csv"))
    first, lettered, last = (row["File"] for row in rows)
    assert list(files) == [first, last] and "burnt in" in lettered
    assert rows[0]["Labels"].startswith("'=1+1") and not re.search(SECRETS, str(rows))
    assert np.corrcoef(grey(files[last]).ravel(), picture("blobs", 2022).ravel())[0, 1] > 0.95
    expect(dialog).to_contain_text("Saved 3 cases. 1 picture is left out for burnt-in text.")

    # Nothing ends before its requests are let through, so the cancel always comes first.
    held, downloads = [], []
    page.on("download", lambda download: downloads.append(download))
    page.route("**/cbir/handout?*", lambda route: held.append(route))
    press(page, "Save as CSV")
    expect(dialog).to_contain_text("0 of 3")
    while len(held) < 3:
        page.wait_for_timeout(20)
    press(page, "Cancel")
    for route in held:
        route.continue_()
    expect(dialog).to_contain_text("Cancelled. Nothing was saved.")
    assert not downloads

    dialog.get_by_role("textbox", name="Label").fill("teaching")
    press(page, "Set Orthanc label")
    expect(dialog).to_contain_text("The label teaching was set on 3 studies.")
    labelled = [study for study in pacs.get("/studies") if pacs.get(f"/studies/{study}/labels")]
    assert set(labelled) == set(own) - {own[2]}
    page.keyboard.press("Escape")
    expect(dialog).to_have_count(0)

    # An archive of that size would take minutes to fill.
    def with_too_many(route):
        route.fulfill(json=route.fetch().json() | {"Total": 1001, "TotalAtLeast": 1001})

    page.route("**/cbir/search", with_too_many)
    page.reload()
    page.get_by_label("Select all").check()
    press(page, "Take away")
    expect(page.get_by_role("dialog")).to_contain_text("At most 1,000 cases")
    expect(page.get_by_role("button", name="Save as CSV")).to_be_hidden()
