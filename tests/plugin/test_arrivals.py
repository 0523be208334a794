"""However an image reaches Orthanc, it becomes searchable."""

import os
import subprocess

import numpy as np
import pytest
from pydicom import uid

from tests.pacs import VERSIONS, every_version
from tests.pixels.build import encode
from tests.scenes import MOTIFS, picture, scene, upload
from tests.shared import shared


def test_a_localiser_or_an_image_for_processing_is_neither_indexed_nor_a_query(pacs):
    for name, reason in ("localiser_loc", "Localisers"), ("for_processing", "for processing"):
        content = shared(f"dicom/awkward/{name}.dcm").read_bytes()
        stored = pacs.store(content)
        early = pacs.http.get(f"/studies/{stored['ParentStudy']}/similar")
        pacs.settled()
        state = pacs.get(f"/instances/{stored['ID']}/cbir")
        assert state["State"] == "Skipped" and reason in state["Reason"]
        late = pacs.http.get(f"/instances/{stored['ID']}/similar")
        uploaded = pacs.http.post("/cbir/search", json={"Like": [upload(content)]})
        for refused in early, late, uploaded:
            assert refused.status_code == 422 and reason in refused.json()["Message"]


def test_real_series_sent_by_c_store_find_the_other_chest_patients(pacs):
    folder = shared("dicom/series")
    files = sorted(path for path in folder.glob("*/*"))
    command = ["storescu", "127.0.0.1", str(pacs.dicom_port), *files]
    subprocess.run(command, check=True, env={**os.environ, "TCP_NODELAY": "1"})
    assert pacs.settled()["Indexed"] + pacs.status()["Skipped"] == len(files)

    chests = [pacs.store(sorted(folder.glob(f"chest-ct-{n}/*"))[8].read_bytes()) for n in (1, 2, 3)]
    pacs.settled()
    for chest in chests:
        others = {other["ParentStudy"] for other in chests if other is not chest}
        for example in {"Instance": chest["ID"]}, {"Study": chest["ParentStudy"]}:
            found = pacs.found(example, Filter={"Modality": "*"})
            assert (set(found[:2]), len(found)) == (others, 4)


@every_version
def test_stow_rs(pacs):
    body = b"--x\r\nContent-Type: application/dicom\r\n\r\n" + encode(scene()) + b"\r\n--x--\r\n"
    kind = 'multipart/related; type="application/dicom"; boundary=x'
    pacs.http.post(
        "/dicom-web/studies", content=body, headers={"Content-Type": kind}
    ).raise_for_status()
    assert pacs.settled()["Indexed"] == 1


@pytest.mark.parametrize("version", VERSIONS)
def test_an_archive_older_than_the_plugin_is_indexed_even_without_its_log(launch, version):
    pacs = launch(version, PythonScript=None)
    stored = [pacs.store(scene(motif)) for motif in MOTIFS * 2]
    pacs.delete("/changes")
    del pacs.settings["PythonScript"]
    assert pacs.restart().settled()["Indexed"] == 8
    assert pacs.found({"Instance": stored[0]["ID"]})[0] == stored[4]["ParentStudy"]


@pytest.mark.filterwarnings("ignore::UserWarning")
@every_version
def test_what_cannot_be_read_is_recorded_and_holds_up_nothing(pacs):
    cut_short = scene()
    cut_short.PixelData = cut_short.PixelData[:100]
    awkward = [
        (cut_short, "Failed", "pixel data"),
        (scene(pixels=np.zeros((64, 64), np.uint8)), "Skipped", "blank"),
        (
            scene(
                SOPClassUID=uid.CTImageStorage,
                Modality="CT",
                ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"],
            ),
            "Skipped",
            "locali",
        ),
    ]
    stored = [pacs.store(source)["ID"] for source, _, _ in awkward]
    good = pacs.store(scene(BodyPartExamined="X" * 600))["ID"]
    status = pacs.settled()
    assert (status["Indexed"], status["Skipped"], status["Failed"]) == (1, 2, 1)
    assert pacs.get(f"/instances/{good}/cbir") == {
        "State": "Indexed",
        "Reason": None,
        "Frames": [0],
    }
    for instance, (_, state, reason) in zip(stored, awkward, strict=True):
        recorded = pacs.get(f"/instances/{instance}/cbir")
        assert recorded["State"] == state and reason in recorded["Reason"].lower()
        refused = pacs.http.get(f"/instances/{instance}/similar")
        assert refused.status_code == 422 and recorded["Reason"] in refused.json()["Message"]

    first = pacs.get("/cbir/admin/problems", limit=2)
    rest = pacs.get("/cbir/admin/problems", since=first["Next"])
    assert [item["State"] for item in first["Items"]] == ["Failed", "Skipped"]
    assert {item["Instance"] for item in first["Items"] + rest["Items"]} == set(stored)
    assert rest["Next"] is None


def test_a_volume_is_found_by_frame_and_a_loop_by_a_sample(pacs):
    frames = np.stack(
        [picture(MOTIFS[number % 3], number) for number in range(19)] + [picture("bricks")]
    )
    volume = pacs.store(scene(pixels=frames, Modality="MR", SOPClassUID=uid.EnhancedMRImageStorage))
    loop = pacs.store(
        scene(pixels=frames, Modality="US", SOPClassUID=uid.UltrasoundMultiFrameImageStorage)
    )
    query = pacs.store(scene("bricks", Modality="MR"))
    pacs.settled()
    [hit] = pacs.search({"Instance": query["ID"]}, Level="Instance")["Results"]
    assert (hit["Instance"], hit["Frame"]) == (volume["ID"], 19)
    sampled = pacs.get(f"/instances/{loop['ID']}/cbir")["Frames"]
    assert len(sampled) == 8
    unsampled = min(set(range(20)) - set(sampled))
    answer = pacs.search({"Instance": loop["ID"], "Frame": unsampled})
    assert [image["Frame"] for image in answer["Query"]["Like"][0]["Images"]] == [unsampled]
