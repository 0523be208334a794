"""Reads the text, codes and documents in an order's OBX and NTE segments (HL7 v2.5, 7.4.2)."""

import base64
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from cbir_core.text import formats
from cbir_core.text.messages import wording
from cbir_core.text.messages.entries import BadEntry
from cbir_core.text.messages.hl7_message import Segment

_HEADINGS = {"IMP": "Impression", "ADT": "Addendum", "REC": "Recommendation", "GDT": "Findings"}
"""By the suffix of OBX-3 (7.2.3)."""
_CODED, _WRITTEN = ("CE", "CWE", "CNE", "CF"), ("TX", "FT", "ST", "")
_ENCODINGS = ("A", "HEX", "BASE64")
"""Table 0299."""
_WHOLE_REPORT_CHARACTERS = 200


@dataclass
class Content:
    text: str = ""
    codes: list[dict[str, str]] = field(default_factory=list)
    pdfs: list[str] = field(default_factory=list)
    """In base64. The engine reads them, in a process that may crash."""
    is_addendum: bool = False


def read_content(segments: Sequence[Segment], examination: str) -> Content:
    """`examination` is the code in OBR-4, which many senders repeat in OBX-3."""
    pdfs: list[str] = []

    def keep(pdf: bytes) -> str:
        pdfs.append(base64.b64encode(pdf).decode())
        return ""

    valid = list(_valid(segments))
    remarks = list(itertools.takewhile(lambda each: each.name == "NTE", valid))
    body = [each for each in valid[len(remarks) :] if _has_words(each, examination)]
    try:
        runs = [(name, run[0].name, _text(run, keep)) for name, run in _runs(body)]
        sections = [(name, text) for name, _, text in runs]
        remark = _text(remarks, keep)
    except formats.BadDocument as error:
        raise BadEntry(str(error)) from None
    if sum(len(text) for _, text in sections) > formats.MOST_MARKUP:
        raise BadEntry(f"Its text may have {formats.MOST_MARKUP:,} characters")
    # Notes on the order mostly say why it was placed, unless the report is nowhere else.
    if wording.has_sections(remark) or not (pdfs or _is_report(sections)):
        sections.insert(0, ("", remark))
    sections = [(name, text) for name, text in sections if text]
    text = _joined(sections) if _is_report(sections) else ""
    if pdfs:
        rest = wording.without_notices(text)
        if wording.has_sections(rest) and len(rest) >= _WHOLE_REPORT_CHARACTERS:
            pdfs.clear()  # the same report once more
        else:
            text = rest
    opening = _heading(body[0]) if body and len(sections) <= 1 else ""
    codes = [code for each in valid if _is_finding(each, examination) for code in _codes(each)]
    is_addendum = wording.is_addendum(text) or wording.is_addendum(f"{opening}\n{text}")
    if not (pdfs or is_addendum or wording.has_sections(text)):
        # A remark on the order must not take the place of its report.
        is_short = len(text) < _WHOLE_REPORT_CHARACTERS
        if _is_report([(name, said) for name, kind, said in runs if kind == "OBX"]):
            is_remark = is_short and wording.is_administrative(text)
            is_addendum = is_remark and not wording.clinical_sentences(text)
        elif (clinical := wording.clinical_sentences(text)) or not is_short:
            is_addendum = all(map(wording.is_administrative, clinical))
        else:
            text = ""
    return Content(text, codes, list(dict.fromkeys(pdfs)), is_addendum)


def study_uid(segment: Segment) -> str:
    """Return the StudyInstanceUID, if that is what this OBX holds."""
    name = f"{segment.value(3)} {segment.value(3, 2)}" if segment.name == "OBX" else ""
    is_uid = re.search(r"(?i)\b(113014|110180)\b|study.?(instance)?.?uid", name)
    return segment.value(5) if is_uid else ""


def _valid(segments: Sequence[Segment]) -> Iterator[Segment]:
    """Leave out each OBX that was withdrawn, with the notes on it."""
    is_valid = True
    for segment in segments:
        if segment.name == "OBX":
            is_valid = segment.value(11).upper() not in ("D", "W", "X")
        if is_valid:
            yield segment


def _is_report(sections: Sequence[tuple[str, str]]) -> bool:
    return any(
        not wording.is_background(name) and wording.says_something(text) for name, text in sections
    )


def _is_finding(segment: Segment, examination: str) -> bool:
    if segment.name != "OBX" or segment.value(2).upper() not in _CODED:
        return False
    code, name = segment.value(3), segment.value(3, 2)
    is_unnamed = code == examination and (bool(code) or not name)
    return wording.names_a_finding(f"{code} {name}", is_the_examination=is_unnamed)


def _has_words(segment: Segment, examination: str) -> bool:
    if segment.name == "NTE":
        return True
    if _is_finding(segment, examination):
        return any(each[1] and not each[0] for each in segment.components(5))
    return segment.value(2).upper() in (*_WRITTEN, "ED") and not study_uid(segment)


