"""Several nodes on PostgreSQL behind one engine, and encoding on a Dask cluster."""

import contextlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from orthanc_cbir.engine.settings import SettingsError, read_settings
from tests.pacs import COMMAND, ORTHANCS, eventually, free_ports
from tests.postgresql import postgresql_server
from tests.scenes import MOTIFS, picture, scene, series, upload

SECRET = "a-secret-of-some-length"
FILTER = """
function IncomingHttpRequestFilter(method, uri, ip, username)
  return username ~= 'visitor' or not string.match(uri, '^/studies/')
end
"""


@pytest.fixture
def spawn(tmp_path):
    """Starts a program, and ends it with the test."""
    with contextlib.ExitStack() as stack:

        def spawn(*command, **options):
            log = stack.enter_context((tmp_path / "programs.log").open("a"))
            process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, **options)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        yield spawn


@pytest.fixture
def postgresql():
    """The port of a new server, which refuses to run as root."""
    with postgresql_server() as (port, _):
        yield port


def test_two_nodes_share_one_engine(postgresql, launch, spawn, certificate, tmp_path):
    [port] = free_ports(1)
    settings = tmp_path / "engine.json"
    command = [COMMAND, "engine", "--config", settings, "--port", str(port)]
    for cbir, options, cause in [
        ({}, [], "EngineSecret"),
        ({"EngineSecret": SECRET}, ["--host", "0.0.0.0"], "--certificate"),
    ]:
        settings.write_text(json.dumps({"Cbir": {"DataDirectory": "engine", **cbir}}))
        refused = subprocess.run([*command, *options], capture_output=True, text=True, timeout=60)
        assert refused.returncode == 1 and cause in refused.stderr
    engine = spawn(*command, "--certificate", certificate)

    (tmp_path / "filter.lua").write_text(FILTER)
    plugins = ORTHANCS / "1.12/root/usr/share/orthanc/plugins"
    database = {
        "Host": "127.0.0.1",
        "Port": postgresql,
        "Database": "postgres",
        "Username": "orthanc",
    }
    link = {"Engine": f"https://127.0.0.1:{port}", "EngineCaFile": certificate}
    first, second = (
        launch(
            name=name,
            login=("doctor", "d"),
            Plugins=[str(plugins / "libOrthancPostgreSQLIndex.so")],
            PostgreSQL={**database, "EnableIndex": True, "Lock": False},
            DatabaseServerIdentifier=name,
            StorageDirectory=str(tmp_path / "storage"),
            AuthenticationEnabled=True,
            RegisteredUsers={"doctor": "d", "visitor": "v"},
            LuaScripts=[str(tmp_path / "filter.lua")],
            Cbir={**link, "EngineSecret": SECRET, "FilterIgnoresAddress": True},
        )
        for name in ("first", "second")
    )
    assert first.children() == []
    query = upload(picture("rings"))
    here, there = first.store(scene())["ID"], second.store(scene())["ID"]
    for node in first, second:
        assert node.settled()["Indexed"] == 2
        assert set(node.found(query, field="Instance")) == {here, there}
    with second.client(("visitor", "v")) as visitor:
        assert visitor.post("/cbir/search", json={"Like": [query]}).json()["Results"] == []
    direct = httpx.get(f"{link['Engine']}/cbir/status", verify=False, trust_env=False)
    assert "EngineSecret" in direct.json()["Message"]

    second.delete(f"/instances/{here}")
    assert first.found(query, field="Instance") == second.found(query, field="Instance") == [there]
    eventually(lambda: first.status()["Indexed"] == 1)

    first.kill()
    later = second.store(scene())["ID"]
    second.settled()
    assert set(second.found(query, field="Instance")) == {there, later}
    first.settings["Cbir"]["Method"] = "fisher-pq"
    first.start()
    eventually(lambda: "Cbir.Method belongs" in first.http.get("/cbir/status").text)
    engine.terminate()
    assert engine.wait(20) == 0
    assert "cannot be reached" in second.http.get("/cbir/status").json()["Message"]


def test_dask_off_this_machine_needs_tls():
    for cbir, cause in [
        ({"DaskScheduler": "tcp://scheduler.example:8786"}, "tls://"),
        ({"DaskScheduler": "tls://scheduler.example:8786"}, "DaskCaFile"),
    ]:
        with pytest.raises(SettingsError, match=cause):
            read_settings(cbir, Path())


def test_a_backfill_on_dask_survives_a_worker_and_the_scheduler(launch, spawn, certificate):
    pacs = launch()
    # Too few series to fit a mean to, so that both indexes score under the shipped one.
    for motif in MOTIFS:
        pacs.store_all(series([picture(motif, number) for number in range(40)]))
    pacs.settled()

    def index():
        results = pacs.search(upload(picture("rings")), Level="Instance", Limit=1000)["Results"]
        return {result["Instance"]: result["Similarity"] for result in results}

    [generation] = pacs.data.glob("index/generation-*")
    embedded = index()
    [port] = free_ports(1)
    address = f"tls://127.0.0.1:{port}"
    tls = [word for option in ("ca-file", "cert") for word in (f"--tls-{option}", certificate)]
    dask = [sys.executable, "-m", "dask"]
    local = ["--host", "127.0.0.1", "--protocol", "tls", "--no-dashboard", *tls]
    private = ["--dashboard-address", "127.0.0.1:0"]
    scheduler = spawn(*dask, "scheduler", "--port", port, *local, *private)
    workers = [
        spawn(*dask, "worker", address, "--nthreads", 1, "--no-nanny", *local, *private)
        for _ in range(2)
    ]
    pacs.post("/cbir/admin/pause")
    pacs.stop()
    shutil.rmtree(generation)
    pacs.settings["Cbir"] = {
        "DaskScheduler": address,
        "DaskCaFile": certificate,
        "DaskCertificate": certificate,
    }
    pacs.start()
    eventually(
        lambda: pacs.status()["Runtime"] == "Dask, with 2 workers" and pacs.status()["Ready"]
    )
    [encoder] = pacs.children("encoder")
    idle = sum(encoder.cpu_times()[:2])
    pacs.post("/cbir/admin/resume")

    eventually(lambda: pacs.status()["Indexed"] >= 40)
    workers[0].kill()
    eventually(lambda: (now := pacs.status())["Indexed"] >= 110 and "1 worker" in now["Runtime"])
    assert sum(encoder.cpu_times()[:2]) - idle < 0.5
    scheduler.kill()
    assert pacs.settled()["Indexed"] == 160
    eventually(lambda: "encodes alone" in (pacs.status()["Problem"] or ""))
    assert index() == pytest.approx(embedded, abs=1e-4)
