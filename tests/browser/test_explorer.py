"""The button in Orthanc Explorer."""

from playwright.sync_api import expect

from tests.pacs import every_version
from tests.scenes import MOTIFS, scene


@every_version
def test_the_button_shows_the_right_thumbnails_also_behind_a_proxy(pacs, page, proxied):
    pairs = [(pacs.store(scene(motif)), pacs.store(scene(motif))) for motif in MOTIFS]
    pacs.settled()
    roots = [pacs.url, proxied(pacs), pacs.url]
    fetched = []
    page.on("response", lambda response: response.ok and fetched.append(response.url))
    views = [("study", "ParentStudy"), ("series", "ParentSeries"), ("instance", "ID")]
    for root, (view, key), (query, alike) in zip(roots, views, pairs, strict=False):
        # Another patient first, since Explorer reuses its pages.
        page.goto(f"{root}/app/explorer.html#{view}?uuid={pairs[3][0][key]}")
        button = page.locator(f"#{view}").get_by_text("Find similar cases")
        expect(button).to_be_visible()
        page.goto(f"{root}/app/explorer.html#{view}?uuid={query[key]}")
        page.wait_for_function(f"$.mobile.pageData.uuid === '{query[key]}'")
        button.click()

        cards = page.locator(".card")
        expect(cards).to_have_count(7)
        expect(cards.first).to_have_attribute("data-instance", alike["ID"])
        expect(cards.first.locator("img")).to_have_js_property("naturalWidth", 128)
        expect(page.locator("#query .picture")).to_be_visible()
        assert f"{root}/instances/{alike['ID']}/cbir/thumbnail?frame=0" in fetched
        assert f"{root}/instances/{query['ID']}/cbir/values?frame=0" in fetched
        cards.first.locator("img").click()
        expect(page.get_by_role("link", name="Explorer")).to_have_attribute(
            "href", f"{root}/app/explorer.html#instance?uuid={alike['ID']}"
        )


def test_a_ris_opens_the_page_by_accession_number(pacs, page):
    pacs.store(scene(AccessionNumber="A 17"))
    pacs.store(scene(StudyDescription="<img src=x onerror=alert(1)>"))
    pacs.settled()
    page.goto(f"{pacs.url}/cbir/app?AccessionNumber=A+17")
    expect(page.locator("#results")).to_contain_text("<img src=x onerror=alert(1)>")
