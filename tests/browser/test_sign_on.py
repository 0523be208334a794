"""Single sign-on, on Orthanc 1.13, against our stand-in for the authorization plugin."""

import json
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs, urljoin, urlsplit

import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from orthanc_cbir.cli import app
from orthanc_cbir.cli.client import Client
from orthanc_cbir.cli.errors import CommandError
from orthanc_cbir.cli.reports.sending import refusals
from tests.browser.keycloak_stand_in import Keycloak
from tests.browser.test_page import press
from tests.install.test_docker import DOCKER
from tests.pacs import Pacs, eventually
from tests.scenes import scene

STAND_IN = Path(__file__).with_name("authorization_stand_in.py")


def printed():
    return json.loads(CliRunner().invoke(app, ["config", "--authorization", "--explorer2"]).stdout)


@pytest.fixture(scope="module")
def tokens():
    return SimpleNamespace(
        of=lambda user, state="first": f"{user}.{state}", link=lambda study: f"link.{study}"
    )


@pytest.fixture(scope="module")
def keycloak():
    with Keycloak() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def guarded(tmp_path_factory, weights, keycloak):
    folder, settings = tmp_path_factory.mktemp("sign-on"), printed()
    scripts = [str(STAND_IN), settings["PythonScript"]]
    (script := folder / "hospital.py").write_text(
        f"import runpy\nKEPT = [*map(runpy.run_path, {scripts})]"
    )
    authorization = settings["Authorization"] | {
        "WebServiceRootUrl": "http://never-asked.invalid/",
        "StandardConfigurations": ["orthanc-explorer-2", "ohif"],
    }
    return Pacs(
        folder,
        "1.13",
        PythonScript=str(script),
        Authorization=authorization,
        OrthancExplorer2={"Keycloak": keycloak.settings},
    )


@pytest.fixture(scope="module")
def site(guarded, tokens):
    guarded.http.headers["token"] = tokens.of("admin")
    with guarded as pacs:
        source = scene("rings")
        query, case, other = (pacs.store(s) for s in (scene("rings"), source, scene("stripes")))
        for each in query, case:
            pacs.http.put(f"/studies/{each['ParentStudy']}/labels/external").raise_for_status()
        assert pacs.settled(40)["Indexed"] == 3

        def ask(token, method, route, body=None):
            return pacs.http.request(method, route, json=body, headers={"token": token})

        yield SimpleNamespace(
            pacs=pacs,
            ask=ask,
            query=query,
            case=case,
            other=other,
            diagnosis=f"/cbir/diagnoses/{source.StudyInstanceUID}",
            similar=f"/instances/{query['ID']}/similar",
        )


def test_each_login_finds_only_its_own_studies(site, tokens):
    def found(token):
        return [hit["Study"] for hit in site.ask(token, "GET", site.similar).json()["Results"]]

    assert found(tokens.of("doctor")) == [site.case["ParentStudy"], site.other["ParentStudy"]]
    assert found(tokens.of("external")) == [site.case["ParentStudy"]]


def test_a_shared_link_gets_nothing_of_ours(site, tokens):
    study, series, instance = (site.query[key] for key in ("ParentStudy", "ParentSeries", "ID"))
    link, own = tokens.link(study), {"studies": study, "series": series, "instances": instance}
    assert site.ask(link, "GET", f"/studies/{study}").is_success
    under_the_study = 0
    for path, methods in site.pacs.get("/cbir/openapi.json")["paths"].items():
        identifier = own.get(path.split("/")[1])
        for method in methods:
            answer = site.ask(link, method, path.replace("{id}", identifier or "x"))
            assert answer.status_code == 403, path
            if identifier:
                assert answer.json()["Error"] == "SignedOut", path
                under_the_study += 1
    assert under_the_study >= 11


def test_an_outage_of_the_service_is_an_error_and_never_a_shorter_answer(site, tokens):
    def search(state):
        body = {"Like": [{"Instance": site.query["ID"]}]}
        return site.ask(tokens.of("doctor", state), "POST", "/cbir/search", body)

    failed = search("failing")
    assert failed.status_code == 503 and "authorization service" in failed.json()["Message"]
    assert search("flickering").json()["Results"] == search("first").json()["Results"] != []


def test_a_login_that_expires_during_a_search_is_no_empty_result(site, tokens):
    answer = site.ask(
        tokens.of("doctor", "expiring"),
        "POST",
        "/cbir/search",
        {"Like": [{"Instance": site.query["ID"]}]},
    )
    assert (answer.status_code, answer.json()["Error"]) == (403, "SignedOut")


