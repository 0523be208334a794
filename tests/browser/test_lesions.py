"""Each case's picture and its reason, and marking in an opened case, on drawn series."""

import csv
from types import SimpleNamespace
from urllib.parse import urlencode

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser.test_comparing import AXIAL, expect_places
from tests.browser.test_page import CT, address, drag, expect_accessible, keys, press
from tests.pacs import Pacs, eventually
from tests.scenes import picture, same_study, series

SIDE, SLICES, LESION_SLICE = 256, 7, 5
REGION = [0.5, 0.25, 0.25, 0.25]
ESTIMATE = "Estimate: Hamartoma may show here"
DOUBT = "May not show the diagnosis"


def store_case(pacs, seed, impression=None, *, count=SLICES, **tags):
    """A CT series, with rings in `REGION` of the slice `LESION_SLICE` if it is that long."""
    pictures = [picture("blobs", 10 * seed + n, SIDE) // 4 + np.uint16(900) for n in range(count)]
    for radius, value in [(28, 1424), (20, 1024), (12, 1424)] if count > LESION_SLICE else []:
        cv2.circle(pictures[LESION_SLICE], (160, 96), radius, value, -1)
    sources = series(pictures, **CT | {"SeriesNumber": 3, "ImageOrientationPatient": AXIAL} | tags)
    for place, source in enumerate(sources):
        source.ImagePositionPatient = [0, 0, -5 * place]
    stored = [pacs.store(source) for source in sources]
    if impression:
        text = f"Impression: {impression}."
        pacs.post("/cbir/reports", {"StudyInstanceUID": sources[0].StudyInstanceUID, "Text": text})
    ids, study = [each["ID"] for each in stored], stored[0]["ParentStudy"]
    return SimpleNamespace(ids=ids, study=study, source=sources[0])


def key_images(pacs, case):
    return pacs.get(f"/studies/{case.study}/cbir/key-images")


@pytest.fixture(scope="module")
def site(tmp_path_factory, weights):
    with Pacs(tmp_path_factory.mktemp("lesions")) as pacs:
        pacs.settled()
        site = SimpleNamespace(
            pacs=pacs,
            query=store_case(pacs, 1, "Hamartoma"),
            saved=[store_case(pacs, seed, "Hamartoma") for seed in (2, 3, 4, 5)],
            estimated=store_case(pacs, 6, "Hamartoma"),
            cited=store_case(pacs, 7, "Abscess (series 3, image 2)", count=3),
            plain=store_case(pacs, 8, "Pneumonia", count=3),
            normals=[store_case(pacs, n, "Normal study", count=3) for n in (9, 10)],
        )
        second = {"SeriesNumber": 4, "SeriesDescription": "Secret", **same_study(site.plain.source)}
        site.second = store_case(pacs, 11, count=2, **second)
        for case in site.saved:
            mark = {"Instance": case.ids[LESION_SLICE], "Region": REGION}
            pacs.post("/cbir/findings", mark | {"Labels": ["Hamartoma"]})
        pacs.settled()
        eventually(lambda: any(each["Region"] for each in key_images(pacs, site.estimated)))
        yield site


@pytest.fixture
def visit(site, page):
    """Opens the page, by default on the query's whole study."""

    def visit(**arguments):
        page.goto(
            f"{site.pacs.url}/cbir/app/?{urlencode(arguments or {'Study': site.query.study})}"
        )
        expect(page.locator("#query .position")).to_contain_text(f"/ {SLICES}")

    return visit


def card_of(page, case):
    return page.locator(", ".join(f".card[data-instance='{each}']" for each in case.ids))


def findings_of(site, case):
    return site.pacs.get(f"/studies/{case.study}/cbir/findings")


def erase_the_finding(page):
    page.locator("#lesions").get_by_role("button", name="Erase…").click()
    press(page, "Erase for good")


def test_cards_tiles_the_sheet_and_the_table_say_why_each_picture_is_shown(site, page, visit):
    visit()
    reasons = [
        (site.saved[0], "Saved finding"),
        (site.cited, "Key image, chosen by its reader"),
        (site.estimated, ESTIMATE),
        (site.plain, f"Overview. {DOUBT}"),
    ]
    for case, reason in reasons:
        expect(card_of(page, case).locator(".reason")).to_have_text(reason)
        card_of(page, case).get_by_role("button", name="Pin").click()
    for case, line in (site.saved[0], "solid"), (site.estimated, "dashed"):
        expect(card_of(page, case).locator(".region").first).to_have_css("outline-style", line)
    expect(page.locator(".card .normal")).to_have_text(["Reported normal"] * 2)
    expect(card_of(page, site.normals[0]).locator(".reason")).to_have_text("Overview")
    expect(page.locator("#query :is(.region:visible, .tick)")).to_have_count(0)
    expect(page.locator("#differential li", has_text="Pneumonia")).to_contain_text(DOUBT)
    expect_accessible(page)

    press(page, "Two side by side")
    dialog = page.locator("#side-by-side")
    dialog.get_by_label("First diagnosis").select_option("Abscess")
    dialog.get_by_label("Second diagnosis").select_option("Pneumonia")
    expect(dialog.locator(".reason")).to_have_text([reasons[1][1], reasons[3][1]])

    page.reload()
    press(page, "Pinned (4)")
    on_paper = [reason.replace("Hamartoma", "the diagnosis") for _, reason in reasons]
    expect(page.locator("#sheet .small")).to_contain_text(on_paper)
    expect(page.locator("#sheet .region:visible").last).to_have_css("border-top-style", "dashed")
    with page.expect_download() as download:
        press(page, "Save as CSV")
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert [row["Picture"] for row in rows] == on_paper


def test_a_marked_search_names_the_closest_normal_look_alike(site, page, visit):
    visit(Instance=site.query.ids[LESION_SLICE], Region=",".join(map(str, REGION)))
    expect(page.locator(".card .normal")).to_have_text(
        ["Reported normal: the closest normal look-alike", "Reported normal"]
    )
    card = card_of(page, site.estimated)
    expect(card.locator(".reason")).to_have_text(f"Best match for the mark. {DOUBT}")


def test_a_study_with_findings_of_its_own_opens_at_the_first(site, page, visit):
    case, small = site.saved[1], [0.1, 0.1, 0.1, 0.1]
    added = [
        site.pacs.post("/cbir/findings", {"Instance": i, "Region": small}) for i in case.ids[:2]
    ]
    try:
        visit(Study=case.study)
        expect(page.locator("#basis")).to_have_text("Like the study · By its saved findings")
        expect_places(page, LESION_SLICE + 1)
        expect(page.locator("#query .stage .region")).to_be_visible()
    finally:
        page.close()
        for each in added:
            site.pacs.delete(f"/cbir/findings/{each['ID']}")
        site.pacs.settled()


def test_a_case_opens_at_its_lesion_and_leaves_the_query_where_it_is(site, page, visit):
    visit()
    keys(page, "q", "Home")
    expect_places(page, 1)
    card_of(page, site.saved[0]).locator(".open").click()
    expect_places(page, 1, LESION_SLICE + 1)
    box, back = page.locator("#hit .stage .region"), page.get_by_role("button", name="Go to lesion")
    expect(box).to_have_css("border-top-style", "solid")
    expect(page.locator("#lesions")).to_contain_text("Hamartoma")
    expect(back).to_be_hidden()
    tick, track = (page.locator(f"#hit {part}").bounding_box() for part in (".tick", ".ticks"))
    assert (tick["y"] - track["y"]) / track["height"] == pytest.approx(5 / 6, abs=0.01)
    expect_accessible(page)

    for go_back in back.click, lambda: keys(page, "g"), page.locator("#lesions .go").click:
        keys(page, "ArrowUp", "ArrowUp")
        expect_places(page, 1, LESION_SLICE - 1)
        expect(box).to_have_count(0)
        go_back()
        expect_places(page, 1, LESION_SLICE + 1)

    keys(page, "Escape")
    card_of(page, site.cited).locator(".open").click()
    expect_places(page, 1, 2)
    expect(page.locator("#hit .notes")).to_contain_text("Key image")
    expect(page.locator("#hit .tick")).to_have_count(1)


def test_a_lesion_is_marked_saved_and_pinned_in_any_series_of_an_opened_case(site, page, visit):
    visit()
    card_of(page, site.plain).locator(".open").click()
    expect(page.locator("#hit-series option")).to_have_count(2)
    expect(page.locator("#hit-series")).not_to_contain_text("Secret")
    page.locator("#hit-series").select_option(label="CT · Series 4 · 2 images")
    expect(page.locator("#hit .position")).to_contain_text("/ 2")
    keys(page, "End")
    expect(page.locator("#hit .position")).to_have_text("2 / 2")
    before = address(page)
    drag(page, "#hit", (0.2, 0.2), (0.4, 0.5))
    assert address(page) == before
    press(page, "Remove your mark")
    expect(page.locator("#hit .stage .region")).to_have_count(0)

    keys(page, "m", "ArrowLeft", "Enter", "p", "s")
    expect(page.get_by_role("dialog").get_by_label("Labels, with")).to_have_value("Pneumonia")
    keys(page, "Enter")
    expect(page.locator("#match")).to_contain_text("Saved finding")
    expect(page.locator("#hit-save")).to_be_hidden()
    [finding] = findings_of(site, site.plain)
    assert (finding["Instance"], finding["Labels"]) == (site.second.ids[1], ["Pneumonia"])
    assert finding["Region"] == [0.36, 0.38, 0.24, 0.24]
    expect(card_of(page, site.second).locator(".reason")).to_have_text("Saved finding")
    press(page, "Pinned (1)")
    expect(page.locator("#sheet .small")).to_have_text("Marked by the reader")
    expect(page.locator("#sheet .region:visible")).to_have_count(1)
    keys(page, "Escape")

    erase_the_finding(page)
    expect(page.locator("#match")).to_contain_text(DOUBT)
    expect(page.locator("#hit .stage .region")).to_have_count(0)
    assert not findings_of(site, site.plain)
    site.pacs.settled()


def test_one_click_accepts_an_estimate(site, page, visit):
    [estimate, *_] = key_images(site.pacs, site.estimated)
    visit()
    card_of(page, site.estimated).locator(".open").click()
    box = page.locator("#hit .stage .region")
    expect(box).to_have_css("border-top-style", "dashed")
    expect(page.locator("#hit .notes")).to_have_text(ESTIMATE)
    press(page, "Accept as a finding")
    expect(page.locator("#match")).to_contain_text("Saved finding")
    expect(box).to_have_css("border-top-style", "solid")
    [finding] = findings_of(site, site.estimated)
    assert finding["Instance"] == site.estimated.ids[LESION_SLICE]
    assert (finding["Region"], finding["Labels"]) == (estimate["Region"], ["Hamartoma"])
    keys(page, "ArrowUp")
    expect(page.locator("#hit .position")).to_have_text(f"{LESION_SLICE} / {SLICES}")
    erase_the_finding(page)
    expect(page.locator("#match")).not_to_contain_text("Saved finding")
    site.pacs.settled()
