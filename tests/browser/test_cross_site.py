"""Another website cannot change anything through a browser that is logged in to Orthanc."""

import http.client
import shutil
import threading
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.pacs import Pacs
from tests.scenes import scene

# Browsers send Sec-Fetch-Site to localhost, and not to a plain-HTTP host of an intranet.
PACS_AND_OTHER = [
    ("localhost", "localhost"),
    ("localhost", "other.test"),
    ("pacs.test", "pacs.test"),
    ("pacs.test", "other.test"),
]
FORGE = """async ([root, route, rows]) => {
  const add = (tag, properties, parent = document.body) =>
    parent.appendChild(Object.assign(document.createElement(tag), properties));
  const loaded = (element) =>
    new Promise((done, fail) => {
      element.onload = element.onerror = done;
      setTimeout(() => fail(new Error(`${element.outerHTML} does not load`)), 20000);
    });
  document.body.replaceChildren();
  const erase = `${root}${route}?_method=DELETE&by=`;
  await loaded(add("img", { src: erase + "img" }));
  await loaded(add("script", { src: erase + "script" }));
  await loaded(add("iframe", { src: erase + "iframe" }));
  for (const mode of ["no-cors", "cors"]) {
    const headers = { Accept: "application/json", "Accept-Language": "" };
    const send = (url, more) => fetch(url, { mode, headers, credentials: "include", ...more });
    await send(erase + mode).catch(() => {});
    await send(`${root}/cbir/diagnoses`, { method: "POST", body: rows }).catch(() => {});
  }
  const frame = add("iframe", { name: "sink" });
  add("form", { action: `${root}/cbir/admin/pause`, method: "POST", target: "sink" }).submit();
  await loaded(frame);
}"""
FORGERIES = 8


@pytest.fixture(scope="module")
def intranet(browser):
    """A browser for which the hosts under `.test` are this machine."""
    options = ["--host-resolver-rules=MAP *.test 127.0.0.1", "--no-proxy-server"]
    launch = browser.browser_type.launch
    with closing(launch(executable_path=shutil.which("chromium"), args=options)) as launched:
        yield launched


@pytest.fixture
def ports(pacs):
    """Of another website, and of a proxy that rewrites Host and notes Orthanc's answers."""
    answers = []

    class Website(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.send_header("Referrer-Policy", self.path[1:])
            self.end_headers()
            self.wfile.write(b"<body>")

        def log_message(self, *_):
            pass

    class Proxy(Website):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            del self.headers["Host"]
            with closing(http.client.HTTPConnection("127.0.0.1", pacs.http_port)) as orthanc:
                orthanc.request(self.command, self.path, body or None, self.headers)
                answer = orthanc.getresponse()
                content = answer.read()
            answers.append((answer.status, b"CrossSite" in content))
            self.send_response(answer.status)
            for name in "Content-Type", "Content-Encoding":
                if name in answer.headers:
                    self.send_header(name, answer.headers[name])
            self.end_headers()
            self.wfile.write(content)

        do_POST = do_PUT = do_DELETE = do_GET  # noqa: N815

    with ExitStack() as stack:
        numbers = []
        for handler in Website, Proxy:
            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            stack.callback(server.shutdown)
            numbers.append(server.server_port)
        yield *numbers, answers


def diagnosed(pacs: Pacs):
    pacs.store(source := scene())
    route = f"/cbir/diagnoses/{source.StudyInstanceUID}"
    pacs.http.put(route, json={"Text": "gout"}).raise_for_status()
    return source.StudyInstanceUID, route


def test_another_website_changes_nothing(pacs, intranet, ports):
    website, proxy, answers = ports
    uid, route = diagnosed(pacs)
    rows = f'[{{"StudyInstanceUID": "{uid}", "Text": "forged"}}]'
    with closing(intranet.new_page()) as page:
        for ours, theirs in PACS_AND_OTHER:
            # The second also makes a form send `Origin: null`.
            for policy in "origin", "no-referrer":
                page.goto(f"http://{theirs}:{website}/{policy}")
                answers.clear()
                for port in proxy, pacs.http_port:
                    page.evaluate(FORGE, [f"http://{ours}:{port}", route, rows])
                assert answers == [(403, True)] * FORGERIES, (ours, theirs, policy)
    assert pacs.get(route)["Text"] == "gout" and not pacs.status()["Paused"]


def test_our_page_changes_things_behind_a_proxy_that_rewrites_host(pacs, intranet, ports):
    _, route = diagnosed(pacs)
    send = "async (given) => (await (await import('./api.js')).request(...given)).status"
    with closing(intranet.new_page()) as page:
        for host in "localhost", "pacs.test":
            page.goto(f"http://{host}:{ports[1]}/cbir/app/")
            page.evaluate(send, [route[1:], {"method": "PUT", "body": {"Text": host}}])
            assert pacs.get(route)["Text"] == host
            page.evaluate(send, [route[1:], {"method": "DELETE"}])
            assert "Text" not in pacs.http.get(route).json()
            assert page.evaluate(send, ["cbir/admin/resume", {"method": "POST"}]) == 200
