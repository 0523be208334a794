"""The file of what people wrote notices every loss, and outlasts migrations, backups and kills."""

import json
import random
import shutil
import sqlite3
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from orthanc_cbir.cli.backup import backup
from orthanc_cbir.engine.database import Database, DatabaseError, NewerFormat
from orthanc_cbir.engine.errors import OperationalError
from orthanc_cbir.engine.indexing.folder import DataFolder
from orthanc_cbir.engine.records.backup import UNDONE, restore, start_afresh
from orthanc_cbir.engine.records.file import (
    RECORD_TABLES,
    STORE,
    StoreFile,
    StoreLost,
    check_store,
    expect,
)
from orthanc_cbir.engine.records.formats import MIGRATIONS
from tests.kills import killed
from tests.shared import shared


def execute(file, script):
    with closing(sqlite3.connect(file, isolation_level=None)) as connection:
        connection.executescript(script)


def overwrite(file, offset):
    with file.open("r+b") as stream:
        stream.seek(offset)
        stream.write(b"\xff" * 4096)


def erase_all(store):
    tables = {name for (name,) in store.query("SELECT name FROM sqlite_master")}
    for table in tables & RECORD_TABLES:
        store.query(f"DELETE FROM {table}")


def rows(data):
    """All that the store holds once it has been opened."""
    StoreFile(data)
    with closing(sqlite3.connect(data / STORE)) as connection:
        return list(connection.iterdump())


def written(data, count):
    """A data folder with so many diagnoses. It has the main file alone, as after any write."""
    (file := data.with_name("writing") / STORE).parent.mkdir(parents=True)
    add = "INSERT INTO diagnoses (study_uid, labels, text, patient_id, revision) VALUES "
    values = ", ".join(f"('1.{n}', '[]', 'Gout.', '', 'r{n}')" for n in range(count))
    execute(file, f"{MIGRATIONS[0]}; {add} {values}; PRAGMA user_version=1")
    StoreFile(file.parents[1])
    shutil.copytree(file.parents[1], data, ignore=shutil.ignore_patterns("*-wal", "*-shm"))
    shutil.rmtree(file.parents[1])
    assert check_store(data) == count
    return data


def released(number, folder):
    with tarfile.open(shared(f"released/format-{number}.tar.gz")) as archive:
        archive.extractall(folder, filter="data")
    return folder / "cbir"


@pytest.fixture
def data(tmp_path):
    return written(tmp_path / "site/data", 1)


@pytest.fixture
def file(data, tmp_path):
    """A backup of another folder, which has two diagnoses and whose learning was undone."""
    ((other := written(tmp_path / "other", 2)) / UNDONE).touch()
    backup(file := data.with_name("backup"), folder=other)
    return file


