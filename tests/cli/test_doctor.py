"""What `doctor` finds in a site's files, without a running Orthanc."""

import json
from itertools import islice

import pytest

from orthanc_cbir.cli.server.checks import Checks
from orthanc_cbir.cli.server.configuration import SCRIPT, read_overlay
from orthanc_cbir.engine.records.file import expect


def run_checks(config=None, data=None):
    """Of the checks of settings and folder."""
    checks = islice(Checks(config, data, None, None).run(), 2)
    return {name: (passed, message) for name, passed, message in checks}


@pytest.mark.parametrize(("script", "passes"), [(str(SCRIPT), True), ("wrapper.py", False)])
def test_a_script_in_python_path_is_seen_in_another_file(tmp_path, script, passes):
    (tmp_path / "python.json").write_text('{"Python": {"Path": "filter.py"}} // the site\'s')
    (tmp_path / "unrelated.json").write_text("[1,")
    (config := tmp_path / "cbir.json").write_text(json.dumps({"PythonScript": script, "Cbir": {}}))
    passed, message = run_checks(config)["Settings"]
    assert passed is passes and "Python.Path" in message and str(tmp_path / "filter.py") in message


@pytest.mark.parametrize(("content", "passes"), [("findings.Xanthoma = []", True), ("[", False)])
def test_a_lexicon_beside_the_configuration_is_read(tmp_path, content, passes):
    (tmp_path / "ours.toml").write_text(content)
    (config := tmp_path / "cbir.json").write_text('{"Cbir": {"Lexicons": ["ours.toml"]}}')
    passed, message = run_checks(config)["Settings"]
    assert passed is passes
    assert ("findings" if passes else "ours.toml is not valid TOML") in message


def test_serve_takes_python_path_from_beside_its_file(tmp_path):
    (config := tmp_path / "site.json").write_text('{"Python": {"Path": "filter.py"}}')
    assert read_overlay(config)["Python"]["Path"] == str(tmp_path / "filter.py")


@pytest.mark.parametrize("named_by", ["DataDirectory", "StorageDirectory", "--data", "nothing"])
def test_a_damaged_diagnosis_store_fails_wherever_it_is(tmp_path, monkeypatch, named_by):
    monkeypatch.chdir(tmp_path)
    data = tmp_path / ("data" if named_by == "nothing" else "elsewhere")
    (store := data / "cbir" / "diagnoses").mkdir(parents=True)
    (store / "diagnoses.sqlite").write_bytes(b"not a database" * 400)
    settings = {
        "DataDirectory": {"Cbir": {"DataDirectory": "elsewhere/cbir"}},
        "StorageDirectory": {"Cbir": {}, "StorageDirectory": "elsewhere"},
    }.get(named_by)
    if config := settings and tmp_path / "site.json":
        config.write_text(json.dumps(settings))
    passed, message = run_checks(config, data if named_by == "--data" else None)["Folder"]
    assert not passed and "damaged" in message


def test_a_folder_that_was_never_used_passes(tmp_path):
    passed, message = run_checks(data=tmp_path)["Folder"]
    assert passed and "no diagnoses' file yet" in message


def test_a_folder_that_orthanc_has_missed_fails(tmp_path):
    expect(tmp_path / "cbir")
    passed, message = run_checks(data=tmp_path)["Folder"]
    assert not passed and "start-afresh" in message
