"""The search page when the reader's input is awkward, or the archive or the network fails."""

import re
from types import SimpleNamespace
from urllib.parse import urlencode

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.pixels.build import encode
from tests.scenes import picture, scene, series


@pytest.fixture
def site(pacs, page):
    def visit(**arguments):
        page.goto(f"{pacs.url}/cbir/app/?{urlencode(arguments)}")

    born = {"PatientBirthDate": "20201020", "StudyDate": "20210304"}
    sources = [
        *series([picture("rings", 1), np.zeros_like(picture("rings", 1))]),
        scene("rings", StudyDescription="Infant", **born),
        scene("blobs", PatientAge="010W", StudyDate="20220101"),
    ]
    query, _, infant, other = map(pacs.store, sources)
    pacs.settled()
    return SimpleNamespace(visit=visit, query=query, infant=infant, other=other)


def press(page, name):
    page.get_by_role("button", name=name).first.click()


def test_filters_words_marks_and_a_deleted_case(pacs, site, page):
    page.expected_statuses = {400, 404}
    cards, notices, basis = map(page.locator, (".card", "#notices", "#basis"))
    site.visit(Series=site.query["ParentSeries"], Text="zebra")
    expect(page.locator("#query .position")).to_contain_text("1 / 2")
    expect(cards).to_contain_text(["4 mo", "2 mo"])
    expect(notices).to_contain_text("None of these cases has “zebra”.")
    expect(basis).to_have_text("Like the series")
    press(page, "Remove the words")

    press(page, "Filters")
    page.get_by_label("Date to").focus()
    page.keyboard.type("12312021")
    expect(page.get_by_label("Date to")).to_have_value("2021-12-31")
    expect(cards).to_have_count(1)
    page.get_by_label("Date from").focus()
    page.keyboard.type("01012023")
    expect(page.locator("#filter-problems")).to_contain_text("“Date from” is after “Date to”")
    page.get_by_label("Age to").focus()
    page.keyboard.type("5")
    page.keyboard.press("Tab")
    expect(basis).to_have_text("Like the series · Age up to 5")
    press(page, "Clear filters")
    expect(page.locator("#filter-problems")).to_be_empty()

    site.visit(Instance=site.query["ID"], Region="0.9,0.9,0.5,0.5")
    expect(notices).to_have_text(
        "Example 1 needs a mark that has a size and lies within the picture."
    )
    press(page, "Remove the mark")
    expect(basis).to_have_text("Like the image")
    expect(cards).to_have_count(2)

    pacs.delete(f"/studies/{site.infant['ParentStudy']}")
    cards.first.hover()
    press(page, "More like this")
    expect(notices).to_contain_text("“DX · Infant · 4 mo · 2021-03-04” is no longer in the archive")
    expect(cards).to_have_count(1)


def test_the_page_recovers_from_an_outage(site, page):
    page.expected_statuses = {503}
    away = {"Error": "EngineUnavailable", "Message": "The engine is starting."}
    reads = re.compile(r"/cbir/(search|values|thumbnail|slices)")
    pictures = re.compile(r"/cbir/(values|thumbnail|slices)")
    # While timers are held, nothing but the button tries again.
    page.add_init_script("if (!location.search.includes('Region')) setTimeout = () => 0")
    page.route(reads, lambda route: route.fulfill(status=503, json=away))
    site.visit(Instance=site.query["ID"])
    expect(page.locator("#query .thumbnail")).to_have_text("No picture")
    expect(page.locator("#notices")).to_contain_text("The engine is starting.")
    page.unroute(reads)
    press(page, "Try again")
    expect(page.locator(".card img:visible")).to_have_count(2)
    expect(page.locator("#query .thumbnail img")).to_be_visible()
    expect(page.locator("#query .position")).to_contain_text("1 / 2")

    page.route(pictures, lambda route: route.fulfill(status=503, json=away))
    site.visit(Instance=site.query["ID"], Region="0.3,0.3,0.4,0.4")
    expect(page.locator(".card").first).to_contain_text("No picture")
    page.unroute(pictures)
    expect(page.get_by_text("No picture")).to_have_count(0)
    expect(page.locator(".card").first.locator("canvas").first).to_be_visible()
    expect(page.locator("#query .position")).to_contain_text("1 / 2")


def test_dropped_files_and_folders(site, page, tmp_path):
    page.expected_statuses = {422}
    notices, basis = page.locator("#notices"), page.locator("#basis")
    devtools = page.context.new_cdp_session(page)

    def drop(*paths):
        data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
        for step in "dragEnter", "dragOver", "drop":
            devtools.send(
                "Input.dispatchDragEvent", {"type": step, "x": 99, "y": 300, "data": data}
            )

    def write(name, content):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    site.visit()
    expect(page.locator("#welcome")).to_be_visible()
    first, second = map(encode, series([picture("rings", 5), picture("rings", 6)]))
    good = write("good.dcm", first)
    drop(good, write("cut.dcm", encode(scene())[:-5000]))
    expect(notices).to_contain_text("cut.dcm cannot be searched with.")
    expect(basis).to_have_text("Like the file")
    drop(good, write("short.dcm", second[:-5000]))
    expect(notices).to_contain_text("short.dcm has been left out.")

    # The names sort the other way than the slices.
    for place, source in enumerate(series([picture("rings", n) for n in range(120)])):
        write(f"scan/IM{200 - place}", encode(source))
    write("scan/README.txt", b"Insert the disc")
    drop(tmp_path / "scan")
    expect(page.locator("#query .position")).to_contain_text("61 / 120")
    expect(notices).to_contain_text("README.txt")
    expect(page.locator("#count")).to_have_text("3 cases")
    expect(basis).to_have_text("Like the series")
    expect(page.locator(".card").last).to_have_attribute("data-instance", site.other["ID"])
    press(page, "Search this slice")
    expect(page.locator("#query-title")).to_have_text("Query · IM140")
    expect(page.get_by_role("button", name="Whole series")).to_be_enabled()
