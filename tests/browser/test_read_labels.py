"""What a report affirms shows as a label of another kind, until an administrator excludes it."""

from playwright.sync_api import expect

from tests.scenes import scene


def test_a_read_label_is_marked_filters_and_can_be_excluded(pacs, page):
    query = pacs.store(scene("rings", 0))["ID"]
    pacs.store(source := scene("rings", 1))
    text = "Findings: Sinusitis. No glioma. Possible aneurysm.\nImpression: Meningioma."
    pacs.post("/cbir/reports", {"StudyInstanceUID": source.StudyInstanceUID, "Text": text})
    pacs.settled()

    def found(label):
        return pacs.search({"Instance": query}, Filter={"Labels": [label]})["Results"]

    [result] = found("sinusitis")
    assert result["Diagnosis"]["ReadLabels"] == ["Meningioma", "Sinusitis"]
    assert not (result["Diagnosis"]["Labels"] or found("Glioma") or found("Aneurysm"))
    page.goto(f"{pacs.url}/cbir/app/?Instance={query}")
    expect(page.locator(".card .read")).to_have_text("From the report: Meningioma · Sinusitis")
    page.get_by_role("button", name="Status").click()
    try:
        with page.expect_response("**/admin/read-labels"):
            page.get_by_role("checkbox", name="Sinusitis").uncheck()
        assert not found("Sinusitis") and pacs.status()["PendingText"] == 0
        assert found("Meningioma")[0]["Diagnosis"]["ReadLabels"] == ["Meningioma"]
    finally:
        assert pacs.post("/cbir/admin/read-labels", {"Include": ["SINUSITIS"]})["Excluded"] == []
    assert found("Sinusitis")
