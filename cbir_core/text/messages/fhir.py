"""Turns a FHIR R4 DiagnosticReport or Bundle into our JSON for reports.

A reference is followed only into what was sent: contained resources, and the Bundle's entries.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from cbir_core.text.messages import wording
from cbir_core.text.messages.entries import NOT_PATIENT_IDS, RECORD_NUMBERS, candidates

Resource = Mapping[str, Any]

_STATUSES = {
    **dict.fromkeys(["partial", "preliminary", "unknown"], "Preliminary"),
    "final": "Final",
    **dict.fromkeys(["amended", "corrected", "appended"], "Amended"),
    **dict.fromkeys(["cancelled", "entered-in-error"], "Cancelled"),
}
_DICOM_UID = "urn:dicom:uid"
_MOST_ITEMS, MOST_NESTING = 256, 8
_ACCESSION = re.compile(r"accession|(?<![a-z])acsn(?![a-z])", re.I)
_NO_REPORT = re.compile(r"summary|discharge|progress|consult|referral|18842-5|60591-5", re.I)
"""Matches the type of a document that may cite a report, but is about much else."""


class BadResource(Exception):
    pass


@dataclass(frozen=True)
class DiagnosticReport:
    resource: Resource
    entries: Mapping[str, Resource] = field(default_factory=dict)
    """Those of its Bundle, by their addresses."""
    composition: Resource = field(default_factory=dict)
    """That of the FHIR document which is this report."""

    def as_json(self) -> dict[str, Any]:
        """Return all but its words, of which only the conclusion is in `Text`."""
        report = self.resource
        if (status := report.get("status")) not in _STATUSES:
            known = ", ".join(_STATUSES)
            raise BadResource(f"Its status must be one of {known}")
        studies = self._referred("imagingStudy")
        orders = [*self._referred("basedOn"), *studies]
        orders += [order for study in studies for order in self._referred("basedOn", study)]
        numbers, patient_ids = _typed([report, *orders], "ACSN"), self._patient_ids()
        uids = [i["value"] for i in _identifiers(studies) if i.get("system") == _DICOM_UID]
        uids = list(dict.fromkeys(uid.removeprefix("urn:oid:") for uid in uids))
        if patient_ids and not numbers and not uids:
            # Many systems do not say which identifier is the accession number. A guess may equal
            # a stranger's, so the patient must vouch for it.
            kinds = "FILL", None, "PLAC"
            numbers = [n for held in (orders, [report]) for k in kinds for n in _typed(held, k)]
        if (len(numbers) > 1 and not patient_ids) or (len(uids) > 1 and not numbers):
            raise BadResource(
                "It has several studies or numbers, and not one accession number (ACSN)"
            )
        if not numbers and not uids:
            raise BadResource(
                "It has no accession number (ACSN), no ImagingStudy with a UID, and no other "
                "identifier together with its patient's"
            )
        return {
            **candidates("AccessionNumber", numbers),
            **candidates("PatientID", patient_ids),
            "StudyInstanceUID": uids[0] if len(uids) == 1 else None,
            "ReportID": report.get("id"),
            "Status": _STATUSES[status],
            "Addendum": status == "appended" or None,
            "Issued": report.get("issued") or report.get("meta", {}).get("lastUpdated"),
            "Author": ", ".join(filter(None, map(_name, self._authors()))),
            "Text": report.get("conclusion"),
            "Codes": list(_codes([*report.get("conclusionCode", []), *self._findings()])),
        }

    @cached_property
    def observations(self) -> list[Resource]:
        """Its results that stand, each followed by its components and members."""
        found: list[Resource] = []
        waiting, seen = list(reversed(few(self.resource.get("result", [])))), set()
        while waiting:
            if (address := (reference := waiting.pop()).get("reference")) in seen:
                continue
            seen.add(address)
            result = self.resolve(reference)
            if result.get("status") not in ("cancelled", "entered-in-error"):
                few(found := [*found, result, *result.get("component", [])])
                waiting += reversed(few(result.get("hasMember", [])))
        return found

    def _findings(self) -> Iterator[Resource]:
        for each in self.observations:
            kind = each.get("code", {})
            names = [concept_name(kind), *(c.get("code", "") for c in kind.get("coding", []))]
            if "valueCodeableConcept" in each and wording.names_a_finding(" ".join(names)):
                yield each["valueCodeableConcept"]

    def _patient_ids(self) -> list[str]:
        """Return the record numbers first. A resource's `id` is the server's, and no PatientID."""
        patient = [self.resolve(self.resource.get("subject", {}))]
        found = [value for kind in (*RECORD_NUMBERS, None) for value in _typed(patient, kind)]
        others = [i for i in _identifiers(patient) if not _kinds(i) & set(NOT_PATIENT_IDS)]
        return found and [*found, *(each["value"] for each in others)]

    def _authors(self) -> list[Resource]:
        return self._referred("resultsInterpreter") or self._referred("performer")

    def _referred(self, element: str, holder: Resource | None = None) -> list[Resource]:
        return list(map(self.resolve, few((holder or self.resource).get(element, []))))

    @cached_property
    def _contained(self) -> dict[str, Resource]:
        return {f"#{each.get('id')}": each for each in self.resource.get("contained", [])}

    def resolve(self, reference: Resource) -> Resource:
        """The resource if it was sent, with the identifier and display that the reference gives."""
        address = reference.get("reference", "").partition("/_history/")[0]
        target = self._contained.get(address) or self.entries.get(address)
        if not target:  # a Binary's address is often absolute, and its entry has no `fullUrl`
            is_binary = "/Binary/" in address
            target = self.entries.get(f"Binary/{address.rpartition('/')[2]}" * is_binary, {})
        own = [reference["identifier"]] if "identifier" in reference else []
        return {
            **target,
            "identifier": [*own, *_identifiers([target])],
            "display": reference.get("display"),
        }


def diagnostic_reports(resource: Resource, depth: int = 1) -> list[DiagnosticReport]:
    """Return the resource itself, or the reports among a Bundle's entries."""
    if resource["resourceType"] == "DiagnosticReport":
        return [DiagnosticReport(resource)]
    if is_report_reference(resource):
        return [DiagnosticReport(_of_reference(resource))]
    if resource["resourceType"] != "Bundle":
        raise BadResource(
            "A FHIR resource must be a DiagnosticReport, a Bundle, or a DocumentReference with an "
            "accession number (ACSN)"
        )
    if depth > MOST_NESTING:
        raise BadResource(f"Bundles may be nested {MOST_NESTING} deep")
    entries: dict[str, Resource] = {}
    by_type: dict[str, list[Resource]] = {}
    for entry in resource.get("entry", []):
        held = entry.get("resource", {})
        by_type.setdefault(held.get("resourceType"), []).append(held)
        for address in entry.get("fullUrl"), f"{held.get('resourceType')}/{held.get('id')}":
            if address:
                entries[address] = held
    reports = by_type.get("DiagnosticReport", [])
    if resource.get("type") == "document" and len(reports) <= 1 and "Composition" in by_type:
        composition = by_type["Composition"][0]
        if not _NO_REPORT.search(f"{composition.get('type')} {composition.get('title')}"):
            report = reports[0] if reports else _of_composition(composition, entries)
            return [DiagnosticReport(report, entries, composition)]
    references = filter(is_report_reference, by_type.get("DocumentReference", []))
    return [
        *(DiagnosticReport(each, entries) for each in reports or map(_of_reference, references)),
        *(r for inner in by_type.get("Bundle", []) for r in diagnostic_reports(inner, depth + 1)),
    ]


