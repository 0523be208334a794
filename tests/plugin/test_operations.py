"""What an administrator sees and steers."""

import json
import os
import subprocess

from tests.pacs import COMMAND, eventually, every_version
from tests.scenes import MOTIFS, scene


def test_a_pause_outlasts_a_restart_and_new_arrivals_pass_the_backlog(launch):
    pacs = launch(Cbir={"Threads": 1})
    eventually(lambda: pacs.post("/cbir/admin/pause"))
    pacs.store_all([scene(MOTIFS[number % 4]) for number in range(400)])
    pacs.children("engine")[0].kill()
    eventually(lambda: (status := pacs.status())["Ready"] and status["Pending"] == 400)
    assert pacs.status()["Paused"]
    pacs.post("/cbir/admin/resume")
    eventually(lambda: (status := pacs.status())["Rate"] > 0 and status["SecondsLeft"])
    latest = pacs.store(scene())["ID"]
    eventually(lambda: pacs.get(f"/instances/{latest}/cbir")["State"] == "Indexed")
    assert pacs.status()["Pending"] > 20
    assert {
        os.getpriority(os.PRIO_PROCESS, t.id) for c in pacs.children("coder") for t in c.threads()
    } == {19}


def test_a_reindex_answers_throughout(pacs):
    query, *_ = [{"Instance": pacs.store(scene(motif))["ID"]} for motif in MOTIFS * 2]
    pacs.settled()
    before, expected = set(pacs.data.glob("index/gen*")), pacs.found(query)
    pacs.post("/cbir/admin/pause")
    assert pacs.post("/cbir/admin/reindex")["Rebuild"]
    eventually(lambda: pacs.status()["Rebuild"]["Pending"] == 8)
    waiting = {"Done": 0, "Pending": 8, "SecondsLeft": None}
    eventually(lambda: pacs.status()["Rebuild"]["Backfill"]["FirstPass"] == waiting)
    assert pacs.found(query) == expected
    rebuilding = pacs.post("/cbir/admin/resume")["Rebuild"]
    assert rebuilding
    while rebuilding:
        assert pacs.found(query) == expected
        rebuilding = pacs.status()["Rebuild"]
    assert (pacs.found(query), pacs.status()["Indexed"]) == (expected, 8)
    eventually(lambda: len(after := set(pacs.data.glob("index/gen*"))) == 1 and after != before)


def test_rules_apply_to_what_is_already_indexed(launch):
    rules = {"Include": [{"Modality": "CT\\MR"}], "Exclude": [{"SeriesDescription": "*research*"}]}
    pacs = launch(Cbir=rules)
    sources = [
        scene(Modality="CT"),
        scene(Modality="MR", SeriesDescription="A Research run"),
        scene(),
    ]
    instances = [pacs.store(source)["ID"] for source in sources]

    def states():
        pacs.settled()
        return [pacs.get(f"/instances/{instance}/cbir")["State"] for instance in instances]

    assert states() == ["Indexed", "Skipped", "Skipped"]
    pacs.settings["Cbir"] = {"Exclude": [{"Modality": "CT"}]}
    pacs.restart()
    assert states() == ["Skipped", "Indexed", "Indexed"]


@every_version
def test_metrics_and_the_audit_line_hold_no_patient_data(pacs):
    source = scene(AccessionNumber="ACC-SECRET")
    query, hit = pacs.store(source), pacs.store(scene())
    pacs.settled()
    pacs.search({"AccessionNumber": "ACC-SECRET"})
    line = eventually(lambda: next((x for x in pacs.log.splitlines() if query["ID"] in x), None))
    assert json.loads(line.partition("CBIR: Search ")[2]) == {
        "User": None,
        "Like": [{"Study": query["ParentStudy"], "Instances": [query["ID"]]}],
        "Shown": [hit["ParentStudy"]],
    }
    eventually(
        lambda: "cbir_indexed_instances 2 " in pacs.http.get("/tools/metrics-prometheus").text
    )
    ours = "".join(line for line in pacs.log.splitlines() if "CBIR" in line)
    for secret in "ACC-SECRET", "Secret", source.PatientID, source.StudyInstanceUID, "Bearer":
        assert secret not in ours


def test_doctor(pacs, tmp_path):
    def doctor(*options):
        return subprocess.run([COMMAND, "doctor", *options], capture_output=True, text=True)

    well = doctor("--url", pacs.url)
    assert (well.returncode, well.stdout.count("ok  ")) == (0, 5), well.stdout + well.stderr
    (tmp_path / "site.json").write_text('{"Cbir": {"Weights": "nowhere"}}')
    ill = doctor("--config", tmp_path / "site.json", "--url", pacs.url + "/wrong")
    assert ill.returncode == 1
    assert "weights are missing" in ill.stdout and "not the root of an Orthanc" in ill.stdout
