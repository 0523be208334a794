"""`orthanc-cbir reports listen` and `import`, against a real Orthanc."""

import json
import re
import subprocess

import pytest

from tests.hl7_messages import exchange, message, obr, obx
from tests.pacs import COMMAND, Pacs, eventually, is_running
from tests.scenes import scene

LISTING = "/cbir/admin/reports"
NOTE = {"Labels": ["teaching"], "Text": "Note the deep sulcus."}


@pytest.fixture(scope="module")
def pacs(tmp_path_factory, weights):
    """Its own, since reports outlast their studies."""
    with Pacs(tmp_path_factory.mktemp("reports")) as pacs:
        pacs.settled()
        pacs.post("/cbir/admin/pause")
        yield pacs


@pytest.fixture
def port(pacs):
    command = [COMMAND, "reports", "listen", "--port", "0", "--url", pacs.url]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield int(re.search(r"on 127.0.0.1, port (\d+)", process.stderr.readline())[1])
        finally:
            process.terminate()
        log = process.stderr.read()
    assert process.returncode == 0 and not re.search("Doe|P1|EARLY|neumothorax", log)


def store(pacs, accession):
    pacs.store(source := scene(AccessionNumber=accession, PatientID="P1"))
    return f"/cbir/diagnoses/{source.StudyInstanceUID}"


def shown(pacs, route):
    if pacs.http.get(route).json().get("Error") == "NoDiagnosis":
        return []
    return [(report["Status"], report["Text"]) for report in pacs.get(route)["Reports"]]


def test_nothing_acknowledged_is_lost_and_the_note_is_untouched(pacs, port):
    """The images of FIRST come before all messages, of EARLY among them, and of LAST after them."""
    preliminary = "P", "202503311000", "Possible pneumothorax."
    final = "F", "202503311100", "No pneumothorax."
    cancellation = "X", "202503311200", ""

    def send(status, time, text):
        def is_acknowledged(accession):
            code = exchange(port, message(obr(accession, status, time), obx(text)))[0]
            assert code in ("AA", "AR")
            codes.append(code)
            return code == "AA"

        for accession in "FIRST", "EARLY", "LAST":
            eventually(lambda accession=accession: is_acknowledged(accession))

    def kill_engine():
        [engine] = pacs.children("engine")
        engine.kill()
        eventually(lambda: not is_running(engine))

    codes, first = [], store(pacs, "FIRST")
    pacs.http.put(first, json=NOTE).raise_for_status()
    send(*preliminary)
    kill_engine()
    eventually(lambda: shown(pacs, first) == [("Preliminary", preliminary[2])])
    send(*final)
    kill_engine()
    send(*preliminary)
    early = store(pacs, "EARLY")
    eventually(lambda: shown(pacs, first) == shown(pacs, early) == [("Final", final[2])])
    send(*cancellation)
    kill_engine()
    send(*final)
    last = store(pacs, "LAST")
    eventually(lambda: sum(i["State"] == "Shown" for i in pacs.get(LISTING)["Items"]) >= 9)
    assert [shown(pacs, route) for route in (first, early, last)] == [[], [], []]
    assert {name: pacs.get(first)[name] for name in NOTE} == NOTE
    kept = [item["Report"] for item in pacs.get(LISTING)["Items"]]
    statuses = [report["Status"] for report in kept if report["AccessionNumber"] == "LAST"]
    assert statuses == ["Preliminary", "Final", "Cancelled"] and codes.count("AA") == 15


def test_every_format_in_one_import(pacs, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ".state"))
    routes = [store(pacs, accession) for accession in "HFC"]
    resource = {"resourceType": "DiagnosticReport", "status": "final", "conclusion": "By FHIR"}
    named = {"identifier": [{"value": "F"}], "subject": {"identifier": {"value": "P1"}}}
    lines = [resource | named, resource]
    (tmp_path / "a.ndjson").write_text("\n".join(map(json.dumps, lines)))
    (tmp_path / "b.hl7").write_text(message(obr("H"), obx("By HL7")) + message(kind="ADT^A01"))
    (tmp_path / "b2.hl7").write_text(message("MRG|TEMP", kind="ADT^A40", patient="P9"))
    (tmp_path / "c.csv").write_text("AccessionNumber,Text\nC,By CSV\nW,Waits\n,Lost\n")
    (tmp_path / "d.png").write_bytes(b"\x89PNG")
    command = [COMMAND, "reports", "import", tmp_path, "--url", pacs.url]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and "4 added, 3 refused" in done.stdout, done
    assert "Changes of PatientID: 1." in done.stdout
    for place in "a.ndjson, line 2", "c.csv, line 4", "d.png, line 1":
        assert f"{place}: refused" in done.stderr
    texts = [[("Final", f"By {name}")] for name in ("HL7", "FHIR", "CSV")]
    eventually(lambda: [shown(pacs, route) for route in routes] == texts)
