"""Odd files and odd requests get answers, and never take anything down."""

import io
import random
import resource
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import PIL.Image
import pydicom
import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from pydicom import uid

from tests.pixels.build import compressed, encode, picture_file
from tests.scenes import picture, scene, upload
from tests.shared import shared

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_no_request_that_fits_or_breaks_the_description_fails(launch):
    pacs = launch()  # What it writes would outlast the emptying of a shared one.
    known = pacs.store(scene())
    pacs.store(scene())
    pacs.settled()
    schema = schemathesis.openapi.from_url(f"{pacs.url}/cbir/openapi.json")
    own_ids = {"instances": "ID", "series": "ParentSeries", "studies": "ParentStudy"}
    statuses = Counter()
    for operation in (result.ok() for result in schema.get_all_operations()):
        for mode in schemathesis.GenerationMode:
            if not (operation.body or operation.path_parameters or operation.query):
                continue

            @settings(
                max_examples=60 if operation.body and operation.path != "/cbir/reports" else 12,
                suppress_health_check=list(HealthCheck),
            )
            @given(operation.as_strategy(generation_mode=mode))
            def call(case):
                # Made-up identifiers alone would never get past the first check.
                if statuses.total() % 2:
                    if key := own_ids.get(case.path.split("/")[1]):
                        case.path_parameters["id"] = known[key]
                    elif isinstance(case.body, dict) and "Like" in case.body:
                        case.body["Like"] = [{"Instance": known["ID"]}]
                response = case.call(base_url=pacs.url, headers={"Connection": "close"})
                statuses[response.status_code] += 1
                assert response.status_code < 500, response.text
                if response.status_code == 200 and "thumbnail" not in case.path:
                    case.operation.validate_response(response)

            call()
    assert statuses[200] > 20 and statuses[400] > 20


def corruptions(count):
    grey, chance = picture("blobs", side=64), random.Random(0)
    syntaxes = [uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.RLELossless]
    frames = np.stack([grey.astype(np.uint16) * 9] * 3)
    dicom = [scene(pixels=grey), scene(pixels=frames)]
    dicom += [compressed(scene(pixels=frames), syntax) for syntax in syntaxes]
    sound = [encode(source) for source in dicom]
    sound.append(Path(pydicom.data.get_testdata_file("SC_rgb_jpeg_dcmtk.dcm")).read_bytes())
    image = PIL.Image.fromarray(grey)
    sound += [picture_file(image, kind) for kind in ("PNG", "JPEG", "TIFF", "BMP", "WEBP")]
    for _ in range(count):
        content = bytearray(original := chance.choice(sound))
        for _ in range(chance.choice([1, 1, 3, 20])):
            at = chance.randrange(min(len(content), chance.choice([64, 1200, 10**6, 10**6])))
            content[at : at + chance.choice([1, 2, 4])] = chance.choice(
                [
                    b"",
                    b"\0\0",
                    b"\xff\xff",
                    b"\xff\xff\xff\x7f",
                    chance.randbytes(1),
                    chance.randbytes(4),
                ]
            )
        if chance.random() < 0.1:
            del content[chance.randrange(1, len(content)) :]
        header, pixel_data, _ = original.partition(b"\xe0\x7f\x10\x00")
        length = len(header) + 12
        yield (
            bytes(content),
            pixel_data and len(content) == len(original) and content[:length] == original[:length],
        )


def test_a_thousand_corrupt_files_leave_the_engine_running(launch):
    pacs = launch(Cbir={"DecodeSeconds": 3})
    pacs.settled()
    [engine] = pacs.children("engine")
    engine.rlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))  # the decoders inherit it

    def try_out(corruption):
        content, header_is_sound = corruption
        with pacs.client() as client:
            if header_is_sound:  # a damaged one can crash Orthanc itself, plugin or not
                client.post("/instances", content=content)
            body = {"Like": [upload(content) | {"Frame": 0}], "Limit": 1}
            return client.post("/cbir/search", json=body).status_code

    with ThreadPoolExecutor(3) as clients:
        statuses = Counter(clients.map(try_out, corruptions(1000)))
    assert set(statuses) == {200, 422}
    assert pacs.settled()["Indexed"] > 0
    assert pacs.children("engine") == [engine]


BROKEN_ON_PURPOSE = {
    "JPEG2000-embedded-sequence-delimiter.dcm",
    "MR_truncated.dcm",
    "chrJapMulti.dcm",
    "chrJapMultiExplicitIR6.dcm",
    "chrKoreanMulti.dcm",
    "test-SR.dcm",  # its measurement names no image
}


def test_every_real_file_is_indexed_or_has_a_reason(pacs):
    own = Path(pydicom.data.__file__).parent
    names = {}
    for path in [*shared("dicom/formats").glob("*.dcm"), *own.glob("*_files/*.dcm")]:
        content = io.BytesIO()
        try:
            source = pydicom.dcmread(path)
            source.SOPInstanceUID = uid.generate_uid()
            source.save_as(content)
        except Exception:  # some are broken on purpose, and are sent as they are
            content = io.BytesIO(path.read_bytes())
        stored = pacs.http.post("/instances", content=content.getvalue())
        if stored.is_success and stored.content:
            names[stored.json()["ID"]] = path.name
    status, count = pacs.settled(), len(pacs.get("/instances"))
    problems = pacs.get("/cbir/admin/problems", limit=1000)["Items"]
    assert status["Indexed"] + len(problems) == count and status["Indexed"] > 80
    failed = {names[p["Instance"]]: p["Reason"] for p in problems if p["State"] == "Failed"}
    assert failed.keys() == BROKEN_ON_PURPOSE, failed
    assert all(len(problem["Reason"]) > 15 for problem in problems)


def test_a_large_mammogram_is_indexed_and_a_larger_claim_refused_from_its_header(pacs):
    pixels = np.kron(picture("blobs", side=1000), np.full((6, 5), 16, np.uint16))
    mammogram = pacs.store(scene(pixels=pixels, Modality="MG"))["ID"]
    claim = pacs.store(scene(Rows=60_000, Columns=60_000))["ID"]
    pacs.settled()
    assert pacs.get(f"/instances/{mammogram}/cbir")["State"] == "Indexed"
    assert pacs.http.get(f"/instances/{mammogram}/cbir/thumbnail").is_success
    assert "limit" in pacs.get(f"/instances/{claim}/cbir")["Reason"]
