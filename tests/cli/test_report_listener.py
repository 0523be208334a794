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


def test_only_a_newcomer_to_a_full_house_closes_an_idle_connection(listen):
    port = listen(most_connections=2, message_seconds=60)
    with connect(port) as sender, connect(port) as silent:
        sender.sendall(framed(GOOD))
        assert answer(sender)[0] == "AA"
        assert exchange(port, GOOD)[0] == "AA" and is_closed(silent)
        sender.sendall(framed(GOOD))
        assert answer(sender)[0] == "AA"


def test_a_message_must_arrive_in_time_but_a_sender_may_rest(listen):
    port = listen(message_seconds=0.2)
    with connect(port) as resting, connect(port) as stuck:
        stuck.sendall(b"\x0bMSH")
        assert is_closed(stuck)
        resting.sendall(framed(GOOD))
        assert answer(resting)[0] == "AA"


@pytest.mark.parametrize(
    ("mode", "stored", "refused", "down"),
    [
        ("AL|NE", "CA", "CR", "CE"),
        ("AL|AL", "CA AA", "CR", "CE"),
        ("NE|AL", "AA", "AE", "AR"),
        ("ER|NE", "", "CR", "CE"),
        ("SU|ER", "CA", "AE", "AR"),
        ("NE|NE", "", "", ""),
    ],
)
def test_acknowledgements_are_those_asked_for(listen, mode, stored, refused, down):
    def store(reports):
        if reports[0]["AccessionNumber"] == "DOWN":
            raise CommandError("Orthanc answers HTTP 503.")
        return []

    expected = f"{stored} {refused} {down} AA".split()
    with connect(listen(store)) as connection:
        for content in GOOD, message(), message(obr("DOWN"), obx("x")):
            connection.sendall(framed(content.replace("|2.5||||", f"|2.5|||{mode}")))
        connection.sendall(framed(message(kind="ACK")) + framed(GOOD.replace("M7", "LAST")))
        answers = [answer(connection) for _ in expected]
    assert [each[0] for each in answers] == expected and answers[-1][1] == "LAST"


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
