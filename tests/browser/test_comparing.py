"""Comparing: levels, linked stacks, the ruler, windows, keys and touch."""

import re
from contextlib import closing
from types import SimpleNamespace
from urllib.parse import urlencode

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser.test_page import CT, address, drag, hounsfield, keys, press
from tests.pacs import eventually
from tests.pixels.build import item
from tests.scenes import picture, same_study, series
from tests.shared import shared

AXIAL = [1, 0, 0, 0, 1, 0]
LUNG = "W 1500 L -600"


def store_stack(pacs, pictures, top, gap, **tags):
    sources = series(pictures, ImageOrientationPatient=AXIAL, **CT | tags)
    for place, source in enumerate(sources):
        source.ImagePositionPatient = [0, 0, top - gap * place]
    stored = [pacs.store(source) for source in sources]
    return SimpleNamespace(
        ids=[each["ID"] for each in stored], series=stored[0]["ParentSeries"], source=sources[0]
    )


def visit(page, pacs, **arguments):
    page.goto(f"{pacs.url}/cbir/app/?{urlencode(arguments)}")
    expect(page.locator("#query .picture")).to_be_visible()
    expect(page.locator("#count")).not_to_have_text(re.compile("^$|Searching"))


def expect_places(page, query, hit=None):
    expect(page.locator("#query .position")).to_have_text(re.compile(f"^{query} /"))
    if hit:
        expect(page.locator("#hit .position")).to_have_text(re.compile(f"^{hit} /"))


def measure(page, pane, start, end):
    page.locator(pane).get_by_role("button", name="Ruler", exact=True).click()
    drag(page, pane, start, end)
    return page.locator(f"{pane} .length output").last.text_content()


@pytest.fixture
def today(pacs):
    """Real chest slices, 5 mm apart today, and 10 mm apart at another table position before."""
    paths = sorted(shared("nodules/images").iterdir())[:7]
    chests = [cv2.resize(cv2.imread(str(path), 0), (192, 192)).astype(np.uint16) for path in paths]
    own = {"PatientID": "own", "RescaleSlope": 6, "PixelSpacing": [2, 2]}
    today = store_stack(pacs, chests, 0, 5, **own)
    store_stack(pacs, [np.roll(chest, 3, 1) for chest in chests[2::2]], -300, 10, **own)
    pacs.settled()
    return today


def test_a_prior_opens_at_the_matching_level_scrolls_along_and_is_measured(page, pacs, today):
    visit(page, pacs, Instance=today.ids[4], IncludeSamePatient="true")
    page.locator(".card .open").click()
    expect_places(page, 5, 2)
    link = page.get_by_role("button", name="Scroll together")
    expect(link).to_have_attribute("aria-pressed", "true")
    keys(page, "ArrowDown")
    expect_places(page, 7, 3)
    expect(page.locator("#query .notes")).to_have_text("Not the searched image")
    keys(page, "q", "Home")
    expect_places(page, 1, 1)
    expect(page.locator("#hit .notes")).to_have_text("No slice at that level: 10 mm away")

    link.click()
    keys(page, "ArrowDown")
    expect_places(page, 1, 2)
    link.click()
    keys(page, "ArrowDown")
    expect_places(page, 3, 3)
    press(page, "Back to the match")
    expect_places(page, 5, 2)
    expect(page.locator(".notes:visible")).to_have_count(0)

    length = measure(page, "#hit", (0.25, 0.5), (0.75, 0.5))
    assert float(length.removesuffix(" mm")) == pytest.approx(192, abs=1)
    keys(page, "ArrowUp")
    expect(page.locator(".length")).to_have_count(0)
    keys(page, "ArrowDown")
    press(page, "Remove this ruler")
    expect(page.locator(".length")).to_have_count(0)


