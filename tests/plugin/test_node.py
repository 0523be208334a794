"""The engine's requests to Orthanc, against a server that misbehaves on demand."""

import io
import json
import re
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from orthanc_cbir.engine.orthanc.caller import Caller
from orthanc_cbir.engine.orthanc.client import Archive
from orthanc_cbir.engine.orthanc.node import ArchiveDown, Node
from orthanc_cbir.engine.orthanc.nodes import Nodes
from orthanc_cbir.engine.settings import Settings

ASKED = []


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        port = str(self.client_address[1]).encode()
        ASKED.append(self.path)
        body = b"<html>" if "login" in self.path else port
        fixed = {
            "/cbir/engine/direct": b'".*"',
            "/plugins": b'["x"]',
            "/plugins/x": b'{"Version": "1"}',
        }
        body = fixed.get(self.path, body)
        status = re.search(r"[/?](\d{3})\b", self.path)
        self.send_response(int(status[1]) if status else 200)
        self.send_header("Content-Length", len(body) + ("cut" in self.path))
        self.end_headers()
        self.wfile.write(body)
        self.close_connection = "cut" in self.path or "last" in self.path

    def log_message(self, *_):
        pass


@pytest.fixture(params=["http", "https"])
def url(request, certificate):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if request.param == "https":
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"{request.param}://127.0.0.1:{server.server_port}"
        server.shutdown()


def archive_at(url, **settings):
    nodes = Nodes(settings := Settings(**settings))
    nodes.add(Node(url, "token", settings))
    return Archive(nodes)


def check(url, argument):
    described = {"User": None, "Node": [url, "token"], "Headers": {}, "Query": str(argument)}
    return Caller(archive_at(url).nodes, json.dumps(described)).study("-".join(["a" * 8] * 5))


@pytest.mark.parametrize("url", ["http"], indirect=True)
def test_plugins_are_asked_for_once_each_time_that_orthanc_starts(url):
    archive = archive_at(url)
    ASKED.clear()
    assert archive.plugins() == archive.plugins() == {"x": "1"}
    assert ASKED.count("/plugins") == 1
    assert archive.nodes.register(url, "another token", {})
    archive.plugins()
    assert ASKED.count("/plugins") == 2


def test_a_connection_is_used_again_until_the_server_closes_it(url, certificate):
    archive = archive_at(url, OrthancCaFile=certificate)
    assert archive.raw_frame("first") == archive.raw_frame("last") != archive.raw_frame("next")


def test_a_file_that_is_cut_short_is_not_taken_for_a_damaged_one(url, certificate):
    archive = archive_at(url, OrthancCaFile=certificate)
    with pytest.raises(ArchiveDown, match="cannot be reached"):
        archive.download("cut", io.BytesIO())
    assert archive.raw_frame("next")


@pytest.mark.parametrize("url", ["https"], indirect=True)
def test_an_unknown_certificate_is_refused(url):
    with pytest.raises(ArchiveDown, match="SSLCertVerificationError"):
        archive_at(url).raw_frame("first")


@pytest.mark.parametrize("url", ["http"], indirect=True)
def test_a_permission_check_that_fails_is_no_refusal(url):
    assert [check(url, status) for status in (401, 403, 404)] == [None] * 3
    for status in 302, 400, 408, 429, 500, 502, 503, 504:
        with pytest.raises(ArchiveDown, match=f"permission check failed.*{status}"):
            check(url, status)
    with pytest.raises(ArchiveDown, match="no JSON"):
        check(url, "login")


@pytest.mark.parametrize("url", ["http"], indirect=True)
def test_a_proxy_that_fails_is_not_taken_for_an_unreadable_file(url):
    for status in "429", "502", "504":
        with pytest.raises(ArchiveDown, match=status):
            archive_at(url).download(status, io.BytesIO())