def is_report_reference(resource: Resource) -> bool:
    """Tell whether it is a DocumentReference that names an accession number."""
    if resource.get("resourceType") != "DocumentReference":
        return False
    related = few(resource.get("context", {}).get("related", []))
    named = {"identifier": [each["identifier"] for each in related if "identifier" in each]}
    return bool(_typed([resource, named], "ACSN"))


def concept_name(concept: Resource) -> str:
    displays = (coding.get("display") for coding in concept.get("coding", []))
    return str(concept.get("text") or next(filter(None, displays), ""))


def _of_reference(document: Resource) -> Resource:
    is_void = document.get("status") in ("entered-in-error", "superseded")
    return {
        **document,
        "status": "cancelled" if is_void else document.get("docStatus", "final"),
        "issued": document.get("date"),
        "performer": document.get("author", []),
        "basedOn": document.get("context", {}).get("related", []),
        "presentedForm": [each["attachment"] for each in few(document.get("content", []))],
    }


def _of_composition(composition: Resource, entries: Mapping[str, Resource]) -> Resource:
    """Make the report of a document that has no DiagnosticReport, from its order and study."""

    def references(kind: str) -> list[Resource]:
        addresses = {id(r): a for a, r in entries.items() if r.get("resourceType") == kind}
        return [{"reference": address} for address in addresses.values()]

    identifier = composition.get("identifier", [])
    details = [d for event in few(composition.get("event", [])) for d in event.get("detail", [])]
    return {
        **composition,
        "identifier": identifier if isinstance(identifier, list) else [identifier],
        "issued": composition.get("date"),
        "performer": composition.get("author", []),
        "basedOn": [*details, *references("ServiceRequest")],
        "imagingStudy": references("ImagingStudy"),
    }


def few(items: Sequence[Resource]) -> Sequence[Resource]:
    if len(items) > _MOST_ITEMS:
        raise BadResource(f"A list of references, identifiers or forms may have {_MOST_ITEMS}")
    return items


def _identifiers(resources: Sequence[Resource]) -> list[Resource]:
    listed = (resource.get("identifier", []) for resource in resources)
    found = (i for each in listed for i in few(each))
    return [each for each in found if each.get("value") and each.get("use") != "old"]


def _typed(resources: Sequence[Resource], kind: str | None) -> list[str]:
    """The values of the identifiers of a type in HL7's table 0203, or of those without a type."""
    found = (i for i in _identifiers(resources) if (kind in _kinds(i) if kind else not _kinds(i)))
    return list(dict.fromkeys(each["value"] for each in found))


def _kinds(identifier: Resource) -> set[str]:
    kind = identifier.get("type", {})
    codes = {coding.get("code") for coding in kind.get("coding", [])}
    # Only the end of a system's address says what it numbers.
    system = identifier.get("system", "").rstrip("/").rpartition("/")[2]
    is_accession = _ACCESSION.search(f"{concept_name(kind)} {'' if codes else system}")
    return codes | {"ACSN"} if is_accession else codes


def _codes(concepts: Sequence[Resource]) -> Iterator[dict[str, Any]]:
    for concept in concepts:
        for coding in concept.get("coding") or [{}]:
            yield {
                "System": coding.get("system", ""),
                "Code": coding.get("code", ""),
                "Meaning": coding.get("display") or concept.get("text", ""),
            }


def _name(author: Resource) -> str:
    names = author.get("name") or [{}]
    if author.get("display") or isinstance(names, str):  # an Organization's name is a string
        return str(author.get("display") or names)
    parts = [*names[0].get("given", []), names[0].get("family", "")]
    return str(names[0].get("text") or " ".join(parts).strip())
