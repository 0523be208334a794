"""Large and slow requests take neither Orthanc's memory nor the turn of quick ones."""

import base64
from concurrent.futures import ThreadPoolExecutor

import psutil

from tests.documents import pdf
from tests.pacs import eventually, every_version
from tests.scenes import scene

MB = 1 << 20


@every_version
def test_requests_do_not_stay_in_orthancs_memory(pacs):
    orthanc = psutil.Process(pacs.process.pid)
    body = b"x" * (MB // 8)  # Larger ones leave each of the allocator's arenas a reserve.
    routes = ["/cbir/search", "/cbir/reports", "/cbir/nowhere", "/cbir/app/", "/cbir/engine/probe"]

    def send(rounds):
        for route in routes * rounds:
            assert pacs.http.post(route, content=body).is_client_error
            assert pacs.http.put(route, content=body, headers={"Origin": "null"}).is_client_error
        for route in routes:  # Python shares its empty and one-letter values.
            pacs.http.put(route, content=b"", headers={"Short": "x", "Empty": ""})
            pacs.get("/cbir/permissions", long="words", short="x", empty="")

    send(1)
    before = orthanc.memory_info().rss
    send(160)  # 200 MB
    eventually(lambda: orthanc.memory_info().rss < before + 100 * MB, 40)
    assert pacs.status()["Ready"]


def test_the_status_a_write_and_a_picture_do_not_wait_for_reports(launch):
    pacs = launch()
    stored = pacs.store(source := scene())
    pacs.settled()
    document = base64.b64encode(pdf("A lipoma.")).decode()

    def send(number):
        with pacs.client() as client:
            report = {"AccessionNumber": number, "PatientID": "P", "PDF": document}
            return client.post("/cbir/reports", json=report).json()["Reports"][0]["State"]

    with ThreadPoolExecutor(3) as senders:
        others, readers = set(pacs.children("decoder")), set()
        while len(readers) < 2:  # both are started only by two documents at once
            assert set(senders.map(send, "AB")) == {"Waiting"}
            readers = set(pacs.children("decoder")) - others
        for reader in readers:
            reader.suspend()
        try:
            held = [senders.submit(send, number) for number in "CDE"]
            for text in "abcde":
                assert pacs.status()["Ready"]
                route = f"/cbir/diagnoses/{source.StudyInstanceUID}"
                assert pacs.http.put(route, json={"Text": text}).json()["State"] == "Shown"
                assert pacs.http.get(f"/instances/{stored['ID']}/cbir/thumbnail").is_success
            assert not any(each.done() for each in held)
        finally:
            for reader in readers:
                reader.resume()
        assert [each.result() for each in held] == ["Waiting"] * 3