def _is_file(segment: Segment) -> bool:
    is_obx = segment.name == "OBX"
    return is_obx and (segment.value(2).upper() == "ED" or segment.value(5, 4).upper() == "BASE64")


def _runs(segments: Sequence[Segment]) -> Iterator[tuple[str, list[Segment]]]:
    """Group neighbours of one name and kind, since a document may be cut into many segments."""
    heading = ""
    for (kind, name, is_file), run in itertools.groupby(
        segments, lambda each: (each.name, _heading(each), _is_file(each))
    ):
        if kind == "OBX":
            heading = "" if is_file else name
        yield heading, list(run)


def _joined(sections: Sequence[tuple[str, str]]) -> str:
    """Put each section under its heading, where OBX-3 tells sections apart."""
    has_headings = len({heading for heading, _ in sections} - {""}) > 1
    lines, section = [], ""
    for heading, text in sections:
        is_new = heading and heading != section and not text.lower().startswith(heading.lower())
        if is_new and (has_headings or wording.is_background(heading)):
            lines.append(f"{heading.upper()}:")
        elif wording.is_background(section) and not heading:
            lines.append("REPORT:")
        section = heading
        lines.append(text)
    return "\n".join(lines)


def _heading(segment: Segment) -> str:
    if segment.name != "OBX":
        return ""
    code, name = segment.value(3), segment.value(3, 2)
    suffix = code.rpartition(segment.message.subcomponent)[2]
    return _HEADINGS.get(suffix.upper(), (name or suffix * suffix.isalpha()).strip(" :"))


def _text(run: Sequence[Segment], read_pdf: formats.ReadPdf) -> str:
    if not run:
        return ""
    if _is_file(run[0]):
        charset = run[0].message.encoding
        text = "\n".join(formats.plain_text(file, read_pdf, charset) for file in _files(run))
    else:
        lines = [_written(each) for each in run]
        text = "\n".join(lines)
        if _is_cut_by_size(lines) and not formats.is_plain(text):
            text = "".join(lines)
        text = formats.plain_text(text, read_pdf)
    return wording.without_pointers(re.sub(r"\r\n?", "\n", text))


def _is_cut_by_size(pieces: Sequence[str]) -> bool:
    """Tell whether a sender cut the text at a fixed length, and so within words and tags."""
    is_even = {len(piece) for piece in pieces[:-1]} == {len(pieces[0])}
    return is_even and len(pieces[0]) >= (50 if len(pieces) > 2 else 1000)


def _written(segment: Segment) -> str:
    if segment.name == "OBX" and segment.value(2).upper() in _CODED:
        return "\n".join(each[1] for each in segment.components(5) if not each[0])
    repetitions = segment.repetitions(3 if segment.name == "NTE" else 5)
    if repetitions[0].startswith("{\\rtf"):  # not escaped, so its "\~" is a space
        return str(segment.message.repetition.join(repetitions))
    return "\n".join(map(segment.message.unescape, repetitions))


def _files(run: Sequence[Segment]) -> list[bytes]:
    """Decode OBX of type ED, which each hold a file or a piece of one."""
    files: list[tuple[str, list[str]]] = []
    for segment in run:
        for parts in segment.components(5):
            parts = parts[:-6]
            # Senders leave components out, so the data is what follows the encoding's name.
            at = max((n for n, p in enumerate(parts[:4]) if p.upper() in _ENCODINGS), default=None)
            if at is None:
                encoding, data = "BASE64", parts[-1]
            else:
                encoding, data = parts[at].upper(), "^".join(parts[at + 1 :])
            if len(parts) == 1 and files:
                encoding = files[-1][0]
            elif at is None and not re.fullmatch(r"[\w+/=\s]*", data):
                encoding = "A"
            is_start = re.match(r"JVBER|e1xydG|PD94bW|/9j/|iVBOR|25504446|\{\\rtf|<\?xml", data)
            if is_start or not files or files[-1][0] != encoding:
                files.append((encoding, []))
            files[-1][1].append(data)
    return [_decoded(encoding, pieces) for encoding, pieces in files]


def _decoded(encoding: str, pieces: Sequence[str]) -> bytes:
    if encoding == "BASE64":
        return formats.from_base64("".join(pieces))
    try:
        if encoding == "HEX":
            return bytes.fromhex("".join(pieces))
        text = "\n".join(pieces)
        # The message is decoded already, whatever the document declares.
        return (text if formats.is_plain(text) else "".join(pieces)).encode("utf-8-sig")
    except ValueError:
        raise BadEntry("The document in its ED is not encoded as OBX-5.4 says") from None


def _codes(observation: Segment) -> Iterator[dict[str, str]]:
    for parts in observation.components(5):
        for code, meaning, system in (parts[:3], parts[3:6]):
            if code.strip():
                yield {"System": system, "Code": code.strip(), "Meaning": meaning}
