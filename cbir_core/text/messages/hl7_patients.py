"""Reads a patient's identifiers from PID, and their changes from MRG (HL7 v2.5, chapter 3)."""

from dataclasses import dataclass

from cbir_core.text.messages.entries import NOT_PATIENT_IDS, RECORD_NUMBERS, BadEntry, Report, Site
from cbir_core.text.messages.hl7_message import Message, Segment

MERGES = ("A18", "A30", "A34", "A36", "A39", "A40", "A46", "A47")
"""The ADT events that merge patients or change a patient's identifier."""


@dataclass(frozen=True)
class _Identifier:
    value: str
    authority: frozenset[str]
    """Its name and its OID, as far as they are given."""
    kind: str
    is_senders: bool


def patient_ids(patient: Segment | None, site: Site) -> list[str]:
    """Return the identifiers that the archive may know the patient by, best first."""
    if not (found := _identifiers(patient, (3, 2, 4), site) if patient else []):
        raise BadEntry(f"PID-3 has no patient ID{' of that --issuer' if site.issuer else ''}")
    return list(dict.fromkeys(each.value for each in found))


def read_merges(message: Message, site: Site) -> list[Report]:
    """Return the changes of PatientID, as `POST /cbir/reports/merge-patient` takes them."""
    pairs, patient = [], None
    for segment in message.segments:
        if segment.name == "PID":
            patient = segment
        elif segment.name == "MRG" and patient:
            pairs.append((segment, patient))
    if not pairs:
        raise BadEntry("It has no PID segment followed by an MRG")
    return [merge for former, patient in pairs for merge in _merges(former, patient, site)]


def _merges(merged: Segment, patient: Segment, site: Site) -> list[Report]:
    """Follow one authority alone, because another's number may be a stranger's here."""
    if not (former := _identifiers(merged, (1, 4, 2), site)):
        if site.issuer:
            return []
        raise BadEntry("MRG-1 has no patient ID")
    best = former[0]
    peers = [each for each in former if _rank(each) == _rank(best)]
    if not all(_is_same_authority(each, best) for each in peers):
        raise BadEntry("MRG-1 has the IDs of several authorities. Name yours with --issuer")
    current = [e for e in _identifiers(patient, (3, 2, 4), site) if _is_same_authority(e, best)]
    if not current:
        raise BadEntry("PID-3 has no patient ID of the authority in MRG-1")
    old = dict.fromkeys(each.value for each in peers)
    new = min(current, key=lambda each: (each.kind != best.kind, each.value in old)).value
    return [{"FormerPatientID": value, "PatientID": new} for value in old if value != new]


def _identifiers(segment: Segment, fields: tuple[int, ...], site: Site) -> list[_Identifier]:
    sender, found = segment.message.segments[0].value(4), []
    for parts in (parts for field in fields for parts in segment.components(field)):
        authority = frozenset(parts[3].split(segment.message.subcomponent)[:2]) - {""}
        if parts[0].strip() and (not site.issuer or site.issuer in authority):
            kind = parts[4].strip().upper()
            found.append(_Identifier(parts[0].strip(), authority, kind, sender in authority))
    return sorted([e for e in found if e.kind not in NOT_PATIENT_IDS] or found[:1], key=_rank)


def _rank(identifier: _Identifier) -> tuple[bool, bool]:
    return identifier.kind not in RECORD_NUMBERS, not identifier.is_senders


def _is_same_authority(one: _Identifier, other: _Identifier) -> bool:
    return bool(one.authority & other.authority) or not (one.authority and other.authority)
