"""Turns a FHIR R4 DiagnosticReport or Bundle into our JSON for reports.

A reference is followed only into what was sent: contained resources, and the Bundle's entries.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from email.message import Message
from functools import cached_property
from typing import Any

Resource = Mapping[str, Any]

_STATUSES = {
    **dict.fromkeys(["partial", "preliminary", "unknown"], "Preliminary"),
    "final": "Final",
    **dict.fromkeys(["amended", "corrected", "appended"], "Amended"),
    **dict.fromkeys(["cancelled", "entered-in-error"], "Cancelled"),
}
_FORMS = "text/plain", "text/html", "application/xhtml+xml", "application/pdf"
"""A report's presented forms say the same, so the plainest is read."""
_DICOM_UID = "urn:dicom:uid"
_MOST_ITEMS = 64


class BadResource(Exception):
    pass


@dataclass(frozen=True)
class Attachment:
    media_type: str
    base64: str
    charset: str = "utf-8"


@dataclass(frozen=True)
class DiagnosticReport:
    resource: Resource
    entries: Mapping[str, Resource] = field(default_factory=dict)
    """Those of its Bundle, by their addresses."""

    def as_json(self) -> dict[str, Any]:
        """All but the presented form. Its conclusion is the `Text`."""
        report = self.resource
        if (status := report.get("status")) not in _STATUSES:
            known = ", ".join(_STATUSES)
            raise BadResource(f"Its status must be one of {known}")
        studies = self._referred("imagingStudy")
        orders = [*self._referred("basedOn"), *studies]
        orders += [order for study in studies for order in self._referred("basedOn", study)]
        numbers = _typed([report, *orders], "ACSN")
        uids = [i["value"] for i in _identifiers(studies) if i.get("system") == _DICOM_UID]
        uids = [uid.removeprefix("urn:oid:") for uid in uids]
        if not numbers and not uids and self._patient_id():
            # Many systems do not say which identifier is the accession number. A guess may equal
            # a stranger's, so the patient must vouch for it.
            for holders in orders, [report]:
                numbers = numbers or _typed(holders, "FILL") or _typed(holders, None)
        if len(numbers) > 1 or (len(uids) > 1 and not numbers):
            raise BadResource(
                "It has several studies or numbers, and not one accession number (ACSN)"
            )
        if not numbers and not uids:
            raise BadResource(
                "It has no accession number (ACSN), no ImagingStudy with a UID, and no other "
                "identifier together with its patient's"
            )
        return {
            "AccessionNumber": next(iter(numbers), None),
            "StudyInstanceUID": uids[0] if len(uids) == 1 else None,
            "PatientID": self._patient_id(),
            "ReportID": report.get("id"),
            "Status": _STATUSES[status],
            "Issued": report.get("issued") or report.get("meta", {}).get("lastUpdated"),
            "Author": ", ".join(filter(None, map(_name, self._authors()))),
            "Text": report.get("conclusion"),
            "Codes": list(_codes(report.get("conclusionCode", []))),
        }

    def presented_form(self) -> list[Attachment]:
        """The attachments of the plainest kind that it holds."""
        found = []
        for form in _few(self.resource.get("presentedForm", [])):
            binary = self._resolve({"reference": form.get("url", "")})
            header = Message()
            header["Content-Type"] = form.get("contentType") or binary.get("contentType", "")
            if data := form.get("data") or binary.get("data"):
                charset = header.get_content_charset("utf-8")
                found.append(Attachment(header.get_content_type(), data, charset))
        by_kind = ([each for each in found if each.media_type == kind] for kind in _FORMS)
        return next(filter(None, by_kind), [])

    def _patient_id(self) -> str | None:
        """The medical record number. A resource's own `id` is the server's, and no PatientID."""
        patient = [self._resolve(self.resource.get("subject", {}))]
        found = _typed(patient, "MR") or _typed(patient, "PI") or _typed(patient, None)
        if len(found) > 1:
            raise BadResource("Its patient has several identifiers, and not one of type MR")
        return next(iter(found), None)

    def _authors(self) -> list[Resource]:
        return self._referred("resultsInterpreter") or self._referred("performer")

    def _referred(self, element: str, holder: Resource | None = None) -> list[Resource]:
        return list(map(self._resolve, _few((holder or self.resource).get(element, []))))

    @cached_property
    def _contained(self) -> dict[str, Resource]:
        return {f"#{each.get('id')}": each for each in self.resource.get("contained", [])}

    def _resolve(self, reference: Resource) -> Resource:
        """The resource if it was sent, with the identifier and display that the reference gives."""
        address = reference.get("reference", "").partition("/_history/")[0]
        target = self._contained.get(address) or self.entries.get(address, {})
        own = [reference["identifier"]] if "identifier" in reference else []
        return {
            **target,
            "identifier": [*own, *_identifiers([target])],
            "display": reference.get("display"),
        }


def diagnostic_reports(resource: Resource) -> list[DiagnosticReport]:
    """The resource itself, or the DiagnosticReports among a Bundle's entries."""
    if resource["resourceType"] == "DiagnosticReport":
        return [DiagnosticReport(resource)]
    if resource["resourceType"] != "Bundle":
        raise BadResource("A FHIR resource must be a DiagnosticReport or a Bundle")
    entries: dict[str, Resource] = {}
    reports = []
    for entry in resource.get("entry", []):
        held = entry.get("resource", {})
        for address in entry.get("fullUrl"), f"{held.get('resourceType')}/{held.get('id')}":
            if address:
                entries[address] = held
        if held.get("resourceType") == "DiagnosticReport":
            reports.append(DiagnosticReport(held, entries))
    return reports


def _few(items: Sequence[Resource]) -> Sequence[Resource]:
    if len(items) > _MOST_ITEMS:
        raise BadResource(f"A list of references, identifiers or forms may have {_MOST_ITEMS}")
    return items


def _identifiers(resources: Sequence[Resource]) -> list[Resource]:
    listed = (resource.get("identifier", []) for resource in resources)
    found = (i for each in listed for i in _few(each))
    return [each for each in found if each.get("value") and each.get("use") != "old"]


def _typed(resources: Sequence[Resource], kind: str | None) -> list[str]:
    """The values of the identifiers of a type in HL7's table 0203, or of those without a type."""
    values = []
    for identifier in _identifiers(resources):
        kinds = [coding.get("code") for coding in identifier.get("type", {}).get("coding", [])]
        if kind in kinds or not (kind or kinds):
            values.append(identifier["value"])
    return list(dict.fromkeys(values))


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
