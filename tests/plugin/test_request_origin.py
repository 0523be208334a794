"""Which requests count as made by another website."""

import pytest

from orthanc_cbir.host.cross_site import require_own_site
from orthanc_cbir.host.responses import HttpError
from tests.pacs import every_version

FIREFOX = {"user-agent": "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"}
JSON = {"content-type": "application/json; charset=utf-8"}


def passes(headers, method="POST", uri="/cbir/any/route/to/come", body=b""):
    try:
        require_own_site(method, uri, {"host": "pacs:8042", **headers}, body)
    except HttpError:
        return False
    return True


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"user-agent": "curl/8.5.0", "content-type": "application/x-www-form-urlencoded"},
        {"user-agent": "Mozilla/5.0 (Windows NT; Windows NT 10.0; en-US) WindowsPowerShell/5.1"},
        {"user-agent": "Mozilla/3.0 (compatible; Indy Library)"},
        {"user-agent": "Java/17", "accept": "text/html, image/gif, image/jpeg, */*; q=.2"},
        {"user-agent": "node", "accept-language": "*", "sec-fetch-mode": "cors"},
        FIREFOX | JSON,
        FIREFOX | {"origin": "http://pacs:8042"},
        FIREFOX | {"origin": "https://public", "sec-fetch-site": "same-origin"},
        FIREFOX | {"origin": "http://public:81", "x-forwarded-host": "public:81"},
        FIREFOX | JSON | {"origin": "http://pacs", "host": "pacs"},
        FIREFOX | {"origin": "https://ris", "sec-fetch-site": "same-site", "cbir-request": "1"},
    ],
)
def test_programs_and_the_sites_own_pages_pass(headers):
    assert passes(headers) and passes(headers, "DELETE")


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"sec-fetch-site": "none"},
        {"sec-fetch-site": "same-site", "origin": "http://pacs:8042"},
        JSON | {"sec-fetch-site": "cross-site"},
        JSON | {"origin": "http://other"},
        {"origin": "null", "x-forwarded-host": ""},
        {"origin": "http://pacs:8043"},
        {"origin": "http://pacs", "host": "pacs"},
        {"content-type": "text/plain; application/json"},
    ],
)
def test_a_browser_that_shows_no_intent_may_only_read(headers):
    headers = FIREFOX | headers
    assert not any(passes(headers, method) for method in ("POST", "PUT", "DELETE"))
    assert passes(headers, "GET") and passes(headers, "POST", "/cbir/search")


def test_a_put_with_a_body_is_no_disguised_get():
    assert passes(FIREFOX, "PUT", body=b"{}") and not passes(FIREFOX, "POST", body=b"{}")


@every_version
def test_every_route_that_changes_something_is_guarded(pacs):
    paths = pacs.get("/cbir/openapi.json")["paths"]
    unguarded = {
        path
        for path, methods in paths.items()
        for method in methods.keys() - {"get"}
        if "CrossSite" not in pacs.http.request(method, path, headers={"Origin": "null"}).text
    }
    assert unguarded == {"/cbir/search", "/cbir/slices", "/cbir/values"}
