"""Beside a site's own code: its filter stays on, its failures show, and it gets no token."""

import pytest

from orthanc_cbir.cli.server.configuration import SCRIPT
from tests.pacs import eventually
from tests.scenes import scene

# The name is split, or `find_filter` would take this module for a filter in other tests.
FILTER = """
import orthanc
from rules import HIDDEN
getattr(orthanc, "RegisterIncoming" + "HttpRequestFilter")(lambda uri, **_: uri != HIDDEN)
"""
RUN_OURS = f"import runpy\nrunpy.run_path({str(SCRIPT)!r})\n"

# Stands in for the authorization plugin, which hands the Authorization header of the routes that it
# overrides to a service that logs it. Version 0.11.4 overrides fewer, and never that of a file.
AUTHORIZATION = """
import json, orthanc

core = orthanc.RestApiGet
listed = {"/plugins": ["authorization"], "/plugins/authorization": {"Version": VERSION}}
orthanc.RestApiGet = lambda uri: json.dumps(listed[uri]).encode() if uri in listed else core(uri)

def override(output, uri, **request):
    if uri.endswith("/file") and VERSION == "0.11.4":
        orthanc.LogWarning("A file is fetched directly")
    else:
        orthanc.LogWarning("The service got " + request["headers"].get("authorization", "nothing"))
    if request["method"] == "DELETE":
        orthanc.RestApiDelete(uri)
        return output.AnswerBuffer("{}", "application/json")
    output.AnswerBuffer(core(uri), "application/json")

for pattern in "/(patients|studies|series|instances)/.+", "/(tools/.+|plugins|jobs|changes)":
    orthanc.RegisterRestCallback(pattern, override)
"""

FAILING = """
import orthanc

def fail_on_demand(output, uri, **request):
    if request["headers"].get("x-fail") == uri:
        return output.SendHttpStatusCode(500)
    output.AnswerBuffer(orthanc.RestApiGet(uri), "application/json")

orthanc.RegisterRestCallback("/(studies|series|instances)/[^/]+", fail_on_demand)
"""


def test_a_permission_check_that_fails_is_an_error_on_every_route(launch, tmp_path):
    (script := tmp_path / "failing.py").write_text(RUN_OURS + FAILING)
    pacs = launch(PythonScript=str(script))
    query, hit = pacs.store(scene()), pacs.store(source := scene())
    pacs.settled()
    diagnosis = f"/cbir/diagnoses/{source.StudyInstanceUID}"
    for level, key in ("studies", "ParentStudy"), ("series", "ParentSeries"), ("instances", "ID"):
        requests = [
            ("GET", f"/instances/{query['ID']}/similar", None),
            ("GET", f"/instances/{hit['ID']}/cbir/thumbnail", None),
            ("POST", "/cbir/search", {"Like": [{"SOPInstanceUID": source.SOPInstanceUID}]}),
        ]
        if level == "studies":
            requests += [("PUT", diagnosis, {"Text": "gout"}), ("GET", diagnosis, None)]
        for method, route, body in requests:
            failing = {"X-Fail": f"/{level}/{hit[key]}"}
            answer = pacs.http.request(method, route, json=body, headers=failing)
            assert answer.status_code == 503, route
            assert "permission check failed" in answer.json()["Message"]


@pytest.mark.parametrize(("version", "runs_ours"), [("1.10", False), ("1.12", True)])
def test_a_filter_named_by_python_path_stays_on(launch, tmp_path, version, runs_ours):
    (tmp_path / "rules.py").write_text("HIDDEN = '/patients'")
    (script := tmp_path / "site_filter.py").write_text(RUN_OURS * runs_ours + FILTER)
    pacs = launch(version, Python={"Path": str(script)})
    assert pacs.http.get("/patients").status_code == 403
    eventually(pacs.status)
    assert pacs.http.post("/cbir/search", json={}).json()["Error"] == "FilterMayTrustAddress"
    assert len(pacs.children("orthanc_cbir.engine")) == 1


def test_orthanc_does_not_start_without_the_script_that_python_path_names(launch, tmp_path):
    with pytest.raises(AssertionError, match=r"absent\.py"):
        launch(Python={"Path": str(tmp_path / "absent.py")})


@pytest.mark.parametrize(("version", "plugin"), [("1.10", "0.12.0"), ("1.12", "0.11.4")])
def test_the_token_never_reaches_the_authorization_service(launch, tmp_path, version, plugin):
    (script := tmp_path / "stand_in.py").write_text(
        f"{RUN_OURS}VERSION = {plugin!r}{AUTHORIZATION}"
    )
    pacs = launch(version, PythonScript=str(script))
    pacs.store(scene(AccessionNumber="A1"))
    hit = pacs.store(scene())
    assert pacs.settled()["Indexed"] == 2
    assert pacs.found({"AccessionNumber": "A1"}) == [hit["ParentStudy"]]
    pacs.delete(f"/studies/{hit['ParentStudy']}")
    pacs.post("/cbir/admin/reconcile")
    eventually(lambda: pacs.settled()["Indexed"] == 1)
    assert pacs.status()["Problem"] is None
    assert "The service got nothing" in pacs.log and "Bearer" not in pacs.log
    assert ("fetched directly" in pacs.log) == (plugin == "0.11.4")

    for headers in {}, {"Authorization": "Bearer guessed"}:
        relayed = pacs.http.get("/cbir/engine/relay", headers={"Cbir-Path": "/patients", **headers})
        assert relayed.json()["Error"] == "UnknownRoute"
