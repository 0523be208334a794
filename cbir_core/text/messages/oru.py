"""The reports in an ORU^R01 message (HL7 v2.5, chapter 7; IHE RAD-128)."""

import base64
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import hl7

from cbir_core.text.messages.entries import MOST_BYTES, BadEntry, Report, Site
from cbir_core.text.messages.hl7_message import Message, Segment

STATUS_CODES = {  # tables 0123 and 0085
    **dict.fromkeys("PRAM", "Preliminary"),
    **dict.fromkeys("FU", "Final"),
    "C": "Amended",
    **dict.fromkeys("XDW", "Cancelled"),
}
_OBX_STATUS_CODES = {"A": "Amended", "B": "Amended", "V": "Final", "S": "Preliminary"}
"""Where table 0085 says otherwise than 0123."""
_NO_RESULT = set("OISNYZ")
_ACCESSION_FIELDS = (("OBR", 18), ("OBR", 3), ("OBR", 2))
_STUDY_UID = "113014"
"""The code of an OBX that holds the StudyInstanceUID."""
_HEADINGS = {"IMP": "Impression", "ADT": "Addendum", "REC": "Recommendation", "GDT": "Findings"}
"""By the suffix of OBX-3 (7.2.3)."""
_MOST_ORDERS = 100
_POINTER_CHARACTERS = 200
"""A text this short may only point to the document beside it."""
_TIME = re.compile(r"\d{8}(\d\d(\d\d(\d\d(\.\d+)?)?)?)?([+-]\d{4})?")


class OtherMessage(BadEntry):
    """A message of another type, such as an admission."""


@dataclass
class _Order:
    """An OBR, with the segments that belong to it."""

    segments: dict[str, Segment]
    observations: list[Segment] = field(default_factory=list)


def read_reports(content: bytes, site: Site) -> list[Report]:
    """One report for each order that has a result. No error quotes the message."""
    message = Message(content, site.encoding)
    header = message.segments[0]
    if header.value(9) != "ORU" or header.value(9, 2) not in ("R01", ""):
        raise OtherMessage("It is not an ORU^R01")
    if any(segment.name == "DSC" for segment in message.segments):
        raise BadEntry("It is continued in another message. Send it in one piece")
    if not (orders := _orders(message)):
        raise BadEntry("It has no OBR segment")
    if len(orders) * len(content) > 8 * MOST_BYTES:  # since they may all share one text
        raise BadEntry("It has too many OBR for its size. Send each in a message of its own")
    reports: dict[tuple[str | None, ...], Report] = {}
    for report in filter(None, (_report(order, site) for order in orders)):
        names = "PatientID", "AccessionNumber", "StudyInstanceUID", "ReportID"
        if (first := reports.setdefault(tuple(map(report.get, names)), report)) is not report:
            _join(first, report)
    return [{name: value for name, value in each.items() if value} for each in reports.values()]


def _orders(message: Message) -> list[_Order]:
    orders: list[_Order] = []
    ahead: dict[str, Segment] = {}
    for segment in message.segments:
        if segment.name in ("MSH", "PID", "ORC"):
            ahead[segment.name] = segment
        elif segment.name == "OBR":
            orders.append(_Order(ahead | {"OBR": segment}))
            ahead.pop("ORC", None)
        elif orders and orders[-1].segments.get("PID") is ahead.get("PID"):
            if segment.name == "OBX":
                orders[-1].observations.append(segment)
            else:
                orders[-1].segments.setdefault(segment.name, segment)
    if len(orders) > _MOST_ORDERS:
        raise BadEntry(f"A message may have {_MOST_ORDERS} OBR segments")
    # One report on several examinations lists their orders first, and then its text once.
    for order, following in reversed(list(itertools.pairwise(orders))):
        is_same_patient = order.segments.get("PID") is following.segments.get("PID")
        is_same_status = order.segments["OBR"].value(25) == following.segments["OBR"].value(25)
        if is_same_patient and is_same_status and not order.observations:
            order.observations = [o for o in following.observations if o.value(3) != _STUDY_UID]
    return orders


