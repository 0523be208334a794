"""Nobody sees anything of a study that Orthanc would not show them."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from orthanc_cbir.cli.server.configuration import SCRIPT
from orthanc_cbir.host.access import AccessPolicy
from orthanc_cbir.host.site_filter import find_filter
from tests.pacs import NEWEST, VERSIONS, Pacs, eventually, every_version
from tests.scenes import picture, scene, upload

USERS = {"root": "r", "alice": "a", "bob": "b"}

# Each user may open the studies whose InstitutionName is their name, and all inside those.
FILTER = """
function IncomingHttpRequestFilter(method, uri, ip, username, headers)
  if username == 'root' or TRUSTED then return true end
  local level, id = string.match(uri, '^/(%a+)/(%x+%-[%x-]+)')
  if not level then return true end
  local path = level == 'studies' and '' or '/study'
  local found, study = pcall(RestApiGet, '/' .. level .. '/' .. id .. path)
  if not found or not study then return true end
  return ParseJson(study).MainDicomTags.InstitutionName == username
end
"""


def filtered(folder, version, *, trusts="false", **cbir):
    (folder / "filter.lua").write_text(FILTER.replace("TRUSTED", trusts))
    return Pacs(
        folder,
        version,
        login=("root", "r"),
        AuthenticationEnabled=True,
        RegisteredUsers=USERS,
        LuaScripts=["filter.lua"],
        Cbir={"Administrators": ["root"], "DiagnosisWriters": ["bob"], **cbir},
    )


@pytest.fixture(scope="module", params=VERSIONS)
def hospital(request, tmp_path_factory, weights):
    """Bob's studies are all nearer to Alice's first than her own others are."""
    with filtered(tmp_path_factory.mktemp("two"), request.param, FilterIgnoresAddress=True) as pacs:
        motifs = {"alice": ["rings", "bricks", "blobs", "stripes"], "bob": ["rings"] * 12}
        owned = {}
        for user, kinds in motifs.items():
            sources = [
                scene(kind, InstitutionName=user, AccessionNumber=f"{user}{n}" if n else "shared")
                for n, kind in enumerate(kinds)
            ]
            owned[user] = [pacs.store(source) | {"Source": source} for source in sources]
        pacs.settled()
        yield pacs, owned


def test_every_route_needs_a_login(hospital):
    pacs, owned = hospital
    routes = ["/cbir/app/", "/cbir/openapi.json", *pacs.get("/cbir/openapi.json")["paths"]]
    with pacs.client() as stranger:
        for route in routes:
            for method in "GET", "POST":
                address = route.replace("{id}", owned["bob"][0]["ID"])
                assert stranger.request(method, address).status_code == 401


@pytest.mark.parametrize(("user", "other"), [("alice", "bob"), ("bob", "alice")])
def test_hits_are_the_callers_own_and_the_page_is_full(hospital, user, other):
    pacs, owned = hospital
    with pacs.client((user, USERS[user])) as client:
        for example in {"AccessionNumber": "shared"}, upload(picture("rings")):
            response = client.post("/cbir/search", json={"Like": [example], "Limit": 3})
            results = response.json()["Results"]
            assert len(results) == 3
            assert response.json()["NearestCases"] == len(owned[user]) - ("Image" not in example)
            assert {r["Instance"] for r in results} <= {stored["ID"] for stored in owned[user]}
            assert all(client.get(r["Links"]["Thumbnail"]).is_success for r in results)
            assert not any(stored["ParentStudy"] in response.text for stored in owned[other])
    assert f'Search {{"User": "{user}"' in eventually(lambda: user in pacs.log and pacs.log)


def test_a_forbidden_example_is_answered_like_an_unknown_one(hospital):
    pacs, owned = hospital
    stored, nothing = owned["bob"][1], "-".join(["0" * 8] * 5)
    names = {"Instance": "ID", "Series": "ParentSeries", "Study": "ParentStudy"}
    pairs = [(name, stored[key], nothing) for name, key in names.items()]
    for tag in "SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID", "AccessionNumber":
        pairs.append((tag, stored["Source"][tag].value, "1.2.3"))
    with pacs.client(("alice", "a")) as alice:
        for name, *values in pairs:
            forbidden, unknown = (
                alice.post("/cbir/search", json={"Like": [{name: v}]}) for v in values
            )
            assert (forbidden.status_code, forbidden.text) == (404, unknown.text)
        for route in "cbir/thumbnail", "cbir/handout", "cbir", "similar":
            assert alice.get(f"/instances/{stored['ID']}/{route}").status_code == 403


def test_only_administrators_administer(hospital):
    pacs, _ = hospital
    with pacs.client(("alice", "a")) as alice:
        for route in "pause", "reindex", "reconcile", "retry":
            assert "Cbir.Administrators" in alice.post(f"/cbir/admin/{route}").json()["Message"]
        assert alice.get("/cbir/admin/problems").status_code == 403
        forged = json.dumps({"User": "root", "Headers": {}, "Query": ""})
        assert alice.post("/cbir/admin/pause", headers={"Cbir-Caller": forged}).status_code == 403
    assert pacs.post("/cbir/admin/resume")["Paused"] is False


def test_the_page_is_told_what_each_user_may_do(hospital):
    pacs, _ = hospital
    everything = ["Write", "Erase", "SendReports", "Administer"]
    for user, may in {"alice": [], "bob": ["Write", "SendReports"], "root": everything}.items():
        with pacs.client((user, USERS[user])) as client:
            told = client.get("/cbir/permissions").json()
        assert told.pop("User") == user
        assert [name for name, allowed in told.items() if allowed] == may


def test_each_list_gives_only_its_own_right():
    lists = {"DiagnosisWriters": ["writer"], "ReportSenders": ["ris"], "Erasers": ["clerk"]}
    policy = AccessPolicy({"Cbir": lists}, "a filter")
    for user, right in {"writer": "Write", "ris": "SendReports", "clerk": "Erase"}.items():
        assert [name for name, has in policy.permissions(user, None).items() if has] == [right]


def test_diagnoses_follow_the_studies_and_have_their_writers(hospital):
    pacs, owned = hospital
    routes = {
        user: f"/cbir/diagnoses/{owned[user][1]['Source'].StudyInstanceUID}" for user in owned
    }
    with pacs.client(("alice", "a")) as alice, pacs.client(("bob", "b")) as bob:
        assert "DiagnosisWriters" in alice.put(routes["alice"], json={"Text": "x"}).text
        assert alice.delete(routes["alice"]).status_code == 403
        assert bob.put(routes["bob"], json={"Labels": ["gout"]}).json()["State"] == "Shown"
        pacs.http.put(routes["alice"], json={"Text": "gout or not"}).raise_for_status()
        assert bob.put(routes["alice"], json={"Text": "overwritten"}).is_client_error
        assert bob.delete(routes["alice"]).is_client_error
        assert alice.get(routes["alice"]).json()["Text"] == "gout or not"
        assert alice.get(routes["alice"] + "/history").is_success
        assert "DiagnosisWriters" in alice.post(routes["alice"] + "/restore", json={}).text
        assert "DiagnosisWriters" in alice.post("/cbir/findings", json={}).text
        assert "Erasers" in bob.delete("/cbir/findings/any").text
        assert "Erasers" in bob.delete(routes["bob"]).text
        assert "Erasers" in bob.delete("/cbir/reports/1.2").text
        assert "DiagnosisWriters" in alice.post("/cbir/reports", json={}).text
        planted = [{"AccessionNumber": n, "Text": "planted"} for n in ("alice1", "nobody's")]
        forbidden, unknown = bob.post("/cbir/reports", json=planted).json()["Reports"]
        assert forbidden == unknown and alice.get(routes["alice"]).json()["Reports"] == []
        forbidden, unknown = alice.get(routes["bob"]), alice.get("/cbir/diagnoses/1.2.3")
        assert (forbidden.status_code, forbidden.text) == (404, unknown.text)
        [hit] = alice.post("/cbir/search", json={"Text": "gout"}).json()["Results"]
        assert (hit["Instance"], hit["Score"]) == (owned["alice"][1]["ID"], 1)


SITE_SCRIPT = """
import runpy
runpy.run_path({script!r})

