"""The diagnoses of the nearest cases, far cases and the patient's own, on real images."""

import csv

import cv2
from playwright.sync_api import expect

from tests.browser.test_page import expect_accessible
from tests.scenes import scene
from tests.shared import shared

AWKWARD = "Secret; cyst\\abscess"


def patients(name, label, count):
    """The first picture and the region of each of so many patients."""
    with shared(f"{name}/labels.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["label"] == label]
    firsts = list({row["patient"]: row for row in reversed(rows)}.values())[-count:]
    return [(cv2.imread(str(shared(name) / row["path"]), 0), row["region"]) for row in firsts]


def store(pacs, pixels, label=None, **tags):
    stored = pacs.store(source := scene(pixels=pixels, **{"Modality": "MR"} | tags))
    if label:
        route = f"/cbir/diagnoses/{source.StudyInstanceUID}"
        pacs.http.put(route, json={"Labels": [label]}).raise_for_status()
    return stored["ID"]


def test_from_the_tally_to_one_diagnosis_two_side_by_side_and_the_priors(pacs, page, firefox):
    own, earlier, nameless, *others = (p for p, _ in patients("brain-tumours", "meningioma", 6))
    query, prior = store(pacs, own, PatientID="P"), store(pacs, earlier, "Own", PatientID="P")
    store(pacs, nameless)
    for pixels in others:
        store(pacs, pixels, "Meningioma")
    gliomas = [
        store(pacs, pixels, "Glioma") for pixels, _ in patients("brain-tumours", "glioma", 2)
    ]
    chest = store(pacs, patients("nodules", "suspicious", 1)[0][0], AWKWARD, PatientID="ANON")
    pacs.settled()

    page.goto(f"{pacs.url}/cbir/app/?Instance={query}")
    tally, cards = page.locator("#differential"), page.locator("#results[aria-busy=false] .card")
    expect(tally.locator(".row")).to_contain_text("Diagnoses of the 7 nearest cases1 has none")
    for counted in "Meningioma3 cases", "Glioma2 cases", "abscess1 case":
        expect(tally).to_contain_text(counted)
    expect(tally.get_by_role("button", name="cyst")).to_contain_text("not close")
    expect(cards.last).to_have_attribute("data-instance", chest)
    expect(cards.last).to_contain_text("Not close")
    expect(cards.first).not_to_contain_text("Not close")
    expect(page.locator("#notices")).not_to_contain_text("Nothing is close")

    tally.get_by_role("button", name="cyst").click()
    expect(cards).to_have_count(1)
    tally.get_by_role("button", name="Glioma").click()
    expect(cards.locator(".diagnosis")).to_have_text(["Glioma"] * 2)
    expect(tally.locator("[aria-pressed=true]")).to_contain_text("Glioma")
    expect(tally).to_contain_text("Meningioma3 cases")

    tally.get_by_role("button", name="Two side by side").click()
    dialog = page.locator("#side-by-side")
    expect(dialog.locator("canvas")).to_have_count(2 + 1 + 3)
    expect_accessible(page)
    dialog.locator(".cases button").first.click()
    expect(page.locator("#report")).to_contain_text("Glioma")
    expect(page.locator("#rank")).to_have_text(f"1 of {len(gliomas)}")

    page.goto(f"{pacs.url}/cbir/app/?Instance={query}")
    expect(cards).to_have_count(7)
    page.get_by_role("button", name="Filters").first.click()
    page.get_by_label("This patient only").check()
    expect(cards).to_have_count(1)
    expect(cards).to_have_attribute("data-instance", prior)
    expect(tally).to_be_hidden()

    page.goto(f"{pacs.url}/cbir/app/?Instance={chest}")
    expect(page.locator("#notices")).to_contain_text("Nothing is close")
    page.get_by_role("button", name="Filters").first.click()
    page.get_by_label("This patient only").check()
    expect(page.locator("#notices")).to_contain_text("only a placeholder")

    firefox.driver.navigate(f"{pacs.url}/cbir/app/?Instance={query}")
    firefox.expect(".card:last-child", "Not close")
    firefox.find("#differential [title$=Glioma]").click()
    firefox.expect("#count", "^2 cases")
    firefox.find("#differential .row button").click()
    firefox.find(".sides > :first-child .cases button:has(canvas)").click()
    firefox.expect("#report", "Glioma")


def test_normal_cases_chance_a_patient_with_both_an_edit_and_a_broken_feed(pacs, page):
    def reported(impression, **tags):
        stored = pacs.store(source := scene(**tags))
        text = f"Impression: {impression}."
        pacs.post("/cbir/reports", {"StudyInstanceUID": source.StudyInstanceUID, "Text": text})
        return stored["ID"]

    query = pacs.store(scene())["ID"]
    normals = [reported("Normal study") for _ in range(3)]
    for impression in "Glioma", "Glioma", "Glioblastoma", "Meningioma":
        reported(impression, PatientID="Twice" if impression == "Glioma" else "ANON")
    both = reported("Glioma. Meningioma")
    pacs.post("/cbir/reports", {"AccessionNumber": "unknown", "PatientID": "X", "Text": "Cyst."})
    pacs.settled()

    page.goto(f"{pacs.url}/cbir/app/?Instance={query}")
    tally, cards = page.locator("#differential"), page.locator("#results[aria-busy=false] .card")
    tiles = tally.locator("li")
    expect(tiles.first).to_contain_text("Reported normal3 casesBy chance: about 3")
    expect(tiles).to_have_count(4)
    expect(tally).to_contain_text("Chance explains these counts")

    tally.get_by_role("button", name="Two side by side").click()
    dialog = page.locator("#side-by-side")
    dialog.get_by_label("First diagnosis").select_option("Glioma")
    dialog.get_by_label("Second diagnosis").select_option("Meningioma")
    expect(dialog.locator(".both button")).to_have_attribute("data-instance", both)
    expect(dialog.locator(".cases button")).to_have_count(3)
    dialog.get_by_role("button", name="Close", exact=True).click()

    tally.get_by_role("button", name="Reported normal").click()
    expect(cards).to_contain_text(["Reported normal"] * 3)
    expect(cards).to_have_count(3)
    page.locator(f".card[data-instance='{normals[0]}'] .open").click()
    page.get_by_role("button", name="Record a diagnosis").click()
    page.locator("#report").get_by_label("Labels").fill("Abscess")
    page.locator("#report").get_by_role("button", name="Save").click()
    expect(tally).to_contain_text("Abscess1 case")
    expect(tally).to_contain_text("Reported normal2 cases")

    page.get_by_role("button", name="Status").click()
    expect(page.locator("#reports")).to_contain_text("names no study in this archive")
