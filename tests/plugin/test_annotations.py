"""The archive's own annotations become findings that are found."""

import os
import subprocess

import cv2
import numpy as np
import pytest

from tests import annotations as build
from tests.pacs import eventually
from tests.pixels.build import encode
from tests.scenes import picture

SIDE = 24


def with_lesion(seed, left, top):
    pixels = cv2.GaussianBlur(picture("blobs", seed), (0, 0), 3) // 2
    pixels[top : top + SIDE, left : left + SIDE] = picture("rings", 0)[40:88:2, 40:88:2]
    return build.slices(pictures=[pixels], PatientID=f"annotated-{seed}")


def test_annotations_sent_by_c_store_become_findings_that_are_found(pacs, tmp_path):
    corners = (16, 80), (80, 24), (48, 48)
    images = [with_lesion(seed, *corner) for seed, corner in enumerate(corners)]
    circle = build.graphic("CIRCLE", [(28, 92), (40, 92)])
    outline = build.region("POLYLINE", build.square(80, 24, SIDE), images[1][0])
    mask = np.zeros((1, 128, 128), np.uint8)
    mask[0, 48:72, 48:72] = 1
    sources = [
        build.presentation_state(images[0], circle, build.note("Cyst of Mr Secret", 42, 92)),
        build.report(images[1], build.planar_group(outline)),
        build.segmentation(images[2], mask),
    ]
    files = []
    for source in sources[0], *(image for [image] in images), *sources[1:]:
        files.append(tmp_path / f"{len(files)}.dcm")
        files[-1].write_bytes(encode(source))
    command = ["storescu", "--required", "127.0.0.1", str(pacs.dicom_port), *files]
    subprocess.run(command, check=True, env={**os.environ, "TCP_NODELAY": "1"})
    query = pacs.store(with_lesion(9, 88, 88)[0])["ID"]
    status = pacs.settled()
    assert (status["Indexed"], status["Skipped"], status["Failed"]) == (4, 3, 0)

    def found():
        example = {"Instance": query, "Region": [88 / 128, 88 / 128, SIDE / 128, SIDE / 128]}
        results = pacs.search(example, Filter={"Marked": True})["Results"]
        return sorted(results, key=lambda result: result["Region"][0])

    results = found()
    for result, corner in zip(results, sorted(corners), strict=True):
        assert result["Region"] == pytest.approx(np.array([*corner, SIDE, SIDE]) / 128, abs=0.002)
    assert [result["FindingNote"]["Labels"] for result in results] == [[], ["Nodule"], ["Nodule"]]
    assert "Cyst" in str(results[0]) and "Secret" not in str(results[0])
    assert pacs.found(Text="cyst") == [results[0]["Study"]]
    identifiers = [result["Finding"] for result in results]

    pacs.post("/cbir/admin/reindex")
    eventually(lambda: pacs.status()["Rebuild"] is None)
    pacs.settled()
    assert [result["Finding"] for result in found()] == identifiers

    route = f"/cbir/findings/{identifiers[0]}"
    assert pacs.http.delete(route).status_code == 409
    pacs.delete(f"/instances/{pacs.get(route)['Source']}")
    eventually(lambda: pacs.http.get(route).status_code == 404)
    assert [result["Finding"] for result in found()] == identifiers[1:]
