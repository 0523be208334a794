"""The search page, driven as a radiologist would, against one loaded Orthanc."""

import base64
import re
from types import SimpleNamespace
from urllib.parse import parse_qs, urlencode, urlsplit

import cv2
import numpy as np
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect
from pydicom import uid

from tests.pacs import Pacs, eventually
from tests.pixels.build import encode
from tests.scenes import MOTIFS, picture, scene, series

MARKUP = "<img src=x onerror=alert(1)>"
CT = {
    "SOPClassUID": uid.CTImageStorage,
    "Modality": "CT",
    "RescaleSlope": 1,
    "RescaleIntercept": -1024,
    "WindowCenter": 40,
    "WindowWidth": 400,
}
SLICES = ["stripes", "blobs", "rings", "bricks", "blobs"]
RADIOGRAPHS = 33


def hounsfield(motif, seed):
    """The top left corner is at 100 HU."""
    pixels = picture(motif, seed).astype(np.uint16) + 900
    pixels[:16, :16] = 1124
    return pixels


@pytest.fixture(scope="module")
def site(tmp_path_factory, weights):
    with Pacs(tmp_path_factory.mktemp("page")) as pacs:

        def ct(seed, motifs, **tags):
            sources = series([hounsfield(motif, seed) for motif in motifs], **CT | tags)
            stored = [pacs.store(source) for source in sources]
            return SimpleNamespace(
                ids=[each["ID"] for each in stored],
                study=stored[0]["ParentStudy"],
                uid=sources[0].StudyInstanceUID,
            )

        own = {"PatientID": "own", "PatientName": "Own^Olive", "PatientOrientation": ["L", "P"]}
        woman = {"PatientSex": "F", "PatientAge": "054Y", "StudyDate": "20210304"}
        man = {"PatientSex": "M", "PatientAge": "071Y", "StudyDate": "20150607"}
        head = {"BodyPartExamined": "HEAD", "WindowWidth": 80}
        site = SimpleNamespace(
            pacs=pacs,
            query=ct(1, SLICES, **own),
            earlier=ct(2, ["rings"], **own),
            alike=ct(3, ["bricks", "rings", "blobs"], PatientID="twin", **woman),
            other=ct(4, ["stripes"], StudyDescription=MARKUP, **head, **man),
            radiographs=[pacs.store(scene(MOTIFS[n % 4])) for n in range(RADIOGRAPHS)],
        )
        pacs.store(scene(pixels=np.zeros((64, 64), np.uint8)))
        pacs.settled()
        diagnosis = {"Labels": ["Hamartoma"], "Text": f"Secret has a {MARKUP}", "PatientID": "twin"}
        pacs.http.put(f"/cbir/diagnoses/{site.alike.uid}", json=diagnosis).raise_for_status()
        yield site


@pytest.fixture
def visit(site, page):
    """Opens the page, by default on the query's slice of rings."""

    def visit(**arguments):
        query = urlencode(arguments or {"Instance": site.query.ids[2]})
        page.goto(f"{site.pacs.url}/cbir/app/?{query}")
        expect(page.locator("#count")).not_to_have_text(re.compile("^$|Searching"))

    return visit


def address(page):
    return {name: values[-1] for name, values in parse_qs(urlsplit(page.url).query).items()}


def press(page, name):
    page.get_by_role("button", name=name).first.click()


def keys(page, *names):
    for name in names:
        page.keyboard.press(name)


def expect_cases(page, *cases):
    expect(page.locator("#results")).to_have_attribute("aria-busy", "false")
    expect(page.locator(".card")).to_have_count(len(cases))
    for card, case in zip(page.locator(".card").all(), cases, strict=True):
        expect(card).to_have_attribute("data-instance", re.compile("|".join(case.ids)))


def expect_accessible(page):
    # What waits for an answer is dimmed, and fades back in.
    expect(page.locator("#results[aria-busy=true]")).to_have_count(0)
    for part in "#results", "#differential":
        expect(page.locator(part)).to_have_css("opacity", "1")
    violations = Axe().run(page).response["violations"]
    serious = [each for each in violations if each["impact"] in ("serious", "critical")]
    assert not [(each["id"], [node["html"] for node in each["nodes"]]) for each in serious]


