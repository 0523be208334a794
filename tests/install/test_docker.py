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


def health(pacs):
    command = [sys.executable, "-IS", DOCKER / "healthcheck.py", pacs.folder / "orthanc.json"]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, done.stderr


def test_the_health_check_passes_while_searches_work(pacs):
    assert health(pacs) == (0, "")


def test_the_health_check_logs_in_and_names_the_trouble(launch, tmp_path):
    users = {"AuthenticationEnabled": True, "RegisteredUsers": {"orthanc": "pass:wörd"}}
    pacs = launch(login=("orthanc", "pass:wörd"), Cbir={"Weights": str(tmp_path)}, **users)
    eventually(lambda: "weights are missing" in pacs.status()["Problem"])
    code, message = health(pacs)
    assert code == 1 and "weights are missing" in message
    pacs.stop()
    code, message = health(pacs)
    assert code == 1 and "does not answer" in message
