"""Learning shapes the order only where it should, says so, and can be left out."""

import pytest
from playwright.sync_api import expect

from tests.pacs import Pacs
from tests.scenes import picture, scene, upload


@pytest.fixture(scope="module")
def site(tmp_path_factory, weights):
    """Radiographs with a model in force, some CT without, and the CT's answers before learning."""
    with Pacs(tmp_path_factory.mktemp("ranking"), Cbir={"LearnMinutes": None}) as pacs:
        rows, radiographs = [], []
        for number in range(48):
            # The label is in a corner, and what fills the rest says nothing of it.
            pixels, sign = picture(["rings", "blobs"][number % 2], number), number // 2 % 2
            pixels[:40, :40] = picture(["stripes", "bricks"][sign], number)[:40, :40]
            radiographs.append(pacs.store(source := scene(pixels=pixels))["ID"])
            rows.append({"StudyInstanceUID": source.StudyInstanceUID, "Labels": [f"sign {sign}"]})
        ct = [pacs.store(scene("bricks", seed, Modality="CT"))["ID"] for seed in range(3)]
        pacs.settled()
        pacs.post("/cbir/diagnoses", {"Rows": rows})
        pacs.settled()
        before = answers_of_strangers(pacs, ct[0]), pacs.search({"Instance": radiographs[0]})
        assert pacs.post("/cbir/admin/learn")["InForce"]
        yield pacs, radiographs[0], ct[0], before


def answers_of_strangers(pacs, ct):
    return [
        pacs.search({"Instance": ct}),
        pacs.search({"Instance": ct}, Filter={"Modality": "*"}),
        pacs.search({"Instance": ct}, Filter={"Modality": "DX"}),
        pacs.search(upload(picture("bricks", 9))),
    ]


def instances(answer):
    return [result["Instance"] for result in answer["Results"]]


def test_the_answer_says_what_shaped_it(site):
    pacs, radiograph, ct, (strangers, unlearnt) = site
    assert answers_of_strangers(pacs, ct) == strangers
    assert {answer["Ranking"] for answer in [*strangers, unlearnt]} == {"Looks"}

    route = f"/instances/{radiograph}/similar"
    assert pacs.get(route, ranking="looks")["Results"] == unlearnt["Results"]
    assert pacs.get(route, ranking="Learnt")["Ranking"] == "Learnt"
    assert pacs.http.get(route, params={"ranking": "best"}).status_code == 400
    balanced = pacs.get(route)
    assert balanced["Ranking"] == "Balanced" and instances(balanced) != instances(unlearnt)
    pages = [pacs.search({"Instance": radiograph}, Offset=at, Limit=7) for at in (0, 7, 14)]
    assert [each for page in pages for each in instances(page)][:20] == instances(balanced)


def test_the_page_says_when_learning_shaped_the_order_and_offers_looks_alone(site, page):
    pacs, radiograph, ct, (_, unlearnt) = site

    def expect_order(answer):
        for place, instance in enumerate(instances(answer)):
            expect(page.locator(".card").nth(place)).to_have_attribute("data-instance", instance)

    notices = page.locator("#notices")
    page.goto(f"{pacs.url}/cbir/app/?Instance={radiograph}")
    expect(notices).to_contain_text("shaped the order")
    expect_order(pacs.search({"Instance": radiograph}))
    page.get_by_role("button", name="Order by looks alone").click()
    expect_order(unlearnt)
    assert "Ranking=Looks" in page.url
    page.reload()
    expect(notices).to_contain_text("Ordered by looks alone")
    expect_order(unlearnt)
    page.get_by_role("button", name="Use learning").click()
    expect(notices).to_contain_text("shaped the order")

    page.goto(f"{pacs.url}/cbir/app/?Instance={ct}")
    expect(page.locator(".card")).to_have_count(2)
    expect(notices).not_to_contain_text("order")