def drag(page, pane, start, end, button="left"):
    expect(page.locator(f"{pane} .picture")).to_be_visible()
    box = page.locator(f"{pane} .picture").bounding_box()
    points = [(box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in (start, end)]
    page.mouse.move(*points[0])
    page.mouse.down(button=button)
    page.mouse.move(*points[1], steps=2)
    page.mouse.up(button=button)


def corner_grey(page, pane):
    read = "canvas => canvas.getContext('2d').getImageData(2, 2, 1, 1).data[0]"
    return page.locator(f"{pane} .picture canvas").evaluate(read)


def test_scrolling_windowing_and_zoom(site, page, visit):
    visit(Study=site.query.study)
    position, windowing = page.locator("#query .position"), page.locator("#query .windowing")
    expect(position).to_have_text("3 / 5")
    expect(windowing).to_have_text("W 400 L 40")
    assert corner_grey(page, "#query") == round(255 * ((100 - 39.5) / 399 + 0.5))
    page.locator("#query .picture").hover(position={"x": 9, "y": 9})
    expect(page.locator("#query .value")).to_have_text("100 HU")
    page.mouse.wheel(0, 100)
    expect(position).to_have_text("4 / 5")

    page.locator("#query").get_by_label("Window preset").select_option("Lung")
    assert corner_grey(page, "#query") == round(255 * (700 / 1500 + 0.5))
    drag(page, "#query", (0.5, 0.5), (0.5, 0.7), "right")
    assert corner_grey(page, "#query") < 200
    width = page.locator("#query .picture").bounding_box()["width"]
    press(page, "Zoom in")
    assert page.locator("#query .picture").bounding_box()["width"] == pytest.approx(
        1.25 * width, 1e-2
    )
    press(page, "Reset")
    expect(windowing).to_have_text("W 400 L 40")

    press(page, "Search this slice")
    assert address(page)["Instance"] == site.query.ids[3]
    expect(page.locator(".card").first).to_have_attribute("data-instance", site.alike.ids[0])
    page.locator("#query").get_by_role("slider").fill("1")
    expect(position).to_have_text("1 / 5")
    press(page, "Add this slice")
    expect(page.locator("#basis")).to_have_text("Like 2 examples")
    expect_accessible(page)


def test_cards_and_the_open_case_follow_the_window_of_the_query(site, page, visit):
    visit()
    preset = page.locator("#query").get_by_label("Window preset")
    card = page.locator(".card canvas").first
    read = "canvas => canvas.width && canvas.getContext('2d').getImageData(2, 2, 1, 1).data[0]"
    preset.select_option("Lung")
    eventually(lambda: card.evaluate(read) == round(255 * (700 / 1500 + 0.5)))
    preset.select_option("Stored window")
    assert card.evaluate(read) == round(255 * ((100 - 39.5) / 399 + 0.5))

    page.locator(f".card[data-instance='{site.other.ids[0]}'] .open").click()
    windowing = page.locator("#hit .windowing")
    expect(windowing).to_have_text("W 400 L 40")
    page.locator("#hit").get_by_label("Window preset").select_option("Stored window")
    expect(windowing).to_have_text("W 80 L 40")
    press(page, "Reset")
    expect(windowing).to_have_text("W 400 L 40")


def test_a_marked_finding_is_searched_drawn_and_kept_in_the_address(site, page, visit):
    visit()
    with page.expect_request("**/cbir/search") as sent:
        drag(page, "#query", (0.7, 0.8), (0.3, 0.3))
    assert sent.value.post_data_json["Like"][0]["Region"] == pytest.approx(
        [0.3, 0.3, 0.4, 0.5], abs=0.01
    )
    expect(page.locator(".card").first.locator(".close-up .region")).to_be_visible()
    page.locator(".open").first.click()
    page.reload()
    expect(page.locator("#hit .picture .region")).to_be_visible()
    expect(page.locator("#query .picture .region")).to_be_visible()
    # Only the query's tags tell its orientation.
    for edge, letter in {"left": "R", "right": "L", "top": "A", "bottom": "P"}.items():
        expect(page.locator(f"#query .letter.at-{edge}")).to_have_text(letter)
    expect(page.locator("#hit .letter:visible")).to_have_count(0)
    page.go_back()
    expect(page.locator("#hit")).to_be_hidden()
    page.go_back()
    expect(page.locator(".region:visible")).to_have_count(0)
    expect_cases(page, site.alike, site.other)


def test_feedback_and_words_steer_the_search(site, page, visit):
    visit(Instance=site.radiographs[0]["ID"])
    judged = []
    for verdict in "More like this", "Not like this":
        card = page.locator("#results[aria-busy=false] .card").first
        judged.append(card.get_attribute("data-instance"))
        with page.expect_response("**/cbir/search") as answered:
            card.get_by_role("button", name=verdict).click()
    body = answered.value.request.post_data_json
    assert [(e["Instance"], e["Feedback"]) for e in body["Like"][1:] + body["Unlike"]] == [
        (instance, True) for instance in judged
    ]
    best = answered.value.json()["Results"][0]["Instance"]
    expect(page.locator(".card").first).to_have_attribute("data-instance", best)
    press(page, "Remove example 3")
    expect(page.locator("#basis")).to_have_text("Like the image · Steered by 1 case")

    visit(View="search")
    expect_accessible(page)
    page.get_by_label("Words").fill("hamartoma")
    keys(page, "Enter")
    expect_cases(page, site.alike)
    press(page, "Filters")
    expect(page.get_by_label("studies too")).to_be_hidden()


def test_words_that_are_typed_but_not_entered_join_the_next_search(page, visit):
    visit()
    page.get_by_label("Words").fill("hamartoma")
    drag(page, "#query", (0.3, 0.3), (0.7, 0.7))
    expect(page.locator("#basis")).to_have_text("Like the marked finding · Favouring “hamartoma”")


def test_filters(site, page, visit):
    visit()
    press(page, "Filters")
    for label, value, case in [
        ("Body part", "head", site.other),
        ("Age to", "60", site.alike),
        ("Date to", "2016-01-01", site.other),
        ("Labels", "hamartoma", site.alike),
    ]:
        page.get_by_label(label, exact=True).fill(value)
        page.get_by_label(label, exact=True).blur()
        expect_cases(page, case)
        press(page, "Clear filters")
        expect_cases(page, site.alike, site.other)
    page.locator("[name=Weighting]").select_option("T2*")
    expect(page.locator("#basis")).to_contain_text("T2*")
    expect(page.locator("#notices")).to_contain_text("No case passes the filters")
    page.go_back()
    expect(page.locator("[name=Weighting]")).to_have_value("")
    page.locator("[name=PatientSex]").select_option("Male")
    expect_cases(page, site.other)
    page.get_by_label("Diagnosed only").check()
    expect(page.locator("#notices")).to_contain_text("No case passes the filters")
    expect_accessible(page)
    page.go_back()
    expect(page.get_by_label("Diagnosed only")).not_to_be_checked()
    press(page, "Clear filters")
    page.get_by_label("studies too").check()
    expect(page.locator(".card", has_text="Same patient")).to_have_attribute(
        "data-instance", site.earlier.ids[0]
    )
    page.locator("[name=Modality]").select_option("Radiograph")
    expect(page.locator(".what").first).to_have_text("DX")


def test_an_impossible_filter_is_pointed_out_and_can_be_cleared(page, visit):
    visit()
    press(page, "Filters")
    oldest = page.get_by_label("Age to")
    page.get_by_label("Age from").fill("70")
    oldest.fill("40")
    page.get_by_label("Diagnosed only").check()
    expect(page.locator("#filter-problems")).to_contain_text("“Age from” is above “Age to”")
    assert "Age" not in address(page) and address(page)["Diagnosed"] == "true"
    oldest.fill("200")
    press(page, "Clear filters")
    page.get_by_label("Age from").fill("200")
    press(page, "Clear filters")
    expect(page.locator("#filters :invalid")).to_have_count(0)


def test_more_cases_and_their_pictures_load_on_scrolling(site, page, visit):
    visit(Instance=site.radiographs[0]["ID"])
    cards = page.locator(".card")
    expect(cards).to_have_count(30)
    expect(cards.first.locator("img")).to_be_visible()
    assert cards.last.locator("img").get_attribute("src") is None
    cards.last.scroll_into_view_if_needed()
    expect(page.locator("#count")).to_have_text(f"{RADIOGRAPHS - 1} cases")
    expect(cards.last.locator("img")).to_be_visible()
    last = cards.last.get_attribute("data-instance")
    cards.last.locator(".open").click()
    page.reload()
    expect(page.locator("#rank")).to_contain_text(f"{RADIOGRAPHS - 1} of")
    keys(page, "Escape")
    expect(page.locator(f"[data-instance='{last}'] .open")).to_be_focused()
    expect(cards.last).to_be_in_viewport()


def test_a_hit_opens_beside_the_query_with_names_only_on_request(site, page, visit):
    visit()
    expect(page.locator("#query-facts")).to_contain_text("Own, Olive")
    expect(page.locator(".card").first).to_contain_text("54 y · F · 2021-03-04")
    expect(page.locator(".card").last).to_contain_text(MARKUP)
    page.locator(".open").first.click()
    expect(page.locator("#hit .position")).to_have_text("2 / 3")
    expect(page.get_by_role("button", name="Edit the diagnosis")).to_be_visible()
    expect(page.locator("#report")).to_contain_text(MARKUP)
    assert "Secret" not in page.content()
    for width, height in (1080, 1800), (1366, 700):
        page.set_viewport_size({"width": width, "height": height})
        for part in "#query .picture", "#hit .picture", "#close":
            expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
    expect_accessible(page)

    keys(page, "ArrowDown", "2")
    expect(page.locator("#hit .position")).to_have_text("3 / 3")
    expect(page.locator("#query .windowing")).to_have_text("W 1500 L -600")
    press(page, "Back to the match")
    expect(page.locator("#hit .position")).to_have_text("2 / 3")
    page.get_by_label("Show names").check()
    expect(page.locator("#hit-facts")).to_contain_text("Secret, Name · twin")
    expect(page.locator("#report")).to_contain_text("Secret has a")
    press(page, "All results")
    expect(page.locator(".name").first).to_have_text("Secret, Name · twin")
    expect(page.locator(".excerpt").first).to_contain_text("Secret has a")
    page.get_by_label("Show names").uncheck()
    assert "Secret" not in page.content()


def test_a_report_is_shown_apart_from_the_note(site, page, visit):
    signed = {"Status": "Preliminary", "Issued": "2021-03-04T12:00:00Z", "Author": "Dr Lee"}
    codes = [{"System": "ICD-10", "Code": "Q85.9", "Meaning": "Hamartoma of the lung"}]
    said = {"Text": f"Findings: Secret has a nodule.\nImpression: {MARKUP}", "Codes": codes}
    site.pacs.post("/cbir/reports", {"StudyInstanceUID": site.alike.uid} | signed | said)
    try:
        visit()
        page.locator(".open").first.click()
        report = page.locator(".sent-report")
        for shown in "Preliminary", "2021-03-0", "Dr Lee", "*** has a nodule", MARKUP, "Q85.9":
            expect(report).to_contain_text(shown)
        expect(page.locator("#report > .text")).to_have_text(f"*** has a {MARKUP}")
        page.get_by_label("Show names").check()
        expect(report).to_contain_text("Secret has a nodule")
    finally:
        site.pacs.delete(f"/cbir/reports/{site.alike.uid}")


def test_a_misspelling_is_offered_its_word_and_a_filter_alone_lists_cases(site, page, visit):
    visit(Text="onerorr")
    expect(page.locator("#notices")).to_contain_text("Did you mean “onerror”?")
    press(page, "Search for that")
    expect(page.locator(".excerpt mark")).to_have_text("onerror")
    expect(page.locator(".excerpt")).to_contain_text(MARKUP)
    assert address(page) == {"Text": "onerror"}
    expect_accessible(page)
    visit(Labels="gout\\hamart*")
    expect_cases(page, site.alike)


def test_recording_a_diagnosis_never_overwrites_another_unseen(site, page, visit):
    route = f"/cbir/diagnoses/{site.other.uid}"
    page.expected_statuses = {412}
    visit()
    page.locator(".open").last.click()
    press(page, "Record a diagnosis")
    page.set_viewport_size({"width": 1080, "height": 1800})
    expect(page.get_by_role("button", name="Save")).to_be_in_viewport(ratio=1)
    page.get_by_label("Labels, with").fill("Cyst; benign")
    page.get_by_role("textbox", name="Text").fill("No change in a year")
    press(page, "Previous case")
    press(page, "Next case")
    site.pacs.http.put(route, json={"Labels": ["Abscess"], "PatientID": patient_of(site)})
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("It now says: Abscess")
    assert site.pacs.get(route)["Labels"] == ["Abscess"]
    expect_accessible(page)

    press(page, "Save")
    expect(page.locator(".labels li")).to_have_text(["Cyst", "benign"])
    expect(page.locator(".card").last).to_contain_text("Cyst · benign")
    assert site.pacs.get(route)["Sources"]["Given"] == {
        "Labels": ["Cyst", "benign"],
        "Text": "No change in a year",
        "PatientID": patient_of(site),
    }
    press(page, "Edit the diagnosis")
    page.get_by_label("Labels, with").clear()
    page.get_by_role("textbox", name="Text").clear()
    press(page, "Save")
    expect(page.locator("#report")).to_contain_text("None has been recorded")
    assert site.pacs.http.get(route).status_code == 404
    assert len(site.pacs.get(f"{route}/history")["Versions"]) == 3
    site.pacs.delete(route)


def test_an_earlier_version_is_restored_and_erasing_is_deliberate(site, page, visit):
    route, report = f"/cbir/diagnoses/{site.other.uid}", page.locator("#report")
    page.expected_statuses = {412}

    def put(*labels, text=""):
        site.pacs.http.put(route, json={"Labels": labels, "Text": text}).raise_for_status()

    put("Cyst", text=f"Mr Secret has a {MARKUP}")
    put()
    visit()
    page.locator(".open").last.click()
    expect(page.locator(".signature")).to_have_text(re.compile(r"Emptied .*on \d{4}-.* \d\d:\d\d"))
    page.get_by_text("1 earlier version").click()
    expect(page.locator(".versions")).to_contain_text(f"Mr *** has a {MARKUP}")
    assert "Secret" not in page.content()
    expect_accessible(page)

    put("Abscess")
    press(page, "Restore this version")
    expect(page.get_by_role("alert")).to_contain_text("nothing was done")
    expect(page.locator(".labels li")).to_have_text(["Abscess"])
    page.get_by_text("2 earlier versions").click()
    press(page, "Restore this version")
    expect(page.locator(".labels li")).to_have_text(["Cyst"])
    expect(page.locator(".card").last).to_contain_text("Cyst")
    assert site.pacs.get(route)["Text"] == f"Mr Secret has a {MARKUP}"

    press(page, "Erase…")
    expect(page.get_by_role("alert")).to_contain_text("its 3 earlier versions")
    press(page, "Keep")
    assert site.pacs.get(route)["Labels"] == ["Cyst"]
    press(page, "Erase…")
    press(page, "Erase for good")
    expect(report).to_contain_text("None has been recorded")
    expect(page.locator(".versions")).to_have_count(0)
    assert site.pacs.get(f"{route}/history") == {"Versions": []}


def test_descriptions_and_accession_numbers_follow_show_names(site, page, visit):
    patient = {"PatientID": "4711234", "PatientName": "Müller^Eva", "AccessionNumber": "4711234-1"}
    first = scene("rings", Modality="US", StudyDescription="Müllers Knie", **patient)
    second = scene(Modality="US", StudyInstanceUID=first.StudyInstanceUID, **patient)
    first.SeriesDescription = second.SeriesDescription = "Müller links"
    stored = site.pacs.store_all([first, second])
    query = site.pacs.store(scene("rings", Modality="US"))
    try:
        site.pacs.settled()
        visit(Instance=query["ID"])
        page.locator(".open").first.click()
        expect(page.locator("#report dl")).to_contain_text("*** Knie")
        page.get_by_label("Show names").check()
        expect(page.locator("#hit-title")).to_contain_text("Müllers Knie")
        for written in "Müllers Knie", "Müller links", "4711234-1":
            expect(page.locator("#report dl")).to_contain_text(written)
        page.get_by_label("Show names").uncheck()

        page.locator("#hit-more").click()
        page.locator(".chip.more button").first.click()
        expect(page.locator("#query-title")).to_have_text("More like this · *** Knie")
        expect(page.locator("#series option")).to_have_count(2)
        assert not re.search("Müller|4711234", page.content())
        page.get_by_label("Show names").check()
        expect(page.locator("#query-title")).to_have_text("More like this · Müllers Knie")
        expect(page.locator("#query-facts")).to_contain_text("4711234-1")
        expect(page.locator("#series")).to_contain_text("Müller links")
    finally:
        for each in stored, query:
            site.pacs.delete(f"/studies/{each['ParentStudy']}")
        site.pacs.settled()


def test_a_study_opens_on_its_longest_series_and_offers_no_localiser(site, page, visit):
    study = {"PatientID": "planned", "StudyInstanceUID": uid.generate_uid(), "Modality": "MR"}
    planes = [1, 0, 0, 0, 1, 0], [1, 0, 0, 0, 0, -1], [0, 1, 0, 0, 0, -1]
    localiser = series([picture("blobs", n) for n in range(3)], **study)
    for source, plane in zip(localiser, planes, strict=True):
        source.ImageOrientationPatient = plane
    long = series([picture("rings", n) for n in range(3)], SeriesDescription="T2", **study)
    short = series([picture("bricks", n) for n in range(2)], SeriesDescription="T1", **study)
    stored = site.pacs.store_all([*localiser, *long, *short])
    try:
        site.pacs.settled()
        visit(Study=stored["ParentStudy"])
        expect(page.locator("#series option")).to_have_count(2)
        expect(page.locator("#series option:checked")).to_contain_text("T2")
        expect(page.locator("#query-viewer .slider")).to_have_value("2")
        page.locator("#series").select_option(label="T1 · 2 images")
        expect(page.locator("#query-viewer .slider")).to_have_attribute("max", "2")
    finally:
        page.close()  # or it would go on fetching slices of the deleted study
        site.pacs.delete(f"/studies/{stored['ParentStudy']}")
        site.pacs.settled()


def patient_of(site):
    return site.pacs.get(f"/studies/{site.other.study}")["PatientMainDicomTags"]["PatientID"]


GIVE_FILE = """([kind, content, selector]) => {
  const data = new DataTransfer();
  data.items.add(new File([Uint8Array.from(atob(content), (c) => c.charCodeAt(0))], "given.png"));
  const options = { bubbles: true, cancelable: true, dataTransfer: data, clipboardData: data };
  const event = kind === "paste" ? new ClipboardEvent(kind, options) : new DragEvent(kind, options);
  document.querySelector(selector).dispatchEvent(event);
}"""


def test_files_are_picked_dropped_and_pasted_but_not_kept(site, page, visit):
    stored = site.pacs.get("/statistics")["CountInstances"]
    visit(View="search")
    cine = encode(scene(pixels=np.stack([hounsfield("stripes", n) for n in (7, 8)]), **CT))
    with page.expect_file_chooser() as chooser:
        press(page, "Choose a file")
    chooser.value.set_files({"name": "cine.dcm", "mimeType": "", "buffer": cine})
    expect(page.locator("#query .position")).to_have_text("1 / 2")
    expect(page.locator(".card")).to_have_count(4)
    keys(page, "q", "ArrowDown")
    expect(page.locator("#query .position")).to_have_text("2 / 2")

    sketch = cv2.putText(np.full((128, 128), 255, np.uint8), "A", (30, 100), 0, 3, 0, 2)
    png = base64.b64encode(cv2.imencode(".png", sketch)[1]).decode()
    page.evaluate(GIVE_FILE, ["dragover", png, "body"])
    expect(page.get_by_text("Add it to the examples")).to_be_visible()
    page.evaluate(GIVE_FILE, ["drop", png, "[data-adds=yes]"])
    expect(page.locator("#basis")).to_have_text("Like 2 examples")
    page.evaluate(GIVE_FILE, ["paste", png, "body"])
    expect(page.locator("#basis")).to_have_text("Like the file")
    expect(page.locator("#notices")).to_contain_text("Nothing is close")
    assert "given" not in page.url
    page.reload()
    expect(page.locator("#notices")).to_contain_text("is not kept in the address")
    assert site.pacs.get("/statistics")["CountInstances"] == stored

    page.expected_statuses = {422}
    page.evaluate(GIVE_FILE, ["paste", base64.b64encode(b"a letter").decode(), "body"])
    expect(page.locator(".notice.error")).to_contain_text("not DICOM, PNG")


def test_the_keyboard_alone(site, page, visit):
    visit()
    expect(page.locator("#query .position")).to_have_text("3 / 5")
    keys(page, "m", "ArrowLeft", "Shift+ArrowDown", "Enter")
    assert address(page)["Region"] == "0.36,0.38,0.24,0.26"
    keys(page, "Enter")
    assert "Region" not in address(page)
    expect_cases(page, site.alike, site.other)
    keys(page, "r", "ArrowRight", "Enter")
    expect(page.locator("#rank")).to_have_text("2 of 2")
    keys(page, "ArrowLeft")
    expect(page.locator("#rank")).to_have_text("1 of 2")
    keys(page, "Escape")
    expect(page.locator(".open").first).to_be_focused()
    keys(page, "n")
    assert site.alike.ids[1] in address(page)["Less"]
    keys(page, "?")
    expect(page.get_by_role("dialog")).to_be_visible()
    expect_accessible(page)
    keys(page, "Escape", "/")
    expect(page.get_by_label("Words")).to_be_focused()


def test_keys_act_on_what_is_in_sight(page, visit):
    visit()
    expect(page.locator("#query .position")).to_have_text("3 / 5")
    keys(page, "ArrowDown")
    expect(page.locator("#query .position")).to_have_text("4 / 5")
    page.locator(".open").first.click()
    page.locator("#hit").get_by_role("slider").click()
    keys(page, "ArrowRight")
    expect(page.locator("#rank")).to_have_text("2 of 2")
    press(page, "Status")
    before = address(page)
    keys(page, "ArrowLeft", "n")
    assert address(page) == before


def test_every_request_carries_the_token_and_stays_in_orthanc(site, page, visit):
    sent = []
    page.on("request", lambda request: sent.append(request))
    visit(Instance=site.query.ids[2], token="a+b")
    page.locator(".open").first.click()
    expect(page.locator("#hit .position")).to_be_visible()
    assert "token" not in address(page)
    assert "?token=a%2Bb#" in page.get_by_role("link", name="Explorer").get_attribute("href")
    assert all(request.url.removeprefix("blob:").startswith(site.pacs.url) for request in sent)
    calls = [request for request in sent if request.resource_type == "fetch"]
    assert {request.method for request in calls} == {"GET", "POST"}
    assert all(r.headers["token"] == "a+b" for r in calls if not r.url.endswith("site.json"))
    assert not any("token" in r.url + r.headers.get("referer", "") for r in sent[1:])


def test_a_busy_server_is_asked_again_and_failures_are_told(site, page, visit):
    page.expected_statuses = {404, 503}

    def refuse(pattern, code, message):
        answer = {"status": 503, "headers": {"Retry-After": "1"}}
        body = {"Error": code, "Message": message}
        page.route(pattern, lambda route: route.fulfill(json=body, **answer), times=1)

    refuse("**/cbir/search", "EngineUnavailable", "The engine is starting.")
    visit()
    expect(page.locator(".notice.error")).to_contain_text("The engine is starting.")
    refuse(f"**/{site.alike.ids[1]}/cbir/thumbnail*", "Busy", "Too many requests.")
    press(page, "Try again")
    expect(page.locator(".card img:visible")).to_have_count(2)
    visit(AccessionNumber="absent")
    expect(page.locator(".notice.error")).to_contain_text("The study that you searched with")
    expect_accessible(page)


def test_a_stale_search_is_cancelled(site, page, visit):
    visit()
    press(page, "Filters")
    page.route("**/cbir/search", lambda route: None, times=1)
    with page.expect_request("**/cbir/search"):
        page.get_by_label("studies too").check()
    with page.expect_event("requestfailed", lambda request: request.method == "POST"):
        page.get_by_label("Diagnosed only").check()
    expect_cases(page, site.alike)


def test_the_status_view_and_indexing_that_is_behind(site, page, visit):
    visit()
    press(page, "Status")
    expect(page.locator("#problems")).to_contain_text("The image is blank")
    press(page, "Learn now")
    expect(page.locator("#learning")).to_contain_text("Last run")
    press(page, "Pause")
    expect(page.locator("#progress")).to_contain_text("Paused")
    expect_accessible(page)
    late = site.pacs.store(scene(Modality="MR"))
    eventually(lambda: site.pacs.status()["Pending"])
    visit()
    expect(page.locator("#notices")).to_contain_text("1 image is not indexed yet")

    visit(View="status")
    page.on("dialog", lambda dialog: dialog.accept())
    press(page, "Rebuild the index")
    expect(page.locator("#progress")).to_contain_text("Building a new index")
    expect(page.locator("#progress .stages")).to_contain_text("A few slices of every series")
    press(page, "Resume")
    eventually(lambda: site.pacs.get(f"/instances/{late['ID']}/cbir")["State"] == "Indexed")
    site.pacs.delete(f"/instances/{late['ID']}")
