"""The parts of the image that run without Docker."""

import json
import subprocess
import sys
from pathlib import Path

from orthanc_cbir.engine.settings import read_settings
from tests.pacs import eventually

DOCKER = Path(__file__).resolve().parents[2] / "docker"


def test_the_configuration_is_the_safe_one_with_our_buttons_and_no_password(tmp_path):
    made = json.loads(subprocess.check_output([sys.executable, DOCKER / "configure.py", tmp_path]))
    assert made["AuthenticationEnabled"] and "RegisteredUsers" not in made
    assert made["DicomAlwaysAllowFind"] is False and made["ExecuteLuaEnabled"] is False
    assert {"OHIF", "OrthancExplorer2", "PythonScript"} <= made.keys()
    settings = read_settings(made["Cbir"], tmp_path)
    assert settings.Weights == tmp_path
    compose = (DOCKER / "compose.yaml").read_text()
    for folder in made["StorageDirectory"], settings.DataDirectory:
        assert f":{folder}\n" in compose


def test_the_health_check_passes_only_while_searches_work(launch, tmp_path):
    users = {"AuthenticationEnabled": True, "RegisteredUsers": {"orthanc": "pass:wörd"}}
    pacs = launch(login=("orthanc", "pass:wörd"), **users)

    def health(configuration=pacs.folder / "orthanc.json"):
        command = [sys.executable, "-IS", DOCKER / "healthcheck.py", configuration]
        done = subprocess.run(command, capture_output=True, text=True)
        return done.returncode, done.stderr

    pacs.settled()
    assert health() == (0, "")
    pacs.stop()
    assert health()[0] == 1
    pacs.settings["Cbir"] = {"Weights": str(tmp_path)}
    pacs.start()
    eventually(lambda: "weights are missing" in pacs.status()["Problem"])
    code, message = health()
    assert code == 1 and "weights are missing" in message