def test_what_each_user_is_offered_is_what_they_may_do(site, tokens):
    requests = {
        "Write": ("POST", "/cbir/diagnoses", {"Rows": []}),
        "Erase": ("DELETE", "/cbir/findings/absent"),
        "SendReports": ("POST", "/cbir/reports", []),
        "Administer": ("POST", "/cbir/admin/resume", {}),
    }
    users = {"clerk": [], "doctor": ["Write"], "ris": ["SendReports"], "admin": [*requests]}
    for user, rights in users.items():
        token = tokens.of(user)
        told = site.ask(token, "GET", "/cbir/permissions").json()
        assert told == {"User": f"Dr {user.title()}"} | {name: name in rights for name in requests}
        for name, request in requests.items():
            assert (site.ask(token, *request).status_code in (200, 404)) == (name in rights)
    [hit, _] = site.pacs.get(site.similar)["Results"]
    assert hit["Links"].keys() == {"Thumbnail", "Explorer2", "Ohif"}
    assert site.pacs.http.get("/app/explorer.html").status_code == 403


def test_the_log_and_a_findings_history_name_the_user(site, tokens):
    doctor = tokens.of("doctor")
    mark = {"Instance": site.other["ID"], "Region": [0.2, 0.2, 0.4, 0.4], "Labels": ["Cyst"]}
    route = f"/cbir/findings/{site.ask(doctor, 'POST', '/cbir/findings', mark).json()['ID']}"
    [version] = site.pacs.get(f"{route}/history")["Versions"]
    assert version["Author"] == "Dr Doctor"
    site.pacs.delete(route)
    site.pacs.http.get(site.similar, params={"token": doctor}, headers={"token": doctor})
    eventually(lambda: 'Search {"User": "Dr Doctor", "UserId": "id-doctor"' in site.pacs.log)
    assert '{"User": "Dr Doctor", "UserId": "id-doctor", "Studies"' in site.pacs.log
    assert doctor not in site.pacs.log


def sign_in(explorer2, token):
    explorer2.evaluate("token => localStorage.setItem('vue-token', token)", token)


@pytest.fixture
def explorer2(site, page):
    """The tab that holds the login."""
    page.expected_statuses = {401, 403, 404}
    tab = page.context.new_page()
    tab.goto(f"{site.pacs.url}/ui/app/filtered-studies")
    return tab


def test_a_click_in_explorer_2_outlasts_a_refresh_and_an_expiry(site, tokens, page, explorer2):
    sent = []
    page.context.on("request", lambda request: sent.append(request))
    used = [tokens.of("doctor", state) for state in ("first", "second", "expired", "third")]
    sign_in(explorer2, used[0])
    [button] = printed()["OrthancExplorer2"]["UiOptions"]["CustomButtons"]["instance"]
    page.goto(urljoin(explorer2.url, button["Url"].replace("{UUID}", site.query["ID"])))
    expect(page.locator("#user")).to_have_text("Dr Doctor")
    expect(page.locator(".open")).to_have_count(2)

    with page.expect_request(lambda request: request.headers.get("token") == used[1]):
        sign_in(explorer2, used[1])
    page.locator(".open").first.click()
    expect(page.locator("#links > *")).to_have_text(["Open in", "OHIF", "Explorer 2"])
    with page.context.expect_page() as opened:
        press(page, "OHIF")
    opened.value.wait_for_url("**/ohif/viewer?*", wait_until="commit")
    [link] = parse_qs(urlsplit(opened.value.url).query)["token"]
    studies = [f"/studies/{each['ParentStudy']}" for each in (site.case, site.query)]
    assert [site.ask(link, "GET", study).status_code for study in studies] == [200, 403]

    press(page, "Record a diagnosis")
    (text := page.get_by_role("textbox", name="Text")).fill("Typed at length")
    sign_in(explorer2, used[2])
    expect(page.locator("#signed-out")).to_contain_text("You are not signed in")
    expect(text).to_be_hidden()
    sign_in(explorer2, used[3])
    expect(page.locator("#signed-out")).to_be_hidden()
    expect(text).to_have_value("Typed at length")
    press(page, "Save")
    expect(text).to_be_hidden()
    [version] = site.pacs.get(f"{site.diagnosis}/history")["Versions"]
    assert (version["Text"], version["Author"]) == ("Typed at length", "Dr Doctor")
    expect(page.get_by_role("button", name="Edit the diagnosis")).to_be_visible()
    expect(page.get_by_role("button", name="Erase…")).to_have_count(0)
    assert not any(t in r.url + r.headers.get("referer", "") for r in sent for t in used)


def test_logging_out_hides_the_page_and_the_next_user_gets_an_empty_one(
    site, tokens, keycloak, page, explorer2
):
    sign_in(explorer2, first := tokens.of("doctor", "leaving"))
    page.goto(address := f"{site.pacs.url}/cbir/app/?Instance={site.query['ID']}")
    page.locator(".open").last.click()
    press(page, "Record a diagnosis")
    page.get_by_role("textbox", name="Text").fill("Not yet saved")

    keycloak.logged_out.add(first)  # Explorer 2 leaves the token, and goes to the login page
    explorer2.evaluate("localStorage.setItem('kc-callback-state', '{}')")
    expect(page.locator("#signed-out")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.locator("body > :visible")).to_have_id("signed-out")
    (another := page.context.new_page()).goto(address)
    expect(another.locator("#signed-out")).to_be_visible()
    expect(another.locator(".open")).to_have_count(0)
    another.close()

    sent = []
    page.on("request", lambda request: "token" in request.headers and sent.append(request.url))
    sign_in(explorer2, tokens.of("clerk"))
    expect(page.locator("#user")).to_have_text("Dr Clerk")
    assert page.url == f"{site.pacs.url}/cbir/app/"
    expect(page.locator(".open, #report form")).to_have_count(0)
    assert {url.rpartition("/")[2] for url in sent} <= {"profile", "permissions", "status"}


