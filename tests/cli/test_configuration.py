import sys
from pathlib import Path

import pytest

from orthanc_cbir.cli.errors import CommandError
from orthanc_cbir.cli.server.configuration import build_configuration, read_overlay, read_section
from orthanc_cbir.cli.server.orthanc import Installation, find_orthanc

PYTHON = "/plugins/libOrthancPython.so"
DICOMWEB = "/plugins/libOrthancDicomWeb.so"


def build(overlay, http_port=None):
    installation = Installation(Path("/bin/Orthanc"), [Path(PYTHON), Path(DICOMWEB)])
    return build_configuration(installation, Path("/state"), http_port, None, overlay)


def test_defaults_are_closed_to_the_network_and_hold_no_password():
    configuration = build({})
    assert configuration["RemoteAccessAllowed"] is False
    assert "RegisteredUsers" not in configuration
    assert configuration["StorageDirectory"] == "/state/storage"
    assert configuration["Cbir"] == {"Python": sys.executable, "DataDirectory": "/state/cbir"}


def test_overlay_merges_deeply_and_given_ports_win():
    overlay = {"HttpPort": 1, "DicomPort": 2, "Cbir": {"Python": "/other"}}
    configuration = build(overlay, http_port=3)
    assert (configuration["HttpPort"], configuration["DicomPort"]) == (3, 2)
    assert configuration["Cbir"] == {"Python": "/other", "DataDirectory": "/state/cbir"}


def test_plugins_add_to_ours_without_loading_one_twice(tmp_path):
    (tmp_path / "libOrthancDicomWeb.so").touch()
    assert build({"Plugins": ["/x.so"]})["Plugins"] == [PYTHON, DICOMWEB, "/x.so"]
    assert build({"Plugins": [str(tmp_path)]})["Plugins"] == [PYTHON, str(tmp_path)]


def test_overlay_takes_comments_and_keeps_paths_relative_to_itself(tmp_path):
    file = tmp_path / "site.json"
    file.write_text(
        """\ufeff{ /* block */ "LuaScripts": ["a.lua", "/b.lua"], // line
        "Cbir": {"PublicUrl": "https://pacs//", "DataDirectory": "index"}}""",
        encoding="utf-8",
    )
    assert read_overlay(file) == {
        "LuaScripts": [str(tmp_path / "a.lua"), "/b.lua"],
        "Cbir": {"PublicUrl": "https://pacs//", "DataDirectory": str(tmp_path / "index")},
    }


def test_variables_are_expanded_as_orthanc_does_it(launch, tmp_path, monkeypatch):
    monkeypatch.setenv("GIVEN", "here")
    monkeypatch.setenv("EMPTY", "")
    text = "${GIVEN} ${GIVEN:-no} [${UNSET}] [${EMPTY:-no}] ${UNSET:-plain} ${UNSET:-'quoted'}"
    (file := tmp_path / "site.json").write_text(f'{{"Name": "{text}", "HttpPort": ${{P:-80}}}}')
    name = launch(Name=text, PythonScript=None).get("/system")["Name"]
    assert read_overlay(file) == {"Name": name, "HttpPort": 80}
    with pytest.raises(CommandError, match='no "Cbir" section'):
        read_section(file)


@pytest.mark.parametrize(("text", "cause"), [('{\n"a": 1\n"b"}', "line 3"), ("[]", "JSON object")])
def test_a_broken_overlay_is_explained(tmp_path, text, cause):
    (tmp_path / "site.json").write_text(text)
    with pytest.raises(CommandError, match=cause):
        read_overlay(tmp_path / "site.json")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "at least one user"),
        ({"AuthenticationEnabled": True, "RegisteredUsers": {}}, "at least one user"),
        ({"RegisteredUsers": {"a": ""}}, "each with a password"),
        ({"AuthenticationEnabled": False, "RegisteredUsers": {"a": "b"}}, "is off"),
        ({"AuthenticationEnabled": "false"}, "true or false"),
        ({"HttpPort": "80"}, "HttpPort"),
        ({"Plugins": "x.so"}, "Plugins"),
    ],
)
def test_refuses_open_or_malformed_settings(settings, cause):
    with pytest.raises(CommandError, match=cause):
        build({"RemoteAccessAllowed": True, **settings})


def test_accepts_remote_access_with_users():
    overlay = {"RemoteAccessAllowed": True, "RegisteredUsers": {"a": "b"}}
    assert build(overlay)["RemoteAccessAllowed"] is True


def test_prefers_an_installed_orthanc_and_the_plugins_beside_it(tmp_path, monkeypatch):
    binary, plugin = tmp_path / "bin" / "Orthanc", tmp_path / "plugins" / "libOrthancPython.so"
    for file in (binary, plugin):
        file.parent.mkdir()
        file.touch(0o755)
    monkeypatch.setenv("PATH", str(binary.parent))
    installation = find_orthanc(None)
    assert (installation.binary, installation.plugins[0]) == (binary, plugin)


def test_names_a_missing_orthanc(tmp_path):
    with pytest.raises(CommandError, match="nothing is not an executable"):
        find_orthanc(tmp_path / "nothing")
