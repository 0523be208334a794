"""The messages of an HL7 file or batch, with any line ends, and with or without MLLP framing."""

import functools
import io
import re
from collections.abc import Iterator
from typing import BinaryIO

from cbir_core.text.messages.entries import MOST_BYTES, Entry, Report, Site
from cbir_core.text.messages.hl7_reports import OtherMessage, read_reports

TOO_LARGE = f"A message may have {MOST_BYTES >> 20} MiB"
_BOUNDARY = re.compile(
    r"(?:\xef\xbb\xbf|[\x0b\x1c\x1a \t])*"
    r"((?:MSH|[BF]HS)(?=\||[^\w\s]{4})|[BF]TS(?=\||[^\w\s]\d*$|$))"
)
_SEGMENT = re.compile(r"\x0b?[A-Z][A-Z0-9]{2}\|")
_START_BLOCK, _END_BLOCK = "\x0b", "\x1c"


def hl7_entries(file: BinaryIO, site: Site) -> Iterator[Entry]:
    for number, (line, content, fault) in enumerate(_messages(file), start=1):
        place = f"message {number}, line {line}"
        yield (
            Entry.bad(place, fault)
            if fault
            else Entry(place, functools.partial(_reports, content, site))
        )


def _reports(content: bytes, site: Site) -> list[Report]:
    try:
        return read_reports(content, site)
    except OtherMessage:
        return []


def _messages(file: BinaryIO) -> Iterator[tuple[int, bytes, str | None]]:
    """The first line of each message, its bytes, and what is wrong with it."""
    # Each message has its own character set, and Latin-1 keeps the bytes as they are.
    text = io.TextIOWrapper(file, "latin-1")
    lines: list[str] = []
    first = size = 0
    in_frame = in_batch = False

    def finished(cut_off: bool) -> tuple[int, bytes, str | None]:
        fault = TOO_LARGE if size > MOST_BYTES else "It is cut off" if cut_off else None
        return first, "".join(lines).rstrip("\x1a\n").encode("latin-1"), fault

    for number, line in enumerate(iter(lambda: text.readline(MOST_BYTES), ""), start=1):
        for piece in filter(None, re.split("(?=\x0bMSH)|(?<=\x1c)", line)):
            if boundary := _BOUNDARY.match(piece):
                if lines:
                    yield finished(in_frame)
                lines, size, first = [], 0, number
                in_frame = _START_BLOCK in boundary[0] and boundary[1] == "MSH"
                in_batch = {"BHS": True, "BTS": False, "FTS": False}.get(boundary[1], in_batch)
                if boundary[1] != "MSH":
                    continue
                piece = piece[boundary.start(1) :]
            elif not lines:
                if not _SEGMENT.match(piece):
                    continue
                size, first, in_frame = 0, number, False  # a message that has lost its start
            if (size := size + len(piece)) <= MOST_BYTES or not lines:
                lines.append(piece.removesuffix(_END_BLOCK))
            if piece.endswith(_END_BLOCK):
                yield finished(False)
                lines = []
    if lines:
        yield finished(in_frame or (in_batch and not lines[-1].endswith("\n")))
