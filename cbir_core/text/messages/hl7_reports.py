"""Reads the reports in ORU and MDM messages (HL7 v2.5, chapters 7 and 9; IHE RAD-128)."""

import itertools
import re
from dataclasses import dataclass, field

import hl7

from cbir_core.text.messages.entries import (
    MOST_BYTES,
    STATUS_CODES,
    BadEntry,
    Report,
    Site,
    candidates,
)
from cbir_core.text.messages.hl7_content import Content, read_content, study_uid
from cbir_core.text.messages.hl7_message import Message, Segment
from cbir_core.text.messages.hl7_patients import MERGES, patient_ids, read_merges

_OBX_STATUS_CODES = {"A": "Amended", "B": "Amended", "V": "Final", "S": "Preliminary"}
"""Where table 0085 says otherwise than 0123."""
_TXA_STATUS_CODES = {  # table 0271
    **dict.fromkeys(["DI", "DO", "IN", "IP", "PA"], "Preliminary"),
    **dict.fromkeys(["AU", "LA"], "Final"),
}
_NO_RESULT = {*"OISNYZ", "ORDERED", "SCHEDULED", "PENDING", "IN PROGRESS"}
_ADDENDA = {"T05", "T06", "B", "ADDENDUM", "ADDENDED", "APPENDED"}
"""The events and statuses that announce an addendum."""
_OTHER_DOCUMENTS = {"AR", "CN", "DS", "ED", "HP", "OP", "PC", "PH", "PR", "SP", "TS"}
"""The types of table 0270 that are no report on images, such as a discharge summary."""
_ACCESSION_FIELDS = (
    *(("IPC", 1), ("OBR", 18), ("OBR", 3), ("OBR", 2), ("ORC", 3), ("ORC", 2)),
    *(("TXA", 15), ("TXA", 14), ("OBR", 20)),
)
_MOST_ORDERS = 100
_TIME = re.compile(r"\d{8}(\d\d(\d\d(\d\d(\.\d+)?)?)?)?([+-]\d{4})?")


class OtherMessage(BadEntry):
    """A message of another type, such as an admission."""


@dataclass
class _Order:
    """An OBR or a TXA, with the segments that belong to it."""

    segments: dict[str, Segment]
    body: list[Segment] = field(default_factory=list)
    """Its OBX and NTE."""

    def value(self, name: str, number: int, component: int = 1) -> str:
        return self.segments[name].value(number, component) if name in self.segments else ""

    @property
    def observations(self) -> list[Segment]:
        return [each for each in self.body if each.name == "OBX"]


def read_reports(content: bytes, site: Site) -> list[Report]:
    """Return a report for each order that has a result, or else the changes of PatientID.

    No error quotes the message.
    """
    message = Message(content, site.encoding)
    header = message.segments[0]
    kind, event = header.value(9).upper(), header.value(9, 2).upper()
    if kind == "ADT" and event in MERGES:
        return read_merges(message, site)
    if kind != "MDM" and (kind != "ORU" or event not in ("R01", "R03", "")):
        raise OtherMessage("It is not an ORU^R01, an MDM or a merge of patients")
    if any(segment.name == "DSC" for segment in message.segments):
        raise BadEntry("It is continued in another message. Send it in one piece")
    if not (orders := _documents(message) if kind == "MDM" else _orders(message)):
        raise BadEntry(f"It has no {'TXA' if kind == 'MDM' else 'OBR'} segment")
    if len(orders) * len(content) > 8 * MOST_BYTES:  # since they may all share one text
        raise BadEntry("It has too many OBR for its size. Send each in a message of its own")
    reports: dict[str, Report] = {}
    for report in filter(None, (_report(order, site) for order in orders)):
        names = "PatientID", "AccessionNumber", "StudyInstanceUID", "ReportID"
        key = [*map(report.get, names), report["ReportID"] or report.get("OtherAccessionNumbers")]
        if (first := reports.setdefault(repr(key), report)) is not report:
            _join(first, report)
    for report in reports.values():
        if len(report["PDF"]) == 1:
            [report["PDF"]] = report["PDF"]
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
            if segment.name == "OBX" or (segment.name == "NTE" and "ORC" not in ahead):
                orders[-1].body.append(segment)
            else:
                orders[-1].segments.setdefault(segment.name, segment)
    if len(orders) > _MOST_ORDERS:
        raise BadEntry(f"A message may have {_MOST_ORDERS} OBR segments")
    # One report on several examinations lists their orders first, and then its text once.
    for order, following in reversed(list(itertools.pairwise(orders))):
        is_same_patient = order.segments.get("PID") is following.segments.get("PID")
        is_same_status = order.value("OBR", 25) == following.value("OBR", 25)
        is_empty = not order.body or (not order.observations and following.observations)
        if is_same_patient and is_same_status and is_empty:
            order.body = [*order.body, *(each for each in following.body if not study_uid(each))]
    return orders


def _documents(message: Message) -> list[_Order]:
    """An MDM has one document, which is the report of each order that it names, if any."""
    first = {each.name: each for each in reversed(message.segments)}
    if "TXA" not in first:
        return []
    if first["TXA"].value(2).upper() in _OTHER_DOCUMENTS:
        raise OtherMessage("TXA-2 says that the document is no imaging report")
    after = itertools.dropwhile(lambda each: each.name != "TXA", message.segments)
    body = [each for each in after if each.name in ("OBX", "NTE")]
    orders = [order.segments | {"TXA": first["TXA"]} for order in _orders(message)]
    return [_Order(segments, body) for segments in orders or [first]]


