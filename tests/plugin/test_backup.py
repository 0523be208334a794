"""Backups through a real Orthanc, and the marker that it keeps against a lost data folder."""

import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from orthanc_cbir.engine.api.backup import PIECE_BYTES
from orthanc_cbir.engine.records.file import STORE
from tests.pacs import COMMAND, VERSIONS, eventually, free_ports
from tests.plugin.test_diagnoses import diagnose, route
from tests.plugin.test_scaling import SECRET, spawn  # noqa: F401
from tests.scenes import scene

FILTER = """function IncomingHttpRequestFilter(method, uri, ip, username)
  return username == 'admin' or not string.match(uri, '^/studies/')
end"""


def run(*words, status=0):
    """What the command prints."""
    environment = {**os.environ, "ORTHANC_PASSWORD": "p"}
    done = subprocess.run([COMMAND, *words], capture_output=True, text=True, env=environment)
    assert done.returncode == status, done
    return done.stdout + done.stderr


def test_a_backup_comes_in_pieces_to_an_administrator_who_may_read_all(launch, tmp_path):
    (script := tmp_path / "filter.lua").write_text(FILTER)
    pacs = launch(
        login=("admin", "p"),
        LuaScripts=[str(script)],
        AuthenticationEnabled=True,
        RegisteredUsers=dict.fromkeys(["admin", "restricted", "doctor"], "p"),
        Cbir={"FilterIgnoresAddress": True, "Administrators": ["admin", "restricted"]},
    )
    pacs.store(source := scene())
    eventually(lambda: pacs.status())
    diagnose(pacs, source, "gout")
    with closing(sqlite3.connect(pacs.data / STORE)) as store:
        store.execute(f"CREATE TABLE bulk AS SELECT randomblob({2 * PIECE_BYTES})")

    command = ["backup", file := tmp_path / "backup", "--url", pacs.url, "--user"]
    assert "Backed up 1 " in run(*command, "admin")
    good = file.read_bytes()
    assert len(good) > 2 * PIECE_BYTES and not file.stat().st_mode & 0o077
    assert "may read every study" in run(*command, "restricted", status=1)
    assert "Cbir.Administrators" in run(*command, "doctor", status=1)
    assert file.read_bytes() == good and not list(tmp_path.glob("*.partial"))
    assert "An engine is using" in run("restore", file, "--into", pacs.data, status=1)
    assert "Restored 1 " in run("restore", file, "--into", tmp_path / "new")

    made = f"/cbir/admin/backup/{pacs.post('/cbir/admin/backup')['ID']}"
    assert len(pacs.http.get(made).content) == PIECE_BYTES
    pacs.delete(made)
    assert pacs.http.get(made).status_code == 404


@pytest.mark.parametrize("version", VERSIONS)
def test_the_loss_of_the_whole_folder_is_refused_until_one_begins_again(launch, tmp_path, version):
    pacs = launch(version)
    pacs.store(source := scene())
    eventually(lambda: pacs.status())
    diagnose(pacs, source, "gout")
    pacs.kill()
    pacs.data.rename(tmp_path / "unmounted")
    pacs.start()
    eventually(lambda: "start-afresh" in pacs.http.get("/cbir/status").text)
    export = tmp_path / "export.csv"
    assert "are lost" in run("diagnoses", "export", export, "--url", pacs.url, status=1)
    assert not export.exists()

    pacs.stop()
    run("start-afresh", pacs.data)
    pacs.start()
    assert eventually(lambda: pacs.get("/cbir/admin/diagnoses"))["Items"] == []


def test_an_engine_of_its_own_hears_of_the_loss_from_a_node(launch, spawn, tmp_path):  # noqa: F811
    [port] = free_ports(1)
    section = {"DataDirectory": "engine", "EngineSecret": SECRET}
    (settings := tmp_path / "engine.json").write_text(json.dumps({"Cbir": section}))
    command = COMMAND, "engine", "--config", settings, "--port", str(port)
    engine = spawn(*command)
    pacs = launch(Cbir={"Engine": f"http://127.0.0.1:{port}", "EngineSecret": SECRET})
    pacs.store(source := scene())
    eventually(lambda: pacs.http.put(route(source), json={"Text": "Gout."}).is_success)
    engine.kill()
    engine.wait()
    shutil.rmtree(tmp_path / "engine")

    engine = spawn(*command)
    eventually(lambda: pacs.http.get("/cbir/admin/diagnoses").is_success or engine.poll())
    assert engine.poll() == 1
    assert "start-afresh" in run(*command[1:], status=1)
