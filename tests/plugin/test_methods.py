"""Each method serves indexing and search, and takes over from the last without a gap."""

import sys

import pytest

from cbir_core.features.weights import DINOV2
from tests.pacs import eventually
from tests.scenes import MOTIFS, picture, scene, series, upload

WITHOUT_TIMM = f"""#!{sys.executable} -I
import runpy, sys
sys.modules["timm"] = None
runpy.run_module(sys.argv[-1], run_name="__main__")
"""
"""A Python for the engine that lacks the extra `dinov2`."""


@pytest.mark.timeout(600)
def test_changing_the_method(launch, tmp_path):
    DINOV2.load(None)
    pacs = launch()
    stored = [pacs.store(scene(pixels=picture(m, seed)[:48])) for seed in range(2) for m in MOTIFS]
    pacs.settled()
    query = {"Instance": stored[0]["ID"]}
    previous = "vgg16-fft"
    for method, more in [
        ("vgg16-dinov2", {}),
        ("vgg16-fft-paper", {"NullThreshold": 0.5, "CodeBits": 64}),
        ("fisher-pq", {}),
    ]:
        pacs.post("/cbir/admin/pause")
        pacs.settings["Cbir"] = {"Method": method, **more}
        pacs.kill()
        pacs.start()
        eventually(lambda m=method: (pacs.status()["Rebuild"] or {})["Method"] == m)
        assert pacs.search(query)["Method"] == previous
        pacs.post("/cbir/admin/resume")
        eventually(lambda m=method: pacs.search(query)["Method"] == m, 300)
        assert pacs.settled()["Indexed"] == 8
        assert pacs.found(query)[0] == stored[4]["ParentStudy"]
        [same] = pacs.search(upload(picture("bricks", 0)[:48]), Limit=1)["Results"]
        assert same["Similarity"] == pytest.approx(1, abs=0.002)
        assert len(pacs.found(query | {"Region": [0.2, 0.1, 0.6, 0.8]})) == 7
        previous = method
        if method == "vgg16-dinov2":
            check_that_a_missing_extra_keeps_the_index(pacs, query, tmp_path)

    pacs.kill()
    pacs.start().settled()
    assert (pacs.search(query)["Method"], pacs.status()["Rebuild"]) == ("fisher-pq", None)


def check_that_a_missing_extra_keeps_the_index(pacs, query, folder):
    found, generations = pacs.found(query), list(pacs.data.glob("index/generation-*"))
    (python := folder / "python").write_text(WITHOUT_TIMM)
    python.chmod(0o700)
    for named in {"Method": "vgg16-dinov2"}, {}:
        pacs.settings["Cbir"] = {"Python": str(python), **named}
        pacs.kill()
        pacs.start()
        eventually(lambda: ".[dinov2]" in (pacs.status()["Problem"] or ""))
        status = pacs.status()
        assert (status["Method"], status["Rebuild"]) == ("vgg16-dinov2", None)
        assert pacs.found(query) == found
        assert list(pacs.data.glob("index/generation-*")) == generations


def test_regions_and_feedback(pacs):
    def planted(finding, x, seed):
        image = picture("blobs", seed, 224)
        image[80:150, x : x + 70] = picture(finding, seed)[29:99, 29:99]
        return image

    query = {"Instance": pacs.store(scene(pixels=planted("bricks", 0, 1)))["ID"]}
    same_looks = pacs.store(scene(pixels=planted("stripes", 0, 1)))["ID"]
    same_finding = pacs.store(scene(pixels=planted("bricks", 150, 2)))["ID"]
    pacs.settled()
    first, second = pacs.search(query | {"Region": [0, 0.36, 0.31, 0.31]})["Results"]
    assert (first["Instance"], second["Instance"]) == (same_finding, same_looks)
    assert first["Region"][0] > 0.5

    pacs.empty()
    query = upload(picture("rings") // 2 + picture("bricks") // 2)
    kinds = {}
    for motif in "rings", "bricks":
        for seed in range(3):
            kinds[pacs.store_all(series([picture(motif, seed)], PatientID=motif))["ID"]] = motif
    pacs.settled()
    rings, bricks = ({"Instance": i} for i in list(kinds)[::3])
    for liked, disliked, wanted in (rings, bricks, "rings"), (bricks, rings, "bricks"):
        found = pacs.found(query, liked | {"Feedback": True}, Unlike=[disliked], field="Instance")
        assert [kinds[instance] == wanted for instance in found] == [True, True, False, False]