def _report(order: _Order, site: Site) -> Report | None:
    if not (status := _status(order, site)):
        return None
    content = Content()
    if status != "Cancelled":
        content = read_content(order.body, order.value("OBR", 4))
        if not (content.text or content.codes or content.pdfs):
            raise BadEntry(
                "It has no text, finding or document in OBX or NTE. A link or notice is no report"
            )
    code, event = order.value("OBR", 25).upper(), order.value("MSH", 9, 2).upper()
    said = {code, event}, {each.value(11).upper() for each in order.observations} or {""}
    is_addendum = content.is_addendum or bool(said[0] & _ADDENDA) or said[1] <= _ADDENDA
    is_addendum &= status != "Cancelled"
    if is_addendum and code == "A" and code not in site.statuses:  # as many senders mean it
        status = "Amended"
    is_document = "TXA" in order.segments
    return {
        **_study(order, site),
        **candidates("PatientID", patient_ids(order.segments.get("PID"), site)),
        # Each version of an MDM has a new document number, so the order names the report.
        "ReportID": order.value("OBR", 3)
        or (order.value("TXA", 15) or order.value("ORC", 3)) * is_document,
        "Status": status,
        "Issued": _issued(order, site),
        "Author": _author(order, "OBR", 32) or _author(order, "TXA", 9),
        "Text": content.text,
        "Codes": content.codes,
        "PDF": content.pdfs,
        "Addendum": is_addendum,
    }


def _join(first: Report, second: Report) -> None:
    """Make one report of two OBR of the same order, so that neither replaces the other."""
    if second["Status"] == "Cancelled":
        return
    if first["Status"] == "Cancelled":
        first.update(second)
    elif second["Text"] != first["Text"]:
        first["Text"] = f"{first['Text']}\n\n{second['Text']}".strip()
    for name in "Codes", "PDF":
        if second[name] != first[name]:
            first[name] += second[name]
    first["Issued"] = max(first["Issued"], second["Issued"])
    first["Addendum"] &= second["Addendum"]
    if second["Status"] == "Amended":
        first["Status"] = "Amended"


def _status(order: _Order, site: Site) -> str | None:
    """Go by TXA, or else OBR-25, or else OBX-11. An order without a result has none."""
    known = STATUS_CODES | dict(site.statuses)
    codes = {each.value(11).upper() or "F" for each in order.observations}
    if codes and codes <= {"D", "W"}:  # how a report on the wrong patient is taken back
        return "Cancelled"
    if "TXA" in order.segments:
        event, availability = order.value("MSH", 9, 2).upper(), order.value("TXA", 19).upper()
        if event == "T11" or availability == "CA":
            return "Cancelled"
        if availability == "OB":  # its successor comes in a message of its own
            return None
        if code := order.value("TXA", 17).upper():
            if not (status := (_TXA_STATUS_CODES | known).get(code)):
                raise BadEntry("TXA-17 is no known status. Say what it means with --status")
            return "Amended" if status == "Final" and "T05" <= event <= "T10" else status
    if code := order.value("OBR", 25).upper():
        if code not in known and code not in _NO_RESULT:
            raise BadEntry("OBR-25 is no known status. Say what it means with --status")
        return known.get(code)
    known = STATUS_CODES | _OBX_STATUS_CODES | dict(site.statuses)
    if not codes <= known.keys() | _NO_RESULT:
        raise BadEntry("OBX-11 is no known status. Say what it means with --status")
    if not codes and (order.body or "TXA" in order.segments):
        return "Final"
    found = set(map(known.get, codes))
    return next((s for s in ("Preliminary", "Amended", "Final", "Cancelled") if s in found), None)


def _study(order: _Order, site: Site) -> Report:
    places = [site.accession] if site.accession else _ACCESSION_FIELDS
    numbers = sorted(filter(None, (order.value(*place) for place in places)), key=_is_word)
    uid = order.value("ZDS", 1) or order.value("IPC", 3)
    uid = uid or next(filter(None, map(study_uid, order.body)), "")
    if numbers and not (uid and _is_word(numbers[0]) and not site.accession):
        return candidates("AccessionNumber", numbers)
    if uid:
        return {"StudyInstanceUID": uid}
    where = "{}-{}".format(*site.accession) if site.accession else "OBR, ORC, IPC or TXA"
    raise BadEntry(f"It has no accession number in {where}. Name its field with --accession")


def _is_word(number: str) -> bool:
    """Tell whether a field holds something like a body part or a room."""
    return " " in number or not re.search(r"\d", number)


def _issued(order: _Order, site: Site) -> str:
    """Return the latest time of the result, or else that of the message (2.15.9.7)."""
    sent = order.value("MSH", 7)
    zone = "" if site.zone else "".join(re.findall(r"[+-]\d{4}$", sent))
    given = [order.value("OBR", 22), *(order.value("TXA", number) for number in (6, 7, 8))]
    if order.value("MSH", 9, 2).upper() == "T11":  # which has the times of what it cancels
        given = []
    times = [t if re.search("[+-]", t) else t + zone for t in [*filter(None, given)] or [sent]]
    try:
        if all(map(_TIME.fullmatch, times)):
            return max(site.utc(hl7.parse_datetime(each)) for each in times)
    except (ValueError, OverflowError):
        pass
    raise BadEntry("OBR-22, or else MSH-7, must be a time such as 20250331143000+0200")


def _author(order: _Order, name: str, number: int) -> str:
    """Read an ID, a family and a given name, whether they are components or subcomponents."""
    if not (segment := order.segments.get(name)):
        return ""
    parts = segment.components(number)[0]
    if segment.message.subcomponent in parts[0]:
        parts = [*parts[0].split(segment.message.subcomponent), ""]
    return f"{parts[2]} {parts[1]}".strip() or parts[0]
