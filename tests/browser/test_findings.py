"""Searching for a marked lesion and saving findings, on the page."""

from types import SimpleNamespace
from urllib.parse import urlencode

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from tests import annotations
from tests.browser.test_page import CT, MARKUP, address, expect_accessible, keys, press
from tests.pacs import eventually
from tests.scenes import picture, scene

SIDE, LESION = 256, 32
MIDDLE_GREY = "c => c.getContext('2d').getImageData(c.width / 2, c.height / 2, 1, 1).data[0]"


def store_lesion(pacs, seed, x, y, **tags):
    """A CT slice with a ring of 400 HU around a core of 100 HU, whose box begins at x and y."""
    pixels = picture("blobs", seed, SIDE).astype(np.uint16) // 4 + 900
    for radius, value in (14, 1424), (8, 1124):
        cv2.circle(pixels, (x + LESION // 2, y + LESION // 2), radius, value, -1)
    stored = pacs.store(scene(pixels=pixels, **CT | tags))
    region = [side / SIDE for side in (x, y, LESION, LESION)]
    return SimpleNamespace(id=stored["ID"], study=stored["ParentStudy"], region=region)


@pytest.fixture
def site(pacs, page):
    """The page is open on the query's mark. The saved case has other pixels and another window."""
    query = store_lesion(pacs, 1, 64, 64, PixelSpacing=[0.5, 0.5])
    saved = store_lesion(pacs, 2, 160, 128, PixelSpacing=[0.75, 0.75], WindowWidth=80)
    plain = store_lesion(pacs, 3, 96, 160, PixelSpacing=[0.5, 0.5])
    note = {"Labels": ["Hamartoma"], "Text": f"Secret has a {MARKUP}"}
    body = {"Instance": saved.id, "Region": saved.region, **note}
    saved.finding = pacs.post("/cbir/findings", body)["ID"]
    pacs.settled()
    mark = urlencode({"Instance": query.id, "Region": ",".join(map(str, query.region))})
    page.goto(f"{pacs.url}/cbir/app/?{mark}")
    for case in saved, plain:
        case.card = page.locator(f"#results[aria-busy=false] [data-instance='{case.id}']")
    expect(saved.card).to_be_visible()
    return SimpleNamespace(query=query, saved=saved, plain=plain)


def unreadable_annotation():
    circle = annotations.graphic("CIRCLE", [(28, 92), (40, 92)])
    state = annotations.presentation_state(annotations.slices(pictures=[picture("blobs")]), circle)
    state.GraphicAnnotationSequence[0].GraphicObjectSequence[0].GraphicType = "SPIRAL"
    return state


def box_of(page, selector):
    return page.locator(selector).bounding_box()


def expect_zoomed_at_one_scale(page):
    for pane in "#query", "#hit":
        expect(page.locator(f"{pane} .windowing")).to_contain_text("×")
        region, stage = (box_of(page, f"{pane} .stage{part}") for part in (" .region", ""))
        for start, size in ("x", "width"), ("y", "height"):
            middles = [box[start] + box[size] / 2 for box in (region, stage)]
            assert middles[0] == pytest.approx(middles[1], abs=2)
    query, hit = (box_of(page, f"{pane} .picture")["width"] for pane in ("#query", "#hit"))
    assert hit / 0.75 == pytest.approx(query / 0.5, rel=0.01)


def test_close_ups_sizes_and_the_opened_case(site, page):
    card = site.saved.card
    expect(card.locator(".beside")).to_have_text("Saved finding24 × 24 mm")
    expect(card.locator(".note")).to_have_text(f"Hamartoma · *** has a {MARKUP}")
    expect(site.plain.card.locator(".size")).to_contain_text("about")
    close_up = card.locator(".close-up canvas")
    expect(close_up).to_have_attribute("width", str(round(2.5 * LESION)))
    expect(card.locator(".beside .region")).to_be_visible()
    eventually(lambda: close_up.evaluate(MIDDLE_GREY) == round(255 * (60.5 / 399 + 0.5)))
    page.locator("#query").get_by_label("Window preset").select_option("Lung")
    assert close_up.evaluate(MIDDLE_GREY) == round(255 * (700 / 1500 + 0.5))

    card.locator(".open").click()
    expect_zoomed_at_one_scale(page)
    page.reload()
    expect_zoomed_at_one_scale(page)
    page.locator("#hit").get_by_role("button", name="Reset").click()
    expect(page.locator("#hit .windowing")).not_to_contain_text("×")
    press(page, "Back to the match")
    expect_zoomed_at_one_scale(page)
    assert "Secret has" not in page.content()
    page.get_by_label("Show names").check()
    expect(page.locator("#match")).to_contain_text(f"Secret has a {MARKUP}")
    press(page, "All results")
    expect(page.locator("#query .windowing")).not_to_contain_text("×")

    press(page, "Filters")
    page.get_by_label("Saved findings only").check()
    expect(page.locator("#count")).to_have_text("1 case")
    assert address(page)["Marked"] == "true"
    with page.expect_response("**/cbir/search") as answered:
        card.get_by_role("button", name="More like this").click()
    assert answered.value.json()["Query"]["Like"][1]["Finding"] == site.saved.finding
    assert site.saved.finding in address(page)["More"]

    def poor(route):
        answer = route.fetch().json()
        none = dict.fromkeys(["Region", "SizeMm", "Finding", "FindingNote"])
        results = [result | none for result in answer["Results"]]
        route.fulfill(json=answer | {"Results": results, "MarkMatched": False})

    page.route("**/cbir/search", poor)
    page.route("**/cbir/permissions", lambda route: route.fulfill(json={"Write": False}))
    page.go_back()
    page.reload()
    expect(page.locator("#notices")).to_contain_text("Nothing matches the mark well")
    expect(card).to_contain_text("No good match for the mark")
    expect(card.locator("canvas")).to_be_visible()
    expect(page.locator(".card .region:visible")).to_have_count(0)
    expect(page.locator("#save-finding")).to_be_hidden()


def test_a_finding_is_saved_searched_with_changed_and_erased(pacs, site, page):
    page.expected_statuses = {412}
    listed, dialog = page.locator(".finding"), page.get_by_role("dialog")
    press(page, "Save this finding")
    keys(page, "Escape")
    expect(dialog).to_be_hidden()
    press(page, "Save this finding")
    dialog.get_by_label("Labels, with").fill("Cyst; benign")
    dialog.get_by_label("Text").fill(MARKUP)
    dialog.get_by_role("button", name="Save").click()
    expect(listed).to_contain_text(f"Cyst · benign · {MARKUP}16 × 16 mm")
    expect(page.locator("#save-finding")).to_be_disabled()
    [finding] = pacs.get(f"/studies/{site.query.study}/cbir/findings")
    assert (finding["Instance"], finding["Region"]) == (site.query.id, site.query.region)
    route = f"/cbir/findings/{finding['ID']}"

    pacs.store(unreadable_annotation())
    mistaken = {"Instance": site.query.id, "Region": [0.1, 0.1, 0.2, 0.2], "PatientID": "another"}
    withheld = pacs.post("/cbir/findings", mistaken)["ID"]
    pacs.settled()
    press(page, "Status")
    expect(page.locator("#withheld-findings td").first).to_have_text(withheld)
    expect(page.locator("#withheld-findings td")).to_have_count(3)
    pacs.delete(f"/cbir/findings/{withheld}")
    expect(page.locator("#problems")).to_contain_text("Graphic Type (0070,0023) is missing")
    expect(page.locator("#finding-counts")).to_contain_text("Searchable2")
    press(page, "Back to the search")
    press(page, "Search with it")
    assert address(page) == {"Finding": finding["ID"]}
    page.reload()
    expect(page.locator(".chip")).to_contain_text("Saved finding · 16 × 16 mm")
    expect(page.locator("#query .stage .region")).to_be_visible()
    expect(site.saved.card.locator(".close-up canvas")).to_be_visible()
    expect(listed).to_be_visible()
    expect_accessible(page)

    press(page, "Change…")
    pacs.http.put(route, json={"Labels": ["Abscess"]}).raise_for_status()
    dialog.get_by_label("Labels, with").fill("Granuloma")
    keys(page, "Enter")
    expect(dialog.get_by_role("alert")).to_contain_text("It now says: Abscess")
    expect(dialog.get_by_role("alert")).to_be_focused()
    assert pacs.get(route)["Labels"] == ["Abscess"]
    dialog.get_by_role("button", name="Save").click()
    expect(listed).to_contain_text(f"Granuloma · {MARKUP}")

    press(page, "Erase…")
    keys(page, "Enter")
    expect(dialog).to_be_hidden()
    assert pacs.get(route)["Labels"] == ["Granuloma"]
    press(page, "Erase…")
    press(page, "Erase for good")
    expect(page.locator("#basis")).to_have_text("Like the marked finding")
    expect(page.locator("#findings")).to_be_hidden()
    expect(page.locator("#save-finding")).to_be_enabled()
    assert pacs.http.get(route).status_code == 404
