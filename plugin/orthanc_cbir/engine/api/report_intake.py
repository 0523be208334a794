"""Reads the body of `POST /cbir/reports`, so that one bad report holds up no other."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from cbir_core.pixels import PixelError
from cbir_core.text import formats
from cbir_core.text.messages import fhir, wording
from cbir_core.text.messages.fhir_text import report_text
from orthanc_cbir.engine.api.schemas.reports import MOST_PDFS, MOST_REPORTS, Report
from orthanc_cbir.engine.errors import ApiError
from orthanc_cbir.engine.records.record import MOST_CHARACTERS
from orthanc_cbir.engine.records.reports import SentReport
from orthanc_cbir.engine.workers.documents import Documents
from orthanc_cbir.engine.workers.process import WorkerLost

_MOST_SECONDS = 60
"""For a batch's documents. The host waits for twice as long."""
_MISSHAPEN = AttributeError, LookupError, TypeError
"""What reading JSON raises where an element is not of the type that FHIR gives it."""
_NOT_FHIR = "It does not have the form that FHIR R4 gives it"


@dataclass(frozen=True)
class Refusal:
    reason: str
    report_id: str | None = None


class _Refused(Exception):
    pass


def read_reports(body: Any, documents: Documents) -> list[SentReport | Refusal]:
    items = [each for item in (body if isinstance(body, list) else [body]) for each in _split(item)]
    if len(items) > MOST_REPORTS:
        raise ApiError(413, "TooLarge", f"A request may hold {MOST_REPORTS:,} reports.")
    deadline, read = time.monotonic() + _MOST_SECONDS, []
    for item in items:
        if time.monotonic() > deadline:
            raise ApiError(413, "TooLarge", "The documents take too long to read. Send fewer.")
        read.append(item if isinstance(item, Refusal) else _read(item, documents))
    return read


def _split(item: Any) -> Iterator[Any]:
    if not isinstance(item, dict):
        yield Refusal("A report must be a JSON object")
    elif "resourceType" not in item:
        yield item
    else:
        try:
            yield from (found := fhir.diagnostic_reports(item))
            if not found and item.get("entry"):
                yield Refusal("The Bundle holds no report")
        except fhir.BadResource as error:
            yield Refusal(str(error))
        except _MISSHAPEN:
            yield Refusal(_NOT_FHIR)


def _read(
    item: dict[str, Any] | fhir.DiagnosticReport, documents: Documents
) -> SentReport | Refusal:
    try:
        return _parsed(item, documents)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(str(part)[:80] for part in problem["loc"])
        message = problem["msg"].removeprefix("Value error, ")
        reason = f"{where}: {message}" if where else message
        if problem["type"] == "extra_forbidden":
            reason = f"{where} is not a known key"
    except (_Refused, fhir.BadResource, formats.BadDocument, PixelError) as error:
        reason = str(error)
    except WorkerLost as error:
        if error.killed:  # not the report's fault, so its sender should try again
            raise
        reason = str(error)
    name = item.get("ReportID") if isinstance(item, dict) else item.resource.get("id")
    return Refusal(_printable(reason), _printable(name[:256]) if isinstance(name, str) else None)


def _parsed(item: dict[str, Any] | fhir.DiagnosticReport, documents: Documents) -> SentReport:
    try:
        given = Report.model_validate(
            item | {"PDF": ""} if isinstance(item, dict) else item.as_json()
        )
        if given.Status == "Cancelled":  # whatever it carries must not keep it from taking effect
            return given.model_copy(update={"Codes": []}).parsed("")
        # An export is restored as it is.
        own = given.Text.strip() if given.Received else documents.text(given.Text)
        if isinstance(item, dict):
            files = _files(item.get("PDF") or [])
            presented = "\n\n".join(filter(None, map(documents.text, files)))
        else:
            files, presented = [], report_text(item, documents.text)
    except _MISSHAPEN:
        raise _Refused(_NOT_FHIR) from None
    is_void = not wording.says_something(own) and not given.Received
    if is_void or (presented and _words(own) in _words(presented)):
        own = ""
    parts = (own, presented) if isinstance(item, dict) else (presented, own)
    if len(text := "\n\n".join(filter(None, parts))) > MOST_CHARACTERS:
        raise _Refused(f"A report may have {MOST_CHARACTERS:,} characters")
    if not given.Received and "Addendum" not in given.model_fields_set:
        given = given.model_copy(update={"Addendum": wording.is_addendum(text)})
    sent = given.parsed(_printable(text))
    if not (text or sent.report.codes):
        raise _Refused(
            "Its document has no text: it may be a scan"
            if files
            else "It has neither text nor codes. A link, a notice or a scan is no report, and no "
            "address is ever fetched"
        )
    return sent


def _files(given: object) -> list[bytes]:
    files = given if isinstance(given, list) else [given]
    if len(files) > MOST_PDFS or not all(isinstance(each, str) for each in files):
        raise _Refused(f"PDF must be a file in base64, or a list of up to {MOST_PDFS}")
    return [formats.pdf_from_base64(str(each)) for each in files]


def _words(text: str) -> str:
    return " ".join(["", *re.findall(r"\w+|[<>+-]", text.lower()), ""])


def _printable(text: str) -> str:
    """Without half surrogate pairs, which JSON can carry and no file can."""
    return text.encode(errors="replace").decode()
