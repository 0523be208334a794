"""Receives HL7 messages over MLLP, and acknowledges each once the engine has it on the disk."""

import contextlib
import logging
import socket
import socketserver
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from hl7.mllp.streams import CARRIAGE_RETURN, END_BLOCK, START_BLOCK

from cbir_core.text.messages.entries import MOST_BYTES, BadEntry, Report, Site
from cbir_core.text.messages.hl7_message import header
from cbir_core.text.messages.hl7_reports import read_reports
from orthanc_cbir.cli.errors import CommandError
from orthanc_cbir.cli.reports.hl7_file import TOO_LARGE

logger = logging.getLogger(__name__)

_NO_HEADER = b"MSH|^~\\&|||||||ORU^R01||P|2.5"
_KEEP_ALIVE = {"TCP_KEEPIDLE": 120, "TCP_KEEPINTVL": 30, "TCP_KEEPCNT": 6}
"""Finds within five minutes that a sender's machine is gone, and keeps firewalls open."""
_ACCEPT_CODES = {"AA": "CA", "AE": "CR", "AR": "CE"}
"""CR rejects the message itself, and CE says that it could not be stored (2.9.3.2)."""

Store = Callable[[list[Report]], list[str]]
"""Gives the causes of those that were refused. Raises `CommandError` if it may work later."""


class Listener(socketserver.ThreadingTCPServer):
    """Serves each connection in a thread, and its messages in order."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = most_connections = 32
    message_seconds = 120.0

    def __init__(self, address: tuple[str, int], site: Site, store: Store) -> None:
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        super().__init__(address, socketserver.BaseRequestHandler)
        self._site, self._store = site, store
        self._lock = threading.Lock()
        self._open: set[socket.socket] = set()
        self._idle: dict[socket.socket, tuple[bool, float]] = {}
        """Whether each has ever sent a message, and since when it is silent."""

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """Admit a connection. If all places are taken, the idlest gives up its own."""
        with self._lock:
            if len(self._open) >= self.most_connections:
                if not self._idle:
                    logger.warning("%s: refused, as all connections are busy.", client_address[0])
                    return False
                idlest = min(self._idle, key=self._idle.__getitem__)
                del self._idle[idlest]
                self._open.remove(idlest)
                with contextlib.suppress(OSError):
                    idlest.shutdown(socket.SHUT_RDWR)
            self._open.add(request)
            self._idle[request] = False, time.monotonic()
        return True

    def finish_request(self, request: Any, client_address: Any) -> None:
        peer = client_address[0]
        try:
            request.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for name, value in _KEEP_ALIVE.items():
                if hasattr(socket, name):
                    request.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
            for number, content in enumerate(self._frames(request), start=1):
                received = _header(content)
                if str(received[0][9]).startswith("ACK"):  # the sender's answer to one of ours
                    continue
                outcome, cause = self._receive(content, f"{peer}, message {number}")
                request.settimeout(self.message_seconds)
                for code in _codes(received, outcome):
                    answer = _acknowledgement(received, code, cause)
                    request.sendall(START_BLOCK + answer + END_BLOCK + CARRIAGE_RETURN)
        except OSError as error:
            logger.info("%s: connection closed (%s).", peer, error)
        except Exception as error:  # A traceback could quote the message.
            logger.error("%s: %s. Please report this.", peer, type(error).__name__)
        finally:
            with self._lock:
                self._open.discard(request)
                self._idle.pop(request, None)

    def _receive(self, content: bytes, name: str) -> tuple[str, str]:
        """AA if it is stored, AE if it never can be, AR if it may be later (2.9.2.2)."""
        try:
            if len(content) > MOST_BYTES:
                raise BadEntry(TOO_LARGE)
            reports = read_reports(content, self._site)
            refusals = self._store(reports) if reports else []
        except BadEntry as error:
            logger.warning("%s: AE. %s.", name, error)
            return "AE", str(error)
        except CommandError as error:
            logger.warning("%s: AR, to be sent again. %s", name, error)
            return "AR", "Not stored. Send it again later"
        if refusals:
            # The engine's words may quote a value, so only the sender gets them.
            logger.warning("%s: AE. A report was refused; the sender has the cause.", name)
            return "AE", refusals[0]
        logger.info("%s: AA, %d reports.", name, len(reports))
        return "AA", ""

    def _frames(self, connection: socket.socket) -> Iterator[bytes]:
        """The content of each frame, cut short just past `MOST_BYTES`."""
        content: bytearray | None = None
        pending, deadline = b"", 0.0
        while True:
            if not pending:
                if content is None:
                    connection.settimeout(None)
                    with self._lock:
                        if connection in self._open:
                            self._idle.setdefault(connection, (True, time.monotonic()))
                elif (left := deadline - time.monotonic()) > 0:
                    connection.settimeout(left)
                else:
                    raise TimeoutError("timed out")
                if not (pending := connection.recv(1 << 16)):
                    return
            if content is None:
                if not (pending := pending.lstrip(b"\r\n\0 ")):
                    continue
                # Skipping to a frame would let any web page post one through a browser.
                if not pending.startswith(START_BLOCK):
                    raise ConnectionError("it does not speak MLLP")
                with self._lock:
                    self._idle.pop(connection, None)
                content, pending = bytearray(), pending[1:]
                deadline = time.monotonic() + self.message_seconds
            piece, end, pending = pending.partition(END_BLOCK)
            content += piece[: MOST_BYTES + 1 - len(content)]
            if end:
                yield bytes(content if len(content) > MOST_BYTES else content.lstrip())
                content = None


def _header(content: bytes) -> Any:
    try:
        return header(content)
    except BadEntry:
        return header(_NO_HEADER)


def _codes(received: Any, outcome: str) -> list[str]:
    """Return the acknowledgements that MSH-15 and MSH-16 ask for (2.9.3, table 0155)."""
    accept, application = (str(received[0][field]).strip().upper() for field in (15, 16))
    wanted = "AL", "SU" if outcome == "AA" else "ER"
    if application not in ("AL", "NE", "SU", "ER") and accept not in ("AL", "SU", "ER"):
        return [outcome]
    if accept in wanted and outcome != "AA":  # what was not accepted reaches no application
        return [_ACCEPT_CODES[outcome]]
    return [_ACCEPT_CODES[outcome]] * (accept in wanted) + [outcome] * (application in wanted)


def _acknowledgement(received: Any, code: str, cause: str) -> bytes:
    if received.separators[3] not in (kind := str(received[0][9])):
        # `create_ack` needs a trigger event, which version 2.1 does not have.
        received[0][9] = received.create_field([received.create_repetition([kind, ""])])
    answer = received.create_ack(code)
    answer[0][7] = time.strftime("%Y%m%d%H%M%S%z")
    if cause:
        answer[1].append(received.escape(cause.encode("ascii", "replace").decode()[:200]))
    return str(answer).encode("latin-1")
