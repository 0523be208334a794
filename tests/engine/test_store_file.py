"""The store of diagnoses notices every way of being lost, and touches nothing when it does."""

import shutil
import sqlite3
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from orthanc_cbir.engine.cases.store import DiagnosisStore, StoredDiagnosis
from orthanc_cbir.engine.database import Database, DatabaseError, NewerFormat
from orthanc_cbir.engine.records.file import StoreLost, check_store
from tests.shared import shared


def execute(file, statement):
    with closing(sqlite3.connect(file, isolation_level=None)) as connection:
        connection.execute(statement)


def overwrite(file, offset):
    with file.open("r+b") as stream:
        stream.seek(offset)
        stream.write(b"\xff" * 4096)


LOSSES = {
    "folder": lambda file: shutil.rmtree(file.parent),
    "file": lambda file: file.unlink(),
    "no bytes": lambda file: file.write_bytes(b""),
    "no rows": lambda file: execute(file, "DELETE FROM diagnoses"),
    "cut short": lambda file: file.write_bytes(file.read_bytes()[:8192]),
    "header": lambda file: overwrite(file, 0),
    "page": lambda file: overwrite(file, 4096),
}


@pytest.fixture
def file(tmp_path):
    """The store's main file alone, as it is after any write."""
    store = DiagnosisStore(tmp_path / "written")
    with store.transaction():
        store.add(StoredDiagnosis("1.2", ["gout"], "", ""))
    ignored = shutil.ignore_patterns("*-wal", "*-shm")
    data = shutil.copytree(tmp_path / "written", tmp_path / "data", ignore=ignored)
    assert check_store(data) == 1
    return data / "diagnoses/diagnoses.sqlite"


@pytest.mark.parametrize("loss", LOSSES)
def test_a_loss_is_refused(file, loss):
    LOSSES[loss](file)
    before = file.read_bytes() if file.exists() else None
    for attempt in check_store, DiagnosisStore, DiagnosisStore:
        with pytest.raises(StoreLost, match="orthanc-cbir restore"):
            attempt(file.parents[1])
    assert (file.read_bytes() if file.exists() else None) == before


def test_erasing_the_last_diagnosis_is_no_loss(file):
    store = DiagnosisStore(file.parents[1])
    with store.transaction():
        store.delete("1.2")
    assert check_store(file.parents[1]) == 0


def test_the_message_says_how_to_begin_again(file):
    file.write_bytes(b"x" * 5000)
    shutil.rmtree(file.parent)
    (file.parents[1] / "diagnoses-expected").unlink()
    assert DiagnosisStore(file.parents[1]).get("1.2") == []


def test_a_newer_format_is_left_alone(file):
    execute(file, "PRAGMA user_version=99")
    with pytest.raises(NewerFormat):
        DiagnosisStore(file.parents[1])


@pytest.mark.parametrize("pattern", ["*-wal", "*.sqlite", "*"])
def test_a_loss_from_the_first_release_is_refused(tmp_path, pattern):
    with tarfile.open(shared("released/format-1.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    for lost in (tmp_path / "cbir/diagnoses").glob(pattern):
        lost.unlink()
    with pytest.raises(StoreLost):
        DiagnosisStore(tmp_path / "cbir")


def test_a_new_thread_does_not_replace_a_lost_file_with_an_empty_one(tmp_path):
    database = Database(tmp_path / "a ? b.sqlite", ["CREATE TABLE a (b)"], durable=False)
    database.path.unlink()
    with ThreadPoolExecutor() as threads, pytest.raises(DatabaseError):
        threads.submit(database.query, "SELECT * FROM a").result()
    assert not database.path.exists()