import orthanc

def on_change(change, level, resource):
    if change == orthanc.ChangeType.NEW_INSTANCE:
        orthanc.LogWarning("The site saw " + resource)

def only_their_own(uri, headers, **_):
    restricted = headers.get("x-remote.user") == "müller"
    return not (restricted and uri.startswith("/studies/") and uri.count("/") == 2)

orthanc.RegisterOnChangeCallback(on_change)
getattr(orthanc, "RegisterIncoming" + "HttpRequestFilter")(only_their_own)
"""


@pytest.mark.parametrize("version", VERSIONS)
def test_a_sites_own_script_keeps_its_events_and_its_filter(launch, tmp_path, version):
    (site := tmp_path / "site_script.py").write_text(SITE_SCRIPT.format(script=str(SCRIPT)))
    pacs = launch(version, PythonScript=str(site))
    stored = pacs.store(scene())
    assert pacs.settled()["Indexed"] == 1 and f"The site saw {stored['ID']}" in pacs.log
    body = {"Like": [upload(picture("rings"))]}
    assert pacs.http.post("/cbir/search", json=body).json()["Error"] == "FilterMayTrustAddress"
    pacs.settings["Cbir"]["FilterIgnoresAddress"] = True
    pacs.restart().settled()
    for user, count in ("alice", 1), ("müller", 0):
        answer = pacs.http.post("/cbir/search", json=body, headers={"X-Remote.User": user.encode()})
        assert len(answer.json()["Results"]) == count


@every_version
def test_a_method_override_does_not_turn_a_check_into_a_write(pacs):
    stored = pacs.store(scene())
    for method in "DELETE", "PUT":
        pacs.http.get(f"/studies/{stored['ParentStudy']}/similar?_method={method}&short&full")
        pacs.http.post(
            "/cbir/search",
            json={"Like": [{"Instance": stored["ID"]}]},
            headers={"X-HTTP-Method-Override": method},
        )
    assert pacs.get(f"/instances/{stored['ID']}/similar?short&full")["Query"]["Like"][0]["Tags"]


def test_a_filter_that_may_trust_this_machine_stops_all_searches(tmp_path, weights):
    with filtered(tmp_path, NEWEST, trusts="ip == '127.0.0.1'") as pacs:
        theirs = pacs.store(scene(InstitutionName="bob"))["ID"]
        assert pacs.settled()["Indexed"] == 1
        with pacs.client(("alice", "a")) as alice:
            for refused in [
                alice.post("/cbir/search", json={"Like": [upload(picture("rings"))]}),
                alice.get(f"/instances/{theirs}/similar"),
                alice.get(f"/instances/{theirs}/cbir/thumbnail"),
                alice.get(f"/instances/{theirs}/cbir"),
            ]:
                assert refused.status_code == 403
                assert "Cbir.FilterIgnoresAddress" in refused.json()["Message"]


def test_what_counts_as_a_possible_filter(tmp_path):
    routing, including = tmp_path / "routing.lua", tmp_path / "including.lua"
    routing.write_text("function OnStoredInstance(id) end -- as we require")
    including.write_text("dofile('rules.lua')")
    assert find_filter([routing], ["python", "dicom-web", "authorization"]) is None
    assert find_filter([], ["osimis-web-viewer", "orthanc-pixels-masker"]) is None
    assert "including.lua" in find_filter([routing, including], [])
    assert "absent.lua" in find_filter([tmp_path / "absent.lua"], [])
    assert "home-made" in find_filter([], ["home-made"])


def test_a_rush_of_searches_is_turned_away_cleanly(pacs):
    body = {"Like": [upload(picture("rings"))] * 2}

    def ask(_):
        with pacs.client() as client:
            return client.post("/cbir/search", json=body)

    with ThreadPoolExecutor(40) as clients:
        answers = list(clients.map(ask, range(40)))
    assert {answer.status_code for answer in answers} == {200, 503}
    for answer in answers:
        assert answer.is_success or (
            answer.headers["Retry-After"] and answer.json()["Error"] == "Busy"
        )