def test_a_prior_goes_to_the_readers_level_whatever_was_searched(page, pacs, today):
    visit(page, pacs, Series=today.series)
    expect(page.locator("#query .position")).to_contain_text("/ 7")
    press(page, "1 prior")
    expect(page.locator("#basis")).to_contain_text("This patient only")
    for steps, place, level in (["End"], 7, 3), (["Home", "ArrowDown", "ArrowDown"], 3, 1):
        keys(page, "q", *steps)
        expect_places(page, place)
        page.locator("#results[aria-busy=false] .open").click()
        expect(page.locator("#link-stacks")).to_have_attribute("aria-pressed", "true")
        expect_places(page, place, level)
        keys(page, "Escape")


def test_a_prior_is_compared_in_firefox(firefox, pacs, today):
    firefox.driver.navigate(f"{pacs.url}/cbir/app/?Instance={today.ids[4]}&OnlySamePatient=true")
    firefox.expect("#query .position", "^5 /")
    firefox.press("2")
    firefox.driver.refresh()
    firefox.expect("#query .windowing", "W 1500")
    firefox.find(".card .open").click()
    firefox.expect("#hit .position", "^2 /")
    firefox.press("ARROW_DOWN")
    firefox.expect("#query .position", "^7 /")
    firefox.expect("#hit .position", "^3 /")
    firefox.find("#hit .tool-ruler").click()
    firefox.drag("#hit .picture", (0.25, 0.5), (0.75, 0.5))
    firefox.expect("#hit .length", r"^19[0-3]\.\d mm")


def test_the_ruler_gives_no_false_millimetre(page, pacs):
    scan = item(RegionSpatialFormat=1, RegionLocationMaxX1=127, RegionLocationMaxY1=95)
    for axis in "XY":
        scan.update({f"PhysicalUnits{axis}Direction": 3, f"PhysicalDelta{axis}": 0.1})
    ultrasound = {"Modality": "US", "SequenceOfUltrasoundRegions": [scan]}
    cases = [
        ({"ImagerPixelSpacing": [1, 0.5]}, 0.5, 58, "mm at the detector"),
        ({}, 0.5, 80, "pixels"),
        ({"PixelAspectRatio": [2, 1]}, 0.5, 115, "pixel widths"),
        (ultrasound, 0.5, 80, "mm"),
        (ultrasound, 0.875, 115, "pixels"),
    ]
    pacs.post("/cbir/admin/pause")
    sources = series([picture("rings")] * len(cases))
    for source, (tags, *_) in zip(sources, cases, strict=True):
        source.update(tags)
    first, *_ = [pacs.store(source) for source in sources]
    visit(page, pacs, Instance=first["ID"])
    for place, (_, bottom, length, unit) in enumerate(cases):
        expect_places(page, place + 1)
        number, words = measure(page, "#query", (0.25, 0.125), (0.75, bottom)).split(" ", 1)
        assert (float(number), words) == (pytest.approx(length, abs=1.1), unit)
        keys(page, "ArrowDown")


@pytest.fixture
def study(pacs):
    """A study of two CT series, and another patient's CT with a narrow stored window."""
    first = store_stack(pacs, [hounsfield(m, 1) for m in ("blobs", "rings", "bricks")], 0, 5)
    second = store_stack(pacs, [hounsfield("stripes", 1)], 0, 5, **same_study(first.source))
    other = store_stack(pacs, [hounsfield("rings", 2)], 0, 5, WindowWidth=80)
    pacs.settled()
    return SimpleNamespace(first=first, second=second, other=other)


