"""What was learnt follows the index."""

import json
import tarfile

from tests.pacs import Pacs, eventually
from tests.scenes import picture, scene
from tests.shared import shared

SIGNS = "Pneumothorax", "Cardiomegaly"


def test_labels_count_once_their_images_are_indexed_and_a_new_index_learns_again(launch):
    pacs = launch(Cbir={"LearnMinutes": None})
    eventually(lambda: pacs.post("/cbir/admin/pause"))
    rows, images = [], []
    for number in range(48):
        # The label is in a corner, and what fills the rest says nothing of it.
        pixels, sign = picture(["rings", "blobs"][number % 2], number), number // 2 % 2
        pixels[:40, :40] = picture(["stripes", "bricks"][sign], number)[:40, :40]
        images.append(pacs.store(source := scene(pixels=pixels))["ID"])
        rows.append({"StudyInstanceUID": source.StudyInstanceUID, "Labels": [SIGNS[sign]]})
    # People label a third. The others have only a report, which denies the other sign.
    pacs.post("/cbir/diagnoses", {"Rows": rows[::3]})
    reports = [
        {"StudyInstanceUID": row["StudyInstanceUID"], "Text": f"No {other}. {own} is present."}
        for row in rows[1::3] + rows[2::3]
        for own, other in (SIGNS, SIGNS[::-1])
        if own in row["Labels"]
    ]
    pacs.post("/cbir/reports", reports)
    assert pacs.post("/cbir/admin/learn")["Labels"] == 0
    pacs.post("/cbir/admin/resume")
    pacs.settled()
    learnt = pacs.post("/cbir/admin/learn")
    assert (learnt["Labels"], learnt["InForce"]) == (48, True)

    # Half of the findings have labels of their own, and the others take their study's.
    for number, image in enumerate(images[:20]):
        labels = rows[number]["Labels"] if number % 2 else []
        finding = {"Instance": image, "Region": [0, 0, 0.31, 0.31], "Labels": labels}
        query = {"Finding": pacs.post("/cbir/findings", finding)["ID"]}
    pacs.post("/cbir/admin/reindex")
    status = eventually(lambda: not (status := pacs.status())["Rebuild"] and status)
    assert status["Findings"]["Indexed"] == 20
    eventually(lambda: pacs.get("/cbir/admin/learning")["InForce"])
    [of_findings] = eventually(lambda: pacs.get("/cbir/admin/learning")["Findings"])
    assert (of_findings["Studies"], of_findings["InForce"]) == (20, True), of_findings
    assert pacs.search(query, Filter={"Marked": True})["Ranking"] == "Balanced"
    pacs.post("/cbir/admin/read-labels", {"Exclude": SIGNS})
    eventually(lambda: pacs.get("/cbir/admin/learning")["Modalities"][0]["Studies"] == 16)
    assert not pacs.post("/cbir/admin/unlearn")["InForce"]
    assert pacs.search(query, Filter={"Marked": True})["Ranking"] == "Looks"


def test_a_model_of_the_first_release_is_learnt_again(tmp_path, weights):
    with tarfile.open(shared("released/format-1.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    case = json.loads(shared("released/format-1.json").read_text())[0]
    with Pacs(tmp_path, "1.10", Cbir={"LearnMinutes": None}) as pacs:
        [report] = eventually(
            lambda: [m for m in pacs.get("/cbir/admin/learning")["Modalities"] if m["Balanced"]]
        )
        assert report["InForce"]
        assert report["Balanced"]["RightLabelAbsent"] <= report["Before"]["RightLabelAbsent"]
        assert pacs.get(f"/instances/{case['Instance']}/similar")["Ranking"] == "Balanced"
