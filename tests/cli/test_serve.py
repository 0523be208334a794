import json
import signal
import socket
import stat
import sys
from collections import defaultdict

import httpx
import psutil
import pytest
from PIL import Image
from typer.testing import CliRunner

from orthanc_cbir.cli import app
from tests.pacs import eventually


def test_runs_orthanc_with_its_plugins_and_state_under_the_data_folder(served):
    assert served.get("/system").json()["Version"].startswith(served.version)
    assert {"python", "dicom-web"} <= set(served.get("/plugins").json())
    assert f"http://localhost:{served.http_port}/" in served.log.read_text()
    assert (served.data / "storage" / "index").is_file()
    assert httpx.get(f"{served.url}/system", trust_env=False).status_code == 401
    (orthanc,) = psutil.Process(served.process.pid).children()
    assert orthanc.environ()["TCP_NODELAY"] == "1"


def test_passwords_stay_private(served):
    assert stat.S_IMODE((served.data / "orthanc.generated.json").stat().st_mode) == 0o600
    assert served.login[1] not in served.log.read_text()


def test_names_busy_ports(served, tmp_path):
    ports = ["--http-port", str(served.http_port), "--dicom-port", str(served.dicom_port)]
    binary = str(served.binary)
    result = CliRunner().invoke(
        app, ["serve", "--data", str(tmp_path), *ports, "--orthanc", binary]
    )
    assert result.exit_code == 1
    assert f"HTTP port {served.http_port} is in use" in result.stderr
    assert f"DICOM port {served.dicom_port} is in use" in result.stderr


def test_a_second_server_leaves_a_data_folder_alone(served):
    generated = served.data / "orthanc.generated.json"
    before = generated.read_text()
    with socket.create_server(("", 0)) as first, socket.create_server(("", 0)) as second:
        http, dicom = (str(probe.getsockname()[1]) for probe in (first, second))
    binary = str(served.binary)
    options = ["--http-port", http, "--dicom-port", dicom, "--orthanc", binary]
    result = CliRunner().invoke(app, ["serve", "--data", str(served.data), *options])
    assert result.exit_code == 1
    assert "Another Orthanc is running" in result.stderr
    assert generated.read_text() == before


def test_samples_have_several_patients_a_modality_and_load_only_once(start):
    server = start(options=["--samples"])
    server.wait_for("0 failed")
    patients = defaultdict(set)
    for series in server.get("/series?expand").json():
        patient = server.get(f"/series/{series['ID']}/patient").json()["ID"]
        patients[series["MainDicomTags"]["Modality"]].add(patient)
        assert server.get(f"/instances/{series['Instances'][0]}/preview").content
    assert set(patients) == {"CT", "MR", "US"}
    assert all(len(ids) >= 2 for ids in patients.values())

    server.process.send_signal(signal.SIGINT)
    assert server.process.wait(30) == 0
    assert "Orthanc has stopped" in server.log.read_text()

    again = start(options=["--samples"])
    eventually(lambda: again.log.read_text().count("Orthanc is running") == 2)
    assert "Sample images" not in again.log.read_text()


def test_loads_a_folder_past_a_bad_file_and_stops_on_sigterm(start, tmp_path):
    pictures = tmp_path / "pictures"
    pictures.mkdir()
    Image.linear_gradient("L").save(pictures / "good.png")
    (pictures / "bad.png").write_text("not a picture")
    server = start(options=["--load", pictures])
    server.wait_for("1 stored, 0 already there, 0 passed over, 1 failed")
    assert len(server.get("/instances").json()) == 1
    (orthanc,) = psutil.Process(server.process.pid).children()

    server.process.terminate()
    assert server.process.wait(30) == 0
    assert not orthanc.is_running()


def test_exits_when_orthanc_dies(start):
    server = start()
    server.wait_for("Orthanc is running")
    psutil.Process(server.process.pid).children()[0].kill()
    assert server.process.wait(30) == 1
    assert "Orthanc stopped with signal 9" in server.log.read_text()


def test_orthanc_stops_when_serve_is_killed(start):
    server = start()
    server.wait_for("Orthanc is running")
    server.process.kill()
    server.process.wait()
    server.wait_for("Orthanc has stopped", while_running=False)
    with pytest.raises(httpx.ConnectError):
        server.get("/system")


def test_reports_an_orthanc_that_cannot_start(start):
    server = start(settings={"LuaScripts": ["missing.lua"]})
    assert server.process.wait(30) == 1
    assert "missing.lua" in server.log.read_text()
    assert "Orthanc stopped while starting" in server.log.read_text()


def test_config_prints_json_alone_on_stdout():
    result = CliRunner().invoke(app, ["config"])
    settings = json.loads(result.stdout)
    assert settings["PythonScript"].endswith("host/orthanc_cbir_script.py")
    assert settings["Cbir"] == {"Python": sys.executable}
    assert "restart Orthanc" in result.stderr
