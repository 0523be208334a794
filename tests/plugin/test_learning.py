"""What was learnt follows the index."""

from tests.pacs import eventually
from tests.scenes import picture, scene


def test_labels_count_once_their_images_are_indexed_and_a_new_index_learns_again(launch):
    pacs = launch(Cbir={"LearnMinutes": None})
    eventually(lambda: pacs.post("/cbir/admin/pause"))
    rows = []
    for number in range(48):
        # The label is in a corner, and what fills the rest says nothing of it.
        pixels, sign = picture(["rings", "blobs"][number % 2], number), number // 2 % 2
        pixels[:40, :40] = picture(["stripes", "bricks"][sign], number)[:40, :40]
        pacs.store(source := scene(pixels=pixels))
        rows.append({"StudyInstanceUID": source.StudyInstanceUID, "Labels": [f"sign {sign}"]})
    pacs.post("/cbir/diagnoses", {"Rows": rows})
    assert pacs.post("/cbir/admin/learn")["Labels"] == 0
    pacs.post("/cbir/admin/resume")
    pacs.settled()
    learnt = pacs.post("/cbir/admin/learn")
    assert (learnt["Labels"], learnt["InForce"]) == (48, True)

    pacs.post("/cbir/admin/reindex")
    eventually(lambda: not pacs.status()["Rebuild"])
    eventually(lambda: pacs.get("/cbir/admin/learning")["InForce"])
