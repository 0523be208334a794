"""What `config --authorization` prints, against every route that the engine describes."""

import json
import re

from typer.testing import CliRunner

from orthanc_cbir.cli import app
from orthanc_cbir.host.authorization import AuthorizationRules


def test_every_route_has_a_rule_and_viewers_may_only_read_and_search(pacs):
    settings = json.loads(CliRunner().invoke(app, ["config", "--authorization"]).stdout)
    rules = settings["Authorization"]["ExtraPermissions"]
    unchecked = tuple(settings["Authorization"]["UncheckedFolders"])
    pacs.settled()
    paths = pacs.get("/cbir/openapi.json")["paths"]
    assert "/cbir/admin/purge" in paths
    paths["/cbir/permissions"] = ["get"]  # the host answers it

    for path, method in ((each, verb) for each in paths for verb in paths[each]):
        if re.match(r"/(studies|series|instances)/\{\w+\}/", path):
            assert method == "get", "The plugin's own patterns allow no other method."
            continue
        assert not path.startswith(unchecked)
        matching = [names for m, rule, names in rules if m == method and re.fullmatch(rule, path)]
        if path.startswith("/cbir/admin/"):
            expected = "admin-permissions"
        elif method == "get" or path in (
            "/cbir/search",
            "/cbir/slices",
            "/cbir/values",
            "/cbir/handout",
        ):
            expected = "all|view"
        elif method == "delete":
            expected = "all|cbir-erase|admin-permissions"
        elif path.startswith("/cbir/reports"):
            expected = "all|cbir-report|admin-permissions"
        else:
            expected = "all|cbir-diagnose|admin-permissions"
        assert matching == [expected], f"{method} {path}"


def test_a_site_names_the_permission_for_writing():
    def config(name):
        return CliRunner().invoke(app, ["config", "--authorization", "--write-permission", name])

    rules = AuthorizationRules(json.loads(config("share").stdout)["Authorization"])
    assert rules.allows("put", "/cbir/diagnoses/1.2", ["share"])
    assert not rules.allows("put", "/cbir/diagnoses/1.2", ["cbir-diagnose", "edit-labels"])
    assert not rules.allows("delete", "/cbir/diagnoses/1.2", ["share"])
    assert not rules.allows("post", "/cbir/reports", ["share"])
    assert config("").exit_code == config("share|").exit_code == 2