LOSSES = {
    "folder": lambda file: shutil.rmtree(file.parent),
    "file": lambda file: file.unlink(),
    "no bytes": lambda file: file.write_bytes(b""),
    "no rows": lambda file: erase_all(Database(file, MIGRATIONS, durable=True)),
    "cut short": lambda file: file.write_bytes(file.read_bytes()[:8192]),
    "header": lambda file: overwrite(file, 0),
    "page": lambda file: overwrite(file, 4096),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_loss_is_refused_until_one_begins_again(data, loss):
    LOSSES[loss](file := data / STORE)
    before = file.read_bytes() if file.exists() else None
    for attempt in check_store, StoreFile, StoreFile:
        with pytest.raises(StoreLost, match=r"restore FILE.*start-afresh"):
            attempt(data)
    former = start_afresh(data)
    assert before is None or (former / file.name).read_bytes() == before
    StoreFile(data).require(expected=True)


def test_erasing_the_last_record_is_no_loss_though_orthanc_has_not_heard(data):
    store = StoreFile(data)
    with store.transaction():
        erase_all(store)
    assert store.is_empty and not expect(data)
    StoreFile(data).require(expected=True)


def test_a_new_folder_is_refused_once_orthanc_expects_records(tmp_path):
    (store := StoreFile(tmp_path)).require(expected=False)
    for attempt in lambda: store.require(expected=True), store.require, lambda: StoreFile(tmp_path):
        with pytest.raises(StoreLost):
            attempt()


def test_a_newer_format_is_left_alone(data):
    execute(data / STORE, "PRAGMA user_version=99")
    with pytest.raises(NewerFormat):
        StoreFile(data)


@pytest.mark.parametrize("pattern", ["*-wal", "*.sqlite", "*"])
def test_a_loss_from_the_first_release_is_refused(tmp_path, pattern):
    for lost in ((data := released(1, tmp_path)) / "diagnoses").glob(pattern):
        lost.unlink()
    with pytest.raises(StoreLost):
        StoreFile(data)
    start_afresh(data)
    assert StoreFile(data).is_empty


def test_a_new_thread_does_not_replace_a_lost_file_with_an_empty_one(tmp_path):
    database = Database(tmp_path / "a ? b.sqlite", ["CREATE TABLE a (b)"], durable=False)
    database.path.unlink()
    with ThreadPoolExecutor() as threads, pytest.raises(DatabaseError):
        threads.submit(database.query, "SELECT * FROM a").result()
    assert not database.path.exists()


def test_a_restore_is_private_and_keeps_the_former_store(data, file):
    count, former = restore(file, data)
    assert (count, check_store(data), (data / UNDONE).exists()) == (2, 2, True)
    assert not any(path.stat().st_mode & 0o077 for path in (file, *data.glob("diagnoses/*")))
    shutil.copytree(former, file.with_name("former") / "diagnoses")
    assert check_store(file.with_name("former")) == 1


def test_a_damaged_backup_is_refused_or_else_restores_the_same(data, file, tmp_path):
    whole, chance, refused = file.read_bytes(), random.Random(0), 0
    restore(file, tmp_path / "whole")
    expected = (tmp_path / "whole" / STORE).read_bytes()
    places = [*range(0, 150, 3), *chance.sample(range(len(whole)), 50), *range(-170, -1, 2)]
    flipped = [whole[:n] + bytes([whole[n] ^ 0x55]) + whole[n:][1:] for n in places]
    for number, content in enumerate([b"", b"Labels,Text", whole[:-30], *flipped]):
        file.write_bytes(content)
        try:
            restore(file, into := tmp_path / str(number))
        except OperationalError as error:
            assert "damaged" in str(error) and not (into / STORE).exists()
            refused += 1
        else:
            assert (into / STORE).read_bytes() == expected and (into / UNDONE).exists()
    assert refused > 50


@pytest.mark.parametrize(("outer", "inner"), [(2, len(MIGRATIONS)), (1, len(MIGRATIONS) + 1)])
def test_a_backup_from_a_newer_release_is_refused(data, file, tmp_path, outer, inner):
    execute(store := tmp_path / "other" / STORE, f"PRAGMA user_version={inner}")
    with zipfile.ZipFile(file, "w") as newer:
        newer.writestr("backup.json", json.dumps({"Format": outer, "Decisions": []}))
        newer.write(store, STORE)
    with pytest.raises(OperationalError, match="newer release"):
        restore(file, data)
    assert check_store(data) == 1


def test_a_folder_in_use_is_refused(data, file):
    engine = DataFolder(data)
    for attempt in lambda: restore(file, data), lambda: start_afresh(data):
        with pytest.raises(OperationalError, match="An engine is using"):
            attempt()
    assert engine.still_held and check_store(data) == 1


@pytest.mark.parametrize(("number", "restored"), [(1, False), (1, True), (2, False)])
def test_a_kill_during_a_migration_loses_nothing(tmp_path, number, restored):
    old, data = released(number, tmp_path), tmp_path / "site/data"
    if restored:
        backup(tmp_path / "backup", folder=old)
        restore(tmp_path / "backup", data)
    else:
        shutil.copytree(old / "diagnoses", data / "diagnoses")
    count, expected = check_store(old), rows(old)
    assert check_store(old) == count > 50
    for left in killed("migrate", data.parent):
        assert rows(left / "data") == expected


def test_a_kill_during_a_backup_leaves_the_earlier_one_or_the_new(data, file):
    counts = [restore(left / "backup", left / "new")[0] for left in killed("backup", data.parent)]
    assert counts == sorted(counts, reverse=True) and set(counts) == {2, 1}


def test_a_kill_during_a_restore_leaves_one_whole_state_or_a_refusal(data, file):
    before, states = (data / STORE).read_bytes(), set()
    for left in killed("restore", data.parent):
        state = "refused"
        with suppress(StoreLost):
            state = check_store(left / "data"), (left / "data" / UNDONE).exists()
        states.add(state)
        assert restore(file, left / "data")[0] == 2
        assert before in [each.read_bytes() for each in left.glob("data/replaced-*/*.sqlite")]
    assert states == {(1, False), "refused", (2, True)}