def test_the_window_and_the_query_are_kept(page, pacs, study):
    query, second = study.first.ids[1], f"Instance_0__{study.second.ids[0]}"
    windowing = page.locator("#query .windowing")
    grey = "canvas => canvas.width && canvas.getContext('2d').getImageData(2, 2, 1, 1).data[0]"
    visit(page, pacs, Instance=query, Less=second)
    card = page.locator(".card canvas")
    eventually(lambda: card.evaluate(grey) == round(255 * ((100 - 39.5) / 399 + 0.5)))

    page.locator("#query").get_by_label("Window preset").select_option("Lung")
    page.reload()
    expect(windowing).to_have_text(LUNG)
    expect(page.locator("#query").get_by_label("Window preset")).to_have_value("Lung")
    # Only a case that steers the search gives way to the query by itself.
    for wander, returning in (
        (lambda: page.locator("#series").select_option(study.second.series), ["g"]),
        (lambda: page.locator(".chip.less button").first.click(), []),
    ):
        expect_places(page, 2)
        wander()
        expect(page.locator("#query .position")).to_be_hidden()
        expect(windowing).to_have_text(LUNG)
        page.locator(".card .open").click()
        expect(page.locator("#query-title")).to_have_text("Query")
        expect(page.locator("#hit .picture")).to_be_visible()
        keys(page, *returning)
        expect_places(page, 2)
        keys(page, "Escape")
    keys(page, "q", "ArrowDown")
    page.locator(".card .open").click()
    expect(page.locator("#query .notes")).to_have_text("Not the searched image")
    expect_places(page, 3)
    press(page, "Back to the match")
    expect_places(page, 2)

    visit(page, pacs, Instance=query)
    expect(windowing).to_have_text("W 400 L 40")
    page.goto(f"{pacs.url}/cbir/app/?Modality=CT")
    page.locator(".card .open").first.click()
    expect(page.locator("#hit .picture")).to_be_visible()


def test_keys_and_fingers(browser, page, pacs, study):
    use_keys(page, pacs, study)
    tablet = {"viewport": {"width": 1180, "height": 820}, "has_touch": True, "is_mobile": True}
    with closing(browser.new_context(**tablet)) as context:
        use_fingers(context.new_page(), pacs, study)


def use_keys(page, pacs, study):
    windowing = page.locator("#query .windowing")
    visit(page, pacs, Instance=study.first.ids[1])
    expect_places(page, 2)
    keys(page, "2")
    expect(windowing).to_have_text(LUNG)
    press(page, "Zoom in")
    keys(page, "0", "End")
    expect(windowing).to_have_text("W 400 L 40")
    expect_places(page, 3)
    preset = page.locator("#query").get_by_label("Window preset")
    preset.select_option("Lung")
    preset.focus()
    keys(page, "ArrowUp")
    expect_places(page, 2)
    expect(windowing).to_have_text(LUNG)

    page.locator(".card .open").click()
    expect(page.locator("#hit .picture")).to_be_visible()
    before = page.url
    for button in "left", "right":
        page.locator("#query .picture").hover()
        page.mouse.down(button=button)
        page.mouse.move(100, 300)
        keys(page, "Escape")
        page.mouse.move(120, 320)
        page.mouse.up(button=button)
        expect(windowing).to_have_text(LUNG)
        assert page.url == before


def use_fingers(page, pacs, study):
    visit(page, pacs, Instance=study.first.ids[1])
    expect_places(page, 2)
    screen, before = page.context.new_cdp_session(page), page.url

    def touch(*moments):
        kinds = ["touchStart", *["touchMove"] * (len(moments) - 1), "touchEnd"]
        for kind, fingers in zip(kinds, [*moments, []], strict=True):
            points = [{"x": x, "y": y, "id": n} for n, (x, y) in enumerate(fingers)]
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    swipe = [(200, 300)], [(230, 330)], [(260, 360)]
    touch(*swipe)
    expect_places(page, 3)
    mark = page.get_by_role("button", name="Mark", exact=True)
    # Chromium takes a tap just after a quick swipe for one that stops it, and sends no click.
    eventually(lambda: mark.tap() or mark.get_attribute("aria-pressed") == "true")
    touch([(220, 320), (260, 360)], [(210, 310), (270, 370)], [(200, 300), (280, 380)])
    expect(page.locator("#query .windowing")).to_contain_text("2.0×")
    assert page.url == before
    touch(*swipe)
    expect(page).to_have_url(re.compile("Region="))
    marked = address(page)
    touch(*swipe[::-1])
    expect_places(page, 2)
    assert address(page) == marked
