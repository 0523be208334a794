"""Orthanc carries on, and indexing resumes by itself."""

import os
import resource
import subprocess
import time

import numpy as np
import pytest
from pydicom import uid
from safetensors.numpy import save_file

from tests.pacs import VERSIONS, eventually, is_running
from tests.pixels.build import compressed
from tests.plugin.chaos import assert_index_equals_archive
from tests.scenes import picture, scene, upload


@pytest.mark.parametrize("version", VERSIONS)
def test_a_reset_and_a_kill_leave_no_process_behind(launch, version):
    pacs = launch(version)
    for _ in range(2):
        pacs.store(scene())
        pacs.settled()
        before = pacs.children()
        assert len(before) >= 3
        pacs.reset()
        eventually(lambda before=before: not any(map(is_running, before)), 15)
    pacs.store(scene())
    assert_index_equals_archive(pacs)
    before = pacs.children()
    for child in before:
        child.suspend()
    pacs.kill()
    eventually(lambda: not any(map(is_running, before)), 5)


def test_a_hung_decoder_is_replaced_and_a_poisonous_file_set_aside(launch):
    pacs = launch(Cbir={"DecodeSeconds": 0.2})
    pacs.store(scene())
    pacs.settled()
    [hung] = pacs.children("decoder")
    hung.suspend()
    pacs.store(scene())
    assert pacs.settled()["Indexed"] == 2 and not is_running(hung)

    noise = np.random.default_rng(0).integers(0, 4096, (6000, 6000), np.uint16)
    slow = pacs.store(compressed(scene(pixels=noise), uid.JPEGLSLossless))["ID"]
    pacs.store(scene())
    assert (pacs.settled()["Indexed"], pacs.status()["Failed"]) == (3, 1)
    assert "within 0.2 seconds" in pacs.get(f"/instances/{slow}/cbir")["Reason"]

    del pacs.settings["Cbir"]["DecodeSeconds"]
    assert pacs.restart().settled()["Failed"] == 1
    pacs.post("/cbir/admin/retry")
    assert pacs.settled()["Indexed"] == 4


def test_a_file_that_storage_withholds_is_tried_until_it_comes(launch):
    pacs = launch(MaximumStorageCacheSize=0)
    eventually(lambda: pacs.post("/cbir/admin/pause"))
    instance = pacs.store(scene())["ID"]
    name = pacs.get(f"/instances/{instance}")["FileUuid"]
    file = pacs.folder / "storage" / name[:2] / name[2:4] / name
    away = file.rename(file.with_suffix(".away"))
    pacs.post("/cbir/admin/resume")
    assert pacs.settled()["Failed"] == 1
    assert "cannot read the file" in pacs.get(f"/instances/{instance}/cbir")["Reason"]
    away.rename(file)
    eventually(lambda: pacs.status()["Indexed"] == 1)

    # Nor does a rebuild that cannot read the files replace the index that has them.
    file.rename(away)
    pacs.post("/cbir/admin/reindex")
    eventually(lambda: (pacs.status()["Rebuild"] or {})["Failed"] == 1)
    time.sleep(1)
    assert pacs.status()["Indexed"] == 1


def test_failing_writes(launch):
    pacs = launch()
    first, second = pacs.store(scene()), pacs.store(scene())
    pacs.settled()
    [engine] = pacs.children("engine")
    engine.rlimit(resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    pacs.store(scene())
    pacs.delete(f"/instances/{second['ID']}")
    eventually(lambda: "index cannot be used" in (pacs.status()["Problem"] or ""))
    assert pacs.status()["Pending"] > 0
    assert pacs.found(upload(picture("rings"))) == [first["ParentStudy"]]
    engine.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert_index_equals_archive(pacs)


def test_a_full_disk(launch, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=20m", "none", disk]).returncode:
        pytest.skip("needs the right to mount a small file system")
    try:
        pacs = launch(Cbir={"DataDirectory": str(disk / "cbir")})
        pacs.store(scene())
        pacs.settled()
        with (disk / "filler").open("wb") as filler:
            room = os.statvfs(disk)
            os.posix_fallocate(filler.fileno(), 0, room.f_bavail * room.f_frsize)
        pacs.store_all([scene() for _ in range(5)])
        assert eventually(lambda: pacs.status()["Problem"])
        assert len(pacs.found(upload(picture("rings")))) == 1
        (disk / "filler").unlink()
        assert_index_equals_archive(pacs)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_missing_weights(launch, tmp_path, weights):
    pacs = launch(Cbir={"Weights": str(tmp_path)})
    instance = pacs.store(scene())["ID"]
    eventually(lambda: "weights are missing" in (pacs.status()["Problem"] or ""))
    assert not pacs.status()["Ready"]
    refused = pacs.http.get(f"/instances/{instance}/similar")
    assert refused.status_code == 503 and "weights are missing" in refused.json()["Message"]
    save_file(weights, tmp_path / "model.safetensors")
    assert pacs.settled()["Indexed"] == 1


def test_bad_settings_are_named_and_orthanc_carries_on(launch):
    pacs = launch(Cbir={"Threds": 2, "Exclude": [{"Modalty": "US"}], "Runtime": 8})
    for cause, mended in [
        ("Cbir.Threds; did you mean Threads?", {"Python": "/no/such/python"}),
        ("Check Cbir.Python", {"Python": "/bin/false"}),
        ("ended with status 1", {}),
    ]:
        pacs.store(scene())
        refused = eventually(lambda c=cause: c in (r := pacs.http.get("/cbir/status")).text and r)
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "2")
        assert cause in pacs.log
        pacs.settings["Cbir"] = mended
        pacs.configure()
        pacs.reset()
        assert cause not in pacs.http.get("/cbir/status").text
    assert "Cbir.Exclude.0.Modalty" in pacs.log and "Cbir.Runtime" in pacs.log
    assert pacs.settled()["Indexed"] == 3
