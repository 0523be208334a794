"""The listener's answers and limits, and how an import resumes."""

import contextlib
import logging
import socket
import threading

import pytest

from cbir_core.text.messages.entries import Site
from orthanc_cbir.cli.errors import CommandError
from orthanc_cbir.cli.reports import importing, listener
from orthanc_cbir.cli.reports.importing import Bookmark, import_files
from orthanc_cbir.cli.reports.listener import Listener
from tests.hl7_messages import answer, exchange, framed, message, obr, obx
from tests.pacs import eventually

GOOD = message(obr(), obx("Secret mass"))


@pytest.fixture
def listen():
    with contextlib.ExitStack() as stack:

        def listen(store=lambda _: [], **limits):
            server = type("Limited", (Listener,), limits)(("127.0.0.1", 0), Site(), store)
            threading.Thread(target=stack.enter_context(server).serve_forever, args=[0.01]).start()
            stack.callback(server.shutdown)
            return server.server_address[1]

        yield listen


def connect(port):
    return socket.create_connection(("127.0.0.1", port), timeout=60)


def is_closed(connection):
    with contextlib.suppress(ConnectionResetError):
        return not connection.recv(1)
    return True


def test_the_sender_is_asked_to_repeat_only_what_may_yet_succeed(listen, caplog, monkeypatch):
    def store(reports):
        if reports[0]["AccessionNumber"] == "DOWN":
            raise CommandError("Orthanc answers HTTP 503.")
        return ["Secret|cause"] * (reports[0]["AccessionNumber"] == "BAD")

    monkeypatch.setattr(listener, "MOST_BYTES", 1000)
    caplog.set_level(logging.INFO)
    expected = [
        (GOOD, "AA"),
        (message(obr("DOWN"), obx("Secret")), "AR"),
        (message(obr("BAD"), obx("Secret")), "AE"),
        (message(obr(status="I")), "AA"),
        (message(obr(time="Secret"), obx("x")), "AE"),
        (message(kind="ADT^A08"), "AE"),
        (message(obr(), obx("Secret"), kind="ORU"), "AA"),
        (message(obr(), obx("Secret" * 30_000)), "AE"),
        (GOOD, "AA"),
    ]
    with connect(port := listen(store)) as connection:
        stream = b"\n".join(framed(content) for content, _ in expected)
        for piece in stream[:1], stream[1:50], stream[50:]:
            connection.sendall(piece)
        answers = [answer(connection) for _ in expected]
    assert [each[:2] for each in answers] == [[code, "M7"] for _, code in expected]
    assert answers[2][2] == r"Secret\F\cause"
    assert exchange(port, "Secret")[0] == "AE"
    assert "AR" in caplog.text
    assert not any(word in caplog.text for word in ("Secret", "Doe", "P1", "A1"))


def test_a_frame_inside_a_web_request_is_not_read(listen):
    stored = []
    with connect(listen(stored.append)) as connection:
        connection.sendall(b"POST / HTTP/1.1\r\n\r\n" + framed(GOOD))
        assert is_closed(connection) and not stored


def test_connections_are_limited_and_their_places_are_given_back(listen):
    port = listen(most_connections=1)
    with connect(port) as first:
        first.sendall(framed(GOOD))
        assert answer(first)[0] == "AA"
        with connect(port) as second:
            assert is_closed(second)

    def is_served():
        with contextlib.suppress(ConnectionError):
            return exchange(port, GOOD)

    eventually(is_served)


@pytest.mark.parametrize(
    ("limit", "sent"), [("idle_seconds", b""), ("message_seconds", b"\x0bMSH")]
)
def test_a_silent_sender_is_dropped(listen, limit, sent):
    with connect(listen(**{limit: 0.05})) as connection:
        connection.sendall(sent)
        assert is_closed(connection)


def test_an_interrupted_import_resumes_after_the_last_stored_batch(tmp_path, monkeypatch):
    class Orthanc:
        stored, room = [], 3

        def call(self, method, route, reports):
            if len(self.stored) + len(reports) > self.room:
                return 403, {}
            self.stored += [report["AccessionNumber"] for report in reports]
            return 200, {"Reports": [{"State": "Shown", "Change": "Added"}] * len(reports)}

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setattr(importing, "BATCH", 2)
    (file := tmp_path / "r.csv").write_text("AccessionNumber,Text\n1,x\nbad,\n2,x\n3,x\n4,x\n5,x\n")
    orthanc, bookmark = Orthanc(), Bookmark("url", [file], Site())
    with pytest.raises(CommandError, match="403"):
        import_files(orthanc, [file], Site(), bookmark)
    assert bookmark.load() and not Bookmark("another", [file], Site()).load()
    orthanc.room = 9
    counts = import_files(orthanc, [file], Site(), bookmark)
    assert (orthanc.stored, counts["added"], counts["refused"]) == ([*"12345"], 5, 1)
    assert not bookmark.load()