def _report(order: _Order, site: Site) -> Report | None:
    request = order.segments["OBR"]
    if not (status := _status(order, site)):
        return None
    valid = [each for each in order.observations if each.value(11) not in ("D", "W", "X")]
    text = _text([each for each in valid if each.value(3) != _STUDY_UID])
    content = {"Text": text, "Codes": list(_codes(valid))}
    if len(text) < _POINTER_CHARACTERS and status != "Cancelled":
        document = _document(valid)
        content |= document | {"Text": f"{text}\n{document.get('Text', '')}".strip()}
    if status != "Cancelled" and not any(content.values()):
        raise BadEntry("It has no text, code or PDF in an OBX of type TX, FT, ST, CE, CWE or ED")
    return {
        **_study(order, site),
        "PatientID": _patient(order.segments.get("PID"), site),
        "ReportID": request.value(3),
        "Status": status,
        "Issued": _issued(order, site),
        "Author": _author(request),
        **({} if status == "Cancelled" else content),
    }


def _join(first: Report, second: Report) -> None:
    """Makes one report of two OBR of the same order, so that neither replaces the other."""
    if second["Status"] == "Cancelled":
        return
    if first["Status"] == "Cancelled":
        first.update(second)
    elif second["Text"] != first["Text"]:
        first["Text"] = f"{first['Text']}\n\n{second['Text']}".strip()
    if second["Codes"] != first["Codes"]:
        first["Codes"] += second["Codes"]
    first["PDF"] = first.get("PDF") or second.get("PDF")
    first["Issued"] = max(first["Issued"], second["Issued"])
    if second["Status"] == "Amended":
        first["Status"] = "Amended"


def _status(order: _Order, site: Site) -> str | None:
    """By OBR-25, or else by OBX-11. None for an order that has no result yet."""
    known = STATUS_CODES | dict(site.statuses)
    codes = {each.value(11).upper() or "F" for each in order.observations}
    if codes and codes <= {"D", "W"}:  # how a report on the wrong patient is taken back
        return "Cancelled"
    if code := order.segments["OBR"].value(25).upper():
        if code not in known and code not in _NO_RESULT:
            raise BadEntry("OBR-25 is no known status. Say what it means with --status")
        return known.get(code)
    known = STATUS_CODES | _OBX_STATUS_CODES | dict(site.statuses)
    if not codes <= known.keys() | _NO_RESULT:
        raise BadEntry("OBX-11 is no known status. Say what it means with --status")
    found = set(map(known.get, codes))
    return next((s for s in ("Preliminary", "Amended", "Final", "Cancelled") if s in found), None)


def _study(order: _Order, site: Site) -> dict[str, str]:
    places = [site.accession] if site.accession else _ACCESSION_FIELDS
    for name, number in places:
        if name in order.segments and (accession := order.segments[name].value(number)):
            return {"AccessionNumber": accession}
    uids = [each.value(5) for each in order.observations if each.value(3) == _STUDY_UID]
    if uid := order.segments["ZDS"].value(1) if "ZDS" in order.segments else next(iter(uids), ""):
        return {"StudyInstanceUID": uid}
    where = " or ".join(f"{name}-{number}" for name, number in places)
    raise BadEntry(f"It has no accession number in {where}. Name its field with --accession")


def _patient(patient: Segment | None, site: Site) -> str:
    """Of the identifiers in PID-3: the issuer's, or else the record number, or else the first."""
    identifiers = [each for each in patient.components(3) if each[0].strip()] if patient else []
    if patient and site.issuer:
        split = patient.message.subcomponent
        identifiers = [each for each in identifiers if site.issuer in each[3].split(split)]
    if not identifiers:
        raise BadEntry(f"PID-3 has no patient ID{' of that --issuer' if site.issuer else ''}")
    return min(identifiers, key=lambda each: each[4] != "MR")[0].strip()


