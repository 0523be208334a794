"""Reads the body of `POST /cbir/reports`, so that one bad report holds up no other."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from cbir_core.pixels import PixelError
from cbir_core.text.messages import fhir
from orthanc_cbir.engine.api.schemas import decode_file
from orthanc_cbir.engine.api.schemas.reports import MOST_REPORTS, Report
from orthanc_cbir.engine.errors import ApiError
from orthanc_cbir.engine.records.record import MOST_CHARACTERS
from orthanc_cbir.engine.records.reports import SentReport
from orthanc_cbir.engine.workers.documents import MOST_PDF_BYTES, Documents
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
            yield from fhir.diagnostic_reports(item)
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
    except (_Refused, fhir.BadResource, PixelError) as error:
        reason = str(error)
    except WorkerLost as error:
        if error.killed:  # not the report's fault, so its sender should try again
            raise
        reason = str(error)
    name = item.get("ReportID") if isinstance(item, dict) else item.resource.get("id")
    return Refusal(_printable(reason), _printable(name[:256]) if isinstance(name, str) else None)


def _parsed(item: dict[str, Any] | fhir.DiagnosticReport, documents: Documents) -> SentReport:
    if isinstance(item, dict):
        given = Report.model_validate(item)
        forms = [fhir.Attachment("application/pdf", given.PDF)] if given.PDF else []
    else:
        try:
            given, forms = Report.model_validate(item.as_json()), item.presented_form()
        except _MISSHAPEN:
            raise _Refused(_NOT_FHIR) from None
    if given.Status == "Cancelled":  # whatever it carries must not keep it from taking effect
        return given.model_copy(update={"Codes": []}).parsed("")
    own = given.Text.strip()
    presented = "\n\n".join(filter(None, (_text_of(form, documents) for form in forms)))
    if " ".join(own.split()) in " ".join(presented.split()):
        own = ""
    parts = (own, presented) if isinstance(item, dict) else (presented, own)
    if len(text := "\n\n".join(filter(None, parts))) > MOST_CHARACTERS:
        raise _Refused(f"A report may have {MOST_CHARACTERS:,} characters")
    sent = given.parsed(_printable(text))
    if not (text or sent.report.codes):
        raise _Refused(
            "Its document has no text: it may be a scan"
            if forms
            else "It has neither text nor codes. No address is ever fetched"
        )
    return sent


def _text_of(form: fhir.Attachment, documents: Documents) -> str:
    too_large = _Refused(f"A document may have {MOST_PDF_BYTES >> 20} MiB")
    try:
        if len(form.base64) > 1.5 * MOST_PDF_BYTES:
            raise too_large
        content = decode_file(form.base64)
    except (ApiError, TypeError):
        raise _Refused("Its document is not in base64") from None
    if len(content) > MOST_PDF_BYTES:
        raise too_large
    if form.media_type == "application/pdf":
        return documents.pdf_text(content)
    try:
        text = content.decode(form.charset).removeprefix("\ufeff")
    except (LookupError, ValueError):
        raise _Refused("Its text is not in the charset that contentType names, or UTF-8") from None
    return text.strip() if form.media_type == "text/plain" else documents.html_text(text)


def _printable(text: str) -> str:
    """Without half surrogate pairs, which JSON can carry and no file can."""
    return text.encode(errors="replace").decode()
