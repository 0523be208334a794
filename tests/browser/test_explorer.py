"""The button in Orthanc Explorer."""

import pytest
from playwright.sync_api import expect

from tests.scenes import MOTIFS, scene


@pytest.mark.parametrize("behind_proxy", [False, True])
def test_the_button_shows_the_right_thumbnails(pacs, page, proxied, behind_proxy):
    pairs = [(pacs.store(scene(motif)), pacs.store(scene(motif))) for motif in MOTIFS]
    pacs.settled()
    root = proxied(pacs) if behind_proxy else pacs.url
    views = [("study", "ParentStudy"), ("series", "ParentSeries"), ("instance", "ID")]
    for (view, key), (query, alike) in zip(views, pairs, strict=False):
        # Another patient first, since Explorer reuses its pages.
        page.goto(f"{root}/app/explorer.html#{view}?uuid={pairs[3][0][key]}")
        button = page.locator(f"#{view}").get_by_text("Find similar cases")
        expect(button).to_be_visible()
        page.goto(f"{root}/app/explorer.html#{view}?uuid={query[key]}")
        page.wait_for_function(f"$.mobile.pageData.uuid === '{query[key]}'")
        button.click()

        thumbnails = page.locator("#results img")
        expect(thumbnails).to_have_count(7)
        expect(thumbnails.first).to_have_js_property("naturalWidth", 128)
        assert thumbnails.first.get_attribute("src").startswith(f"{root}/instances/{alike['ID']}/")
        assert query["ID"] in page.locator("#query").get_attribute("src")
        thumbnails.first.click()
        expect(page).to_have_url(f"{root}/app/explorer.html#instance?uuid={alike['ID']}")


def test_a_ris_opens_the_page_by_accession_number(pacs, page):
    pacs.store(scene(AccessionNumber="A 17"))
    pacs.store(scene(StudyDescription="<img src=x onerror=alert(1)>"))
    pacs.settled()
    page.expected_statuses = {404}  # the styles, until the missing slash has been added
    page.goto(f"{pacs.url}/cbir/app?AccessionNumber=A+17")
    expect(page.locator("#results")).to_contain_text("<img src=x onerror=alert(1)>")