def _issued(order: _Order, site: Site) -> str:
    """OBR-22, or else the time of the message, whose zone is the default for both (2.15.9.7)."""
    sent = order.segments["MSH"].value(7)
    written = order.segments["OBR"].value(22) or sent
    if not site.zone and not re.search("[+-]", written):
        written += "".join(re.findall(r"[+-]\d{4}$", sent))
    try:
        if _TIME.fullmatch(written):
            return site.utc(hl7.parse_datetime(written))
    except (ValueError, OverflowError):
        pass
    raise BadEntry("OBR-22, or else MSH-7, must be a time such as 20250331143000+0200")


def _author(request: Segment) -> str:
    """OBR-32, whose ID, family and given name many senders write as components."""
    parts = request.components(32)[0]
    if request.message.subcomponent in parts[0]:
        parts = [*parts[0].split(request.message.subcomponent), ""]
    return f"{parts[2]} {parts[1]}".strip() or parts[0]


def _text(observations: Sequence[Segment]) -> str:
    """A line for each OBX and repetition, under headings where OBX-3 tells sections apart."""
    written = [
        (_heading(each), text) for each in observations if (text := _lines(each)) is not None
    ]
    has_sections = len({heading for heading, _ in written}) > 1
    lines, section = [], ""
    for heading, text in written:
        if has_sections and heading != section and text.strip():
            section = heading
            if heading and not text.lstrip().lower().startswith(heading.lower()):
                lines.append(f"{heading.upper()}:")
        lines.append(text)
    return re.sub(r"\r\n?", "\n", "\n".join(lines)).strip()


def _lines(observation: Segment) -> str | None:
    match observation.value(2).upper():
        case "TX" | "FT" | "ST" | "":
            return "\n".join(map(observation.message.unescape, observation.repetitions(5)))
        case "CE" | "CWE" | "CNE":
            uncoded = (each[1] for each in observation.components(5) if not each[0])
            return "\n".join(filter(None, uncoded)) or None
    return None


def _heading(observation: Segment) -> str:
    code, name, *_ = observation.components(3)[0]
    suffix = code.rpartition(observation.message.subcomponent)[2]
    return _HEADINGS.get(suffix.upper(), (name or suffix * suffix.isalpha()).strip(" :"))


def _codes(observations: Sequence[Segment]) -> Iterator[dict[str, str]]:
    for observation in observations:
        if observation.value(2).upper() in ("CE", "CWE", "CNE"):
            for parts in observation.components(5):
                for code, meaning, system in (parts[:3], parts[3:6]):
                    if code.strip():
                        yield {"System": system, "Code": code.strip(), "Meaning": meaning}


def _document(observations: Sequence[Segment]) -> dict[str, str]:
    """The PDF or plain text in the OBX of type ED, which may each hold a piece of it."""
    pieces = [each for each in observations if each.value(2).upper() == "ED"]
    for kind in (("PLAIN", "TXT"), ("PDF", "OCTET-STREAM")):
        if chosen := [p for p in pieces if p.value(5, 3).upper().rpartition("/")[2] in kind]:
            content = _decoded(chosen)
            if content.startswith(b"%PDF"):
                return {"PDF": base64.b64encode(content).decode()}
            if "PLAIN" in kind:
                try:
                    return {"Text": content.decode(chosen[0].message.encoding).strip()}
                except UnicodeError:
                    raise BadEntry("The text in its ED is not in its character set") from None
    return {}


def _decoded(pieces: Sequence[Segment]) -> bytes:
    data = "".join(piece.value(5, 5) for piece in pieces)
    try:
        match pieces[0].value(5, 4).upper():  # table 0299
            case "A":
                return data.encode(pieces[0].message.encoding)
            case "HEX":
                return bytes.fromhex(data)
        return b"".join(map(base64.b64decode, re.findall("[^=]+=*", "".join(data.split()))))
    except ValueError:
        raise BadEntry("The document in its ED is not encoded as OBX-5.4 says") from None
