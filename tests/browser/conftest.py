import http.client
import shutil
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.firefox import started

PREFIX = "/hospital/pacs"
expect.set_options(timeout=20_000)


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(scope="session")
def firefox(tmp_path_factory):
    with started(tmp_path_factory.mktemp("firefox")) as firefox:
        yield firefox


@pytest.fixture
def page(browser):
    """Fails the test if a script of ours throws or logs an error."""
    with closing(browser.new_context(viewport={"width": 1440, "height": 900})) as context:
        page, errors = context.new_page(), []
        page.expected_statuses = set()

        def on_console(message):
            expected = any(f"status of {n} " in message.text for n in page.expected_statuses)
            # A case without a diagnosis answers 404.
            expected |= "of 404 " in message.text and "/cbir/diagnoses/" in message.location["url"]
            if message.type == "error" and "/cbir/" in page.url and not expected:
                errors.append(message.text)

        page.on("console", on_console)
        # Orthanc Explorer throws by itself on a deep link.
        page.on(
            "pageerror", lambda e: "/app/libs/" in e.stack.split("\n")[1] or errors.append(e.stack)
        )
        yield page
    assert not errors, "\n".join(errors)


@pytest.fixture
def proxied():
    """Gives the address at which a reverse proxy serves an Orthanc under a sub-path."""
    servers = []

    def proxied(pacs):
        class Proxy(BaseHTTPRequestHandler):
            def relay(self):
                if not self.path.startswith(PREFIX + "/"):
                    return self.send_error(404)
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                with closing(http.client.HTTPConnection("127.0.0.1", pacs.http_port)) as orthanc:
                    orthanc.request(self.command, self.path[len(PREFIX) :], body, self.headers)
                    answer = orthanc.getresponse()
                    self.send_response(answer.status)
                    for name, value in answer.getheaders():
                        if name.lower() not in ("connection", "keep-alive"):
                            self.send_header(name, value)
                    self.end_headers()
                    return self.wfile.write(answer.read())

            do_GET = do_POST = relay  # noqa: N815

            def log_message(self, *_):
                pass

        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Proxy))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}{PREFIX}"

    yield proxied
    for server in servers:
        server.shutdown()
        server.server_close()