def test_a_change_of_user_with_no_logout_empties_the_page(site, tokens, page, explorer2):
    sign_in(explorer2, tokens.of("doctor"))
    page.goto(f"{site.pacs.url}/cbir/app/?Instance={site.query['ID']}")
    expect(page.locator(".open")).to_have_count(2)
    sign_in(explorer2, tokens.of("external"))
    expect(page.locator("#user")).to_have_text("Dr External")
    expect(page.locator(".open")).to_have_count(0)


def test_the_login_of_an_explorer_2_without_keycloak_is_found(site, tokens, page, explorer2):
    explorer2.evaluate("token => localStorage.setItem('token', token)", tokens.of("external"))
    page.goto(f"{site.pacs.url}/cbir/app/?Instance={site.query['ID']}")
    expect(page.locator("#user")).to_have_text("Dr External")
    expect(page.locator(".open")).to_have_count(1)


def test_the_page_tells_an_outage_from_a_refusal(site, tokens, browser):
    with browser.new_context() as context:
        page = context.new_page()
        token = tokens.of("doctor", "down")
        page.goto(f"{site.pacs.url}/cbir/app/?Instance={site.query['ID']}#token={token}")
        expect(page.locator("#notices")).to_contain_text("authorization service does not answer")
        expect(page.locator("#signed-out")).to_be_hidden()


def test_a_viewers_token_for_one_study_gives_way_to_a_login(site, tokens, page, explorer2):
    address = f"{site.pacs.url}/cbir/app/?Instance={site.query['ID']}"
    page.goto(f"{address}#token={tokens.link(site.query['ParentStudy'])}")
    expect(page.locator("#signed-out")).to_contain_text("is for one study only")
    assert "token" not in page.url
    sign_in(explorer2, tokens.of("doctor"))
    expect(page.locator(".open")).to_have_count(2)

    page.goto(f"{address}&token={tokens.of('external')}")
    expect(page.locator("#user")).to_have_text("Dr External")
    expect(page.locator(".open")).to_have_count(1)
    page.reload()
    expect(page.locator("#user")).to_have_text("Dr External")
    page.goto(f"{address}&Frame=0")
    expect(page.locator("#user")).to_have_text("Dr Doctor")


def test_commands_log_in_by_a_token_or_say_why_not(site, tokens, tmp_path):
    (file := tmp_path / "image.dcm").write_bytes(
        site.pacs.http.get(f"/instances/{site.other['ID']}/file").content
    )

    def run(*command, **environment):
        return CliRunner().invoke(
            app, [*map(str, command), "--url", site.pacs.url], env=environment
        )

    admin = tokens.of("admin")
    assert run("diagnoses", "export", tmp_path / "a.csv", ORTHANC_TOKEN=admin).exit_code == 0
    for environment, cause in [
        ({}, "ORTHANC_TOKEN"),
        ({"ORTHANC_TOKEN": tokens.of("admin", "expired")}, "may have expired"),
        ({"ORTHANC_HEADERS": f"Token: {tokens.of('doctor')}"}, "not allow Dr Doctor to"),
        ({"ORTHANC_HEADERS": admin}, "must hold lines like"),
        ({"ORTHANC_HEADERS_FILE": str(tmp_path / "absent")}, "cannot be read"),
    ]:
        for command in ["import", file], ["reports", "export", tmp_path / "reports.ndjson"]:
            refused = run(*command, **environment)
            assert (
                refused.exit_code == 1 and cause in refused.stderr and admin not in refused.output
            )


def test_a_listener_takes_up_a_renewed_token(site, tokens, tmp_path, monkeypatch):
    monkeypatch.setenv("ORTHANC_HEADERS_FILE", str(file := tmp_path / "login"))
    file.write_text(f"token: {tokens.of('ris', 'expired')}\n")
    client, reports = (
        Client(site.pacs.url),
        [{"AccessionNumber": "A1", "PatientID": "P1", "Text": "Normal."}],
    )
    with pytest.raises(CommandError, match="may have expired"):
        refusals(client, reports)
    file.write_text(f"\ufefftoken: {tokens.of('ris')}\r\n")
    assert refusals(client, reports) == []


def test_the_health_check_logs_in_by_a_token(site, tokens):
    def health(**environment):
        command = [
            sys.executable,
            "-IS",
            DOCKER / "healthcheck.py",
            site.pacs.folder / "orthanc.json",
        ]
        return subprocess.run(command, env=environment, capture_output=True, text=True).stderr

    doctor = tokens.of("doctor")
    assert health(ORTHANC_TOKEN=doctor) == health(ORTHANC_HEADERS=f"token: {doctor}") == ""
    assert "refuses the health check's login" in health()
    assert "must hold lines like" in health(ORTHANC_HEADERS=doctor)
