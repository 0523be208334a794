"""Saves that are slow, fail or meet another, and the status view, on the page."""

from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.browser.test_page import keys, press
from tests.pacs import eventually
from tests.scenes import scene

DIAGNOSES, FINDINGS = "**/cbir/diagnoses/*", "**/cbir/findings"


@pytest.fixture
def site(pacs, page):
    """The page is open on a marked query, which has one similar case."""
    source = scene("rings", StudyDescription="Knee")
    query, case = pacs.store(scene("rings")), pacs.store(source)
    pacs.settled()
    page.expected_statuses = {404, 412, 502}
    # Interception begins with the first route, and could miss a request that follows at once.
    page.route(DIAGNOSES, lambda route: route.continue_())
    page.goto(f"{pacs.url}/cbir/app/?Instance={query['ID']}&Region=0.3,0.3,0.3,0.3")
    expect(page.locator(".open")).to_be_visible()
    return SimpleNamespace(
        route=f"/cbir/diagnoses/{source.StudyInstanceUID}",
        study=case["ParentStudy"],
        findings=f"/studies/{query['ParentStudy']}/cbir/findings",
    )


def held(page, pattern, act):
    """Does `act`, and gives the write that it sent, which waits until it is let go."""
    writes = []

    def hold(route):
        is_first_write = route.request.method != "GET" and not writes
        return writes.append(route) if is_first_write else route.fallback()

    page.route(pattern, hold)
    act()
    eventually(lambda: page.evaluate("true") and writes)
    return writes[0]


def lose_answer(write):
    assert write.fetch().ok
    write.fulfill(status=502)


def test_no_diagnosis_is_lost(pacs, site, page):
    labels, text = page.get_by_label("Labels, with"), page.get_by_role("textbox", name="Text")
    alert, save = page.get_by_role("alert"), page.get_by_role("button", name="Save", exact=True)

    pacs.http.put(site.route, json={"Labels": ["Cyst"]})
    page.locator(".open").click()
    expect(page.locator(".card")).to_contain_text("Cyst")
    press(page, "Edit the diagnosis")
    labels.fill("Abscess")
    write = held(page, DIAGNOSES, lambda: keys(page, "Enter", "Enter"))
    expect(page.get_by_role("button", name="Cancel")).to_be_disabled()
    text.press_sequentially("Drained")
    write.continue_()
    expect(alert).to_contain_text("except for what you typed meanwhile")
    expect(text).to_have_value("Drained")

    write = held(page, DIAGNOSES, save.click)
    press(page, "All results")
    pacs.http.put(site.route, json={"Labels": ["Gout"]})
    write.continue_()
    expect(page.locator("#unsaved")).to_contain_text("It now says: Gout")
    press(page, "Open it")
    labels.press("Enter")
    expect(alert).to_contain_text("It now says: Gout")
    assert pacs.get(site.route)["Labels"] == ["Gout"]
    lose_answer(held(page, DIAGNOSES, lambda: press(page, "Save over it")))
    expect(page.get_by_role("dialog")).to_be_hidden()
    expect(page.locator("#unsaved")).to_be_hidden()
    expect(page.locator(".card")).to_contain_text("AbscessDrained")

    page.locator(".open").click()
    press(page, "Edit the diagnosis")
    labels.fill("Tophus")
    held(page, DIAGNOSES, lambda: keys(page, "Enter")).fulfill(status=502)
    expect(alert).to_contain_text("may not have been saved")
    pacs.delete(f"/studies/{site.study}")
    save.click()
    expect(alert).to_contain_text("Saved, but the study is no longer in the archive")
    pacs.delete(site.route)


def test_no_finding_is_lost_or_doubled_and_a_reader_is_offered_no_writing(pacs, site, page):
    dialog = page.get_by_role("dialog")
    text, alert = dialog.get_by_label("Text"), dialog.get_by_role("alert")
    press(page, "Save this finding")
    page.keyboard.type("Cyst")
    keys(page, "Escape")
    lose_answer(held(page, FINDINGS, lambda: keys(page, "Enter", "Enter")))
    expect(alert).to_contain_text("may not have been done")
    text.fill("Thin")
    write = held(page, FINDINGS, lambda: dialog.get_by_role("button", name="Save").click())
    text.press_sequentially(" wall")
    write.continue_()
    expect(alert).to_contain_text("except for what you typed meanwhile")
    dialog.get_by_role("button", name="Save").click()
    expect(dialog).to_be_hidden()
    [finding] = pacs.get(site.findings)
    assert finding["Labels"] == ["Cyst"] and "wall" in finding["Text"]

    page.route("**/cbir/permissions", lambda r: r.fulfill(json={"Write": False}))
    page.reload()
    page.locator(".open").click()
    expect(page.locator("#report")).to_contain_text("None has been recorded")
    expect(page.locator("#report button")).to_have_count(0)
    press(page, "Status")
    expect(page.locator("#progress")).to_contain_text("Searchable")
    expect(page.locator("#status :is(button, input):visible")).to_have_count(1)


def test_status_explains_itself_and_keeps_up(pacs, page):
    blank = scene(pixels=scene().pixel_array * 0, StudyDescription="Knee", AccessionNumber="A7")
    blank.PatientName = "Doe^Jane"
    pacs.store(blank)
    pacs.settled()
    lesson = {"Modality": "CT", "Studies": 90, "Labels": 3, "InForce": True, "Verdict": "It helps"}
    learning = {"Time": "2025-01-01T00:00:00Z", "InForce": True, "Modalities": [lesson]}
    page.route("**/admin/learning", lambda route: route.fulfill(json=learning))
    page.on("dialog", lambda dialog: dialog.accept())
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{pacs.url}/cbir/app/?View=status")
    expect(page.locator("#learning")).to_contain_text("Undo also stops automatic learning")
    expect(page.locator("#problems a")).to_contain_text("Knee")
    expect(page.locator("#problems a")).not_to_contain_text("Doe")
    assert page.locator("#status").evaluate("view => view.scrollWidth <= view.clientWidth")

    learning["Running"] = {"Step": "Learning from CT images", "Done": 1, "Total": 3}
    page.get_by_label("Show names").check()
    expect(page.locator("#problems a")).to_contain_text("Doe, Jane")
    expect(page.locator("#learning")).to_contain_text("CT images · step 2 of 3")

    try:
        press(page, "Pause")
        press(page, "Rebuild the index")
        expect(page.locator("#progress")).to_contain_text("not use it yet. Indexing is paused")
        press(page, "Stop the rebuild")
        expect(page.locator("#progress")).not_to_contain_text("new index")
        assert pacs.status()["Rebuild"] is None
    finally:
        pacs.post("/cbir/admin/resume")
