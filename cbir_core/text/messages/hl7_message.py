"""One HL7 v2 message: its character set, fields and escapes (HL7 v2.5, chapter 2)."""

import re
from dataclasses import dataclass
from typing import Any

import hl7

from cbir_core.text.messages.entries import BadEntry

_MOST_DELIMITERS = 200_000
_HEADER = re.compile(rb"MSH([!-/:-@[-`{-~])((?:(?!\1)[!-/:-@[-`{-~]){2,5})\1[^\r\n]{0,4096}")
_CHARACTER_SETS = {  # table 0211, without spaces and hyphens, and what senders write instead
    **{
        f"{prefix}{n}": f"iso8859-{n}"
        for n in (*range(2, 12), *range(13, 17))
        for prefix in ("8859/", "ISO8859")
    },
    **{
        f"{prefix}{n}": f"cp{n}"
        for n in (437, 850, 852, 866, 874, 932, 936, 949, 950, *range(1250, 1259))
        for prefix in ("", "CP", "WIN", "WINDOWS", "MS")
    },
    # Windows programs call their superset so.
    **dict.fromkeys(("8859/1", "ISO88591", "ISOIR100", "LATIN1", "ANSI"), "cp1252"),
    **dict.fromkeys(("UNICODEUTF8", "UNICODE", "UTF8", "ISOIR192"), "utf-8"),
    **dict.fromkeys(("ISOIR14", "ISOIR87", "ISOIR159"), "iso2022_jp_ext"),
    **dict.fromkeys(("GB180302000", "GB18030", "GBK", "GB2312"), "gb18030"),
    "SHIFTJIS": "cp932",
    "KOI8R": "koi8_r",
    "KSX1001": "euc_kr",
    "BIG5": "big5",
}
_FORMATTING = {"H": "", "N": "", ".br": "\n", ".sp": "\n", ".ce": "\n", ".fi": "", ".nf": ""}
_ESCAPES = (
    r"([FSTREHN]|\.(?i:br|sp|ce|fi|nf|in|ti|sk))[ +\-\d]*"
    r"|(X(?:[0-9A-Fa-f]{2})++(?:ESCESCX(?:[0-9A-Fa-f]{2})++(?=ESC))*)|[CMZ]\w+"
)
"""Hexadecimal escapes in a row are one match, since they may be the bytes of one character."""


@dataclass(frozen=True)
class Segment:
    """Fields are numbered as in the standard. One that is absent is empty."""

    fields: list[str]
    message: "Message"

    @property
    def name(self) -> str:
        return self.fields[0]

    def repetitions(self, field: int) -> list[str]:
        """With their delimiters and escapes."""
        written = self.fields[field] if field < len(self.fields) else ""
        return written.split(self.message.repetition)

    def components(self, field: int) -> list[list[str]]:
        """Those of each repetition, filled up with empty ones."""
        return [
            [*map(self.message.unescape, each.split(self.message.component)), *[""] * 6]
            for each in self.repetitions(field)
        ]

    def value(self, field: int, component: int = 1) -> str:
        parts = self.repetitions(field)[0].split(self.message.component)[component - 1 :]
        return self.message.unescape(parts[0]).strip() if parts else ""


class Message:
    def __init__(self, content: bytes, encoding: str) -> None:
        """`encoding` applies where MSH-18 names none."""
        self.encoding = _encoding(start := header(content)) or encoding
        try:
            text = content.decode(self.encoding)
        except UnicodeError:
            advice = "Name its character set in MSH-18, or with --encoding"
            raise BadEntry(f"It is not in {self.encoding}. {advice}") from None
        if sum(map(text.count, {*text[3:8], "\r", "\n"})) > _MOST_DELIMITERS:
            raise BadEntry(f"A message may have {_MOST_DELIMITERS:,} fields")
        _, field, self.repetition, self.component, self.subcomponent = start.separators
        self._escapes = re.compile(f"ESC(?:{_ESCAPES})ESC".replace("ESC", re.escape(start.esc)))
        delimiters = field, self.component, self.subcomponent, self.repetition, start.esc
        self._meanings = _FORMATTING | dict(zip("FSTRE", delimiters, strict=True))
        # A line that is no segment continues a text whose line break was not escaped.
        starts_segment = f"(?=[A-Z][A-Z0-9]{{2}}{re.escape(field)})"
        lines = re.split(f"\n{starts_segment}", re.sub(r"\r\n?", "\n", text))
        # `hl7.parse` makes an object of every field, which took most of an import's time.
        self.segments = [Segment(line.rstrip().split(field), self) for line in lines]
        self.segments[0].fields.insert(1, field)

    def unescape(self, written: str) -> str:
        """The text that a value stands for. An escape character that begins no escape stays.

        `hl7.util.unescape` would drop the text after such a one, and write the value to the log.
        """
        return "" if written == '""' else self._escapes.sub(self._meaning, written)

    def _meaning(self, escape: re.Match[str]) -> str:
        name, hexadecimal = escape.groups()
        if hexadecimal:
            content = bytes.fromhex(re.sub("[^0-9A-Fa-f]", "", hexadecimal))
            try:
                return content.decode(self.encoding)
            except UnicodeError:
                return content.decode("latin-1")
        return self._meanings.get(name.lower() if "." in name else name, " ") if name else ""


def header(content: bytes) -> Any:
    """The MSH segment alone, as an `hl7.Message` with a character for each byte."""
    if not (found := _HEADER.match(content)):
        raise BadEntry("It does not begin with an MSH segment")
    if len({*found[1], *found[2], *b"^~\\&"[len(found[2]) :]}) < max(len(found[2]), 4) + 1:
        raise BadEntry("MSH-2 names a delimiter twice")
    return hl7.parse((found[0] + found[1] * 18).decode("latin-1"))


def _encoding(header: Any) -> str | None:
    names = [re.sub(r"[ _-]", "", str(name)).upper() for name in header[0][18]]
    if not (
        named := [name for name in names if name not in ("", '""', "ASCII", "USASCII", "ISOIR6")]
    ):
        return None
    if named[0] not in _CHARACTER_SETS:
        raise BadEntry("MSH-18 names an unknown character set. Send it as UNICODE UTF-8")
    return _CHARACTER_SETS[named[0]]
