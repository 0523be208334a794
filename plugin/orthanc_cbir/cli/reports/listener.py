"""Receives HL7 messages over MLLP, and acknowledges each once the engine has it on the disk."""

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
from cbir_core.text.messages.oru import read_reports
from orthanc_cbir.cli.errors import CommandError
from orthanc_cbir.cli.reports.hl7_file import TOO_LARGE

logger = logging.getLogger(__name__)

_NO_HEADER = b"MSH|^~\\&|||||||ACK^R01||P|2.5"

Store = Callable[[list[Report]], list[str]]
"""Gives the causes of those that were refused. Raises `CommandError` if it may work later."""


class Listener(socketserver.ThreadingTCPServer):
    """Serves each connection in a thread, and its messages in order."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = most_connections = 32
    idle_seconds, message_seconds = 600.0, 120.0

    def __init__(self, address: tuple[str, int], site: Site, store: Store) -> None:
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        super().__init__(address, socketserver.BaseRequestHandler)
        self._site, self._store = site, store
        self._places = threading.Semaphore(self.most_connections)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        if not (has_place := self._places.acquire(blocking=False)):
            logger.warning("%s: refused, as %d are open.", client_address[0], self.most_connections)
        return has_place

    def finish_request(self, request: Any, client_address: Any) -> None:
        peer = client_address[0]
        try:
            for number, content in enumerate(self._frames(request), start=1):
                code, cause = self._receive(content, f"{peer}, message {number}")
                request.settimeout(self.message_seconds)
                answer = _acknowledgement(content, code, cause)
                request.sendall(START_BLOCK + answer + END_BLOCK + CARRIAGE_RETURN)
        except OSError as error:
            logger.info("%s: connection closed (%s).", peer, error)
        except Exception as error:  # A traceback could quote the message.
            logger.error("%s: %s. Please report this.", peer, type(error).__name__)
        finally:
            self._places.release()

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
        deadline = time.monotonic() + self.idle_seconds
        pending = b""
        while True:
            if not pending:
                connection.settimeout(max(deadline - time.monotonic(), 0.001))
                if time.monotonic() > deadline:
                    raise TimeoutError("timed out")
                if not (pending := connection.recv(1 << 16)):
                    return
            if content is None:
                if not (pending := pending.lstrip(b"\r\n\0 ")):
                    continue
                # Skipping to a frame would let any web page post one through a browser.
                if not pending.startswith(START_BLOCK):
                    raise ConnectionError("it does not speak MLLP")
                content, pending = bytearray(), pending[1:]
                deadline = time.monotonic() + self.message_seconds
            piece, end, pending = pending.partition(END_BLOCK)
            content += piece[: MOST_BYTES + 1 - len(content)]
            if end:
                yield bytes(content if len(content) > MOST_BYTES else content.lstrip())
                content, deadline = None, time.monotonic() + self.idle_seconds


def _acknowledgement(content: bytes, code: str, cause: str) -> bytes:
    try:
        received = header(content)
    except BadEntry:
        received = header(_NO_HEADER)
    if received.separators[3] not in (kind := str(received[0][9])):
        # `create_ack` needs a trigger event, which version 2.1 does not have.
        received[0][9] = received.create_field([received.create_repetition([kind, ""])])
    answer = received.create_ack(code)
    answer[0][7] = time.strftime("%Y%m%d%H%M%S%z")
    if cause:
        answer[1].append(received.escape(cause.encode("ascii", "replace").decode()[:200]))
    return str(answer).encode("latin-1")
