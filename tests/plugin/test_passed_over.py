"""A slice that was passed over serves in every way but as a hit."""

import numpy as np

from tests import annotations as build
from tests.key_objects import key_object_note
from tests.pacs import eventually
from tests.scenes import picture


def test_slices_that_are_passed_over_can_ask_be_marked_and_be_shown(pacs):
    sources = build.slices(pictures=[picture("blobs", seed) for seed in range(15)])
    for place, source in enumerate(sources):
        source.ImagePositionPatient = [0, 0, 0.625 * place - 1.25]
    stored = [pacs.store(source) for source in sources]
    study, ids = stored[0]["ParentStudy"], [each["ID"] for each in stored]
    other = pacs.store(build.slices(pictures=[picture("blobs", 20)], PatientID="P2")[0])
    status = pacs.settled()
    assert (status["Indexed"], status["Skipped"]) == (16, 0) and status["PassedOver"] in (11, 12)
    assert pacs.get(f"/studies/{study}/cbir")["PassedOver"] == status["PassedOver"]
    assert not pacs.get("/cbir/admin/problems")["Items"]
    states = [pacs.get(f"/instances/{each}/cbir") for each in ids]
    saved, outlined, flagged, *_ = np.flatnonzero([not each["Frames"] for each in states])
    assert states[saved]["State"] == "Indexed" and "Passed over" in states[saved]["Reason"]

    region = [0.3, 0.3, 0.3, 0.3]
    for example in {"Instance": ids[saved]}, {"Instance": ids[saved], "Region": region}:
        assert pacs.found(example) == [other["ParentStudy"]]

    pacs.post("/cbir/findings", {"Instance": ids[saved], "Region": region, "Labels": ["cyst"]})
    circle = build.graphic("CIRCLE", [(28, 92), (40, 92)])
    pacs.store(build.presentation_state([sources[outlined]], circle))
    pacs.store(key_object_note([sources[flagged]]))
    assert pacs.settled()["Findings"]["Indexed"] == 2
    shown = {(x["Shows"], x["Instance"]) for x in pacs.get(f"/studies/{study}/cbir/key-images")}
    marked = {("Finding", ids[saved]), ("Finding", ids[outlined])}
    assert shown == marked | {("KeyImage", ids[flagged])}
    asking = {"Instance": other["ID"], "Region": region}
    [hit] = pacs.found(asking, field="Instance", Filter={"Marked": True})
    assert hit in (ids[saved], ids[outlined])

    for instance, state in zip(ids, states, strict=True):
        if state["Frames"]:
            pacs.delete(f"/instances/{instance}")
    pacs.settled()
    assert eventually(lambda: pacs.found({"Instance": other["ID"]})) == [study]
