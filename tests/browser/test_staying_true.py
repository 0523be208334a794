"""What the page shows stays true while the archive changes and the reader goes back and forth."""

import re
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.browser.test_comparing import expect_places, measure, visit
from tests.browser.test_page import address, drag, keys, press
from tests.pixels.build import encode
from tests.scenes import picture, scene, series


@pytest.fixture
def site(pacs):
    """A query, a case like it, and one that is not."""
    source = scene("rings", 1)
    query, case, _ = map(pacs.store, [scene("rings", 0), source, scene("blobs", 0)])
    pacs.settled()

    def report(text):
        pacs.post("/cbir/reports", {"StudyInstanceUID": source.StudyInstanceUID, "Text": text})
        pacs.settled()

    return SimpleNamespace(query=query, case=case, report=report, uid=source.StudyInstanceUID)


def come_back(page):
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def test_a_late_report_a_correction_and_an_exclusion_reach_the_screen(pacs, site, page):
    card, opened = page.locator(f".card[data-instance='{site.case['ID']}']"), page.locator("#case")
    page.clock.install()
    visit(page, pacs, Instance=site.query["ID"])
    site.report("Impression: Meningioma.")
    card.locator(".open").click()
    expect(opened.locator(".sent-report")).to_contain_text("Meningioma")
    expect(card.locator(".read")).to_contain_text("Meningioma")

    pacs.delete(f"/cbir/reports/{site.uid}")
    site.report("Impression: Glioma. Sinusitis.")
    page.clock.fast_forward("01:01")
    keys(page, "Shift")
    for part in card.locator(".read"), opened.locator(".from-report"):
        expect(part).to_contain_text("Glioma · Sinusitis")
    expect(page.locator("#search")).not_to_contain_text("Meningioma")

    press(page, "Status")
    try:
        page.get_by_role("checkbox", name="Sinusitis").uncheck()
        for part in card.locator(".read"), opened.locator(".from-report"):
            expect(part).to_have_text(re.compile(": Glioma(?!.*Sinusitis)"))
    finally:
        pacs.post("/cbir/admin/read-labels", {"Include": ["Sinusitis"]})


def test_redactions_outlast_unpinning(pacs, site, page):
    site.report("Impression: Cyst, says Zorro.")
    visit(page, pacs, Instance=site.query["ID"])
    for place in 0, 1:
        page.locator(".card .pin").nth(place).click()
    press(page, "Pinned (2)")
    figures = page.locator("#sheet figure")
    figures.nth(1).get_by_role("textbox").fill("A cyst")
    figures.nth(1).get_by_role("button", name="Leave the picture out").click()

    def expect_redacted():
        expect(figures).to_have_count(2)
        expect(figures.last.get_by_role("textbox")).to_have_text("A cyst")
        expect(figures.last.locator("canvas")).to_have_count(0)

    figures.last.get_by_role("button", name="Unpin").click()
    expect_redacted()
    figures.last.get_by_role("button", name="Unpin").click()
    page.locator(".card .pin").first.click()
    press(page, "Pinned (1)")
    expect_redacted()
    press(page, "Put the picture back")
    expect(figures.last.locator("canvas")).to_be_visible()


def test_the_ruler_works_on_both_sides(pacs, site, page):
    visit(page, pacs, Instance=site.query["ID"])
    page.locator(".open").first.click()
    measure(page, "#hit", (0.25, 0.5), (0.75, 0.5))
    drag(page, "#query", (0.25, 0.4), (0.75, 0.6))
    expect(page.locator("#query .length")).to_be_visible()
    assert "Region" not in address(page)


def test_a_mark_is_removed_after_more_like_this(pacs, site, page):
    like = f"Instance_0_0.3,0.3,0.4,0.4_{site.case['ID']}"
    visit(page, pacs, Instance=site.query["ID"], Region="0.3,0.3,0.4,0.4", More=like)
    press(page, "Remove the mark")
    expect(page.locator("#basis")).to_have_text("Like the image")
    expect(page.locator(".region:visible")).to_have_count(0)


def test_a_result_opens_beside_a_dropped_series(pacs, site, page, tmp_path):
    pictures = [picture("rings", 1), *(picture("stripes", seed) for seed in range(3))]
    for place, source in enumerate(series(pictures)):
        (tmp_path / f"IM{place}").write_bytes(encode(source))
    page.goto(f"{pacs.url}/cbir/app/")
    with page.expect_file_chooser() as chooser:
        expect(page.locator("#welcome")).to_be_visible()
        press(page, "Choose a folder")
    chooser.value.set_files(tmp_path)
    page.locator(f".card[data-instance='{site.case['ID']}'] .open").click()
    expect(page.locator("#hit .picture")).to_be_visible()
    expect(page.locator("#query .position")).to_contain_text("/ 4")
    keys(page, "q", "End")
    expect_places(page, 4)
    expect(page.locator("#query .picture")).to_be_visible()
    expect(page.locator("#query .notes")).to_be_hidden()


def test_a_deleted_query_is_told_plainly(pacs, site, page):
    page.expected_statuses = {404}
    visit(page, pacs, Instance=site.query["ID"])
    pacs.delete(f"/studies/{site.query['ParentStudy']}")
    for act in come_back, lambda page: page.reload():
        act(page)
        expect(page.locator("#count")).to_have_text("The query is not in the archive")
        expect(page.locator("#notices")).to_contain_text("It may have been deleted")


def test_status_shows_no_figures_while_the_engine_is_down(pacs, page):
    page.expected_statuses = {503}
    page.goto(f"{pacs.url}/cbir/app/?View=status")
    figures = page.locator("#status .figures:visible")
    expect(figures.first).to_contain_text("Searchable")
    away = {"Error": "EngineUnavailable", "Message": "The engine is starting."}
    page.route("**/cbir/status", lambda route: route.fulfill(status=503, json=away))
    come_back(page)
    expect(page.get_by_text("The engine is starting.").first).to_be_visible()
    expect(figures).to_have_count(0)
    page.unroute("**/cbir/status")
    come_back(page)
    expect(figures.first).to_be_visible()


def test_the_heading_is_whole_at_common_widths_and_no_score_is_shown(pacs, site, page):
    visit(page, pacs, Instance=site.query["ID"])
    for width in 1280, 1440:
        page.set_viewport_size({"width": width, "height": 800})
        for line in page.locator("#count"), page.locator("#basis"):
            assert line.evaluate("line => line.scrollWidth <= line.clientWidth")
    page.locator(".open").first.click()
    expect(page.locator("#hit .picture")).to_be_visible()
    for part in page.locator("#results"), page.locator("#hit .heading"):
        expect(part).not_to_contain_text(re.compile(r"[01]\.\d\d"))
