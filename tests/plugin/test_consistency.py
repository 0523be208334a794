"""The index equals the archive, whatever is done to either."""

import json
import os
import shutil
import socket
from contextlib import ExitStack

import pytest

from cbir_core.index import Store
from orthanc_cbir.engine.indexing.generation import TABLES
from orthanc_cbir.engine.indexing.queue import InstanceQueue
from tests.pacs import VERSIONS, eventually, every_version
from tests.plugin.chaos import assert_index_equals_archive, wreak
from tests.scenes import MOTIFS, picture, scene, upload


def fill(pacs, count=6):
    stored = [pacs.store(scene(MOTIFS[number % 4])) for number in range(count)]
    pacs.settled()
    return stored


def database(pacs):
    [file] = pacs.data.glob("index/generation-*/data.mdb")
    return file


@every_version
def test_delete_overwrite_modify_anonymise_and_a_cleared_log(pacs):
    stored = fill(pacs)
    source = scene("rings")
    pacs.store(source)
    pacs.settled()
    source.PixelData = picture("bricks", 99).tobytes()
    pacs.store(source)
    pacs.delete(f"/studies/{stored[0]['ParentStudy']}")
    pacs.post(f"/studies/{stored[1]['ParentStudy']}/anonymize")
    modification = {"Replace": {"StudyDescription": "mended"}, "KeepSource": False}
    pacs.post(f"/studies/{stored[2]['ParentStudy']}/modify", modification)
    pacs.store(scene())
    pacs.delete("/changes")
    assert_index_equals_archive(pacs)


def test_an_overwritten_image_is_not_returned_while_it_waits(pacs):
    source = scene(pixels=picture("rings"))
    pacs.store(source)
    pacs.settled()
    pacs.post("/cbir/admin/pause")
    source.PixelData = picture("bricks").tobytes()
    pacs.store(source)
    assert pacs.found(upload(picture("rings"))) == []


@pytest.mark.parametrize("version", VERSIONS)
def test_recycling_and_changes_behind_the_plugins_back(launch, version):
    pacs = launch(version, MaximumPatientCount=8)
    source = scene()
    stored = [*fill(pacs, 12), pacs.store(source)]
    assert len(pacs.get("/instances")) == 8
    assert_index_equals_archive(pacs)
    pacs.stop()
    shutil.copytree(pacs.folder / "storage", pacs.folder / "backup")

    pacs.settings["PythonScript"] = None
    pacs.start()
    for answer in stored[-4:-1]:
        pacs.delete(f"/instances/{answer['ID']}")
    source.PixelData = picture("bricks", 99).tobytes()
    pacs.store_all([source, scene(), scene()])
    pacs.delete("/changes")
    del pacs.settings["PythonScript"]
    assert_index_equals_archive(pacs.restart())

    fill(pacs, 3)
    pacs.stop()
    shutil.rmtree(pacs.folder / "storage")
    (pacs.folder / "backup").rename(pacs.folder / "storage")
    pacs.start().store(scene())
    assert_index_equals_archive(pacs)

    pacs.empty()
    eventually(lambda: pacs.status()["Indexed"] == 0)
    pacs.stop()
    with Store(database(pacs).parent, TABLES).read() as transaction:
        assert [transaction.count(t) for t in ("images", "blocks", "digests", "entries")] == [0] * 4


def test_what_is_deleted_behind_the_plugins_back_while_it_waits_leaves_the_queue(launch):
    pacs = launch()
    eventually(lambda: pacs.post("/cbir/admin/pause"))
    stored = [pacs.store(scene())["ID"] for _ in range(5)]
    eventually(lambda: pacs.status()["Pending"] == 5)
    pacs.kill()
    pacs.settings["PythonScript"] = None
    pacs.start()
    for instance in stored[1::2]:
        pacs.delete(f"/instances/{instance}")
    pacs.kill()
    del pacs.settings["PythonScript"]
    pacs.start()
    eventually(lambda: (status := pacs.status())["Pending"] == 3 and not status["Reconciling"])


def test_a_lost_or_damaged_index_is_built_again(launch):
    pacs = launch()
    fill(pacs, 8)

    def scramble(file):
        content = file.read_bytes()
        file.write_bytes(content[:8192] + os.urandom(len(content) - 8192))

    def change_features(file):
        instance = pacs_instances[0].encode()
        file.write_bytes(file.read_bytes().replace(instance, instance[::-1]))

    pacs_instances = pacs.get("/instances")
    for damage in [
        lambda file: shutil.rmtree(pacs.data),
        lambda file: file.write_bytes(b"not a database" * 1000),
        lambda file: os.truncate(file, file.stat().st_size // 2),
        scramble,
        change_features,
    ]:
        [engine] = pacs.children("engine")
        engine.suspend()
        damage(database(pacs))
        engine.kill()
        eventually(lambda: assert_index_equals_archive(pacs) or True)

    for folder in pacs.data / "index", pacs.data:
        folder.rename(pacs.folder / f"lost-{folder.name}")
        eventually(lambda: database(pacs) if list(pacs.data.glob("index/*/data.mdb")) else None)
        assert_index_equals_archive(pacs)


def test_a_second_engine_and_a_newer_format_are_refused(launch):
    first = launch()
    fill(first, 2)
    second = launch(name="second", Cbir={"DataDirectory": str(first.data)})
    eventually(lambda: "Another engine" in second.http.get("/cbir/status").text)
    assert_index_equals_archive(first)

    (first.data / "index" / "format.json").write_text(json.dumps({"Format": 99}))
    first.stop()

    def files():
        return {
            p: (p.stat().st_mtime_ns, p.read_bytes()) for p in first.data.rglob("*") if p.is_file()
        }

    before = files()
    eventually(lambda: "format 99" in second.http.get("/cbir/status").text)
    assert files() == before


def test_a_clean_restart_does_not_walk_and_a_search_without_a_thread_is_refused(launch):
    pacs = launch(HttpThreadsCount=4)
    [stored, _] = fill(pacs, 2)

    def walked_at():
        pacs.stop()
        store = Store(database(pacs).parent, TABLES)
        with store.read() as transaction:
            noted = InstanceQueue(transaction).note("walked at")
        store.close()
        return noted

    first = walked_at()
    pacs.start().store(scene())  # before the engine is up
    assert pacs.settled()["Indexed"] == 3

    with ExitStack() as stack:
        for _ in range(3):  # each holds a thread, as it never ends its request
            client = stack.enter_context(socket.create_connection(("127.0.0.1", pacs.http_port)))
            client.sendall(b"GET /system HTTP/1.1\r\n")
        route = f"/instances/{stored['ID']}/similar"
        last = stack.enter_context(pacs.client())  # a new connection, which waits behind those
        for answer in last.get(route), last.put("/cbir/diagnoses/1.2", json={"Text": "a"}):
            assert answer.status_code == 503 and "HttpThreadsCount" in answer.json()["Message"]
    eventually(lambda: pacs.get(route)["Results"])
    assert first and walked_at() == first


def test_random_changes_and_kills(launch):
    done = wreak(launch(), kills=5, seed="1.12")
    assert done["left"] > 0 and done["overwrite"] > 0
    assert all(done[f"{kind} acknowledged"] for kind in ("diagnoses", "reports", "findings"))
